"""Newton's method for the analytic centre, from a point inside the inequalities and close to the equalities."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

import numpy as np

from pmaxf.feasibility.slacks import Slacks, T
from pmaxf.ipm.backends import open_system
from pmaxf.ipm.system import NewtonSystem
from pmaxf.model.problem import Problem
from pmaxf.model.result import Status
from pmaxf.model.run import Run
from pmaxf.model.units import Units
from pmaxf.rows import sampling
from pmaxf.rows.scaled import ScaledRows

_EQUALITY_SOFTNESS = T("ES", 1e-9)  # an equality's give, beside that of the inequalities on its variables
_RIDGE = T("RI", 1e-13)
_LONGEST_STEP = 1e4
_TOWARDS_BOUNDARY = T("TB", 0.99)


class Barrier:
    """Minimises ½·Σ pull_j·x_j² − Σ log(slack) within the equalities. Every row counts. Every method is collective.

    On a tall problem the gradient and the line search see all rows, and the Hessian a sample of them.
    """

    def __init__(
        self, problem: Problem, units: Units, run: Run, x: np.ndarray, activity: np.ndarray, pull: np.ndarray
    ) -> None:
        self._problem, self._team, self._units, self._run, self.pull = problem, problem.team, units, run, pull
        self._rows = Slacks(activity, problem.b, problem.b_upper)
        self._bounds = Slacks(x, problem.lower, problem.upper)
        self._is_fixed = problem.lower == problem.upper
        self._column = np.where(self._is_fixed, 0.0, units.column)
        self._equalities = problem.subset(problem.b == problem.b_upper)
        self._sample_size = max(T("SN", 40) * problem.n, problem.m / T("SM", 16))
        self._whole_system: NewtonSystem | None = None
        self.multipliers = np.zeros(len(self._equalities.rows))
        """Of this rank's equalities, in order."""

    @property
    def x(self) -> np.ndarray:
        return self._bounds.values

    def step_along(self, dx: np.ndarray, change: np.ndarray | None = None, first: float = 1.0, longest: float = np.inf, is_newton: bool = False) -> float | None:
        """Move to the best point on a line, which need not start inside. None if no point of it is inside.

        `change` is A·dx if that is known, and `first` is a guess at the length.
        """
        change = self._problem.rows.dot(dx) if change is None else change
        low, high = self._interval(dx, change)
        if not low < high:
            return None
        length = _minimum_between(lambda length: self._along(dx, change, length), low, high, first)
        length = min(length, longest, max(low, 0.0) + T("TB", 0.99) * (high - max(low, 0.0))) if high > 0 else length
        self._rows.advance(change, length, is_newton)
        self._bounds.advance(dx, length, is_newton)
        return length

    def descend(self, decrement: float, most_steps: int, farthest: float = np.inf) -> Status:
        """Iterate until Newton's decrement is this small. `unbounded` only means that x passed `farthest` units."""
        run, history = self._run, [np.inf]
        may_stretch = not self._team.any(self._equalities.b.any() or self.x[self._is_fixed].any())
        with ExitStack() as self._systems:
            for _ in range(most_steps):
                if stopped := run.should_stop(self._team):
                    return stopped
                if may_stretch and history[-1] > 1:  # Newton's steps climb a cone only slowly
                    self.step_along(self.x, self._rows.values, longest=_LONGEST_STEP, first=0.0)
                history.append(self._newton_step())
                run.record("newton", self.x, dual_residual=history[-1])
                last, before = history[-1], history[-2]
                if last <= decrement:
                    return Status.OPTIMAL
                if np.abs(self.x / self._units.column).max() > farthest:
                    return Status.UNBOUNDED
                if self._is_sampled and (
                    np.isnan(last) or (before < 1 and last > 0.3 * before) or len(history) % 12 == 0
                ):
                    self._sample_size *= 3
                elif np.isnan(last) or (before < 1e-3 and last > 0.7 * before):
                    return Status.INACCURATE
        return Status.ITERATION_LIMIT

    @property
    def _is_sampled(self) -> bool:
        return 2 * self._sample_size < self._problem.m

    def _newton_step(self) -> float:
        """Returns the decrement before the step, or NaN if there is no step."""
        problem, run = self._problem, self._run
        with run.phase("gradient"):
            (slope, curvature), (bound_slope, bound_curvature) = self._rows.derivatives(), self._bounds.derivatives()
            downhill = problem.rows.combine(slope) + bound_slope - self.pull * self.x
            if self._equalities.m:  # what the multipliers already balance would only add rounding error
                downhill += self._equalities.rows.combine(self.multipliers)
        with run.phase("factor"), self._factored(curvature, bound_curvature + self.pull) as solve:
            if solve is None:
                return np.nan
            with run.phase("step"):
                dx, more = solve(downhill, np.zeros(len(self.multipliers)))
                self.multipliers += more
                decrement = self._team.broadcast(
                    float(np.sqrt(abs(downhill @ dx + self._equalities.rows.combine(more) @ dx)))
                )
                length = self.step_along(dx, longest=_LONGEST_STEP, is_newton=True) if 0 < decrement < np.inf else 0.0
                if T("DBB", 0):
                    print(f"dec {decrement:.3g} len {length} size {np.abs(self.x / self._units.column).max():.3g}")
                if length is None:
                    return np.nan
                if self._equalities.m:
                    self._return_to_equalities(solve)
        return decrement

    def _return_to_equalities(self, solve: "_Solve") -> None:
        dx = solve(np.zeros(self._problem.n), self._equalities.b - self._equalities.rows.dot(self.x))[0]
        change = self._problem.rows.dot(dx)
        length = min(1.0, 0.9 * self._interval(dx, change)[1])
        if length > 0 and np.isfinite(dx).all():
            self._rows.advance(change, length)
            self._bounds.advance(dx, length)

    @contextmanager
    def _factored(self, curvature: np.ndarray, diagonal: np.ndarray) -> Iterator["_Solve | None"]:
        problem, column, unit = self._problem, self._column, self._units.row
        rows, is_equality = problem.rows, problem.b == problem.b_upper
        if self._is_sampled:
            scores = curvature * unit**2
            scores /= 1e-30 * self._team.max(scores.max(initial=0.0)) or 1.0
            scores[is_equality] = 1e38
            size = self._sample_size + self._equalities.m
            positions, probability = sampling.sample(
                self._team, problem.first_row, scores, size, self._run.settings.seed
            )
            rows, unit, is_equality = rows.view(positions), unit[positions], is_equality[positions]
            curvature = curvature[positions] / probability
        matrix = ScaledRows(rows, 1 / unit, column)
        whole = (rows.square_combine(curvature) + diagonal) * column**2
        whole = np.where(whole > 0, whole, 1 / np.maximum(1.0, (self.x / self._units.column) ** 2))
        theta = 1 / np.maximum(curvature * unit**2, 1e-200)
        give = self._equalities.rows.square_dot(column**2 / whole) / unit[is_equality] ** 2
        theta[is_equality] = _EQUALITY_SOFTNESS * np.where(give > 0, give, 1.0)
        h = diagonal * column**2 + (1e-11 if self._equalities.m else _RIDGE) * whole + self._is_fixed
        with ExitStack() as scope:
            system = self._whole_system or open_system(matrix, is_equality, self._run)
            if self._is_sampled:
                scope.enter_context(closing(system))
            elif self._whole_system is None:
                self._whole_system = self._systems.enter_context(closing(system))
            yield _Solve(system, matrix, h, theta, is_equality) if system.factor(h, theta) else None

    def _interval(self, dx: np.ndarray, change: np.ndarray) -> tuple[float, float]:
        ends = np.array([self._rows.interval(change), self._bounds.interval(dx)]) * (1, -1)
        low, high = self._team.max(ends.max(axis=0)) * (1, -1)
        return low, high

    def _along(self, dx: np.ndarray, change: np.ndarray, length: float) -> np.ndarray:
        derivatives = np.array(self._rows.along(change, length))
        if self._team.is_root:
            pulled = self.pull * dx
            derivatives += self._bounds.along(dx, length)
            derivatives += (pulled @ (self.x + length * dx), pulled @ dx)
        return self._team.sum(derivatives)


