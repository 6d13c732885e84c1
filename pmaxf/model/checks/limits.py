"""The compiled sums over rows, or over bounds, that `optimality.Tally` adds up.

A row with limit t, activity v and dual y adds (cost of its violation) − y·(t − v) to the duality gap. That is zero
exactly when complementary slackness holds. Summing these parts, rather than subtracting the dual objective from the
primal one, keeps large constants out of the gap. A bound is treated as a hard row, and a violated hard
row counts by its magnitude, so that no part cancels another.

Rounding enters in two ways. A limit that x meets to within the rounding of a·x adds to `doubt` and not to `gap`; the
rounding error judges that, less the doubt that any x would have (`data_size`). A soft row that misses by more than
that, but only in the last digits of its limit, adds to `gap`, from which `tight_size` takes those digits off again.
"""

from typing import NamedTuple

import numpy as np

from pmaxf.model.checks.violation import EPSILON
from pmaxf.parallel.compiled import at, kernel

ROW_ROUNDING = 32 * EPSILON
"""The share of its terms |a|·|x| by which a row may miss on account of rounding."""
FAR_ROW = 1e2
"""In units. A violation counts only up to this in the objective's scale, so an outlier cannot loosen the gap's test."""
TINY_SLACK = 1e-5
"""In units, and as a share of a row's terms. If most slacks are this small, the origin is far from the problem."""
OCTAVES = 64
"""Slacks are counted by how many halvings they lie below one unit."""
_EVALUATION = EPSILON / 4 / ROW_ROUNDING  # the typical error in computing a·x, as a share of `ROW_ROUNDING`
_TOUCHING = 1e-10  # in units: a soft row this near its limit counts in `LimitSums.tight_size`
_LEAST_REAL_SLACK = 1e-6  # in the user's scale: a smaller slack may be a solver's error, and tells nothing of scale
_INACTIVE_SLACK = 1e-3  # in units: below this slack, a dual must be smaller in proportion to mark its limit inactive
_WEIGHT_ROUNDING = 1e-13  # the share by which a dual may exceed its row's weight


class LimitSums(NamedTuple):
    """Over rows, or over bounds."""

    cost: float
    """The soft rows' violations times their weights."""
    near_cost: float
    """The same, with each violation cut off at `FAR_ROW` units."""
    unit_cost: float
    """The same, with each violation taken as one unit."""
    gap: float
    """The part of the duality gap from the limits that x does not meet to within rounding."""
    doubt: float
    """The objective's uncertainty from rounding: the gap of the other limits, and the error in evaluating a·x."""
    data_size: float
    """Σ (unit + |limit|), weighted as in `doubt`. Rounding of this size comes from the data, whatever x is."""
    tight_size: float
    """Σ weight·(unit + |limit|) over the tight soft rows. Rounding of this size is left in the gap by any x."""
    misplaced: float
    """The count of duals outside their range."""


def slack_quantile(counts: np.ndarray, share: float) -> float:
    """The slack, in units, that this share of the limits exceed; 1 if there are none.

    `counts[k]` is the number of limits whose slack is tiny, and about 2⁻ᵏ units. `counts[0]` holds all the others:
    those with an ordinary slack, and those that are tight to within rounding.
    """
    return 0.5 ** int(np.searchsorted(np.cumsum(counts), share * counts.sum()))


@kernel
def violation_cost(
    count: int, values: np.ndarray, lowers: np.ndarray, uppers: np.ndarray, weights: np.ndarray
) -> float:
    cost = 0.0
    for i in range(count):
        value, weight = at(values, i), at(weights, i)
        cost += (weight if weight < np.inf else 0.0) * max(at(lowers, i) - value, value - at(uppers, i), 0.0)
    return cost


@kernel
def sum_limits(
    count: int,
    inactive_dual: float,
    slacks: np.ndarray,
    values: np.ndarray,
    terms: np.ndarray,
    units: np.ndarray,
    lowers: np.ndarray,
    uppers: np.ndarray,
    weights: np.ndarray,
    duals: np.ndarray,
) -> tuple[float, ...]:
    """The fields of `LimitSums`, for limits with these activities (`values`).

    It also adds to two histograms for `slack_quantile`. `slacks[0]` counts the inactive limits: those whose dual is
    within `inactive_dual` of zero, or of the weight if they are violated. `slacks[1]` counts all that can have a slack.
    """
    cost = near_cost = unit_cost = gap = doubt = data_size = tight_size = misplaced = 0.0
    for i in range(count):
        value, unit, weight, y = at(values, i), at(units, i), at(weights, i), at(duals, i)
        lower, upper = at(lowers, i), at(uppers, i)
        rounding = ROW_ROUNDING * at(terms, i)

        # The cost. `missing` is negative inside the limits, and `paid` is the weight of a violated soft row.
        missing = max(lower - value, value - upper)
        paid = weight if missing > 0 and weight < np.inf else 0.0
        own_cost = paid * max(missing, 0.0)
        cost += own_cost
        near_cost += min(own_cost, paid * FAR_ROW * unit)
        unit_cost += paid * unit

        # Complementary slackness, at the limit that the dual's sign points to.
        limit = lower if y > 0 or (y == 0 and lower > value) else upper
        misplaced += not abs(y) <= weight * (1 + _WEIGHT_ROUNDING) or (y != 0 and abs(limit) == np.inf)
        if y != 0 or paid > 0:
            distance = abs(limit - value)
            is_beyond = (value < limit) if y > 0 else (value > limit)
            # A violated row whose dual is its weight, to within rounding, has no gap, however far away it lies.
            unpaid = max(abs(paid - abs(y)) - ROW_ROUNDING * paid, 0.0)
            own_gap = unpaid * distance if is_beyond else own_cost + abs(y) * distance
            is_tight = distance <= rounding and missing <= rounding
            gap += 0.0 if is_tight else own_gap
            doubt += (own_gap if is_tight else 0.0) + abs(y) * rounding * _EVALUATION
            data_size += max(abs(y), paid) * (unit + abs(limit))

        # A soft row that holds by less than the error in a·x may in truth be violated, and cost its weight.
        slack = abs(missing)
        if weight < np.inf and 0 <= -missing < _EVALUATION * rounding:
            doubt += weight * (_EVALUATION * rounding - slack)
            data_size += weight * (unit + abs(value))
        if slack <= _TOUCHING * unit and weight < np.inf:
            tight_size += weight * (unit + abs(value))

        # The histograms. Only slacks that are tiny, yet more than rounding, are told apart; all others count as 1.
        is_real = slack > max(rounding, _LEAST_REAL_SLACK)
        if slack < np.inf and weight > 0 and (lower < upper or weight < np.inf or is_real):
            is_tiny = is_real and slack < TINY_SLACK * min(at(terms, i), unit)
            octave = min(int(-np.log2(slack / unit)), OCTAVES - 1) if is_tiny else 0
            most_dual = inactive_dual * min(slack / unit, _INACTIVE_SLACK) / _INACTIVE_SLACK
            is_inactive = abs(paid - abs(y)) * unit <= most_dual
            slacks[0, octave] += is_real and is_inactive and (missing < 0 or paid > 0)
            slacks[1, octave] += 1
    return cost, near_cost, unit_cost, gap, doubt, data_size, tight_size, misplaced
