"""Put together what the parts of files say about one protein, and refuse those that disagree."""

from typing import Any, NamedTuple

import numpy as np

from pmaxf.bio.formats.part import FilePart
from pmaxf.bio.formats.stretches import placed_labels
from pmaxf.bio.states import SECONDARY
from pmaxf.errors import InputError

_FIELDS = ("sequence", "labels", "resolved", "profile")
_TO_THREE_STATES = {ord(letter): state.letter for state in SECONDARY.members for letter in state.spellings}


class _Stated(NamedTuple):
    value: Any
    source: str


def merged(name: str, parts: list[FilePart]) -> dict[str, Any]:
    """The arguments of `Protein`. Where parts agree without being equal, the first counts."""
    stated: dict[str, _Stated] = {}
    predictions: dict[str, np.ndarray | str] = {}
    for part in sorted(parts, key=lambda part: bool(part.stretches)):  # structures last, since they need the sequence
        values = {key: getattr(part, key) for key in _FIELDS}
        if part.stretches:
            values |= _from_structure(name, part, stated.get("sequence"))
        values |= {f"{predictor} prediction": table for predictor, table in part.predictions.items()}
        for key, value in values.items():
            if value is not None:
                new = _Stated(value, part.source)
                _check_agreement(name, key, stated.setdefault(key, new), new)
        predictions |= part.predictions
    if "sequence" not in stated:
        raise InputError(f"{name!r} in {parts[0].source} has no sequence; add a FASTA file that has this name.")
    return {key: stated[key].value for key in _FIELDS if key in stated} | {"predictions": predictions}


def _from_structure(name: str, chain: FilePart, sequence: _Stated | None) -> dict[str, str]:
    """Labels for the sequence that another file has. With no such file, the resolved residues are the sequence."""
    if sequence is None:
        return {
            "sequence": "".join(stretch.residues for stretch in chain.stretches),
            "labels": "".join(stretch.labels for stretch in chain.stretches),
        }
    if (labels := placed_labels(chain.stretches, sequence.value)) is None:
        raise InputError(
            f"The residues of {name!r} in {chain.source} do not occur in its sequence in {sequence.source}; "
            "give the sequence of that structure, or rename one of the two."
        )
    return {"labels": labels}


def _check_agreement(name: str, key: str, first: _Stated, other: _Stated) -> None:
    if first is other or _agree(key, first.value, other.value):
        return
    places = " and ".join(dict.fromkeys([first.source, other.source]))
    message = f"{name!r} appears twice, in {places}, and differs in its {key}; rename or remove one."
    if key == "labels" or key not in _FIELDS:
        message += " Give a predictor's output as --predictor NAME=PATH."
    raise InputError(message)


def _agree(key: str, one: Any, other: Any) -> bool:
    if key == "labels":  # the same protein may come in eight states and in three
        return bool(one.translate(_TO_THREE_STATES) == other.translate(_TO_THREE_STATES))
    if key == "sequence" and one != other:  # PSI-BLAST writes X for what it masks or does not know
        return len(one) == len(other) and all(a == b or "X" in (a, b) for a, b in zip(one, other, strict=True))
    return bool(np.array_equal(one, other))
