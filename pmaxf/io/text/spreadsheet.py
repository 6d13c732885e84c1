"""The one way to write tables: CSV or TSV that a spreadsheet opens without running any of it."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from types import SimpleNamespace
from typing import IO, Any

from pmaxf.errors import InputError
from pmaxf.io.paths import PathLike
from pmaxf.io.text.compression import plain_suffix, writing_text

_OTHER_FORMATS = (".h5", ".hdf5", ".json", ".npy", ".parquet", ".xls", ".xlsx", ".ods", ".zip")
_DELIMITERS = {".csv": ",", ".tsv": "\t", ".tab": "\t"}
# A spreadsheet runs a cell that starts like this, unless it is a number. A lone + or - is safe, and a common label.
_FORMULA = re.compile(r"[\t\r]|\s*([=@]|[+\-](?!\Z))")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def check_table_name(path: PathLike | None) -> None:
    if path is not None and plain_suffix(path) in _OTHER_FORMATS:
        raise InputError(f"{path} would hold a table as plain text; end its name with .csv or .tsv, and perhaps .gz.")


def delimiter_of(path: PathLike, default: str = ",") -> str:
    return _DELIMITERS.get(plain_suffix(path), default)


def write_csv(path: PathLike, header: Iterable[str], rows: Iterable[Iterable[Any]], default: str = ",") -> None:
    """Write a table, whole or not at all. `default` is the delimiter if the name ends in neither .csv nor .tsv."""
    check_table_name(path)
    with writing_text(path) as stream:
        write_rows(stream, header, rows, delimiter_of(path, default))


def write_rows(stream: IO[str], header: Iterable[str], rows: Iterable[Iterable[Any]], delimiter: str = ",") -> None:
    stream.writelines(line + "\n" for line in lines(chain([header], rows), delimiter))


def lines(rows: Iterable[Iterable[Any]], delimiter: str) -> Iterator[str]:
    """Each row as quoted, inert text, without a line end."""
    # `writerow` returns what its stream's `write` does, which here is the text. The writer quotes a cell only for the
    # characters of its own line end, so it keeps the default, \r\n, which is then cut off.
    writer = csv.writer(SimpleNamespace(write=str), delimiter=delimiter)
    return (writer.writerow(map(inert, row)).removesuffix("\r\n") for row in rows)


def inert(cell: Any) -> Any:
    """The cell, with a leading apostrophe if a spreadsheet would run it."""
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return "'" + cell if is_formula else cell
