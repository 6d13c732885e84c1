"""Rows seen through row and column scales, without a scaled copy of the matrix."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from pmaxf.rows.matrix import Rows


@dataclass(frozen=True)
class ScaledRows:
    """diag(row_scale) · A · diag(column_scale), for scales ≥ 0. The products mirror those of `Rows`."""

    rows: Rows
    row_scale: np.ndarray
    column_scale: np.ndarray

    def dot(self, x: np.ndarray, absolute: bool = False) -> np.ndarray:
        product = self.rows.dot(self.column_scale * x, absolute)
        product *= self.row_scale
        return product

    def combine_locally(self, y: np.ndarray, absolute: bool = False) -> np.ndarray:
        return self.column_scale * self.rows.combine_locally(self.row_scale * y, absolute)

    def combine(self, y: np.ndarray, absolute: bool = False) -> np.ndarray:
        return self.rows.team.sum(self.combine_locally(y, absolute))

    def gram(self, d: np.ndarray) -> np.ndarray:
        gram = self.rows.gram(d * self.row_scale**2)
        gram *= self.column_scale
        gram *= self.column_scale[:, None]
        return gram

    def to_sparse(self) -> sp.csr_array:
        """This rank's scaled rows as a new matrix."""
        matrix = self.rows.to_sparse()
        matrix.data *= np.repeat(self.row_scale, np.diff(matrix.indptr))
        matrix.data *= self.column_scale[matrix.indices]
        matrix.eliminate_zeros()
        return matrix
