"""The decomposition solver: SMO or a Newton step on a working set of rows, then one update of every row's gradient."""

import numpy as np

from pmaxf.learn.svm import smo
from pmaxf.learn.svm.gram import Gram
from pmaxf.learn.svm.solvers.newton_step import newton_cost, newton_step
from pmaxf.learn.svm.two_class import DualBox, InseparableError, PairSolution, SvmSettings
from pmaxf.parallel.team import Team, even_share

_WHOLE_ROWS = 400  # up to here, choosing rows costs more than computing the whole matrix
_LAZY_ROWS = 4096
_ROUGH = 0.1
_THINNEST_MARGIN = 1e-6  # relative to the points' norms; rounding in the kernel hides anything much thinner
_ALONE = Team()


class Decomposition:
    """Every rank holds all rows and takes the same steps; they share out the kernel values. Collective."""

    def __init__(self, gram: Gram, box: DualBox, settings: SvmSettings, team: Team) -> None:
        self.gram, self.box, self.settings, self.team = gram, box, settings, team
        self.beta, self.gradient = np.zeros(len(box)), box.signs.copy()
        self.steps = 0
        self.work = 0.0
        """Roughly the nanoseconds spent, counted rather than timed so that runs repeat."""
        self._violation, self._was_redundant = 2.0, False
        self._zigzag_steps, self._zigzag_work = 0, 0.0  # of SMO, since the last Newton step
        self._most_rows = int(np.clip(np.sqrt(settings.cache_bytes / 8), 2048, smo.MOST_ROWS))
        self._cache: _RowCache | None = None

    def run(self) -> PairSolution:
        """Continue until the answer is found."""
        solution = self.run_within(np.inf)
        assert solution is not None
        return solution

    def run_within(self, budget: float) -> PairSolution | None:
        """Continue until the answer is found, or return None once `work` passes `budget`."""
        while self.work <= budget:
            self._improve()
            if self.box.is_hard:
                self._rescale()
            least, greatest = self.box.offset_limits(self.beta, self.gradient, _ALONE)
            self._violation = least - greatest
            converged = self._violation <= max(self.settings.tolerance, smo.ROUNDING * max(abs(least), abs(greatest)))
            if converged or self.steps >= self.settings.iterations:
                return PairSolution(self.beta, (least + greatest) / 2, "decomposition", self.steps, converged)
        return None

    def _improve(self) -> None:
        free = np.flatnonzero(self._free())
        is_slow = self._zigzag_steps > 5 * len(free) and self._zigzag_work > newton_cost(len(free))
        if is_slow and 2 < len(free) <= self._most_rows:
            self._move(free, *self.team.on_root(lambda: self._newton(free)))
            self._zigzag_steps, self._zigzag_work = 0, 0.0
            self.work += newton_cost(len(free))
            return
        rows, reduction = self.team.on_root(self._working_set)  # ties can sort differently on different processors
        target = max(self.settings.tolerance * 0.9, self._violation * reduction)
        beta, g, steps, work = self.team.on_root(lambda: self._optimize(rows, target))
        self.steps, self.work = self.steps + steps, self.work + work
        if reduction < _ROUGH or steps > 5 * len(rows):
            self._zigzag_steps, self._zigzag_work = self._zigzag_steps + steps, self._zigzag_work + work
        # The most violated rows can be near copies, of which SMO needs only a few. A spread of rows then gains more.
        self._was_redundant ^= 4 * int(np.count_nonzero(beta != self.beta[rows])) < len(rows)
        self._move(rows, beta, g)

    def _move(self, rows: np.ndarray, beta: np.ndarray, g: np.ndarray) -> None:
        """Give these rows their new β and gradient, and bring the others' gradients up to date."""
        count = len(self.beta)
        if len(rows) == count:
            self.beta[rows], self.gradient[rows] = beta, g
            return
        change = beta - self.beta[rows]
        moved = np.flatnonzero(change)
        self.beta[rows] = beta
        if self._cache is None:
            share = even_share(count, self.team.size, self.team.rank)
            self._cache = _RowCache(self.gram, share, self.settings.cache_bytes)
        self.gradient -= self.team.concatenate(self._cache.times(rows[moved], change[moved], self._free()))
        self.gradient[rows] = g
        self.work += count * (20 + len(moved) * self.gram.entry_cost / 2)

    def _newton(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        K, beta, g = self.gram.block(rows, rows), self.beta[rows], self.gradient[rows]
        moved = newton_step(K, beta, g, self.box.low[rows], self.box.high[rows])
        return moved, g - K @ (moved - beta)

    def _optimize(self, rows: np.ndarray, target: float) -> tuple[np.ndarray, np.ndarray, int, float]:
        state = np.array([self.beta[rows], self.gradient[rows], self.box.low[rows], self.box.high[rows]])
        limit = int(min(10 * len(rows) + 2000, self.settings.iterations - self.steps))
        block = self.gram.square(rows)
        steps, work = smo.optimize(block, state, target, limit)
        if steps == smo.UNBOUNDED:
            raise InseparableError
        return state[0], state[1], steps, work + 50 * steps + block.slots[-1] * len(rows) * self.gram.entry_cost + 1e5

    def _free(self) -> np.ndarray:
        return (self.beta > self.box.low) & (self.beta < self.box.high)

    def _working_set(self) -> tuple[np.ndarray, float]:
        """The rows to optimise, and the factor by which their violation should fall.

        They are the free rows and those that most want to rise or to fall. While others that want to move are
        left out, a close solve is wasted.
        """
        count = len(self.beta)
        if count <= max(_WHOLE_ROWS, min(self.gram.lazy_rows, _LAZY_ROWS, self._most_rows)):
            return np.arange(count), 0.0
        if not self.beta.any():  # at the start all gradients tie, and the first rows may be of one kind
            classes = (np.flatnonzero(self.box.signs == sign) for sign in (1, -1))
            return np.concatenate([rows[:: 1 + len(rows) // 128] for rows in classes]), _ROUGH
        rise = np.where(self.beta < self.box.high, self.gradient, -np.inf)
        fall = np.where(self.beta > self.box.low, -self.gradient, -np.inf)
        chosen = self._free()
        if is_complete := np.count_nonzero(chosen) <= self._most_rows - 512:
            middle = self.gradient[chosen].mean() if chosen.any() else (rise.max() - fall.max()) / 2
            rise[chosen] = fall[chosen] = -np.inf
            side = min(max(64, int(np.count_nonzero(self.beta)) // 4), 256)
        else:
            chosen[:], middle, side = False, (rise.max() - fall.max()) / 2, 512
        # For each direction: the points whose β is free to move that way, and those that violate the KKT conditions.
        for gain, level in ((rise, middle), (fall, -middle)):
            movable = np.flatnonzero(gain > -np.inf)
            violating = movable[gain[movable] > level]
            is_complete &= len(violating) < side
            if self._was_redundant and len(violating) > side:
                chosen[violating[:: 1 + len(violating) // side]] = chosen[gain.argmax()] = True
            else:
                among = violating if len(violating) > side else movable
                chosen[among if len(among) <= side else among[np.argpartition(gain[among], -side)[-side:]]] = True
        return np.flatnonzero(chosen), 0.003 if is_complete else _ROUGH

    def _rescale(self) -> None:
        """Move to the best multiple of β. If a hard margin is impossible, β then grows fast enough to show it."""
        signs = self.box.signs
        total, square, largest = self.team.on_root(
            lambda: (self.beta @ signs, self.beta @ (signs - self.gradient), self.gram.diagonal().max())
        )
        if square <= (_THINNEST_MARGIN * total) ** 2 * largest:  # no margin is wider than ‖w‖ / Σα
            raise InseparableError
        if total > 1.01 * square:
            self.beta *= total / square
            self.gradient = signs - (signs - self.gradient) * (total / square)


class _RowCache:
    """This rank's columns of the kernel rows that are likely to change again."""

    def __init__(self, gram: Gram, share: slice, size: float) -> None:
        self.gram, self.share = gram, share
        count, width = gram.shape[0], share.stop - share.start
        self.values = np.empty((int(min(count, size / 8 / max(width, 1))), width))
        self.slots = np.full(count, -1)

    def times(self, rows: np.ndarray, change: np.ndarray, keep: np.ndarray) -> np.ndarray:
        """K[share, rows] · change. Afterwards the cache holds only rows where `keep` is true."""
        out = np.zeros(self.values.shape[1])
        rows, change = self._add_held(rows, change, out)
        self.slots[~keep] = -1
        self._hold(rows[keep[rows]])
        rows, change = self._add_held(rows, change, out)
        return out + self.gram.part(self.share, rows).times(change)

    def _add_held(self, rows: np.ndarray, change: np.ndarray, out: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Add the cached rows' part of the product. Returns the other rows, and their changes."""
        slots = self.slots[rows]
        smo.add_rows(self.values, slots, change, out)
        return rows[slots < 0], change[slots < 0]

    def _hold(self, rows: np.ndarray) -> None:
        is_vacant = np.ones(len(self.values), bool)
        is_vacant[self.slots[self.slots >= 0]] = False
        slots = np.flatnonzero(is_vacant)[: len(rows)]
        rows = rows[: len(slots)]
        self.slots[rows] = slots

        def store(down: slice, across: slice, tile: np.ndarray) -> None:
            self.values[slots[down], across] = tile

        self.gram.part(rows, self.share).each_tile(store)
