"""`Job`: the handle of a submitted job, which any later process can get back from its id."""

from __future__ import annotations

import logging
import math
import os
import shutil
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pmaxf.errors import InputError
from pmaxf.io.paths import reason, replacing
from pmaxf.jobs import local, script, slurm
from pmaxf.jobs.config import read_config
from pmaxf.jobs.folder import SECONDS_TO_APPEAR, JobFolder, JobState, is_local, look_again, read_json
from pmaxf.jobs.resources import partition_warning
from pmaxf.jobs.status import JobStatus, TaskStatus, statuses
from pmaxf.jobs.submission import Submission

if TYPE_CHECKING:
    from pmaxf.model.result import Result

# Seconds between two looks at a job's state. SLURM's controller serves the whole cluster, so it is asked seldom.
_SHORTEST_PAUSE, _LONGEST_LOCAL_PAUSE, _LONGEST_PAUSE = 0.1, 1.0, 10.0
_LOG_LINES_IN_ERRORS = 10


class JobError(RuntimeError):
    """A job ended without the result that was asked for."""


class Job:
    """`Job(id)` finds the newest job with that id."""

    def __init__(self, job: str | int | JobFolder) -> None:
        self.folder = job if isinstance(job, JobFolder) else _find(str(job))
        self.record = self.folder.read_record()
        self.id: str = self.record["id"]

    def __repr__(self) -> str:
        return f"Job({self.id!r})"

    @staticmethod
    def all(last: int | None = None) -> list[Job]:
        """The jobs in the jobs folder, newest first."""
        return [Job(folder) for folder in JobFolder.newest_first(read_config().folder)[:last]]

    @staticmethod
    def start(submission: Submission) -> Job:
        folder = submission.folder
        text = script.render(submission)
        try:
            _create(folder, text)
            _inherit_checkpoints(submission)
            runner = _start_locally(submission) if submission.local else _queue(submission)
        except InputError:
            shutil.rmtree(folder.path, ignore_errors=True)
            raise
        tasks = [
            {"command": task.asked, "values": task.values, "result": task.result and str(task.result)}
            for task in submission.tasks
        ]
        submitted = datetime.now().astimezone().isoformat(timespec="seconds")
        folder.write_record({**runner, "submitted": submitted, "directory": submission.directory, "tasks": tasks})
        if not submission.local and (warning := partition_warning(submission.options)):
            logging.getLogger("pmaxf").warning(warning)
        return Job(folder)

    @property
    def state(self) -> JobState:
        return self.status().state

    def status(self) -> JobStatus:
        return statuses({self.folder: self.record})[0]

    def watch(self, timeout: float | None = None) -> Iterator[JobStatus]:
        """The status now and then, less often as time passes, until the job ends or `timeout` seconds are over."""
        began = time.monotonic()
        longest_pause = _LONGEST_LOCAL_PAUSE if is_local(self.record) else _LONGEST_PAUSE
        while True:
            status = self.status()
            yield status
            waited = time.monotonic() - began
            left = math.inf if timeout is None else timeout - waited
            if status.state.is_final or left <= 0:
                return
            time.sleep(min(_SHORTEST_PAUSE + waited / 10, longest_pause, left))

    def wait(self, timeout: float | None = None) -> JobStatus:
        """The final status. Raises TimeoutError, and leaves the job alone, if `timeout` seconds pass first."""
        for status in self.watch(timeout):
            if status.state.is_final:
                return status
        raise TimeoutError(f"Job {self.id} is still {status.state} after {timeout} s.")

    def cancel(self) -> None:
        """Ask every task to stop; `wait` tells when they have. A job that has ended stays as it is."""
        if self.state.is_final:
            return
        if not is_local(self.record):
            # SLURM reuses numbers, but had this one passed to another job, the state above would be final.
            slurm.cancel(self.id, self.record["cluster"])
        self.folder.cancel_mark.touch()

    def log(self, task: int = 0) -> str:
        """What the task has written so far."""
        return "".join(self.read_log(task))

    def read_log(self, task: int = 0, follow: bool = False) -> Iterator[str]:
        """The log in pieces; with `follow`, also what comes until the task ends."""
        path = self.folder.log(self._checked(task))
        position = 0
        looks = (status.tasks[task].state.is_final for status in self.watch()) if follow else [True]
        for is_last_look in looks:
            if path.is_file():
                with path.open("rb") as stream:
                    stream.seek(position)
                    piece = stream.read()
                if not is_last_look:  # leave an unfinished line for the next one
                    piece = piece[: piece.rfind(b"\n") + 1]
                position += len(piece)
                yield piece.decode(errors="replace")
            if is_last_look:
                return

    def result(self, task: int | None = None, timeout: float | None = None) -> Result:
        """Wait for the job and read its result, whose status says whether it stopped short. An array needs `task`."""
        if task is None and len(self.record["tasks"]) > 1:
            raise InputError(f"Job {self.id} is an array; give the task's number, or call results().")
        number = self._checked(task or 0)
        self._check_is_solver(number)
        return self._read_result(self.wait(timeout).tasks[number])

    def results(self, timeout: float | None = None) -> list[Result]:
        """The result of each task of an array, in order."""
        for number in range(len(self.record["tasks"])):
            self._check_is_solver(number)
        return [self._read_result(task) for task in self.wait(timeout).tasks]

    def _check_is_solver(self, task: int) -> None:
        if self.record["tasks"][task]["result"] is None:
            raise InputError(f"Job {self.id} runs no solver, so it has no Result; see the summary in its status().")

    def _read_result(self, ended: TaskStatus) -> Result:
        from pmaxf.io.results import read_result

        if ended.result is None:
            tail = "\n".join(self.log(ended.task).splitlines()[-_LOG_LINES_IN_ERRORS:])
            raise JobError(f"Job {self.id}, task {ended.task}, is {ended.state} with no result. {ended.reason}\n{tail}")
        # The result lies in another folder than the report, so a shared file system may show it later.
        path = Path(ended.result)
        due = self.folder.report(ended.task).stat().st_mtime + SECONDS_TO_APPEAR
        look_again(path.parent)
        while not is_local(self.record) and not path.exists() and time.time() < due:
            time.sleep(_SHORTEST_PAUSE)
            look_again(path.parent)
        return read_result(path)

    def _checked(self, task: int) -> int:
        if not 0 <= task < (count := len(self.record["tasks"])):
            raise InputError(f"Job {self.id} has no task {task}; give a number from 0 to {count - 1}.")
        return task


