"""Primal feasibility: by how much an LP's answer misses a row, relative to the size of that row.

    error = (shortfall − rounding of a·x) / size,     size = unit + min(|limit| + TERMS·|a|·|x|, 10·unit)

The usual test divides by |limit| + |a|·|x|, under which a huge x or a shifted origin excuses any miss. Here both add
at most ten units to the size, and the rounding that is excused has a cap too. MaxF has another rule, in `violation`.
"""

import numpy as np

from pmaxf.model.checks.limits import ROW_ROUNDING
from pmaxf.model.checks.violation import EPSILON, shortfall
from pmaxf.model.problem import Problem
from pmaxf.model.units import Units

TERMS = 1e-4
"""The share of a sum's terms that counts in its size. In full, huge terms that cancel would excuse real errors."""
_LARGEST_LIMIT = 10.0  # in units: the most that a row's limit and terms add to its size
_MOST_ROUNDING = 1e-5  # of a row's size: no x, however large, is excused more

# A miss that is tiny beside a huge row can still matter to the user, as one second does in Unix time.
_VISIBLE_MISS = 1e-2  # in the user's own scale. A hard row that misses by more is held to more digits:
_VISIBLE_FACTOR = 1e3  # its error is multiplied by this,
_VISIBLE_ERROR = 1e-7  # but not raised above this, so that a user who loosens the tolerance is not held to them


def relative_shortfall(
    low: np.ndarray, high: np.ndarray, activity: np.ndarray, terms: np.ndarray, unit: np.ndarray
) -> np.ndarray:
    """The error of rows with these limits; negative for those that hold. `terms` is |A|·|x|."""
    below, above = low - activity, activity - high
    nearer_limit = np.where(below > above, low, high)
    size = unit + np.minimum(np.abs(nearer_limit) + TERMS * terms, _LARGEST_LIMIT * unit)

    # The cap has a part for the last digits of the activity itself, which no x can avoid.
    cap = np.minimum(_MOST_ROUNDING * size, _VISIBLE_MISS) + ROW_ROUNDING * np.minimum(np.abs(activity), terms)
    # If the error in computing a·x exceeds the cap, this is negative: the row must then hold with that much to spare.
    excused = np.minimum(ROW_ROUNDING * terms, cap - EPSILON * terms)
    return (np.maximum(below, above) - excused) / size


def worst_hard_row(block: Problem, activity: np.ndarray, errors: np.ndarray) -> float:
    """The largest of a block's `relative_shortfall`s among its hard rows, with visible misses magnified."""
    missed = np.flatnonzero(np.isinf(block.weights(np.inf)) & ~(errors <= 0))  # NaN counts as missed
    if len(missed) == 0:
        return 0.0
    errors, activity = errors[missed], activity[missed]
    is_visible = np.maximum(block.b[missed] - activity, activity - block.b_upper[missed]) > _VISIBLE_MISS
    magnified = np.minimum(_VISIBLE_FACTOR * errors, _VISIBLE_ERROR) * is_visible
    return float(np.maximum(errors, magnified).max())


def is_within_bounds(problem: Problem, x: np.ndarray) -> bool:
    """Bounds have no tolerance, since any point can be clipped to them."""
    return bool(np.all((problem.lower <= x) & (x <= problem.upper) & np.isfinite(x)))


def primal_error(problem: Problem, units: Units, x: np.ndarray, activity: np.ndarray) -> float:
    """The worst error of a hard row, for rows in memory; infinite if a bound is broken. Collective.

    This reads only the rows that are violated or nearly so, and suits a choice of starting point. An answer needs
    `Tally.primal_error`, which is stricter on huge rows and at a distant origin.
    """
    if not is_within_bounds(problem, x):
        return np.inf
    may_miss = np.isinf(problem.weights(np.inf))
    if may_miss.any():
        may_miss &= shortfall(problem, activity) > -EPSILON * np.abs(x / units.column).max() * units.row
    errors = _errors_at(np.flatnonzero(may_miss), problem, units.row, x, activity)
    return problem.team.max(float(errors.max(initial=0)))


def violated_beyond(
    problem: Problem, units: Units, x: np.ndarray, activity: np.ndarray, tolerance: float
) -> np.ndarray:
    """A mask of the rows, of a block or of this rank, whose error is above the tolerance. A result lists these."""
    missing, unit = shortfall(problem, activity), units.on(problem)
    violated = missing > 0
    close = np.flatnonzero(violated & (missing <= close_level(units, x, tolerance) * unit))
    violated[close] = _errors_at(close, problem, unit, x, activity) > tolerance
    return violated


def close_level(units: Units, x: np.ndarray, tolerance: float) -> float:
    """A row that misses by more than this many units is violated, whatever its terms.

    That is so because the terms |a|·|x| are at most the row's unit times the largest |x_j| in units.
    """
    return 2 * ((1 + _LARGEST_LIMIT) * tolerance + ROW_ROUNDING * float(np.abs(x / units.column).max()))


def _errors_at(
    positions: np.ndarray, problem: Problem, unit: np.ndarray, x: np.ndarray, activity: np.ndarray
) -> np.ndarray:
    terms = problem.rows.view(positions).dot(np.abs(x), absolute=True)
    low, high = problem.b[positions], problem.b_upper[positions]
    return relative_shortfall(low, high, activity[positions], terms, unit[positions])
