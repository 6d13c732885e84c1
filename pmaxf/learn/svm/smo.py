"""Sequential minimal optimisation (SMO) of a dual on a few thousand rows, and the kernel values that it needs.

The dual is that of `two_class`. Its gradient is g = y − Kβ, and at the optimum no β that can rise has a larger g than
one that can fall. The violation is how far that is from holding. Each step raises one β and lowers another by as much,
choosing the pair by the second-order rule of Fan, Chen and Lin (2005). All of this is compiled.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from pmaxf.parallel.compiled import OPTIONS, kernel

GAUSSIAN = -1  # in place of a polynomial's degree
UNBOUNDED = -1
ROUNDING = 1e-11
"""Gradients that differ by less than this share of their size cannot be told apart."""

MOST_ROWS = 1 << 14
"""A row's position must fit in the low bits of a `_key`."""
_NO_KEY = -(1 << 63)
_FEW_ROWS = 100  # these are solved whole, and past the tolerance while that costs next to nothing
_FREE_WORK = 20_000  # steps × rows that cost less than a call from Python
_MOST_UNDECIDED = 0.7  # the share of the rows up to which copying out the undecided ones pays
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))


class KernelRows(NamedTuple):
    """A square kernel matrix whose rows are computed when they are first used."""

    values: np.ndarray
    slots: np.ndarray
    """Where each row is in `values`, or -1. The last entry counts the rows held."""
    diagonal: np.ndarray
    features: np.ndarray
    """The points, one in each column."""
    squares: np.ndarray
    formula: tuple[int, float, float]
    """As `apply_formula` takes it."""


def all_rows_of(values: np.ndarray) -> KernelRows:
    """A matrix that is already computed."""
    slots = np.arange(len(values) + 1)
    return KernelRows(values, slots, values.diagonal().copy(), np.empty((0, 0)), np.empty(0), (0, 0.0, 0.0))


@kernel
def apply_formula(dots: np.ndarray, left: np.ndarray, right: np.ndarray, formula: tuple[int, float, float]) -> None:
    """Turn dot products into Gaussian or polynomial kernel values, given the rows' and columns' squared norms."""
    degree, gamma, coef0 = formula
    for i in range(len(dots)):
        row = dots[i]
        if degree == GAUSSIAN:
            # exp(256t) from the series of exp(t), good to 1e-13: a call to libm would not vectorise.
            own = left[i]
            for j in range(len(row)):
                t, value = gamma / 256 * (2 * row[j] - own - right[j]), 0.0
                for coefficient in _EXP_SERIES:
                    value = value * t + coefficient
                value = 0.0 if t < -0.5 else value  # under 1e-55; subnormal numbers would be slow
                for _ in range(8):
                    value *= value
                row[j] = value
        elif degree < 8:  # by squaring, which vectorises
            for j in range(len(row)):
                base = gamma * row[j] + coef0
                square = base * base
                low = (base if degree & 1 else 1.0) * (square if degree & 2 else 1.0)
                row[j] = low * (square * square if degree & 4 else 1.0)
        else:
            for j in range(len(row)):
                row[j] = (gamma * row[j] + coef0) ** degree


