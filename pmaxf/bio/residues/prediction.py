"""A protein's predicted states, and the files that hold them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from pmaxf.bio.gff import GFF_SUFFIXES, Feature, write_gff
from pmaxf.bio.states import States, runs
from pmaxf.errors import InputError
from pmaxf.io.paths import PathLike
from pmaxf.io.text.compression import plain_suffix, writing_text
from pmaxf.io.text.spreadsheet import check_table_name, delimiter_of, lines

# Looking a probability's text up is many times quicker than formatting it.
_THOUSANDTHS = np.array([f"{count / 1000:.3f}" for count in range(1001)], object)


@dataclass(frozen=True, eq=False)
class ProteinPrediction:
    name: str
    sequence: str
    kinds: States
    probabilities: np.ndarray
    """Residues × states, in the order of `kinds.letters`."""
    calls: np.ndarray
    """Each residue's state, as a position in `kinds.letters`: the likeliest, unless a grammar rules that out."""

    @property
    def states(self) -> str:
        """A letter for each residue."""
        return np.frombuffer(self.kinds.letters.encode(), np.uint8)[self.calls].tobytes().decode()

    @property
    def confidence(self) -> np.ndarray:
        """The probability that each residue's state is right."""
        return self.probabilities[np.arange(len(self.calls)), self.calls]

    def segments(self) -> list[Feature]:
        """The runs of one state, each scored by its mean confidence."""
        starts, stops = runs(self.calls)
        scores = np.add.reduceat(self.confidence, starts) / (stops - starts)
        terms = [self.kinds.members[call].term for call in self.calls[starts].tolist()]
        found = zip(terms, starts.tolist(), stops.tolist(), scores.tolist(), strict=True)
        return [Feature(self.name, term, start, stop, score) for term, start, stop, score in found if term]


def write_residues(path: PathLike, predictions: Iterable[ProteinPrediction]) -> None:
    """A line for each residue, whole or not at all: TSV, or CSV if the name ends so."""
    check_table_name(path)
    with writing_text(path) as stream:
        stream.writelines(residue_table(predictions, delimiter_of(path, "\t")))


def write_segments(path: PathLike, predictions: Iterable[ProteinPrediction]) -> None:
    """The segments as GFF3, whole or not at all."""
    write_gff(path, (segment for prediction in predictions for segment in prediction.segments()))


def write_states(path: PathLike, predictions: Iterable[ProteinPrediction]) -> None:
    """FASTA with each protein's states in place of its sequence, whole or not at all."""
    with writing_text(path) as stream:
        stream.writelines(f">{one.name}\n{one.states}\n" for one in predictions)


def writer_for(path: PathLike) -> Callable[[PathLike, Iterable[ProteinPrediction]], None]:
    """The one of those three that the name's ending asks for."""
    writers = dict.fromkeys((".tsv", ".csv", ".tab", ".txt", ""), write_residues)
    writers |= dict.fromkeys(GFF_SUFFIXES, write_segments) | dict.fromkeys((".fasta", ".fa", ".fas"), write_states)
    if plain_suffix(path) not in writers:
        raise InputError(
            f"The name {path} says no format. End it with .tsv or .csv for a line for each residue, "
            ".gff3 for segments, or .fasta for a string of states for each protein."
        )
    return writers[plain_suffix(path)]


def residue_table(predictions: Iterable[ProteinPrediction], delimiter: str = "\t") -> Iterator[str]:
    """The header, then each protein's lines."""
    for number, one in enumerate(predictions):
        if number == 0:
            header = ["protein", "position", "residue", "state", "confidence"]
            yield delimiter.join(header + [f"p_{letter}" for letter in one.kinds.letters]) + "\n"
        (name,) = lines([[one.name]], delimiter)  # the only cell that may need quoting
        length = len(one.sequence)
        thousandths = np.rint(1000 * np.vstack([one.confidence, one.probabilities.T])).astype(np.intp)
        columns = [[name] * length, map(str, range(1, length + 1)), one.sequence, one.states]
        columns += _THOUSANDTHS[thousandths].tolist()
        yield "\n".join(map(delimiter.join, zip(*columns, strict=True))) + "\n"
