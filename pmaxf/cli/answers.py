"""A result as the solver commands print it."""

from __future__ import annotations

import dataclasses
from typing import Any

from pmaxf.io import answer_tables as tables
from pmaxf.io.text.terminal import aligned
from pmaxf.model.decisions.budgets import shares_of
from pmaxf.model.decisions.repairs import relaxations
from pmaxf.model.group_summary import group_summary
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
        paragraphs = _conflicts(problem, result, fields)
    elif result.task == "repair" and result.status != Status.INFEASIBLE:
        paragraphs = _repair(problem, result, fields)
    else:
        paragraphs = [_outcome(problem, result, ("violated", f"{result.n_violated:,} of {problem.m:,} rows"))]
    paragraphs += _groups(problem, result, fields)
    if result.task == "tolerate":
        fields["over_budget"] = over = result.details["over_budget"]
        paragraphs += [f"Over budget: {', '.join(over)}"] * bool(over)
    if result.status == Status.INFEASIBLE and result.task in _AFTER_INFEASIBLE:
        paragraphs.append(_AFTER_INFEASIBLE[result.task])
    return fields, "\n\n".join(paragraphs)


def _outcome(problem: Problem, result: Result, count: tuple[str, str]) -> str:
    lines = [("status", result.status), ("objective", f"{result.objective:.10g}"), count]
    if result.lower_bound is not None:
        lines.append((_BOUND_NAMES.get(result.task, "lower bound"), f"{result.lower_bound:.10g}"))
    if problem.n <= _LONGEST_X_SHOWN:
        lines += [(f"  {tables.column_name(problem, j)}", f"{value:.10g}") for j, value in enumerate(result.x)]
    else:
        lines.append(("x", f"{problem.n:,} values, given by -o or --json"))
    return aligned(lines)


def _repair(problem: Problem, result: Result, fields: dict[str, Any]) -> list[str]:
    """Adds the moved limits to `fields`, and returns the outcome and their table."""
    moves = relaxations(problem, result)
    fields["relaxations"] = [dataclasses.asdict(move) for move in moves]
    bounds = sum(move.kind == "column" for move in moves)
    relaxed = f"{len(moves) - bounds:,} of {problem.m:,} rows" + f", and {bounds:,} bound(s)" * (bounds > 0)
    outcome = _outcome(problem, result, ("relaxed", relaxed))
    return [outcome, aligned(tables.relaxation_lines(moves)) if moves else "Every row can hold as it is."]


def _groups(problem: Problem, result: Result, fields: dict[str, Any]) -> list[str]:
    """Adds the groups to `fields`, and returns their table unless it would only list the rows again."""
    groups, shares = group_summary(problem, result), shares_of(result)
    fields["groups"] = [dataclasses.asdict(group) | {"budget": shares.get(str(group.label))} for group in groups]
    if not groups or (len(groups) == problem.m and not isinstance(result.details.get("share"), dict)):
        return []
    lines = tables.group_lines(groups, shares)[: 1 + _MOST_GROUPS_SHOWN]
    if result.task == "conflict":
        lines = [["group", "rows", "in conflict"], *(line[:3] for line in lines[1:])]
    hidden = len(groups) - _MOST_GROUPS_SHOWN
    return [aligned(lines) + f"\nand {hidden:,} more groups, given by --json" * (hidden > 0)]


def _conflicts(problem: Problem, result: Result, fields: dict[str, Any]) -> list[str]:
    """Adds the conflicts to `fields`, and returns a paragraph for each."""
    conflicts, status = tables.described_conflicts(problem, result), result.status
    is_list = "conflicts" in result.details
    fields |= {"conflicts": conflicts} if is_list else (conflicts or [{"conflict": [], "bounds": []}])[0]
    if not conflicts:
        return [f"{status}: " + ("all rows can hold" if status == Status.FEASIBLE else "no conflict found")]
    paragraphs = []
    if is_list:
        rest = "the other rows can hold" if status == Status.INFEASIBLE else "there may be more"
        paragraphs.append(f"{status}: {len(conflicts):,} conflict(s) that share no row; {rest}")
    for number, conflict in enumerate(conflicts, 1):
        count = f"{len(conflict['conflict']):,} row(s) and {len(conflict['bounds']):,} bound(s)"
        heading = f"{f'conflict {number}' if is_list else status}: these {count} cannot hold together"
        paragraphs.append(f"{heading}\n{aligned(tables.lines_of_conflict(conflict))}")
    return paragraphs
