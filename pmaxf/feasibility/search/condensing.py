"""Draw a *condensed problem*: a weighted sample of the rows, on which MaxF can be searched in place of them all.

It holds all the rows nearest to a point and ever fewer of the farther ones. Each weighs as much as the rows that it
stands for, as in the Horvitz-Thompson estimator. So its violated weight estimates that of all rows anywhere, and
follows it exactly for small moves. `condensed` has the search that uses it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pmaxf.feasibility.counting import Count, Counter, count_violated
from pmaxf.feasibility.search.nearness import nearness
from pmaxf.model.checks.violation import violated_rows
from pmaxf.model.problem import Problem
from pmaxf.model.units import natural_units
from pmaxf.rows import sampling

# A condensed problem has about ENTRIES entries. It grows towards ROWS_PER_COLUMN rows for each column as far as
# _MOST_ENTRIES allows, which keeps a rank within a gigabyte, and to _LEAST_ROWS_PER_COLUMN in any case.
ENTRIES = 8e6
ROWS_PER_COLUMN = 2000
_MOST_ENTRIES = 1.8e7
_LEAST_ROWS_PER_COLUMN = 30
_ROW_ENTRIES = 12  # the vectors of one row cost about as much as this many entries
_PILOT_ROWS = 50_000
_VIOLATED_SHARE = 0.25  # of a condensed problem: the most that goes to taking all the violated rows
_RARE_SHARE = 0.1  # and the most that goes to taking all the rows of rare columns
_TOUCHING_SCORE = 1e9  # in an even draw, beside the 1 of other rows
_CERTAIN = 1e12  # a rate of drawing that takes every row


def condensed_rows(problem: Problem) -> float:
    """How many soft rows a condensed problem has."""
    row_entries = max(problem.entries / max(problem.m, 1), 1.0)
    wanted = min(ROWS_PER_COLUMN * problem.n, _MOST_ENTRIES / row_entries)
    return max(ENTRIES / (row_entries + _ROW_ENTRIES), wanted, _LEAST_ROWS_PER_COLUMN * problem.n)


class Condensed(NamedTuple):
    """The rows that were drawn around `x` with this `power`, as two problems that share A."""

    x: np.ndarray
    power: float
    recount: Count
    """Of x, on all rows."""
    weighted: Problem
    """With the weights of the rows that they stand for."""
    plain: Problem
    """With their own weights. A lower bound for these holds for all rows."""


class Condenser:
    """Draws condensed problems from one that has explicit weights. Collective."""

    def __init__(self, problem: Problem, tolerance: float) -> None:
        self._problem, self._tolerance = problem, tolerance
        self._units = natural_units(problem)
        self.pilot = problem.sample(_PILOT_ROWS)[0]
        """An even sample, from which the rates of each draw are set before its pass."""
        weight = self.pilot.weights(1.0)
        total, count = problem.team.sum(np.array([weight.sum(where=weight < np.inf), np.sum(weight < np.inf)]))
        self._mean_weight = total / count if total > 0 else 1.0
        """Scores are float32, and so need weights near one."""

    def draw(
        self, x: np.ndarray, power: float, size: float, seed: int, rejected: Sequence[np.ndarray] = ()
    ) -> Condensed:
        """About `size` soft rows and up to as many hard ones, and the exact count of x, in one pass.

        A row's chance falls as its distance from x to this `power`. Some rows count as touching x, and so are drawn
        first: violated hard rows, all violated rows if they are few, the rows of rare columns, and those that hold at x
        but not at one of the `rejected` points.
        """
        problem, pilot, tolerance = self._problem, self.pilot, self._tolerance
        size_in_pilot = size * pilot.m / max(problem.m, 1)
        are_few_violated = count_violated(pilot, x, tolerance).rows < _VIOLATED_SHARE * size_in_pilot
        # A draw would miss the few rows of a rare column, and the search would then have no reason to move it.
        nonzeros = problem.totals.column_counts
        is_rare = (nonzeros > 0) & (nonzeros <= _RARE_SHARE * size / problem.n)

        def scores_and_violated(block: Problem, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            activity, is_hard = block.rows.dot(x), np.isinf(block.weights(1.0))
            violated = violated_rows(block, x, tolerance, activity)
            touching = violated.copy() if are_few_violated else violated & is_hard
            if is_rare.any():
                touching |= block.rows.dot(is_rare.astype(float), absolute=True) > 0
            for point in rejected:
                touching |= violated_rows(block, point, tolerance) & ~violated
            scores = nearness(block, activity, unit, touching, power)
            if power == 0:  # which would score all rows alike
                scores[touching] = _TOUCHING_SCORE
            np.multiply(scores, block.weights(1.0) / self._mean_weight, out=scores, where=~is_hard, casting="same_kind")
            return scores, violated

        scores, _ = scores_and_violated(pilot, self._units.of_any_rows(pilot))
        is_hard = np.isinf(pilot.weights(1.0))
        soft_rate = min(sampling.rate_for(problem.team, scores[~is_hard], size_in_pilot), _CERTAIN)
        hard_rate = min(sampling.rate_for(problem.team, scores[is_hard], size_in_pilot), _CERTAIN)
        counter, chances = Counter(), [np.empty(0)]

        def choose(block: Problem) -> np.ndarray:
            scores, violated = scores_and_violated(block, self._units.on(block))
            counter.add(block, violated)
            scores[np.isinf(block.weights(1.0))] *= hard_rate / soft_rate  # so that one rate serves both kinds
            positions, chance = sampling.draw(block.first_row, scores, soft_rate, seed)
            chances.append(chance)
            return positions

        plain = problem.copy_rows(choose)[0]
        weighted = plain.replace(weight=plain.weights(1.0) / np.concatenate(chances))
        return Condensed(x, power, counter.total(problem), weighted, plain)
