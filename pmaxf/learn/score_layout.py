"""Which column of a flat table is which classifier's score for which class."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from pmaxf.errors import InputError
from pmaxf.learn.base import TrainingSet

_SAMPLE = 20_000


def find_columns(data: TrainingSet, names: Sequence[str], shape: tuple[int, ...], order: Any) -> np.ndarray | None:
    """Classifiers × classes: each score's column. Two classes may have one column a classifier, the second's score.

    `shape` is that of one point as it was given, and `order` the user's order of the classes. None if the columns
    do not divide among the classes. Collective.
    """
    width, labels = data.X.shape[1], data.classes.tolist()
    if len(shape) == 2 and shape[1] != len(labels) and (shape[1], len(labels)) != (1, 2):
        raise InputError(
            f"The scores are for {shape[1]} classes, but the labels hold {len(labels)}: {labels}. "
            "Give scores of shape (points, classifiers, classes), and points of every class."
        )
    if order is None and (named := _by_name(names, labels)) is not None:
        return named
    positions = _positions(labels if order is None else list(order), labels)
    if len(labels) == 2 and (shape[-1] == 1 if len(shape) == 2 else not _are_pairs(data)):
        return np.arange(width)[:, None]
    return None if width % len(labels) else np.arange(width).reshape(-1, len(labels))[:, positions]


def check_class_order(data: TrainingSet) -> None:
    """Refuse probabilities (points × classifiers × classes) whose classes are in another order. Collective."""
    scores, truth = _sample(data)
    count = len(data.classes)
    calls = scores.argmax(axis=2)
    tables = [np.bincount(truth * count + own, minlength=count * count) for own in calls.T]
    confusion = data.team.sum(np.array(tables)).reshape(-1, count, count)
    pooled, points = confusion.mean(axis=0), confusion[0].sum()
    rows, columns = linear_sum_assignment(pooled, maximize=True)
    gain = pooled[rows, columns].sum() - confusion.trace(axis1=1, axis2=2).max()
    if gain > 0.1 * points + 2 * np.sqrt(points):
        order = data.classes[np.argsort(columns)].tolist()
        raise InputError(
            f"The scores seem to list the classes as {order}, not as {data.classes.tolist()}. "
            "Give their order with class_order (--class-order), or end each column's name with its class."
        )


def _positions(order: list[Any], labels: list[Any]) -> list[int]:
    if len(order) != len(labels) or not all(label in order for label in labels):
        raise InputError(f"class_order is {order}; it must list each of the labels {labels} once.")
    return [order.index(label) for label in labels]


def _by_name(names: Sequence[str], labels: list[Any]) -> np.ndarray | None:
    """Columns named like `net1_H`: a classifier, a separator and a class, in any order."""
    texts = [f"{label:g}" if isinstance(label, float) else str(label) for label in labels]
    pattern = re.compile(rf"(.*?)[\W_]({'|'.join(map(re.escape, texts))})[\])]?")
    found: dict[str, dict[str, int]] = {}
    for column, name in enumerate(names):
        if (match := pattern.fullmatch(name)) is None:
            return None
        found.setdefault(match[1], {})[match[2]] = column
    if not found or len(found) * len(texts) != len(names) or any(len(own) != len(texts) for own in found.values()):
        return None
    return np.array([[own[text] for text in texts] for own in found.values()])


def _are_pairs(data: TrainingSet) -> bool:
    """Whether the columns alternate between the two classes: then every other one falls where the rest rise."""
    if data.X.shape[1] % 2:
        return False
    members = (data.weight * (data.y == np.arange(2)[:, None])).astype(data.X.dtype)
    sums, counts = data.team.sum(members @ data.X), data.team.sum(members.sum(axis=1))
    rises = np.sign(sums[1] * counts[0] - sums[0] * counts[1]).reshape(-1, 2)
    return bool((rises[:, 0] * rises[:, 1]).sum() < 0)


def _sample(data: TrainingSet) -> tuple[np.ndarray, np.ndarray]:
    """Some thousands of each class's points."""
    share = _SAMPLE // len(data.classes) // data.team.size + 1
    members = (np.flatnonzero((data.y == k) & (data.weight > 0)) for k in range(len(data.classes)))
    chosen = np.concatenate([own[:: 1 + len(own) // share] for own in members])
    return data.X[chosen], data.y[chosen]
