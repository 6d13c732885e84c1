"""Tables that name a result's rows and groups, as lines of text cells under a heading.

The commands print them and the report shows them. Functions that take the problem are collective.
"""

import heapq
from collections.abc import Iterator, Mapping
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


def group_lines(groups: list[GroupSummary], budgets: Mapping[str, float]) -> Lines:
    """The groups with violated rows come first. There is a column of budgets if any group has one."""
    has_budgets = any(str(group.label) in budgets for group in groups)
    lines = [["group", "rows", "violated", "share", *(["budget"] if has_budgets else []), "worst shortfall"]]
    for group in sorted(groups, key=lambda group: group.violated == 0):
        line = [str(group.label), f"{group.rows:,}", f"{group.violated:,}", percent(group.share)]
        if has_budgets:
            budget = budgets.get(str(group.label))
            line.append("none" if budget is None else percent(budget))
        lines.append([*line, f"{group.worst_shortfall:.6g}"])
    return lines


def relaxation_lines(moves: list[Relaxation]) -> Lines:
    lines = [["", "name", "old limit", "new limit", "change"]]
    for move in moves:
        old, new = (_limit(move.side == "lower", value) for value in (move.old, move.new))
        lines.append([f"{move.kind} {move.number}", move.name, old, new, f"{move.new - move.old:+.6g}"])
    return lines


def worst_row_lines(problem: Problem, result: Result, count: int) -> Lines:
    """The `count` rows with the largest shortfalls. Columns that would be empty are left out."""
    own = [entry for block in problem.blocks() for entry in _worst_rows_of_block(block, result, count)]
    everyones = (entry for entries in problem.team.allgather(own) for entry in entries)
    lines = [line for _, line in heapq.nlargest(count, everyones, key=lambda entry: entry[0])]
    heading = ["", "name", "group", "limit", "value", "shortfall"]
    filled = [column for column in range(len(heading)) if any(line[column] for line in lines)]
    return [[line[column] for column in filled] for line in (heading, *lines)]


def _worst_rows_of_block(block: Problem, result: Result, count: int) -> Iterator[tuple[float, list[str]]]:
    """Each with its shortfall, to sort by."""
    activity = block.rows.dot(result.x)
    shortfalls = shortfall(block, activity)
    violated = np.flatnonzero(result.on(block, "violated"))
    for at in violated[np.argsort(-shortfalls[violated], kind="stable")[:count]].tolist():
        is_below = activity[at] < block.b[at]
        limit = _limit(is_below, block.b[at] if is_below else block.b_upper[at])
        name, group = ("" if labels is None else str(labels[at]) for labels in (block.row_names, block.group))
        line = [f"row {block.first_row + at}", name, group, limit, f"{activity[at]:.10g}", f"{shortfalls[at]:.6g}"]
        yield shortfalls[at], line


def described_conflicts(problem: Problem, result: Result) -> list[Conflict]:
    """Each conflict in a result of `conflict`."""
    columns = {name: problem.team.concatenate(own).tolist() for name, own in violated_table(problem, result).items()}
    records = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    record_of_row = {record["row"]: record for record in records}
    described = []
    for numbers in result.details.get("conflicts", [list(record_of_row)]):
        if numbers:
            rows = [record_of_row[number] for number in numbers]
            bounds = _bounds_in_conflict(problem, rows) if result.status == Status.INFEASIBLE else []
            described.append({"conflict": rows, "bounds": bounds})
    return described


def _bounds_in_conflict(problem: Problem, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The rows' multipliers y prove the conflict together with multipliers z = −Aᵀy of the bounds (Farkas's lemma)."""
    places = np.array([row["row"] for row in rows]) - problem.first_row
    is_own = (places >= 0) & (places < problem.local_rows)
    y = np.array([row["multiplier"] for row in rows])
    z = proofs.farkas_multipliers(problem.subset(places[is_own]), y[is_own])
    return [
        {
            "column": column,
            "name": column_name(problem, column),
            "multiplier": float(z[column]),
            "lower": float(problem.lower[column]),
            "upper": float(problem.upper[column]),
        }
        for column in np.flatnonzero(z).tolist()
    ]


def lines_of_conflict(conflict: Conflict) -> Lines:
    """A positive multiplier belongs to a lower limit, and a negative one to an upper limit."""
    lines = [["", "name", "limit", "multiplier"]]
    for key, kind, low, high in (("conflict", "row", "b", "b_upper"), ("bounds", "column", "lower", "upper")):
        for member in conflict[key]:
            is_lower = member["multiplier"] > 0
            limit = _limit(is_lower, member[low if is_lower else high])
            lines.append([f"{kind} {member[kind]}", member["name"], limit, f"{member['multiplier']:.6g}"])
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
