"""The dual of a wide LP, which is tall: a variable for each row, and a row for each column.

In the negative of the dual objective, column j adds the most that −x_j·(c_j − Aᵀ_j·y) can be for x_j within its bounds.
That is a kink (see `loop.kinks`) on Aᵀ_j·y, with the target c_j and the dual −x_j. So a column with two bounds becomes
a soft row, and any other a hard one. The weight of row i bounds y_i. Its limit is the cost of y_i, but a row with two
different limits adds a kink on y_i instead, whose dual is the row's activity.
"""

import numpy as np
import scipy.sparse as sp

from pmaxf.ipm.presolve.reductions.pieces import kinks_as_rows
from pmaxf.ipm.presolve.reductions.step import farkas_solution, with_cost_of_rows
from pmaxf.ipm.solution import Solution
from pmaxf.model.checks.violation import EPSILON
from pmaxf.model.problem import ROW_DEFAULTS, Problem
from pmaxf.model.result import Status
from pmaxf.parallel.team import even_share

LEAST_COLUMNS = 1000  # below this the problem is quick either way
_WELL_FILLED = 0.2  # a matrix with this share of nonzeros counts as dense
_LEAST_DENSE_WIDTH = 2  # columns for each row: a dense problem gains once the dual's normal matrix is the smaller
_LEAST_SPARSE_WIDTH, _MOST_SPARSE_ROWS = 90, 2000  # a sparse one gains only where the working set pays on the dual
_STRIP = 2048  # columns that are transposed at once, in the cache


def is_wide(problem: Problem) -> bool:
    """Whether the dual is quicker to solve."""
    m, n = problem.m, problem.n
    if m == 0 or n < max(LEAST_COLUMNS, _LEAST_DENSE_WIDTH * m) or problem.q.any():
        return False
    if problem.totals.column_counts.sum() >= _WELL_FILLED * m * n:
        return True
    is_boxed = np.isfinite(problem.upper - problem.lower)  # these give soft rows, on which the working set is quickest
    return m <= _MOST_SPARSE_ROWS and bool(is_boxed.sum() >= _LEAST_SPARSE_WIDTH * m)


class Dual:
    """`reduced` minimises the negative of the dual objective. Each rank takes a share of the columns. Collective."""

    def __init__(self, problem: Problem) -> None:
        self.stated, team = problem, problem.team
        b, b_upper, weight = (team.concatenate(getattr(problem, name)) for name in ROW_DEFAULTS)
        # This rank's rows of the dual: its share of the columns, and on the last rank a row for each range.
        self._share = share = even_share(problem.n, team.size, team.rank)
        is_range = np.isfinite(b) & np.isfinite(b_upper) & (b < b_upper)
        ranges = np.flatnonzero(is_range & (team.rank == team.size - 1))
        self._kinked = kinked = kinks_as_rows(
            np.append(problem.c[share], np.zeros(len(ranges))),
            np.append(-problem.upper[share], b[ranges]),
            np.append(-problem.lower[share], b_upper[ranges]),
        )
        limit = np.where(np.isfinite(b), b, np.where(np.isfinite(b_upper), b_upper, 0.0))
        dual = Problem(
            _transposed(problem, ranges),
            kinked.b,
            b_upper=kinked.b_upper,
            weight=kinked.weight,
            c=np.where(is_range, 0.0, -limit),
            lower=np.where(np.isfinite(b_upper), -weight, 0.0),
            upper=np.where(np.isfinite(b), weight, 0.0),
            offset=-problem.offset,
            comm=team,
        )
        self.reduced = with_cost_of_rows(dual, kinked.shift, kinked.constant)

    def restore(self, solution: Solution) -> Solution:
        """An infeasible dual gives `unbounded` with a ray, but with a point that need not be feasible."""
        problem, status, certificate = self.stated, solution.status, solution.certificate
        mine = slice(problem.first_row, problem.first_row + len(problem.rows))
        anywhere = np.clip(0.0, problem.lower, problem.upper)
        if status == Status.UNBOUNDED and certificate is not None:
            return farkas_solution(problem, anywhere, certificate[mine])
        if status == Status.INFEASIBLE and certificate is not None:
            return Solution(Status.UNBOUNDED, anywhere, certificate=self._columns(-certificate))
        if solution.y is None:
            return Solution(status, anywhere)
        y, shift = solution.x[mine], self._kinked.shift
        x = self._columns(0.0 - shift - solution.y)
        # Rounding in the shift must not move x off a bound that it is on.
        noise = 4 * EPSILON * self._columns(np.abs(shift))
        x = np.where(x <= problem.lower + noise, problem.lower, np.where(x >= problem.upper - noise, problem.upper, x))
        z = problem.c - problem.rows.combine(y)
        return Solution(status, x, y, np.where(np.isfinite(np.where(z > 0, problem.lower, problem.upper)), z, 0.0))

    def _columns(self, of_rows: np.ndarray) -> np.ndarray:
        """A vector over the dual's rows as one over the stated columns, on all ranks."""
        return self.stated.team.concatenate(of_rows[: self._share.stop - self._share.start])


def _transposed(problem: Problem, ranges: np.ndarray) -> np.ndarray | sp.csr_array:
    """This rank's share of the columns of A as rows, and below them the rows of the identity at `ranges`."""
    team, A = problem.team, problem.A
    shares = [even_share(problem.n, team.size, rank) for rank in range(team.size)]
    blocks = team.exchange([A[:, share] for share in shares]) if team.size > 1 else [A]  # a slice would copy
    identity = sp.eye_array(problem.m, format="csr")[ranges]
    if any(map(sp.issparse, blocks)):
        transposed = sp.vstack([sp.csr_array(block, dtype=np.float64) for block in blocks], format="csr").T.tocsr()
        return sp.vstack([transposed, identity], format="csr") if len(ranges) else transposed
    width = blocks[0].shape[1]
    dense = np.empty((width + len(ranges), problem.m), np.result_type(*blocks))
    for first in range(0, width, _STRIP):
        strip = slice(first, min(first + _STRIP, width))
        dense[strip] = np.concatenate([block[:, strip] for block in blocks]).T
    dense[width:] = identity.toarray()
    return dense
