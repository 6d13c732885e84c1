"""`Search`: run the moves on rows in memory until the count is proved, the work stops paying, or time is up.

Where the rows fit, every rank searches its own copy from its own seed, and the best point is shared as it is found.
"""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict
from functools import cached_property

import numpy as np

from pmaxf.feasibility.centring import best_multiple, centre_and_gain
from pmaxf.feasibility.decided_rows import hopeless_weight
from pmaxf.feasibility.search.effort import Effort, has_time_limit, time_share
from pmaxf.feasibility.search.incumbent import Incumbent
from pmaxf.feasibility.search.moves.ransac import are_mostly_two_sided
from pmaxf.feasibility.search.own_copy import OwnCopy
from pmaxf.feasibility.search.portfolio import Portfolio
from pmaxf.feasibility.work import CALL, SLICE, Work, advance
from pmaxf.ipm.conditioning import has_distant_origin
from pmaxf.model.problem import Problem
from pmaxf.model.run import Run

_PAPER_SHARE, _SEARCH_SHARE = 1 / 2, 2 / 3  # of the time that is left
_CENTRING_ROUNDS, _CENTRING_SECONDS = 3, 0.05  # what is kept back from a time limit for the last centring
_FIRST_SLICE, _SLICE_GROWTH = 5 * CALL, 1 / 4  # the ranks meet often at first, as a short search may end early
_QUIET_SECONDS = 2.0  # the longest gap between records, which are what checkpoints save


class Search:
    """The problem has explicit weights and no objective, and x is within its bounds. Every method is collective."""

    def __init__(self, problem: Problem, run: Run, x: np.ndarray, seed: int = 0) -> None:
        self.problem, self.run, self.best = problem, run, Incumbent(problem, run, x)
        self._seed, self._work = seed, 0.0
        self._recorded, self._recorded_at = self.best.weight, run.seconds

    def sample(self) -> None:
        """Look for a plane that many ranges or equalities share. That is often done before an elastic LP would be."""
        if are_mostly_two_sided(self.problem):
            self.make(Portfolio.sample)

    def improve(self, origin: np.ndarray, bound: float) -> tuple[np.ndarray, float]:
        """The centred best point and the lower bound, from the elastic optimum or the user's start and a known bound.

        The paper's answer is among the starts, so the search cannot end worse unless a time limit cuts that short.
        """
        problem, run, best = self.problem, self.run, self.best
        origin, began, rounds = best_multiple(problem, origin), run.seconds, len(run.history)
        # If a point has been logged already, the centring runs quietly, or the count in the log would rise again.
        is_behind = best.weight < np.inf and bool(run.history)
        with time_share(run, _PAPER_SHARE), run.quietly() if is_behind else nullcontext():
            centred = centre_and_gain(problem, origin, run)
        round_seconds = (run.seconds - began) / max(len(run.history) - rounds - 1, 1)
        best.offer_start(origin)
        best.offer_start(centred)
        best.bound = max(bound, hopeless_weight(problem, best.tolerance))
        self._recorded = self._recorded if is_behind else best.weight
        with time_share(run, _SEARCH_SHARE, needed_after=_CENTRING_ROUNDS * round_seconds + _CENTRING_SECONDS):
            if not best.is_proved and not run.should_stop():
                best.shrink_if_distant()
                if "_portfolio" in vars(self) and has_distant_origin(problem, best.units, best.x):
                    del self._copy, self._portfolio  # to be made again, in variables that are shifted to the best point
                self._search(self._copy.convert(origin))
        return centred if best.x is centred else centre_and_gain(problem, best.x, run), float(best.bound)

    def make(
        self,
        move: Callable[[Portfolio], Work],
        is_enough: Callable[[float, bool], bool] = lambda *_: False,
        phase: str = "search",
    ) -> None:
        """Run each rank's move to its end, or until `is_enough(work just done, whether it has ended)`."""
        team, run, portfolio = self.problem.team, self.run, self._portfolio
        self._copy.share()
        stage, is_going = move(portfolio), True
        with run.phase(phase):
            while is_going and not self.best.is_proved and not run.should_stop():
                done, ended = advance(stage, min(SLICE / 2, max(_SLICE_GROWTH * self._work, _FIRST_SLICE)))
                done, is_going = team.max(np.array([done, not ended], np.float64))
                self._work += done
                self._copy.share()
                is_going = not is_enough(float(done), not is_going) and is_going
                self._record()

    @cached_property
    def _copy(self) -> OwnCopy:
        """Made on first use, since a feasible system may need none."""
        return OwnCopy(self.best)

    @cached_property
    def _portfolio(self) -> Portfolio:
        problem, run = self.problem, self.run
        resumed_at = int(run.state.get("budget", {}).get("work", 0))
        return Portfolio(
            self._copy.best, np.random.default_rng([run.settings.seed, self._seed, resumed_at, problem.team.rank])
        )

    def _search(self, origin: np.ndarray) -> None:
        self._open(origin)
        self._go_on(origin)

    def _open(self, origin: np.ndarray, uses_all_time: bool = True) -> None:
        if self.run.state.get("budget", {}).get("opening") is None:
            self._spend(lambda portfolio: portfolio.opening(origin), np.inf, uses_all_time)

    def _go_on(self, origin: np.ndarray, uses_all_time: bool = True) -> None:
        self._spend(
            lambda portfolio: portfolio.rest(origin), self.problem.team.max(self._portfolio.least_work()), uses_all_time
        )

    def _spend(self, move: Callable[[Portfolio], Work], least: float, uses_all_time: bool) -> None:
        """Make a move until the effort is spent or, if it `uses_all_time`, until a time limit."""
        run, effort = self.run, Effort(**self.run.state.get("budget", {}))

        def is_spent(work: float = 0.0, ends_opening: bool = False) -> bool:
            effort.add(work, self.best.weight, ends_opening)
            run.state |= {"budget": asdict(effort), "lower bound": float(self.best.bound)}
            return not (uses_all_time and has_time_limit(run)) and effort.is_spent(least, self._portfolio.most_work)

        if not is_spent():
            self.make(move, is_spent)

    def _record(self) -> None:
        best, run, team = self.best, self.run, self.problem.team
        is_due = team.any(run.seconds > self._recorded_at + _QUIET_SECONDS)
        if best.weight < self._recorded or (is_due and best.weight < np.inf):
            run.record("search", best.x, objective=best.weight, n_violated=team.sum(int(best.violated.sum())))
            self._recorded, self._recorded_at = best.weight, run.seconds