class _Solve:
    """H·dx − Eᵀdy = f and E·dx = g for the equalities E, in the user's units."""

    def __init__(
        self, system: NewtonSystem, matrix: ScaledRows, h: np.ndarray, theta: np.ndarray, is_equality: np.ndarray
    ) -> None:
        self._system, self._matrix, self._h, self._theta, self._is_equality = system, matrix, h, theta, is_equality
        self._has_equalities = matrix.rows.team.any(is_equality.any())

    def __call__(self, f: np.ndarray, g: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        matrix, is_equality = self._matrix, self._is_equality
        f, wanted = f * matrix.column_scale, np.zeros(len(is_equality))
        wanted[is_equality] = g * matrix.row_scale[is_equality]
        dx, dy = self._system.solve(f, wanted)
        best = np.inf, dx, dy
        for _ in range(int(T("BR", 8)) if self._has_equalities else 0):
            g_error = wanted - matrix.dot(dx) - np.where(is_equality, 0.0, self._theta * dy)
            error = matrix.rows.team.sum(float(np.sum((g_error**2 / self._theta)[is_equality])))
            is_progressing = error < 0.25 * best[0]
            best = (error, dx, dy) if error < best[0] else best
            if not is_progressing:
                break
            more_x, more_y = self._system.solve(f - self._h * dx + matrix.combine(dy), g_error)
            dx, dy = dx + more_x, dy + more_y
        return best[1] * matrix.column_scale, (best[2] * matrix.row_scale)[is_equality]


def _minimum_between(derivatives: Callable[[float], np.ndarray], low: float, high: float, length: float) -> float:
    """Nearly minimise a barrier on a line whose finite ends are poles, by Newton steps that allow for the poles."""
    poles = low, high
    if not low < length < high:
        length = (max(low, 0.0) + high) / 2 if 0 < high < np.inf else max(2 * high, (low + high) / 2) if high <= 0 else 2 * low
    for _ in range(60):
        first, second = derivatives(length)
        if not first**2 > T("LS", 1e-2) * second * (min(1.0, second * length**2) or 1.0):
            break
        low, high = (length, high) if first < 0 else (low, length)
        step, ahead, behind = -first / second, poles[int(first < 0)] - length, poles[int(first > 0)] - length
        if abs(step) > 0.5 * abs(behind):  # plain Newton steps would only double the distance from that pole
            step *= 8
        guess = length + step / (1 + step / ahead)
        length = guess if low < guess < high else (low + high) / 2
        if high - low < T("LW", 1e-1) * min(length - poles[0], poles[1] - length, abs(length)) or abs(length) > 1e12:
            break
    return length
