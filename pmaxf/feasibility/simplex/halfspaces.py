"""A system that one rank holds, rewritten as well-scaled half-spaces g·x ≥ h."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from pmaxf.feasibility.decided_rows import decided_rows
from pmaxf.feasibility.simplex.pivots import Planes
from pmaxf.feasibility.work import CALL
from pmaxf.model.checks.violation import violated_rows
from pmaxf.model.problem import Problem

_BUILDING_CALLS, _ENTRY_WORK = 100, 300.0
_FIXED_SHARE = 1e-2  # of the fixed columns' terms, whose rounding is in h, in a limit's size
_SMALL_QUANTILE = 0.1
_REACH = 1e9  # times the largest limit
_BALANCING_SWEEPS = 3
_CACHED_ENTRIES = 100_000  # a larger matrix is held in single precision if that is exact
_DENSE_FILL = 0.17  # above this, multiplying by the zeros is faster than skipping them


class Halfspaces:
    """One half-space for each finite limit of a row, and a hard one for each finite bound.

    At most one side of a row fails at a time, so both sides carry its weight. Fixed and empty columns are taken out,
    with the rows that the bounds decide. Scales are powers of two, which change no digit.
    """

    def __init__(self, problem: Problem, tolerance: float) -> None:
        self.problem = problem
        A, weight = sp.csr_array(problem.A, dtype=np.float64), problem.weights(1.0)
        fixed, magnitudes = problem.lower == problem.upper, abs(A)
        self.columns = np.flatnonzero(~fixed & (magnitudes.T @ (weight > 0) > 0))
        self.n = n = len(self.columns)
        constant = A @ np.where(fixed, problem.lower, 0.0)
        fixed_terms = magnitudes @ np.where(fixed, np.abs(problem.lower), 0.0)
        A, magnitudes = A[:, self.columns], magnitudes[:, self.columns]
        self.column_scale = _balancing_scale(magnitudes)

        lengths = magnitudes @ self.column_scale
        hopeless, is_certain = decided_rows(problem, tolerance)
        usable = np.concatenate([(lengths > 0) & (weight > 0) & ~hopeless & ~is_certain, np.ones(n, bool)])
        low = np.concatenate([problem.b - constant, problem.lower[self.columns]])
        high = np.concatenate([problem.b_upper - constant, problem.upper[self.columns]])
        sides = [np.flatnonzero(usable & np.isfinite(limit)) for limit in (low, high)]
        self.source = source = np.concatenate(sides)
        """The row of the problem behind each half-space; m + j stands for the bounds of column j."""
        self.G = sp.vstack([A, sp.eye_array(n)], format="csr")[source]
        self.G.data *= self.column_scale[self.G.indices]
        self.factor = np.repeat([1.0, -1.0], [len(side) for side in sides]) * _power_of_two(
            1 / np.sqrt(self.G.power(2).sum(axis=1))
        )
        """What that row was multiplied by: negative for an upper limit."""
        self.G.data *= np.repeat(self.factor, np.diff(self.G.indptr))
        self.h = self.factor * np.concatenate([low[sides[0]], high[sides[1]]])
        self._fixed_terms = np.abs(self.factor) * np.concatenate([fixed_terms, np.zeros(n)])[source]
        self.is_bound, self.is_equality = source >= problem.m, (low == high)[source]
        self.weight = np.concatenate([weight, np.full(n, np.inf)])[source]
        soft = self.weight[np.isfinite(self.weight)]
        self.typical_weight = float(np.median(soft)) if len(soft) else 1.0
        self.weight /= self.typical_weight
        failing = violated_rows(problem, np.where(fixed, problem.lower, 0.0)) & (lengths == 0)
        self.constant_weight = float(weight[failing | hopeless].sum())
        """Of the rows taken out that no x satisfies."""

    @property
    def work(self) -> float:
        """About what building this took."""
        return _BUILDING_CALLS * CALL + _ENTRY_WORK * self.G.nnz

    def __len__(self) -> int:
        return len(self.h)

    @cached_property
    def limit_sizes(self) -> np.ndarray:
        """|h|, with a small one of the other limits standing in for zero."""
        sizes = np.abs(self.h) + _FIXED_SHARE * self._fixed_terms
        return np.where(sizes > 0, sizes, np.quantile(sizes[sizes > 0], _SMALL_QUANTILE) if sizes.any() else 1.0)

    @cached_property
    def magnitudes(self) -> sp.csr_array:
        return abs(self.G)

    @cached_property
    def is_dense(self) -> bool:
        return bool(self.G.nnz > _DENSE_FILL * len(self) * self.n)

    @cached_property
    def transposed(self) -> sp.csr_array:
        return self.G.T.tocsr()

    @cached_property
    def planes(self) -> Planes:
        is_dense = self.is_dense
        dense = self.G.T.toarray(order="C") if is_dense else np.empty((0, 0))
        narrow = dense.astype(np.float32)
        is_narrow = dense.size > _CACHED_ENTRIES and np.array_equal(narrow, dense)
        return Planes(
            np.empty((0, 0)) if is_narrow else dense,
            narrow if is_narrow else np.empty((0, 0), np.float32),
            *_compressed(sp.csr_array((0, 0)) if is_dense else self.transposed),
            *_compressed(sp.vstack([self.G, sp.eye_array(self.n)], format="csr")),
            h=self.h,
            weight=self.weight,
            reach=_REACH * float(self.limit_sizes.max(initial=0.0)),
        )

    def of_rows(self, mask: np.ndarray) -> np.ndarray:
        """A mask of the problem's rows as one of the half-spaces, false for the bounds."""
        return np.concatenate([mask, np.zeros(self.n, bool)])[self.source]

    def scaled(self, x: np.ndarray) -> np.ndarray:
        return x[self.columns] / self.column_scale

    def unscaled(self, point: np.ndarray, others: np.ndarray) -> np.ndarray:
        """The user's x, within its bounds, with `others` in the columns that were taken out."""
        x = others.copy()
        x[self.columns] = point * self.column_scale
        return np.clip(x, self.problem.lower, self.problem.upper)


def _balancing_scale(magnitudes: sp.csr_array) -> np.ndarray:
    """Column scales under which rows of equal 1-norm give columns of about equal 1-norm."""
    scale = np.ones(magnitudes.shape[1])
    for _ in range(_BALANCING_SWEEPS):
        lengths = magnitudes @ scale
        scale = 1 / (magnitudes.T @ np.divide(1.0, lengths, out=np.zeros_like(lengths), where=lengths > 0))
    return _power_of_two(scale)


def _power_of_two(values: np.ndarray) -> np.ndarray:
    return np.exp2(np.round(np.log2(values)))


def _compressed(matrix: sp.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32), matrix.data
