"""Smooth losses of a linear classifier, from the logistic loss to a smoothed count of its errors.

A point whose true class has the softmax share p costs (1 − p^power) / power, the generalised cross-entropy of Zhang and
Sabuncu (2018). At power 0 that is the logistic loss. At a positive power no point costs more than 1 / power, however
far it lies on the wrong side, which makes it a relaxation of MaxF. The scores are log-odds. No inequality is built.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from pmaxf.learn.base import TrainingSet
from pmaxf.learn.inequalities import LinearForm
from pmaxf.learn.linear.penalty import Penalty, distances_from, excess_of
from pmaxf.learn.linear.quasi_newton import Map, Minimum, minimise
from pmaxf.learn.moments import median_and_deviation

_POWER = 0.7  # Zhang and Sabuncu's
_TYPICAL_SHARE = 0.6
_LOGISTIC_TOLERANCE, _COUNT_TOLERANCE, _START_TOLERANCE = 2e-5, 1e-4, 1e-2
_BLOCK_SCORES = 2**15  # a block's scores stay in the cache
_MOST_BLOCK_ENTRIES = 2**24
_BLAS_ADVANTAGE = 16  # multiplications of a matrix product in the time that a step spends on one entry
_LEAST_PERIOD = 8  # steps between preconditioners
_LEAST_OWN_SHARE = 0.1
_TINY = 1e-9
_CURVATURE_POINTS = 1000
_LOWEST_LOG_ODDS = -60.0  # keeps single precision clear of subnormal numbers, which are slow


class _Batch(NamedTuple):
    at: slice
    X: Any
    own: np.ndarray
    """Where each point's true class is among the block's scores, classes × points, flattened."""
    outsized: np.ndarray
    excess: np.ndarray


class SmoothLoss:
    """The weighted sum of the points' costs, plus a penalty. Its methods are collective.

    An outsized point's scores are divided by its excess, so that it counts as an ordinary one.
    """

    def __init__(self, form: LinearForm, data: TrainingSet, penalty: Penalty, deadline: float) -> None:
        self.form, self.data, self.penalty, self.deadline = form, data, penalty, deadline
        height = max(_BLOCK_SCORES // form.n_classes, form.width)
        self._sizes, self._blocks = penalty.sizes(data.X), []
        for at in (slice(first, first + height) for first in range(0, len(data.y), height)):
            truth, excess = data.y[at], excess_of(self._sizes[at])
            own = truth * len(truth) + np.arange(len(truth))
            self._blocks.append(_Batch(at, data.X[at], own, np.flatnonzero(excess > 1), excess))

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
        return minimise(
            lambda x: self._cost(x, weight, power),
            self._preconditioners(weight, power),
            start,
            tolerance,
            self.data.team,
            self.deadline,
        )

    def _odds(self, x: np.ndarray) -> Iterator[tuple[_Batch, np.ndarray, np.ndarray, np.ndarray]]:
        """For each block, the softmax's numerators (classes × points), its denominators, and log p."""
        form = self.form
        coefficients, biases = form.split(x)
        for block in self._blocks:
            X, scores = block.X, np.zeros((form.n_classes, len(block.own)))
            if form.kind != "full":
                scores[:] = (X.transpose(2, 0, 1) @ coefficients[:, :, None])[:, :, 0]
            elif sp.issparse(X):
                scores[form.free_classes] = (X @ coefficients.T).T
            else:
                np.matmul(coefficients, X.T, out=scores[form.free_classes])
            scores[form.free_classes] += biases[:, None]
            scores -= scores.max(axis=0)
            scores[:, block.outsized] /= block.excess[block.outsized]
            odds = np.exp(np.maximum(scores, _LOWEST_LOG_ODDS, dtype=np.float32)).astype(np.float64)
            total = odds.sum(axis=0)
            yield block, odds, total, scores.take(block.own) - np.log(total)

    def _cost(self, x: np.ndarray, weight: np.ndarray, power: float) -> tuple[float, np.ndarray]:
        form, value = self.form, 0.0
        by_coefficient, by_bias = np.zeros((form.n_blocks, form.width)), np.zeros(form.n_free)
        for block, slopes, total, log_p in self._odds(x):
            credit = np.exp(power * log_p) if power else 1.0
            value += weight[block.at] @ ((1 - credit) / power if power else -log_p)
            slopes.reshape(-1)[block.own] -= total
            slopes *= weight[block.at] * credit / (block.excess * total)
            if form.kind == "full":
                by_coefficient += slopes[form.free_classes] @ block.X
            else:
                by_class = (slopes[:, None] @ block.X.transpose(2, 0, 1))[:, 0]
                by_coefficient += by_class.sum(axis=0) if form.kind == "shared" else by_class
            by_bias += slopes[form.free_classes].sum(axis=1)
        sums = self.data.team.sum(np.concatenate([[value], by_coefficient.ravel(), by_bias])[: 1 + form.n])
        restoring = self.penalty.strength * (offset := x - self.penalty.prior)
        return sums[0] + restoring @ offset / 2, sums[1:] + restoring

    def _preconditioners(self, weight: np.ndarray, power: float) -> Callable[[np.ndarray, int], Map | None]:
        """Diagonal ones until the steps have cost as much as the Hessian's blocks would, and then those."""
        form, team = self.form, self.data.team
        entries = max(team.sum(self.data.X.size), 1)
        drawn = min(team.sum(len(weight)), _drawn_points(form.width))
        price = (drawn + 2 * form.width) * form.width**2 / (_BLAS_ADVANTAGE * entries)  # in steps
        period = max(_LEAST_PERIOD, int(price))
        has_blocks = form.kind == "full" and form.n * form.width <= _MOST_BLOCK_ENTRIES

        def renewed(x: np.ndarray, steps: int) -> Map | None:
            is_block = has_blocks and (period == _LEAST_PERIOD or steps >= period)
            if steps % (period if is_block else _LEAST_PERIOD):
                return None
            return (self._inverse_blocks if is_block else self._inverse_diagonal)(self._curvature(x, weight, power))

        return renewed

    def _curvature(self, x: np.ndarray, weight: np.ndarray, power: float) -> np.ndarray:
        """Free classes × points: each cost's second derivative in each score, without its concave part."""
        curvature = np.empty((self.form.n_classes, len(weight)), np.float32)
        for block, odds, total, log_p in self._odds(x):
            shares = odds / total
            # A point with a wrong call has little curvature, but gains it on the way to a right one.
            shares.put(block.own, shares.take(block.own).clip(_LEAST_OWN_SHARE))
            scale = weight[block.at] * np.exp(power * log_p) / block.excess**2
            curvature[:, block.at] = shares * (1 - shares) * scale
        return curvature[self.form.free_classes]

    def _inverse_diagonal(self, curvature: np.ndarray) -> Map:
        form = self.form
        diagonal = np.zeros((form.n_blocks, form.width))
        for at, X, *_ in self._blocks:
            own = curvature[:, at]
            diagonal += own @ (X * X) if form.kind == "full" else own.sum(axis=0) @ X.var(axis=2)
        diagonal = self.data.team.sum(np.append(diagonal, curvature.sum(axis=1))[: form.n]) + self.penalty.strength
        return lambda vector: vector / (diagonal + _TINY)

    def _inverse_blocks(self, curvature: np.ndarray) -> Map:
        """Of the Hessian's diagonal blocks, each of which holds one class's coefficients and bias."""
        form = self.form
        places = np.arange(form.n_coefficients).reshape(form.n_free, -1)
        if form.bias:
            places = np.column_stack([places, np.arange(form.n_coefficients, form.n)])
        size = places.shape[1]
        blocks = np.array([_sampled_gram(self.data.X, own, self._sizes)[:size, :size] for own in curvature])
        diagonal = np.einsum("kii->ki", blocks := self.data.team.sum(blocks))
        diagonal += self.penalty.strength[places] + _TINY * diagonal + _TINY * (diagonal == 0)
        inverses = np.linalg.inv(blocks)

        def centred(lines: np.ndarray) -> np.ndarray:
            # Adding one function to every class's score changes no call, so at the minimum the lines sum to zero.
            return lines - lines.mean(axis=0) if form.n_classes > 2 else lines

        def inverse(vector: np.ndarray) -> np.ndarray:
            product = np.empty(form.n)
            product[places] = centred((inverses @ centred(vector[places])[:, :, None])[:, :, 0])
            return product

        return inverse


