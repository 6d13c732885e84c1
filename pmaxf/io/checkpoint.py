"""Save a run as it goes, and continue it later on any number of ranks."""

import inspect
import json
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from pmaxf.errors import InputError
from pmaxf.io.fingerprint import Fingerprint, fingerprint
from pmaxf.io.hdf5.container import Format
from pmaxf.io.paths import PathLike, check_writable
from pmaxf.model.log import Log
from pmaxf.model.problem import Problem
from pmaxf.model.result import Result, Status
from pmaxf.model.run import Callback, Progress
from pmaxf.model.settings import Settings
from pmaxf.parallel.signals import StopOverdueError, catching_stop_signals, stop_requested

CHECKPOINT = Format("pmaxf-checkpoint", 1)

_SHORTEST_GAP, _LONGEST_GAP = 0.5, 60.0  # seconds between saves
_GAP_PER_RUN = 0.1  # between those limits, a crash loses at most this share of the run so far
_GAP_PER_SAVE = 100  # saving takes at most a hundredth of the run


@dataclass(frozen=True)
class _Saved:
    task: str
    fingerprint: Fingerprint
    search: str
    """The method, the seed and the call's own arguments that `state` belongs to."""
    x: np.ndarray | None = None
    state: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0.0
    """Spent of the time limit by runs that were cut short."""


def checkpointed(
    call: Callable[..., Result],
    problem: Problem,
    path: PathLike,
    *,
    every: float | None = None,
    start: Any = None,
    callback: Callback | None = None,
    **keywords: Any,
) -> Result:
    """`call(problem, **keywords)`, continued from `path` if that exists, and saved there as it goes. Collective.

    `call` is a solving call that returns one result. SIGTERM and SIGUSR1 end it as `interrupted`. `every` fixes the
    seconds between saves, which by default grow from half a second to a minute.

    If a signal leaves no time to finish a pass over streamed rows, the result has only the saved x: its `objective` is
    NaN and its `n_violated` is −1.
    """
    # The call's own arguments, such as the share of `tolerate`, are those that it names and that are not settings.
    named = inspect.signature(call).parameters.keys() - {setting.name for setting in fields(Settings)}
    own = {name: keywords[name] for name in sorted(named) if name in keywords}
    settings = Settings.from_keywords({name: value for name, value in keywords.items() if name not in own})
    search = " ".join(map(str, [settings.method, settings.seed, *own.items()]))
    team, task = problem.team, call.__name__
    with catching_stop_signals():
        try:
            fresh = _Saved(task, fingerprint(problem), search)
        except StopOverdueError:
            return _uncounted(task, problem, None, settings, seconds=0.0)
        saved = team.on_root(lambda: _load(path, fresh, problem.m))
        if saved.x is not None:
            start = saved.x
            Log(settings.verbose and team.is_root).line(f"resuming from {path}")
            if settings.time_limit is not None:
                keywords["time_limit"] = max(0.0, settings.time_limit - saved.seconds)
        saver, began = _Saver(path, saved, every, team.is_root), time.perf_counter()

        def follow(progress: Progress) -> bool | None:
            saver.follow(progress)
            return callback(progress) if callback else None

        try:
            result = call(problem, start=start, callback=follow, resume=saved.state, **keywords)
            saver.finish(result.x, result.status, result.seconds)
        except StopOverdueError:
            result = _uncounted(task, problem, saver.latest.x, settings, team.broadcast(time.perf_counter() - began))
            saver.finish(saver.latest.x, result.status, result.seconds)
    return result


def _uncounted(task: str, problem: Problem, x: np.ndarray | None, settings: Settings, seconds: float) -> Result:
    """The result of a run that had to abandon a pass. If it had no point yet, x is the nearest to zero."""
    return Result(
        task=task,
        status=Status.INTERRUPTED,
        x=np.clip(0.0, problem.lower, problem.upper) if x is None else x,
        objective=np.nan,
        n_violated=-1,
        violated=np.empty(0, np.int64),
        seconds=seconds,
        ranks=problem.team.size,
        settings=settings,
        team=problem.team,
    )


class _Saver:
    """Writes on the root alone, so that no rank waits for the disk in a collective of its own."""

    def __init__(self, path: PathLike, saved: _Saved, every: float | None, writes: bool) -> None:
        self.path, self.latest, self.every, self.writes = path, saved, every, writes
        self.earlier_seconds = saved.seconds
        self.due = _SHORTEST_GAP if every is None else every
        self.has_warned = False

    def follow(self, progress: Progress) -> None:
        now = progress.step.seconds
        self._update(progress.x, progress.state, self.earlier_seconds + now)
        if self.latest.x is not None and (stop_requested() or now >= self.due):
            seconds_saving = self._save()
            gap = min(max(_GAP_PER_RUN * now, _SHORTEST_GAP), _LONGEST_GAP)
            gap = max(gap, _GAP_PER_SAVE * seconds_saving)
            self.due = now + (gap if self.every is None else self.every)

    def finish(self, x: np.ndarray | None, status: Status, seconds: float) -> None:
        """Only an interrupted run hands its time on. After any other, the next run has the whole time limit."""
        self._update(x, self.latest.state, self.earlier_seconds + seconds if status == Status.INTERRUPTED else 0.0)
        self._save()

    def _update(self, x: np.ndarray | None, state: dict[str, Any], seconds: float) -> None:
        usable = x is not None and np.isfinite(x).all()
        self.latest = replace(self.latest, x=np.array(x) if usable else self.latest.x, state=state, seconds=seconds)

    def _save(self) -> float:
        began, saved = time.perf_counter(), self.latest
        if not self.writes or saved.x is None:
            return 0.0
        try:
            with CHECKPOINT.create(self.path) as file:
                file["x"], file["column_norms"] = saved.x, saved.fingerprint.column_norms
                state = json.dumps(saved.state, default=lambda value: value.tolist())
                file.attrs.update(task=saved.task, fingerprint=saved.fingerprint.digest, search=saved.search)
                file.attrs.update(state=state, seconds=saved.seconds)
        except InputError as error:  # ending the run would lose more than a missed save does
            Log(not self.has_warned).line(f"pmaxf: the checkpoint was not saved, and the run goes on. {error}")
            self.has_warned = True
        return time.perf_counter() - began


def _load(path: PathLike, fresh: _Saved, rows: int) -> _Saved:
    check_writable(path)
    if not os.path.exists(path) or os.path.getsize(path) == 0:
        return fresh
    remedy = "Remove it, or give another checkpoint file."
    with CHECKPOINT.open(path) as file:
        notes = file.attrs
        if notes["task"] != fresh.task:
            raise InputError(f"{path} is a checkpoint of {notes['task']}, not of {fresh.task}. {remedy}")
        if not fresh.fingerprint.matches(Fingerprint(notes["fingerprint"], file["column_norms"][()]), rows):
            raise InputError(f"{path} is a checkpoint of another problem. {remedy}")
        if notes["search"] != fresh.search:
            return replace(fresh, x=file["x"][()])
        return replace(fresh, x=file["x"][()], state=json.loads(notes["state"]), seconds=float(notes["seconds"]))
