"""Find the tall problem inside an LP as people write it. This runs once, ahead of the working set.

Textbooks and modelling layers add a column or two for each row. The reductions take those columns out, round by round,
and leave weighted rows on the columns that matter. If few rows and many columns remain, the dual is the tall problem.
"""

import dataclasses
from collections.abc import Callable, Iterator

import numpy as np

from pmaxf.ipm.presolve.dualise import LEAST_COLUMNS, Dual, is_wide
from pmaxf.ipm.presolve.face import face_around, may_hold_a_line
from pmaxf.ipm.presolve.propagation import settled_by_bounds
from pmaxf.ipm.presolve.reductions import marks
from pmaxf.ipm.presolve.reductions.epigraph import epigraph_columns
from pmaxf.ipm.presolve.reductions.fixed_columns import FixedColumns
from pmaxf.ipm.presolve.reductions.parallel_columns import parallel_columns
from pmaxf.ipm.presolve.reductions.parallel_rows import has_repeated_rows, parallel_rows
from pmaxf.ipm.presolve.reductions.singleton_rows import singleton_rows
from pmaxf.ipm.presolve.reductions.slack_columns import slack_columns
from pmaxf.ipm.presolve.reductions.step import Chain, Reduction
from pmaxf.ipm.presolve.reductions.substitution import defined_columns
from pmaxf.ipm.solution import Solution
from pmaxf.model.problem import ROW_DEFAULTS, Problem
from pmaxf.model.result import Status
from pmaxf.model.run import Run
from pmaxf.model.units import OWN_ENTRIES, Units
from pmaxf.parallel.team import Team

Solve = Callable[[Problem, np.ndarray | None], Solution]
"""Solves a minimisation from a start, and proves its answer."""

_TALL = 10  # rows for each column
_FEW_COLUMNS = 100  # the dense back end is quick on so few
_BOUND_ROWS = 2.5  # the most rows for each column that a wide problem has, with both its bounds as rows
_MOST_ROUNDS, _WORTH_A_ROUND = 5, 0.2  # a round that removes a smaller share of the columns is the last
_LEAST_GAIN = 0.4  # the share of the columns that must go, to pay for the copy and the second check


def presolved_solutions(
    problem: Problem, units: Units, run: Run, start: np.ndarray | None, solve: Solve
) -> Iterator[Solution]:
    """What presolve can offer, cheapest first, in the problem's own terms but unchecked there. Collective."""
    if problem.is_streamed:
        return
    with run.phase("presolve"):
        chain = reduced(problem)
        if run.settings.working_set and has_repeated_rows(chain.reduced):
            chain.add(parallel_rows(chain.reduced, marks.column_scale(chain.reduced), Team()))
        settled = None if _is_tall(chain.reduced) else settled_by_bounds(problem, units)
    if settled is not None:
        run.mention("Presolve: the bounds that the rows imply settle the problem")
        yield settled
    tall, is_dual = chain.reduced, is_wide(chain.reduced)
    if not (chain.steps or is_dual):
        return
    sizes = (tall.n, tall.m, ", as the dual") if is_dual else (tall.m, tall.n, "")
    run.mention("Presolve: {:,} rows and {:,} columns remain{}".format(*sizes))
    solution = _through(chain, run, start, solve)
    if run.settings.vertex and solution.status == Status.OPTIMAL and (is_dual or may_hold_a_line(tall)):
        with run.quietly():
            found = _through(reduced(face_around(problem, solution.x)), run, None, solve)
        status = Status.INACCURATE if found.status.is_answer and found.status != Status.OPTIMAL else found.status
        solution = dataclasses.replace(solution, status=status, x=found.x, is_vertex=True)
    yield solution


def reduced(problem: Problem) -> Chain:
    """The reductions that pay on this problem, which may be none. Collective."""
    chain = _without_own_columns(problem)
    if not chain.steps and problem.n >= LEAST_COLUMNS and problem.m <= _BOUND_ROWS * problem.n:
        bounded = singleton_rows(problem)  # bounds that are written as rows can hide that a problem is wide
        chain.add(bounded if bounded is not None and is_wide(bounded.reduced) else None)
    if not is_wide(chain.reduced) and chain.add(parallel_columns(chain.reduced)):
        chain.add(singleton_rows(chain.reduced))
    return chain


