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
    median, deviation, filled = np.zeros(X.shape[1]), np.ones(X.shape[1]), np.arange(X.shape[1])
    if sp.issparse(X):
        X = sp.csc_array(X, copy=True)
        X.eliminate_zeros()
        counts, sizes = np.diff(X.indptr), np.abs(X.data)
        # A column that is mostly zero has median zero, so only its entries need sorting.
        sizes = sizes[np.lexsort((sizes, np.repeat(filled, counts)))]
        deviation[counts > 0] = sizes[(X.indptr[:-1] + counts // 2)[counts > 0]]
        filled = np.flatnonzero(2 * counts >= X.shape[0])
    step = 1 + _BLOCK_ENTRIES // X.shape[0]
    for columns in (filled[start : start + step] for start in range(0, len(filled), step)):
        block = X[:, columns].toarray() if sp.issparse(X) else X[:, columns[0] : columns[-1] + 1]
        block = np.sort(np.asarray(block.T, np.float64, order="C"))
        middle = median[columns] = block[:, X.shape[0] // 2]
        distance = np.sort(np.abs(block - middle[:, None]))
        ties = np.count_nonzero(distance <= _ROUNDING * np.abs(middle[:, None]), axis=1)
        halfway = np.minimum((ties + X.shape[0]) // 2, X.shape[0] - 1)
        deviation[columns] = np.where(ties < X.shape[0], distance[np.arange(len(columns)), halfway], 1.0)
    return median, deviation


def clipped_spread(X: Any, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Each column's standard deviation once its values are clipped to these limits (winsorised). Not collective."""
    if sp.issparse(X):  # less what a zero becomes, so that it stays a zero
        values = X.data.clip(low[X.indices], high[X.indices]) - np.clip(0, low, high)[X.indices]
        clipped = sp.csr_array((values, X.indices, X.indptr), X.shape)
    else:
        clipped = X.clip(low, high)
    return mean_and_spread(clipped, np.ones(X.shape[0]), Team())[1]
