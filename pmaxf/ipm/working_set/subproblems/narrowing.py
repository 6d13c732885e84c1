"""Solve a subproblem exactly from a rough point, by Portnoy and Koenker's preprocessing.

The interior-point method runs on the nearest rows, and the others enter by their tangents at the rough point. If none
of those others changes sides, the answer is that of the whole subproblem.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pmaxf.ipm.solution import Solution
from pmaxf.ipm.working_set.passes.influence import lewis_scale, scaled_norms
from pmaxf.ipm.working_set.soft_rows import dual_range
from pmaxf.model.checks.violation import shortfall
from pmaxf.model.problem import Problem
from pmaxf.model.result import Status
from pmaxf.rows.sampling import Distribution

_NEAR_PER_COLUMN, _FEWEST_NEAR = 7, 200  # enough for the n/2 rows that change sides after smoothing
# A column is loose unless its near rows can balance its cost with some of them to spare. These pairs are tried in turn:
# the rows to spare, and how many near rows each column gets that is still loose.
_FOR_LOOSE_COLUMNS = ((3, 20), (0, 60), (0, 200), (0, 600))
_LEAST_REDUCTION = 1.5  # of the rows, for smoothing and narrowing to be quicker than iterating on them all
_MOST_TRIES = 3


def pays(problem: Problem) -> bool:
    return problem.m > _LEAST_REDUCTION * _near_count(problem)


def solve_near(problem: Problem, x: np.ndarray, iterate: Callable[[Problem], Solution]) -> Solution | None:
    """The optimum of a problem that has only soft rows, or None. Collective.

    `iterate` solves the problem of the near rows. Others that it moves across a limit join them, for another try.
    """
    team, rows, weight = problem.team, problem.rows, problem.weights(np.inf)
    activity = rows.dot(x)
    missing, sides = shortfall(problem, activity), _sides(problem, activity)
    is_near = _near_rows(problem, x, np.abs(missing), sides * weight)
    for _ in range(_MOST_TRIES):
        y = np.where(is_near, 0.0, sides * weight)
        tangents = rows.combine(y)
        offset = team.broadcast(problem.offset + tangents @ x) + team.sum(float(np.abs(y) @ np.maximum(missing, 0.0)))
        near = problem.with_row_data([problem.row_data(np.flatnonzero(is_near))])
        found = iterate(near.replace(c=problem.c - tangents, offset=offset))
        has_crossed = ~is_near & (_sides(problem, rows.dot(found.x)) != sides)
        crossed = team.sum(int(has_crossed.sum()))
        if found.status == Status.OPTIMAL and found.y is not None and not crossed:
            y[is_near] = found.y
            return replace(found, y=y, activity=None)
        if not 0 < crossed <= _near_count(problem):
            break
        is_near = is_near | has_crossed
    return None


def _near_rows(problem: Problem, x: np.ndarray, distance: np.ndarray, duals: np.ndarray) -> np.ndarray:
    """A mask of the rows nearest to their limits, and of the nearest in each column that those would leave loose."""

    def nearest(column_scale: np.ndarray, count: int) -> np.ndarray:
        size = scaled_norms(problem.rows, column_scale)
        in_sizes = np.divide(distance, size, out=np.full(len(size), np.inf), where=size > 0)
        return in_sizes < Distribution(problem.team, in_sizes).cutoff(count)

    is_near = nearest(problem.totals.balancing_scale, _near_count(problem))
    for spare, per_column in _FOR_LOOSE_COLUMNS:
        is_loose = _loose_columns(problem, x, is_near, duals, spare)
        if not is_loose.any():
            break
        is_near |= nearest(lewis_scale(problem.totals) * is_loose, per_column * int(is_loose.sum()))
    return is_near


def _loose_columns(problem: Problem, x: np.ndarray, is_near: np.ndarray, duals: np.ndarray, spare: int) -> np.ndarray:
    """The columns along which the problem of the near rows is unbounded, or nearly so.

    At an optimum c + q∘x = Aᵀy. The far rows' duals are fixed, so in each column the near rows must make up the rest,
    within their ranges. A rare column has too few near rows for that, and so in effect has one with heavy tails.
    """
    rows, (low, high) = problem.rows, dual_range(problem)
    middle, half_range = np.where(is_near, (low + high) / 2, duals), is_near * (high - low) / 2
    needed = np.abs(problem.c + problem.q * x - rows.combine(middle))
    available = rows.combine(half_range, absolute=True)
    of_one_row = np.divide(rows.square_combine(half_range**2), available, out=0 * available, where=available > 0)
    return problem.team.broadcast((available <= needed + spare * of_one_row) & (problem.column_norms > 0))


def _sides(problem: Problem, activity: np.ndarray) -> np.ndarray:
    """1 for rows below their lower limit, −1 for those above their upper one, and 0 for the rest."""
    return (activity < problem.b).astype(np.float64) - (activity > problem.b_upper)


def _near_count(problem: Problem) -> int:
    return _NEAR_PER_COLUMN * problem.n + _FEWEST_NEAR
