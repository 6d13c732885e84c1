"""Read parts of HDF5 datasets as other programs store them. Messages leave the file's name to the caller."""

import math
import os
import posixpath
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from pmaxf.errors import InputError
from pmaxf.io.hdf5.container import attribute, label
from pmaxf.io.hdf5.shards import Box, Shards

_NAMES_AT_ONCE = 2**16
_R_MARK = "rhdf5-NA.OK"
_COLUMN_MAJOR_HEADERS = (b"MATLAB", b"HDF5-based Julia", b"Julia data file")


class RawBytes(NamedTuple):
    """Where a dataset lies in an open file. Unlike h5py, reading it this way lets other threads read at once."""

    descriptor: int
    offset: int
    dtype: np.dtype

    def read_into(self, values: np.ndarray, first_entry: int) -> None:
        unread, offset = values.reshape(-1).view(np.uint8), self.offset + first_entry * self.dtype.itemsize
        while len(unread):
            if not (count := os.preadv(self.descriptor, [unread.data], offset)):
                raise OSError("the file ends inside a dataset")
            unread, offset = unread[count:], offset + count


class CheckedDataset(h5py.Dataset):
    """A dataset whose reads raise InputError where HDF5 would give numbers that nobody meant.

    Those are parts never written, shards that cannot be opened, and marks for a missing value. An index is made of
    whole numbers and slices without a step. Keep the object while reading many blocks: it checks its storage once.
    """

    def __init__(self, dataset: h5py.Dataset) -> None:
        super().__init__(dataset.id, readonly=True)
        self._is_storage_checked = False

    def __getitem__(self, index: Any) -> Any:
        index = index if isinstance(index, tuple) else (index,)
        values = np.empty([run.stop - run.start for run in self._box(index)], self.dtype)
        self.read_direct(values, index)
        return values[tuple(slice(None) if isinstance(part, slice) else 0 for part in index)]

    def read_direct(self, values: np.ndarray, index: Any = ()) -> None:
        """Fill a C-ordered array, converting to its dtype."""
        if not values.size:
            return
        self.check_storage()
        box = self._box(index if isinstance(index, tuple) else (index,))
        values = values.reshape([run.stop - run.start for run in box])
        if self._shards is None:
            super().read_direct(values, box or None)
        else:
            self._shards.fill(values, box)
        for mark in self.missing_marks:
            if (found := values == mark).any():
                place = [int(run.start + at) for run, at in zip(box, np.argwhere(found)[0], strict=True)]
                raise InputError(
                    f"{label(self)}{place or ''} is {mark}, which marks a missing value (NA); fill it in or drop the "
                    "row. If the number is meant, store the dataset as plain float64."
                )

    def check_storage(self) -> None:
        """Raise unless every entry is on the disk in a form that this HDF5 library can read."""
        if not (self._is_storage_checked or self.is_virtual or self.size == 0):
            _check_filters(self)
            _check_written(self)
        self._is_storage_checked = True

    @cached_property
    def missing_marks(self) -> list[Any]:
        """The numbers that stand for a missing value here, by the conventions of R and netCDF."""
        if self.dtype.kind not in "iuf" or "pmaxf_version" in self.file.attrs:
            return []
        marks = [attribute(self, "_FillValue"), (h5py.check_enum_dtype(self.dtype) or {}).get("NA")]
        is_from_r = _R_MARK in self.attrs and (self.dtype.itemsize == 8 or "storage.mode" in self.attrs)
        if self.dtype.kind == "i" and (self.dtype.itemsize == 4 or is_from_r):
            marks.append(np.iinfo(self.dtype).min)
        return [mark for mark in marks if isinstance(mark, int | float) and math.isfinite(mark)]

    @cached_property
    def raw_bytes(self) -> RawBytes | None:
        """The way to read it without HDF5, if its bytes in the file are those of a NumPy array and need no check."""
        dtype = native(self)
        is_native = dtype.kind in "iuf" and dtype.itemsize <= 8 and self.id.get_type() == h5py.h5t.py_create(dtype)
        is_in_file = self.file.driver == "sec2" and self.id.get_storage_size() and not self.external
        if not (self.ndim and is_native and is_in_file) or self.missing_marks:
            return None
        offset = self.id.get_offset()  # None if it is chunked
        return None if offset is None else RawBytes(self.file.id.get_vfd_handle(), offset, dtype)

    @cached_property
    def _shards(self) -> Shards | None:
        return Shards(self, CheckedDataset) if self.is_virtual else None

    def _box(self, index: tuple[Any, ...]) -> Box:
        parts = [*index, *[slice(None)] * (self.ndim - len(index))]
        runs = [range(size)[part] for size, part in zip(self.shape, parts, strict=True)]
        return tuple(slice(r.start, r.start + len(r)) if isinstance(r, range) else slice(r, r + 1) for r in runs)


