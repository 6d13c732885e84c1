"""Minimise a smoothed count of the violated rows, and sharpen it stage by stage.

This is graduated non-convexity (Blake and Zisserman, 1987). With σ the logistic curve, a row counts

    1 − σ((a·x − b)/width) · σ((b_upper − a·x)/width).

Its width is in proportion to its norm, so an outsized row counts no more than another. It is also in proportion to the
*spread*, the typical distance from x to a row's limit, or merely scaling x up would sharpen the count and pass for
progress. Within a stage, the spread is taken to be linear in x. A hard row costs the square of its shortfall instead.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import scipy.linalg

from pmaxf.feasibility.search.moves.draws import new_seed
from pmaxf.feasibility.work import pass_work
from pmaxf.model.checks.violation import shortfall
from pmaxf.model.problem import Problem
from pmaxf.parallel.compiled import inner, kernel
from pmaxf.rows import sampling

# The stages.
_SHRINKAGE = 0.6  # of the width, from stage to stage
_MOST_STAGES = 40  # the width is then a billionth of the first
_FEW_NEAR = 1 / 4  # the stages end when at most n rows, and at most this part of all, are within reach
_REACH = 10.0  # in widths: a row farther out than this has no say in a stage
# A stage sees up to this many rows, plus this many times ∛(m²n). Such a sample moves the minimum by less than the rows'
# own scatter does.
_LEAST_SAMPLE = 2e4
_SAMPLE_FACTOR = 4.0
_HEAVIEST = 1e30  # stands in for a hard row's weight in drawing that sample

# The spread is the mean distance of this many rows, plus this many for each column.
_SPREAD_ROWS = 5000
_SPREAD_ROWS_PER_COLUMN = 20
_OUTLYING = 10.0  # in medians: farther rows are left out of it

# Hard rows. Together they are about as stiff as all the soft ones, but one stands for no more than a tenth of them.
_STIFFNESS = 3.0
_HARD_ROW_PARTS = 10
_TOUCHING = 0.1  # in widths: a hard row this near its limit adds to the curvature

# The steps within a stage.
_MOST_STEPS = 8
_LEAST_FALL = 0.02  # a stage ends when a step gains less than this part of its best step
_BACKTRACKS = (1.0, 0.3, 0.06, 0.01)
_LONGEST_STEP = 2.0  # in widths, for the typical row, since the rows outside the stage are not seen
_MOST_GROWTH = 0.5  # the share by which one step may change the spread
_LEAST_SPREAD = 0.1  # of that at the stage's start
_FIRST_SCALE = 3.0  # of the first step: rows on the two sides of their limits curve opposite ways, unlike in the metric
_LEAST_CURVATURE = 2e-3  # of a row in the metric, beside its weight
_RIDGE = 1e-8  # keeps the metric definite
_MOST_GRAM_COLUMNS = 1000  # with more, the metric is diagonal
_LEVEL = 1e3  # in widths: an infinite limit counts as this far away

# Measured costs.
_STAGE_PASSES = 3  # over all rows, to choose those of a stage
_METRIC_PASSES = 2
_GRAM_ENTRIES_PER_PASS = 20  # the Gram matrix costs one more pass for so many entries in a row
_FACTOR_WORK = 0.5  # times n³


class SmoothedPoint(NamedTuple):
    """Where one stage ended."""

    x: np.ndarray
    activity: np.ndarray
    work: float


def minimise_in_stages(
    problem: Problem, x: np.ndarray, weight: np.ndarray, width: float, rng: np.random.Generator
) -> Iterator[SmoothedPoint]:
    """The first `width` is a fraction of the spread. Hard rows only nearly hold. Collective."""
    rows, team = problem.rows, problem.team
    norms = np.where(weight > 0, rows.influence, 0.0)
    activity = rows.dot(x)
    most_rows = _LEAST_SAMPLE + _SAMPLE_FACTOR * np.cbrt(float(problem.m) ** 2 * problem.n)
    for _ in range(_MOST_STAGES):
        outside = shortfall(problem, activity) / norms
        distance = np.where(np.isfinite(outside), np.abs(outside), np.inf)
        spread, spread_slope = _spread(problem, activity, distance)
        is_failing_hard = np.isinf(weight) & (outside > 0) & (norms > 0)
        scores = np.where((distance < _REACH * width * spread) | is_failing_hard, np.minimum(weight, _HEAVIEST), 0.0)
        seed = team.broadcast(new_seed(rng))
        positions, chances = sampling.sample(team, problem.first_row, scores, most_rows, seed)
        part = problem.subset(positions)
        if part.m <= min(problem.n, _FEW_NEAR * problem.m):  # x is as good as at a vertex
            return
        count = _SmoothedCount(part, weight[positions] / chances, width * spread * norms[positions], spread_slope, x)
        x = count.minimise()
        activity = rows.dot(x)
        yield SmoothedPoint(x, activity, count.work + _STAGE_PASSES * pass_work(problem))
        width *= _SHRINKAGE


def _spread(problem: Problem, activity: np.ndarray, distance: np.ndarray) -> tuple[float, np.ndarray]:
    """The spread, and the gradient of its logarithm. Only one-sided rows add to that, as only they reward scaling x."""
    team = problem.team
    stride = 1 + problem.m // (_SPREAD_ROWS + _SPREAD_ROWS_PER_COLUMN * problem.n)
    some = np.arange(0, len(distance), stride)
    some = some[np.isfinite(distance[some]) & (distance[some] > 0)]
    median = sampling.Distribution(team, distance[some]).cutoff(team.sum(len(some)) / 2)
    some = some[distance[some] < _OUTLYING * median]
    total, count = team.sum(np.array([distance[some].sum(), len(some)]))
    low, high = problem.b[some], problem.b_upper[some]
    is_one_sided = np.isinf(low) | np.isinf(high)
    signs = is_one_sided * np.sign(activity[some] - np.where(np.isinf(low), high, low))
    return total / count, problem.rows.view(some).combine(signs / problem.rows.influence[some]) / total


class _SmoothedCount:
    """The count at one width, minimised by projected L-BFGS. The *metric*, a weighted AᵀA, is the preconditioner."""

    def __init__(
        self, problem: Problem, weight: np.ndarray, widths: np.ndarray, spread_slope: np.ndarray, x: np.ndarray
    ) -> None:
        self._problem, self._spread_slope, self._start = problem, spread_slope, x
        self._limits = np.array(problem.b), np.array(problem.b_upper)
        self._sharpness = 1 / widths
        is_hard = np.isinf(weight)
        soft_weight, n_soft, n_hard = problem.team.sum(
            np.array([weight[~is_hard].sum(), np.sum(~is_hard), is_hard.sum()])
        )
        stiffness = _STIFFNESS * soft_weight / min(n_soft, 1 + _HARD_ROW_PARTS * n_hard) if n_soft else 1.0
        self._weight = np.where(is_hard, -stiffness, weight)  # the kernel knows a hard row by this sign
        self.work = 0.0
        # At the point last valued: the derivatives by each row's activity and by the spread, and each row's curvature.
        self._slopes = np.empty(len(weight))
        self._slope_by_spread = 0.0
        self._curvatures = np.empty(len(weight))

    def minimise(self) -> np.ndarray:
        problem, x = self._problem, self._start
        value = self._value(x)
        gradient = self._gradient()
        metric, total_curvature = self._metric()
        pairs: list[tuple[np.ndarray, np.ndarray]] = []  # each step, and the change of the gradient over it
        was_free, best_fall = None, 0.0
        for _ in range(_MOST_STEPS):
            is_free = ~(((x <= problem.lower) & (gradient >= 0)) | ((x >= problem.upper) & (gradient <= 0)))
            if was_free is None or np.any(is_free != was_free):
                was_free, solve = is_free, _solver(metric, is_free)
            step = self._shortened(-_lbfgs_product(gradient, pairs, solve), metric, total_curvature)
            for fraction in _BACKTRACKS:
                trial = problem.team.broadcast_into(np.clip(x + fraction * step, problem.lower, problem.upper))
                fall = value - self._value(trial)
                if fall > 0:
                    break
            else:
                return x
            new_gradient = self._gradient()
            pairs.append((trial - x, new_gradient - gradient))
            x, value, gradient = trial, value - fall, new_gradient
            best_fall = max(best_fall, fall)
            if fall < _LEAST_FALL * best_fall:
                break
        return x

    def _shortened(self, step: np.ndarray, metric: np.ndarray, total_curvature: float) -> np.ndarray:
        """The step, cut so that it moves neither the typical row nor the spread too far."""
        widths_moved = np.sqrt(step @ (metric @ step if metric.ndim == 2 else metric * step) / total_curvature)
        fraction = min(1.0, _LONGEST_STEP / widths_moved, _MOST_GROWTH / abs(self._spread_slope @ step))
        return np.nan_to_num(fraction * step, posinf=0.0, neginf=0.0)

    def _value(self, x: np.ndarray) -> float:
        spread = 1 + self._spread_slope @ (x - self._start)  # relative to that at the start
        activity = self._problem.rows.dot(x)
        sums = _count(
            activity, *self._limits, self._weight, self._sharpness, 1 / spread, self._slopes, self._curvatures
        )
        value, self._slope_by_spread = self._problem.team.sum(
            np.array(sums if spread > _LEAST_SPREAD else (np.inf, 0.0))
        )
        self.work += pass_work(self._problem)
        return value

    def _gradient(self) -> np.ndarray:
        """At the point last valued."""
        self.work += pass_work(self._problem)
        return self._problem.rows.combine(self._slopes) + self._slope_by_spread * self._spread_slope

    def _metric(self) -> tuple[np.ndarray, float]:
        """The metric, or a diagonal above it if the columns are many, and the sum of the rows' curvatures in it."""
        problem, rows = self._problem, self._problem.rows
        curvatures = self._curvatures + _LEAST_CURVATURE * np.maximum(self._weight, 0.0)
        row_weights = curvatures * self._sharpness**2
        total = problem.team.sum(float(curvatures.sum()))
        self.work += pass_work(problem) * (_METRIC_PASSES + rows.entries / problem.m / _GRAM_ENTRIES_PER_PASS)
        if rows.n > _MOST_GRAM_COLUMNS:
            scale = 1 / np.where(rows.column_norms > 0, rows.column_norms, 1.0)
            return rows.combine(row_weights * rows.dot(scale, absolute=True), absolute=True) / scale, total
        self.work += _FACTOR_WORK * rows.n**3
        return rows.gram(row_weights), total


