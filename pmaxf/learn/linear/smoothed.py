"""Smooth losses of a linear classifier, from the logistic loss to a smoothed count of its errors.

A point whose true class has the softmax share p costs (1 − p^power) / power, the generalised cross-entropy of Zhang and
Sabuncu (2018). At power 0 that is the logistic loss. At a positive power no point costs more than 1 / power, however
far it lies on the wrong side, which makes it a relaxation of MaxF. The scores are log-odds. No inequality is built.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from pmaxf.learn.base import TrainingSet
from pmaxf.learn.inequalities import LinearForm
from pmaxf.learn.linear.penalty import Penalty, distances_from, excess_of
from pmaxf.learn.linear.preconditioner import Preconditioner, block_period
from pmaxf.learn.linear.quasi_newton import Minimum, minimise
from pmaxf.learn.moments import median_and_deviation

_POWER = 0.7  # Zhang and Sabuncu's
_TYPICAL_SHARE = 0.6  # of each class, nearest to its median, for the start that outliers cannot reach
# Descent ends when a step promises less than this share of the loss.
_LOGISTIC_TOLERANCE, _COUNT_TOLERANCE, _START_TOLERANCE = 2e-5, 1e-4, 1e-2
_BATCH_SCORES = 2**15  # a batch's scores stay in the cache
_LOWEST_LOG_ODDS = -60.0  # keeps single precision clear of subnormal numbers, which are slow


class _Batch(NamedTuple):
    """Some consecutive points."""

    points: slice
    X: Any
    true_places: np.ndarray
    """Where each point's true class is among the batch's scores, classes × points, flattened."""
    excess: np.ndarray
    outsized: np.ndarray
    """The points whose excess is above 1."""


class SmoothLoss:
    """The weighted sum of the points' costs, plus a penalty. Its methods are collective.

    An outsized point's scores are divided by its excess, so that it counts as an ordinary one.
    """

    def __init__(self, form: LinearForm, data: TrainingSet, penalty: Penalty, deadline: float) -> None:
        self.form, self.data, self.penalty, self.deadline = form, data, penalty, deadline
        self._sizes = penalty.sizes(data.X)
        self._period = block_period(form, data)
        self._batches = []
        height = max(_BATCH_SCORES // form.n_classes, form.width)
        for first in range(0, len(data.y), height):
            points = slice(first, first + height)
            truth, excess = data.y[points], excess_of(self._sizes[points])
            true_places = truth * len(truth) + np.arange(len(truth))
            self._batches.append(_Batch(points, data.X[points], true_places, excess, np.flatnonzero(excess > 1)))

    def least_logistic(self, strength: float) -> Minimum:
        """The minimum of the logistic loss, with the penalty at this strength."""
        return self._least(self.penalty.prior, self.data.weight, 0.0, strength, _LOGISTIC_TOLERANCE)

    def least_count(self, start: np.ndarray, strength: float) -> Minimum:
        """The local minimum of the smoothed count that descent reaches from `start`."""
        return self._least(start, self.data.weight, _POWER, strength, _COUNT_TOLERANCE)

    def robust_guess(self, start: np.ndarray, strength: float) -> np.ndarray:
        """The better of two local minima of the smoothed count, for a sample on one rank.

        The second start is the logistic fit to each class's typical points, which a distant cluster of wrong labels
        cannot reach.
        """
        weight = self.data.weight * _is_typical(self.form, self.data, self.penalty)
        typical = self._least(self.penalty.prior, weight, 0.0, strength, _START_TOLERANCE).x
        return min((self.least_count(own, strength) for own in (start, typical)), key=lambda end: end.value).x

    def _least(self, start: np.ndarray, weight: np.ndarray, power: float, strength: float, tolerance: float) -> Minimum:
        weight = weight / strength
        batches = [(batch.points, batch.X) for batch in self._batches]
        preconditioner = Preconditioner(
            self.form,
            self.data,
            batches,
            self.penalty,
            self._sizes,
            self._period,
            lambda x: self._curvature(x, weight, power),
        )
        return minimise(
            lambda x: self._cost(x, weight, power),
            preconditioner.renewed,
            start,
            tolerance,
            self.data.team,
            self.deadline,
        )

    def _softmax(self, x: np.ndarray) -> Iterator[tuple[_Batch, np.ndarray, np.ndarray, np.ndarray]]:
        """For each batch, the softmax's numerators (classes × points), its denominators, and log p."""
        form = self.form
        coefficients, biases = form.split(x)
        for batch in self._batches:
            X, scores = batch.X, np.zeros((form.n_classes, len(batch.true_places)))
            if form.kind != "full":
                scores[:] = (X.transpose(2, 0, 1) @ coefficients[:, :, None])[:, :, 0]
            elif sp.issparse(X):
                scores[form.free_classes] = (X @ coefficients.T).T
            else:
                np.matmul(coefficients, X.T, out=scores[form.free_classes])
            scores[form.free_classes] += biases[:, None]
            scores -= scores.max(axis=0)
            scores[:, batch.outsized] /= batch.excess[batch.outsized]
            odds = np.exp(np.maximum(scores, _LOWEST_LOG_ODDS, dtype=np.float32)).astype(np.float64)
            total = odds.sum(axis=0)
            yield batch, odds, total, scores.take(batch.true_places) - np.log(total)

    def _cost(self, x: np.ndarray, weight: np.ndarray, power: float) -> tuple[float, np.ndarray]:
        """The value and the gradient.

        A cost's slope in a class's score is p^power times that class's softmax share, less 1 for the true class.
        """
        form, value = self.form, 0.0
        by_coefficient, by_bias = np.zeros((form.n_blocks, form.width)), np.zeros(form.n_free)
        for batch, odds, total, log_p in self._softmax(x):
            p_to_power = np.exp(power * log_p) if power else 1.0
            value += weight[batch.points] @ ((1 - p_to_power) / power if power else -log_p)
            slopes = odds  # changed in place
            slopes.reshape(-1)[batch.true_places] -= total
            slopes *= weight[batch.points] * p_to_power / (batch.excess * total)
            if form.kind == "full":
                by_coefficient += slopes[form.free_classes] @ batch.X
            else:
                by_class = (slopes[:, None] @ batch.X.transpose(2, 0, 1))[:, 0]
                by_coefficient += by_class.sum(axis=0) if form.kind == "shared" else by_class
            by_bias += slopes[form.free_classes].sum(axis=1)
        gradient = np.append(by_coefficient, by_bias)[: form.n]  # the form may have no biases
        sums = self.data.team.sum(np.append(value, gradient))
        from_prior = x - self.penalty.prior
        penalty_gradient = self.penalty.strength * from_prior
        return sums[0] + penalty_gradient @ from_prior / 2, sums[1:] + penalty_gradient

    def _curvature(self, x: np.ndarray, weight: np.ndarray, power: float) -> np.ndarray:
        """Free classes × points: each cost's second derivative in each score, without its concave part."""
        curvature = np.empty((self.form.n_classes, len(weight)), np.float32)
        for batch, odds, total, log_p in self._softmax(x):
            shares = odds / total
            scale = weight[batch.points] * np.exp(power * log_p) / batch.excess**2
            curvature[:, batch.points] = shares * (1 - shares) * scale
        return curvature[self.form.free_classes]


def _is_typical(form: LinearForm, sample: TrainingSet, penalty: Penalty) -> np.ndarray:
    """Whether each point is among the nearer ones to the middle of its class."""
    X = sample.X if sample.X.ndim == 2 else sample.X.reshape(len(sample.y), -1)
    unit = penalty.unit if form.kind == "full" else np.ones(X.shape[1])
    typical = np.zeros(len(sample.y), bool)
    for label in np.unique(sample.y):
        members = np.flatnonzero(sample.y == label)
        own = X[members]
        distance = distances_from(own, median_and_deviation(own)[0], unit)
        typical[members] = distance <= np.quantile(distance, _TYPICAL_SHARE)
    return typical