def _find(job: str) -> JobFolder:
    home = read_config().folder
    for folder in JobFolder.newest_first(home):
        if read_json(folder.record).get("id") == job:
            return folder
    raise InputError(f"There is no job {job} in {home}; `pmaxf jobs` lists those that there are.")


def _create(folder: JobFolder, text: str) -> None:
    try:
        folder.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.path.mkdir()
        folder.script.write_bytes(os.fsencode(text))
    except OSError as error:
        raise InputError(f"Cannot write {folder.path}: {reason(error)}. Set folder in the config file.") from None


def _inherit_checkpoints(submission: Submission) -> None:
    """Copy the newest checkpoint that each command left in an earlier job. One that still runs keeps its own."""
    wanted = {task.own_checkpoint.name: task.own_checkpoint for task in submission.tasks if task.own_checkpoint}
    has_ended = cache(lambda path: Job(JobFolder(path)).state.is_final)
    in_any_job = f"*/{submission.folder.checkpoint('*').name}"
    for earlier in sorted(submission.folder.path.parent.glob(in_any_job), reverse=True):
        with suppress(InputError, OSError):  # the run then starts afresh
            if earlier.name in wanted and has_ended(earlier.parent):
                with replacing(wanted.pop(earlier.name)) as temporary:
                    shutil.copyfile(earlier, temporary)


def _start_locally(submission: Submission) -> dict[str, Any]:
    """Like `_queue`, this returns the part of the job's record that says who runs it."""
    path = submission.folder.path
    arguments = [path, len(submission.tasks), submission.options.max_running or 1]
    pid = local.start([*script.PYTHON_MODULE, "pmaxf.jobs.local", *map(str, arguments)])
    token = path.name.rpartition("-")[2]
    return {"id": f"local-{token}", "host": socket.gethostname(), "pid": pid}


def _queue(submission: Submission) -> dict[str, Any]:
    if "\\" in str(submission.folder.path):
        raise InputError(
            f"SLURM cannot log to {submission.folder.path}; set folder in the config file, with no backslash."
        )
    escaped = JobFolder(Path(str(submission.folder.path).replace("%", "%%")))  # to sbatch, % starts a pattern
    log = escaped.log("%a" if submission.is_array else 0)
    # The options are repeated here because SBATCH_ variables would override those in the script.
    job, cluster = slurm.submit(submission.folder.script, [f"--output={log}", *script.sbatch_options(submission)])
    return {"id": job, "cluster": cluster}
