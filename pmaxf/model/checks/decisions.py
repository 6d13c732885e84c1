"""Restate a result of `tolerate` or `repair` as the answer to an ordinary LP, which `verify` then checks as any other.

What the LP cannot express, the budgets and the count of relaxed rows, is checked here. So is each member of a list of
conflicts. All is collective.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from pmaxf.model.checks import optimality, proofs
from pmaxf.model.decisions.budgets import NO_BUDGET, Budgets, checked_share
from pmaxf.model.decisions.repairs import only_relaxing, with_bounds_as_rows, with_hard_groups
from pmaxf.model.problem import Problem
from pmaxf.model.result import Result, Status
from pmaxf.model.units import natural_units

_SUM_ROUNDING = 1e-9  # the share by which sums of the same weights, in another order, may differ


class Restated(NamedTuple):
    problem: Problem
    result: Result
    figures: list[tuple[str, float, float]]
    """Further checks: a name, a value, and the limit that it must not exceed."""


def restate(problem: Problem, result: Result, allowed: float) -> Restated:
    """The results of other calls come back as they are. `allowed` is the relative error that `verify` accepts."""
    if result.task == "conflict" and "conflicts" in result.details:
        problem = problem.in_memory("Verifying a list of conflicts")
        return Restated(problem, result, _check_each_conflict(problem, result, allowed))
    if result.task == "repair":
        return _restate_repair(problem.in_memory("Verifying a repair"), result, allowed)
    return _restate_tolerate(problem, result) if result.task == "tolerate" else Restated(problem, result, [])


def bound_figures(result: Result, weight: float, name: str) -> list[tuple[str, float, float]]:
    """Compare a violated weight with the result's own lower bound, which is taken on trust."""
    bound, rounding = result.lower_bound or 0.0, _SUM_ROUNDING * weight
    figures = [(f"lower bound above the {name}", bound - weight, rounding)]
    if result.status == Status.OPTIMAL:
        figures.append((f"{name} above its lower bound", weight - bound, rounding))
    return figures


def _check_each_conflict(problem: Problem, result: Result, allowed: float) -> list[tuple[str, float, float]]:
    """The union's certificate is checked as any other. Each part must be one too, and the other rows must hold."""
    if result.status != Status.INFEASIBLE or result.certificate is None:
        return []
    strict, each = problem.without_objective(np.inf).replace(weight=np.inf), result.details["conflicts"]
    units, unproved = natural_units(strict), 0
    for numbers in each:
        rows = np.intersect1d(result.violated, numbers) - problem.first_row
        part_units = dataclasses.replace(units, row=units.row[rows])
        proof = proofs.farkas_proof(strict.subset(rows), part_units, result.certificate[rows])
        unproved += not proof.holds(allowed)
    rest = strict.replace(weight=np.where(result.certificate == 0, np.inf, 0.0))
    return [
        ("conflicts without a certificate", unproved, 0.0),
        ("rows in two conflicts, or in none", abs(sum(map(len, each)) - result.n_violated), 0.0),
        ("violation of the other rows", optimality.tally(rest, units, result.x).primal_error, allowed),
    ]


def _restate_tolerate(problem: Problem, result: Result) -> Restated:
    """The LP in which the rows that the result gives up have no weight, and all others must hold."""
    budgets = Budgets(problem, checked_share(result.details.get("share")))
    status, figures = result.status, []
    evidence = {Status.INFEASIBLE: "certificate", Status.OPTIMAL: "y"}.get(status, "")
    if status == Status.OPTIMAL and not (problem.c.any() or problem.q.any()):
        status, evidence = Status.FEASIBLE, ""  # every feasible point is optimal

    def given_up(block: Problem) -> np.ndarray:
        rows = result.on(block, "violated") & (status != Status.INFEASIBLE)
        if status == Status.UNBOUNDED and result.certificate is not None:
            rows = rows | proofs.ray_residual(block.replace(weight=np.inf), np.asarray(result.certificate))[1]
        return (rows & (block.part_of(budgets.index) != NO_BUDGET)) | (block.weights(1.0) == 0)

    spent, leaning = np.zeros(len(budgets) + 1), 0
    for block in problem.blocks():
        spent += budgets.spent(block, given_up(block))
        if evidence and result.by_row(evidence) is not None:
            leaning += int(np.count_nonzero(result.on(block, evidence)[budgets.is_affordable(block)]))
    excess, leaning = budgets.excess(problem.team.sum(spent)), problem.team.sum(leaning)
    if status.is_answer:
        figures.append(("shares violated beyond the budgets", excess, 0.0))
    elif status == Status.OVER_BUDGET:
        figures.append(("budgets met, though said not to be", float(excess == 0), 0.0))
        status = Status.FEASIBLE
    # A proof that leans on rows that could be given up needs MaxF's lower bound beside it.
    if evidence and not (status == Status.INFEASIBLE and (result.lower_bound or 0.0) > 0):
        figures.append(("rows in the proof that a budget could give up", leaning, 0.0))
    lp = problem.map_blocks(lambda block: block.replace(weight=np.where(given_up(block), 0.0, np.inf)))
    return Restated(lp, result.restated(task="solve", status=status), figures)


def _restate_repair(problem: Problem, result: Result, allowed: float) -> Restated:
    """The elastic LP in which only the relaxed rows may give way."""
    x, team = result.x, problem.team
    stated = with_hard_groups(problem, result.details.get("hard", ())).without_objective(1.0)
    (block,) = problem.blocks()
    is_relaxed = result.on(block, "violated")
    y, certificate = (
        result.on(block, name) if result.by_row(name) is not None else None for name in ("y", "certificate")
    )
    z = result.z
    if result.details.get("bounds"):
        stated = with_bounds_as_rows(stated)
        added = stated.local_rows - problem.local_rows
        is_relaxed = np.r_[is_relaxed, ((x < problem.lower) | (x > problem.upper))[:added]]
        certificate = None if certificate is None else np.r_[certificate, np.zeros(added)]
        y, z = (None, None) if y is None or z is None else (np.r_[y, z[:added]], np.zeros(problem.n))
    numbers = stated.first_row + np.flatnonzero(is_relaxed)
    listing = {"violated": numbers, "n_violated": team.sum(len(numbers)), "y": y, "z": z, "certificate": certificate}
    listed = team.sum(int(is_relaxed[: problem.local_rows].sum()))
    figures: list[tuple[str, float, float]] = [("miscount of relaxed rows", abs(listed - result.n_violated), 0.0)]
    if result.status == Status.INFEASIBLE:
        return Restated(stated, result.restated(task="elastic", **listing), figures)

    costs = np.r_[problem.offset, x * (problem.c + problem.q * x / 2)]
    figures.append(("error in the cost", abs(result.objective - costs.sum()), allowed * np.abs(costs).sum()))
    figures += bound_figures(result, team.sum(float(stated.weights(1.0)[is_relaxed].sum())), "relaxed weight")
    lp = only_relaxing(stated, is_relaxed)
    total = optimality.objective_at(lp, x, lp.rows.dot(x))
    status = Status.OPTIMAL if result.status.is_answer else result.status  # any answer claims the least relaxation
    return Restated(lp, result.restated(task="elastic", status=status, objective=total, **listing), figures)
