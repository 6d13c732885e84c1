"""From a problem to a checked solution: choose between the working set and all rows, and serve the auxiliary LPs."""

import dataclasses

import numpy as np

from pmaxf.errors import InputError
from pmaxf.ipm import all_rows, certificates
from pmaxf.ipm.loop.mehrotra import Effort
from pmaxf.ipm.presolve.candidates import presolved_solutions
from pmaxf.ipm.solution import Solution
from pmaxf.ipm.working_set import rounds
from pmaxf.ipm.working_set.subproblems.solver import Request
from pmaxf.model.checks.optimality import column_cost
from pmaxf.model.problem import Problem
from pmaxf.model.result import Status
from pmaxf.model.run import Run
from pmaxf.model.units import Units, natural_units, tall_units, units_like
from pmaxf.parallel.memory import require_memory

_SUBPROBLEM_GROWTH = 1e4  # a subproblem whose x grows by this factor is probably unbounded, and is stopped there
_AT_BOUND = 0.01  # in units; a rough solution stays about this far inside a bound that holds it back
_ITERATION_BYTES_PER_ROW = 340  # the interior-point method's vectors


def optimize(problem: Problem, run: Run, start: np.ndarray | None = None, units: Units | None = None) -> Solution:
    """Solve a minimisation with explicit weights, and its quick units if known. Every answer is proved. Collective."""
    units, tolerance = units or starting_units(problem, run), run.settings.tolerance

    def solve(tall: Problem, start: np.ndarray | None) -> Solution:
        solution = _optimize(tall, starting_units(tall, run), run, start, tolerance, certify=True)
        return dataclasses.replace(solution, objective=None, violated=None)  # those are of the restated rows

    for restored in presolved_solutions(problem, units, run, start, solve):
        with run.phase("check"):
            is_candidate = restored.status != Status.INACCURATE or not run.settings.vertex
            if is_candidate and (proved := _proved_as_stated(problem, units, restored, tolerance)) is not None:
                return proved
        run.mention("The presolved answer is not accurate enough; solving the problem as stated.")
    return _optimize(problem, units, run, start, tolerance, certify=True)


def _proved_as_stated(problem: Problem, units: Units, solution: Solution, tolerance: float) -> Solution | None:
    """A solution from presolve if it passes its test on the user's own data, or if it claims nothing."""
    if not solution.status.is_answer and solution.status != Status.INACCURATE:
        return solution
    solution, error = all_rows.checked(problem, units.with_rows(problem), solution, tolerance)
    if solution.status == Status.OPTIMAL and problem.team.all(np.isinf(problem.weights(np.inf)).all()):
        objective = problem.team.broadcast(column_cost(problem, solution.x))  # the test has shown that all rows hold
        solution = dataclasses.replace(solution, objective=objective, violated=np.zeros(problem.local_rows, bool))
    return solution if error <= tolerance else None


def optimize_once(problem: Problem, run: Run) -> Solution:
    """One attempt on all rows of a problem that has an optimum, for callers that can use an inaccurate point."""
    return _on_all_rows(
        problem, quick_units(problem, run), run, None, run.settings.tolerance, certify=False, may_retry=False
    )


def minimiser(run: Run) -> certificates.Minimise:
    """A quiet solver for auxiliary problems that are known to have an optimum."""

    def minimise(problem: Problem, tolerance: float) -> Solution:
        with run.quietly():
            return _optimize(problem, starting_units(problem, run), run, None, tolerance, certify=False)

    return minimise


