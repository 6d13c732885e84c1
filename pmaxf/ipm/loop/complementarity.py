"""Compiled passes over the complementary pairs of the kinks.

Each kink has two pairs, held as arrays of shape (2, kinks): its surplus with y − low, and its violation with high − y.
`slack` holds the first of each pair and `room` the second. A pair that does not exist has slack 0 and room ∞,
which makes it vanish from every formula. `aim` is the product that a step should give each pair.

A step dy adds to the first room and takes from the second, so `1 - 2 * side` is the sign with which it enters.
"""

import numpy as np

from pmaxf.parallel.compiled import kernel

_LEAST_PRODUCT, _MOST_PRODUCT = 0.1, 10.0  # in μ: Gondzio's range for a pair that is well centred


@kernel
def diagonal(slack: np.ndarray, room: np.ndarray) -> np.ndarray:
    """θ of the Newton system."""
    theta = np.empty(slack.shape[1])
    for k in range(len(theta)):
        theta[k] = slack[0, k] / room[0, k] + slack[1, k] / room[1, k]
    return theta


@kernel
def right_side(deficit: np.ndarray, room: np.ndarray, aim: np.ndarray) -> np.ndarray:
    """g of the Newton system."""
    g = np.empty(len(deficit))
    for k in range(len(g)):
        g[k] = deficit[k] + aim[0, k] / room[0, k] - aim[1, k] / room[1, k]
    return g


@kernel
def slack_step(slack: np.ndarray, room: np.ndarray, aim: np.ndarray, dy: np.ndarray) -> tuple[np.ndarray, float, float]:
    """The change in the slacks, and the largest fractions of any slack and of any room that the step uses up."""
    change, primal, dual = np.empty_like(slack), 0.0, 0.0
    for side in range(2):
        for k in range(len(dy)):
            inverse = 1 / room[side, k]
            growth = (1 - 2 * side) * dy[k] * inverse
            change[side, k] = step = aim[side, k] * inverse - slack[side, k] * (1 + growth)
            if -step > primal * slack[side, k]:
                primal = -step / slack[side, k]
            if -growth > dual:
                dual = -growth
    return change, primal, dual


@kernel
def total_after(
    slack: np.ndarray, room: np.ndarray, change: np.ndarray, dy: np.ndarray, primal: float, dual: float
) -> float:
    """The sum of the products after a step of these lengths."""
    total = 0.0
    for side in range(2):
        for k in range(len(dy)):
            product = (slack[side, k] + primal * change[side, k]) * (room[side, k] + (1 - 2 * side) * dual * dy[k])
            total += product if room[side, k] < np.inf else 0.0
    return total


@kernel
def corrected_aim(change: np.ndarray, dy: np.ndarray, mu: float) -> np.ndarray:
    """Mehrotra's corrector: μ, less the predictor's second-order term."""
    aim = np.empty_like(change)
    for side in range(2):
        for k in range(len(dy)):
            aim[side, k] = mu - (1 - 2 * side) * change[side, k] * dy[k]
    return aim


@kernel
def recentred_aim(
    slack: np.ndarray,
    room: np.ndarray,
    change: np.ndarray,
    dy: np.ndarray,
    primal: float,
    dual: float,
    aim: np.ndarray,
    mu: float,
) -> np.ndarray:
    """Gondzio's corrector: move the products that a longer step would leave far from μ back towards it."""
    better = np.empty_like(aim)
    for side in range(2):
        for k in range(len(dy)):
            product = (slack[side, k] + primal * change[side, k]) * (room[side, k] + (1 - 2 * side) * dual * dy[k])
            centred = min(max(product, _LEAST_PRODUCT * mu), _MOST_PRODUCT * mu)
            correction = max(centred - product, -_MOST_PRODUCT * mu)  # a huge product must not dominate the step
            better[side, k] = aim[side, k] + (correction if room[side, k] < np.inf else 0.0)
    return better


@kernel
def advance(
    slack: np.ndarray, room: np.ndarray, change: np.ndarray, dy: np.ndarray, primal: float, dual: float
) -> None:
    for side in range(2):
        for k in range(len(dy)):
            slack[side, k] += primal * change[side, k]
            room[side, k] += (1 - 2 * side) * dual * dy[k]


@kernel
def duals(room: np.ndarray, low: np.ndarray, high: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    """y, measured from its nearer end. Adding up steps would lose a y that is tiny beside its range.

    The dual of a hard equality has no end, and is taken from `otherwise`.
    """
    y = np.empty(len(low))
    for k in range(len(y)):
        y[k] = low[k] + room[0, k] if room[0, k] < room[1, k] else high[k] - room[1, k]
        y[k] = y[k] if min(room[0, k], room[1, k]) < np.inf else otherwise[k]
    return y


@kernel
def assess(
    slack: np.ndarray,
    room: np.ndarray,
    y: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    deficit: np.ndarray,
    size: np.ndarray,
    far: float,
) -> tuple[float, ...]:
    """Four sums: the violations' cost, the same with each cut off at `far`, the duality gap, and the products.

    Then two maxima, over `size`: the violation of a hard kink, and the residual of a slack's definition.
    """
    cost = near_cost = gap = products = violation = residual = 0.0
    for k in range(len(y)):
        missed = abs(deficit[k])
        side = 1 if deficit[k] > 0 else 0  # at an optimum, this pair has no room
        if room[side, k] < np.inf:
            cost += deficit[k] * (high[k] if side else low[k])
            near_cost += min(missed, far) * abs(high[k] if side else low[k])
            gap += missed * room[side, k]
        else:  # a hard kink is violated
            gap += missed * abs(y[k])
            violation = max(violation, missed / size[k])
        for pair in range(2):
            products += slack[pair, k] * room[pair, k] if room[pair, k] < np.inf else 0.0
        residual = max(residual, abs(deficit[k] + slack[0, k] - slack[1, k]) / size[k])
    return cost, near_cost, gap, products, violation, residual
