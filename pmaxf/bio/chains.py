"""Proteins laid end to end, and the windows over them, none of which crosses from one protein to the next."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import numpy as np
from Bio.Align import substitution_matrices

from pmaxf.bio.digest import digests_of
from pmaxf.bio.protein import AMINO_ACIDS, Protein
from pmaxf.parallel.team import Team

AMBIGUOUS, OUTSIDE, N_CODES = 20, 21, 22
"""A residue's code is its position in AMINO_ACIDS. Then come any other letter, and a place beyond the ends."""

WHOLE_PROTEIN = (-(2**40), 2**40)
"""A span of offsets for `Chains.means` that covers any protein."""

GAP = 20
"""The empty places around each protein in `Chains.padded`, and so the furthest that a window may reach."""

_BATCH = 5_000  # residues; a batch's arrays then stay in the processor's cache
_CODES = np.full(256, AMBIGUOUS, np.uint8)
_CODES[list(AMINO_ACIDS.encode())] = range(len(AMINO_ACIDS))
_CODES[list(b"UO")] = _CODES[list(b"CK")]  # selenocysteine and pyrrolysine


def residue_codes(sequence: str) -> np.ndarray:
    return _CODES[np.frombuffer(sequence.encode(), np.uint8)]


@cache
def blosum62() -> np.ndarray:
    """The substitution scores between the codes of residues."""
    matrix, letters = substitution_matrices.load("BLOSUM62"), AMINO_ACIDS + "X"
    return np.array([[matrix[one][other] for other in letters] for one in letters], np.float32)


class Chains:
    """Arrays "by residue" have a line for each residue of the first protein, then of the second, and so on."""

    def __init__(self, proteins: Sequence[Protein]) -> None:
        self.proteins = proteins
        self.lengths = np.array([len(protein) for protein in proteins], np.intp)
        self.starts = np.r_[0, self.lengths.cumsum()]
        self.codes = residue_codes("".join(protein.sequence for protein in proteins))
        self.owner = np.repeat(np.arange(len(proteins)), self.lengths)
        """Each residue's protein."""
        self.places = np.arange(len(self)) + GAP * (self.owner + 1)
        """Each residue's line in `padded`."""

    def __len__(self) -> int:
        return len(self.codes)

    def padded(self, values: np.ndarray, fill: float = 0) -> np.ndarray:
        """Values by residue, with GAP lines of `fill` before, between and after the proteins."""
        spread = np.full((len(self) + GAP * (len(self.lengths) + 1), *values.shape[1:]), fill, values.dtype)
        spread[self.places] = values
        return spread

    def means(self, values: np.ndarray, spans: Iterable[tuple[int, int]]) -> Iterator[np.ndarray]:
        """For each span of offsets, ends included, the mean over its part inside the protein; 0 if there is none."""
        sums = np.zeros((len(self) + 1, values.shape[1]))
        np.cumsum(values, axis=0, dtype=np.float64, out=sums[1:])
        here = np.arange(len(self))
        first, last = self.starts[self.owner], self.starts[self.owner + 1]
        for low, high in spans:
            start, stop = np.clip(here + low, first, last), np.clip(here + high + 1, first, last)
            totals = (sums.take(stop, axis=0) - sums.take(start, axis=0)).astype(np.float32)
            yield totals / np.maximum(stop - start, 1).astype(np.float32)[:, None]

    def positions(self) -> np.ndarray:
        """By residue, how many precede it in its protein."""
        return np.arange(len(self)) - self.starts[self.owner]

    def distances(self) -> np.ndarray:
        """By residue, the logarithms of the distance to each end and of the protein's length."""
        before, length = self.positions(), self.lengths[self.owner]
        return np.log(np.column_stack([before + 1, length - before, length]), dtype=np.float32)

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """Values by residue, as an array for each protein."""
        return np.split(values, self.starts[1:-1])

    def share(self, team: Team) -> slice:
        """This rank's proteins, chosen so that all have about as many residues."""
        first, last = self.starts.searchsorted(len(self) * np.array([team.rank, team.rank + 1]) // team.size)
        return slice(int(first), int(last))

    def residues(self, proteins: slice) -> slice:
        return slice(int(self.starts[proteins.start]), int(self.starts[proteins.stop]))


def batches(proteins: Iterable[Protein]) -> Iterator[Chains]:
    """Whole proteins, so few at a time that memory does not grow with their number."""
    batch, size = [], 0
    for protein in proteins:
        batch.append(protein)
        size += len(protein) + GAP
        if size >= _BATCH:
            yield Chains(batch)
            batch, size = [], 0
    if batch:
        yield Chains(batch)


def digests(proteins: Iterable[Protein]) -> np.ndarray:
    return digests_of(protein.sequence.encode() for protein in proteins)
