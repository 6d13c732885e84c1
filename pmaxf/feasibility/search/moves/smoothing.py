"""The moves that minimise the smoothed count of `smoothing`: where each descent starts, and when it ends."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pmaxf.feasibility.search.incumbent import Incumbent
from pmaxf.feasibility.search.moves.smoothed_count import smooth
from pmaxf.feasibility.work import Working, log_uniform

# The first width of a descent, as a fraction of the typical distance to a row.
WIDTH, _FRESH_WIDTH, _SHAKEN_WIDTH = 0.3, 0.15, (0.01, 0.3)
_MOST_SHAKE = 0.5  # the spread of the lognormal noise on the weights
_LEAST_STAGES, _IDLE_STAGES = 10, 3  # a descent ends once this many stages in a row have gained nothing
_HOPELESS_LAG = 10.0  # a descent that ends with a larger `Incumbent.lag` is not worth settling


@dataclass
class SmoothSearch:
    """Every stage is collective."""

    best: Incumbent
    rng: np.random.Generator
    settle: Callable[[np.ndarray], Working[float]] | None = None
    """Makes exact a point that lies near its rows, and returns its weight."""
    fresh_start: Callable[[int], Working[np.ndarray]] | None = None

    def run(self, attempt: int) -> Working[float]:
        """Descend from a fresh start, or from the best point with shaken weights."""
        if self.fresh_start and attempt % 2 == 0:
            start = yield from self.fresh_start(attempt // 2 + 1)
            return (yield from self.descend(start, _FRESH_WIDTH))
        rng, team = self.rng, self.best.problem.team
        spread, width = team.broadcast((_MOST_SHAKE * rng.random(), log_uniform(rng, _SHAKEN_WIDTH)))
        shake = np.exp(spread * rng.standard_normal(len(self.best.violated)))
        return (yield from self.descend(self.best.x, width, shake))

    def descend(self, x: np.ndarray, width: float = WIDTH, shake: np.ndarray | float = 1.0) -> Working[float]:
        """Smooth ever less, and settle the last point if it has a chance. Returns the least weight reached."""
        best, problem, weight, least, idle = self.best, self.best.problem, np.inf, np.inf, 0
        yield 3 * best.offer_work
        stages = smooth(problem, x, problem.weights(1.0) * shake, width, self.rng)
        for number, (x, activity, work) in enumerate(stages, 1):
            weight, _ = best.offer(x, activity)
            least, idle = min(least, weight), 0 if weight < least else idle + 1
            yield work
            if idle >= _IDLE_STAGES and number >= _LEAST_STAGES:
                break
        # A smoothed point never quite meets equalities or hard rows, so with those its weight says little.
        is_rough = weight == np.inf or np.any(problem.b == problem.b_upper)
        if self.settle and (is_rough or best.lag(weight) <= _HOPELESS_LAG):
            least = min(least, (yield from self.settle(x)))
        return least
