"""The back end for many columns: the ranks assemble a sparse symmetric matrix, and PETSc solves with it."""

from typing import Any

import numpy as np
import petsc4py
import scipy.sparse as sp

from pmaxf.errors import InputError
from pmaxf.ipm.newton.system import Stability
from pmaxf.parallel.compiled import kernel
from pmaxf.parallel.team import Team, even_share, library_communicator
from pmaxf.rows.scaled import ScaledRows

# Started on each rank alone, because only some ranks may ever get here. PETSC_OPTIONS is read now.
petsc4py.init(comm=library_communicator(Team()))
from petsc4py import PETSc  # noqa: E402

# MUMPS's controls, by their numbers in its manual.
_MATCHING, _SCALING, _SPARE_WORKSPACE, _PIVOT_THRESHOLD = 6, 8, 14, 1
_OUT_OF_WORKSPACE = (-8, -9, -17, -20)
_SCALE_EACH_TIME = 7  # the setting that scales rows and columns anew at each factorisation
_FIRST_SPARE, _MOST_SPARE = 50, 1e5  # percent of extra workspace, which is tripled whenever it runs out
_PIVOTING, _BARELY_PIVOTING = 1e-2, 1e-8  # thresholds
_KRYLOV_TOLERANCE = 1e-10  # if PETSc's options choose an iterative solver
_LONG_ROW, _TIMES_MEAN_ROW = 50, 10  # a row with this many entries, plus this many times the mean, is not eliminated


