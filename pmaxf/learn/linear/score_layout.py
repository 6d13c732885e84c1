"""Which column of a flat table is which classifier's score for which class."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.optimize import linear_sum_assignment

from pmaxf.errors import InputError
from pmaxf.learn.base import TrainingSet
from pmaxf.parallel.team import Team

_SAMPLE = 20_000  # points on which the order of the classes is checked
_CLEAR_GAIN = 0.1  # of accuracy, beyond two standard errors, by which another order of the classes must win
_CLEAR_FIT, _CLEAR_LEAD = 0.75, 0.2  # shares of the columns that favour the class that a layout gives them
_CLASS_LAST = r"(?P<source>.*?)[\W_](?i:class|label|prob|p)?(?P<label>{})[\])]?"
_CLASS_FIRST = r"(?i:(?:class|label|prob|p)[\W_]?)?(?P<label>{})[\W_](?P<source>.*)"


def find_columns(data: TrainingSet, names: Sequence[str], shape: tuple[int, ...], order: Any) -> np.ndarray | None:
    """Classifiers × classes: each score's column. Or classifiers × 1: its call or, of two classes, the second's score.

    `shape` is that of one point as it was given, and `order` the user's order of the classes. None if the columns
    do not divide among the classes. Collective.
    """
    width, labels = data.X.shape[1], data.classes.tolist()
    if len(shape) == 2 and shape[1] != len(labels) and (shape[1], len(labels)) != (1, 2):
        raise InputError(
            f"The scores are for {shape[1]} classes, but the labels hold {len(labels)}: {labels}. "
            "Give scores of shape (points, classifiers, classes), and points of every class."
        )
    if len(shape) != 2 and holds_calls(data.X, labels, data.team):
        return np.arange(width)[:, None]
    for form in (_CLASS_LAST, _CLASS_FIRST) if order is None else ():
        if (named := _by_name(names, labels, form)) is not None:
            return named
    positions = _positions(labels if order is None else list(order), labels)
    if width % len(labels) or shape[1:] == (1,):
        return np.arange(width)[:, None] if len(labels) == 2 else None
    return _by_values(data, positions, shape)


def _by_values(data: TrainingSet, positions: list[int], shape: tuple[int, ...]) -> np.ndarray:
    """The usual layout, classifier by classifier, unless the classes that the columns favour show another."""
    n_classes, columns = len(data.classes), np.arange(data.X.shape[1])
    favoured = _favoured_classes(data)

    def agreement(layout: np.ndarray) -> float:
        return float(np.mean(favoured[layout] == np.arange(n_classes)))

    by_classifier = columns.reshape(-1, n_classes)[:, positions]
    by_class = columns.reshape(n_classes, -1).T[:, positions]
    may_be_by_class = shape[0] in (0, n_classes)  # it came flat, or with as many classifiers as classes
    if may_be_by_class and agreement(by_class) >= max(_CLEAR_FIT, agreement(by_classifier) + _CLEAR_LEAD):
        return by_class
    # Of two classes, a classifier's two scores favour different ones. Neighbours that agree are single scores.
    if n_classes == 2 and len(shape) != 2 and np.mean(favoured[::2] != favoured[1::2]) <= 0.5:
        return columns[:, None]
    return by_classifier


def holds_calls(X: Any, labels: list[Any], team: Team) -> bool:
    """Whether X holds predicted labels, of more than two classes, rather than scores. Collective."""
    if len(labels) == 2 or isinstance(labels[0], str) or sp.issparse(X):
        return False
    # The first line alone rules out most tables of scores. Zeros and ones alone are one-hot scores.
    are_labels = team.all(np.isin(X[:1], labels).all()) and team.all(np.isin(X, labels).all())
    return are_labels and team.any(not np.isin(X, (0, 1)).all())


def check_class_order(data: TrainingSet) -> None:
    """Refuse probabilities (points × classifiers × classes) whose classes are in another order. Collective."""
    scores, truth = _sample(data)
    count = len(data.classes)
    calls = scores.argmax(axis=2)
    tables = [np.bincount(truth * count + own, minlength=count * count) for own in calls.T]
    confusion = data.team.sum(np.array(tables)).reshape(-1, count, count)
    pooled, points = confusion.mean(axis=0), confusion[0].sum()
    # The best matching of columns to classes, for the average classifier, against the best classifier as it stands.
    rows, columns = linear_sum_assignment(pooled, maximize=True)
    gain = pooled[rows, columns].sum() - confusion.trace(axis1=1, axis2=2).max()
    if gain > _CLEAR_GAIN * points + 2 * np.sqrt(points):
        order = data.classes[np.argsort(columns)].tolist()
        raise InputError(
            f"The scores seem to list the classes as {order}, not as {data.classes.tolist()}. "
            "Give their order with class_order (--class-order), or end each column's name with its class."
        )


def _positions(order: list[Any], labels: list[Any]) -> list[int]:
    if len(order) != len(labels) or not all(label in order for label in labels):
        raise InputError(f"class_order is {order}; it must list each of the labels {labels} once.")
    return [order.index(label) for label in labels]


def _by_name(names: Sequence[str], labels: list[Any], form: str) -> np.ndarray | None:
    """Columns named for a classifier and a class, like `net1_H` or `H_net1`, in any order."""
    texts = [f"{label:g}" if isinstance(label, float) else str(label) for label in labels]
    pattern = re.compile(form.format("|".join(map(re.escape, texts))))
    found: dict[str, dict[str, int]] = {}
    for column, name in enumerate(names):
        if (match := pattern.fullmatch(name)) is None:
            return None
        found.setdefault(match["source"], {})[match["label"]] = column
    if not found or len(found) * len(texts) != len(names) or any(len(own) != len(texts) for own in found.values()):
        return None
    return np.array([[own[text] for text in texts] for own in found.values()])


def _favoured_classes(data: TrainingSet) -> np.ndarray:
    """For each column, the class on whose points it is highest. Collective."""
    shape = len(data.classes), len(data.y)
    members = sp.csc_array((data.weight.astype(data.X.dtype), data.y, np.arange(len(data.y) + 1)), shape)
    sums, counts = data.team.sum(members @ data.X), data.team.sum(members.sum(axis=1))[:, None]
    return np.divide(sums, counts, out=np.full(sums.shape, -np.inf), where=counts > 0).argmax(axis=0)


def _sample(data: TrainingSet) -> tuple[np.ndarray, np.ndarray]:
    """Some thousands of each class's points."""
    share = _SAMPLE // len(data.classes) // data.team.size + 1
    members = (np.flatnonzero((data.y == k) & (data.weight > 0)) for k in range(len(data.classes)))
    chosen = np.concatenate([own[:: 1 + len(own) // share] for own in members])
    return data.X[chosen], data.y[chosen]
