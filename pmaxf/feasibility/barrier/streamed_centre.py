"""The analytic centre of rows that do not fit in memory, for `feasibility.center`. Every function is collective.

1. Find a point inside, as in Clarkson's algorithm: take the centre of some rows, add the rows that it violates, and
   repeat. If those rows have no centre, the reason is tested on all rows in the same way.
2. Each further pass takes the barrier's gradient and Hessian, and copies the nearest rows. Newton's method then runs in
   memory, with those rows exact and the far ones as a quadratic, which is accurate since they are far.

Derivatives are taken along `_Axes`, so that nearly dependent columns do not make the Hessian singular.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from pmaxf.ipm.solution import Solution
from pmaxf.model.by_row import scattered
from pmaxf.model.checks import centrality, proofs
from pmaxf.model.checks.violation import shortfall
from pmaxf.model.dependence import find_dependence, in_basis
from pmaxf.model.problem import Problem
from pmaxf.model.result import Status
from pmaxf.model.run import Run
from pmaxf.model.units import Units
from pmaxf.rows import sampling
from pmaxf.rows.matrix import Rows

_NEAR_PER_COLUMN, _FEWEST_NEAR = 50, 5000  # rows that a pass copies on each rank
_MOST_PASSES = 50  # in each of the two stages; about five is usual
_MOST_STEPS = 200  # of Newton's method between two passes
_MOST_HALVINGS = 60  # of a step, by when it is below rounding
_ARMIJO = 0.1  # the share of its predicted gain that a step must make
_SETTLED = 1e-6  # the squared Newton decrement from which two full steps reach the rounding
_DEPENDENT = 1e-14  # of the largest eigenvalue: a smaller one is rounding
_ROUNDING_PER_ROW = 1e-14  # in the barrier's value


def streamed_centre(region: Problem, units: Units, run: Run, centre_of: Callable[[Problem], Solution]) -> Solution:
    """An unchecked centre, or a certificate. `centre_of` does the same for rows in memory."""
    found = _inside(region, units, run, centre_of)
    if found.status != Status.OPTIMAL:
        return found
    axes = _Axes(region, units)
    x = best = found.x
    best_value = np.inf
    for _ in range(_MOST_PASSES):
        if stopped := run.should_stop():
            return Solution(stopped, best)
        with run.phase("pass"):
            near, numbers, whole = _barrier_and_nearest(region, units, axes, x)
        if not whole.value <= best_value + _ROUNDING_PER_ROW * region.m:
            x = (x + best) / 2  # the step came too near some of the far rows for their quadratic to hold
            continue
        best, best_value = x, whole.value
        run.record("centre", x, objective=-best_value, rows=near.m)
        free = _FreeDirections(near, axes)
        x, gradient, decrement = _newton(near, free, x, whole)
        if decrement <= _SETTLED:
            multipliers = free.multipliers(gradient)
            y = region.by_row(_duals_at(x, numbers[near.b == near.b_upper], multipliers))
            left_for_bounds = gradient - free.equalities.combine(multipliers)
            z = centrality.barrier_duals(x, region.lower, region.upper, left_for_bounds)
            return Solution(Status.OPTIMAL, x, y, z)
    return Solution(Status.ITERATION_LIMIT, best)


def _duals_at(x: np.ndarray, equalities: np.ndarray, multipliers: np.ndarray) -> Callable[[Problem], np.ndarray]:
    def on(block: Problem) -> np.ndarray:
        given = scattered(equalities, multipliers, block)
        return centrality.barrier_duals(block.rows.dot(x), block.b, block.b_upper, given)

    return on


def _inside(region: Problem, units: Units, run: Run, centre_of: Callable[[Problem], Solution]) -> Solution:
    """With `optimal`, a point strictly inside every inequality. Any other status holds for the whole region."""
    # The first rows are those with the least lots, which is an even sample.
    held, numbers, _ = _nearest(region, lambda block: sampling.lots(block.first_row + np.arange(block.m), 0))
    for _ in range(_MOST_PASSES):
        with run.quietly():
            found = centre_of(held)
        if found.status == Status.INACCURATE and centrality.log_slacks(held, found.x, None) > -np.inf:
            found = replace(found, status=Status.OPTIMAL)  # any point inside will do
        if not found.status.is_answer:
            return Solution(found.status, found.x)
        if found.status != Status.INFEASIBLE:  # a conflict among some rows needs no test on the others
            with run.phase("pass"):
                more, more_numbers, least_room = _nearest(region, _room(found, units, run, numbers))
            if least_room <= 0:
                held, numbers = more, more_numbers
                continue
        if found.status in (Status.INFEASIBLE, Status.NO_INTERIOR):
            found = replace(found, certificate=region.by_row(partial(scattered, numbers, found.certificate)))
        return replace(found, y=None, activity=None)
    return Solution(Status.ITERATION_LIMIT, found.x)


def _room(found: Solution, units: Units, run: Run, held: np.ndarray) -> Callable[[Problem], np.ndarray]:
    """Each row's slack in units. It is not positive if the row contradicts `found`, and −∞ if the row is held."""
    allowance = 0.0 if found.status == Status.OPTIMAL else 0.1 * run.settings.tolerance

    def room(block: Problem) -> np.ndarray:
        unit = units.on(block)
        slack = allowance - shortfall(block, block.rows.dot(found.x)) / unit
        if found.status == Status.UNBOUNDED:
            leaving = proofs.ray_residual(block, found.certificate)[0]
            slack = np.where(leaving > 0, np.minimum(slack, -leaving / unit), slack)
        return scattered(held, np.full(len(held), -np.inf), block, into=slack)

    return room


