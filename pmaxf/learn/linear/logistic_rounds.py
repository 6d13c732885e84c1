"""The default fit of `MaxFClassifier`: a logistic fit, then a MaxF round that is kept if its gain is more than chance.

The round minimises the smoothed count of errors in `smoothed`. Its gain is judged by McNemar's test. Where the points
are few enough to be fitted by chance, that test and the calibration also use points that the fit did not see.
Everything here is collective.
"""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

import numpy as np

from pmaxf.learn.base import TrainingSet
from pmaxf.learn.calibration import CALIBRATION_POINTS, fit_sharpness
from pmaxf.learn.evaluation.folds import held_out_weights
from pmaxf.learn.evaluation.ranking import rank_points
from pmaxf.learn.linear.fitting import HOPELESS_LOG_ODDS, POINTS_PER_UNKNOWN, Fit, FittedStage, Fitter, fitting_sample
from pmaxf.learn.linear.smoothed import SmoothLoss
from pmaxf.learn.margins import true_margins
from pmaxf.learn.samples import sample_on_root
from pmaxf.model.result import Status

_ROUND_PENALTY = 0.2  # of the logistic fit's; it lets the scores grow, which brings the loss closer to the count
_STANDARD_ERRORS = 2.0  # by which the round must gain
# Where one class has this share of the weight, accuracy says little, so the round may not lose more auROC than this.
_NEARLY_ALL, _MOST_AUROC_LOST = 0.9, 0.005
_FOLDS = 5
_ENOUGH_HELD_OUT = 2500  # points outside the commonest class; once the folds have held out these, no more are fitted


class _OutOfFold(NamedTuple):
    """Points, with their scores from fits that did not see them."""

    points: TrainingSet
    logistic_scores: np.ndarray
    round_scores: np.ndarray | None


def fit_logistic_rounds(fitter: Fitter) -> Fit:
    form, data = fitter.form, fitter.data
    sample = fitting_sample(form, data)
    penalty = data.team.on_root(lambda: fitter.penalty.standardised(form, sample))
    fitter = dataclasses.replace(fitter, penalty=penalty)
    loss = fitter.smooth_loss()
    logistic = loss.least_logistic(fitter.smooth_strength)
    first = final = FittedStage("logistic stage", logistic.x)
    if logistic.status == Status.TIME_LIMIT:
        return Fit(logistic.status, first, final)

    is_few = has_few_points(fitter)
    if fitter.errors(first.x):
        x = _maxf_round(fitter, loss, first.x)
        # Merely by being fitted to them, the round can win one point for each unknown. Few points are judged below.
        if _gains(data, fitter.scores(x), fitter.scores(first.x), free_wins=0 if is_few else form.n):
            final = FittedStage("MaxF rounds", x)
    if is_few:
        return _confirmed_out_of_fold(fitter, first, None if final is first else final)

    hard = fitter.hard_margin(final.x, HOPELESS_LOG_ODDS * penalty.excess(data.X))
    if hard is not None and _ranks_as_well(data, fitter.scores(hard), fitter.scores(final.x)):
        final = FittedStage("MaxF rounds", hard)
    return fitter.ended(first, final)


def has_few_points(fitter: Fitter) -> bool:
    """Whether a model of this size would do much better on its own points than on new ones."""
    return _outside_commonest(fitter.data) < POINTS_PER_UNKNOWN * fitter.form.n


def calibrated_log_odds(fitter: Fitter) -> np.ndarray:
    """The logistic fit's scores of the points, at the sharpness that suits points it did not see."""
    unseen = _out_of_fold(fitter, with_round=False)
    x = fitter.smooth_loss().least_logistic(fitter.smooth_strength).x
    return fitter.scores(x) * _sharpness(unseen.points, unseen.logistic_scores)


def _maxf_round(fitter: Fitter, loss: SmoothLoss, logistic_x: np.ndarray) -> np.ndarray:
    return loss.least_count(fitter.robust_guess(logistic_x), _ROUND_PENALTY * fitter.smooth_strength).x


