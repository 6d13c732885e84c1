"""Newton's method for the analytic centre, from a point inside the inequalities and close to the equalities.

The steps are primal-dual (see `slacks`), with a line search on the barrier. Progress is measured by Newton's
*decrement*, the length of the step in the Hessian's norm, which bounds the distance from the centre once it is below 1
(Boyd and Vandenberghe 2004, section 9.6). `center` and MaxF's centring get their `Barrier` from `relative_interior`.
"""

import numpy as np

from pmaxf.feasibility.barrier.hessian import Hessian
from pmaxf.feasibility.barrier.line_search import minimum_between
from pmaxf.feasibility.barrier.slacks import Slacks
from pmaxf.model.problem import Problem
from pmaxf.model.result import Status
from pmaxf.model.run import Run
from pmaxf.model.units import Units
from pmaxf.rows.sampling import Distribution

_LONGEST_STEP = 1e4  # along an open direction the barrier falls for ever
_TOWARDS_BOUNDARY, _RETURN_TOWARDS_BOUNDARY = 0.99, 0.9  # the most of the way that a step, or its correction, may go

# The sampled Hessian is enlarged if a step meets this many times the curvature that it predicts, or if near the
# centre a step leaves this share of the decrement.
_MOST_HESSIAN_ERROR, _SLOW_PROGRESS = 2.0, 0.3

# Near the centre convergence is quadratic, so without progress there, rounding has taken over.
_NEAR, _MOST_NEAR_STEPS = 0.5, 60  # a decrement, and how many steps may be taken below it
_VERY_NEAR, _NO_PROGRESS = 1e-3, 0.7  # a decrement, and the share of it that one step may leave

# See `Barrier._emphasise`.
_JAMMED_STEP = 0.1  # a step length
_NEAR_ROWS_PER_COLUMN = 4
_EASING = 0.2  # the emphasis is multiplied by this after each step


