"""When the search ends: by its share of a time limit or, without one, when its `SearchEffort` has stopped paying."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from pmaxf.feasibility.work import SECOND
from pmaxf.model.result import Status
from pmaxf.model.run import Run

WORTH = 1000 * SECOND
"""The work that all of the violated weight is worth. So a second's work pays if it gains a thousandth of that."""
_LEAST_RETURN = 0.3  # a gain is *real* if, at that price, it pays for this part of all the work so far
_PATIENCE = 2.5  # the search may last this many times as long as it took to make its last real gain


def mention_if_cut_short(run: Run, stage: str) -> None:
    """The status is `feasible` however little of the work was done, so the log has to tell. Collective."""
    if run.should_stop() == Status.TIME_LIMIT:
        run.mention(f"The time limit cut {stage} short. A longer limit, or none, may give a far better answer.")


def has_time_limit(run: Run) -> bool:
    return run.settings.time_limit not in (None, np.inf)


@contextmanager
def time_share(run: Run, share: float, needed_after: float = np.inf) -> Iterator[None]:
    """Inside, the run stops after `share` of the time that is left, but keeps back at most `needed_after` seconds."""
    settings = run.settings
    if settings.time_limit is not None and has_time_limit(run):
        left = max(settings.time_limit - run.seconds, 0.0)
        kept_back = run.team.max(min((1 - share) * left, needed_after))
        run.settings = replace(settings, time_limit=settings.time_limit - kept_back)
    try:
        yield
    finally:
        run.settings = settings


@dataclass
class SearchEffort:
    """The work done and what it has gained: plain numbers, the same on all ranks.

    Checkpoints store these fields by name.
    """

    work: float = 0.0
    opening: float | None = None
    """The work that the opening took, once it has ended."""
    last_gain: float = 0.0
    """The work at the last real gain."""
    weight_then: float | None = None
    """The violated weight after that gain."""

    def add(self, work: float, weight: float, ends_opening: bool) -> None:
        """Count more work, after which the best point violates `weight`."""
        self.work += work
        if ends_opening and self.opening is None:
            self.opening = self.work
        before = np.inf if self.weight_then is None else self.weight_then
        if weight * (1 + _LEAST_RETURN * self.work / WORTH) < before:
            self.last_gain = self.work
            self.weight_then = float(weight)

    def is_spent(self, least: float, most: float) -> bool:
        """`most` limits all the work. `least`, like the patience, is counted from the end of the opening."""
        if self.work >= most:
            return True
        if self.opening is None:
            return False
        return self.work - self.opening >= max(least, _PATIENCE * (self.last_gain - self.opening))
