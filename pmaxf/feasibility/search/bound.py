"""Lower bounds on the violated weight, from rows that cannot hold alone and from conflicts that share no weight."""

from collections.abc import Iterator

import numpy as np

from pmaxf.feasibility.search.elastic_lp import ElasticLP
from pmaxf.feasibility.search.work import pass_work
from pmaxf.model import optimality
from pmaxf.model.problem import Problem
from pmaxf.model.units import Units


def hopeless_rows(problem: Problem, tolerance: float) -> np.ndarray:
    """A mask of rows that no x within the bounds satisfies. Rows in an unbounded column are left out of it."""
    rows, is_open = problem.rows, np.isinf(problem.lower) | np.isinf(problem.upper)
    if is_open.all():
        return (rows.influence == 0) & ((problem.b > 0) | (problem.b_upper < 0))
    low, high = np.where(is_open, 0.0, problem.lower), np.where(is_open, 0.0, problem.upper)
    middle, radius = rows.dot((low + high) / 2), rows.dot((high - low) / 2, absolute=True)
    doubt = max(10 * tolerance, 1e-8) * rows.dot(np.maximum(-low, high), absolute=True)
    beyond = (middle + radius + doubt < problem.b) | (middle - radius - doubt > problem.b_upper)
    return beyond & (rows.pattern_dot(is_open) == 0) if is_open.any() else beyond


def pack_conflicts(
    lp: ElasticLP, units: Units, tolerance: float, rng: np.random.Generator
) -> Iterator[tuple[float, float]]:
    """Yield a growing bound, and the work done. All rows are on one rank, and `lp` starts within the hard ones.

    Each violated limit in turn is brought as near as the satisfied ones allow. If it still fails, they conflict with
    it, and one of them must be violated: the least weight among them is added to the bound and taken from each.
    """
    problem, bound = lp.problem, 0.0
    strict = problem.replace(weight=np.inf)
    left = np.concatenate([problem.weights(1.0), np.full(problem.n, np.inf)])
    shortfalls = lp.shortfalls()
    waiting = (shortfalls > 0) & (lp.weight < np.inf)
    targets = np.flatnonzero(waiting)
    for target in targets[np.argsort(shortfalls[targets] ** rng.uniform(-1, 1) * rng.random(len(targets)))]:
        while left[lp.source[target]] > 0:
            cost = np.where(waiting | (left[lp.source] == 0), 0.0, np.inf)
            cost[target] = 1.0
            for work in lp.minimise(cost):
                yield bound, work
            if lp.shortfalls()[target] == 0:
                waiting[target] = False
                break
            y = lp.refutation(target)
            rows = np.flatnonzero(y)
            if not optimality.farkas_proof(strict, units, y).holds(tolerance) or not 0 < left[rows].min() < np.inf:
                break
            bound += left[rows].min()
            left[rows] -= left[rows].min()
            yield bound, 3 * pass_work(problem)
