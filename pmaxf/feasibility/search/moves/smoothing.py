"""`Smoothing`: the moves that minimise the `smoothed_count`. It says where each descent starts, and when it ends.

A descent costs a few dozen passes however many rows are violated, so it does the large-scale work on tall, noisy data.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pmaxf.feasibility.search.incumbent import Incumbent
from pmaxf.feasibility.search.moves.draws import log_uniform
from pmaxf.feasibility.search.moves.smoothed_count import minimise_in_stages
from pmaxf.feasibility.work import Working

# The first width of a descent, as a fraction of the typical distance to a row. A wide one forgets its start.
FIRST_WIDTH = 0.3
_FRESH_WIDTH = 0.15
_SHAKEN_WIDTHS = (0.01, 0.3)
_MOST_SHAKE = 0.5  # the σ of the lognormal noise on the weights

# A descent ends once a few stages in a row have gained nothing, but not while it is still wide.
_IDLE_STAGES = 3
_LEAST_STAGES = 10
_MOST_SETTLED_LAG = 10.0  # a descent that ends with a larger `Incumbent.lag` is not worth settling
_SET_UP_PASSES = 3


@dataclass
class Smoothing:
    """Every method is collective."""

    best: Incumbent
    rng: np.random.Generator
    settle: Callable[[np.ndarray], Working[float]] | None = None
    """Makes exact a point that lies near its rows, and returns its weight."""
    fresh_start: Callable[[int], Working[np.ndarray]] | None = None
    """Gives a point that may lie in another basin, for each number from one."""

    def run(self, attempt: int) -> Working[float]:
        """Descend from a fresh start or from the best point with shaken weights, in turn. Returns the weight."""
        if self.fresh_start and attempt % 2 == 0:
            start = yield from self.fresh_start(attempt // 2 + 1)
            return (yield from self.descend(start, _FRESH_WIDTH))
        rng, team = self.rng, self.best.problem.team
        sigma, width = team.broadcast((_MOST_SHAKE * rng.random(), log_uniform(rng, _SHAKEN_WIDTHS)))
        return (yield from self.descend(self.best.x, width, rng.lognormal(0.0, sigma, len(self.best.violated))))

    def descend(self, x: np.ndarray, width: float = FIRST_WIDTH, shake: np.ndarray | float = 1.0) -> Working[float]:
        """Smooth ever less, and settle the last point if it has a chance. Returns the least weight reached."""
        best, problem = self.best, self.best.problem
        yield _SET_UP_PASSES * best.pass_work
        last_weight = least_weight = np.inf
        idle_stages = 0
        for number, stage in enumerate(
            minimise_in_stages(problem, x, problem.weights(1.0) * shake, width, self.rng), 1
        ):
            x = stage.x
            last_weight, _ = best.offer(x, stage.activity)
            idle_stages = 0 if last_weight < least_weight else idle_stages + 1
            least_weight = min(least_weight, last_weight)
            yield stage.work
            if idle_stages >= _IDLE_STAGES and number >= _LEAST_STAGES:
                break
        # A smoothed point never quite meets equalities or hard rows, so with those its weight says little.
        is_misleading = last_weight == np.inf or np.any(problem.b == problem.b_upper)
        if self.settle and (is_misleading or best.lag(last_weight) <= _MOST_SETTLED_LAG):
            least_weight = min(least_weight, (yield from self.settle(x)))
        return least_weight
