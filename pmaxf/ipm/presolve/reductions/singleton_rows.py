"""Singleton rows: a hard row with only one column that is not fixed becomes a bound on that column.

Rows that say nothing leave too: those with no such column, no limit or no weight.
"""

import numpy as np

from pmaxf.ipm.presolve.reductions.entries import Entries
from pmaxf.ipm.presolve.reductions.step import CONTRADICTION, Reduction, is_first_of_column
from pmaxf.model.problem import Problem

_SAME = 1e-13  # bounds this near each other, for their size, fix the variable


def singleton_rows(problem: Problem) -> "SingletonRows | None":
    """Collective."""
    rows, weight, is_fixed = problem.rows, problem.weights(np.inf), problem.lower >= problem.upper
    matters = (weight > 0) & (np.isfinite(problem.b) | np.isfinite(problem.b_upper))
    short = np.flatnonzero(matters & np.isinf(weight))
    if rows.is_sparse:  # the lengths rule most rows out without a pass
        lengths = np.diff(rows.matrix.indptr)[short if rows.index is None else rows.index[short]]
        short = short[lengths <= 1 + np.count_nonzero(is_fixed)]
    short = short[rows.view(short).pattern_dot(~is_fixed) <= 1]
    if not problem.team.any(len(short) or not matters.all()):
        return None
    step = SingletonRows(problem, short, matters)
    return step if step.reduced.m < problem.m else None


class SingletonRows(Reduction):
    """The rows at `short` have at most one column that is not fixed. Of the others, those that `matter` stay."""

    def __init__(self, problem: Problem, short: np.ndarray, matters: np.ndarray) -> None:
        self.stated, self.is_kept = problem, matters.copy()
        rows, can_move = problem.rows.view(short), problem.lower < problem.upper
        # With one such column in a row, a product finds its number, and another its entry.
        found = Entries(short, rows.pattern_dot(can_move * np.arange(problem.n)).astype(np.int64), rows.dot(can_move))
        fixed_x = np.where(can_move, 0.0, problem.lower)
        limits = np.array([problem.b[short], problem.b_upper[short]]) - rows.dot(fixed_x)
        fixed_terms = rows.dot(np.abs(fixed_x), absolute=True)

        is_empty = found.value == 0
        self.is_kept[short] = is_empty & (np.maximum(limits[0], -limits[1]) > CONTRADICTION * fixed_terms)
        row, column, entry = found = found.where(~is_empty)
        implied = limits[:, ~is_empty] / entry
        low, high = np.minimum(*implied), np.maximum(*implied)

        lower, self._gave_lower = self._tightest(1, problem.lower, low, found)
        upper, self._gave_upper = self._tightest(-1, problem.upper, high, found)
        # Bounds that cross, or nearly meet, fix the variable. Any row that this value plainly misses stays.
        lower = np.minimum(lower, problem.upper)
        upper = np.where(np.isfinite(lower) & (upper - lower <= _SAME * np.abs(lower)), lower, upper)
        missed = np.maximum(low - upper[column], lower[column] - high)
        self.is_kept[row] = missed > CONTRADICTION * (np.abs(lower[column]) + fixed_terms[~is_empty] / np.abs(entry))

        self.reduced = problem.replace(lower=lower, upper=upper)
        if not problem.team.all(self.is_kept.all()):
            self.reduced = self.reduced.subset(self.is_kept)

    def dual(self, y: np.ndarray, z: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
        """The dual of a bound moves to the row that gave the bound."""
        problem = self.stated
        all_y, is_moved = np.zeros(len(self.is_kept)), np.zeros(problem.n, np.uint8)
        for sign, (row, column, entry) in ((1, self._gave_lower), (-1, self._gave_upper)):
            is_active = sign * z[column] > 0
            all_y[row[is_active]] = (z[column] / entry)[is_active]
            is_moved[column[is_active]] = 1
        z = np.where(problem.team.max(is_moved) > 0, 0.0, z - problem.rows.combine(all_y))
        all_y[self.is_kept] += y
        return all_y, z

    def _tightest(
        self, sign: int, given: np.ndarray, implied: np.ndarray, found: Entries
    ) -> tuple[np.ndarray, Entries]:
        """The best lower (`sign` 1) or upper (−1) bounds, and for each that a row improves, one such row."""
        tightest = sign * given
        np.maximum.at(tightest, found.column, sign * implied)
        tightest = self.stated.team.max(tightest)
        gives = (sign * implied == tightest[found.column]) & (sign * implied > sign * given[found.column])
        return sign * tightest, found.where(is_first_of_column(self.stated, found.row, found.column, gives))