def _near_count(region: Problem) -> int:
    return max(_NEAR_PER_COLUMN * region.n, _FEWEST_NEAR)


def _nearest(region: Problem, key: Callable[[Problem], np.ndarray]) -> tuple[Problem, np.ndarray, float]:
    """Copy the rows with the least keys, all equalities, and all rows whose key is −∞; and give the least other key."""
    count = _near_count(region)
    least_keys = np.empty(0)  # of the rows so far, at most `count`
    copied_keys = []

    def choose(block: Problem) -> np.ndarray:
        nonlocal least_keys
        keys = np.where(block.b == block.b_upper, -np.inf, key(block))
        cutoff = least_keys.max() if len(least_keys) == count else np.inf
        candidates = np.flatnonzero((keys > -np.inf) & (keys < cutoff))
        if len(candidates) > count:
            candidates = candidates[np.argpartition(keys[candidates], count)[:count]]
        least_keys = np.concatenate([least_keys, keys[candidates]])
        if len(least_keys) > count:
            least_keys = np.partition(least_keys, count - 1)[:count]
        positions = np.union1d(candidates, np.flatnonzero(keys == -np.inf))
        copied_keys.append(keys[positions])
        return positions

    copied, numbers = region.copy_rows(choose)
    is_kept = np.concatenate(copied_keys) <= least_keys.max(initial=-np.inf)  # later blocks have displaced the others
    least_key = region.team.min(float(least_keys.min(initial=np.inf)))
    return copied.copy_rows(lambda _: is_kept)[0], numbers[is_kept], least_key


class _Axes:
    """The unit vectors, except that a nearly dependent column gives way to what it adds to the others."""

    def __init__(self, region: Problem, units: Units) -> None:
        sample = region.sample(_near_count(region))[0]
        is_unbounded = np.isinf(region.lower) & np.isinf(region.upper)
        freedom = (region.lower < region.upper) * np.where(is_unbounded, 1.0, 0.5)
        found = find_dependence(sample.rows, units.of_any_rows(sample), freedom, np.zeros(region.n, bool))
        self.basis, self.unit = np.eye(region.n), units.column.copy()
        self._is_plain = found is None
        if found is not None:
            is_weak = found.strength > 0
            weak = found.columns[is_weak]
            self.basis[:, weak] = found.basis[:, weak].toarray()
            self.unit[weak] /= found.strength[is_weak]

    def along(self, rows: Rows) -> Rows:
        return rows if self._is_plain else in_basis(rows, self.basis)


class _BarrierSums:
    """Minus the sum of the log slacks of some limits at a point, with its derivatives. It is infinite outside."""

    def __init__(self, axes: _Axes) -> None:
        self.axes = axes
        n = len(axes.unit)
        self.value, self.gradient, self.hessian = 0.0, np.zeros(n), np.zeros((n, n))

    def add_rows(self, block: Problem, x: np.ndarray) -> np.ndarray:
        """Returns the rows' activities. Not collective."""
        activity = block.rows.dot(x)
        value, slope, curvature = _terms(activity, block.b, block.b_upper)
        self.value += value
        if self.value < np.inf:
            rows = self.axes.along(block.rows)
            self.gradient += rows.combine_locally(slope)
            self.hessian += rows.gram_locally(curvature)
        return activity

    def close(self, problem: Problem, x: np.ndarray) -> "_BarrierSums":
        """Add up the ranks' rows, and the bounds."""
        team = problem.team
        value, slope, curvature = _terms(x, problem.lower, problem.upper)
        self.value = team.broadcast(team.sum(self.value) + value)
        basis = self.axes.basis
        self.gradient = team.sum(self.gradient) + slope @ basis
        self.hessian = team.sum(self.hessian) + (basis.T * curvature) @ basis
        return self

    @staticmethod
    def of(problem: Problem, axes: _Axes, x: np.ndarray) -> "_BarrierSums":
        barrier = _BarrierSums(axes)
        barrier.add_rows(problem, x)
        return barrier.close(problem, x)


