"""`OwnCopy`: the rows as one rank's moves see them, and the way from there to the user's data and back.

Where the rows fit, every rank has all of them. Pivots cannot tell rows apart if their limits all lie far from the
origin, or if columns are nearly dependent, as with times in Unix seconds. The copy is then in conditioned variables.
"""

from typing import cast

import numpy as np

from pmaxf.feasibility.counting import SAME_WEIGHT
from pmaxf.feasibility.gathering import best_of_ranks, gathered
from pmaxf.feasibility.search.incumbent import Incumbent
from pmaxf.ipm.conditioning import Conditioned, has_distant_origin
from pmaxf.parallel.memory import MOST_COPIED_ENTRIES


class OwnCopy:
    """`best` is the moves' incumbent. It is the `shared` one itself if there is no need for another. Collective."""

    def __init__(self, shared: Incumbent) -> None:
        self._shared, self._conditioned, problem, x = shared, None, shared.problem, shared.x
        if problem.team.size > 1 and problem.entries <= MOST_COPIED_ENTRIES:
            self.best = Incumbent(gathered(problem), shared.run, x)
        else:
            self.best = shared
        problem, units = self.best.problem, self.best.units
        if problem.team.size == 1:
            conditioned = Conditioned(problem, units, x if has_distant_origin(problem, units, x) else None)
            if conditioned.problem is not problem:
                best = Incumbent(conditioned.problem, shared.run, cast(np.ndarray, conditioned.convert(x)))
                # Rows that x met only within their tolerance would fail there, and pass for conflicts.
                if best.weight <= self.best.weight * (1 + SAME_WEIGHT):
                    self.best, self._conditioned = best, conditioned

    def convert(self, x: np.ndarray) -> np.ndarray:
        """The user's x in the copy's variables."""
        if self._conditioned is None:
            return x
        return np.clip(cast(np.ndarray, self._conditioned.convert(x)), self.best.problem.lower, self.best.problem.upper)

    def share(self) -> None:
        """Bring the best point and bound of any rank to all of them."""
        shared, mine, team = self._shared, self.best, self._shared.problem.team
        if mine is shared:
            return
        shared.bound = mine.bound = team.max(max(shared.bound, mine.bound))
        if team.min(mine.weight) < shared.weight * (1 - SAME_WEIGHT):
            x = mine.x if self._conditioned is None else self._conditioned.point(mine.x)
            shared.offer_start(best_of_ranks(team, mine.weight, x))
        if shared.weight < mine.weight or mine.weight == np.inf:
            mine.offer_start(self.convert(shared.x))
