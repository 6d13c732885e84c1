"""`maxf`: a point that violates as little weight as can be found, well inside the rows that it satisfies.

This is the maximum feasible subsystem problem, which is NP-hard. Every method starts from the elastic LP, which also
decides whether the hard rows can hold, or from the user's start. Then:

- `method="paper"` runs the heuristic of Porollo, Adamczak, Wagner and Meller ("the paper"), in `centring`.
- The default runs that, and then the local search in `search`. A small system also gets a brief turn of branch and cut.
- `method="exact"` goes on with branch and cut, in `exact`, until the count is proved.

`exact.prover.ProvingSearch` serves the last two. With very many rows, `search.condensed` takes its place, and
there is no branch and cut.

A checkpoint keeps the best point, and these entries of `run.state`: "elastic unfinished", "lower bound", "budget" (the
search's `SearchEffort`), "rounds" (of the condensed search) and "tree".
"""

from dataclasses import replace
from typing import Any

import numpy as np

from pmaxf.feasibility.centring import best_multiple, centre_and_gain
from pmaxf.feasibility.counting import Count, count_violated, is_at_most
from pmaxf.feasibility.exact.prover import TOO_LARGE, ProvingSearch
from pmaxf.feasibility.search.condensed import CondensedSearch, is_too_tall
from pmaxf.feasibility.search.effort import mention_if_cut_short, time_share
from pmaxf.ipm.driver import optimize
from pmaxf.ipm.solution import Solution
from pmaxf.model.checks import optimality, proofs
from pmaxf.model.checks.violation import violated_rows
from pmaxf.model.problem import Problem
from pmaxf.model.result import Result, Status
from pmaxf.model.run import Callback, Run, checked_start, running
from pmaxf.model.streaming.streamed import loaded_if_small
from pmaxf.model.units import natural_units

_ELASTIC_SHARE = 2 / 3  # the most of a time limit that the elastic LP takes: its last steps gain less than the search


def maxf(
    problem: Problem,
    *,
    start: Any = None,
    callback: Callback | None = None,
    resume: dict[str, Any] | None = None,
    **settings: Any,
) -> Result:
    """Minimise the weight of the violated rows, then centre the others. Rows without a weight weigh 1. Collective.

    The arguments are those of `solve`. The answer is never worse than a `start` that keeps the hard rows and bounds.
    """
    with running(problem, "maxf", callback, resume, settings) as run:
        stated = loaded_if_small(problem).without_objective(1.0)
        solution, lower_bound = most_feasible(stated, run, checked_start(problem, start))
        x, weight, violated = solution.x, solution.objective, solution.violated
        assert weight is not None and violated is not None
        if solution.status == Status.INFEASIBLE:
            proof = {"certificate": solution.certificate, "z": solution.z}
            return run.finish(problem, "maxf", solution.status, violated, x=x, objective=np.inf, **proof)
        # A start spares the elastic LP, whose duals are the surest way to a bound above zero.
        if start is not None and lower_bound == 0 < weight and not run.should_stop():
            with run.quietly():
                lower_bound = _certified_bound(stated, run, optimize(stated, run, x))
        keeps_hard_rows = weight < np.inf
        status = Status.OPTIMAL if keeps_hard_rows else run.should_stop() or Status.INACCURATE
        status, lower_bound = judged_by_bound(status, weight, lower_bound, run)
        return run.finish(problem, "maxf", status, violated, x=x, objective=weight, lower_bound=lower_bound)


def judged_by_bound(status: Status, weight: float, lower_bound: float, run: Run) -> tuple[Status, float]:
    """The status and the lower bound to report for a point that violates `weight`. Collective.

    `status` is what the point deserves in other respects. It stays `optimal` only if the bound meets the weight.
    The bound can exceed the weight where rows that conflict by a little all hold within their tolerance.
    """
    if run.should_stop() == Status.INTERRUPTED:
        status = Status.INTERRUPTED
    elif status == Status.OPTIMAL and not is_at_most(weight, lower_bound):
        status = Status.FEASIBLE
    return status, min(lower_bound, weight)


