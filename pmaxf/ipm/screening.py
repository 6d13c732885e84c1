"""Where every row stands at the working set's current point, and the small problem that stands in for them all."""

from dataclasses import dataclass

import numpy as np

from pmaxf.model.arrays import for_kernel
from pmaxf.model.problem import Problem
from pmaxf.parallel.compiled import at, kernel

_MOST_COPIED_ENTRIES = 5_000_000


@dataclass(frozen=True)
class Draw:
    """Rows of this rank, and the probability with which each was drawn."""

    positions: np.ndarray
    probability: np.ndarray
    is_corrected: bool = True
    """Whether the rows left out enter the cost with their present pull."""


class Survey:
    """The state of all rows at `x`. Every method is collective.

    `pull` is each soft row's dual if it stays on its present side: its weight, signed, when violated and zero otherwise.
    `distance` is from the nearer limit, over the row's influence; for a hard row it is negative when violated.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, count = problem, len(problem.rows)
        self._limits = tuple(map(for_kernel, (problem.b, problem.b_upper, problem.weights(np.inf))))
        self.x: np.ndarray | None = None
        self.pull, self.distance = np.zeros(count), np.empty(count, np.float32)
        self.gradient = np.zeros(problem.n)
        """Aᵀ·pull."""

    def move_to(self, x: np.ndarray, activity: np.ndarray) -> int:
        """Returns how many soft rows changed sides."""
        problem, change = self.problem, np.empty(len(activity))
        sums = _survey(activity, *self._limits, problem.rows.influence, self.pull, change, self.distance)
        cost, flips, violated = problem.team.sum(np.array(sums))
        self.x, self.activity, self.n_violated = x, activity, int(violated)
        self.objective = problem.team.broadcast(float(cost + self._column_cost(x)))
        self.gradient = self.gradient + problem.rows.combine(change)
        return int(flips)

    def best_fraction(self, x: np.ndarray, activity: np.ndarray) -> float:
        """How far to go towards `x`: all the way if that lowers the objective, else the best of some shorter steps."""
        assert self.x is not None
        problem, best, least = self.problem, 0.0, self.objective
        for fraction in 0.4 ** np.arange(25.0):
            cost = problem.team.sum(_cost_between(self.activity, activity, fraction, *self._limits))
            objective = problem.team.broadcast(cost + self._column_cost(self.x + fraction * (x - self.x)))
            if objective < least:
                best, least = fraction, objective
            if best > 0 and (best == 1 or best != fraction):
                break
        return best

    def model(self, draw: Draw) -> Problem:
        """The drawn rows, each standing for 1/probability rows, with the cost corrected for all that are left out.

        At `x` it has the true objective and gradient, and it is exact while only certain rows change sides.
        """
        part = self.problem.subset(draw.positions)
        if part.rows.entries <= max(_MOST_COPIED_ENTRIES, self.problem.rows.entries / 10):
            part.rows = part.rows.compact()
        part = part.replace(weight=part.weights(np.inf) / draw.probability)
        if self.x is None or not draw.is_corrected:
            return part
        pull = self.pull[draw.positions] / draw.probability
        c = part.c - self.gradient + part.rows.combine(pull)
        limit = np.where(pull > 0, part.b, np.where(pull < 0, part.b_upper, 0.0))
        cost = part.team.sum(pull @ (limit - self.activity[draw.positions]))
        offset = self.objective - cost - self.x @ (c + part.q * self.x / 2)
        return part.replace(c=c, offset=part.team.broadcast(float(offset)))

    def whole_duals(self, draw: Draw, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The model's duals extended to all rows, and Aᵀ times them."""
        part, pull = self.problem.subset(draw.positions), self.pull[draw.positions]
        weight = part.weights(np.inf)
        low, high = np.where(np.isfinite(part.b_upper), -weight, 0.0), np.where(np.isfinite(part.b), weight, 0.0)
        whole = self.pull.copy()
        whole[draw.positions] = y = np.clip(y + (pull - pull / draw.probability), low, high)
        return whole, self.gradient + part.rows.combine(y - pull)

    def _column_cost(self, x: np.ndarray) -> float:
        return self.problem.offset + x @ (self.problem.c + self.problem.q * x / 2)


@kernel
def _survey(
    activity: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    weights: np.ndarray,
    influence: np.ndarray,
    pull: np.ndarray,
    change: np.ndarray,
    distance: np.ndarray,
) -> tuple[float, float, float]:
    cost = flips = violated = 0.0
    for i in range(len(activity)):
        below, above, weight = at(lower, i) - activity[i], activity[i] - at(upper, i), at(weights, i)
        missing = max(below, above)
        paid = weight if (missing > 0) & (weight < np.inf) else 0.0
        dual = paid if below > above else -paid
        cost += paid * max(missing, 0.0)
        violated += missing > 0
        flips += dual != pull[i]
        change[i], pull[i] = dual - pull[i], dual
        distance[i] = (abs(missing) if weight < np.inf else -missing) / (influence[i] + 1e-300)
    return cost, flips, violated


@kernel
def _cost_between(
    start: np.ndarray, end: np.ndarray, fraction: float, lower: np.ndarray, upper: np.ndarray, weights: np.ndarray
) -> float:
    cost = 0.0
    for i in range(len(start)):
        activity, weight = start[i] + fraction * (end[i] - start[i]), at(weights, i)
        cost += (weight if weight < np.inf else 0.0) * max(at(lower, i) - activity, activity - at(upper, i), 0.0)
    return cost
