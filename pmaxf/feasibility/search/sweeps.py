"""Annealing one coordinate at a time, over its whole range.

A sweep costs one sort of each column and needs no n × n matrix. It suits sparse systems, and those whose
coefficients differ so much in size that one term decides each row.
"""

import itertools

import numpy as np

from pmaxf.feasibility.search.halfspaces import Halfspaces
from pmaxf.feasibility.search.incumbent import Incumbent
from pmaxf.feasibility.search.work import Work
from pmaxf.parallel.compiled import kernel


def sweeping(best: Incumbent, rng: np.random.Generator) -> Work:
    """Anneal the best point again and again, each time for a little longer."""
    system = Halfspaces(best.problem)
    for attempt in itertools.count():
        point, others = system.scaled(best.x), best.x
        hottest = 0.5 * 20 ** rng.random()
        for heat in np.geomspace(hottest, 0.15, int(20 * (1 + attempt) ** 0.7)):
            yield _sweep_all(system, point, heat, rng)
        best.offer(system.unscaled(point, others))


def _sweep_all(system: Halfspaces, point: np.ndarray, heat: float, rng: np.random.Generator) -> float:
    """Redraw every coordinate of the scaled `point`, in place, with Boltzmann weight. Returns the work."""
    columns = system.transposed
    starts, rows = columns.indptr.astype(np.int64), columns.indices.astype(np.uint32)
    slack, order, draws = system.G @ point - system.h, rng.permutation(system.n), rng.random((system.n, 2))
    _sweep(starts, rows, columns.data, system.weight, slack, point, order, draws, heat)
    return 5e5 + 150.0 * columns.nnz + 3000.0 * system.n


@kernel
def _sweep(
    starts: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    weight: np.ndarray,
    slack: np.ndarray,
    x: np.ndarray,
    order: np.ndarray,
    draws: np.ndarray,
    heat: float,
) -> None:
    crossings, changes, levels = np.empty(len(slack)), np.empty(len(slack)), np.empty(len(slack) + 1)
    for j in order:
        low, high, count = -np.inf, np.inf, 0
        for k in range(starts[j], starts[j + 1]):
            if weight[rows[k]] == np.inf and values[k] > 0.0:
                low = max(low, -slack[rows[k]] / values[k])
            elif weight[rows[k]] == np.inf and values[k] < 0.0:
                high = min(high, -slack[rows[k]] / values[k])
        for k in range(starts[j], starts[j + 1]):
            crossings[count], changes[count] = -slack[rows[k]] / values[k], -np.sign(values[k]) * weight[rows[k]]
            count += low < crossings[count] < high
        if count == 0:
            continue
        # The violated weight is constant between crossings: draw one such interval, then a point in it.
        ranked = np.argsort(crossings[:count])
        levels[0] = lowest = total = 0.0
        for k in range(count):
            levels[k + 1] = levels[k] + changes[ranked[k]]
            lowest = min(lowest, levels[k + 1])
        left = max(low, crossings[ranked[0]] - abs(crossings[ranked[0]]) - abs(x[j]))
        for k in range(count + 1):
            right = crossings[ranked[k]] if k < count else min(high, left + abs(left) + abs(x[j]))
            if levels[k] < lowest + 30.0 * heat and right - left > 1e-9 * abs(x[j] + left):
                total += np.exp((lowest - levels[k]) / heat)
            levels[k], left = total, right
        if total == 0.0:
            continue
        k = 0
        while levels[k] <= draws[j, 0] * total:
            k += 1
        first, last = crossings[ranked[0]], crossings[ranked[count - 1]]
        left = crossings[ranked[k - 1]] if k > 0 else max(low, first - abs(first) - abs(x[j]))
        right = crossings[ranked[k]] if k < count else min(high, last + abs(last) + abs(x[j]))
        step = left + (0.05 + 0.9 * draws[j, 1]) * (right - left)
        x[j] += step
        for k in range(starts[j], starts[j + 1]):
            slack[rows[k]] += step * values[k]
