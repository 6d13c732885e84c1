"""`MaxFClassifier`: a linear classifier that minimises the number of its errors."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
import scipy.sparse as sp

from pmaxf.learn.base import TrainingSet
from pmaxf.learn.inequalities import LinearForm, linear_scores
from pmaxf.learn.linear.estimator import FITTED_FIELDS, LinearClassifier, name_stages
from pmaxf.learn.linear.fitting import Fit, Fitter
from pmaxf.learn.linear.logistic_rounds import fit_logistic_rounds
from pmaxf.learn.moments import median_and_deviation
from pmaxf.learn.samples import sample_on_root
from pmaxf.learn.stored import Fields

_ORIGIN_POINTS = 1000
_FAR = 30  # median deviations from zero, beyond which a feature is centred


class MaxFClassifier(LinearClassifier):
    """A multiclass linear classifier for data with outliers and wrong labels.

    Each point asks its class to outscore every other. MaxF sets aside as few points as it can, however far they
    lie on the wrong side, and the rest place the boundary. The features need no scaling.
    By default it starts from a logistic fit, and keeps a MaxF round only if its gain is more than chance.

    Parameters
    ----------
    method, C, class_weight, time_limit, comm : as for `ConsensusClassifier`.
    bias : whether each class gets a constant as well.

    Attributes
    ----------
    coef_, intercept_ : classes × features, and one for each class. Two classes have only the second's.
    margins_ : for each training point, the true class's score less the best other.
    set_aside_ : the positions of the training points that MaxF gave up on, which it calls wrongly.
    """

    stored = Fields(
        "MaxFClassifier",
        "method C bias class_weight time_limit verbose " + FITTED_FIELDS,
        upgrades=[name_stages],
        transient="comm random_state margins_ set_aside_",
    )

    def __init__(
        self,
        *,
        method: str = "maxf",
        C: float = 0.2,
        bias: bool = True,
        class_weight: Any = None,
        time_limit: float | None = None,
        random_state: Any = 0,
        verbose: bool = False,
        comm: Any = None,
    ) -> None:
        self.method = method
        self.C = C
        self.bias = bias
        self.class_weight = class_weight
        self.time_limit = time_limit
        self.random_state = random_state
        self.verbose = verbose
        self.comm = comm

    def _formulate(self, X: Any, y: Any, sample_weight: Any) -> tuple[LinearForm, TrainingSet]:
        data = self._training_set(X, y, sample_weight)
        return LinearForm("full", data.X.shape[1], len(data.classes), bool(self.bias)), data

    def _fit(self, fitter: Fitter) -> Fit:
        is_default = self.method == "maxf" and np.isfinite(self.C)
        return fit_logistic_rounds(fitter) if is_default else super()._fit(fitter)

    def _recentred(self, form: LinearForm, data: TrainingSet) -> tuple[TrainingSet, np.ndarray]:
        # A feature far from zero, such as a date, would be all but the same column as the bias.
        sample = sample_on_root(data, _ORIGIN_POINTS)
        median, deviation = data.team.on_root(lambda: median_and_deviation(sample.X))
        origin = np.where(form.bias & (np.abs(median) > _FAR * deviation), median, 0.0)
        if not origin.any():
            return data, origin
        shift = origin.astype(data.X.dtype)
        if sp.issparse(data.X):  # a sparse matrix does not broadcast, so the row is repeated
            shift = sp.csr_array(shift[None])[np.zeros(len(data.y), np.intp)]
        return dataclasses.replace(data, X=data.X - shift), origin

    def _scores(self, X: Any) -> np.ndarray:
        return linear_scores(self._features(X), self.coef_, self.intercept_)
