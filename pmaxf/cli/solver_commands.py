"""The commands that solve: solve, elastic, center, maxf, conflict, tolerate and repair."""

from __future__ import annotations

import math
import signal
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import pmaxf
from pmaxf.cli.command import Outcome, OutputFile, StartFile, add_settings, given_settings
from pmaxf.cli.problem_options import add_problem, read_problem
from pmaxf.cli.progress import Tracker, activity_line
from pmaxf.cli.result_files import add_exports, add_repaired, check_exports, write_exports
from pmaxf.errors import STOPPED_SHORT, InputError
from pmaxf.io.suffixes import check_hdf5_name
from pmaxf.parallel.signals import STOP_SIGNALS, StopOverdueError, catching_stop_signals, stop_requested

if TYPE_CHECKING:
    from pmaxf.model.problem import Problem
    from pmaxf.model.result import Result
    from pmaxf.model.run import Callback
    from pmaxf.parallel.team import Team


def _declare(task: str, parser: ArgumentParser) -> None:
    add_problem(parser)
    parser.add_argument("-o", "--output", type=OutputFile, metavar="RESULT.h5", help="write the result here")
    add_exports(parser, task == "conflict")
    parser.add_argument("--progress", type=OutputFile, metavar="FILE", help="keep the latest log line here, as JSON")
    if task != "conflict":
        start = "begin at this point: a result, a .npy file, or text with a number or name,value for each column"
        parser.add_argument("--start", type=StartFile, metavar="FILE", help=start)
    saves = "save the run here as it goes and on SIGTERM or SIGUSR1, and resume from here"
    parser.add_argument("--checkpoint", type=OutputFile, metavar="FILE", help=saves)
    gap = "time between saves (default: growing from 0.5 to 60)"
    parser.add_argument("--checkpoint-every", type=float, metavar="SECONDS", help=gap)
    add_settings(parser, without=() if task in ("maxf", "repair") else ("method",))
    parser.set_defaults(run=partial(_run, task), check=_check)


declare_solve = partial(_declare, "solve")
declare_elastic = partial(_declare, "elastic")
declare_center = partial(_declare, "center")
declare_maxf = partial(_declare, "maxf")


def declare_conflict(parser: ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="find conflicts that share no row until the rest can hold")
    _declare("conflict", parser)


def declare_tolerate(parser: ArgumentParser) -> None:
    meaning = "how much may be violated, such as 0.05 or 5%%: of all rows, or once for each group that has a budget"
    parser.add_argument("--share", action="append", required=True, metavar="[GROUP=]SHARE", help=meaning)
    _declare("tolerate", parser)


def declare_repair(parser: ArgumentParser) -> None:
    add_repaired(parser)
    parser.add_argument("--bounds", action="store_true", help="let the variables' bounds be relaxed too")
    parser.add_argument("--hard", action="append", metavar="GROUP", help="never relax this group; may be repeated")
    _declare("repair", parser)


def named_groups(arguments: Namespace) -> list[str]:
    """The labels of the groups that a command's options name."""
    keywords = _own_keywords(arguments)
    share = keywords.get("share")
    return list(share if isinstance(share, dict) else keywords.get("hard", ()))


def _own_keywords(arguments: Namespace) -> dict[str, Any]:
    """The keywords of the call that are not settings."""
    if hasattr(arguments, "share"):
        return {"share": _share(arguments.share)}
    keyword_of_flag = {"all": "all_disjoint", "bounds": "bounds", "hard": "hard"}
    return {keyword: value for flag, keyword in keyword_of_flag.items() if (value := getattr(arguments, flag, None))}


def _share(words: list[str]) -> float | dict[str, float]:
    """The argument of `tolerate`, from one word SHARE or from several GROUP=SHARE."""
    shares: dict[str | None, float] = {}
    for word in words:
        label, equals_sign, text = word.rpartition("=")
        if not 0 <= (share := _fraction(text.strip())) <= 1:
            raise InputError(f"--share {word} is no share from 0 to 1; write it as 0.05, 5% or GROUP=5%.")
        group = label.strip() if equals_sign else None
        if group in shares:
            raise InputError(f"--share {word} repeats an earlier one; give each budget once.")
        shares[group] = share
    if None not in shares:
        return {str(group): share for group, share in shares.items()}
    if len(shares) > 1:
        raise InputError("--share has both a plain share and groups; give one share for all rows, or GROUP=SHARE only.")
    return shares[None]


