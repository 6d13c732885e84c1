"""Choose the solver for one two-class problem on a kernel matrix.

How long decomposition takes cannot be told in advance, while the interior-point solver's time on a factor of a given
rank can. So decomposition goes first. Each time it has spent what a factor of the next rank would cost, a sample is
tested for that rank, and a kernel that has it is factored and handed over (Fine and Scheinberg, 2001).
"""

from dataclasses import dataclass, replace

import numpy as np

from pmaxf.errors import InputError
from pmaxf.learn.svm.gram import Gram, Index, StoredGram
from pmaxf.learn.svm.solvers.decomposition import Decomposition
from pmaxf.learn.svm.solvers.explicit_features import interior_cost, solve_interior
from pmaxf.learn.svm.solvers.low_rank import factor, seems_low_rank
from pmaxf.learn.svm.solvers.small import solve_small
from pmaxf.learn.svm.two_class import DualBox, PairSolution, SvmSettings
from pmaxf.parallel.team import Team, even_share

MOST_ENTRIES = 2**27
"""Of a factor on one rank, or of the interior-point solver's Newton matrix: a gigabyte."""

_FIRST_RANK = 64  # the ranks tried double from here
_FACTOR_NANOSECONDS = 0.1  # for each row and squared rank
_DEAR_ENTRY = 8  # nanoseconds, above which computing a kernel value twice costs more than storing all of them


@dataclass(frozen=True)
class KernelRoute:
    """Solves problems on some rows of a kernel matrix that every rank has."""

    gram: Gram
    is_definite: bool
    settings: SvmSettings

    def solve(self, rows: Index, box: DualBox, team: Team) -> PairSolution:
        return solve_kernel(self.gram.part(rows, rows), self.is_definite, box, self.settings, team)

    def solve_small(self, rows: np.ndarray, box: DualBox, edges: np.ndarray) -> list[PairSolution | None]:
        return solve_small(self.gram, rows, box, edges, self.settings)


def solve_kernel(gram: Gram, is_definite: bool, box: DualBox, settings: SvmSettings, team: Team) -> PairSolution:
    """Every rank passes all rows and gets all of β. Collective."""
    count = len(box)
    highest_rank = min(count, MOST_ENTRIES * team.size // count, int(MOST_ENTRIES**0.5))
    if settings.solver == "interior":
        if is_definite and (solution := _solve_factored(gram, highest_rank, box, settings, team)) is not None:
            return solution
        raise InputError(
            f"solver='interior' needs a positive semidefinite kernel of rank up to {highest_rank:,}; use solver='auto'."
        )
    decomposition = Decomposition(gram, box, settings, team)
    for rank in _doubling_ranks(highest_rank) if settings.solver == "auto" and is_definite else ():
        price = interior_cost(count, rank, rank) + _FACTOR_NANOSECONDS * count * rank**2
        if (solution := decomposition.run_within(price)) is not None:
            return solution
        if not team.on_root(lambda: seems_low_rank(gram, rank)):  # noqa: B023  it is called at once
            continue
        # All the rows can have a higher rank than the sample.
        if (solution := _solve_factored(gram, min(2 * rank, highest_rank), box, settings, team)) is not None:
            return solution if solution.converged or settings.iterations < np.inf else decomposition.run()
    return decomposition.run()


def stored_if_cheaper(gram: Gram, settings: SvmSettings) -> Gram:
    """The whole matrix in memory, if it fits in the cache and its entries are dear."""
    if gram.entry_cost > _DEAR_ENTRY and 8 * gram.shape[0] ** 2 <= settings.cache_bytes:
        return StoredGram(gram.block(slice(None), slice(None)))
    return gram


def _doubling_ranks(highest: int) -> list[int]:
    ranks = [min(_FIRST_RANK, highest)] if 2 * highest > _FIRST_RANK else []
    while ranks and ranks[-1] < highest:
        ranks.append(min(2 * ranks[-1], highest))
    return ranks


def _solve_factored(gram: Gram, rank: int, box: DualBox, settings: SvmSettings, team: Team) -> PairSolution | None:
    """The interior-point solver on a factor's rows, as features. None if there is no factor of this rank."""
    if (factored := factor(gram, rank, team)) is None:
        return None
    features, error = factored
    share = even_share(len(box), team.size, team.rank)
    solution = solve_interior(features, DualBox(box.signs[share], box.costs[share]), settings, team)
    solution = replace(solution, beta=team.concatenate(solution.beta), normal=None, kernel_error=error)
    if settings.iterations < np.inf or not solution.beta.any():
        return solution
    # A kernel model is β alone, which an interior point gives less exactly than w. A few dual steps make up for that.
    polish = Decomposition(gram, box, settings, team)
    polish.beta = team.broadcast(_balanced(solution.beta, box))
    polish.gradient = box.signs - team.concatenate(features @ team.sum(polish.beta[share] @ features))
    polished = polish.run_within(interior_cost(len(box), features.shape[1], features.shape[1]))
    if polished is None:
        return solution
    return replace(solution, beta=polished.beta, offset=polished.offset, converged=True)


def _balanced(beta: np.ndarray, box: DualBox) -> np.ndarray:
    """β with a sum of zero. The excess is taken from the rows of its sign, first from those off their bounds."""
    excess = beta.sum()
    rows = np.flatnonzero(beta * excess > 0)
    rows = rows[np.argsort(np.abs(beta[rows]) == box.costs[rows], kind="stable")]
    sizes = np.abs(beta[rows])
    taken_before = sizes.cumsum() - sizes
    balanced = beta.copy()
    balanced[rows] -= np.sign(excess) * np.clip(abs(excess) - taken_before, 0, sizes)
    return balanced
