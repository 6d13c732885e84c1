"""From a minimisation with explicit weights to a proved solution: the choice among the solver's routes.

    optimize                    tries what `presolve` offers, and otherwise solves the problem as stated
      _solve                    takes the working set if the problem is tall, and otherwise all rows
        _by_working_set         its subproblems come back to `_iterate_unchecked`
        _on_all_rows            `all_rows`, which after a stall comes back to `minimiser` for a certificate's LP

The working set and the certificates lie below this module, so it hands them the solvers that they need as functions.
Every function is collective.
"""

from dataclasses import replace

import numpy as np

from pmaxf.errors import InputError
from pmaxf.ipm import all_rows, certificates
from pmaxf.ipm.loop.mehrotra import LoopEffort
from pmaxf.ipm.presolve.candidates import presolved_solutions
from pmaxf.ipm.solution import Solution
from pmaxf.ipm.working_set import draw_counts, rounds
from pmaxf.ipm.working_set.subproblems.methods import Request
from pmaxf.model.checks.optimality import column_cost
from pmaxf.model.problem import Problem
from pmaxf.model.result import Status
from pmaxf.model.run import Run
from pmaxf.model.units import Units, natural_units, tall_units, units_like
from pmaxf.parallel.memory import require_memory

_ITERATION_BYTES_PER_ROW = 340  # the interior-point method's vectors

# The working set's subproblems. An exact one is solved to a share of the tolerance, since all rows add their own error.
_CHECKED_SHARE = 0.3
_ROUGH_TOLERANCE, _ROUGH_PATIENCE = 1e-2, 8
_ROUGH_SHARE_OF_GAIN = 0.05  # the error that a rough solution may leave in the objective
_MOST_GROWTH = 1e4  # a subproblem whose x grows by this factor is probably unbounded, and is stopped there
_AT_BOUND = 0.01  # in units; a rough solution stays about this far inside a bound that holds it back


def optimize(problem: Problem, run: Run, start: np.ndarray | None = None, units: Units | None = None) -> Solution:
    """A proved answer, or else the best point with a status that says why. `units` are the problem's, if known."""
    units, tolerance = units or starting_units(problem, run), run.settings.tolerance

    def solve_reduced(reduced: Problem, start: np.ndarray | None) -> Solution:
        solution = _solve(reduced, starting_units(reduced, run), run, start, tolerance, certify=True)
        return replace(solution, objective=None, violated=None)  # those are of the reduced rows

    for candidate in presolved_solutions(problem, units, run, start, solve_reduced):
        with run.phase("check"):
            accepted = _accepted(problem, units, run, candidate)
        if accepted is not None:
            return accepted
        run.mention("The presolved answer is not accurate enough; solving the problem as stated.")
    return _solve(problem, units, run, start, tolerance, certify=True)


def optimize_once(problem: Problem, run: Run) -> Solution:
    """One attempt on all rows of a problem that has an optimum, for callers that can use an inaccurate point."""
    units = units_of(problem, run)
    return all_rows.solve_checked(problem, units, run, None, run.settings.tolerance, explain=None, may_retry=False)


def minimiser(run: Run) -> certificates.Minimise:
    """A quiet solver for auxiliary problems that are known to have an optimum."""

    def minimise(problem: Problem, tolerance: float) -> Solution:
        with run.quietly():
            return _solve(problem, starting_units(problem, run), run, None, tolerance, certify=False)

    return minimise


def units_of(problem: Problem, run: Run) -> Units:
    """The natural units, with their time charged to the run."""
    with run.phase("scale"):
        return natural_units(problem)


def starting_units(problem: Problem, run: Run) -> Units:
    """The same, but without those of the rows if the working set will not need them."""
    with run.phase("scale"):
        return tall_units(problem) if _uses_working_set(problem, run) else natural_units(problem)


def _accepted(problem: Problem, units: Units, run: Run, candidate: Solution) -> Solution | None:
    """A candidate from presolve, if it passes its test on the user's own data or was stopped by a limit."""
    if candidate.status in (Status.ITERATION_LIMIT, Status.TIME_LIMIT, Status.INTERRUPTED):
        return candidate
    if candidate.status == Status.INACCURATE and run.settings.vertex:  # it might pass, and yet be no vertex
        return None
    solution, error = all_rows.checked(problem, units.with_rows(problem), candidate, run.settings.tolerance)
    if not error <= run.settings.tolerance:
        return None
    if solution.status == Status.OPTIMAL and problem.team.all(np.isinf(problem.weights(np.inf)).all()):
        # The test has shown that all rows hold, which spares the caller a pass.
        objective = problem.team.broadcast(column_cost(problem, solution.x))
        return replace(solution, objective=objective, violated=np.zeros(problem.local_rows, bool))
    return solution


