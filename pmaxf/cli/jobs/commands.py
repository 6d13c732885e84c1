"""The commands that submit and follow jobs."""

from __future__ import annotations

import dataclasses
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING

from pmaxf.cli.command import Outcome, OutputFile
from pmaxf.cli.jobs import status_text
from pmaxf.cli.jobs.submit import prepare
from pmaxf.errors import BAD_INPUT, CRASHED, STOPPED_SHORT, InputError
from pmaxf.jobs import script
from pmaxf.jobs.folder import JobState
from pmaxf.jobs.job import Job
from pmaxf.jobs.options import JobOptions, flags
from pmaxf.jobs.status import JobStatus, statuses

if TYPE_CHECKING:
    from pmaxf.parallel.team import Team

_SECONDS_TO_CANCEL = 60  # `cancel` waits so long for the job to save and stop


def declare_submit(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND ..."
    parser.epilog = "Any other option goes to sbatch. Example: pmaxf submit -N 4 -n 64 --qos=long -- maxf big.h5"
    parser.add_argument("--local", action="store_true", help="run on this machine, without SLURM")
    parser.add_argument("--dry-run", action="store_true", help="check the command and print the script")
    parser.add_argument(
        "--each",
        nargs="+",
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="make an array: one task for each VALUE in place of {NAME}; repeat it for every combination",
    )
    for option in dataclasses.fields(JobOptions):
        if option.name != "sbatch":  # `invocation.parse` collects those, and the command after --
            default = f" (default: {option.default})" if option.default else ""
            parser.add_argument(*flags(option.name), dest=option.name, help=option.metadata["help"] + default)
    parser.set_defaults(run=submit)


def submit(arguments: Namespace, _: Team) -> Outcome:
    each = {name: values for name, *values in arguments.each}
    if len(each) < len(arguments.each):
        raise InputError("--each names a placeholder twice; give all its values at once.")
    given = {option.name: getattr(arguments, option.name) for option in dataclasses.fields(JobOptions)}
    submission = prepare(arguments.command, each, arguments.local, given, arguments.dry_run)
    fields = {
        "tasks": len(submission.tasks),
        "ranks": submission.options.total_ranks,
        "memory_per_node": submission.memory_per_node,
    }
    if arguments.dry_run:
        text = script.render(submission)
        return Outcome({"job": None, "script": text, **fields}, text.rstrip("\n"))
    for note in submission.notes:
        _tell(arguments, note)
    job = Job.start(submission)
    _tell(arguments, f"Submitted. Follow it with: pmaxf status {job.id}")
    return Outcome({"job": job.id, "state": JobState.PENDING, "folder": job.folder.path, **fields}, job.id)


def declare_jobs(parser: ArgumentParser) -> None:
    parser.add_argument("--last", type=int, default=20, metavar="COUNT", help="how many (default: 20; 0 for all)")
    parser.set_defaults(run=jobs)


def jobs(arguments: Namespace, _: Team) -> Outcome:
    oldest_first = Job.all(arguments.last if arguments.last > 0 else None)[::-1]
    fields, rows = [], []
    for job, found in zip(oldest_first, statuses({job.folder: job.record for job in oldest_first}), strict=True):
        fields.append(status_text.json_fields(job, found))
        rows.append(
            {
                "job": job.id,
                "state": found.state,
                "submitted": f"{datetime.fromisoformat(job.record['submitted']):%Y-%m-%d %H:%M}",
                "progress": status_text.brief_text(found),
                "command": " ".join(map(script.quote, job.record["tasks"][0]["command"])),
            }
        )
    return Outcome({"jobs": fields}, status_text.table(rows) if rows else "There are no jobs.")


def declare_status(parser: ArgumentParser) -> None:
    _add_job(parser)
    parser.add_argument("--csv", type=OutputFile, metavar="FILE", help="also write the table of tasks as CSV")
    parser.set_defaults(run=status)


def status(arguments: Namespace, _: Team) -> Outcome:
    job = Job(arguments.job)
    return _outcome(job, job.status(), arguments.csv)


def declare_wait(parser: ArgumentParser) -> None:
    declare_status(parser)
    parser.add_argument("--timeout", type=float, metavar="SECONDS", help="give up, and leave the job running")
    parser.set_defaults(run=wait)


def wait(arguments: Namespace, _: Team) -> Outcome:
    job = Job(arguments.job)
    last_news = None
    for found in job.watch(arguments.timeout):
        news = f"{found.state}  {status_text.brief_text(found)}".strip()
        if news != last_news and not found.state.is_final:
            _tell(arguments, news)
        last_news = news
    return dataclasses.replace(_outcome(job, found, arguments.csv), code=_exit_code(found))


def declare_logs(parser: ArgumentParser) -> None:
    _add_job(parser)
    parser.add_argument("-f", "--follow", action="store_true", help="keep printing until the job ends")
    parser.add_argument("--task", type=int, help="one task of an array, rather than each in turn")
    parser.set_defaults(run=logs)


def logs(arguments: Namespace, _: Team) -> Outcome:
    job = Job(arguments.job)
    tasks = list(range(len(job.record["tasks"]))) if arguments.task is None else [arguments.task]
    pieces = _log_pieces(job, tasks, arguments.follow)
    if arguments.json:
        log = "".join(pieces)  # first, since with --follow this waits for the job's end
        return Outcome({"job": job.id, "state": job.state, "log": log})
    with suppress(BrokenPipeError):  # the reader, such as `head`, has seen enough, so stop following
        for piece in pieces:
            print(piece, end="", flush=True)
    return Outcome()


def _log_pieces(job: Job, tasks: list[int], follow: bool) -> Iterator[str]:
    """Of several tasks, each one that has a log gets a heading."""
    for task in tasks:
        for number, piece in enumerate(job.read_log(task, follow)):
            yield f"==> task {task} <==\n{piece}" if number == 0 and len(tasks) > 1 else piece


def declare_cancel(parser: ArgumentParser) -> None:
    _add_job(parser)
    parser.set_defaults(run=cancel)


def cancel(arguments: Namespace, _: Team) -> Outcome:
    job = Job(arguments.job)
    job.cancel()
    *_earlier, found = job.watch(_SECONDS_TO_CANCEL)
    return _outcome(job, found, None)


def _add_job(parser: ArgumentParser) -> None:
    parser.add_argument("job", metavar="JOB", help="the id that `pmaxf submit` printed")


def _tell(arguments: Namespace, message: str) -> None:
    if not arguments.quiet:
        print(message, file=sys.stderr, flush=True)


def _exit_code(found: JobStatus) -> int:
    """Of a failed job, the gravest among its failed tasks."""
    if found.state != JobState.FAILED:
        return 0 if found.state == JobState.COMPLETED else STOPPED_SHORT
    codes = {task.exit_code for task in found.tasks if task.state == JobState.FAILED}
    if codes - {BAD_INPUT, STOPPED_SHORT}:
        return CRASHED
    return BAD_INPUT if BAD_INPUT in codes else STOPPED_SHORT


def _outcome(job: Job, found: JobStatus, csv: OutputFile | None) -> Outcome:
    if csv:
        status_text.write_tasks(csv, found)
    return Outcome(status_text.json_fields(job, found), status_text.full_text(found))
