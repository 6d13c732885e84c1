"""What the LP and MPS writers both take, and how they make text without a Python loop over the entries.

Pieces of text are held in NumPy arrays of objects. Those are indexed and laid side by side, and then joined once.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

_BLOCK_ENTRIES = 2**14  # their pieces of text then stay in the cache


@dataclass(frozen=True)
class WholeProblem:
    """All ranks' rows, under legal names, with the objective's constant as a last column."""

    A: Any
    b: np.ndarray
    b_upper: np.ndarray
    row_names: list[str]
    column_names: list[str]
    c: np.ndarray
    q: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    maximize: bool
    notes: list[str]


class EntryBlock(NamedTuple):
    """Some consecutive rows of a CSR matrix, or columns of a CSC matrix."""

    which: slice
    counts: np.ndarray
    """The number of entries in each."""
    indices: np.ndarray
    values: np.ndarray


def entry_blocks(A: Any) -> Iterator[EntryBlock]:
    first = 0
    while first < len(A.indptr) - 1:
        most_that_fit = int(np.searchsorted(A.indptr, int(A.indptr[first]) + _BLOCK_ENTRIES, "right")) - 1
        last = max(first + 1, most_that_fit)
        entries = slice(A.indptr[first], A.indptr[last])
        yield EntryBlock(slice(first, last), np.diff(A.indptr[first : last + 1]), A.indices[entries], A.data[entries])
        first = last


def is_ranged(b: np.ndarray, b_upper: np.ndarray) -> np.ndarray:
    return np.isfinite(b) & np.isfinite(b_upper) & (b < b_upper)


def pieces(texts: Iterable[str]) -> np.ndarray:
    return np.fromiter(texts, object)


def interleaved(*fields: np.ndarray) -> str:
    """The first piece of each field, then the second of each, and so on."""
    laid_out: list[str] = [""] * sum(map(len, fields))
    for at, field in enumerate(fields):
        laid_out[at :: len(fields)] = field.tolist()
    return "".join(laid_out)
