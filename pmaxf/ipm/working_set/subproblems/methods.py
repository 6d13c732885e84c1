"""Solve a subproblem as cheaply as its purpose allows: by smoothing, by the interior-point method, or by both."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pmaxf.ipm.on_root import on_fewer_ranks
from pmaxf.ipm.solution import Solution
from pmaxf.ipm.working_set.subproblems import huber, narrowing
from pmaxf.model.problem import Problem
from pmaxf.model.result import Status
from pmaxf.model.run import Run


@dataclass(frozen=True)
class Request:
    """How a subproblem is to be solved."""

    start: np.ndarray | None
    gain: float
    """How far the objective may be expected to fall from the start."""
    is_rough: bool
    """Whether a point well within that gain of the optimum will do."""
    explains: bool
    """Whether a stall must be traced to a certificate."""
    accuracy: float
    """The relative residuals and duality gap that an exact solution may leave."""


Iterate = Callable[[Problem, Request], Solution]
"""The interior-point method. `ipm.driver` passes it in, since this package lies below it."""


def solve_subproblem(
    problem: Problem, request: Request, run: Run, iterate: Iterate, may_smooth: bool
) -> tuple[Solution, bool]:
    """The solution, and whether smoothing is still worth trying on later subproblems. Collective."""

    def iterated(rows: Problem, asked: Request) -> Solution:
        with run.quietly():
            return on_fewer_ranks(rows, lambda moved: iterate(moved, asked))

    may_smooth = may_smooth and not problem.has_hard_rows()
    if not may_smooth or request.explains or (not request.is_rough and not narrowing.pays(problem)):
        return iterated(problem, request), may_smooth
    with run.phase("smooth"):
        rough = on_fewer_ranks(problem, lambda rows: huber.rough_optimum(rows, request.start, not request.is_rough))
    if rough.status != Status.OPTIMAL:
        return iterated(problem, request), False
    if request.is_rough:
        return rough, True
    request = replace(request, start=rough.x, gain=np.inf)
    exact = narrowing.solve_near(problem, rough.x, lambda rows: iterated(rows, request))
    return exact or iterated(problem, request), True
