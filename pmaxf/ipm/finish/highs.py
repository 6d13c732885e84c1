"""A vertex by HiGHS's crossover, for problems that need many pushes or a large sparse basis.

`pivoting` factors every basis afresh, which suits the few steps of most finishes. HiGHS updates its factors.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from pmaxf.ipm.finish.kink_table import power_of_two
from pmaxf.ipm.solution import Solution
from pmaxf.model.problem import Problem
from pmaxf.model.result import Status
from pmaxf.model.run import Run
from pmaxf.model.units import Units
from pmaxf.parallel.team import Team

_TOLERANCE = 1e-10  # the least that HiGHS takes


def crossover(problem: Problem, units: Units, run: Run, start: Solution) -> Solution | None:
    """From an interior optimum with duals, of a linear problem that one process holds. Unchecked."""
    import highspy

    row, column, cost = map(power_of_two, (units.row, units.column, units.cost))
    lp, point = _in_highs_form(problem, start, row, column, cost)
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    for option in ("primal_feasibility_tolerance", "dual_feasibility_tolerance"):
        highs.setOptionValue(option, _TOLERANCE)
    for event in (highs.cbIpmInterrupt, highs.cbSimplexInterrupt):
        event.subscribe(lambda event: event.interrupt(run.should_stop(Team()) is not None))
    highs.passModel(lp)
    highs.crossover(point)
    if run.should_stop(Team()):
        return None
    highs.setOptionValue("solver", "simplex")
    highs.run()  # from the crossover's basis, to remove the errors that are left
    if highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        return None

    found, n = highs.getSolution(), problem.n
    x = np.clip(np.array(found.col_value[:n]) * column, problem.lower, problem.upper) + 0.0
    y = _within_range(np.array(found.row_dual) * cost / row, problem.b, problem.b_upper, problem.weights(np.inf))
    z = _within_range(np.array(found.col_dual[:n]) * cost / column, problem.lower, problem.upper, np.inf)
    return Solution(Status.OPTIMAL, x, y, z, is_vertex=True)


def _in_highs_form(
    problem: Problem, start: Solution, row: np.ndarray, column: np.ndarray, cost: float
) -> tuple[Any, Any]:
    """The LP and the starting point, in these units. A soft row gets a column for each side on which it may miss."""
    import highspy

    assert start.y is not None and start.z is not None
    A = sp.diags_array(1 / row) @ problem.rows.to_sparse() @ sp.diags_array(column)
    b, b_upper, y = problem.b / row, problem.b_upper / row, start.y * row / cost
    soft = np.flatnonzero(np.isfinite(problem.weights(np.inf)))
    weight = problem.weights(np.inf)[soft] * row[soft] / cost
    activity = A @ (start.x / column)

    elastic = sp.eye_array(problem.m, format="csc")[:, soft]
    A = sp.hstack([A, elastic, -elastic], format="csc")
    lower = np.r_[problem.lower / column, np.zeros(2 * len(soft))]
    upper = np.r_[problem.upper / column, np.full(2 * len(soft), np.inf)]
    x = np.r_[start.x / column, np.maximum(b - activity, 0)[soft], np.maximum(activity - b_upper, 0)[soft]]
    z = np.r_[start.z * column / cost, weight - y[soft], weight + y[soft]]

    lp = highspy.HighsLp()
    lp.num_row_, lp.num_col_ = A.shape
    lp.a_matrix_.start_, lp.a_matrix_.index_, lp.a_matrix_.value_ = A.indptr, A.indices, A.data
    lp.row_lower_, lp.row_upper_, lp.col_lower_, lp.col_upper_ = b, b_upper, lower, upper
    lp.col_cost_ = np.r_[problem.c * column / cost, weight, weight]
    point = highspy.HighsSolution()
    point.col_value, point.col_dual = _complementary(x, z, lower, upper)
    point.row_value, point.row_dual = _complementary(A @ x, y, b, b_upper)
    point.value_valid = point.dual_valid = True
    return lp, point


def _complementary(
    values: np.ndarray, duals: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Set the smaller of each slack and its dual to zero, as the crossover requires."""
    limit = np.where(duals > 0, lower, upper)
    is_tight = (np.abs(values - limit) <= np.abs(duals)) | (lower == upper)
    return np.where(is_tight, limit, np.clip(values, lower, upper)), np.where(is_tight, duals, 0.0)


def _within_range(duals: np.ndarray, lower: np.ndarray, upper: np.ndarray, weight: np.ndarray | float) -> np.ndarray:
    return np.clip(duals, np.where(np.isfinite(upper), -weight, 0.0), np.where(np.isfinite(lower), weight, 0.0))
