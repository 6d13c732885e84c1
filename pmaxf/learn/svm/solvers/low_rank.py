"""K ≈ LLᵀ by blocked, pivoted Cholesky, which turns a kernel of low rank into explicit features."""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from pmaxf.learn.svm.gram import Gram
from pmaxf.parallel.team import Team, even_share

_ERROR = 1e-12  # of a kernel value, relative to the diagonal
_INDEFINITE = -1e-8  # a residual below this is more than rounding
_CANDIDATES = 64  # rows among which each round takes its pivots, so that it works by matrix products


def seems_low_rank(gram: Gram, rank: int) -> bool:
    """Whether a sample of twice `rank` rows has at most that rank: a cheap test before a costly factorisation."""
    if rank >= gram.shape[0]:
        return True
    rows = np.random.default_rng(0).permutation(gram.shape[0])[: 2 * rank]
    block = gram.block(rows, rows)
    scale = _inverse_lengths(block.diagonal())
    return len(_pivots(block * scale * scale[:, None], _ERROR)[0]) <= rank


def factor(gram: Gram, rank: int, team: Team) -> tuple[np.ndarray, float] | None:
    """This rank's even share of L's rows, and the error relative to the diagonal. Collective.

    None if the matrix is indefinite or needs more than `rank` columns.
    """
    share = even_share(gram.shape[0], team.size, team.rank)
    diagonal = team.broadcast(gram.diagonal())
    # Factoring the normalised kernel keeps outsized points from setting the error of all the others.
    scale = _inverse_lengths(diagonal)
    residual = np.sign(diagonal)  # the diagonal of K − LLᵀ
    columns = np.empty((rank + _CANDIDATES + 1, share.stop - share.start))  # of L, one in each line
    found, random = 0, np.random.default_rng(0)
    while (error := residual.max()) > _ERROR and found <= rank and residual.min() > _INDEFINITE:
        rows = _candidates(residual, random)
        own = rows[(rows >= share.start) & (rows < share.stop)]
        known = team.concatenate(columns[:found, own - share.start].T)
        remainder = gram.block(rows, rows) * scale[rows] * scale[rows, None] - known @ known.T
        # Pivots far below the largest residual would magnify rounding in the other rows.
        pivots, triangle = team.broadcast(_pivots(remainder, max(error / 100, _ERROR / 2)))
        if not len(pivots):
            break
        new = gram.block(rows[pivots], share) * scale[share] * scale[rows[pivots], None]
        new -= known[pivots] @ columns[:found]
        new = solve_triangular(triangle, new, lower=True, check_finite=False)
        new[np.abs(new) < _ERROR / 100] = 0.0  # rounding, where L has zeros
        columns[found : found + len(pivots)] = new
        found += len(pivots)
        residual -= team.concatenate(np.einsum("ij,ij->j", new, new))
    if found > rank or residual.min() <= _INDEFINITE:
        return None
    features = columns[:found].T * np.sqrt(diagonal[share, None]) if found else np.zeros((columns.shape[1], 1))
    return features, float(np.abs(residual).max())


def _candidates(residual: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The row of largest residual, and others drawn by theirs: the next largest tend to be its near copies."""
    chance = np.cumsum(residual.clip(0) ** 2)
    return np.unique(np.append(chance.searchsorted(random.random(_CANDIDATES) * chance[-1]), residual.argmax()))


def _pivots(block: np.ndarray, smallest: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows that pivoted Cholesky takes before its pivots fall to `smallest`, and their triangular factor."""
    triangle, order, count, _ = lapack.dpstrf(block, tol=smallest, lower=1)
    count = count if block.diagonal().max() > smallest else 0  # LAPACK takes any positive first pivot
    return order[:count] - 1, triangle[:count, :count]


def _inverse_lengths(diagonal: np.ndarray) -> np.ndarray:
    return 1 / np.sqrt(np.where(diagonal > 0, diagonal, np.inf))
