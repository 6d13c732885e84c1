"""The interior-point loop: Mehrotra's (1992) predictor and corrector, with Gondzio's (1996) centrality correctors.

It sees no matrix and no rank. Its `optimal` is only a claim, which `all_rows` goes on to test on the user's data.
"""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from pmaxf.ipm.loop.formulation import Direction, Formulation, Measure, Point
from pmaxf.ipm.loop.kinks import Kinks
from pmaxf.ipm.loop.starting_point import starting_point
from pmaxf.ipm.solution import Solution
from pmaxf.model.problem import Problem
from pmaxf.model.result import Status
from pmaxf.model.run import Run
from pmaxf.model.units import Units

_MOST_CORRECTORS = 2  # Gondzio's; each costs a solve with the same factor
_LONG_ENOUGH = 0.7  # primal and dual steps longer than this need no corrector
_LEAST_LENGTHENING = 1.02  # a corrector is kept if it multiplies the product of the two step lengths by more than this
_LEAST_FRACTION, _MOST_FRACTION = 0.99, 0.9999  # of the step to the boundary; it rises as the gap closes
_FINEST_GAP = 1e-9  # a relative gap this small meets any `LoopEffort.objective_error`, which might be below rounding
_FEASIBLE_SHARE = 1e-3  # of the residual allowed: with no objective, a point this feasible ends the run at once
_PROGRESS = 0.7  # an error has made progress if it falls below this share of its earlier low
# Once μ is this share of what the gap asks for, only rounding is left, and this many idle iterations are a stall.
_SPENT_MU, _SPENT_PATIENCE = 1e-12, 4
_DIVERGED = 1e30  # in units: an x of this size will not come back


@dataclass(frozen=True)
class LoopEffort:
    """How far to go, and how carefully."""

    residual: float
    gap: float
    """The relative primal and dual residual, and the relative duality gap, at which to stop."""
    objective_error: float = np.inf
    """A further limit on the gap, in the objective's own units."""
    regularisation: float = 1e-12
    """The first ρ of `regularised`."""
    gain: float = np.inf
    """How far the objective is expected to fall from the start."""
    pivoting: bool = False
    """Whether to use the slower factorisation that pivots."""
    growth: float = np.inf
    """How many times its first size x may become. The run then ends there, which shows where it was heading."""
    patience: int = 15
    """Iterations without progress that count as a stall."""

    def error(self, measure: Measure) -> float:
        """At most 1 when the point is good enough."""
        absolute = measure.absolute_gap / self.objective_error if self.objective_error > 0 else np.inf
        gap = max(measure.gap / self.gap, min(absolute, measure.gap / _FINEST_GAP))
        errors = measure.primal / self.residual, measure.dual / self.residual, gap
        return np.inf if math.isnan(sum(errors)) else max(errors)


def interior_point(
    problem: Problem, units: Units, run: Run, effort: LoopEffort, start: np.ndarray | None = None
) -> Solution:
    """Iterate on all of a problem's rows and return the best point. `inaccurate` means a stall. Collective."""
    with Kinks(problem, units, run, effort.pivoting) as kinks:
        form = Formulation(kinks, units, effort.regularisation)
        start = None if start is None else kinks.scale(start)
        point = starting_point(kinks, units.least_cost / units.cost, start, effort.gain / units.cost)
        if point is None:
            return Solution(Status.INACCURATE, kinks.unscale(np.zeros(problem.n)))
        effort = dataclasses.replace(effort, objective_error=effort.objective_error / units.cost)
        history: list[Measure] = []
        best, least_error = point, np.inf
        has_no_cost = not (problem.c.any() or problem.q.any())  # then any point that misses nothing is optimal
        while True:
            history.append(measure := form.measure(point))
            if (error := effort.error(measure)) < least_error:
                best, least_error = point, error
            run.record(
                "iteration",
                kinks.unscale(best.x),
                objective=measure.objective * units.cost,
                primal_residual=measure.primal,
                dual_residual=measure.dual,
                gap=measure.gap,
            )
            if has_no_cost and measure.violation_cost == 0 and measure.primal <= _FEASIBLE_SHARE * effort.residual:
                return Solution(Status.OPTIMAL, kinks.unscale(point.x), *kinks.unscale_duals(0 * point.y))
            if measure.x_size > effort.growth * (1 + history[0].x_size):
                return Solution(Status.INACCURATE, kinks.unscale(point.x))
            if (status := _stop_reason(history, effort, run) or run.should_stop(problem.team)) is not None:
                break
            with run.phase("factor"):
                if not form.factor(point):
                    status = Status.INACCURATE
                    break
            with run.phase("step"):
                fraction = min(max(_LEAST_FRACTION, 1 - measure.gap), _MOST_FRACTION)
                point = form.advance(point, _step(form, point, measure.mu), fraction)
        return Solution(status, kinks.unscale(best.x), *kinks.unscale_duals(best.y))


def _step(form: Formulation, point: Point, mu: float) -> Direction:
    predictor = form.predictor(point)
    sigma = min(form.mu_after(point, predictor) / mu, 1.0) ** 3 if mu > 0 else 0.0  # Mehrotra's rule
    step = form.corrector(point, predictor, sigma * mu)
    for _ in range(_MOST_CORRECTORS):
        if min(step.primal, step.dual) > _LONG_ENOUGH:
            break
        longer = form.recentred(point, step, sigma * mu)
        if not _length(longer) > _LEAST_LENGTHENING * _length(step):
            break
        step = longer
    return step


def _length(step: Direction) -> float:
    return min(step.primal, 1) * min(step.dual, 1)


def _stop_reason(history: list[Measure], effort: LoopEffort, run: Run) -> Status | None:
    last = history[-1]
    if effort.error(last) <= 1:
        return Status.OPTIMAL
    if len(history) > run.settings.max_iterations:
        return Status.ITERATION_LIMIT
    if not math.isfinite(last.gap + last.mu + last.dual) or last.x_size > _DIVERGED:
        return Status.INACCURATE
    is_mu_spent = last.mu < _SPENT_MU * effort.gap * history[0].mu
    patience = min(effort.patience, _SPENT_PATIENCE) if is_mu_spent else effort.patience
    return Status.INACCURATE if _has_stalled(history, effort, patience) else None


def _has_stalled(history: list[Measure], effort: LoopEffort, patience: int) -> bool:
    """Whether the last `patience` iterations have brought no new low in any error that is still too large."""
    earlier, recent = history[:-patience], history[-patience:]
    if not earlier:
        return False
    for name, enough in (("residual", effort.residual), ("dual", effort.residual), ("absolute_gap", 0.0)):
        before, now = (min(getattr(measure, name) for measure in part) for part in (earlier, recent))
        if before > enough and now < _PROGRESS * before:
            return False
    return True
