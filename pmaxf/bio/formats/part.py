"""What one file says about one protein. Readers make parts, and `grouping` and `merging` join them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


class Stretch(NamedTuple):
    """Consecutive residues that a structure resolves."""

    residues: str
    labels: str


@dataclass
class FilePart:
    title: str
    """A header line or, where the format has none, the file's stem."""
    source: str
    sequence: str | None = None
    labels: str | None = None
    resolved: np.ndarray | None = None
    profile: np.ndarray | None = None
    predictions: dict[str, np.ndarray | str] = field(default_factory=dict)
    """By the name that the format gives its predictor."""
    stretches: list[Stretch] = field(default_factory=list)
    """From a structure. What lies between them is not known."""
    is_titled: bool = True
    """False if the title is only a file's stem."""
    may_be_labels: bool = False
    """Whether `sequence` is from a FASTA file whose every letter could also be a label."""
    inexactness: int = 0
    """Among one predictor's files on the same protein, the lowest is used."""

    @property
    def word(self) -> str:
        """The usual name: a header's first word."""
        return self.title.split()[0] if self.is_titled else self.title


UNNAMED = ""
"""The predictor of a format that several programs write. Only the user can say which one it was."""
