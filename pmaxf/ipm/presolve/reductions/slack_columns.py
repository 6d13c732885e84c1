"""Slack columns: a column that appears in one hard row only becomes that row's limits and weight.

For example, r + s ≥ 1 with s ≥ 0 at a cost of w is the row r ≥ 1 with a weight of w. `pieces` has the general rule.
"""

import numpy as np

from pmaxf.ipm.presolve.reductions.entries import Entries, entries_in
from pmaxf.ipm.presolve.reductions.pieces import Kinked, Pieces
from pmaxf.ipm.presolve.reductions.step import (
    NEAR,
    Reduction,
    over_columns,
    rounding_of,
    with_cost_of_rows,
    without_columns,
)
from pmaxf.model.problem import ROW_DEFAULTS, Problem


def slack_columns(problem: Problem) -> Reduction | None:
    """Collective."""
    is_single = (problem.rows.totals.column_counts == 1) & (problem.q == 0) & (problem.lower < problem.upper)
    if not is_single.any():
        return None
    found = entries_in(problem.rows, is_single)
    found = found.where(np.isinf(problem.weights(np.inf))[found.row])
    row, starts, pieces = _by_row(problem, found)
    if not pieces.is_usable.all():
        found = found.where(np.repeat(pieces.is_usable, np.diff(starts)))
        row, starts, pieces = _by_row(problem, found)
    return _SlackColumns(problem, row, found.column, pieces) if problem.team.any(len(row)) else None


def _by_row(problem: Problem, found: Entries) -> tuple[np.ndarray, np.ndarray, Pieces]:
    """The rows that have slack columns, where each one's entries start, and those entries as pieces."""
    starts = np.append(np.flatnonzero(np.diff(found.row, prepend=-1)), len(found.row))
    row, column = found.row[starts[:-1]], found.column
    bounds, limits = (problem.lower[column], problem.upper[column]), (problem.b[row], problem.b_upper[row])
    return row, starts, Pieces(starts, found.value, problem.c[column], bounds, limits)


class Rewritten:
    """A problem in which the rows at `row` give way to their kinked rows, and those at `dropped` to none."""

    def __init__(self, problem: Problem, row: np.ndarray, kinked: Kinked, dropped: np.ndarray | None = None) -> None:
        self._count = count = len(problem.rows)
        copies = np.ones(count, np.int64)  # how often each old row appears among the new ones
        copies[row] = np.bincount(kinked.group, minlength=len(row))
        if dropped is not None:
            copies[dropped] = 0
        is_replaced, shift = np.zeros(count, bool), np.zeros(count)
        is_replaced[row] = True
        shift[row] = kinked.shift
        self._source = np.repeat(np.arange(count), copies)  # for each new row, the old one
        self._is_new = is_replaced[self._source]

        reduced = with_cost_of_rows(problem, shift, kinked.constant)
        if problem.team.any((copies != 1).any()):
            reduced = reduced.subset(self._source)
        vectors = {name: np.array(getattr(reduced, name)) for name in ROW_DEFAULTS}
        for name, values in vectors.items():
            values[self._is_new] = getattr(kinked, name)
        self.problem = reduced.replace(**vectors)

    def duals(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The duals of the rows that stayed, at their old places, and those of the kinked rows."""
        stayed = np.zeros(self._count)
        stayed[self._source[~self._is_new]] = y[~self._is_new]
        return stayed, y[self._is_new]


class _SlackColumns(Reduction):
    def __init__(self, problem: Problem, row: np.ndarray, column: np.ndarray, pieces: Pieces) -> None:
        self.stated, self._row, self._column, self._pieces = problem, row, column, pieces
        self._rewritten = Rewritten(problem, row, pieces.rows)
        self._is_slack = self._shared(np.ones(len(column))) > 0
        self.reduced = without_columns(self._rewritten.problem, self._is_slack)

    def primal(self, x: np.ndarray, scale: float) -> np.ndarray:
        rows, kinked = self.stated.rows.view(self._row), self._pieces.rows
        rest = rows.dot(x)
        # Rounding can decide whether a slack is at its bound only in the rows that are near a kink.
        activity = rest[kinked.group]
        low, high = (kinked.b, kinked.b_upper) if scale else (0.0, 0.0)
        distance = np.minimum(np.abs(activity - low), np.abs(activity - high))
        noise = rounding_of(rows, x, kinked.group[distance <= NEAR * np.abs(rest).max(initial=0.0)])
        return x + self._shared(self._pieces.values(rest, noise, scale))

    def dual(self, y: np.ndarray, z: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
        y, kinked = self._rewritten.duals(y)
        y[self._row], reduced_costs = self._pieces.duals(kinked, scale)
        return y, np.where(self._is_slack, self._shared(reduced_costs), z)

    def _shared(self, values: np.ndarray) -> np.ndarray:
        return over_columns(self.stated, self._column, values)
