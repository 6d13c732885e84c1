"""`Incumbent`: the best point so far, and the best lower bound. Every move offers its points here to be recounted."""

from collections import deque
from collections.abc import Callable

import numpy as np

from pmaxf.feasibility.counting import is_at_most
from pmaxf.feasibility.work import Work, Working, pass_work, repeated, totalled
from pmaxf.model.checks.violation import violated_rows, violated_weight
from pmaxf.model.problem import Problem
from pmaxf.model.run import Run
from pmaxf.model.units import Units, natural_units

# Sizes of x, in natural units.
_HORIZON = 1e10  # farther out, the rounding that a row is allowed would pass for satisfying it
_BEYOND_START = 2  # the horizon is at least this many times as far as any start
_DISTANT = 1e12  # this far out, the simplex method's perturbation is as large as b
_SHRUNK = 1e6  # the size to which such a point is scaled down

# Two runs of one good move differ by about this share of the gap to the lower bound, plus this many rows.
_SCATTER = 0.02
_SCATTER_ROWS = 2
_JUDGED_ATTEMPTS = 4  # a move is as good as the best of its last few
_LONGEST_PAUSE = 30.0  # after an attempt, as a multiple of its work

_SOLUTION_PASSES = 3  # what it costs to make and count one point from an LP's solution


class Incumbent:
    """Every method is collective over the problem's team. The weight is infinite until a point keeps the hard rows."""

    def __init__(self, problem: Problem, run: Run, x: np.ndarray, units: Units | None = None) -> None:
        self.problem, self.run, self.tolerance = problem, run, run.settings.tolerance
        self.units = units or natural_units(problem)
        self.pass_work = pass_work(problem)
        """What `offer` costs."""
        self.x = x
        self.violated = violated_rows(problem, x, self.tolerance)
        self.weight = violated_weight(problem, self.violated)
        self.bound = 0.0
        self._is_unbounded = np.isinf(problem.upper - problem.lower)
        self._horizon = max(_HORIZON, _BEYOND_START * self._size(x))

    @property
    def is_proved(self) -> bool:
        return is_at_most(self.weight, self.bound)

    def count_rows(self) -> int:
        """How many the best point violates."""
        return self.problem.team.sum(int(self.violated.sum()))

    def forget(self) -> None:
        """Take the next point offered, however bad."""
        self.weight = np.inf

    def offer(self, x: np.ndarray, activity: np.ndarray | None = None) -> tuple[float, np.ndarray]:
        """Keep x, which is within the bounds, unless it is worse. Returns its weight and its violated rows."""
        violated = violated_rows(self.problem, x, self.tolerance, activity)
        weight = violated_weight(self.problem, violated) if self._size(x) <= self._horizon else np.inf
        if weight <= self.weight and weight < np.inf:
            self.x, self.violated, self.weight = x, violated, weight
        return weight, violated

    def offer_start(self, x: np.ndarray) -> None:
        """Offer a point that no move found. It may be far out, and is kept while no point keeps the hard rows."""
        self._horizon = max(self._horizon, _BEYOND_START * self._size(x))
        _, violated = self.offer(x)
        if self.weight == np.inf:
            self.x, self.violated = x, violated

    def offer_solution(self, x: np.ndarray) -> Work:
        """Offer an LP's solution, which may miss its bounds by a rounding error."""
        self.offer(np.clip(x, self.problem.lower, self.problem.upper))
        yield _SOLUTION_PASSES * self.pass_work

    def shrink_if_distant(self) -> None:
        """Scale down a best point that is too far out to pivot from, unless that violates more weight."""
        size = float(np.abs(self.x / self.units.column).max())
        if size > _DISTANT:
            self.offer(np.clip(self.x * _SHRUNK / size, self.problem.lower, self.problem.upper))

    def lag(self, weight: float) -> float:
        """How far `weight` is above the best, in units of the scatter between runs. Up to one, that may be chance."""
        row_weight = self.weight / max(self.count_rows(), 1)
        scatter = _SCATTER * (self.weight - self.bound) + _SCATTER_ROWS * row_weight
        return (weight - self.weight) / scatter if weight > self.weight > 0 else 0.0

    def with_backoff(self, move: Callable[[int], Working[float]]) -> Work:
        """Repeat a move that returns the weight it reached. The further it lags, the longer it pauses in between."""
        reached: deque[float] = deque(maxlen=_JUDGED_ATTEMPTS)

        def attempt(number: int) -> Work:
            weight, work = yield from totalled(move(number))
            reached.append(weight)
            yield -work * min(self.lag(min(reached)) ** 2, _LONGEST_PAUSE)  # negative work is a pause

        return repeated(attempt)

    def _size(self, x: np.ndarray) -> float:
        return float(np.abs(x / self.units.column).max(where=self._is_unbounded, initial=0.0))
