"""The simplex method on kinks, started from the active set of an interior point.

A basis is n kinks of the `kink_table` that x meets exactly. A kink outside the basis has its dual at an end of its
range, by the side that x is on. But if it happens to be tight, it *rests* at any dual in its range: at first the
interior point's. From a good point the first basis is therefore optimal, however degenerate the problem.

Otherwise a basic kink whose dual is out of range is *released*, and x follows that edge across other kinks for as long
as the cost falls (the long steps of Barrodale and Roberts 1973). While a hard kink is violated, the same steps minimise
the sum of such violations instead; this is the first phase.

At an optimum, the primal and dual *pushes* of Megiddo (1991) move pegs and resting duals without changing the
objective. They bring back values that have drifted, or go on to a vertex.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pmaxf.ipm.finish.active_set import ActiveSet
from pmaxf.ipm.finish.basis import Basis
from pmaxf.ipm.finish.kink_table import KinkTable
from pmaxf.ipm.solution import Solution
from pmaxf.model.checks.limits import ROW_ROUNDING
from pmaxf.model.result import Status

DRIFTING = 1e3
"""In units. A larger x or y has drifted, and is pushed towards zero where the optimum allows it."""
_DRIFTING_WITH_WEIGHTS = 10.0  # the same for x if there are soft rows, since a large weight multiplies its rounding
_OUT_OF_REACH = 1e6  # times x: a limit this far away stands in for infinity, and makes no vertex
# What counts as zero, as a share of its terms. The first two lie well within what the checks excuse.
_ZERO_DEFICIT, _ZERO_RESIDUAL, _ZERO_RATE = ROW_ROUNDING / 2, ROW_ROUNDING / 8, 1e-12
_LEAST_DUAL_PIVOT = 1e-9  # of the largest: a smaller pivot in a dual push would leave the basis nearly singular
_STALLED_STEPS = 20  # after this many steps of no length, kinks are released at random, which breaks cycles


class _Phase(NamedTuple):
    """The cost that is being minimised: that of x, and each kink's range of duals and its dual while it rests."""

    c: np.ndarray
    low: np.ndarray
    high: np.ndarray
    resting: np.ndarray


class _Corner:
    """All that follows from a basis: x, each kink's deficit, the phase that applies there, and the duals.

    Raises LinAlgError if the basis is singular.
    """

    def __init__(self, kinks: KinkTable, basic: np.ndarray, first_phase: _Phase, second_phase: _Phase) -> None:
        self.basis = Basis(kinks.A, kinks.source[basic])
        self.x = self.basis.solve(kinks.target[basic])
        self.deficit = deficit = kinks.target - kinks.dot(self.x)
        deficit[np.abs(deficit) <= _ZERO_DEFICIT * (1 + kinks.dot(np.abs(self.x), absolute=True))] = 0.0
        deficit[basic] = 0.0
        self.is_feasible = bool(np.isfinite(np.where(deficit > 0, kinks.high, kinks.low)[deficit != 0]).all())
        self.phase = phase = second_phase if self.is_feasible else first_phase

        # The basic kinks take the duals that balance the cost and all other duals.
        self.y = y = np.where(deficit > 0, phase.high, np.where(deficit < 0, phase.low, phase.resting))
        y[basic] = 0.0
        y[basic] = self.basis.solve_transposed(phase.c - kinks.combine(y))
        self.noise = _ZERO_RESIDUAL * (np.abs(phase.c) + kinks.combine(np.abs(y), absolute=True))
        """For each column, the rounding error of that balance."""


class _Edge(NamedTuple):
    position: int
    """In the basis, of the kink that the edge leaves."""
    direction: np.ndarray
    descent: float
    """How fast the cost falls along it at first, beyond rounding."""


