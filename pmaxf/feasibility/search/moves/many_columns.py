"""The moves for a system with too many columns to pivot on, or too many entries to copy to every rank.

Removal runs on the interior-point method. A patch frees a few hundred neighbouring columns and pivots on those alone,
which is a large-neighbourhood search.
"""

from itertools import count

import numpy as np

from pmaxf.feasibility.conflicts.packing import Packing
from pmaxf.feasibility.gathering import best_of_ranks, gathered
from pmaxf.feasibility.search.incumbent import Incumbent
from pmaxf.feasibility.search.moves.bands import band_size
from pmaxf.feasibility.search.moves.removal import remove
from pmaxf.feasibility.search.moves.vertices import VertexSearch
from pmaxf.feasibility.simplex.elastic_lp import InteriorLP
from pmaxf.feasibility.work import (
    SECOND,
    SLICE,
    Stage,
    Work,
    Working,
    in_step,
    limited,
    log_uniform,
    newton_work,
    repeated,
)
from pmaxf.model.checks.violation import violated_weight
from pmaxf.rows import sampling

_FRACTION = 0.5  # of the violated rows that a round of removal gives up, and that a later attempt takes back
_FIRST_NOISE, _NOISE = 0.05, 0.5  # lognormal, on the rows' costs
_MOST_PROBED, _PROBES = 6, 2  # violated rows; each costs several LPs
_NEW_BEGINNING = 0.8  # packing starts again once the best weight has fallen to this part
_PAUSE_PASSES = 100  # the work for which packing pauses before it looks for a better point again
_PATCH_COLUMNS, _PATCH_SEEDS = (100, 600), 4  # the range of a patch's size, and the violated rows that it grows from
_FIRST_PATCH_COLUMNS, _MOST_GROWTHS = 20, 12
# Columns are ranked by their entries in the patch's rows, to this power, times a random factor from the second to 1.
_LINK_POWER, _LEAST_FACTOR = 0.3, 0.3
_PATCH_REMOVAL_WORK, _PATCH_POLISHING_WORK = 1e10, 2e8
_SPARSE_FILL = 0.3  # in denser rows every column neighbours every other, so there are no patches
_REMOVING_SHARE, _PATCHING_SHARE, _BOUNDING_SHARE = 4.0, 3.0, 2.0
_LEAST_FAIR_WORK = 2 * SECOND
_REMOVAL_ITERATIONS = 150  # about what one removal takes


