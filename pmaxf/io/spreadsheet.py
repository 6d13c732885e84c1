"""CSV output that a spreadsheet opens without running any of it."""

import csv
import re
from collections.abc import Iterable
from typing import IO, Any

from pmaxf.io.files import PathLike, replacing

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def write_csv(path: PathLike, header: Iterable[str], rows: Iterable[Iterable[Any]], delimiter: str = ",") -> None:
    """Write UTF-8 CSV, whole or not at all. Text that would be read as a formula gets a leading apostrophe."""
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as stream:
        write_rows(stream, header, rows, delimiter=delimiter)


def write_rows(stream: IO[str], header: Iterable[str], rows: Iterable[Iterable[Any]], **dialect: Any) -> None:
    writer = csv.writer(stream, **dialect)
    writer.writerow(map(inert, header))
    writer.writerows(map(inert, row) for row in rows)


def inert(cell: Any) -> Any:
    """The cell, changed only if a spreadsheet would run it."""
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return "'" + cell if is_formula else cell
