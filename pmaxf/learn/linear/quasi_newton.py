"""Preconditioned L-BFGS (Nocedal and Wright, algorithm 7.4) over ranks, for the smooth losses in `smoothed`.

SciPy's takes no preconditioner, and would let each rank decide alone when to stop.
"""

import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pmaxf.model.result import Status
from pmaxf.parallel.team import Team

Map = Callable[[np.ndarray], np.ndarray]

_MEMORY = 12  # steps that are remembered
_MOST_STEPS = 200
_ARMIJO = 1e-4  # the share of the promised decrease that a step must give
_SHORTEST_STEP = 1e-9


class Minimum(NamedTuple):
    x: np.ndarray
    status: Status
    value: float = np.nan


def minimise(
    cost: Callable[[np.ndarray], tuple[float, np.ndarray]],
    preconditioner: Callable[[np.ndarray, int], Map | None],
    x: np.ndarray,
    tolerance: float,
    team: Team,
    deadline: float = np.inf,
) -> Minimum:
    """Descend until a step promises less than `tolerance` of the value, which is positive. Collective.

    `cost` gives the value and gradient, and `preconditioner(x, steps taken)` a rough inverse of the Hessian, or None
    to keep the last one. Both are collective.
    """
    value, gradient = cost(x)
    history: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_MEMORY)
    inverse: Map = np.copy
    for steps_taken in range(_MOST_STEPS):
        inverse = preconditioner(x, steps_taken) or inverse
        step = -_inverse_hessian_times(gradient, inverse, history)
        # The root's figures decide, since rounding and clocks differ between ranks.
        step, slope, is_late = team.broadcast((step, float(step @ gradient), time.perf_counter() > deadline))
        if is_late:
            return Minimum(x, Status.TIME_LIMIT, value)
        if -slope <= tolerance * value:
            return Minimum(x, Status.OPTIMAL, value)
        length = 1.0
        while True:
            new_value, new_gradient = cost(x + length * step)
            if team.all(new_value <= value + _ARMIJO * length * slope):
                break
            length /= 3
            if length < _SHORTEST_STEP:  # only rounding is left
                return Minimum(x, Status.OPTIMAL, value)
        change = new_gradient - gradient
        if step @ change > 0:  # the loss need not be convex
            history.append((length * step, change))
        x = x + length * step
        value, gradient = team.broadcast(new_value), new_gradient
    return Minimum(x, Status.ITERATION_LIMIT, value)


def _inverse_hessian_times(
    vector: np.ndarray, inverse: Map, history: deque[tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """The two-loop recursion, over the latest steps and the changes that they made in the gradient."""
    shares = []
    for step, change in reversed(history):
        shares.append((step @ vector) / (step @ change))
        vector = vector - shares[-1] * change
    vector = inverse(vector)
    if history:
        step, change = history[-1]
        vector *= (step @ change) / (change @ inverse(change))
    for (step, change), share in zip(history, reversed(shares), strict=True):
        vector += (share - (change @ vector) / (step @ change)) * step
    return vector