def _without_own_columns(problem: Problem) -> Chain:
    """Remove the columns that are fixed, or belong to one row or to a few, if they are many."""
    counts, least = problem.rows.totals.column_counts, _LEAST_GAIN * problem.n
    is_own = ((counts <= OWN_ENTRIES) & (counts < problem.m)) | (problem.lower == problem.upper)
    if _is_done(problem) or is_own.sum() < least or not problem.team.any(np.isinf(problem.weights(np.inf)).any()):
        return Chain(problem)
    chain = Chain(_as_compressed(problem))
    for round_ in range(_MOST_ROUNDS):
        before = _free_columns(chain.reduced)
        for find in (singleton_rows, epigraph_columns, defined_columns, slack_columns):
            if not _is_done(chain.reduced):
                chain.add(find(chain.reduced))
        gain = before - _free_columns(chain.reduced)
        has_gained = gain >= _WORTH_A_ROUND * before or (round_ == 0 and gain == 1)  # one may be the objective itself
        if _is_done(chain.reduced) or not (has_gained or chain.add(_opposed_rows(chain.reduced))):
            break
    if problem.n - _free_columns(chain.reduced) < least:
        return Chain(problem)
    chain.add(FixedColumns(chain.reduced))
    return chain


def _opposed_rows(problem: Problem) -> Reduction | None:
    """An equality that is written as two inequalities hides its slack columns, each of which then has two entries."""
    doubletons = int(np.sum((problem.rows.totals.column_counts == 2) & (problem.lower < problem.upper)))
    inequalities = problem.team.sum(int(np.count_nonzero(problem.b < problem.b_upper)))
    if _is_tall(problem) or min(doubletons, inequalities) < _LEAST_GAIN * _free_columns(problem):
        return None
    return parallel_rows(problem, marks.column_scale(problem), problem.team)


def _through(chain: Chain, run: Run, start: np.ndarray | None, solve: Solve) -> Solution:
    if is_wide(chain.reduced):
        solution = _through_dual(chain.reduced, run, solve)
    else:
        with run.restated(chain.reduced.team, lambda x: chain.primal(x, 1.0), 1.0):
            solution = solve(chain.reduced, None if start is None else chain.start(start))
    with run.phase("presolve"):
        return chain.restore(solution)


def _through_dual(problem: Problem, run: Run, solve: Solve) -> Solution:
    with run.phase("presolve"):
        dual = Dual(problem)
    with run.restated(problem.team, lambda _: None, -1.0):
        solution = dual.restore(solve(dual.reduced, None))
    if solution.status != Status.UNBOUNDED:
        return solution
    with run.quietly():  # a ray makes the problem unbounded only if some point is feasible
        dual = Dual(problem.replace(c=0.0))
        found = dual.restore(solve(dual.reduced, None))
    return dataclasses.replace(solution, x=found.x) if found.status == Status.OPTIMAL else found


def _free_columns(problem: Problem) -> int:
    return int(np.count_nonzero(problem.lower < problem.upper))


def _is_tall(problem: Problem) -> bool:
    return problem.m >= _TALL * _free_columns(problem)


def _is_done(problem: Problem) -> bool:
    """Whether so few columns are left that another look at the matrix would cost more than it could save."""
    return _is_tall(problem) and _free_columns(problem) <= _FEW_COLUMNS


def _as_compressed(problem: Problem) -> Problem:
    """The same problem with a float64 CSR matrix, which the reductions read."""
    if problem.team.all(problem.is_sparse and problem.dtype == np.float64):
        return problem
    vectors = {name: getattr(problem, name) for name in ROW_DEFAULTS}
    return problem.with_row_data([{"A": problem.rows.to_sparse(), **vectors}])
