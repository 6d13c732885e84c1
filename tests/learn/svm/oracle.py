"""Data, and an SVM's objectives computed from its public attributes alone."""

from itertools import combinations

import numpy as np
from sklearn.metrics import pairwise_kernels


def blobs(count, width, classes=2, seed=0, spread=1.0):
    random = np.random.default_rng(seed)
    y = np.arange(count) % classes
    centres = random.standard_normal((classes, width)) * 1.5 / np.sqrt(width)
    return centres[y] + spread * random.standard_normal((count, width)), y


def kernel_of(name, **parameters):
    return lambda left, right: pairwise_kernels(left, right, metric=name, filter_params=True, **parameters)


def objectives(model, kernel, X, y, costs):
    """The primal and the dual objective, summed over the pairs of classes. They enclose the optimum."""
    y, costs = np.searchsorted(model.classes_, y), np.broadcast_to(costs, len(y))
    table = model.dual_coef_.toarray() if hasattr(model.dual_coef_, "toarray") else model.dual_coef_
    flip, own, primal, dual = -1 if len(model.classes_) == 2 else 1, y[model.support_], 0.0, 0.0
    for (i, j), offset in zip(combinations(range(len(model.classes_)), 2), model.intercept_, strict=True):
        beta = np.zeros(len(y))
        beta[model.support_] = flip * ((own == i) * table[j - 1] + (own == j) * table[i])
        signs, rows, used = (y == i) * 1.0 - (y == j), np.flatnonzero((y == i) | (y == j)), np.flatnonzero(beta)
        assert (beta * signs >= 0).all() and (np.abs(beta) <= costs * (1 + 1e-12)).all()
        assert abs(beta.sum()) <= 1e-6 * np.abs(beta).sum()
        values = np.concatenate(
            [kernel(X[part], X[used]) @ beta[used] for part in np.array_split(rows, 1 + len(rows) // 2000)]
        )
        half_square = beta[rows] @ values / 2
        primal += half_square + costs[rows] @ np.maximum(0, 1 - signs[rows] * (values + flip * offset))
        dual += np.abs(beta).sum() - half_square
    return primal, dual


def assert_optimal(model, kernel, X, y, costs, within=2e-6):
    primal, dual = objectives(model, kernel, X, y, costs)
    assert abs(primal - dual) <= within * primal