@kernel
def add_rows(values: np.ndarray, slots: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    """Add factors[k] · values[slots[k]] to `out`, skipping slots of -1."""
    for k in range(len(slots)):
        if slots[k] >= 0 and factors[k] != 0:
            row, factor = values[slots[k]], factors[k]
            for j in range(len(out)):
                out[j] += factor * row[j]


@kernel
def gather(matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """matrix[np.ix_(rows, columns)]"""
    out = np.empty((len(rows), len(columns)))
    for i in range(len(rows)):
        source, target = matrix[rows[i]], out[i]
        for j in range(len(columns)):
            target[j] = source[np.uint64(columns[j])]
    return out


@kernel
def optimize(K: KernelRows, state: np.ndarray, tolerance: float, limit: int) -> tuple[int, int]:
    """Take up to `limit` steps. `state` has the rows β, g, low and high, and is updated.

    Steps on all rows alternate with many cheaper ones on the rows that are still undecided.
    Returns the steps taken, or UNBOUNDED, and their work: the sum of the rows that each covered.
    """
    count = state.shape[1]
    beta, g, low, high = state[0], state[1], state[2], state[3]
    undecided = np.empty(count, np.int64)
    steps, work = 0, 0
    rough = 0.2  # the violation at which the steps on all rows pause
    while True:
        target = tolerance if count <= _FEW_ROWS else max(tolerance, rough)
        taken, top, bottom = _take_steps(K, state, target, min(limit - steps, 200 + count // 2))
        if taken == UNBOUNDED:
            return UNBOUNDED, work
        steps += taken
        work += taken * count
        violation = top - bottom
        if steps >= limit or not violation > tolerance:
            return steps, work

        # Shrinking: leave out the rows that their gradient holds at a bound, and those that no step has used.
        size = 0
        for t in range(count):
            is_held = (beta[t] == low[t] and g[t] < bottom) or (beta[t] == high[t] and g[t] > top)
            if not is_held and K.slots[t] >= 0:
                undecided[size] = t
                size += 1
        rough = violation / 4
        if size < 2 or size > _MOST_UNDECIDED * count:
            continue

        slots, diagonal, in_order = np.empty(size, np.int64), np.empty(size), np.empty(size + 1, np.int64)
        for k in range(size):
            slots[k], diagonal[k], in_order[k] = K.slots[undecided[k]], K.diagonal[undecided[k]], k
        values = gather(K.values, slots, undecided[:size])
        inner = KernelRows(values, in_order, diagonal, K.features, K.squares, K.formula)
        part = gather(state, np.arange(4), undecided[:size])
        # Far from the optimum, rows that were left out soon come back, so a closer solve would be wasted.
        target = max(tolerance / 2, violation * (0.05 if violation > 0.02 else 0.002))
        taken, top, bottom = _take_steps(inner, part, target, min(limit - steps, 1000 + 50 * size))
        if taken == UNBOUNDED:
            return UNBOUNDED, work
        steps += taken
        work += taken * size
        rough = min(2 * max(target, top - bottom), violation / 2)

        decrease = np.empty(size)
        for k in range(size):
            decrease[k] = beta[undecided[k]] - part[0, k]
            beta[undecided[k]] = part[0, k]
        add_rows(K.values, slots, decrease, g)


@kernel
def _take_steps(K: KernelRows, state: np.ndarray, tolerance: float, limit: int) -> tuple[int, float, float]:
    """Returns the steps taken, the largest g that can rise and the smallest that can fall."""
    count, diagonal = state.shape[1], K.diagonal
    beta, g, low, high = state[0], state[1], state[2], state[3]
    # Added to g, these rule out the rows that cannot rise, or cannot fall, with no branch in the loops.
    rise, fall = np.empty(count), np.empty(count)
    flat = 1e-300  # a curvature up to this is rounding
    for t in range(count):
        flat = max(flat, 1e-15 * abs(diagonal[t]))
        rise[t] = 0.0 if beta[t] < high[t] else -np.inf
        fall[t] = 0.0 if beta[t] > low[t] else np.inf
    row_i = row_j = diagonal  # the kernel rows of the last step's pair; any will do for a step of zero
    step, steps = 0.0, 0
    while True:
        # One loop applies the last step to g, and finds the most violating pair.
        highest, lowest = _NO_KEY, _NO_KEY
        for t in range(count):
            value = g[t] - step * (row_i[t] - row_j[t])
            g[t] = value
            highest = max(highest, _key(value + rise[t], t))
            lowest = max(lowest, _key(-value - fall[t], t))
        i, j = highest & (MOST_ROWS - 1), lowest & (MOST_ROWS - 1)
        top, bottom = g[i] + rise[i], g[j] + fall[j]
        is_polishing = count <= _FEW_ROWS and steps * count < _FREE_WORK
        if steps >= limit or not top - bottom > (min(tolerance, ROUNDING) if is_polishing else tolerance):
            return steps, top, bottom

        # The partner that falls is the one with which i gains most: slope² / curvature.
        row_i = K.values[K.slots[i] if K.slots[i] >= 0 else _compute_row(K, i)]
        own, best = diagonal[i], _NO_KEY
        for t in range(count):
            slope = max(top - g[t] - fall[t], 0.0)
            best = max(best, _key(slope * slope / max(own + diagonal[t] - 2 * row_i[t], flat), t))
        if best >= MOST_ROWS:  # the gain is not zero
            j = best & (MOST_ROWS - 1)
        row_j = K.values[K.slots[j] if K.slots[j] >= 0 else _compute_row(K, j)]
        curvature = own + diagonal[j] - 2 * row_i[j]
        up, down = high[i] - beta[i], beta[j] - low[j]
        step = min(up, down, (top - g[j]) / curvature if curvature > flat else np.inf)
        if step == np.inf:
            return UNBOUNDED, top, bottom
        reach = step * (1 + 1e-14)  # a bound that is missed only by rounding is met
        beta[i] = high[i] if up <= reach else beta[i] + step
        beta[j] = low[j] if down <= reach else beta[j] - step
        for t in (i, j):
            rise[t] = 0.0 if beta[t] < high[t] else -np.inf
            fall[t] = 0.0 if beta[t] > low[t] else np.inf
        steps += 1


@kernel
def _compute_row(K: KernelRows, i: int) -> int:
    """Put row i in the next free slot, and return that."""
    slot = K.slots[i] = K.slots[-1]
    K.slots[-1] += 1
    row, features = K.values[slot], K.features
    for t in range(len(row)):
        row[t] = 0.0
    last = len(features) - 1
    for k in range(0, last + 1, 4):  # four features a pass, the missing ones weighing nothing
        a, b, c, d = features[k], features[min(k + 1, last)], features[min(k + 2, last)], features[min(k + 3, last)]
        wa, wb, wc, wd = a[i], b[i] * (k + 1 <= last), c[i] * (k + 2 <= last), d[i] * (k + 3 <= last)
        for t in range(len(row)):
            row[t] += wa * a[t] + wb * b[t] + wc * c[t] + wd * d[t]
    apply_formula(K.values[slot : slot + 1], K.squares[i : i + 1], K.squares, K.formula)
    return slot


@register_jitable(**OPTIONS)
def _key(value: float, position: int) -> Any:
    """An integer that sorts as `value` does, with `position` in its low bits.

    A maximum of integers vectorises, where an argmax of floats does not.
    """
    bits = np.float64(value).view(np.int64)
    return (bits ^ ((bits >> 63) & ~_NO_KEY)) & -MOST_ROWS | position
