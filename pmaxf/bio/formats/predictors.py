"""The predictions of secondary structure that PSIPRED, S4PRED and JNet write in formats of their own."""

import re
from collections.abc import Iterator

import numpy as np

from pmaxf.bio.formats.part import UNNAMED, FilePart
from pmaxf.bio.formats.residue_lines import split_residue_lines, table_of_numbers
from pmaxf.bio.text_files import TextFile
from pmaxf.errors import InputError

_FIRST_SS2_LINE = re.compile(r"1\s+[A-Za-z]\s+[CHE](\s+[\d.]+){3}")
_HORIZ_TITLE = re.compile(r"#\s*PSIPRED HFORMAT")
_LEAST_PROBABILITY_OF_CALL = 0.35  # just over a third, so that the call stays the likeliest of the three states
_JNET_PROBABILITIES = ("JNETPROPH", "JNETPROPE", "JNETPROPC")
_JNET_CALLS = ("JNETPRED", "JNETHMM", "JNETPSSM")


def is_ss2(head: list[str]) -> bool:
    return any(map(_FIRST_SS2_LINE.fullmatch, head))


def read_ss2(file: TextFile) -> Iterator[FilePart]:
    """PSIPRED's vertical format. S4PRED prints one protein after another in it."""
    for title, lines in _proteins(file, _FIRST_SS2_LINE):
        sequence, rows = split_residue_lines(file.source, lines)
        table = from_psipred_order(table_of_numbers(file.source, [row.split()[1:] for row in rows]))
        yield FilePart(title, file.source, sequence, predictions={"PSIPRED": table}, is_titled=False)


def from_psipred_order(table: np.ndarray) -> np.ndarray:
    """PSIPRED's columns are coil, helix and strand; ours are helix, strand and coil."""
    return np.roll(table, -1, axis=1)


def is_horiz(head: list[str]) -> bool:
    return any(line.startswith("Conf:") for line in head) and any(line.startswith("Pred:") for line in head)


def read_horiz(file: TextFile) -> Iterator[FilePart]:
    """PSIPRED's horizontal format, with a digit for each call. The two other states share what it leaves.

    PSIPRED's digit counts tenths of the call's lead over the next state, and S4PRED's tenths of its probability.
    """
    for title, lines in _proteins(file, _HORIZ_TITLE):
        digits, calls, sequence = (_joined_lines(lines, key) for key in ("Conf:", "Pred:", "AA:"))
        is_s4pred = "S4PRED" in lines[0]
        if is_s4pred:  # it writes certainty as 10, which cannot be two digits since its digits start at 3
            digits = digits.replace("10", "9")
        is_well_formed = re.fullmatch("[0-9]+", digits) and re.fullmatch("[HEC]+", calls)
        if not (is_well_formed and len(digits) == len(calls) == len(sequence)):
            raise InputError(f"The lines Conf, Pred and AA of {file.source} do not match; copy the file again.")
        fractions = (np.array(list(digits), np.float32)[:, None] + 0.5) / 10
        of_call = np.maximum(fractions, _LEAST_PROBABILITY_OF_CALL) if is_s4pred else (1 + 2 * fractions) / 3
        table = np.where(np.array(list(calls))[:, None] == list("HEC"), of_call, (1 - of_call) / 2)
        yield FilePart(title, file.source, sequence, predictions={UNNAMED: table}, is_titled=False)


def _joined_lines(lines: list[str], key: str) -> str:
    return "".join(line.removeprefix(key).strip() for line in lines if line.startswith(key))


def _proteins(file: TextFile, first_line: re.Pattern[str]) -> list[tuple[str, list[str]]]:
    """A title and the lines of each protein, in a format that names none."""
    lines = list(file.lines)
    starts = [at for at, line in enumerate(lines) if first_line.match(line)] or [0]
    blocks = [lines[start:stop] for start, stop in zip(starts, [*starts[1:], None], strict=True)]
    if len(blocks) == 1:
        return [(file.stem, blocks[0])]
    return [(file.numbered(number), block) for number, block in enumerate(blocks, 1)]


def is_jnet(head: list[str]) -> bool:
    return any(line.lower().startswith(("jnetpred:", "jnetprop")) for line in head)


def read_jnet(file: TextFile) -> FilePart:
    """JNet's probabilities, its final calls, and those of its two networks. Each is a line NAME:cell,cell,…"""
    cells = {}
    for line in file.lines:
        name, _, listed = line.partition(":")
        cells[name.upper()] = listed.rstrip(",").split(",")
    if absent := [name for name in _JNET_PROBABILITIES if name not in cells]:
        raise InputError(f"{file.source} has no line {absent[0]}; give JNet's whole output.")
    columns = [cells[name] for name in _JNET_PROBABILITIES]
    if len(set(map(len, columns))) > 1:
        raise InputError(f"The lines JNETPROPH, E and C of {file.source} differ in length; copy the file again.")
    rows = [list(row) for row in zip(*columns, strict=True)]
    predictions: dict[str, np.ndarray | str] = {"JNet": table_of_numbers(file.source, rows)}
    predictions |= {name: np.array(cells[name])[:, None] == ["H", "E", "-"] for name in _JNET_CALLS if name in cells}
    return FilePart(file.stem, file.source, predictions=predictions, is_titled=False)
