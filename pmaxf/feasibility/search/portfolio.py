"""`Portfolio`: the moves that a system's shape allows, their first shares of the work, and how much work it deserves.

Shape decides only what can run at all. Which moves then get the work is measured: see `work.interleave`.
"""

from functools import cached_property

import numpy as np

from pmaxf.feasibility.search.effort import WORTH
from pmaxf.feasibility.search.incumbent import Incumbent
from pmaxf.feasibility.search.moves.annealing import Annealing
from pmaxf.feasibility.search.moves.bands import BandSearch, band_size
from pmaxf.feasibility.search.moves.many_columns import InteriorSearch
from pmaxf.feasibility.search.moves.ransac import SampledStarts
from pmaxf.feasibility.search.moves.smoothing import WIDTH, SmoothSearch
from pmaxf.feasibility.search.moves.vertices import VertexSearch
from pmaxf.feasibility.simplex.vertex import MOST_COLUMNS
from pmaxf.feasibility.work import SECOND, Stage, Work, interleave

LEAST_WORK, MOST_WORK = 0.06 * SECOND, 14 * SECOND  # the floor and ceiling of a search without a time limit
_MOST_PASSES = 250  # over A; the ceiling is raised to this for large systems
_HARDLY_BETTER = 0.995  # an opening that leaves more than this share of the weight also tries a fresh start
_HOPED_GAIN = 0.25  # in rows for each column: about what a search of a local minimum's surroundings wins
_CONFIRMED_EFFORT = 0.25  # of the least work, once the sampled starts keep finding the same plane

_WHOLE_BANDS = 2  # up to this many bands of rows, the pivots see all of them
_ANNEALING_COLUMNS = 32  # with fewer, a pivot costs little more than a coordinate's step, and goes farther
_SAMPLING_ROWS_PER_COLUMN, _MOST_SAMPLING_COLUMNS = 5, 100  # RANSAC needs many rows to choose from, and few columns
_SMOOTHING_ENTRIES = 30_000  # with fewer, a descent's Python costs more than a removal
# The first shares of the work, beside those that the LP moves declare for themselves.
_ANNEALING_SHARE, _SAMPLING_SHARE, _SMOOTHING_SHARE, _TALL_SMOOTHING_SHARE = 4.0, 0.2, 1.0, 3.0


class Portfolio:
    """Its stages are collective over the incumbent's team. `rng` differs between ranks."""

    def __init__(self, best: Incumbent, rng: np.random.Generator) -> None:
        self.best, self.rng, problem = best, rng, best.problem
        self._n = n = int(np.sum((problem.lower < problem.upper) & (problem.column_norms > 0)))
        self._is_alone = problem.team.size == 1
        self.most_work = max(MOST_WORK, _MOST_PASSES * best.offer_work)
        self._lp_moves: VertexSearch | BandSearch | InteriorSearch
        if n > MOST_COLUMNS or not self._is_alone:
            affordable = max(self.most_work, SECOND * (best.run.settings.time_limit or 0))
            self._lp_moves = InteriorSearch(best, rng, affordable)
        elif problem.m > _WHOLE_BANDS * band_size(n):
            self._lp_moves = BandSearch(best, rng)
        else:
            self._lp_moves = VertexSearch(best, rng)
        self._can_move = n > 0 and getattr(self._lp_moves, "can_move", True)
        self._fresh_start = self._lp_moves.fresh_start if isinstance(self._lp_moves, BandSearch) else None
        self._settle = None if isinstance(self._lp_moves, InteriorSearch) else self._lp_moves.settle
        self._smoother = SmoothSearch(best, rng, self._settle, self._fresh_start)
        self._smooths = problem.m > 2 * n and (problem.entries > _SMOOTHING_ENTRIES or self._fresh_start is not None)
        self._has_sampled = False

    def sample(self) -> Work:
        """Search from starts that owe nothing to the elastic LP."""
        if self._starts and not self._has_sampled:
            self._has_sampled = True
            yield from self._starts.opening()

    def opening(self, origin: np.ndarray) -> Work:
        """One turn for each move that may gain much at once. `origin` is the elastic optimum or the user's start."""
        if not self._can_move:
            return
        yield from self.sample()
        before = self.best.weight
        yield from self._lp_moves.opening(origin)
        if self._annealing:
            yield self._annealing.system.work
            if not (yield from self._annealing.opening()):
                self._annealing = None
        if self._smooths:
            yield from self.descend()
        if self._fresh_start and self.best.weight > _HARDLY_BETTER * before and not self._is_confirmed:
            yield from self._smoother.run(0)  # the best point may be a constant classifier, which no descent leaves

    def rest(self, origin: np.ndarray) -> Work:
        """The rest of the search, after the opening: all moves in turn, without end unless there are none."""
        if not self._can_move:
            return
        stages: list[Stage] = [*self._lp_moves.stages(origin), self._lp_moves.bounding()]
        if self._annealing:
            stages.append((self.best.with_backoff(self._annealing.run), _ANNEALING_SHARE))
        if self._starts:
            stages.append((self._starts.sampling(), _SAMPLING_SHARE))
        if self._smooths:
            share = _TALL_SMOOTHING_SHARE if self._fresh_start else _SMOOTHING_SHARE
            stages.append((self.best.with_backoff(self._smoother.run), share))
        yield from interleave(stages, lambda: self.best.weight)

    def settle(self) -> Work:
        """Move to a vertex beside the best point, where rows that it nearly satisfies hold exactly."""
        if self._can_move and self._settle:
            yield from self._settle(self.best.x)

    def descend(self, width: float = WIDTH) -> Work:
        """Minimise the smoothed count, from the best point."""
        if self._can_move:
            yield from self._smoother.descend(self.best.x, width)

    def bound(self) -> Work:
        """Raise the lower bound by packing conflicts."""
        if self._can_move:
            yield from self._lp_moves.bound()

    def least_work(self) -> float:
        """The least work after the opening: what the LP moves ask for, or less if the gain to hope for is small."""
        best = self.best
        fair = self._lp_moves.fair_work * (_CONFIRMED_EFFORT if self._is_confirmed else 1.0)
        rows_at_stake = best.problem.team.sum(int(best.violated.sum())) * (1 - best.bound / (best.weight or 1.0))
        return max(LEAST_WORK, min(fair, WORTH * _HOPED_GAIN * self._n / (1 + rows_at_stake)))

    @property
    def _is_confirmed(self) -> bool:
        return self._starts is not None and self._starts.is_confirmed

    @cached_property
    def _starts(self) -> SampledStarts | None:
        problem = self.best.problem
        suits = problem.n <= _MOST_SAMPLING_COLUMNS and problem.m >= _SAMPLING_ROWS_PER_COLUMN * problem.n
        if suits and self._is_alone and self._can_move:
            return SampledStarts(self.best, self.rng, self._follow_up)
        return None

    @cached_property
    def _annealing(self) -> Annealing | None:
        return Annealing(self.best, self.rng) if self._is_alone and self._n >= _ANNEALING_COLUMNS else None

    def _follow_up(self, x: np.ndarray, two_sided: bool) -> Work:
        """Search from a sampled start. A fit to ranges or equalities needs only settling; others are smoothed first."""
        return self._settle(x) if self._settle and (two_sided or not self._smooths) else self._smoother.descend(x)
