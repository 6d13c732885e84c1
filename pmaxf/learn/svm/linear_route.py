"""Choose the solver for one two-class problem with the linear kernel, on rows that are spread over the ranks.

How long a dual method takes cannot be told in advance, while the interior-point solver's time can. So a dual method
goes first where it usually wins, and hands over once it has spent about what the interior-point solver would:

    sparse rows              coordinate descent first
    few rows, or wide ones   decomposition on their dot products
    the rest                 the interior-point solver
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from pmaxf.learn.samples import bytes_of
from pmaxf.learn.svm.gram import ComputedGram, Gram, Index, Points, StoredGram, origin_for
from pmaxf.learn.svm.kernel_functions import Linear
from pmaxf.learn.svm.kernel_route import MOST_ENTRIES, solve_kernel, stored_if_cheaper
from pmaxf.learn.svm.solvers.coordinate import solve_coordinates, sweep_cost
from pmaxf.learn.svm.solvers.decomposition import Decomposition
from pmaxf.learn.svm.solvers.explicit_features import interior_cost, solve_interior
from pmaxf.learn.svm.solvers.small import solve_small
from pmaxf.learn.svm.two_class import DualBox, PairSolution, SvmSettings
from pmaxf.parallel.memory import require_memory
from pmaxf.parallel.team import Team
from pmaxf.rows.matrix import stack

# Decomposition goes first with up to this many rows, or this many for each feature.
_FEW_ROWS, _FEW_ROWS_PER_FEATURE = 1200, 4
# The share of nonzeros from which rows are made dense, and under which even a few rows go to coordinate descent.
_DENSE_FILL, _VERY_SPARSE_FILL = 0.5, 0.03
_MOST_SWEEPS = 20_000  # over all rows, where no other method could take over from coordinate descent
# Over ranks, the interior-point solver goes first up to this width. Only the root factors, so for sparse rows the
# cube of the width must also be within this many operations for each entry.
_DISTRIBUTED_WIDTH, _FACTOR_WORK_PER_ENTRY = 2000, 300
_CENTRING_POINTS = 1000  # of each rank
_FAR = 10  # standard deviations from zero, beyond which features are centred


@dataclass(frozen=True)
class LinearRoute:
    """Solves problems on some of this rank's rows of features."""

    X: Any
    settings: SvmSettings

    def solve(self, rows: Index, box: DualBox, team: Team) -> PairSolution:
        return _solve_linear(self.X if isinstance(rows, slice) else self.X[rows], box, self.settings, team)

    def solve_small(self, rows: np.ndarray, box: DualBox, edges: np.ndarray) -> list[PairSolution | None]:
        gram, origin = _dot_products(self.X)
        found = zip(solve_small(gram, rows, box, edges, self.settings), pairwise(edges), strict=True)
        return [
            solution and _with_normal(solution, gram.left.matrix[rows[start:stop]], origin, Team())
            for solution, (start, stop) in found
        ]


def _solve_linear(X: Any, box: DualBox, settings: SvmSettings, team: Team) -> PairSolution:
    """Each rank passes its own rows and gets their β. Collective."""
    count, width, entries = team.sum(len(box)), X.shape[1], team.sum(X.size)
    is_auto, is_sparse = settings.solver == "auto", team.any(sp.issparse(X))
    if settings.solver == "interior" or (is_auto and team.size > 1 and _is_tall(count, width, entries, is_sparse)):
        return _solve_centred(X, box, settings, team)
    fill = entries / (count * width)
    if fill >= _DENSE_FILL:
        X, fill = X.toarray() if sp.issparse(X) else X, 1.0
    interior_price = interior_cost(count, width, fill * width) if width**2 <= MOST_ENTRIES else np.inf

    if settings.solver == "coordinate" or (is_auto and fill < (_VERY_SPARSE_FILL if count <= _FEW_ROWS else 1)):
        budget = _MOST_SWEEPS * sweep_cost(count, entries)
        if is_auto:  # the rival may work on the features, or on a factor of the dot products
            budget = min(budget, 2 * interior_price, 2 * interior_cost(count, count, count))
        solution = solve_coordinates(sp.csr_array(X), box, settings, budget, team)
        # Only the other solvers can show that there is no hard margin.
        has_no_rival = min(count, width) ** 2 > MOST_ENTRIES and not team.any(box.is_hard)
        if solution.converged or solution.iterations >= settings.iterations or has_no_rival:
            return solution

    is_dual_only = settings.solver == "decomposition" or width >= count or interior_price == np.inf
    if is_dual_only or count <= max(_FEW_ROWS, _FEW_ROWS_PER_FEATURE * width):
        dual = _solve_by_dot_products(X, box, settings, np.inf if is_dual_only else interior_price, team)
        if dual is not None:
            return dual
    return _solve_centred(X, box, settings, team)


