"""Choose the SVM's C on held-out windows, and fit to the same decisions the line that makes them log-odds (Platt)."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_expit

from pmaxf.learn.calibration import fit_logistic
from pmaxf.learn.evaluation.folds import assign_folds
from pmaxf.learn.svm.classifier import SVC

FOLDS = 4

_C_CHOICES = (0.3, 1.0, 3.0, 10.0)  # around 1, since the string kernels give a window norm 1
_ENOUGH_HELD_OUT = 500  # of the rarer class, to fit two numbers; a large set then needs only one fold
_TOLERANCE = 1e-2  # these fits only rank the choices, so they may be rough
_C_OF_LINE = 10  # a light penalty, which keeps the slope finite where the held-out classes separate


class Tuning(NamedTuple):
    log_loss: float
    C: float
    slope: float
    shift: float
    """The log-odds of a true site are slope · decision + shift."""


def tune(features: Any, is_true: np.ndarray, kernel: str, C: float | None) -> Tuning:
    """The choice of C, or the given one, whose decisions on held-out windows give the likeliest probabilities."""
    choices = _C_CHOICES if C is None else (C,)
    decisions: dict[float, list[np.ndarray]] = {choice: [] for choice in choices}
    truths = []
    for training, held_out in _folds(is_true):
        training_features, held_out_features = features[training], features[held_out]
        for choice in choices:
            svc = SVC(kernel=kernel, C=choice, tol=_TOLERANCE).fit(training_features, is_true[training])
            decisions[choice].append(svc.decision_function(held_out_features))
        truths.append(is_true[held_out])
    return min(_calibrated(choice, np.concatenate(decisions[choice]), np.concatenate(truths)) for choice in choices)


def _folds(is_true: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Runs of neighbouring rows, since windows that follow each other along a chromosome overlap."""
    folds = assign_folds(is_true, FOLDS)
    n_held_out = 0
    for fold in range(FOLDS):
        yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        n_held_out += np.bincount(is_true[folds == fold]).min()
        if n_held_out >= _ENOUGH_HELD_OUT:
            return


def _calibrated(C: float, decisions: np.ndarray, is_true: np.ndarray) -> Tuning:
    slopes, shifts = fit_logistic(decisions[:, None], is_true, C=_C_OF_LINE)
    slope, shift = float(slopes[1, 0]), float(shifts[1])
    log_loss = -log_expit(np.where(is_true, 1, -1) * (slope * decisions + shift)).mean()
    return Tuning(float(log_loss), C, slope, shift)
