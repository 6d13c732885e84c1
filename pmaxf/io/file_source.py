"""One problem stored in a list of files, as a source of blocks: each HDF5 file is cut into runs of rows.

While one block is being used, a thread reads the next. A file that is replaced or changed between two reads is
noticed by its size and time, or by the blocks' checksums if its rows lie in still other files.
"""

from __future__ import annotations

import os
from bisect import bisect_right
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np
import xxhash

from pmaxf.errors import InputError
from pmaxf.io.hdf5 import problem_file
from pmaxf.io.paths import PathLike, Stamp, check_readable, naming
from pmaxf.io.sizes import Sizes
from pmaxf.io.suffixes import file_format
from pmaxf.model import arrays
from pmaxf.model.problem import COLUMN_DEFAULTS, COLUMN_KEYWORDS, ROW_LABELS
from pmaxf.parallel.team import Team, even_share

T = TypeVar("T")

_BLOCK_BYTES = 2**24  # small enough to stay in the last cache between its reading and its use
_LARGEST_BLOCK_BYTES = 2**27  # a chunk larger than this is read in parts, at the cost of unpacking it again
_FEWEST_BLOCKS = 16  # so that ranks can share a small file too


@dataclass(frozen=True)
class _Header:
    """What is known of a file without holding its rows."""

    file: Stamp
    sizes: Sizes
    bytes_to_hold: int
    chunk_height: int
    """The rows that are stored, and so best read, together. Zero if only the whole file can be read."""
    is_self_contained: bool
    column_digests: dict[str, int]
    columns: dict[str, Any]

    @property
    def starts(self) -> range:
        """The first row of each of its blocks."""
        rows, chunk = self.sizes.rows, self.chunk_height
        row_bytes = self.sizes.matrix_bytes / max(rows, 1) + 24
        height = min(int(_BLOCK_BYTES / row_bytes), rows // _FEWEST_BLOCKS)
        height = min(max(height // chunk, 1) * chunk, int(_LARGEST_BLOCK_BYTES / row_bytes)) if chunk else rows
        return range(0, max(rows, 1), max(height, 1))


class FileSource:
    """The `BlockSource` of this rank's blocks. Collective to build, which reads no rows of an HDF5 file."""

    def __init__(self, paths: Sequence[PathLike], team: Team, relax: bool) -> None:
        self._relax = relax
        with team.together():
            share = even_share(len(paths), team.size, team.rank)
            own = [_header(paths[k], relax, keeps_columns=k == 0) for k in range(share.start, share.stop)]
        headers = [header for theirs in team.allgather(own) for header in theirs]
        _check_agreement(headers)
        self.columns = headers[0].columns
        self.sizes = Sizes.of([header.sizes for header in headers])
        self.notices_changes = all(header.is_self_contained for header in headers)
        self._headers, self._ends = headers, [0, *accumulate(len(header.starts) for header in headers)]
        self.numbers = range(self._ends[-1])[even_share(self._ends[-1], team.size, team.rank)]
        self._own = [  # each file in which this rank has blocks, and where those start
            (header, starts)
            for header, first in zip(headers, self._ends, strict=False)
            if (starts := header.starts[max(self.numbers.start - first, 0) : max(self.numbers.stop - first, 0)])
        ]
        heights = [(header, min(starts.stop, header.sizes.rows) - starts.start) for header, starts in self._own]
        self.local_rows = sum(height for _, height in heights)
        self.bytes_to_hold = sum(
            header.bytes_to_hold * height / max(header.sizes.rows, 1) for header, height in heights
        )

    def check_streamable(self) -> None:
        if len(self._headers) == 1 and not self._headers[0].chunk_height:
            raise InputError(
                f"{self.label(0)} can only be read whole, so it cannot be streamed. Store A by rows, dense or as CSR, "
                "in HDF5 (pmaxf convert does so where there is memory), or split it into several files."
            )

    def label(self, number: int) -> str:
        place = bisect_right(self._ends, number) - 1
        path, start = self._headers[place].file.path, self._headers[place].starts[number - self._ends[place]]
        return f"{path} (counting from its row {start:,})" if start else str(path)

    def read(self) -> Iterator[Mapping[str, Any]]:
        return _one_ahead(self._read())

    def _read(self) -> Generator[Mapping[str, Any], None, None]:
        for header, starts in self._own:
            header.file.check()
            if file_format(header.file.path) != "hdf5":
                whole = _read_whole(header.file.absolute_path, self._relax)
                yield {name: values for name, values in whole.items() if name not in COLUMN_KEYWORDS}
                continue
            with problem_file.opened(header.file.absolute_path) as contents:
                labels = [name for name in ROW_LABELS if name in contents.vectors]
                for start in starts:
                    header.file.check()
                    rows = contents.row_numbers(run := slice(start, min(start + starts.step, contents.m)))
                    header.file.check()
                    yield rows | {name: partial(_read_labels, header, name, run) for name in labels}


def _header(path: PathLike, relax: bool, keeps_columns: bool) -> _Header:
    check_readable(path)
    stamp = Stamp(path)
    if file_format(path) == "hdf5":
        with problem_file.opened(path) as contents:
            everything, columns = slice(0, contents.m), contents.column_data()
            facts = contents.sizes(everything), contents.bytes_to_hold(everything), contents.matrix.chunk_height
            is_self_contained = contents.is_self_contained
            contents.log_orientation()
    else:
        whole = _read_whole(path, relax)
        columns, sizes = {name: whole[name] for name in COLUMN_KEYWORDS if name in whole}, Sizes.of_matrix(whole["A"])
        facts, is_self_contained = (sizes, sizes.matrix_bytes + 24 * sizes.rows, 0), True
    with naming(path):
        digests = _digests(columns, facts[0].columns)
    header = _Header(stamp, *facts, is_self_contained, digests, columns)
    return header if keeps_columns else replace(header, columns={})


def _digests(columns: dict[str, Any], n: int) -> dict[str, int]:
    """A checksum for each part of the column data, the same however that part was written or left to its default."""
    lengths = dict.fromkeys(COLUMN_DEFAULTS, n) | {"offset": 1, "maximize": 1}
    parts = {
        name: (arrays.as_vector(name, columns.get(name), COLUMN_DEFAULTS.get(name, 0.0), length, "column") + 0.0).data
        for name, length in lengths.items()
    }
    names = arrays.as_names("column_names", columns.get("column_names"), n, "column")
    spelled = repr(None if names is None else names.tolist()).encode()
    digests = {name: xxhash.xxh3_64_intdigest(part) for name, part in (parts | {"column_names": spelled}).items()}
    return {"the number of columns": n, **digests}


def _check_agreement(headers: list[_Header]) -> None:
    first, seen = headers[0], set()
    for header in headers:
        if (real_path := os.path.realpath(header.file.path)) in seen:
            raise InputError(f"{header.file.path} is listed twice, so its rows would count twice; list each file once.")
        seen.add(real_path)
        for name in (name for name, digest in header.column_digests.items() if digest != first.column_digests[name]):
            raise InputError(
                f"{first.file.path} and {header.file.path} disagree on {name}. Files that make one problem must hold "
                "the same column data; to solve them apart, give one at a time."
            )


def _read_labels(header: _Header, name: str, run: slice) -> np.ndarray:
    header.file.check()
    with problem_file.opened(header.file.absolute_path) as contents:
        return contents.vector(name, run)


def _read_whole(path: PathLike, relax: bool) -> dict[str, Any]:
    from pmaxf.io.exchange import read as exchange

    return exchange.read(path, Team(), relax)


def _one_ahead(items: Generator[T, None, None]) -> Iterator[T]:
    """The same items, each made on another thread while the one before it is in use."""
    with closing(items), ThreadPoolExecutor(1, "pmaxf-reader") as reader:
        coming = reader.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = reader.submit(next, items, None)
            yield item
