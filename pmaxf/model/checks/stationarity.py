"""Stationarity: whether the dual residual c + q∘x − Aᵀy − z is zero, in each column and in their combinations.

Testing column by column is not enough. If some columns nearly depend on each other, x can go a long way along that
combination while the rows barely change. A residual that is tiny in every column can then hide a large gain.
`optimality`, `proofs` and `centrality` all make this second test.
"""

import numpy as np

from pmaxf.model.checks.violation import EPSILON
from pmaxf.model.dependence import find_dependence, rows_to_sample
from pmaxf.model.problem import Problem
from pmaxf.model.units import Units

HIDDEN_ALLOWANCE = 100.0
"""In tolerances: the `hidden_slope` that is accepted. The directions come from a sample, and are less exact."""
_MOST_COLUMNS = 2000  # more do not enlarge the sample, since only the longest are compared
_LEAST_ENTRIES = 3  # slack and epigraph columns have fewer. Together they span everything, which would hide the rest


def column_rounding(problem: Problem) -> float:
    """The share of |A|ᵀ|y| that rounding may leave in Aᵀy. The error of a long sum grows as the root of its length."""
    return (8 + problem.m**0.5 / 2) * EPSILON


def hidden_slope(
    problem: Problem, units: Units, residual: np.ndarray, size: np.ndarray, noise: np.ndarray, is_loose: np.ndarray
) -> float:
    """The largest relative residual along a nearly dependent combination of columns. Collective.

    For each column, `size` is what its residual is judged beside, `noise` is the residual's rounding error, and
    `is_loose` says that nothing keeps its variable from moving.
    """
    if not problem.team.any(np.any(is_loose & (np.abs(residual) > noise))):
        return 0.0
    is_loose = problem.team.broadcast(is_loose)
    count = rows_to_sample(min(int(is_loose.sum()), _MOST_COLUMNS))
    sample = problem.sample(count)[0] if problem.is_streamed or problem.m > 2 * count else problem
    is_loose = is_loose & (sample.totals.column_counts >= min(_LEAST_ENTRIES, sample.m))
    dependence = find_dependence(sample.rows, units.of_any_rows(sample), is_loose, np.zeros(problem.n, bool))
    if dependence is None:
        return 0.0

    # A step along a direction changes the rows only `strength` times as much as its length suggests, so x can go
    # 1/strength times as far. Exactly dependent columns change no row, and the test of each column covers them.
    is_near = dependence.strength > 0
    directions = dependence.basis[:, dependence.columns[is_near]].T
    slopes = np.abs(directions @ residual) - abs(directions) @ noise
    return float(np.max(slopes / (dependence.strength[is_near] * (abs(directions) @ size)), initial=0.0))