def numbers(group: h5py.Group, name: str, kinds: str = "biuf") -> CheckedDataset:
    """The dataset `name`, which must hold real numbers, or whole ones with `kinds="iu"`."""
    node = group.get(name)
    if not isinstance(node, h5py.Dataset) or node.shape is None:
        raise InputError(f"There is no dataset {posixpath.join(label(group), name)}; add it.")
    if node.dtype.kind not in kinds or "MATLAB_empty" in node.attrs or node.attrs.get("MATLAB_class") == b"char":
        wanted = "real" if "f" in kinds else "whole"
        raise InputError(f"{label(node)} does not hold {wanted} numbers (its type is {node.dtype}); store it again.")
    return CheckedDataset(node)


def texts(group: h5py.Group, name: str) -> CheckedDataset:
    """The dataset `name`, which must hold strings or whole numbers that serve as names."""
    node = group[name]
    if isinstance(node, h5py.Dataset) and node.shape is not None:
        is_numbered = node.dtype.kind in "iu" and attribute(node, "MATLAB_class") in (None, node.dtype.name)
        if is_numbered or h5py.check_string_dtype(node.dtype):
            return CheckedDataset(node)
    raise InputError(f"{label(node)} does not hold HDF5 strings; store it again or leave it out.")


def length(dataset: h5py.Dataset) -> int:
    """The length of a vector, stored flat or as one row or column."""
    if dataset.ndim > 2 or (dataset.ndim == 2 and 1 not in dataset.shape):
        raise InputError(f"{label(dataset)} has shape {dataset.shape}; store it as a vector.")
    return dataset.size


def read_part(dataset: h5py.Dataset, part: slice, dtype: Any) -> np.ndarray:
    """Entries `part` of a vector, converted as they are read."""
    values = np.empty(part.stop - part.start, dtype)
    if isinstance(dataset, CheckedDataset) and dataset.raw_bytes and dataset.raw_bytes.dtype == values.dtype:
        dataset.raw_bytes.read_into(values, part.start)
    elif dataset.ndim == 0:
        values[:] = dataset[()]
    else:
        dataset.read_direct(values, _selection(dataset, part))
    return values


def read_names(dataset: h5py.Dataset, part: slice) -> np.ndarray:
    """Entries `part` of a vector of strings. Numbers stay numbers."""
    if dataset.dtype.kind in "biuf":
        return read_part(dataset, part, native(dataset))
    stored = dataset.asstr("utf-8", "backslashreplace")
    if dataset.ndim == 0:
        return np.full(part.stop - part.start, stored[()], np.dtypes.StringDType())
    names = np.empty(part.stop - part.start, np.dtypes.StringDType())
    for start in range(0, len(names), _NAMES_AT_ONCE):  # as Python strings, they take several times the memory
        block = names[start : start + _NAMES_AT_ONCE]
        block[:] = stored[_selection(dataset, slice(part.start + start, part.start + start + len(block)))]
    return names


def is_column_major(dataset: h5py.Dataset) -> bool:
    """Whether MATLAB, R's rhdf5 or Julia's JLD left its mark. Their matrices read back transposed."""
    if "MATLAB_class" in dataset.attrs or _R_MARK in dataset.attrs:
        return True
    with open(dataset.file.filename, "rb") as stream:
        return stream.read(32).startswith(_COLUMN_MAJOR_HEADERS)


def native(dataset: h5py.Dataset) -> np.dtype:
    return np.dtype(dataset.dtype.str).newbyteorder("=")


def _check_written(dataset: h5py.Dataset) -> None:
    """HDF5 reads as zeros what was never written, and what lies past the end of an external file."""
    folder = os.fsdecode(dataset.id.get_access_plist().get_efile_prefix())
    unplaced = dataset.nbytes
    for name, offset, size in dataset.external or ():
        path, used = Path(folder, name), min(size, unplaced)
        if used and (not path.is_file() or path.stat().st_size < offset + used):
            raise InputError(f"{label(dataset)} is kept in {path}, which is missing or too short; write it again.")
        unplaced -= used
    if dataset.chunks:
        needed = math.prod(-(-size // chunk) for size, chunk in zip(dataset.shape, dataset.chunks, strict=True))
        complete = dataset.id.get_num_chunks() >= needed
    else:
        complete = dataset.id.get_storage_size() > 0
    if not complete:
        raise InputError(f"Part of {label(dataset)} was never written; write all of it, zeros included.")


def _check_filters(dataset: h5py.Dataset) -> None:
    storage = dataset.id.get_create_plist()
    for code, *_ in map(storage.get_filter, range(storage.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            raise InputError(
                f"{label(dataset)} is compressed by the HDF5 filter {code}, which is not installed. "
                "Point HDF5_PLUGIN_PATH at its plugin, or store it uncompressed or with gzip."
            )


def _selection(dataset: h5py.Dataset, part: slice) -> Any:
    """The index of some entries of a vector that is stored flat, as a row or as a column."""
    if dataset.ndim == 1:
        return part
    return (0, part) if dataset.shape[0] == 1 else (part, 0)
