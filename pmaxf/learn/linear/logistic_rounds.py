"""The default fit of `MaxFClassifier`: a logistic fit, then each MaxF round whose gain is more than chance.

A round minimises the smoothed count of errors in `smoothed`. Its gain is judged by McNemar's test. Where the points are
few enough to be fitted by chance, that test and the calibration use points that the fit did not see.
Everything here is collective.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from pmaxf.learn.base import TrainingSet
from pmaxf.learn.calibration import CALIBRATION_POINTS, fit_sharpness
from pmaxf.learn.evaluation.folds import held_out_weights
from pmaxf.learn.evaluation.ranking import rank_points
from pmaxf.learn.linear.fitting import HOPELESS_LOG_ODDS, POINTS_PER_UNKNOWN, Fit, FittedStage, Fitter, fitting_sample
from pmaxf.learn.linear.quasi_newton import Minimum
from pmaxf.learn.linear.smoothed import SmoothLoss
from pmaxf.learn.margins import true_margins
from pmaxf.learn.samples import sample_on_root
from pmaxf.model.result import Status

_ROUND_STRENGTHS = (1.0, 0.2)  # a lighter penalty lets the scores grow, which brings the loss closer to the count
_STANDARD_ERRORS = 2.0
_NEARLY_ALL, _MOST_AUROC_LOST = 0.9, 0.005
_FOLDS = 5
_ENOUGH_HELD_OUT = 2500  # outside the commonest class; once the folds have held out these, no more are fitted


class _Trial(NamedTuple):
    """Points, and the scores that each stage gives them."""

    points: TrainingSet
    scores: list[np.ndarray]
    free_gains: int = 0
    """The points that a round could win merely by having been fitted to them: one for each unknown."""

    def gains(self, stage: int, over: int) -> bool:
        """Whether `stage` is right more often than `over`, by more than chance."""
        data = self.points
        ours, theirs = (true_margins(self.scores[own], data.y) > 0 for own in (stage, over))
        change = ours.astype(float) - theirs
        changed = np.abs(change) * data.weight
        sums = data.team.sum(np.array([data.weight @ change, changed.sum(), changed @ (data.weight / data.copies())]))
        gain, at_stake, variance = sums
        chance = _STANDARD_ERRORS * np.sqrt(variance) + self.free_gains * variance / (at_stake or 1.0)
        return bool(gain > chance) and self.ranks_as_well(stage, over)

    def ranks_as_well(self, stage: int, over: int) -> bool:
        """False if one class is nearly everything, so that accuracy says little, and `stage` ranks the rest worse."""
        data = self.points
        totals = data.team.sum(np.bincount(data.y, data.weight, len(data.classes)).astype(float))
        if totals.max() < _NEARLY_ALL * totals.sum():
            return True
        common = np.full(len(data.y), totals.argmax())
        is_common = (data.y == common).astype(np.intp)
        ours, theirs = (
            rank_points(is_common, true_margins(self.scores[own], common), data.weight, data.team).areas.get("auroc", 0)
            for own in (stage, over)
        )
        return data.team.all(theirs - ours <= _MOST_AUROC_LOST)

    def sharpness(self, stage: int) -> float:
        sample = sample_on_root(dataclasses.replace(self.points, X=self.scores[stage]), CALIBRATION_POINTS)
        return self.points.team.on_root(lambda: fit_sharpness(sample.X, sample.y, sample.weight))


def fit_logistic_rounds(fitter: Fitter) -> Fit:
    sample, team = fitting_sample(fitter.form, fitter.data), fitter.data.team
    penalty = team.on_root(lambda: fitter.penalty.standardised(fitter.form, sample))
    stages = _stages(fitter := dataclasses.replace(fitter, penalty=penalty))
    logistic = next(stages)
    first, xs = FittedStage("logistic stage", logistic.x), [logistic.x]
    if logistic.status == Status.TIME_LIMIT:
        return Fit(logistic.status, first, first)
    if fitter.errors(fitter.margins(logistic.x)):
        xs += [stage.x for stage in stages]
    is_few = has_few_points(fitter)
    seen = _Trial(fitter.data, [fitter.scores(x) for x in xs], 0 if is_few else fitter.form.n)
    kept = _last_gain([seen], len(xs))
    if is_few:
        unseen = _held_out(fitter, kept + 1)
        kept = _last_gain([seen, unseen], kept + 1)
        first = first._replace(sharpness=unseen.sharpness(0))
        return fitter.ended(first, FittedStage("MaxF rounds", xs[kept], unseen.sharpness(kept)) if kept else first)
    x = fitter.hard_margin(xs[kept], HOPELESS_LOG_ODDS * penalty.excess(fitter.data.X))
    if x is not xs[kept] and not _Trial(fitter.data, [fitter.scores(x), seen.scores[kept]]).ranks_as_well(0, 1):
        x = xs[kept]
    return fitter.ended(first, first if x is first.x else FittedStage("MaxF rounds", x))


def has_few_points(fitter: Fitter) -> bool:
    """Whether a model of this size would flatter itself on its own points."""
    return _outside_commonest(fitter.data) < POINTS_PER_UNKNOWN * fitter.form.n


def calibrated_log_odds(fitter: Fitter) -> np.ndarray:
    """The logistic fit's scores of the points, at the sharpness that suits points it did not see."""
    return fitter.scores(next(_stages(fitter)).x) * _held_out(fitter, 1).sharpness(0)


def _stages(fitter: Fitter) -> Iterator[Minimum]:
    """The logistic fit, then each round."""
    loss = SmoothLoss(fitter.form, fitter.data, fitter.penalty, fitter.deadline)
    strength = fitter.smooth_strength
    yield (stage := loss.least_logistic(strength))
    x = fitter.robust_guess(stage.x)
    for factor in _ROUND_STRENGTHS:
        yield (stage := loss.least_count(x, factor * strength))
        x = stage.x


def _last_gain(trials: list[_Trial], count: int) -> int:
    """Which of the first `count` stages to keep: one replaces an earlier one if it gains in every trial."""
    kept = 0
    for stage in range(1, count):
        kept = stage if all(trial.gains(stage, kept) for trial in trials) else kept
    return kept


def _held_out(fitter: Fitter, count: int) -> _Trial:
    """The first `count` stages, fitted without each fold and scored on it."""
    data, places, weights, scores = fitter.data, [], [], []
    for held in held_out_weights(data, _FOLDS):
        places.append(np.flatnonzero(held))
        weights.append(held[places[-1]])
        stages = islice(_stages(fitter.weighted(data.weight - held)), count)
        scores.append([fitter.scores(stage.x)[places[-1]] for stage in stages])
        points = data.take(np.concatenate(places), np.concatenate(weights))
        if _outside_commonest(points) >= _ENOUGH_HELD_OUT:
            break
    return _Trial(points, [np.concatenate(own) for own in zip(*scores, strict=True)])


def _outside_commonest(data: TrainingSet) -> int:
    """The points that say where the boundary is: a common class alone does not."""
    counts = data.team.sum(np.bincount(data.y[data.weight > 0], minlength=len(data.classes)))
    return int(counts.sum() - counts.max())
