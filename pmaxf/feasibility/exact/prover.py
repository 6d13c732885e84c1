"""`ProvingSearch`: the search, with turns of branch and cut between its stages and after them.

The default method gives a small system one brief turn. `method="exact"` goes on until the count is proved.
"""

from functools import cached_property

import numpy as np

from pmaxf.feasibility.exact.tree import Tree
from pmaxf.feasibility.search.driver import Search
from pmaxf.feasibility.search.effort import time_share
from pmaxf.feasibility.search.portfolio import Portfolio
from pmaxf.feasibility.work import SECOND

MOST_ENTRIES, MOST_SETUP = 1e7, 2e9  # of the dense tableau, and of its entries times its columns
SMALL_ENTRIES, SMALL_GAP = 1e4, 250.0  # the gap is in rows times columns, with which the tree grows exponentially
BRIEF_TURN, FIRST_TURN = 0.1 * SECOND, 0.5 * SECOND  # of the default method and the exact one, on a small system
_MOST_PACKED = 4  # packing seldom shrinks a gap by more than this factor
_SEARCH_SHARE = 1 / 2  # the most of a time limit that the search takes from the tree
RECORD_SECONDS = 2.0


class ProvingSearch(Search):
    _is_branching = False

    def _search(self, origin: np.ndarray) -> None:
        run, problem = self.run, self.problem
        entries, is_exact = (problem.m + problem.n) * problem.n, run.settings.method == "exact"
        has_all_rows = self._portfolio.best.problem.team.size == 1
        if not has_all_rows or entries > MOST_ENTRIES or entries * problem.n > MOST_SETUP:
            if is_exact:
                run.mention("The system is too large for branch and cut, so the search runs alone.")
            super()._search(origin)
            return
        if is_exact:
            self._prove(origin, entries <= SMALL_ENTRIES)
            return
        self._open(origin)
        if entries <= SMALL_ENTRIES and self._has_small_gap():
            self._branch_and_cut(BRIEF_TURN)  # a proof this early spares the rest of the search
        self._go_on(origin)

    def _prove(self, origin: np.ndarray, is_small: bool) -> None:
        with time_share(self.run, _SEARCH_SHARE):
            if is_small:
                self._branch_and_cut(FIRST_TURN)  # the tree finds good points itself, and is often done by then
            self._open(origin, uses_all_time=False)
            self._go_on(origin, uses_all_time=False)
        self._branch_and_cut(np.inf)
        self._go_on(origin)  # with any time that is left, where rounding has kept the tree from a proof

    def _has_small_gap(self) -> bool:
        """Packing comes first. It often closes the gap, and then the tree's kernels need not be compiled."""
        best, n = self.best, self.problem.n
        violated = self.problem.team.sum(int(best.violated.sum()))
        if best.is_proved or violated * n > _MOST_PACKED * SMALL_GAP:
            return False
        self.make(Portfolio.bound)
        return violated * n * (1 - best.bound / best.weight) <= SMALL_GAP

    def _branch_and_cut(self, work: float) -> None:
        best, run = self.best, self.run
        if best.is_proved or best.weight == np.inf or run.should_stop():
            return

        def is_enough(done: float, _: bool) -> bool:
            nonlocal work
            bound, open_nodes = self._tree.meet()
            best.bound, work = max(best.bound, bound), work - done
            return work <= 0 or open_nodes == 0

        self._is_branching = run.settings.method == "exact"
        self.make(lambda _: self._tree.grow(), is_enough, phase="branch and cut")
        if self._is_branching:
            self._record_bound()
        self._is_branching = False

    @cached_property
    def _tree(self) -> Tree:
        return Tree(self._portfolio, self.problem.team, self.run.state.get("tree"))

    def _record(self) -> None:
        if not self._is_branching:
            super()._record()
        elif self.problem.team.any(
            self.best.weight < self._recorded or self.run.seconds > self._recorded_at + RECORD_SECONDS
        ):
            self._record_bound()

    def _record_bound(self) -> None:
        best, run, team = self.best, self.run, self.problem.team
        bound = float(min(best.bound, best.weight))
        if team.any(run.callback is not None):
            run.state |= {"tree": self._tree.saved(), "lower bound": bound}
        figures = {"lower_bound": bound, "gap": 1 - bound / best.weight if best.weight else 0.0}
        run.record("exact", best.x, objective=best.weight, n_violated=team.sum(int(best.violated.sum())), **figures)
        self._recorded, self._recorded_at = best.weight, run.seconds
