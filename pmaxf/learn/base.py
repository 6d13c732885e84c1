"""What every estimator shares: checked input, labels and weights that agree across ranks, and cloning."""

from __future__ import annotations

import copy
import math
import numbers
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from pmaxf.errors import InputError
from pmaxf.model.arrays import as_matrix, refuse
from pmaxf.parallel.team import Team

_FEATURES: dict[str, Any] = {"accept_sparse": "csr", "dtype": (np.float64, np.float32), "ensure_all_finite": False}


@dataclass(frozen=True)
class TrainingSet:
    """This rank's points. `classes` and `class_weight` are the same on all ranks."""

    X: Any
    """A C-ordered float32 or float64 array, or a canonical `csr_array`."""
    y: np.ndarray
    """Positions in `classes`."""
    weight: np.ndarray
    """Sample weight times class weight; may be zero."""
    classes: np.ndarray
    class_weight: np.ndarray
    team: Team

    def copies(self) -> np.ndarray:
        """How many equal points each one stands for: a weight of 2 means what a repeated point does. Collective.

        A factor that is common to a whole class is a class weight, and makes no copies.
        """
        least = np.full(len(self.classes), np.inf)  # each class's least positive weight
        np.minimum.at(least, self.y, np.where(self.weight > 0, self.weight, np.inf))
        multiples = self.weight / self.team.min(least)[self.y]
        is_fraction = ~np.isclose(multiples, multiples.round())
        has_common_factor = self.team.sum(np.bincount(self.y[is_fraction], minlength=len(self.classes))) == 0
        return np.where(has_common_factor[self.y], multiples, self.weight).round().clip(1)

    def take(self, positions: np.ndarray, weight: np.ndarray | None = None) -> TrainingSet:
        weight = self.weight[positions] if weight is None else weight
        return replace(self, X=self.X[positions], y=self.y[positions], weight=weight)


class Estimator(BaseEstimator):
    """A scikit-learn estimator with the parameter `comm`.

    With a communicator `fit` is collective, each rank passes its own points, and all get the same model.
    """

    comm: Any

    def _checked_input(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, np.ndarray, np.ndarray, Team]:
        """Check the arguments of `fit`, and set `n_features_in_` and `feature_names_in_`. Collective."""
        team = Team.of(self.comm)
        with team.together(), _as_input_error():
            if y is None:
                raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
            if not self._is_plain(X):
                X = validate_data(self, X, ensure_min_samples=int(team.size == 1), **_FEATURES)
            self.n_features_in_ = X.shape[1]
            X, y = self._finite(X), self._checked_targets(y, X.shape[0])
            weight = _checked_weights(sample_weight, X)
        columns = X.shape[1], list(getattr(self, "feature_names_in_", ()))
        if team.any(columns != team.broadcast(columns)):
            raise InputError("The ranks passed different columns; pass the same ones, in the same order, on each.")
        if not team.any(len(y)):
            raise InputError("There are no points; give some on at least one rank.")
        if not team.any(weight.any()):
            raise InputError("Every sample weight is zero; give some points a positive weight.")
        return X, y, weight, team

    def _checked_targets(self, y: Any, count: int) -> np.ndarray:
        raise NotImplementedError

    def _features(self, X: Any) -> Any:
        """Check the argument of `predict` against the training columns. Not collective."""
        check_is_fitted(self)
        if self._is_plain(X) and (X := self._finite(X)).shape[1] == self.n_features_in_:
            return X
        with _as_input_error():
            return self._finite(validate_data(self, X, reset=False, ensure_min_samples=0, **_FEATURES))

    def _is_plain(self, X: Any) -> bool:
        """Whether scikit-learn's checks, which outlast the fit of a small set, would find nothing to do."""
        is_matrix = type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype in _FEATURES["dtype"]
        return is_matrix and not hasattr(self, "feature_names_in_")

    def _finite(self, X: Any) -> Any:
        X = as_matrix(X)
        if (place := first_non_finite(X)) is None:
            return X
        row, column, value = place
        name = f" ({self.feature_names_in_[column]!r})" if hasattr(self, "feature_names_in_") else ""
        raise InputError(f"X is {value} at row {row}, column {column}{name}; fill it in or drop the row.")

    def __sklearn_clone__(self) -> Self:
        # scikit-learn deep-copies parameters, which a communicator does not allow.
        alone = copy.copy(self)
        alone.comm = None
        return BaseEstimator.__sklearn_clone__(alone).set_params(comm=self.comm)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "comm": None}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class Classifier(ClassifierMixin, Estimator):
    class_weight: Any

    def _training_set(self, X: Any, y: Any, sample_weight: Any) -> TrainingSet:
        """Check the arguments of `fit`, and set `classes_` too. Collective."""
        X, y, weight, team = self._checked_input(X, y, sample_weight)
        self.classes_, y = encode_labels(y, team)
        totals = team.sum(np.bincount(y, weight, len(self.classes_)).astype(float))
        class_weight = _class_weights(self.class_weight, self.classes_, totals)
        if len(weighted := self.classes_[totals * class_weight > 0]) < 2:
            raise InputError(f"The training points hold only one class, {weighted.tolist()}; give two or more.")
        return TrainingSet(X, y, weight * class_weight[y], self.classes_, class_weight, team)

    def _checked_targets(self, y: Any, count: int) -> np.ndarray:
        if type(y) is np.ndarray and y.shape == (count,) and y.dtype.kind in "biuU":
            return y
        y = one_for_each_row(y, count, "label")
        if count:
            check_classification_targets(y)
        return y


