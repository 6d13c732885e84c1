"""Cut a text into words, and number the different ones, without a Python object for each word.

A word is a span: its start and stop in the text's bytes. `spans` is always an array with one such pair on each line.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pmaxf.parallel.compiled import kernel

BLOCK = 2**16
"""Words are converted in blocks of about this many, which stay in the cache."""

NEWLINE, SPACE = b"\n "
_BYTES_PER_WORD = 8  # typically, with the spaces after it
_FNV_PRIME = np.uint64(0x100000001B3)
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴/φ, which mixes a hash into its high bits (Fibonacci hashing)


def words_by_line(text: bytes, start: int, stop: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of whole lines, each as the spans of its words and the number of words on each line that has any."""
    while start < stop:
        line_end = text.find(b"\n", start + _BYTES_PER_WORD * BLOCK, stop)
        end = stop if line_end < 0 else line_end + 1
        most_words = (end - start) // 2 + 1
        spans = np.empty((most_words, 2), np.int64)
        counts = np.zeros(most_words + 1, np.int64)
        n_words, n_lines = _split(np.frombuffer(text, np.uint8), start, end, spans, counts)
        if n_words:
            yield spans[:n_words], counts[:n_lines]
        start = end


def as_strings(text: bytes, spans: np.ndarray) -> list[str]:
    """The words as text. They are copied into one string, a line each, which is then decoded and split at once."""
    sizes = spans[:, 1] - spans[:, 0] + 1  # with the line end
    ends = np.cumsum(sizes)
    shifts = spans[:, 0] - (ends - sizes)  # from a word's place in the copy to its place in the text
    letters = np.frombuffer(text, np.uint8)[np.arange(sizes.sum()) + np.repeat(shifts, sizes)]
    letters[ends - 1] = NEWLINE
    return letters.tobytes().decode().split("\n")[:-1]


class NameTable:
    """Numbers the different words of a text in the order in which they are added.

    It is a hash table with linear probing, at most half full.
    """

    def __init__(self, text: bytes) -> None:
        self._text = text
        self._count = 0
        self._spans = np.empty((0, 2), np.int64)  # of the names, by number
        self._slots = np.zeros(1, np.int32)  # a name's number plus one, or 0 if the slot is free

    def __len__(self) -> int:
        return self._count

    def add(self, spans: np.ndarray) -> np.ndarray:
        """Each word's number, which is the next unused one if the word is new."""
        if self._count + len(spans) > len(self._spans):
            self._grow(2 * self._count + len(spans))
        return self._look_up(spans, adding=True)

    def find(self, spans: np.ndarray) -> np.ndarray:
        """Each word's number, or -1 if it was never added."""
        return self._look_up(spans, adding=False)

    def as_list(self) -> list[str]:
        known = self._spans[: self._count]
        names = []
        for first in range(0, len(known), BLOCK):
            names += as_strings(self._text, known[first : first + BLOCK])
        return names

    def _grow(self, least_room: int) -> None:
        known = self._spans[: self._count]
        room = 1 << least_room.bit_length()
        self._spans = np.empty((room, 2), np.int64)
        self._slots = np.zeros(2 * room, np.int32)
        self._count = 0
        self._look_up(known, adding=True)

    def _look_up(self, spans: np.ndarray, adding: bool) -> np.ndarray:
        numbers = np.empty(len(spans), np.int32)
        letters = np.frombuffer(self._text, np.uint8)
        self._count = _number_words(letters, spans, numbers, self._slots, self._spans, self._count, adding)
        return numbers


@kernel
def _split(text: Any, at: int, stop: int, spans: Any, counts: Any) -> tuple[int, int]:
    """Fill `spans` and `counts`, and return the numbers of words and of lines. Control characters are white space."""
    words = lines = 0
    while at < stop:
        if text[at] <= SPACE:
            if text[at] == NEWLINE and counts[lines] > 0:
                lines += 1
            at += 1
        else:
            spans[words, 0] = at
            while at < stop and text[at] > SPACE:
                at += 1
            spans[words, 1] = at
            words += 1
            counts[lines] += 1
    if counts[lines] > 0:
        lines += 1
    return words, lines


@kernel
def _number_words(text: Any, spans: Any, numbers: Any, slots: Any, known: Any, count: int, adding: bool) -> int:
    """Fill `numbers` from the arrays of a `NameTable`, which holds `count` names. Returns its new count."""
    mask = len(slots) - 1
    for word in range(len(spans)):
        start = spans[word, 0]
        size = spans[word, 1] - start
        code = np.uint64(0)
        for at in range(start, start + size):
            code = (code ^ np.uint64(text[at])) * _FNV_PRIME
        slot = np.int64((code * _GOLDEN_RATIO) >> np.uint64(32)) & mask
        while slots[slot]:  # until the slot of this word, or a free one
            other = known[slots[slot] - 1, 0]
            if known[slots[slot] - 1, 1] - other == size:
                same = 0
                while same < size and text[start + same] == text[other + same]:
                    same += 1
                if same == size:
                    break
            slot = (slot + 1) & mask
        if adding and not slots[slot]:
            known[count, 0] = start
            known[count, 1] = start + size
            count += 1
            slots[slot] = count
        numbers[word] = slots[slot] - 1
    return count
