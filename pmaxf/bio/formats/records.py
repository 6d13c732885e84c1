"""FASTA and its labelled relatives: three lines a protein, files of labels or masks, and alternating lines.

Most label letters are amino acids too, so the second half of a wrapped sequence can pass for labels. It is taken for
them only on the evidence that `_Evidence` lists.
"""

import re
from collections.abc import Iterator
from enum import Enum, IntEnum, auto
from typing import NamedTuple

import numpy as np

from pmaxf.bio.fasta import PROTEIN, record_lines
from pmaxf.bio.formats.part import UNNAMED, FilePart
from pmaxf.bio.formats.predictors import from_psipred_order
from pmaxf.bio.formats.residue_lines import table_of_numbers
from pmaxf.bio.states import MEMBRANE, SECONDARY
from pmaxf.bio.text_files import TextFile
from pmaxf.errors import InputError

_LABELLED_SUFFIXES = (".3line", ".labels")
_WIDEST_WRAP = 120  # programs wrap sequences at 60 to 120 letters

# Labels that are miscounted or mistyped should be refused, not taken for sequence. So they need not be perfect: they
# may have only this share of the sequence's length, and of label letters. A file of nothing but labels needs more.
_SHARE_IN_RECORD, _SHARE_IN_FILE = 0.9, 0.98
_LETTERS_TO_SPARE = 2  # which a short record's labels may lack besides
_LONGEST_TAIL = 40  # under an unwrapped sequence, a longer line of label letters is labels, however short it falls

_NO_AMINO_ACIDS = re.compile(r"OO|BB|UU|[12]{2}|--|\.\.")
_RUNS_OF_STATES = re.compile("M{5}|(HHH|EE)[-CL]|[-CL](HHH|EE)")
_DSSP_WITH_BLANKS = re.compile("[HGIEBTSP]* [ HGIEBTSP]*")
_PROBABILITIES = re.compile(r"\d\.\d+(\s+\d\.\d+)*")
_MASK = re.compile("[01]+")


class LabelsAre(Enum):
    """What the caller knows of the labels in a file."""

    CERTAIN = auto()
    """As in a predictor's output."""
    LIKELY = auto()
    """The command needs labels, though another file may hold them."""
    UNNEEDED = auto()


class _Evidence(IntEnum):
    """That the second half of a record's lines are labels."""

    NONE = 0
    LETTERS = 1
    """They are about as long as the first half, and use one task's letters. So does a linker with a His tag."""
    RUNS = 2
    """They also have runs as labels do, such as MMMMM or HHHCC."""
    PROOF = 3
    """They are marked with #, or hold what no sequence does, or have runs on a line too long to have been wrapped."""


class _Record(NamedTuple):
    title: str
    lines: list[str]

    @property
    def is_two_equal_lines(self) -> bool:
        return len(self.lines) == 2 and len(self.lines[0]) == len(self.lines[1])


def read_records(file: TextFile, labels_are: LabelsAre) -> list[FilePart]:
    records = _records(file)
    if all(len(lines) == 5 and all(map(_PROBABILITIES.fullmatch, lines[2:])) for _, lines in records):
        return [_with_probabilities(record, file.source) for record in records]
    records = [_Record(title, ["".join(line.split()) for line in lines]) for title, lines in records]
    if all(lines and all(map(_MASK.fullmatch, lines)) for _, lines in records):
        return [_mask(record, file.source) for record in records]
    if _are_label_letters("".join(line for _, lines in records for line in lines), _SHARE_IN_FILE):
        return [FilePart(title, file.source, "".join(lines), may_be_labels=True) for title, lines in records]

    evidence = [_evidence(lines) for _, lines in records]
    is_labelled_file = _is_labelled_file(file, records, evidence, labels_are)
    parts = []
    for record, own in zip(records, evidence, strict=True):
        if own == _Evidence.PROOF or (is_labelled_file and (own or len(record.lines) == 2)):
            parts.append(_with_labels(record, file.source))
        else:
            parts.append(FilePart(record.title, file.source, "".join(record.lines)))
    return parts


def is_alternating(head: list[str]) -> bool:
    return _evidence(_from_first_sequence(head)[:2]) >= _Evidence.RUNS


def read_alternating(file: TextFile) -> Iterator[FilePart]:
    """A sequence and its labels on alternate lines, with no names."""
    lines = _from_first_sequence(list(file.lines))
    for number, at in enumerate(range(0, len(lines), 2), 1):
        if not _evidence(lines[at : at + 2]):
            raise InputError(f"Sequence {number} in {file.source} is not followed by a line of its labels; add one.")
        yield _with_labels(_Record(file.numbered(number), lines[at : at + 2]), file.source)


