"""One problem stored in a list of files, as a source of blocks: each HDF5 file is cut into runs of rows.

While one block is being used, a thread reads the next. A file that is replaced or changed between two reads is
noticed by its size and time, or by the blocks' checksums if its rows lie in still other files.
"""

from __future__ import annotations

import os
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np
import xxhash

from pmaxf.errors import InputError
from pmaxf.io.hdf5 import problem_file
from pmaxf.io.hdf5.datasets import RawBytes
from pmaxf.io.paths import PathLike, Stamp, check_readable, naming, reason
from pmaxf.io.sizes import VECTOR_BYTES_PER_ROW, Sizes
from pmaxf.io.suffixes import file_format
from pmaxf.model import arrays
from pmaxf.model.problem import COLUMN_DEFAULTS, COLUMN_KEYWORDS, ROW_LABELS
from pmaxf.parallel.team import Team, even_share

T = TypeVar("T")

_BLOCK_BYTES = 2**24  # small enough to stay in the last cache between its reading and its use
_LARGEST_BLOCK_BYTES = 2**27  # a chunk larger than this is read in parts, at the cost of unpacking it again
_FEWEST_BLOCKS = 16  # so that ranks can share a small problem too


@dataclass(frozen=True)
class _Header:
    """What is known of a file without holding its rows."""

    stamp: Stamp
    sizes: Sizes
    bytes_to_hold: int
    chunk_height: int
    """The rows that are stored, and so best read, together. Zero if only the whole file can be read."""
    is_self_contained: bool
    """Whether no rows lie in other files, so that its stamp shows any change."""
    columns: dict[str, Any]
    """The column data. Only the first file's is kept; the others are compared with it by their digests."""
    column_digests: dict[str, int]
    labels: list[str]
    """Those of `ROW_LABELS` that an HDF5 file has."""
    raw_parts: dict[str, RawBytes | float] | None

    def starts(self, all_rows: int) -> range:
        """The first row of each of its blocks, given the rows of all files. A file with none has one empty block."""
        rows = max(self.sizes.rows, 1)
        if not self.chunk_height:
            return range(0, rows, rows)
        row_bytes = self.sizes.matrix_bytes / rows + VECTOR_BYTES_PER_ROW
        wanted = min(int(_BLOCK_BYTES / row_bytes), all_rows // _FEWEST_BLOCKS)
        in_whole_chunks = max(wanted // self.chunk_height, 1) * self.chunk_height
        return range(0, rows, max(min(in_whole_chunks, int(_LARGEST_BLOCK_BYTES / row_bytes)), 1))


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
        self._headers = headers
        self._starts = [header.starts(self.sizes.rows) for header in headers]
        self._first_blocks = [0, *accumulate(map(len, self._starts))]
        """The number of each file's first block, and then the count of all blocks."""
        own_blocks = even_share(self._first_blocks[-1], team.size, team.rank)
        self.numbers = range(own_blocks.start, own_blocks.stop)
        self._own: list[tuple[_Header, range]] = []
        """Each file in which this rank has blocks, and the rows at which those start."""
        self.local_rows, self.bytes_to_hold = 0, 0.0
        for header, all_starts, first in zip(headers, self._starts, self._first_blocks, strict=False):
            if starts := all_starts[max(own_blocks.start - first, 0) : max(own_blocks.stop - first, 0)]:
                self._own.append((header, starts))
                height = min(starts.stop, header.sizes.rows) - starts.start
                self.local_rows += height
                self.bytes_to_hold += header.bytes_to_hold * height / max(header.sizes.rows, 1)

    def check_streamable(self) -> None:
        if len(self._headers) == 1 and not self._headers[0].chunk_height:
            raise InputError(
                f"{self.label(0)} can only be read whole, so it cannot be streamed. Store A by rows, dense or as CSR, "
                "in HDF5 (pmaxf convert does so where there is memory), or split it into several files."
            )

    def label(self, number: int) -> str:
        place = bisect_right(self._first_blocks, number) - 1
        path, start = self._headers[place].stamp.path, self._starts[place][number - self._first_blocks[place]]
        return f"{path} (counting from its row {start:,})" if start else str(path)

    def read(self) -> Iterator[Mapping[str, Any]]:
        return _one_ahead(self._read())

    def _read(self) -> Generator[Mapping[str, Any], None, None]:
        for header, starts in self._own:
            header.stamp.check()
            if file_format(header.stamp.path) != "hdf5":
                whole = _read_whole(header.stamp.absolute_path, self._relax)
                yield {name: values for name, values in whole.items() if name not in COLUMN_KEYWORDS}
                continue
            with _row_reader(header) as read_rows:
                for start in starts:
                    header.stamp.check()
                    run = slice(start, min(start + starts.step, header.sizes.rows))
                    rows = read_rows(run)
                    header.stamp.check()  # the file may have changed while it was being read
                    yield rows | {name: partial(_read_labels, header, name, run) for name in header.labels}


@contextmanager
def _row_reader(header: _Header) -> Iterator[Callable[[slice], dict[str, Any]]]:
    """A function that reads a run of rows. It avoids HDF5 if it can, which opens a small file slower than it reads."""
    path, parts = header.stamp.absolute_path, header.raw_parts
    if parts is None:
        with problem_file.opened(path) as contents:
            yield contents.matrix_and_vectors
        return

    def read_part(name: str, run: slice) -> Any:
        if not isinstance(part := parts[name], RawBytes):
            return part
        width = header.sizes.columns if name == "A" else 1
        values = np.empty((run.stop - run.start, width), part.dtype)
        part._replace(descriptor=file.fileno()).read_into(values, first_entry=run.start * width)
        return values if name == "A" else values.ravel()

    try:
        with open(path, "rb", buffering=0) as file:
            yield lambda run: {name: read_part(name, run) for name in parts}
    except OSError as error:
        raise InputError(f"{path} cannot be read: {reason(error)}. Correct that, and try again.") from error


def _header(path: PathLike, relax: bool, keeps_columns: bool) -> _Header:
    check_readable(path)
    stamp = Stamp(path)
    if file_format(path) == "hdf5":
        with problem_file.opened(path) as contents:
            all_rows, columns = slice(0, contents.m), contents.column_data()
            sizes, bytes_to_hold = contents.sizes(all_rows), contents.bytes_to_hold(all_rows)
            chunk_height, is_self_contained = contents.matrix.chunk_height, contents.is_self_contained
            labels, raw_parts = [name for name in ROW_LABELS if name in contents.vectors], contents.raw_parts()
            contents.log_orientation()
    else:
        whole = _read_whole(path, relax)
        columns = {name: whole[name] for name in COLUMN_KEYWORDS if name in whole}
        sizes = Sizes.of_matrix(whole["A"])
        bytes_to_hold = sizes.matrix_bytes + VECTOR_BYTES_PER_ROW * sizes.rows
        chunk_height, is_self_contained = 0, True
        labels, raw_parts = [], None
    with naming(path):
        digests = _digests(columns, sizes.columns)
    kept_columns = columns if keeps_columns else {}
    return _Header(
        stamp, sizes, bytes_to_hold, chunk_height, is_self_contained, kept_columns, digests, labels, raw_parts
    )


def _digests(columns: dict[str, Any], n: int) -> dict[str, int]:
    """A checksum for each part of the column data, the same however that part was written or left to its default."""
    digests = {"the number of columns": n}
    lengths = dict.fromkeys(COLUMN_DEFAULTS, n) | {"offset": 1, "maximize": 1}
    for name, length in lengths.items():
        values = arrays.as_vector(name, columns.get(name), COLUMN_DEFAULTS.get(name, 0.0), length, "column")
        digests[name] = xxhash.xxh3_64_intdigest((values + 0.0).data)  # the sum turns -0.0 into 0.0
    names = arrays.as_names("column_names", columns.get("column_names"), n, "column")
    digests["column_names"] = xxhash.xxh3_64_intdigest(repr(None if names is None else names.tolist()).encode())
    return digests


def _check_agreement(headers: list[_Header]) -> None:
    first, seen = headers[0], set()
    for header in headers:
        if (real_path := os.path.realpath(header.stamp.path)) in seen:
            raise InputError(
                f"{header.stamp.path} is listed twice, so its rows would count twice; list each file once."
            )
        seen.add(real_path)
        differing = [name for name, digest in header.column_digests.items() if digest != first.column_digests[name]]
        if differing:
            raise InputError(
                f"{first.stamp.path} and {header.stamp.path} disagree on {differing[0]}. Files that make one problem "
                "must hold the same column data; to solve them apart, give one at a time."
            )


def _read_labels(header: _Header, name: str, run: slice) -> np.ndarray:
    header.stamp.check()
    with problem_file.opened(header.stamp.absolute_path) as contents:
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
