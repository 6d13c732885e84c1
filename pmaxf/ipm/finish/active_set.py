"""Guess the active set from an interior point, and choose a first basis from it.

On the central path, each kink's distance from its target, times the room that its dual has left, is the same small μ.
Near the optimum one of the two factors is therefore tiny. Their ratio, the *tightness*, tells which: it is far above 1
for a kink that is tight at the optimum, and far below 1 for the others (the indicator of Mehrotra and Ye 1993).
"""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from pmaxf.ipm.finish.kink_table import KinkTable
from pmaxf.ipm.solution import Solution

_TIGHT = 1e-11  # in units: a limit this near counts as tight whatever its dual
# In the choice of the first basis, a surely tight row has a weight of 1, a barely tight one the first of these, and a
# peg the second. So a peg is taken only for a variable that no tight row fixes.
_LEAST_WEIGHT, _PEG_WEIGHT = 1e-3, 1e-11


class ActiveSet:
    """The kinks that seem tight at `start`. `cost_unit` is a typical term of the objective."""

    def __init__(self, kinks: KinkTable, start: Solution, cost_unit: float) -> None:
        self._kinks = kinks
        y = np.zeros(len(kinks)) if start.y is None or start.z is None else kinks.scale_duals(start.y, start.z)
        deficit = kinks.target - kinks.dot(kinks.start)
        end = np.where(deficit > 0, kinks.high, kinks.low)  # the dual that a kink has if it is not tight
        tightness = (np.abs(end - y) / cost_unit + _TIGHT) / (np.abs(deficit) + 1e-300) * ~kinks.is_peg
        is_tight, is_row = tightness >= 1, kinks.source < kinks.m
        self.duals = np.where(is_tight, y, end)

        self.rows = np.flatnonzero(is_tight & is_row)
        """The tight kinks of rows."""
        self._row_tightness = tightness[self.rows]
        bounds = np.flatnonzero(is_tight & ~is_row)
        bounds = bounds[np.argsort(-tightness[bounds], kind="stable")]
        columns, tightest = np.unique(kinks.source[bounds] - kinks.m, return_index=True)
        self._bounds = bounds[tightest]  # one for each variable, if both of its bounds seem tight
        self.free_columns = np.delete(np.arange(kinks.n), columns)
        """The variables that seem to lie between their bounds."""

    def first_basis(self) -> np.ndarray:
        """The tight bounds, and for each other variable the tight row that Gaussian elimination picks, or its peg."""
        kinks, rows, free = self._kinks, self.rows, self.free_columns
        if not len(free):
            return self._bounds.copy()
        block = kinks.A[kinks.source[rows]][:, free]
        weight = np.clip(_LEAST_WEIGHT * self._row_tightness**0.25, _LEAST_WEIGHT, 1.0)
        candidates = np.zeros((len(rows) + len(free), len(free)), order="F")
        candidates[: len(rows)] = (block.toarray() if sp.issparse(block) else block) * weight[:, None]
        np.fill_diagonal(candidates[len(rows) :], _PEG_WEIGHT)

        order = np.concatenate([rows, np.flatnonzero(kinks.is_peg)[free]])
        for position, pivot in enumerate(lapack.dgetrf(candidates, overwrite_a=True)[1]):  # LAPACK lists its swaps
            order[position], order[pivot] = order[pivot], order[position]
        return np.concatenate([self._bounds, order[: len(free)]])
