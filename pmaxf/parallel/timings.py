"""Where a run's time and messages go, phase by phase, for the table at the end of its log."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from pmaxf.parallel.team import Team

_METERS = ("seconds", "collectives", "bytes", "mpi_seconds")
_OUTSIDE_ANY_PHASE = "other"


class Timings:
    """Phases may be nested, and each is charged only for what is spent outside those within it."""

    def __init__(self, team: Team) -> None:
        self._team = team
        self._open: list[str] = []
        self._calls: Counter[str] = Counter()
        self._spent: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(_METERS)))
        self._last_reading = self._read_meters()

    @property
    def current(self) -> str | None:
        """The innermost open phase. Another thread may ask."""
        return next(iter(self._open[-1:]), None)

    def calls(self, phase: str) -> int:
        return self._calls[phase]

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        self._charge()
        self._open.append(name)
        self._calls[name] += 1
        try:
            yield
        finally:
            self._charge()
            self._open.pop()

    def table(self) -> dict[str, dict[str, float]]:
        """For each of the root's phases, the most that any rank has spent. Collective.

        The `imbalance` is the busiest rank's time outside MPI, over the mean of all ranks.
        """
        self._charge()
        team = self._team
        names = team.broadcast(list(self._spent))
        spent = np.array([self._spent[name] for name in names])
        busy = spent[:, _METERS.index("seconds")] - spent[:, _METERS.index("mpi_seconds")]
        most = team.max(np.column_stack([[self._calls[name] for name in names], spent]))
        imbalance = team.max(busy) / np.maximum(team.sum(busy) / team.size, 1e-12)
        lines = np.column_stack([most, imbalance]).tolist()
        headings = ("calls", *_METERS, "imbalance")
        return {name: dict(zip(headings, line, strict=True)) for name, line in zip(names, lines, strict=True)}

    def _read_meters(self) -> np.ndarray:
        traffic = self._team.traffic
        return np.array([time.perf_counter(), traffic.calls, traffic.bytes, traffic.seconds])

    def _charge(self) -> None:
        reading = self._read_meters()
        self._spent[self.current or _OUTSIDE_ANY_PHASE] += reading - self._last_reading
        self._last_reading = reading
