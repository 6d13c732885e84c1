"""Fit a linear classifier through its inequalities: the elastic problem, then a MaxF round that solves it again
without the hopeless points.

This serves the consensus, and every method of `MaxFClassifier` but its default, which is in `logistic_rounds`.
"""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pmaxf.feasibility.elastic import elastic
from pmaxf.feasibility.maxf import maxf
from pmaxf.ipm.solve import solve
from pmaxf.learn.base import TrainingSet
from pmaxf.learn.inequalities import LinearForm, linear_scores
from pmaxf.learn.linear.penalty import Penalty
from pmaxf.learn.linear.quasi_newton import Minimum
from pmaxf.learn.linear.smoothed import SmoothLoss
from pmaxf.learn.linear.wide import descend, is_wide
from pmaxf.learn.margins import true_margins
from pmaxf.learn.samples import sample_on_root
from pmaxf.learn.solving import solved
from pmaxf.model.problem import Problem
from pmaxf.model.result import Result, Status
from pmaxf.parallel.memory import MOST_COPIED_ENTRIES

METHODS = ("maxf", "elastic", "search", "paper")
HOPELESS_LOG_ODDS = -np.log(9)
"""A point is set aside when another class is nine times as likely as its own."""
POINTS_PER_UNKNOWN = 50
"""With this many, a linear model fits little by chance."""

_TOLERANCE = 1e-7  # of the interior-point solver
_SMOOTH_STRENGTH = 0.2  # of the penalty beside a smooth loss; at C = 0.2 it is then that of LogisticRegression()
_LARGEST_C = 100.0  # without a penalty a smooth loss may have no minimum

# The sample for scales and starts has this many points, or fewer if they make more rows than this.
_SAMPLE_POINTS, _SAMPLE_ROWS = 20_000, 100_000
_SAMPLE_POINTS_PER_UNKNOWN = 20  # a large model gets more,
_FEWEST_SAMPLED, _MOST_SAMPLED = 200, 200_000  # as far as the root can copy them, and within these limits

_MOST_MISSES = 0.03  # the share of the points kept that may be called wrongly, for a hard margin to be tried
_MOST_DEEP = 0.1  # the share of those misses that may be half way to being set aside; an overlap gives about a third
_HARD = 1e8  # C is multiplied by this for a hard margin


class FittedStage(NamedTuple):
    name: str
    """Of the method, as an evaluation's table shows it."""
    x: np.ndarray
    sharpness: float | None = None
    """The factor that turns the scores into log-odds, if the fit has found it already."""


class Fit(NamedTuple):
    """The final model, and the first stage's, which an evaluation shows beside it."""

    status: Status
    first: FittedStage
    final: FittedStage


@dataclass(frozen=True)
class Fitter:
    """What is to be fitted, and the steps that all methods share. Everything here is collective."""

    form: LinearForm
    data: TrainingSet
    build: Callable[[LinearForm, TrainingSet], Problem]
    """Makes the inequalities of some points."""
    C: float
    deadline: float
    """On the clock of `time.perf_counter`."""
    settings: dict[str, Any]
    """For the solver: `seed` and `verbose`."""
    penalty: Penalty

    @property
    def smooth_strength(self) -> float:
        """The factor on the penalty beside a smooth loss, which takes the place of 1 / C."""
        return _SMOOTH_STRENGTH / min(self.C, _LARGEST_C)

    def weighted(self, weight: np.ndarray) -> Fitter:
        return dataclasses.replace(self, data=dataclasses.replace(self.data, weight=weight))

    def scores(self, x: np.ndarray) -> np.ndarray:
        return linear_scores(self.data.X, *self.form.split(x))

    def margins(self, x: np.ndarray) -> np.ndarray:
        return true_margins(self.scores(x), self.data.y)

    def errors(self, x: np.ndarray) -> float:
        """The weight of the points that are called wrongly."""
        return self.data.team.sum(float(self.data.weight @ (self.margins(x) <= 0)))

    def ended(self, first: FittedStage, final: FittedStage) -> Fit:
        """The fit, which is known to be optimal only if it makes no error."""
        return Fit(Status.FEASIBLE if self.errors(final.x) else Status.OPTIMAL, first, final)

    def smooth_loss(self) -> SmoothLoss:
        return SmoothLoss(self.form, self.data, self.penalty, self.deadline)

    def robust_guess(self, start: np.ndarray) -> np.ndarray:
        """Unknowns that outliers have not bent, from a sample. Their scores are log-odds."""
        on_sample = dataclasses.replace(self, data=fitting_sample(self.form, self.data))
        return self.data.team.on_root(lambda: on_sample.smooth_loss().robust_guess(start, self.smooth_strength))

    def hard_margin(self, x: np.ndarray, set_aside_below: float | np.ndarray) -> np.ndarray | None:
        """Unknowns that separate the points whose margin at x is above `set_aside_below`, which is negative.

        None if x does so already, if the points overlap, or if they are few enough to be separable by chance.
        """
        margins, team = self.margins(x), self.data.team
        kept = (margins > set_aside_below) & (self.data.weight > 0)
        is_missed, is_deep = kept & (margins <= 0), kept & (margins <= set_aside_below / 2)
        count, misses, deep = team.sum(np.array([kept.sum(), is_missed.sum(), is_deep.sum()]))
        may_be_separable = 0 < misses < _MOST_MISSES * count and deep <= _MOST_DEEP * misses
        if count < POINTS_PER_UNKNOWN * self.form.n or not may_be_separable:
            return None
        near_boundary = kept & (margins < -set_aside_below / 2)
        for points in (near_boundary, kept):  # the first, small problem shows most overlaps
            problem = self.build(self.form, self.data.take(np.flatnonzero(points)))
            hard = self.minimise(self.penalty.added_to(problem, _HARD * self.C)).x
            if team.any((points & (self.margins(hard) <= 0)).any()):
                return None
        return hard

    def minimise(self, penalised: Problem, start: np.ndarray | None = None) -> Minimum:
        """The minimum of a penalised elastic problem."""
        is_svm = self.form.kind == "full" and np.isfinite(self.C) and self.data.team.all((penalised.b > 0).all())
        if is_svm and is_wide(penalised):
            found = descend(penalised, self.settings["seed"], self._seconds_left())
            if found is not None:
                return found
        result = self.solve(solve, penalised, start=start, tolerance=_TOLERANCE)
        return Minimum(result.x, result.status)

    def solve(self, solver: Callable[..., Result], problem: Problem, **settings: Any) -> Result:
        return solved(solver, problem, time_limit=self._seconds_left(), **self.settings, **settings)

    def _seconds_left(self) -> float | None:
        return None if self.deadline == np.inf else max(self.deadline - time.perf_counter(), 0.0)


