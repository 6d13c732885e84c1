"""The simplex method on kinks, started from an interior point, for a linear problem that one process holds.

A basis holds n kinks (see `loop.kinks`) that x meets exactly. Where fewer are tight, as inside an optimal face, it is
filled up with pegs: kinks that hold a variable where the interior point left it, and whose dual must be zero. A tight
kink outside the basis keeps the interior point's dual. From a good point the first basis is therefore optimal, however
degenerate the problem. Otherwise kinks with a dual out of range are released, by the long steps of Barrodale and
Roberts. Megiddo's primal and dual pushes then remove drift in x and y, or go on to a vertex.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from pmaxf.ipm.finish.basis import Basis
from pmaxf.ipm.loop.kinks import split_limits
from pmaxf.ipm.solution import Solution
from pmaxf.model.checks.limits import ROW_ROUNDING
from pmaxf.model.problem import Problem
from pmaxf.model.result import Status
from pmaxf.model.units import Units

_DENSE_ENTRIES = 50_000  # up to this size, dense products beat the overhead of sparse ones
_TIGHT = 1e-11  # in units: a limit this near counts as tight whatever its dual
_PEG_WEIGHT, _LEAST_WEIGHT = 1e-11, 1e-3  # in the choice of the first basis, beside 1 for a kink that is surely tight
_LEAST_PIVOT = 1e-12  # of its terms: a smaller rate along an edge is rounding
DRIFTING = 1e3  # in units: a larger x or y is pushed towards zero where the optimum allows it
_DRIFTING_WITH_WEIGHTS = 10.0  # for x, whose rounding a large weight multiplies
_OUT_OF_REACH = 1e6  # times x: a limit this far away stands in for infinity, and makes no vertex
_STALLED_STEPS = 20  # after this many steps of no length, kinks are released at random, which breaks cycles


class ActiveSet:
    """Works in natural units, rounded to powers of two so that scaling changes no digit."""

    def __init__(self, problem: Problem, units: Units, start: Solution, wants_vertex: bool) -> None:
        self._problem, self._wants_vertex = problem, wants_vertex
        m, n = problem.m, problem.n
        self._unit = unit = np.exp2(np.round(np.log2(np.concatenate([units.row, units.column]))))
        self._A = _scaled(problem.A, 1 / unit[:m], unit[m:])
        self._magnitudes, self._c, self._least_cost = abs(self._A), problem.c * unit[m:], units.least_cost

        weight = np.concatenate([problem.weights(np.inf), np.full(n, np.inf)]) * unit
        lower, upper = np.concatenate([problem.b, problem.lower]), np.concatenate([problem.b_upper, problem.upper])
        source, target, may_fall, may_rise = split_limits(lower / unit, upper / unit, weight > 0)
        self._x, none = start.x / unit[m:], np.zeros(n)
        self._source = np.concatenate([source, m + np.arange(n)])
        """For each kink its row, or m + its variable. The last n kinks are the pegs."""
        self._is_peg = np.arange(len(self._source)) >= len(source)
        self._target = np.concatenate([target, self._x])
        self._low = np.concatenate([np.where(may_fall, -weight[source], 0.0), none])
        self._high = np.concatenate([np.where(may_rise, weight[source], 0.0), none])
        self._is_hard = np.isinf(self._high - self._low)
        self._has_weights = not np.all(self._is_hard | self._is_peg)

        duals = np.zeros(m + n) if start.y is None or start.z is None else np.concatenate([start.y, start.z]) * unit
        y, deficit = np.clip(duals[self._source], self._low, self._high), self._target - self._dot(self._x)
        end = np.where(deficit > 0, self._high, self._low)
        # On the central path, deficit times room is the same for all kinks, and the tight ones have the more room.
        self._tightness = (np.abs(end - y) / units.cost + _TIGHT) / (np.abs(deficit) + 1e-300) * ~self._is_peg
        self._resting_y = np.where(self._tightness >= 1, y, end)
        """The dual of each kink while it is tight and not basic."""
        is_bound = (self._tightness >= 1) & (self._source >= m)
        self._tight_bounds = np.flatnonzero(is_bound)[np.argsort(-self._tightness[is_bound], kind="stable")]
        self._tight_rows = np.flatnonzero((self._tightness >= 1) & (self._source < m))
        self._is_settled = np.zeros(len(y), bool)
        """Kinks that need no further release or push."""
        self._rng, self._stalled = np.random.default_rng(0), 0

    @property
    def sizes(self) -> tuple[int, int]:
        """How many rows seem tight, and how many variables seem to be between their bounds."""
        return len(self._tight_rows), self._problem.n - len(np.unique(self._source[self._tight_bounds]))

    @property
    def has_drifted(self) -> bool:
        """Whether x is so large that its rounding, times a weight, may show in the objective."""
        return self._has_weights and bool(np.abs(self._x).max() > DRIFTING)

    def solve(self, most_steps: int, should_stop: Callable[[], object]) -> Solution | None:
        """An optimum, or a proof that there is none. None if neither is found before the steps run out."""
        self._basic, found = self._first_basis(), None
        drifting = _DRIFTING_WITH_WEIGHTS if self._has_weights else DRIFTING
        try:
            for _ in range(most_steps):
                self._factor()
                if self._is_feasible:
                    self._price(self._c, self._low, self._high, self._resting_y)
                else:  # the first phase: only the hard kinks count, each with a weight of one
                    low, high = (np.clip(end, -1, 1) * self._is_hard for end in (self._low, self._high))
                    self._price(0 * self._c, low, high, self._first_phase_y)
                if (released := self._release()) is not None:
                    if (ray := self._step(*released)) is not None:
                        return Solution(Status.UNBOUNDED, self._point(), certificate=ray)
                elif not self._is_feasible:
                    return found or Solution(Status.INFEASIBLE, self._point(), certificate=self._duals()[0])
                elif not (self._wants_vertex and self._push_x(0.0)):
                    found = Solution(Status.OPTIMAL, self._point(), *self._duals(), is_vertex=self._wants_vertex)
                    if not (self._push_x(drifting) or self._push_y()):
                        break
                if should_stop():
                    break
        except np.linalg.LinAlgError:
            pass
        return found

    def _first_basis(self) -> np.ndarray:
        """The tight bounds, and the tight rows that Gaussian elimination prefers; pegs where it finds none."""
        m, n = self._A.shape
        columns, first = np.unique(self._source[self._tight_bounds] - m, return_index=True)
        free, rows = np.setdiff1d(np.arange(n), columns), self._tight_rows
        self._first_phase_y = np.zeros(len(self._source))
        if not len(free):
            return self._tight_bounds[first]
        candidates = np.zeros((len(rows) + len(free), len(free)), order="F")
        part = self._A[self._source[rows]][:, free]
        weight = np.clip(_LEAST_WEIGHT * self._tightness[rows] ** 0.25, _LEAST_WEIGHT, 1.0)
        candidates[: len(rows)] = (part.toarray() if sp.issparse(part) else part) * weight[:, None]
        np.fill_diagonal(candidates[len(rows) :], _PEG_WEIGHT)
        order = np.concatenate([rows, np.flatnonzero(self._is_peg)[free]])
        for position, pivot in enumerate(lapack.dgetrf(candidates, overwrite_a=True)[1]):
            order[position], order[pivot] = order[pivot], order[position]
        return np.concatenate([self._tight_bounds[first], order[: len(free)]])

    def _factor(self) -> None:
        """Find the basis's x, and the deficit of each kink there, which is zero if it is within rounding."""
        self._basis = Basis(self._A, self._source[self._basic])
        self._x = self._basis.solve(self._target[self._basic])
        self._deficit = deficit = self._target - self._dot(self._x)
        deficit[np.abs(deficit) <= ROW_ROUNDING / 2 * (1 + self._dot(np.abs(self._x), absolute=True))] = 0.0
        deficit[self._basic] = 0.0
        ends = np.where(deficit > 0, self._high, self._low)[deficit != 0]
        self._is_feasible = bool(np.isfinite(ends).all())
        if not (ends.any() or self._c.any()):  # nothing costs anything, which duals of zero prove
            self._resting_y[:] = 0.0

    def _price(self, c: np.ndarray, low: np.ndarray, high: np.ndarray, resting: np.ndarray) -> None:
        """Find the duals: of the basic kinks those that balance `c`, and the rounding of that balance by column."""
        self._ends, self._resting = (low, high), resting
        self._y = y = np.where(self._deficit > 0, high, np.where(self._deficit < 0, low, resting))
        y[self._basic] = 0.0
        y[self._basic] = self._basis.solve_transposed(c - self._combine(y))
        self._noise = ROW_ROUNDING / 8 * (np.abs(c) + self._combine(np.abs(y), absolute=True))

    def _release(self) -> tuple[int, np.ndarray, float] | None:
        """A position in the basis whose dual is out of range, the edge that leaves it, and the descent along that."""
        basic, (low, high) = self._basic, self._ends
        excess = self._y[basic] - np.clip(self._y[basic], low[basic], high[basic])
        # Cutting a dual back to its range must leave more than rounding in some column to be worth an edge.
        matters = np.abs(excess) * self._dot(1 / (self._noise + 1e-100), absolute=True)[basic] > 1
        scores = np.abs(excess) if self._stalled < _STALLED_STEPS else self._rng.random(len(basic))
        for position in np.flatnonzero(matters)[np.argsort(-scores[matters])]:
            edge = self._basis.solve(-np.sign(excess) * (np.arange(len(basic)) == position))
            if abs(excess[position]) > self._noise @ np.abs(edge):
                return position, edge, abs(excess[position])
        return None

    def _step(self, position: int, edge: np.ndarray, descent: float) -> np.ndarray | None:
        """Follow an edge, across kinks, for as long as the cost falls. Returns it as a ray if that is for ever."""
        kinks, lengths, rates = self._ahead(edge)
        ends = np.where(rates > 0, self._ends[0][kinks], self._ends[1][kinks])
        rise = np.cumsum(np.abs(rates * (ends - self._y[kinks])))
        last = int(np.searchsorted(rise, descent - self._noise @ np.abs(edge)))
        if last == len(kinks):
            if not self._is_feasible:
                raise np.linalg.LinAlgError
            return edge * self._unit[self._problem.m :]
        leaving = self._basic[position]
        self._resting[kinks[:last]] = ends[:last]
        self._resting[leaving] = np.clip(self._y[leaving], self._ends[0][leaving], self._ends[1][leaving])
        self._basic[position], self._stalled = kinks[last], 0 if lengths[last] else self._stalled + 1
        return None

    def _push_x(self, beyond: float) -> bool:
        """Move the pegs of at least this size towards zero, until a kink takes the place of one. False if none is.

        Drift is along a ray, so moving them together removes most of it in one step. For a vertex they go one by one.
        """
        basic, target = self._basic, self._target
        sizes = np.where(self._is_peg[basic] & ~self._is_settled[basic], np.abs(target[basic]), -1.0)
        if (largest := sizes.max()) < beyond:
            return False
        moves = np.arange(len(basic)) == sizes.argmax() if self._wants_vertex else sizes >= beyond
        speeds = moves * (-target[basic] / largest if largest else 1.0)
        edge, reach = self._basis.solve(speeds), _OUT_OF_REACH * (1 + largest) if self._wants_vertex else largest
        for way in (1, -1) if self._wants_vertex else (1,):
            kinks, lengths, _ = self._ahead(way * edge)
            if len(kinks) and lengths[0] < reach:
                target[basic] += way * lengths[0] * speeds
                basic[np.abs(speeds * self._in_basis(kinks[0])).argmax()] = kinks[0]
                return True
        target[basic[moves]], self._is_settled[basic[moves]] = 0.0, True
        return True

    def _push_y(self) -> bool:
        """Move a resting dual to zero, or for a vertex to an end, until a basic one reaches an end. False if none."""
        basic, y, low, high = self._basic, self._y, self._low, self._high
        is_inside = (low < y) & (y < high) & (y != 0) & ~self._is_settled
        is_inside[basic] = False
        sizes = np.abs(y) * is_inside
        if sizes[kink := int(sizes.argmax())] <= (0.0 if self._wants_vertex else DRIFTING * self._least_cost):
            return False
        is_two_sided = self._wants_vertex and 0 > low[kink] > -np.inf and high[kink] > 0
        goal = (high if y[kink] > 0 else low)[kink] if is_two_sided else 0.0
        change = self._in_basis(kink) * (y[kink] - goal)
        ends = np.where(change > 0, high[basic], low[basic])
        counts = np.abs(change) > 1e3 * _LEAST_PIVOT * np.abs(change).max()
        shares = np.where(counts, np.maximum((ends - y[basic]) / change, 0.0), np.inf)
        self._resting_y[kink], self._is_settled[kink] = goal, True
        if shares[position := int(np.lexsort((-np.abs(change), shares))[0])] < 1:
            self._resting_y[basic[position]], basic[position] = ends[position], kink
        return True

    def _in_basis(self, kink: int) -> np.ndarray:
        """A kink's row as a combination of the basic ones."""
        return self._basis.solve_transposed(self._combine(1.0 * (np.arange(len(self._source)) == kink)))

    def _ahead(self, edge: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The kinks at which the cost along an edge bends, nearest and then steepest first; their distance and rate."""
        rates, (low, high) = self._dot(edge), self._ends
        is_met = (np.abs(rates) > _LEAST_PIVOT * self._dot(np.abs(edge), absolute=True)) & (rates * self._deficit >= 0)
        is_met &= np.where(rates > 0, low, high) != self._y
        is_met[self._basic] = False
        kinks = np.flatnonzero(is_met)
        rates = rates[kinks]
        lengths = self._deficit[kinks] / rates
        order = np.lexsort((-np.abs(rates), lengths))
        return kinks[order], lengths[order], rates[order]

    def _point(self) -> np.ndarray:
        problem, x = self._problem, self._x.copy()
        on_bound = (self._deficit == 0) & (self._source >= problem.m) & ~self._is_peg
        x[self._source[on_bound] - problem.m] = self._target[on_bound]
        return np.clip(x * self._unit[problem.m :], problem.lower, problem.upper) + 0.0

    def _duals(self) -> tuple[np.ndarray, np.ndarray]:
        duals = np.bincount(self._source, np.clip(self._y, *self._ends), len(self._unit)) / self._unit
        return duals[: self._problem.m], duals[self._problem.m :]

    def _dot(self, x: np.ndarray, absolute: bool = False) -> np.ndarray:
        return np.concatenate([(self._magnitudes if absolute else self._A) @ x, x])[self._source]

    def _combine(self, y: np.ndarray, absolute: bool = False) -> np.ndarray:
        m, sums = self._problem.m, np.bincount(self._source, y, len(self._unit))
        return sums[:m] @ (self._magnitudes if absolute else self._A) + sums[m:]


def _scaled(A: Any, row_scale: np.ndarray, column_scale: np.ndarray) -> Any:
    if sp.issparse(A) and A.shape[0] * A.shape[1] > _DENSE_ENTRIES:
        data = A.data * np.repeat(row_scale, np.diff(A.indptr)) * column_scale[A.indices]
        return sp.csr_array((data, A.indices, A.indptr), shape=A.shape)
    scaled = (A.toarray() if sp.issparse(A) else A) * row_scale[:, None]
    scaled *= column_scale
    return scaled
