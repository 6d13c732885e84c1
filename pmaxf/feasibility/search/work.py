"""The search counts work, not seconds, so that a run can be repeated. A unit is one vectorised multiplication.

Every stage is a generator that yields the work done since it last yielded, which is where it may be stopped.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from typing import TypeVar

import numpy as np

from pmaxf.model.problem import Problem
from pmaxf.parallel.team import Team

T = TypeVar("T")
Work = Iterator[float]
Working = Generator[float, None, T]

CALL = 2e5  # the Python around one compiled call
SLICE = 5e8  # between chances to stop: under a tenth of a second


def pass_work(problem: Problem) -> float:
    """One product with A, and a few operations on its result. Collective on first use."""
    return 3.0 * problem.rows.entries + 40.0 * problem.m + 2 * CALL


def advance(stage: Work, amount: float) -> tuple[float, bool]:
    """Do about `amount` of a stage's work. Returns the work done and whether the stage has ended."""
    done = 0.0
    for work in stage:
        done += work
        if done >= amount:
            return done, False
    return done, True


def in_step(team: Team, stage: Work) -> Work:
    """Run each rank's own stage to its end, yielding the same on all ranks. Collective."""
    while True:
        done, ended = advance(stage, SLICE)
        done, going = team.max(np.array([done, not ended], np.float64))
        yield float(done)
        if not going:
            return


def limited(stage: Work, amount: float) -> Work:
    for work in stage:
        yield work
        if (amount := amount - work) <= 0:
            return


def interleave(stages: Sequence[tuple[Work, float]], weight: Callable[[], float]) -> Work:
    """Run (stage, share of the work) pairs side by side. Those that lately lowered `weight` get larger shares."""
    clocks, merits = np.zeros(len(stages)), np.zeros(len(stages))
    while np.isfinite(clocks[turn := int(clocks.argmin())]):
        (stage, share), before = stages[turn], weight()
        work = next(stage, np.inf)
        clocks[turn] += work / (share * (1 + 3 * merits[turn]))
        if weight() < before:
            merits *= 0.7
            merits[turn] += 0.3
        yield work if work < np.inf else 0.0
