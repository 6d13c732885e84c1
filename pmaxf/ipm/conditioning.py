"""The change of variables x = origin + basis·u that makes a problem fit for Newton's method.

The normal equations square the condition number, so nearly dependent columns, such as a timestamp beside an intercept,
are replaced by what they add to the free columns (see `model.dependence`). Other columns stay as they are, so a
sparse matrix stays sparse. Exactly dependent columns are emptied, and x has the least norm along the free ones.
Where all the limits lie far from zero, as times in Unix seconds do, the origin is moved among them: to the point of a
first solve, or for `center` to a feasible one.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from pmaxf.ipm.solution import Solution
from pmaxf.model.checks.limits import ROW_ROUNDING, TINY_SLACK
from pmaxf.model.checks.optimality import column_cost
from pmaxf.model.checks.violation import shortfall
from pmaxf.model.dependence import Dependence, find_dependence
from pmaxf.model.problem import Problem
from pmaxf.model.units import Units, natural_units
from pmaxf.parallel.memory import has_room
from pmaxf.rows.compensated import exact_residual
from pmaxf.rows.matrix import stack

_FAR = 1e5  # in units: a variable with no nearer bound counts as free
_COST_ROUNDING = 1e-10  # of its terms: a smaller cost along a redundant column is an error in c, not a ray
_BOXED_FREEDOM = 0.5  # beside 1 for a variable with no bound, which is thus the first to be mixed into others
_SAMPLED_ROWS, _SAMPLED_ROWS_PER_COLUMN = 500, 5  # for a first look, which is repeated on all rows if it finds anything
_BYTES_PER_ENTRY = 16  # the new matrix is of float64, whatever A is, and is made through a second such array
_MOST_EXACT_COLUMNS = 30  # each new column that is summed exactly takes a pass; more are left to BLAS
_NOISE, _MOST_NOISE = 1e-10, 1e-8  # what a solver leaves of a distance of zero: in units, and in the user's scale
_TINY_SHARE = 0.9  # of the limits must pass near x to show a distant origin, since an optimum is seldom so degenerate


class Conditioned:
    """`problem` and `units` are in the variables u. Collective, given the stated problem's units.

    A variable with only distant bounds counts as free. If the basis mixes it with others, its bounds become a row, at
    the end of the last rank's. For `snaps`, see `moved_to`.
    """

    def __init__(self, problem: Problem, units: Units, origin: np.ndarray | None = None, snaps: bool = True) -> None:
        self._stated, self._unit = problem, units.column
        self._origin = 0.0 if origin is None else origin
        self._basis: sp.csc_array | None = None
        if origin is not None:
            problem = moved_to(problem, units, origin, snaps)
            units = natural_units(problem)
        far = _FAR * units.column
        is_free = (problem.lower < -far) & (problem.upper > far) & (problem.q == 0)
        found = _dependence(problem, units, is_free)
        # Without room for a new matrix, the answer rests on the finish, and may be `inaccurate`.
        if found is not None and has_room(problem.team, _BYTES_PER_ENTRY * problem.local_entries):
            problem = self._in_new_basis(problem, found)
            units = natural_units(problem)
        self.problem, self.units = problem, units

    def convert(self, x: np.ndarray) -> np.ndarray:
        """The u of a point x. Collective."""
        if self._basis is None:
            return x - self._origin
        from scipy.sparse.linalg import splu

        return self.problem.team.on_root(lambda: splu(sp.csc_array(self._basis)).solve(x - self._origin))

    def point(self, u: np.ndarray) -> np.ndarray:
        """The x of a point u. Not collective."""
        return np.clip(self._origin + self.direction(u), self._stated.lower, self._stated.upper)

    def direction(self, u: np.ndarray) -> np.ndarray:
        """basis·u, less its part, in natural units, along the directions that change nothing. Not collective."""
        if self._basis is None:
            return u
        x = self._basis @ u
        if self._null.nnz:  # least squares finds that part
            used = np.unique(self._null.indices)
            null, unit = self._null[used].toarray(), self._unit[used]
            null /= np.abs(null / unit[:, None]).max(axis=0)
            x[used] -= null @ np.linalg.lstsq(null / unit[:, None], x[used] / unit)[0]
        return x

    def restore(self, solution: Solution) -> Solution:
        """A point and its duals in the stated problem's terms. Collective."""
        stated, y, z = self._stated, solution.y, solution.z
        if self.problem is stated:
            return solution
        if y is not None and z is not None and self._basis is not None:
            of_bounds = np.zeros(stated.n)
            y, of_bounds[self._bounded] = np.split(y, [len(stated.rows)])
            z = z + stated.team.sum(of_bounds)
        return replace(solution, x=stated.team.broadcast_into(self.point(solution.x)), y=y, z=z, activity=None)

    def _in_new_basis(self, problem: Problem, found: Dependence) -> Problem:
        self._basis = basis = found.basis
        team = problem.team
        is_redundant = np.isin(np.arange(problem.n), found.columns[found.strength == 0])
        A = _with_new_columns(problem.A, found)
        c = problem.c @ basis
        c[is_redundant & (np.abs(c) <= _COST_ROUNDING * (np.abs(problem.c) @ abs(basis)))] = 0.0

        is_mixed = abs(basis - sp.eye_array(problem.n)).sum(axis=1) > 0
        has_bound = np.isfinite(problem.lower) | np.isfinite(problem.upper)
        # The directions that change no row, cost or bound.
        self._null = basis[:, is_redundant & (c == 0) & (problem.q == 0) & (has_bound @ abs(basis) == 0)]
        self._bounded = bounded = is_mixed & has_bound & (team.rank == team.size - 1)
        bounds = sp.csr_array(basis)[bounded]
        return Problem(
            stack([A, bounds if sp.issparse(A) else bounds.toarray()]) if bounded.any() else A,
            np.concatenate([problem.b, problem.lower[bounded]]),
            b_upper=np.concatenate([problem.b_upper, problem.upper[bounded]]),
            weight=np.concatenate([problem.weights(np.inf), np.full(bounded.sum(), np.inf)]),
            c=team.broadcast(c),
            q=problem.q,
            offset=problem.offset,
            lower=np.where(is_mixed, -np.inf, problem.lower),
            upper=np.where(is_mixed, np.inf, problem.upper),
            comm=team,
        )


