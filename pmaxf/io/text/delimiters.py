"""Find the delimiter of a table, and cut its first lines into cells."""

import csv
from typing import NamedTuple

from pmaxf.errors import InputError
from pmaxf.io.text.layout import looks_like_number

SPACES = " "
"""Stands for any run of spaces and tabs."""

DELIMITERS = ("\t", ";", "|", ",", SPACES)
"""In the order in which they are tried. A decimal comma can pass for a delimiter, so commas come late."""


class TextRow(NamedTuple):
    line: int
    """The number of its first line, from 1. A quoted cell may span several."""
    cells: list[str]


def split_lines(lines: list[str], delimiter: str) -> list[TextRow]:
    """The rows that are not blank, with their cells stripped."""
    lines = [line.removeprefix("# ") for line in lines]  # numpy.savetxt marks its header so
    if delimiter == SPACES:
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    text_rows = []
    first_line = 1
    for cells in reader:
        stripped = [cell.strip(" \t\xa0") for cell in cells]
        if any(stripped):
            text_rows.append(TextRow(first_line, stripped))
        first_line = reader.line_num + 1
    return text_rows


def find_delimiter(lines: list[str]) -> tuple[str, list[TextRow]]:
    """The first delimiter that cuts most lines, and the rows that it gives. A single column gets the comma."""
    for delimiter in DELIMITERS:
        text_rows = split_lines(lines, delimiter)
        if not text_rows:
            raise InputError("It holds no rows; check that it was saved whole.")
        cuts_most = 2 * sum(len(text_row.cells) > 1 for text_row in text_rows) > len(text_rows)
        if cuts_most and not (delimiter == "|" and _has_bars_in_names(lines)):
            return delimiter, text_rows
    return ",", split_lines(lines, ",")


def _has_bars_in_names(lines: list[str]) -> bool:
    """As in UniProt's sp|P02724|GLPA_HUMAN. Commas or spaces then set more digits apart as numbers than the bars do."""

    def digits_in_numbers(delimiter: str) -> int:
        cells = (cell.strip(' "\r\n') for line in lines for cell in line.split(delimiter))
        return sum(map(str.isdigit, "".join(filter(looks_like_number, cells))))

    return max(digits_in_numbers(","), digits_in_numbers(SPACES)) > digits_in_numbers("|")