def _solver(metric: np.ndarray, is_free: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Multiplication by the inverse of the metric's free part."""
    diagonal = metric.diagonal() if metric.ndim == 2 else metric
    scale = np.where(is_free & (diagonal > 0) & (diagonal < np.inf), 1 / np.sqrt(diagonal), 0.0)
    if metric.ndim == 1:
        return lambda vector: scale**2 * vector
    scaled = np.nan_to_num(scale[:, None] * metric * scale) + _RIDGE * np.eye(len(scale))
    factor = scipy.linalg.cho_factor(scaled, check_finite=False)
    return lambda vector: scale * scipy.linalg.cho_solve(factor, scale * vector, check_finite=False)


def _lbfgs_product(
    gradient: np.ndarray, pairs: list[tuple[np.ndarray, np.ndarray]], solve: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """The inverse Hessian's estimate times the gradient: the two-loop recursion, on the pairs that curve upwards."""
    pairs = [(step, change) for step, change in pairs if step @ change > 0]
    if not pairs:
        return _FIRST_SCALE * solve(gradient)
    vector, shares = gradient, []
    for step, change in reversed(pairs):
        shares.append(step @ vector / (step @ change))
        vector = vector - shares[-1] * change
    step, change = pairs[-1]
    vector = step @ change / (change @ solve(change)) * solve(vector)
    for (step, change), share in zip(pairs, reversed(shares), strict=True):
        vector = vector + (share - change @ vector / (step @ change)) * step
    return vector


@inner
def _sigmoid(u: float) -> tuple[float, float]:
    """The logistic curve and its slope, with (1 − |u|/16)¹⁶ for the exponential, which would not vectorise."""
    base = max(1.0 - abs(u) / 16.0, 0.0)
    second = base * base
    fourth = second * second
    fifteenth = fourth * fourth * fourth * second * base
    upper = 1.0 / (1.0 + fifteenth * base)
    return upper if u > 0.0 else 1.0 - upper, fifteenth * upper * upper


@kernel
def _count(
    activity: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    weight: np.ndarray,
    sharpness: np.ndarray,
    inverse_spread: float,
    slopes: np.ndarray,
    curvatures: np.ndarray,
) -> tuple[float, float]:
    """The smoothed count and its derivative by the spread. `slopes` gets those by the activities.

    A hard row has minus its stiffness as its weight. Both cases are computed for every row, so the loop vectorises.
    """
    total = slope_by_spread = 0.0
    for i in range(len(activity)):
        w, per_width = weight[i], sharpness[i] * inverse_spread
        # How many widths the activity is inside its lower limit, and inside its upper one.
        u = min((activity[i] - low[i]) * per_width, _LEVEL)
        v = min((high[i] - activity[i]) * per_width, _LEVEL)
        holds_u, slope_u = _sigmoid(u)
        holds_v, slope_v = _sigmoid(v)
        below, above = min(u, 0.0), min(v, 0.0)
        total += w * (1.0 - holds_u * holds_v) if w > 0.0 else -0.5 * w * (below * below + above * above)
        by_u = -w * (slope_u * holds_v if w > 0.0 else below)
        by_v = -w * (holds_u * slope_v if w > 0.0 else above)
        slopes[i] = (by_u - by_v) * per_width
        slope_by_spread -= (by_u * u + by_v * v) * inverse_spread
        hard_curvature = -w if min(u, v) < _TOUCHING else 0.0
        curvatures[i] = -by_u - by_v if w > 0.0 else hard_curvature
    return total, slope_by_spread
