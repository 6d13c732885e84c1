"""The weighted mean and spread of each feature, over all ranks."""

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
