"""Chinneck's removal heuristic (1996, 2001): solve the elastic LP, give up the rows that cost it most, and repeat.

It runs on any `ElasticLP`, and its rows are that LP's constraints. Each costs its weight times its `emphasis`. A row
that has been given up counts again once it holds.
"""

import numpy as np

from pmaxf.feasibility.simplex.elastic_lp import ElasticLP
from pmaxf.feasibility.simplex.vertex import Simplex
from pmaxf.feasibility.work import CALL, Working
from pmaxf.rows import sampling

# Without rounding, the objective would fall in every round and none would repeat. These limits end a cycle.
_MOST_ROUNDS = 20
_MOST_ROUNDS_PER_ROW = 2
_LEAST_HARM = 1e-30  # keeps a harm positive in single precision
_FINISHING_BONUS = 2  # on the gain of a removal that ends all violation, since any other needs a further one
_ROW_WORK = 60.0  # of the NumPy operations on one row in a round


def remove(lp: ElasticLP, emphasis: np.ndarray, fraction: float, given_up: np.ndarray | None = None) -> Working[None]:
    """Each round gives up the most harmful row, and a `fraction` of the violated ones after it. Collective."""
    team, full_cost = lp.problem.team, lp.weight * emphasis
    cost = full_cost.copy() if given_up is None else np.where(given_up & (full_cost < np.inf), 0.0, full_cost)
    for _ in _rounds(lp):
        is_harmful = yield from _solve(lp, cost, full_cost)
        n_harmful = team.sum(np.count_nonzero(is_harmful))
        if n_harmful == 0:
            return
        # A row's harm is what it adds to the objective, for each unit of the weight that giving it up would lose.
        harm = np.where(is_harmful, emphasis * lp.shortfalls() + _LEAST_HARM, 0.0)
        count = 1 + int(fraction * n_harmful)
        worst = np.argpartition(-harm, count - 1)[:count] if team.size == 1 else sampling.largest(team, harm, count)
        cost[worst] = 0.0


def remove_by_probing(simplex: Simplex, emphasis: np.ndarray, probes: int) -> Working[None]:
    """Each round tries giving up so many violated and so many binding rows, one at a time, and gives up the best."""
    full_cost = simplex.weight * emphasis
    cost = full_cost.copy()
    for _ in _rounds(simplex):
        is_harmful = yield from _solve(simplex, cost, full_cost)
        if not is_harmful.any():
            return
        violated = np.flatnonzero(is_harmful)
        violated = violated[np.argsort(-(emphasis * simplex.shortfalls())[violated])]
        duals = np.where((cost > 0) & (cost < np.inf), simplex.basic_duals() / simplex.weight, 0.0)
        binding = np.argsort(-duals)[: np.count_nonzero(duals)]
        cost[(yield from _best_to_give_up(simplex, cost, [*violated[:probes], *binding[:probes]]))] = 0.0


def _rounds(lp: ElasticLP) -> range:
    return range(_MOST_ROUNDS + _MOST_ROUNDS_PER_ROW * lp.problem.m)


def _solve(lp: ElasticLP, cost: np.ndarray, full_cost: np.ndarray) -> Working[np.ndarray]:
    """Solve the LP, and restore the `cost` of the rows that hold. Returns a mask of the soft rows that still cost."""
    yield from lp.minimise(cost)
    yield CALL + _ROW_WORK * lp.problem.m
    holds = lp.shortfalls() == 0
    cost[holds] = full_cost[holds]
    return ~holds & (cost > 0) & (cost < np.inf)


def _best_to_give_up(simplex: Simplex, cost: np.ndarray, candidates: list[int]) -> Working[int]:
    """The candidate whose removal lowers the LP's optimum most, for its weight."""
    is_soft = cost < np.inf
    objective = cost[is_soft] @ simplex.shortfalls()[is_soft]
    choice, best_gain = candidates[0], 0.0
    finishing_weight = np.inf  # once a removal ends all violation, only a lighter row can do better
    for row in candidates:
        if simplex.weight[row] >= finishing_weight:
            continue
        trial_cost = cost.copy()
        trial_cost[row] = 0.0
        yield from simplex.minimise(trial_cost)
        remaining = trial_cost[is_soft] @ simplex.shortfalls()[is_soft]
        gain = (objective - remaining) / simplex.weight[row]
        if remaining == 0:
            gain *= _FINISHING_BONUS
            finishing_weight = simplex.weight[row]
        if gain > best_gain:
            choice, best_gain = row, gain
    return choice