class Pivoting:
    """One run of the simplex method. `least_cost` is the cheapest typical term of the objective."""

    _corner: _Corner

    def __init__(self, kinks: KinkTable, active: ActiveSet, least_cost: float, wants_vertex: bool) -> None:
        self._kinks, self._least_cost, self._wants_vertex = kinks, least_cost, wants_vertex
        self._basic = active.first_basis()
        hard_low, hard_high = (np.clip(end, -1, 1) * kinks.is_hard for end in (kinks.low, kinks.high))
        self._first_phase = _Phase(np.zeros(kinks.n), hard_low, hard_high, np.zeros(len(kinks)))
        self._second_phase = _Phase(kinks.c, kinks.low, kinks.high, active.duals.copy())
        self._is_pushed = np.zeros(len(kinks), bool)  # no kink is pushed twice, so the pushes end
        self._stalled_steps, self._random = 0, np.random.default_rng(0)

    def solve(self, most_steps: int, should_stop: Callable[[], object]) -> Solution | None:
        """An optimum, or a proof that there is none. None if neither is found before the steps run out."""
        kinks, optimum = self._kinks, None
        drifting = _DRIFTING_WITH_WEIGHTS if kinks.has_soft_rows else DRIFTING
        with suppress(np.linalg.LinAlgError):  # a singular basis ends the run, with any optimum found so far
            for _ in range(most_steps):
                self._corner = corner = _Corner(kinks, self._basic, self._first_phase, self._second_phase)
                if (edge := self._release()) is not None:
                    if not self._follow(edge):
                        if not corner.is_feasible:  # the first phase is bounded, so rounding has misled it
                            break
                        return Solution(Status.UNBOUNDED, self._point(), certificate=edge.direction * kinks.column_unit)
                elif not corner.is_feasible:
                    return optimum or Solution(Status.INFEASIBLE, self._point(), certificate=self._duals()[0])
                elif not (self._wants_vertex and self._push_x(beyond=0.0)):
                    optimum = Solution(Status.OPTIMAL, self._point(), *self._duals(), is_vertex=self._wants_vertex)
                    if not (self._push_x(beyond=drifting) or self._push_y()):
                        break
                if should_stop():
                    break
        return optimum

    def _release(self) -> _Edge | None:
        """An edge along which the cost falls: that of the basic kink whose dual is furthest out of range."""
        corner, basic = self._corner, self._basic
        excess = corner.y[basic] - np.clip(corner.y[basic], corner.phase.low[basic], corner.phase.high[basic])
        # Simply cutting the dual back will do, unless that leaves more than rounding in the balance of some column.
        matters = np.abs(excess) * self._kinks.dot(1 / (corner.noise + 1e-100), absolute=True)[basic] > 1
        scores = np.abs(excess) if self._stalled_steps < _STALLED_STEPS else self._random.random(len(basic))
        for position in np.flatnonzero(matters)[np.argsort(-scores[matters])]:
            direction = corner.basis.solve(-np.sign(excess) * (np.arange(len(basic)) == position))
            if (descent := abs(excess[position]) - corner.noise @ np.abs(direction)) > 0:
                return _Edge(position, direction, descent)
        return None

    def _follow(self, edge: _Edge) -> bool:
        """Pivot to the kink on an edge at which the cost stops falling. False if it falls for ever."""
        y, (_, low, high, resting) = self._corner.y, self._corner.phase
        ahead, lengths, rates = self._kinks_along(edge.direction)
        # Crossing a kink takes its dual to the other end of its range, which raises the slope of the cost.
        beyond = np.where(rates > 0, low[ahead], high[ahead])
        crossed = int(np.searchsorted(np.cumsum(np.abs(rates * (beyond - y[ahead]))), edge.descent))
        if crossed == len(ahead):
            return False
        leaving = self._basic[edge.position]
        resting[ahead[:crossed]] = beyond[:crossed]
        resting[leaving] = np.clip(y[leaving], low[leaving], high[leaving])
        self._basic[edge.position] = ahead[crossed]
        self._stalled_steps = 0 if lengths[crossed] else self._stalled_steps + 1
        return True

    def _push_x(self, beyond: float) -> bool:
        """Move the basic pegs of at least this size towards zero, until a kink takes the place of one. False if none.

        Drift is along a ray, so moving them together removes most of it in one step. For a vertex they go one by one,
        and may go past zero or the other way.
        """
        basic, target = self._basic, self._kinks.target
        sizes = np.where(self._kinks.is_peg[basic] & ~self._is_pushed[basic], np.abs(target[basic]), -1.0)
        if (largest := sizes.max()) < beyond:
            return False
        if self._wants_vertex:
            moves, ways, reach = np.arange(len(basic)) == sizes.argmax(), [1, -1], _OUT_OF_REACH * (1 + largest)
        else:
            moves, ways, reach = sizes >= beyond, [1], largest
        speeds = moves * (-target[basic] / largest if largest else 1.0)
        direction = self._corner.basis.solve(speeds)
        for way in ways:
            ahead, lengths, _ = self._kinks_along(way * direction)
            if len(ahead) and lengths[0] < reach:
                target[basic] += way * lengths[0] * speeds
                basic[np.abs(speeds * self._in_basis(ahead[0])).argmax()] = ahead[0]  # the largest pivot
                return True
        target[basic[moves]] = 0.0  # nothing is in the way
        self._is_pushed[basic[moves]] = True
        return True

    def _push_y(self) -> bool:
        """Move the largest resting dual to zero, until a basic dual reaches an end and leaves. False if there is none.

        For a vertex every resting dual is moved, and that of a soft equality goes to the nearer end of its range.
        """
        basic, y, (_, low, high, resting) = self._basic, self._corner.y, self._second_phase
        is_inside = (low < y) & (y < high) & (y != 0) & ~self._is_pushed
        is_inside[basic] = False
        sizes = np.abs(y) * is_inside
        kink = int(sizes.argmax())
        if sizes[kink] <= (0.0 if self._wants_vertex else DRIFTING * self._least_cost):
            return False
        goal = 0.0
        if self._wants_vertex and -np.inf < low[kink] < 0 < high[kink]:
            goal = high[kink] if y[kink] > 0 else low[kink]
        resting[kink] = goal
        self._is_pushed[kink] = True

        # The ratio test: the share of the move at which each basic dual, which makes up for it, reaches an end.
        change = self._in_basis(kink) * (y[kink] - goal)
        ends = np.where(change > 0, high[basic], low[basic])
        can_pivot = np.abs(change) > _LEAST_DUAL_PIVOT * np.abs(change).max()
        shares = np.where(can_pivot, np.maximum((ends - y[basic]) / change, 0.0), np.inf)
        position = int(np.lexsort((-np.abs(change), shares))[0])
        if shares[position] < 1:
            resting[basic[position]] = ends[position]
            basic[position] = kink
        return True

    def _in_basis(self, kink: int) -> np.ndarray:
        """A kink's row as a combination of the basic ones."""
        row = self._kinks.combine(1.0 * (np.arange(len(self._kinks)) == kink))
        return self._corner.basis.solve_transposed(row)

    def _kinks_along(self, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The kinks at which the cost bends, nearest and then steepest first, with their distances and their rates."""
        kinks, corner = self._kinks, self._corner
        rates = kinks.dot(direction)
        is_met = np.abs(rates) > _ZERO_RATE * kinks.dot(np.abs(direction), absolute=True)
        is_met &= rates * corner.deficit >= 0  # it lies ahead,
        is_met &= np.where(rates > 0, corner.phase.low, corner.phase.high) != corner.y  # and crossing changes its dual
        is_met[self._basic] = False
        met = np.flatnonzero(is_met)
        lengths = corner.deficit[met] / rates[met]
        order = np.lexsort((-np.abs(rates[met]), lengths))
        return met[order], lengths[order], rates[met[order]]

    def _point(self) -> np.ndarray:
        return self._kinks.unscale(self._corner.x, is_tight=self._corner.deficit == 0)

    def _duals(self) -> tuple[np.ndarray, np.ndarray]:
        corner = self._corner
        return self._kinks.unscale_duals(np.clip(corner.y, corner.phase.low, corner.phase.high))
