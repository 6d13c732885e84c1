"""A cheap rough solution of a subproblem that has only soft rows: Newton's method on Huber's smoothing of each kink.

This follows Madsen and Nielsen's continuation. Each row's kink is rounded off over some width, and only the *curved*
rows, which lie within their width, add to the Hessian. The widths are narrowed until a few curved rows are left for
each column. So a step costs a Gram matrix of a few n rows, where the interior-point method's needs all of them.

Plain Newton steps overshoot in a direction that has few curved rows, as a rare column has. So the step is the
primal-dual one of Chan, Golub and Mulet: a row whose dual is not what the last step predicted gets some curvature too.

The result only steers the working set. No answer rests on it.
"""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from pmaxf.ipm.solution import Solution
from pmaxf.ipm.working_set.passes.influence import lewis_scale, scaled_norms
from pmaxf.ipm.working_set.soft_rows import dual_range, row_vectors
from pmaxf.model.problem import Problem
from pmaxf.model.result import Status
from pmaxf.parallel.compiled import kernel
from pmaxf.parallel.team import Team
from pmaxf.rows import sampling

MOST_COLUMNS = 2000  # for a dense n × n matrix

# The continuation.
_FIRST_CURVED_COLD, _FIRST_CURVED_WARM = 1 / 2, 1 / 4  # the share of the rows in the first width
_NARROWING = 3.0  # each new width holds this many times fewer rows
_CURVED_PER_COLUMN, _FEWEST_CURVED = 3, 30  # in the last width; the error is then about n/2 rows changing sides
_SETTLED = 0.7  # in widths: a width is solved for once a step moves the curved rows by less than this, on average
_LAST_SETTLED = 0.3  # the same for the last width, if `narrowing` is to start from the point
_LEAST_COUNTED_LENGTH = 0.5  # a shorter step counts as this long, or a blocked one would seem to have settled
_MOST_STEPS = 30

# The Newton step.
_WARM_DOUBT = 0.2  # see `first_duals`; without a start, the doubt is full
_MEMORY = 0.4  # the share of the last Hessian that is kept. All widths estimate the same matrix, so this lessens noise
_GRAM_SPEED = 20  # BLAS does about this many multiplications of a Gram matrix in the time of one in A·x
_RIDGE = 1e-11  # of the diagonal, for columns that depend on others
_RIDGE_SHARE = 1e-2  # of the predicted descent: if the ridge accounts for more, it has distorted the step
_WEAK_PIVOT = 1e-9  # of its diagonal entry. Such a pivot shows columns that nearly depend on others
_WEAK_RIDGE_SHARE = 1e-10  # takes the place of `_RIDGE_SHARE` then, since a tiny gradient can hide a large gain

# The line search.
_FLAT_ENOUGH = 0.15  # it ends where the slope has fallen to this share of the first
_EXTRAPOLATION = 3.0  # the factor on a step that is still too short
_CLEARANCE = 0.1  # of the bracket: a trial stays this far from its ends, or a slope that levels off would make it creep
_MOST_TRIALS = 12

_ROUNDING = 1e-13  # of the largest activity: a smaller step has not moved
_TINY = 1e-300
_NARROWEST = 1e-200  # a row with a smaller width is exactly tied, and its curvature would overflow


def suits(problem: Problem) -> bool:
    """Whether the method may be tried on this problem's subproblems. It gives up if x reaches a bound."""
    return problem.n <= MOST_COLUMNS and bool(np.all((problem.lower < 0) & (problem.upper > 0)))


