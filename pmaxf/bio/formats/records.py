"""FASTA and its labelled relatives: three lines a protein, files of labels or masks, and alternating lines."""

import re
from collections.abc import Iterator

import numpy as np

from pmaxf.bio.fasta import PROTEIN, record_lines
from pmaxf.bio.formats.part import Part
from pmaxf.bio.states import MEMBRANE, SECONDARY
from pmaxf.bio.text import Text
from pmaxf.errors import InputError

_LETTERS = MEMBRANE.spellings + SECONDARY.spellings
_WITHOUT_LABELS = str.maketrans("", "", _LETTERS + _LETTERS.lower())
_WIDEST_WRAP = 80


def read_records(text: Text) -> Iterator[Part]:
    records = list(_records(text))
    if all(re.fullmatch("[01]+", line) for _, lines in records for line in lines or [""]):
        for title, lines in records:
            yield Part(title, text.source, resolved=np.frombuffer("".join(lines).encode(), np.uint8) == ord("1"))
        return
    if _are_labels("".join(line for _, lines in records for line in lines), 0.98):
        yield from (Part(title, text.source, "".join(lines), may_be_labels=True) for title, lines in records)
        return
    splits = [_labels_start(lines) for _, lines in records]
    is_labelled = 2 * sum(start is not None for start in splits) >= len(records)
    for (title, lines), start in zip(records, splits, strict=True):
        # A wrapped sequence may end in a line that happens to look like labels; an unwrapped one cannot.
        if start is not None and (is_labelled or len(lines[0]) > _WIDEST_WRAP or lines[-1][0] == "#"):
            yield _labelled(title, text.source, lines[:start], lines[start:])
        elif is_labelled and len(lines) == 2:
            yield _labelled(title, text.source, lines[:1], lines[1:])
        else:
            yield Part(title, text.source, "".join(lines))


def is_alternating(head: list[str]) -> bool:
    lines = _from_first_sequence(head)
    return len(lines) > 1 and _labels_start(lines[:2]) == 1


def read_alternating(text: Text) -> Iterator[Part]:
    """A sequence and its labels on alternate lines, with no names."""
    lines = _from_first_sequence(list(text.lines))
    for number, at in enumerate(range(0, len(lines), 2), 1):
        title = text.numbered(number)
        if at + 1 == len(lines) or _labels_start(lines[at : at + 2]) is None:
            raise InputError(f"Sequence {number} in {text.source} is not followed by a line of its labels; add one.")
        yield _labelled(title, text.source, lines[at : at + 1], lines[at + 1 : at + 2])


def _from_first_sequence(lines: list[str]) -> list[str]:
    return lines[next((at for at, line in enumerate(lines) if re.fullmatch(r"[A-Za-z]+\*?", line)), len(lines)) :]


def _records(text: Text) -> Iterator[tuple[str, list[str]]]:
    """Biopython joins a record's lines, and so cannot tell its labels from its sequence."""
    title, lines, count = "", list[str](), 0
    for line in record_lines(text):
        if not line.startswith(">"):
            lines.append("".join(line.split()))
            continue
        if count:
            yield title, lines
        count += 1
        title, lines = " ".join(line[1:].split()) or text.numbered(count), []
    yield title, lines


def _labels_start(lines: list[str]) -> int | None:
    """The first line of labels, if the record ends in some. They may be miscounted or mistyped."""
    if marked := [at for at, line in enumerate(lines) if line.startswith("#")]:
        return marked[0]
    if not lines or len(lines) % 2:
        return None
    half = len(lines) // 2
    sequence, labels = "".join(lines[:half]), "".join(lines[half:])
    # Half the letters of a protein are also labels, so a short last line proves nothing.
    is_long_enough = len(labels) >= 0.9 * len(sequence) - 2 or (len(lines[0]) > _WIDEST_WRAP and len(labels) > 40)
    return half if is_long_enough and _are_labels(labels, 0.9) else None


def _are_labels(letters: str, share: float) -> bool:
    return bool(letters) and len(letters.translate(_WITHOUT_LABELS)) <= (1 - share) * len(letters)


def _labelled(title: str, source: str, above: list[str], below: list[str]) -> Part:
    if below[0].startswith("#"):  # TMHMM marks each line of labels, and may put it under its line of residues
        above = above + [line for line in below if not line.startswith("#")]
        below = [line[1:] for line in below if line.startswith("#")]
    return Part(title, source, PROTEIN.clean("".join(above), f"{title!r} in {source}"), "".join(below))
