"""Read any mixture of files, and join what they say about each protein."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np

from pmaxf.bio.fasta import PROTEIN
from pmaxf.bio.formats import outputs, records, tables
from pmaxf.bio.formats.part import Part
from pmaxf.bio.protein import Protein
from pmaxf.bio.text import Text, texts
from pmaxf.errors import InputError
from pmaxf.io.files import PathLike, naming

_HEAD_LINES = 20
_THREE_STATES = str.maketrans("GIBLTSP-", "HHECCCCC")


def read_proteins(*paths: PathLike, select: str | None = None, skipped: list[str] | None = None) -> list[Protein]:
    """The proteins of files, folders and tar archives, whose contents tell their formats. Not collective.

    Sequences, labels, masks, profiles and predictions are joined by name; a file that holds no name is known by
    its stem, or else by its sequence. `select` is a regular expression that a protein's header must contain. Labels
    that differ in length from their sequence are an error, unless `skipped` is a list, which then gets the name.
    """
    if strangers := [path for path in paths if not isinstance(path, str | os.PathLike)]:
        raise InputError(f"A {type(strangers[0]).__name__} is not a file name; call read_proteins(first, second, …).")
    try:
        pattern = re.compile(select or "")
    except re.error as error:
        raise InputError(f"{select!r} is not a regular expression: {error}. Put \\ before + ( [ and |.") from None
    groups = _grouped([part for path in paths for text in texts(path) for part in _parts(text)])
    if not groups:
        raise InputError(f"There is no protein in {', '.join(map(str, paths))}; give a FASTA file.")
    proteins = []
    for name, parts in groups.items():
        description = "\n".join(dict.fromkeys(part.title for part in parts))
        if not any(pattern.search(part.title) for part in parts):
            continue
        fields = _merged(name, parts)
        if skipped is not None and len(fields.get("labels", fields["sequence"])) != len(fields["sequence"]):
            skipped.append(name)
            continue
        with naming(" and ".join(dict.fromkeys(part.source for part in parts))):
            proteins.append(Protein(name, description=description, **fields))
    if not proteins:
        raise InputError("Every protein was skipped." if skipped else f"No header contains {select!r}.")
    if len(proteins[0]) > 40 and all(_is_nucleic(protein.sequence) for protein in proteins):
        raise InputError(f"{proteins[0].name!r} is DNA or RNA, not a protein; translate it first.")
    return proteins


def _is_nucleic(sequence: str) -> bool:
    return len(letters := set(sequence)) > 3 and letters <= set("ACGTUN")


def _parts(text: Text) -> Iterator[Part]:
    head = list(islice(text.lines, _HEAD_LINES))
    text = text._replace(lines=chain(head, text.lines))
    if any(line.startswith(">") for line in head):
        yield from records.read_records(text)
    elif outputs.is_profile(head):
        yield outputs.read_profile(text)
    elif outputs.is_jnet(head):
        yield outputs.read_jnet(text)
    elif outputs.is_psipred(head):
        yield outputs.read_psipred(text)
    elif header := tables.find_header(head):
        yield from tables.read_table(text, *header)
    elif records.is_alternating(head):
        yield from records.read_alternating(text)
    else:
        yield from records.read_records(text)


def _grouped(parts: list[Part]) -> dict[str, list[Part]]:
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


def _merged(name: str, parts: list[Part]) -> dict[str, Any]:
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
