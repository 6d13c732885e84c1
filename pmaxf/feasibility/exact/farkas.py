"""The check that every conflict passes before a bound may use it: Farkas's lemma, compiled for a few dense rows.

It trusts nothing but the rows' numbers. The multipliers are solved for afresh, on the user's data scaled by powers of
two. `model.checks.proofs` asks the same of one certificate over all rows, which is too slow for millions of conflicts.
"""

import numpy as np

from pmaxf.model.checks.proofs import CANCELLED
from pmaxf.model.checks.violation import EPSILON
from pmaxf.parallel.compiled import inner, kernel


@kernel
def keep_proved(G: np.ndarray, sign: np.ndarray, limit: np.ndarray, box: np.ndarray, conflicts: np.ndarray) -> int:
    """Move to the front the conflicts whose rows sign·g·x ≥ limit cannot hold together, and return their number.

    `box` is as in `Covering`.
    """
    width = conflicts.shape[1]
    matrix, y = np.empty((G.shape[1], width)), np.empty(width)
    proved = 0
    for c in range(len(conflicts)):
        rows = conflicts[c, 1 : 1 + conflicts[c, 0]]
        for k in range(len(rows)):
            for j in range(G.shape[1]):
                matrix[j, k] = sign[rows[k]] * G[rows[k], j]
        _null_vector(matrix, len(rows), y)
        if _contradicts(G, sign, limit, box, rows, y):
            for k in range(width):
                conflicts[proved, k] = conflicts[c, k]
            proved += 1
    return proved


@inner
def _null_vector(matrix: np.ndarray, size: int, y: np.ndarray) -> None:
    """Set y so that the first `size` columns cancel, with its last entry 1, by Gaussian elimination."""
    for k in range(size - 1):
        pivot = k
        for j in range(k + 1, len(matrix)):
            if abs(matrix[j, k]) > abs(matrix[pivot, k]):
                pivot = j
        for i in range(k, size):
            matrix[k, i], matrix[pivot, i] = matrix[pivot, i], matrix[k, i]
        source = matrix[k, k + 1 : size]
        for j in range(k + 1, len(matrix)):
            if matrix[j, k] != 0.0:
                factor, target = matrix[j, k] / matrix[k, k], matrix[j, k + 1 : size]
                for i in range(len(source)):
                    target[i] -= factor * source[i]
    y[size - 1] = 1.0
    for k in range(size - 2, -1, -1):
        total = 0.0
        for i in range(k + 1, size):
            total -= matrix[k, i] * y[i]
        y[k] = total / matrix[k, k]


@inner
def _contradicts(
    G: np.ndarray, sign: np.ndarray, limit: np.ndarray, box: np.ndarray, rows: np.ndarray, y: np.ndarray
) -> bool:
    """Whether y > 0, and the limits sum to more than the columns that y leaves uncancelled could make up for."""
    contradiction = 0.0
    for k in range(len(rows)):
        if not y[k] > 0.0:
            return False
        contradiction += y[k] * limit[rows[k]]
    for j in range(G.shape[1]):
        uncancelled = terms = 0.0
        for k in range(len(rows)):
            term = y[k] * sign[rows[k]] * G[rows[k], j]
            uncancelled += term
            terms += abs(term)
        lower, upper, reach = box[0, j], box[1, j], box[2, j]
        contradiction -= len(rows) * EPSILON * terms * reach  # the rounding errors of that sum
        if abs(uncancelled) <= CANCELLED * terms:
            contradiction -= abs(uncancelled) * reach
        else:  # only a bound can limit this column; an infinite one fails the check
            contradiction -= uncancelled * (upper if uncancelled > 0.0 else lower)
    return contradiction > 0.0
