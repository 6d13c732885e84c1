"""The simple methods that an evaluation shows beside the model, fitted when the model is and stored with it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from pmaxf.learn.base import TrainingSet
from pmaxf.learn.calibration import fit_linear, fit_logistic
from pmaxf.learn.evaluation.measures import Prediction
from pmaxf.learn.inequalities import linear_scores
from pmaxf.learn.samples import sample_on_root
from pmaxf.learn.stored import Fields
from pmaxf.learn.voting import vote_shares

_WIDEST_LDA = 1000  # features; LDA needs them dense, and their covariance matrix


@dataclass(frozen=True)
class Baselines:
    stored = Fields("Baselines", "majority best_single linear note")

    majority: int
    best_single: int | None
    linear: dict[str, tuple[np.ndarray, np.ndarray]]
    """Coefficients and biases, by the method's name."""
    note: str | None

    @staticmethod
    def fit(data: TrainingSet, base: np.ndarray | None, most: int) -> Baselines:
        """Collective. `base` is points × classifiers × classes, if X is that. LDA and logistic see `most` points."""
        team, count, total = data.team, len(data.classes), data.team.sum(len(data.y))
        majority = int(team.sum(np.bincount(data.y, data.weight, count).astype(float)).argmax())
        best = None if base is None else int(team.sum(data.weight @ (base.argmax(axis=2) == data.y[:, None])).argmax())
        sample = sample_on_root(data, most)
        name = "logistic regression" if base is None else "logistic stacking"
        linear = team.on_root(lambda: _linear_baselines(sample, name))
        note = f"LDA and {name} were fitted on about {most:,} of the {total:,} training points."
        return Baselines(majority, best, linear, note if linear and most < total else None)

    def predict(self, X: Any, base: np.ndarray | None) -> dict[str, Prediction]:
        scores = {}
        if base is not None:
            scores["best single classifier"] = base[:, self.best_single]
            scores["average"] = base.mean(axis=1)
            scores["vote"] = vote_shares(base, np.ones(base.shape[1]))
        scores |= {name: linear_scores(X, *parts) for name, parts in self.linear.items()}
        found = {"majority class": Prediction(np.full(X.shape[0], self.majority))}
        for name, own in scores.items():
            if own.shape[1] == 2:
                ranking = own[:, 1] - own[:, 0]
            else:  # a linear score can be compared between points only as a probability
                ranking = softmax(own, axis=1) if name in self.linear else own
            found[name] = Prediction(own.argmax(axis=1), ranking)
        return found


def _linear_baselines(sample: TrainingSet, logistic: str) -> dict[str, Any]:
    X, y, weight = sample.X, sample.y, sample.weight
    count, present = len(sample.classes), np.unique(y)
    if len(present) < 2:
        return {}
    fitted = {}
    if X.shape[1] <= _WIDEST_LDA and len(y) > len(present):
        X = X.toarray() if sp.issparse(X) else X
        priors = np.bincount(y, weight)[present] / weight.sum()
        fitted["LDA"] = fit_linear(LinearDiscriminantAnalysis("lsqr", shrinkage=1e-6, priors=priors), X, y, count)
    return fitted | {logistic: fit_logistic(X, y, weight / weight.mean(), n_classes=count)}