def _terms(values: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The barrier of these limits, and its first and second derivative in each value. Equalities add nothing."""
    below, above = (np.where(lower < upper, 1 / slack, 0.0) for slack in (values - lower, upper - values))
    return -centrality.sum_of_logs(values, lower, upper), above - below, above**2 + below**2


def _barrier_and_nearest(
    region: Problem, units: Units, axes: _Axes, x: np.ndarray
) -> tuple[Problem, np.ndarray, _BarrierSums]:
    """In one pass: the rows nearest to x, their numbers, and the barrier of all rows there."""
    whole = _BarrierSums(axes)
    near, numbers, _ = _nearest(region, lambda block: -shortfall(block, whole.add_rows(block, x)) / units.on(block))
    return near, numbers, whole.close(region, x)


class _FreeDirections:
    """The directions that keep the equalities and the fixed variables: the null space of their Gram matrix."""

    def __init__(self, near: Problem, axes: _Axes) -> None:
        self.equalities = axes.along(near.rows.view(near.b == near.b_upper))
        scale = axes.unit * (near.lower < near.upper)
        self._weights = np.maximum(self.equalities.dot(axes.unit, absolute=True), 1e-150) ** -2
        gram = self.equalities.gram(self._weights) * scale * scale[:, None] + np.diag(1.0 * (scale == 0))
        values, vectors = near.team.on_root(lambda: np.linalg.eigh(gram))
        vectors = scale[:, None] * vectors
        is_free = values <= _DEPENDENT * near.n * values[-1]
        self.basis = vectors[:, is_free]
        self._inverse_root = vectors[:, ~is_free] / np.sqrt(values[~is_free])
        """Times its transpose, the pseudo-inverse of the Gram matrix."""

    def newton_step(self, gradient: np.ndarray, hessian: np.ndarray) -> tuple[np.ndarray, float]:
        """The step within these directions, and its squared Newton decrement. Not collective."""
        gradient, hessian = gradient @ self.basis, self.basis.T @ hessian @ self.basis
        lengths = np.sqrt(np.where(hessian.diagonal() > 0, hessian.diagonal(), 1.0))
        solved = np.linalg.lstsq(hessian / lengths / lengths[:, None], gradient / lengths, _DEPENDENT)[0] / lengths
        return -self.basis @ solved, float(gradient @ solved)

    def multipliers(self, gradient: np.ndarray) -> np.ndarray:
        """The least y of the equalities whose Aᵀy is this gradient, in the variables that are not fixed."""
        return self._weights * self.equalities.dot(self._inverse_root @ (gradient @ self._inverse_root))


def _newton(
    near: Problem, free: _FreeDirections, origin: np.ndarray, whole: _BarrierSums
) -> tuple[np.ndarray, np.ndarray, float]:
    """The centre when all but the near rows are a quadratic about `origin`.

    Also returns the gradient there, and the squared Newton decrement at `origin`.
    """
    team, axes = near.team, whole.axes
    x, move = origin, np.zeros(near.n)
    here = _BarrierSums.of(near, axes, origin)
    far_gradient, far_hessian = whole.gradient - here.gradient, whole.hessian - here.hessian
    decrements = []
    for _ in range(_MOST_STEPS):
        far_slope = far_gradient + far_hessian @ move
        step, decrement = team.broadcast(free.newton_step(here.gradient + far_slope, here.hessian + far_hessian))
        decrements.append(decrement)
        for length in 0.5 ** np.arange(_MOST_HALVINGS):
            trial = x + axes.basis @ (length * step)
            there = _BarrierSums.of(near, axes, trial)
            far_change = length * step @ (far_slope + length / 2 * far_hessian @ step)
            has_gained = there.value - here.value + far_change <= -_ARMIJO * length * decrement
            if team.all(has_gained or decrement <= _SETTLED):  # rounding would hide so small a gain
                break
        else:
            break
        x, move, here = trial, move + length * step, there
        if len(decrements) > 1 and max(decrements[-2:]) <= _SETTLED:
            break
    # Where slacks are tiny, the rounding of x shows in the gradient, so the near rows' part is taken at x itself.
    return x, here.gradient + far_gradient + far_hessian @ move, decrements[0]
