"""Parallel columns become one variable v. Above all, x⁺ − x⁻ becomes the free variable that it stands for.

The columns of a group are the slack columns of the row v − Σ ratio·x = 0. Removing them as such (see `pieces`) leaves
rows on v alone: hard ones for its bounds, and soft ones where the columns' costs differ, as in an L1 penalty.

Only groups whose v can take either sign are merged, since those are what stalls the interior-point method. Parallel
columns that have no bounds are left to `conditioning`.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from pmaxf.ipm.presolve.reductions import marks
from pmaxf.ipm.presolve.reductions.entries import kept_columns
from pmaxf.ipm.presolve.reductions.pieces import Pieces
from pmaxf.ipm.presolve.reductions.step import Reduction
from pmaxf.model.dependence import rows_to_sample
from pmaxf.model.problem import ROW_DEFAULTS, Problem
from pmaxf.rows.matrix import Rows

_LEAST_SHARE = 0.1  # groups for each column, to pay for a copy of the matrix
_FEW_COLUMNS = 100  # with so few the copy is cheap, and any group is worth it
_NO_COST = 1e-6  # of their prices: opposed columns that cost less than this to raise together do so for free


class _Groups(NamedTuple):
    """Groups of parallel columns, one after another. The first of each is its *leader*."""

    column: np.ndarray
    starts: np.ndarray
    """Where each group starts, and last where they all end."""
    ratio: np.ndarray
    """Each column is this multiple of its leader."""

    def where(self, is_kept: np.ndarray) -> "_Groups":
        sizes = np.diff(self.starts)
        is_member = np.repeat(is_kept, sizes)
        return _Groups(self.column[is_member], np.append(0, np.cumsum(sizes[is_kept])), self.ratio[is_member])

    def reduce(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        """One value for each group, from one for each column."""
        return operation.reduceat(values, self.starts[:-1])

    def pieces(self, problem: Problem) -> Pieces:
        bounds, zeros = (problem.lower[self.column], problem.upper[self.column]), np.zeros(len(self.starts) - 1)
        return Pieces(self.starts, -self.ratio, problem.c[self.column], bounds, (zeros, zeros))


def parallel_columns(problem: Problem) -> Reduction | None:
    """Collective."""
    has_bound = np.isfinite(problem.lower) | np.isfinite(problem.upper)
    is_candidate = has_bound & (problem.q == 0) & (problem.lower < problem.upper)
    if is_candidate.sum() < 2:
        return None
    rows, stride = problem.rows, problem.m // rows_to_sample(problem.n)
    if stride > 1:  # columns that differ in a sample of the rows spare a pass over all
        sample = rows.view(np.arange(0, len(rows), stride)).add_up()
        if not len(_parallel_groups(sample, is_candidate).column):
            return None
    groups = _parallel_groups(rows, is_candidate)
    if not len(groups.column):
        return None

    # What each column can add to v.
    low, high = np.sort(groups.ratio * [problem.lower[groups.column], problem.upper[groups.column]], axis=0)
    is_opposed = (groups.reduce(np.minimum, low) < 0) & (groups.reduce(np.maximum, high) > 0)
    pays_for_copy = problem.n <= _FEW_COLUMNS or is_opposed.sum() >= _LEAST_SHARE * problem.n
    if not (pays_for_copy or _can_grow_for_free(problem, groups, low, high)):
        return None
    is_merged = is_opposed & groups.pieces(problem).is_usable
    return _ParallelColumns(problem, groups.where(is_merged)) if is_merged.any() else None


def _parallel_groups(rows: Rows, is_candidate: np.ndarray) -> _Groups:
    random = np.random.default_rng(rows.team.rank)
    first, second = (rows.combine(random.uniform(-1, 1, len(rows))) for _ in range(2))
    length = np.copysign(rows.column_norms, first)  # signed, so that opposed columns match too
    first, second, length = rows.team.broadcast((first, second, length))
    candidates = np.flatnonzero(is_candidate & (first != 0))
    members, starts = marks.equal_groups([(product / length)[candidates] for product in (first, second)])
    column, starts = rows.team.broadcast((candidates[members], starts))  # processors may sort ties differently
    leader = np.repeat(column[starts[:-1]], np.diff(starts))
    return _Groups(column, starts, length[column] / length[leader])


def _can_grow_for_free(problem: Problem, groups: _Groups, low: np.ndarray, high: np.ndarray) -> bool:
    """Whether two columns can grow without limit, at no cost and with no change in v. The iterates would follow."""
    price = problem.c[groups.column] / groups.ratio  # of a unit of v
    to_raise = groups.reduce(np.minimum, np.where(high == np.inf, price, np.inf))
    from_lowering = groups.reduce(np.maximum, np.where(low == -np.inf, price, -np.inf))
    net_cost = to_raise - from_lowering
    return bool(np.any(np.isfinite(net_cost) & (net_cost <= _NO_COST * np.abs(to_raise))))


class _ParallelColumns(Reduction):
    """Each leader's column holds v, and the others leave. The rows on v follow those of the last rank."""

    def __init__(self, problem: Problem, groups: _Groups) -> None:
        self.stated, self._groups, self._pieces = problem, groups, groups.pieces(problem)
        team, kinked, leaders = problem.team, self._pieces.rows, groups.column[groups.starts[:-1]]
        self._is_kept = is_kept = np.ones(problem.n, bool)
        is_kept[groups.column] = False
        is_kept[leaders] = True
        self._v_column = v_column = (np.cumsum(is_kept) - 1)[leaders]
        c, lower, upper = problem.c[is_kept], problem.lower[is_kept], problem.upper[is_kept]
        c[v_column] = 0.0 - kinked.shift
        lower[v_column], upper[v_column] = -np.inf, np.inf

        added = np.arange(len(kinked.group) if team.rank == team.size - 1 else 0)
        A = kept_columns(problem.rows, is_kept)
        if len(added):
            on_v = sp.csr_array((np.ones(len(added)), (added, v_column[kinked.group])), shape=(len(added), len(c)))
            A = sp.vstack([A, on_v], format="csr") if sp.issparse(A) else np.concatenate([A, on_v.toarray()])
        limits: dict[str, Any] = {
            name: np.append(getattr(problem, name), getattr(kinked, name)[added]) for name in ROW_DEFAULTS
        }
        offset = problem.offset + kinked.constant
        self.reduced = Problem(
            A, **limits, c=c, q=problem.q[is_kept], offset=offset, lower=lower, upper=upper, comm=team
        )

    def start(self, x: np.ndarray) -> np.ndarray:
        groups, merged = self._groups, x[self._is_kept]
        merged[self._v_column] = groups.reduce(np.add, groups.ratio * x[groups.column])
        return merged

    def primal(self, x: np.ndarray, scale: float) -> np.ndarray:
        all_x, v = np.zeros(self.stated.n), x[self._v_column]
        all_x[self._is_kept] = x
        all_x[self._groups.column] = self._pieces.values(v, np.zeros(len(v)), scale)
        return all_x

    def dual(self, y: np.ndarray, z: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
        y, of_rows_on_v = np.split(y, [len(self.stated.rows)])
        all_z = np.zeros(self.stated.n)
        all_z[self._is_kept] = z
        all_z[self._groups.column] = self._pieces.duals(self.stated.team.concatenate(of_rows_on_v), scale)[1]
        return y, all_z
