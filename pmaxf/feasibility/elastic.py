"""`elastic`: the point of least weighted total violation."""

from typing import Any

from pmaxf.ipm.solve import solve_and_report
from pmaxf.model.problem import Problem
from pmaxf.model.result import Result
from pmaxf.model.run import Callback, checked_start, running


def elastic(
    problem: Problem,
    *,
    start: Any = None,
    callback: Callback | None = None,
    resume: dict[str, Any] | None = None,
    **settings: Any,
) -> Result:
    """Minimise Σ weight·shortfall, ignoring the objective. Rows without a weight weigh 1. Collective.

    The arguments are those of `solve`.
    """
    with running(problem, "elastic", callback, resume, settings) as run:
        return solve_and_report(problem.without_objective(1.0), "elastic", run, checked_start(problem, start))
