"""The interior-point method's first point: Mehrotra's (1992) least-squares start, with the soft kinks centred exactly.

x is the caller's, or else a weighted least-squares fit to the targets. A hard inequality then needs a positive surplus
and dual, which Mehrotra's shifts give it. A soft kink has a central point for any x and μ, in closed form.
"""

import numpy as np

from pmaxf.ipm.loop.formulation import Point
from pmaxf.ipm.loop.kinks import Kinks
from pmaxf.parallel.team import Team

# The least-squares fit, which weighs a kink by 1/θ.
_FAR = 1e3  # limits this many units away may stand in for infinity, and must not drag the start
_EQUALITY_THETA = 1e-2  # so a hard equality counts a hundred times
_WEIGHT_RANGE = 1e-6, 1e6  # a soft kink counts by its weight, within these, which keep the fit well conditioned
_RIDGE = 1e-6  # of the least cost: it fixes the variables that no kink does

# The first μ.
_COLD_MU, _WARM_MU = 3.0, 0.3  # as a multiple of the soft kinks' larger costs, without and with a start
_SHARE_OF_GAIN = 0.1  # n·μ, which is about the first duality gap, need be only this share of the expected gain
_LEAST_MU = 1e-12

# Mehrotra's shift is the first of these times the most negative value, plus the second times the mean size.
_PAST_ZERO, _OF_MEAN, _LEAST_SHIFT = 1.5, 0.5, 1e-2
# A caller's start must move at least as far as it misses the equalities. With little more surplus than that, as at a
# vertex, its steps would jam.
_ROOM_TO_MOVE = 3.0
_PRODUCT_RANGE = 0.1, 100.0  # in μ: how far a hard kink's first product may be from the centre


def starting_point(kinks: Kinks, least_cost: float, start: np.ndarray | None, gain: float) -> Point | None:
    """A well-centred point at `start`, or at the least-squares fit; None if that cannot be factored. Collective.

    `gain` is how far the objective is expected to fall from `start`, or infinity.
    """
    team, width = kinks.team, kinks.high - kinks.low
    is_soft = np.isfinite(width)
    # Where all rows are soft, their duals follow from x, and the few bounds are simply centred.
    fits_duals = team.any(not is_soft[: kinks.row_count].all()) or not team.any(is_soft.any())
    if (start is None or fits_duals) and not _factor_least_squares(kinks, least_cost):
        return None
    x = kinks.solve(np.zeros(kinks.n), kinks.target)[0] if start is None else start
    deficit = kinks.target - kinks.dot(x)
    mu = (_COLD_MU if start is None else _WARM_MU) * _upper_mean(team, np.abs(deficit[is_soft]) * width[is_soft])
    mu = max(min(mu, _SHARE_OF_GAIN * gain / kinks.n), _LEAST_MU)

    hard = np.flatnonzero(~is_soft & ~kinks.is_equality)
    sign = np.where(np.isfinite(kinks.low[hard]), 1.0, -1.0)  # of the dual: positive at a lower limit
    surplus, y = -sign * deficit[hard], np.zeros(len(deficit))
    if fits_duals:
        middle = np.where(is_soft, (kinks.low + kinks.high) / 2, 0.0)
        y = kinks.solve(kinks.combine(middle) - kinks.c - kinks.q * x, y)[1]
        is_near = np.abs(kinks.target[hard]) < _FAR
        primal_shift, dual_shift = _shift(team, surplus, is_near), _shift(team, sign * y[hard], is_near)
        if start is not None:
            worst_miss = team.max(float(np.abs(deficit[kinks.is_equality]).max(initial=0.0)))
            primal_shift = max(primal_shift, _ROOM_TO_MOVE * worst_miss)
        mu = max(mu, primal_shift * dual_shift)
        surplus = surplus + primal_shift
        dual = np.clip(sign * y[hard] + dual_shift, *(share * mu / surplus for share in _PRODUCT_RANGE))
    else:
        surplus = np.maximum(surplus, np.sqrt(mu))
        dual = mu / surplus

    slack, room = np.zeros((2, len(y))), np.full((2, len(y)), np.inf)
    pair = (sign < 0).astype(int)
    slack[pair, hard] = surplus
    room[pair, hard] = dual
    y[hard] = sign * dual
    room[:, is_soft] = central_rooms = _central_rooms(deficit[is_soft], width[is_soft], mu)
    slack[:, is_soft] = mu / central_rooms
    y[is_soft] = kinks.low[is_soft] + central_rooms[0]
    return Point(x, y, slack, room)


def _factor_least_squares(kinks: Kinks, least_cost: float) -> bool:
    width = kinks.high - kinks.low
    theta = (1 + (kinks.target / _FAR) ** 2) / np.where(np.isfinite(width), np.clip(width, *_WEIGHT_RANGE), 1.0)
    theta[kinks.is_equality] = _EQUALITY_THETA
    return kinks.factor(kinks.q + _RIDGE * least_cost, theta)


def _central_rooms(deficit: np.ndarray, width: np.ndarray, mu: float) -> np.ndarray:
    """The two rooms of soft kinks that add up to `width`, and whose slacks μ/room differ by the deficit."""
    ratio = np.abs(deficit) * width / (2 * mu)
    smaller = width / (1 + ratio + np.sqrt(1 + ratio**2))  # the root of a quadratic, in the form that does not cancel
    return np.where(deficit > 0, [width - smaller, smaller], [smaller, width - smaller])


def _upper_mean(team: Team, costs: np.ndarray) -> float:
    """The root of the mean fourth power. With heavy tails, the plain mean leaves the costliest rows no room to move."""
    total, count = team.sum(np.array([np.square(costs) @ np.square(costs), len(costs)]))
    return float(total / max(count, 1)) ** 0.25


def _shift(team: Team, values: np.ndarray, is_near: np.ndarray) -> float:
    """What to add to the values so that all are safely positive. Only the near kinks count in the mean."""
    total, count = team.sum(np.array([np.abs(values[is_near]).sum(), is_near.sum()]))
    most_negative = team.max(float(np.max(-values, initial=0.0)))
    return _PAST_ZERO * most_negative + max(_OF_MEAN * total / max(count, 1), _LEAST_SHIFT)
