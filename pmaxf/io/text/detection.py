"""Work out from the first lines of a delimited file how it is laid out.

The steps are the delimiter, the kind of each column, where the table starts below any title, its header, its decimal
mark, and the columns that name its rows. Where the lines leave a step in doubt, the user is asked.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection

from pmaxf.errors import InputError
from pmaxf.io.text.delimiters import SPACES, TextRow, find_delimiter
from pmaxf.io.text.header import is_header
from pmaxf.io.text.layout import Layout, count_numbers_and_words, in_number_columns

_MOST_ROWS_ABOVE_DATA = 20  # of titles and headers
_DECIMAL_COMMA = re.compile(r"[+\-−]?\d*,\d+(e[+-]?\d+)?", re.IGNORECASE)
_DECIMALS_OR_THOUSANDS = re.compile(r"[+\-−]?[1-9]\d{0,2}[,.]\d{3}")
# Headings that always mean the rows' names: id, and what pandas calls an index that was saved and read again.
_ID_HEADING = re.compile(r"id|unnamed: 0(\.\d+)*|level_0", re.IGNORECASE)
# Headings that mean them if the values all differ, such as sample_id and patientID.
_KEY_HEADING = re.compile(r"(?i:name|sample|index|identifier|.*[\W_](id|name))|.*[a-z]I[dD]")


def find_layout(head: list[str], header: bool | None, decimal: str | None, known_headings: Collection[str]) -> Layout:
    """`header` and `decimal` are detected if None. `known_headings` are as for `is_header`."""
    delimiter, text_rows = find_delimiter(head)
    width = _usual_width(text_rows)
    if delimiter == SPACES:  # a comment is a header only if it has a word for each column
        text_rows = [one for one in text_rows if len(one.cells) == width or not head[one.line - 1].startswith("#")]
    kinds = _column_kinds(text_rows, width)
    top = next((at for at, text_row in enumerate(text_rows) if _spans_table(text_row.cells, kinds)), 0)
    if header is None:
        header = is_header(text_rows[top:], kinds, known_headings)

    if header:
        line, cells = text_rows[top]
        names = _names(cells, len(kinds), delimiter)
        kinds += ["empty"] * (len(names) - len(kinds))
        rows = text_rows[top + 1 :]
        lines_above = line + sum(cell.count("\n") for cell in cells)
    else:
        # A line above that holds numbers is an incomplete row, not a title. It is kept, and so will be refused.
        top = next((at for at in range(top) if _has_numbers(text_rows[at].cells, kinds)), top)
        names = None
        rows = text_rows[top:]
        lines_above = rows[0].line - 1
    decimal = decimal or _decimal_mark(rows, kinds, delimiter)
    return Layout(delimiter, decimal, lines_above, names, kinds, width, _row_name_columns(names or [], kinds, rows))


def _usual_width(text_rows: list[TextRow]) -> int:
    """The commonest number of cells in the second half, which is clear of any title."""
    counts = Counter(len(text_row.cells) for text_row in text_rows[len(text_rows) // 2 :])
    return max(counts, key=lambda width: (counts[width], width))


def _column_kinds(text_rows: list[TextRow], width: int) -> list[str]:
    """By what most cells of each column hold. Empty columns at the end are left out."""
    rows = [text_row.cells for text_row in text_rows if len(text_row.cells) >= width]
    rows = rows[min(len(rows) // 2, _MOST_ROWS_ABOVE_DATA) :]
    kinds = []
    for at in range(width):
        cells = [row[at] for row in rows]
        numbers, words = count_numbers_and_words(cells)
        if any(cells):
            kinds.append("number" if numbers >= words else "text")
        else:
            kinds.append("empty")
    while len(kinds) > 1 and kinds[-1] == "empty":
        kinds.pop()
    return kinds


def _spans_table(cells: list[str], kinds: list[str]) -> bool:
    """Whether a line is about as wide and as full as the table, as a title is not."""
    n_columns = len(kinds) - kinds.count("empty")
    # A header may lack the heading of the rows' names, and a quarter of the others. It may also head two empty columns.
    fewest_filled = max(min(n_columns, 2), n_columns - 1 - n_columns // 4)
    is_as_wide = len(cells) >= n_columns - 1 and not any(cells[len(kinds) + 2 :])
    return is_as_wide and sum(map(bool, cells)) >= fewest_filled


def _has_numbers(cells: list[str], kinds: list[str]) -> bool:
    numbers, _ = count_numbers_and_words(in_number_columns(cells, kinds))
    return numbers > 0


def _names(header: list[str], n_columns: int, delimiter: str) -> list[str]:
    """A name for each column, and for any empty column beyond them that has a heading."""
    names = [unicodedata.normalize("NFC", cell) for cell in header]  # macOS may save é as e and an accent
    if delimiter != "," and len(names) == n_columns - 1:  # R's write.table gives the row names no heading
        names.insert(0, "")
    while len(names) > n_columns and not names[-1]:
        names.pop()
    return names + [""] * (n_columns - len(names))


def _decimal_mark(rows: list[TextRow], kinds: list[str], delimiter: str) -> str:
    """The commoner of point and comma. Those who separate fields by semicolons mostly write 1.234,5 for 1234.5."""
    cells = [(line, cell) for line, row in rows for cell in in_number_columns(row, kinds)]
    with_comma = [(line, cell) for line, cell in cells if _DECIMAL_COMMA.fullmatch(cell)]
    with_point = [(line, cell) for line, cell in cells if "." in cell]
    if not with_comma and not with_point:
        return "," if delimiter == ";" else "."
    mark, marked = (".", with_point) if len(with_point) >= len(with_comma) else (",", with_comma)
    may_mark_thousands = mark == "," or delimiter == ";"
    if may_mark_thousands and all(_DECIMALS_OR_THOUSANDS.fullmatch(cell) for _, cell in marked):
        line, cell = marked[0]
        raise InputError(
            f"In {cell!r} at line {line} the {mark!r} could mark decimals or thousands; "
            f"pass --decimal {mark} or remove the thousands separators."
        )
    return mark


def _row_name_columns(names: list[str], kinds: list[str], rows: list[TextRow]) -> tuple[int, ...]:
    """Best first: a column called id, others with a heading of that kind, and a first column with no heading."""
    found = [
        at
        for at, name in enumerate(names)
        if _ID_HEADING.fullmatch(name) or (_KEY_HEADING.fullmatch(name) and _is_key(at, kinds[at], rows))
    ]
    if names[:1] == [""] and kinds[0] != "empty":
        found.append(0)
    return tuple(sorted(found, key=lambda at: names[at].lower() != "id"))


def _is_key(at: int, kind: str, rows: list[TextRow]) -> bool:
    """Whether a column holds words or whole numbers that all differ."""
    values = {cells[at] for _, cells in rows if at < len(cells)}
    return len(values) == len(rows) and (kind == "text" or all(map(str.isdigit, values)))
