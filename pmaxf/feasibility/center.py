"""`center`: the point that maximises the sum of the logarithms of all slacks.

The LP solver finds a feasible point, and `barrier` moves it inside and on to the centre by Newton's method. Each answer
is tested on the user's data by `checks.centrality`.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from pmaxf.feasibility.barrier.relative_interior import Inside, move_inside
from pmaxf.feasibility.barrier.streamed_centre import streamed_centre
from pmaxf.ipm import certificates
from pmaxf.ipm.conditioning import Conditioned
from pmaxf.ipm.driver import minimiser, optimize, units_of
from pmaxf.ipm.solution import Solution
from pmaxf.model.checks import centrality, limits, optimality, primal
from pmaxf.model.checks.violation import shortfall
from pmaxf.model.problem import Problem
from pmaxf.model.result import Result, Status
from pmaxf.model.run import Callback, Run, checked_start, running
from pmaxf.model.streaming.streamed import loaded_if_small
from pmaxf.model.units import Units

_SUSPECT_GROWTH = 1e3  # once x has grown this much, it is worth looking for a ray
_TINY_SHARE = 1e-3  # of the limits must be very near x to move the origin, since among many a few are by chance
_DECREMENT = 0.1  # of the tolerance: where Newton's method stops


def center(
    problem: Problem,
    *,
    start: Any = None,
    callback: Callback | None = None,
    resume: dict[str, Any] | None = None,
    **settings: Any,
) -> Result:
    """The analytic centre of all rows and bounds, within the equalities. Weights are ignored. Collective.

    The arguments are those of `solve`. Where there is no centre, the status is `infeasible`, `no_interior` or
    `unbounded`, with a certificate.
    """
    with running(problem, "center", callback, resume, settings) as run:
        region = centrality.region(loaded_if_small(problem))
        units = units_of(region, run)
        found = (_streamed if region.is_streamed else _centre)(region, units, run, checked_start(problem, start))
        with run.phase("check"):
            x, status, activity = found.x, found.status, found.activity
            tolerance = run.settings.tolerance * found.zoom

            def beyond(block: Problem) -> np.ndarray:
                values = block.rows.dot(x) if activity is None else activity
                return primal.violated_beyond(block, units, x, values, tolerance)

            violated = region.by_row(beyond, 0 if status == Status.OPTIMAL else None)
            value = centrality.log_slacks(region, x, activity) if found.objective is None else found.objective
        value = {Status.UNBOUNDED: np.inf, Status.NO_INTERIOR: -np.inf, Status.INFEASIBLE: -np.inf}.get(status, value)
        fields = {"x": x, "objective": value, "y": found.y, "z": found.z, "certificate": found.certificate}
        return run.finish(problem, "center", status, violated, **fields)


def _streamed(region: Problem, units: Units, run: Run, start: np.ndarray | None) -> Solution:
    found = streamed_centre(region, units, run, lambda rows: _centre(rows, units_of(rows, run), run, start))
    if found.status != Status.OPTIMAL:
        return found
    with run.phase("check"):
        value, error = centrality.centre_errors(region, units, found.x, None, found.y, found.z)
    status = Status.OPTIMAL if error <= run.settings.tolerance else Status.INACCURATE
    return replace(found, status=status, objective=value)


def _centre(region: Problem, units: Units, run: Run, start: np.ndarray | None) -> Solution:
    """Find a feasible point, and work from there in conditioned variables. Answers are checked on the region itself."""
    team, tolerance = region.team, run.settings.tolerance
    feasible = _feasible_point(region, units, run, start)
    if feasible.status != Status.OPTIMAL:
        return feasible
    x = feasible.x
    activity = region.rows.dot(x) if feasible.activity is None else feasible.activity
    origin = x if _has_tiny_slacks(region, units, x, activity) else None

    def enter(snaps: bool) -> tuple[Conditioned, Inside]:
        with run.phase("presolve"):
            local = Conditioned(region, units, origin, snaps)
            u = local.convert(x)
        with run.phase("interior"):
            values = activity if local.problem is region else local.problem.rows.dot(u)
            return local, move_inside(local.problem, local.units, run, u, values, np.zeros(region.n))

    # Flatness is judged with the limits that x nearly meets moved onto it, or the solver's error would pass for room.
    local, inside = enter(snaps=True)
    if inside.flatness is not None:
        flat = local.restore(Solution(Status.NO_INTERIOR, np.zeros(region.n), *inside.flatness))
        if flat.y is not None and centrality.flatness_proof(region, units, x, flat.y, flat.z).holds(tolerance):
            return Solution(Status.NO_INTERIOR, x, z=flat.z, certificate=flat.y)
    if origin is not None:  # the centre is that of the true limits, and beside tiny slacks such a move would show
        local, inside = enter(snaps=False)
    if inside.flatness is not None or (barrier := inside.barrier) is None:
        return Solution(run.should_stop() or Status.INACCURATE, x)

    def descend(farthest: float) -> Status:
        with run.restated(team, local.point):
            return barrier.descend(_DECREMENT * tolerance, run.settings.max_iterations, farthest)

    # If x runs far, or does not settle, the region may be open. If no ray shows that, it is merely large.
    status = descend(_SUSPECT_GROWTH * (1 + np.abs(barrier.x / local.units.column).max()))
    if status in (Status.UNBOUNDED, Status.INACCURATE, Status.ITERATION_LIMIT):
        with run.phase("certificate"):
            ray = certificates.descending_ray(centrality.widening(region, units), units, tolerance, minimiser(run))
        if ray is not None:
            return Solution(Status.UNBOUNDED, x, certificate=ray)
    if status == Status.UNBOUNDED:
        status = descend(np.inf)
    with run.phase("check"):
        return _checked(region, units, team.broadcast(local.point(barrier.x)), barrier.multipliers, status, tolerance)


def _has_tiny_slacks(region: Problem, units: Units, x: np.ndarray, activity: np.ndarray) -> bool:
    """Whether many limits are so near x, beside its size, that only from there can they be told from tight ones."""
    size = 1 + np.abs(x / units.column).max()

    def count_tiny(slack: np.ndarray, unit: np.ndarray) -> int:
        return int(np.count_nonzero((slack > limits.ROW_ROUNDING * unit) & (slack < limits.TINY_SLACK * size * unit)))

    of_rows = region.team.sum(count_tiny(-shortfall(region, activity), units.row))
    of_bounds = count_tiny(np.minimum(x - region.lower, region.upper - x), units.column)
    return region.team.any(of_rows + of_bounds > _TINY_SHARE * (region.m + region.n))


def _feasible_point(region: Problem, units: Units, run: Run, start: np.ndarray | None) -> Solution:
    if start is not None:
        activity = region.rows.dot(start)
        if primal.primal_error(region, units, start, activity) <= run.settings.tolerance:
            return Solution(Status.OPTIMAL, start, activity=activity)
    return optimize(region, run, start, units)


def _checked(
    region: Problem, units: Units, x: np.ndarray, multipliers: np.ndarray, status: Status, tolerance: float
) -> Solution:
    """The solution at x, with the duals that its slacks imply. `multipliers` are those of the equalities."""
    activity, y = region.rows.dot(x), np.zeros(len(region.rows))
    y[region.b == region.b_upper] = multipliers
    y = centrality.barrier_duals(activity, region.b, region.b_upper, y)
    balance = -region.rows.combine(y) if np.any(region.lower == region.upper) else None
    z = centrality.barrier_duals(x, region.lower, region.upper, balance)
    if status in (Status.OPTIMAL, Status.INACCURATE):
        error = centrality.centre_errors(region, units, x, activity, y, z)[1]
        if region.team.any(np.any(region.b == region.b_upper)):  # a finite barrier shows that the inequalities hold
            error = max(error, optimality.tally(region, units, x, activity=activity).primal_error)
        status = Status.OPTIMAL if error <= tolerance else Status.INACCURATE
    return Solution(status, x, y, z, activity=activity)
