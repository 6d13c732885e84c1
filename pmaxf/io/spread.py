"""Write arrays whose rows are spread over the ranks. The root writes, and holds one piece of another rank at a time."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import h5py
import numpy as np

from pmaxf.io.files import PathLike
from pmaxf.io.hdf5 import Format
from pmaxf.parallel.team import Team

_PIECE_BYTES = 2**25

Piece = tuple[str, int, np.ndarray]
"""A dataset's name, a first row, and the values from that row on."""


def write_spread(
    team: Team, kind: Format, path: PathLike, arrays: dict[str, np.ndarray], write_rest: Callable[[h5py.File], None]
) -> None:
    """Store each array as the ranks' parts end to end, then let the root add what all ranks share. Collective."""
    everyone = team.allgather({name: (len(array), array.dtype) for name, array in arrays.items()})
    pieces: list[Piece] = []
    for name, array in arrays.items():
        first = sum(theirs[name][0] for theirs in everyone[: team.rank])
        height = max(1, _PIECE_BYTES // max(1, array[:1].nbytes))
        pieces += [(name, first + start, array[start : start + height]) for start in range(0, len(array), height)]
    arriving = _arriving(team, pieces, team.max(len(pieces)))
    with team.together():
        try:
            if team.is_root:
                with kind.create(path) as file:
                    for name, array in arrays.items():
                        parts = [theirs[name] for theirs in everyone]
                        dtype = np.result_type(*([dtype for count, dtype in parts if count] or [array.dtype]))
                        shape = (sum(count for count, _ in parts), *array.shape[1:])
                        file.create_dataset(name, shape, h5py.string_dtype() if dtype.kind == "T" else dtype)
                    for name, start, values in arriving:
                        file[name][start : start + len(values)] = storable(values)
                    write_rest(file)
        finally:
            deque(arriving, maxlen=0)  # the other ranks send whether or not the root can write


def storable(values: np.ndarray) -> np.ndarray:
    return values.astype(h5py.string_dtype()) if values.dtype.kind == "T" else values


def _arriving(team: Team, pieces: list[Any], rounds: int) -> Iterator[Piece]:
    for piece in pieces + [None] * (rounds - len(pieces)):
        yield from filter(None, team.in_turn(piece))
