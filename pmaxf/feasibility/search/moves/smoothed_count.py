"""Minimise a smoothed count of the violated rows, and sharpen it stage by stage (graduated non-convexity).

A row counts 1 − σ((a·x − b)/width)·σ((b_upper − a·x)/width). Its width is in proportion to its norm, so an outsized
row counts no more than another. It is also in proportion to the *spread*, the typical distance from x to a row's limit,
or merely scaling x up would sharpen the count and pass for progress. Within a stage the spread is taken to be linear
in x, and the *gauge* is the gradient of its logarithm.
"""

from collections.abc import Callable, Iterator

import numpy as np
import scipy.linalg

from pmaxf.feasibility.work import pass_work
from pmaxf.model.checks.violation import shortfall
from pmaxf.model.problem import Problem
from pmaxf.parallel.compiled import inner, kernel
from pmaxf.rows import sampling

_SHRINK, _MOST_STAGES = 0.6, 40  # of the width, from stage to stage
_REACH = 10.0  # in widths: a row farther out than this has no say in a stage
_LEAST_SAMPLE, _SAMPLE_FACTOR = 2e4, 4.0  # a stage sees up to the first plus the second times ∛(m²n) rows
_SPREAD_ROWS, _SPREAD_ROWS_PER_COLUMN, _FAR = 5000, 20, 10.0  # the spread leaves out rows this many medians away
_HEAVIEST = 1e30  # stands in for a hard row's weight in a draw
_STIFFNESS, _HARD_ROW_WORTH = 3.0, 10  # together the hard rows are about as stiff as all the others
_STEPS, _ENOUGH = 8, 0.02  # a stage ends when a step gains less than this part of its best step
_BACKTRACKS = (1.0, 0.3, 0.06, 0.01)
_LONGEST_STEP = 2.0  # in widths, for the typical row
_MOST_GROWTH = 0.5  # the share by which one step may change the spread
_LEAST_GROWTH = 0.1  # the least factor on the spread over a whole stage
_FIRST_SCALE = 3.0  # of the first step, before any curvature has been measured
_LEAST_CURVATURE, _RIDGE = 2e-3, 1e-8  # keep the metric definite
_MOST_GRAM_COLUMNS = 1000
_FLAT, _TOUCHING = 1e3, 0.1  # in widths: beyond the first a row is level, and within the second a hard row curves


