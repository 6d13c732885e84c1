"""A protein, with whatever is known about each of its residues."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pmaxf.bio.fasta import PROTEIN
from pmaxf.errors import InputError

AMINO_ACIDS = "ARNDCQEGHILKMFPSTWYV"
PROFILE_WIDTHS = (20, 40, 42)
PREDICTED_STATES = {3: "HEC", 2: "NM"}
"""What the columns of a predictor's probabilities are, by their number."""


@dataclass(frozen=True, eq=False)
class Protein:
    """Everything but the name and the sequence is optional, and has an entry for each residue."""

    name: str
    sequence: str
    labels: str | None = None
    """In the letters of the task's `States`."""
    resolved: np.ndarray | None = None
    """False where the label is neither learned nor scored."""
    profile: np.ndarray | None = None
    """PSI-BLAST's columns: 20 scores in the order of AMINO_ACIDS, then perhaps 20 percentages and its last two."""
    predictions: Mapping[str, np.ndarray | str] = field(default_factory=dict)
    """By predictor: its calls, as labels; or its probabilities of helix, strand and coil, or of not membrane and
    membrane."""
    description: str = ""
    """The header lines that named it."""

    def __post_init__(self) -> None:
        def put(name: str, value: Any) -> None:  # the class is frozen
            object.__setattr__(self, name, value)

        put("sequence", PROTEIN.clean(str(self.sequence), repr(self.name)))
        if self.labels is not None:
            put("labels", self._one_each("".join(self.labels), "labels"))
        if self.resolved is not None:
            if not np.isin(self.resolved, (0, 1)).all() or np.ndim(self.resolved) != 1:
                raise InputError(f"The mask of {self.name!r} must be a row of ones (resolved) and zeros.")
            put("resolved", self._one_each(np.asarray(self.resolved, bool), "mask entries"))
        if self.profile is not None:
            put("profile", self._table(self.profile, "profile", PROFILE_WIDTHS))
        put("predictions", {name: self._prediction(name, own) for name, own in self.predictions.items()})

    def __len__(self) -> int:
        return len(self.sequence)

    def _one_each(self, values: Any, noun: str) -> Any:
        if len(values) != len(self):
            raise InputError(
                f"{self.name!r} has {len(self):,} residues but {len(values):,} {noun}; give one for each residue."
            )
        return values

    def _table(self, values: Any, noun: str, widths: tuple[int, ...]) -> np.ndarray:
        with np.errstate(over="ignore"):
            table = np.asarray(values, np.float32)
        if table.ndim != 2 or table.shape[1] not in widths:
            allowed = " or ".join(map(str, widths))
            raise InputError(f"The {noun} of {self.name!r} has shape {table.shape}; give residues × {allowed}.")
        if not (finite := np.isfinite(table).all(axis=1)).all():
            raise InputError(f"The {noun} of {self.name!r} lacks a number at residue {finite.argmin() + 1}; add it.")
        return self._one_each(table, f"lines in its {noun}")

    def _prediction(self, predictor: str, values: Any) -> np.ndarray | str:
        if isinstance(values, str):
            return str(self._one_each(values, f"calls by {predictor}"))
        table = self._table(values, f"{predictor} prediction", tuple(PREDICTED_STATES))
        totals = table.sum(axis=1, keepdims=True)
        if (wrong := (table < 0).any(axis=1) | (totals[:, 0] == 0)).any():
            raise InputError(
                f"The {predictor} prediction of {self.name!r} is negative or all zero at residue "
                f"{wrong.argmax() + 1}; give probabilities."
            )
        return table / totals
