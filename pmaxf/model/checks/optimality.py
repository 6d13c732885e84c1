"""The test behind `optimal`: the KKT conditions, on the user's own data. Each of four errors must be within tolerance.

    primal     the worst violation of a hard row, over the row's size                     see `primal`
    dual       the worst entry of c + q∘x − Aᵀy − z, over the column's size               `Tally._dual_error`
    gap        the sum of the complementarity products, over the objective's scale        `Tally._gap_error`
    rounding   how far rounding at this x could move the objective, over the objective    `Tally._rounding_error`

An answer must not be able to widen its own tolerance, as a huge x would under the usual relative test. So the sizes are
mostly the problem's natural units, and x and y add little more than the rounding of the sums that they enter.

Natural units measure the limits from zero. If the whole problem lies far from zero, as times in Unix seconds do, they
are much too large. The test detects this *distant origin*, and then shrinks the units by a factor, the `zoom`.

The rows are read in one pass, block by block, into a `Tally`. Every function takes a minimisation with explicit
weights.
"""

from typing import NamedTuple

import numpy as np

from pmaxf.model.arrays import for_kernel
from pmaxf.model.by_row import ByRow
from pmaxf.model.checks import limits, primal
from pmaxf.model.checks.limits import FAR_ROW, ROW_ROUNDING, TINY_SLACK, LimitSums
from pmaxf.model.checks.stationarity import HIDDEN_ALLOWANCE, column_rounding, hidden_slope
from pmaxf.model.problem import Problem
from pmaxf.model.units import Units

# The dual error.
_ABSORBING_DUAL = 10  # a bound holds its variable if its dual is this many times the column's residual

# The gap.
FAR_COLUMN = 1e3
"""In units. A variable counts only up to this in the objective's scale, since it may be the slack of an outlier."""
_GAP_FLOOR = 1e-3  # of the cheapest typical term: the objective's scale when the objective is zero

# The rounding error.
_MOST_DOUBT = 40.0  # in tolerances: how far rounding may leave the objective in doubt
_DATA_ROUNDING = 4 * ROW_ROUNDING  # of `LimitSums.data_size`: doubt that any x has, which is not held against this one

# The distant origin.
_INACTIVE_DUAL = 1e-6  # in units: a dual this near an end of its range marks its limit as inactive
_OVERDETERMINED = 1.5  # rows for each column: so many are seldom all tight
_SLACKS_PER_UNIT = 100.0  # the zoom makes a unit this many typical slacks
# A sample may put the share of tiny slacks just below the threshold where all rows put it just above. So its ordinary
# slacks count a little less, and an answer that is in doubt meets the stricter test.
_ORDINARY_DISCOUNT = 0.75


class Errors(NamedTuple):
    """The objective, and the four relative errors."""

    objective: float
    primal: float
    dual: float
    gap: float
    rounding: float

    @property
    def worst(self) -> float:
        return float(np.max([self.primal, self.dual, self.gap, self.rounding]))  # unlike max(), this keeps a NaN


