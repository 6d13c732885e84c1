"""What other programs write for one protein: PSI-BLAST's profile, and the predictions of JNet and PSIPRED."""

import re

import numpy as np

from pmaxf.bio.formats.part import Part
from pmaxf.bio.protein import AMINO_ACIDS, PROFILE_WIDTHS
from pmaxf.bio.text import Text
from pmaxf.errors import InputError

_PROFILE_HEADER = re.compile(r"[A-Z](\s+[A-Z]){19}((\s+[A-Z]){20})?")
_RESIDUE_LINE = re.compile(r"(\d+)\s+([A-Za-z*])\s*(.*)")
_JNET_CALLS = ("JNETPRED", "JNETHMM", "JNETPSSM")


def is_profile(head: list[str]) -> bool:
    return any(_PROFILE_HEADER.fullmatch(line) and set(line.split()) == set(AMINO_ACIDS) for line in head)


def read_profile(text: Text) -> Part:
    """The output of `psiblast -out_ascii_pssm`."""
    lines = list(text.lines)
    headers = [at for at, line in enumerate(lines) if _PROFILE_HEADER.fullmatch(line)]
    letters = lines[headers[0]].split()
    if len(headers) > 1:
        raise InputError(f"{text.source} holds {len(headers)} profiles; give each protein's in a file of its own.")
    if sorted(letters[:20]) != sorted(AMINO_ACIDS) or letters[20:] not in ([], letters[:20]):
        raise InputError(f"The header of {text.source} does not name each amino acid once; copy the file again.")
    sequence, rows = _residue_lines(text.source, lines[headers[0] + 1 :])
    # Old versions leave no space before a score of -10, and write inf as the weight of a lone sequence.
    table = _numbers(text.source, [row.replace("-", " -").replace("inf", "9").split() for row in rows])
    if table.shape[1] not in PROFILE_WIDTHS or table.shape[1] - len(letters) not in (0, 2):
        raise InputError(f"{text.source} has {table.shape[1]} numbers on a line under {len(letters)} headings.")
    order = np.array([letters.index(letter) for letter in AMINO_ACIDS])
    columns = np.r_[order, order + 20, 40, 41][: table.shape[1]]
    return Part(text.stem, text.source, sequence, profile=table[:, columns], is_titled=False)


def is_psipred(head: list[str]) -> bool:
    return any(re.fullmatch(r"1\s+[A-Z]\s+[CHE](\s+[\d.]+){3}", line) for line in head[:2])


def read_psipred(text: Text) -> Part:
    """An .ss2 file, whose columns are coil, helix and strand."""
    sequence, rows = _residue_lines(text.source, list(text.lines))
    table = _numbers(text.source, [row.split()[1:] for row in rows])
    return Part(text.stem, text.source, sequence, predictions={"PSIPRED": np.roll(table, -1, axis=1)}, is_titled=False)


def is_jnet(head: list[str]) -> bool:
    return any(line.lower().startswith(("jnetpred:", "jnetprop")) for line in head)


def read_jnet(text: Text) -> Part:
    """JNet's probabilities, its final calls, and those of its two networks."""
    lines = {
        name.upper(): cells.rstrip(",").split(",") for name, _, cells in (one.partition(":") for one in text.lines)
    }
    if absent := [name for state in "HEC" if (name := f"JNETPROP{state}") not in lines]:
        raise InputError(f"{text.source} has no line {absent[0]}; give JNet's whole output.")
    if len({len(lines[f"JNETPROP{state}"]) for state in "HEC"}) > 1:
        raise InputError(f"The lines JNETPROPH, E and C of {text.source} differ in length; copy the file again.")
    rows = list(zip(*(lines[f"JNETPROP{state}"] for state in "HEC"), strict=True))
    found = {"JNet": _numbers(text.source, [list(row) for row in rows])}
    found |= {name: np.array(lines[name])[:, None] == ["H", "E", "-"] for name in _JNET_CALLS if name in lines}
    return Part(text.stem, text.source, predictions=found, is_titled=False)


def _residue_lines(source: str, lines: list[str]) -> tuple[str, list[str]]:
    """The letters of the lines that start with a position and a residue, and the rest of each."""
    numbered = [line for line in lines if line[0].isdigit()]
    matches = []
    for position, line in enumerate(numbered, 1):
        if not (match := _RESIDUE_LINE.fullmatch(line)) or match[1] != str(position):
            raise InputError(f"The line for residue {position} in {source} is missing or damaged; copy the file again.")
        matches.append(match)
    if not matches:
        raise InputError(f"{source} has no line for any residue; copy the file again.")
    if matches[-1][2] == "*" and len(matches) > 1:
        matches.pop()
    return "".join(match[2] for match in matches), [match[3] for match in matches]


def _numbers(source: str, rows: list[list[str]]) -> np.ndarray:
    try:
        with np.errstate(over="ignore"):
            return np.array(rows, np.float32)
    except ValueError:
        position = next(at for at, row in enumerate(rows, 1) if len(row) != len(rows[0]) or not _are_numbers(row))
        raise InputError(f"Residue {position} in {source} has a missing or damaged number; correct it.") from None


def _are_numbers(cells: list[str]) -> bool:
    try:
        np.array(cells, np.float32)
    except ValueError:
        return False
    return True
