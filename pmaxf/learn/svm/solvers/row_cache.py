"""The kernel rows that `decomposition` keeps between rounds: those of the free rows, whose β keeps changing."""

from functools import cached_property

import numpy as np

from pmaxf.learn.svm import smo
from pmaxf.learn.svm.gram import Gram


class RowCache:
    """Holds this rank's `share` of the columns of as many rows as fit in `size` bytes."""

    def __init__(self, gram: Gram, share: slice, size: float) -> None:
        self.gram, self.share, self.size = gram, share, size
        self.slots = np.full(gram.shape[0], -1)
        """Where each row is in `values`, or -1."""

    @cached_property
    def values(self) -> np.ndarray:
        width = self.share.stop - self.share.start
        return np.empty((int(min(len(self.slots), self.size / 8 / max(width, 1))), width))

    def times(self, rows: np.ndarray, change: np.ndarray, keep: np.ndarray) -> np.ndarray:
        """K[share, rows] · change. Afterwards the cache holds only rows where `keep` is true."""
        out = np.zeros(self.values.shape[1])
        rows, change = self._add_held(rows, change, out)
        self.slots[~keep] = -1
        self._hold(rows[keep[rows]])
        rows, change = self._add_held(rows, change, out)
        return out + self.gram.part(self.share, rows).times(change)

    def _add_held(self, rows: np.ndarray, change: np.ndarray, out: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Add the cached rows' part of the product. Returns the other rows, and their changes."""
        slots = self.slots[rows]
        smo.add_rows(self.values, slots, change, out)
        return rows[slots < 0], change[slots < 0]

    def _hold(self, rows: np.ndarray) -> None:
        """Compute as many of these rows as there are vacant slots."""
        is_vacant = np.ones(len(self.values), bool)
        is_vacant[self.slots[self.slots >= 0]] = False
        slots = np.flatnonzero(is_vacant)[: len(rows)]
        rows = rows[: len(slots)]
        self.slots[rows] = slots

        def store(down: slice, across: slice, tile: np.ndarray) -> None:
            self.values[slots[down], across] = tile

        self.gram.part(rows, self.share).each_tile(store)
