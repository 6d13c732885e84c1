"""Which moves suit a system, their shares of the work, and how much work it deserves."""

from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np

from pmaxf.feasibility.search.bands import BandSearch, band_size
from pmaxf.feasibility.search.halfspaces import Halfspaces
from pmaxf.feasibility.search.incumbent import Incumbent
from pmaxf.feasibility.search.interior import InteriorSearch
from pmaxf.feasibility.search.simplex import MOST_COLUMNS, pivot_work
from pmaxf.feasibility.search.smoothing import smooth
from pmaxf.feasibility.search.sweeps import sweeping
from pmaxf.feasibility.search.vertices import VertexSearch
from pmaxf.feasibility.search.work import Work, Working, interleave, newton_work, pass_work
from pmaxf.model.problem import Problem

_MOST_WORK = 8e10  # about ten seconds
_MOST_COPIED_ENTRIES = 1e6
_SPARSE_FILL = 0.3


class Plan(NamedTuple):
    stage: Work
    least_work: float
    most_work: float


def is_small(problem: Problem) -> bool:
    """Whether each rank does better with its own copy of all rows than with a share of them. Collective."""
    return problem.rows.entries + 10 * problem.m <= _MOST_COPIED_ENTRIES or problem.m <= band_size(problem.n) // 2


def plan(best: Incumbent, rng: np.random.Generator, own_rng: np.random.Generator) -> Plan:
    """`rng` draws the same on all of the problem's ranks, and `own_rng` does not. Collective."""
    problem, entries = best.problem, best.problem.rows.entries
    m, n = problem.m, int(np.sum((problem.lower < problem.upper) & (problem.rows.column_norms > 0)))
    is_alone, most = problem.team.size == 1 and is_small(problem), max(_MOST_WORK, 250 * pass_work(problem))
    opening: Work = iter(())
    stages: list[tuple[Work, float]] = []
    if n > MOST_COLUMNS:
        interior, least = InteriorSearch(best, rng, own_rng), 400 * newton_work(problem)
        is_affordable = least < 3 * most or best.run.settings.time_limit is not None
        stages += [(interior.removing(), 4.0)] if is_affordable else []
        stages += [(interior.bounding(), 1.0)] if is_affordable and is_alone else []
        stages += [(interior.patching(), 3.0)] if entries < _SPARSE_FILL * m * n else []
        if m > 2 * n or not is_affordable:
            opening = _smoothed(best, best.x, 0.3, rng, interior.settle if is_affordable else None)
            stages.append((_smoothing(best, rng, own_rng, None, None), 1.0))
    elif is_alone and (m <= 2 * band_size(n) or pivot_work(m, n, entries) < 4e5):
        vertices = VertexSearch(best, own_rng)
        least = min(60 * m * n, 1e5) * pivot_work(m + n, n, entries)
        if vertices.can_move:
            stages += [(vertices.restarting(), 3.0), (vertices.walking(), 3.0), (vertices.rebuilding(), 3.0)]
            stages += [(vertices.probing(), 1.5), (vertices.bounding(), 1.0)]
        if vertices.can_move and m > 2 * n and entries > 30_000:
            stages.append((_smoothing(best, rng, own_rng, vertices.settle, None), 1.0))
    else:
        bands = BandSearch(best, rng, own_rng)
        least, opening = 1e5 * bands.step_work, _smoothed(best, best.x, 0.3, rng, bands.settle)
        stages += [(bands.restarting(), 2.0), (bands.polishing(), 3.0), (bands.bounding(), 0.3)]
        stages.append((_smoothing(best, rng, own_rng, bands.settle, bands.fresh_start), 2.0))
    is_sparse = entries < _SPARSE_FILL * m * n or problem.rows.influence.max(initial=0) > 1e3 * n / max(m, 1)
    if is_alone and is_sparse and m > n and entries > 2000 and np.mean(problem.b == problem.b_upper) < 0.1:
        stages.append((sweeping(best, Halfspaces(problem), own_rng), 2.0))

    def stage() -> Work:
        yield from opening
        yield from interleave(stages, lambda: best.weight) if stages else ()

    return Plan(stage(), max(min(least, most / 3), 150 * pass_work(problem)), most)


def _smoothing(
    best: Incumbent,
    rng: np.random.Generator,
    own_rng: np.random.Generator,
    settle: Callable[[np.ndarray], Work] | None,
    fresh_start: Callable[[int], Working[np.ndarray]] | None,
) -> Work:
    """Smooth again and again: from a fresh start, or from the best point with shaken weights."""
    for attempt in count(1):
        if fresh_start and attempt % 2:
            yield from _smoothed(best, (yield from fresh_start((attempt + 1) // 2)), 0.15, rng, settle)
        else:
            shake = np.exp(0.5 * rng.random() * own_rng.standard_normal(len(best.violated)))
            yield from _smoothed(best, best.x, 0.3 * 30 ** -rng.random(), rng, settle, shake)


def _smoothed(
    best: Incumbent,
    x: np.ndarray,
    width: float,
    rng: np.random.Generator,
    settle: Callable[[np.ndarray], Work] | None,
    shake: np.ndarray | float = 1.0,
) -> Work:
    problem, least, idle = best.problem, np.inf, 0
    yield 3 * pass_work(problem)
    for number, (x, activity, work) in enumerate(smooth(problem, x, problem.weights(1.0) * shake, width, rng)):  # noqa: B020
        weight, _ = best.offer(x, activity)
        least, idle = min(least, weight), 0 if weight < least else idle + 1
        yield work
        if idle >= 3 and number >= 9:
            break
    if settle:
        yield from settle(x)
