"""One thread's share of a pass: a run of rows in memory, taken in chunks that fit the cache.

While a chunk is in the cache, the scan takes its activities at the anchor and at the new point. From these it adds up
the objective and the error of the last subproblem, moves the gradient by the few rows that changed sides, and offers
the rows to the reservoirs.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pmaxf.ipm.working_set.passes import kernels
from pmaxf.ipm.working_set.passes.anchor import Anchor
from pmaxf.ipm.working_set.passes.influence import Influence
from pmaxf.ipm.working_set.passes.kernels import PassConstants, PassSums
from pmaxf.ipm.working_set.passes.reservoirs import Reservoirs
from pmaxf.model import arrays
from pmaxf.model.problem import Problem

_CHUNK_ROWS, _CHUNK_ENTRIES = 2**14, 2**20  # a chunk's vectors fit the second cache, and its rows the last one
_PADDING = 40  # so that the lines of a chunk do not compete for the same places in the cache


class KeptRows(NamedTuple):
    """What the answer needs of each row, if the pass proves one. Writing it down on the way saves a further pass."""

    old_duals: np.ndarray
    is_violated: np.ndarray


@dataclass(frozen=True)
class Orders:
    """What a pass is to do."""

    old: Anchor | None
    new: Anchor
    constants: PassConstants
    influence: Influence
    seed: int
    numbers: np.ndarray
    """This rank's rows that the last subproblem held, or that are pinned."""
    parts: np.ndarray
    """For each of them, `DRAWN` or `PINNED`."""
    kept: KeptRows | None = None
    """To be filled, for rows in memory."""


@dataclass
class Findings:
    """What one thread, or one rank, has added up and drawn."""

    reservoirs: Reservoirs
    gradient_change: np.ndarray
    sums: np.ndarray = field(default_factory=lambda: np.zeros(len(PassSums._fields)))
    crossings: np.ndarray = field(default_factory=lambda: np.zeros(len(kernels.FRACTIONS)))


def scan(block: Problem, orders: Orders, reservoirs: Reservoirs, first: int, last: int) -> Findings:
    """Visit the block's rows from `first` to `last`. Even an empty run adds one piece to the reservoirs."""
    found, constants, seed = Findings(reservoirs, np.zeros(block.n)), orders.constants, orders.seed
    height = max(1, min(int(_CHUNK_ENTRIES / (block.rows.entries_per_row + 1)), _CHUNK_ROWS, last - first))
    chunks = _Chunks(block, orders, height)
    duals, marks = np.empty((2, height)), np.empty((3, height), bool)
    (old_duals, dual_changes), (is_violated, has_changed, is_drawn) = duals, marks
    for start in range(first, max(last, first + 1), height):
        stop = min(start + height, last)
        chunk, count, first_row = chunks.between(start, stop), stop - start, block.first_row + start
        found.sums += kernels.add_up(chunk, count, constants, first_row, seed, reservoirs.rates, duals, marks)

        changed = has_changed[:count].nonzero()[0]
        block.rows.combine_at(start + changed, dual_changes.take(changed), found.gradient_change)
        if orders.old is not None:
            kernels.add_crossings(chunk, orders.new.slot, changed, found.crossings)
        if orders.kept is not None:
            orders.kept.old_duals[start:stop] = old_duals[:count]
            orders.kept.is_violated[start:stop] = is_violated[:count]

        drawn = is_drawn[:count].nonzero()[0]
        new_duals, lots, scores = kernels.scores_at(chunk, constants, first_row, seed, drawn)
        reservoirs.add({"number": first_row + drawn, "lot": lots, "scores": scores, "dual": new_duals})
    return found


class _Chunks:
    """Lays out a run of a block's rows as the kernels read it, in one buffer that stays in the cache."""

    def __init__(self, block: Problem, orders: Orders, height: int) -> None:
        self._block, self._orders = block, orders
        self._chunk = np.empty((kernels.CHUNK_LINES, height + _PADDING))
        self._chunk[[kernels.OLD_BLEND, kernels.NEW_BLEND]] = 0.5
        self._chunk[kernels.PART] = kernels.OMITTED
        self._held = np.empty(0, np.int64)
        """The places in the chunk of the rows that the last subproblem held."""
        self._varying = {kernels.B: block.b, kernels.B_UPPER: block.b_upper, kernels.WEIGHT: block.weights(np.inf)}
        """The lines that are filled for each chunk. One that is the same for all rows is filled once, here."""
        for line in [line for line, values in self._varying.items() if arrays.is_repeated(values)]:
            self._chunk[line] = self._varying.pop(line)[0]

    def between(self, start: int, stop: int) -> np.ndarray:
        orders, rows, lines = self._orders, self._block.rows, self._chunk[:, : stop - start]
        old, new = orders.old or orders.new, orders.new
        new.products(rows, start, stop, old, self._chunk)
        size = lines[kernels.SIZE]
        if not orders.influence.is_size:
            lines[kernels.INFLUENCE] = orders.influence.between(rows, start, stop, size)
        for line, values in self._varying.items():
            lines[line] = values[start:stop]
        for line, anchor in ((kernels.OLD_BLEND, old), (kernels.NEW_BLEND, new)):
            if anchor.tilt is not None:
                lines[line] = anchor.blends(rows, start, stop, size)
        self._mark_parts(self._block.first_row + start, stop - start)
        return self._chunk

    def _mark_parts(self, first_row: int, count: int) -> None:
        orders, parts = self._orders, self._chunk[kernels.PART]
        held = slice(*orders.numbers.searchsorted((first_row, first_row + count)))
        parts[self._held] = kernels.OMITTED
        self._held = orders.numbers[held] - first_row
        parts[self._held] = orders.parts[held]
