"""Blocks of a kernel matrix, computed by BLAS when they are needed or read from a stored matrix."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from pmaxf.errors import InputError
from pmaxf.learn.svm import smo
from pmaxf.learn.svm.kernel_functions import Kernel
from pmaxf.parallel.threads import in_parts

_TILE_SIDE = 256  # a square tile is half of a typical L2 cache
_DENSE_FILL = 0.03  # above this, BLAS on expanded rows beats a sparse product
_EXPANDED_ENTRIES = 2**26  # sparse rows are expanded up to this size, or to four times their nonzeros
_LAZY_ENTRIES = 2**17  # one kernel row at a time is fast only while the points stay in the L2 cache

Index = np.ndarray | slice


@dataclass(frozen=True)
class Points:
    """Rows of features, dense or CSR, with their squared norms."""

    matrix: Any
    squares: np.ndarray

    @staticmethod
    def of(X: Any, origin: np.ndarray | None) -> Points:
        """Dense rows measured from `origin`, or sparse rows if it is None."""
        if origin is None:
            matrix = sp.csr_array(X, dtype=np.float64)
        else:
            matrix = (X.toarray() if sp.issparse(X) else X) - origin
        return Points(matrix, row_norms(matrix, squared=True))

    def __len__(self) -> int:
        return len(self.squares)

    def __getitem__(self, rows: Index) -> Points:
        return Points(self.matrix[rows], self.squares[rows])


def origin_for(X: Any, may_center: bool) -> np.ndarray | None:
    """The `origin` of the points that multiply fastest. Centring keeps an offset from cancelling their digits."""
    count, width = X.shape
    if sp.issparse(X):
        is_too_large = count * width > max(4 * X.nnz, _EXPANDED_ENTRIES)
        if is_too_large or X.nnz < _DENSE_FILL * count * width:
            return None
    return X.sum(axis=0, dtype=np.float64) / count if may_center else np.zeros(width)


class Gram:
    """A matrix of kernel values."""

    shape: tuple[int, int]
    entry_cost = 1.0
    """About how many nanoseconds one entry takes to get."""

    def block(self, rows: Index, columns: Index) -> np.ndarray:
        """A new C-ordered array."""
        raise NotImplementedError

    def diagonal(self) -> np.ndarray:
        raise NotImplementedError

    def part(self, rows: Index, columns: Index) -> Gram:
        raise NotImplementedError

    def square(self, rows: Index) -> smo.KernelRows:
        """The block that these rows form with themselves, as SMO reads it."""
        return smo.all_rows_of(self.block(rows, rows))

    @property
    def lazy_rows(self) -> int:
        """Up to this many rows, `square` computes only the rows that SMO asks for."""
        return 0

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """The product with a vector or a matrix."""
        out = np.zeros((self.shape[0], *coefficients.shape[1:]))

        def add(rows: slice, columns: slice, tile: np.ndarray) -> None:
            out[rows] += tile @ coefficients[columns]

        self.each_tile(add)
        return out

    def each_tile(self, use: Callable[[slice, slice, np.ndarray], None]) -> None:
        """Call `use` on cache-sized blocks that cover the matrix. No two threads get the same row."""
        height, width = self.shape
        side = self._tile_side()
        # A flat matrix gets flat tiles of the same area.
        across = max(1, min(width, max(side, side**2 // max(height, 1))))
        down = side**2 // across

        def cover(start: int, stop: int) -> None:
            for top in range(start, stop, down):
                for edge in range(0, width, across):
                    rows, columns = slice(top, min(top + down, stop)), slice(edge, edge + across)
                    use(rows, columns, self.block(rows, columns))

        in_parts(cover, height, width * self.entry_cost)

    def _tile_side(self) -> int:
        return _TILE_SIDE


class ComputedGram(Gram):
    """k(left_i, right_j)."""

    def __init__(self, kernel: Kernel, left: Points, right: Points) -> None:
        self.kernel, self.left, self.right = kernel, left, right
        self.shape = len(left), len(right)
        self._is_sparse = sp.issparse(left.matrix) or sp.issparse(right.matrix)
        per_row = left.matrix.size / max(len(left), 1)
        self.entry_cost = 5 + per_row / 5 if self._is_sparse else 1 + per_row / 40

    def block(self, rows: Index, columns: Index) -> np.ndarray:
        left, right = self.left[rows], self.right[columns]
        if self._is_sparse:
            dots = np.ascontiguousarray(safe_sparse_dot(left.matrix, right.matrix.T, dense_output=True))
        else:
            dots = left.matrix @ right.matrix.T
        return self.kernel.values(dots, left.squares, right.squares)

    def diagonal(self) -> np.ndarray:
        return self.kernel.diagonal(self.left.squares)

    def part(self, rows: Index, columns: Index) -> Gram:
        left = self.left[rows]
        is_square = rows is columns and self.left is self.right
        return ComputedGram(self.kernel, left, left if is_square else self.right[columns])

    def square(self, rows: Index) -> smo.KernelRows:
        points = self.left[rows]
        if self.kernel.formula is None or (count := len(points)) > self.lazy_rows:
            return super().square(rows)
        slots = np.full(count + 1, -1)
        slots[-1] = 0
        diagonal = self.kernel.diagonal(points.squares)
        features = np.ascontiguousarray(points.matrix.T)
        return smo.KernelRows(np.empty((count, count)), slots, diagonal, features, points.squares, self.kernel.formula)

    @property
    def lazy_rows(self) -> int:
        return 0 if self._is_sparse or self.kernel.formula is None else _LAZY_ENTRIES // self.left.matrix.shape[1]

    def _tile_side(self) -> int:
        return 8 * _TILE_SIDE if self._is_sparse else _TILE_SIDE  # slicing sparse rows is slow


class StoredGram(Gram):
    """Some rows and columns of a matrix that is already in memory."""

    def __init__(self, matrix: Any, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> None:
        self.matrix = np.ascontiguousarray(matrix.toarray() if sp.issparse(matrix) else matrix, np.float64)
        self.rows = np.arange(matrix.shape[0]) if rows is None else rows
        self.columns = np.arange(matrix.shape[1]) if columns is None else columns
        self.shape = len(self.rows), len(self.columns)

    def block(self, rows: Index, columns: Index) -> np.ndarray:
        return smo.gather(self.matrix, self.rows[rows], self.columns[columns])

    def diagonal(self) -> np.ndarray:
        return self.matrix[self.rows, self.columns]

    def part(self, rows: Index, columns: Index) -> Gram:
        return StoredGram(self.matrix, self.rows[rows], self.columns[columns])

    def checked_symmetric(self) -> StoredGram:
        if self.shape[0] != self.shape[1]:
            raise InputError(f"The kernel matrix has shape {self.shape}; for training it must be square.")
        # One product from each side, with an irregular vector, tests all entries without a transposed copy.
        probe = np.sin(np.arange(self.shape[0]) ** 2 + 1)
        product = self.matrix @ probe
        if np.linalg.norm(product - probe @ self.matrix) > 1e-4 * np.linalg.norm(product):
            raise InputError("The kernel matrix is not symmetric; put its rows and columns in the same order.")
        return self


def called_gram(function: Callable[[Any, Any], Any], left: Any, right: Any) -> StoredGram:
    """The matrix that a user's function gives for two sets of rows."""
    matrix = function(left, right)
    matrix = np.asarray(matrix.toarray() if sp.issparse(matrix) else matrix, np.float64)
    if matrix.shape != (wanted := (left.shape[0], right.shape[0])) or not np.isfinite(matrix).all():
        raise InputError(f"The kernel function gave shape {matrix.shape}; it must give {wanted} finite numbers.")
    return StoredGram(matrix)
