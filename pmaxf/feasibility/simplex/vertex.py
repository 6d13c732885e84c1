"""`Simplex`: a vertex of some `Halfspaces`, and the moves that can be made from it by the kernels in `pivots`.

Its long methods are generators that count their work, as `work` describes.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator

import numpy as np

from pmaxf.feasibility.counting import is_at_most
from pmaxf.feasibility.simplex import pivots
from pmaxf.feasibility.simplex.halfspaces import Halfspaces
from pmaxf.feasibility.work import CALL, SLICE, Work
from pmaxf.model.checks.violation import violated_rows, violated_weight

MOST_COLUMNS = 1200  # the edges are a dense n × n matrix

# The perturbation, and the way back from it to an exact point. A half-space's *size* is given by `_sizes`.
_PERTURBATION = 1e-8  # in sizes: far above rounding errors, and far below any shortfall that matters
_TERMS_SHARE = 1e-4  # of |g|·|x| that counts in a size
_MARGIN = 1e-8  # in sizes: how far inside its rows `point` tries to be
_TIE_BREAK = 1e-2  # the part of the perturbation that `point` keeps while it pivots
_HARD_COST = 1e3  # of a hard row in those pivots, beside 1 for a soft one
_SPARE_PIVOTS = 20  # allowed for that, beyond one for each column
_ZERO_COORDINATE = 1e-12  # of the median limit: a smaller coordinate is a rounding error

# Certificates.
_ZERO_MULTIPLIER = 1e-14  # of the largest
_NOISE_LEVELS = (pivots.NOISE, 1e-4 * pivots.NOISE)  # a second try takes in rows with very small multipliers
_REFINEMENTS = 3

# Refactoring costs about n pivots, so it is done once in this many pivots, plus this many for each column.
_FRESH_PIVOTS = 100
_FRESH_PIVOTS_PER_COLUMN = 4
_MOST_REFACTORINGS = 10  # an LP is given up after about this many, and one more pivot for each half-space
_LEAST_BURST = 10  # pivots in one call of the kernel

# Walks.
_LEAST_COOLING_STEPS = 4
_LAST_TEMPERATURE = 0.25  # in typical weights: a loss of one row is then accepted 2% of the time
_LONGEST_STEP = 10.0  # a step may also be this many times as long as the start is from the origin
_EXCHANGE_HOPS_PER_COLUMN = 3  # with `_SPARE_PIVOTS`, the most in one exchange

# Measured costs.
_PIVOT_WORK = 5e3
_PIVOT_ROW_WORK = 25.0
_PIVOT_EDGE_WORK = 3.0  # for each entry of the edges
_SPARSE_EDGE_ENTRIES = 300  # with many columns rows are sparse, and a pivot changes about this many entries of an edge
_NUMPY_WORK = 30.0  # a few NumPy operations on one entry or row
_COPY_WORK = 4.0  # for each entry of the edges
_SET_UP_CALLS = 10
_CERTIFICATE_CALLS = 5
_EXACT_POINT_CALLS = 8


def pivot_work(m: float, n: float, entries: float) -> float:
    """About what one pivot costs: a product with the rows, their ratio test, and the update of the edges."""
    product = min(m * n, pivots.SPARSE_ENTRY_WORK * entries)
    update = n * (n + (_PIVOT_EDGE_WORK - 1) * min(n, _SPARSE_EDGE_ENTRIES))
    return _PIVOT_WORK + product + _PIVOT_ROW_WORK * m + update


class Simplex:
    """An `ElasticLP` over half-spaces, started at any x within the bounds.

    Every limit is relaxed by a small random perturbation. That breaks ties, so no pivot stalls, and it gives equalities
    and opposed rows an inside. `point` takes the perturbation out again.

    `weight` is in typical weights, and `violated_weight` in the problem's.
    """

    def __init__(
        self,
        system: Halfspaces,
        x: np.ndarray,
        rng: np.random.Generator,
        tolerance: float,
        perturbation: float = _PERTURBATION,
    ) -> None:
        self.system, self.problem = system, system.problem
        self.source, self.weight = system.source, system.weight
        self._start, self._rng, self._tolerance = x, rng, tolerance
        m, n = len(system), system.n
        self.pivot_work = pivot_work(m, n, system.G.nnz)
        self._fresh_pivots = _FRESH_PIVOTS + _FRESH_PIVOTS_PER_COLUMN * n
        self._work_since_refactoring = 0.0

        point = system.scaled(x)
        self._random_factors = rng.uniform(0.5, 1.0, m)
        self._perturbations = perturbation * self._sizes(point)
        self._rows = system.arrangement._replace(
            h=system.limits_eased_to(point, violated_rows(self.problem, x, tolerance)) - self._perturbations,
            longest_step=max(system.arrangement.longest_step, _LONGEST_STEP * np.abs(point).max(initial=0)),
        )
        self._vertex = pivots.Vertex(
            x=point,
            slack=np.zeros(m),
            basis=m + np.arange(n),
            edges=np.eye(n),
            lengths=np.ones(n),
            work=np.array([_SET_UP_CALLS * CALL + _NUMPY_WORK * system.G.nnz]),
            gains=np.zeros(n),
            rates=np.zeros(m),
            nearness=np.zeros(m),
            spare=np.zeros(2 * n + m + pivots.LANE_VECTOR),
        )
        self._scratch = np.empty(n), np.empty(m, bool)  # for `pivots.minimise`
        self._refactor()

    @property
    def violated(self) -> np.ndarray:
        """A mask of the half-spaces."""
        return self._vertex.slack < 0

    @property
    def violated_weight(self) -> float:
        """In the problem's weights, were there no rounding."""
        return self.system.constant_weight + self.system.typical_weight * float(self.weight[self.violated].sum())

    def copy(self) -> Simplex:
        twin = copy.copy(self)
        twin._vertex = pivots.Vertex(*(array.copy() for array in self._vertex))
        twin._vertex.work[0] = CALL + _COPY_WORK * self._vertex.edges.size
        return twin

    def take_work(self) -> float:
        """The work done since the last call."""
        work = float(self._vertex.work[0])
        self._vertex.work[0] = 0.0
        self._work_since_refactoring += work
        return work

    def minimise(self, cost: np.ndarray) -> Work:
        burst = int(min(self._fresh_pivots, _LEAST_BURST + SLICE / self.pivot_work))
        most_pivots = _MOST_REFACTORINGS * self._fresh_pivots + len(self.system)
        # Pivots are told by their work, of which a short LP spends much on its calls.
        fresh_work = self._fresh_pivots * (self.pivot_work + CALL / _LEAST_BURST)
        for _ in range(0, most_pivots, burst):
            if self._work_since_refactoring > fresh_work:
                self._refactor()
            self._vertex.work[0] += CALL + _NUMPY_WORK * len(cost)
            is_optimal = pivots.minimise(self._rows, self._vertex, cost, burst, *self._scratch)
            yield self.take_work()
            if is_optimal:
                return

    def shortfalls(self) -> np.ndarray:
        return np.maximum(-self._vertex.slack, 0.0)

    def basic_duals(self) -> np.ndarray:
        """Straight after `minimise`: the multipliers of the basic half-spaces, and zero for the others."""
        vertex, y = self._vertex, np.zeros(len(self.system))
        noise = pivots.NOISE * np.abs(vertex.gains / vertex.lengths).max(initial=0.0)
        is_binding = (vertex.basis < len(y)) & (vertex.gains < -noise * vertex.lengths)
        y[vertex.basis[is_binding]] = -vertex.gains[is_binding]
        return y

    def certificates(self, target: int) -> Iterator[np.ndarray]:
        """The target has multiplier one. The basic rows that block it get those that cancel it, by refinement."""
        system, vertex, m = self.system, self._vertex, self.problem.m
        target_alone = np.zeros(len(system))
        target_alone[target] = 1.0
        gains = vertex.edges @ (system.transposed @ target_alone)
        for noise in _NOISE_LEVELS:
            is_blocking = (vertex.basis < len(system)) & (gains < -noise * vertex.lengths)
            y = target_alone.copy()
            for _ in range(_REFINEMENTS):
                y[vertex.basis[is_blocking]] -= (vertex.edges @ (system.transposed @ y))[is_blocking]
            product_work = pivots.SPARSE_ENTRY_WORK * system.G.nnz + vertex.edges.size
            vertex.work[0] += _CERTIFICATE_CALLS * CALL + (1 + _REFINEMENTS) * product_work
            y = np.where((y > _ZERO_MULTIPLIER * y.max()) & ~system.is_bound, y * system.factor, 0.0)
            yield np.bincount(system.source, y, m)[:m]

    def satisfy_hard_rows(self) -> Work:
        """As far as they can be, without leaving the bounds."""
        is_hard = np.isinf(self.weight)
        if (is_hard & self.violated).any():
            yield from self.minimise(np.where(self.system.is_bound & ~self.violated, np.inf, is_hard))

    def walk(self, temperature: float, work: float, exchange_chance: float) -> Work:
        """Cool geometrically from `temperature`, in typical weights, and end at the best vertex seen."""
        vertex, m, n = self._vertex, len(self.system), self.system.n
        best = pivots.BestVertex(np.array([self.weight[self.violated].sum()]), vertex.x.copy(), vertex.basis.copy())
        most_hops = _EXCHANGE_HOPS_PER_COLUMN * n + _SPARE_PIVOTS
        way_back = pivots.WayBack(np.empty(n), np.empty(m), np.empty((most_hops, 2), np.int64))
        random = self._rng.integers(1, 2**63, 1, np.uint64)
        steps = _LEAST_COOLING_STEPS + int(work / SLICE)
        cooling = min(1.0, _LAST_TEMPERATURE / temperature)
        for step in range(steps):
            now = temperature * cooling ** (step / (steps - 1))
            pivots.walk(
                self._rows, vertex, now, work / steps, exchange_chance, random, best, way_back, self._fresh_pivots
            )
            yield self.take_work() + CALL
        vertex.x[:] = best.x
        vertex.basis[:] = best.basis
        self._refactor()

    def point(self) -> np.ndarray:
        """An x that satisfies, by the user's own limits, the rows that this vertex satisfies, or nearly all of them."""
        system, problem = self.system, self.problem
        margins = np.where(system.is_bound | system.is_equality, 0.0, _MARGIN * self._sizes(self._vertex.x))
        best_x, least_weight = system.unscaled(self._vertex.x, self._start), np.inf
        # Just inside the rows is safe from rounding. Where they have no inside, the exact vertex has to do.
        for h in (system.h + margins, system.h):
            x = system.unscaled(self._nearby_vertex(h), self._start)
            weight = violated_weight(problem, violated_rows(problem, x, self._tolerance))
            if weight < least_weight:
                best_x, least_weight = x, weight
            if is_at_most(least_weight, self.violated_weight):
                break
        return best_x

    def _sizes(self, point: np.ndarray) -> np.ndarray:
        """For each half-space, a slightly random size that its rounding errors at this point are far below."""
        terms = self.system.magnitudes @ np.abs(point)
        return self._random_factors * (self.system.limit_sizes + _TERMS_SHARE * terms)

    def _refactor(self) -> None:
        pivots.refactor(self._rows, self._vertex)
        self._work_since_refactoring = 0.0

    def _nearby_vertex(self, h: np.ndarray) -> np.ndarray:
        """The vertex near this one that satisfies the same half-spaces when the limits are `h`."""
        system, vertex = self.system, self.copy()._vertex
        cost = np.where(self.violated, 0.0, np.where(np.isinf(self.weight), _HARD_COST, 1.0))
        without_ties = self._rows._replace(h=h - _TIE_BREAK * self._perturbations)
        pivots.refactor(without_ties, vertex)
        pivots.minimise(without_ties, vertex, cost, _SPARE_PIVOTS + system.n, *self._scratch)
        pivots.refactor(self._rows._replace(h=h), vertex)
        self._vertex.work[0] += vertex.work[0] + _EXACT_POINT_CALLS * CALL + _NUMPY_WORK * system.G.nnz
        # A row such as x₁ + x₂ = 0 is allowed an error in proportion to its terms, so zeros must be exact.
        noise = _ZERO_COORDINATE * (np.median(system.limit_sizes) if len(system) else 0.0)
        return np.where(np.abs(vertex.x) < noise, 0.0, vertex.x)
