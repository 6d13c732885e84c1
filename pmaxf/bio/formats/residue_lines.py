"""What PSI-BLAST's and PSIPRED's files share: a line for each residue, with its position, letter and numbers."""

import re

import numpy as np

from pmaxf.errors import InputError

_RESIDUE_LINE = re.compile(r"(?P<position>\d+)\s+(?P<letter>[A-Za-z*])\s*(?P<rest>.*)")


def split_residue_lines(source: str, lines: list[str]) -> tuple[str, list[str]]:
    """The sequence, from the lines that start with a digit, and the rest of each of those lines."""
    matches = []
    for position, line in enumerate((line for line in lines if line[0].isdigit()), 1):
        match = _RESIDUE_LINE.fullmatch(line)
        if not match or match["position"] != str(position):
            raise InputError(f"The line for residue {position} in {source} is missing or damaged; copy the file again.")
        matches.append(match)
    if not matches:
        raise InputError(f"{source} has no line for any residue; copy the file again.")
    if matches[-1]["letter"] == "*" and len(matches) > 1:  # the stop codon
        matches.pop()
    return "".join(match["letter"] for match in matches), [match["rest"] for match in matches]


def table_of_numbers(source: str, rows: list[list[str]], row_noun: str = "Residue") -> np.ndarray:
    if (table := _as_numbers(rows)) is None:
        faulty = next(at for at, row in enumerate(rows, 1) if len(row) != len(rows[0]) or _as_numbers(row) is None)
        raise InputError(f"{row_noun} {faulty} in {source} has a missing or damaged number; correct it.")
    return table


def _as_numbers(cells: list) -> np.ndarray | None:
    try:
        with np.errstate(over="ignore"):  # `Protein` refuses what is not finite
            return np.array(cells, np.float32)
    except ValueError:
        return None
