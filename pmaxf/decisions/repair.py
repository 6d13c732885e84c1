"""`repair`: the fewest rows to relax, then the least relaxation of those rows, then the best objective.

The three aims are met one after another: by MaxF, by an elastic LP in which only MaxF's rows may give way, and by an
LP over that LP's optimal face.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from pmaxf.feasibility.maxf import judged_by_bound, most_feasible
from pmaxf.feasibility.search.effort import time_share
from pmaxf.ipm.driver import optimize, units_of
from pmaxf.ipm.solution import Solution
from pmaxf.model.checks import optimality
from pmaxf.model.checks.violation import violated_rows
from pmaxf.model.decisions.repairs import only_relaxing, with_bounds_as_rows, with_hard_groups
from pmaxf.model.problem import Problem
from pmaxf.model.result import Result, Status
from pmaxf.model.run import Callback, Run, checked_start, running
from pmaxf.model.units import Units

_SEARCH_SHARE = 0.7  # of a time limit; the two LPs get the rest
_GAP_ALLOWANCE = 10.0  # in tolerances: what the limits with idle duals may add to the relaxation
_IDLE_DUAL = 1e-9  # of the largest, in natural units: what an interior-point method leaves where a zero belongs


def repair(
    problem: Problem,
    *,
    bounds: bool = False,
    hard: str | int | Iterable[str | int] = (),
    start: Any = None,
    callback: Callback | None = None,
    resume: dict[str, Any] | None = None,
    **settings: Any,
) -> Result:
    """The least change of limits that makes the problem feasible, and the best point under it. Collective.

    Rows without a weight weigh 1. Hard rows are never relaxed, nor are the groups that `hard` names. With `bounds`,
    each variable's bounds may be relaxed like a row of weight 1. `relaxations` lists the changes and `repaired` applies
    them. The other arguments are those of `maxf`.
    """
    with running(problem, "repair", callback, resume, settings) as run:
        labels = [
            str(label) for label in (hard if isinstance(hard, Iterable) and not isinstance(hard, str) else [hard])
        ]
        details = {"bounds": bool(bounds), "hard": labels}
        stated = with_hard_groups(problem, labels).as_minimisation(1.0)
        stated = with_bounds_as_rows(stated) if bounds else stated
        with time_share(run, _SEARCH_SHARE):
            fewest, lower_bound = most_feasible(stated.without_objective(1.0), run, checked_start(problem, start))
        if fewest.status == Status.INFEASIBLE:
            return _report(problem, stated, run, fewest, None, details)
        elastic = only_relaxing(stated, violated_rows(stated, fewest.x, run.settings.tolerance))
        units = units_of(elastic, run)
        with run.phase("relax"), run.quietly():
            least = optimize(elastic, run, fewest.x, units)
        if least.status == Status.OPTIMAL:
            with run.phase("objective"), run.quietly():
                least = _best_of_the_least(stated, elastic, units, run, least)
        else:  # MaxF's point is a repair too, though not the least
            least = Solution(run.should_stop() or Status.INACCURATE, fewest.x)
        return _report(problem, elastic, run, least, lower_bound, details)


def _best_of_the_least(problem: Problem, elastic: Problem, units: Units, run: Run, least: Solution) -> Solution:
    """The best objective among the optima of the elastic LP, with that LP's duals.

    By complementary slackness, those optima are the points at which every limit with a nonzero dual stays tight and
    every violated row stays violated. If the objective has no optimum there, the point stays, as `feasible`.
    """
    if not (problem.c.any() or problem.q.any()):
        return least
    assert isinstance(least.y, np.ndarray) and least.z is not None
    x, y, z, tolerance = least.x, least.y * units.row, least.z * units.column, run.settings.tolerance
    idle = _IDLE_DUAL * max(problem.team.max(float(np.abs(y).max(initial=0.0))), np.abs(z).max())
    weight = elastic.weights(np.inf)
    is_relaxed = violated_rows(problem, x, tolerance) & (weight < np.inf)
    y, z = np.where(np.abs(y) > idle, least.y, 0.0), np.where(np.abs(z) > idle, least.z, 0.0)
    (b, b_upper), (lower, upper) = _held(problem.b, problem.b_upper, y), _held(problem.lower, problem.upper, z)
    face = problem.replace(
        b=np.where(is_relaxed & (y > 0), -np.inf, b),
        b_upper=np.where(is_relaxed & (y < 0), np.inf, b_upper),
        weight=np.where(weight > 0, np.inf, 0.0),
        lower=lower,
        upper=upper,
    )
    best = optimize(face, run, x)
    if best.status == Status.OPTIMAL:
        errors = optimality.tally(elastic, units, best.x, y, z).errors(tolerance)
        if errors._replace(gap=errors.gap / _GAP_ALLOWANCE).worst <= tolerance:
            return Solution(Status.OPTIMAL, best.x, y, z)
    reason = "is unbounded" if best.status == Status.UNBOUNDED else "was not optimised"
    run.mention(f"The objective of the repaired problem {reason}.")
    return Solution(Status.FEASIBLE, x, least.y, least.z)


def _held(low: np.ndarray, high: np.ndarray, duals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The limits, closed up to the one that a nonzero dual belongs to."""
    return np.where(duals < 0, high, low), np.where(duals > 0, low, high)


def _report(
    problem: Problem, stated: Problem, run: Run, solution: Solution, lower_bound: float | None, details: dict[str, Any]
) -> Result:
    x, y, z, certificate, status = solution.x, solution.y, solution.z, solution.certificate, solution.status
    violated = violated_rows(stated, x, run.settings.tolerance)
    if status.is_answer and status != Status.INFEASIBLE:  # the LP has proved that its hard rows hold
        violated &= stated.weights(1.0) < np.inf
    weight = problem.team.sum(float(stated.weights(1.0)[violated].sum()))
    if lower_bound is not None:
        status, lower_bound = judged_by_bound(status, weight, lower_bound, run)
    own = problem.local_rows
    if details["bounds"]:  # the rows after the problem's own stand for its bounds
        is_relaxed = problem.team.concatenate(violated[own:])
        x = np.where(is_relaxed, x, np.clip(x, problem.lower, problem.upper))
        z = z if y is None else problem.team.concatenate(np.asarray(y)[own:])
    y, certificate = (None if values is None else np.asarray(values)[:own] for values in (y, certificate))
    objective = optimality.column_cost(problem, x)
    if status == Status.INFEASIBLE:
        objective = -np.inf if problem.maximize else np.inf
    fields = {"x": x, "objective": float(objective), "y": y, "z": z, "certificate": certificate}
    return run.finish(problem, "repair", status, violated[:own], lower_bound=lower_bound, details=details, **fields)