def most_feasible(problem: Problem, run: Run, start: np.ndarray | None) -> tuple[Solution, float]:
    """MaxF's point and a lower bound on the violated weight, or the proof that the hard rows conflict. Collective.

    The problem has explicit weights and no objective. The solution has its violated rows and their weight.
    """
    # A resumed run has a start, but needs the elastic LP all the same if it was interrupted during that.
    needs_elastic = start is None or run.state.get("elastic unfinished", False)
    run.state["elastic unfinished"] = needs_elastic
    x = np.clip(np.zeros(problem.n) if start is None else start, problem.lower, problem.upper)
    search: CondensedSearch | ProvingSearch | None = None
    if run.settings.method != "paper":
        search = CondensedSearch(problem, run, x) if is_too_tall(problem) else ProvingSearch(problem, run, x)
    if run.settings.method == "exact" and isinstance(search, CondensedSearch):
        run.mention(TOO_LARGE)
    if search and needs_elastic:
        search.sample()

    first = _elastic_optimum(problem, run, start) if needs_elastic else _nearest_allowed(problem, run, x)
    if first.status == Status.INFEASIBLE:
        return _counted(problem, run, first), np.inf
    origin = np.clip(first.x, problem.lower, problem.upper)
    bound = run.state.get("lower bound", 0.0)
    if needs_elastic and not problem.is_streamed:
        bound = max(bound, _certified_bound(problem, run, first))

    if search:
        x, bound = search.improve(origin, bound)
    elif problem.is_streamed:
        search = CondensedSearch(problem, run, origin)
        x = search.centre_and_gain(origin)
    else:
        x = centre_and_gain(problem, best_multiple(problem, origin, run.settings.tolerance), run)
    if not _surely_keeps_hard_rows(problem, run, x):
        uncentred = search.best.x if isinstance(search, ProvingSearch) else origin
        x = uncentred if _surely_keeps_hard_rows(problem, run, uncentred) else origin

    count = search.count if isinstance(search, CondensedSearch) and x is search.x else None
    solution = _counted(problem, run, Solution(Status.FEASIBLE, x), count)
    if needs_elastic and problem.is_streamed and bound == 0 and solution.objective and not run.should_stop():
        bound = _certified_bound(problem, run, first)  # it takes two passes, and the search mostly finds a better one
    return solution, bound


def _counted(problem: Problem, run: Run, solution: Solution, count: Count | None = None) -> Solution:
    """The solution with its violated rows and their weight. A known `count` spares streamed rows a pass."""
    x, tolerance = solution.x, run.settings.tolerance
    count = count or count_violated(problem, x, tolerance)
    violated = problem.by_row(lambda block: violated_rows(block, x, tolerance), count.own_rows)
    return replace(solution, objective=count.weight, violated=violated)


def _has_hard_rows(problem: Problem) -> bool:
    """For rows in memory."""
    return problem.team.any(np.isinf(problem.weights(1.0)).any())


def _surely_keeps_hard_rows(problem: Problem, run: Run, x: np.ndarray) -> bool:
    """The centre of a vast box can be so far out that rounding leaves a hard row in doubt, which `verify` rejects."""
    if problem.is_streamed or not _has_hard_rows(problem):
        return True
    return optimality.tally(problem, natural_units(problem), x).primal_error <= run.settings.tolerance


def _elastic_optimum(problem: Problem, run: Run, start: np.ndarray | None) -> Solution:
    # The search relies on the LP for a point that keeps the hard rows, so the LP is cut short only if there are none.
    may_cut_short = run.settings.method != "paper" and not problem.is_streamed and not _has_hard_rows(problem)
    share = _ELASTIC_SHARE if may_cut_short else 1.0
    with run.quietly(), time_share(run, share):  # its objective is not the count
        solution = optimize(problem, run, start)
        if solution.status == Status.TIME_LIMIT:
            mention_if_cut_short(run, "the elastic LP")
    run.state["elastic unfinished"] = solution.status == Status.INTERRUPTED
    return solution


def _nearest_allowed(problem: Problem, run: Run, x: np.ndarray) -> Solution:
    """The point nearest to x that keeps the hard rows."""
    if count_violated(problem, x, run.settings.tolerance).weight < np.inf:
        return Solution(Status.FEASIBLE, x)
    q = 1 / natural_units(problem).column ** 2
    hard = problem.map_blocks(lambda block: block.replace(weight=np.where(np.isinf(block.weights(1.0)), np.inf, 0.0)))
    with run.quietly():
        return optimize(hard.replace(c=-q * x, q=q), run, x)


def _certified_bound(problem: Problem, run: Run, elastic: Solution) -> float:
    """The least weight among the rows that the elastic LP's duals name, if they prove that those rows conflict."""
    y, all_hard = elastic.y, problem.replace(weight=np.inf)
    if y is None or not proofs.farkas_proof(all_hard, natural_units(problem), y).holds(run.settings.tolerance):
        return 0.0
    least = np.inf
    for block in problem.blocks():
        least = block.weights(1.0).min(where=block.part_of(y) != 0, initial=least)
    least = problem.team.min(float(least))
    return least if least < np.inf else 0.0
