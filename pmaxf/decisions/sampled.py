"""Let `tolerate` go through its early stages on a sample, where the rows are streamed or very many.

Each stage is an LP and a quantile, about seven passes in all. The early ones only steer, so a sample serves them as
well as all the rows do. The stages go on with all rows once their window is nearly as narrow as the sample's error.
"""

import numpy as np

from pmaxf.decisions.stages import Candidate, Stages
from pmaxf.feasibility.search.condensing import condensed_rows
from pmaxf.feasibility.search.effort import time_share
from pmaxf.model.decisions.budgets import NO_BUDGET, Budgets
from pmaxf.model.problem import Problem
from pmaxf.model.result import Status
from pmaxf.rows import sampling

_PILOT_ROWS = 50_000  # from which the number of rows that must hold is estimated
_TIME_SHARE = 1 / 3  # of a time limit
_WINDOW_PER_ERROR = 3.0  # a narrower first window saves a stage or two, and ends a few tenths of a percent worse


def graduate_from_a_sample(stages: Stages, start: Candidate | None) -> bool:
    """Whether the run is finished. If not, the stages must start from the beginning, on all rows. Collective.

    The problem has an objective.
    """
    budgets, run = stages.budgets, stages.run
    if not budgets.total.all() or stages.is_over:  # a group with no weight would be missing from the sample
        return False
    rows_each = condensed_rows(budgets.problem) / len(budgets)
    with run.quietly(), time_share(run, _TIME_SHARE):
        on_sample = Stages(Budgets(_stratified_sample(budgets, rows_each, run.settings.seed), budgets.share), run)
        on_sample.meet_budgets(None if start is None else on_sample.offer("start", start.x))
        if on_sample.best.excess == 0:
            on_sample.concentrate(on_sample.best, rounds=1)
            on_sample.graduate()
    has_failed = on_sample.best.excess > 0 or (on_sample.proof and on_sample.proof.status != Status.OPTIMAL)
    if has_failed and not stages.is_over:
        return False
    stages.prices = on_sample.prices
    point = stages.offer("sample", on_sample.best.x)
    # Fitting n variables to a sample in which k rows are violated misplaces about √(n/k) of the budget.
    violated_in_sample = rows_each * budgets.allowance / budgets.total
    error = np.sqrt(budgets.problem.n / np.maximum(violated_in_sample, 1.0))
    stages.graduate(point, budgets.allowance * np.minimum(_WINDOW_PER_ERROR * error, 1.0))
    return stages.best.excess == 0 or stages.is_over


def _stratified_sample(budgets: Budgets, rows_each: float, seed: int) -> Problem:
    """About so many rows of each budget, by their weights, and as many of those that must hold. It takes a pass.

    Each weighs as much as the rows that it stands for.
    """
    problem = budgets.problem
    pilot = problem.sample(_PILOT_ROWS)[0]
    must_hold = (budgets.index_of(pilot) == NO_BUDGET) & (pilot.weights(1.0) > 0)
    holding_rows = problem.team.sum(int(must_hold.sum())) * problem.m / max(pilot.m, 1)
    holding_chance = rows_each / max(holding_rows, rows_each)
    chance_per_weight = np.append(rows_each / budgets.total, 0.0)
    chances = [np.empty(0)]

    def choose(block: Problem) -> np.ndarray:
        index, weight = block.part_of(budgets.index), block.weights(1.0)
        scores = np.where(index == NO_BUDGET, holding_chance * (weight > 0), chance_per_weight[index] * weight)
        positions, chance = sampling.draw(block.first_row, scores.astype(np.float32), 1.0, seed)
        chances.append(chance)
        return positions

    sample = problem.copy_rows(choose, labels=["group"])[0]
    return sample.replace(weight=sample.weights(1.0) / np.concatenate(chances))
