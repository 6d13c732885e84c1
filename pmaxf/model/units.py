"""A problem's natural units: the typical size of each row's a·x, of each variable, and of a term of the objective.

They follow any rescaling of the rows, columns or objective. The solver iterates in these units and its tolerances use
them as floors, so answers do not depend on the user's scaling, except that the checks hold huge rows to more digits.

`equilibration` gives column scales that are right relative to each other. Here they are multiplied by one common
factor, such that a typical row's terms are as large as its limit. Every problem here has explicit weights.
"""

from dataclasses import dataclass, replace

import numpy as np

from pmaxf.model.equilibration import NOISE, balanced_scales, is_well_connected, nearer_limit, or_one, scales_by_norms
from pmaxf.model.problem import Problem
from pmaxf.parallel.team import Team
from pmaxf.rows.sampling import Distribution

_SAMPLE = 20_000  # rows or columns, from which a typical size is taken
_NO_BOUND = 1e20  # what other solvers take for infinity
_SMALL_SHARE = 0.1  # the smallest tenth of some limits or costs are taken for real ones,
_STAND_IN = 1e5  # and any that is this many times larger may only mean "no limit" or "never"
_SLOPE_SHARE = 1e-2  # see `Units.slope_floor`


@dataclass(frozen=True)
class Units:
    row: np.ndarray
    """A typical a_i·x, for this rank's rows. Empty if they come from `tall_units`; `on` serves either way."""
    column: np.ndarray
    """A typical x_j."""
    cost: float
    """A typical term of the objective: a violation's if there are soft rows, or else a linear or a quadratic one."""
    least_cost: float
    """The typical term of whichever of those three kinds is the cheapest."""
    least_linear_cost: float
    """The same, leaving out the quadratic terms if there are others."""

    def on(self, block: Problem) -> np.ndarray:
        """The row units of one of the problem's blocks, or of all this rank's rows."""
        if len(self.row) == 0:
            return self.of_any_rows(block)
        return self.row[block.position : block.position + len(block.rows)]

    def with_rows(self, problem: Problem) -> "Units":
        """The same units with `row` filled in, for a problem in memory."""
        return replace(self, row=self.on(problem))

    def subset(self, rows: np.ndarray) -> "Units":
        """The units of `problem.subset(rows)`."""
        return replace(self, row=self.row[rows])

    def of_any_rows(self, problem: Problem) -> np.ndarray:
        """The row units of any rows in memory that have these columns."""
        return _with_empty_rows(problem, problem.rows.dot(self.column, absolute=True))

    def slope_floor(self, objective: float, x_size: float) -> float:
        """The cost of a step of one unit, beside which a dual residual is judged. `x_size` is in units.

        This is the least cost, unless that comes from a faint quadratic term, beside which the tolerance could not be
        reached. Such a term cannot hide a ray, so the floor then rises to a share of the objective for each unit of x.
        """
        return min(max(self.least_cost, _SLOPE_SHARE * abs(objective) / (1 + x_size)), self.least_linear_cost)


@np.errstate(all="ignore")
def natural_units(problem: Problem) -> Units:
    """Collective."""
    if problem.is_streamed:
        return tall_units(problem)
    return _sized(problem, *balanced_scales(problem), is_used=problem.column_norms > 0)