def _confirmed_out_of_fold(fitter: Fitter, logistic: FittedStage, candidate: FittedStage | None) -> Fit:
    """Keep the candidate round only if it gains out of fold too, and calibrate both stages there."""
    points, logistic_scores, round_scores = _out_of_fold(fitter, with_round=candidate is not None)
    logistic = logistic._replace(sharpness=_sharpness(points, logistic_scores))
    if candidate is None or round_scores is None or not _gains(points, round_scores, logistic_scores):
        return fitter.ended(logistic, logistic)
    return fitter.ended(logistic, candidate._replace(sharpness=_sharpness(points, round_scores)))


def _out_of_fold(fitter: Fitter, with_round: bool) -> _OutOfFold:
    data = fitter.data
    positions, weights, logistic_scores, round_scores = [], [], [], []
    for held_weight in held_out_weights(data, _FOLDS):
        held = np.flatnonzero(held_weight)
        positions.append(held)
        weights.append(held_weight[held])
        on_the_rest = fitter.weighted(data.weight - held_weight)
        loss = on_the_rest.smooth_loss()
        x = loss.least_logistic(fitter.smooth_strength).x
        logistic_scores.append(fitter.scores(x)[held])
        if with_round:
            round_scores.append(fitter.scores(_maxf_round(on_the_rest, loss, x))[held])
        points = data.take(np.concatenate(positions), np.concatenate(weights))
        if _outside_commonest(points) >= _ENOUGH_HELD_OUT:
            break
    return _OutOfFold(points, np.concatenate(logistic_scores), np.concatenate(round_scores) if with_round else None)


def _gains(points: TrainingSet, scores: np.ndarray, former_scores: np.ndarray, free_wins: int = 0) -> bool:
    """Whether `scores` call more weight correctly, by more than chance and `free_wins` points, and rank as well."""
    change = (true_margins(scores, points.y) > 0).astype(float) - (true_margins(former_scores, points.y) > 0)
    changed_weight = np.abs(change) * points.weight
    weight_of_a_copy = points.weight / points.copies()
    sums = np.array([points.weight @ change, changed_weight.sum(), changed_weight @ weight_of_a_copy])
    gain, all_changed, variance = points.team.sum(sums)
    usual_weight = variance / (all_changed or 1.0)
    is_beyond_chance = gain > _STANDARD_ERRORS * np.sqrt(variance) + free_wins * usual_weight
    return bool(is_beyond_chance) and _ranks_as_well(points, scores, former_scores)


def _ranks_as_well(points: TrainingSet, scores: np.ndarray, former_scores: np.ndarray) -> bool:
    """False if one class is nearly everything, and `scores` tell it from the rest worse than the former ones."""
    team = points.team
    totals = team.sum(np.bincount(points.y, points.weight, len(points.classes)).astype(float))
    if totals.max() < _NEARLY_ALL * totals.sum():
        return True
    common = np.full(len(points.y), totals.argmax())
    is_common = (points.y == common).astype(np.intp)

    def auroc(own: np.ndarray) -> float:
        return rank_points(is_common, true_margins(own, common), points.weight, team).areas.get("auroc", 0.0)

    return team.all(auroc(former_scores) - auroc(scores) <= _MOST_AUROC_LOST)


def _sharpness(points: TrainingSet, scores: np.ndarray) -> float:
    sample = sample_on_root(dataclasses.replace(points, X=scores), CALIBRATION_POINTS)
    return points.team.on_root(lambda: fit_sharpness(sample.X, sample.y, sample.weight))


def _outside_commonest(data: TrainingSet) -> int:
    """How many points are not of the commonest class. However many that has, it takes others to place a boundary."""
    counts = data.team.sum(np.bincount(data.y[data.weight > 0], minlength=len(data.classes)))
    return int(counts.sum() - counts.max())
