"""Turn scores into probabilities: by one factor (temperature scaling) or by a logistic regression (Platt's scaling).

The scores should be of points that the model was not fitted on. Nothing here is collective.
"""

import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.optimize import brentq

from pmaxf.learn.moments import mean_and_spread
from pmaxf.parallel.team import Team

CALIBRATION_POINTS = 20_000
"""Enough to fit a few numbers."""

_LOG_RANGE = 12.0  # the logarithm of a sharpness lies within this of zero
_NEVER = -1e30  # the bias of a class with no points


def fit_sharpness(scores: np.ndarray, truth: np.ndarray, weight: np.ndarray) -> float:
    """The factor t for which softmax(t·scores) is likeliest on these points.

    `truth` numbers the classes from 0, or holds each class's probability, points × classes.
    """
    if not len(weight):
        return 1.0
    scores = np.ascontiguousarray((scores - scores.max(axis=1, keepdims=True)).T)
    # Platt's correction: one pseudo-point spread over the classes keeps t finite when every call is right.
    doubt = 1 / (weight.sum() + 2)
    shares = truth.T if truth.ndim == 2 else np.arange(len(scores))[:, None] == truth
    target = (1 - doubt) * shares + doubt / len(scores)

    def slope(log_t: float) -> float:
        odds = np.exp(np.exp(log_t) * scores)
        return float(((odds / odds.sum(axis=0) - target) * scores).sum(axis=0) @ weight)

    if slope(_LOG_RANGE) <= 0:  # the scores all tie
        return 1.0
    if slope(-_LOG_RANGE) >= 0:  # the scores do no better than chance
        return float(np.exp(-_LOG_RANGE))
    return float(np.exp(brentq(slope, -_LOG_RANGE, _LOG_RANGE, xtol=1e-10)))


def fit_logistic(
    values: Any, truth: np.ndarray, weight: np.ndarray | None = None, *, n_classes: int = 2, C: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """A logistic regression of `truth`, which numbers the classes from 0, on the columns of `values`.

    The result is that of `fit_linear`; softmax(linear_scores(values, *result)) gives the probabilities.
    """
    from sklearn.linear_model import LogisticRegression  # a slow import, which prediction does not need

    return fit_linear(LogisticRegression(C=C, max_iter=300), values, truth, n_classes, sample_weight=weight)


def fit_linear(method: Any, X: Any, truth: np.ndarray, n_classes: int, **extras: Any) -> tuple[np.ndarray, np.ndarray]:
    """Fit a linear model of scikit-learn's, on standardised columns unless X is sparse.

    It gives coefficients, classes × columns, and biases, for X as it is. Of two classes the first has zeros, so that
    the second's score is the log-odds. A class with no points is never called.
    """
    mean, spread = np.zeros(X.shape[1]), np.ones(X.shape[1])
    if not sp.issparse(X):
        mean, spread = mean_and_spread(X, np.ones(len(X)), Team())
        X = (X - mean) / spread
    with warnings.catch_warnings(action="ignore"):  # they would seem to be about the user's model
        method.fit(X, np.asarray(truth, np.intp), **extras)
    coefficients, biases = np.zeros((n_classes, X.shape[1])), np.full(n_classes, _NEVER)
    biases[method.classes_] = 0
    with_coefficients = method.classes_[-len(method.coef_) :]
    coefficients[with_coefficients] = method.coef_ / spread
    biases[with_coefficients] = method.intercept_ - method.coef_ @ (mean / spread)
    return coefficients, biases
