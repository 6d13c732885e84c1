"""The decomposition solver (Joachims, 1999), for a dual on any kernel matrix.

Each round optimises the β of a working set of rows, by `smo` or by `newton_step`, and then brings every row's gradient
up to date with one product of kernel values. A row is free if its β is strictly inside its box.
"""

from typing import NamedTuple

import numpy as np

from pmaxf.learn.svm import smo
from pmaxf.learn.svm.gram import Gram
from pmaxf.learn.svm.solvers.newton_step import newton_cost, newton_step
from pmaxf.learn.svm.solvers.row_cache import RowCache
from pmaxf.learn.svm.two_class import DualBox, InseparableError, PairSolution, SvmSettings
from pmaxf.parallel.team import Team, even_share

# All rows are the working set up to this many, or up to the second figure if SMO computes only the rows that it uses.
_WHOLE_ROWS, _LAZY_ROWS = 400, 4096
_LEAST_ROOM = 2048  # rows that a working set may hold, however small the cache
# Beside the free rows, a working set has a quarter as many as there are support vectors for each direction, within
# these limits. If the free rows do not fit, it has only twice the larger figure for each direction.
_FEWEST_ADDED, _MOST_ADDED = 64, 256
# The factor by which a round cuts the violation. A close solve is wasted while violating rows are left out.
_ROUGH, _CLOSE = 0.1, 0.003
_ZIGZAG = 5  # SMO steps for each row, beyond which SMO is zigzagging
_FEW_MOVED = 0.25  # the share of a working set that moved, under which its rows were near copies
_THINNEST_MARGIN = 1e-6  # relative to the points' norms; rounding in the kernel hides anything much thinner


class _Work(NamedTuple):
    steps: int
    nanoseconds: float


