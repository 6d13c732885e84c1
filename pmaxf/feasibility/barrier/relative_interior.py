"""From a feasible point into the interior, or onto the face that has one: which limits can be left, and which way."""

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

_TIGHT = (10.0, 1e3)  # in tolerances; the second is tried if a limit that was left out blocks the way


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
    flatness = None
    for tolerances in _TIGHT:
        rows, bounds = _tight_limits(problem, units, x, activity, tolerances * run.settings.tolerance)
        direction, flatness = _leaving_direction(problem, units, run, rows, bounds)
        if flatness is not None and _is_strictly_inside(problem, units, x, activity):  # thin, but not flat
            return Inside(Barrier(problem, units, run, x, activity, proximal))
        if direction is None:
            continue
        face, start, values = problem, x, activity
        if flatness is not None:
            (b, b_upper), (lower, upper) = rows.with_pins(), bounds.with_pins()
            face = problem.replace(b=b, b_upper=b_upper, lower=lower, upper=upper)
            values = problem.rows.dot(start := np.clip(x, lower, upper))
        # Along an open direction the barrier falls for ever, so this first step always has a proximal term.
        first_proximal = (
            proximal if proximal.any() else max(problem.m, problem.n) / problem.n / (units.column + np.abs(x)) ** 2
        )
        barrier = Barrier(face, units, run, start, values, first_proximal)
        if not direction.any() or barrier.step_along(direction / np.abs(direction / units.column).max()):
            barrier.proximal = proximal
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
        """True if it pins any."""
        is_stuck = ~self.is_pinned & ~(self.side * units_moved >= 0.5)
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
    slack = np.minimum(activity - problem.b, problem.b_upper - activity)
    close = np.flatnonzero(slack <= level * (1 + np.abs(x / units.column).max()) * units.row)
    sizes = units.row[close] + problem.rows.view(close).dot(np.abs(x), absolute=True)
    bounds = _Tight(np.arange(problem.n), x, problem.lower, problem.upper, level * (units.column + np.abs(x)))
    return _Tight(close, activity, problem.b, problem.b_upper, level * sizes), bounds


def _leaving_direction(
    problem: Problem, units: Units, run: Run, rows: _Tight, bounds: _Tight
) -> tuple[np.ndarray | None, tuple[np.ndarray, np.ndarray] | None]:
    """A direction that leaves every touched limit that can be left. It pins the others, and gives the proof for them.

    This is Freund, Roundy and Todd's LP: no limit may be crossed, and each is asked to be left by one unit.
    """
    team, n = problem.team, problem.n
    if team.all(rows.is_pinned.all() and bounds.is_pinned.all()):
        return np.zeros(n), None
    open_rows, open_bounds = ~rows.is_pinned, ~bounds.is_pinned
    positions, columns = np.concatenate([rows.positions, rows.positions[open_rows]]), bounds.positions[open_bounds]
    cone, asked = problem.subset(positions), [rows.targets(units.row[rows.positions])]
    if len(columns):  # a bound can be asked for something only as a row
        mine = slice(None if team.is_root else 0)
        identity = sp.eye_array(n, format="csr")[columns[mine]]
        blocks = [cone.rows.to_sparse(), identity] if cone.rows.is_sparse or n > 1000 else [cone.A, identity.toarray()]
        cone = Problem(stack(blocks), 0.0, comm=team)
        asked.append(bounds.targets(units.column[bounds.positions])[:, mine])
    lower, upper = np.full(n, -np.inf), np.full(n, np.inf)
    lower[bounds.positions], upper[bounds.positions], _ = bounds.cone_limits()
    b, b_upper, weight = np.concatenate([rows.cone_limits(), *asked], axis=1)
    cone = cone.replace(b=b, b_upper=b_upper, weight=weight, lower=lower, upper=upper)
    with run.quietly():
        solution = on_fewer_ranks(cone, lambda cone: optimize_once(cone, run))
    if solution.y is None or solution.z is None:
        return None, None

    direction = solution.x
    stuck_rows = rows.pin_unless_left(problem.rows.view(rows.positions).dot(direction) / units.row[rows.positions])
    stuck_bounds = bounds.pin_unless_left((direction / units.column)[bounds.positions])
    if not team.any(stuck_rows or stuck_bounds):
        return direction, None
    direction[bounds.positions[bounds.is_pinned]] = 0.0
    y = np.bincount(positions, solution.y[: len(positions)], len(problem.rows)).astype(np.float64)
    y[rows.positions[~rows.is_pinned]] = 0.0
    z = np.zeros(n)
    z[bounds.positions[bounds.is_pinned]] = -problem.rows.combine(y)[bounds.positions[bounds.is_pinned]]
    return direction, (y, z)


def _is_strictly_inside(problem: Problem, units: Units, x: np.ndarray, activity: np.ndarray) -> bool:
    """Any equality makes this false, since missing one by a little can open room that is not there."""
    rows, bounds = _tight_limits(problem, units, x, activity, CANCELLED)
    return problem.team.all(len(rows.positions) == 0 and bounds.is_pinned.all())
