"""Exact medians and quantiles of values that are spread over the ranks. Everything here is collective.

No value leaves its rank. The answer is found by bisection on its 64 bits, with one small sum over the ranks for each.
"""

import numpy as np

from pmaxf.parallel.team import Team

_SIGN_BIT = np.uint64(1 << 63)
_ROUNDING = 1e-12  # of a sum of weights, relative to their total


def nth_smallest(values: np.ndarray, places: np.ndarray, team: Team) -> np.ndarray:
    """The values, floats or uint64, that would stand at `places`, counted from 0, if all ranks' were sorted."""
    if team.size == 1:
        return np.sort(values)[places]
    return _first_past(np.sort(values), np.arange(len(values) + 1), places, team)


def quantiles(values: np.ndarray, shares: np.ndarray, team: Team) -> np.ndarray:
    """As `np.quantile` with method="nearest"."""
    return nth_smallest(values, np.rint(shares * (team.sum(len(values)) - 1)).astype(np.intp), team)


def median(values: np.ndarray, team: Team) -> float:
    count = team.sum(len(values))
    return float(nth_smallest(values, np.array([(count - 1) // 2, count // 2]), team).mean())


def weighted_median(values: np.ndarray, weight: np.ndarray, team: Team) -> float:
    """Where exactly half of the weight lies on each side of a gap between two values, it is the middle of the gap."""
    if team.all((weight == 1).all()):  # sorting values alone is several times quicker
        return median(values, team)
    order = np.argsort(values)
    weight_before = np.append(0.0, weight[order].cumsum())
    half = team.sum(float(weight_before[-1])) / 2
    return float(_first_past(values[order], weight_before, half * (1 + _ROUNDING * np.array([-1, 1])), team).mean())


def _first_past(ordered: np.ndarray, weight_before: np.ndarray, levels: np.ndarray, team: Team) -> np.ndarray:
    """For each level, the least value at which the weight of all ranks' values up to it exceeds that level.

    `weight_before[i]` is the weight of `ordered[:i]`.
    """
    is_float = ordered.dtype.kind == "f"
    keys = _keys_of(ordered) if is_float else ordered
    found = np.zeros(len(levels), np.uint64)
    for bit in reversed(range(64)):
        trial = found | np.uint64(1 << bit)
        weight_below = team.sum(weight_before[keys.searchsorted(trial)])
        found = np.where(weight_below <= levels, trial, found)
    return _floats_of(found) if is_float else found


def _keys_of(floats: np.ndarray) -> np.ndarray:
    """Integers in the same order as the floats: negative ones have all their bits flipped, and the others the sign."""
    bits = np.add(floats, 0.0, dtype=np.float64).view(np.uint64)  # adding zero turns −0.0 into 0.0
    return np.where(bits >= _SIGN_BIT, ~bits, bits | _SIGN_BIT)


def _floats_of(keys: np.ndarray) -> np.ndarray:
    return np.where(keys >= _SIGN_BIT, keys ^ _SIGN_BIT, ~keys).view(np.float64)
