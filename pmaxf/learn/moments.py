"""The centre and spread of each feature."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from pmaxf.parallel.team import Team

_BLOCK_ENTRIES = 2**18
_ROUNDING = 1e-12


def mean_and_spread(X: Any, weight: np.ndarray, team: Team) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation; 1 stands for that of a constant column. Collective."""
    share = weight / team.sum(float(weight.sum()))
    if sp.issparse(X):
        mean, shares = team.sum(share @ X), np.repeat(share, np.diff(X.indptr))
        stored = np.bincount(X.indices, shares * (X.data - mean[X.indices]) ** 2, X.shape[1])
        variance = team.sum(stored + (share.sum() - np.bincount(X.indices, shares, X.shape[1])).clip(0) * mean**2)
        variance[variance < _ROUNDING * mean**2] = 0
    else:
        height, zero = 1 + _BLOCK_ENTRIES // X.shape[1], np.zeros(X.shape[1])
        blocks = [slice(start, start + height) for start in range(0, len(X), height)]
        mean = team.sum(sum((share[at] @ X[at] for at in blocks), zero))
        variance = team.sum(sum((share[at] @ np.square(X[at] - mean) for at in blocks), zero))
    spread = np.sqrt(variance)
    return mean, np.where(spread > _ROUNDING * np.abs(mean), spread, 1.0)


def median_and_deviation(X: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each column's median, and the median distance from it of the values that differ; 1 if none does.

    Outliers move neither, and a column of zeros and ones has deviation 1 however rare its ones are. Not collective.
    """
    X = X.tocsc() if sp.issparse(X) else X
    median, deviation, step = np.zeros(X.shape[1]), np.ones(X.shape[1]), 1 + _BLOCK_ENTRIES // X.shape[0]
    for start in range(0, X.shape[1], step):
        block = X[:, start : start + step]
        block = np.sort(np.asarray((block.toarray() if sp.issparse(X) else block).T, np.float64, order="C"))
        middle = median[start : start + step] = block[:, X.shape[0] // 2]
        distance = np.sort(np.abs(block - middle[:, None]))
        ties = np.count_nonzero(distance <= _ROUNDING * np.abs(middle[:, None]), axis=1)
        varied = np.flatnonzero(ties < X.shape[0])
        deviation[start + varied] = distance[varied, (ties[varied] + X.shape[0]) // 2]
    return median, deviation
