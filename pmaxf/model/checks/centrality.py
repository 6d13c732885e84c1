"""The tests behind the answers of `center`, on the user's own data. Those that take a problem are collective.

`centre_errors` tests that the gradient of the log barrier vanishes (`optimal`), `flatness_proof` that the region has no
interior (`no_interior`), and `widening` states the LP whose ray shows that it has no centre (`unbounded`).
"""

from typing import Any

import numpy as np

from pmaxf.model.by_row import ByRow
from pmaxf.model.checks.limits import ROW_ROUNDING
from pmaxf.model.checks.optimality import tally
from pmaxf.model.checks.proofs import MOST_RESIDUAL, Proof
from pmaxf.model.checks.stationarity import HIDDEN_ALLOWANCE, column_rounding, hidden_slope
from pmaxf.model.checks.violation import EPSILON
from pmaxf.model.problem import Problem
from pmaxf.model.units import Units

_FLAT_ALLOWANCE = 100 / MOST_RESIDUAL  # so a slack of a hundred tolerances still counts as tight
_LEAST_SHARE = 1e-10  # of the multipliers that must be on inequalities: less may be noise among dependent equalities


def region(problem: Problem) -> Problem:
    """The set that `center` looks into. Every row is hard, and an empty row such as 0 ≥ 0 counts as an equality."""
    hard = problem.without_objective(np.inf).replace(weight=np.inf)
    return hard.map_blocks(_with_empty_rows_as_equalities)


def _with_empty_rows_as_equalities(block: Problem) -> Problem:
    is_empty = (block.b == 0) | (block.b_upper == 0)
    if is_empty.any():  # only then is a pass worth making
        is_empty &= block.rows.influence == 0
    if not is_empty.any():
        return block
    return block.replace(b=np.where(is_empty, 0.0, block.b), b_upper=np.where(is_empty, 0.0, block.b_upper))


def log_slacks(problem: Problem, x: np.ndarray, activity: np.ndarray | None) -> float:
    """The sum that the analytic centre maximises; −∞ outside the interior. `activity` is A·x if that is known."""
    total = sum(sum_of_logs(_activity(block, x, activity), block.b, block.b_upper) for block in problem.blocks())
    return problem.team.sum(total + problem.team.is_root * sum_of_logs(x, problem.lower, problem.upper))


def barrier_duals(
    values: np.ndarray, lower: np.ndarray, upper: np.ndarray, multipliers: np.ndarray | None
) -> np.ndarray:
    """The slope of each limit's log slacks, and the given multiplier for an equality."""
    slopes = 1 / (values - lower) - 1 / (upper - values)
    return np.where(lower == upper, 0.0 if multipliers is None else multipliers, slopes)


def centre_errors(
    problem: Problem, units: Units, x: np.ndarray, activity: np.ndarray | None, y: ByRow | None, z: np.ndarray | None
) -> tuple[float, float]:
    """The sum of log slacks, and its gradient relative to the terms that form it. y and z are read for equalities."""
    sums, logs = np.zeros((3, problem.n)), 0.0
    reach = np.abs(x / units.column).max()  # times a row's unit, this bounds its terms
    for block in problem.blocks():
        values, given = _activity(block, x, activity), None if y is None else block.part_of(y)
        terms = _gradient_terms(values, block.b, block.b_upper, given, units.on(block) * reach)
        sums += [block.rows.combine_locally(vector, absolute=line > 0) for line, vector in enumerate(terms)]
        logs += sum_of_logs(values, block.b, block.b_upper)
    of_bounds = _gradient_terms(x, problem.lower, problem.upper, z, np.abs(x))
    gradient, size, doubt = problem.team.sum(sums) + of_bounds
    size += np.mean(size * units.column) * EPSILON**0.5 / units.column  # a floor, for a column that no limit holds
    residual = np.maximum(np.abs(gradient) - doubt, 0.0)
    error = float(np.max(residual / size, where=residual != 0, initial=0.0))
    # Along nearly dependent columns the rows' terms cancel, and their doubt with them. A tiny gradient then counts.
    noise = column_rounding(problem) * size + of_bounds[2]
    hidden = hidden_slope(problem, units, gradient, size, noise, problem.lower < problem.upper)
    error = max(error, (hidden - np.max(doubt / size, where=doubt > 0, initial=0.0)) / HIDDEN_ALLOWANCE)
    value = problem.team.broadcast(problem.team.sum(logs) + sum_of_logs(x, problem.lower, problem.upper))
    return value, problem.team.broadcast(error) if value > -np.inf else np.inf


