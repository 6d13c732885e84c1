"""How many rows a problem can afford to draw, from its shape alone. `plan` chooses within these counts.

A round costs one pass over all rows and one subproblem, and cuts the flips by about √(5n / rows drawn). The root is the
usual error of n unknowns from a sample, and the 5 is measured. So more rows mean fewer passes but dearer subproblems,
and each count below is where the two balance.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pmaxf.model.problem import Problem
from pmaxf.model.streaming.streamed import SAMPLE_BYTES

# The fewest rows.
_ROWS_PER_COLUMN, _FEWEST_ROWS = 30, 1500  # a round then cuts the flips by at least √(5/30)
_SPARSE_FILL, _MOST_FOR_SPARSE = 0.1, 4  # below this share of nonzeros, up to this many times more rows are drawn
_ROWS_PER_PASS = 0.004  # the share of the rows on which the interior-point method costs about as much as a pass
_LEAST_TALLNESS = 3  # times the fewest rows; with less, iterating on all rows is as quick

# More rows, where they are cheap.
_CHEAP_ROWS = 4000  # up to about this many, an iteration costs mostly its overhead
_FOR_TWO_ROUNDS = 5  # times √(m·n): with this many, two rounds leave few enough flips for a band
_ROWS_PER_SQUARED_COLUMN = 0.05  # a smoothed step spends as long on this many rows, times n², as on its n × n matrix
_MOST_SHARE, _MOST_STREAMED_SHARE = 1 / 40, 1 / 10  # of all rows: no more are drawn just because they are cheap
_MOST_WIDE_SHARE = 1 / 3
_BUDGET_BYTES = 0.9 * SAMPLE_BYTES  # a streamed first draw must be found within the sample that is kept in memory

# The most rows.
_USELESS_SHARE = 1 / 2  # of all rows: a larger draw does not pay
_MOST_STREAMED_GROWTH = 5  # times the sample that is kept in memory, or the fewest rows

# Hard rows.
_HARD_PER_COLUMN = 4
_CHEAP_HARD_ROWS = 200, 600  # the range of a batch that costs less than the round it may save
_HARD_SHARE, _STREAMED_HARD_SHARE = 1 / 20, 1 / 4  # of the soft rows' budget; hard rows stay, and so add up
_FIRST_HARD_PER_COLUMN, _FIRST_HARD_BATCHES = 12, 2  # a smaller first sample is often unbounded


class DrawCounts(NamedTuple):
    for_iterating: float
    """The budget of soft rows, if the interior-point method solves the subproblems."""
    for_smoothing: float
    """The same if `huber` does, which can afford more."""
    hard_batch: float
    """How many hard rows a round may add."""
    first_hard: float
    most: float
    """A larger draw does not pay, or does not fit."""

    @staticmethod
    def of(problem: Problem) -> DrawCounts:
        m, n, fewest = problem.m, problem.n, _fewest_rows(problem)
        for_two_rounds, most = _FOR_TWO_ROUNDS * np.sqrt(m * n), _USELESS_SHARE * m
        if problem.is_streamed:  # a pass is dear, so draw what memory allows
            affordable = min(for_two_rounds, _BUDGET_BYTES / problem.row_bytes, _MOST_STREAMED_SHARE * m)
            for_iterating = for_smoothing = max(fewest, affordable)
            most = min(most, _MOST_STREAMED_GROWTH * max(SAMPLE_BYTES / problem.row_bytes, fewest))
        else:
            for_iterating = max(fewest, _ROWS_PER_PASS * m, min(_CHEAP_ROWS, _MOST_SHARE * m))
            for_many_columns = min(_ROWS_PER_SQUARED_COLUMN * n**2, _MOST_WIDE_SHARE * m)
            for_smoothing = max(fewest, min(for_two_rounds, _MOST_SHARE * m), for_many_columns)
        hard_batch = max(
            _HARD_PER_COLUMN * n,
            np.clip(_MOST_SHARE * m, *_CHEAP_HARD_ROWS),
            for_iterating * (_STREAMED_HARD_SHARE if problem.is_streamed else _HARD_SHARE),
        )
        first_hard = max(_FIRST_HARD_BATCHES * hard_batch, _FIRST_HARD_PER_COLUMN * n)
        return DrawCounts(for_iterating, for_smoothing, hard_batch, first_hard, most)


def pays(problem: Problem) -> bool:
    """Whether there are enough rows for the working set to be quicker than iterating on them all."""
    return problem.m >= _LEAST_TALLNESS * _fewest_rows(problem)


def _fewest_rows(problem: Problem) -> float:
    """Very sparse rows cost little beside the n × n factorisation, so more of them are drawn."""
    fill = max(problem.entries, 1) / max(problem.m, 1) / problem.n
    for_sparsity = np.clip(np.sqrt(_SPARSE_FILL / fill), 1, _MOST_FOR_SPARSE)
    return max(_ROWS_PER_COLUMN * problem.n * for_sparsity, _FEWEST_ROWS)
