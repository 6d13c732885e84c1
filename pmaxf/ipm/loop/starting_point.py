"""The interior-point method's first point: Mehrotra's least-squares start, with the soft kinks centred exactly."""

import numpy as np

from pmaxf.ipm.loop.formulation import Point
from pmaxf.ipm.loop.kinks import Kinks
from pmaxf.parallel.team import Team

_FAR = 1e3  # limits this many units away may stand in for infinity, and must not drag the start
_EQUALITY_THETA = 1e-2  # the least-squares fit weighs a kink by 1/θ, so equalities count a hundred times
_COLD_MU, _WARM_MU = 3.0, 0.3  # the first μ, as a multiple of the soft kinks' larger costs, without and with a start
_LEAST_MU = 1e-12


def starting_point(kinks: Kinks, least_cost: float, x: np.ndarray | None, gain: float) -> Point | None:
    """A well-centred point at `x`, or at the least-squares solution; None if that cannot be factored. Collective.

    `gain` is how far the objective is expected to fall from `x`, or infinity.
    """
    team, width, is_cold = kinks.team, kinks.high - kinks.low, x is None
    is_soft = np.isfinite(width)
    theta = (1 + (kinks.target / _FAR) ** 2) / np.where(is_soft, np.clip(width, 1e-6, 1e6), 1.0)
    theta[kinks.is_equality] = _EQUALITY_THETA
    needs_duals = team.any(not is_soft[: kinks.row_count].all()) or not team.any(is_soft.any())
    if (is_cold or needs_duals) and not kinks.factor(kinks.q + 1e-6 * least_cost, theta):
        return None
    x = kinks.solve(np.zeros(kinks.n), kinks.target)[0] if x is None else x
    deficit, y = kinks.target - kinks.dot(x), np.zeros(len(theta))
    mu = (_COLD_MU if is_cold else _WARM_MU) * _upper_mean(team, np.abs(deficit[is_soft]) * width[is_soft])
    mu = max(min(mu, 0.1 * gain / kinks.n), _LEAST_MU)

    # Hard inequalities get positive surpluses and duals whose products are near μ.
    hard = np.flatnonzero(~is_soft & ~kinks.is_equality)
    sign = np.where(np.isfinite(kinks.low[hard]), 1.0, -1.0)
    surplus = -sign * deficit[hard]
    if needs_duals:
        middle = np.where(is_soft, (kinks.low + kinks.high) / 2, 0.0)
        y = kinks.solve(kinks.combine(middle) - kinks.c - kinks.q * x, y)[1]
        is_near = np.abs(kinks.target[hard]) < _FAR
        shifts = _shift(team, surplus, is_near), _shift(team, sign * y[hard], is_near)
        mu, surplus = max(mu, shifts[0] * shifts[1]), surplus + shifts[0]
        dual = np.clip(sign * y[hard] + shifts[1], 0.1 * mu / surplus, 100 * mu / surplus)
    else:
        surplus = np.maximum(surplus, np.sqrt(mu))
        dual = mu / surplus
    slack, room = np.zeros((2, len(y))), np.full((2, len(y)), np.inf)
    side = (sign < 0).astype(int)
    slack[side, hard], room[side, hard], y[hard] = surplus, dual, sign * dual

    # A soft kink gets its exact central point, where violation − surplus is the deficit.
    width, is_short = width[is_soft], deficit[is_soft] > 0
    ratio = np.abs(deficit[is_soft]) * width / (2 * mu)
    nearer = width / (1 + ratio + np.sqrt(1 + ratio**2))
    rooms = np.where(is_short, [width - nearer, nearer], [nearer, width - nearer])
    room[:, is_soft], slack[:, is_soft], y[is_soft] = rooms, mu / rooms, kinks.low[is_soft] + rooms[0]
    return Point(x, y, slack, room)


def _upper_mean(team: Team, costs: np.ndarray) -> float:
    """The mean of fourth powers. With heavy tails, the plain mean leaves the costliest rows no room to move."""
    total, count = team.sum(np.array([np.square(costs) @ np.square(costs), len(costs)]))
    return float(total / max(count, 1)) ** 0.25


def _shift(team: Team, values: np.ndarray, is_near: np.ndarray) -> float:
    """Mehrotra's shift into the positive orthant."""
    total, count = team.sum(np.array([np.abs(values[is_near]).sum(), is_near.sum()]))
    return 1.5 * team.max(float(np.max(-values, initial=0.0))) + max(0.5 * total / max(count, 1), 1e-2)
