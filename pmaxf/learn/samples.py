"""Smaller training sets that stand for a whole one."""

import dataclasses
from typing import Any

import numpy as np
import scipy.sparse as sp

from pmaxf.learn.base import TrainingSet
from pmaxf.parallel.memory import require_memory
from pmaxf.parallel.team import Team
from pmaxf.rows.matrix import stack

_GOLDEN = (5**0.5 - 1) / 2
_LEAST_CLASS_SHARE = 0.1  # of what each class would have in a sample of equal classes


def sample_on_root(data: TrainingSet, most: int) -> TrainingSet:
    """About `most` points of positive weight on the root, the same for any number of ranks. Collective.

    A rare class keeps more than its share, at a weight that makes up for it. The other ranks get no points.
    """
    team, is_used = data.team, data.weight > 0
    counts = team.sum(np.bincount(data.y[is_used], minlength=len(data.classes)))
    usual_rate = most / max(counts.sum(), most)
    fewest_of_a_class = _LEAST_CLASS_SHARE * most / len(counts)
    rates = np.clip(fewest_of_a_class / counts.clip(1), usual_rate, 1.0)
    # Multiples of the golden ratio spread evenly over sorted and periodic rows alike.
    draws = (team.sum_before(len(data.y)) + np.arange(len(data.y))) * _GOLDEN
    chosen = np.flatnonzero((draws - np.floor(draws) < rates[data.y]) & is_used)
    needed = 2 * len(chosen) * bytes_of(data.X) / max(len(data.y), 1)  # as the points arrive, and stacked
    require_memory(team, team.sum(needed) * team.is_root, "A sample of the points", "Give the first rank more memory.")
    X, y, weight = (stack(team.gather(part[chosen]) or [part[:0]]) for part in (data.X, data.y, data.weight))
    return dataclasses.replace(data, X=X, y=y, weight=weight * usual_rate / rates[y], team=Team())


def bytes_of(X: Any) -> int:
    """What an array or a `csr_array` takes in double precision, with its indices."""
    return 8 * X.size + (X.indices.nbytes + X.indptr.nbytes if sp.issparse(X) else 0)


def merged(data: TrainingSet) -> TrainingSet:
    """The points of a small set in one process, sorted, and with equal ones made one.

    A small problem often has many optima. This way the order of the points cannot choose among them, and a weight
    of two means exactly what a repeated point does.
    """
    used = np.flatnonzero(data.weight)
    X = (data.X.toarray() if sp.issparse(data.X) else data.X)[used]
    keys = np.column_stack([data.y[used], X.reshape(len(X), -1)])
    _, first, places = np.unique(keys, return_index=True, return_inverse=True, axis=0)
    weight = np.bincount(places.ravel(), data.weight[used])
    return dataclasses.replace(data, X=X[first], y=data.y[used[first]], weight=weight)
