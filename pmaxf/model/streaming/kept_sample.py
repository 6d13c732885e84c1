"""An even sample of streamed rows, kept from one pass, so that later samples need no pass of their own.

Each row has a fixed random *lot* between 0 and 1, and is in the sample if that is under the sample's `chance`. So any
smaller sample is a part of this one.
"""

from typing import Any, NamedTuple

import numpy as np

from pmaxf.model import arrays
from pmaxf.model.problem import Problem
from pmaxf.rows import sampling

_SEED = 0
# In the first pass a row's number is not yet known, so its lot goes by its block's number and its position there.
_PLACES_PER_BLOCK = 2**40
# The chance is set as if this share of the bytes that the blocks so far predict had been seen already. That spares
# copying rows only to drop them. If the later blocks are far smaller, the sample is too, which costs a pass.
_FORESIGHT = 0.3
_GROWTH_BETWEEN_THINNINGS = 1.5  # of the bytes seen; the sample meanwhile outgrows its size by ln 1.5, or 40%


class _Drawn(NamedTuple):
    """The rows that were drawn from one block."""

    places: np.ndarray
    row_data: dict[str, Any]

    def thinned(self, chance: float) -> "_Drawn":
        kept = np.flatnonzero(sampling.lots(self.places, _SEED) < chance)
        return (
            self if len(kept) == len(self.places) else _Drawn(self.places[kept], arrays.take_rows(self.row_data, kept))
        )


class KeptSample:
    """Rows of the blocks with these `numbers`. The `chance` falls as blocks are added, to keep about `most_bytes`."""

    def __init__(self, numbers: range, most_bytes: float = np.inf, chance: float = 1.0) -> None:
        self.chance = chance
        self._numbers, self._most_bytes = numbers, most_bytes
        self._bytes_seen = 0.0
        self._bytes_seen_when_thinned = most_bytes
        self._drawn: list[_Drawn] = []

    def add(self, number: int, block: Problem) -> None:
        self._bytes_seen += block.row_bytes * block.m
        share_seen = (number + 1 - self._numbers.start) / len(self._numbers)
        expected_bytes = max(self._bytes_seen, _FORESIGHT * self._bytes_seen / share_seen)
        self.chance = min(self._most_bytes / expected_bytes, self.chance)
        first_place = number * _PLACES_PER_BLOCK
        positions = sampling.evenly(first_place, block.m, self.chance, _SEED)
        if len(positions):
            self._drawn.append(_Drawn(first_place + positions, block.replace(row_names=None).row_data(positions)))
        if self._bytes_seen > _GROWTH_BETWEEN_THINNINGS * self._bytes_seen_when_thinned:
            self.thin()

    def thin(self) -> None:
        """Drop the rows that were drawn at an earlier, higher chance."""
        for slot, drawn in enumerate(self._drawn):  # in place, so that the sample is not held twice
            self._drawn[slot] = drawn.thinned(self.chance)
        self._bytes_seen_when_thinned = self._bytes_seen

    def draw(self, chance: float) -> tuple[np.ndarray, np.ndarray, list[dict[str, Any]]]:
        """For a chance no higher than the sample's: the rows' block numbers, their positions there, and their data."""
        thinned = [drawn.thinned(chance) for drawn in self._drawn]
        places = np.concatenate([np.empty(0, np.int64), *(drawn.places for drawn in thinned)])
        block_numbers, positions = np.divmod(places, _PLACES_PER_BLOCK)
        return block_numbers, positions, [drawn.row_data for drawn in thinned]
