"""What each task calls a residue, and how the letters of label files map to that."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pmaxf.bio.protein import PREDICTED_STATES, Protein
from pmaxf.errors import InputError

UNKNOWN = -1
"""The code of a residue with no label. The states have the codes from 0."""

_STRAY = -2  # the code of a letter that is no label
_UNKNOWN_LETTERS = "UX?"


@dataclass(frozen=True)
class ResidueState:
    letter: str
    noun: str
    spellings: str
    """The labels that mean it, in either case."""
    term: str | None
    """What the Sequence Ontology calls a run of it, if such runs are worth listing."""


@dataclass(frozen=True)
class States:
    task: str
    members: tuple[ResidueState, ...]

    def __len__(self) -> int:
        return len(self.members)

    @property
    def letters(self) -> str:
        return "".join(state.letter for state in self.members)

    @property
    def spellings(self) -> str:
        return "".join(state.spellings for state in self.members) + _UNKNOWN_LETTERS

    def truth(self, protein: Protein) -> np.ndarray:
        """Each residue's position in `members`, or UNKNOWN where it is unresolved or has no label."""
        if protein.labels is None:
            raise InputError(
                f"{protein.name!r} has no labels. Put them on a line under its sequence, "
                "or add a file of labels with the same names."
            )
        truth = self._encode(protein.labels, repr(protein.name))
        return truth if protein.resolved is None else np.where(protein.resolved, truth, np.int8(UNKNOWN))

    def predicted(self, proteins: Sequence[Protein], predictor: str) -> np.ndarray:
        """Residues × states: a predictor's probabilities. One that only makes calls counts as certain."""
        # The probabilities that each code stands for. The last line, which UNKNOWN picks, is even over all states.
        by_code = np.vstack([np.eye(len(self)), np.full(len(self), 1 / len(self))]).astype(np.float32)
        tables = []
        for protein in proteins:
            if (own := protein.predictions.get(predictor)) is None:
                raise InputError(
                    f"{protein.name!r} has no {predictor} prediction; the model needs one for every protein. "
                    f"Add it with --predictor {predictor}=PATH."
                )
            subject = f"The {predictor} prediction of {protein.name!r}"
            if isinstance(own, str):
                tables.append(by_code[self._encode(own, subject)])
            elif set(columns := PREDICTED_STATES[own.shape[1]]) <= set(self.spellings):
                tables.append(own @ by_code[self._encode(columns, subject)])
            else:
                raise InputError(f"{subject} is of the states {columns}, not those of the {self.task} task; remove it.")
        return np.concatenate(tables)

    def _encode(self, letters: str, subject: str) -> np.ndarray:
        codes = self._codes[np.frombuffer(letters.encode("ascii", "backslashreplace"), np.uint8)]
        if (stray := codes == _STRAY).any():
            at = int(stray.argmax())
            known = "; ".join(f"{state.noun}: {state.spellings}" for state in self.members)
            raise InputError(
                f"{subject} has the label {letters[at]!r} at residue {at + 1}, which the {self.task} "
                f"task does not know. Use these ({known}; unknown: {_UNKNOWN_LETTERS})."
            )
        return codes

    @cached_property
    def _codes(self) -> np.ndarray:
        """By byte."""
        codes = np.full(256, _STRAY, np.int8)
        for code, letters in enumerate([_UNKNOWN_LETTERS, *(state.spellings for state in self.members)], UNKNOWN):
            codes[list((letters + letters.lower()).encode())] = code
        return codes


# DSSP's eight states reduce to three in the usual way: H, G and I are helix, and E and B are strand.
_COIL = ResidueState("C", "coil", "CLTSP-", "peptide_coil")
SECONDARY = States(
    "secondary",
    (ResidueState("H", "helix", "HGI", "peptide_helix"), ResidueState("E", "strand", "EB", "beta_strand"), _COIL),
)
COIL = States("coil", (ResidueState("N", "non-coil", "NHGIEB", None), _COIL))
MEMBRANE = States(
    "membrane",
    (
        ResidueState("N", "non-membrane", "NIOSP12.", None),
        ResidueState("M", "membrane", "MHB", "transmembrane_polypeptide_region"),
    ),
)


def runs(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each run of equal values starts and stops."""
    edges = np.flatnonzero(values[1:] != values[:-1]) + 1
    return np.r_[0, edges], np.r_[edges, len(values)]
