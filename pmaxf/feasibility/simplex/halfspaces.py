"""`Halfspaces`: a system that one rank holds, rewritten as well-scaled inequalities g·x ≥ h.

The simplex method, annealing and branch and cut all work on this form, in which ranges, equalities and bounds need no
cases of their own.
"""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from pmaxf.feasibility.decided_rows import decided_rows
from pmaxf.feasibility.simplex.pivots import SPARSE_ENTRY_WORK, Arrangement
from pmaxf.feasibility.work import CALL
from pmaxf.model.checks.violation import violated_rows
from pmaxf.model.problem import Problem

_BALANCING_SWEEPS = 3  # scales are rounded to powers of two, so they need not converge
_FIXED_SHARE = 1e-2  # of the fixed columns' terms that counts in a limit's size, as their rounding errors are in h
_SMALL_QUANTILE = 0.1  # of the other limits' sizes, which stands in for the size of a zero limit
_LONGEST_STEP = 1e9  # of a walk, in largest limits
_CACHED_ENTRIES = 100_000  # a larger matrix leaves the cache, so it is held in single precision if that is exact
_BUILDING_CALLS = 100
_BUILDING_ENTRY_WORK = 300.0


class Halfspaces:
    """One half-space for each finite limit of a row, and a hard one for each finite bound.

    At most one side of a row fails at a time, so both sides carry its weight. Fixed and empty columns are taken out,
    with the rows that the bounds decide. Scales are powers of two, which change no digit.
    """

    def __init__(self, problem: Problem, tolerance: float) -> None:
        self.problem = problem
        A = sp.csr_array(problem.A, dtype=np.float64)
        magnitudes = abs(A)
        weight = problem.weights(1.0)

        # The columns.
        is_fixed = problem.lower == problem.upper
        fixed_x = np.where(is_fixed, problem.lower, 0.0)
        fixed_activity = A @ fixed_x
        fixed_terms = magnitudes @ np.abs(fixed_x)
        self.columns = np.flatnonzero(~is_fixed & (magnitudes.T @ (weight > 0) > 0))
        """The problem's columns that are left."""
        self.n = n = len(self.columns)
        A, magnitudes = A[:, self.columns], magnitudes[:, self.columns]
        self.column_scale = _balancing_scale(magnitudes)

        # The rows that are left, followed by one for the bounds of each column.
        is_empty = magnitudes @ self.column_scale == 0
        never_holds, always_holds = decided_rows(problem, tolerance)
        is_left = np.concatenate([~is_empty & (weight > 0) & ~never_holds & ~always_holds, np.ones(n, bool)])
        low = np.concatenate([problem.b - fixed_activity, problem.lower[self.columns]])
        high = np.concatenate([problem.b_upper - fixed_activity, problem.upper[self.columns]])
        never_holds |= is_empty & violated_rows(problem, fixed_x)
        self.constant_weight = float(weight[never_holds].sum())
        """Of the rows taken out that no x satisfies."""

        # The half-spaces: all lower limits, then all upper ones.
        with_low = np.flatnonzero(is_left & np.isfinite(low))
        with_high = np.flatnonzero(is_left & np.isfinite(high))
        self.source = source = np.concatenate([with_low, with_high])
        """The row of the problem behind each half-space; m + j stands for the bounds of column j."""
        self.is_bound = source >= problem.m
        self.is_equality = (low == high)[source]
        self.G = sp.vstack([A, sp.eye_array(n)], format="csr")[source]
        self.G.data *= self.column_scale[self.G.indices]
        sign = np.repeat([1.0, -1.0], [len(with_low), len(with_high)])
        self.factor = sign * _power_of_two(1 / np.sqrt(self.G.power(2).sum(axis=1)))
        """What the row was multiplied by to have a length near one: negative for an upper limit."""
        self.G.data *= np.repeat(self.factor, np.diff(self.G.indptr))
        self.h = self.factor * np.concatenate([low[with_low], high[with_high]])
        self._fixed_terms = np.abs(self.factor) * np.concatenate([fixed_terms, np.zeros(n)])[source]

        self.stated_weight = np.concatenate([weight, np.full(n, np.inf)])[source]
        soft = self.stated_weight[np.isfinite(self.stated_weight)]
        self.typical_weight = float(np.median(soft)) if len(soft) else 1.0
        self.weight = self.stated_weight / self.typical_weight
        """In typical weights, so that one temperature suits every problem."""

    def __len__(self) -> int:
        return len(self.h)

    @property
    def building_work(self) -> float:
        return _BUILDING_CALLS * CALL + _BUILDING_ENTRY_WORK * self.G.nnz

    @cached_property
    def limit_sizes(self) -> np.ndarray:
        """About |h|, but never zero."""
        sizes = np.abs(self.h) + _FIXED_SHARE * self._fixed_terms
        small = np.quantile(sizes[sizes > 0], _SMALL_QUANTILE) if sizes.any() else 1.0
        return np.where(sizes > 0, sizes, small)

    @cached_property
    def magnitudes(self) -> sp.csr_array:
        return abs(self.G)

    @cached_property
    def transposed(self) -> sp.csr_array:
        return self.G.T.tocsr()

    @cached_property
    def arrangement(self) -> Arrangement:
        """The arrays that the kernels read, with Gᵀ in the form that is quickest to multiply by."""
        double, single, sparse = np.empty((0, 0)), np.empty((0, 0), np.float32), sp.csr_array((0, 0))
        if SPARSE_ENTRY_WORK * self.G.nnz <= len(self) * self.n:
            sparse = self.transposed
        elif len(self) * self.n > _CACHED_ENTRIES and np.array_equal(self.G.data.astype(np.float32), self.G.data):
            single = self.G.T.astype(np.float32).toarray(order="C")
        else:
            double = self.G.T.toarray(order="C")
        with_pins = sp.vstack([self.G, sp.eye_array(self.n)], format="csr")
        return Arrangement(
            double,
            single,
            *_csr_arrays(sparse),
            *_csr_arrays(with_pins),
            h=self.h,
            weight=self.weight,
            longest_step=_LONGEST_STEP * float(self.limit_sizes.max(initial=0.0)),
        )

    def of_rows(self, mask: np.ndarray) -> np.ndarray:
        """A mask of the problem's rows as one of the half-spaces, false for the bounds."""
        return np.concatenate([mask, np.zeros(self.n, bool)])[self.source]

    def limits_eased_to(self, point: np.ndarray, violated: np.ndarray) -> np.ndarray:
        """h, lowered where a scaled point misses it although its row is not among the problem's `violated` ones.

        A solver's point meets many rows only within a tolerance. Under these limits, they start as satisfied.
        """
        return np.where(self.of_rows(violated), self.h, np.minimum(self.h, self.G @ point))

    def scaled(self, x: np.ndarray) -> np.ndarray:
        """The user's x in these variables."""
        return x[self.columns] / self.column_scale

    def unscaled(self, point: np.ndarray, others: np.ndarray) -> np.ndarray:
        """The user's x, within its bounds, with `others` in the columns that were taken out."""
        x = others.copy()
        x[self.columns] = point * self.column_scale
        return np.clip(x, self.problem.lower, self.problem.upper)


def _balancing_scale(magnitudes: sp.csr_array) -> np.ndarray:
    """Column scales under which rows of equal 1-norm give columns of about equal 1-norm (Sinkhorn's iteration)."""
    scale = np.ones(magnitudes.shape[1])
    for _ in range(_BALANCING_SWEEPS):
        lengths = magnitudes @ scale
        scale = 1 / (magnitudes.T @ np.divide(1.0, lengths, out=np.zeros_like(lengths), where=lengths > 0))
    return _power_of_two(scale)


def _power_of_two(values: np.ndarray) -> np.ndarray:
    return np.exp2(np.round(np.log2(values)))


def _csr_arrays(matrix: sp.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Unsigned indices spare the kernels a test for negative ones."""
    return matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32), matrix.data
