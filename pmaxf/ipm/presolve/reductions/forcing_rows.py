"""Forcing rows: a hard row that its variables can only just meet, each at one of its bounds, fixes them all there.

An example is x + y ≤ 0 for x, y ≥ 0, as when a depot is closed. Such a row leaves the problem no interior, so the loop
takes longer and the row's dual grows without limit. The row stays, empty, for `singleton_rows` to remove.
"""

import numpy as np
from numba import uint64

from pmaxf.ipm.presolve.reductions.entries import Entries, compressed_parts, entries_in
from pmaxf.ipm.presolve.reductions.step import Reduction
from pmaxf.model.problem import Problem
from pmaxf.parallel.compiled import kernel

_ROUNDING = 1e-15  # of a row's terms


def forcing_rows(problem: Problem) -> Reduction | None:
    """Only sparse rows are searched, since a dense row that forces would fix every variable. Collective."""
    team = problem.team
    if not team.all(problem.rows.is_sparse):
        return None
    limits, bounds = np.array([problem.b, problem.b_upper]), np.array([problem.lower, problem.upper])
    sign = _forced_limits(*compressed_parts(problem.rows), limits, bounds) * np.isinf(problem.weights(np.inf))
    forcing = np.flatnonzero(sign)
    if not team.any(len(forcing)):
        return None
    place, column, entry = entries_in(problem.rows.view(forcing).add_up(), problem.lower < problem.upper)
    found = Entries(forcing[place], column, entry)
    is_forced = np.zeros((2, problem.n), np.uint8)  # to the lower bound, and to the upper one
    is_forced[(sign[found.row] * entry > 0).astype(int), column] = 1
    at_lower, at_upper = team.max(is_forced) > 0
    if np.any(at_lower & at_upper):  # the problem is infeasible, and these rows stay for a certificate to name
        return None
    return _ForcingRows(problem, found, sign, at_lower, at_upper)


class _ForcingRows(Reduction):
    def __init__(
        self, problem: Problem, found: Entries, sign: np.ndarray, at_lower: np.ndarray, at_upper: np.ndarray
    ) -> None:
        self.stated, self._found, self._sign = problem, found, sign
        self._at_lower, self._at_upper = at_lower, at_upper
        self.reduced = problem.replace(
            lower=np.where(at_upper, problem.upper, problem.lower),
            upper=np.where(at_lower, problem.lower, problem.upper),
        )

    def dual(self, y: np.ndarray, z: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
        """Each row gets the least dual that gives all its variables' reduced costs the sign of their bounds."""
        row, column, entry = self._found
        added = np.zeros(len(y))
        np.maximum.at(added, row, self._sign[row] * z[column] / entry)
        added *= self._sign
        z = z - self.stated.rows.combine(added)
        return y + added, np.where((self._at_lower & (z < 0)) | (self._at_upper & (z > 0)), 0.0, z)


@kernel
def _forced_limits(
    values: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    limits: np.ndarray,
    bounds: np.ndarray,
) -> np.ndarray:
    """For each row with a variable that is not fixed: 1 if it can rise only to `b`, −1 if fall only to `b_upper`."""
    signs = np.zeros(len(starts))
    for i in range(len(starts)):
        for side in range(2):
            sign = 1 - 2 * side
            miss, terms, can_move = -limits[side, i], 0.0, False  # `miss` becomes the extreme activity less the limit
            for k in range(uint64(starts[i]), uint64(ends[i])):
                if not abs(miss) < np.inf:
                    break
                if values[k] != 0:
                    j = uint64(columns[k])
                    term = values[k] * bounds[int(sign * values[k] > 0), j]
                    miss += term
                    terms += abs(term)
                    can_move |= bounds[0, j] < bounds[1, j]
            if can_move and abs(miss) <= _ROUNDING * terms < np.inf:
                signs[i] = sign
    return signs
