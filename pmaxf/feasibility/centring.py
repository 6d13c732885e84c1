"""`method="paper"`: scale a point, centre the rows that it satisfies, add those newly satisfied, and repeat.

This is the MaxF heuristic as Porollo, Adamczak, Wagner and Meller use it; theirs is "the paper" in this package.
Each function takes a problem with explicit weights and no objective, is collective, and never loses a satisfied row.
"""

import dataclasses

import numpy as np

from pmaxf.feasibility.barrier.relative_interior import move_inside
from pmaxf.model.checks import primal
from pmaxf.model.checks.violation import violated_rows, violated_weight
from pmaxf.model.problem import Problem
from pmaxf.model.run import Run
from pmaxf.model.units import natural_units

_RADIUS = 1e3  # in natural units: how far centring goes along a direction that no row limits
_FARTHEST = 1e6  # beyond this many units, relative tolerances would begin to excuse real shortfalls
_DECREMENT, _MOST_STEPS = 0.1, 60  # of Newton's method; a rough centre gains the same rows as an exact one
_NEARLY = 10.0  # in tolerances: an LP optimum may miss its tight rows by this much, and they are centred too
_RESIDUE = 1e-15  # of the largest variable: what rounding leaves of a zero
_MULTIPLES = 1024  # of x, that `best_multiple` compares
_HARD_WEIGHT = 1e100  # stands for infinity in sums that also subtract


def best_multiple(problem: Problem, x: np.ndarray, tolerance: float) -> np.ndarray:
    """The positive multiple of x, within the bounds, that adds the most weight to the rows that x satisfies."""
    team, weight, activity = problem.team, problem.weights(1.0), problem.rows.dot(x)
    violated = violated_rows(problem, x, tolerance, activity)

    # The range of multiples that lose no row and keep the bounds.
    starts, ends = _multiples_within(activity, problem.b, problem.b_upper)
    bound_starts, bound_ends = _multiples_within(x, problem.lower, problem.upper)
    kept = ~violated & (weight > 0)
    size = np.abs(x / natural_units(problem).column).max()
    low = team.max(max(starts[kept].max(initial=1 / _FARTHEST), bound_starts.max()))
    high = team.min(min(ends[kept].min(initial=_FARTHEST / max(size, 1 / _FARTHEST)), bound_ends.min()))
    if not low < high:
        return x

    # Each violated row adds its weight over its own range. On a fixed grid, that needs no sort across the ranks.
    multiples = np.geomspace(low, high, _MULTIPLES + 2)[1:-1]
    open_rows = np.flatnonzero(violated & (starts <= ends))
    gain = np.minimum(weight[open_rows], _HARD_WEIGHT)
    changes = np.bincount(np.searchsorted(multiples, starts[open_rows]), gain, _MULTIPLES + 1)
    changes = changes - np.bincount(np.searchsorted(multiples, ends[open_rows], "right"), gain, _MULTIPLES + 1)
    gains = np.cumsum(team.sum(changes.astype(np.float64)))[:-1]
    best = multiples[gains == gains.max()]
    scaled = team.broadcast(float(best[np.abs(np.log(best)).argmin()])) * x  # of equals, the nearest to 1
    is_better = gains.max() > 0 and not team.any(np.any(violated_rows(problem, scaled, tolerance) & kept))
    return scaled if is_better else x


def centre_and_gain(problem: Problem, x: np.ndarray, run: Run) -> np.ndarray:
    """Centre the satisfied rows until that satisfies no more. x is within the bounds, and nearly in the hard rows.

    Where those rows leave a direction open, a proximal term holds x about `_RADIUS` units out, or where it was.
    """
    team, weight = problem.team, problem.weights(1.0)
    has_weight, is_hard = weight > 0, np.isinf(weight)
    centring = _Centring(problem, run, x)
    is_far = primal.violated_beyond(problem, centring.units, x, centring.activity, _NEARLY * run.settings.tolerance)
    wanted = has_weight & (~centring.violated | ~is_far | is_hard)
    while not run.should_stop(team):
        satisfied = has_weight & ~centring.violated
        has_moved = centring.move(wanted)
        if not has_moved and team.any(np.any(wanted & ~satisfied)):  # the rows that nearly hold may be in conflict
            has_moved = centring.move(satisfied)
        gained = has_weight & ~centring.violated & ~wanted
        if not (has_moved and team.any(gained.any())):
            break
        wanted = has_weight & (~centring.violated | is_hard)
    return centring.x


class _Centring:
    """A point that only ever moves to one that keeps all its rows."""

    def __init__(self, problem: Problem, run: Run, x: np.ndarray) -> None:
        self._problem, self._run, self.units = problem, run, natural_units(problem)
        radius = problem.team.broadcast(max(_RADIUS, float(np.linalg.norm(x / self.units.column))))
        is_open = np.isinf(problem.lower) | np.isinf(problem.upper)
        self._proximal = is_open * max(problem.m, problem.n) / (radius * self.units.column) ** 2
        self.violated = np.ones(len(problem.rows), bool)
        self._accept(x)

    def move(self, chosen: np.ndarray) -> bool:
        """Go to the centre of the chosen rows, if it can be found and loses nothing."""
        problem, run, positions = self._problem, self._run, np.flatnonzero(chosen)
        part, units = problem.subset(positions), dataclasses.replace(self.units, row=self.units.row[positions])
        with run.quietly():
            with run.phase("interior"):
                barrier = move_inside(part, units, run, self.x, self.activity[positions], self._proximal).barrier
            if barrier is None:
                return False
            barrier.descend(_DECREMENT, _MOST_STEPS)
        # A row such as x_j ≥ 0 that is held as an equality passes only if x_j is exactly zero.
        sizes = np.abs(barrier.x / units.column)
        with_zeros = np.where(sizes > _RESIDUE * max(sizes.max(), 1.0), barrier.x, 0.0)
        return any(self._accept(np.clip(x, problem.lower, problem.upper)) for x in (with_zeros, barrier.x))

    def _accept(self, x: np.ndarray) -> bool:
        problem, run = self._problem, self._run
        with run.phase("check rows"):
            activity = problem.rows.dot(x)
            violated = violated_rows(problem, x, run.settings.tolerance, activity)
        is_lost = violated & ~self.violated & (problem.weights(1.0) > 0)
        if problem.team.any(is_lost.any() or not np.isfinite(x).all()):
            return False
        self.x, self.activity, self.violated = x, activity, violated
        count = problem.team.sum(int(violated.sum()))
        run.record("maxf", x, objective=violated_weight(problem, violated), n_violated=count)
        return True


def _multiples_within(values: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each entry, the least and greatest t with lower ≤ t·value ≤ upper; crossed if there is none."""
    starts, ends = np.where(values < 0, upper, lower) / values, np.where(values < 0, lower, upper) / values
    is_zero, holds = values == 0, (lower <= 0) & (upper >= 0)
    starts[is_zero], ends[is_zero] = np.where(holds[is_zero], 0.0, np.inf), np.where(holds[is_zero], np.inf, 0.0)
    return starts, ends
