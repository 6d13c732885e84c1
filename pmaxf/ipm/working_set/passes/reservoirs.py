"""Draw a given number of rows by their scores, in one pass, with the same outcome on any number of ranks.

This is priority sampling (Duffield, Lund and Thorup). Each row has a *lot*, a uniform random number between 0 and 1
hashed from its row number, and is drawn if its lot is under a rate times its score. The rate starts high and falls
as the reservoir fills. Five reservoirs with different scores use the same lots. The first three sample soft rows, and a
row's chance of being drawn is its greatest in any of those. The last two collect rows that may be pinned.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pmaxf.model import arrays
from pmaxf.model.problem import join_row_data
from pmaxf.parallel.compiled import kernel

# A rate is one of four levels in each octave: the leading bits of a float, so that ranks agree on it by a histogram.
_DROPPED_BITS = 50
_INFINITE_LEVEL = int(np.float64(np.inf).view(np.int64)) >> _DROPPED_BITS
_OVERFILL = 1.5  # how far the rows held may outgrow the reservoirs before the rates are lowered
_PIECES_PER_JOIN = 16  # small pieces cost time to go through, and one large piece memory to copy

Piece = dict[str, Any]
"""Some rows' `number`, `lot` and lines of `scores`, with any other vectors and matrices of theirs."""


class Quotas(NamedTuple):
    """How many rows each reservoir is to hold. `kernels._scores` gives their scores in this order."""

    spread: float = 0.0
    """Soft rows at every distance, by weight, influence and nearness. They keep the model valid far away."""
    band: float = 0.0
    """The nearest soft rows, nearly all of them for certain. They make the subproblem exact near the anchor."""
    anywhere: float = 0.0
    """Soft rows by weight and influence alone. They keep the subproblem bounded in every column, even when very many
    rows lie so near that they fill the first two. Some plans keep it for violated rows, or for tied ones."""
    hard: float = 0.0
    """The pinned rows, then the hard rows that are most violated, then those that are nearest."""
    blocking: float = 0.0
    """Rows that the last subproblem left out and that changed sides, by the cost of that mistake."""
    band_for_columns: float = 0.0
    """No reservoir, but the part of the band that is to be shared equally among the columns, rare ones too."""
    equally_near: float = 0.0
    """No reservoir, but how many of the nearest rows are about equally likely to flip, and so count as equally near."""
    samples_violated: bool = False
    """Whether `anywhere` is for the violated rows alone."""

    @property
    def counts(self) -> np.ndarray:
        return np.array(self[:RESERVOIRS], np.float64)


SPREAD, BAND, ANYWHERE, HARD, BLOCKING, RESERVOIRS = range(6)
"""Their places in a line of scores, and their number. `kernels.add_up` spells all five out, so that it vectorises."""


class Reservoirs:
    """The candidates of one thread or rank. Its rates are never below those that all ranks will agree on."""

    def __init__(self, quotas: np.ndarray, rates: np.ndarray) -> None:
        self.quotas, self.rates = quotas, rates
        self.pieces: list[Piece] = []
        self._held, self._room = 0, _OVERFILL * quotas.sum()
        """The rows in the pieces, and how many there may be before the rates are lowered."""
        self._unjoined = 0
        """The small pieces at the end."""

    def add(self, piece: Piece) -> None:
        self.pieces.append(piece)
        self._held += len(piece["lot"])
        self._unjoined += 1
        if self._unjoined == _PIECES_PER_JOIN:
            self.pieces[-_PIECES_PER_JOIN:] = [join_row_data(self.pieces[-_PIECES_PER_JOIN:])]
            self._unjoined = 0
        if self._held > self._room:
            self.settle(self.histogram())

    def histogram(self) -> np.ndarray:
        """For each reservoir, how many rows each level of its rate would add."""
        counts = np.zeros((len(self.quotas), _INFINITE_LEVEL), np.int32)
        for piece in self.pieces:
            _count_levels(piece["lot"], piece["scores"], counts)
        return counts

    def settle(self, histogram: np.ndarray) -> None:
        """Lower the rates to the least that fill the reservoirs, by these counts, and drop the rows not drawn."""
        self.rates = np.minimum(self.rates, least_rates(histogram, self.quotas))
        for place, piece in enumerate(self.pieces):
            if len(drawn := _positions_drawn(piece["lot"], piece["scores"], self.rates)) < len(piece["lot"]):
                self.pieces[place] = arrays.take_rows(piece, drawn)
        self._held = sum(len(piece["lot"]) for piece in self.pieces)
        self._room = max(self._room, _OVERFILL * self._held)

    def holds(self, reservoir: int, piece: Piece) -> np.ndarray:
        """A mask of the rows that are in this reservoir."""
        return piece["lot"] < self.rates[reservoir] * piece["scores"][:, reservoir]

    def chances(self, piece: Piece) -> np.ndarray:
        """The probability that each row had of being in a reservoir that samples."""
        chance = np.zeros(len(piece["lot"]))
        for reservoir in (SPREAD, BAND, ANYWHERE):
            np.fmax(chance, self.rates[reservoir] * piece["scores"][:, reservoir], out=chance)
        return np.minimum(chance, 1.0)


@kernel
def _count_levels(lots: np.ndarray, scores: np.ndarray, counts: np.ndarray) -> None:
    for i in range(len(lots)):
        for reservoir in range(len(counts)):
            if scores[i, reservoir] > 0:
                level = int(np.float64(lots[i] / scores[i, reservoir]).view(np.int64)) >> _DROPPED_BITS
                counts[reservoir, min(level, _INFINITE_LEVEL - 1)] += 1


@kernel
def least_rates(counts: np.ndarray, quotas: np.ndarray) -> np.ndarray:
    """The least rates that fill the reservoirs, by a `Reservoirs.histogram`; infinite if there are too few rows."""
    levels = np.zeros(len(quotas), np.int64)
    for reservoir in range(len(quotas)):
        level = total = 0
        while level < _INFINITE_LEVEL and total < quotas[reservoir]:
            level, total = level + 1, total + counts[reservoir, level]
        levels[reservoir] = level << _DROPPED_BITS
    return levels.view(np.float64)


@kernel
def _positions_drawn(lots: np.ndarray, scores: np.ndarray, rates: np.ndarray) -> np.ndarray:
    positions, count = np.empty(len(lots), np.int64), 0
    for i in range(len(lots)):
        is_drawn = False
        for reservoir in range(len(rates)):
            is_drawn |= lots[i] < rates[reservoir] * scores[i, reservoir]
        positions[count] = i
        count += is_drawn
    return positions[:count]
