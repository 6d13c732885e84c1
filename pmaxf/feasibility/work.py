"""Counted work, which the search uses instead of the clock so that a run can be repeated.

The unit is the time of one vectorised multiplication. A long computation is written as a generator, of type `Work`,
that yields the work done since it last yielded. Each yield is a point at which it may be paused or dropped. A negative
amount is no work: it asks `interleave` to let the others run for that long.

Every constant named `..._WORK` or `..._CALLS`, here and in the moves, is a roughly measured cost. Such constants decide
how time is shared and when the search ends, never whether an answer is valid.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import count
from typing import NamedTuple, TypeVar

import numpy as np

from pmaxf.ipm.newton.augmented import factor_flops
from pmaxf.model.problem import Problem
from pmaxf.model.run import Run
from pmaxf.parallel.team import Team
from pmaxf.rows.scaled import ScaledRows

T = TypeVar("T")
Work = Iterator[float]
Working = Generator[float, None, T]
"""Work that also returns a value."""

SECOND = 8e9  # roughly, on one core
CALL = 2e5  # the Python around one compiled call
SLICE = 5e8  # the most between two chances to stop: under a tenth of a second
RECORD_SECONDS = 2.0  # the longest that long work goes without a record, which is what a checkpoint saves
_RESUMING_WORK = 1e4  # of a generator that has nothing to do

# A pass over the rows.
_ENTRY_WORK = 4.0  # reading an entry from memory, and multiplying by it
_ROW_WORK = 50.0  # the NumPy operations on one activity

# An iteration of the interior-point method.
_ITERATION_PASSES = 25
_ITERATION_COLUMN_WORK = 1500.0
_CHOLESKY_WORK = 1 / 15  # times n³
_GRAM_WORK = 1 / 5  # for each pair of entries in a row
_SPARSE_FLOP_WORK = 2.5
_SET_UP_ITERATIONS = 5  # what a solve costs besides its iterations
# The cost of a sparse factorisation is worked out only where it may be the cheaper one, and ordering it is quick.
_LEAST_SPARSE_COLUMNS = 100
_MOST_SPARSE_FILL = 1 / 4
_MOST_SPARSE_ENTRIES = 3e6


class Shared(NamedTuple):
    """Work that runs side by side with other work, and its relative share of the total."""

    work: Work
    share: float


def pass_work(problem: Problem) -> float:
    """One product with A, and a few operations on its result. Collective on first use."""
    return _ENTRY_WORK * problem.entries + _ROW_WORK * problem.m + 2 * CALL


def iteration_work(problem: Problem) -> float:
    """About one iteration of the interior-point method. Collective."""
    rows, m, n = problem.rows, problem.m, problem.n
    factor_work = _CHOLESKY_WORK * n**3 + _GRAM_WORK * rows.entries**2 / max(m, 1)
    if n > _LEAST_SPARSE_COLUMNS and rows.entries < min(_MOST_SPARSE_ENTRIES, _MOST_SPARSE_FILL * m * n):
        unscaled = ScaledRows(rows, np.ones(len(rows)), np.ones(n))
        factor_work = min(factor_work, _SPARSE_FLOP_WORK * factor_flops(unscaled))
    return _ITERATION_PASSES * pass_work(problem) + _ITERATION_COLUMN_WORK * n + factor_work


def metered(problem: Problem, run: Run, solve: Callable[[], T]) -> tuple[T, float]:
    """The value of a quiet call to the interior-point method, and its work. Collective."""
    before = run.calls("factor")
    with run.quietly():
        value = solve()
    iterations = problem.team.max(run.calls("factor") - before)
    return value, (_SET_UP_ITERATIONS + iterations) * iteration_work(problem)


def advance(work: Work, amount: float) -> tuple[float, bool]:
    """Do about `amount` of the work. Returns how much was done, and whether the work has ended.

    Every step counts for something, so that a generator that only idles still returns here.
    """
    done = 0.0
    for step in work:
        done += max(step, _RESUMING_WORK)
        if done >= amount:
            return done, False
    return done, True


def in_step(team: Team, work: Work) -> Work:
    """Do each rank's own work to its end, yielding the same amounts on all ranks. Collective."""
    while True:
        done, has_ended = advance(work, SLICE)
        most_done, is_any_going = team.max(np.array([done, not has_ended], np.float64))
        yield float(most_done)
        if not is_any_going:
            return


def limited(work: Work, amount: float) -> Work:
    """The work, cut off after about `amount`."""
    for step in work:
        yield step
        amount -= max(step, _RESUMING_WORK)
        if amount <= 0:
            return


def totalled(work: Working[T]) -> Working[tuple[T, float]]:
    """The same work, returning its value and its total amount."""
    total = 0.0
    while True:
        try:
            step = next(work)
        except StopIteration as end:
            return end.value, total
        total += max(step, 0.0)
        yield step


def repeated(move: Callable[[int], Work]) -> Work:
    """Make `move(attempt)` for attempt 0, 1, 2 and so on. It can be stopped even if the moves find nothing to do."""
    for attempt in count():
        yield from move(attempt)
        yield CALL


def interleave(parts: Sequence[Shared]) -> Work:
    """Run the parts side by side until all have ended, each with its share of the work.

    This is stride scheduling: each part has a clock that advances by its work over its share, and the one with the
    earliest clock runs next. A negative amount advances the clock without any work.
    """
    clocks = np.zeros(len(parts))
    while np.isfinite(clocks).any():
        turn = int(clocks.argmin())
        step = next(parts[turn].work, np.inf)
        clocks[turn] += abs(step) / parts[turn].share
        yield step if 0 < step < np.inf else 0.0