def rough_optimum(problem: Problem, start: np.ndarray | None, is_for_narrowing: bool) -> Solution:
    """A point near the optimum, with the smoothed duals of the rows; `inaccurate` if the method fails. Collective."""
    rows, team, smoothed = problem.rows, problem.team, _SmoothedRows(problem)
    x = np.zeros(problem.n) if start is None else start
    fewest = _CURVED_PER_COLUMN * problem.n + _FEWEST_CURVED
    if smoothed.count * _FIRST_CURVED_COLD < fewest:  # too few rows for even one width
        return Solution(Status.INACCURATE, x)
    wanted = max(smoothed.count * (_FIRST_CURVED_COLD if start is None else _FIRST_CURVED_WARM), fewest)
    activity, hessian = rows.dot(x), None
    predicted = smoothed.first_duals(activity, doubt=1.0 if start is None else _WARM_DOUBT)
    combined, last_duals = np.zeros(problem.n), np.zeros(len(rows))

    for step in range(_MOST_STEPS):
        smoothed.narrow(activity, wanted)
        duals, curvature, is_curved = smoothed.derivatives(activity, predicted)
        if hessian is None:  # the first Hessian's diagonal gives the norm for the rows' leverage, in all steps
            diagonal = rows.square_combine(curvature)
            squared_norms = rows.square_dot(np.divide(1.0, diagonal, out=0 * diagonal, where=diagonal > 0))
        latest = _sampled_gram(problem, curvature, squared_norms, seed=step)
        hessian = latest if hessian is None else _MEMORY * hessian + (1 - _MEMORY) * latest
        combined = combined + rows.combine(duals - last_duals)  # Aᵀy; most duals stay, and their rows are not read
        last_duals = duals
        cost_gradient = problem.c + problem.q * x
        direction = newton_direction(team, hessian + np.diag(problem.q), cost_gradient - combined)
        if direction is None:
            break

        change = rows.dot(direction)
        slope, bend = team.broadcast((cost_gradient @ direction, problem.q @ direction**2))
        if (length := _line_search(smoothed.slopes_along(activity, change, slope, bend))) is None:
            break
        x, activity = x + length * direction, activity + length * change
        predicted = np.clip(duals - curvature * change, *smoothed.dual_range)
        if not team.all(np.all((problem.lower < x) & (x < problem.upper))):
            break

        if team.all(length * np.abs(change).max(initial=0.0) <= _ROUNDING * np.abs(activity).max(initial=0.0)):
            return Solution(Status.OPTIMAL, x)  # the curved rows are all tied, so no width can be solved for
        in_widths = np.abs(change[is_curved] / smoothed.width[is_curved])
        moved, count = team.sum(np.array([in_widths.sum(), len(in_widths)]))
        settled = _LAST_SETTLED if is_for_narrowing and wanted == fewest else _SETTLED
        if max(length, _LEAST_COUNTED_LENGTH) * moved <= settled * count:
            if wanted == fewest:
                return Solution(Status.OPTIMAL, x, smoothed.derivatives(activity, predicted)[0])
            wanted = max(wanted / _NARROWING, fewest)
    return Solution(Status.INACCURATE, x)


def newton_direction(
    team: Team, hessian: np.ndarray, gradient: np.ndarray, is_strict: bool = True
) -> np.ndarray | None:
    """−hessian⁻¹·gradient, the same on all ranks and zero in empty columns; it overwrites `hessian`. Collective.

    A ridge lets columns depend on one another. Along an exact dependence the gradient is zero, and the ridge does no
    harm. If it takes a share of the descent, the columns only nearly depend, and a strict result is None.
    """
    direction = None
    if team.is_root:
        diagonal = hessian.diagonal().copy()
        hessian[np.diag_indices(len(hessian))] = np.where(diagonal > 0, (1 + _RIDGE) * diagonal, np.inf)
        factor, solved, failed = scipy.linalg.lapack.dposv(hessian.T, -gradient, lower=True, overwrite_a=True)
        has_weak_pivot = np.any(factor.diagonal() ** 2 < _WEAK_PIVOT * diagonal)
        allowed = (_WEAK_RIDGE_SHARE if has_weak_pivot else _RIDGE_SHARE) * -(gradient @ solved)
        is_distorted = is_strict and _RIDGE * diagonal @ solved**2 > allowed
        if not failed and not is_distorted and np.isfinite(solved).all():
            direction = solved
    return team.broadcast(direction)


