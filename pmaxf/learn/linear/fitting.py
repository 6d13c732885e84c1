"""Fit a linear classifier through its inequalities: the elastic problem, then MaxF rounds of such problems.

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

_TOLERANCE = 1e-7
_SAMPLE_POINTS, _SAMPLE_ROWS, _SAMPLE_POINTS_PER_UNKNOWN = 20_000, 100_000, 20
_FEWEST_SAMPLED, _MOST_SAMPLED = 200, 200_000
_SMOOTH_STRENGTH = 0.2  # of the penalty beside a smooth loss; at C = 0.2 it is then that of LogisticRegression()
_LARGEST_C = 100.0  # without a penalty a smooth loss may have no minimum
_MOST_ROUNDS = 8
_LEAST_GAIN = 0.002  # of the errors, for the rounds to go on
_MOST_MISSES = 0.03  # of the points kept; with more, no hard margin is tried
_MOST_DEEP = 0.1  # of those misses may be half way to being set aside; overlapping classes have about a third
_HARD = 1e8  # C is multiplied by this for a hard margin


class FittedStage(NamedTuple):
    name: str
    """Of the method, as an evaluation's table shows it."""
    x: np.ndarray
    sharpness: float | None = None
    """The factor that turns the scores into log-odds, if the fit has found it already."""


class Fit(NamedTuple):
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
    penalty: Penalty

    @property
    def smooth_strength(self) -> float:
        return _SMOOTH_STRENGTH / min(self.C, _LARGEST_C)

    def weighted(self, weight: np.ndarray) -> Fitter:
        return dataclasses.replace(self, data=dataclasses.replace(self.data, weight=weight))

    def scores(self, x: np.ndarray) -> np.ndarray:
        return linear_scores(self.data.X, *self.form.split(x))

    def margins(self, x: np.ndarray) -> np.ndarray:
        return true_margins(self.scores(x), self.data.y)

    def errors(self, margins: np.ndarray) -> float:
        return self.data.team.sum(float(self.data.weight @ (margins <= 0)))

    def ended(self, first: FittedStage, final: FittedStage) -> Fit:
        return Fit(Status.FEASIBLE if self.errors(self.margins(final.x)) else Status.OPTIMAL, first, final)

    def robust_guess(self, start: np.ndarray) -> np.ndarray:
        """Unknowns that outliers have not bent, from a sample. Their scores are log-odds."""
        sample = fitting_sample(self.form, self.data)
        return self.data.team.on_root(
            lambda: SmoothLoss(self.form, sample, self.penalty, self.deadline).robust_guess(start, self.smooth_strength)
        )

    def hard_margin(self, x: np.ndarray, lost_below: Any) -> np.ndarray:
        """A hard margin between the points kept, if they allow one and are too many to do so by chance; else x."""
        margins, team = self.margins(x), self.data.team
        kept = (margins > lost_below) & (self.data.weight > 0)
        count, misses, deep = team.sum(
            np.array([(kept & (margins <= top)).sum() for top in (np.inf, 0, lost_below / 2)])
        )
        if (
            count < POINTS_PER_UNKNOWN * self.form.n
            or not 0 < misses < _MOST_MISSES * count
            or deep > _MOST_DEEP * misses
        ):
            return x
        for points in (kept & (margins < -lost_below / 2), kept):  # the nearest few show an overlap cheaply
            problem = self.build(self.form, self.data.take(np.flatnonzero(points)))
            hard = self.least(self.penalty.added_to(problem, _HARD * self.C), None).x
            if team.any((points & (self.margins(hard) <= 0)).any()):
                return x
        return hard

    def least(self, penalised: Problem, start: np.ndarray | None) -> Minimum:
        """The minimum of a penalised elastic problem."""
        is_svm = self.form.kind == "full" and np.isfinite(self.C) and self.data.team.all((penalised.b > 0).all())
        if is_svm and is_wide(penalised) and (found := descend(penalised, self.settings["seed"], self._seconds_left())):
            return found
        result = self.solve(solve, penalised, start=start, tolerance=_TOLERANCE)
        return Minimum(result.x, result.status)

    def solve(self, solver: Any, problem: Problem, **settings: Any) -> Result:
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
    rounds = _ElasticRounds(fitter, problem)
    least = fitter.least(rounds.penalised, None)
    first = FittedStage("elastic stage" if np.isfinite(fitter.C) else "elastic LP", least.x)
    if method == "elastic" or least.status == Status.TIME_LIMIT:
        return Fit(least.status, first, first)
    x = least.x
    if fitter.errors(fitter.margins(x)):
        x = fitter.hard_margin(rounds.fewest_errors(x), rounds.lost_below)
    if method == "search":
        result = fitter.solve(maxf, problem, method=method, start=x)
        return Fit(result.status, first, FittedStage("MaxF search", result.x))
    return fitter.ended(first, first if x is least.x else FittedStage("MaxF rounds", x))


class _ElasticRounds:
    """The penalised elastic problem, with the rows of outsized points scaled down, and the rounds that solve it."""

    def __init__(self, fitter: Fitter, problem: Problem) -> None:
        self.fitter, team = fitter, fitter.data.team
        self.penalised = fitter.penalty.added_to(problem, fitter.C)
        self.lost_below: Any = -team.max(float(problem.b.max(initial=0.0)))
        """The margin under which a round sets a point aside."""
        if np.isfinite(fitter.C) and team.any(((excess := fitter.penalty.excess(fitter.data.X)) > 1).any()):
            # Dividing a row by its excess is the same as raising its limit and lowering its weight by that factor.
            self.lost_below, by_row = self.lost_below * excess, self._by_row(excess)
            self.penalised = self.penalised.replace(b=problem.b * by_row, weight=problem.weights(1.0) / by_row)

    def fewest_errors(self, elastic_x: np.ndarray) -> np.ndarray:
        """Set aside the points far on the wrong side and fit the rest, while that makes the errors fewer.

        Points just across the boundary stay in: without them a few points would place it, and less accurately.
        """
        fitter, penalised = self.fitter, self.penalised
        best, fewest = elastic_x, fitter.errors(fitter.margins(elastic_x))
        x = fitter.robust_guess(fitter.penalty.prior)
        kept, before = fitter.margins(x) > HOPELESS_LOG_ODDS, np.inf
        for _ in range(_MOST_ROUNDS):
            result = fitter.least(penalised.replace(weight=penalised.weights(1.0) * self._by_row(kept)), x)
            x, margins = result.x, fitter.margins(result.x)
            if (errors := fitter.errors(margins)) <= fewest:
                best, fewest = x, errors
            if result.status == Status.TIME_LIMIT or errors >= (1 - _LEAST_GAIN) * before:
                break
            earlier, kept, before = kept, margins > self.lost_below, errors
            if fitter.data.team.all(np.array_equal(kept, earlier)):
                break
        return best

    def _by_row(self, by_point: np.ndarray) -> np.ndarray:
        return np.repeat(by_point, len(self.penalised.rows) // max(len(by_point), 1))
