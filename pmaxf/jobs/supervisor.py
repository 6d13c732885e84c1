"""The supervisor, which a job's script executes: it runs one task's command, stops it in time and requeues it.

It writes the task's report, which status.py reads. A report is final if the task will not run again. When SLURM itself
ends a task, only SLURM knows whether it will requeue it, so that report is provisional.
"""

import argparse
import json
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from pmaxf.errors import BAD_INPUT, STOPPED_SHORT, InputError
from pmaxf.jobs import slurm
from pmaxf.jobs.folder import PREEMPTED, JobFolder, JobState, read_json, write_json

_SECONDS_TO_CANCEL = 20  # SLURM's own patience, KillWait, is 30 s by default
_SECONDS_TO_TERMINATE = 3  # between SIGTERM and SIGKILL, for a launcher to end its ranks
_SECONDS_BETWEEN_LOOKS = 0.25  # at the signals, the clock and the cancel mark
_CANNOT_START, _KILLED_BY_SIGNAL = 127, 128  # exit codes as a shell gives them; the signal's number is added
_SHARE_OF_WARNING = 0.8  # of the time left, for the command to save and stop; the rest is for the requeue


class Supervisor:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.folder = JobFolder(arguments.folder)
        self.task = arguments.task
        self.earlier = read_json(self.folder.report(self.task))
        """The report of the run before SLURM restarted the task."""
        # SLURM_RESTART_COUNT would count preemptions and lost nodes too.
        self.requeues: int = self.earlier.get("requeues", 0)
        self.began = time.monotonic()
        self.signals: set[int] = set()
        """Those that have come. SIGUSR1 is SLURM's warning of the time limit."""
        self.facts: dict[str, Any] = {"pid": os.getpid()}
        """What every report says besides the state."""

    def run(self, command: list[str]) -> int:
        if self.earlier.get("state") == JobState.COMPLETED and "SLURM_RESTART_COUNT" in os.environ:
            _say("it had completed before SLURM requeued it")  # as some releases do in a job's grace time
            return 0
        for number in (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda number, _: self.signals.add(number))
        self._open_folder()
        self._report(JobState.RUNNING)
        with tempfile.TemporaryFile("w+", errors="replace") as output:
            try:
                code = self._watch(subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output))
            except OSError as error:
                _say(f"Cannot start {command[0]}: {error.strerror}. Check the launcher and the modules.")
                code = _CANNOT_START
            output.seek(0)
            summary = _summary(output.read())
        if code < 0:
            code = _KILLED_BY_SIGNAL - code
        self.facts |= {"exit_code": code, "summary": summary, "seconds": time.monotonic() - self.began}
        self._conclude(code, summary)
        return code

    @property
    def _cancelled(self) -> bool:
        return bool(self.signals - {signal.SIGUSR1}) or self.folder.cancel_mark.exists()

    @property
    def _out_of_time(self) -> bool:
        return signal.SIGUSR1 in self.signals or time.monotonic() - self.began > self.arguments.time

    def _open_folder(self) -> None:
        self.folder.path.mkdir(parents=True, exist_ok=True)  # the script of a dry run may be given to sbatch by hand
        self.folder.verdict(self.task).unlink(missing_ok=True)
        with suppress(OSError):  # the log is here already, unless the user sent it elsewhere
            self.folder.log(self.task).symlink_to(os.readlink("/proc/self/fd/2"))

    def _watch(self, child: subprocess.Popen) -> int:
        """The command's exit code. If the job must end first, the command is asked to save, and then made to stop."""
        while not (self._cancelled or self._out_of_time):
            if _ends_within(child, _SECONDS_BETWEEN_LOOKS):
                return child.returncode
        if warning := self.arguments.warning:
            child.send_signal(signal.SIGUSR1)  # every launcher passes this one on and keeps waiting
            _ends_within(child, _SECONDS_TO_CANCEL if self._cancelled else _SHARE_OF_WARNING * warning)
        if child.poll() is None:
            _end(child)
        return child.wait()

    def _conclude(self, code: int, summary: dict[str, Any]) -> None:
        """Report how the task ended: by itself, by SLURM, by the user, at its time limit, or by a fault."""
        status = summary.get("status")
        has_ended_by_itself = code == 0 or (summary and status != "interrupted")
        if has_ended_by_itself:
            if self.arguments.discard:
                self.arguments.discard.unlink(missing_ok=True)
            self._report(JobState.FAILED if code else JobState.COMPLETED, _failure(code, status) if code else "")
        elif entry := self._slurm_ending():
            self._report(*_expected_after(entry), provisional=True)
            if entry == slurm.IN_GRACE_TIME and self.arguments.requeues:
                # Some releases requeue a task that exits in its grace time, but others take it to have failed.
                with suppress(slurm.SlurmError):  # the site or the job forbids it
                    slurm.requeue_this_task()
        elif self._cancelled:
            self._report(JobState.CANCELLED, provisional=not self.arguments.local)
        elif self._out_of_time:
            self._requeue()
        else:
            self._report(JobState.FAILED, _failure(code, status) + self._how_to_resume(code))

    def _slurm_ending(self) -> slurm.Entry | None:
        """SLURM's entry, if it is ending the job. It signals the ranks first, so their end may be the only sign."""
        if not self.arguments.local:
            with suppress(slurm.SlurmError):
                entry = slurm.own_entry()
                return entry if entry.code not in ("RUNNING", "SIGNALING") else None
        return None

    def _requeue(self) -> None:
        """At the time limit. The task has failed if it keeps no checkpoint, or may not be requeued again."""
        reason = "it reached the time limit" + (f" after {self.requeues} requeue(s)" if self.requeues else "")
        if self.arguments.warning and self.requeues < self.arguments.requeues:
            self.requeues += 1
            try:
                # The report keeps the count, so without it the task would requeue itself for ever.
                if self._report(JobState.PENDING, f"requeue {self.requeues} of {self.arguments.requeues}"):
                    slurm.requeue_this_task()
                    return
            except slurm.SlurmError as error:
                if signal.SIGTERM in self.signals:  # the requeue ended scontrol with the rest of the job
                    return
                reason += f", and {error}"
            self.requeues -= 1
        self._report(JobState.FAILED, reason + self._how_to_resume(STOPPED_SHORT))

    def _how_to_resume(self, code: int) -> str:
        return "; submit the same command to resume" if self.arguments.warning and code != BAD_INPUT else ""

    def _report(self, state: JobState, reason: str = "", provisional: bool = False) -> bool:
        """Whether it could be written. A full home folder is no reason to lose the run."""
        if state != JobState.RUNNING:
            _say(f"{state}: {reason}" if reason else state)
        report = {"state": state, "reason": reason, "final": state.is_final and not provisional}
        try:
            write_json(self.folder.report(self.task), report | {"requeues": self.requeues} | self.facts)
        except InputError as error:
            _say(str(error))
            return False
        return True


