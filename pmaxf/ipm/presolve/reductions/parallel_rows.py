"""Hard rows that are multiples of one another become one range or equality.

Rows are compared across ranks, so each rank holds a few numbers for every row.
"""

import numpy as np

from pmaxf.ipm.presolve.reductions import marks
from pmaxf.ipm.presolve.reductions.step import CONTRADICTION, Reduction
from pmaxf.model.problem import Problem


def parallel_rows(problem: Problem) -> Reduction | None:
    """Collective."""
    team, rows = problem.team, problem.rows
    first_probe, second_probe, column_scale = marks.probes(marks.column_scale(problem)).T
    product = rows.dot(first_probe)
    length = np.copysign(rows.dot(column_scale, absolute=True), product)  # signed, so that opposed rows match too
    first_mark = np.where(np.isinf(problem.weights(np.inf)), product / length, np.nan)  # a soft row matches none
    own = first_mark, rows.dot(second_probe) / length, length, problem.b, problem.b_upper
    first_mark, second_mark, length, b, b_upper = map(team.concatenate, own)
    row, starts = team.on_root(lambda: marks.equal_groups([first_mark, second_mark]))
    if not len(row):
        return None

    # Rows whose limits contradict one another stay apart, for a certificate to name.
    low, high = _ordered(b[row] / length[row], b_upper[row] / length[row])
    low, high = np.maximum.reduceat(low, starts[:-1]), np.minimum.reduceat(high, starts[:-1])
    agree, sizes = ~(low - high > CONTRADICTION * np.abs(low)), np.diff(starts)
    row, sizes = row[np.repeat(agree, sizes)], sizes[agree]
    return _ParallelRows(problem, row, sizes, length[row], np.array([b, b_upper])) if len(row) else None


def _ordered(one: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.minimum(one, other), np.maximum(one, other)


class _ParallelRows(Reduction):
    """Each group of parallel rows is merged into its first, the *leader*.

    `row` lists the groups, of these `sizes`, one after another, and `length` has the signed lengths of those rows.
    `limits` holds b and b_upper for the rows of all ranks.
    """

    def __init__(
        self, problem: Problem, row: np.ndarray, sizes: np.ndarray, length: np.ndarray, limits: np.ndarray
    ) -> None:
        self.stated, self._row = problem, row
        starts, group = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(sizes)), sizes)
        leaders = row[starts]
        self._leader = leaders[group]
        self._multiple = length / length[starts][group]  # each row is this multiple of its leader

        # The limits, as those of the leader.
        low, high = _ordered(*(limits[:, row] / self._multiple))
        merged_low, merged_high = np.maximum.reduceat(low, starts), np.minimum.reduceat(high, starts)
        limits[:, leaders] = merged_low, np.maximum(merged_low, merged_high)

        def shares(is_tightest: np.ndarray) -> np.ndarray:
            """The tightest rows share the leader's dual equally."""
            return is_tightest / np.bincount(group, is_tightest)[group]

        self._lower_shares, self._upper_shares = shares(low == merged_low[group]), shares(high == merged_high[group])

        self._is_kept = np.ones(problem.m, bool)
        self._is_kept[row] = False
        self._is_kept[leaders] = True
        self._mine = slice(problem.first_row, problem.first_row + problem.local_rows)
        b, b_upper = limits[:, self._mine]
        self.reduced = problem.replace(b=b, b_upper=b_upper).subset(self._is_kept[self._mine])

    def dual(self, y: np.ndarray, z: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
        all_y = np.zeros(len(self._is_kept))
        all_y[self._is_kept] = self.stated.team.concatenate(y)
        merged = all_y[self._leader]
        all_y[self._row] = merged * np.where(merged > 0, self._lower_shares, self._upper_shares) / self._multiple
        return all_y[self._mine], z
