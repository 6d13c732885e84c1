"""What the name of an output file asks for: its format and its compression."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from pmaxf.errors import InputError
from pmaxf.io.compression import opener, plain_suffix
from pmaxf.io.files import PathLike, replacing

_NOT_WRITTEN = (".xls", ".xlsx", ".ods", ".zip", ".zst")


@contextmanager
def writing(path: PathLike) -> Iterator[IO[str]]:
    """A stream of text that reaches the file whole or not at all."""
    if Path(path).suffix.lower() in _NOT_WRITTEN:
        raise InputError(f"{path} would hold plain text; end its name with .tsv, .csv or .gff3, and perhaps .gz.")
    with replacing(path) as temporary, opener(path)(temporary, "wt", encoding="utf-8", newline="") as stream:
        yield stream


def delimiter_of(path: PathLike) -> str:
    return "," if plain_suffix(path) == ".csv" else "\t"


def is_gff(path: PathLike) -> bool:
    return plain_suffix(path) in (".gff", ".gff3")
