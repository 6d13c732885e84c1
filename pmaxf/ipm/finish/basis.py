"""A simplex basis: n limits that together fix x, factored afresh and solved to the last digit."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from pmaxf.model.checks.violation import EPSILON
from pmaxf.rows.compensated import exact_residual

_SPARSE_ORDER = 150  # from this order on, SuperLU is faster than LAPACK on a sparse matrix
_MOST_REFINEMENTS = 5
_CONVERGED = 1e4 * EPSILON  # a correction this small, beside x, leaves an error far below the last digit
_RESIDUE = 1e-22  # beside the largest entry: what refinement leaves of an entry that is exactly zero


class Basis:
    """`sources` names rows of A, and as m + j the variable j. Raises LinAlgError if they are dependent.

    The variables that it names are known outright, so only its rows in the other columns are factored.
    """

    def __init__(self, A: Any, sources: np.ndarray) -> None:
        m, self._n = A.shape
        self._is_row = sources < m
        self._rows, self._fixed = A[sources[self._is_row]], sources[~self._is_row] - m
        self._is_free = np.ones(self._n, bool)
        self._is_free[self._fixed] = False
        square = self._rows[:, self._is_free]
        self._order: int = square.shape[0]
        if self._order != square.shape[1]:
            raise np.linalg.LinAlgError
        if sp.issparse(square) and self._order >= _SPARSE_ORDER:
            self._factor_sparse(square)
        elif self._order:
            self._factor_dense(square.toarray() if sp.issparse(square) else square)

    def solve(self, values: np.ndarray) -> np.ndarray:
        """The x at which the basic limits take these values."""
        x = np.zeros(self._n)
        x[self._fixed] = values[~self._is_row]
        return self._refined(self._rows, x, self._is_free, values[self._is_row], transposed=False)

    def solve_transposed(self, gradient: np.ndarray) -> np.ndarray:
        """The multipliers of the basic limits that add up to `gradient`."""
        y, of_rows = np.empty(self._n), np.zeros(self._order)
        if self._order:
            self._refined(self._transposed, of_rows, slice(None), gradient[self._is_free], transposed=True)
        y[self._is_row], y[~self._is_row] = of_rows, (gradient - of_rows @ self._rows)[self._fixed]
        return y

    def _refined(self, matrix: Any, x: np.ndarray, unknown: Any, wanted: np.ndarray, transposed: bool) -> np.ndarray:
        """Solve matrix·x = wanted for the `unknown` entries of x, in place.

        This is iterative refinement with exact residuals, which converges for any condition number below 1/ε.
        """
        for step in range(_MOST_REFINEMENTS if self._order else 0):
            change = self._solve(exact_residual(matrix, x, wanted), transposed)
            x[unknown] += change
            if step and np.abs(change).max() <= _CONVERGED * np.abs(x[unknown]).max():
                break
        if not np.isfinite(x).all():
            raise np.linalg.LinAlgError
        solved = x[unknown]
        x[unknown] = np.where(np.abs(solved) > _RESIDUE * np.abs(x).max(), solved, 0.0)
        return x

    def _factor_dense(self, square: np.ndarray) -> None:
        factors, pivots, failed_at = lapack.dgetrf(square)
        if failed_at:
            raise np.linalg.LinAlgError
        self._transposed = np.ascontiguousarray(square.T)
        self._solve = lambda right, transposed: lapack.dgetrs(factors, pivots, right, int(transposed))[0]

    def _factor_sparse(self, square: Any) -> None:
        from scipy.sparse.linalg import splu

        by_columns = sp.csc_array(square)
        try:
            factors = splu(by_columns)
        except RuntimeError:
            raise np.linalg.LinAlgError from None
        self._transposed = by_columns.T
        self._solve = lambda right, transposed: factors.solve(right, "T" if transposed else "N")
