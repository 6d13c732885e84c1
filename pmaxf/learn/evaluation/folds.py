"""Stratified folds for cross-validation and calibration: the same on any number of ranks, with no point gathered."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pmaxf.errors import InputError
from pmaxf.learn.base import TrainingSet, encode_labels
from pmaxf.learn.order_statistics import nth_smallest
from pmaxf.parallel.team import Team


def assign_folds(
    labels: np.ndarray,
    count: int,
    *,
    groups: np.ndarray | None = None,
    seed: int | None = None,
    numbers: np.ndarray | None = None,
    team: Team | None = None,
) -> np.ndarray:
    """Each point's fold, from 0 to `count` − 1. Every class is left in every training part. Collective.

    A group stays within one fold. Otherwise the points are shuffled by `seed` or, without one, each fold is a run of
    neighbours in each class. `numbers` are the points' places among all ranks', by default in the order of the ranks.
    """
    team = team or Team()
    classes, truth = encode_labels(labels, team)
    if groups is None:
        folds = _stratified_folds(truth, count, team, seed, numbers)
    else:
        folds = _group_folds(truth, len(classes), groups, count, team, seed)
    sizes = team.sum(np.bincount(truth * count + folds, minlength=len(classes) * count)).reshape(-1, count)
    unit = "points" if groups is None else "groups"
    if not sizes.any(axis=0).all() or sizes.sum(axis=1).max() < count:
        raise InputError(f"There are too few {unit} for {count} folds; use fewer folds.")
    for label in classes[np.count_nonzero(sizes, axis=1) < 2]:
        raise InputError(f"Class {str(label)!r} has too few {unit} to cross-validate; add some, or remove the class.")
    return folds


def held_out_weights(data: TrainingSet, count: int) -> Iterator[np.ndarray]:
    """For each of `count` folds, the weight that it holds out of each point. It refuses nothing. Collective.

    The copies that a point stands for go to one fold after another. A class of one point is never held out.
    """
    copies = data.copies() * (data.weight > 0)
    is_held = (copies > 0) & (data.team.sum(np.bincount(data.y, copies, len(data.classes)).astype(float))[data.y] > 1)
    first_fold = np.zeros(len(copies))
    first_fold[is_held] = _stratified_folds(data.y[is_held], count, data.team, seed=0, numbers=None)
    for fold in range(count):
        copies_in_fold = np.ceil((copies - (fold - first_fold) % count) / count)
        yield data.weight * is_held * (copies_in_fold / copies.clip(1))


def _stratified_folds(
    truth: np.ndarray, count: int, team: Team, seed: int | None, numbers: np.ndarray | None
) -> np.ndarray:
    """Each class's points are ordered by a key, and cut into `count` runs at the keys of the right places."""
    if numbers is None:
        numbers = team.sum_before(len(truth)) + np.arange(len(truth))
    keys = numbers.astype(np.uint64)
    if seed is not None:  # the hash is one to one, so no two keys are equal
        keys = pd.util.hash_array(pd.util.hash_array(keys) + np.uint64(seed))
    sizes = team.sum(np.bincount(truth, minlength=team.max(int(truth.max(initial=0))) + 1))
    # The shares are those of dealing all points in turn, so that the classes' remainders go to different folds.
    dealt = (np.append(0, sizes.cumsum())[:, None] + count - 1 - np.arange(count)) // count
    ends = np.diff(dealt, axis=0).cumsum(axis=1)  # classes × folds: the class's points in this fold and those before
    folds = np.empty(len(truth), np.intp)
    for label, size in enumerate(sizes):
        members = np.flatnonzero(truth == label)
        first_keys = nth_smallest(keys[members], ends[label][ends[label] < size], team)  # of each fold but the first
        folds[members] = first_keys.searchsorted(keys[members], "right")
    return folds


def _group_folds(
    truth: np.ndarray, n_classes: int, groups: np.ndarray, count: int, team: Team, seed: int | None
) -> np.ndarray:
    """Each group in turn, the largest first, joins the fold that has least of its classes."""
    names, member = encode_labels(groups, team)
    sizes = team.sum(np.bincount(member * n_classes + truth, minlength=len(names) * n_classes)).reshape(len(names), -1)
    order = np.arange(len(names)) if seed is None else np.random.default_rng(seed).permutation(len(names))
    shares = sizes / sizes.sum(axis=0)
    filled = np.zeros((count, n_classes))  # the share of each class that each fold has so far
    folds = np.empty(len(names), np.intp)
    for group in order[np.argsort(-shares.max(axis=1)[order], kind="stable")]:
        folds[group] = fold = np.lexsort((filled.sum(axis=1), filled @ shares[group]))[0]
        filled[fold] += shares[group]
    return folds[member]