@np.errstate(all="ignore")
def tall_units(problem: Problem) -> Units:
    """The natural units from a sample, and so without `row`, if the problem is large and tall. Collective."""
    is_small = problem.m <= 2 * _SAMPLE
    if problem.is_streamed:
        if is_small:
            return replace(natural_units(problem.sample(problem.m)[0]), row=np.empty(0))
        sample = problem.sample(_SAMPLE)[0]
    else:
        if is_small or not is_well_connected(problem):
            return natural_units(problem)
        sample = problem.subset(_spread(problem.local_rows, 1 + problem.m // _SAMPLE))
        if not problem.team.any(nearer_limit(sample.b, sample.b_upper).any()):  # a few other rows may set the scale
            return natural_units(problem)
    column = scales_by_norms(problem)
    units = _sized(sample, column, sample.rows.dot(column, absolute=True), is_used=problem.column_norms > 0)
    return replace(units, row=np.empty(0))


@np.errstate(all="ignore")
def units_like(problem: Problem, whole: Units) -> Units:
    """Natural units for some rows of a larger problem, whose columns are balanced already. Collective."""
    row = problem.rows.dot(whole.column, absolute=True)
    return _sized(problem, whole.column, row, is_used=problem.column_norms > 0)


def _sized(problem: Problem, column: np.ndarray, row: np.ndarray, is_used: np.ndarray) -> Units:
    """Bring balanced scales to the size of the limits, or else of the bounds. A column is used if it has entries."""
    team, sampled = problem.team, _spread(len(row), 1 + problem.m // _SAMPLE)
    size = (
        _typical_limit(problem, row, sampled)
        or _typical_limit(problem, row, slice(None))
        or team.broadcast(_typical_bound(problem, column, is_used))
        or 1.0
    )
    row, column = row * size, column * size

    of_violations = _typical(team, problem.weights(np.inf)[sampled], row[sampled])
    linear, quadratic = _typical_cost(problem.c, is_used, column), _typical_cost(problem.q, is_used, column**2)
    kinds = team.broadcast((of_violations, linear, quadratic))
    costs = [cost for cost in kinds if cost] or [1.0]
    least_linear = min((cost for cost in kinds[:2] if cost), default=costs[0])

    if not is_used.all():  # a column in no row takes its unit from its cost, or else from a bound that excludes zero
        by_cost = np.where(problem.c != 0, costs[0] / np.abs(problem.c), np.sqrt(costs[0] / np.abs(problem.q)))
        by_bound = or_one(np.abs(np.clip(0.0, problem.lower, problem.upper)))
        column = np.where(is_used, column, np.where(np.isfinite(by_cost), by_cost, by_bound))
    return Units(_with_empty_rows(problem, row), team.broadcast_into(column), costs[0], min(costs), least_linear)


def _spread(count: int, stride: int) -> np.ndarray:
    """One position in each run of `stride`. Always the first would see only one kind of rows that take turns."""
    starts = np.arange(0, count, stride)
    return starts + np.random.default_rng(0).integers(np.minimum(stride, count - starts)) if stride > 1 else starts


def _with_empty_rows(problem: Problem, row: np.ndarray) -> np.ndarray:
    """An empty row takes its unit from its limit."""
    return row if row.all() else np.where(row > 0, row, or_one(nearer_limit(problem.b, problem.b_upper)))


def _typical_limit(problem: Problem, row: np.ndarray, positions: slice | np.ndarray) -> float:
    """The typical ratio of a limit to its row's scale; zero if all limits are."""
    low, high = problem.b[positions], problem.b_upper[positions]
    # A hard limit that excludes zero forces x to be large, so it is never taken for a stand-in or an outlier.
    is_trusted = ((low > 0) | (high < 0)) & np.isinf(problem.weights(np.inf)[positions])
    return _typical(problem.team, nearer_limit(low, high), 1 / row[positions], is_trusted)


def _typical_cost(costs: np.ndarray, is_used: np.ndarray, scales: np.ndarray) -> float:
    columns = np.flatnonzero(is_used & (costs != 0))
    if len(columns) == 0:
        return 0.0
    columns = columns[_spread(len(columns), 1 + len(columns) // _SAMPLE)]
    return _typical(Team(), np.abs(costs[columns]), scales[columns])


def _typical_bound(problem: Problem, column: np.ndarray, is_used: np.ndarray) -> float:
    bounds = np.abs(np.concatenate([problem.lower[is_used], problem.upper[is_used]]))
    bounds[bounds >= _NO_BOUND] = np.inf
    return _typical(Team(), bounds, np.tile(1 / column[is_used], 2))


def _typical(team: Team, values: np.ndarray, scales: np.ndarray, is_trusted: np.ndarray | bool = False) -> float:
    """The geometric mean of value × scale, or zero. It leaves out zeros, rounding errors and stand-ins for infinity."""
    sizes = values * scales
    is_real = (sizes > 0) & (sizes < np.inf)
    largest = team.max(float(sizes.max(where=is_real, initial=0.0)))
    if not largest:
        return 0.0
    is_real &= (values > NOISE) | (sizes > NOISE * largest)
    small = Distribution(team, sizes[is_real]).cutoff(_SMALL_SHARE * team.sum(int(is_real.sum())))
    is_real &= is_trusted | (sizes <= _STAND_IN * small)
    total, count = team.sum(np.array([np.log(sizes[is_real]).sum(), is_real.sum()]))
    return float(np.exp(total / count)) if count else 0.0