class Tally:
    """The sums over all rows on which a point x, with bound duals z, is judged.

    First `add` each block of rows. Then `close` the tally, which is collective. Only then read its figures.
    """

    objective: float
    zoom: float
    """What the natural units are multiplied by: 1, or much less if the origin is distant."""

    def __init__(self, problem: Problem, units: Units, x: np.ndarray, z: np.ndarray | None = None) -> None:
        self._problem, self._units, self._x = problem, units, x
        self._z = np.zeros(problem.n) if z is None else z
        # These cover this rank's rows so far.
        self._sums = np.zeros(len(LimitSums._fields))
        self._slack_counts = np.zeros((2, limits.OCTAVES))  # see `limits.sum_limits`
        self._products = np.zeros((2, problem.n))  # Aᵀy, and its terms |A|ᵀ|y|
        self._worst_hard_row = 0.0

    def add(self, block: Problem, activity: np.ndarray, y: np.ndarray | None = None) -> np.ndarray:
        """Add a block, given its A·x and its duals. Returns each row's `primal.relative_shortfall`."""
        if y is None:
            terms = block.rows.dot(np.abs(self._x), absolute=True)
        else:
            terms, products = block.rows.terms(self._x, y)
            self._products += products
        unit, duals = self._units.on(block), np.zeros(1) if y is None else y
        vectors = activity, terms, unit, block.b, block.b_upper, block.weights(np.inf), duals
        inactive_dual = self._inactive_dual(has_duals=y is not None)
        self._sums += limits.sum_limits(block.m, inactive_dual, self._slack_counts, *map(for_kernel, vectors))
        errors = primal.relative_shortfall(block.b, block.b_upper, activity, terms, unit)
        self._worst_hard_row = np.maximum(self._worst_hard_row, primal.worst_hard_row(block, activity, errors))
        return errors

    def add_others(
        self, sample: Problem, y: np.ndarray, times: float, cost: float, gap: float, combined: np.ndarray
    ) -> None:
        """Account for this rank's rows that were not added, from the working set's own pass over them.

        None of them may be a violated hard row. The figures that must be exact are given: the `cost` of all rows, added
        or not, and the others' `gap` and Aᵀy (`combined`). The sizes that these are judged beside need not be exact.
        They are estimated from an even `sample` with duals `y`, each row of which stands for `times` rows.
        """
        sampled = Tally(self._problem, self._units, self._x)
        sampled.add(sample, sample.rows.dot(self._x), y)
        estimate = LimitSums(*times * sampled._sums)
        self._sums += estimate._replace(cost=cost - LimitSums(*self._sums).cost, gap=gap, misplaced=0.0)
        sampled._slack_counts[:, 0] *= _ORDINARY_DISCOUNT
        self._slack_counts += times * sampled._slack_counts
        self._products += combined, times * sampled._products[1]

    def close(self, has_duals: bool) -> None:
        """Sum over the ranks, and add the bounds."""
        problem, x, team = self._problem, self._x, self._problem.team
        self._rows = LimitSums(*team.sum(self._sums))
        self._products = team.sum(self._products)
        self._worst_hard_row = team.max(np.inf if np.isnan(self._worst_hard_row) else float(self._worst_hard_row))

        # A bound is a hard row of the identity matrix.
        vectors = x, np.abs(x), self._units.column, problem.lower, problem.upper, np.full(1, np.inf), self._z
        bound_counts = np.zeros((2, limits.OCTAVES))
        sums = limits.sum_limits(problem.n, self._inactive_dual(has_duals), bound_counts, *map(for_kernel, vectors))
        self._bounds = LimitSums(*sums)

        inactive_rows, all_rows = team.sum(self._slack_counts)
        self.zoom = self._find_zoom(inactive_rows, all_rows, inactive_bounds=bound_counts[0])
        self.objective = team.broadcast(float(self._rows.cost) + column_cost(problem, x))

    @property
    def primal_error(self) -> float:
        """The worst relative violation of a hard row; infinite if a bound is broken."""
        return self._worst_hard_row / self.zoom if primal.is_within_bounds(self._problem, self._x) else np.inf

    @property
    def doubt(self) -> float:
        """How far rounding alone may move the objective."""
        return self._rows.doubt + self._bounds.doubt

    def errors(self, tolerance: float) -> Errors:
        """At an optimum, each is at most the tolerance. Collective."""
        problem, z, (combined, terms) = self._problem, self._z, self._products
        gradient = problem.c + problem.q * self._x
        residual = gradient - combined - z
        noise = column_rounding(problem) * (terms + np.abs(gradient) + np.abs(z))
        scale = self._objective_scale()
        dual = self._dual_error(gradient, residual, noise, tolerance)
        gap, rounding = self._gap_error(residual, noise, scale), self._rounding_error(scale)
        return problem.team.broadcast(Errors(self.objective, self.primal_error, *map(float, (dual, gap, rounding))))

    def _dual_error(self, gradient: np.ndarray, residual: np.ndarray, noise: np.ndarray, tolerance: float) -> float:
        """The largest relative residual beyond its rounding `noise`; infinite if a dual is outside its range."""
        problem, units, z = self._problem, self._units, self._z
        floor = units.slope_floor(self.objective, np.abs(self._x / units.column).max()) / units.column
        size = floor + np.abs(gradient) + np.abs(z) + primal.TERMS * self._products[1]
        error = np.max(np.maximum(np.abs(residual) - noise, 0.0) / size)
        if self._rows.misplaced + self._bounds.misplaced:
            error = np.inf
        if not problem.team.broadcast(error <= tolerance):
            return error
        # Every column passes, but a combination of those that no bound or quadratic cost holds may not.
        is_held = (np.abs(z) > _ABSORBING_DUAL * np.abs(residual)) | (problem.lower >= problem.upper) | (problem.q != 0)
        return max(error, hidden_slope(problem, units, residual, size, noise, ~is_held) / HIDDEN_ALLOWANCE)

    def _gap_error(self, residual: np.ndarray, noise: np.ndarray, scale: float) -> float:
        """The primal and dual objectives differ by the complementarity products, and by x·residual."""
        products = self._rows.gap + self._bounds.gap
        # With a distant origin most of x is the shift, which no better point would undo.
        of_residual = self.zoom * max(abs(self._x @ residual) - np.abs(self._x) @ noise, 0.0)
        return max(products + of_residual - ROW_ROUNDING * self._rows.tight_size, 0.0) / scale

    def _rounding_error(self, scale: float) -> float:
        """This rejects a point that has drifted so far that its objective cannot be computed to the tolerance."""
        problem, least_cost = self._problem, self.zoom * self._units.least_cost
        doubt = self.doubt - _DATA_ROUNDING * (self._rows.data_size + self._bounds.data_size)
        size = max(scale, abs(self.objective - problem.offset), least_cost)
        is_perfect_fit = not (problem.c.any() or problem.q.any()) and self._rows.cost <= 2 * self.doubt
        allowed = _MOST_DOUBT * size  # for each tolerance
        if is_perfect_fit:  # no point can do better, so each row may be in doubt by one tolerance, as a hard row may
            allowed = max(allowed, least_cost * problem.m)
        return max(doubt, 0.0) / allowed

    def _objective_scale(self) -> float:
        """The size of the objective, less the constants that an offset, an outlier or a distant origin add.

        For that, each violation and each variable counts only up to some number of units. With a distant origin that is
        one zoomed unit, which is already a hundred typical slacks.
        """
        problem, rows, magnitudes = self._problem, self._rows, np.abs(self._x)
        far_row, far_column = (FAR_ROW, FAR_COLUMN) if self.zoom == 1 else (self.zoom, self.zoom)
        of_rows = min(rows.near_cost, far_row * rows.unit_cost)
        near_x = np.minimum(magnitudes, far_column * self._units.column)
        of_columns = near_x @ (np.abs(problem.c) + problem.q * magnitudes / 2)
        least_cost = self.zoom * self._units.least_cost
        return min(abs(self.objective), of_rows + of_columns + least_cost) + _GAP_FLOOR * least_cost

    def _find_zoom(self, inactive_rows: np.ndarray, all_rows: np.ndarray, inactive_bounds: np.ndarray) -> float:
        """From three histograms of slacks. A tiny typical slack is the sign of a distant origin, and gives its scale.

        At an interior point tight limits have tiny slacks too. So this takes the median of the limits that the duals
        mark as inactive, and the upper quartile of all rows if those are too many to be all tight.
        """
        slack = min(limits.slack_quantile(inactive_rows, 0.5), limits.slack_quantile(inactive_bounds, 0.5))
        if all_rows.sum() > _OVERDETERMINED * self._problem.n + 2:
            slack = min(slack, limits.slack_quantile(all_rows, 0.25))
        return self._problem.team.broadcast(_SLACKS_PER_UNIT * slack if slack < TINY_SLACK else 1.0)

    def _inactive_dual(self, has_duals: bool) -> float:
        """For `limits.sum_limits`. Without duals it is negative, so that no limit counts as inactive."""
        return _INACTIVE_DUAL * self._units.least_cost if has_duals else -1.0


def tally(
    problem: Problem,
    units: Units,
    x: np.ndarray,
    y: ByRow | None = None,
    z: np.ndarray | None = None,
    activity: np.ndarray | None = None,
) -> Tally:
    """The closed tally of all rows, in one pass. `activity` is A·x if that is known. Collective."""
    sums = Tally(problem, units, x, z)
    for block in problem.blocks():
        values = block.rows.dot(x) if activity is None else block.part_of(activity)
        sums.add(block, values, None if y is None else block.part_of(y))
    sums.close(has_duals=y is not None and z is not None)
    return sums


def objective_at(problem: Problem, x: np.ndarray, activity: np.ndarray) -> float:
    """The objective, in which hard rows cost nothing, from rows in memory. Collective."""
    vectors = activity, problem.b, problem.b_upper, problem.weights(np.inf)
    cost = problem.team.sum(limits.violation_cost(len(activity), *map(for_kernel, vectors)))
    return problem.team.broadcast(cost + column_cost(problem, x))


def column_cost(problem: Problem, x: np.ndarray) -> float:
    """The objective without the rows' violations."""
    return float(problem.offset + x @ (problem.c + problem.q * x / 2))