def smooth(
    problem: Problem, x: np.ndarray, weight: np.ndarray, width: float, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """Yield each stage's x, A·x and work. Hard rows only nearly hold. Collective.

    The first `width` is a fraction of the typical distance to a row.
    """
    rows, team = problem.rows, problem.team
    norms = np.where(weight > 0, rows.influence, 0.0)
    activity = rows.dot(x)
    # A sample of this size moves the minimum by less than the rows' own scatter does.
    most_rows = _LEAST_SAMPLE + _SAMPLE_FACTOR * np.cbrt(float(problem.m) ** 2 * problem.n)
    for _ in range(_MOST_STAGES):
        missing = shortfall(problem, activity) / norms
        distance = np.where(np.isfinite(missing), np.abs(missing), np.inf)
        spread, gauge = _spread(problem, activity, distance)
        near = (distance < _REACH * width * spread) | (np.isinf(weight) & (missing > 0) & (norms > 0))
        scores = np.where(near, np.minimum(weight, _HEAVIEST), 0.0)
        seed = team.broadcast(int(rng.integers(2**62)))
        positions, chances = sampling.sample(team, problem.first_row, scores, most_rows, seed)
        part = problem.subset(positions)
        if part.m <= min(problem.n, problem.m // 4):
            return
        stage = _SmoothedCount(part, weight[positions] / chances, width * spread * norms[positions], gauge, x)
        x = stage.minimise()
        activity = rows.dot(x)
        yield x, activity, stage.work + 3 * pass_work(problem)
        width *= _SHRINK


def _spread(problem: Problem, activity: np.ndarray, distance: np.ndarray) -> tuple[float, np.ndarray]:
    """The typical distance to a row, and the gradient of its logarithm by the one-sided rows."""
    team, stride = problem.team, 1 + problem.m // (_SPREAD_ROWS + _SPREAD_ROWS_PER_COLUMN * problem.n)
    some = np.arange(0, len(distance), stride)
    some = some[np.isfinite(distance[some]) & (distance[some] > 0)]
    count = team.sum(len(some))
    median = sampling.Distribution(team, distance[some]).cutoff(count / 2)
    some = some[distance[some] < _FAR * median]
    total, count = team.sum(np.array([distance[some].sum(), len(some)]))
    low, high = problem.b[some], problem.b_upper[some]
    signs = np.sign(activity[some] - np.where(np.isinf(low), high, low)) * (np.isinf(low) | np.isinf(high))
    return total / count, problem.rows.view(some).combine(signs / problem.rows.influence[some]) / total


class _SmoothedCount:
    """Projected L-BFGS at one width, preconditioned by the Gram matrix of the rows on the slope."""

    def __init__(
        self, problem: Problem, weight: np.ndarray, widths: np.ndarray, gauge: np.ndarray, x: np.ndarray
    ) -> None:
        self.problem, self.gauge, self.start, self.work = problem, gauge, x, 0.0
        self.sharpness, hard = 1 / widths, np.isinf(weight)
        soft_weight, soft_rows, hard_rows = problem.team.sum(np.array([weight[~hard].sum(), np.sum(~hard), hard.sum()]))
        # A hard row costs the square of its shortfall. The kernel knows it by the sign of its weight.
        stiffness = _STIFFNESS * soft_weight / min(soft_rows, 1 + _HARD_ROW_WORTH * hard_rows) if soft_rows else 1.0
        self.weight = np.where(hard, -stiffness, weight)
        self.limits = np.array(problem.b), np.array(problem.b_upper)
        self.slopes, self.curvatures = np.empty(len(weight)), np.empty(len(weight))

    def minimise(self) -> np.ndarray:
        problem, team, x = self.problem, self.problem.team, self.start
        loss, gradient = self._value(x), self._gradient()
        metric, mass = self._metric()
        pairs: list[tuple[np.ndarray, np.ndarray]] = []
        free, best_fall = None, 0.0
        for _ in range(_STEPS):
            held = ((x <= problem.lower) & (gradient >= 0)) | ((x >= problem.upper) & (gradient <= 0))
            if free is None or np.any(free == held):
                free, solve = ~held, _solver(metric, ~held)
            step = -_quasi_newton(gradient, pairs, solve)
            # Rows outside the stage are not seen, so no step moves the typical row by more than a few widths.
            size = np.sqrt(step @ (metric @ step if metric.ndim == 2 else metric * step) / mass)
            step = np.nan_to_num(
                step * min(1.0, _LONGEST_STEP / size, _MOST_GROWTH / abs(self.gauge @ step)), posinf=0.0, neginf=0.0
            )
            for fraction in _BACKTRACKS:
                trial = team.broadcast_into(np.clip(x + fraction * step, problem.lower, problem.upper))
                if (fall := loss - self._value(trial)) > 0:
                    break
            else:
                return x
            new_gradient = self._gradient()
            pairs.append((trial - x, new_gradient - gradient))
            x, loss, gradient, best_fall = trial, loss - fall, new_gradient, max(best_fall, fall)
            if fall < _ENOUGH * best_fall:
                break
        return x

    def _value(self, x: np.ndarray) -> float:
        growth = 1 + self.gauge @ (x - self.start)
        activity = self.problem.rows.dot(x)
        sums = _count(activity, *self.limits, self.weight, self.sharpness, 1 / growth, self.slopes, self.curvatures)
        loss, self._by_growth = self.problem.team.sum(np.array(sums if growth > _LEAST_GROWTH else (np.inf, 0.0)))
        self.work += pass_work(self.problem)
        return loss

    def _gradient(self) -> np.ndarray:
        """At the point last valued."""
        self.work += pass_work(self.problem)
        return self.problem.rows.combine(self.slopes) + self._by_growth * self.gauge

    def _metric(self) -> tuple[np.ndarray, float]:
        """The Gram matrix, or a diagonal above it if the columns are many, and the weight that it stands for."""
        rows, curvatures = self.problem.rows, self.curvatures + _LEAST_CURVATURE * np.maximum(self.weight, 0.0)
        d, mass = curvatures * self.sharpness**2, self.problem.team.sum(float(curvatures.sum()))
        self.work += pass_work(self.problem) * (2 + rows.entries / self.problem.m / 20)
        if rows.n > _MOST_GRAM_COLUMNS:
            scale = 1 / np.where(rows.column_norms > 0, rows.column_norms, 1.0)
            return rows.combine(d * rows.dot(scale, absolute=True), absolute=True) / scale, mass
        self.work += 0.5 * rows.n**3
        return rows.gram(d), mass


def _solver(metric: np.ndarray, free: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Multiplication by the inverse of the metric's free part."""
    diagonal = metric.diagonal() if metric.ndim == 2 else metric
    scale = np.where(free & (diagonal > 0) & (diagonal < np.inf), 1 / np.sqrt(diagonal), 0.0)
    if metric.ndim == 1:
        return lambda vector: scale**2 * vector
    scaled = np.nan_to_num(scale[:, None] * metric * scale) + _RIDGE * np.eye(len(scale))
    factor = scipy.linalg.cho_factor(scaled, check_finite=False)
    return lambda vector: scale * scipy.linalg.cho_solve(factor, scale * vector, check_finite=False)


def _quasi_newton(
    gradient: np.ndarray, pairs: list[tuple[np.ndarray, np.ndarray]], solve: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """The two-loop recursion, over the (step, change of gradient) pairs that curve upwards."""
    pairs = [(step, change) for step, change in pairs if step @ change > 0]
    vector, shares = gradient, []
    for step, change in reversed(pairs):
        shares.append(step @ vector / (step @ change))
        vector = vector - shares[-1] * change
    # Rows on the two sides of their limits curve opposite ways, so the Gram matrix overstates the curvature.
    scale = pairs[-1][0] @ pairs[-1][1] / (pairs[-1][1] @ solve(pairs[-1][1])) if pairs else _FIRST_SCALE
    vector = scale * solve(vector)
    for (step, change), share in zip(pairs, reversed(shares), strict=True):
        vector = vector + (share - change @ vector / (step @ change)) * step
    return vector


@inner
def _sigmoid(u: float) -> tuple[float, float]:
    """The logistic curve and its slope, with (1 − |u|/16)¹⁶ for the exponential, which would not vectorise."""
    base = max(1.0 - abs(u) / 16.0, 0.0)
    second = base * base
    fourth = second * second
    power = fourth * fourth * fourth * second * base
    upper = 1.0 / (1.0 + power * base)
    return upper if u > 0.0 else 1.0 - upper, power * upper * upper


@kernel
def _count(
    activity: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    weight: np.ndarray,
    sharpness: np.ndarray,
    shrinkage: float,
    slopes: np.ndarray,
    curvatures: np.ndarray,
) -> tuple[float, float]:
    """The smoothed count and its derivative by the growth of the widths. `slopes` gets those by the activities."""
    total = by_growth = 0.0
    for i in range(len(activity)):
        rate, w = sharpness[i] * shrinkage, weight[i]
        u, v = min((activity[i] - low[i]) * rate, _FLAT), min((high[i] - activity[i]) * rate, _FLAT)
        (p, dp), (q, dq) = _sigmoid(u), _sigmoid(v)
        below, above = min(u, 0.0), min(v, 0.0)
        total += w * (1.0 - p * q) if w > 0.0 else -0.5 * w * (below * below + above * above)
        by_u, by_v = -w * (dp * q if w > 0.0 else below), -w * (p * dq if w > 0.0 else above)
        slopes[i] = (by_u - by_v) * rate
        by_growth -= (by_u * u + by_v * v) * shrinkage
        curvatures[i] = -by_u - by_v if w > 0.0 else (-w if min(u, v) < _TOUCHING else 0.0)
    return total, by_growth
