"""The signals with which a scheduler asks a job to finish."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

STOP_SIGNALS = (signal.SIGTERM, signal.SIGUSR1)

_received: ContextVar[list[int] | None] = ContextVar("received", default=None)


def stop_requested() -> bool:
    """Whether a stop signal has come inside `catching_stop_signals`."""
    return bool(_received.get())


@contextmanager
def catching_stop_signals() -> Iterator[None]:
    """Note SIGTERM and SIGUSR1 instead of dying of them. Only the main thread can. It may be nested."""
    if _received.get() is not None or threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []
    token = _received.set(received)
    earlier = {number: signal.signal(number, lambda number, _: received.append(number)) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        _received.reset(token)
        for number, handler in earlier.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)  # None: set by MPI, not by Python
