"""A rough minimum of a logarithmic barrier along a line, by safeguarded Newton steps."""

from collections.abc import Callable

import numpy as np

_MOST_STEPS = 60
_SMALL_STEP = 0.1  # a Newton step this short, beside the length and in the barrier's own norm, ends the search
_NARROW = 0.1  # so does a bracket this narrow, beside the length and its distances from the poles
_ENDLESS = 1e12  # a length that shows the barrier to fall for ever


def minimum_between(derivatives: Callable[[float], np.ndarray], low: float, high: float, length: float) -> float:
    """The barrier has poles at `low` and `high`, where those are finite. `length` is a first guess.

    `derivatives` gives the barrier's first and second derivative at a length.
    """
    low_pole, high_pole = low, high  # from here on, `low` and `high` bracket the minimum
    if not low < length < high:
        length = _well_inside(low, high)
    for _ in range(_MOST_STEPS):
        first, second = derivatives(length)
        if not first**2 > _SMALL_STEP**2 * second * (min(1.0, second * length**2) or 1.0):
            break
        low, high = (length, high) if first < 0 else (low, length)
        step, to_pole = -first / second, (high_pole if first < 0 else low_pole) - length
        guess = length + step / (1 + step / to_pole)  # shortened so that it never reaches the pole ahead
        length = guess if low < guess < high else (low + high) / 2
        if high - low < _NARROW * min(length - low_pole, high_pole - length, abs(length)) or abs(length) > _ENDLESS:
            break
    return length


def _well_inside(low: float, high: float) -> float:
    """A length between the two, positive if that is possible, and of moderate size even if an end is infinite."""
    if high <= 0:
        return max(2 * high, (low + high) / 2)
    low = max(low, 0.0)
    return min((low + high) / 2, 2 * low + 1)