class Barrier:
    """Minimises ½·Σ proximal_j·x_j² − Σ log(slack) within the equalities. Every method is collective.

    The proximal term gives an open set a centre. On a tall problem the gradient and the line search see all rows, and
    the Hessian a sample of them.
    """

    def __init__(
        self, problem: Problem, units: Units, run: Run, x: np.ndarray, activity: np.ndarray, proximal: np.ndarray
    ) -> None:
        self._problem, self._team, self._units, self._run = problem, problem.team, units, run
        self.proximal = proximal
        self._rows = Slacks(activity, problem.b, problem.b_upper)
        self._bounds = Slacks(x, problem.lower, problem.upper)
        self._equalities = problem.subset(problem.b == problem.b_upper)
        self._hessian = Hessian(problem, units, run, self._equalities)
        self.multipliers = np.zeros(len(self._equalities.rows))
        """Of this rank's equalities, in order."""
        self._last_length = 1.0
        self._emphasis = 1.0

    @property
    def x(self) -> np.ndarray:
        return self._bounds.values

    def step_along(
        self,
        dx: np.ndarray,
        change: np.ndarray | None = None,
        first: float = 1.0,
        longest: float = np.inf,
        is_newton: bool = False,
    ) -> bool:
        """Move to the best point on a line, which need not start inside. False if no point of it is inside.

        `change` is A·dx if that is known, and `first` is a guess at the length.
        """
        change = self._problem.rows.dot(dx) if change is None else change
        low, high = self._interval(dx, change)
        if not low < high:
            return False
        length = minimum_between(lambda length: self._derivatives_along(dx, change, length), low, high, first)
        if high > 0:
            entry = max(low, 0.0)
            length = min(length, longest, entry + _TOWARDS_BOUNDARY * (high - entry))
        self._last_length = length
        self._rows.advance(change, length, is_newton)
        self._bounds.advance(dx, length, is_newton)
        return True

    def descend(self, decrement: float, most_steps: int, farthest: float = np.inf) -> Status:
        """Iterate until Newton's decrement is this small. `unbounded` only means that x passed `farthest` units."""
        status = self._iterate(decrement, most_steps, farthest)
        self._hessian.close()
        return status

    def _iterate(self, goal: float, most_steps: int, farthest: float) -> Status:
        problem, decrement, near_steps, has_jammed = self._problem, np.inf, 0, False
        # Multiples of x keep the equalities and the fixed variables only if those are all at zero.
        may_stretch = not self._team.any(self._equalities.b.any() or self.x[problem.lower == problem.upper].any())
        for _ in range(most_steps):
            if stopped := self._run.should_stop(self._team):
                return stopped
            if may_stretch and decrement > 1:  # in a cone, a search along x itself saves many Newton steps
                self.step_along(self.x, self._rows.values, first=0.0, longest=_LONGEST_STEP)
            previous, decrement = decrement, self._newton_step()
            self._run.record("newton", self.x, dual_residual=decrement)
            if np.abs(self.x / self._units.column).max() > farthest and not decrement <= goal:
                return Status.UNBOUNDED
            if self._emphasis > 1:  # this decrement is not that of the true barrier
                self._emphasise(_EASING * self._emphasis)
                decrement = np.inf
                continue
            if decrement <= goal:
                return Status.OPTIMAL

            near_steps += decrement < _NEAR
            if near_steps > _MOST_NEAR_STEPS:
                return Status.INACCURATE
            has_failed = np.isnan(decrement)
            if not has_jammed and self._last_length < _JAMMED_STEP and decrement**2 > problem.n / _EASING**2:
                has_jammed = True
                self._emphasise(min(decrement**2, problem.m) / problem.n)
                self._rows.raise_duals()
                self._bounds.raise_duals()
            elif self._hessian.is_sampled and (has_failed or (previous < 1 and decrement > _SLOW_PROGRESS * previous)):
                self._hessian.sample_more()
            elif has_failed or (previous < _VERY_NEAR and decrement > _NO_PROGRESS * previous):
                return Status.INACCURATE
        return Status.ITERATION_LIMIT

    def _emphasise(self, emphasis: float) -> None:
        """Weigh the logarithms of the bounds and of the nearest rows up to this much more.

        Many distant rows can press x against a few limits, along which it then creeps in short steps. Heavier limits
        keep it away from them, and easing the weights back to 1 follows a central path to the true centre.
        """
        self._emphasis = max(emphasis, 1.0)
        self._rows.weights = self._bounds.weights = np.full(1, self._emphasis, np.float32)
        if emphasis > 1:
            distances = self._rows.distances(self._units.row)
            distances /= Distribution(self._team, distances).cutoff(_NEAR_ROWS_PER_COLUMN * self._problem.n)
            self._rows.weights = 1 + np.float32((emphasis - 1) / _NEAR_ROWS_PER_COLUMN) / (1 + distances**2) ** 2

    def _newton_step(self) -> float:
        """Returns the decrement before the step, or NaN if there is no step."""
        run, equalities = self._run, self._equalities.rows
        with run.phase("gradient"):
            slope, curvature = self._rows.derivatives()
            bound_slope, bound_curvature = self._bounds.derivatives()
            downhill = self._problem.rows.combine(slope) + bound_slope - self.proximal * self.x
            if equalities.m:  # what the multipliers already balance would only add rounding error
                downhill += equalities.combine(self.multipliers)
        with run.phase("factor"):
            if not self._hessian.factor(curvature, bound_curvature + self.proximal):
                return np.nan
        with run.phase("step"):
            dx, multiplier_change = self._hessian.solve(downhill, np.zeros(len(equalities)))
            self.multipliers += multiplier_change
            downhill += equalities.combine(multiplier_change)
            decrement = self._team.broadcast(float(np.sqrt(abs(downhill @ dx))))
            if not decrement < np.inf:
                return np.nan
            change = self._problem.rows.dot(dx)
            if decrement > 0 and not self.step_along(dx, change, longest=_LONGEST_STEP, is_newton=True):
                return np.nan
            if equalities.m:
                self._return_to_equalities()
            if self._hessian.is_sampled and self._team.sum(curvature @ change**2) > _MOST_HESSIAN_ERROR * decrement**2:
                self._hessian.sample_more()
        return decrement

    def _return_to_equalities(self) -> None:
        """Correct what the equalities miss, by a step of its own, which the line search would scale with the other."""
        missed = self._equalities.b - self._equalities.rows.dot(self.x)
        dx = self._hessian.solve(np.zeros(self._problem.n), missed)[0]
        change = self._problem.rows.dot(dx)
        length = min(1.0, _RETURN_TOWARDS_BOUNDARY * self._interval(dx, change)[1])
        if length > 0 and np.isfinite(dx).all():
            self._rows.advance(change, length)
            self._bounds.advance(dx, length)

    def _interval(self, dx: np.ndarray, change: np.ndarray) -> tuple[float, float]:
        """The step lengths between which every slack on every rank is positive."""
        lows, highs = zip(self._rows.interval(change), self._bounds.interval(dx), strict=True)
        low, negative_high = self._team.max(np.array([max(lows), -min(highs)]))
        return low, -negative_high

    def _derivatives_along(self, dx: np.ndarray, change: np.ndarray, length: float) -> np.ndarray:
        derivatives = np.array(self._rows.along(change, length))
        if self._team.is_root:
            slope = self.proximal * dx
            derivatives += self._bounds.along(dx, length)
            derivatives += (slope @ (self.x + length * dx), slope @ dx)
        return self._team.sum(derivatives)
