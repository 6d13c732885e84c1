"""`Portfolio`: the moves that a system's shape allows, their shares of the work, and how much work it deserves.

One of three classes makes the *LP moves*: removal and its kin. Each has an `opening`, the `shares` of its moves
in the rest of the search, a `bound` that packs conflicts, and the `wanted_work`. A move that ends far behind the best
point gives up most of its share: see `Incumbent.with_backoff`.
"""

from functools import cached_property

import numpy as np

from pmaxf.feasibility.search.effort import WORTH
from pmaxf.feasibility.search.incumbent import Incumbent
from pmaxf.feasibility.search.moves.annealing import Annealing
from pmaxf.feasibility.search.moves.bands import BandMoves, band_size
from pmaxf.feasibility.search.moves.many_columns import InteriorMoves
from pmaxf.feasibility.search.moves.ransac import SampledStarts
from pmaxf.feasibility.search.moves.smoothing import FIRST_WIDTH, Smoothing
from pmaxf.feasibility.search.moves.vertices import VertexMoves
from pmaxf.feasibility.simplex.vertex import MOST_COLUMNS
from pmaxf.feasibility.work import SECOND, Shared, Work, interleave

# The work of a search without a time limit.
_LEAST_WORK = 0.06 * SECOND
MOST_WORK = 14 * SECOND
_MOST_PASSES = 250  # over A; the ceiling is raised to this for large systems
_HOPED_GAIN = 0.25  # in rows for each column: about what a search of a local minimum's surroundings wins
_CONFIRMED_EFFORT = 0.25  # of the work that the moves ask for, once the sampled starts keep finding the same plane

# Which moves run.
_WHOLE_BANDS = 2  # up to this many bands of rows, the pivots see all of them
_ANNEALING_COLUMNS = 32  # with fewer, a pivot costs little more than a coordinate's step, and goes farther
_SMOOTHING_ROWS_PER_COLUMN = 2  # with fewer, most rows can be tight at once, and the count has no smooth outline
_SAMPLING_ROWS_PER_COLUMN = 5  # RANSAC needs many rows to choose from
_MOST_SAMPLING_COLUMNS = 100  # and each of its fits costs n² for every row
_HARDLY_BETTER = 0.995  # an opening that leaves more than this share of the weight also tries a fresh start

# Shares of the work, beside those that the LP moves declare for themselves.
_ANNEALING_SHARE = 4.0
_SMOOTHING_SHARE = 1.0  # beside the interior-point moves
_TALL_SMOOTHING_SHARE = 6.0  # as much as all the moves in bands, which seldom leave their basin


