"""A linear SVM on very wide sparse rows, by dual coordinate descent (Hsieh and others, 2008).

An unpenalised offset b ties the coordinates together by Σβ = 0. That is enforced by an augmented Lagrangian:
b acts as one more feature within a sweep, and as the multiplier between sweeps.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types, uint64
from numba.extending import intrinsic

from pmaxf.learn.svm.two_class import DualBox, PairSolution, SvmSettings
from pmaxf.parallel.compiled import kernel
from pmaxf.parallel.team import Team
from pmaxf.rows.matrix import Rows


def solve_coordinates(
    X: Any, box: DualBox, settings: SvmSettings, budget: float, has_offset: bool = True
) -> PairSolution:
    """Stops at the tolerance or after about `budget` nanoseconds."""
    rows, count = Rows(X, Team()), len(box)
    state = np.zeros((count, 5))  # β, y, low, high and ‖x‖² side by side, since rows are visited at random
    state[:, 1], state[:, 2], state[:, 3] = box.signs, box.low, box.high
    _squared_norms(X.data, X.indptr, state[:, 4])
    penalty = 0.01 * has_offset * (np.median(state[:, 4]) or state[:, 4].mean() or 1.0)
    beta, x = state[:, 0], np.zeros(X.shape[1] + 1)
    active, sweeps, violation, random = np.arange(count), 0, 2.0, np.random.default_rng(settings.seed)
    while True:
        target = max(violation / (10 if violation > 0.01 else 100), min(settings.tolerance / 2, violation / 10))
        allowed = int(min(settings.iterations - sweeps, 100 + sweeps))
        taken, visits = _sweep(
            X.data, X.indices, X.indptr, state, active, x, penalty, target, allowed, int(random.integers(2**62))
        )
        sweeps, budget = sweeps + taken, budget - (visits + count) * (15 + rows.entries_per_row)
        excess = box.signs - rows.dot(x[:-1]) - x[-1]
        # How steeply the dual improves along each coordinate, in the direction that its bounds allow.
        slope = np.maximum(np.where(beta < box.high, excess, -np.inf), np.where(beta > box.low, -excess, -np.inf))
        imbalance = abs(beta.sum()) * has_offset
        violation = max(2 * slope.max(), imbalance * penalty)
        gap = _relative_gap(box, beta, excess, x, imbalance)
        is_close = violation <= settings.tolerance or gap <= settings.tolerance / 10
        converged = is_close and imbalance <= settings.tolerance * np.abs(beta).sum()
        if converged or sweeps >= settings.iterations or budget < 0:
            return PairSolution(beta.copy(), float(x[-1]), "coordinate", sweeps, bool(converged), x[:-1])
        active = np.flatnonzero(slope > -violation)


def _relative_gap(box: DualBox, beta: np.ndarray, excess: np.ndarray, x: np.ndarray, imbalance: float) -> float:
    """A bound on how far the objective is from its minimum."""
    if box.is_hard:
        return np.inf
    loss = box.costs @ np.maximum(box.signs * excess, 0)
    return (loss - beta @ excess + imbalance * (1 + abs(x[-1]))) / (loss + x[:-1] @ x[:-1] / 2)


@kernel
def _squared_norms(data: np.ndarray, indptr: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        total = 0.0
        for k in range(uint64(indptr[i]), uint64(indptr[i + 1])):
            total += np.float64(data[k]) ** 2
        out[i] = total


def _declare_prefetch(_: Any, array: Any, position: Any) -> Any:
    """Start loading an entry of a C-ordered array. A position past its end does no harm.

    Numba has none, so this emits LLVM's. It makes a fit three times as fast on rows that outgrow the cache.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        entry = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        form = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        call = builder.module.declare_intrinsic("llvm.prefetch", [pointer], form)
        builder.call(call, [builder.bitcast(entry, pointer), word(0), word(3), word(1)])  # read, keep, data

    return types.void(array, position), generate


_prefetch: Any = intrinsic(_declare_prefetch)


@kernel
def _sweep(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    state: np.ndarray,
    active: np.ndarray,
    x: np.ndarray,
    penalty: float,
    target: float,
    limit: int,
    seed: int,
) -> tuple[int, int]:
    """Sweep the active rows in random order, dropping those held at a bound. Returns the sweeps and rows visited.

    A row is dropped when its slope points into its bound by more than `drop_below`, half the last sweep's steepest.
    """
    size, visits, total, offset, drop_below = len(active), 0, 0.0, x[-1], np.inf
    for i in range(len(state)):
        total += state[i, 0]
    for sweep in range(limit):
        for at in range(size - 1, 0, -1):
            seed = seed * 6364136223846793005 + 1442695040888963407
            other = ((seed >> 33) & 0x7FFFFFFF) * (at + 1) >> 31
            active[at], active[other] = active[other], active[at]
        kept, worst = 0, 0.0
        for at in range(size):
            if at + 8 < size:  # rows come in random order, and waiting for each would take most of the time
                _prefetch(indptr, active[at + 8])
                _prefetch(state, 5 * active[at + 8])
                start = indptr[active[at + 3]]
                for k in range(start, min(indptr[active[at + 3] + 1], start + 96) + 7, 8):
                    _prefetch(data, k)
                    _prefetch(indices, k)
            i = active[at]
            first, last = uint64(indptr[i]), uint64(indptr[i + 1])
            beta, low, high = state[i, 0], state[i, 2], state[i, 3]
            excess = state[i, 1] - offset
            for k in range(first, last):
                excess -= data[k] * x[uint64(indices[k])]
            slope = max(excess if beta < high else -np.inf, -excess if beta > low else -np.inf)
            if slope > -drop_below:
                active[kept] = i
                kept += 1
            if slope > 0:
                worst = max(worst, slope)
                state[i, 0] = min(max(beta + excess / (state[i, 4] + penalty), low), high)
                step = state[i, 0] - beta
                total, offset = total + step, offset + penalty * step
                for k in range(first, last):
                    x[uint64(indices[k])] += step * data[k]
        visits, size, drop_below = visits + size, kept, worst / 2
        x[-1] = offset = offset + penalty * total
        if max(2 * worst, abs(total) * penalty) <= target or size == 0:
            return sweep + 1, visits
    return limit, visits
