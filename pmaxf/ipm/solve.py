"""`solve`: the general problem, from the user's statement to the user's result."""

from typing import Any

import numpy as np

from pmaxf.errors import InputError
from pmaxf.ipm.driver import optimize, starting_units
from pmaxf.ipm.solution import Solution
from pmaxf.model.by_row import ByRow
from pmaxf.model.checks import optimality, primal
from pmaxf.model.problem import Problem
from pmaxf.model.result import Result, Status
from pmaxf.model.run import Callback, Run, checked_start, running
from pmaxf.model.units import Units


def solve(
    problem: Problem,
    *,
    start: Any = None,
    callback: Callback | None = None,
    resume: dict[str, Any] | None = None,
    **settings: Any,
) -> Result:
    """Optimise the objective. Rows without a weight must hold. Collective.

    `start` is a point near the answer, and `settings` are the fields of `Settings`. `callback` is given a
    `Progress` after each step, and ends the run by returning True.
    """
    with running(problem, "solve", callback, resume, settings) as run:
        if run.settings.vertex and problem.q.any():
            raise InputError("With a quadratic cost the optimum need not be a vertex; leave vertex out.")
        sense = -1.0 if problem.maximize else 1.0
        return solve_and_report(problem.as_minimisation(np.inf), "solve", run, checked_start(problem, start), sense)


def solve_and_report(problem: Problem, task: str, run: Run, start: np.ndarray | None, sense: float = 1.0) -> Result:
    """The result of a minimisation, with its objective and duals multiplied by `sense`."""
    run.sense = sense
    units = starting_units(problem, run)
    solution = optimize(problem, run, start, units)
    with run.phase("check"):
        objective, violated = _outcome(problem, units, solution, run.settings.tolerance)
    objective = {Status.INFEASIBLE: np.inf, Status.UNBOUNDED: -np.inf}.get(solution.status, objective)
    y: ByRow | None = solution.y
    z = solution.z
    if sense < 0 and (duals := y) is not None and z is not None:
        y, z = problem.by_row(lambda block: 0.0 - block.part_of(duals)), 0.0 - z
    fields = {"x": solution.x, "objective": sense * objective, "y": y, "z": z, "certificate": solution.certificate}
    return run.finish(problem, task, solution.status, violated, **fields)


def _outcome(problem: Problem, units: Units, solution: Solution, tolerance: float) -> tuple[float, ByRow]:
    """The objective and the violated rows, by one pass unless the solution has both. Collective."""
    x, activity = solution.x, solution.activity
    if solution.objective is not None and solution.violated is not None:
        return solution.objective, solution.violated

    def assess(block: Problem) -> tuple[np.ndarray, float]:
        values = block.rows.dot(x) if activity is None else block.part_of(activity)
        listed = primal.violated_beyond(block, units, x, values, tolerance * solution.zoom)
        return listed, optimality.objective_at(block.replace(c=0.0, q=0.0, offset=0.0), x, values)

    count, cost = 0, 0.0
    for listed, block_cost in map(assess, problem.blocks()):
        count, cost = count + int(np.count_nonzero(listed)), cost + block_cost
    objective = problem.team.broadcast(problem.team.sum(cost) + optimality.column_cost(problem, x))
    return objective, problem.by_row(lambda block: assess(block)[0], count) if problem.is_streamed else listed
