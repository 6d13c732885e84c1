"""The answers that presolve can offer. `driver` tests each on the user's data, and takes the first that passes."""

import dataclasses
from collections.abc import Callable, Iterator

import numpy as np

from pmaxf.ipm.presolve.dualise import Dual, is_wide
from pmaxf.ipm.presolve.face import face_around, may_hold_a_line
from pmaxf.ipm.presolve.propagation import settled_by_bounds
from pmaxf.ipm.presolve.reductions.repeated_rows import repeated_rows
from pmaxf.ipm.presolve.reductions.step import Chain
from pmaxf.ipm.presolve.tall import is_tall, reductions_of
from pmaxf.ipm.solution import Solution
from pmaxf.model.problem import Problem
from pmaxf.model.result import Status
from pmaxf.model.run import Run
from pmaxf.model.units import Units

Solve = Callable[[Problem, np.ndarray | None], Solution]
"""Solves a minimisation from a start, and proves its answer."""


def presolved_solutions(
    problem: Problem, units: Units, run: Run, start: np.ndarray | None, solve: Solve
) -> Iterator[Solution]:
    """The candidates, cheapest first, in the problem's own terms. There are none if nothing applies. Collective."""
    if problem.is_streamed:
        return
    with run.phase("presolve"):
        chain = reductions_of(problem)
        if run.settings.working_set:
            chain.add(repeated_rows(chain.reduced))
        settled = None if is_tall(chain.reduced) else settled_by_bounds(problem, units)
    if settled is not None:
        run.mention("Presolve: the bounds that the rows imply settle the problem")
        yield settled

    reduced, takes_dual = chain.reduced, is_wide(chain.reduced)
    if takes_dual:
        run.mention(f"Presolve: {reduced.n:,} rows and {reduced.m:,} columns remain, as the dual")
    elif chain.steps:
        run.mention(f"Presolve: {reduced.m:,} rows and {reduced.n:,} columns remain")
    else:
        return
    solution = _solve_reduced(chain, run, start, solve)
    if run.settings.vertex and solution.status == Status.OPTIMAL and (takes_dual or may_hold_a_line(reduced)):
        solution = _at_a_vertex(problem, solution, run, solve)
    yield solution


def _solve_reduced(chain: Chain, run: Run, start: np.ndarray | None, solve: Solve) -> Solution:
    """Solve what the reductions have left, or its dual, and undo them."""
    if is_wide(chain.reduced):
        solution = _solve_by_dual(chain.reduced, run, solve)
    else:
        with run.restated(chain.reduced.team, lambda x: chain.primal(x, 1.0)):
            solution = solve(chain.reduced, None if start is None else chain.start(start))
    with run.phase("presolve"):
        return chain.restore(solution)


def _solve_by_dual(problem: Problem, run: Run, solve: Solve) -> Solution:
    with run.phase("presolve"):
        dual = Dual(problem)
    with run.restated(problem.team, lambda _: None, sense=-1.0):  # a callback sees no x meanwhile
        solution = dual.restore(solve(dual.reduced, None))
    if solution.status != Status.UNBOUNDED:
        return solution
    # An infeasible dual gives a ray, but that makes the problem unbounded only if some point is feasible.
    with run.quietly():
        dual = Dual(problem.replace(c=0.0))
        feasible = dual.restore(solve(dual.reduced, None))
    return dataclasses.replace(solution, x=feasible.x) if feasible.status == Status.OPTIMAL else feasible


def _at_a_vertex(problem: Problem, optimum: Solution, run: Run, solve: Solve) -> Solution:
    """Move an optimum to a vertex of its face. Its duals hold on the whole face, and so stay as they are."""
    with run.quietly():
        vertex = _solve_reduced(reductions_of(face_around(problem, optimum.x)), run, None, solve)
    # The face has an optimum, so only rounding can make it infeasible or unbounded.
    status = Status.INACCURATE if vertex.status in (Status.INFEASIBLE, Status.UNBOUNDED) else vertex.status
    return dataclasses.replace(optimum, status=status, x=vertex.x, is_vertex=True)