def has_distant_origin(problem: Problem, units: Units, x: np.ndarray, near: float = TINY_SLACK) -> bool:
    """Whether nearly all limits pass so close to x that, in units taken from the origin, they cannot be told apart.

    Close is within `near` units. The limits are the rows that can be slack and, where those are few, the bounds.
    Collective.
    """
    can_be_slack = (problem.b < problem.b_upper) | np.isfinite(problem.weights(np.inf))
    distances = np.abs(shortfall(problem, problem.rows.dot(x)))[can_be_slack]
    is_near = distances < near * units.row[can_be_slack]
    near_count, count = problem.team.sum(np.array([is_near.sum(), np.isfinite(distances).sum()]))
    is_large = np.abs(x) > TINY_SLACK * units.column
    if count < problem.n:  # a variable at a bound of zero shows no distant origin
        distances = (np.minimum(x - problem.lower, problem.upper - x) / units.column)[is_large]
        near_count += np.sum(distances < near)
        count += np.sum(distances < np.inf)
    return problem.team.broadcast(bool(is_large.any() and near_count > _TINY_SHARE * max(count, problem.n)))


def _dependence(problem: Problem, units: Units, is_free: np.ndarray) -> Dependence | None:
    """Columns that are independent in a sample of the rows are so in all, which spares a tall problem a Gram matrix."""
    is_other = ~is_free & (problem.lower < problem.upper)
    freedom = is_free * np.where(np.isinf(problem.lower) & np.isinf(problem.upper), 1.0, _BOXED_FREEDOM)
    stride = problem.m // max(_SAMPLED_ROWS, _SAMPLED_ROWS_PER_COLUMN * problem.n)
    if stride > 2 and is_free.any():
        some = np.arange(-problem.first_row % stride, len(problem.rows), stride)
        if find_dependence(problem.subset(some).rows, units.row[some], freedom, is_other) is None:
            return None
    return find_dependence(problem.rows, units.row, freedom, is_other)


def _with_new_columns(A: Any, found: Dependence) -> Any:
    """A·basis, with the redundant columns empty.

    Most digits of a new column cancel, so it is summed exactly. Plain rounding would break the ties among the rows.
    """
    m, n = A.shape
    weak = found.columns[found.strength > 0]
    directions = found.basis[:, weak].toarray()
    is_kept = ~np.isin(np.arange(n), found.columns)
    if 0 < len(weak) <= _MOST_EXACT_COLUMNS:
        new = np.column_stack([exact_residual(A, -direction, np.zeros(m)) for direction in directions.T])
    else:
        new = A @ directions
    if sp.issparse(A):
        return A @ sp.diags_array(1.0 * is_kept) + sp.csr_array(new) @ sp.eye_array(n, format="csr")[weak]
    A = A * is_kept.astype(np.float64)
    A[:, weak] = new
    return A


def moved_to(problem: Problem, units: Units, origin: np.ndarray, snaps: bool = True) -> Problem:
    """The problem of the step from `origin`. Limits that it meets pass exactly through zero, and so set no scale.

    It meets a limit that is within the error of the solver that found it. Without `snaps` that holds only for
    equalities, and an inequality keeps any slack that is more than rounding.
    """

    def moved(low: np.ndarray, high: np.ndarray, values: np.ndarray, terms: np.ndarray, unit: np.ndarray) -> list:
        noise = ROW_ROUNDING * terms + np.minimum(_NOISE * unit, _MOST_NOISE) * (snaps | (low == high))
        return [np.where(np.abs(limit - values) <= noise, 0.0, limit - values) for limit in (low, high)]

    activity, terms = problem.rows.dot(origin), problem.rows.dot(np.abs(origin), absolute=True)
    b, b_upper = moved(problem.b, problem.b_upper, activity, terms, units.row)
    lower, upper = moved(problem.lower, problem.upper, origin, np.abs(origin), units.column)
    c, offset = problem.c + problem.q * origin, problem.team.broadcast(column_cost(problem, origin))
    return problem.replace(b=b, b_upper=b_upper, lower=lower, upper=upper, c=c, offset=offset)
