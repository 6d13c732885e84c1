"""The logarithmic barrier of a vector between two limits: the activities of the rows, or x within its bounds."""

import numpy as np

from pmaxf.model.arrays import for_kernel
from pmaxf.parallel.compiled import at, kernel

_LEAST_SHRINK = 0.1  # one step may shrink a dual estimate at most tenfold
_LEAST_PRODUCT, _MOST_PRODUCT = 1e-6, 1e6  # how far a dual estimate may stray from the barrier's own, 1/slack


class Slacks:
    """−Σ weight·log(slack) over the finite limits. Equalities take no part. Nothing here is collective."""

    def __init__(self, values: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> None:
        self.values = values
        self._limits = for_kernel(lower), for_kernel(upper)
        self.weights = np.ones(1, np.float32)
        """One for each entry, or one for all."""
        # Each dual estimate times its slack, for the lower and the upper limits. The primal-dual Hessian that this
        # gives frees a row from its limit in a step or two, where the barrier's own Hessian only doubles the slack.
        self._products = np.ones((2, len(values)), np.float32)

    def distances(self, unit: np.ndarray) -> np.ndarray:
        """From each entry to its nearer limit, in units; infinite for an equality."""
        return _distances(self.values, *self._limits, unit)

    def raise_duals(self) -> None:
        """Make every dual estimate at least what its weight implies."""
        np.maximum(self._products, self.weights, out=self._products)

    def derivatives(self) -> tuple[np.ndarray, np.ndarray]:
        """For each entry, the barrier's downhill slope and the estimate of its curvature."""
        return _derivatives(self.values, *self._limits, self.weights, self._products)

    def interval(self, change: np.ndarray) -> tuple[float, float]:
        """The step lengths between which every slack is positive."""
        return _interval(self.values, change, *self._limits)

    def along(self, change: np.ndarray, length: float) -> tuple[float, float]:
        """The barrier's first and second derivative with respect to the step length."""
        return _along(self.values, change, length, *self._limits, self.weights)

    def advance(self, change: np.ndarray, length: float, is_newton: bool = False) -> None:
        """Take a step. Only a Newton step says how the dual estimates should change."""
        if is_newton:
            _update_products(self.values, change, length, *self._limits, self.weights, self._products)
        self.values = self.values + length * change


@kernel
def _distances(values: np.ndarray, lower: np.ndarray, upper: np.ndarray, unit: np.ndarray) -> np.ndarray:
    distances = np.empty(len(values), np.float32)
    for i in range(len(values)):
        low, high = at(lower, i), at(upper, i)
        distances[i] = min(values[i] - low, high - values[i]) / unit[i] if low < high else np.inf
    return distances


@kernel
def _derivatives(
    values: np.ndarray, lower: np.ndarray, upper: np.ndarray, weights: np.ndarray, products: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    slope, curvature = np.empty(len(values)), np.empty(len(values))
    for i in range(len(values)):
        low, high = at(lower, i), at(upper, i)
        below, above = 1 / (values[i] - low), 1 / (high - values[i])
        slope[i] = at(weights, i) * (below - above) if low < high else 0.0
        curvature[i] = products[0, i] * below**2 + products[1, i] * above**2 if low < high else 0.0
    return slope, curvature


@kernel
def _interval(values: np.ndarray, change: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> tuple[float, float]:
    shortest, longest = -np.inf, np.inf
    for i in range(len(values)):
        low, high = at(lower, i), at(upper, i)
        if low < high and change[i] != 0:
            to_low, to_high = (low - values[i]) / change[i], (high - values[i]) / change[i]
            shortest, longest = max(shortest, min(to_low, to_high)), min(longest, max(to_low, to_high))
        elif low < high and not low < values[i] < high:
            return np.inf, -np.inf
    return shortest, longest


@kernel
def _along(
    values: np.ndarray, change: np.ndarray, length: float, lower: np.ndarray, upper: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    first = second = 0.0
    for i in range(len(values)):
        low, high, value = at(lower, i), at(upper, i), values[i] + length * change[i]
        below, above = change[i] / (value - low), change[i] / (high - value)
        first += at(weights, i) * (above - below) if low < high else 0.0
        second += at(weights, i) * (above**2 + below**2) if low < high else 0.0
    return first, second


@kernel
def _update_products(
    values: np.ndarray,
    change: np.ndarray,
    length: float,
    lower: np.ndarray,
    upper: np.ndarray,
    weights: np.ndarray,
    products: np.ndarray,
) -> None:
    """Each dual takes its full Newton step, as far as the safeguards allow."""
    for side in range(2):
        limits = upper if side else lower
        for i in range(len(values)):
            product, weight = products[side, i], at(weights, i)
            growth = change[i] / (values[i] - at(limits, i))  # of the slack, relative to itself
            dual = max(weight - product * growth, _LEAST_SHRINK * min(product, weight))  # times the old slack
            products[side, i] = min(max(dual * (1 + length * growth), _LEAST_PRODUCT), _MOST_PRODUCT * weight)
