"""The pass over all rows that each round makes, which ends in one reduction.

Each rank visits its blocks in turn, and its threads share the rows of a block (see `scan`). Nothing is kept for each
row from one pass to the next: only some sums, and the rows that were drawn.
"""

from dataclasses import replace

import numpy as np

from pmaxf.ipm.working_set.passes.draw import Draw
from pmaxf.ipm.working_set.passes.kernels import PassSums
from pmaxf.ipm.working_set.passes.reservoirs import (
    BLOCKING,
    HARD,
    SPREAD,
    Piece,
    Quotas,
    Reservoirs,
    least_rates,
)
from pmaxf.ipm.working_set.passes.scan import Findings, Orders, scan
from pmaxf.model import arrays
from pmaxf.model.problem import ROW_DEFAULTS, Problem, join_row_data
from pmaxf.parallel.threads import in_parts

_WORK_PER_ROW = 10  # beside the row's entries, in multiplications
_PILOT_MARGIN = 3  # in standard deviations of a count in the pilot


class Survey:
    """One pass, and what it found. `pilot` is a small even sample of the problem's rows. Collective."""

    def __init__(self, problem: Problem, pilot: Problem, orders: Orders, quotas: Quotas) -> None:
        self._problem, self._orders, self.kept = problem, orders, orders.kept
        rates = _first_rates(pilot, orders, quotas.counts * pilot.m / problem.m)
        own = Findings(Reservoirs(quotas.counts, rates), np.zeros(problem.n))
        for block in problem.blocks():
            self._visit(block, own)
            del block  # before the next is made
        self._reservoirs, self.own_sums = own.reservoirs, PassSums(*own.sums)

        histogram = own.reservoirs.histogram()
        parts = own.sums, own.gradient_change, own.crossings, histogram.ravel()
        ends = np.cumsum([len(part) for part in parts[:-1]])
        sums, self.gradient_change, self.crossings, counts = np.split(problem.team.sum(np.concatenate(parts)), ends)
        self.sums = PassSums(*sums.tolist())
        self._histogram = counts.reshape(histogram.shape).astype(histogram.dtype)

    def pinned(self, pins_hard: bool, pins_blocking: bool) -> np.ndarray:
        """The numbers of this rank's rows that were pinned, and of the hard or blocking rows that are to join them."""
        self._reservoirs.settle(self._histogram)
        pieces = self._reservoirs.pieces
        return np.concatenate([piece["number"][self._are_pinned(piece, pins_hard, pins_blocking)] for piece in pieces])

    def draw(self, pins_hard: bool, pins_blocking: bool) -> Draw:
        """The rows of the next subproblem. It empties the reservoirs, to free their memory. Collective."""
        reservoirs, pieces, constants = self._reservoirs, self._reservoirs.pieces, self._orders.constants
        reservoirs.settle(self._histogram)
        for place, piece in enumerate(pieces):
            is_pinned = self._are_pinned(piece, pins_hard, pins_blocking)
            piece |= {"is_pinned": is_pinned, "chance": np.where(is_pinned, 1.0, reservoirs.chances(piece))}
            if not (is_drawn := piece["lot"] < piece["chance"]).all():
                pieces[place] = arrays.take_rows(piece, np.flatnonzero(is_drawn))
        data = join_row_data(pieces)
        pieces.clear()
        if not self._problem.is_streamed:
            data |= self._problem.row_data(data["number"] - self._problem.first_row, labels=False)
        # If the violated rows are sampled whatever their distance, it is because most of them are about to hold. Their
        # tangents would then add noise, not remove it. Rows that hold have a tangent of zero, so none is needed at all.
        return Draw(
            rows=self._problem.with_row_data([{name: data[name] for name in ("A", *ROW_DEFAULTS)}]),
            numbers=data["number"],
            chance=data["chance"],
            duals=data["dual"],
            is_pinned=data["is_pinned"],
            uses_tangents=constants.has_point and not constants.samples_violated,
            is_whole=bool(reservoirs.rates[SPREAD] == np.inf) and not constants.samples_ties,
        )

    def _are_pinned(self, piece: Piece, pins_hard: bool, pins_blocking: bool) -> np.ndarray:
        was_pinned, holds = piece["scores"][:, HARD] == np.inf, self._reservoirs.holds
        return was_pinned | (pins_hard & holds(HARD, piece)) | (pins_blocking & holds(BLOCKING, piece))

    def _visit(self, block: Problem, own: Findings) -> None:
        """Threads share the block's rows. Streamed ones that are still drawn at its end are copied."""
        quotas, rates = own.reservoirs.quotas, own.reservoirs.rates

        def scan_run(first: int, last: int) -> Findings:
            return scan(block, self._orders, Reservoirs(quotas, rates), first, last)

        for part in in_parts(scan_run, block.m, block.rows.entries_per_row + _WORK_PER_ROW):
            own.sums += part.sums
            own.crossings += part.crossings
            own.gradient_change += part.gradient_change
            own.reservoirs.rates = np.minimum(own.reservoirs.rates, part.reservoirs.rates)
            piece = join_row_data(part.reservoirs.pieces)
            if self._problem.is_streamed:
                piece |= block.row_data(piece["number"] - block.first_row, labels=False)
            own.reservoirs.add(piece)


def _first_rates(pilot: Problem, orders: Orders, expected: np.ndarray) -> np.ndarray:
    """Rates that are nearly sure to fill the reservoirs, which are `expected` to hold so many of the pilot's rows.

    A pass that began from infinite rates would take in and drop several times as many rows as it keeps. Should one of
    these rates be too low, fewer rows are drawn, and their chances are still right. Collective.
    """
    (block,), is_used = pilot.blocks(), expected > 0
    enough = np.where(is_used, expected + _PILOT_MARGIN * (np.sqrt(expected) + 1), 0.0)
    if is_used[BLOCKING]:  # its scores depend on which rows the last subproblem held, which the pilot does not know
        enough[BLOCKING] = np.inf
    unlimited = Reservoirs(np.where(is_used, np.inf, 0.0), np.where(is_used, np.inf, 0.0))
    scan(block, replace(orders, numbers=np.empty(0, np.int64), kept=None), unlimited, 0, block.m)
    return least_rates(pilot.team.sum(unlimited.histogram()), enough)