def _is_tall(count: int, width: int, entries: int, is_sparse: bool) -> bool:
    if is_sparse:
        return width <= _DISTRIBUTED_WIDTH and width**3 <= _FACTOR_WORK_PER_ENTRY * entries
    return width <= max(count, _DISTRIBUTED_WIDTH)


def _solve_centred(X: Any, box: DualBox, settings: SvmSettings, team: Team) -> PairSolution:
    """The interior-point solver. A dense feature far from zero is nearly the offset's column, so it is centred."""
    if team.any(sp.issparse(X)):
        return solve_interior(X, box, settings, team)
    sample = X[:: 1 + len(X) // _CENTRING_POINTS].astype(np.float64)
    mean, mean_square = team.sum(np.array([sample.sum(axis=0), (sample**2).sum(axis=0)])) / team.sum(len(sample))
    if not np.any(mean**2 > _FAR**2 * (mean_square - mean**2)):
        return solve_interior(X, box, settings, team)
    solution = solve_interior(X - mean, box, settings, team)
    assert solution.normal is not None
    return replace(solution, offset=team.broadcast(solution.offset - solution.normal @ mean))


def _solve_by_dot_products(
    X: Any, box: DualBox, settings: SvmSettings, budget: float, team: Team
) -> PairSolution | None:
    """Treat x·z as a kernel, on the root. None if that takes more than `budget` nanoseconds. Collective.

    The root needs all points or their dot products. It gets the products where those are fewer.
    """
    if team.size == 1:
        products, origin = _dot_products(X)
        solution = _solve_on_gram(stored_if_cheaper(products, settings), box, settings, budget)
        return solution and _with_normal(solution, products.left.matrix, origin, team)
    whole_box = DualBox(team.concatenate(box.signs), team.concatenate(box.costs))
    first = team.sum_before(len(box))
    own = slice(first, first + len(box))
    if team.any(sp.issparse(X)) or len(whole_box) >= X.shape[1]:
        needed = 3 * team.sum(bytes_of(X))  # as the points arrive, stacked, and centred
        remedy = "Scale the features or lower C, so that solver='auto' finishes on the ranks' own points."
        require_memory(team, needed * team.is_root, "Decomposition, with all points on one rank,", remedy)
        blocks = team.gather(X)
        solution = team.on_root(lambda: _solve_by_dot_products(stack(blocks), whole_box, settings, budget, Team()))
        return solution and replace(solution, beta=solution.beta[own])
    mean = team.sum(X.sum(axis=0, dtype=np.float64)) / len(whole_box)
    centred = X - mean
    matrix = _dot_products_on_root(centred, team)
    solution = team.on_root(lambda: _solve_on_gram(StoredGram(matrix), whole_box, settings, budget))
    return solution and _with_normal(replace(solution, beta=solution.beta[own]), centred, mean, team)


def _solve_on_gram(gram: Gram, box: DualBox, settings: SvmSettings, budget: float) -> PairSolution | None:
    """Without a budget no other solver waits, so the kernel route may itself hand over to a factor."""
    if budget < np.inf:
        return Decomposition(gram, box, settings, Team()).run_within(budget)
    return solve_kernel(gram, True, box, settings, Team())


def _dot_products_on_root(X: np.ndarray, team: Team) -> np.ndarray:
    """XXᵀ for all ranks' rows. Each rank multiplies its own by every rank's in turn. Empty off the root. Collective."""
    count = team.sum(len(X))
    needed = 8 * (team.max(X.size) + 2 * count * (count if team.is_root else len(X)))
    require_memory(team, needed, f"The matrix of the dot products of {count:,} points", "Use solver='coordinate'.")
    lines = np.hstack([X @ team.broadcast(X if rank == team.rank else X[:0], rank).T for rank in range(team.size)])
    return np.concatenate(team.gather(lines) or [lines[:0]])


def _dot_products(X: Any) -> tuple[ComputedGram, np.ndarray | None]:
    """The linear kernel of the points, and the origin from which it measures them."""
    origin = origin_for(X, may_center=True)
    points = Points.of(X, origin)
    return ComputedGram(Linear(), points, points), origin


def _with_normal(solution: PairSolution, points: Any, origin: np.ndarray | None, team: Team) -> PairSolution:
    """Add w = Σ β_i x_i, and move the offset from `origin` back to zero. Collective."""
    normal = team.sum(points.T @ solution.beta)
    return replace(solution, normal=normal, offset=solution.offset - (0.0 if origin is None else normal @ origin))
