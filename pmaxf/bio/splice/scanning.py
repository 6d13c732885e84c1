"""Find and score every candidate site of whole sequences."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import expit

from pmaxf.bio.fasta import DNA
from pmaxf.bio.splice.windows import UNKNOWN, A, C, Cut, G, T, encode

_COMPLEMENT = np.array([T, G, C, A, UNKNOWN], np.uint8)
_STRETCH = 200_000  # bases at a time: short sequences are joined up to this, and a chromosome is taken in such parts

Scorer = Callable[[np.ndarray], np.ndarray]
"""From windows of codes to their log-odds."""


class Sites(NamedTuple):
    """The candidate sites of one sequence, in order of position."""

    start: np.ndarray
    """Where the two bases start on the sequence as given, from 0. On the minus strand they read CT or AC there."""
    strand: np.ndarray
    score: np.ndarray
    """The log-odds of a true site."""
    known: np.ndarray
    """The share of the window that is A, C, G or T. It is below 1 near the ends and near an N."""

    @property
    def probability(self) -> np.ndarray:
        return expit(self.score)


def scan_sequences(sequences: Iterable[str], cut: Cut, strands: str, score: Scorer) -> Iterator[Sites]:
    """The sites of each sequence in turn. `strands` is "+", "-" or "+-"."""
    for codes, offsets in _joined(sequences, gap=max(cut.before, cut.after, 1)):
        sites = _scan(codes, cut, strands, score)
        edges = [*sites.start.searchsorted(offsets), len(sites.start)]
        for offset, (first, stop) in zip(offsets, pairwise(edges), strict=True):
            own = Sites(*(column[first:stop] for column in sites))
            yield own._replace(start=own.start - offset)


def _joined(sequences: Iterable[str], gap: int) -> Iterator[tuple[np.ndarray, list[int]]]:
    """The codes of several sequences at a time, with `gap` unknown bases between them, and where each starts."""
    held, offsets, length = [], [], 0
    for number, sequence in enumerate(sequences):
        held.append(DNA.clean(sequence, f"Sequence {number}"))
        offsets.append(length)
        length += len(held[-1]) + gap
        if length >= _STRETCH:
            yield encode(("N" * gap).join(held)), offsets
            held, offsets, length = [], [], 0
    if held:
        yield encode(("N" * gap).join(held)), offsets


def _scan(codes: np.ndarray, cut: Cut, strands: str, score: Scorer) -> Sites:
    batches = [Sites(np.empty(0, np.int64), np.empty(0, "U1"), np.empty(0), np.empty(0))]
    for strand in strands:
        for starts, windows in _candidates(codes, cut, strand):
            known = (windows != UNKNOWN).mean(axis=1)
            batches.append(Sites(starts, np.full(len(starts), strand), score(windows), known))
    sites = Sites(*map(np.concatenate, zip(*batches, strict=True)))
    order = np.argsort(sites.start, kind="stable")
    return Sites(*(column[order] for column in sites))


def _candidates(codes: np.ndarray, cut: Cut, strand: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of a strand's candidates: where each pair starts on the given sequence, and its window along the strand.

    Bases beyond the ends are unknown.
    """
    left, right, pair = cut.before, cut.after, encode(cut.pair)
    if strand == "-":
        left, right, pair = right, left, _COMPLEMENT[pair[::-1]]
    windows = sliding_window_view(np.pad(codes, (left, right + 1), constant_values=UNKNOWN), left + 2 + right)
    for first in range(0, len(codes), _STRETCH):
        stretch = codes[first : first + _STRETCH + 1]
        starts = first + np.flatnonzero((stretch[:-1] == pair[0]) & (stretch[1:] == pair[1]))
        if len(starts):
            yield starts, windows[starts] if strand == "+" else _COMPLEMENT[windows[starts, ::-1]]
