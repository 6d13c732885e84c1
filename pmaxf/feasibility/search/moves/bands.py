"""`BandMoves`: the moves of `vertices` for a system with too many rows to pivot on.

Each move runs on a fresh *band*, a random sample in which the rows nearest to the point are likeliest. It has an
incumbent of its own, whose gains are recounted on all rows.
"""

from collections.abc import Callable

import numpy as np

from pmaxf.feasibility.gathering import gathered
from pmaxf.feasibility.search.incumbent import Incumbent
from pmaxf.feasibility.search.moves.draws import new_seed
from pmaxf.feasibility.search.moves.vertices import VertexMoves
from pmaxf.feasibility.search.nearness import nearness
from pmaxf.feasibility.simplex.vertex import pivot_work
from pmaxf.feasibility.work import SECOND, Shared, Work, Working, limited, repeated
from pmaxf.model.checks.violation import violated_rows
from pmaxf.model.problem import Problem
from pmaxf.rows import sampling

# A narrow band makes pivots cheap, and a wide one lets them go farther without losing rows outside it.
_BAND_ROWS = 1000
_BAND_ROWS_PER_COLUMN = 10
_DISTANCE_POWER = 2.0  # about half of a band are then the very nearest rows
_FEW_VIOLATED = 1 / 2  # of a band: if no more rows are violated, all of them join it
_EXTRA_ROWS = 1 / 4  # of a band: the violated rows that join it for packing, or the hard ones for a fresh start

# A band is drawn again after this many pivots, or the work of this many passes if that is more.
_PIVOTS_IN_A_BAND = 1e4
_PASSES_IN_A_BAND = 10
_DRAWING_PASSES = 4  # what drawing one costs

_WANTED_PIVOTS_PER_COLUMN = 1.2e4  # the work that these moves ask for
_CHEAP_PACKING = 0.1 * SECOND  # packing conflicts is part of the opening if it costs less than this
_REBUILDING_SHARE = 4.0
_RESTARTING_SHARE = 1.5
_PACKING_SHARE = 1.0

BandMove = Callable[[VertexMoves], Work]


def band_size(n: int) -> int:
    return _BAND_ROWS + _BAND_ROWS_PER_COLUMN * n


class BandMoves:
    """All rows are on one rank. Each rank draws its own bands, so more ranks see more of the rows."""

    def __init__(self, best: Incumbent, rng: np.random.Generator, n: int) -> None:
        """`n` counts the columns that can move."""
        self._best, self._rng, self._problem = best, rng, best.problem
        self._size = band_size(n)
        self._pivot_work = pivot_work(self._size, n, self._size * best.problem.entries / best.problem.m)
        self.wanted_work = _WANTED_PIVOTS_PER_COLUMN * n * self._pivot_work

    def opening(self, origin: np.ndarray) -> Work:
        if _PIVOTS_IN_A_BAND * self._pivot_work < _CHEAP_PACKING:  # a short search would end before packing had
            yield from self.bound()

    def shares(self, origin: np.ndarray) -> list[Shared]:
        shares = [Shared(self.rebuilding(), _REBUILDING_SHARE), Shared(self.bound(), _PACKING_SHARE)]
        # Removal begins at the elastic optimum, and needs all the rows that are violated there in its band.
        if self._are_few(violated_rows(self._problem, origin, self._best.tolerance)):
            restarting = self._best.with_backoff(
                lambda attempt: self._move_near(origin, lambda band: band.restart(attempt))
            )
            shares.append(Shared(restarting, _RESTARTING_SHARE))
        return shares

    def rebuilding(self) -> Work:
        """In one band around the best point after another."""
        work = max(_PIVOTS_IN_A_BAND * self._pivot_work, _PASSES_IN_A_BAND * self._best.pass_work)
        return repeated(lambda _: self._move_near(self._best.x, lambda band: limited(band.rebuilding(), work)))

    def bound(self) -> Work:
        """Conflicts within a band are conflicts of the whole."""
        best = self._best
        chosen = self._band(best.x, best.violated)
        # Every conflict needs a violated row, and gross outliers are too far away to be in a band by themselves.
        chosen[self._draw(best.violated, _EXTRA_ROWS * self._size)[0]] = True
        local = self._local_incumbent(self._problem, chosen, best.x)
        for work in self._run(local, lambda band: limited(band.bound(), _PIVOTS_IN_A_BAND * self._pivot_work)):
            best.bound = max(best.bound, local.bound)
            yield work

    def settle(self, x: np.ndarray) -> Working[float]:
        """Make exact a point that lies near its rows. Returns the weight reached."""
        return self._move_near(x, lambda band: band.settle(x))

    def fresh_start(self, attempt: int) -> Working[np.ndarray]:
        """What removal finds on an even sample of the rows, each weighted to stand for those not drawn."""
        weight = np.array(self._problem.weights(1.0))
        is_hard = np.isinf(weight)
        chosen = np.zeros(len(weight), bool)
        for scores, size in ((np.where(is_hard, 0.0, weight), self._size), (is_hard, _EXTRA_ROWS * self._size)):
            rows, chances = self._draw(scores, size)
            chosen[rows] = True
            weight[rows] /= chances
        local = self._local_incumbent(self._problem.replace(weight=weight), chosen, self._best.x)
        local.forget()
        yield from self._run(local, lambda band: band.restart(attempt))
        return local.x

    def _move_near(self, x: np.ndarray, move: BandMove) -> Working[float]:
        """Make a move in a band around x. Returns the weight, on all rows, at which it ended."""
        best = self._best
        chosen = self._band(x, violated_rows(self._problem, x, best.tolerance))
        local = self._local_incumbent(self._problem, chosen, x)
        began_at_best, offered_weight = x is best.x, local.weight
        for work in self._run(local, move):
            yield work
            if local.weight < offered_weight:  # the search may end at any yield, so a gain is passed on at once
                offered_weight = local.weight
                lag = best.lag(best.offer(local.x)[0])
                yield best.pass_work
                if lag > 1 and began_at_best:  # on all rows it is a loss beyond chance: x has left the band
                    break
        weight, _ = best.offer(local.x)
        yield best.pass_work
        return weight

    def _are_few(self, violated: np.ndarray) -> bool:
        return bool(violated.sum() <= _FEW_VIOLATED * self._size)

    def _band(self, x: np.ndarray, violated: np.ndarray) -> np.ndarray:
        """A mask of rows near x. Violated hard rows are drawn first, and so are the soft ones if they are few."""
        problem, weight = self._problem, self._problem.weights(1.0)
        if self._are_few(violated):
            urgent, size = violated, self._size + violated.sum()
        else:
            urgent, size = violated & np.isinf(weight), self._size
        scores = nearness(problem, problem.rows.dot(x), self._best.units.row, urgent, _DISTANCE_POWER)
        scores[(weight == 0) | (problem.rows.influence == 0)] = 0.0
        chosen = np.zeros(len(weight), bool)
        chosen[self._draw(scores, size)[0]] = True
        return chosen

    def _draw(self, scores: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray]:
        return sampling.sample(self._problem.team, 0, scores, size, new_seed(self._rng))

    def _local_incumbent(self, problem: Problem, chosen: np.ndarray, x: np.ndarray) -> Incumbent:
        return Incumbent(gathered(problem.subset(chosen)), self._best.run, x, self._best.units.subset(chosen))

    def _run(self, local: Incumbent, move: BandMove) -> Work:
        band = VertexMoves(local, self._rng)
        yield _DRAWING_PASSES * self._best.pass_work + band.system.building_work
        if band.can_move:
            yield from move(band)
