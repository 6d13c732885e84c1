"""Rows that the bounds alone decide: *hopeless* ones, which no x within them satisfies, and those that every x does."""

import numpy as np

from pmaxf.model.problem import Problem

# A row is decided only if it stays so when the bounds are widened by this many tolerances, or this part of their size.
_WIDENING_TOLERANCES = 10
_LEAST_WIDENING = 1e-8


def decided_rows(problem: Problem, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the hopeless rows, and of those that hold everywhere within the bounds."""
    least, most = _activity_range(problem, tolerance)
    never_holds = (most < problem.b) | (least > problem.b_upper)
    always_holds = (least >= problem.b) & (most <= problem.b_upper)
    return never_holds, always_holds


def hopeless_rows(problem: Problem, tolerance: float) -> np.ndarray:
    return decided_rows(problem, tolerance)[0]


def hopeless_weight(problem: Problem, tolerance: float) -> float:
    """The weight of the soft rows that cannot hold even alone, in one pass. Collective."""
    total = 0.0
    for block in problem.blocks():
        weight = block.weights(1.0)[hopeless_rows(block, tolerance)]
        total += float(weight[weight < np.inf].sum())
    return problem.team.sum(total)


def _activity_range(problem: Problem, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """Safe limits on A·x within the bounds. They are infinite for a row with an entry in an unbounded column."""
    rows = problem.rows
    is_unbounded = np.isinf(problem.lower) | np.isinf(problem.upper)
    if is_unbounded.all():
        radius = np.where(rows.influence == 0, 0.0, np.inf)
        return -radius, radius
    lower = np.where(is_unbounded, 0.0, problem.lower)
    upper = np.where(is_unbounded, 0.0, problem.upper)
    widening = max(_WIDENING_TOLERANCES * tolerance, _LEAST_WIDENING) * np.maximum(-lower, upper)
    middle = rows.dot((lower + upper) / 2)
    radius = rows.dot((upper - lower) / 2 + widening, absolute=True)
    if is_unbounded.any():
        radius[rows.pattern_dot(is_unbounded) > 0] = np.inf
    return middle - radius, middle + radius
