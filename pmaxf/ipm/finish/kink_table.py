"""A linear problem that one process holds, as the table of kinks on which the finish pivots.

Each finite limit of a row or variable is a kink, as in `loop.kinks`: a target, and a range [low, high] for its dual.
After those comes one *peg* for each variable. A peg holds its variable where the interior point left it, and its dual
must be zero. Pegs fill up a basis where fewer than n limits are tight, as inside an optimal face.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from pmaxf.ipm.loop.kinks import split_limits
from pmaxf.model.problem import Problem
from pmaxf.model.units import Units

_DENSE_ENTRIES = 50_000  # up to this size, dense products beat the overhead of sparse ones


class KinkTable:
    """In natural units, rounded to powers of two so that scaling changes no digit. K is the matrix of all kinks."""

    def __init__(self, problem: Problem, units: Units, x: np.ndarray) -> None:
        self.problem, self.m, self.n = problem, problem.m, problem.n
        m, n = problem.m, problem.n
        self._unit = unit = power_of_two(np.concatenate([units.row, units.column]))
        self.column_unit = unit[m:]
        self.A = _scaled(problem.A, 1 / unit[:m], self.column_unit)
        self._magnitudes = abs(self.A)
        self.c = problem.c * self.column_unit
        self.start = x / self.column_unit
        """The interior point."""

        weight = np.concatenate([problem.weights(np.inf), np.full(n, np.inf)]) * unit
        lower, upper = np.concatenate([problem.b, problem.lower]), np.concatenate([problem.b_upper, problem.upper])
        source, target, may_be_negative, may_be_positive = split_limits(lower / unit, upper / unit, weight > 0)
        self.source = np.concatenate([source, m + np.arange(n)])
        """For each kink its row, or m + its variable."""
        self.target = np.concatenate([target, self.start])
        """Those of the pegs change as the pegs are moved."""
        self.low = np.concatenate([np.where(may_be_negative, -weight[source], 0.0), np.zeros(n)])
        self.high = np.concatenate([np.where(may_be_positive, weight[source], 0.0), np.zeros(n)])
        self.is_peg = np.arange(len(self.source)) >= len(source)
        self.is_hard = np.isinf(self.high - self.low)
        self.has_soft_rows = not np.all(self.is_hard | self.is_peg)

    def __len__(self) -> int:
        return len(self.source)

    def dot(self, x: np.ndarray, absolute: bool = False) -> np.ndarray:
        """K·x, or |K|·x."""
        return np.concatenate([(self._magnitudes if absolute else self.A) @ x, x])[self.source]

    def combine(self, y: np.ndarray, absolute: bool = False) -> np.ndarray:
        """Kᵀy, or |K|ᵀy."""
        sums = np.bincount(self.source, y, self.m + self.n)
        return sums[: self.m] @ (self._magnitudes if absolute else self.A) + sums[self.m :]

    def scale_duals(self, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        """The duals of the kinks, from those of the user's rows and bounds."""
        return np.clip((np.concatenate([y, z]) * self._unit)[self.source], self.low, self.high)

    def unscale_duals(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The duals of the user's rows and bounds, from those of the kinks."""
        duals = np.bincount(self.source, y, self.m + self.n) / self._unit
        return duals[: self.m], duals[self.m :]

    def unscale(self, x: np.ndarray, is_tight: np.ndarray) -> np.ndarray:
        """The user's point, exactly on the bounds whose kinks are tight."""
        x, is_on_bound = x.copy(), is_tight & (self.source >= self.m) & ~self.is_peg
        x[self.source[is_on_bound] - self.m] = self.target[is_on_bound]
        return np.clip(x * self.column_unit, self.problem.lower, self.problem.upper) + 0.0  # −0 becomes 0


def power_of_two(sizes: Any) -> Any:
    """The nearest powers of two."""
    return np.exp2(np.round(np.log2(sizes)))


def _scaled(A: Any, row_scale: np.ndarray, column_scale: np.ndarray) -> Any:
    if sp.issparse(A) and A.shape[0] * A.shape[1] > _DENSE_ENTRIES:
        data = A.data * np.repeat(row_scale, np.diff(A.indptr)) * column_scale[A.indices]
        return sp.csr_array((data, A.indices, A.indptr), shape=A.shape)
    scaled = (A.toarray() if sp.issparse(A) else A) * row_scale[:, None]
    scaled *= column_scale
    return scaled
