"""Replace nearly dependent free columns, such as an intercept beside a timestamp, by orthogonal ones.

The normal equations square the condition number, so no scaling of single columns can save such a problem.
"""

import dataclasses

import numpy as np

from pmaxf.ipm.solution import Solution
from pmaxf.model.optimality import ROUNDING
from pmaxf.model.problem import COLUMN_DEFAULTS, ROW_DEFAULTS, Problem
from pmaxf.model.units import Units
from pmaxf.rows.scaled import ScaledRows

_MOST_ENTRIES, _MOST_COLUMNS, _LEAST_FILL = 20_000_000, 1000, 0.3  # the new matrix is a dense copy
_LEAST_PIVOT = 1e-7  # of the Gram matrix with a unit diagonal


class Rotated:
    """`problem` is in new variables u, where x[free] = basis·u[free]; it is the same object if there is no need."""

    def __init__(self, problem: Problem, units: Units) -> None:
        self.problem, team = problem, problem.team
        self._free = free = np.isinf(problem.lower) & np.isinf(problem.upper) & (problem.q == 0)
        self._basis: np.ndarray | None = None
        if not _is_nearly_dependent(problem, units, free):
            return
        A = problem.rows.to_sparse().toarray() if problem.rows.is_sparse else np.array(problem.A, np.float64)
        scaled = A[:, free] * units.column[free] / units.row[:, None]
        triangles = team.gather(np.linalg.qr(scaled, mode="r"))
        sizes, turn = team.on_root(
            lambda: np.linalg.svd(np.concatenate([*triangles, np.zeros((free.sum(),) * 2)]), False)[1:]
        )
        self._basis, self._inverse = units.column[free, None] * turn.T, turn / units.column[free]
        is_real = sizes > ROUNDING * sizes[0]
        A[:, free] = A[:, free] @ self._basis * is_real
        c = np.array(problem.c)
        turned, terms = c[free] @ self._basis, np.abs(c[free] * units.column[free]).sum()
        c[free] = np.where(is_real | (np.abs(turned) > 1e3 * ROUNDING * terms), turned, 0.0)
        vectors = {name: getattr(problem, name) for name in ROW_DEFAULTS | COLUMN_DEFAULTS}
        vectors["c"] = team.broadcast(c)
        self.problem = Problem(A, **vectors, offset=problem.offset, comm=team)

    def convert(self, x: np.ndarray | None) -> np.ndarray | None:
        return x if x is None or self._basis is None else self._mapped(self._inverse, x)

    def restore(self, solution: Solution) -> Solution:
        """The duals need no change, since those of free variables are zero."""
        if self._basis is None:
            return solution
        return dataclasses.replace(solution, x=self._mapped(self._basis, solution.x))

    def _mapped(self, matrix: np.ndarray, x: np.ndarray) -> np.ndarray:
        mapped = x.copy()
        mapped[self._free] = matrix @ x[self._free]
        return self.problem.team.broadcast_into(mapped)


def _is_nearly_dependent(problem: Problem, units: Units, free: np.ndarray) -> bool:
    size = problem.m * problem.n
    if (
        free.sum() < 2
        or problem.n > _MOST_COLUMNS
        or not 0 < size <= min(_MOST_ENTRIES, problem.rows.entries / _LEAST_FILL)
    ):
        return False
    gram = ScaledRows(problem.rows, 1 / units.row, units.column).gram(np.ones(len(problem.rows)))
    used = free & (gram.diagonal() > 0)
    lengths = np.sqrt(gram.diagonal()[used])
    try:
        pivots = np.linalg.cholesky(gram[np.ix_(used, used)] / np.outer(lengths, lengths)).diagonal() ** 2
    except np.linalg.LinAlgError:
        pivots = np.zeros(1)
    return problem.team.broadcast(bool(pivots.min(initial=1.0) < _LEAST_PIVOT))
