"""`SampledStarts`: starts that outliers cannot capture, as in RANSAC (Fischler and Bolles, 1981).

A few far rows can hold an elastic LP anywhere, and every descent from it. So these starts are the `robust_fits` to
small random sets of rows. This module decides which fits deserve a search, and when enough have been made.

A *plane* is a fitted x, as in a regression, and its rows are those that it satisfies: RANSAC's consensus set.
"""

from collections.abc import Callable
from itertools import count

import numpy as np

from pmaxf.feasibility.search.incumbent import Incumbent
from pmaxf.feasibility.search.moves.draws import new_seed
from pmaxf.feasibility.search.moves.robust_fits import BATCH_ENTRIES, RESIDUAL_WORK, DenseRows, FitBatch
from pmaxf.feasibility.work import CALL, SECOND, Work, limited
from pmaxf.model.problem import Problem
from pmaxf.rows import sampling

# A batch of fits is made on a few rows, and its best fits are judged and refitted on more.
_LEAST_FITTING_ROWS = 300
_FITTING_ROWS_PER_COLUMN = 50
_MOST_JUDGING_ROWS = 20_000
_JUDGED_FITS = 4
_AS_GIVEN_TURN = 3  # one batch in this many keeps the rows' sizes as the user gave them, as suits a regression
_FINAL_REFITS = 3

# Which fits are searched from.
_PROMISING = 0.1  # those that are at most this much worse than the best point
_SAME = 0.3  # two fits have found the same plane if they disagree on less than this part of its rows
_LEAST_ROWS_PER_COLUMN = 2  # a fit that holds little more than its own n rows is no plane

# When the sampling ends.
_LEAST_BATCHES = 3
_CONFIRMATIONS = 8  # fits that must have found the best plane again
_LARGE = 0.4  # a plane is large if it has this part of the best one's weight
_EMPTY_BATCHES = 3  # that must find no large plane among the rows of no other
_MOST_WORK_PER_COLUMN = 0.04 * SECOND


def are_mostly_two_sided(problem: Problem) -> bool:
    """Collective."""
    return 2 * problem.team.sum(int(np.isfinite(problem.b_upper - problem.b).sum())) > problem.m


