"""Newton's method on the rows that lie on the margin. It ends in one step the zigzag that SMO makes when C is large."""

import numpy as np
from scipy.linalg import lapack

_RIDGE = 1e-11  # for each row, relative to the diagonal
_MOST_BOUNDS = 200  # that one step may meet


def newton_cost(count: int) -> float:
    """Roughly the nanoseconds that `newton_step` takes."""
    return 3e5 + 20 * count**2 + count**3 / 100


def newton_step(K: np.ndarray, beta: np.ndarray, g: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """A β with the same sum and a dual objective no lower, given the kernel matrix and the gradient of these rows.

    It heads for the optimum, and whenever a row meets a bound, holds it there and turns towards the new optimum.
    """
    count, shifted = len(beta), K.copy()
    shifted.flat[:: count + 1] *= 1 + _RIDGE * count
    triangle, is_indefinite = lapack.dpotrf(shifted.T, overwrite_a=True, clean=False)
    if is_indefinite:
        return beta
    moved, is_free = beta.copy(), np.ones(count, bool)
    direction = lapack.dpotrs(triangle, g - g.mean())[0]
    constraint = np.ones(count)  # the first keeps the sum, and each later one holds a row at its bound
    downdates = np.empty((min(count - 1, _MOST_BOUNDS), count))
    for done in range(len(downdates)):
        # Within the constraints so far, K⁻¹ becomes K⁻¹ − downdatesᵀ·downdates.
        column = lapack.dpotrs(triangle, constraint)[0] - (downdates[:done] @ constraint) @ downdates[:done]
        if not (size := column @ constraint) > 0:
            break
        downdates[done] = column / np.sqrt(size)
        direction -= column * (direction @ constraint / size)
        direction = is_free * (direction - direction[is_free].mean())  # removes what rounding has left
        bound = np.where(direction > 0, high, low)
        reach = np.divide(bound - moved, direction, out=np.full(count, np.inf), where=direction != 0)
        blocking = reach.argmin()
        length = min(reach[blocking], 1.0)
        moved = np.clip(moved + length * direction, low, high)
        if length == 1:
            break
        moved[blocking], is_free[blocking] = bound[blocking], False
        constraint = np.eye(1, count, blocking)[0]
        direction *= 1 - length
    change = moved - beta
    gain = change @ (g - g.mean() - K @ change / 2)
    return moved if gain > 0 else beta