def _drawn_points(width: int) -> int:
    return _CURVATURE_POINTS + 10 * width


def _sampled_gram(X: Any, weight: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """About Σ weight · [x, 1]ᵀ[x, 1], from points that are drawn in proportion to the size of their term."""
    if not len(weight):
        return np.zeros((X.shape[1] + 1,) * 2)
    count, running = _drawn_points(X.shape[1]), (weight * (squares := 1 + sizes**2)).cumsum()
    drawn, times = np.unique(running.searchsorted((np.arange(count) + 0.5) * running[-1] / count), return_counts=True)
    rows = np.column_stack([X[drawn].toarray() if sp.issparse(X) else X[drawn], np.ones(len(drawn))])
    rows *= np.sqrt(times * running[-1] / count / squares[drawn])[:, None]
    return rows.T @ rows


def _is_typical(form: LinearForm, sample: TrainingSet, penalty: Penalty) -> np.ndarray:
    """Whether each point is among the nearer ones to the middle of its class."""
    X = sample.X if sample.X.ndim == 2 else sample.X.reshape(len(sample.y), -1)
    unit = penalty.unit if form.kind == "full" else np.ones(X.shape[1])
    typical = np.zeros(len(sample.y), bool)
    for label in np.unique(sample.y):
        own = X[members := np.flatnonzero(sample.y == label)]
        distance = distances_from(own, median_and_deviation(own)[0], unit)
        typical[members] = distance <= np.quantile(distance, _TYPICAL_SHARE)
    return typical
