"""Rows that the bounds alone decide: *hopeless* ones, which no x within them satisfies, and those that every x does."""

import numpy as np

from pmaxf.model.problem import Problem

# A row is decided only if it stays so when the bounds are widened by this many tolerances, or this part of their size.
_WIDENING_TOLERANCES = 10
_LEAST_WIDENING = 1e-8
_NEARLY_ALL = 0.999  # of a sum, to allow for its rounding


def decided_rows(problem: Problem, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the hopeless rows, and of those that hold everywhere within the bounds."""
    rows, is_unbounded = problem.rows, np.isinf(problem.upper - problem.lower)
    if np.all(np.isinf(problem.lower) & np.isinf(problem.upper)):
        is_empty, holds_at_zero = rows.influence == 0, (problem.b <= 0) & (problem.b_upper >= 0)
        return is_empty & ~holds_at_zero, is_empty & holds_at_zero
    least, most = _activity_range(problem, tolerance)
    never_holds = (most < problem.b) | (least > problem.b_upper)
    always_holds = (least >= problem.b) & (most <= problem.b_upper)
    if not is_unbounded.any():
        return never_holds, always_holds

    # A row with unbounded columns is hopeless only if each of them, on leaving its one bound, takes it further off.
    outward = np.isinf(problem.upper) - 1.0 * np.isinf(problem.lower)
    side, n_unbounded = np.where(least > problem.b_upper, 1.0, -1.0), rows.pattern_dot(is_unbounded)
    # Sums pick out the few likely rows. Their signs then decide, as a sum can lose a tiny entry.
    is_likely = side * rows.dot(outward) > _NEARLY_ALL * rows.dot(1.0 * is_unbounded, absolute=True)
    likely = np.flatnonzero(never_holds & is_likely)
    n_leading_off = np.zeros(len(rows))
    n_leading_off[likely] = side[likely] * (rows.view(likely).to_sparse().sign() @ outward)
    return never_holds & (n_leading_off == n_unbounded), always_holds & (n_unbounded == 0)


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
    """Safe limits on A·x within the bounds, if a column with one bound stays at it, and a free one at zero."""
    lower = np.where(np.isinf(problem.lower), np.nan_to_num(problem.upper, posinf=0.0), problem.lower)
    upper = np.where(np.isinf(problem.upper), lower, problem.upper)
    widening = max(_WIDENING_TOLERANCES * tolerance, _LEAST_WIDENING) * np.maximum(-lower, upper)
    middle = problem.rows.dot((lower + upper) / 2)
    radius = problem.rows.dot((upper - lower) / 2 + widening, absolute=True)
    return middle - radius, middle + radius