class _SmoothedRows:
    """The rows' costs, with each kink rounded off over a width in proportion to the row's influence.

    Every column then has about as many curved rows, however rare it is.
    """

    def __init__(self, problem: Problem) -> None:
        self._team = problem.team
        self.influence = scaled_norms(problem.rows, lewis_scale(problem.totals)) + _TINY
        self.width = self.influence
        self._vectors, self.dual_range = row_vectors(problem), dual_range(problem)
        self._has_kink = (self.dual_range[0] < self.dual_range[1]) & (self.influence > _TINY)
        self.count = self._team.sum(int(self._has_kink.sum()))
        """Of the rows that have a kink, on all ranks."""

    def first_duals(self, activity: np.ndarray, doubt: float) -> np.ndarray:
        """Each row's dual, moved by the share `doubt` towards the middle of the jump at its nearer limit.

        With full doubt, the first step is one of iteratively reweighted least squares, which never overshoots.
        """
        (b, b_upper, weight), (low, high) = self._vectors, self.dual_range
        exact = weight * (activity < b) - weight * (activity > b_upper)
        middle = np.where(b == b_upper, 0.0, np.where(b - activity > activity - b_upper, high, low) / 2)
        return exact + doubt * (middle - exact)

    def narrow(self, activity: np.ndarray, count: float) -> None:
        """Choose the widths within which `count` rows lie. Collective."""
        b, b_upper, _ = self._vectors
        distance = np.abs(np.maximum(b - activity, activity - b_upper)) / self.influence
        self.width = self.influence * sampling.Distribution(self._team, distance[self._has_kink]).cutoff(count) + _TINY

    def derivatives(self, activity: np.ndarray, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's dual, which is the negative of its slope; its curvature; and whether it is within its width."""
        return _derivatives(activity, predicted, self.width, *self._vectors)

    def slopes_along(
        self, activity: np.ndarray, change: np.ndarray, slope: float, bend: float
    ) -> Callable[[float], float]:
        """The objective's slope as a collective function of the step's length.

        `slope` and `bend` are the first and second derivatives of c·x + ½·q·x² along the step.
        """

        def slope_at(length: float) -> float:
            return slope + bend * length + self._team.sum(_slope(activity, change, length, self.width, *self._vectors))

        return slope_at


def _line_search(slope_at: Callable[[float], float]) -> float | None:
    """A length near which a convex function is flat, by secants. None if it falls for ever, or rises at once."""
    first = slope_at(0.0)
    if not first < 0:
        return 0.0 if first == 0 else None
    short, falling = 0.0, first
    long, rising = np.inf, np.inf
    length = 1.0
    for _ in range(_MOST_TRIALS):
        if abs(slope := slope_at(length)) <= -_FLAT_ENOUGH * first:
            return length
        if slope < 0:
            short, falling = length, slope
        else:
            long, rising = length, slope
        if long == np.inf:
            length *= _EXTRAPOLATION
        else:
            length = short + (long - short) * np.clip(falling / (falling - rising), _CLEARANCE, 1 - _CLEARANCE)
    return short if long < np.inf and short > 0 else None


def _sampled_gram(problem: Problem, curvature: np.ndarray, squared_norms: np.ndarray, seed: int) -> np.ndarray:
    """An estimate of AᵀDA, from as many rows as cost about what a product with all rows does. Collective.

    Half of them are drawn evenly, and half by their leverage, so that no column is missed.
    """
    wanted = max(_CURVED_PER_COLUMN * problem.n, _GRAM_SPEED * problem.m / problem.totals.entries_per_row)
    curved, team = np.flatnonzero(curvature), problem.team
    rows, curvature, count = problem.rows.view(curved), curvature[curved], team.sum(len(curved))
    if count <= 2 * wanted:
        return rows.gram(curvature)
    leverage = curvature * squared_norms[curved]
    leverage /= team.max(float(leverage.max(initial=0.0)))
    chance = np.minimum(wanted * (leverage / team.sum(float(leverage.sum())) + 1 / count) / 2, 1.0)
    is_drawn = sampling.lots(problem.first_row + curved, seed) < chance
    return rows.view(is_drawn).gram((curvature / chance)[is_drawn])


@kernel
def _derivatives(
    activity: np.ndarray,
    predicted: np.ndarray,
    width: np.ndarray,
    b: np.ndarray,
    b_upper: np.ndarray,
    weight: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    duals, curvature, is_curved = np.empty(len(width)), np.empty(len(width)), np.empty(len(width), np.bool_)
    for i in range(len(width)):
        # The shortfalls, in twice the width. A limit's part of the dual rises with its own, between −½ and ½.
        per_width = 0.5 / width[i]
        below, above = (b[i] - activity[i]) * per_width, (activity[i] - b_upper[i]) * per_width
        duals[i] = weight[i] * (min(max(below, -0.5), 0.5) - min(max(above, -0.5), 0.5))
        bends = (1.0 if abs(below) < 0.5 else 0.0) + (1.0 if abs(above) < 0.5 else 0.0)
        # Outside the width, the curvature is that of the secant to the predicted dual, at the limit.
        secant = abs(duals[i] - predicted[i]) / max(abs(max(below, above)), 0.5)
        curvature[i] = per_width * (weight[i] * bends if bends else secant) if width[i] > _NARROWEST else 0.0
        is_curved[i] = (bends > 0) & (curvature[i] > 0)
    return duals, curvature, is_curved


@kernel
def _slope(
    activity: np.ndarray,
    change: np.ndarray,
    length: float,
    width: np.ndarray,
    b: np.ndarray,
    b_upper: np.ndarray,
    weight: np.ndarray,
) -> float:
    slope = 0.0
    for i in range(len(width)):
        value, per_width = activity[i] + length * change[i], 0.5 / width[i]
        below, above = (b[i] - value) * per_width, (value - b_upper[i]) * per_width
        slope -= change[i] * weight[i] * (min(max(below, -0.5), 0.5) - min(max(above, -0.5), 0.5))
    return slope
