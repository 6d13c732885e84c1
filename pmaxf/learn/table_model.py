"""`TableModel`: an estimator together with what the command line needs to apply it to files."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import clone, is_regressor

from pmaxf.errors import InputError
from pmaxf.learn.base import TrainingSet, encode_labels
from pmaxf.learn.evaluation.baselines import Baselines
from pmaxf.learn.evaluation.measures import Prediction
from pmaxf.learn.linear.consensus import ConsensusClassifier
from pmaxf.learn.linear.estimator import LinearClassifier
from pmaxf.learn.moments import mean_and_spread
from pmaxf.learn.stored import Fields
from pmaxf.learn.tables.table import Columns, PointTable, plain_labels
from pmaxf.parallel.team import Team


@dataclass
class TableModel:
    stored = Fields("TableModel", "estimator columns scaling baselines")

    estimator: Any
    columns: Columns
    scaling: tuple[np.ndarray, np.ndarray] | None = None
    """What is taken from each feature, and what it is then divided by."""
    baselines: Baselines | None = None

    @classmethod
    def of(cls, model: Any) -> Self:
        """The model itself, or one around an estimator that was fitted in Python."""
        if isinstance(model, cls):
            return model
        if not hasattr(model, "n_features_in_"):
            raise InputError("The model was saved before it was fitted; fit it and save it again.")
        names = getattr(model, "feature_names_in_", None)
        return cls(model, Columns((model.n_features_in_,), None if names is None else tuple(names)))

    @classmethod
    def fit(
        cls, estimator: Any, table: PointTable, team: Team, standardize: bool = False, baseline_points: int = 0
    ) -> Self:
        """Fit a copy of `estimator`. Collective."""
        model = cls(clone(estimator).set_params(comm=team), table.columns)
        weight = np.ones(len(table)) if table.weight is None else table.weight
        if standardize:
            mean, spread = mean_and_spread(table.X, weight, team)
            model.scaling = np.zeros(len(mean)) if sp.issparse(table.X) else mean, spread  # zeros must stay zeros
        labels = typed_labels(table.labels, team)
        model.estimator.fit(model.features(table.X), labels, sample_weight=table.weight)
        if baseline_points:
            data = TrainingSet(
                table.X, model.codes(table.labels), weight, model.classes_, np.ones(len(model.classes_)), team
            )
            model.baselines = Baselines.fit(data, model._base(table.X), baseline_points)
        return model

    @property
    def is_regression(self) -> bool:
        return is_regressor(self.estimator)

    @property
    def feature_names(self) -> list[str]:
        return list(self.columns.names or (f"feature {at + 1}" for at in range(self.columns.width)))

    @property
    def classes_(self) -> np.ndarray:
        return self.estimator.classes_

    @property
    def class_names(self) -> np.ndarray:
        return plain_labels(self.classes_)

    def codes(self, labels: Any) -> np.ndarray:
        """The positions among the classes of a table's labels."""
        return pd.Index(self.class_names).get_indexer(labels)

    def predict(self, X: Any) -> np.ndarray:
        """X is an array, a sparse matrix or a data frame of the training columns, not scaled."""
        return self.estimator.predict(self.features(X))

    def decision_function(self, X: Any) -> np.ndarray:
        return self.estimator.decision_function(self.features(X))

    def features(self, X: Any) -> Any:
        """X as the estimator takes it."""
        names = self.columns.names
        if isinstance(X, pd.DataFrame):
            X = (X if names is None else X[list(names)]).to_numpy()
        X = X if sp.issparse(X) else np.asarray(X)
        if self.scaling is not None and sp.issparse(X) and not self.scaling[0].any():
            X = X @ sp.diags_array(1 / self.scaling[1])
        elif self.scaling is not None:
            X = (X - self.scaling[0]) / self.scaling[1]
        if names is None and isinstance(self.estimator, ConsensusClassifier) and not sp.issparse(X):
            return X.reshape(len(X), *self.columns.shape)
        if hasattr(self.estimator, "n_features_in_"):  # it is fitted, and must get names if it had them then
            takes_names = hasattr(self.estimator, "feature_names_in_")
        else:
            takes_names = not sp.issparse(X)
        if names is None or not takes_names:
            return X
        return pd.DataFrame(X.toarray() if sp.issparse(X) else X, columns=names, copy=False)

    def calls_and_decisions(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Positions among the classes, and `decision_function`. X may have no rows."""
        count = len(self.classes_)
        if X.shape[0] == 0:
            return np.empty(0, np.intp), np.empty((0, count) if count > 2 else 0)
        decisions = self.decision_function(X)
        if count == 2:
            return (decisions > 0).astype(np.intp), decisions
        if isinstance(self.estimator, LinearClassifier):
            return decisions.argmax(axis=1), decisions
        return self.classes_.searchsorted(self.predict(X)), decisions  # an SVM breaks tied votes its own way

    def predictions(self, X: Any) -> tuple[dict[str, Prediction], np.ndarray]:
        """What the model and each baseline make of X, and the model's decisions."""
        calls, decisions = self.calls_and_decisions(X)
        found = {"model": Prediction(calls, self._ranking(decisions))}
        if self.baselines is not None:
            found |= self.baselines.predict(X, self._base(X))
        if isinstance(self.estimator, LinearClassifier) and self.estimator.method != "elastic":
            first = TableModel(self.estimator.before_maxf(), self.columns, self.scaling)
            first_calls, first_decisions = first.calls_and_decisions(X)
            found[self.estimator.stage_names()[1]] = Prediction(first_calls, first._ranking(first_decisions))
        return found, decisions

    def coefficients(self) -> dict[str, Any] | None:
        """A linear model's coefficients and their names, for the report."""
        values = getattr(self.estimator, "coef_", None)
        if values is None:
            return None
        values = values.toarray() if sp.issparse(values) else np.asarray(values)
        names, classes = self.feature_names, self.class_names.tolist()
        if (layout := getattr(self.estimator, "columns_", None)) is not None:  # a consensus's are by classifier
            stems = [_common_stem([names[at] for at in own]) if self.columns.names else "" for own in layout]
            names = [stem or f"classifier {at + 1}" for at, stem in enumerate(stems)]
            if self.estimator.coefficients_ == "full":
                names = [f"{name}, {label}" for name in names for label in classes]
        if len(values) == 1:
            classes = [""]
        elif not isinstance(self.estimator, LinearClassifier):
            classes = [f"{one} against {other}" for at, one in enumerate(classes) for other in classes[at + 1 :]]
        return {"values": values, "rows": np.array(classes), "columns": np.array(names)}

    def _ranking(self, decisions: np.ndarray) -> np.ndarray:
        """Scores that can be compared between points. Of three or more linear ones, only the probabilities can."""
        is_calibrated = decisions.ndim == 2 and isinstance(self.estimator, LinearClassifier)
        return self.estimator.probabilities(decisions) if is_calibrated else decisions

    def _base(self, X: Any) -> np.ndarray | None:
        """A consensus's input as points × classifiers × classes, and None for any other model."""
        if not isinstance(self.estimator, ConsensusClassifier) or self.estimator.columns_ is None:
            return None
        return self.estimator.base_scores(self.features(X))


def typed_labels(labels: Any, team: Team) -> np.ndarray:
    """A table's labels as integers if all are, so that 10 sorts after 2. Collective."""
    classes, codes = encode_labels(labels, team)
    if len(classes) > max(20, team.sum(len(codes)) // 2):  # most rows have a label of their own, as with a measurement
        raise InputError(f"The labels take {len(classes):,} different values; choose a column of classes with --label.")
    return classes.astype(np.int64)[codes] if all(re.fullmatch(r"-?\d{1,18}", name) for name in classes) else labels


def _common_stem(names: list[str]) -> str:
    stem = os.path.commonprefix(names)  # noqa: RUF071  these are not paths
    return stem if len(names) == 1 else re.sub(r"[\W_]+$", "", stem)
