"""A job that has been checked but not yet queued."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pmaxf.jobs.folder import JobFolder
from pmaxf.jobs.options import JobOptions

if TYPE_CHECKING:
    from pmaxf.io.sizes import Sizes


@dataclass(frozen=True)
class JobTask:
    """One command of a job. A job that is not an array has one."""

    asked: list[str]
    """The words after `pmaxf`, as the user gave them."""
    values: dict[str, str]
    """What the array's placeholders stand for."""
    sizes: Sizes | None
    """Of its problem, if they are known."""
    stream: bool | None
    """Whether the rows are streamed; None if only those that do not fit are."""
    added: tuple[str, ...] = ()
    """A solver's options for the files through which the job is followed and resumed."""
    result: Path | None = None
    """Only a solver has one."""
    own_checkpoint: Path | None = None
    """A checkpoint that the user did not name, and that goes when the run is over."""

    @property
    def name(self) -> str:
        return self.asked[0]

    @property
    def words(self) -> list[str]:
        """What is run. The supervisor reads the outcome from the JSON."""
        return [self.name, "--json", *self.added, *self.asked[1:]]

    @property
    def is_resumable(self) -> bool:
        """Every solver keeps a checkpoint, and no other command does."""
        return self.result is not None


@dataclass(frozen=True)
class Submission:
    folder: JobFolder
    tasks: list[JobTask]
    options: JobOptions
    local: bool
    directory: str = field(default_factory=os.getcwd)
    notes: tuple[str, ...] = ()
    """What the user should hear before it is submitted."""
    memory_per_node: int | None = None
    """An estimate, in bytes."""

    @property
    def is_array(self) -> bool:
        return bool(self.tasks[0].values)
