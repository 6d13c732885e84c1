"""The commands that write a problem: convert and generate."""

from __future__ import annotations

import dataclasses
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from inspect import getdoc
from typing import TYPE_CHECKING, Any

import pmaxf
from pmaxf.cli.command import Outcome, OutputFile, count
from pmaxf.cli.learn import export_inequalities
from pmaxf.cli.problem_options import add_problem, read_problem
from pmaxf.cli.progress import with_activity_line
from pmaxf.io.suffixes import file_format

if TYPE_CHECKING:
    from pmaxf.parallel.team import Team


def declare_convert(parser: ArgumentParser) -> None:
    add_problem(parser, "source")
    parser.add_argument("output", type=OutputFile, help="the file to write; its ending gives the format")
    export_inequalities.declare_export(parser)
    parser.set_defaults(run=convert, check=_check_output_format)


@with_activity_line
def convert(arguments: Namespace, team: Team) -> Outcome:
    exported = export_inequalities.exported_problem(arguments, team)
    problem = exported or read_problem(arguments, team, "source")
    pmaxf.write(arguments.output, problem)
    return _written(arguments, problem.m, problem.n)


def declare_generate(parser: ArgumentParser) -> None:
    from pmaxf.io.generate.families import DTYPES, FAMILIES, Family

    parser.formatter_class, parser.epilog = RawDescriptionHelpFormatter, getdoc(Family)
    parser.add_argument("family", choices=FAMILIES, help="the kind of problem")
    parser.add_argument("-o", "--output", type=OutputFile, required=True, metavar="PROBLEM", help="the file to write")
    parser.add_argument("-m", "--rows", type=count, required=True, help="such as 1000000 or 1e6")
    parser.add_argument("-n", "--columns", type=count, required=True, help="the number of unknowns")
    options: dict[str, dict[str, Any]] = {
        "seed": {"type": int, "help": "seed of every random choice"},
        "dtype": {"choices": DTYPES, "help": "how A is stored"},
        "outliers": {"type": float, "help": "fraction of the rows that the planted point violates"},
        "scale": {"type": float, "help": "size of those rows, relative to the others"},
        "nonzeros": {"type": count, "help": "entries in a sparse or banded row"},
    }
    for name, form in options.items():
        form |= {"default": getattr(Family, name), "help": form["help"] + " (default: %(default)s)"}
        parser.add_argument(f"--{name}", **form)
    parser.set_defaults(run=generate, check=_check_output_format)


def generate(arguments: Namespace, team: Team) -> Outcome:
    _name, *options = dataclasses.fields(pmaxf.Family)
    recipe = {option.name: getattr(arguments, option.name) for option in options}
    family = pmaxf.Family(arguments.family, **recipe)
    pmaxf.write_generated(arguments.output, family)
    planted = {"objective": family.objective, "n_violated": family.n_violated, "x": family.x}
    return _written(arguments, family.rows, family.columns, planted=planted)


def _check_output_format(arguments: Namespace) -> None:
    file_format(arguments.output, writing=True)


def _written(arguments: Namespace, rows: int, columns: int, **more: Any) -> Outcome:
    text = "" if arguments.quiet else f"wrote {arguments.output}: {rows:,} rows, {columns:,} columns"
    return Outcome({"output": arguments.output, "rows": rows, "columns": columns, **more}, text)
