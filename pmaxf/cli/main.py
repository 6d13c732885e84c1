"""Choose a command, run it on every rank, print its outcome once and set the exit code."""

from __future__ import annotations

import atexit
import gc
import io
import logging
import os
import pkgutil
import sys
import time
import traceback
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pmaxf.cli.command import (
    BAD_INPUT,
    CRASHED,
    INTERRUPTED,
    InputFile,
    Outcome,
    OutputFile,
    Parser,
    StartFile,
    print_output,
    strict_json,
)
from pmaxf.errors import InputError
from pmaxf.io.paths import check_readable, check_writable
from pmaxf.parallel.launch import all_arrive, launch, leaving_together, start_team
from pmaxf.version import __version__

if TYPE_CHECKING:
    from pmaxf.parallel.team import Team


class Command(NamedTuple):
    declare: str
    """`module:function` under pmaxf.cli, imported only if the command is chosen. See command.py."""
    summary: str
    parallel: bool = True
    """If false, only the first rank runs it."""


COMMANDS = {
    "solve": Command("solver:declare_solve", "solve a linear or diagonal quadratic program"),
    "elastic": Command("solver:declare_elastic", "find the least total violation"),
    "center": Command("solver:declare_center", "find the analytic centre of the rows and bounds"),
    "maxf": Command("solver:declare_maxf", "violate as few rows as possible"),
    "conflict": Command("solver:declare_conflict", "find a small set of rows that cannot hold together"),
    "tolerate": Command("solver:declare_tolerate", "optimise while only a share of the rows is violated"),
    "repair": Command("solver:declare_repair", "relax the fewest rows, by the least, to make a problem feasible"),
    "verify": Command("files:declare_verify", "check a result against its problem, without the solver"),
    "export": Command("files:declare_export", "write a result's violated rows as CSV, or the others as a problem"),
    "info": Command("files:declare_info", "show a problem's sizes, ranges and memory, or what a result or model is"),
    "convert": Command("files:declare_convert", "change a problem's format"),
    "generate": Command("files:declare_generate", "write a seeded problem with a planted answer", parallel=False),
    "submit": Command("jobs:declare_submit", "run any command as a SLURM job, or in the background", parallel=False),
    "jobs": Command("jobs:declare_jobs", "list the submitted jobs", parallel=False),
    "status": Command("jobs:declare_status", "show a job's state and progress", parallel=False),
    "logs": Command("jobs:declare_logs", "print a job's log", parallel=False),
    "wait": Command("jobs:declare_wait", "wait until a job ends", parallel=False),
    "cancel": Command("jobs:declare_cancel", "stop a job", parallel=False),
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
    chosen = _command_name(words)
    for name, command in COMMANDS.items():
        own = choices.add_parser(name, help=command.summary, description=command.summary)
        if name == chosen:
            pkgutil.resolve_name(f"pmaxf.cli.{command.declare}")(own)
    return Invocation(chosen, parser.parse_args(words, Namespace(json=False, quiet=False)))


def main(words: Sequence[str] | None = None) -> int:
    """Run the command in `words`, or else this process's own command line, and return the exit code."""
    if words is None:
        words = sys.argv[1:]
        _prepare_process()
    command, speaks = COMMANDS.get(_command_name(words)), launch().rank == 0
    asks_for_help = not {"-h", "--help", "--version"}.isdisjoint(words)
    alone = asks_for_help or (command is not None and not command.parallel)
    if not alone:
        return _attempt(words, alone, speaks)
    with leaving_together():
        return _attempt(words, alone, speaks) if speaks else 0


def _attempt(words: Sequence[str], alone: bool, speaks: bool) -> int:
    """Run the command, and turn whatever stops it into a message and an exit code."""
    team = None
    try:
        team = None if alone else start_team()
        invocation = parse(words)
        return _run(invocation, team)
    except InputError as error:
        return _refuse(team, str(error), speaks)
    except MemoryError as error:
        return _refuse(team, f"Out of memory. {error} Use more nodes, or store A as float32.", speaks)
    except KeyboardInterrupt:
        return _end_all(team, INTERRUPTED)
    except Exception:
        traceback.print_exc()
        return _end_all(team, CRASHED)


def _prepare_process() -> None:
    # Loading the libraries makes many objects and no garbage. Searching them, as they come and again at exit,
    # would be a third of a small run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if launch().size != 1:  # or each rank's BLAS starts a thread for every core of the node as it loads
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names may hold what the terminal cannot show


def _run(invocation: Invocation, team: Team | None) -> int:
    logging.getLogger("pmaxf").disabled = invocation.arguments.quiet  # the readers' and writers' notes
    from pmaxf.parallel.team import Team

    team, arguments = team or Team(), invocation.arguments
    team.on_root(invocation.check)
    outcome = arguments.run(arguments, team)
    # Collective, because a launcher kills the job as soon as one rank exits with an error.
    team.on_root(lambda: _show(outcome, arguments.json))
    return outcome.code


def _command_name(words: Sequence[str]) -> str:
    return next((word for word in words if not word.startswith("-")), "")


def _show(outcome: Outcome, as_json: bool) -> None:
    text = strict_json(outcome.fields) if as_json else outcome.text
    if text and not outcome.is_printed:
        print_output(text + "\n")


def _refuse(team: Team | None, message: str, speaks: bool) -> int:
    if speaks:
        print(f"pmaxf: {message}", file=sys.stderr, flush=True)
    if team is None:
        time.sleep(0 if speaks else 1)  # MPI did not start, so this is the only way to let the first rank speak
    elif not all_arrive(team):
        if not speaks:
            print(f"pmaxf, rank {team.rank}: {message}", file=sys.stderr)
        return _end_all(team, BAD_INPUT)
    return BAD_INPUT


def _end_all(team: Team | None, code: int) -> int:
    if team is not None:
        team.abort(code)
    return code
