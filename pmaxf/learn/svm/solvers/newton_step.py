"""Newton's method on the rows that lie on the margin. It ends in one step the zigzag that SMO makes when C is large."""

import numpy as np
from scipy.linalg import lapack

_RIDGE = 1e-11
_MOST_BOUNDS = 200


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
    moved, is_free, direction = beta.copy(), np.ones(count, bool), lapack.dpotrs(triangle, g - g.mean())[0]
    held, normal = np.empty((min(count - 1, _MOST_BOUNDS), count)), np.ones(count)
    for done in range(len(held)):
        # K⁻¹ within the constraints so far is K⁻¹ − heldᵀ·held.
        column = lapack.dpotrs(triangle, normal)[0] - (held[:done] @ normal) @ held[:done]
        if not (size := column @ normal) > 0:
            break
        held[done] = column / np.sqrt(size)
        direction -= column * (direction @ normal / size)
        direction = is_free * (direction - direction[is_free].mean())
        bound = np.where(direction > 0, high, low)
        reach = np.divide(bound - moved, direction, out=np.full(count, np.inf), where=direction != 0)
        length = min(reach[first := reach.argmin()], 1.0)
        moved = np.clip(moved + length * direction, low, high)
        if length == 1:
            break
        moved[first], is_free[first], normal = bound[first], False, np.eye(1, count, first)[0]
        direction *= 1 - length
    change = moved - beta
    return moved if change @ (g - g.mean() - K @ change / 2) > 0 else beta