def _solve(
    problem: Problem, units: Units, run: Run, start: np.ndarray | None, tolerance: float, certify: bool
) -> Solution:
    """Solve a problem as it is stated. Only with `certify` is a stall traced to a certificate."""
    start = None if start is None else np.clip(start, problem.lower, problem.upper)
    if not _uses_working_set(problem, run):
        problem, units = _ready_for_all_rows(problem, units, run, "Iterating on all rows")
        return _on_all_rows(problem, units, run, start, tolerance, certify)

    solution = _by_working_set(problem, units, run, start, tolerance, certify)
    if solution.status == Status.UNBOUNDED:
        return _with_feasible_point(problem, solution, run, tolerance)
    if solution.status != Status.INACCURATE:
        return solution
    purpose = "The working set has failed, and iterating on all rows"
    try:
        problem, units = _ready_for_all_rows(problem, units, run, purpose)
    except InputError as error:  # the best point is worth more than an error
        run.mention(str(error))
        return solution
    run.mention("The working set does not pay here; iterating on all rows.")
    return _on_all_rows(problem, units, run, solution.x, tolerance, certify)


def _uses_working_set(problem: Problem, run: Run) -> bool:
    return run.settings.working_set and draw_counts.pays(problem)


def _by_working_set(
    problem: Problem, units: Units, run: Run, start: np.ndarray | None, tolerance: float, certify: bool
) -> Solution:
    def iterate(rows: Problem, request: Request) -> Solution:
        if request.explains:
            accuracy = _CHECKED_SHARE * tolerance
            return _on_all_rows(rows, units_of(rows, run), run, request.start, accuracy, certify, may_retry=False)
        return _iterate_unchecked(rows, units_like(rows, units), run, request)

    return rounds.solve_tall(problem, units, run, start, tolerance, iterate)


def _iterate_unchecked(problem: Problem, units: Units, run: Run, request: Request) -> Solution:
    """An unchecked optimum, or the point at which x began to run away."""
    effort = LoopEffort(residual=request.accuracy, gap=request.accuracy, gain=request.gain, growth=_MOST_GROWTH)
    if request.is_rough:
        effort = replace(effort, residual=_ROUGH_TOLERANCE, gap=_ROUGH_TOLERANCE, patience=_ROUGH_PATIENCE)
        effort = replace(effort, objective_error=_ROUGH_SHARE_OF_GAIN * request.gain)
    if not problem.c.any():  # the cost is bounded below, so a long way is no sign of a ray
        effort = replace(effort, growth=np.inf, patience=all_rows.PATIENT)
    start = request.start
    if start is not None and _is_at_bound(problem, units, start):
        # A warm start has no duals for the bounds, which may carry the cost of very many rows, so its steps would jam.
        start, effort = None, replace(effort, gain=np.inf)
    return all_rows.solve_unchecked(problem, units, run, start, effort, request.is_rough)


def _is_at_bound(problem: Problem, units: Units, x: np.ndarray) -> bool:
    distance = np.minimum(x - problem.lower, problem.upper - x) / units.column
    return problem.team.any(np.any(distance < _AT_BOUND, where=problem.lower < problem.upper))


def _with_feasible_point(problem: Problem, unbounded: Solution, run: Run, tolerance: float) -> Solution:
    """The working set proves its ray on all rows, but its point only on a subproblem's. The problem may have none."""

    def ignoring_soft_rows(block: Problem) -> Problem:
        return block.replace(weight=np.where(np.isinf(block.weights(np.inf)), np.inf, 0.0))

    hard = problem.without_objective(np.inf).map_blocks(ignoring_soft_rows)
    with run.quietly():
        found = _solve(hard, starting_units(hard, run), run, None, tolerance, certify=True)
    solution = replace(unbounded, x=found.x) if found.status == Status.OPTIMAL else found
    return replace(solution, activity=None, objective=None, violated=None)


def _ready_for_all_rows(problem: Problem, units: Units, run: Run, purpose: str) -> tuple[Problem, Units]:
    """The problem in memory and the units of its rows, or an InputError if there is no room to iterate on them."""
    needed = problem.local_rows * (_ITERATION_BYTES_PER_ROW + problem.row_bytes * problem.is_streamed)
    remedy = "Use more nodes." if run.settings.working_set else "Use more nodes, or leave the working set on."
    require_memory(problem.team, needed, purpose, remedy)
    if problem.is_streamed:
        held = problem.in_memory(purpose)
        return held, units_of(held, run)
    return problem, units.with_rows(problem)


def _on_all_rows(
    problem: Problem,
    units: Units,
    run: Run,
    start: np.ndarray | None,
    tolerance: float,
    certify: bool,
    may_retry: bool = True,
) -> Solution:
    def explain() -> Solution | None:
        with run.phase("certificate"):
            return certificates.explain(problem, units, run.settings.tolerance, minimiser(run))

    return all_rows.solve_checked(problem, units, run, start, tolerance, explain if certify else None, may_retry)
