"""What one file says about one protein."""

from dataclasses import dataclass, field

import numpy as np


@dataclass
class Part:
    title: str
    """A header line or, where the format has none, the file's stem."""
    source: str
    sequence: str | None = None
    labels: str | None = None
    resolved: np.ndarray | None = None
    profile: np.ndarray | None = None
    predictions: dict[str, np.ndarray] = field(default_factory=dict)
    is_titled: bool = True
    """False if the title is only a file's stem."""
    may_be_labels: bool = False
    """Whether `sequence` is from a FASTA file whose every letter could also be a label."""

    @property
    def word(self) -> str:
        return self.title.split()[0] if self.is_titled else self.title