def _optimize(
    problem: Problem, units: Units, run: Run, start: np.ndarray | None, tolerance: float, certify: bool
) -> Solution:
    start = None if start is None else np.clip(start, problem.lower, problem.upper)
    if not _uses_working_set(problem, run):
        problem, units = _ready_for_all_rows(problem, units, run, "Iterating on all rows")
        return _on_all_rows(problem, units, run, start, tolerance, certify)

    def solve_subproblem(rows: Problem, request: Request) -> Solution:
        if not request.explains:
            return _subproblem_optimum(rows, units_like(rows, units), run, request, tolerance)
        return _on_all_rows(rows, quick_units(rows, run), run, request.start, 0.3 * tolerance, certify, may_retry=False)

    solution = rounds.solve_tall(problem, units, run, start, tolerance, solve_subproblem)
    if solution.status == Status.UNBOUNDED:  # the ray is proved, but the point is only the subproblem's
        hard = problem.without_objective(np.inf).map_blocks(_without_soft_rows)
        with run.quietly():
            found = _optimize(hard, starting_units(hard, run), run, None, tolerance, certify=True)
        is_feasible = found.status == Status.OPTIMAL
        found = dataclasses.replace(solution, x=found.x) if is_feasible else found
        return dataclasses.replace(found, activity=None, objective=None, violated=None)
    if solution.status != Status.INACCURATE:
        return solution
    try:
        problem, units = _ready_for_all_rows(
            problem, units, run, "The working set has failed, and iterating on all rows"
        )
    except InputError as error:  # the best point is worth more than an error
        run.mention(str(error))
        return solution
    run.mention("The working set does not pay here; iterating on all rows.")
    return _on_all_rows(problem, units, run, solution.x, tolerance, certify)


def _uses_working_set(problem: Problem, run: Run) -> bool:
    return run.settings.working_set and rounds.pays(problem)


def _without_soft_rows(block: Problem) -> Problem:
    return block.replace(weight=np.where(np.isinf(block.weights(np.inf)), np.inf, 0.0))


def _ready_for_all_rows(problem: Problem, units: Units, run: Run, purpose: str) -> tuple[Problem, Units]:
    """The problem in memory and the units of its rows, or an InputError if there is no room to iterate on them."""
    needed = problem.local_rows * (_ITERATION_BYTES_PER_ROW + problem.row_bytes * problem.is_streamed)
    remedy = "Use more nodes." if run.settings.working_set else "Use more nodes, or leave the working set on."
    require_memory(problem.team, needed, purpose, remedy)
    if problem.is_streamed:
        return (held := problem.in_memory(purpose)), quick_units(held, run)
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
    """A checked answer. Only with `certify` is a stall traced to a certificate."""

    def explain() -> Solution | None:
        with run.phase("certificate"):
            return certificates.explain(problem, units, run.settings.tolerance, minimiser(run))

    return all_rows.solve_checked(problem, units, run, start, tolerance, explain if certify else None, may_retry)


def _subproblem_optimum(problem: Problem, units: Units, run: Run, request: Request, tolerance: float) -> Solution:
    """An unchecked optimum of a working set's subproblem, which gives up early if a linear cost makes x run away."""
    effort = Effort(residual=request.residual, gap=0.1 * tolerance, gain=request.gain, growth=_SUBPROBLEM_GROWTH)
    if request.is_rough:
        effort = dataclasses.replace(effort, residual=1e-2, gap=1e-2, objective_error=0.05 * request.gain, patience=8)
    if not problem.c.any():  # the cost is bounded below, so a long way is no sign of a ray
        effort = dataclasses.replace(effort, growth=np.inf, patience=all_rows.PATIENT)
    start = request.start
    if start is not None and _is_at_bound(problem, units, start):
        # A warm start has no duals for the bounds, which may carry the cost of very many rows, so its steps would jam.
        start, effort = None, dataclasses.replace(effort, gain=np.inf)
    return all_rows.solve_unchecked(problem, units, run, start, effort, request.is_rough)


def _is_at_bound(problem: Problem, units: Units, x: np.ndarray) -> bool:
    room = np.minimum(x - problem.lower, problem.upper - x) / units.column
    return problem.team.any(np.any(room < _AT_BOUND, where=problem.lower < problem.upper))


def starting_units(problem: Problem, run: Run) -> Units:
    """The quick units, without those of the rows if the working set will not need them. Collective."""
    with run.phase("scale"):
        return tall_units(problem) if _uses_working_set(problem, run) else natural_units(problem, quick=True)


def quick_units(problem: Problem, run: Run) -> Units:
    """The units in which answers are judged. Collective."""
    with run.phase("scale"):
        return natural_units(problem, quick=True)
