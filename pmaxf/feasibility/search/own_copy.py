"""`OwnCopy`: the rows as one rank's moves see them, and the way from there to the user's data and back.

Where the rows fit, every rank has all of them. Pivots cannot tell rows apart if their limits all lie far from the
origin, or if columns are nearly dependent, as with times in Unix seconds. The copy is then in conditioned variables.
"""

from typing import cast

import numpy as np

from pmaxf.feasibility.counting import is_at_most
from pmaxf.feasibility.gathering import best_of_ranks, gathered
from pmaxf.feasibility.search.incumbent import Incumbent
from pmaxf.ipm.conditioning import Conditioned, has_distant_origin
from pmaxf.parallel.memory import MOST_COPIED_ENTRIES, has_room

_BYTES_PER_ROW = 100  # a copy's limits and weights, and the vectors of its incumbent


class OwnCopy:
    """`best` is the moves' incumbent. Collective.

    It is the `shared` one itself if there is no need for another, or no memory.
    """

    def __init__(self, shared: Incumbent) -> None:
        self._shared = self.best = shared
        self._conditioned: Conditioned | None = None
        problem, team = shared.problem, shared.problem.team
        if team.size > 1:
            # Gathering holds the pieces and their join at once.
            gathered_bytes = (2 * problem.row_bytes + _BYTES_PER_ROW) * problem.m
            if problem.entries > MOST_COPIED_ENTRIES or not has_room(team, gathered_bytes):
                return
            self.best = Incumbent(gathered(problem), shared.run, shared.x)
        # Conditioning makes up to two float64 copies of A, on every rank.
        conditioned_bytes = 2 * (8 + 4 * problem.is_sparse) * problem.entries + _BYTES_PER_ROW * problem.m
        if has_room(team, conditioned_bytes):
            self._condition(shared.x)

    def _condition(self, x: np.ndarray) -> None:
        problem, units = self.best.problem, self.best.units
        conditioned = Conditioned(problem, units, x if has_distant_origin(problem, units, x) else None)
        if conditioned.problem is problem:
            return
        best = Incumbent(conditioned.problem, self._shared.run, cast(np.ndarray, conditioned.convert(x)))
        # Rows that x met only within their tolerance would fail in the new variables, and pass for conflicts.
        if is_at_most(best.weight, self.best.weight):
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
        if not is_at_most(shared.weight, team.min(mine.weight)):
            x = mine.x if self._conditioned is None else self._conditioned.point(mine.x)
            shared.offer_start(best_of_ranks(team, mine.weight, x))
        if shared.weight < mine.weight or mine.weight == np.inf:
            mine.offer_start(self.convert(shared.x))
