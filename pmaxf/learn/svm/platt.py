"""Platt's scaling for any number of classes: a logistic regression on the pairs' decision values, out of fold."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pmaxf.learn.base import TrainingSet
from pmaxf.learn.calibration import CALIBRATION_POINTS, fit_logistic
from pmaxf.learn.evaluation.folds import held_out_weights
from pmaxf.learn.samples import sample_on_root

_FOLDS = 5
_C = 10.0  # a light penalty, since the decision values are few and each one matters

Calibration = tuple[np.ndarray, np.ndarray]
"""Coefficients, classes × pairs, and biases."""


def fit_calibration(data: TrainingSet, decide: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Calibration:
    """`decide(weight, positions)` gives those points' decision values, from a fit with these weights. Collective."""
    folds = list(held_out_weights(data, _FOLDS))
    places = [np.flatnonzero(held) for held in folds]
    values = [decide(data.weight - held, own) for held, own in zip(folds, places, strict=True)]
    # The only point of a class is in no fold. It gets decision values of zero, so that its class has a probability.
    lone = np.flatnonzero((data.weight > 0) & ~np.any(folds, axis=0))
    unseen = replace(
        data,
        X=np.concatenate([*values, np.zeros((len(lone), values[0].shape[1]))]),
        y=data.y[np.concatenate([*places, lone])],
        weight=np.concatenate([*(held[own] for held, own in zip(folds, places, strict=True)), data.weight[lone]]),
    )
    sample = sample_on_root(unseen, CALIBRATION_POINTS)
    return data.team.on_root(lambda: fit_logistic(sample.X, sample.y, sample.weight, n_classes=len(data.classes), C=_C))
