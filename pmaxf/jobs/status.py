"""A job's state, from what its tasks have written and, where that is not final, from whatever runs them."""

from __future__ import annotations

import socket
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from pmaxf.errors import InputError
from pmaxf.jobs import local, slurm
from pmaxf.jobs.folder import (
    PREEMPTED,
    SECONDS_TO_APPEAR,
    JobFolder,
    JobState,
    is_local,
    look_again,
    read_json,
    write_json,
)


@dataclass(frozen=True)
class TaskStatus:
    task: int
    state: JobState
    reason: str
    values: dict[str, str]
    """What the array's placeholders stand for."""
    exit_code: int | None
    requeues: int
    progress: dict[str, Any]
    """The solver's latest step."""
    summary: dict[str, Any]
    """What the command printed with --json, once it has ended."""
    result: str | None
    """The result file, once the job has written it."""
    log: str


@dataclass(frozen=True)
class JobStatus:
    job: str
    state: JobState
    tasks: tuple[TaskStatus, ...]

    @property
    def is_array(self) -> bool:
        return bool(self.tasks[0].values)


_Finding = tuple[JobState, str]
"""A task's state, and the reason for it."""

# After these endings the supervisor may have died too, so no report is awaited.
_ENDINGS_WITHOUT_REPORT = ("BOOT_FAIL", "LAUNCH_FAILED", "NODE_FAIL", "OUT_OF_MEMORY")


def statuses(jobs: dict[JobFolder, dict[str, Any]]) -> list[JobStatus]:
    """The status of each job, given its record. SLURM is asked once at most, and not about jobs known to be over."""

    @cache
    def queue(cluster: str) -> slurm.Entries | slurm.SlurmError:
        try:
            return slurm.queue(list(jobs), cluster)
        except slurm.SlurmError as error:
            return error

    return [_Inquiry(folder, record, queue).status() for folder, record in jobs.items()]


class _Inquiry:
    """Finds the state of one job's tasks: from their files, else from SLURM or the machine, else from their absence."""

    def __init__(
        self, folder: JobFolder, record: dict[str, Any], queue: Callable[[str], slurm.Entries | slurm.SlurmError]
    ) -> None:
        self.folder = folder
        self.record = record
        self.queue = queue
        self.accounts = cache(lambda: slurm.accounting(folder, record["id"], record["cluster"]))

    def status(self) -> JobStatus:
        tasks = tuple(
            self._task(number, task["values"], task["result"]) for number, task in enumerate(self.record["tasks"])
        )
        present = {task.state for task in tasks}
        return JobStatus(self.record["id"], next(state for state in JobState if state in present), tasks)

    def _task(self, number: int, values: dict[str, str], result: str | None) -> TaskStatus:
        finding = self._written(number)
        if finding is None:
            asked = self._ask_machine(number) if is_local(self.record) else self._ask_slurm(number)
            look_again(self.folder.path)  # the task may have ended while we asked
            finding = self._written(number) or asked or self._vanished(number)
        report = read_json(self.folder.report(number))
        summary = report.get("summary", {})
        return TaskStatus(
            number,
            *finding,
            values=values,
            exit_code=report.get("exit_code"),
            requeues=report.get("requeues", 0),
            progress=read_json(self.folder.progress(number)),
            summary=summary,
            result=result if summary else None,
            log=str(self.folder.log(number)),
        )

    def _written(self, task: int) -> _Finding | None:
        """The task's final report or, failing that, the verdict of whatever ran it."""
        report = read_json(self.folder.report(task))
        if report.get("final"):
            return JobState(report["state"]), report["reason"]
        if not (verdict := read_json(self.folder.verdict(task))):
            return None
        # A supervisor that started writes how the command ended, but a shared file system may show that late.
        has_started = bool(report) or verdict["state"] == JobState.COMPLETED
        if has_started and "exit_code" not in report and time.time() < verdict.get("report_due", 0):
            look_again(self.folder.path)
            return JobState.RUNNING, f"{verdict['reason']}, but its report has not reached this machine yet"
        return JobState(verdict["state"]), verdict["reason"]

    def _last_known(self, task: int, reason: str) -> _Finding:
        return JobState(read_json(self.folder.report(task)).get("state", JobState.PENDING)), reason

    def _ask_machine(self, task: int) -> _Finding | None:
        """None if neither the runner nor the task's supervisor is alive."""
        if self.record["host"] != socket.gethostname():
            return self._last_known(task, f"as last reported from {self.record['host']}")
        pids = (self.record["pid"], read_json(self.folder.report(task)).get("pid"))
        if not any(pid and local.is_alive(pid, self.folder) for pid in pids):
            return None
        return self._state_by_log(task), ""

    def _state_by_log(self, task: int) -> JobState:
        return JobState.RUNNING if self.folder.log(task).exists() else JobState.PENDING

    def _ask_slurm(self, task: int) -> _Finding | None:
        """None if SLURM has forgotten the task. An ending is kept as the task's verdict."""
        queue = self.queue(self.record["cluster"])
        if isinstance(queue, slurm.SlurmError):
            return self._last_known(task, f"as last reported, since {queue}")
        key = self.folder.path.name, task
        if (entry := queue.get(key) or self.accounts().get(key)) is None:
            return None
        if entry.state.is_final:
            due = 0 if entry.code in _ENDINGS_WITHOUT_REPORT else time.time() + SECONDS_TO_APPEAR
            with suppress(InputError):  # it can be asked again
                write_json(self.folder.verdict(task), {"state": entry.state, "reason": str(entry), "report_due": due})
        return entry.state, str(entry)

    def _vanished(self, task: int) -> _Finding:
        """Nothing runs the task any more, and it left no final report."""
        report = read_json(self.folder.report(task))
        state = JobState(report.get("state", self._state_by_log(task)))
        if self.folder.cancel_mark.exists():
            return JobState.CANCELLED, ""
        if state.is_final:
            return state, report["reason"]
        if report.get("reason") == PREEMPTED:
            return JobState.FAILED, f"{PREEMPTED}, and has left the queue"
        if state == JobState.PENDING and not is_local(self.record):
            return JobState.CANCELLED, "it left the queue without running"
        return JobState.FAILED, "it was killed, or could not start; see its log"
