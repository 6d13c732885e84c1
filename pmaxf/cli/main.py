"""Run a command on every rank, print its outcome once and set the exit code."""

from __future__ import annotations

import atexit
import gc
import io
import logging
import os
import sys
import time
import traceback
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pmaxf.cli.command import Outcome, print_output, strict_json
from pmaxf.cli.invocation import COMMANDS, Invocation, command_name, parse
from pmaxf.errors import BAD_INPUT, CRASHED, INTERRUPTED, InputError
from pmaxf.parallel.launch import all_arrive, launch, leaving_together, start_team

if TYPE_CHECKING:
    from pmaxf.parallel.team import Team


def main(words: Sequence[str] | None = None) -> int:
    """Run the command in `words`, or else this process's own command line, and return the exit code."""
    if words is None:
        words = sys.argv[1:]
        _prepare_process()
    speaks = launch().rank == 0
    command = COMMANDS.get(command_name(words))
    asks_for_help = not {"-h", "--help", "--version"}.isdisjoint(words)
    if asks_for_help or (command is not None and not command.parallel):
        with leaving_together():  # some launchers kill all ranks soon after the first one exits
            return _attempt(words, alone=True, speaks=True) if speaks else 0
    return _attempt(words, alone=False, speaks=speaks)


def _attempt(words: Sequence[str], alone: bool, speaks: bool) -> int:
    """Run the command, and turn whatever stops it into a message and an exit code.

    A command that runs `alone` does not start MPI. Only the rank that `speaks` prints an error that all ranks have.
    """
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
    from pmaxf.parallel.team import Team

    team = team or Team()
    arguments = invocation.arguments
    logging.getLogger("pmaxf").disabled = arguments.quiet  # the readers' and writers' notes
    team.on_root(invocation.check)
    outcome = arguments.run(arguments, team)
    # Collective, because a launcher kills the job as soon as one rank exits with an error.
    team.on_root(lambda: _show(outcome, arguments.json))
    return outcome.code


def _show(outcome: Outcome, as_json: bool) -> None:
    text = strict_json(outcome.fields) if as_json else outcome.text
    if text and not outcome.is_printed:
        print_output(text + "\n")


def _refuse(team: Team | None, message: str, speaks: bool) -> int:
    if speaks:
        print(f"pmaxf: {message}", file=sys.stderr, flush=True)
    if team is None:
        time.sleep(0 if speaks else 1)  # MPI did not start, so this is the only way to let the first rank speak
    elif not all_arrive(team):  # the error is not on every rank, so the others are waiting elsewhere
        if not speaks:
            print(f"pmaxf, rank {team.rank}: {message}", file=sys.stderr)
        return _end_all(team, BAD_INPUT)
    return BAD_INPUT


def _end_all(team: Team | None, code: int) -> int:
    if team is not None:
        team.abort(code)
    return code
