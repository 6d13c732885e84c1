"""A free column that one row defines is replaced by that row's expression for it, wherever else it appears.

A hard row can define a column in two ways. It is an equality, as in e = r for a residual that has a name. Or it is the
only row that stops the column from moving in a direction that costs nothing, so that some optimum has it tight. That
is so of t ≤ u, where t ≥ |r| is a modelling layer's own variable.
"""

import numpy as np
import scipy.sparse as sp

from pmaxf.ipm.presolve.reductions.entries import Entries, entries_in
from pmaxf.ipm.presolve.reductions.step import (
    Reduction,
    is_first_of_column,
    over_columns,
    with_cost_of_rows,
    without_columns,
)
from pmaxf.model.problem import Problem

_MOST_ENTRIES = 3  # of the column: then the copies of its row at most double the matrix
_LEAST_SHARE = 0.1  # of the columns must go, to pay for a new matrix


def defined_columns(problem: Problem) -> Reduction | None:
    """Collective."""
    team, n, counts = problem.team, problem.n, problem.totals.column_counts
    is_free = np.isinf(problem.lower) & np.isinf(problem.upper) & (problem.q == 0)
    is_candidate = is_free & (counts >= 2) & (counts <= _MOST_ENTRIES)
    if np.count_nonzero(is_candidate) < _LEAST_SHARE * n:
        return None
    row, column, _ = found = entries_in(problem.rows, is_candidate)
    limit = _defining_limits(problem, found)
    can_define = np.isfinite(limit) & np.isinf(problem.weights(np.inf)[row])

    # No definition may use a column that could itself be replaced, so that one substitution is enough.
    is_definable = team.sum(np.bincount(column[can_define], minlength=n)) > 0
    can_define &= np.bincount(row[is_definable[column]], minlength=len(problem.rows))[row] == 1
    defines = is_first_of_column(problem, row, column, can_define)
    if team.sum(int(defines.sum())) < _LEAST_SHARE * n:
        return None
    return _Substitution(problem, found.where(defines), limit[defines])


def _defining_limits(problem: Problem, found: Entries) -> np.ndarray:
    """For each entry, the limit at which its row may be held tight to define its column; NaN if there is none."""
    row, column, entry = found
    b, b_upper = problem.b[row], problem.b_upper[row]
    limit = np.where(b == b_upper, b, np.nan)
    for direction in (1, -1):
        ahead = np.where(direction * entry > 0, b_upper, b)  # the limit that the column's move runs into
        stops = problem.team.sum(np.bincount(column[np.isfinite(ahead)], minlength=problem.n))
        may_move_to_stop = (stops == 1) & (direction * problem.c <= 0)
        limit = np.where(may_move_to_stop[column] & np.isfinite(ahead), ahead, limit)
    return limit


class _Substitution(Reduction):
    """For each of the `defining` entries, its row is held at its `limit`, and is solved for its column."""

    def __init__(self, problem: Problem, defining: Entries, limit: np.ndarray) -> None:
        self.stated, self._limit = problem, limit
        self._row, self._column, self._entry = row, column, entry = defining
        self._is_removed = self._shared(np.ones(len(row))) > 0
        self._is_kept = np.ones(len(problem.rows), bool)
        self._is_kept[row] = False

        # Subtracting a multiple of its definition from the objective leaves each column without a cost.
        shift = np.zeros(len(problem.rows))
        shift[row] = problem.c[column] / entry
        others = with_cost_of_rows(problem, shift, float(shift[row] @ limit)).subset(self._is_kept)

        # The same is done to each other row that uses the column.
        used, definitions = self._definitions_for(others)
        A = others.A
        multiples = A[:, used] @ sp.diags_array(1 / self._shared(entry)[used])
        moved = multiples @ self._shared(limit)[used]
        A = A - (multiples @ definitions).sorted_indices()
        rows = {"A": A, "b": others.b - moved, "b_upper": others.b_upper - moved, "weight": others.weight}
        self.reduced = without_columns(others.with_row_data([rows]), self._is_removed)

    def _definitions_for(self, others: Problem) -> tuple[np.ndarray, sp.csr_array]:
        """The removed columns that this rank's other rows use, and their defining rows from whichever rank has them."""
        team, column, own = others.team, self._column, self.stated.rows.view(self._row).stored()
        is_used_by_rank = team.allgather(others.rows.own_totals.column_counts > 0)
        parcels = team.exchange([(column[is_used[column]], own[is_used[column]]) for is_used in is_used_by_rank])
        return np.concatenate([columns for columns, _ in parcels]), sp.vstack([rows for _, rows in parcels], "csr")

    def primal(self, x: np.ndarray, scale: float) -> np.ndarray:
        return x + self._shared((scale * self._limit - self.stated.rows.view(self._row).dot(x)) / self._entry)

    def dual(self, y: np.ndarray, z: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
        """Each defining row gets the dual that leaves its column no reduced cost."""
        problem, all_y = self.stated, np.zeros(len(self._is_kept))
        all_y[self._is_kept] = y
        all_y[self._row] = (scale * problem.c - problem.rows.combine(all_y))[self._column] / self._entry
        return all_y, np.where(self._is_removed, 0.0, z)

    def _shared(self, values: np.ndarray) -> np.ndarray:
        return over_columns(self.stated, self._column, values)
