"""What the name of an output file asks for: its format and its compression."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from pmaxf.io.compression import opener, plain_suffix
from pmaxf.io.files import PathLike, replacing


@contextmanager
def writing(path: PathLike) -> Iterator[IO[str]]:
    """A stream of text that reaches the file whole or not at all."""
    with replacing(path) as temporary, opener(path)(temporary, "wt", encoding="utf-8", newline="") as stream:
        yield stream


def delimiter_of(path: PathLike) -> str:
    return "," if plain_suffix(path) == ".csv" else "\t"


def is_gff(path: PathLike) -> bool:
    return plain_suffix(path) in (".gff", ".gff3")
