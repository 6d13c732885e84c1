"""A result as the solver commands print it."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

from pmaxf.io import answer_tables as tables
from pmaxf.io.text.terminal import aligned
from pmaxf.model.decisions.budgets import shares_of
from pmaxf.model.decisions.repairs import Relaxation, relaxations
from pmaxf.model.group_summary import GroupSummary, group_summary
from pmaxf.model.problem import Problem
from pmaxf.model.result import Result, Status

_LONGEST_X_SHOWN = 20
_MOST_GROUPS_SHOWN = 20
_BOUND_NAMES = {"repair": "lower bound on their weight", "tolerate": "least excess share"}
_AFTER_INFEASIBLE = {
    "solve": "The violations above show only where the run stopped. `pmaxf conflict` names the rows at fault, and\n"
    "`pmaxf repair` finds the least change.",
    "repair": "The hard rows and bounds conflict, so there is no repair. Make fewer rows hard, or try --bounds.",
    "tolerate": "No point keeps both the budgets and the rows that must hold. Raise a share, or give more groups one.",
}


def describe(problem: Problem, result: Result) -> tuple[dict[str, Any], str]:
    """The JSON fields and the text. Collective."""
    names = ("task", "status", "objective", "n_violated", "lower_bound", "ranks", "seconds", "tolerance")
    fields = {name: getattr(result, name) for name in names}
    fields |= {"rows": problem.m, "columns": problem.n, "iterations": len(result.history)}
    fields |= {"timings": result.timings, "x": result.x}

    if result.task == "conflict":
        conflicts = tables.described_conflicts(problem, result)
        fields |= _conflict_fields(conflicts, result)
        paragraphs = _conflict_paragraphs(conflicts, result)
    elif result.task == "repair" and result.status != Status.INFEASIBLE:
        moves = relaxations(problem, result)
        fields["relaxations"] = [dataclasses.asdict(move) for move in moves]
        paragraphs = _repair_paragraphs(problem, result, moves)
    else:
        paragraphs = [_outcome(problem, result, ("violated", f"{result.n_violated:,} of {problem.m:,} rows"))]

    budgets = shares_of(result)
    groups = group_summary(problem, result)
    fields["groups"] = [dataclasses.asdict(group) | {"budget": budgets.get(str(group.label))} for group in groups]
    paragraphs.append(group_table(fields))
    if result.task == "tolerate":
        fields["over_budget"] = result.details["over_budget"]
        if fields["over_budget"]:
            paragraphs.append(f"Over budget: {', '.join(fields['over_budget'])}")
    if result.status == Status.INFEASIBLE:
        paragraphs.append(_AFTER_INFEASIBLE.get(result.task, ""))
    return fields, "\n\n".join(filter(None, paragraphs))


def group_table(fields: dict[str, Any]) -> str:
    """From the JSON fields, which a job keeps too. Empty if there are no groups, or each row is one."""
    records = fields["groups"]
    budgets = {str(record["label"]): record["budget"] for record in records if record["budget"] is not None}
    if not records or (len(records) == fields["rows"] and not budgets):
        return ""
    names = [part.name for part in dataclasses.fields(GroupSummary)]
    groups = [GroupSummary(*(_from_json(record[name]) for name in names)) for record in records]
    heading, *lines = tables.group_lines(groups, budgets)
    if fields["task"] == "conflict":
        heading, lines = ["group", "rows", "in conflict"], [line[:3] for line in lines]
    text = aligned([heading, *lines[:_MOST_GROUPS_SHOWN]])
    if len(lines) > _MOST_GROUPS_SHOWN:
        text += f"\nand {len(lines) - _MOST_GROUPS_SHOWN:,} more groups, given by --json"
    return text


def _from_json(value: Any) -> Any:
    """JSON holds a number that is not finite as null."""
    return math.nan if value is None else value


def _outcome(problem: Problem, result: Result, count: tuple[str, str]) -> str:
    lines = [("status", result.status), ("objective", f"{result.objective:.10g}"), count]
    if result.lower_bound is not None:
        lines.append((_BOUND_NAMES.get(result.task, "lower bound"), f"{result.lower_bound:.10g}"))
    if problem.n <= _LONGEST_X_SHOWN:
        lines += [(f"  {tables.column_name(problem, j)}", f"{value:.10g}") for j, value in enumerate(result.x)]
    else:
        lines.append(("x", f"{problem.n:,} values, given by -o or --json"))
    return aligned(lines)


def _repair_paragraphs(problem: Problem, result: Result, moves: list[Relaxation]) -> list[str]:
    n_bounds = sum(move.kind == "column" for move in moves)
    relaxed = f"{len(moves) - n_bounds:,} of {problem.m:,} rows"
    if n_bounds:
        relaxed += f", and {n_bounds:,} bound(s)"
    outcome = _outcome(problem, result, ("relaxed", relaxed))
    return [outcome, aligned(tables.relaxation_lines(moves)) if moves else "Every row can hold as it is."]


def _conflict_fields(conflicts: list[tables.Conflict], result: Result) -> dict[str, Any]:
    """With --all there is a list of conflicts. Without it, the one conflict's own fields are at the top."""
    if "conflicts" in result.details:
        return {"conflicts": conflicts}
    return conflicts[0] if conflicts else {"conflict": [], "bounds": []}


def _conflict_paragraphs(conflicts: list[tables.Conflict], result: Result) -> list[str]:
    status = result.status
    if not conflicts:
        return [f"{status}: " + ("all rows can hold" if status == Status.FEASIBLE else "no conflict found")]
    if "conflicts" not in result.details:
        return [_conflict_paragraph(status, conflicts[0])]
    rest = "the other rows can hold" if status == Status.INFEASIBLE else "there may be more"
    opening = f"{status}: {len(conflicts):,} conflict(s) that share no row; {rest}"
    return [opening, *(_conflict_paragraph(f"conflict {number}", one) for number, one in enumerate(conflicts, 1))]


def _conflict_paragraph(title: str, conflict: tables.Conflict) -> str:
    members = f"{len(conflict['conflict']):,} row(s) and {len(conflict['bounds']):,} bound(s)"
    return f"{title}: these {members} cannot hold together\n{aligned(tables.lines_of_conflict(conflict))}"
