"""Join what several files say about each protein."""

from collections import defaultdict
from typing import Any

import numpy as np

from pmaxf.bio.fasta import PROTEIN
from pmaxf.bio.formats.part import Part
from pmaxf.bio.states import SECONDARY
from pmaxf.errors import InputError

_THREE_STATES = {ord(letter): state.letter for state in SECONDARY.members for letter in state.spellings}


def grouped(parts: list[Part]) -> dict[str, list[Part]]:
    """By protein. Its name is the header's first word, or the whole header where words are shared."""
    _settle_labels(parts)
    sequences, titles = defaultdict(set), defaultdict(set)
    for part in parts:
        if part.sequence is not None:
            part.sequence = PROTEIN.clean(part.sequence, f"{part.title!r} in {part.source}")
            if part.is_titled:
                sequences[part.word].add(part.sequence)
                titles[part.source, part.word].add(part.title)
    shared = {word for word, own in sequences.items() if len(own) > 1}
    shared |= {word for (_, word), own in titles.items() if len(own) > 1}
    groups: dict[str, list[Part]] = {}
    names_of = defaultdict(list)
    for part in sorted(parts, key=lambda part: (not part.is_titled, part.sequence is None)):
        name = part.title if part.word in shared else part.word
        if part.is_titled and part.sequence is not None and name not in groups:
            names_of[part.sequence].append(name)
        owners = [name] if part.is_titled or name in groups else names_of.get(part.sequence or "", [name])
        for owner in owners:
            groups.setdefault(owner, []).append(part)
    return groups


def _settle_labels(parts: list[Part]) -> None:
    """HHHEEC is also a sequence. A file of such letters holds labels if another has sequences of the same names."""
    words = {part.word for part in parts if part.sequence is not None and not part.may_be_labels}
    sources = {part.source for part in parts if part.may_be_labels and part.word in words}
    for part in parts:
        if part.may_be_labels and (part.source in sources or _only_states(part.sequence or "")):
            part.labels, part.sequence = part.sequence, None


def _only_states(letters: str) -> bool:
    return len(letters) > 30 and len(kinds := set(letters)) > 1 and kinds <= set("HEC-")


def merged(name: str, parts: list[Part]) -> dict[str, Any]:
    """The arguments of `Protein`, from parts that must not disagree."""
    found: dict[str, tuple[Any, str]] = {}
    predictions: dict[str, np.ndarray] = {}
    for part in parts:
        own = {key: getattr(part, key) for key in ("sequence", "labels", "resolved", "profile")}
        own |= {f"{predictor} prediction": table for predictor, table in part.predictions.items()}
        predictions |= part.predictions
        for key, value in own.items():
            if value is not None and not _agree(key, found.setdefault(key, (value, part.source))[0], value):
                places = " and ".join(dict.fromkeys([found[key][1], part.source]))
                raise InputError(
                    f"{name!r} appears twice, in {places}, and differs in its {key}; rename or remove one."
                )
    if "sequence" not in found:
        raise InputError(f"{name!r} in {parts[0].source} has no sequence; add a FASTA file that has this name.")
    return {key: value for key, (value, _) in found.items() if " " not in key} | {"predictions": predictions}


def _agree(key: str, one: Any, other: Any) -> bool:
    if one is other:
        return True
    if key == "labels":  # the same protein may come in eight states and in three
        return bool(one.translate(_THREE_STATES) == other.translate(_THREE_STATES))
    if key == "sequence" and one != other:  # PSI-BLAST writes X for what it masks or does not know
        return len(one) == len(other) and all(a == b or "X" in (a, b) for a, b in zip(one, other, strict=True))
    return bool(np.array_equal(one, other))
