"""The spectrum and weighted-degree kernels, as sparse features whose dot products they are. So the SVM stays linear.

A *word* is some consecutive bases, as a number in base 4. Its *key* has in front of those digits where it lies: its
position, or its flank. A word with an unknown base has the key -1. A `Vocabulary` gives each key its column.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from pmaxf.bio.splice.windows import UNKNOWN
from pmaxf.learn.stored import Fields

LONGEST_WORD = 24
LONGEST_FLANK = 10_000
"""With these two limits a key fits in 63 bits."""

_LONGEST_WORD_IN_32_BITS = 8
_MOST_DIRECT_COLUMNS = 2**20  # beyond this, only the keys of training get a column
_BATCH = 256  # windows whose keys stay in the cache


@dataclass
class Spectrum:
    """Counts of the words of one length in each flank (Leslie, Eskin and Noble, 2002), scaled to norm 1."""

    stored = Fields("Spectrum", "before length vocabulary")

    before: int
    length: int
    vocabulary: Vocabulary

    @staticmethod
    def fit(codes: np.ndarray, before: int, length: int) -> Spectrum:
        keys = (_keys_by_flank(batch, before, length) for batch in _batches(codes))
        return Spectrum(before, length, Vocabulary.fit(keys, 2 * 4**length))

    def transform(self, codes: np.ndarray) -> Any:
        return sp.vstack([self._rows(batch) for batch in _batches(codes)], format="csr")

    def _rows(self, codes: np.ndarray) -> Any:
        keys = np.sort(_keys_by_flank(codes, self.before, self.length), axis=1)
        # The norm counts words that training never saw, as the kernel does. A run of r equal keys adds
        # r² = 1 + 3 + 5 + … to its square.
        position = np.arange(keys.shape[1])
        starts_run = np.diff(keys, prepend=-2) != 0
        place_in_run = position - np.maximum.accumulate(np.where(starts_run, position, 0), axis=1)
        squared_norms = ((2 * place_in_run + 1) * (keys >= 0)).sum(axis=1, keepdims=True)
        rows = _sparse(self.vocabulary.columns(keys), 1 / np.sqrt(np.maximum(squared_norms, 1)), self.vocabulary.size)
        rows.sum_duplicates()
        return rows


@dataclass
class WeightedDegree:
    """Which word of each length k up to d starts at each position (Rätsch and Sonnenburg, 2004).

    A match weighs d − k + 1, and a window without unknown bases has norm 1.
    """

    stored = Fields("WeightedDegree", "vocabularies")

    vocabularies: list[Vocabulary]
    """For each length from 1. Their columns follow each other."""

    @staticmethod
    def fit(codes: np.ndarray, degree: int) -> WeightedDegree:
        width = codes.shape[1]

        def vocabulary(length: int) -> Vocabulary:
            keys = (_keys_by_position(_words(batch, length)[-1], length) for batch in _batches(codes))
            return Vocabulary.fit(keys, (width - length + 1) * 4**length)

        return WeightedDegree([vocabulary(length) for length in range(1, min(degree, width) + 1)])

    def transform(self, codes: np.ndarray) -> Any:
        n_positions, values = self._positions_and_values(codes.shape[1])
        first_columns = np.cumsum([0, *(vocabulary.size for vocabulary in self.vocabularies)]).tolist()
        columns = np.empty((len(codes), n_positions.sum()), np.int32)
        for batch, columns_of_batch in zip(_batches(codes), _batches(columns), strict=True):
            by_length = np.split(columns_of_batch, n_positions.cumsum()[:-1], axis=1)
            for at, words in enumerate(_words(batch, len(self.vocabularies))):
                found = self.vocabularies[at].columns(_keys_by_position(words, at + 1))
                by_length[at][:] = (found + first_columns[at]) | np.minimum(found, 0)  # so that -1 stays -1
        return _sparse(columns, np.repeat(values, n_positions), first_columns[-1])

    def base_weights(self, normal: np.ndarray, width: int) -> np.ndarray:
        """Positions × bases: what each base adds to `normal` · features, on average over the other bases."""
        _, values = self._positions_and_values(width)
        effects = np.zeros(width * 4)
        first_column = 0
        for length, vocabulary in enumerate(self.vocabularies, 1):
            keys = vocabulary.keys()
            # Given one of its bases, a word is there with the chance that the others fit too.
            expected = normal[first_column : first_column + len(keys)] * values[length - 1] / 4 ** (length - 1)
            for offset in range(length):
                position = (keys >> 2 * length) + offset
                base = (keys >> 2 * (length - 1 - offset)) & 3
                effects += np.bincount(4 * position + base, expected, len(effects))
            first_column += vocabulary.size
        by_position = effects.reshape(width, 4)
        return by_position - by_position.mean(axis=1, keepdims=True)

    def _positions_and_values(self, width: int) -> tuple[np.ndarray, np.ndarray]:
        """For each length, how many words a window has, and the value of the feature of each."""
        degree = len(self.vocabularies)
        n_positions = width - np.arange(degree)
        weights = degree - np.arange(degree)
        return n_positions, np.sqrt(weights / (weights @ n_positions))


@dataclass
class Vocabulary:
    """A column for every possible key or, where those are too many, for each key seen in training."""

    stored = Fields("Vocabulary", "size seen")

    size: int
    seen: np.ndarray | None
    """Sorted, and ending with a key beyond all others, so that a search never passes the end."""

    @staticmethod
    def fit(keys: Iterator[np.ndarray], n_possible: int) -> Vocabulary:
        if n_possible <= _MOST_DIRECT_COLUMNS:
            return Vocabulary(n_possible, None)
        ordered = np.sort(np.concatenate([np.array([-1, n_possible]), *(batch.ravel() for batch in keys)]))
        seen = ordered[1:][ordered[1:] != ordered[:-1]]  # each key once, and without the first, which is -1
        return Vocabulary(len(seen), seen)

    def keys(self) -> np.ndarray:
        """The key of each column."""
        return np.arange(self.size) if self.seen is None else self.seen[:-1]

    def columns(self, keys: np.ndarray) -> np.ndarray:
        """-1 for a key that has no column."""
        if self.seen is None:
            return keys
        found = self.seen.searchsorted(keys.T.copy()).T  # keys of one position lie close together
        return np.where(self.seen[found] == keys, found, -1)


def _words(codes: np.ndarray, longest: int) -> list[np.ndarray]:
    """For each length up to `longest`, the word at each position; negative if it has an unknown base."""
    dtype = np.int32 if longest <= _LONGEST_WORD_IN_32_BITS else np.int64
    letters = np.where(codes == UNKNOWN, -1, codes.astype(dtype))
    words = [letters]
    for length in range(1, longest):
        words.append(words[-1][:, :-1] << 2 | letters[:, length:])
    return words


def _keys(words: np.ndarray, length: int, where: Any) -> np.ndarray:
    return np.maximum(words | (where << 2 * length), -1)


def _keys_by_position(words: np.ndarray, length: int) -> np.ndarray:
    return _keys(words, length, np.arange(words.shape[1], dtype=words.dtype))


def _keys_by_flank(codes: np.ndarray, before: int, length: int) -> np.ndarray:
    flanks = codes[:, :before], codes[:, before + 2 :]
    return np.hstack([_keys(_words(flank, length)[-1], length, side) for side, flank in enumerate(flanks)])


def _sparse(columns: np.ndarray, values: np.ndarray, width: int) -> Any:
    """Rows with `values` in `columns`, leaving out the columns of -1."""
    data = np.broadcast_to(values.astype(np.float32), columns.shape)
    counts = np.full(len(columns), columns.shape[1])
    if columns.min(initial=0) < 0:
        is_kept = columns >= 0
        data, columns = data[is_kept], columns[is_kept]
        counts = np.count_nonzero(is_kept, axis=1)
    indptr = np.append(0, counts.cumsum()).astype(sp.get_index_dtype(maxval=columns.size))
    return sp.csr_array((data.flatten(), columns.ravel().astype(np.int32, copy=False), indptr), (len(counts), width))


def _batches(rows: np.ndarray) -> Iterator[np.ndarray]:
    return (rows[first : first + _BATCH] for first in range(0, len(rows), _BATCH))
