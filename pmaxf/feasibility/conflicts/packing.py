"""A lower bound on the violated weight, by greedily packing conflicts.

Every point violates a row of each conflict. So the least weight in a conflict can be added to the bound and taken from
all of its rows, and the same done with the next. `exact` solves this packing problem as an LP.
"""

import numpy as np

from pmaxf.feasibility.simplex.elastic_lp import ElasticLP
from pmaxf.feasibility.work import Work, Working, pass_work
from pmaxf.model.checks import proofs
from pmaxf.model.units import Units

_CHECK_PASSES = 3  # what checking a certificate costs


def satisfy_or_certify(
    lp: ElasticLP, target: int, kept: np.ndarray, units: Units, tolerance: float
) -> Working[np.ndarray | None]:
    """Bring a violated constraint as near as the satisfied ones in `kept` allow.

    Returns the checked certificate of their conflict; None if the target now holds, or if no certificate passes.
    """
    cost = np.where(kept, np.inf, 0.0)
    cost[target] = 1.0
    yield from lp.minimise(cost)
    if lp.shortfalls()[target] == 0:
        return None
    yield _CHECK_PASSES * pass_work(lp.problem)
    all_hard = lp.problem.replace(weight=np.inf)
    for y in lp.certificates(target):
        if proofs.farkas_proof(all_hard, units, y).holds(tolerance):
            return y
    return None


class Packing:
    """Conflicts that share no weight. All rows are on one rank, and `lp` starts within the hard ones."""

    def __init__(self, lp: ElasticLP, units: Units, tolerance: float) -> None:
        self._lp, self._units, self._tolerance = lp, units, tolerance
        self.bound = 0.0
        self.n_conflicts = 0
        self.smallest: np.ndarray | None = None
        """The certificate of the conflict with the fewest rows."""

    def grow(self, rng: np.random.Generator) -> Work:
        """Try to add each violated constraint to the satisfied ones, until it holds or its weight is used up."""
        lp, problem = self._lp, self._lp.problem
        weight_left = np.concatenate([problem.weights(1.0), np.full(problem.n, np.inf)])  # of the rows, then bounds
        shortfalls = lp.shortfalls()
        is_waiting = (shortfalls > 0) & (lp.weight < np.inf)
        targets = np.flatnonzero(is_waiting)
        # The order is random, and leans to the near or to the far ones, so that each packing is another.
        priority = shortfalls[targets] ** rng.uniform(-1, 1) * rng.random(len(targets))
        for target in targets[np.argsort(priority)]:
            while weight_left[lp.source[target]] > 0:
                kept = ~is_waiting & (weight_left[lp.source] > 0)
                y = yield from satisfy_or_certify(lp, target, kept, self._units, self._tolerance)
                if y is None or not self._add(y, weight_left):
                    is_waiting[target] = lp.shortfalls()[target] > 0
                    break
                yield 0.0  # so that the caller sees the new bound

    def _add(self, y: np.ndarray, weight_left: np.ndarray) -> bool:
        """Pack the conflict with this certificate. False if it has no finite weight left to give."""
        rows = np.flatnonzero(y)
        amount = weight_left[rows].min()
        if not 0 < amount < np.inf:
            return False
        weight_left[rows] -= amount
        self.bound += amount
        self.n_conflicts += 1
        if self.smallest is None or len(rows) < np.count_nonzero(self.smallest):
            self.smallest = y
        return True
