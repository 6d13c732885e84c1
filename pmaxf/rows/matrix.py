"""`Rows`: this rank's block of A, and the products that the solver takes with it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from pmaxf.parallel.team import Team
from pmaxf.parallel.threads import in_parts
from pmaxf.rows import kernels

_ALL = np.empty(0, np.int64)
_GRAM_BLOCK_ENTRIES = 65_536  # half of a typical L2 cache
_FILL_BLOCK_BYTES = 2**20
_FEW_ENTRIES = 50_000  # a product of so few is not worth asking about threads
_WELL_FILLED = 0.25
_VECTOR_RUN = 256  # narrow rows are laid end to end in runs of about this many entries, which vectorise
_DENSE_GRAM_FILL = 0.12  # above this, BLAS on expanded rows beats the sparse kernel


class Totals(NamedTuple):
    """Sums over some rows."""

    rows: int
    entries: int
    """Stored entries, estimated for a view."""
    column_norms: np.ndarray
    """The 1-norm of each column."""
    column_counts: np.ndarray
    """The nonzeros of each column."""

    @staticmethod
    def of(parts: Iterable[Totals]) -> Totals:
        rows, entries, norms, counts = (sum(values[1:], values[0]) for values in zip(*parts, strict=True))
        return Totals(rows, entries, norms, counts)

    def over(self, team: Team) -> tuple[int, Totals]:
        """The rows on the ranks before this one, and the totals of all ranks. Collective."""
        counts = np.zeros(team.size)
        counts[team.rank] = self.rows
        sums = team.sum(np.concatenate([counts, self.column_norms, self.column_counts, [self.entries]]))
        counts, (norms, nonzeros) = sums[: team.size], sums[team.size : -1].reshape(2, -1)
        return int(counts[: team.rank].sum()), Totals(int(counts.sum()), int(sums[-1]), norms, nonzeros)

    @property
    def entries_per_row(self) -> float:
        """Nonzeros, and at least one."""
        return max(float(self.column_counts.sum()) / max(self.rows, 1), 1.0)

    @property
    def is_sparse_column(self) -> np.ndarray:
        return self.column_counts <= _WELL_FILLED * self.rows

    @property
    def balancing_scale(self) -> np.ndarray:
        """The factors under which the nonzeros of every column have the same mean size."""
        return self.column_fill / np.where(self.column_norms > 0, self.column_norms, 1.0)

    @property
    def column_fill(self) -> np.ndarray:
        """The share of each column that is not zero; taken as one if all are well filled."""
        return (
            self.column_counts / max(self.rows, 1) if self.is_sparse_column.any() else np.ones(len(self.column_norms))
        )


class Rows:
    """Rows of an m × n matrix, split across a team in order. Vectors of length n are the same on all ranks.

    `matrix` is a C-ordered array of any real dtype or a canonical `csr_array`, and is never changed.
    `index` picks the rows in view without copying them. `len` is this rank's count.

    No property communicates. Those that cover all ranks need `add_up` first, which a `Problem` has done for its rows.
    """

    def __init__(self, matrix: Any, team: Team, index: np.ndarray | None = None) -> None:
        self.matrix, self.team, self.index = matrix, team, index
        self.n: int = matrix.shape[1]
        self.is_sparse: bool = sp.issparse(matrix)
        self.entries_per_row: float = matrix.nnz / max(matrix.shape[0], 1) if self.is_sparse else self.n
        self.operands = _block(matrix), _ALL if index is None else index
        """The first two arguments of every kernel."""
        self._is_small = len(self) * self.entries_per_row < _FEW_ENTRIES
        self._added_up: tuple[int, Totals] | None = None
        self._alone: Rows | None = None

    def __len__(self) -> int:
        return self.matrix.shape[0] if self.index is None else len(self.index)

    def add_up(self) -> Rows:
        """Learn the totals over all ranks, and return these rows. Collective."""
        if self.team.size > 1 and self._added_up is None:
            self._added_up = self.own_totals.over(self.team)
        return self

    @cached_property
    def own_totals(self) -> Totals:
        """The totals of this rank's rows."""
        return Totals.of(self._in_parts(self._totals_between))

    @property
    def totals(self) -> Totals:
        return self.own_totals if self.team.size == 1 else self._of_all_ranks[1]

    @property
    def first(self) -> int:
        """The number of this rank's first row."""
        return 0 if self.team.size == 1 else self._of_all_ranks[0]

    @property
    def m(self) -> int:
        """Rows on all ranks."""
        return len(self) if self.team.size == 1 else self.totals.rows

    @property
    def entries(self) -> int:
        """Stored entries on all ranks, estimated for a view."""
        return round(self.entries_per_row * len(self)) if self.team.size == 1 else self.totals.entries

    @property
    def column_norms(self) -> np.ndarray:
        return self.totals.column_norms

    @property
    def column_fill(self) -> np.ndarray:
        return self.totals.column_fill

    @cached_property
    def influence(self) -> np.ndarray:
        """Each row's 1-norm once every column has 1-norm one.

        It is large for outsized rows and for rows in rare columns, the two kinds that a sample must not miss.
        """
        norms = self.column_norms
        return self.dot(np.divide(1.0, norms, out=np.zeros(self.n), where=norms > 0), absolute=True)

    @cached_property
    def balanced_sizes(self) -> np.ndarray:
        """Each row's 1-norm once the nonzeros of every column have the same mean size."""
        if self.column_fill.min() == 1:
            return self.influence
        return self.dot(self.totals.balancing_scale, absolute=True)

    def fill(self, read: Callable[[np.ndarray, int], None]) -> None:
        """Fill a new dense matrix by `read(block, first_row)`, on all threads, taking its totals while in the cache."""
        height = max(1, _FILL_BLOCK_BYTES // (self.n * self.matrix.itemsize))

        def part(start: int, stop: int) -> Totals:
            totals = self._totals_between(start, start)
            for first in range(start, stop, height):
                read(block := self.matrix[first : min(first + height, stop)], first)
                totals = Totals.of([totals, self._totals_between(first, first + len(block))])
            return totals

        self.own_totals = Totals.of(self._in_parts(part))

    def dot(self, x: np.ndarray, absolute: bool = False) -> np.ndarray:
        """A·x, or |A|·x, for this rank's rows."""
        return self._dot(x, kernels.MAGNITUDES if absolute else kernels.VALUES)

    def combine(self, y: np.ndarray, absolute: bool = False) -> np.ndarray:
        """Aᵀy, or |A|ᵀy. Rows where y is zero are not read. Collective."""
        return self.team.sum(self.combine_locally(y, absolute))

    def combine_locally(self, y: np.ndarray, absolute: bool = False) -> np.ndarray:
        return self._combine(y, kernels.MAGNITUDES if absolute else kernels.VALUES)

    def terms(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For this rank's rows and in one pass, |A|·|x|, and Aᵀy above |A|ᵀ|y|."""
        out, x, y = np.empty(len(self)), _vector(np.abs(x)), _vector(y)

        def part(start: int, stop: int) -> np.ndarray:
            kernels.terms(*self.operands, start, stop, x, y, out, sums := np.zeros((2, self.n)))
            return sums

        return out, _total(self._in_parts(part))

    def dot_between(self, start: int, stop: int, x: np.ndarray, squared: bool = False) -> np.ndarray:
        """`dot`, or `square_dot`, for a run of the rows, on this thread alone."""
        out, reading = np.empty(stop - start), kernels.SQUARES if squared else kernels.VALUES
        kernels.dot(*self.operands, start, stop, _vector(x), out, reading)
        return out

    def combine_at(self, positions: np.ndarray, y: np.ndarray, total: np.ndarray) -> None:
        """Add Aᵀy for the rows at these positions to `total`, on this thread alone."""
        index = positions if self.index is None else self.index[positions]
        kernels.combine(self.operands[0], index, 0, len(index), y, total, kernels.VALUES)

    def pattern_dot(self, x: np.ndarray) -> np.ndarray:
        """`dot` with every nonzero read as one."""
        return self._dot(x, kernels.PATTERN)

    def square_dot(self, x: np.ndarray) -> np.ndarray:
        """`dot` with every entry squared."""
        return self._dot(x, kernels.SQUARES)

    def square_combine(self, y: np.ndarray) -> np.ndarray:
        """`combine` with every entry squared: the diagonal of AᵀDA. Collective."""
        return self.team.sum(self._combine(y, kernels.SQUARES))

    def extremes(self) -> tuple[float, float]:
        """The least and greatest finite nonzero magnitude; infinity and zero if there is none. Collective."""
        least, greatest = zip(*self._in_parts(self._extremes_between), strict=True)
        return self.team.min(min(least)), self.team.max(max(greatest))

    def gram(self, d: np.ndarray) -> np.ndarray:
        """AᵀDA for d ≥ 0. Collective."""
        return self.team.sum(self.gram_locally(d))

    def gram_locally(self, d: np.ndarray) -> np.ndarray:
        d = _vector(d)
        part = self._sparse_gram if self.entries_per_row < _DENSE_GRAM_FILL * self.n else self._dense_gram
        work = self.entries_per_row * (1 + self.entries_per_row / 32)
        return _total(in_parts(lambda start, stop: part(d, start, stop), len(self), work))

    def view(self, positions: np.ndarray) -> Rows:
        """The rows at these positions, or where this mask is true, without a copy."""
        positions = np.flatnonzero(positions) if positions.dtype == bool else positions.astype(np.int64, copy=False)
        index = np.ascontiguousarray(positions) if self.index is None else self.index[positions]
        return Rows(self.matrix, self.team, index)

    def alone(self) -> Rows:
        """This rank's rows as a matrix of their own, which no other rank shares."""
        if self._alone is None:
            self._alone = Rows(self.matrix, Team(), self.index)
            self._alone.own_totals = self.own_totals
        return self._alone

    def stored(self) -> Any:
        """The rows in view as an array or `csr_array` of the stored dtype; a copy only if this is a view."""
        return self.matrix if self.index is None else _rows_at(self.matrix, self.index)

    def count_entries(self) -> int:
        """The stored entries of this rank's rows in view, exactly."""
        if not self.is_sparse:
            return len(self) * self.n
        return int(self.matrix.nnz if self.index is None else np.diff(self.matrix.indptr)[self.index].sum())

    def between(self, start: int, stop: int) -> Any:
        """A run of the rows in view, as `stored` gives them."""
        return self.matrix[start:stop] if self.index is None else _rows_at(self.matrix, self.index[start:stop])

    def to_sparse(self) -> sp.csr_array:
        """The rows in view as a new float64 matrix."""
        stored = self.stored()
        if self.is_sparse:
            return stored.astype(np.float64, copy=self.index is None)
        return sp.csr_array(stored.astype(np.float32) if stored.dtype == np.float16 else stored, dtype=np.float64)

    @property
    def _of_all_ranks(self) -> tuple[int, Totals]:
        if self._added_up is None:
            raise RuntimeError(
                "These rows are on several ranks; call add_up() on all of them before asking for totals."
            )
        return self._added_up

    def _totals_between(self, start: int, stop: int) -> Totals:
        abreast = 1 if self.is_sparse or self.index is not None else max(1, _VECTOR_RUN // self.n)
        sums, runs = np.zeros((2, abreast * self.n)), (stop - start) // abreast if abreast > 1 else 0
        if runs:
            wide = self.matrix[start : start + runs * abreast].reshape(runs, -1)
            kernels.column_totals(_block(wide), _ALL, 0, runs, sums[0], sums[1])
        kernels.column_totals(*self.operands, start + runs * abreast, stop, sums[0], sums[1])
        norms, counts = sums.reshape(2, abreast, self.n).sum(axis=1)
        return Totals(stop - start, round(self.entries_per_row * (stop - start)), norms, counts)

    def _extremes_between(self, start: int, stop: int) -> tuple[float, float]:
        if self.is_sparse or self.index is not None:
            return kernels.extremes(*self.operands, start, stop)
        return kernels.extremes(_block(self.matrix[start:stop].reshape(1, -1)), _ALL, 0, 1)

    def _dot(self, x: np.ndarray, reading: int) -> np.ndarray:
        out, x = np.empty(len(self)), _vector(x)
        if self._is_small:
            kernels.dot(*self.operands, 0, len(out), x, out, reading)
        else:
            self._in_parts(lambda start, stop: kernels.dot(*self.operands, start, stop, x, out[start:], reading))
        return out

    def _combine(self, y: np.ndarray, reading: int) -> np.ndarray:
        y = _vector(y)

        def part(start: int, stop: int) -> np.ndarray:
            out = np.zeros(self.n)
            kernels.combine(*self.operands, start, stop, y[start:], out, reading)
            return out

        return part(0, len(self)) if self._is_small else _total(self._in_parts(part))

    def _in_parts(self, task: Callable[[int, int], Any]) -> list[Any]:
        return in_parts(task, len(self), self.entries_per_row + 4)

    def _sparse_gram(self, d: np.ndarray, start: int, stop: int) -> np.ndarray:
        lower = np.zeros((self.n, self.n))
        kernels.sparse_gram(*self.operands, start, stop, d, lower)
        kernels.mirror(lower)
        return lower

    def _dense_gram(self, d: np.ndarray, start: int, stop: int) -> np.ndarray:
        height = max(_GRAM_BLOCK_ENTRIES // max(self.n, 1), 4 * self.n)
        total, buffer = np.zeros((self.n, self.n)), np.empty((min(height, stop - start), self.n))
        for first in range(start, stop, height):
            scaled = buffer[: stop - first]
            if self.is_sparse:
                scaled.fill(0.0)
            kernels.scale_rows(*self.operands, first, first + len(scaled), d, scaled)
            total += scaled.T @ scaled  # NumPy calls syrk for this form
        return total


def stack(blocks: list[Any]) -> Any:
    """Blocks of rows one below the other; sparse if any of them is."""
    if any(sp.issparse(block) for block in blocks):
        dtype = np.result_type(np.float32, *(block.dtype for block in blocks))  # SciPy has no sparse float16
        return sp.vstack([sp.csr_array(block.astype(dtype, copy=False)) for block in blocks], format="csr")
    return np.concatenate(blocks)


def _rows_at(matrix: Any, index: np.ndarray) -> Any:
    return matrix[index] if sp.issparse(matrix) else matrix.take(index, axis=0)  # far quicker than indexing


def _block(matrix: Any) -> Any:
    if sp.issparse(matrix):
        return kernels.Compressed(matrix.data, matrix.indices, matrix.indptr)
    if matrix.dtype == np.float16:
        return kernels.Halves(matrix.view(np.uint16), _half_values())
    return matrix.view(np.uint8) if matrix.dtype == bool else matrix


@cache
def _half_values() -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.arange(65_536, dtype=np.uint16).view(np.float16).astype(np.float64)


def _vector(values: np.ndarray) -> np.ndarray:
    """One array type for every caller, so that each kernel is compiled once."""
    if values.dtype == np.float64 and values.flags.c_contiguous and values.flags.writeable:
        return values
    return np.array(values, np.float64)


def _total(parts: list[np.ndarray]) -> np.ndarray:
    return sum(parts[1:], parts[0])
