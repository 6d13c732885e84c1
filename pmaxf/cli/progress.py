"""Show how far a run is: on a terminal, and in a file that another shell can read."""

from __future__ import annotations

import dataclasses
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pmaxf.cli.command import Outcome, strict_json
from pmaxf.errors import InputError
from pmaxf.io.paths import replacing

if TYPE_CHECKING:
    from pmaxf.model.run import Progress
    from pmaxf.parallel.team import Team

_SECONDS_BETWEEN_WRITES = 1.0


@contextmanager
def activity_line(enabled: bool) -> Iterator[Callable[[str], None]]:
    """Yield a function that sets a live line below the log, as streamed passes do. Only a terminal shows it."""
    if not (enabled and sys.stderr.isatty()):
        yield lambda text: None
        return
    from rich import progress
    from rich.console import Console

    from pmaxf.model.streaming.block_reader import showing_passes

    columns = (
        progress.SpinnerColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    with progress.Progress(*columns, console=Console(stderr=True, soft_wrap=True), transient=True) as display:
        line = display.add_task("", total=None)
        with showing_passes(show := lambda text: display.update(line, description=text)):
            yield show


def with_activity_line(run: Callable[[Namespace, Team], Outcome]) -> Callable[[Namespace, Team], Outcome]:
    """A command that has nothing of its own to show, but may take passes over streamed rows."""

    def shown(arguments: Namespace, team: Team) -> Outcome:
        with activity_line(team.is_root and not arguments.quiet):
            return run(arguments, team)

    return shown


class Tracker:
    """Shows each step of a run by `show`, and keeps the latest one in the file `path`, as JSON."""

    def __init__(self, show: Callable[[str], None], path: Path | None) -> None:
        self.show, self.path = show, path
        self.latest: dict[str, Any] = {"iteration": 0, "n_violated": None}
        self.next_write = 0.0

    def follow(self, progress: Progress) -> None:
        step = progress.step
        count = self.latest["n_violated"] if step.n_violated < 0 else step.n_violated  # negative if it was not counted
        self.latest = dataclasses.asdict(step) | {"iteration": self.latest["iteration"] + 1, "n_violated": count}
        violated = "" if count is None else f", {count:,} rows violated"
        self.show(f"{step.phase}, iteration {self.latest['iteration']}{violated}")
        if time.monotonic() >= self.next_write:
            self.write()

    def write(self) -> None:
        if self.path is not None and self.latest["iteration"]:
            # A full disk is no reason to stop the run.
            with suppress(InputError), replacing(self.path, durable=False) as temporary:
                temporary.write_text(strict_json(self.latest) + "\n")
        self.next_write = time.monotonic() + _SECONDS_BETWEEN_WRITES
