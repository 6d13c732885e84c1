"""`CondensedSearch`: MaxF for rows that are streamed, or so many that a pass over them is the main cost.

A round makes one pass, which counts the violated weight at a point exactly and draws a condensed problem around it (see
`condensing`). `Search` then moves the point on that problem, and the next round's pass counts where it has got to.

1. The opening draws evenly, to find the right region, and then ever more narrowly. Its later rounds
   minimise a smoothed count.
2. Closing rounds search among the rows nearest to the best point, for as long as that pays.
3. The best point is centred among its nearest rows.
"""

import itertools
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from pmaxf.feasibility.centring import best_multiple, centre_and_gain
from pmaxf.feasibility.counting import Count, count_each, is_at_most
from pmaxf.feasibility.decided_rows import hopeless_weight
from pmaxf.feasibility.search.condensing import Condensed, Condenser, condensed_rows
from pmaxf.feasibility.search.driver import Search
from pmaxf.feasibility.search.effort import SearchEffort, has_time_limit, mention_if_cut_short, time_share
from pmaxf.feasibility.search.moves.ransac import are_mostly_two_sided
from pmaxf.feasibility.search.portfolio import Portfolio
from pmaxf.feasibility.work import SECOND, Work, limited, pass_work
from pmaxf.model.checks.violation import shortfall
from pmaxf.model.problem import Problem
from pmaxf.model.run import Run

_LEAST_SHRINKAGE = 2.5  # rows in memory are condensed only if that makes them this many times fewer
_SETTLING_ROWS = 20_000  # of the condensed problem on which a sampled start is settled
_TIGHT = 1e-6  # of a range's width: a row this near to a limit just holds
_TIED_ROWS_PER_COLUMN = 10  # that just hold in the pilot; without ties, a vertex has one for each column
_TIED_SAMPLES = 120  # divided by the number of columns, with which each one's work grows
# A row's chance of being drawn falls as this power of its distance, in each kind of round.
_EVEN, _BROAD, _NARROW = 0.0, 1.5, 2.0
_SMOOTHING_WIDTH = 0.15  # the first width of the smoothed count in the opening's later rounds; see `moves.smoothing`
_MOST_OPENING_WORK = 5 * SECOND  # of the search on the even draw
_ROUND_WORK = 0.25 * SECOND  # of the search in a closing round, which also gets as much work as its pass took
_MOST_ROUND_WORK = 3 * SECOND  # where few rows are violated; it also limits the search for a lower bound
_LEAST_DESCENT_GAIN = 1e-4  # of the violated weight; after a smaller gain, the next descent finds almost nothing
# These four keep a call within 30 passes.
_BROAD_ROUNDS = 3
_MOST_FURTHER_DESCENTS = 3
_MOST_CLOSING_ROUNDS = 4  # unless there is a time limit to use up
_MOST_CENTRINGS = 3  # of one point
_MOST_PAPER_ROUNDS = 3  # of `method="paper"`, each a centring
# The search leaves the centring the time of a few rounds, each a pass and a second, but at most a third of the time.
_SEARCH_SHARE = 2 / 3
_ROUNDS_TO_CENTRE = 3


def is_too_tall(problem: Problem) -> bool:
    return problem.is_streamed or problem.m > _LEAST_SHRINKAGE * condensed_rows(problem)


def _opening(portfolio: Portfolio) -> Work:
    return limited(portfolio.opening(portfolio.best.x), _MOST_OPENING_WORK)


def _descent(portfolio: Portfolio) -> Work:
    return portfolio.descend(_SMOOTHING_WIDTH)


def _bounding(portfolio: Portfolio) -> Work:
    return limited(portfolio.bound(), _MOST_ROUND_WORK)


def _closing(work: float, portfolio: Portfolio) -> Work:
    """Where few rows are violated each is worth more work, and the portfolio then asks for more than `work`."""
    wanted = min(portfolio.least_work(), _MOST_ROUND_WORK)
    return limited(portfolio.rest(portfolio.best.x), max(work, wanted))


