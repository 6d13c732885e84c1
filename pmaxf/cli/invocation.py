"""The table of commands, and a command line parsed and checked but not yet run."""

from __future__ import annotations

import os
import pkgutil
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pmaxf.cli.command import InputFile, OutputFile, Parser, StartFile
from pmaxf.errors import InputError
from pmaxf.io.paths import check_readable, check_writable
from pmaxf.version import __version__


class Command(NamedTuple):
    declare: str
    """`module:function` under pmaxf.cli, imported only if the command is chosen. See command.py."""
    summary: str
    parallel: bool = True
    """If false, only the first rank runs it."""


COMMANDS = {
    "solve": Command("solver_commands:declare_solve", "solve a linear or diagonal quadratic program"),
    "elastic": Command("solver_commands:declare_elastic", "find the least total violation"),
    "center": Command("solver_commands:declare_center", "find the analytic centre of the rows and bounds"),
    "maxf": Command("solver_commands:declare_maxf", "violate as few rows as possible"),
    "conflict": Command("solver_commands:declare_conflict", "find a small set of rows that cannot hold together"),
    "tolerate": Command("solver_commands:declare_tolerate", "optimise while only a share of the rows is violated"),
    "repair": Command(
        "solver_commands:declare_repair", "relax the fewest rows, by the least, to make a problem feasible"
    ),
    "verify": Command("result_files:declare_verify", "check a result against its problem, without the solver"),
    "export": Command(
        "result_files:declare_export", "write a result's violated rows as CSV, or the others as a problem"
    ),
    "info": Command("info:declare_info", "show a problem's sizes, ranges and memory, or what a result or model is"),
    "convert": Command("problem_files:declare_convert", "change a problem's format"),
    "generate": Command(
        "problem_files:declare_generate", "write a seeded problem with a planted answer", parallel=False
    ),
    "submit": Command(
        "jobs.commands:declare_submit", "run any command as a SLURM job, or in the background", parallel=False
    ),
    "jobs": Command("jobs.commands:declare_jobs", "list the submitted jobs", parallel=False),
    "status": Command("jobs.commands:declare_status", "show a job's state and progress", parallel=False),
    "logs": Command("jobs.commands:declare_logs", "print a job's log", parallel=False),
    "wait": Command("jobs.commands:declare_wait", "wait until a job ends", parallel=False),
    "cancel": Command("jobs.commands:declare_cancel", "stop a job", parallel=False),
    "train": Command("learn.commands:declare_train", "fit a classifier, or a predictor for sequences"),
    "predict": Command("learn.commands:declare_predict", "apply a trained model"),
    "evaluate": Command(
        "learn.commands:declare_evaluate", "measure a trained model on labelled data, beside baselines"
    ),
    "report": Command("learn.report:declare_report", "draw a result or an evaluation", parallel=False),
}


@dataclass(frozen=True)
class Invocation:
    """A parsed command line."""

    name: str
    arguments: Namespace

    @property
    def inputs(self) -> list[Path]:
        return self._files(InputFile)

    @property
    def outputs(self) -> list[Path]:
        return self._files(OutputFile)

    def check(self) -> None:
        """Raise InputError for whatever can be found wrong without running. Not collective."""
        for path in self.inputs:
            check_readable(path)
        taken = {os.path.realpath(path) for path in self.inputs if not isinstance(path, StartFile)}
        for path in self.outputs:
            if os.path.realpath(path) in taken:
                raise InputError(f"{path} is named twice, so it would be overwritten; give the output its own name.")
            taken.add(os.path.realpath(path))
            check_writable(path)
        if check := getattr(self.arguments, "check", None):
            check(self.arguments)

    def _files(self, kind: type[Path]) -> list[Path]:
        lists = (value if isinstance(value, list) else [value] for value in vars(self.arguments).values())
        return [value for values in lists for value in values if isinstance(value, kind)]


def parse(words: Sequence[str]) -> Invocation:
    """Parse the words after `pmaxf`, or raise InputError. Runs nothing; --help prints and exits."""
    parser = Parser(prog="pmaxf", description="Solve linear inequalities in parallel, or satisfy as many as possible.")
    parser.add_argument("--version", action="version", version=f"pmaxf {__version__}")
    choices = parser.add_subparsers(title="commands", metavar="COMMAND", dest="_command", required=True)
    chosen = command_name(words)
    for name, command in COMMANDS.items():
        own = choices.add_parser(name, help=command.summary, description=command.summary)
        if name == chosen:
            pkgutil.resolve_name(f"pmaxf.cli.{command.declare}")(own)
    defaults = Namespace(json=False, quiet=False)
    if chosen == "submit":
        return Invocation(chosen, _parse_submit(parser, list(words), defaults))
    return Invocation(chosen, parser.parse_args(words, defaults))


def _parse_submit(parser: Parser, words: list[str], defaults: Namespace) -> Namespace:
    """argparse has no way to declare that unknown options are for sbatch, and what follows -- is another command."""
    end = words.index("--") if "--" in words else len(words)
    arguments, unknown = parser.parse_known_args(words[:end], defaults)
    arguments.sbatch = unknown
    arguments.command = words[end + 1 :]
    return arguments


def command_name(words: Sequence[str]) -> str:
    return next((word for word in words if not word.startswith("-")), "")
