"""`ProvingSearch`: the search, with turns of branch and cut before, within and after it.

The default method gives a small system one brief turn. `method="exact"` goes on until the count is proved.
"""

from functools import cached_property

import numpy as np

from pmaxf.feasibility.exact.tree import Tree
from pmaxf.feasibility.search.driver import Search
from pmaxf.feasibility.search.effort import time_share
from pmaxf.feasibility.search.portfolio import Portfolio
from pmaxf.feasibility.work import SECOND

# The tree holds a dense table of (m + n) × n entries, and factoring that takes n operations for each.
MOST_ENTRIES = 1e7
_MOST_OPERATIONS = 2e9

# A small system is often proved by a short turn of the tree, sooner than the search would have ended.
_SMALL_ENTRIES = 1e4
_DEFAULT_TURN = 0.1 * SECOND  # after the default method's opening
_FIRST_TURN = 0.5 * SECOND  # before the exact method's search
# The tree grows exponentially with the gap, in rows, times the columns. The default method tries it up to this product.
_SMALL_GAP = 250.0
_MOST_PACKED = 4  # packing seldom shrinks a gap by more than this factor

_SEARCH_SHARE = 1 / 2  # the most of a time limit that the exact method's search takes from the tree

TOO_LARGE = "The system is too large for branch and cut, so the search runs alone."


class ProvingSearch(Search):
    _records_tree = False  # true while the exact method's tree grows

    def _search(self, origin: np.ndarray) -> None:
        is_exact = self.run.settings.method == "exact"
        if not self._has_room_for_a_tree():
            if is_exact:
                self.run.mention(TOO_LARGE)
            super()._search(origin)
        elif is_exact:
            self._prove(origin)
        else:
            self._open(origin)
            if self._entries <= _SMALL_ENTRIES and self._has_small_gap():
                self._branch_and_cut(_DEFAULT_TURN)
            self._go_on(origin)

    def _prove(self, origin: np.ndarray) -> None:
        with time_share(self.run, _SEARCH_SHARE):
            if self._entries <= _SMALL_ENTRIES:
                self._branch_and_cut(_FIRST_TURN)
            self._open(origin, uses_all_time=False)
            self._go_on(origin, uses_all_time=False)
        self._branch_and_cut(np.inf)
        self._go_on(origin)  # with any time that is left, where rounding has kept the tree from a proof

    @property
    def _entries(self) -> int:
        return (self.problem.m + self.problem.n) * self.problem.n

    def _has_room_for_a_tree(self) -> bool:
        has_all_rows = self._portfolio.best.problem.team.size == 1
        return has_all_rows and self._entries <= min(MOST_ENTRIES, _MOST_OPERATIONS / self.problem.n)

    def _has_small_gap(self) -> bool:
        """Packing comes first. It often closes the gap, and then the tree's kernels need not be compiled."""
        best = self.best
        widest_gap = best.count_rows() * self.problem.n
        if best.is_proved or widest_gap > _MOST_PACKED * _SMALL_GAP:
            return False
        self.make(Portfolio.bound)
        return widest_gap * (1 - best.bound / best.weight) <= _SMALL_GAP

    def _branch_and_cut(self, work: float) -> None:
        """Grow the tree for this much work, or until no node is open."""
        best, run = self.best, self.run
        if best.is_proved or best.weight == np.inf or run.should_stop():
            return

        def is_enough(done: float, _: bool) -> bool:
            nonlocal work
            work -= done
            bound, n_open = self._tree.meet()
            best.bound = max(best.bound, bound)
            return work <= 0 or n_open == 0

        self._records_tree = run.settings.method == "exact"
        self.make(lambda _: self._tree.grow(), is_enough, phase="branch and cut")
        if self._records_tree:
            self._record()
        self._records_tree = False

    @cached_property
    def _tree(self) -> Tree:
        return Tree(self._portfolio, self.problem.team, self.run.state.get("tree"))

    def _record(self) -> None:
        if not self._records_tree:
            super()._record()
            return
        best, run = self.best, self.run
        bound = float(min(best.bound, best.weight))
        if self.problem.team.any(run.callback is not None):  # only a callback can save a checkpoint
            run.state |= {"tree": self._tree.saved(), "lower bound": bound}
        self._record_as("exact", lower_bound=bound, gap=1 - bound / best.weight if best.weight else 0.0)
