"""Parallel hard rows become one range or equality, and parallel soft rows with the same limits one heavier row."""

import numpy as np

from pmaxf.ipm.presolve.reductions import marks
from pmaxf.ipm.presolve.reductions.step import CONTRADICTION, Reduction
from pmaxf.model.problem import Problem
from pmaxf.parallel.team import Team

_LEAST_ROWS = 20_000  # with fewer, copies cost the working set little
_LEAST_COPIES = 4  # of a typical row, to pay for sorting all rows
_SAMPLE_FACTOR = 4.0  # times √m rows are looked at, which hold 24 pairs if each row comes four times
_NO_LIMIT = 711.0  # stands for infinity: it is above the inverse hyperbolic sine of any finite number


def has_repeated_rows(problem: Problem) -> bool:
    """Whether a sample suggests that a typical row comes several times on its rank. Collective.

    Copies tie at the optimum, which the working set cannot sample its way out of. If each row comes r times, a sample
    of k·√m rows holds about k²·(r − 1)/2 pairs of copies, as in the birthday problem.
    """
    if problem.m < _LEAST_ROWS:
        return False
    count = len(problem.rows)
    drawn = np.unique(np.random.default_rng(0).integers(0, max(count, 1), int(_SAMPLE_FACTOR * np.sqrt(count))))
    probe = marks.probes(marks.column_scale(problem))[:, 0]
    limits = np.nan_to_num(np.arcsinh([problem.b[drawn], problem.b_upper[drawn]]), posinf=0.0, neginf=0.0)
    fingerprints = np.abs(problem.rows.view(drawn).dot(probe)) + np.abs(limits.sum(axis=0))
    pairs = int(np.count_nonzero(np.unique(fingerprints, return_counts=True)[1] > 1))
    return problem.team.sum(pairs) >= problem.team.size * _SAMPLE_FACTOR**2 * (_LEAST_COPIES - 1) / 2


def parallel_rows(problem: Problem, column_scale: np.ndarray, scope: Team) -> Reduction | None:
    """Rows are compared within the `scope`: this rank alone, or all ranks. Collective.

    Each rank of the scope holds a few numbers for all its rows.
    """
    rows, probes = problem.rows, marks.probes(column_scale).T
    product = rows.dot(probes[0])
    length = np.copysign(rows.dot(column_scale, absolute=True), product)  # signed, so that opposed rows match too
    first_mark = scope.concatenate(product / length)
    if not problem.team.any(np.any(np.diff(np.sort(first_mark)) <= marks.SAME)):
        return None
    second_mark = scope.concatenate(rows.dot(probes[1]) / length)
    length, b, b_upper, weight = map(scope.concatenate, (length, problem.b, problem.b_upper, problem.weights(np.inf)))
    low, high = _ordered(b / length, b_upper / length)

    # Soft rows match only soft rows with the same limits. The inverse hyperbolic sine compares large ones relatively.
    is_soft = np.isfinite(weight)
    soft_limits = np.where(is_soft, np.clip(np.arcsinh([low, high]), -_NO_LIMIT, _NO_LIMIT), 0.0)
    first_mark = np.where(weight > 0, first_mark, np.nan)  # an ignored row matches none
    second_mark = second_mark + 2 * is_soft  # marks lie within ±1
    row, starts = scope.on_root(lambda: marks.equal_groups([first_mark, second_mark, *soft_limits]))
    sizes = np.diff(starts)
    if len(row):
        low, high = np.maximum.reduceat(low[row], starts[:-1]), np.minimum.reduceat(high[row], starts[:-1])
        agree = ~(low - high > CONTRADICTION * np.abs(low))
        row, sizes = row[np.repeat(agree, sizes)], sizes[agree]
    if not problem.team.any(len(row)):
        return None
    return _ParallelRows(problem, scope, row, sizes, length[row], np.array([b, b_upper, weight]))


def _ordered(one: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.minimum(one, other), np.maximum(one, other)


class _ParallelRows(Reduction):
    """Each group of parallel rows is merged into its first, the *leader*.

    `row` lists the groups, of these `sizes`, one after another, and `length` has the signed lengths of those rows.
    `vectors` holds b, b_upper and the weights of all rows in the scope, by which the rows are numbered.
    """

    def __init__(
        self, problem: Problem, scope: Team, row: np.ndarray, sizes: np.ndarray, length: np.ndarray, vectors: np.ndarray
    ) -> None:
        self.stated, self._scope, self._row = problem, scope, row
        starts, group = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(sizes)), sizes)
        leaders = row[starts]
        self._leader = leaders[group]
        self._multiple = length / length[starts][group]  # each row is this multiple of its leader

        # The limits and weights, as those of the leader.
        low, high = _ordered(vectors[0, row] / self._multiple, vectors[1, row] / self._multiple)
        weight = vectors[2, row] * np.abs(self._multiple)
        merged_low, merged_high = np.maximum.reduceat(low, starts), np.minimum.reduceat(high, starts)
        vectors[:, leaders] = merged_low, np.maximum(merged_low, merged_high), np.add.reduceat(weight, starts)

        def shares(is_tightest: np.ndarray) -> np.ndarray:
            """The tightest hard rows share the leader's dual equally, and soft rows by their weights."""
            claim = np.where(np.isinf(weight), is_tightest, weight)
            return claim / np.add.reduceat(claim, starts)[group]

        self._lower_shares, self._upper_shares = shares(low == merged_low[group]), shares(high == merged_high[group])

        self._is_kept = np.ones(vectors.shape[1], bool)
        self._is_kept[row] = False
        self._is_kept[leaders] = True
        first = scope.sum_before(len(problem.rows))
        self._mine = slice(first, first + len(problem.rows))
        b, b_upper, weights = vectors[:, self._mine]
        self.reduced = problem.replace(b=b, b_upper=b_upper, weight=weights).subset(self._is_kept[self._mine])

    def dual(self, y: np.ndarray, z: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
        all_y = np.zeros(len(self._is_kept))
        all_y[self._is_kept] = self._scope.concatenate(y)
        merged = all_y[self._leader]
        all_y[self._row] = merged * np.where(merged > 0, self._lower_shares, self._upper_shares) / self._multiple
        return all_y[self._mine], z
