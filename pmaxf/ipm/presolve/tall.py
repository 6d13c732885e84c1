"""Choose the reductions that find the tall problem inside an LP as people write it.

Textbooks and modelling layers add a column or two for each row, such as its slack or the absolute value of its
residual. These are the rows' *own* columns. The reductions take them out, round by round, and leave weighted rows on
the few columns that all rows share. Every function is collective.
"""

import numpy as np

from pmaxf.ipm.presolve.dualise import LEAST_COLUMNS, is_wide
from pmaxf.ipm.presolve.reductions.epigraph import epigraph_columns
from pmaxf.ipm.presolve.reductions.fixed_columns import FixedColumns
from pmaxf.ipm.presolve.reductions.parallel_columns import parallel_columns
from pmaxf.ipm.presolve.reductions.parallel_rows import parallel_rows
from pmaxf.ipm.presolve.reductions.singleton_rows import singleton_rows
from pmaxf.ipm.presolve.reductions.slack_columns import slack_columns
from pmaxf.ipm.presolve.reductions.step import Chain, Reduction
from pmaxf.ipm.presolve.reductions.substitution import defined_columns
from pmaxf.model.equilibration import OWN_ENTRIES
from pmaxf.model.problem import ROW_DEFAULTS, Problem

_TALL = 10  # rows for each column
_FEW_COLUMNS = 100  # the dense back end is quick on so few
_BOUND_ROWS = 2.5  # the most rows for each column that a wide problem has, if both its bounds are written as rows
_LEAST_GAIN = 0.4  # the share of the columns that must go, to pay for a copy of A and a second check of the answer
_MOST_ROUNDS = 5  # modelling layers nest their variables a few deep, and each round removes one level
_WORTH_A_ROUND = 0.2  # a round that removes a smaller share of the columns is the last


def reductions_of(problem: Problem) -> Chain:
    """The reductions that pay on this problem, which may be none."""
    chain = _without_own_columns(problem)
    if not chain.steps and problem.n >= LEAST_COLUMNS and problem.m <= _BOUND_ROWS * problem.n:
        bounded = singleton_rows(problem)  # bounds that are written as rows can hide that a problem is wide
        if bounded is not None and is_wide(bounded.reduced):
            chain.add(bounded)
    if not is_wide(chain.reduced) and chain.add(parallel_columns(chain.reduced)):
        chain.add(singleton_rows(chain.reduced))  # the bounds of the merged columns come as rows
    return chain


def is_tall(problem: Problem) -> bool:
    return problem.m >= _TALL * _columns_left(problem)


def _without_own_columns(problem: Problem) -> Chain:
    """Remove the columns that are fixed, or that belong to one row or to a few, if they are many."""
    counts, least_removed = problem.totals.column_counts, _LEAST_GAIN * problem.n
    may_go = ((counts <= OWN_ENTRIES) & (counts < problem.m)) | (problem.lower == problem.upper)
    if _is_done(problem) or may_go.sum() < least_removed:
        return Chain(problem)
    if not problem.has_hard_rows():  # every reduction starts from a hard row
        return Chain(problem)

    chain = Chain(_as_compressed(problem))
    for round_number in range(_MOST_ROUNDS):
        before = _columns_left(chain.reduced)
        for find in (singleton_rows, epigraph_columns, defined_columns, slack_columns):
            if not _is_done(chain.reduced):
                chain.add(find(chain.reduced))
        if _is_done(chain.reduced):
            break
        removed = before - _columns_left(chain.reduced)
        # A lone first column may stand for the objective, whose removal gives all the others their costs.
        has_gained = removed >= _WORTH_A_ROUND * before or (round_number == 0 and removed == 1)
        if not (has_gained or chain.add(_opposed_rows(chain.reduced))):
            break
    if problem.n - _columns_left(chain.reduced) < least_removed:
        return Chain(problem)
    chain.add(FixedColumns(chain.reduced))
    return chain


def _opposed_rows(problem: Problem) -> Reduction | None:
    """Merge equalities that are written as two inequalities. Those hide slack columns, by giving them two entries."""
    doubletons = int(np.sum((problem.totals.column_counts == 2) & (problem.lower < problem.upper)))
    inequalities = problem.team.sum(int(np.count_nonzero(problem.b < problem.b_upper)))
    if is_tall(problem) or min(doubletons, inequalities) < _LEAST_GAIN * _columns_left(problem):
        return None
    return parallel_rows(problem)


def _columns_left(problem: Problem) -> int:
    """The columns that are not fixed. A reduction removes a column by fixing it at zero."""
    return int(np.count_nonzero(problem.lower < problem.upper))


def _is_done(problem: Problem) -> bool:
    """Whether so few columns are left that another look at the matrix would cost more than it could save."""
    return is_tall(problem) and _columns_left(problem) <= _FEW_COLUMNS


def _as_compressed(problem: Problem) -> Problem:
    """The same problem with a float64 CSR matrix, which the reductions read."""
    if problem.team.all(problem.is_sparse and problem.dtype == np.float64):
        return problem
    vectors = {name: getattr(problem, name) for name in ROW_DEFAULTS}
    return problem.with_row_data([{"A": problem.rows.to_sparse(), **vectors}])
