"""From a feasible point into the interior, where the barrier is finite.

The point may touch some limits. One LP finds a direction that leaves all those that can be left. Any others are tight
at every feasible point, so the set is *flat*. They are *pinned*: held as equalities from then on.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from pmaxf.feasibility.barrier.analytic_centre import Barrier
from pmaxf.ipm.driver import optimize_once
from pmaxf.ipm.on_root import on_fewer_ranks
from pmaxf.model.checks.proofs import CANCELLED
from pmaxf.model.problem import Problem
from pmaxf.model.run import Run
from pmaxf.model.units import Units
from pmaxf.rows.matrix import stack

_TIGHT = 10.0  # in tolerances: a point touches a limit that is this near
_LEFT = 0.5  # in units: the LP's optimum leaves each limit by at least 1 or not at all, so this tells which
_MOST_DENSE_COLUMNS = 1000  # with more, rows of the identity are not stored as dense


@dataclass(frozen=True)
class Inside:
    barrier: Barrier | None
    """At a point strictly inside every limit that can be left; None if no such point was found."""
    flatness: tuple[np.ndarray, np.ndarray] | None = None
    """If some inequalities are tight everywhere, the y and z that prove it. The barrier holds those as equalities."""


def move_inside(
    problem: Problem, units: Units, run: Run, x: np.ndarray, activity: np.ndarray, proximal: np.ndarray
) -> Inside:
    """`x` satisfies every row to within the tolerance. Collective."""
    rows, bounds = _tight_limits(problem, units, x, activity, _TIGHT * run.settings.tolerance)
    direction, flatness = _leaving_direction(problem, units, run, rows, bounds)
    if direction is None:
        return Inside(None)
    if flatness is not None:
        if _is_strictly_inside(problem, units, x, activity):  # thin, but not flat
            return Inside(Barrier(problem, units, run, x, activity, proximal))
        b, b_upper = rows.with_pins()
        lower, upper = bounds.with_pins()
        problem = problem.replace(b=b, b_upper=b_upper, lower=lower, upper=upper)
        x = np.clip(x, lower, upper)
        activity = problem.rows.dot(x)

    barrier = Barrier(problem, units, run, x, activity, proximal)
    if not proximal.any():  # along an open direction the barrier falls for ever, so this one step needs such a term
        barrier.proximal = max(problem.m, problem.n) / problem.n / (units.column + np.abs(x)) ** 2
    if direction.any() and not barrier.step_along(direction / np.abs(direction / units.column).max()):
        return Inside(None, flatness)
    barrier.proximal = proximal
    return Inside(barrier, flatness)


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

    def cone_limits(self) -> np.ndarray:
        """b, b_upper and weight for a direction that crosses no limit."""
        low = np.where(self.is_pinned | (self.side > 0), 0.0, -np.inf)
        high = np.where(self.is_pinned | (self.side < 0), 0.0, np.inf)
        return np.array([low, high, np.full(len(low), np.inf)])

    def targets(self, unit: np.ndarray) -> np.ndarray:
        """b, b_upper and weight that ask a direction to leave each open limit by its unit."""
        low, high = np.where(self.side > 0, unit, -np.inf), np.where(self.side < 0, -unit, np.inf)
        return np.array([low, high, 1 / unit])[:, ~self.is_pinned]

    def pin_unless_left(self, units_moved: np.ndarray) -> bool:
        """Pin the limits that a direction, which changes them by so many units, does not leave. True if any."""
        is_stuck = ~self.is_pinned & ~(self.side * units_moved >= _LEFT)
        self.is_pinned |= is_stuck
        return bool(is_stuck.any())

    def with_pins(self) -> tuple[np.ndarray, np.ndarray]:
        """All limits, with the pinned ones as equalities."""
        lower, upper, pinned = self._lower.copy(), self._upper.copy(), self.positions[self.is_pinned]
        lower[pinned] = upper[pinned] = np.where(self.side[self.is_pinned] > 0, lower[pinned], upper[pinned])
        return lower, upper


def _tight_limits(
    problem: Problem, units: Units, x: np.ndarray, activity: np.ndarray, level: float
) -> tuple[_Tight, _Tight]:
    """The rows and the bounds whose slack is at most this share of their unit and terms."""
    slack = np.minimum(activity - problem.b, problem.b_upper - activity)
    # The terms take a pass, so they are found only for the rows that a bound on them leaves in doubt.
    close = np.flatnonzero(slack <= level * (1 + np.abs(x / units.column).max()) * units.row)
    sizes = units.row[close] + problem.rows.view(close).dot(np.abs(x), absolute=True)
    bounds = _Tight(np.arange(problem.n), x, problem.lower, problem.upper, level * (units.column + np.abs(x)))
    return _Tight(close, activity, problem.b, problem.b_upper, level * sizes), bounds


def _leaving_direction(
    problem: Problem, units: Units, run: Run, rows: _Tight, bounds: _Tight
) -> tuple[np.ndarray | None, tuple[np.ndarray, np.ndarray] | None]:
    """A direction that leaves every touched limit that can be left. It pins the others, and returns their proof."""
    team = problem.team
    if team.all(rows.is_pinned.all() and bounds.is_pinned.all()):
        return np.zeros(problem.n), None
    lp, positions = _leaving_lp(problem, units, rows, bounds)
    with run.quietly():
        solution = on_fewer_ranks(lp, lambda moved: optimize_once(moved, run))
    if solution.y is None or solution.z is None:
        return None, None

    direction = solution.x
    pins_rows = rows.pin_unless_left(problem.rows.view(rows.positions).dot(direction) / units.row[rows.positions])
    pins_bounds = bounds.pin_unless_left((direction / units.column)[bounds.positions])
    if not team.any(pins_rows or pins_bounds):
        return direction, None

    # The LP's duals on the pinned limits combine them to zero, which is the proof.
    fixed = bounds.positions[bounds.is_pinned]
    direction[fixed] = 0.0
    y = np.bincount(positions, solution.y[: len(positions)], len(problem.rows)).astype(np.float64)
    y[rows.positions[~rows.is_pinned]] = 0.0
    z = np.zeros(problem.n)
    z[fixed] = -problem.rows.combine(y)[fixed]
    return direction, (y, z)


def _leaving_lp(problem: Problem, units: Units, rows: _Tight, bounds: _Tight) -> tuple[Problem, np.ndarray]:
    """Freund, Roundy and Todd's (1985) LP: no touched limit may be crossed, and each is asked to be left by one unit.

    A touched row comes as a hard row and, unless it is pinned, again as a soft one. Returns their positions too.
    """
    team, n = problem.team, problem.n
    positions = np.concatenate([rows.positions, rows.positions[~rows.is_pinned]])
    lp = problem.subset(positions)
    vectors = [rows.cone_limits(), rows.targets(units.row[rows.positions])]
    if len(columns := bounds.positions[~bounds.is_pinned]):  # a bound can be asked for something only as a row
        mine = slice(None) if team.is_root else slice(0)
        identity = sp.eye_array(n, format="csr")[columns[mine]]
        is_sparse = lp.is_sparse or n > _MOST_DENSE_COLUMNS
        lp = Problem(
            stack([lp.rows.to_sparse(), identity] if is_sparse else [lp.A, identity.toarray()]), 0.0, comm=team
        )
        vectors.append(bounds.targets(units.column[bounds.positions])[:, mine])
    b, b_upper, weight = np.concatenate(vectors, axis=1)
    lower, upper = np.full(n, -np.inf), np.full(n, np.inf)
    lower[bounds.positions], upper[bounds.positions], _ = bounds.cone_limits()
    return lp.replace(b=b, b_upper=b_upper, weight=weight, lower=lower, upper=upper), positions


def _is_strictly_inside(problem: Problem, units: Units, x: np.ndarray, activity: np.ndarray) -> bool:
    """Any equality makes this false, since missing one by a little can open room that is not there."""
    rows, bounds = _tight_limits(problem, units, x, activity, CANCELLED)
    return problem.team.all(len(rows.positions) == 0 and bounds.is_pinned.all())
