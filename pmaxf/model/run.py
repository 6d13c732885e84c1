"""`Run`: one call's clock, log, history and reasons to stop, shared by every stage of the call."""

from __future__ import annotations

import dataclasses
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pmaxf.errors import InputError
from pmaxf.model import arrays
from pmaxf.model.by_row import ByRow, counted
from pmaxf.model.log import Log
from pmaxf.model.problem import Problem, RowRule
from pmaxf.model.result import Result, Status, Step, StreamedResult
from pmaxf.model.settings import Settings
from pmaxf.model.streaming.streamed import StreamedProblem
from pmaxf.parallel.compiled import on_compiling
from pmaxf.parallel.signals import stop_requested
from pmaxf.parallel.team import Team
from pmaxf.parallel.threads import core_share, use_threads
from pmaxf.parallel.timings import Timings

_CLOSING_PASSES = 2  # over streamed rows, after a run has decided to go on: its next step, and the count for the result


@dataclass(frozen=True)
class Progress:
    """What a callback is shown, the same on every rank.

    Passing `x` as `start` and `state` as `resume` to the same call continues the run, on any number of ranks.
    """

    step: Step
    x: np.ndarray | None
    state: dict[str, Any] = field(default_factory=dict)


Callback = Callable[[Progress], bool | None]


class Run:
    """The state of one call to `solve`, `elastic`, `center`, `maxf` or another solving call.

    For streamed rows, `pass_seconds` is the problem's growing list of how long its passes took.
    """

    def __init__(
        self, team: Team, settings: Settings, callback: Callback | None = None, pass_seconds: Sequence[float] = ()
    ) -> None:
        self.team, self.settings, self.callback = team, settings, callback
        self.log = Log(settings.verbose and team.is_root, shows_bound=settings.method == "exact")
        self.history: list[Step] = []
        self.state: dict[str, Any] = {}
        """Numbers and strings that a resumed run needs besides x."""
        self.sense = 1.0
        """−1 when the solver minimises the negative of the user's objective."""
        self._best: np.ndarray | None = None
        """The last point that was recorded."""
        self._began = time.perf_counter()
        self._pass_seconds, self._earlier_passes = pass_seconds, len(pass_seconds)
        self._interrupted = False
        self._callback_failure: BaseException | None = None
        self._muted = 0
        """How many `quietly` blocks are open."""
        self._mentioned: set[str] = set()
        self._timings = Timings(team)

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._began

    def record(self, phase: str, x: np.ndarray | None = None, **figures: Any) -> None:
        """Add a line to the history and the log, with the point to resume from if there is a new one.

        Every rank must pass the same values. Inside `quietly`, it only gives a sign of life.
        """
        if self._muted:
            figures.pop("objective", None)
            self.log.sign_of_life(Step(f"({phase})", self.seconds, **figures))
            return
        self._best = self._best if x is None else x
        figures["objective"] = self.sense * figures.get("objective", np.nan)
        self.history.append(step := Step(phase, self.seconds, **figures))
        self.log.step(step)
        try:
            if self.callback is not None and self.callback(Progress(step, self._best, dict(self.state))):
                self._interrupted = True
        except BaseException as error:
            if self.team.size == 1:
                raise
            # The other ranks may not have failed. All stop at the next `should_stop`, and `running` then raises on all.
            self._interrupted, self._callback_failure = True, self._callback_failure or error

    def mention(self, text: str) -> None:
        """Log a choice the first time that it is made."""
        if text not in self._mentioned:
            self._mentioned.add(text)
            self.log.line(text)

    def should_stop(self, team: Team | None = None) -> Status | None:
        """`interrupted` or `time_limit` once any rank of `team` (by default all) has seen either. Collective."""
        limit = self.settings.time_limit
        own = None
        if self._interrupted or stop_requested():
            own = Status.INTERRUPTED
        elif limit is not None and self.seconds + self._seconds_to_close() >= limit:
            own = Status.TIME_LIMIT
        by_urgency = (None, Status.TIME_LIMIT, Status.INTERRUPTED)
        return by_urgency[(team or self.team).max(by_urgency.index(own))]

    @contextmanager
    def quietly(self) -> Iterator[None]:
        """Keep an inner solve, whose points and objectives are not the user's, out of the history."""
        self._muted += 1
        try:
            yield
        finally:
            self._muted -= 1

    @contextmanager
    def restated(
        self, team: Team, restore: Callable[[np.ndarray], np.ndarray | None], sense: float = 1.0
    ) -> Iterator[None]:
        """While a restated problem is solved, give the log, the callback and so the checkpoints the user's terms.

        `restore` gives the user's x. `sense` is −1 if the objective has changed its sign. Collective.
        """
        callback = self.callback

        def translated(progress: Progress) -> bool | None:
            x = None if progress.x is None else restore(progress.x)
            return None if callback is None else callback(dataclasses.replace(progress, x=x))

        is_watched = not self._muted and team.any(callback is not None)
        self.callback = translated if is_watched else callback
        self.sense *= sense
        try:
            yield
        finally:
            self.callback = callback
            self.sense *= sense

    def phase(self, name: str) -> AbstractContextManager[None]:
        """Charge the time inside to `name`, less that of phases within it."""
        return self._timings.phase(name)

    def calls(self, phase: str) -> int:
        """How often this rank has entered a phase."""
        return self._timings.calls(phase)

    def finish(self, problem: Problem, task: str, status: Status, violated: ByRow, **fields: Any) -> Result:
        """Build the result and close the log. `violated` is a mask of this rank's rows. Collective."""
        listed: Any
        if isinstance(violated, RowRule):
            listed = counted(violated)
            count = listed.count
        else:
            listed = np.flatnonzero(violated)
            listed += problem.first_row
            count = len(listed)
        shared: dict[str, Any] = self.team.broadcast({"seconds": self.seconds, "history": tuple(self.history)})
        result = (StreamedResult if problem.is_streamed else Result)(
            task=task,
            status=status,
            n_violated=self.team.sum(count or 0),
            violated=listed,
            ranks=self.team.size,
            settings=self.settings,
            timings=self._timings.table(),
            team=self.team,
            **shared,
            **fields,
        )
        if self._callback_failure is None:
            self.log.outcome(result)
        return result

    def _seconds_to_close(self) -> float:
        """What to keep back from a time limit for streamed passes, since half a pass gives nothing.

        It is zero until the run has made a pass, so that even a short limit gets one step.
        """
        own_passes = self._pass_seconds[self._earlier_passes :]
        return _CLOSING_PASSES * max(own_passes, default=0.0)

    def _describe(self) -> str:
        phase = self._timings.current
        return f"(still working at {self.seconds:.0f} s{f', in {phase}' if phase else ''})"

    @contextmanager
    def _catching_interrupts(self) -> Iterator[None]:
        """The first Ctrl-C asks the run to stop with its best point. A second one raises as usual."""
        ours = threading.current_thread() is threading.main_thread()
        if not ours or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return

        def interrupt(*_: object) -> None:
            self._interrupted = True
            signal.signal(signal.SIGINT, signal.default_int_handler)

        signal.signal(signal.SIGINT, interrupt)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)