class Portfolio:
    """Its work is collective over the incumbent's team. `rng` differs between ranks."""

    def __init__(self, best: Incumbent, rng: np.random.Generator) -> None:
        self.best, self.rng, problem = best, rng, best.problem
        self.most_work = max(MOST_WORK, _MOST_PASSES * best.pass_work)
        self._n = int(np.sum((problem.lower < problem.upper) & (problem.column_norms > 0)))
        """The columns that can move."""
        self._has_all_rows = problem.team.size == 1
        self._lp_moves = moves = self._choose_lp_moves()
        self._can_move = self._n > 0 and (not isinstance(moves, VertexMoves) or moves.can_move)
        self._settle = None if isinstance(moves, InteriorMoves) else moves.settle
        self._fresh_start = moves.fresh_start if isinstance(moves, BandMoves) else None
        self._smoothing = Smoothing(best, rng, self._settle, self._fresh_start)
        # Where the pivots see all rows, they do better with the work.
        self._smooths = not isinstance(moves, VertexMoves) and problem.m > _SMOOTHING_ROWS_PER_COLUMN * self._n
        self._starts: SampledStarts | None = None
        """Once they have been sampled."""

    def sample(self) -> Work:
        """Search from starts that owe nothing to the elastic LP, unless that has been done."""
        problem = self.best.problem
        suits = problem.n <= _MOST_SAMPLING_COLUMNS and problem.m >= _SAMPLING_ROWS_PER_COLUMN * problem.n
        if suits and self._has_all_rows and self._can_move and self._starts is None:
            self._starts = SampledStarts(self.best, self.rng, self._follow_up)
            yield from self._starts.sample()

    def opening(self, origin: np.ndarray) -> Work:
        """One turn for each move that may gain much at once. `origin` is the elastic optimum or the user's start."""
        if not self._can_move:
            return
        yield from self.sample()
        before = self.best.weight
        yield from self._lp_moves.opening(origin)
        if self._annealing:
            has_gained = yield from self._annealing.opening()
            self._annealing = self._annealing if has_gained else None
        if self._smooths:
            yield from self.descend()
        # The best point may be a constant classifier, which no descent leaves.
        if self._fresh_start and self.best.weight > _HARDLY_BETTER * before and not self._is_confirmed:
            yield from self._smoothing.run(0)

    def rest(self, origin: np.ndarray) -> Work:
        """The rest of the search, after the opening: all moves side by side, without end unless there are none."""
        if not self._can_move:
            return
        shares = self._lp_moves.shares(origin)
        if self._annealing:
            shares.append(Shared(self.best.with_backoff(self._annealing.run), _ANNEALING_SHARE))
        if self._smooths:
            share = _TALL_SMOOTHING_SHARE if isinstance(self._lp_moves, BandMoves) else _SMOOTHING_SHARE
            shares.append(Shared(self.best.with_backoff(self._smoothing.run), share))
        yield from interleave(shares)

    def settle(self) -> Work:
        """Move to a vertex beside the best point, where rows that it nearly satisfies hold exactly."""
        if self._can_move and self._settle:
            yield from self._settle(self.best.x)

    def descend(self, width: float = FIRST_WIDTH) -> Work:
        """Minimise the smoothed count, from the best point."""
        if self._can_move:
            yield from self._smoothing.descend(self.best.x, width)

    def bound(self) -> Work:
        """Raise the lower bound by packing conflicts."""
        if self._can_move:
            yield from self._lp_moves.bound()

    def least_work(self) -> float:
        """The least work after the opening: what the LP moves ask for, or what the gain to hope for is worth.

        That gain is a few rows for each column. As a share of the rows that the bound leaves open, it has its price in
        `WORTH`. So a million violated rows in ten columns get little work: a few of them make no difference.
        """
        best = self.best
        wanted = self._lp_moves.wanted_work * (_CONFIRMED_EFFORT if self._is_confirmed else 1.0)
        gap_rows = best.count_rows() * (1 - best.bound / (best.weight or 1.0))
        hoped_share = _HOPED_GAIN * self._n / (1 + gap_rows)
        return max(_LEAST_WORK, min(wanted, WORTH * hoped_share))

    def _choose_lp_moves(self) -> VertexMoves | BandMoves | InteriorMoves:
        best = self.best
        if self._n > MOST_COLUMNS or not self._has_all_rows:
            return InteriorMoves(best, self.rng, max(self.most_work, SECOND * (best.run.settings.time_limit or 0)))
        if best.problem.m > _WHOLE_BANDS * band_size(self._n):
            return BandMoves(best, self.rng, self._n)
        return VertexMoves(best, self.rng)

    @property
    def _is_confirmed(self) -> bool:
        return self._starts is not None and self._starts.is_confirmed

    @cached_property
    def _annealing(self) -> Annealing | None:
        """Made on first use, as it copies the rows. The opening drops it if it gains nothing."""
        return Annealing(self.best, self.rng) if self._has_all_rows and self._n >= _ANNEALING_COLUMNS else None

    def _follow_up(self, x: np.ndarray, are_two_sided: bool) -> Work:
        """Search from a sampled start. A fit to ranges or equalities needs only settling; others are smoothed first."""
        if self._settle and (are_two_sided or not self._smooths):
            return self._settle(x)
        return self._smoothing.descend(x)