class PetscSystem:
    """[[diag(h) + EᵀDE, Kᵀ], [K, −diag(θ)]], where E holds the rows that are cheap to eliminate and K the rest.

    With no row in K, as in a tall problem of inequalities, it is positive definite. Each rank owns a share of dx
    and then its own rows of K.
    """

    def __init__(self, matrix: ScaledRows, is_equality: np.ndarray, pivoting: bool) -> None:
        self.stability = Stability.ALWAYS if pivoting else Stability.WITHOUT_EQUALITIES
        self._team = team = matrix.rows.team
        A, n = matrix.to_sparse(), matrix.rows.n
        self._is_kept = _rows_to_keep(matrix, np.diff(A.indptr), is_equality)
        kept = sp.coo_array(A[self._is_kept])
        self._eliminated = A[~self._is_kept] if self._is_kept.any() else A
        self._transposed = sp.csr_array(self._eliminated.T)
        self._pattern = _gram_pattern(self._transposed)
        self._kept_values = np.tile(kept.data, 2)

        self._share = even_share(n, team.size, team.rank)
        own_columns = self._share.stop - self._share.start
        size = own_columns + kept.shape[0]
        owned = team.sum_before(size) + np.arange(size)
        place, gram = team.concatenate(owned[:own_columns]), self._pattern.tocoo()
        row, column = owned[own_columns + kept.row], place[kept.col]
        rows = np.concatenate([owned, place[gram.row], row, column])
        columns = np.concatenate([owned, place[gram.col], column, row])
        if team.any(max(len(rows), owned.max(initial=0)) > np.iinfo(PETSc.IntType).max):
            raise InputError("This problem overflows PETSc's 32-bit indices; use more ranks, or a 64-bit PETSc.")

        self._matrix = PETSc.Mat().create(library_communicator(team))
        self._matrix.setSizes(((size, None), (size, None)))
        self._matrix.setType("aij")
        self._matrix.setPreallocationCOO(rows.astype(PETSc.IntType), columns.astype(PETSc.IntType))
        self._matrix.setOption(PETSc.Mat.Option.SYMMETRIC, True)
        self._matrix.setOption(PETSc.Mat.Option.SYMMETRY_ETERNAL, True)
        self._solution, self._right = self._matrix.createVecs()
        self._solver: Any = None
        self._mumps: Any = None
        self._spare_percent = _FIRST_SPARE

    def factor(self, h: np.ndarray, theta: np.ndarray) -> bool:
        self._d = 1 / theta[~self._is_kept]
        gram = _gram_values(*_parts(self._eliminated), *_parts(self._transposed), *_parts(self._pattern)[1:], self._d)
        values = np.concatenate([h[self._share], -theta[self._is_kept], gram, self._kept_values])
        try:
            while not self._factor(values):
                is_cramped = self._mumps is not None and self._mumps.getMumpsInfog(1) in _OUT_OF_WORKSPACE
                self._solver.destroy()  # a factorisation that has failed once refuses every later matrix
                self._solver = self._mumps = None
                if not is_cramped or self._spare_percent > _MOST_SPARE:
                    return False
                self._spare_percent *= 3
        except PETSc.Error as error:
            raise InputError(f"PETSc could not set up its solver; check PETSC_OPTIONS. It said: {error}") from None
        return True

    def solve(self, f: np.ndarray, g: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        is_kept, team = self._is_kept, self._team
        top = team.sum(self._transposed @ (self._d * g[~is_kept]) + (f if team.is_root else 0.0))[self._share]
        self._right.setArray(np.concatenate([top, g[is_kept]]))
        self._solver.solve(self._right, self._solution)
        solution = self._solution.getArray(readonly=True).copy()
        dx, dy = team.concatenate(solution[: len(top)]), np.empty(len(g))
        dy[is_kept], dy[~is_kept] = -solution[len(top) :], self._d * (g[~is_kept] - self._eliminated @ dx)
        return dx, dy

    def close(self) -> None:
        for part in (self._solver, self._solution, self._right, self._matrix):
            if part is not None:
                part.destroy()

    def _factor(self, values: np.ndarray) -> bool:
        self._matrix.setValuesCOO(values)
        if self._solver is None:
            self._start_solver()
        preconditioner = self._solver.getPC()
        preconditioner.setUp()
        return not self._team.any(preconditioner.getFailedReason())

    def _start_solver(self) -> None:
        """MUMPS's symmetric factorisation, unless PETSc's options ask for something else."""
        self._solver = PETSc.KSP().create(self._matrix.getComm())
        self._solver.setOperators(self._matrix)
        preconditioner = self._solver.getPC()
        if not PETSc.Options().hasName("pc_type"):
            self._solver.setType("preonly")
            preconditioner.setType("cholesky")
            preconditioner.setFactorSolverType("mumps")
        self._solver.setTolerances(rtol=_KRYLOV_TOLERANCE)
        self._solver.setFromOptions()
        if preconditioner.getType() == "cholesky" and preconditioner.getFactorSolverType() == "mumps":
            preconditioner.setFactorSetUpSolverType()
            self._mumps = preconditioner.getFactorMatrix()
            # The diagonal changes by many orders of magnitude, so nothing is derived from the first one.
            self._mumps.setMumpsIcntl(_MATCHING, 0)
            self._mumps.setMumpsIcntl(_SCALING, _SCALE_EACH_TIME)
            self._mumps.setMumpsIcntl(_SPARE_WORKSPACE, self._spare_percent)
            threshold = _PIVOTING if self.stability == Stability.ALWAYS else _BARELY_PIVOTING
            self._mumps.setMumpsCntl(_PIVOT_THRESHOLD, threshold)


def _rows_to_keep(matrix: ScaledRows, lengths: np.ndarray, is_equality: np.ndarray) -> np.ndarray:
    """Equalities, and rows whose outer products would fill the matrix in more than keeping them enlarges it."""
    team, n = matrix.rows.team, matrix.rows.n
    count, entries = team.sum(np.array([np.sum(~is_equality), np.sum(lengths[~is_equality])]))
    is_long = lengths > (_LONG_ROW + _TIMES_MEAN_ROW * entries / count if count >= n else 2)
    return is_equality | (is_long if team.sum(int(is_long.sum())) <= n else False)


def _gram_pattern(transposed: sp.csr_array) -> sp.csr_array:
    ones = sp.csr_array((np.ones(transposed.nnz, bool), transposed.indices, transposed.indptr), transposed.shape)
    return sp.csr_array(ones @ ones.T)


def _parts(matrix: sp.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return matrix.data, matrix.indices, matrix.indptr


@kernel
def _gram_values(
    values: np.ndarray,
    columns: np.ndarray,
    row_starts: np.ndarray,
    transposed_values: np.ndarray,
    rows: np.ndarray,
    column_starts: np.ndarray,
    gram_columns: np.ndarray,
    gram_starts: np.ndarray,
    d: np.ndarray,
) -> np.ndarray:
    """The entries of AᵀDA in a fixed pattern. SciPy's product drops zeros, and so changes its pattern."""
    gram, line = np.empty(len(gram_columns)), np.zeros(len(gram_starts) - 1)
    for j in range(len(line)):
        for position in range(column_starts[j], column_starts[j + 1]):
            i = rows[position]
            factor = d[i] * transposed_values[position]
            for k in range(row_starts[i], row_starts[i + 1]):
                line[columns[k]] += factor * values[k]
        line[j] *= 1 + 1e-14  # keeps the pivots of dependent columns away from zero
        for k in range(gram_starts[j], gram_starts[j + 1]):
            gram[k], line[gram_columns[k]] = line[gram_columns[k]], 0.0
    return gram
