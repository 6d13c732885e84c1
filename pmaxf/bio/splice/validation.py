"""Evaluate a splice-site model on other windows, or by cross-validation."""

import numpy as np
from sklearn.base import clone

from pmaxf.bio.splice.classifier import SpliceClassifier
from pmaxf.bio.splice.read import Windows
from pmaxf.errors import InputError
from pmaxf.learn.evaluation.folds import assign_folds
from pmaxf.learn.evaluation.measures import Evaluation, Prediction, assess


def evaluate(model: SpliceClassifier, windows: Windows) -> Evaluation:
    """Windows that the model was trained on are counted and left out."""
    return _assess(model, windows, model.decision_function(windows.X), model.was_trained_on(windows.X))


def cross_validate(model: SpliceClassifier, windows: Windows, folds: int) -> Evaluation:
    """Refit a fitted model's settings without each fold, and pool the scores.

    Folds hold whole groups if there are any. Otherwise they are runs of each class, since windows that follow each
    other along a chromosome overlap.
    """
    y = _labels(windows)
    fold_of = assign_folds(y, folds, groups=windows.groups)
    scores = np.empty(len(y))
    is_shared = np.empty(len(y), bool)
    for fold in range(folds):
        train, held = np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)
        fitted = clone(model).fit(windows.take(train).X, y[train])
        X = windows.take(held).X
        scores[held] = fitted.decision_function(X)
        is_shared[held] = fitted.was_trained_on(X)
    evaluation = _assess(model, windows, scores, is_shared)
    evaluation.figures["folds"] = folds
    kind = "runs of neighbouring windows" if windows.groups is None else "whole groups"
    evaluation.notes.insert(0, f"The table pools the scores of {folds} folds, which are {kind}.")
    return evaluation


def _assess(model: SpliceClassifier, windows: Windows, scores: np.ndarray, is_shared: np.ndarray) -> Evaluation:
    """`is_shared` marks the windows that were in training. They are left out, unless no other would remain."""
    shared = int(is_shared.sum())
    kept = np.arange(len(scores)) if is_shared.all() else np.flatnonzero(~is_shared)
    windows, scores = windows.take(kept), scores[kept]
    predictions = {
        "model": Prediction(scores > 0, scores),
        "majority class": Prediction(np.full(len(kept), model.true_share_ > 0.5)),
    }
    evaluation = assess(np.array([-1, 1]), _labels(windows) == 1, predictions, groups=windows.groups)
    if model.cut_ is not None:
        evaluation.figures["shared_with_training"] = shared
        if (weights := model.base_weights()) is not None:
            evaluation.extras["base_weights"] = {
                "weights": weights,
                "before": model.cut_.before,
                "pair": model.cut_.pair,
            }
    if is_shared.all():
        evaluation.notes.insert(0, "Every window was in training, so these figures overstate the model.")
    elif shared:
        evaluation.notes.insert(0, f"Left out, because they were in training: {shared:,} of the windows.")
    return evaluation


def _labels(windows: Windows) -> np.ndarray:
    if windows.y is None:
        raise InputError("The windows were read without their labels; read them with labelled=True.")
    return windows.y
