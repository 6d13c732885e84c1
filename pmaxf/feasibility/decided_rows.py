"""What the bounds alone decide about each row."""

import numpy as np

from pmaxf.model.problem import Problem


def _activity_range(problem: Problem, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """Safe limits on A·x within the bounds. They are infinite for a row in an unbounded column."""
    rows, is_open = problem.rows, np.isinf(problem.lower) | np.isinf(problem.upper)
    if is_open.all():
        radius = np.where(rows.influence == 0, 0.0, np.inf)
        return -radius, radius
    low, high = np.where(is_open, 0.0, problem.lower), np.where(is_open, 0.0, problem.upper)
    doubt = max(10 * tolerance, 1e-8) * np.maximum(-low, high)
    middle, radius = rows.dot((low + high) / 2), rows.dot((high - low) / 2 + doubt, absolute=True)
    if is_open.any():
        radius[rows.pattern_dot(is_open) > 0] = np.inf
    return middle - radius, middle + radius


def decided_rows(problem: Problem, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the rows that no x within the bounds satisfies, and of those that every one does."""
    least, most = _activity_range(problem, tolerance)
    return (most < problem.b) | (least > problem.b_upper), (least >= problem.b) & (most <= problem.b_upper)


def hopeless_rows(problem: Problem, tolerance: float) -> np.ndarray:
    return decided_rows(problem, tolerance)[0]


def hopeless_weight(problem: Problem, tolerance: float) -> float:
    """The weight of the soft rows that cannot hold even alone, in one pass. Collective."""
    total = 0.0
    for block in problem.blocks():
        weight = block.weights(1.0)[hopeless_rows(block, tolerance)]
        total += float(weight[weight < np.inf].sum())
    return problem.team.sum(total)
