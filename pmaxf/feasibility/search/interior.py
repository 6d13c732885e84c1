"""The moves for a system with too many columns to pivot on: removal, by the interior-point method."""

from itertools import count

import numpy as np

from pmaxf.feasibility.search.bound import Packing
from pmaxf.feasibility.search.elastic_lp import InteriorLP
from pmaxf.feasibility.search.incumbent import Incumbent
from pmaxf.feasibility.search.removal import remove
from pmaxf.feasibility.search.work import Work
from pmaxf.model.violation import violated_weight

_MOST_PROBED = 6  # violated rows; each costs several LPs


class InteriorSearch:
    """Collective. `rng` may draw differently on each rank."""

    def __init__(self, best: Incumbent, rng: np.random.Generator) -> None:
        self.best, self.rng, self.problem = best, rng, best.problem

    def removing(self) -> Work:
        """Remove from all violated rows, then again and again from a random part of them."""
        best, rng, rows = self.best, self.rng, len(self.problem.rows)
        for attempt in count():
            lp, given_up = self._lp(), best.violated & (rng.random(rows) < (0.5 if attempt > 1 else 0.0))
            is_few = self.problem.team.size == 1 and np.sum(best.violated & ~given_up) <= _MOST_PROBED
            emphasis = np.exp((0.5 if attempt else 0.05) * rng.standard_normal(rows))
            yield from remove(lp, emphasis, given_up, fraction=0.5, probes=2 if attempt and is_few else 0)
            yield from self._submit(lp)

    def bounding(self) -> Work:
        """All rows are on one rank."""
        packing = Packing(self._lp(), self.best.units, self.best.tolerance)
        for work in packing.grow(self.rng):
            self.best.bound = max(self.best.bound, packing.bound)
            yield work

    def settle(self, x: np.ndarray) -> Work:
        lp, weight = self._lp(x), self.problem.weights(1.0)
        given_up = (lp.shortfalls() > 0) & (self.problem.b < self.problem.b_upper)
        yield from remove(lp, np.ones(len(weight)), given_up, fraction=0.5)
        yield from self._submit(lp)

    def _lp(self, x: np.ndarray | None = None) -> InteriorLP:
        return InteriorLP(self.problem, self.best.units, self.best.run, self.best.x if x is None else x)

    def _submit(self, lp: InteriorLP) -> Work:
        yield from self.best.offer_nearly(lp.point(), violated_weight(self.problem, lp.shortfalls() > 0))
