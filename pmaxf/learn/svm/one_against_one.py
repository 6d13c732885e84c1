"""Several classes as one two-class problem for each pair, in LIBSVM's order and layout."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np

from pmaxf.errors import InputError
from pmaxf.learn.base import TrainingSet
from pmaxf.learn.svm.gram import Gram
from pmaxf.learn.svm.kernel_route import KernelRoute
from pmaxf.learn.svm.linear_route import LinearRoute
from pmaxf.learn.svm.solvers.small import are_small
from pmaxf.learn.svm.two_class import DualBox, InseparableError, PairSolution, SvmSettings
from pmaxf.parallel.compiled import kernel
from pmaxf.parallel.team import Team

Route = LinearRoute | KernelRoute


class ClassPairs:
    """The pairs (i, j), i < j, of a training set's classes. Class i is the positive one, and its rows come first.

    Collective.
    """

    def __init__(self, data: TrainingSet, C: float, settings: SvmSettings) -> None:
        self.data, self.C, self.settings = data, C, settings
        self.pairs = list(combinations(range(len(data.classes)), 2))
        self._members = [np.flatnonzero((data.y == label) & (data.weight > 0)) for label in range(len(data.classes))]
        self._sizes = np.array([len(rows) for rows in self._members])
        self._is_present = data.team.sum(self._sizes) > 0

    def solve(self, route: Route, team: Team) -> list[PairSolution]:
        """If every rank holds all rows and there are enough pairs, each rank solves its own; else all solve each."""
        if team.size == 1:
            solved_together = zip(self.pairs, self._solve_small(route), strict=True)
            return [solution or self._solve(route, *pair, team) for pair, solution in solved_together]
        if self.data.team.size > 1 or len(self.pairs) < team.size:
            return [self._solve(route, *pair, team) for pair in self.pairs]
        with team.together():
            mine = [self._solve(route, *pair, Team()) for pair in self.pairs[team.rank :: team.size]]
        found = team.allgather(mine)
        return [found[at % team.size][at // team.size] for at in range(len(self.pairs))]

    def dual_coefficients(self, solutions: list[PairSolution]) -> tuple[np.ndarray, np.ndarray]:
        """The support vectors' rows, class by class, and each one's β against every other class in order."""
        table = np.zeros((len(self._sizes) - 1, self._sizes.sum()))
        runs = list(_runs(self._sizes))
        for (i, j), solution in zip(self.pairs, solutions, strict=True):
            if len(solution.beta):
                count = len(self._members[i])
                table[j - 1, runs[i]], table[i, runs[j]] = solution.beta[:count], solution.beta[count:]
        support = np.flatnonzero(table.any(axis=0))
        return np.concatenate(self._members)[support], table[:, support]

    def _solve_small(self, route: Route) -> list[PairSolution | None]:
        """The pairs that `solvers.small` solves in one go, and None for the others."""
        if (
            np.isinf(self.C)
            or not self._is_present.all()
            or not are_small(len(self.data.y), len(self.pairs), self.settings)
        ):
            return [None] * len(self.pairs)
        rows = np.concatenate([self._members[label] for pair in self.pairs for label in pair])
        sizes = self._sizes[np.ravel(self.pairs)]
        signs = np.repeat(np.resize([1.0, -1.0], len(sizes)), sizes)
        edges = np.append(0, sizes.cumsum()[1::2])
        return route.solve_small(rows, DualBox(signs, self.C * self.data.weight[rows]), edges)

    def _solve(self, route: Route, i: int, j: int, team: Team) -> PairSolution:
        if not (self._is_present[i] and self._is_present[j]):  # a class without weight loses every vote
            offset = float(self._is_present[i]) - float(self._is_present[j])
            return PairSolution(np.empty(0), offset, "none", 0, True, np.zeros(self.data.X.shape[1]))
        rows = np.concatenate([self._members[i], self._members[j]])
        chosen = slice(None) if len(rows) == len(self.data.y) else rows  # all rows need no copy
        box = DualBox(np.where(self.data.y[chosen] == i, 1.0, -1.0), self.C * self.data.weight[chosen])
        try:
            solution = route.solve(chosen, box, team)
        except InseparableError:
            first, second = self.data.classes[[i, j]].tolist()
            raise InputError(
                f"Classes {first!r} and {second!r} cannot be separated with this kernel, so there is no hard margin. "
                "Give C a finite value, for a soft margin."
            ) from None
        return solution if chosen is rows else replace(solution, beta=solution.beta[rows])


def pair_sums(gram: Gram, coefficients: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Σ β_s k(x, s) for each point and pair, where `gram` has a column for each support vector s."""
    if len(counts) == 2:
        return gram.times(coefficients[0])[:, None]
    sums = np.array([gram.part(slice(None), own).times(coefficients[:, own].T).T for own in _runs(counts)])
    i, j = _pair_table(len(counts))  # sums is class × other class × point, as the coefficients are laid out
    return (sums[i, j - 1] + sums[j, i]).T


def tally(values: np.ndarray, classes: int, break_ties: bool) -> np.ndarray:
    """Each class's votes from the pairs' decision values, plus under a third of a vote for confidence if asked."""
    scores = np.zeros((len(values), classes))
    _tally(np.ascontiguousarray(values), break_ties, scores)
    return scores


@kernel
def _tally(values: np.ndarray, break_ties: bool, scores: np.ndarray) -> None:
    classes = scores.shape[1]
    totals = np.zeros(classes)  # each class's sum of decision values, for one point at a time
    for point in range(len(values)):
        votes, pair = scores[point], 0
        for i in range(classes):
            for j in range(i + 1, classes):
                value = values[point, pair]
                votes[i] += value > 0
                votes[j] += value <= 0
                totals[i] += value
                totals[j] -= value
                pair += 1
            if break_ties:
                votes[i] += totals[i] / (3 * (abs(totals[i]) + 1))
            totals[i] = 0.0


@cache
def _pair_table(classes: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(classes, 1)


def _runs(counts: np.ndarray) -> Iterator[slice]:
    """Consecutive slices of these lengths."""
    return (slice(stop - count, stop) for count, stop in zip(counts.tolist(), counts.cumsum().tolist(), strict=True))
