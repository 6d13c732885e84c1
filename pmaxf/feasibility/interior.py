"""From a feasible point into the interior, or onto the face that has one: which limits can be left, and which way."""

from dataclasses import dataclass

import numpy as np

from pmaxf.feasibility.barrier import Barrier
from pmaxf.ipm.concentrate import on_fewer_ranks
from pmaxf.ipm.optimize import optimize
from pmaxf.model.optimality import ROUNDING
from pmaxf.model.problem import Problem
from pmaxf.model.result import Status
from pmaxf.model.run import Run
from pmaxf.model.units import Units

_TIGHT = (10.0, 1e3)  # in tolerances; the second is tried if a limit that was left out blocks the way
_MOST_PINNINGS = 20
_LEAST_MULTIPLIER = 1e-5  # beside the largest; smaller ones may be the solver's traces


@dataclass(frozen=True)
class Inside:
    barrier: Barrier | None
    """At a point strictly inside every limit that can be left; None if no such point was found."""
    flatness: tuple[np.ndarray, np.ndarray] | None = None
    """If some inequalities are tight everywhere, the y and z that prove it. The barrier holds those as equalities."""


def move_inside(
    problem: Problem, units: Units, run: Run, x: np.ndarray, activity: np.ndarray, pull: np.ndarray
) -> Inside:
    """`x` satisfies every row to within the tolerance. Collective."""
    flatness = None
    for tolerances in _TIGHT:
        rows, bounds = _tight_limits(problem, units, x, activity, tolerances * run.settings.tolerance)
        direction, flatness = _leaving_direction(problem, units, run, rows, bounds)
        if flatness is not None and _is_strictly_inside(problem, units, x, activity):  # thin, but not flat
            return Inside(Barrier(problem, units, run, x, activity, pull))
        if direction is None:
            continue
        face, start, values = problem, x, activity
        if flatness is not None:
            (b, b_upper), (lower, upper) = rows.with_pins(), bounds.with_pins()
            face = problem.replace(b=b, b_upper=b_upper, lower=lower, upper=upper)
            values = problem.rows.dot(start := np.clip(x, lower, upper))
        # Without a pull the line may have no best point, so one is lent for this step.
        brake = pull if pull.any() else max(problem.m, problem.n) / problem.n / (units.column + np.abs(x)) ** 2
        barrier = Barrier(face, units, run, start, values, brake)
        if not direction.any() or barrier.step_along(direction) is not None:
            barrier.pull = pull
            return Inside(barrier, flatness)
    return Inside(None, flatness)


class _Tight:
    """The rows, or the bounds, that a point touches. `side` is 1 at a lower limit and −1 at an upper one."""

    def __init__(
        self, positions: np.ndarray, values: np.ndarray, lower: np.ndarray, upper: np.ndarray, near: np.ndarray
    ) -> None:
        self._lower, self._upper = lower, upper
        low, high, values = lower[positions], upper[positions], values[positions]
        touched = (np.minimum(values - low, high - values) <= near) | (low == high)
        self.positions = positions[touched]
        self.side = np.where(values - low <= high - values, 1.0, -1.0)[touched]
        self.is_pinned = (low == high)[touched]

    def limits_of_direction(self, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Leave each touched limit by a unit, and keep to each pinned one."""
        low, high = np.where(self.side > 0, unit, -np.inf), np.where(self.side < 0, -unit, np.inf)
        return np.where(self.is_pinned, 0.0, low), np.where(self.is_pinned, 0.0, high)

    def with_pins(self) -> tuple[np.ndarray, np.ndarray]:
        """All limits, with the pinned ones as equalities."""
        lower, upper, pinned = self._lower.copy(), self._upper.copy(), self.positions[self.is_pinned]
        lower[pinned] = upper[pinned] = np.where(self.side[self.is_pinned] > 0, lower[pinned], upper[pinned])
        return lower, upper


def _tight_limits(
    problem: Problem, units: Units, x: np.ndarray, activity: np.ndarray, level: float
) -> tuple[_Tight, _Tight]:
    slack = np.minimum(activity - problem.b, problem.b_upper - activity)
    close = np.flatnonzero(slack <= level * (1 + np.abs(x / units.column).max()) * units.row)
    sizes = units.row[close] + problem.rows.view(close).dot(np.abs(x), absolute=True)
    bounds = _Tight(np.arange(problem.n), x, problem.lower, problem.upper, level * (units.column + np.abs(x)))
    return _Tight(close, activity, problem.b, problem.b_upper, level * sizes), bounds


def _leaving_direction(
    problem: Problem, units: Units, run: Run, rows: _Tight, bounds: _Tight
) -> tuple[np.ndarray | None, tuple[np.ndarray, np.ndarray] | None]:
    """A direction that leaves every touched limit but those it pins, and the first proof that some must be pinned.

    The elastic LP of leaving each limit by one unit either succeeds or has duals whose support can never be left.
    """
    team, touched, flatness = problem.team, problem.subset(rows.positions), None
    unit, column = units.row[rows.positions], units.column[bounds.positions]
    for _ in range(_MOST_PINNINGS):
        if team.all(rows.is_pinned.all() and bounds.is_pinned.all()):
            return np.zeros(problem.n), flatness
        lower, upper = np.full(problem.n, -np.inf), np.full(problem.n, np.inf)
        lower[bounds.positions], upper[bounds.positions] = bounds.limits_of_direction(column)
        b, b_upper = rows.limits_of_direction(unit)
        weight = np.where(rows.is_pinned, np.inf, 1 / unit)
        cone = touched.replace(b=b, b_upper=b_upper, weight=weight, lower=lower, upper=upper)
        with run.quietly():
            solution = on_fewer_ranks(cone, lambda cone: optimize(cone, run))
        leaves = (rows.side * touched.rows.dot(solution.x) >= 0.5 * unit) | rows.is_pinned
        if solution.status != Status.INFEASIBLE and team.all(leaves.all()):
            return solution.x, flatness
        y, z = solution.certificate if solution.status == Status.INFEASIBLE else solution.y, solution.z
        if y is None or z is None or run.should_stop(team):
            break
        strengths = np.abs(y) * unit * ~rows.is_pinned, np.abs(z[bounds.positions]) * column * ~bounds.is_pinned
        least = _LEAST_MULTIPLIER * team.max(max(float(strength.max(initial=0.0)) for strength in strengths))
        rows.is_pinned |= strengths[0] > least
        bounds.is_pinned |= strengths[1] > least
        if flatness is None:
            flatness = np.zeros(len(problem.rows)), z
            flatness[0][rows.positions] = y
    return None, flatness


def _is_strictly_inside(problem: Problem, units: Units, x: np.ndarray, activity: np.ndarray) -> bool:
    """Any equality makes this false, since missing one by a little can open room that is not there."""
    rows, bounds = _tight_limits(problem, units, x, activity, ROUNDING)
    return problem.team.all(len(rows.positions) == 0 and bounds.is_pinned.all())
