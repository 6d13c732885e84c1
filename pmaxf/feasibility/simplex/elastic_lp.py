"""The elastic LP as removal and the lower bound use it, and its solution by the interior-point method."""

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

_DUAL_LEVELS = (1e-6, 1e-9, 1e-12)  # beside the largest: an interior-point dual below these is taken for zero, in turn
_VIOLATED_COST = 1e4  # of a row that should hold, but that the point misses by the solver's tolerance
_TOLERANCES = 10.0  # by which a row may miss and still hold


class ElasticLP(Protocol):
    """Limits, scaled to a common size, and a point that moves when their costs change."""

    problem: Problem
    source: np.ndarray
    """The problem's row behind each limit; higher numbers stand for bounds."""
    weight: np.ndarray

    def minimise(self, cost: np.ndarray) -> Work:
        """Go to the least Σ cost·shortfall, keeping the satisfied limits of infinite cost."""

    def shortfalls(self) -> np.ndarray:
        """Zero where a limit holds."""

    def duals(self, cost: np.ndarray) -> np.ndarray:
        """The sizes of the multipliers, straight after `minimise(cost)`."""

    def refutations(self, target: int) -> Iterator[np.ndarray]:
        """Farkas multipliers of the problem's rows, sparsest first, if `target` alone was minimised and still fails."""

    def point(self) -> np.ndarray:
        """The user's x."""


class InteriorLP:
    """An `ElasticLP` for any number of columns and ranks, with one limit for each row. Collective."""

    def __init__(self, problem: Problem, units: Units, run: Run, x: np.ndarray) -> None:
        self.problem, self.units, self.run = problem, units, run
        self.source, self.weight = np.arange(len(problem.rows)), problem.weights(1.0)
        self._y = np.zeros(len(problem.rows))
        self._unreported = 0.0
        """The work of `refutations`, which the next LP reports."""
        self._move_to(x)

    def minimise(self, cost: np.ndarray) -> Work:
        problem = self.problem
        weighted = problem.replace(weight=cost / self.units.row)
        solution, work = metered(problem, self.run, lambda: optimize_once(weighted, self.run))
        self._y = np.zeros(len(cost)) if solution.y is None else solution.y
        self._move_to(solution.x)
        work, self._unreported = work + self._unreported, 0.0
        yield work

    def shortfalls(self) -> np.ndarray:
        return self._shortfalls

    def duals(self, cost: np.ndarray) -> np.ndarray:
        sizes = np.abs(self._y) * self.units.row
        return np.where(sizes > _DUAL_LEVELS[0] * self.problem.team.max(float(sizes.max(initial=0.0))), sizes, 0.0)

    def refutations(self, target: int) -> Iterator[np.ndarray]:
        """All rows are on one rank."""
        sizes = np.abs(self._y) * self.units.row
        # These duals name every row that could take part. A vertex of theirs names only those that must.
        rows = np.flatnonzero((sizes > _DUAL_LEVELS[1] * sizes[target]) | (self.source == target))
        system = Halfspaces(self.problem.subset(rows), self.run.settings.tolerance)
        self._unreported += system.work
        if system.n <= MOST_COLUMNS:
            simplex = Simplex(system, self._x, np.random.default_rng(0), self.run.settings.tolerance)
            for limit in np.flatnonzero(system.of_rows(rows == target) & simplex.violated).tolist():
                cost = np.where(
                    np.arange(len(system)) == limit, 1.0, np.where(simplex.violated, _VIOLATED_COST, np.inf)
                )
                for work in simplex.minimise(cost):
                    self._unreported += work
                    if self.run.should_stop(self.problem.team):
                        return
                for multipliers in simplex.refutations(limit):
                    yield np.bincount(rows, multipliers, len(sizes))
        for level in _DUAL_LEVELS:
            yield np.where(sizes > level * sizes[target], self._y, 0.0)

    def point(self) -> np.ndarray:
        return self._x

    def _move_to(self, x: np.ndarray) -> None:
        problem, activity = self.problem, self.problem.rows.dot(x)
        violated = primal.violated_beyond(problem, self.units, x, activity, _TOLERANCES * self.run.settings.tolerance)
        self._x, self._shortfalls = x, np.where(violated, shortfall(problem, activity) / self.units.row, 0.0)
