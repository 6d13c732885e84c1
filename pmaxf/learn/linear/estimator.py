"""What the consensus and the MaxF classifier share: from inequalities to a fitted linear model."""

from __future__ import annotations

import copy
import dataclasses
import time
import warnings
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from pmaxf.learn.base import Classifier, TrainingSet, check_choice, check_number
from pmaxf.learn.calibration import CALIBRATION_POINTS, fit_sharpness
from pmaxf.learn.inequalities import LinearForm, build_problem, linear_scores
from pmaxf.learn.linear.fitting import METHODS, Fit, FittedStage, Fitter, fit_by_inequalities, fitting_sample
from pmaxf.learn.linear.logistic_rounds import calibrated_log_odds, has_few_points
from pmaxf.learn.linear.penalty import Penalty
from pmaxf.learn.margins import class_scores, true_margins
from pmaxf.learn.samples import merged, sample_on_root
from pmaxf.model.problem import Problem
from pmaxf.model.result import Status

_SMALL_SET_ENTRIES = 100_000  # up to here the root fits alone, since more ranks would only wait for each other

Calibrated = tuple[np.ndarray, np.ndarray, float]
"""Coefficients, biases and the sharpness: the factor on the scores before their softmax, or inverse temperature."""

FITTED_FIELDS = (
    "feature_names_in_ n_features_in_ classes_ coef_ intercept_ sharpness_ status_ first_stage_ stage_names_"
)


def name_stages(fields: dict[str, Any]) -> None:
    """Upgrade the stored fields of version 1, in which the first stage was always an elastic one."""
    if "elastic_stage_" in fields:
        fields["first_stage_"] = fields.pop("elastic_stage_")
        fields["stage_names_"] = "elastic LP" if fields["method"] == "elastic" else "MaxF", "elastic LP"


class LinearClassifier(Classifier):
    """Calls the class with the highest linear score. A subclass says what the features and the inequalities are."""

    method: str
    C: float
    time_limit: float | None
    random_state: Any
    verbose: bool

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Collective if `comm` is set; `margins_` and `set_aside_` then cover this rank's points."""
        check_choice("method", self.method, METHODS)
        check_number("C", self.C, infinite=True)
        if self.time_limit is not None:
            check_number("time_limit", self.time_limit)
        form, given = self._formulate(X, y, sample_weight)
        settings = {"seed": int(check_random_state(self.random_state).randint(2**31 - 1)), "verbose": self.verbose}
        if given.team.sum(int(np.prod(given.X.shape))) > _SMALL_SET_ENTRIES:
            status, names, final, first = self._solve(form, given, settings)
        else:
            whole = sample_on_root(given, _SMALL_SET_ENTRIES)
            status, names, final, first = given.team.on_root(lambda: self._solve(form, merged(whole), settings))
        if not status.is_answer:
            warnings.warn(f"The solver stopped with status {status}.", ConvergenceWarning, stacklevel=2)
        self.coef_, self.intercept_, self.sharpness_ = final
        self.status_, self.first_stage_, self.stage_names_ = str(status), first, names
        self.margins_ = true_margins(linear_scores(given.X, self.coef_, self.intercept_), given.y)
        self.set_aside_ = np.flatnonzero((self.margins_ <= 0) & (self.method != "elastic"))
        return self

    def inequalities(self, X: Any, y: Any, sample_weight: Any = None) -> Problem:
        """The rows that `fit` would try to satisfy. The unknowns are `coef_`, flattened, and then `intercept_`."""
        unfitted = self.__sklearn_clone__()
        return unfitted._problem(*unfitted._formulate(X, y, sample_weight))

    def decision_function(self, X: Any) -> np.ndarray:
        """Points × classes or, for two classes, the second one's score less the first's."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        calls = self._scores(X).argmax(axis=1)
        return self.classes_[calls]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The softmax of the scores, at a sharpness that is calibrated for points that the fit did not see."""
        return self.probabilities(self._scores(X))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`, finite even where that is zero."""
        return log_softmax(self._scores(X) * self.sharpness_, axis=1)

    def probabilities(self, decisions: np.ndarray) -> np.ndarray:
        """`predict_proba` from the output of `decision_function`."""
        return softmax(class_scores(decisions) * self.sharpness_, axis=1)

    def before_maxf(self) -> Self:
        """This classifier as it stood after its first stage, for comparison."""
        earlier = copy.copy(self)
        earlier.coef_, earlier.intercept_, earlier.sharpness_ = self.first_stage_
        earlier.stage_names_ = self.stage_names_[1], self.stage_names_[1]
        return earlier

    def stage_names(self) -> tuple[str, str]:
        """The methods that gave this classifier and `before_maxf()`. They are the same if no round was kept."""
        return self.stage_names_

    def _solve(
        self, form: LinearForm, data: TrainingSet, settings: dict[str, Any]
    ) -> tuple[Status, tuple[str, str], Calibrated, Calibrated]:
        """The status, then the names and the models of the final and the first stage. Collective."""
        deadline = time.perf_counter() + (self.time_limit or np.inf)
        data, origin = self._recentred(form, data)
        sample = fitting_sample(form, data)
        penalty = data.team.on_root(lambda: Penalty.of(form, sample))
        fitter = Fitter(form, data, self._problem, self.C, deadline, settings, penalty)
        status, first, final = self._fit(fitter)
        models = []
        for stage, sharpness in zip((final, first), _sharpnesses(fitter, (final, first)), strict=True):
            coefficients, biases = form.split(stage.x)
            if origin.any():
                biases = biases - coefficients @ origin
            models.append((coefficients, biases, sharpness))
        return status, (final.name, first.name), models[0], models[1]

    def _fit(self, fitter: Fitter) -> Fit:
        return fit_by_inequalities(fitter, self.method)

    def _formulate(self, X: Any, y: Any, sample_weight: Any) -> tuple[LinearForm, TrainingSet]:
        """The form, and the training set with the features that it multiplies. Collective."""
        raise NotImplementedError

    def _problem(self, form: LinearForm, data: TrainingSet) -> Problem:
        return build_problem(form, data)

    def _recentred(self, form: LinearForm, data: TrainingSet) -> tuple[TrainingSet, np.ndarray]:
        """The same problem about another origin, if there is a better one, and that origin. Collective."""
        return data, np.zeros(form.width)

    def _scores(self, X: Any) -> np.ndarray:
        raise NotImplementedError


def _sharpnesses(fitter: Fitter, stages: tuple[FittedStage, ...]) -> list[float]:
    """Each stage's own, or the one that best fits the labels of a sample. Collective.

    A fit to few points is too sure of their labels, so its sharpness should come from points that it did not see.
    Solving the inequalities again for each fold would be slow. A logistic fit is calibrated out of fold instead, and
    its probabilities stand in for the labels.
    """
    if known := [stage.sharpness for stage in stages if stage.sharpness is not None]:
        return known
    sample, is_few = sample_on_root(fitter.data, CALIBRATION_POINTS), has_few_points(fitter)

    def fitted() -> list[float]:
        own = dataclasses.replace(fitter, data=sample, deadline=np.inf)
        truth = softmax(calibrated_log_odds(own), axis=1) if is_few else sample.y
        return [fit_sharpness(own.scores(stage.x), truth, sample.weight) for stage in stages]

    return fitter.data.team.on_root(fitted)