def _from_first_sequence(lines: list[str]) -> list[str]:
    """Without any title above it."""
    first = next((at for at, line in enumerate(lines) if re.fullmatch(r"[A-Za-z]+\*?", line)), len(lines))
    return lines[first:]


def _records(file: TextFile) -> list[_Record]:
    """Each header with its lines. Biopython would join them, and so could not tell labels from sequence."""
    records: list[_Record] = []
    for line in map(str.rstrip, record_lines(file)):
        if line.lstrip().startswith(">"):
            title = " ".join(line.lstrip()[1:].split())
            records.append(_Record(title or file.numbered(len(records) + 1), []))
            continue
        lines = records[-1].lines
        # Under a line of sequence with no blanks, the blanks among DSSP's letters are coil.
        if len(lines) == 1 and lines[0].isalpha() and _DSSP_WITH_BLANKS.fullmatch(line):
            line = line.ljust(len(lines[0])).replace(" ", "-")
        lines.append(line)
    return records


def _evidence(lines: list[str]) -> _Evidence:
    if any(line.startswith("#") for line in lines):
        return _Evidence.PROOF
    if not lines or len(lines) % 2:
        return _Evidence.NONE
    sequence = "".join(lines[: len(lines) // 2])
    labels = "".join(lines[len(lines) // 2 :]).upper()
    is_unwrapped = len(lines) == 2 and len(sequence) > _WIDEST_WRAP
    is_long_enough = len(labels) >= _SHARE_IN_RECORD * len(sequence) - _LETTERS_TO_SPARE
    if not (is_long_enough or (is_unwrapped and len(labels) > _LONGEST_TAIL)):
        return _Evidence.NONE
    if not _are_label_letters(labels, _SHARE_IN_RECORD):
        return _Evidence.NONE
    has_runs = _RUNS_OF_STATES.search(labels)
    if _NO_AMINO_ACIDS.search(labels) or (has_runs and is_unwrapped):
        return _Evidence.PROOF
    return _Evidence.RUNS if has_runs else _Evidence.LETTERS


def _is_labelled_file(file: TextFile, records: list[_Record], evidence: list[_Evidence], labels_are: LabelsAre) -> bool:
    """Whether the file as a whole is one of sequences with their labels."""
    if labels_are == LabelsAre.CERTAIN or file.suffix in _LABELLED_SUFFIXES:
        return any(evidence) or all(record.is_two_equal_lines for record in records)
    if 2 * sum(map(bool, evidence)) < len(records):  # among many sequences, a few look labelled by chance
        return False
    # A wrapped file has one width, so pairs of equal lines in several lengths are not wrapped sequences.
    widths = {len(record.lines[0]) for record in records if record.is_two_equal_lines}
    if max(evidence) == _Evidence.PROOF or len(widths) > 1:
        return True
    if max(evidence) == _Evidence.RUNS and labels_are == LabelsAre.UNNEEDED:
        title = records[evidence.index(_Evidence.RUNS)].title
        raise InputError(
            f"The end of {title!r} in {file.source} could be labels or sequence. "
            "If it is labels, end the file's name with .3line; if not, put the sequence on one line."
        )
    return max(evidence) == _Evidence.RUNS


def _are_label_letters(letters: str, share: float) -> bool:
    """Whether this share of the letters are labels of one task."""
    letters = letters.upper()
    counts = (sum(map(letters.count, states.spellings)) for states in (MEMBRANE, SECONDARY))
    return bool(letters) and max(counts) >= share * len(letters)


def _with_labels(record: _Record, source: str) -> FilePart:
    title, lines = record
    # TMHMM marks each line of labels, and may put it under its line of residues.
    if labels := [line[1:] for line in lines if line.startswith("#")]:
        residues = [line for line in lines if not line.startswith("#")]
    else:
        residues, labels = lines[: len(lines) // 2], lines[len(lines) // 2 :]
    return FilePart(title, source, PROTEIN.clean("".join(residues), f"{title!r} in {source}"), "".join(labels))


def _with_probabilities(record: _Record, source: str) -> FilePart:
    """S4PRED's --fas-conf: the sequence, the calls, and a line of probabilities for each state."""
    sequence, _calls, *lines = record.lines
    table = table_of_numbers(f"{record.title!r} in {source}", [line.split() for line in lines], "Line of numbers")
    return FilePart(record.title, source, sequence, predictions={UNNAMED: from_psipred_order(table.T)})


def _mask(record: _Record, source: str) -> FilePart:
    digits = np.frombuffer("".join(record.lines).encode(), np.uint8)
    return FilePart(record.title, source, resolved=digits == ord("1"))
