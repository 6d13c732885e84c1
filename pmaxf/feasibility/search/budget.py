"""When a stage ends: by its share of a time limit or, without one, by a `Budget` of work."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from pmaxf.model.run import Run

_PATIENCE = 2.5  # the search may last this many times as long as it took to make its last real gain
_REAL_GAIN = 3e-4


@contextmanager
def time_share(run: Run, share: float, needed_after: float = float("inf")) -> Iterator[None]:
    """Inside, the run stops after `share` of the time that is left, or later if the rest is not `needed_after`."""
    settings = run.settings
    if settings.time_limit is not None and settings.time_limit < float("inf"):
        kept = run.team.max(min((1 - share) * max(settings.time_limit - run.seconds, 0.0), needed_after))
        run.settings = replace(settings, time_limit=settings.time_limit - kept)
    try:
        yield
    finally:
        run.settings = settings


@dataclass
class Budget:
    """Plain numbers, the same on all ranks, which a checkpoint saves."""

    work: float = 0.0
    opening: float | None = None
    """The work that the opening took, once it has ended."""
    last_gain: float = 0.0
    weight_then: float | None = None

    def add(self, work: float, weight: float, ended: bool) -> None:
        self.work += work
        if ended and self.opening is None:
            self.opening = self.work
        if weight < (float("inf") if self.weight_then is None else self.weight_then * (1 - _REAL_GAIN)):
            self.last_gain, self.weight_then = self.work, float(weight)

    def is_spent(self, least: float, most: float) -> bool:
        if self.opening is None or self.work >= most:
            return self.work >= most
        return self.work - self.opening >= max(least, _PATIENCE * (self.last_gain - self.opening))
