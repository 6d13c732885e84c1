"""The ways in which a problem file holds A. Each reads a run of rows and no more."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
import scipy.sparse as sp

from pmaxf.errors import InputError
from pmaxf.io.hdf5.container import attribute, label
from pmaxf.io.hdf5.datasets import (
    CheckedDataset,
    is_column_major,
    length,
    native,
    numbers,
    read_part,
)
from pmaxf.parallel.compiled import kernel
from pmaxf.parallel.team import Team
from pmaxf.rows.matrix import Rows

# A transposed matrix is turned in runs of rows that fit the cache, but that are long enough to be worth a read of each
# column. A run takes in a whole chunk, so as to unpack it once, unless that has too many entries.
_TURNED_ENTRIES, _FEWEST_TURNED_ROWS, _MOST_TURNED_ENTRIES = 2**18, 4096, 2**26
_CHUNK_CACHE_BYTES = 2**20  # the least default of HDF5's releases
_STRIP_ENTRIES = 2**21  # of a CSC matrix, that are read at once
_LARGEST_INDEX = 2**31 - 1


@dataclass(frozen=True)
class Dense:
    """One dataset, which column-major programs store `transposed`."""

    dataset: CheckedDataset
    transposed: bool
    storage = "dense"

    @property
    def shape(self) -> tuple[int, int]:
        return self.dataset.shape[::-1] if self.transposed else self.dataset.shape

    @property
    def dtype(self) -> np.dtype:
        return native(self.dataset)

    @property
    def datasets(self) -> list[h5py.Dataset]:
        return [self.dataset]

    def entries(self, rows: slice) -> int:
        return (rows.stop - rows.start) * self.shape[1]

    @property
    def chunk_height(self) -> int:
        """The rows that are stored together."""
        return self.dataset.chunks[1 if self.transposed else 0] if self.dataset.chunks else 1

    def read_share(self, rows: slice, team: Team) -> np.ndarray | Rows:
        """As `read`, but on all threads where the file holds the rows just as memory does."""
        if not self._is_plain:
            return self.read(rows)
        share = Rows(np.empty((rows.stop - rows.start, self.shape[1]), self.dtype), team)
        share.fill(lambda block, first: self._read_plain(block, rows.start + first))
        return share

    def read(self, rows: slice) -> np.ndarray:
        block = np.empty((rows.stop - rows.start, self.shape[1]), self.dtype)
        if self._is_plain:
            self._read_plain(block, rows.start)
        elif block.size and self._has_large_narrow_chunks:
            width = self.dataset.chunks[1]
            for first in range(0, self.shape[1], width):
                block[:, first : first + width] = self.dataset[rows, first : first + width]
        elif block.size and not self.transposed:
            self.dataset.read_direct(block, rows)
        elif block.size:
            chunk = min(self.chunk_height, _MOST_TURNED_ENTRIES // self.shape[1])
            height = max(_FEWEST_TURNED_ROWS, _TURNED_ENTRIES // self.shape[1], chunk)
            for start in range(0, len(block), height):
                part = block[start : start + height]
                part[:] = self.dataset[:, rows.start + start : rows.start + start + len(part)].T
        return block

    @property
    def _is_plain(self) -> bool:
        return not self.transposed and self.dataset.raw_bytes is not None

    @property
    def _has_large_narrow_chunks(self) -> bool:
        """HDF5 reads a chunk that outgrows its cache by one system call for each run that is contiguous in memory."""
        chunks = self.dataset.chunks
        if self.transposed or not chunks:
            return False
        return chunks[1] < self.shape[1] and chunks[0] * chunks[1] * self.dtype.itemsize > _CHUNK_CACHE_BYTES

    def _read_plain(self, block: np.ndarray, first_row: int) -> None:
        assert self.dataset.raw_bytes is not None
        self.dataset.raw_bytes.read_into(block, first_entry=first_row * block.shape[1])


@dataclass(frozen=True)
class Sparse:
    """CSR, or with `by_column` CSC, which every rank has to sift for its rows."""

    data: h5py.Dataset
    indices: h5py.Dataset
    indptr: h5py.Dataset
    shape: tuple[int, int]
    by_column: bool
    storage = "sparse"

    def __post_init__(self) -> None:
        count, axis = (self.shape[1], "columns") if self.by_column else (self.shape[0], "rows")
        if length(self.indptr) != count + 1:
            raise InputError(
                f"{count:,} {axis} need {count + 1:,} pointers, but {label(self.indptr)} has {length(self.indptr):,}; "
                "check the group's attributes shape and encoding (csr or csc)."
            )
        ends = self._pointer(0), self._pointer(count)
        if ends != (0, length(self.data)) or length(self.indices) != length(self.data):
            raise InputError(
                f"{label(self.indptr)} runs from {ends[0]:,} to {ends[1]:,}, over {length(self.data):,} data and "
                f"{length(self.indices):,} indices; store them again, counting from 0."
            )

    @property
    def dtype(self) -> np.dtype:
        stored = native(self.data)
        if stored.itemsize > 8:
            return np.dtype(np.float64)
        return np.dtype(np.float32) if stored == np.float16 else stored  # SciPy has no sparse float16

    @property
    def datasets(self) -> list[h5py.Dataset]:
        return [self.data, self.indices, self.indptr]

    @property
    def chunk_height(self) -> int:
        """Zero for CSC, where a run of rows costs as much to read as all of them."""
        return int(not self.by_column)

    def entries(self, rows: slice) -> int:
        if self.by_column:
            return self.data.size * (rows.stop - rows.start) // max(self.shape[0], 1)
        return max(0, self._pointer(rows.stop) - self._pointer(rows.start))

    def read(self, rows: slice) -> Any:
        A = self._sifted(rows) if self.by_column else self._lines(rows, self.shape[1])
        if not A.has_canonical_format:
            A.sort_indices()  # in place, where Problem would have to copy
            A = sp.csr_array((A.data, A.indices, A.indptr), shape=A.shape)  # which forgets that it was not canonical
        return A

    def _sifted(self, rows: slice) -> Any:
        """One pass over the columns counts each row's entries and a second places them, so no copy is held."""
        width = max(1, _STRIP_ENTRIES * self.shape[1] // max(self.data.size, 1))

        def strips() -> Iterator[tuple[int, Any]]:
            for first in range(0, self.shape[1], width):
                yield first, self._lines(slice(first, min(first + width, self.shape[1])), self.shape[0])[:, rows]

        height = rows.stop - rows.start
        pointers = np.zeros(height + 1, np.int64)
        for _, strip in strips():
            pointers[1:] += np.bincount(strip.indices, minlength=height)
        np.cumsum(pointers, out=pointers)
        index_type = _index_type(pointers[-1], self.shape[1], height)
        data, indices = np.empty(pointers[-1], self.dtype), np.empty(pointers[-1], index_type)
        free = pointers[:-1].copy()
        for first, strip in strips():
            _place(strip.data, strip.indices, strip.indptr, first, free, data, indices)
        return sp.csr_array((data, indices, pointers.astype(index_type)), shape=(height, self.shape[1]))

    def _pointer(self, line: int) -> int:
        return int(read_part(self.indptr, slice(line, line + 1), np.int64)[0])

    def _lines(self, lines: slice, width: int) -> Any:
        """Some of the stored lines, which are the columns of a CSC matrix, as the rows of a `csr_array`."""
        pointers = read_part(self.indptr, slice(lines.start, lines.stop + 1), np.int64)
        entries = slice(int(pointers[0]), int(pointers[-1]))
        if np.any(pointers[1:] < pointers[:-1]) or entries.start < 0 or entries.stop > self.data.size:
            raise InputError(f"{label(self.indptr)} is not in rising order; if it overflowed, store it as int64.")
        pointers -= entries.start
        index_type = _index_type(pointers[-1], width, len(pointers))
        indices = read_part(self.indices, entries, index_type)  # HDF5 clamps what does not fit
        if len(indices) and not 0 <= indices.min() <= indices.max() < width:
            raise InputError(f"{label(self.indices)} must lie from 0 to {width - 1:,}; check the shape, count from 0.")
        data = read_part(self.data, entries, self.dtype)
        return sp.csr_array((data, indices, pointers.astype(index_type)), shape=(len(pointers) - 1, width))


def _index_type(*counts: int) -> type:
    return np.int32 if max(counts) < _LARGEST_INDEX else np.int64


@kernel
def _place(values: Any, rows: Any, starts: Any, first_column: int, free: Any, data: Any, indices: Any) -> None:
    """Append some columns' entries to their rows. `free` is each row's next place."""
    for column in range(len(starts) - 1):
        for k in range(starts[column], starts[column + 1]):
            place = free[rows[k]]
            data[place], indices[place] = values[k], first_column + column
            free[rows[k]] += 1


def open_matrix(
    file: h5py.File, by_row: list[h5py.Dataset], by_column: list[h5py.Dataset], name: str = "A"
) -> Dense | Sparse:
    """A, with the vectors that have an entry for each row or column to show which way round it is."""
    if isinstance(file.get(name), h5py.Group):
        return _compressed(file[name])
    dataset = numbers(file, name)
    if dataset.ndim != 2:
        raise InputError(f"{name} has shape {dataset.shape}; it must be rows × columns.")
    return Dense(dataset, _is_transposed(dataset, by_row, by_column))


def _is_transposed(A: h5py.Dataset, by_row: list[h5py.Dataset], by_column: list[h5py.Dataset]) -> bool:
    """MATLAB, R and Julia store matrices column by column, so that they read back transposed."""
    if (stated := attribute(A, "transposed")) is not None:
        if stated not in (0, 1):
            raise InputError(f"{label(A)}'s attribute transposed is {stated!r}; set it to 0 or 1.")
        return bool(stated)
    if "MATLAB_class" in A.attrs:
        return True
    heights = {length(vector) for vector in by_row} - {1}  # a single value suits any length
    widths = {length(vector) for vector in by_column} - {1}
    height, width = A.shape
    fits_as_stored = heights <= {height} and widths <= {width}
    fits_turned = heights <= {width} and widths <= {height}
    if not fits_turned or A.size == 1:
        return False
    if is_column_major(A):
        return True
    # One vector of the wrong length could also be a mistake, unless turning makes A tall or a second vector agrees.
    if not fits_as_stored and (width > height or (heights and widths)):
        return True
    # A column-major program's column vector reads back as 1 × m, which casts doubt on an A that is not tall.
    has_turned_vector = any(vector.ndim == 2 and len(vector) == 1 for vector in by_row)
    if fits_as_stored and (height > width or not has_turned_vector):
        return False
    witness = (by_row + by_column)[0]
    raise InputError(
        f"{label(A)} has shape {A.shape} and {label(witness)} has shape {witness.shape}, so it may be transposed, as "
        "MATLAB and Julia store it. Correct the shapes, or set its attribute transposed to 1 if it is and 0 if not."
    )


def _compressed(group: h5py.Group) -> Sparse:
    if "MATLAB_sparse" in group.attrs:
        pointers = numbers(group, "jc", "iu")
        shape = int(attribute(group, "MATLAB_sparse")), length(pointers) - 1
        return Sparse(numbers(group, "data"), numbers(group, "ir", "iu"), pointers, shape, by_column=True)
    sizes, encoding = np.ravel(group.attrs.get("shape", ())), str(attribute(group, "encoding")).lower()
    if len(sizes) != 2 or sizes.dtype.kind not in "iuf" or not np.all((sizes >= 0) & (sizes < 2**62)):
        raise InputError(f"The group {label(group)} needs an attribute shape; set it to (rows, columns).")
    if encoding not in ("csr", "csc"):
        raise InputError(f"The group {label(group)} needs an attribute encoding, csr or csc; the two can look alike.")
    parts = numbers(group, "data"), numbers(group, "indices", "iu"), numbers(group, "indptr", "iu")
    return Sparse(*parts, (int(sizes[0]), int(sizes[1])), by_column=encoding == "csc")
