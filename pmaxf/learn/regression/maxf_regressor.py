"""`MaxFRegressor`: maximum consensus, the aim of RANSAC, as MaxF over the rows |a·x − y| ≤ threshold."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import scipy.linalg as la
from sklearn.utils import check_random_state

from pmaxf.feasibility.maxf import maxf
from pmaxf.learn.base import check_number
from pmaxf.learn.order_statistics import weighted_median
from pmaxf.learn.regression.regressor import FITTED_FIELDS, LinearRegressor
from pmaxf.learn.solving import solved
from pmaxf.learn.stored import Fields
from pmaxf.model.problem import Problem
from pmaxf.rows.matrix import Rows

_REFINEMENTS = 3
_RANK_TOLERANCE = 1e-14


class MaxFRegressor(LinearRegressor):
    """The linear model that has the most points within a threshold, refitted on those by least squares.

    Parameters
    ----------
    residual_threshold : how far a point may miss and still count. By default, as in `RANSACRegressor`, the median
        absolute deviation of y. About twice the noise of the good points is usually much better.
    fit_intercept : whether to add a constant.
    time_limit : seconds for the search, which uses them all unless it proves its answer the best.
    comm : an mpi4py communicator, with which each rank passes its own points to `fit`.

    Attributes
    ----------
    coef_, intercept_ : the least-squares fit to the inliers.
    inlier_mask_ : for each of this rank's training points, whether MaxF kept it.
    residual_threshold_ : the threshold that was used.
    status_ : "optimal" if no model keeps more weight, or "feasible" if that is not proved.
    """

    stored = Fields(
        "MaxFRegressor",
        "residual_threshold fit_intercept time_limit verbose residual_threshold_ inlier_mask_ " + FITTED_FIELDS,
        transient="comm random_state",
    )

    def __init__(
        self,
        *,
        residual_threshold: float | None = None,
        fit_intercept: bool = True,
        time_limit: float | None = None,
        random_state: Any = 0,
        verbose: bool = False,
        comm: Any = None,
    ) -> None:
        self.residual_threshold = residual_threshold
        self.fit_intercept = fit_intercept
        self.time_limit = time_limit
        self.random_state = random_state
        self.verbose = verbose
        self.comm = comm

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Collective if `comm` is set. A point counts with its sample weight, in the consensus and in the refit."""
        if (threshold := self.residual_threshold) is not None:
            check_number("residual_threshold", threshold, zero=True)
        X, y, weight, team = self._checked_input(X, y, sample_weight)
        if threshold is None:
            threshold = weighted_median(np.abs(y - weighted_median(y, weight, team)), weight, team)
        origin = self._origin(X, team)
        problem = Problem(self._matrix(X, origin), y - threshold, b_upper=y + threshold, weight=weight, comm=team)
        seed = team.broadcast(int(check_random_state(self.random_state).randint(2**31 - 1)))
        result = solved(maxf, problem, seed=seed, time_limit=self.time_limit, verbose=self.verbose)
        self.residual_threshold_, self.inlier_mask_ = float(threshold), weight > 0
        self.inlier_mask_[result.violated - problem.first_row] = False
        self._keep(_least_squares(problem.rows, y, weight * self.inlier_mask_), origin, result)
        return self


def _least_squares(rows: Rows, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """By the normal equations, with refinement to win back the digits that they lose. Collective."""
    gram = rows.gram(weight)
    scale = np.where(gram.diagonal() > 0, gram.diagonal(), 1.0) ** -0.5
    inverse = la.pinvh(scale[:, None] * gram * scale, rtol=_RANK_TOLERANCE * rows.n)
    x = np.zeros(rows.n)
    for _ in range(_REFINEMENTS):
        x += scale * (inverse @ (scale * rows.combine(weight * (y - rows.dot(x)))))
    return x