class Decomposition:
    """Every rank holds all rows and takes the same steps; they share out the kernel values. Collective."""

    def __init__(self, gram: Gram, box: DualBox, settings: SvmSettings, team: Team) -> None:
        self.gram, self.box, self.settings, self.team = gram, box, settings, team
        self.beta = np.zeros(len(box))
        self.gradient = box.signs.copy()
        """y − Kβ"""
        self.steps = 0
        self.work = 0.0
        """Roughly the nanoseconds spent, counted rather than timed so that runs repeat."""
        self._violation = 2.0
        self._spreads_choice = False
        """Whether the working set takes an even spread of the violating rows, and not the most violating."""
        self._zigzag = _Work(0, 0.0)
        """What SMO has spent on close solves since the last Newton step."""
        self._most_rows = int(np.clip(np.sqrt(settings.cache_bytes / 8), _LEAST_ROOM, smo.MOST_ROWS))
        self._cache = RowCache(gram, even_share(len(box), team.size, team.rank), settings.cache_bytes)

    def run(self) -> PairSolution:
        """Continue until the answer is found."""
        solution = self.run_within(np.inf)
        assert solution is not None
        return solution

    def run_within(self, budget: float) -> PairSolution | None:
        """Continue until the answer is found, or return None once `work` passes `budget`."""
        while self.work <= budget:
            free = np.flatnonzero(self._is_free())
            is_zigzagging = self._zigzag.steps > _ZIGZAG * len(free) and self._zigzag.nanoseconds > newton_cost(
                len(free)
            )
            if is_zigzagging and 2 < len(free) <= self._most_rows:
                self._newton_round(free)
            else:
                self._smo_round()
            if self.box.is_hard:
                self._rescale()
            least, greatest = self.box.offset_limits(self.beta, self.gradient, Team())
            self._violation = least - greatest
            rounding = smo.ROUNDING * max(abs(least), abs(greatest))
            converged = self._violation <= max(self.settings.tolerance, rounding)
            if converged or self.steps >= self.settings.iterations:
                return PairSolution(self.beta, (least + greatest) / 2, "decomposition", self.steps, converged)
        return None

    def _newton_round(self, free: np.ndarray) -> None:
        def step() -> tuple[np.ndarray, np.ndarray]:
            K, beta, gradient = self.gram.block(free, free), self.beta[free], self.gradient[free]
            moved = newton_step(K, beta, gradient, self.box.low[free], self.box.high[free])
            return moved, gradient - K @ (moved - beta)

        self._move(free, *self.team.on_root(step))
        self._zigzag = _Work(0, 0.0)
        self.work += newton_cost(len(free))

    def _smo_round(self) -> None:
        rows, reduction = self.team.on_root(self._working_set)  # ties can sort differently on different processors
        target = max(0.9 * self.settings.tolerance, self._violation * reduction)
        beta, gradient, spent = self.team.on_root(lambda: self._run_smo(rows, target))
        self.steps += spent.steps
        self.work += spent.nanoseconds
        if reduction < _ROUGH or spent.steps > _ZIGZAG * len(rows):
            self._zigzag = _Work(self._zigzag.steps + spent.steps, self._zigzag.nanoseconds + spent.nanoseconds)
        # The most violating rows can be near copies, of which SMO needs only a few. The other choice is then tried.
        if np.count_nonzero(beta != self.beta[rows]) < _FEW_MOVED * len(rows):
            self._spreads_choice = not self._spreads_choice
        self._move(rows, beta, gradient)

    def _run_smo(self, rows: np.ndarray, target: float) -> tuple[np.ndarray, np.ndarray, _Work]:
        """These rows' new β and gradient."""
        state = np.array([self.beta[rows], self.gradient[rows], self.box.low[rows], self.box.high[rows]])
        most_steps = int(min(10 * len(rows) + 2000, self.settings.iterations - self.steps))  # then Newton may step in
        kernel_rows = self.gram.square(rows)
        steps, rows_scanned = smo.optimize(kernel_rows, state, target, most_steps)
        if steps == smo.UNBOUNDED:
            raise InseparableError
        kernel_cost = kernel_rows.slots[-1] * len(rows) * self.gram.entry_cost
        return state[0], state[1], _Work(steps, rows_scanned + 50 * steps + kernel_cost + 1e5)

    def _move(self, rows: np.ndarray, beta: np.ndarray, gradient: np.ndarray) -> None:
        """Give these rows their new β and gradient, and bring the others' gradients up to date."""
        change = beta - self.beta[rows]
        self.beta[rows] = beta
        if len(rows) < len(self.beta):
            moved = np.flatnonzero(change)
            self.gradient -= self.team.concatenate(self._cache.times(rows[moved], change[moved], self._is_free()))
            self.work += len(self.beta) * (20 + len(moved) * self.gram.entry_cost / 2)
        self.gradient[rows] = gradient

    def _is_free(self) -> np.ndarray:
        return (self.beta > self.box.low) & (self.beta < self.box.high)

    def _working_set(self) -> tuple[np.ndarray, float]:
        """The rows to optimise, and the factor by which their violation should fall.

        They are the free rows, and those of the others that gain most by rising or by falling.
        """
        count = len(self.beta)
        if count <= max(_WHOLE_ROWS, min(self.gram.lazy_rows, _LAZY_ROWS, self._most_rows)):
            return np.arange(count), 0.0
        rise = np.where(self.beta < self.box.high, self.gradient, -np.inf)
        fall = np.where(self.beta > self.box.low, -self.gradient, -np.inf)
        offset = (rise.max() - fall.max()) / 2  # an estimate; a row violates if its gradient is on the wrong side of it
        chosen = self._is_free()
        is_complete = np.count_nonzero(chosen) <= self._most_rows - 2 * _MOST_ADDED
        if is_complete:
            offset = self.gradient[chosen].mean() if chosen.any() else offset
            rise[chosen] = fall[chosen] = -np.inf
            added = min(max(_FEWEST_ADDED, int(np.count_nonzero(self.beta)) // 4), _MOST_ADDED)
        else:
            chosen[:] = False
            added = 2 * _MOST_ADDED
        for gain, level in ((rise, offset), (fall, -offset)):
            violating = np.flatnonzero(gain > level)
            is_complete &= len(violating) < added
            if len(violating) <= added:
                chosen[_largest(gain, np.flatnonzero(gain > -np.inf), added)] = True
            elif self._spreads_choice:
                chosen[violating[:: 1 + len(violating) // added]] = chosen[gain.argmax()] = True
            else:
                chosen[_largest(gain, violating, added)] = True
        return np.flatnonzero(chosen), _CLOSE if is_complete else _ROUGH

    def _rescale(self) -> None:
        """Move to the best multiple of β. If a hard margin is impossible, β then grows fast enough to show it."""
        signs = self.box.signs
        alpha_sum, squared_normal, largest_square = self.team.on_root(
            lambda: (self.beta @ signs, self.beta @ (signs - self.gradient), self.gram.diagonal().max())
        )
        if squared_normal <= (_THINNEST_MARGIN * alpha_sum) ** 2 * largest_square:  # no margin is wider than ‖w‖ / Σα
            raise InseparableError
        if (factor := alpha_sum / squared_normal) > 1.01:
            self.beta *= factor
            self.gradient = signs - (signs - self.gradient) * factor


def _largest(values: np.ndarray, among: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` of the positions `among`, with the largest values."""
    return among if len(among) <= count else among[np.argpartition(values[among], -count)[-count:]]
