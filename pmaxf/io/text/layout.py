"""How a delimited table is laid out, and what kind of thing a cell holds."""

import re
from dataclasses import dataclass

MISSING = frozenset(("", "?", "-", ".", "na", "n/a", "#n/a", "nan", "null", "<na>"))
"""How people and programs write that a value is missing, in lower case."""

FEWEST_NUMBERED = 20
"""In fewer rows, a feature can run 1, 2, 3, … or differ everywhere by chance."""

_NUMBER = re.compile(
    r"""[+\-−]? (
            ( \d ([\d.,] | [\s'’]\d{3})*   # digits, with any marks for decimals and thousands
            | [.,]\d+
            ) (e[+-]?\d+)?
          | inf(inity)?
        )
      | true | false""",
    re.IGNORECASE | re.VERBOSE,
)


@dataclass(frozen=True)
class Layout:
    delimiter: str
    decimal: str
    first_line: int
    """The number of lines above the data."""
    names: list[str] | None
    """One for each column, empty where the header has none. None if there is no header."""
    kinds: list[str]
    """For each column: number, text or empty."""
    fields: int
    """The number of fields on a line, with the empty ones that end it."""
    row_names: tuple[int, ...]
    """The columns that name or number the rows, as their headings show."""

    def title(self, at: int) -> str:
        """How a message names a column."""
        name = self.names[at] if self.names else ""
        return f"column {at + 1} ({name!r})" if name else f"column {at + 1}"


def looks_like_number(cell: str) -> bool:
    """Whether it is meant as a number, though perhaps with separators that it cannot be read with."""
    return _NUMBER.fullmatch(cell) is not None


def count_numbers_and_words(cells: list[str]) -> tuple[int, int]:
    """Missing values count as neither."""
    present = [cell for cell in cells if cell.lower() not in MISSING]
    numbers = sum(map(looks_like_number, present))
    return numbers, len(present) - numbers


def in_number_columns(cells: list[str], kinds: list[str]) -> list[str]:
    return [cell for cell, kind in zip(cells, kinds, strict=False) if kind == "number"]
