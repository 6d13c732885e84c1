"""The penalty on a linear classifier's coefficients, and the size above which a point is scaled down.

Both are measured in each feature's median deviation, so that neither the features' units nor outliers matter.
"""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from pmaxf.ipm.solve import solve
from pmaxf.learn.base import TrainingSet
from pmaxf.learn.inequalities import LinearForm, build_problem, linear_scores
from pmaxf.learn.moments import clipped_spread, median_and_deviation
from pmaxf.learn.solving import solved
from pmaxf.model.problem import Problem

_ORDINARY = 10.0  # a point up to this many times the usual distance from the middle is not outsized
_CLIPPED_AT = 5.0  # median deviations
_LEAST_SPREAD = 0.4  # median deviations; without it a rare word or category would go all but unpenalised


@dataclass(frozen=True)
class Penalty:
    """½ Σ strength_j (x_j − prior_j)², at C = 1. The biases go free."""

    strength: np.ndarray
    prior: np.ndarray
    unit: np.ndarray
    """Each feature's or classifier's spread."""
    middle: np.ndarray | None = None
    """Each feature's median; None for classifiers' scores, which are never scaled down."""
    usual_distance: float = np.inf
    """Of a point from the middle."""

    @staticmethod
    def of(form: LinearForm, sample: TrainingSet) -> Penalty:
        """Features are drawn towards having no effect, and classifiers' scores towards their plain average."""
        is_coefficient = np.arange(form.n) < form.n_coefficients
        if form.kind == "full":
            middle, unit = median_and_deviation(sample.X)
            distances = distances_from(sample.X, middle, unit)
            usual_distance = float(np.median(distances[distances > 0])) if distances.any() else np.inf
            return Penalty(np.resize(unit**2, form.n) * is_coefficient, np.zeros(form.n), unit, middle, usual_distance)
        contrasts = sample.X - sample.X.mean(axis=2, keepdims=True, dtype=np.float64)  # only these decide a call
        unit = np.sqrt(np.square(contrasts).mean(axis=(0, 2)))
        unit[unit == 0] = 1.0
        common = _common_coefficient(form, dataclasses.replace(sample, X=contrasts.sum(axis=1, keepdims=True)))
        return Penalty(np.resize(unit**2, form.n) * is_coefficient, common * is_coefficient, unit)

    def standardised(self, form: LinearForm, sample: TrainingSet) -> Penalty:
        """The penalty on features with each in its standard deviation, outliers clipped. It suits the logistic loss."""
        assert self.middle is not None
        spread = clipped_spread(sample.X, self.middle - _CLIPPED_AT * self.unit, self.middle + _CLIPPED_AT * self.unit)
        spread = np.maximum(spread, _LEAST_SPREAD * self.unit)
        return dataclasses.replace(self, strength=np.resize(spread**2, form.n) * (self.strength > 0))

    def sizes(self, X: Any) -> np.ndarray:
        """Each point's distance from the middle, as a multiple of the usual one."""
        if self.middle is None:
            return np.ones(X.shape[0])
        return distances_from(X, self.middle, self.unit) / self.usual_distance

    def excess(self, X: Any) -> np.ndarray:
        return excess_of(self.sizes(X))

    def added_to(self, problem: Problem, C: float) -> Problem:
        """The elastic problem of these rows, with this penalty divided by C as its quadratic cost."""
        q = self.strength / C
        return problem.without_objective(1.0).replace(q=q, c=-q * self.prior, offset=q @ self.prior**2 / 2)


def excess_of(sizes: np.ndarray) -> np.ndarray:
    """By what factor each point is outsized, and at least 1. Left as it is, one could outweigh all the others."""
    return np.maximum(sizes / _ORDINARY, 1.0)


def distances_from(X: Any, middle: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Each point's distance from `middle`, with every feature in its own unit."""
    scale = unit**-2.0  # ‖x − middle‖² is expanded, so that X is not copied and sparse X stays sparse
    squares = X.power(2, np.float64) @ scale if sp.issparse(X) else np.einsum("ij,ij,j->i", X, X, scale, dtype=float)
    products = linear_scores(X, (middle * scale)[None], np.zeros(1))[:, 1]
    return np.sqrt(np.maximum(squares - 2 * products + middle**2 @ scale, 0.0))


def _common_coefficient(form: LinearForm, summed: TrainingSet) -> float:
    """The one coefficient that the elastic fit gives to the sum of all classifiers' scores."""
    problem = build_problem(LinearForm("shared", 1, form.n_classes, form.bias), summed)
    q = np.square(summed.X).mean() * (np.arange(problem.n) == 0)
    return float(solved(solve, problem.without_objective(1.0).replace(q=q), tolerance=1e-6, threads=1).x[0])
