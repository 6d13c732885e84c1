"""The paper's MaxF: scale a point, centre the rows that it satisfies, add those newly satisfied, and repeat.

Each function takes a problem with explicit weights and no objective, is collective, and never loses a satisfied row.
"""

import dataclasses

import numpy as np

from pmaxf.feasibility.interior import move_inside
from pmaxf.model import optimality
from pmaxf.model.problem import Problem
from pmaxf.model.run import Run
from pmaxf.model.units import Units, natural_units
from pmaxf.model.violation import violated_rows, violated_weight

_RADIUS = 1e3  # in natural units: how far centring goes along a direction that no row limits
_FARTHEST = 1e6  # beyond this many units, relative tolerances would begin to excuse real shortfalls
_DECREMENT, _MOST_STEPS = 0.1, 60
from pmaxf.feasibility.slacks import T
_NEARLY = 10.0  # in tolerances: an LP optimum leaves its tight rows on either side
_MULTIPLES = 1024


def best_multiple(problem: Problem, x: np.ndarray) -> np.ndarray:
    """The positive multiple of x, within the bounds, that adds the most weight to the rows that x satisfies."""
    team, weight, activity = problem.team, problem.weights(1.0), problem.rows.dot(x)
    violated = violated_rows(problem, x, activity=activity)
    starts, ends = _multiples_within(activity, problem.b, problem.b_upper)
    bound_starts, bound_ends = _multiples_within(x, problem.lower, problem.upper)
    kept = ~violated & (weight > 0)
    size = np.abs(x / natural_units(problem, quick=True).column).max()
    low = team.max(max(starts[kept].max(initial=1 / _FARTHEST), bound_starts.max()))
    high = team.min(min(ends[kept].min(initial=_FARTHEST / max(size, 1 / _FARTHEST)), bound_ends.min()))
    if not low < high:
        return x
    # Weighing a fixed grid of multiples needs no sort across the ranks.
    multiples = np.geomspace(low, high, _MULTIPLES + 2)[1:-1]
    open_rows = np.flatnonzero(violated & (starts <= ends))
    gain = np.minimum(weight[open_rows], 1e100)
    changes = np.bincount(np.searchsorted(multiples, starts[open_rows]), gain, _MULTIPLES + 1)
    changes = changes - np.bincount(np.searchsorted(multiples, ends[open_rows], "right"), gain, _MULTIPLES + 1)
    gains = np.cumsum(team.sum(changes.astype(np.float64)))[:-1]
    best = multiples[gains == gains.max()]
    scaled = team.broadcast(float(best[np.abs(np.log(best)).argmin()])) * x
    is_better = gains.max() > 0 and not team.any(np.any(violated_rows(problem, scaled) & kept))
    return scaled if is_better else x


def centre_and_gain(problem: Problem, x: np.ndarray, run: Run) -> np.ndarray:
    """Centre the satisfied rows until that satisfies no more. x is within the bounds, and nearly in the hard rows.

    Where those rows leave a direction open, a pull towards zero holds x about `_RADIUS` units out, or where it was.
    """
    team, tolerance, weight = problem.team, run.settings.tolerance, problem.weights(1.0)
    units, counts = natural_units(problem, quick=True), weight > 0
    radius = team.broadcast(max(_RADIUS, float(np.linalg.norm(x / units.column))))
    is_open = np.isinf(problem.lower) | np.isinf(problem.upper)
    pull = is_open * max(problem.m, problem.n) / (radius * units.column) ** 2

    activity = problem.rows.dot(x)
    violated = violated_rows(problem, x, tolerance, activity)
    nearly = ~optimality.violated_beyond(problem, units, x, activity, _NEARLY * tolerance)
    wanted = counts & (~violated | nearly | np.isinf(weight))
    while True:
        run.record("maxf", x, objective=violated_weight(problem, violated), n_violated=team.sum(int(violated.sum())))
        satisfied = counts & ~violated
        for centred in (
            () if run.should_stop(team) else _centres(problem, units, run, x, activity, wanted, satisfied, pull)
        ):
            with run.phase("check rows"):
                new_activity = problem.rows.dot(centred)
                now_violated = violated_rows(problem, centred, tolerance, new_activity)
            if not team.any(np.any(now_violated & satisfied)):
                break
        else:
            return x
        x, activity, violated = centred, new_activity, now_violated
        if not team.any(np.any(counts & ~violated & ~wanted)):
            run.record(
                "maxf", x, objective=violated_weight(problem, violated), n_violated=team.sum(int(violated.sum()))
            )
            return x
        wanted = counts & (~violated | np.isinf(weight))


def _centres(problem, units, run, x, activity, wanted, satisfied, pull):
    """Points to try, best first: the centre of the wanted rows, then that of only those surely satisfied."""
    for chosen in (wanted, satisfied) if problem.team.any(np.any(wanted & ~satisfied)) else (wanted,):
        positions = np.flatnonzero(chosen)
        part_units = dataclasses.replace(units, row=units.row[positions])
        with run.quietly():
            with run.phase("interior"):
                barrier = move_inside(problem.subset(positions), part_units, run, x, activity[positions], pull).barrier
            if barrier is None:
                continue
            barrier.descend(T("DE", _DECREMENT), _MOST_STEPS)
        # A row such as x_j ≥ 0 that is held as an equality passes only if x_j is exactly zero.
        sizes = np.abs(barrier.x / units.column)
        for level in (1e-15, 1e-12, 0.0):
            yield np.clip(np.where(sizes > level * max(sizes.max(), 1.0), barrier.x, 0.0), problem.lower, problem.upper)


def _multiples_within(values: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each entry, the least and greatest t with lower ≤ t·value ≤ upper; crossed if there is none."""
    starts, ends = np.where(values < 0, upper, lower) / values, np.where(values < 0, lower, upper) / values
    is_zero, holds = values == 0, (lower <= 0) & (upper >= 0)
    return np.where(is_zero, np.where(holds, 0.0, np.inf), starts), np.where(
        is_zero, np.where(holds, np.inf, 0.0), ends
    )
