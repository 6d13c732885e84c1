"""The signals with which a scheduler asks a job to finish."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGTERM, signal.SIGUSR1)


@contextmanager
def catching_stop_signals() -> Iterator[list[int]]:
    """Collect SIGTERM and SIGUSR1 in a list instead of dying of them. Only the main thread can."""
    received: list[int] = []
    ours = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    earlier = {number: signal.signal(number, lambda number, _: received.append(number)) for number in ours}
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)  # None: set by MPI, not by Python
