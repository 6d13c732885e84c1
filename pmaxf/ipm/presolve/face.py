"""An LP whose only optimum is a vertex of another LP's optimal face.

A vertex of a presolved problem is a vertex of the original, with two exceptions. If the dual was solved, x comes from
its multipliers, which ties leave undecided. And merging x⁺ − x⁻ into a free variable drops the bounds at which a line
of optima would end. In both cases `candidates` solves this LP next, whose random cost breaks the ties.
"""

import numpy as np

from pmaxf.model.dependence import find_dependence, rows_to_sample
from pmaxf.model.problem import Problem

_TIGHT = 1e-11  # of a row's terms: x meets a limit that is this near


def face_around(problem: Problem, x: np.ndarray) -> Problem:
    """The points that meet every limit and bound that x meets, and cross no other, at a random cost. Collective."""
    activity, margin = problem.rows.dot(x), _TIGHT * problem.rows.dot(np.abs(x), absolute=True)
    b, b_upper, is_ignored = problem.b, problem.b_upper, problem.weights(np.inf) == 0
    # The nearest limit at or below each activity, and the nearest at or above it. A violated row thus stays violated.
    below = np.where(activity >= b_upper - margin, b_upper, np.where(activity >= b - margin, b, -np.inf))
    above = np.where(activity <= b + margin, b, np.where(activity <= b_upper + margin, b_upper, np.inf))
    is_at_bound = (x == problem.lower) | (x == problem.upper)

    # Each cost rises away from a bound, so that there is an optimum, and has the size of its column's entries.
    sign = np.where(np.isfinite(problem.lower), 1.0, np.where(np.isfinite(problem.upper), -1.0, 0.0))
    size = problem.column_norms / np.maximum(problem.totals.column_counts, 1)
    return problem.replace(
        b=np.where(is_ignored, -np.inf, np.minimum(below, above)),
        b_upper=np.where(is_ignored, np.inf, above),
        weight=np.inf,
        c=sign * np.where(size > 0, size, 1.0) * np.random.default_rng(0).uniform(1, 2, problem.n),
        offset=0.0,
        lower=np.where(is_at_bound, x, problem.lower),
        upper=np.where(is_at_bound, x, problem.upper),
    )


def may_hold_a_line(problem: Problem) -> bool:
    """Whether some free columns are empty or dependent in a sample of the rows. Collective."""
    is_free = np.isinf(problem.lower) & np.isinf(problem.upper)
    rows = problem.sample(rows_to_sample(problem.n))[0].rows
    dependence = find_dependence(rows, np.ones(len(rows)), is_free, np.zeros(problem.n, bool))
    has_empty = np.any(is_free & (rows.column_norms == 0))
    return bool(has_empty or (dependence is not None and np.any(dependence.strength == 0)))
