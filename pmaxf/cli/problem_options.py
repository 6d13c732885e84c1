"""The arguments that name a problem and say how to read it."""

from __future__ import annotations

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from typing import TYPE_CHECKING

import pmaxf
from pmaxf.cli.command import InputFile
from pmaxf.errors import InputError
from pmaxf.io.suffixes import file_format

if TYPE_CHECKING:
    from pmaxf.model.problem import Problem
    from pmaxf.parallel.team import Team


def add_problem(parser: ArgumentParser, name: str = "problem") -> None:
    formats = "an .h5, .npz, .mat, .csv, .tsv, .lp or .mps file; text may be .gz, .bz2 or .xz"
    parser.add_argument(name, nargs="+", type=InputFile, help=f"{formats}. Several are one problem, end to end")
    add_reading_options(parser)


def add_reading_options(parser: ArgumentParser) -> None:
    streaming = "keep the rows on the disk, and read them for each pass (default: if they do not fit in memory)"
    parser.add_argument("--stream", action=BooleanOptionalAction, help=streaming)
    parser.add_argument("--relax", action="store_true", help="treat integer variables as continuous")
    grouping = "take each row's group from its name, by the first parentheses (LP and MPS default: without its index)"
    parser.add_argument("--group-pattern", metavar="REGEX", help=grouping)


def check_problem(arguments: Namespace) -> None:
    """Refuse what the files' names already show cannot be read as asked."""
    formats = [file_format(path) for path in arguments.problem]
    if arguments.stream and len(formats) == 1 and formats[0] != "hdf5":
        raise InputError(
            f"{arguments.problem[0]} can only be read whole; leave out --stream, or make it HDF5 with pmaxf convert."
        )
    if arguments.stream and arguments.group_pattern is not None:
        raise InputError("--group-pattern needs the rows in memory; leave out --stream, or store the dataset `group`.")


def read_problem(arguments: Namespace, team: Team, name: str = "problem") -> Problem:
    """Read what the arguments of `add_problem` name. Collective."""
    options = {"relax": arguments.relax, "stream": arguments.stream, "group_pattern": arguments.group_pattern}
    return pmaxf.read(getattr(arguments, name), team, **options)
