"""A job's folder, through which its tasks and any later shell talk. Each file is replaced whole, so none is locked.

The *record* says what was submitted. A task's *report* is what its supervisor last said, and its *verdict* is how SLURM
or the local runner saw it end, which matters only if the supervisor could not say.
"""

from __future__ import annotations

import json
import os
import secrets
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Any

from pmaxf.errors import InputError
from pmaxf.io.paths import replacing

_FORMAT, _VERSION = "pmaxf-job", 1

PREEMPTED = "it was preempted"
"""The reason in the report of a task that SLURM may yet requeue."""

SECONDS_TO_APPEAR = 70.0
"""How long a file written on another node may stay unseen. By default NFS caches a folder's entries for up to 60 s."""


class JobState(StrEnum):
    """Compares equal to its lower-case name. An array has the first state, in this order, that any task has."""

    RUNNING = "running"
    PENDING = "pending"
    CANCELLED = "cancelled"
    FAILED = "failed"
    COMPLETED = "completed"

    @property
    def is_final(self) -> bool:
        return self not in (JobState.PENDING, JobState.RUNNING)

    def __repr__(self) -> str:
        return repr(self.value)


@dataclass(frozen=True)
class JobFolder:
    """Named for the time of submission and a random token, because SLURM reuses its job numbers."""

    path: Path

    @staticmethod
    def unused(home: Path) -> JobFolder:
        return JobFolder(home / f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{secrets.token_hex(3)}")

    @staticmethod
    def newest_first(home: Path) -> list[JobFolder]:
        return [JobFolder(record.parent) for record in sorted(home.glob("*/job.json"), reverse=True)]

    @property
    def record(self) -> Path:
        """What was submitted, and to whom."""
        return self.path / "job.json"

    @property
    def script(self) -> Path:
        return self.path / "job.sh"

    @property
    def cancel_mark(self) -> Path:
        return self.path / "cancelled"

    def log(self, task: int | str) -> Path:
        """For sbatch, `task` may be its pattern %a."""
        return self.path / f"{task}.log"

    def result(self, task: int) -> Path:
        return self.path / f"{task}.result.h5"

    def checkpoint(self, identity: str) -> Path:
        """Named for the command, so that the same one submitted again can find it."""
        return self.path / f"{identity}.checkpoint.h5"

    def progress(self, task: int) -> Path:
        """The solver's latest step."""
        return self.path / f"{task}.progress.json"

    def report(self, task: int) -> Path:
        """What the task's supervisor last said."""
        return self.path / f"{task}.report.json"

    def verdict(self, task: int) -> Path:
        """How SLURM said the task ended, kept for when it has forgotten."""
        return self.path / f"{task}.verdict.json"

    def write_record(self, record: dict[str, Any]) -> None:
        write_json(self.record, {"format": _FORMAT, "version": _VERSION, **record})

    def read_record(self) -> dict[str, Any]:
        record = read_json(self.record)
        if record.get("format") != _FORMAT:
            raise InputError(f"{self.path} does not hold a job; remove it.")
        if record["version"] > _VERSION:
            raise InputError(f"The job in {self.path} was submitted by a newer pmaxf; upgrade pmaxf to follow it.")
        return record


def is_local(record: dict[str, Any]) -> bool:
    """Whether the job with this record runs without SLURM."""
    return "pid" in record


def look_again(folder: Path) -> None:
    """Opening a folder makes NFS check what it has cached of it, which includes that a file is absent."""
    with suppress(OSError):
        os.scandir(folder).close()


def read_json(path: Path) -> dict[str, Any]:
    """Empty if the file is not there yet."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}


def write_json(path: Path, value: dict[str, Any]) -> None:
    with replacing(path) as temporary:
        temporary.write_text(json.dumps(value, indent=1))