class InteriorSearch:
    """Every stage is collective. LPs are left out if a removal would not fit in `most_work`."""

    def __init__(self, best: Incumbent, rng: np.random.Generator, most_work: float) -> None:
        self.best, self.rng, self.problem = best, rng, best.problem
        removal_work = _REMOVAL_ITERATIONS * newton_work(best.problem)
        self._is_affordable, self.fair_work = removal_work < most_work, max(2 * removal_work, _LEAST_FAIR_WORK)

    def opening(self, origin: np.ndarray) -> Work:
        return self.best.offer_nearly(origin, 0.0)

    def stages(self, origin: np.ndarray) -> list[Stage]:
        stages = [(self.removing(), _REMOVING_SHARE)] if self._is_affordable else []
        if self.problem.entries < _SPARSE_FILL * self.problem.m * self.problem.n:
            stages.append((repeated(lambda _: self._search_patch()), _PATCHING_SHARE))
        return stages

    def removing(self) -> Work:
        """Remove from all violated rows, then again and again from a random part of them."""
        best, rng, rows = self.best, self.rng, len(self.problem.rows)
        for attempt in count():
            lp, given_up = self._lp(best.x), best.violated & (rng.random(rows) < (_FRACTION if attempt > 1 else 0.0))
            is_few = self.problem.team.size == 1 and np.sum(best.violated & ~given_up) <= _MOST_PROBED
            emphasis = np.exp((_NOISE if attempt else _FIRST_NOISE) * rng.standard_normal(rows))
            for work in remove(lp, emphasis, given_up, _FRACTION, probes=_PROBES if attempt and is_few else 0):
                # Where LPs are slow, the search may end before removal does.
                yield work + (sum(self._submit(lp)) if work > SLICE else 0.0)
            yield from self._submit(lp)

    def bounding(self) -> Stage:
        """Pack conflicts, and again only once there is a better point, since each conflict costs an LP."""

        def pack() -> Work:
            while self._is_affordable and self.problem.team.size == 1:
                weight = self.best.weight
                yield from self.bound()
                while self.best.weight >= weight:
                    yield -_PAUSE_PASSES * self.best.offer_work

        return pack(), _BOUNDING_SHARE

    def bound(self) -> Work:
        """Pack conflicts, if all rows are on one rank."""
        best, weight = self.best, self.best.weight
        if self.problem.team.size == 1:
            packing = Packing(self._lp(best.x), best.units, best.tolerance)
            for work in packing.grow(self.rng):
                best.bound = max(best.bound, packing.bound)
                yield work
                if best.weight < _NEW_BEGINNING * weight:
                    return

    def _search_patch(self) -> Work:
        """Every rank searches a copy of the patch from its own seed."""
        best, problem, team = self.best, self.problem, self.problem.team
        free, rows = yield from self._patch(team.broadcast(int(log_uniform(self.rng, _PATCH_COLUMNS))))
        fixed = problem.replace(
            lower=np.where(free, problem.lower, best.x), upper=np.where(free, problem.upper, best.x)
        )
        local = Incumbent(gathered(fixed.subset(rows)), best.run, best.x)
        patch = VertexSearch(local, self.rng)
        yield patch.system.work
        if patch.can_move:
            yield from in_step(team, limited(patch.restart(0), _PATCH_REMOVAL_WORK))
            yield from in_step(team, limited(patch.polishing(), _PATCH_POLISHING_WORK))
        # Another stage may have moved the incumbent meanwhile.
        best.offer(np.where(free, best_of_ranks(team, local.weight, local.x), best.x))
        yield 3 * best.offer_work

    def _patch(self, size: int) -> Working[tuple[np.ndarray, np.ndarray]]:
        """Masks of up to `size` columns that spread from a few violated rows, and of the rows that have them."""
        problem, team, units = self.problem, self.problem.team, self.best.units
        rng = np.random.default_rng(seed := team.broadcast(int(self.rng.integers(2**62))))
        counts, free = problem.weights(1.0) > 0, np.zeros(problem.n, bool)
        rows = np.zeros(len(counts), bool)
        rows[sampling.sample(team, problem.first_row, self.best.violated & counts, _PATCH_SEEDS, seed)[0]] = True
        for _ in range(_MOST_GROWTHS):
            links = problem.rows.combine(rows / units.row, absolute=True) * units.column
            links = np.where(free | (problem.lower == problem.upper), 0.0, links**_LINK_POWER)
            # The columns most involved in the patch come first, and it at most triples.
            wanted = min(size - free.sum(), _FIRST_PATCH_COLUMNS + 2 * free.sum(), np.count_nonzero(links))
            wider = free.copy()
            wider[np.argsort(-links * rng.uniform(_LEAST_FACTOR, 1.0, problem.n))[:wanted]] = True
            touched = counts & (problem.rows.pattern_dot(wider) > 0)
            yield 3 * self.best.offer_work
            if wanted == 0 or team.sum(int(touched.sum())) > 2 * band_size(size):
                break
            free, rows = wider, touched
        return free, rows

    def _lp(self, x: np.ndarray) -> InteriorLP:
        return InteriorLP(self.problem, self.best.units, self.best.run, x)

    def _submit(self, lp: InteriorLP) -> Work:
        yield from self.best.offer_nearly(lp.point(), violated_weight(self.problem, lp.shortfalls() > 0))
