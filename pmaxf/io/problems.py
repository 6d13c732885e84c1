"""`read` and `write`: problems as files, in the format that the name's ending gives."""

import logging
import os
from collections.abc import Iterable
from typing import Any

from pmaxf.errors import InputError
from pmaxf.io.file_source import FileSource
from pmaxf.io.hdf5 import problem_file
from pmaxf.io.paths import PathLike, check_readable, naming
from pmaxf.io.sizes import SOLVER_BYTES_PER_ROW, Sizes
from pmaxf.io.suffixes import file_format
from pmaxf.model.decisions.groups import grouped_by_name
from pmaxf.model.problem import Problem
from pmaxf.model.streaming.streamed import StreamedProblem, held_in_memory
from pmaxf.parallel.memory import format_bytes, has_room, require_memory
from pmaxf.parallel.team import Team

Paths = PathLike | Iterable[PathLike]


def read(
    path: Paths, comm: Any = None, *, relax: bool = False, stream: bool | None = None, group_pattern: str | None = None
) -> Problem:
    """Read an HDF5, .npz, .mat, CSV, LP or MPS file, with an even share of the rows on each rank. Collective.

    A list of files is one problem with their rows end to end, and they must agree on the column data. With `stream`
    the rows stay on the disk and are read again for each pass; by default they do if they would not fit in memory.
    Integer variables are refused unless `relax` makes them continuous.

    `group_pattern` is a regular expression whose first parentheses take each row's group from its name. The rows of
    LP and MPS files are otherwise grouped by their names without the index.
    """
    problem = _read(path, Team.of(comm), relax, stream)
    return problem if group_pattern is None else grouped_by_name(problem, group_pattern)


def _read(path: Paths, team: Team, relax: bool, stream: bool | None) -> Problem:
    with team.together():
        paths = _listed(path)
        if stream not in (None, True, False):
            raise InputError(f"stream is {stream!r}; give True, False, or None to stream only rows that do not fit.")
    if len(paths) == 1 and file_format(paths[0]) != "hdf5" and not stream:
        from pmaxf.io.exchange import read as exchange

        return _problem(paths[0], exchange.read(paths[0], team, relax), team)
    source = FileSource(paths, team, relax)
    what = f"Reading {paths[0]}" if len(paths) == 1 else f"Reading {paths[0]} and {len(paths) - 1:,} more"
    if stream is None:
        stream = not _fits(source, len(paths), team)
        if stream and team.is_root:
            note = "%s: the rows (%s) do not fit in memory, so they are streamed."
            logging.getLogger("pmaxf").warning(note, what, format_bytes(source.sizes.matrix_bytes))
    if stream:
        source.check_streamable()
        return StreamedProblem(source, team, source.columns)
    remedy = "Stream the rows, use more nodes, or store A in a smaller dtype."
    require_memory(team, _bytes_to_read(source, len(paths)), what, remedy)
    if len(paths) == 1:
        return _problem(paths[0], problem_file.read(paths[0], team), team)
    return held_in_memory(source, team, source.columns, source.local_rows)


def write(path: PathLike, problem: Problem) -> None:
    """Write a problem, whole or not at all. What LP or MPS cannot hold is refused. Collective."""
    if not isinstance(problem, Problem):
        raise InputError(f"write takes a path and then a Problem, not a {type(problem).__name__}.")
    if file_format(path, writing=True) == "hdf5":
        problem_file.write(path, problem)
    else:
        from pmaxf.io.lp_mps.write import write_lp_mps

        write_lp_mps(path, problem.in_memory(f"Writing {path}, unlike an .h5 file,"))


def read_sizes(path: Paths, *, relax: bool = False, stream: bool = False) -> Sizes:
    """Check the files' layout and return the sizes. An HDF5 file's rows are not read; any other is read whole.

    With `stream`, files that cannot be streamed are refused.
    """
    source = FileSource(_listed(path), Team(), relax)
    if stream:
        source.check_streamable()
    return source.sizes


def sizes_if_too_large(path: Paths, team: Team) -> Sizes | None:
    """The sizes of HDF5 files that `read` would stream, found without a pass over them; otherwise None. Collective."""
    with team.together():
        paths = _listed(path)
    if any(file_format(each) != "hdf5" for each in paths):
        return None
    source = FileSource(paths, team, False)
    return None if _fits(source, len(paths), team) else source.sizes


def _listed(path: Paths) -> list[PathLike]:
    is_one = isinstance(path, str | os.PathLike) or not isinstance(path, Iterable)
    paths: list[Any] = [path] if is_one else list(path)  # type: ignore[arg-type]
    if isinstance(path, set | frozenset) or not paths:
        raise InputError("Give a file, or a list of files in the order of their rows; this list is empty or unordered.")
    for each in paths:
        if not isinstance(each, str | os.PathLike):
            raise InputError(f"read takes the name of a file, or a list of names, not a {type(each).__name__}.")
        check_readable(each)
        if os.path.isdir(each):
            raise InputError(f"{each} is a folder; give the name of a file, or a list of the files in it.")
    return paths


def _problem(path: PathLike, arguments: dict[str, Any], team: Team) -> Problem:
    with naming(path):
        return Problem(**arguments, comm=team)


def _bytes_to_read(source: FileSource, files: int) -> float:
    is_joined_by_a_copy = files > 1 and source.sizes.storage == "sparse"
    return source.bytes_to_hold * (2 if is_joined_by_a_copy else 1)


def _fits(source: FileSource, files: int, team: Team) -> bool:
    return has_room(team, _bytes_to_read(source, files) + SOLVER_BYTES_PER_ROW * source.local_rows)
