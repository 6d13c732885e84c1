"""`pmaxf.submit`: check a command line, or an array of them, and start it as a job.

It lives in this layer because it reads the command with the command line's own parser.
"""

from __future__ import annotations

import dataclasses
import hashlib
import os
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pmaxf.cli.invocation import COMMANDS, Invocation, parse
from pmaxf.cli.jobs.placeholders import Each, combinations, filled
from pmaxf.cli.jobs.problem_checks import ProblemChecks
from pmaxf.errors import InputError
from pmaxf.jobs.config import read_config
from pmaxf.jobs.folder import JobFolder
from pmaxf.jobs.job import Job
from pmaxf.jobs.resources import with_memory
from pmaxf.jobs.submission import JobTask, Submission

_CHECKPOINT_TO_COME = Path("checkpoint")  # stands, while the command is checked, for the one that the job will give it


def submit(command: str | Iterable[object], *, each: Each | None = None, local: bool = False, **options: Any) -> Job:
    """Run the words after `pmaxf` as a SLURM job or, with `local`, in the background on this machine.

    `each` makes an array, with a task for every combination of its values in place of `{name}`.
    The options are those of `pmaxf submit`, with `sbatch` for a list of sbatch's own.
    """
    return Job.start(prepare(command, each or {}, local, options))


def prepare(
    command: str | Iterable[object], each: Each, local: bool, given_options: dict[str, Any], dry_run: bool = False
) -> Submission:
    """Check everything that can be checked before queueing. Writes nothing."""
    words = _words_after_pmaxf(command)
    config = read_config()
    options = config.options(given_options, local)
    if local and (options.nodes or 1) > 1:
        raise InputError("A local job has one node; leave out --nodes, and give --ranks.")
    folder = JobFolder.unused(config.folder)
    tasks = _checked_tasks(words, each, folder)

    notes = []
    if local and (options.partition or options.account or options.memory or options.sbatch):
        notes.append("A local job ignores the options for sbatch.")
    if options.total_ranks > 1 and not any(COMMANDS[task.name].parallel for task in tasks):
        options = dataclasses.replace(options, nodes=None, ranks=1, ranks_per_node=None)
        notes.append(f"pmaxf {tasks[0].name} runs on one rank, so one is asked for.")
    return with_memory(Submission(folder, tasks, options, local, notes=tuple(notes)), dry_run)


def _words_after_pmaxf(command: str | Iterable[object]) -> list[str]:
    words = shlex.split(command) if isinstance(command, str) else [str(word) for word in command]
    if words[:1] == ["pmaxf"]:
        del words[0]
    if not words or words[0].startswith("-") or "-h" in words or "--help" in words:
        raise InputError("Give the command to run after --, as in: pmaxf submit --ranks 4 -- maxf problem.h5")
    return words


def _checked_tasks(words: list[str], each: Each, folder: JobFolder) -> list[JobTask]:
    tasks = []
    writer_of_file: dict[str, int] = {}
    problems = ProblemChecks()
    for number, values in enumerate(combinations(each, words)):
        asked = filled(words, values, number)
        invocation = _checked_invocation(asked)
        for path in invocation.outputs:
            if (first := writer_of_file.setdefault(os.path.realpath(path), number)) != number:
                raise InputError(f"Tasks {first} and {number} would both write {path}; put {{task}} in its name.")
        arguments = invocation.arguments
        task = JobTask(asked, values, problems.checked_sizes(arguments), getattr(arguments, "stream", None))
        tasks.append(_with_solver_files(task, number, invocation, folder) if _solves(invocation) else task)
    return tasks


def _checked_invocation(words: list[str]) -> Invocation:
    if any("\0" in word for word in words):
        raise InputError("A command cannot hold a null character; remove it.")
    invocation = parse(words)
    if COMMANDS[invocation.name].declare.startswith("jobs."):
        raise InputError(f"pmaxf {invocation.name} is not for the queue; run it directly.")
    if _solves(invocation) and invocation.arguments.checkpoint is None:
        invocation.arguments.checkpoint = _CHECKPOINT_TO_COME
    invocation.check()
    return invocation


def _solves(invocation: Invocation) -> bool:
    return COMMANDS[invocation.name].declare.startswith("solver_commands:")


def _with_solver_files(task: JobTask, number: int, invocation: Invocation, folder: JobFolder) -> JobTask:
    """A solver reports its progress in the job's folder, and keeps there what the user named no file for."""
    arguments = invocation.arguments
    added = [f"--progress={folder.progress(number)}"]
    own_checkpoint = None
    if arguments.checkpoint is _CHECKPOINT_TO_COME:
        own_checkpoint = folder.checkpoint(_identity(task.asked, invocation))
        added.append(f"--checkpoint={own_checkpoint}")
    result = Path(arguments.output or folder.result(number)).absolute()
    if not arguments.output:
        added.append(f"--output={result}")
    return dataclasses.replace(task, added=tuple(added), result=result, own_checkpoint=own_checkpoint)


def _identity(words: list[str], invocation: Invocation) -> str:
    """The same for the same command in the same folder, until an input changes."""
    inputs = [(stat.st_size, stat.st_mtime_ns) for stat in map(os.stat, invocation.inputs)]
    return hashlib.sha256(ascii((os.getcwd(), words, inputs)).encode()).hexdigest()[:24]