def _gradient_terms(
    values: np.ndarray, lower: np.ndarray, upper: np.ndarray, multipliers: np.ndarray | None, terms: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each limit's dual, the size of what forms it, and what rounding its slack does to it."""
    duals = barrier_duals(values, lower, upper, multipliers)
    inverse = np.where(lower == upper, 0.0, 1 / np.minimum(values - lower, upper - values))
    return duals, np.maximum(inverse, np.abs(duals)), EPSILON * terms * inverse**2


def _activity(block: Problem, x: np.ndarray, known: np.ndarray | None) -> np.ndarray:
    return block.rows.dot(x) if known is None else block.part_of(known)


def flatness_proof(problem: Problem, units: Units, x: np.ndarray, y: Any, z: np.ndarray | None) -> Proof:
    """How well (y, z) shows that some inequalities are tight at every feasible point: Aᵀy + z = 0 over tight limits."""
    if problem.is_streamed:  # only the rows that have a multiplier matter
        problem, y = _rows_with_multipliers(problem, y)
        units = units.with_rows(problem)
    rows, z = problem.rows, np.zeros(problem.n) if z is None else z
    activity, terms = rows.dot(x), rows.dot(np.abs(x), absolute=True)
    zoom = tally(problem, units, x, y, z, activity).zoom
    sums = problem.team.sum(_tightness(activity, problem.b, problem.b_upper, y, terms, zoom * units.row))
    of_bounds = _tightness(x, problem.lower, problem.upper, z, np.abs(x), zoom * units.column)
    slack, on_inequalities, total = sums + of_bounds
    residual = np.abs(rows.combine(y) + z) - ROW_ROUNDING * rows.combine(np.abs(y), absolute=True)
    error = slack + zoom * np.maximum(residual, 0.0) @ (units.column + np.abs(x))
    if not on_inequalities > _LEAST_SHARE * total:
        return Proof(0.0, np.inf)
    proof = Proof(float(on_inequalities / total), float(error / on_inequalities / _FLAT_ALLOWANCE))
    return problem.team.broadcast(proof)


def _rows_with_multipliers(problem: Problem, y: ByRow) -> tuple[Problem, np.ndarray]:
    """A copy of the rows where y is not zero, and those entries of y, in one pass."""
    multipliers = []

    def choose(block: Problem) -> np.ndarray:
        own = block.part_of(y)
        multipliers.append(own[own != 0])
        return own != 0

    rows = problem.copy_rows(choose)[0]
    return rows, np.concatenate(multipliers)


def widening(problem: Problem, units: Units) -> Problem:
    """The region, with a cost that falls along any ray on which some slack grows."""
    growth = np.zeros(problem.n)
    for block in problem.blocks():
        side = np.isfinite(block.b) * 1.0 - np.isfinite(block.b_upper)  # the sign with which a·x raises the slack
        growth += block.rows.combine_locally(side / units.on(block))
    bound_side = np.isfinite(problem.lower) * 1.0 - np.isfinite(problem.upper)
    return problem.replace(c=-problem.team.sum(growth) - bound_side / units.column)


def sum_of_logs(values: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> float:
    total = 0.0
    for slack in (values - lower, upper - values):
        total += np.log(np.maximum(slack[(lower < upper) & ~np.isposinf(slack)], 0.0)).sum()
    return float(total)


def _tightness(
    values: np.ndarray, lower: np.ndarray, upper: np.ndarray, duals: np.ndarray, terms: np.ndarray, unit: np.ndarray
) -> np.ndarray:
    """Weighted by the duals: the slacks beyond rounding, the units of the inequalities, and the units of all limits."""
    used = duals != 0
    slack = np.maximum(np.abs(values - np.where(duals > 0, lower, upper)) - ROW_ROUNDING * terms, 0.0)
    return np.array([slack[used], (unit * (lower < upper))[used], unit[used]]) @ np.abs(duals[used])
