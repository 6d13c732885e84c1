"""What the consensus and the MaxF classifier share: from inequalities to a fitted linear model."""

from __future__ import annotations

import copy
import dataclasses
import warnings
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from pmaxf.learn.base import Classifier, TrainingSet, check_choice, check_number
from pmaxf.learn.calibration import fit_sharpness
from pmaxf.learn.fitting import METHODS, fit_inequalities
from pmaxf.learn.inequalities import LinearForm, linear_scores
from pmaxf.learn.margins import class_scores, true_margins
from pmaxf.model.problem import Problem


@dataclasses.dataclass(frozen=True)
class Formulation:
    """A training set as the solver sees it. `data.X` holds the features that `form` multiplies."""

    form: LinearForm
    data: TrainingSet
    problem: Problem


class LinearClassifier(Classifier):
    """Calls the class with the highest linear score. A subclass says what the features and the inequalities are."""

    unsaved = ("comm", "random_state", "margins_", "set_aside_")
    method: str
    C: float
    time_limit: float | None
    random_state: Any
    verbose: bool

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Collective if `comm` is set; `margins_` and `set_aside_` then cover this rank's points."""
        check_choice("method", self.method, METHODS)
        check_number("C", self.C, infinite=True)
        posed = self._formulate(X, y, sample_weight)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        settings = {"seed": seed, "time_limit": self.time_limit, "verbose": bool(self.verbose)}
        fitted = fit_inequalities(posed.form, posed.data, posed.problem, self.method, self.C, settings)
        if not fitted.status.is_answer:
            warnings.warn(f"The solver stopped with status {fitted.status}.", ConvergenceWarning, stacklevel=2)
        self.coef_, self.intercept_ = posed.form.split(fitted.x)
        self.status_, self.set_aside_ = str(fitted.status), fitted.set_aside
        scores = linear_scores(posed.data.X, self.coef_, self.intercept_)
        self.margins_ = true_margins(scores, posed.data.y)
        self.sharpness_ = fit_sharpness(scores, posed.data.y, posed.data.weight, posed.data.team)
        self.elastic_stage_ = self.coef_, self.intercept_, self.sharpness_
        return self

    def inequalities(self, X: Any, y: Any, sample_weight: Any = None) -> Problem:
        """The rows that `fit` would try to satisfy. The unknowns are `coef_`, flattened, and then `intercept_`."""
        return self.__sklearn_clone__()._formulate(X, y, sample_weight).problem

    def decision_function(self, X: Any) -> np.ndarray:
        """Points × classes or, for two classes, the second one's score less the first's."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        calls = self._scores(X).argmax(axis=1)
        return self.classes_[calls]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The softmax of the scores, at the sharpness that best fits the training labels."""
        return self.probabilities(self._scores(X))

    def probabilities(self, decisions: np.ndarray) -> np.ndarray:
        """`predict_proba` from the output of `decision_function`."""
        return softmax(class_scores(decisions) * self.sharpness_, axis=1)

    def before_maxf(self) -> Self:
        """This classifier as it stood after the elastic stage, for comparison."""
        earlier = copy.copy(self)
        earlier.coef_, earlier.intercept_, earlier.sharpness_ = self.elastic_stage_
        return earlier

    def _formulate(self, X: Any, y: Any, sample_weight: Any) -> Formulation:
        raise NotImplementedError

    def _scores(self, X: Any) -> np.ndarray:
        raise NotImplementedError