class SampledStarts:
    """All rows are on one rank. `follow_up(x, are_two_sided)` searches from a promising start.

    Masks of rows here refer to the judging rows, a sample of the soft ones.
    """

    def __init__(
        self, best: Incumbent, rng: np.random.Generator, follow_up: Callable[[np.ndarray, bool], Work]
    ) -> None:
        self._best, self._rng, self._follow_up = best, rng, follow_up
        self._n_fitting = max(_LEAST_FITTING_ROWS, _FITTING_ROWS_PER_COLUMN * best.problem.n)
        self._rows = self._judging_rows()
        self._followed: list[np.ndarray] = []
        """The rows of each plane that was searched from."""
        self._best_plane = np.zeros(len(self._rows.weight), bool)
        self._confirmations = 0
        """How many fits have found that plane again."""
        self._explained = np.zeros(len(self._rows.weight), bool)
        """The rows of all large planes."""
        self._empty_batches = 0
        """How many batches in a row have found no large plane among the other rows."""

    def sample(self) -> Work:
        return limited(self._until_confirmed(), _MOST_WORK_PER_COLUMN * self._best.problem.n)

    @property
    def is_confirmed(self) -> bool:
        """Whether fits to ranges or equalities keep finding one best plane, and no other large one is left to find."""
        is_exhausted = self._empty_batches >= _EMPTY_BATCHES or not self._is_large(~self._explained)
        return self._rows.are_two_sided and self._confirmations >= _CONFIRMATIONS and is_exhausted

    def _judging_rows(self) -> DenseRows:
        problem, weight = self._best.problem, self._best.problem.weights(1.0)
        has_limit = np.isfinite(problem.b) | np.isfinite(problem.b_upper)
        can_change = problem.rows.pattern_dot(problem.lower < problem.upper) > 0
        scores = np.where((weight < np.inf) & has_limit & can_change, weight, 0.0)
        size = min(_MOST_JUDGING_ROWS, self._n_fitting + BATCH_ENTRIES // problem.n)
        soft, chances = sampling.sample(problem.team, 0, scores, size, new_seed(self._rng))
        hard_equalities = np.flatnonzero((weight == np.inf) & (problem.b == problem.b_upper))[: problem.n]
        return DenseRows(problem, self._best.units.row, np.concatenate([soft, hard_equalities]), weight[soft] / chances)

    def _until_confirmed(self) -> Work:
        """Fit until a better plane is unlikely to have been missed. One-sided rows give no such sign."""
        for attempt in count():
            yield from self._batch(attempt)
            if attempt + 1 >= _LEAST_BATCHES and (self.is_confirmed or not self._rows.are_two_sided):
                return

    def _batch(self, attempt: int) -> Work:
        """A plane that attracts the fits can hide a larger one, so every other batch leaves out the known ones."""
        rows = self._rows
        looks_further = rows.are_two_sided and attempt % 2 == 1
        pool = np.flatnonzero(~self._explained if looks_further else rows.weight > 0)
        self._empty_batches += looks_further
        yield CALL
        if len(pool) <= self._best.problem.n:
            return
        fitting = self._rng.choice(pool, min(len(pool), self._n_fitting), replace=False)
        points = yield from FitBatch(rows, fitting, as_given=attempt % _AS_GIVEN_TURN == 0).fit(self._rng)
        points = points[:_JUDGED_FITS]
        planes = rows.holding(points)
        yield rows.A.size * len(points) + RESIDUAL_WORK * planes.size
        for x, plane in zip(points, planes, strict=True):
            self._confirmations += _are_alike(plane, self._best_plane)
            if self._is_promising(plane) and not any(_are_alike(plane, other) for other in self._followed):
                yield from self._follow(x, plane)
            if self._is_large(plane & ~self._explained):
                self._explained |= plane
                self._empty_batches = 0

    def _is_large(self, plane: np.ndarray) -> bool:
        return bool(self._rows.weight @ plane > _LARGE * self._rows.weight @ self._best_plane)

    def _is_promising(self, plane: np.ndarray) -> bool:
        """Compared with the best point on whichever are fewer, its satisfied or its violated rows."""
        weight = self._rows.weight
        violated = min(self._best.weight, weight.sum())
        return bool(weight[~plane].sum() <= violated + _PROMISING * min(violated, weight.sum() - violated))

    def _follow(self, x: np.ndarray, plane: np.ndarray) -> Work:
        """Refit on all the rows that x satisfies, and search from there."""
        rows, best, problem = self._rows, self._best, self._best.problem
        for _ in range(_FINAL_REFITS if rows.are_two_sided and plane.sum() > problem.n else 0):
            refitted = rows.least_squares(np.flatnonzero(plane), x)
            yield (RESIDUAL_WORK + problem.n) * rows.A.size
            (new_plane,) = rows.holding(refitted[None])
            if rows.weight @ new_plane < (1 - _PROMISING) * (rows.weight @ plane):
                break
            x, plane = refitted, new_plane
        self._followed.append(plane)
        if rows.weight @ plane > rows.weight @ self._best_plane and not _are_alike(plane, self._best_plane):
            self._best_plane, self._confirmations = plane, 0
        x = np.clip(rows.with_fixed_columns(x), problem.lower, problem.upper)
        best.offer(x)
        yield best.pass_work
        if plane.sum() > _LEAST_ROWS_PER_COLUMN * problem.n:
            yield from self._follow_up(x, rows.are_two_sided)


def _are_alike(plane: np.ndarray, other: np.ndarray) -> bool:
    size = np.count_nonzero(plane)
    return bool(np.count_nonzero(plane != other) <= _SAME * min(size, len(plane) - size))
