"""`InteriorMoves`: the moves for a system with too many columns to pivot on, or too many entries to copy to every rank.

Removal and the packing of conflicts run on the interior-point method. A *patch* frees a few hundred neighbouring
columns of a sparse system and makes the moves of `vertices` on those alone, which is a large-neighbourhood search.
"""

import numpy as np

from pmaxf.feasibility.conflicts.packing import Packing
from pmaxf.feasibility.gathering import best_of_ranks, gathered
from pmaxf.feasibility.search.incumbent import Incumbent
from pmaxf.feasibility.search.moves.bands import band_size
from pmaxf.feasibility.search.moves.draws import log_uniform, new_seed
from pmaxf.feasibility.search.moves.removal import remove
from pmaxf.feasibility.search.moves.vertices import VertexMoves
from pmaxf.feasibility.simplex.elastic_lp import InteriorLP
from pmaxf.feasibility.work import SECOND, SLICE, Shared, Work, Working, in_step, iteration_work, limited, repeated
from pmaxf.rows import sampling

# Removal. Noise is the spread of the lognormal factors on the rows' costs.
_FRACTION = 0.5  # of the violated rows that a round gives up; large, as each round solves an LP from the start
_FIRST_NOISE = 0.05  # enough to break ties
_LATER_NOISE = 0.5
_REMOVAL_ITERATIONS = 150  # about what one removal takes

# Patches.
_MOST_FILL = 0.3  # in denser rows every column neighbours every other, so there are none
_PATCH_COLUMNS = (100, 600)  # each patch draws its size from this range
_MOST_BANDS = 2  # of rows in a patch
_SEED_ROWS = 4  # the violated rows that it grows from
# A step of growth adds up to this many columns, plus this many for each that the patch has.
_GROWTH = 20
_GROWTH_PER_COLUMN = 2
_MOST_GROWTHS = 12
# Columns are ranked by their entries in the patch's rows, to this power, times a random factor from this range.
_LINK_POWER = 0.3
_LINK_FACTORS = (0.3, 1.0)
_MOST_PATCH_REMOVAL = 1.25 * SECOND
_PATCH_REBUILDING = 0.025 * SECOND
_PATCH_PASSES = 3  # what a step of growth costs, and so does copying the patch

_REMOVING_SHARE = 4.0
_PATCHING_SHARE = 3.0
_PACKING_SHARE = 2.0
# The work that these moves ask for: that of so many removals, or this much if that is more.
_WANTED_REMOVALS = 2
_LEAST_WANTED = 2 * SECOND


class InteriorMoves:
    """Every method is collective. LPs are left out if a removal would not fit in `most_work`."""

    def __init__(self, best: Incumbent, rng: np.random.Generator, most_work: float) -> None:
        self._best, self._rng, self._problem = best, rng, best.problem
        removal_work = _REMOVAL_ITERATIONS * iteration_work(best.problem)
        self._can_afford_lps = removal_work < most_work
        self.wanted_work = max(_WANTED_REMOVALS * removal_work, _LEAST_WANTED)

    def opening(self, origin: np.ndarray) -> Work:
        return iter(())

    def shares(self, origin: np.ndarray) -> list[Shared]:
        problem, shares = self._problem, []
        if self._can_afford_lps:
            shares += [Shared(repeated(self._remove), _REMOVING_SHARE), Shared(self.bound(), _PACKING_SHARE)]
        if problem.entries < _MOST_FILL * problem.m * problem.n:
            shares.append(Shared(repeated(lambda _: self._search_patch()), _PATCHING_SHARE))
        return shares

    def bound(self) -> Work:
        """Pack conflicts, if all rows are on one rank."""
        best = self._best
        if self._can_afford_lps and self._problem.team.size == 1:
            packing = Packing(self._lp(), best.units, best.tolerance)
            for work in packing.grow(self._rng):
                best.bound = max(best.bound, packing.bound)
                yield work

    def _remove(self, attempt: int) -> Work:
        lp = self._lp()
        emphasis = self._rng.lognormal(0.0, _LATER_NOISE if attempt else _FIRST_NOISE, len(self._problem.rows))
        for work in remove(lp, emphasis, _FRACTION):
            # Where LPs are slow, the search may end before removal does, so each one's point is offered.
            yield work + (sum(self._offer(lp)) if work > SLICE else 0.0)
        yield from self._offer(lp)

    def _search_patch(self) -> Work:
        """Every rank searches a copy of the patch from its own seed."""
        best, problem, team = self._best, self._problem, self._problem.team
        is_free, rows = yield from self._grow_patch(team.broadcast(int(log_uniform(self._rng, _PATCH_COLUMNS))))
        others_fixed = problem.replace(
            lower=np.where(is_free, problem.lower, best.x), upper=np.where(is_free, problem.upper, best.x)
        )
        local = Incumbent(gathered(others_fixed.subset(rows)), best.run, best.x)
        patch = VertexMoves(local, self._rng)
        yield patch.system.building_work
        if patch.can_move:
            yield from in_step(team, limited(patch.restart(0), _MOST_PATCH_REMOVAL))
            yield from in_step(team, limited(patch.rebuilding(), _PATCH_REBUILDING))
        # Only the patch's columns are taken, since another move may have changed the best point meanwhile.
        best.offer(np.where(is_free, best_of_ranks(team, local.weight, local.x), best.x))
        yield _PATCH_PASSES * best.pass_work

    def _grow_patch(self, size: int) -> Working[tuple[np.ndarray, np.ndarray]]:
        """Masks of up to `size` columns that spread from a few violated rows, and of the rows that have them."""
        problem, team, units = self._problem, self._problem.team, self._best.units
        seed = team.broadcast(new_seed(self._rng))
        shared_rng = np.random.default_rng(seed)
        has_weight = problem.weights(1.0) > 0
        is_free = np.zeros(problem.n, bool)
        rows = np.zeros(len(has_weight), bool)
        rows[sampling.sample(team, problem.first_row, self._best.violated & has_weight, _SEED_ROWS, seed)[0]] = True
        for _ in range(_MOST_GROWTHS):
            links = problem.rows.combine(rows / units.row, absolute=True) * units.column
            links[is_free | (problem.lower == problem.upper)] = 0.0
            ranking = np.argsort(-(links**_LINK_POWER) * shared_rng.uniform(*_LINK_FACTORS, problem.n))
            n_added = min(size - is_free.sum(), _GROWTH + _GROWTH_PER_COLUMN * is_free.sum(), np.count_nonzero(links))
            wider = is_free.copy()
            wider[ranking[:n_added]] = True
            wider_rows = has_weight & (problem.rows.pattern_dot(wider) > 0)
            yield _PATCH_PASSES * self._best.pass_work
            if n_added == 0 or team.sum(int(wider_rows.sum())) > _MOST_BANDS * band_size(size):
                break
            is_free, rows = wider, wider_rows
        return is_free, rows

    def _lp(self) -> InteriorLP:
        return InteriorLP(self._problem, self._best.units, self._best.run, self._best.x)

    def _offer(self, lp: InteriorLP) -> Work:
        return self._best.offer_solution(lp.point())
