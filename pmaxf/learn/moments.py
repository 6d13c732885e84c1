"""The centre and spread of each feature."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from pmaxf.parallel.team import Team

_BLOCK_ENTRIES = 2**18
_ROUNDING = 1e-12  # values that differ by less than this share are taken to be equal


def mean_and_spread(X: Any, weight: np.ndarray, team: Team) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation; 1 stands for that of a constant column. Collective."""
    share = weight / team.sum(float(weight.sum()))
    if sp.issparse(X):
        mean = team.sum(share @ X)
        share_by_entry = np.repeat(share, np.diff(X.indptr))
        of_entries = np.bincount(X.indices, share_by_entry * (X.data - mean[X.indices]) ** 2, X.shape[1])
        share_of_zeros = (share.sum() - np.bincount(X.indices, share_by_entry, X.shape[1])).clip(0)
        variance = team.sum(of_entries + share_of_zeros * mean**2)
        variance[variance < _ROUNDING * mean**2] = 0
    else:
        height, zero = 1 + _BLOCK_ENTRIES // X.shape[1], np.zeros(X.shape[1])
        blocks = [slice(start, start + height) for start in range(0, len(X), height)]
        mean = team.sum(sum((share[rows] @ X[rows] for rows in blocks), zero))
        variance = team.sum(sum((share[rows] @ np.square(X[rows] - mean) for rows in blocks), zero))
    spread = np.sqrt(variance)
    return mean, np.where(spread > _ROUNDING * np.abs(mean), spread, 1.0)


def median_and_deviation(X: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each column's median, and the median distance from it of the values that differ; 1 if none does.

    Outliers move neither, and a column of zeros and ones has deviation 1 however rare its ones are. Not collective.
    """
    count, width = X.shape
    median, deviation = np.zeros(width), np.ones(width)
    well_filled = np.arange(width)
    if sp.issparse(X):
        # A column that is mostly zero has median zero, so only its entries need sorting.
        X = sp.csc_array(X, copy=True)
        X.eliminate_zeros()
        entries, sizes = np.diff(X.indptr), np.abs(X.data)
        sizes = sizes[np.lexsort((sizes, np.repeat(np.arange(width), entries)))]
        deviation[entries > 0] = sizes[(X.indptr[:-1] + entries // 2)[entries > 0]]
        well_filled = np.flatnonzero(2 * entries >= count)
    step = 1 + _BLOCK_ENTRIES // count
    for start in range(0, len(well_filled), step):
        columns = well_filled[start : start + step]
        block = X[:, columns].toarray() if sp.issparse(X) else X[:, start : start + step]
        median[columns], deviation[columns] = _of_lines(np.asarray(block.T, np.float64, order="C"))
    return median, deviation


def _of_lines(lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`median_and_deviation` for each line of a dense array."""
    count = lines.shape[1]
    median = np.sort(lines)[:, count // 2]
    distances = np.sort(np.abs(lines - median[:, None]))
    ties = np.count_nonzero(distances <= _ROUNDING * np.abs(median[:, None]), axis=1)
    halfway = np.minimum((ties + count) // 2, count - 1)
    return median, np.where(ties < count, distances[np.arange(len(lines)), halfway], 1.0)


def clipped_spread(X: Any, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Each column's standard deviation once its values are clipped to these limits (winsorised). Not collective."""
    if sp.issparse(X):  # less what a zero becomes, so that it stays a zero
        values = X.data.clip(low[X.indices], high[X.indices]) - np.clip(0, low, high)[X.indices]
        clipped = sp.csr_array((values, X.indices, X.indptr), X.shape)
    else:
        clipped = X.clip(low, high)
    return mean_and_spread(clipped, np.ones(X.shape[0]), Team())[1]