def fitting_sample(form: LinearForm, data: TrainingSet) -> TrainingSet:
    """Enough points, on the root, to place a boundary roughly. Collective."""
    wanted = max(min(_SAMPLE_POINTS, _SAMPLE_ROWS // (form.n_classes - 1)), _SAMPLE_POINTS_PER_UNKNOWN * form.n)
    entries_per_point = max(data.team.sum(data.X.size) / data.team.sum(len(data.y)), 1)
    affordable = np.clip(MOST_COPIED_ENTRIES / entries_per_point, _FEWEST_SAMPLED, _MOST_SAMPLED)
    return sample_on_root(data, min(wanted, int(affordable)))


def fit_by_inequalities(fitter: Fitter, method: str) -> Fit:
    """Collective."""
    problem = fitter.build(fitter.form, fitter.data)
    if method == "paper":
        first = FittedStage("elastic LP", fitter.solve(elastic, problem).x)
        result = fitter.solve(maxf, problem, method=method, start=first.x)
        return Fit(result.status, first, FittedStage("MaxF (paper)", result.x))
    penalised, margin = _penalised(fitter, problem)
    least = fitter.minimise(penalised)
    first = FittedStage("elastic stage" if np.isfinite(fitter.C) else "elastic LP", least.x)
    if method == "elastic" or least.status == Status.TIME_LIMIT:
        return Fit(least.status, first, first)
    x = _elastic_round(fitter, penalised, margin, first.x)
    if method == "search":
        result = fitter.solve(maxf, problem, method=method, start=x)
        return Fit(result.status, first, FittedStage("MaxF search", result.x))
    return fitter.ended(first, first if x is first.x else FittedStage("MaxF rounds", x))


def _penalised(fitter: Fitter, problem: Problem) -> tuple[Problem, float | np.ndarray]:
    """The penalised elastic problem, with the rows of outsized points scaled down, and the margin that it asks for."""
    team, penalised = fitter.data.team, fitter.penalty.added_to(problem, fitter.C)
    margin = team.max(float(problem.b.max(initial=0.0)))
    excess = fitter.penalty.excess(fitter.data.X)
    if np.isinf(fitter.C) or not team.any((excess > 1).any()):
        return penalised, margin
    # Dividing a row by its excess is the same as raising its limit and lowering its weight by that factor.
    by_row = _by_row(problem, excess)
    return penalised.replace(b=problem.b * by_row, weight=problem.weights(1.0) / by_row), margin * excess


def _elastic_round(fitter: Fitter, penalised: Problem, margin: float | np.ndarray, elastic_x: np.ndarray) -> np.ndarray:
    """Set aside the points that a robust guess puts far on the wrong side, and fit the rest.

    Points just across the boundary stay in: without them a few points would place it, and less accurately.
    Returns `elastic_x` itself if that makes fewer errors, or none.
    """
    if not (elastic_errors := fitter.errors(elastic_x)):
        return elastic_x
    guess = fitter.robust_guess(fitter.penalty.prior)
    kept = _by_row(penalised, fitter.margins(guess) > HOPELESS_LOG_ODDS)
    x = fitter.minimise(penalised.replace(weight=penalised.weights(1.0) * kept), guess).x
    if fitter.errors(x) > elastic_errors:
        x = elastic_x
    hard = fitter.hard_margin(x, -margin)
    return x if hard is None else hard


def _by_row(problem: Problem, by_point: np.ndarray) -> np.ndarray:
    return np.repeat(by_point, len(problem.rows) // max(len(by_point), 1))
