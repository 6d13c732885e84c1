"""`Search`: run the moves on rows in memory until the count is proved, the work stops paying, or time is up.

Where the rows fit, every rank searches its own copy from its own seed. The ranks meet after each slice of work, to
share the best point and to decide together whether to go on.
"""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict
from functools import cached_property

import numpy as np

from pmaxf.feasibility.centring import best_multiple, centre_and_gain
from pmaxf.feasibility.decided_rows import hopeless_weight
from pmaxf.feasibility.search.effort import SearchEffort, has_time_limit, time_share
from pmaxf.feasibility.search.incumbent import Incumbent
from pmaxf.feasibility.search.moves.ransac import are_mostly_two_sided
from pmaxf.feasibility.search.own_copy import OwnCopy
from pmaxf.feasibility.search.portfolio import Portfolio
from pmaxf.feasibility.work import CALL, RECORD_SECONDS, SLICE, Work, advance
from pmaxf.ipm.conditioning import has_distant_origin
from pmaxf.model.problem import Problem
from pmaxf.model.run import Run

# Under a time limit, the paper's centring and then the moves each get this share of the time that is left.
_PAPER_SHARE = 1 / 2
_SEARCH_SHARE = 2 / 3
# But the moves leave the last centring no more than the time of a few of its rounds, plus a little.
_CENTRING_ROUNDS = 3
_CENTRING_SECONDS = 0.05

# The work between two meetings is this part of all the work so far, as a short search may end early, within limits.
_MEETING_SHARE = 1 / 4
_MEETING_WORK = (5 * CALL, SLICE / 2)

Move = Callable[[Portfolio], Work]


class Search:
    """The problem has explicit weights and no objective, and x is within its bounds. Every method is collective.

    `exact.prover` overrides `_search` and `_record`, to put turns of branch and cut around `_open` and `_go_on`.
    """

    def __init__(self, problem: Problem, run: Run, x: np.ndarray, seed: int = 0) -> None:
        self.problem, self.run, self._seed = problem, run, seed
        self.best = Incumbent(problem, run, x)
        self._work = 0.0
        self._recorded_weight = self.best.weight
        self._recorded_at = run.seconds

    def sample(self) -> None:
        """Look for a plane that many ranges or equalities share. That is often done before an elastic LP would be."""
        if are_mostly_two_sided(self.problem):
            self.make(Portfolio.sample)

    def improve(self, origin: np.ndarray, bound: float) -> tuple[np.ndarray, float]:
        """The centred best point and the lower bound, from the elastic optimum or the user's start and a known bound.

        The paper's answer is among the starts, so the search cannot end worse unless a time limit cuts that short.
        """
        problem, run, best = self.problem, self.run, self.best
        origin = best_multiple(problem, origin, best.tolerance)
        papers_x, round_seconds = self._start_from_paper(origin)
        best.bound = max(bound, hopeless_weight(problem, best.tolerance))
        with time_share(run, _SEARCH_SHARE, needed_after=_CENTRING_ROUNDS * round_seconds + _CENTRING_SECONDS):
            if not best.is_proved and not run.should_stop():
                best.shrink_if_distant()
                has_sampled = self._work > 0
                if has_sampled and has_distant_origin(problem, best.units, best.x):
                    del self._copy, self._portfolio  # to be made again, in variables that are shifted to the best point
                self._search(self._copy.convert(origin))
        x = papers_x if best.x is papers_x else centre_and_gain(problem, best.x, run)
        return x, float(best.bound)

    def make(self, move: Move, is_enough: Callable[[float, bool], bool] | None = None, phase: str = "search") -> None:
        """Run each rank's move to its end, or until `is_enough(work just done, whether it has ended)` at a meeting."""
        team, run, portfolio = self.problem.team, self.run, self._portfolio
        self._copy.share()
        work, is_over = move(portfolio), False
        with run.phase(phase):
            while not (is_over or self.best.is_proved or run.should_stop()):
                done, has_ended = advance(work, np.clip(_MEETING_SHARE * self._work, *_MEETING_WORK))
                most_done, is_any_going = team.max(np.array([done, not has_ended], np.float64))
                self._work += most_done
                self._copy.share()
                is_over = not is_any_going
                if is_enough and is_enough(float(most_done), is_over):
                    is_over = True
                self._record_if_due()

    @cached_property
    def _copy(self) -> OwnCopy:
        """Made on first use, since a feasible system may need none."""
        return OwnCopy(self.best)

    @cached_property
    def _portfolio(self) -> Portfolio:
        # The work at a checkpoint is part of the seed, so that a resumed run does not repeat the same moves.
        seed = [self.run.settings.seed, self._seed, int(self._saved_effort().work), self.problem.team.rank]
        return Portfolio(self._copy.best, np.random.default_rng(seed))

    def _start_from_paper(self, origin: np.ndarray) -> tuple[np.ndarray, float]:
        """Offer the origin and the paper's answer. Returns that answer, and the seconds that each centre took."""
        run, best = self.run, self.best
        began, n_records = run.seconds, len(run.history)
        # If a point has been logged already, the centring runs quietly, or the count in the log would rise again.
        is_quiet = best.weight < np.inf and n_records > 0
        with time_share(run, _PAPER_SHARE), run.quietly() if is_quiet else nullcontext():
            x = centre_and_gain(self.problem, origin, run)
        n_centres = max(len(run.history) - n_records - 1, 1)  # its first record is of the origin
        round_seconds = (run.seconds - began) / n_centres
        best.offer_start(origin)
        best.offer_start(x)
        if not is_quiet:
            self._recorded_weight = best.weight
        return x, round_seconds

    def _search(self, origin: np.ndarray) -> None:
        self._open(origin)
        self._go_on(origin)

    def _open(self, origin: np.ndarray, uses_all_time: bool = True) -> None:
        """The opening, unless it ended before a checkpoint."""
        if self._saved_effort().opening is None:
            self._spend(lambda portfolio: portfolio.opening(origin), np.inf, uses_all_time)

    def _go_on(self, origin: np.ndarray, uses_all_time: bool = True) -> None:
        least_work = self.problem.team.max(self._portfolio.least_work())
        self._spend(lambda portfolio: portfolio.rest(origin), least_work, uses_all_time)

    def _spend(self, move: Move, least_work: float, uses_all_time: bool) -> None:
        """Make a move until the effort is spent or, if there is a time limit and it `uses_all_time`, until then."""
        run, effort = self.run, self._saved_effort()

        def is_spent(work: float, has_ended: bool) -> bool:
            effort.add(work, self.best.weight, ends_opening=has_ended)
            run.state |= {"budget": asdict(effort), "lower bound": float(self.best.bound)}
            if uses_all_time and has_time_limit(run):
                return False
            return effort.is_spent(least_work, self._portfolio.most_work)

        if not is_spent(0.0, False):
            self.make(move, is_spent)

    def _saved_effort(self) -> SearchEffort:
        """The effort lives in the run's state, which is what a checkpoint saves."""
        return SearchEffort(**self.run.state.get("budget", {}))

    def _record_if_due(self) -> None:
        """Record each better point, and the best one from time to time."""
        is_late = self.run.seconds > self._recorded_at + RECORD_SECONDS and self.best.weight < np.inf
        if self.problem.team.any(is_late or self.best.weight < self._recorded_weight):
            self._record()

    def _record(self) -> None:
        self._record_as("search")

    def _record_as(self, phase: str, **figures: float) -> None:
        best = self.best
        self.run.record(phase, best.x, objective=best.weight, n_violated=best.count_rows(), **figures)
        self._recorded_weight = best.weight
        self._recorded_at = self.run.seconds