def encode_labels(labels: np.ndarray, team: Team) -> tuple[np.ndarray, np.ndarray]:
    """The sorted labels of all ranks, and the position among them of each of this rank's. Collective."""
    positions, mine = pd.factorize(labels)  # hashing is many times quicker than sorting text
    found = [part for part in team.allgather(mine) if len(part)]
    if not found:
        raise InputError("There are no points; give some on at least one rank.")
    if len({isinstance(part[0], str) for part in found}) > 1:
        raise InputError("Some ranks passed text labels and others numbers; pass one kind on all.")
    classes = np.unique(np.concatenate(found))
    return classes, classes.searchsorted(mine)[positions] if len(labels) else np.empty(0, np.intp)


def one_for_each_row(y: Any, count: int, noun: str) -> np.ndarray:
    """y as a vector of this length, with nothing missing."""
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind != "c"):
        y = column_or_1d(y, warn=True)
    if len(y) != count:
        raise InputError(f"X has {count} rows but y has {len(y)} {noun}s; give one {noun} for each row.")
    missing = ~np.isfinite(y) if y.dtype.kind == "f" else pd.isna(y)
    refuse(missing, "row {}".format, f"The {noun} y is missing (NaN) or infinite at {{}}; fill it in or drop the row.")
    return y


def first_non_finite(X: Any) -> tuple[int, int, str] | None:
    """The row and column of the first entry of an array or `csr_array` that is "NaN" or "infinite", and which."""
    values = X.data if sp.issparse(X) else X.reshape(-1)
    with np.errstate(all="ignore"):
        if np.isfinite(values.sum()):  # this needs no array of flags
            return None
    at = int(np.isfinite(values).argmin())
    if np.isfinite(values[at]):  # only the sum overflowed
        return None
    if sp.issparse(X):
        row, column = X.indptr.searchsorted(at, "right") - 1, X.indices[at]
    else:
        row, column = divmod(at, X.shape[1])
    return row, column, "NaN" if np.isnan(values[at]) else "infinite"


def check_number(name: str, value: Any, *, zero: bool = False, infinite: bool = False) -> None:
    """Raise unless the parameter is a positive finite number, or zero or infinite where that is allowed."""
    number = float(value) if isinstance(value, numbers.Real) else math.nan
    if not (0 < number < math.inf or (zero and number == 0) or (infinite and number == math.inf)):
        raise InputError(f"{name} is {value!r}; give {'zero or ' * zero}a positive number{' or inf' * infinite}.")


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if not any(value is choice or (np.isscalar(value) and value == choice) for choice in choices):
        raise InputError(f"{name} is {value!r}; choose one of {', '.join(map(repr, choices))}.")


@contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(str(error)) from None


def _checked_weights(sample_weight: Any, X: Any) -> np.ndarray:
    weight = np.asarray(1.0 if sample_weight is None else sample_weight, np.float64)
    if weight.shape not in ((), X.shape[:1]):
        raise InputError(f"sample_weight has shape {weight.shape}; give one weight for each row ({X.shape[0]}).")
    weight = np.broadcast_to(weight, X.shape[0])
    wrong = ~((weight >= 0) & (weight < np.inf))
    refuse(wrong, "row {}".format, "sample_weight is negative, NaN or infinite at {}; use 0 to ignore a point.")
    return weight


def _class_weights(given: Any, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    if not isinstance(given, Mapping):
        check_choice("class_weight, unless it is a dict,", given, (None, "balanced"))
        if given is None:
            return np.ones(len(classes))
        return np.divide(totals.sum() / np.count_nonzero(totals), totals, out=np.zeros(len(totals)), where=totals > 0)
    labels = classes.tolist()
    # As in scikit-learn, a fold may lack a class that has a weight, provided that every class it holds has one.
    if (unknown := [key for key in given if key not in labels]) and not all(label in given for label in labels):
        raise InputError(f"class_weight names {unknown[0]!r}, which is not among the labels {labels}.")
    for label, value in given.items():
        check_number(f"class_weight[{label!r}]", value, zero=True)
    return np.array([given.get(label, 1.0) for label in labels], np.float64)
