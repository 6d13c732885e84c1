"""`CondensedSearch`: MaxF for rows that are streamed, or so many that a pass over them is the main cost.

A round makes one pass. It counts the violated weight at x exactly, and draws a *condensed problem*: all the rows
nearest to x, and ever fewer of the farther ones, each weighing as much as the rows that it stands for. The violated
weight of that problem estimates the whole one's, and follows it exactly for small moves. `Search` then moves x on it.
The first rounds draw evenly, to find the right region, and later ones close in.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import count

import numpy as np

from pmaxf.feasibility.centring import best_multiple, centre_and_gain
from pmaxf.feasibility.counting import SAME_WEIGHT, Count, Counter, count_violated
from pmaxf.feasibility.decided_rows import hopeless_weight
from pmaxf.feasibility.search.driver import Search
from pmaxf.feasibility.search.effort import Effort, has_time_limit, time_share
from pmaxf.feasibility.search.moves.ransac import are_mostly_two_sided
from pmaxf.feasibility.search.nearness import nearness
from pmaxf.feasibility.search.portfolio import Portfolio
from pmaxf.feasibility.work import SECOND, Work, limited, pass_work
from pmaxf.model.checks.violation import violated_rows
from pmaxf.model.problem import Problem
from pmaxf.model.run import Run
from pmaxf.model.units import natural_units
from pmaxf.rows import sampling

# A condensed problem has about the first number of entries, or up to the second if it would have few rows a column.
ENTRIES, _MOST_ENTRIES = 8e6, 1.8e7
ROWS_PER_COLUMN, _LEAST_ROWS_PER_COLUMN = 2000, 30
_ROW_ENTRIES = 12  # the vectors of one row cost about as much as this many entries
_LEAST_SHRINKAGE = 2.5  # rows in memory are condensed only if that makes them this many times fewer
_SAMPLE = 50_000  # rows from which the chances of the draws are set
_SETTLING_ROWS = 20_000  # of the condensed problem on which a sampled start is settled
_RARE_SHARE = 0.1  # of a condensed problem: the most that goes to taking all the rows of rare columns
# A row's chance of being drawn falls as this power of its distance, in each kind of round.
_EVEN, _BROAD, _NARROW = 0.0, 1.5, 2.0
_BROAD_ROUNDS = 3
_MOST_ROUNDS = 3  # narrow ones, unless there is a time limit to use up
_MOST_CENTRINGS = 3  # each takes two passes
_SMOOTHING_WIDTH = 0.15  # the first width of the smoothed count in the opening's later rounds; see `moves.smoothing`
_ROUND_WORK, _MOST_OPENING_WORK = 0.25 * SECOND, 5 * SECOND
_SEARCH_SHARE, _CLOSING_ROUNDS = 2 / 3, 3  # of a time limit, unless that leaves more than the closing rounds need
_CERTAIN = 1e12  # a rate of drawing that takes every row


def is_too_tall(problem: Problem) -> bool:
    return problem.is_streamed or problem.m > _LEAST_SHRINKAGE * _condensed_rows(problem)


def _condensed_rows(problem: Problem) -> float:
    row_entries = max(problem.entries / max(problem.m, 1), 1.0)
    wanted = min(ROWS_PER_COLUMN * problem.n, _MOST_ENTRIES / row_entries)
    return max(ENTRIES / (row_entries + _ROW_ENTRIES), wanted, _LEAST_ROWS_PER_COLUMN * problem.n)


def _opening(portfolio: Portfolio) -> Work:
    return limited(portfolio.opening(portfolio.best.x), _MOST_OPENING_WORK)


def _rest(work: float, portfolio: Portfolio) -> Work:
    return limited(portfolio.rest(portfolio.best.x), work)


class CondensedSearch:
    """It plays the part of `Search`, with the same `sample` and `improve`. Every method is collective."""

    def __init__(self, problem: Problem, run: Run, x: np.ndarray) -> None:
        self.problem, self.run, self._units = problem, run, natural_units(problem, quick=True)
        self.x, self.weight = x, np.inf
        """The best point that has been counted, once there is one."""
        self._sample, self._size = problem.sample(_SAMPLE)[0], _condensed_rows(problem)
        self._rounds, self._round_seconds = int(run.state.get("rounds", 0)), 0.0
        self._plain: Problem | None = None
        """The rows of the last condensed problem, with their own weights."""

    def sample(self) -> None:
        """Look for a plane that many ranges or equalities share."""
        if are_mostly_two_sided(self._sample):
            x = self._move(self._sample, self.x, Portfolio.sample)
            if not self.run.should_stop():
                self._count(self._move(self._condense(x, _NARROW, _SETTLING_ROWS), x, Portfolio.settle))

    def improve(self, origin: np.ndarray, bound: float) -> tuple[np.ndarray, float]:
        """The centred best point and the lower bound, from the elastic optimum or the user's start."""
        run = self.run
        if self.weight == np.inf and run.should_stop():
            return origin, bound  # there is nothing to compare it with, and a pass may take minutes
        self._count(origin)
        if self.weight > bound * (1 + SAME_WEIGHT):
            with time_share(run, _SEARCH_SHARE, needed_after=_CLOSING_ROUNDS * (self._round_seconds + 1.0)):
                if "rounds" not in run.state and not run.should_stop():
                    self._open()
                bound = max(bound, self._bound())
                self._close_in(bound)
        self._centre()
        return self.x, bound

    def centre_and_gain(self, origin: np.ndarray) -> np.ndarray:
        """The paper's method, with each centre found on a condensed problem."""
        self._count(origin)
        for _ in range(_MOST_ROUNDS):
            before = self.weight
            self._centre()
            if self.weight == before:
                break
        return self.x

    def _open(self) -> None:
        """Follow one point from an even sample down to a narrow band, even if the count does not fall at each step."""
        x = self._move(self._condense(self.x, _EVEN, self._size), self.x, _opening)
        for number, power in enumerate([_BROAD] * _BROAD_ROUNDS + [_NARROW], 1):
            if self.run.should_stop():
                break
            found = self._move(
                self._condense(x, power, self._size), x, lambda portfolio: portfolio.descend(_SMOOTHING_WIDTH)
            )
            if power == _BROAD and number > 1:
                # The broad rounds have independent sampling errors, so their running mean is better than any one.
                found = np.clip(x + (found - x) / number, self.problem.lower, self.problem.upper)
            x = found
        self._count(x)

    def _close_in(self, bound: float) -> None:
        """Search around the best point until that stops paying. Under a time limit, the rounds grow longer."""
        run, effort = self.run, Effort()
        work = _ROUND_WORK + pass_work(self.problem)
        effort.add(work * _BROAD_ROUNDS, self.weight, ends_opening=False)
        for number in count(1):
            run.state |= {"rounds": self._rounds, "lower bound": bound}
            if self.weight <= bound * (1 + SAME_WEIGHT) or run.should_stop():
                return
            share = number if has_time_limit(run) else 1
            part = self._condense(self.x, _NARROW, self._size)
            self._count(self._move(part, self.x, partial(_rest, share * work)))
            effort.add(2 * work, self.weight, ends_opening=False)
            if not has_time_limit(run) and (effort.last_gain < effort.work or number >= _MOST_ROUNDS):
                return

    def _bound(self) -> float:
        """Conflicts among some of the rows are conflicts of the whole."""
        if self._plain is None or self.run.should_stop():
            return 0.0
        search = Search(self._plain, self.run, self.x)
        with self.run.quietly():
            search.make(Portfolio.bound)
        return max(search.best.bound, hopeless_weight(self.problem, self.run.settings.tolerance))

    def _centre(self) -> None:
        """Centre among the nearest rows. If that violates rows that were not drawn, draw those too and try again."""
        failures: list[np.ndarray] = []
        while len(failures) < _MOST_CENTRINGS and not self.run.should_stop():
            part = self._condense(self.x, _NARROW, self._size, failures)
            with self.run.quietly():
                x = centre_and_gain(part, self.x if failures else best_multiple(part, self.x), self.run)
            self._count(x)
            if self.x is x:
                return
            failures.append(x)

    def _move(self, part: Problem, x: np.ndarray, move: Callable[[Portfolio], Work]) -> np.ndarray:
        self._rounds += 1
        search = Search(part, self.run, x, seed=self._rounds)
        with self.run.quietly():
            search.make(move)
        return search.best.x

    def _count(self, x: np.ndarray) -> None:
        with self.run.phase("recount"):
            self._offer(x, count_violated(self.problem, x, self.run.settings.tolerance))

    def _offer(self, x: np.ndarray, count: Count) -> None:
        if count.weight <= self.weight:
            self.x, self.weight = x, count.weight
            if count.weight < np.inf:
                self.run.record("search", x, objective=count.weight, n_violated=count.rows)

    def _condense(self, x: np.ndarray, power: float, size: float, failures: Sequence[np.ndarray] = ()) -> Problem:
        """About `size` soft rows, and up to as many hard ones, in one pass that also counts x.

        Some rows count as touching x, and so are drawn first: violated hard rows, all violated rows if they are few,
        the rows of rare columns, and those that hold at x but not at one of the `failures`.
        """
        problem, sample, tolerance, began = self.problem, self._sample, self.run.settings.tolerance, self.run.seconds
        share, seed = sample.m / max(problem.m, 1), self.run.settings.seed + self._rounds + 1
        are_few = count_violated(sample, x, tolerance).rows < share * size / 4
        # A draw would miss the few rows of a rare column, and the search would then have no reason to move it.
        counts = problem.totals.column_counts
        is_rare = (counts > 0) & (counts <= _RARE_SHARE * size / problem.n)

        def scored(block: Problem, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            activity, hard = block.rows.dot(x), np.isinf(block.weights(1.0))
            violated = violated_rows(block, x, tolerance, activity)
            urgent = violated.copy() if are_few else violated & hard
            if is_rare.any():
                urgent |= block.rows.dot(is_rare.astype(float), absolute=True) > 0
            for failure in failures:
                urgent |= violated_rows(block, failure, tolerance) & ~violated
            scores = nearness(block, activity, unit, urgent, power)
            np.multiply(scores, block.weights(1.0), out=scores, where=~hard, casting="same_kind")
            return scores, hard, violated

        scores, hard, _ = scored(sample, self._units.of_any_rows(sample))
        soft_rate, hard_rate = (
            min(sampling.rate_for(problem.team, scores[kind], share * size), _CERTAIN) for kind in (~hard, hard)
        )
        counter, chances = Counter(), [np.empty(0)]

        def choose(block: Problem) -> np.ndarray:
            scores, hard, violated = scored(block, self._units.on(block))
            counter.add(block, violated)
            if hard.any():
                scores[hard] *= hard_rate / soft_rate
            positions, chance = sampling.draw(block.first_row, scores, soft_rate, seed)
            chances.append(chance)
            return positions

        with self.run.phase("condense"):
            self._plain = plain = problem.copy_rows(choose)[0]
        self._offer(x, counter.total(problem))
        self._round_seconds = self.run.seconds - began
        return plain.replace(weight=plain.weights(1.0) / np.concatenate(chances))
