"""When a row counts as violated in MaxF. Always decided on the user's unscaled data, and from that row alone.

A row is violated if it misses a limit by more than its `allowance`. An LP's answer is judged by another rule, in
`primal.relative_shortfall`, which also uses the natural units of the whole problem.
"""

import numpy as np

from pmaxf.model.problem import Problem
from pmaxf.rows.compensated import exact_residual

EPSILON = float(np.finfo(np.float64).eps)
RELATIVE_TO_LIMIT = 1e-9  # the share of its limit by which an inequality may miss
# That part is at most this many times the tolerance, in the user's scale, so that a huge limit (a shifted origin)
# excuses no real miss.
MOST_TOLERANCES = 100.0
# An equality may miss by the tolerance times its limit and its terms, since the last digits of both b and a may be
# noise. The terms count only up to this many times the limit. Beyond that, a larger x adds only its rounding.
_MOST_TERMS = 100.0
_ROUNDINGS = 64  # in epsilons of an equality's terms, or an inequality's limit: the error of solving for x
_MOST_ROUNDING = 1e-3  # caps the allowance for rounding, as a share of max(|limit|, 1), however large x is


def shortfall(problem: Problem, activity: np.ndarray) -> np.ndarray:
    """How far each of this rank's rows lies outside its limits; negative inside them."""
    return np.maximum(problem.b - activity, activity - problem.b_upper)


def violated_rows(
    problem: Problem, x: np.ndarray, tolerance: float = 1e-8, activity: np.ndarray | None = None
) -> np.ndarray:
    """A mask of the rows of a block, or of this rank, that miss by more than their `allowance`. Collective."""
    rows = problem.rows
    activity = rows.dot(x) if activity is None else activity
    missing = shortfall(problem, activity)
    violated = ~(missing <= 0)  # NaN counts as violated
    # `influence` times `reach` bounds |a|·|x|, so only rows that are very near their limit need another look at A.
    reach = float(np.max(rows.column_norms * np.abs(x)))
    loosest = max(tolerance, RELATIVE_TO_LIMIT, max(rows.n, _ROUNDINGS) * EPSILON)
    close = np.flatnonzero(np.abs(missing, out=missing) <= 4 * loosest * reach * rows.influence)
    if len(close) == 0:
        return violated
    low, high, values = problem.b[close], problem.b_upper[close], activity[close]
    limit = np.where(low - values > values - high, low, high)  # the nearer one
    terms = rows.view(close).dot(np.abs(x), absolute=True)
    missing = np.maximum(low - values, values - high)
    allowed = allowance(np.abs(limit), terms, low == high, rows.n, tolerance)
    # Where x is so large that the allowance no longer covers the rounding of a·x, sum it exactly.
    if len(unsure := np.flatnonzero(rows.n * EPSILON * terms > allowed)):
        below = exact_residual(rows.view(close[unsure]).stored(), x, limit[unsure])
        missing[unsure] = np.maximum(below + (low - limit)[unsure], -below + (limit - high)[unsure])
    violated[close] = ~(missing <= allowed) & np.isfinite(limit)
    return violated


def allowance(limit: np.ndarray, terms: np.ndarray, is_equality: np.ndarray, n: int, tolerance: float) -> np.ndarray:
    """How far rows may miss, given |b| and |a|·|x|: a share of the limit, and rounding. Both parts are capped.

    There is no absolute floor, which would pass x = 0 whenever b is tiny.
    """
    of_equality = tolerance * (limit + np.minimum(terms, _MOST_TERMS * limit))
    of_limit = np.minimum(np.where(is_equality, of_equality, RELATIVE_TO_LIMIT * limit), MOST_TOLERANCES * tolerance)
    rounding = EPSILON * (n * terms + _ROUNDINGS * np.where(is_equality, terms, limit))
    return of_limit + np.minimum(rounding, _MOST_ROUNDING * np.maximum(limit, 1.0))


def violated_weight(problem: Problem, violated: np.ndarray) -> float:
    """MaxF's objective: infinite if a hard row is violated. Collective."""
    return problem.team.sum(float(problem.weights(1.0)[violated].sum()))
