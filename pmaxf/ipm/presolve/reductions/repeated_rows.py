"""Rows that come several times on a rank, with the same limits, become one row with the sum of their weights.

Tall data repeat often: games between the same players, or counts on a few levels. Copies tie at the optimum, which the
working set cannot sample its way out of. Unlike `parallel_rows` this finds exact copies only, and needs no sort.
"""

import numpy as np
from numba import uint64

from pmaxf.ipm.presolve.reductions import marks
from pmaxf.ipm.presolve.reductions.step import Reduction
from pmaxf.model.problem import Problem
from pmaxf.parallel.compiled import kernel
from pmaxf.parallel.memory import has_room

_LEAST_ROWS = 20_000  # with fewer, copies cost the working set little
_LEAST_COPIES = 4  # of a typical row, to pay for reading all rows twice more and checking the answer on them
_SAMPLE_FACTOR = 4.0  # times √m rows are looked at, which hold 24 pairs if each row comes four times
_BYTES_PER_ROW = 120  # the keys, the hash table and the way back


def repeated_rows(problem: Problem) -> Reduction | None:
    """None unless a typical row comes several times, and there is room to merge them. Collective."""
    if problem.m < _LEAST_ROWS or not _sample_has_copies(problem):
        return None
    return _RepeatedRows(problem) if has_room(problem.team, _BYTES_PER_ROW * problem.local_rows) else None


def _sample_has_copies(problem: Problem) -> bool:
    """If each row comes r times, k·√m of them hold about k²·(r − 1)/2 pairs of copies, as in the birthday problem."""
    count = problem.local_rows
    drawn = np.unique(np.random.default_rng(0).integers(0, max(count, 1), int(_SAMPLE_FACTOR * np.sqrt(count))))
    copies = int(np.count_nonzero(_first_copies(_keys(problem, drawn)) != np.arange(len(drawn))))
    return problem.team.sum(copies) >= problem.team.size * _SAMPLE_FACTOR**2 * (_LEAST_COPIES - 1) / 2


def _keys(problem: Problem, positions: np.ndarray | None = None) -> np.ndarray:
    """A column of bit patterns for each row: its products with two probes, its limits, and whether it is hard."""
    rows, chosen = (problem.rows, slice(None)) if positions is None else (problem.rows.view(positions), positions)
    first, second, _ = marks.probes(marks.column_scale(problem)).T
    is_hard = np.isinf(problem.weights(np.inf)[chosen])
    lines = rows.dot(first), rows.dot(second), problem.b[chosen], problem.b_upper[chosen], is_hard
    return np.array(lines, np.float64).view(np.uint64)


@kernel
def _first_copies(keys: np.ndarray) -> np.ndarray:
    """For each column of `keys`, the position of the first that equals it, by a hash table with linear probing."""
    lines, count = keys.shape
    bits = int(np.log2(count + 1)) + 2  # so the table is at most half full
    table, first = np.full(1 << bits, -1, np.int64), np.empty(count, np.int64)
    for i in range(count):
        mixed = uint64(0)
        for line in range(lines):
            mixed = (mixed ^ keys[line, i] ^ (mixed >> uint64(32))) * uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing
        place = np.int64(mixed >> uint64(64 - bits))
        while table[place] >= 0:
            differences = 0
            for line in range(lines):
                differences += keys[line, table[place]] != keys[line, i]
            if not differences:
                break
            place = (place + 1) % len(table)
        if table[place] < 0:
            table[place] = i
        first[i] = table[place]
    return first


class _RepeatedRows(Reduction):
    """The first of the copies stays. Soft copies share its dual by their weights, and hard ones equally."""

    def __init__(self, problem: Problem) -> None:
        self.stated, first = problem, _first_copies(_keys(problem))
        is_kept = first == np.arange(len(first))
        self._merged_into = (np.cumsum(is_kept) - 1)[first]
        weight = problem.weights(np.inf)
        claim = np.where(np.isinf(weight), 1.0, weight)
        total = np.bincount(self._merged_into, claim)
        self._share = np.divide(claim, total[self._merged_into], out=np.zeros(len(claim)), where=claim > 0)
        self.reduced = problem.subset(is_kept).replace(weight=np.where(np.isinf(weight[is_kept]), np.inf, total))

    def dual(self, y: np.ndarray, z: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
        return y[self._merged_into] * self._share, z