class CondensedSearch:
    """It plays the part of `Search`, with the same `sample` and `improve`. Every method is collective.

    A point that a search finds is only *proposed*. The next pass counts it, and makes it `x` if it is no worse. Both
    `improve` and `centre_and_gain` end with nothing uncounted. Between two looks at the clock there are at most two
    passes, the last count included, as `Run` expects.
    """

    def __init__(self, problem: Problem, run: Run, x: np.ndarray) -> None:
        self.problem, self.run = problem, run
        self.x = self._origin = x
        self.count = Count(np.inf, 0, 0)
        """The best point that has been counted, once there is one, and its count."""
        self._uncounted: list[np.ndarray] = []
        """The points that wait for the next pass."""
        self._condenser = Condenser(problem, run.settings.tolerance)
        self._searches = int(run.state.get("rounds", 0))
        """How many have been made, here or before a checkpoint. It seeds the next search, and the draws before it."""
        self._last_draw: Condensed | None = None
        self._pass_seconds = 0.0

    def sample(self) -> None:
        """Look for a plane that many ranges or equalities share."""
        pilot = self._condenser.pilot
        if are_mostly_two_sided(pilot):
            x = self._moved(pilot, self.x, Portfolio.sample)
            if not self.run.should_stop():
                self._condense(x, _NARROW, size=_SETTLING_ROWS)
                x = self._moved(self._drawn.weighted, x, Portfolio.settle)
                self._last_draw = None  # it is too small for any other use
            self._propose(x)
            self._sample_again_if_tied(x)

    def _sample_again_if_tied(self, x: np.ndarray) -> None:
        """On rounded data the best points are isolated ones, at which many rows just hold, and no descent joins them.

        The pilot is too small to rank them. So random halves of it each propose one, for the next pass to count.
        """
        pilot, team, n = self._condenser.pilot, self.problem.team, self.problem.n
        width = pilot.b_upper - pilot.b
        is_tight = np.isfinite(width) & (np.abs(shortfall(pilot, pilot.rows.dot(x))) < _TIGHT * width)
        if team.sum(int(is_tight.sum())) > _TIED_ROWS_PER_COLUMN * n:
            rng = np.random.default_rng([self.run.settings.seed, team.rank])
            for _ in range(_TIED_SAMPLES // n):
                if not self.run.should_stop():
                    self._propose(self._moved(pilot.subset(rng.random(len(width)) < 0.5), self.x, Portfolio.sample))

    def improve(self, origin: np.ndarray, bound: float) -> tuple[np.ndarray, float]:
        """The centred best point and the lower bound, from the elastic optimum or the user's start."""
        self._origin = origin
        self._propose(origin)
        is_opened = "rounds" in self.run.state  # a checkpoint has this entry once the opening is over
        self._condense_at_best(_NARROW if is_opened else _EVEN)
        if not is_at_most(self.count.weight, bound):
            with time_share(self.run, _SEARCH_SHARE, needed_after=_ROUNDS_TO_CENTRE * (self._pass_seconds + 1.0)):
                if not is_opened:
                    self._open()
                    self._descend_further()
                if self._condense_at_best(_NARROW):
                    bound = max(bound, self._lower_bound())
                    self._close_in(bound)
                else:
                    mention_if_cut_short(self.run, "the search's opening")
        self._centre()
        return self.x, bound

    def centre_and_gain(self, origin: np.ndarray) -> np.ndarray:
        """The paper's method, with each centre found on a condensed problem."""
        self._origin = origin
        self._propose(origin)
        for _ in range(_MOST_PAPER_ROUNDS):
            self._condense_at_best(_NARROW)
            before = self.count.weight
            self._centre()
            if self.count.weight == before:
                break
        return self.x

    def _open(self) -> None:
        """Follow one point from the even draw down to a narrow one, even if its count does not fall at each step."""
        if self.run.should_stop():
            return
        x = self._moved(self._drawn.weighted, self.x, _opening)
        for number, power in enumerate([_BROAD] * _BROAD_ROUNDS + [_NARROW], 1):
            if self.run.should_stop():
                break
            self._condense(x, power)
            found = self._moved(self._drawn.weighted, x, _descent)
            if power == _BROAD and number > 1:
                # The broad rounds have independent sampling errors, so their running mean is better than any one.
                found = np.clip(x + (found - x) / number, self.problem.lower, self.problem.upper)
            x = found
        self._propose(x)

    def _descend_further(self) -> None:
        """Repeat the opening's last descent while it gains, as it does if the broad rounds had bad luck."""
        for _ in range(_MOST_FURTHER_DESCENTS):
            before = self.count.weight
            if not self._condense_at_best(_NARROW) or self.count.weight >= (1 - _LEAST_DESCENT_GAIN) * before:
                return
            self._propose(self._moved(self._drawn.weighted, self.x, _descent))

    def _lower_bound(self) -> float:
        """Conflicts among some of the rows are conflicts of the whole."""
        search = Search(self._drawn.plain, self.run, self.x)
        with self.run.quietly():
            search.make(_bounding)
        if self.run.should_stop():
            return search.best.bound
        return max(search.best.bound, hopeless_weight(self.problem, self.run.settings.tolerance))

    def _close_in(self, bound: float) -> None:
        """Search around the best point until that stops paying. Under a time limit, the rounds grow longer."""
        run, effort = self.run, SearchEffort()
        work = _ROUND_WORK + pass_work(self.problem)
        effort.add(work * _BROAD_ROUNDS, self.count.weight, ends_opening=False)
        for number in itertools.count(1):
            run.state |= {"rounds": self._searches, "lower bound": bound}
            if is_at_most(self.count.weight, bound) or run.should_stop():
                return
            move = partial(_closing, number * work if has_time_limit(run) else work)
            self._propose(self._moved(self._drawn.weighted, self.x, move))
            if not self._condense_at_best(_NARROW):
                return
            effort.add(2 * work, self.count.weight, ends_opening=False)  # the search and the pass
            has_paid = effort.last_gain == effort.work
            if not has_time_limit(run) and (not has_paid or number >= _MOST_CLOSING_ROUNDS):
                return

    def _centre(self) -> None:
        """Centre among the nearest rows. If that violates rows that were not drawn, draw those too and try again."""
        rejected: list[np.ndarray] = []
        self._condense_at_best(_NARROW)
        while len(rejected) < _MOST_CENTRINGS and not self.run.should_stop():
            if rejected:
                self._condense(self.x, _NARROW, rejected=rejected)
            start = self.x if rejected else best_multiple(self._drawn.weighted, self.x, self.run.settings.tolerance)
            with self.run.quietly():
                centre = centre_and_gain(self._drawn.weighted, start, self.run)
            self._propose(centre)
            self._count_proposals()
            if np.array_equal(centre, self.x):
                break
            rejected.append(centre)
        self._count_proposals()

    def _moved(self, condensed: Problem, x: np.ndarray, move: Callable[[Portfolio], Work]) -> np.ndarray:
        self._searches += 1
        search = Search(condensed, self.run, x, seed=self._searches)
        with self.run.quietly():
            search.make(move)
        return search.best.x

    def _condense_at_best(self, power: float) -> bool:
        """Count the proposals, and have a draw around the best point. If the run is to stop, it only returns False.

        That takes no pass if the last draw still serves, one if a lone proposal proves best, and otherwise two.
        """
        if self.run.should_stop():
            return False
        if len(self._uncounted) == 1:  # it is usually the best, and then one pass does both
            self._condense(self._uncounted.pop(), power)
        self._count_proposals()
        last = self._last_draw
        if last is None or last.x is not self.x or last.power != power:
            self._condense(self.x, power)
        return True

    def _condense(
        self, x: np.ndarray, power: float, size: float | None = None, rejected: Sequence[np.ndarray] = ()
    ) -> None:
        """Draw around x, and count it."""
        began, seed = self.run.seconds, self.run.settings.seed + self._searches + 1
        self._last_draw = None  # so that two are not held at once
        with self.run.phase("condense"):
            self._last_draw = self._condenser.draw(x, power, size or condensed_rows(self.problem), seed, rejected)
        self._pass_seconds = self.run.seconds - began
        self._keep_if_best(x, self._last_draw.recount)

    @property
    def _drawn(self) -> Condensed:
        assert self._last_draw is not None
        return self._last_draw

    def _propose(self, x: np.ndarray) -> None:
        is_counted = self.count.weight < np.inf and np.array_equal(x, self.x)
        if not is_counted:
            self._uncounted.append(x)

    def _count_proposals(self) -> None:
        points, self._uncounted = self._uncounted, []
        if points:
            with self.run.phase("recount"):
                counts = count_each(self.problem, points, self.run.settings.tolerance)
            for x, count in zip(points, counts, strict=True):
                self._keep_if_best(x, count)

    def _keep_if_best(self, x: np.ndarray, count: Count) -> None:
        """Of the points that violate a hard row, only the origin is kept, since an LP has put it nearly inside them."""
        if count.weight <= self.count.weight and (count.weight < np.inf or x is self._origin):
            self.x, self.count = x, count
            if count.weight < np.inf:
                self.run.record("search", x, objective=count.weight, n_violated=count.rows)
