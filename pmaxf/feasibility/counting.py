"""The violated weight of a point, in one pass over rows that may be streamed, and how two such weights compare."""

from typing import NamedTuple

import numpy as np

from pmaxf.model.checks.violation import violated_rows
from pmaxf.model.problem import Problem

SAME_WEIGHT = 1e-12
"""Two sums of weights that differ by this fraction differ only by rounding."""


def is_at_most(weight: float, other: float) -> bool:
    """Whether one sum of weights is no larger than another, but for rounding."""
    return bool(weight <= other * (1 + SAME_WEIGHT))


class Count(NamedTuple):
    weight: float
    """Infinite if a hard row is violated."""
    rows: int
    own_rows: int
    """Those of this rank."""


class Counter:
    """Adds up the violated rows of this rank's blocks."""

    def __init__(self) -> None:
        self._weight, self._rows = 0.0, 0

    def add(self, block: Problem, violated: np.ndarray) -> None:
        self._weight += float(block.weights(1.0)[violated].sum())
        self._rows += int(np.count_nonzero(violated))

    def total(self, problem: Problem) -> Count:
        """Collective."""
        weight, rows = problem.team.sum(np.array([self._weight, self._rows]))
        return Count(float(weight), int(rows), self._rows)


def count_violated(problem: Problem, x: np.ndarray, tolerance: float) -> Count:
    """Collective."""
    return count_each(problem, [x], tolerance)[0]


def count_each(problem: Problem, points: list[np.ndarray], tolerance: float) -> list[Count]:
    """The counts of several points, in one pass. Collective."""
    counters = [Counter() for _ in points]
    for block in problem.blocks():
        for x, counter in zip(points, counters, strict=True):
            counter.add(block, violated_rows(block, x, tolerance))
    return [counter.total(problem) for counter in counters]
