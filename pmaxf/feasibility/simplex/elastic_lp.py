"""`ElasticLP`: what removal and the packing of conflicts need of an LP solver.

`vertex.Simplex` is the usual one. `InteriorLP` stands in for it where there are too many columns to pivot on.
"""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from pmaxf.feasibility.simplex.halfspaces import Halfspaces
from pmaxf.feasibility.simplex.vertex import MOST_COLUMNS, Simplex
from pmaxf.feasibility.work import Work, metered
from pmaxf.ipm.driver import optimize_once
from pmaxf.model.checks import primal
from pmaxf.model.checks.violation import shortfall
from pmaxf.model.problem import Problem
from pmaxf.model.run import Run
from pmaxf.model.units import Units

_ZERO_MULTIPLIER = 1e-9  # beside the target's: an interior point's duals are never exactly zero
_VIOLATED_COST = 1e4  # of a row that should hold, but that the point misses by the solver's tolerance
_TOLERANCES = 10.0  # by which a row may miss and still hold, as the solver leaves tight rows on either side


class ElasticLP(Protocol):
    """Constraints, scaled to a common size, and a point that moves when their costs change.

    A *constraint* is a row of the problem, one side of a row, or a bound. Every vector here has an entry for each.
    """

    problem: Problem
    source: np.ndarray
    """The problem's row behind each constraint; higher numbers stand for bounds."""
    weight: np.ndarray

    def minimise(self, cost: np.ndarray) -> Work:
        """Go to the least Σ cost·shortfall, keeping the satisfied constraints of infinite cost."""

    def shortfalls(self) -> np.ndarray:
        """Zero where a constraint holds."""

    def certificates(self, target: int) -> Iterator[np.ndarray]:
        """After `target` alone was minimised and still fails: Farkas multipliers of the problem's rows.

        The sparsest come first. None has been checked.
        """

    def point(self) -> np.ndarray:
        """The user's x."""


class InteriorLP:
    """An `ElasticLP` for any number of columns and ranks, with one constraint for each row. Collective."""

    def __init__(self, problem: Problem, units: Units, run: Run, x: np.ndarray) -> None:
        self.problem, self._units, self._run = problem, units, run
        self.source = np.arange(len(problem.rows))
        self.weight = problem.weights(1.0)
        self._y = np.zeros(len(problem.rows))
        self._unreported_work = 0.0
        """That of `certificates`, which the next `minimise` yields."""
        self._move_to(x)

    def minimise(self, cost: np.ndarray) -> Work:
        weighted = self.problem.replace(weight=cost / self._units.row)
        solution, work = metered(self.problem, self._run, lambda: optimize_once(weighted, self._run))
        self._y = np.zeros(len(cost)) if solution.y is None else solution.y
        self._move_to(solution.x)
        work += self._unreported_work
        self._unreported_work = 0.0
        yield work

    def shortfalls(self) -> np.ndarray:
        return self._shortfalls

    def certificates(self, target: int) -> Iterator[np.ndarray]:
        """All rows are on one rank."""
        sizes = np.abs(self._y) * self._units.row
        is_named = (sizes > _ZERO_MULTIPLIER * sizes[target]) | (self.source == target)
        # These duals name every row that could take part in a conflict. A vertex names only those that must.
        yield from self._vertex_certificates(np.flatnonzero(is_named), target)
        yield np.where(is_named, self._y, 0.0)

    def point(self) -> np.ndarray:
        return self._x

    def _vertex_certificates(self, rows: np.ndarray, target: int) -> Iterator[np.ndarray]:
        """By the simplex method among these rows, if they have few enough columns."""
        tolerance = self._run.settings.tolerance
        system = Halfspaces(self.problem.subset(rows), tolerance)
        self._unreported_work += system.building_work
        if system.n > MOST_COLUMNS:
            return
        simplex = Simplex(system, self._x, np.random.default_rng(0), tolerance)
        for side in np.flatnonzero(system.of_rows(rows == target) & simplex.violated).tolist():
            cost = np.where(simplex.violated, _VIOLATED_COST, np.inf)
            cost[side] = 1.0
            for work in simplex.minimise(cost):
                self._unreported_work += work
                if self._run.should_stop(self.problem.team):
                    return
            for multipliers in simplex.certificates(side):
                yield np.bincount(rows, multipliers, len(self.source))

    def _move_to(self, x: np.ndarray) -> None:
        problem, units = self.problem, self._units
        activity = problem.rows.dot(x)
        violated = primal.violated_beyond(problem, units, x, activity, _TOLERANCES * self._run.settings.tolerance)
        self._x = x
        self._shortfalls = np.where(violated, shortfall(problem, activity) / units.row, 0.0)
