"""`read` and `write`: problems as files, in the format that the name's ending gives."""

from pathlib import Path
from typing import Any

from pmaxf.errors import InputError
from pmaxf.io import problem_hdf5
from pmaxf.io.compression import plain_suffix
from pmaxf.io.files import PathLike, check_readable, naming
from pmaxf.io.sizes import Sizes
from pmaxf.model.problem import Problem
from pmaxf.parallel.team import Team

_HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5", ".mat")


def read(path: PathLike, comm: Any = None, *, relax: bool = False) -> Problem:
    """Read an HDF5, LP or MPS file, with an even share of the rows on each rank. Collective.

    Integer variables are refused unless `relax` makes them continuous.
    """
    team = Team.of(comm)
    with team.together():
        check_readable(path)
    if file_format(path) == "hdf5":
        arguments = problem_hdf5.read(path, team)
    else:
        from pmaxf.io import text_reader

        arguments = text_reader.read(path, team, relax)
    with naming(path):
        return Problem(**arguments, comm=team)


def write(path: PathLike, problem: Problem) -> None:
    """Write a problem, whole or not at all. What LP or MPS cannot hold is refused. Collective."""
    if not isinstance(problem, Problem):
        raise InputError(f"write takes a path and then a Problem, not a {type(problem).__name__}.")
    if file_format(path, writing=True) == "hdf5":
        problem_hdf5.write(path, problem)
    else:
        from pmaxf.io import text_writer

        text_writer.write(path, problem)


def read_sizes(path: PathLike, *, relax: bool = False) -> Sizes:
    """Check a file's layout and return its sizes. An HDF5 file's rows are not read; a text file is read whole."""
    if file_format(path) == "hdf5":
        return problem_hdf5.read_sizes(path)
    problem = read(path, relax=relax)
    storage = "sparse" if problem.rows.is_sparse else "dense"
    return Sizes(problem.m, problem.n, problem.rows.entries, storage, str(problem.A.dtype))


def file_format(path: PathLike, writing: bool = False) -> str:
    """hdf5, lp or mps."""
    suffix = Path(path).suffix.lower()
    if suffix in _HDF5_SUFFIXES and not (writing and suffix == ".mat"):
        return "hdf5"
    if plain_suffix(path) in (".lp", ".mps", ".qps"):
        return "lp" if plain_suffix(path) == ".lp" else "mps"
    raise InputError(
        f"The name {path} does not tell a problem's format. End it in .h5, .lp or .mps; "
        "the last two may be followed by .gz, .bz2 or .xz."
    )
