"""How each group of rows fares at a result's point."""

from dataclasses import dataclass

import numpy as np

from pmaxf.errors import InputError
from pmaxf.model.checks.violation import shortfall
from pmaxf.model.decisions.groups import factorize
from pmaxf.model.problem import Problem
from pmaxf.model.result import Result


@dataclass(frozen=True)
class GroupSummary:
    """One group's rows at a result's point."""

    label: str | int
    rows: int
    violated: int
    share: float
    """The violated part of the group's finite weight, which is what a budget of `tolerate` limits."""
    worst_shortfall: float
    """How far the worst violated row lies outside its limits; zero if none does."""


def group_summary(problem: Problem, result: Result) -> list[GroupSummary]:
    """Each group's rows, violated rows and worst shortfall; an empty list if there are no groups. Collective.

    For a result of `conflict`, the violated rows are those of the conflict.
    """
    if len(result.x) != problem.n:
        raise InputError("The result is larger or smaller than the problem; give the problem that it answers.")
    if problem.team.all(problem.template.group is None):  # spares streamed rows a pass
        return []
    totals: dict[str | int, np.ndarray] = {}
    for block in problem.blocks():
        if block.group is not None:
            _merge(totals, _tally(block, result))
    merged: dict[str | int, np.ndarray] = {}
    for part in problem.team.allgather(totals):
        _merge(merged, part)
    labels = sorted(merged) if all(isinstance(label, int) for label in merged) else list(merged)
    return [_summary(label, *merged[label].tolist()) for label in labels]


def _summary(label: str | int, rows: float, violated: float, weight: float, lost: float, worst: float) -> GroupSummary:
    return GroupSummary(label, int(rows), int(violated), lost / weight if weight else 0.0, worst)


def _tally(block: Problem, result: Result) -> dict[str | int, np.ndarray]:
    """By label: rows, violated rows, finite weight, violated finite weight, and last the worst shortfall."""
    assert block.group is not None
    labels, codes = factorize(block.group)
    violated, weight = np.flatnonzero(result.on(block, "violated")), block.weights(1.0)
    weight = np.where(weight < np.inf, weight, 0.0)
    worst = np.zeros(len(labels))
    if result.task != "conflict":
        np.maximum.at(worst, codes[violated], shortfall(block, block.rows.dot(result.x))[violated])
    terms = (codes, None), (codes[violated], None), (codes, weight), (codes[violated], weight[violated])
    sums = [np.bincount(rows, values, len(labels)) for rows, values in terms]
    return dict(zip(labels, np.column_stack([*sums, worst]), strict=True))


def _merge(totals: dict[str | int, np.ndarray], more: dict[str | int, np.ndarray]) -> None:
    for label, figures in more.items():
        if (known := totals.setdefault(label, figures)) is not figures:
            known[:-1] += figures[:-1]
            known[-1] = max(known[-1], figures[-1])
