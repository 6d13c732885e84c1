"""The compiled loops of dual coordinate descent, which `coordinate` drives."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types, uint64
from numba.extending import intrinsic

from pmaxf.parallel.compiled import kernel

# The columns of `state`. A row's numbers lie side by side, since the rows are visited in random order.
BETA, SIGN, LOW, HIGH, SQUARED_NORM = range(5)
STATE_COLUMNS = 5
# The numbers that follow w in `running`: the offset, Σβ, and the steepest slope since that was last set to zero.
OFFSET, BETA_SUM, STEEPEST = range(-3, 0)
RUNNING_EXTRAS = 3

_STATE_AHEAD, _ENTRIES_AHEAD = 8, 3  # how many rows early the loads start; a row's entries need its `indptr` first
_MOST_PREFETCHED = 96  # entries of a row; the processor follows a longer run by itself
_LINE_ENTRIES = 8  # of float64 in a cache line


def _declare_prefetch(_: Any, array: Any, position: Any) -> Any:
    """Start loading an entry of a C-ordered array. A position past its end does no harm.

    Numba has no prefetch, so this emits LLVM's. Without it, waiting for rows takes most of a sweep.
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
def squared_norms(data: np.ndarray, indptr: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        total = 0.0
        for k in range(uint64(indptr[i]), uint64(indptr[i + 1])):
            total += np.float64(data[k]) ** 2
        out[i] = total


@kernel
def sweep_until(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    state: np.ndarray,
    active: np.ndarray,
    running: np.ndarray,
    penalty: float,
    drop_below: float,
    target: float,
    most: int,
    seed: int,
) -> tuple[int, int, int]:
    """Optimise each active row's β, in random order, up to `most` times or until their violation is `target`.

    A row is dropped when the dual's slope points into its bound by more than `drop_below`, which after each sweep is
    half of its steepest slope. Returns the sweeps, the rows visited, and how many stay at the front of `active`.
    """
    offset, beta_sum = running[OFFSET], running[BETA_SUM]
    sweeps, visits, size = 0, 0, len(active)
    while sweeps < most and size > 0:
        for at in range(size - 1, 0, -1):  # Fisher and Yates's shuffle, by Knuth's linear congruential generator
            seed = seed * 6364136223846793005 + 1442695040888963407
            other = ((seed >> 33) & 0x7FFFFFFF) * (at + 1) >> 31
            active[at], active[other] = active[other], active[at]
        kept, steepest = 0, 0.0
        for at in range(size):
            if at + _STATE_AHEAD < size:
                _prefetch(indptr, active[at + _STATE_AHEAD])
                _prefetch(state, STATE_COLUMNS * active[at + _STATE_AHEAD])
                coming = active[at + _ENTRIES_AHEAD]
                stop = min(indptr[coming + 1], indptr[coming] + _MOST_PREFETCHED)
                for k in range(indptr[coming], stop + _LINE_ENTRIES - 1, _LINE_ENTRIES):
                    _prefetch(data, k)
                    _prefetch(indices, k)
            i = active[at]
            first, last = uint64(indptr[i]), uint64(indptr[i + 1])
            beta, low, high = state[i, BETA], state[i, LOW], state[i, HIGH]
            gradient = state[i, SIGN] - offset
            for k in range(first, last):
                gradient -= data[k] * running[uint64(indices[k])]
            slope = max(gradient if beta < high else -np.inf, -gradient if beta > low else -np.inf)
            if slope > -drop_below:
                active[kept] = i
                kept += 1
            if slope > 0:
                steepest = max(steepest, slope)
                state[i, BETA] = min(max(beta + gradient / (state[i, SQUARED_NORM] + penalty), low), high)
                step = state[i, BETA] - beta
                beta_sum += step
                offset += penalty * step
                for k in range(first, last):
                    running[uint64(indices[k])] += step * data[k]
        offset += penalty * beta_sum  # the multiplier's step
        running[STEEPEST] = max(running[STEEPEST], steepest)
        sweeps += 1
        visits += size
        size, drop_below = kept, steepest / 2
        if max(2 * steepest, abs(beta_sum) * penalty) <= target:
            break
    running[OFFSET], running[BETA_SUM] = offset, beta_sum
    return sweeps, visits, size
