"""Wait for what another process does, however slow the machine."""

import time


def until(condition, patience=240, explain=str):
    """The first true value of `condition()`."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < patience, f"still waiting after {patience} s\n{explain()}"
        time.sleep(min(0.02 + waited / 20, 0.5))
    return value
