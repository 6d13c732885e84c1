"""Fixed columns leave the problem. This is the one copy of the matrix, after the reductions that only make views."""

import numpy as np

from pmaxf.ipm.presolve.reductions.entries import kept_columns
from pmaxf.ipm.presolve.reductions.step import Reduction
from pmaxf.model.checks.optimality import column_cost
from pmaxf.model.problem import COLUMN_DEFAULTS, Problem


class FixedColumns(Reduction):
    """One column stays even if all are fixed. Collective."""

    def __init__(self, problem: Problem) -> None:
        self.stated, self._is_kept = problem, problem.lower < problem.upper
        self._is_kept[0] |= not self._is_kept.any()
        self._fixed = fixed = np.where(self._is_kept, 0.0, problem.lower)
        moved = problem.rows.dot(fixed) if fixed.any() else 0.0
        self.reduced = Problem(
            kept_columns(problem.rows, self._is_kept),
            problem.b - moved,
            b_upper=problem.b_upper - moved,
            weight=problem.weight,
            offset=problem.team.broadcast(column_cost(problem, fixed)),
            comm=problem.team,
            **{name: getattr(problem, name)[self._is_kept] for name in COLUMN_DEFAULTS},
        )

    def start(self, x: np.ndarray) -> np.ndarray:
        return x[self._is_kept]

    def primal(self, x: np.ndarray, scale: float) -> np.ndarray:
        whole = scale * self._fixed
        whole[self._is_kept] = x
        return whole

    def dual(self, y: np.ndarray, z: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
        problem = self.stated
        whole = scale * (problem.c + problem.q * self._fixed) - problem.rows.combine(y)
        whole[self._is_kept] = z
        return y, whole
