"""Tables that name a result's rows and groups, as lines of text cells under a heading.

The commands print them and the report shows them. Functions that take the problem are collective.
"""

import heapq
from collections.abc import Mapping
from typing import Any

import numpy as np

from pmaxf.io.export import violated_table
from pmaxf.model.checks import proofs
from pmaxf.model.checks.violation import shortfall
from pmaxf.model.decisions.repairs import Relaxation
from pmaxf.model.group_summary import GroupSummary
from pmaxf.model.problem import Problem
from pmaxf.model.result import Result, Status

Lines = list[list[str]]
Conflict = dict[str, list[dict[str, Any]]]
"""Its rows under "conflict" and its bounds under "bounds", each with a name, limits and a multiplier."""


def group_lines(groups: list[GroupSummary], shares: Mapping[str, float]) -> Lines:
    """The groups with violated rows come first. `shares` are the budgets, if there are any."""
    has_budgets = any(str(group.label) in shares for group in groups)
    lines = [["group", "rows", "violated", "share", *["budget"] * has_budgets, "worst shortfall"]]
    for group in sorted(groups, key=lambda group: group.violated == 0):
        budget = shares.get(str(group.label))
        counts = [str(group.label), f"{group.rows:,}", f"{group.violated:,}", percent(group.share)]
        limit = ["none" if budget is None else percent(budget)] * has_budgets
        lines.append([*counts, *limit, f"{group.worst_shortfall:.6g}"])
    return lines


def relaxation_lines(moves: list[Relaxation]) -> Lines:
    lines = [["", "name", "old limit", "new limit", "change"]]
    for move in moves:
        old, new = (_limit(move.side == "lower", value) for value in (move.old, move.new))
        lines.append([f"{move.kind} {move.number}", move.name, old, new, f"{move.new - move.old:+.6g}"])
    return lines


def worst_row_lines(problem: Problem, result: Result, count: int) -> Lines:
    worst: list[tuple[float, list[str]]] = []
    for block in problem.blocks():
        activity, violated = block.rows.dot(result.x), np.flatnonzero(result.on(block, "violated"))
        missing = shortfall(block, activity)
        for at in violated[np.argsort(-missing[violated], kind="stable")[:count]].tolist():
            is_below = activity[at] < block.b[at]
            labels = ["" if labels is None else str(labels[at]) for labels in (block.row_names, block.group)]
            figures = _limit(is_below, block.b[at] if is_below else block.b_upper[at]), f"{activity[at]:.10g}"
            worst.append((missing[at], [f"row {block.first_row + at}", *labels, *figures, f"{missing[at]:.6g}"]))
    everyone = (entry for own in problem.team.allgather(worst) for entry in own)
    lines = [line for _, line in heapq.nlargest(count, everyone, key=lambda entry: entry[0])]
    heading = ["", "name", "group", "limit", "value", "shortfall"]
    filled = [column for column in range(len(heading)) if any(line[column] for line in lines)]
    return [[line[column] for column in filled] for line in (heading, *lines)]


def described_conflicts(problem: Problem, result: Result) -> list[Conflict]:
    """Each conflict in a result of `conflict`."""
    whole = {name: problem.team.concatenate(part).tolist() for name, part in violated_table(problem, result).items()}
    rows = {values[0]: dict(zip(whole, values, strict=True)) for values in zip(*whole.values(), strict=True)}
    described = []
    for numbers in filter(None, result.details.get("conflicts", [list(rows)])):
        own = np.array(numbers) - problem.first_row
        is_own = (own >= 0) & (own < problem.local_rows)
        y = np.array([rows[number]["multiplier"] for number in numbers])[is_own]
        z = proofs.farkas_residual(problem.subset(own[is_own]), y)[0] * (result.status == Status.INFEASIBLE)
        bounds = [
            {"column": j, "name": column_name(problem, j), "multiplier": float(z[j])}
            | {"lower": float(problem.lower[j]), "upper": float(problem.upper[j])}
            for j in np.flatnonzero(z).tolist()
        ]
        described.append({"conflict": [rows[number] for number in numbers], "bounds": bounds})
    return described


def lines_of_conflict(conflict: Conflict) -> Lines:
    lines = [["", "name", "limit", "multiplier"]]
    for key, kind, low, high in (("conflict", "row", "b", "b_upper"), ("bounds", "column", "lower", "upper")):
        for part in conflict[key]:
            limit = _limit(part["multiplier"] > 0, part[low if part["multiplier"] > 0 else high])
            lines.append([f"{kind} {part[kind]}", part["name"], limit, f"{part['multiplier']:.6g}"])
    return lines


def conflict_lines(problem: Problem, result: Result) -> Lines:
    """All conflicts in one table, numbered from 1."""
    tables = [lines_of_conflict(conflict)[1:] for conflict in described_conflicts(problem, result)]
    numbered = ([str(number), *line] for number, table in enumerate(tables, 1) for line in table)
    return [["conflict", "", "name", "limit", "multiplier"], *numbered]


def column_name(problem: Problem, column: int) -> str:
    return f"x{column}" if problem.column_names is None else str(problem.column_names[column])


def percent(share: float) -> str:
    return f"{100 * share:.4g}%"


def _limit(is_lower: bool, value: float) -> str:
    return f"{'>=' if is_lower else '<='} {value:.10g}"