def _expected_after(entry: slurm.Entry) -> tuple[JobState, str]:
    """The state and reason of a task that SLURM is ending."""
    if entry.code == "PREEMPTED":
        return JobState.PENDING, PREEMPTED
    if entry.code == "TIMEOUT" or entry.reason == "TimeLimit":
        return JobState.FAILED, "it reached the time limit"
    return JobState.CANCELLED, ""


def _failure(code: int, status: str | None) -> str:
    if code == STOPPED_SHORT and status:
        return f"it stopped short, as {status}"
    return "the input was refused" if code == BAD_INPUT else f"the command ended with exit code {code}"


def _summary(output: str) -> dict[str, Any]:
    """The command's JSON object. Launchers write their own messages to the same stream; those go to the log."""
    summary = {}
    for line in output.splitlines():
        if line.startswith("{"):
            with suppress(ValueError):
                summary = json.loads(line)
                continue
        with suppress(OSError):
            print(line, file=sys.stderr, flush=True)
    summary.pop("x", None)  # it is in the result file, and would swell every status
    return summary


def _ends_within(child: subprocess.Popen, seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        child.wait(seconds)
    return child.returncode is not None


def _end(child: subprocess.Popen) -> None:
    descendants = psutil.Process(child.pid).children(recursive=True)
    child.terminate()
    _ends_within(child, _SECONDS_TO_TERMINATE)
    child.kill()
    for process in descendants:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _say(message: str) -> None:
    with suppress(OSError):
        print(f"pmaxf job: {message}", file=sys.stderr, flush=True)


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__, usage="%(prog)s FOLDER TASK [options] -- COMMAND...")
    parser.add_argument("folder", type=Path)
    parser.add_argument("task", type=int)
    parser.add_argument("--local", action="store_true", help="SLURM is not running this job")
    parser.add_argument("--warning", type=int, help="the command checkpoints on SIGUSR1, and has so many seconds")
    parser.add_argument("--requeues", type=int, default=0)
    parser.add_argument("--time", type=float, default=math.inf, help="seconds until the command is stopped")
    parser.add_argument("--discard", type=Path, help="a checkpoint to remove when the run is over")
    split = words.index("--")
    return Supervisor(parser.parse_args(words[:split])).run(words[split + 1 :])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