@contextmanager
def running(
    problem: Problem, task: str, callback: Callback | None, resume: dict[str, Any] | None, keywords: dict[str, Any]
) -> Iterator[Run]:
    """Check the settings, share out the cores and open the log. Collective."""
    if not isinstance(problem, Problem):
        raise InputError(f"{task} takes a Problem, not a {type(problem).__name__}; build one or use pmaxf.read.")
    team = problem.team
    with team.together():
        settings = Settings.from_keywords(keywords)
    settings = dataclasses.replace(team.broadcast(settings), threads=settings.threads)
    share = core_share(team)  # collective, so it is called even where this rank has been given its threads
    run = Run(team, settings, callback, problem.pass_seconds if isinstance(problem, StreamedProblem) else ())
    run.state = team.broadcast(dict(resume or {}))
    threads = settings.threads or share
    # Someone at a terminal would take a silent wait for a hang, so they are told even without a log.
    notices = Log(team.is_root and (settings.verbose or bool(sys.stderr and sys.stderr.isatty())))
    with (
        use_threads(threads),
        run._catching_interrupts(),
        run.log.kept_alive(run._describe),
        on_compiling(lambda: notices.line("Compiling kernels, which takes some seconds. Later calls reuse them.")),
        np.errstate(all="ignore"),
    ):
        if settings.verbose:
            run.log.opening(problem, task, threads)
        yield run
    team.raise_first(run._callback_failure)


def checked_start(problem: Problem, start: Any) -> np.ndarray | None:
    """The user's start, a vector or a Result, as the same finite vector on all ranks. Collective."""
    with problem.team.together():
        x = None
        if start is not None:
            x = np.array(arrays.as_vector("start", getattr(start, "x", start), 0.0, problem.n, "column"))
            arrays.refuse(~np.isfinite(x), problem.column_label, "start is not finite at {}; give a number.")
    return problem.team.broadcast(x)
