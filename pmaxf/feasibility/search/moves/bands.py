"""The vertex moves for a system with too many rows to pivot on: they run on a band of rows near the point."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from pmaxf.feasibility.gathering import gathered
from pmaxf.feasibility.search.incumbent import Incumbent
from pmaxf.feasibility.search.moves.vertices import Rebuild, VertexSearch
from pmaxf.feasibility.search.nearness import nearness
from pmaxf.feasibility.simplex.vertex import pivot_work
from pmaxf.feasibility.work import SECOND, Stage, Work, Working, limited, repeated
from pmaxf.model.checks.violation import shortfall, violated_rows, violated_weight
from pmaxf.model.problem import Problem
from pmaxf.rows import sampling

Move = Callable[[VertexSearch], Work]

_BAND_ROWS, _BAND_ROWS_PER_COLUMN = 1000, 10
_POWER = 2.0  # of the distance; about half of a band are then the very nearest rows
# A narrow band makes pivots cheap, and a wide one lets them go farther without losing rows outside it.
_WIDTHS, _WIDENING, _NARROWING = (0.5, 3.0), 1.5, 0.85
_PIVOTS_IN_A_BAND, _PASSES_IN_A_BAND = 1e4, 10  # the work after which the band is drawn again
_PIVOTS_PER_COLUMN = 1.2e4  # the least work that these moves ask of the search
_ROAMING_TURN = 3  # of the attempts after a stall, one in this many is a long walk at a high temperature
_CHEAP_BOUND = 0.1 * SECOND  # packing conflicts is part of the opening if it costs less than this
_MOST_WIN_BACKS = 6  # times that a band is widened by the rows that a move violated outside it
_BAND_PASSES = 4  # what drawing a band costs
_POLISHING_SHARE, _RESTARTING_SHARE, _BOUNDING_SHARE = 4.0, 1.5, 1.0


def band_size(n: int) -> int:
    return _BAND_ROWS + _BAND_ROWS_PER_COLUMN * n


class BandSearch:
    """All rows are on one rank. Each rank draws its own bands, so more ranks see more of the rows."""

    def __init__(self, best: Incumbent, rng: np.random.Generator) -> None:
        self.best, self.rng, self.problem, self.size = best, rng, best.problem, band_size(best.problem.n)
        self.step_work = pivot_work(self.size, self.problem.n, self.size * self.problem.entries / self.problem.m)
        self.fair_work = _PIVOTS_PER_COLUMN * self.problem.n * self.step_work
        self._recipes: list[Rebuild] = []
        self._width, self._has_lost = 1.0, False
        """The size of the next band to polish in, and whether the last move lost rows outside its own."""
        self._has_stalled = False
        self._runner_up: tuple[np.ndarray, float] | None = None
        """The best of the settled points that were not the best, and its weight. It may lie in a deeper basin."""

    def opening(self, origin: np.ndarray) -> Work:
        if self._has_few_violated(origin):
            yield from self._restart(origin, 0)
        if _PIVOTS_IN_A_BAND * self.step_work < _CHEAP_BOUND:  # a short search would end before packing had a turn
            yield from self.bound()

    def stages(self, origin: np.ndarray) -> list[Stage]:
        stages = [(self.polishing(), _POLISHING_SHARE)]
        if self._has_few_violated(origin):
            stages.append(
                (self.best.with_backoff(lambda attempt: self._restart(origin, attempt + 1)), _RESTARTING_SHARE)
            )
        return stages

    def polishing(self) -> Work:
        """Search around the best point. When that stalls, follow the runner-up for as long as it gains, or roam."""
        work = max(_PIVOTS_IN_A_BAND * self.step_work, _PASSES_IN_A_BAND * self.best.offer_work)

        def polish(attempt: int) -> Work:
            before, self._has_lost = self.best.weight, False
            x, weight = self._runner_up if self._runner_up and self._has_stalled else (self.best.x, before)
            if self._has_stalled and attempt % _ROAMING_TURN == 0:
                reached, x = yield from self._refine(x, _WIDTHS[1] * self.size, lambda band: band.roam(work))
            else:
                reached, x = yield from self._refine(
                    x, self._width * self.size, lambda band: limited(band.polishing(), work)
                )
                self._width = np.clip(self._width * (_WIDENING if self._has_lost else _NARROWING), *_WIDTHS)
            if self._has_stalled:
                self._runner_up = (x, reached) if self.best.weight < reached < weight else None
            self._has_stalled = self.best.weight >= before

        return repeated(polish)

    def bounding(self) -> Stage:
        return self.bound(), _BOUNDING_SHARE

    def bound(self) -> Work:
        """Conflicts within a band are conflicts of the whole."""
        best = self.best
        chosen = self._band(best.x, best.violated, self.size)
        # Every conflict needs a violated row, and gross outliers are too far away to be in a band by themselves.
        chosen[self._draw(best.violated, self.size / 4)[0]] = True
        local = self._copy_of(chosen, best.x)
        for work in self._apply(local, lambda band: limited(band.bound(), _PIVOTS_IN_A_BAND * self.step_work)):
            best.bound = max(best.bound, local.bound)
            yield work

    def settle(self, x: np.ndarray) -> Working[float]:
        """Make exact a point that lies near its rows."""
        weight, x = yield from self._refine(x, self.size, VertexSearch.settle)
        if self.best.weight < weight < (self._runner_up[1] if self._runner_up else np.inf):
            self._runner_up = x, weight
        return weight

    def fresh_start(self, attempt: int) -> Working[np.ndarray]:
        """What removal finds on a random sample of the rows."""
        weight = np.array(self.problem.weights(1.0))
        hard, chosen = np.isinf(weight), np.zeros(len(weight), bool)
        for scores, size in ((np.where(hard, 0.0, weight), self.size), (hard, self.size / 4)):
            rows, chances = self._draw(scores, size)
            chosen[rows], weight[rows] = True, weight[rows] / chances
        local = self._copy_of(chosen, self.best.x, self.problem.replace(weight=weight))
        local.forget()
        yield from self._apply(local, partial(VertexSearch.restart, attempt=attempt))
        return local.x

    def _has_few_violated(self, x: np.ndarray) -> bool:
        return bool(violated_rows(self.problem, x, self.best.tolerance).sum() <= self.size / 2)

    def _restart(self, origin: np.ndarray, attempt: int) -> Working[float]:
        """Remove from all violated rows, which are few enough to fit in a band.

        The band is that of the elastic optimum: removal begins there, far from where the search has gone.
        """
        restart = partial(VertexSearch.restart, attempt=2 * attempt, is_quick=attempt == 0)
        return (yield from self._refine(origin, self.size, restart))[0]

    def _refine(self, x: np.ndarray, size: float, move: Move) -> Working[tuple[float, np.ndarray]]:
        """Make a move in a band around x, then win back any rows outside it that it lost. Returns the weight and x."""
        problem, best, weight = self.problem, self.best, self.problem.weights(1.0)
        violated = violated_rows(problem, x, best.tolerance)
        chosen = self._band(x, violated, size)
        for _ in range(_MOST_WIN_BACKS):
            local = self._copy_of(chosen, x)
            offered, began_at_best = local.weight, x is best.x
            for work in self._apply(local, move):
                yield work
                if local.weight < offered:  # the search may end at any yield, so a gain is passed on at once
                    offered, lag = local.weight, best.lag(best.offer(local.x)[0])
                    yield best.offer_work
                    if lag > 1 and began_at_best:  # the gain in the band is a loss on all rows, so stop here
                        break
            x, before = local.x, violated
            reached, violated = best.offer(x)
            lost = violated & ~chosen & (weight > 0) & (~before | np.isinf(weight))
            yield 2 * best.offer_work
            if not lost.any() or (reached := violated_weight(problem, violated & ~lost)) >= best.weight:
                break
            self._has_lost = True
            missing = np.where(lost, shortfall(problem, problem.rows.dot(x)) / best.units.row, 0.0)
            chosen[sampling.largest(problem.team, missing, int(size / 2))] = True
            chosen |= self._band(x, violated, size / 2)
            violated = violated & ~lost
            move = partial(VertexSearch.settle, given_up=violated[chosen])
        return reached, x

    def _band(self, x: np.ndarray, violated: np.ndarray, size: float) -> np.ndarray:
        """A mask of about `size` rows whose limits x is near, with every violated one if they are few."""
        problem, weight = self.problem, self.problem.weights(1.0)
        are_few = violated.sum() <= self.size / 2
        urgent = violated if are_few else violated & np.isinf(weight)
        scores = nearness(problem, problem.rows.dot(x), self.best.units.row, urgent, _POWER)
        scores[(weight == 0) | (problem.rows.influence == 0)] = 0.0
        chosen = np.zeros(len(weight), bool)
        chosen[self._draw(scores, size + are_few * violated.sum())[0]] = True
        return chosen

    def _draw(self, scores: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray]:
        return sampling.sample(self.problem.team, 0, scores, size, int(self.rng.integers(2**62)))

    def _copy_of(self, chosen: np.ndarray, x: np.ndarray, problem: Problem | None = None) -> Incumbent:
        units = replace(self.best.units, row=self.best.units.row[chosen])
        return Incumbent(gathered((problem or self.problem).subset(chosen)), self.best.run, x, units)

    def _apply(self, local: Incumbent, move: Move) -> Work:
        band = VertexSearch(local, self.rng, self._recipes)
        yield _BAND_PASSES * self.best.offer_work + band.system.work
        if band.can_move:
            yield from move(band)
