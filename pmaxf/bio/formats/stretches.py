"""Place the stretches that a structure resolves on the protein's whole sequence, which is what predictors read."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from pmaxf.bio.formats.part import Stretch

# A structure is matched to a sequence of another name only if it covers this share of it: a bound peptide fits many.
_LEAST_COVERAGE = 0.5


def placed_labels(stretches: list[Stretch], sequence: str) -> str | None:
    """Labels for the whole sequence, or None if the stretches do not all occur in it, in order.

    Residues in no stretch are unknown. So are those of a stretch that fits in more than one place.
    """
    pieces = [residues for residues, _ in stretches]
    earliest = _earliest(pieces, sequence)
    from_the_end = _earliest([piece[::-1] for piece in reversed(pieces)], sequence[::-1])
    if earliest is None or from_the_end is None:
        return None
    labels = ["X"] * len(sequence)
    for stretch, start, residues_after in zip(stretches, earliest, reversed(from_the_end), strict=True):
        stop = start + len(stretch.labels)
        if stop + residues_after == len(sequence):  # its earliest place is its latest too
            labels[start:stop] = stretch.labels
    return "".join(labels)


class SequenceSearch:
    """Finds the sequences that a structure may be of."""

    def __init__(self, sequences: Sequence[str]) -> None:
        self._sequences = sequences
        self._text = " ".join(sequences)
        self._stops = np.cumsum([len(one) + 1 for one in sequences])

    def holding(self, stretches: list[Stretch]) -> Iterator[int]:
        """The positions of those sequences. One search for the longest run of known residues finds the candidates."""
        probe = max((piece for residues, _ in stretches for piece in residues.split("X")), key=len)
        resolved = sum(len(residues) for residues, _ in stretches)
        start = 0
        while probe and (start := self._text.find(probe, start)) >= 0:
            at = int(self._stops.searchsorted(start, "right"))
            if resolved >= _LEAST_COVERAGE * len(self._sequences[at]) and placed_labels(stretches, self._sequences[at]):
                yield at
            start = int(self._stops[at])


def _earliest(pieces: list[str], sequence: str) -> list[int] | None:
    """Where each piece starts if all lie as early as they can. An X, on either side, matches any residue."""
    starts, end = [], 0
    for piece in pieces:
        if "X" in piece or "X" in sequence:
            pattern = re.compile("".join("." if letter == "X" else f"[{re.escape(letter)}X]" for letter in piece))
            start = found.start() if (found := pattern.search(sequence, end)) else -1
        else:
            start = sequence.find(piece, end)
        if start < 0:
            return None
        starts.append(start)
        end = start + len(piece)
    return starts
