"""Choose the rows that use up each budget: those that a point misses by most.

This is a weighted quantile for each budget, over rows that may be spread across ranks or streamed. It is found by
radix selection: each pass takes a histogram of the next bits of the rows' sort keys, so nothing is sorted or gathered.
"""

from collections.abc import Callable

import numpy as np

from pmaxf.model.by_row import ByRow
from pmaxf.model.checks.violation import shortfall
from pmaxf.model.decisions.budgets import NO_BUDGET, Budgets
from pmaxf.model.problem import Problem

Mask = Callable[[Problem], np.ndarray]
"""Picks rows of a block."""

_HISTOGRAM_BITS = 18  # of all budgets' bins together: two megabytes to sum over the ranks
_UNUSED = 1e-5  # the part of an amount that is not worth another pass


def worst_rows(budgets: Budgets, x: np.ndarray, amount: np.ndarray) -> Mask:
    """In each budget, the rows of greatest shortfall at x whose weight adds up to at most `amount`. Collective.

    Where less than that is violated, the satisfied rows nearest to their limits make up the rest.
    """
    problem = budgets.problem
    keys = problem.by_row(lambda block: _sort_keys(block, x))
    bits = max(4, min(16, _HISTOGRAM_BITS - len(budgets).bit_length(), problem.m.bit_length() + 2))
    # The leading bits of the first key that does not fit, with one more entry for the rows in no budget.
    prefix, left, shift = np.zeros(len(budgets) + 1, np.uint64), amount.copy(), 64
    while shift and (shift == 64 or np.any(left >= np.maximum(budgets.lightest, _UNUSED * amount))):
        width = min(bits, shift)
        shift -= width
        from_top = np.cumsum(_histogram(budgets, keys, prefix, shift, width)[:, ::-1], axis=1)
        fitting = np.minimum(np.sum(from_top <= left[:, None], axis=1), 2**width - 1)
        left -= np.where(fitting > 0, from_top[np.arange(len(budgets)), fitting - 1], 0.0)
        prefix[:-1] = (prefix[:-1] << np.uint64(width)) + (2**width - 1 - fitting).astype(np.uint64)
    prefix[NO_BUDGET] = np.iinfo(np.uint64).max
    return lambda block: block.part_of(keys) >> np.uint64(shift) > prefix[block.part_of(budgets.index)]


def _sort_keys(block: Problem, x: np.ndarray) -> np.ndarray:
    """Integers that sort as the shortfalls do. A hash of the row's number breaks ties."""
    bits = shortfall(block, block.rows.dot(x)).astype(np.float32).view(np.int32)
    # Flipping the sign bit of a positive float, and every bit of a negative one, gives its rank among floats.
    ranks = (bits ^ ((bits >> 31) | np.int32(-(2**31)))).view(np.uint32)
    hashes = (block.first_row + np.arange(block.m)).astype(np.uint32) * np.uint32(0x9E3779B1)
    return ranks.astype(np.uint64) << np.uint64(32) | hashes


def _histogram(budgets: Budgets, keys: ByRow, prefix: np.ndarray, shift: int, width: int) -> np.ndarray:
    """For each budget, the weight of the rows that start with its prefix, by their next `width` bits. Collective."""
    total = np.zeros(len(budgets) << width)
    for block in budgets.problem.blocks():
        index, leading = block.part_of(budgets.index), block.part_of(keys) >> np.uint64(shift)
        rows = np.flatnonzero((leading >> np.uint64(width) == prefix[index]) & (index != NO_BUDGET))
        bins = index[rows] << width | (leading[rows] & np.uint64(2**width - 1)).astype(np.intp)
        total += np.bincount(bins, block.weights(1.0)[rows], len(total))
    return budgets.problem.team.sum(total).reshape(len(budgets), -1)
