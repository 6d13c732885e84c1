"""Files that may be compressed, as their names say."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from pmaxf.io.files import PathLike

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

DAMAGE = (OSError, EOFError, lzma.LZMAError, zlib.error)
"""What reading a damaged or truncated file can raise."""


def opener(path: PathLike) -> Callable[..., IO[Any]]:
    """`open`, or its like for the compression that ends the name."""
    return _OPENERS.get(Path(path).suffix.lower(), open)


def plain_suffix(path: PathLike) -> str:
    """The name's ending before any compression's, in lower case."""
    path = Path(path)
    return (Path(path.stem) if path.suffix.lower() in _OPENERS else path).suffix.lower()
