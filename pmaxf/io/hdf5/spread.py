"""Write one HDF5 file whose arrays are spread over the ranks, with each rank writing its own part.

The root lays out the file, and tells the others where each array's bytes start. They then write there directly, which
needs no parallel build of HDF5. Text has no fixed place, and a rank may not see the folder or not be able to share the
file safely: such pieces are sent to the root, which holds one at a time.
"""

import math
import os
import socket
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import h5py
import numpy as np

from pmaxf.errors import InputError
from pmaxf.io.hdf5.container import Format
from pmaxf.io.paths import PathLike, reason
from pmaxf.parallel.shared_files import can_write_beside
from pmaxf.parallel.team import Team

T = TypeVar("T")

_PIECE_ENTRIES = 2**22  # the most that is converted, or sent to the root, at once


class Part(NamedTuple):
    """The shape and type of one rank's part of an array."""

    shape: tuple[int, ...]
    dtype: np.dtype


@dataclass(frozen=True)
class _Array:
    """A whole array, and the rows of it that this rank writes."""

    shape: tuple[int, ...]
    dtype: np.dtype
    own: range

    @staticmethod
    def of(parts: list[Part], rank: int) -> "_Array":
        ends = np.cumsum([0, *(part.shape[0] for part in parts)]).tolist()
        filled = [part for part in parts if part.shape[0]] or parts[:1]  # an empty part's type says nothing
        dtype = np.result_type(*(part.dtype for part in filled))
        return _Array((ends[-1], *parts[0].shape[1:]), dtype, range(ends[rank], ends[rank + 1]))

    @property
    def width(self) -> int:
        return math.prod(self.shape[1:])


def write_spread(
    team: Team,
    kind: Format,
    path: PathLike,
    parts: dict[str, Part],
    pieces: Iterable[tuple[str, np.ndarray]],
    write_rest: Callable[[h5py.File], None],
) -> None:
    """Store each array as the ranks' `parts` end to end, whole or not at all. Collective.

    `pieces` gives the next rows of a named array, and must hold no collective. `write_rest` runs on the root.
    """
    everyone, roots_host = team.allgather(parts), team.broadcast(socket.gethostname())
    arrays = {name: _Array.of([theirs[name] for theirs in everyone], team.rank) for name in parts}
    with team.together(), ExitStack() as on_root:
        layout = None
        with team.together():
            if team.is_root:
                file = on_root.enter_context(kind.create(path))
                layout = file.filename, {name: _allocate(file, name, array) for name, array in arrays.items()}
                write_rest(file)
        temporary, offsets = team.broadcast(layout) or ("", {})
        unwritten = _placed(arrays, pieces)
        if can_write_beside(roots_host, temporary):
            unwritten = _write_in_place(temporary, offsets, arrays, unwritten, path)
        with arriving_at_root(team, unwritten) as arriving:
            for name, start, values in arriving:
                file[name][start : start + len(values)] = storable(values)


@contextmanager
def arriving_at_root(team: Team, pieces: Iterable[T]) -> Iterator[Iterator[T]]:
    """On the root, every rank's pieces in rank order; nothing elsewhere. Collective.

    What any rank's `pieces` raise, or the block raises on the root, is raised on all ranks.
    """
    arriving = _in_rank_order(team, iter(pieces))
    with team.together():
        try:
            yield arriving
        finally:
            deque(arriving, maxlen=0)  # the other ranks send whether or not the root can write


def storable(values: np.ndarray) -> np.ndarray:
    return values.astype(h5py.string_dtype()) if values.dtype.kind == "T" else values


def _allocate(file: h5py.File, name: str, array: _Array) -> int | None:
    """Make a dataset, and return where its bytes start if it is a run of numbers."""
    if array.dtype.kind == "T":
        file.create_dataset(name, array.shape, h5py.string_dtype())
        return None
    storage = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    storage.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    return file.create_dataset(name, array.shape, array.dtype, dcpl=storage, fill_time="never").id.get_offset()


_Placed = tuple[str, int, np.ndarray]
"""An array's name, the row at which some values go, and the values."""


def _placed(arrays: dict[str, _Array], pieces: Iterable[tuple[str, np.ndarray]]) -> Iterator[_Placed]:
    """Small pieces in the stored type, each with the row at which it starts."""
    following = {name: array.own.start for name, array in arrays.items()}
    for name, values in pieces:
        array, start = arrays[name], following[name]
        following[name] += len(values)
        if following[name] > array.own.stop:
            break
        height = max(1, _PIECE_ENTRIES // array.width)
        for first in range(0, len(values), height):
            yield name, start + first, np.ascontiguousarray(values[first : first + height], array.dtype)
    for name, array in arrays.items():
        if following[name] != array.own.stop:
            raise InputError(f"The length of {name} is not what was counted; the rows have changed, so run again.")


def _write_in_place(
    temporary: str, offsets: dict[str, int | None], arrays: dict[str, _Array], pieces: Iterator[_Placed], path: PathLike
) -> Iterator[_Placed]:
    """Write the pieces that this rank can, and yield the others."""
    try:
        with open(temporary, "r+b") as file:
            for name, start, values in pieces:
                if (offset := offsets[name]) is None:
                    yield name, start, values
                else:
                    file.seek(offset + start * arrays[name].width * values.itemsize)
                    file.write(values.reshape(-1).view(np.uint8).data)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise InputError(f"Cannot write {path}: {reason(error)}. Choose a writable folder that has room.") from None


def _in_rank_order(team: Team, pieces: Iterator[T]) -> Iterator[T]:
    """In each turn, the first rank that has a piece left sends it to the root. The others keep theirs waiting."""
    waiting = None
    while True:
        with team.together():
            if waiting is None:
                waiting = next(pieces, None)
        sender = team.min(team.size if waiting is None else team.rank)
        if sender == team.size:
            return
        arrived = team.gather(waiting if team.rank == sender else None)
        if team.rank == sender:
            waiting = None
        yield from (piece for piece in arrived if piece is not None)