def _fraction(text: str) -> float:
    """From 0.05 or 5%. NaN if it is neither."""
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return math.nan


def _check(arguments: Namespace) -> None:
    given_settings(arguments)  # these two raise for a bad value
    _own_keywords(arguments)
    check_exports(arguments)
    check_hdf5_name(arguments.output, "A result")
    if (every := arguments.checkpoint_every) is not None:
        if not every >= 0:
            raise InputError(f"--checkpoint-every is {every}; give 0 or more seconds.")
        if not arguments.checkpoint:
            raise InputError("--checkpoint-every needs --checkpoint; name the file to save to.")


def _run(task: str, arguments: Namespace, team: Team) -> Outcome:
    with _finishing_on_signals(arguments):
        try:
            return _read_solve_and_write(task, arguments, team)
        except StopOverdueError:
            text = (
                "interrupted in a pass over streamed rows, with no time to write the outputs. Run it again to resume."
            )
            return Outcome({"task": task, "status": "interrupted"}, text, STOPPED_SHORT)


def _read_solve_and_write(task: str, arguments: Namespace, team: Team) -> Outcome:
    speaks = team.is_root and not arguments.quiet
    with activity_line(speaks) as show:
        first, *others = arguments.problem
        files = f"{first} and {len(others):,} more" if others else first
        show(f"reading {files}")
        from pmaxf.cli import answers
        from pmaxf.model.log import Log

        log = Log(speaks)
        tracker = Tracker(show, arguments.progress if team.is_root else None)
        read_seconds, problem = _timed(lambda: read_problem(arguments, team))
        log.line(f"read {files} in {read_seconds:.3f} s")
        show("starting")
        result = _solve(task, problem, arguments, tracker.follow)
        tracker.write()
        if result.n_violated < 0:  # the signal came too late to count the rows, let alone to write them
            raise StopOverdueError
        fields, text = answers.describe(problem, result)
        show("writing")
        write_seconds, written = _timed(lambda: _write(arguments, problem, result))
        if written:
            log.line(f"wrote {', '.join(map(str, written))} in {write_seconds:.3f} s")
    fields |= {"read_seconds": read_seconds, "write_seconds": write_seconds}
    return Outcome(fields, text, 0 if result.status.is_answer else STOPPED_SHORT)


def _solve(task: str, problem: Problem, arguments: Namespace, callback: Callback) -> Result:
    call = getattr(pmaxf, task)
    keywords = given_settings(arguments) | _own_keywords(arguments) | {"callback": callback}
    if getattr(arguments, "start", None):
        from pmaxf.io.start_file import read_start

        keywords["start"] = problem.team.on_root(lambda: read_start(arguments.start, problem))
    if arguments.checkpoint:
        return pmaxf.checkpointed(call, problem, arguments.checkpoint, every=arguments.checkpoint_every, **keywords)
    return call(problem, **keywords)


def _write(arguments: Namespace, problem: Problem, result: Result) -> list[Any]:
    """Returns the files that were written."""
    written = []
    if arguments.output:
        pmaxf.write_result(arguments.output, result)
        written.append(arguments.output)
    return written + write_exports(arguments, problem, result)


@contextmanager
def _finishing_on_signals(arguments: Namespace) -> Iterator[None]:
    """With a checkpoint, a stop signal is only noted, from before the reading until after the writing."""
    if not arguments.checkpoint:
        yield
        return
    with catching_stop_signals():
        yield
        was_asked = stop_requested()
    if was_asked:  # the scheduler and the launcher may each send a signal, and the second must not kill the exit
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)


def _timed(action: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    value = action()
    return time.perf_counter() - began, value
