"""The text files that a path stands for: itself, or those of a folder or an archive."""

import io
import os
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

from pmaxf.io.paths import PathLike, check_readable
from pmaxf.io.text.compression import decoding, plain_name, reading_text

_ARCHIVES = (".tar", ".tgz", ".zip")


class TextFile(NamedTuple):
    """A file that is read once, line by line."""

    source: str
    """How a message names it."""
    stem: str
    suffix: str
    """In lower case, and without the suffix of its compression."""
    raw_lines: Iterator[str]
    """Without their line ends. Read them before asking for the next TextFile."""

    @property
    def lines(self) -> Iterator[str]:
        """The lines not yet read, stripped, and without the blank ones."""
        return filter(None, map(str.strip, self.raw_lines))

    def numbered(self, number: int) -> str:
        """A name for a record that has none."""
        return f"{'_'.join(self.stem.split())}_{number}"


def text_files(path: PathLike) -> Iterator[TextFile]:
    """The file itself, or each file of a folder or an archive. Hidden files are passed over."""
    check_readable(path)
    if os.path.isdir(path):
        for member in sorted(Path(path).iterdir()):
            if not member.name.startswith("."):
                yield from text_files(member)
    elif _split_name(path)[1] in _ARCHIVES:
        for name, data in _members(path):
            if not PurePath(name).name.startswith("."):
                source = f"{name} in {path}"
                yield TextFile(source, *_split_name(name), _lines(source, io.BytesIO(data)))
    else:
        yield TextFile(str(path), *_split_name(path), _lines(str(path), path))


def _members(path: PathLike) -> Iterator[tuple[str, bytes]]:
    with decoding(str(path)):
        if _split_name(path)[1] == ".zip":
            with zipfile.ZipFile(path) as packed:
                yield from ((entry.filename, packed.read(entry)) for entry in packed.infolist() if not entry.is_dir())
        else:
            with tarfile.open(path) as archive:
                yield from ((entry.name, data.read()) for entry in archive if (data := archive.extractfile(entry)))


def _lines(source: str, file: PathLike | io.BytesIO) -> Iterator[str]:
    with reading_text(file, source) as stream:
        yield from (line.removesuffix("\n") for line in stream)


def _split_name(path: PathLike) -> tuple[str, str]:
    name = plain_name(path)
    return name.stem, name.suffix.lower()
