"""From an interior point to an exact optimum: bring the rows near it to one rank, and pivot there if affordable.

`all_rows` calls this after the interior-point loop, and checks what comes back.
"""

from dataclasses import replace

import numpy as np

from pmaxf.ipm.finish import highs
from pmaxf.ipm.finish.active_set import ActiveSet
from pmaxf.ipm.finish.kink_table import KinkTable
from pmaxf.ipm.finish.pivoting import DRIFTING, Pivoting
from pmaxf.ipm.on_root import solve_on_root
from pmaxf.ipm.solution import Solution
from pmaxf.model.checks.violation import shortfall
from pmaxf.model.problem import Problem
from pmaxf.model.result import Status
from pmaxf.model.run import Run
from pmaxf.model.units import Units
from pmaxf.parallel.team import Team
from pmaxf.rows import sampling

_MOST_ENTRIES = 4_000_000  # of the rows that are gathered, though a few rows for each column always are
_TALL = 4  # rows for each column

# Work is counted in floating-point operations at LAPACK's speed. A finish may take a fixed amount, and as much as some
# interior-point iterations.
_CHEAP_WORK, _CHEAP_ITERATIONS = 5e8, 3
_THOROUGH_WORK, _THOROUGH_ITERATIONS = 2e11, 100
_STEP_WORK, _COLUMN_WORK, _ENTRY_WORK = 2e6, 5e4, 200  # of one simplex step: in all, for each column, for each entry
_STEPS_PER_COLUMN = 30  # more would mean that the steps cycle
_MOST_PUSHES = 30  # on the way to a vertex; HiGHS is faster at more

# For `can_wait`.
_FEW_COLUMNS = 50  # the finish of so few takes a millisecond
_MOST_PUSHED_COLUMNS = 500  # with more, the steps that a cheap finish may take seldom remove drift
_CLEARLY_VIOLATED = 1e3  # in tolerances


def finish(
    problem: Problem, units: Units, run: Run, start: Solution, is_needed: bool, wants_vertex: bool
) -> Solution | None:
    """An unchecked exact optimum or certificate, or None. Collective.

    Unless it `is_needed`, because `start` is no answer as it stands, it may cost about as much as a few iterations.
    """
    if problem.q.any() or not np.isfinite(start.x).all() or run.should_stop(problem.team):
        return None

    def pivot(rows: Problem, unit: np.ndarray, y: np.ndarray) -> Solution | None:
        return _pivot(rows, replace(units, row=unit), run, replace(start, y=y), is_needed, wants_vertex)

    with run.phase("finish"):
        y = np.zeros(len(problem.rows)) if start.y is None else start.y
        count = max(_MOST_ENTRIES * problem.m // max(problem.entries, 1), _TALL * problem.n)
        if problem.m <= 2 * count:
            return solve_on_root(problem, pivot, units.row, y)

        # The rows that are left out keep fixed duals, and so only add to the linear cost.
        near, y = _near_rows(problem, units, start.x, y, count)
        duals = y.copy()
        duals[near] = 0.0
        part = problem.subset(near).replace(c=problem.c - problem.rows.combine(duals))
        found = solve_on_root(part, pivot, units.row[near], y[near])
        if found is None or found.status == Status.UNBOUNDED:
            return found
        if found.has_farkas:
            certificate = np.zeros(len(y))
            certificate[near] = found.certificate
            return replace(found, certificate=certificate)
        duals[near] = found.y
        return replace(found, y=duals)


def can_wait(problem: Problem, units: Units, start: Solution, tolerance: float) -> bool:
    """Whether an interior optimum should be tested first, and finished only if it fails. Collective.

    On a general sparse LP the first basis alone costs half as much as all the iterations, and adds only last digits.
    It is still worth that if those decide whether a soft row is violated, or if x or the duals have drifted.
    """
    is_general = problem.is_sparse and problem.n > _FEW_COLUMNS and problem.m <= _TALL * problem.n
    if start.y is None or not problem.team.all(is_general):
        return False
    missing = (shortfall(problem, problem.rows.dot(start.x)) / units.row)[np.isfinite(problem.weights(np.inf))]
    is_in_doubt = np.any((tolerance < missing) & (missing < _CLEARLY_VIOLATED * tolerance))
    sizes = np.append(start.x / units.column, start.y * units.row / units.least_cost)
    has_drifted = problem.n <= _MOST_PUSHED_COLUMNS and np.abs(sizes).max() > DRIFTING
    return not problem.team.any(is_in_doubt or has_drifted)


def _near_rows(
    problem: Problem, units: Units, x: np.ndarray, y: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The positions of about `count` rows that are nearest to x, and y with the duals of slack rows made exact."""
    activity, weight = problem.rows.dot(x), problem.weights(np.inf)
    missing = shortfall(problem, activity) / units.row
    distance = np.where(np.isinf(weight), np.maximum(-missing, 0.0), np.abs(missing))
    near = sampling.largest(problem.team, 1 / (distance + 1e-30), count)
    if_slack = np.where(missing > 0, np.copysign(weight, problem.b - activity), 0.0)
    is_slack = distance * units.cost > np.abs(if_slack - y) * units.row  # the rule of `active_set`
    return near, np.where(is_slack, if_slack, y)


def _pivot(
    problem: Problem, units: Units, run: Run, start: Solution, is_needed: bool, wants_vertex: bool
) -> Solution | None:
    """The finish in one process: by pivoting, by HiGHS, or not at all, according to the work that each would take."""
    kinks = KinkTable(problem, units, start.x)
    active = ActiveSet(kinks, start, units.cost)
    tight, free, is_tall = len(active.rows), len(active.free_columns), problem.m > _TALL * problem.n

    iteration_work = problem.entries * problem.rows.entries_per_row
    # The rounding of a drifted x, times a weight, may show in the objective.
    has_harmful_drift = kinks.has_soft_rows and np.abs(kinks.start).max() > DRIFTING
    if is_needed or wants_vertex or has_harmful_drift:
        allowed_work = _THOROUGH_WORK + _THOROUGH_ITERATIONS * iteration_work
    else:
        allowed_work = _CHEAP_WORK + _CHEAP_ITERATIONS * iteration_work
    first_basis_work = (tight + free) * free**2

    if wants_vertex and not is_needed and start.z is not None:
        # HiGHS is slow on many rows, so a tall problem stays here unless many variables need a push.
        pushes = free - tight if is_tall else abs(free - tight)
        if pushes > _MOST_PUSHES or first_basis_work > (allowed_work if is_tall else _CHEAP_WORK):
            return highs.crossover(problem, units, run, start)
    if first_basis_work > allowed_work:
        return None

    step_work = _STEP_WORK + _COLUMN_WORK * problem.n + _ENTRY_WORK * problem.entries
    if not problem.is_sparse:
        step_work += min(tight, free) ** 3
    most_steps = int(min(allowed_work / step_work, _STEPS_PER_COLUMN * (problem.n + 10))) + 2
    return Pivoting(kinks, active, units.least_cost, wants_vertex).solve(most_steps, lambda: run.should_stop(Team()))
