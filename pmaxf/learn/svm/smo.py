"""Compiled loops: kernel values, and sequential minimal optimisation (SMO) of a dual on a few thousand rows.

With β = y∘α, the dual maximises y·β − ½βᵀKβ within low ≤ β ≤ high and Σβ = 0. Its gradient is g = y − Kβ, and at the
optimum no β that can rise has a larger g than one that can fall. Pairs are chosen by the second-order rule of
Fan, Chen and Lin (2005).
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

# Integer maxima vectorise where a floating-point argmax does not, so a search packs each value with its position.
MOST_ROWS = 1 << 14
_NONE = -(1 << 63)
_FEW_ROWS = 100  # these are solved whole, and past the tolerance while that costs next to nothing
_FREE_WORK = 20_000  # steps × rows that cost less than a call from Python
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


def all_rows_of(values: np.ndarray) -> KernelRows:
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
        elif degree < 8:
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
    undecided, steps, work, rough = np.empty(count, np.int64), 0, 0, 0.2
    while True:
        target = tolerance if count <= _FEW_ROWS else max(tolerance, rough)
        taken, least, greatest = _take_steps(K, state, target, min(limit - steps, 200 + count // 2))
        if taken == UNBOUNDED:
            return UNBOUNDED, work
        steps, work, violation = steps + taken, work + taken * count, least - greatest
        if steps >= limit or not violation > tolerance:
            return steps, work

        size = 0
        for t in range(count):
            is_held = (beta[t] == low[t] and g[t] < greatest) or (beta[t] == high[t] and g[t] > least)
            if not is_held and K.slots[t] >= 0:
                undecided[size] = t
                size += 1
        rough = violation / 4
        if size < 2 or size > 0.7 * count:
            continue
        slots, diagonal, own = np.empty(size, np.int64), np.empty(size), np.empty(size + 1, np.int64)
        for k in range(size):
            slots[k], diagonal[k], own[k] = K.slots[undecided[k]], K.diagonal[undecided[k]], k
        inner = KernelRows(gather(K.values, slots, undecided[:size]), own, diagonal, K.features, K.squares, K.formula)
        part = gather(state, np.arange(4), undecided[:size])
        target = max(tolerance / 2, violation * (0.05 if violation > 0.02 else 0.002))
        taken, least, greatest = _take_steps(inner, part, target, min(limit - steps, 1000 + 50 * size))
        if taken == UNBOUNDED:
            return UNBOUNDED, work
        steps, work, rough = steps + taken, work + taken * size, min(2 * max(target, least - greatest), violation / 2)
        fallen = np.empty(size)
        for k in range(size):
            fallen[k], beta[undecided[k]] = beta[undecided[k]] - part[0, k], part[0, k]
        add_rows(K.values, slots, fallen, g)


@kernel
def _take_steps(K: KernelRows, state: np.ndarray, tolerance: float, limit: int) -> tuple[int, float, float]:
    """Returns the steps taken, the largest g that can rise and the smallest that can fall."""
    count, diagonal = state.shape[1], K.diagonal
    beta, g, low, high = state[0], state[1], state[2], state[3]
    rise, fall, flat = np.empty(count), np.empty(count), 1e-300
    for t in range(count):
        flat = max(flat, 1e-15 * abs(diagonal[t]))
        rise[t] = 0.0 if beta[t] < high[t] else -np.inf
        fall[t] = 0.0 if beta[t] > low[t] else np.inf
    first, second, step, steps = diagonal, diagonal, 0.0, 0
    while True:
        highest, lowest = _NONE, _NONE
        for t in range(count):
            value = g[t] - step * (first[t] - second[t])
            g[t] = value
            highest = max(highest, _key(value + rise[t], t))
            lowest = max(lowest, _key(-value - fall[t], t))
        i, j = highest & (MOST_ROWS - 1), lowest & (MOST_ROWS - 1)
        top, bottom = g[i] + rise[i], g[j] + fall[j]
        is_polishing = count <= _FEW_ROWS and steps * count < _FREE_WORK
        if steps >= limit or not top - bottom > (min(tolerance, ROUNDING) if is_polishing else tolerance):
            return steps, top, bottom

        first, own, best = K.values[K.slots[i] if K.slots[i] >= 0 else _compute_row(K, i)], diagonal[i], _NONE
        for t in range(count):
            slope = max(top - g[t] - fall[t], 0.0)
            best = max(best, _key(slope * slope / max(own + diagonal[t] - 2 * first[t], flat), t))
        if best >= MOST_ROWS:
            j = best & (MOST_ROWS - 1)
        second = K.values[K.slots[j] if K.slots[j] >= 0 else _compute_row(K, j)]
        curvature = own + diagonal[j] - 2 * first[j]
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
    bits = np.float64(value).view(np.int64)
    return (bits ^ ((bits >> 63) & ~_NONE)) & -MOST_ROWS | position
