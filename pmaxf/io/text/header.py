"""Decide whether a table's first row is a header, and ask the user where it could be either.

A header usually has words above the columns of numbers. The hard cases are headers of numbers, such as the 0, 1, 2, …
that pandas gives unnamed columns, and rows of data with a slip in them.
"""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from pmaxf.errors import InputError
from pmaxf.io.text.delimiters import TextRow
from pmaxf.io.text.layout import FEWEST_NUMBERED, MISSING, count_numbers_and_words, in_number_columns, looks_like_number

_FEWEST_IN_CLASS = 5  # where every other label comes this often, one that comes once is suspect
_LONGEST_CHANCE_RUN = 2  # a row of data may well be 0, 1 or 1, 2
_CELLS_SHOWN = 5


class _Column(NamedTuple):
    top: str
    """Its cell in the first row."""
    kind: str
    below: Counter[str]

    def has_integer_over_fractions(self) -> bool:
        return self.top.isdigit() and all("." in cell for cell in self.below)

    def has_new_word_over_classes(self) -> bool:
        """As Letter has above A, B, A, …: a word that never comes again, above words that do."""
        return self.kind == "text" and self.top not in self.below and 2 * len(self.below) <= self.below.total()

    def has_lone_label(self) -> bool:
        """The same, with every other word common enough to be a class."""
        is_new_word = self.kind == "text" and self.top.lower() not in MISSING and self.top not in self.below
        return is_new_word and min(self.below.values()) >= _FEWEST_IN_CLASS


def is_header(text_rows: list[TextRow], kinds: list[str], known_headings: Collection[str]) -> bool:
    """Whether the first row is one. `known_headings`, in lower case, are words that only a header holds."""
    line, cells = text_rows[0]
    numbers, words = count_numbers_and_words(in_number_columns(cells, kinds))
    if words > numbers or any(cell.lower() in known_headings and not looks_like_number(cell) for cell in cells):
        return True

    rows = [text_row.cells for text_row in text_rows[1:] if len(text_row.cells) >= len(kinds)]
    tops = zip(cells, kinds, strict=False) if rows else ()
    columns = [_Column(top, kind, Counter(row[at] for row in rows)) for at, (top, kind) in enumerate(tops)]
    run = _length_of_numbering(columns)
    is_long_run = run > _LONGEST_CHANCE_RUN
    is_over_fractions = any(map(_Column.has_integer_over_fractions, columns))
    is_unlike_rows = is_over_fractions or any(map(_Column.has_new_word_over_classes, columns))
    if run and not cells[0]:  # pandas leaves the heading of its index empty
        return True
    if is_long_run and is_unlike_rows and len(rows) >= FEWEST_NUMBERED:
        return True

    if words or is_long_run or (run and is_over_fractions) or any(map(_Column.has_lone_label, columns)):
        shown = [*map(repr, cells[:_CELLS_SHOWN]), *(["…"] if len(cells) > _CELLS_SHOWN else [])]
        raise InputError(
            f"Line {line} ({', '.join(shown)}) could be a header or a row with a mistake; "
            "correct it, or say which with --header or --no-header."
        )
    return False


def _length_of_numbering(columns: list[_Column]) -> int:
    """How many columns the first row numbers from 0 or 1, if it numbers all but at most one; otherwise 0."""
    numbers = [column.top for column in columns if column.top.isdigit()]
    counts_up = any(numbers == [str(first + at) for at in range(len(numbers))] for first in (0, 1))
    return len(numbers) if counts_up and len(numbers) >= max(2, len(columns) - 1) else 0
