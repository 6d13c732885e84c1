"""Leave a local optimum of `tolerate` by the annealing walk of the MaxF search, on problems small enough to copy.

The objective becomes a hard row that asks for a little less than the best value so far. The walk then looks among the
vertices for one that violates little enough weight. Each rank walks on its own copy with its own seed.
"""

import numpy as np

from pmaxf.decisions.stages import Stages
from pmaxf.feasibility.gathering import gathered
from pmaxf.feasibility.simplex.halfspaces import Halfspaces
from pmaxf.feasibility.simplex.vertex import Simplex, pivot_work
from pmaxf.feasibility.work import advance
from pmaxf.model.decisions.budgets import NO_BUDGET
from pmaxf.model.problem import Problem
from pmaxf.rows.matrix import stack

_MOST_WORK = 8e9  # about a second
_PIVOTS_PER_WALK = 100  # for each column
_FEWEST_WALKS = 4
_IDLE_WALKS = 30
_HEATS = (0.35, 0.9)  # at the start of a walk, in typical weights
_EXCHANGE_RATES = (0.05, 0.3, 1.0)  # the share of moves that aim at a violated row
_OVER_EMPHASIS = 1.5  # the factor on the weights of a budget that a walk ends over
_LEAST_GAIN = 1e-5  # of the objective's terms; well above the perturbation of the simplex method


def is_small(problem: Problem) -> bool:
    return not problem.is_streamed and _FEWEST_WALKS * _walk_work(problem) <= _MOST_WORK


def exchange(stages: Stages, until_met: bool = False) -> None:
    """Offer `stages` better points until the walks stop finding them, or `until_met` the budgets are. Collective."""
    problem, budgets, run = stages.problem, stages.budgets, stages.run
    if not is_small(problem) or stages.is_over or (until_met and stages.best.excess == 0):
        return
    team, walk_work = problem.team, _walk_work(problem)
    # Each budget counts alike, however large it is.
    emphasis = 1 / np.where(budgets.allowance > 0, budgets.allowance, 1.0)
    whole, rng = gathered(problem), np.random.default_rng([run.settings.seed, team.rank])
    index, weight = team.concatenate(np.asarray(budgets.index)), whole.weights(1.0)
    simplex, idle = None, 0
    for _ in range(int(_MOST_WORK / walk_work)):
        if idle >= _IDLE_WALKS or stages.is_over or (until_met and stages.best.excess == 0):
            return
        if simplex is None:
            cost = team.concatenate(budgets.weighed(emphasis).weights(1.0))
            simplex = _below_the_best(whole.replace(weight=cost), stages, rng)
            if np.any(simplex.violated & np.isinf(simplex.weight)):  # the hard rows alone allow no better objective
                return
        heat = rng.uniform(*_HEATS)
        advance(simplex.walk(heat, walk_work, rng.choice(_EXCHANGE_RATES)), np.inf)
        rows = simplex.source[simplex.violated]
        rows = rows[rows < whole.m]
        rows = rows[index[rows] != NO_BUDGET]
        is_over_budget = np.bincount(index[rows], weight[rows], len(budgets)) > budgets.allowance
        finder, idle = team.min(team.size if is_over_budget.any() else team.rank), idle + 1
        if finder < team.size:
            before, x = stages.best, team.broadcast(simplex.point() if team.rank == finder else stages.best.x, finder)
            found = stages.offer("exchange", x)
            if not until_met:
                stages.concentrate(found)
            simplex, idle = None, 0 if stages.best.beats(before) else idle
        elif len(budgets) > 1:
            simplex, emphasis = None, emphasis * np.where(is_over_budget, _OVER_EMPHASIS, 1.0)


def _walk_work(problem: Problem) -> float:
    return _PIVOTS_PER_WALK * problem.n * pivot_work(problem.m, problem.n, problem.entries)


def _below_the_best(whole: Problem, stages: Stages, rng: np.random.Generator) -> Simplex:
    """A vertex near the best point, whose objective must be lower once the budgets are met."""
    x, tolerance = stages.best.x, stages.run.settings.tolerance
    if stages.best.excess == 0:
        slope = whole.c + whole.q * x
        level = slope @ x - _LEAST_GAIN * (np.abs(slope) @ np.abs(x) or np.abs(slope).sum())
        rows = {"b": np.r_[whole.b, -np.inf], "b_upper": np.r_[whole.b_upper, level]}
        weight = np.r_[whole.weights(1.0), np.inf]
        whole = Problem(stack([whole.A, slope[None]]), **rows, weight=weight, lower=whole.lower, upper=whole.upper)
    simplex = Simplex(Halfspaces(whole, tolerance), x, rng, tolerance)
    advance(simplex.satisfy_hard_rows(), np.inf)
    return simplex
