"""Read a virtual dataset by opening its shards one at a time.

HDF5 itself keeps every shard open, and gives zeros for any that it cannot open, as happens past `ulimit -n`.
"""

import math
import os
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from pmaxf.errors import InputError
from pmaxf.io.hdf5.container import label, reading

Box = tuple[slice, ...]
"""A run of indices along each axis, with its start and stop given."""
Axis = range | np.ndarray
"""The rising indices that a selection takes along one axis."""


class _Shard(NamedTuple):
    """Plain values, because h5py takes longer to close a file for each of its objects that is alive."""

    file_name: str
    dataset_name: str
    axes: list[Axis] | None
    """None for all of the shard."""


class Shards:
    """The mappings of a virtual dataset, which must cover it. `checked` wraps each shard as it is opened."""

    def __init__(self, dataset: h5py.Dataset, checked: Callable[[h5py.Dataset], Any]) -> None:
        self._name, self._parent, self._checked = label(dataset), dataset.file.filename, checked
        self._real_folder = Path(self._parent).resolve().parent
        mappings = [mapping for mapping in dataset.virtual_sources() if _has_points(mapping, self._name)]
        self._sources = [
            _Shard(file_name.replace("%%", "%"), dataset_name.replace("%%", "%"), self._axes(selection))
            for _, file_name, dataset_name, selection in mappings
        ]
        self._targets = [self._axes(mapping.vspace) or _whole(dataset.shape) for mapping in mappings]
        if _covered([mapping.vspace for mapping in mappings], dataset.size) < dataset.size:
            raise InputError(f"The shards of the virtual dataset {self._name} leave a gap; map every row to a shard.")
        self._corners = np.array([[(axis[0], axis[-1]) for axis in axes] for axes in self._targets], np.int64)
        self._corners = self._corners.reshape(len(self._targets), dataset.ndim, 2)
        """For each mapping and axis, the first and last index that it fills."""

    def fill(self, values: np.ndarray, box: Box) -> None:
        """Read `box` of the virtual dataset into `values`, which has the box's shape."""
        starts, stops = [run.start for run in box], [run.stop for run in box]
        overlaps = ((self._corners[..., 0] < stops) & (self._corners[..., 1] >= starts)).all(axis=1)
        for number in np.flatnonzero(overlaps):
            target = self._targets[number]
            wanted = [
                slice(bisect_left(axis, run.start), bisect_left(axis, run.stop))
                for axis, run in zip(target, box, strict=True)
            ]
            if all(part.start < part.stop for part in wanted):
                places = [axis[part] for axis, part in zip(target, wanted, strict=True)]
                values[_index(places, starts)] = self._read(self._sources[number], target, wanted)

    def _read(self, source: _Shard, target: list[Axis], wanted: list[slice]) -> np.ndarray:
        """The part `wanted` of one mapping. HDF5 pairs the two selections' entries in row-major order."""
        with self._opened(source) as shard:
            axes, shape = source.axes or _whole(shard.shape), [len(axis) for axis in target]
            is_inside = len(axes) == shard.ndim and all(
                len(axis) and axis[-1] < size for axis, size in zip(axes, shard.shape, strict=True)
            )
            if not is_inside or math.prod(map(len, axes)) != math.prod(shape):
                raise InputError(self._absent(source))
            is_reshaped = [len(axis) for axis in axes if len(axis) > 1] != [size for size in shape if size > 1]
            if is_reshaped:  # the shard's axes are not the target's, so all of its selection is read
                return _selected(shard, axes).reshape(shape)[tuple(wanted)]
            parts = (part for part, size in zip(wanted, shape, strict=True) if size > 1)
            values = _selected(shard, [axis[next(parts)] if len(axis) > 1 else axis for axis in axes])
            return values.reshape([part.stop - part.start for part in wanted])

    @contextmanager
    def _opened(self, source: _Shard) -> Iterator[Any]:
        with reading(self._path(source)) as file:
            if not isinstance(shard := file.get(source.dataset_name), h5py.Dataset):
                raise InputError(self._absent(source))
            yield self._checked(shard)

    def _absent(self, source: _Shard) -> str:
        place = self._path(source)
        return f"The shard {source.dataset_name} of {self._name} is missing from {place}, or too short; write it again."

    def _path(self, source: _Shard) -> Path:
        """The first place where HDF5 would find the shard."""
        if source.file_name == ".":
            return Path(self._parent)
        folder, shard = Path(self._parent).parent, Path(source.file_name)
        relative = shard.name if shard.is_absolute() else shard
        prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", str(folder)).split(":")
        folders = [*map(Path, filter(None, prefixes)), folder, Path(), self._real_folder]
        places = [shard] if shard.is_absolute() else []
        places += [place / relative for place in folders]
        return next(filter(Path.exists, places), folder / shard)

    def _axes(self, space: Any) -> list[Axis] | None:
        """The indices that an HDF5 selection takes along each axis, or None if it takes everything."""
        if space.get_select_type() == h5py.h5s.SEL_ALL:
            return None
        if space.is_regular_hyperslab():
            return [_regular_axis(*along) for along in zip(*space.get_regular_hyperslab(), strict=True)]
        edges = space.get_select_hyper_blocklist().astype(np.int64).transpose(2, 0, 1)  # axis, block, first and last
        axes: list[Axis] = [np.unique(np.concatenate([np.arange(a, b + 1) for a, b in along])) for along in edges]
        if math.prod(map(len, axes)) != space.get_select_npoints():
            raise InputError(f"A shard of {self._name} is not a grid of rows and columns; map each block by itself.")
        return axes


def _has_points(mapping: Any, name: str) -> bool:
    if "%" in (mapping.file_name + mapping.dset_name).replace("%%", ""):
        raise InputError(f"{name} names its shards by a pattern; list each shard instead.")
    return mapping.vspace.get_select_npoints() > 0


def _whole(shape: tuple[int, ...]) -> list[Axis]:
    return [range(size) for size in shape]


def _covered(spaces: list[Any], size: int) -> int:
    """How many entries belong to some selection."""
    if any(space.get_select_type() == h5py.h5s.SEL_ALL for space in spaces):
        return size
    for space in spaces[1:]:
        spaces[0] = spaces[0].combine_select(space, h5py.h5s.SELECT_OR)
    return spaces[0].get_select_npoints() if spaces else 0


def _regular_axis(start: int, stride: int, count: int, block: int) -> Axis:
    if count == 1 or stride == block:
        return range(start, start + count * block)
    firsts = range(start, start + count * stride, stride)
    return firsts if block == 1 else np.add.outer(firsts, np.arange(block)).ravel()


def _selected(shard: Any, axes: list[Axis]) -> np.ndarray:
    """The grid of `axes`, read as the box around it."""
    around = tuple(slice(int(axis[0]), int(axis[-1]) + 1) for axis in axes)
    return np.asarray(shard[around])[_index(axes, [run.start for run in around])]


def _index(axes: list[Axis], origin: list[int]) -> Any:
    """A NumPy index for the grid of `axes`, in an array whose first entry is at `origin`."""
    pairs = list(zip(axes, origin, strict=True))
    if all(isinstance(axis, range) for axis in axes):
        return tuple(slice(a[0] - first, a[-1] + 1 - first, a[1] - a[0] if len(a) > 1 else 1) for a, first in pairs)
    return np.ix_(*(np.asarray(axis) - first for axis, first in pairs))
