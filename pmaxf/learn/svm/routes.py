"""Choose the solver for one two-class problem.

How long a dual method takes cannot be told in advance, while the interior-point solver's time can. So the dual
method goes first where it usually wins, and hands over once it has spent what the interior-point solver would.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from pmaxf.errors import InputError
from pmaxf.learn.svm.gram import ComputedGram, Gram, Index, Points, StoredGram, origin_for
from pmaxf.learn.svm.kernel_functions import Linear
from pmaxf.learn.svm.solvers.coordinate import solve_coordinates
from pmaxf.learn.svm.solvers.decomposition import Decomposition
from pmaxf.learn.svm.solvers.explicit_features import interior_cost, solve_interior
from pmaxf.learn.svm.solvers.low_rank import factor, seems_low_rank
from pmaxf.learn.svm.solvers.small import solve_small
from pmaxf.learn.svm.two_class import DualBox, PairSolution, SvmSettings
from pmaxf.parallel.team import Team, even_share
from pmaxf.rows.matrix import stack

SOLVERS = ("auto", "interior", "decomposition", "coordinate")

_FEW_ROWS = 3000
_DISTRIBUTED_COLUMNS, _FACTOR_WORK_PER_ENTRY = 2000, 300
_MOST_ENTRIES = 2**27  # of a factor on one rank, or of the Newton matrix
_MOST_PASSES = 20_000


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
        return [one and _with_normal(one, gram.left.matrix[rows[low:high]], origin) for one, (low, high) in found]


@dataclass(frozen=True)
class KernelRoute:
    """Solves problems on some rows of a kernel matrix that every rank has."""

    gram: Gram
    is_definite: bool
    settings: SvmSettings

    def solve(self, rows: Index, box: DualBox, team: Team) -> PairSolution:
        return _solve_kernel(self.gram.part(rows, rows), self.is_definite, box, self.settings, team)

    def solve_small(self, rows: np.ndarray, box: DualBox, edges: np.ndarray) -> list[PairSolution | None]:
        return solve_small(self.gram, rows, box, edges, self.settings)


Route = LinearRoute | KernelRoute


def _solve_linear(X: Any, box: DualBox, settings: SvmSettings, team: Team) -> PairSolution:
    """Each rank passes its own rows and gets their β. Collective."""
    count, width = team.sum(len(box)), X.shape[1]
    widest = max(count, _DISTRIBUTED_COLUMNS)
    if team.any(sp.issparse(X)):  # only the root factors, so that must not outlast a descent on all rows
        widest = min(_DISTRIBUTED_COLUMNS, int(np.cbrt(_FACTOR_WORK_PER_ENTRY * team.sum(X.size))))
    is_tall = width <= widest
    if settings.solver == "interior" or (settings.solver == "auto" and team.size > 1 and is_tall):
        return _solve_centred(X, box, settings, team)
    if team.size > 1:
        return _solve_on_root(X, box, settings, team)
    return _solve_alone(X, box, settings)


def _solve_kernel(gram: Gram, is_definite: bool, box: DualBox, settings: SvmSettings, team: Team) -> PairSolution:
    """Every rank passes all rows and gets all of β. Collective."""
    count = len(box)
    highest = min(count, _MOST_ENTRIES * team.size // count, int(_MOST_ENTRIES**0.5))
    if settings.solver == "interior":
        if is_definite and (solution := _solve_factored(gram, highest, box, settings, team)) is not None:
            return solution
        raise InputError(
            f"solver='interior' needs a positive semidefinite kernel of rank up to {highest:,}; use solver='auto'."
        )
    decomposition, rank = Decomposition(gram, box, settings, team), 64
    while settings.solver == "auto" and is_definite and rank < 2 * highest:
        tried = min(rank, highest)
        if (solution := decomposition.run(interior_cost(count, tried, tried) + count * tried**2 / 10)) is not None:
            return solution
        if team.broadcast(team.is_root and seems_low_rank(gram, tried)):
            solution = _solve_factored(gram, min(2 * rank, highest), box, settings, team)
            if solution is not None and (solution.converged or settings.iterations < np.inf):
                return solution
            if solution is not None:
                break
        rank *= 2
    solution = decomposition.run()
    assert solution is not None
    return solution


def stored_if_cheaper(gram: Gram, settings: SvmSettings) -> Gram:
    """The whole matrix in memory, if it fits and its entries are too dear to compute twice."""
    if gram.entry_cost > 8 and 8 * gram.shape[0] ** 2 <= settings.cache_bytes:
        return StoredGram(gram.block(slice(None), slice(None)))
    return gram


def _solve_alone(X: Any, box: DualBox, settings: SvmSettings) -> PairSolution:
    count, width = X.shape
    fill = X.size / (count * width)
    if sp.issparse(X) and fill >= 0.5:
        X, fill = X.toarray(), 1.0
    cost = interior_cost(count, width, fill * width) if width**2 <= _MOST_ENTRIES else np.inf
    patience = _MOST_PASSES * (X.size + 20 * count)
    if settings.solver == "coordinate" or (settings.solver == "auto" and fill < (0.03 if count <= _FEW_ROWS else 0.5)):
        rival = min(cost, interior_cost(count, count, count)) if settings.solver == "auto" else np.inf
        solution = solve_coordinates(sp.csr_array(X), box, settings, min(patience, 2 * rival))
        is_too_large = min(count, width) ** 2 > _MOST_ENTRIES and not box.is_hard
        if solution.converged or solution.iterations >= settings.iterations or is_too_large:
            return solution
    is_wide = settings.solver == "decomposition" or width >= count or cost == np.inf
    if is_wide or count <= max(_FEW_ROWS, 4 * width):
        dual = _solve_by_dot_products(X, box, settings, np.inf if is_wide else cost)
        if dual is not None:
            return dual
    solution = _solve_centred(X, box, settings, Team())
    if solution.converged or settings.iterations < np.inf:
        return solution
    return _solve_by_dot_products(X, box, settings, 20 * cost) or solution


def _solve_factored(gram: Gram, rank: int, box: DualBox, settings: SvmSettings, team: Team) -> PairSolution | None:
    if (factored := factor(gram, rank, team)) is None:
        return None
    share = even_share(len(box), team.size, team.rank)
    features, error = factored
    solution = solve_interior(features, DualBox(box.signs[share], box.costs[share]), settings, team)
    solution = replace(solution, beta=team.concatenate(solution.beta), normal=None, kernel_error=error)
    if settings.iterations < np.inf or not solution.beta.any():
        return solution
    # This model is β alone, which an interior point gives less exactly than w. A few dual steps make up for that.
    polish = Decomposition(gram, box, settings, team)
    polish.beta = team.broadcast(_balanced(solution.beta, box))
    polish.g = box.signs - team.concatenate(features @ team.sum(polish.beta[share] @ features))
    polished = polish.run(interior_cost(len(box), features.shape[1], features.shape[1]))
    return (
        solution if polished is None else replace(solution, beta=polished.beta, offset=polished.offset, converged=True)
    )


def _balanced(beta: np.ndarray, box: DualBox) -> np.ndarray:
    """β with a sum of zero. The excess is taken from the rows of its sign, first from those off their bounds."""
    excess = beta.sum()
    rows = np.flatnonzero(beta * excess > 0)
    rows = rows[np.argsort(np.abs(beta[rows]) == box.costs[rows], kind="stable")]
    sizes, balanced = np.abs(beta[rows]), beta.copy()
    balanced[rows] -= np.sign(excess) * np.clip(abs(excess) - (sizes.cumsum() - sizes), 0, sizes)
    return balanced


def _solve_centred(X: Any, box: DualBox, settings: SvmSettings, team: Team) -> PairSolution:
    """Features far from zero are nearly parallel to the offset's column, so such dense ones are centred first."""
    if not team.any(sp.issparse(X)):
        sample = X[:: 1 + len(X) // 1000].astype(np.float64)
        count, total, squares = (team.sum(value) for value in (len(sample), sample.sum(0), (sample**2).sum(0)))
        if np.any(total**2 > 0.99 * count * squares):
            solution = solve_interior(X - total / count, box, settings, team)
            assert solution.normal is not None
            return replace(solution, offset=team.broadcast(solution.offset - solution.normal @ total / count))
    return solve_interior(X, box, settings, team)


def _solve_by_dot_products(X: Any, box: DualBox, settings: SvmSettings, budget: float) -> PairSolution | None:
    products, origin = _dot_products(X)
    gram = stored_if_cheaper(products, settings)
    if budget < np.inf:
        solution = Decomposition(gram, box, settings, Team()).run(budget)
    else:
        solution = _solve_kernel(gram, True, box, settings, Team())
    return solution and _with_normal(solution, products.left.matrix, origin)


def _dot_products(X: Any) -> tuple[ComputedGram, np.ndarray | None]:
    points = Points.of(X, origin := origin_for(X, may_center=True))
    return ComputedGram(Linear(), points, points), origin


def _with_normal(solution: PairSolution, points: Any, origin: np.ndarray | None) -> PairSolution:
    normal = points.T @ solution.beta
    return replace(solution, normal=normal, offset=solution.offset - (0.0 if origin is None else normal @ origin))


def _solve_on_root(X: Any, box: DualBox, settings: SvmSettings, team: Team) -> PairSolution:
    blocks, signs, costs = team.gather(X), team.gather(box.signs), team.gather(box.costs)
    solution = team.on_root(
        lambda: _solve_linear(stack(blocks), DualBox(np.concatenate(signs), np.concatenate(costs)), settings, Team())
    )
    first = team.sum_before(len(box))
    return replace(solution, beta=solution.beta[first : first + len(box)])
