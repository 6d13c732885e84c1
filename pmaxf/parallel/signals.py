"""The signals with which a scheduler asks a job to finish.

A run looks for one between its steps, and closes with a full result. A pass over streamed rows can outlast the
scheduler's patience, so it is abandoned once the signal has waited a few seconds.
"""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

STOP_SIGNALS = (signal.SIGTERM, signal.SIGUSR1)
SECONDS_TO_CLOSE = 3.0  # well within the 30 s that SLURM leaves by default between SIGTERM and SIGKILL

_arrivals: ContextVar[list[float] | None] = ContextVar("arrivals", default=None)
"""When each stop signal came, or None outside `catching_stop_signals`."""


class StopOverdueError(Exception):
    """A stop signal has waited `SECONDS_TO_CLOSE`. Whoever catches the signals must catch this too."""


def stop_requested() -> bool:
    """Whether a stop signal has come inside `catching_stop_signals`."""
    return bool(_arrivals.get())


def raise_if_stop_is_overdue() -> None:
    arrivals = _arrivals.get()
    if arrivals and time.monotonic() - arrivals[0] >= SECONDS_TO_CLOSE:
        raise StopOverdueError


@contextmanager
def catching_stop_signals() -> Iterator[None]:
    """Note SIGTERM and SIGUSR1 instead of dying of them. Only the main thread can. It may be nested."""
    if _arrivals.get() is not None or threading.current_thread() is not threading.main_thread():
        yield
        return
    arrivals: list[float] = []
    token = _arrivals.set(arrivals)
    earlier = {number: signal.signal(number, lambda *_: arrivals.append(time.monotonic())) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        _arrivals.reset(token)
        for number, handler in earlier.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)  # None: set by MPI, not by Python
