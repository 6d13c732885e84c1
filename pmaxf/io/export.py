"""Put an answer to use: its violated rows as a table, and the rest as a problem."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pmaxf.errors import InputError
from pmaxf.io.hdf5.spread import arriving_at_root
from pmaxf.io.paths import PathLike
from pmaxf.io.text.spreadsheet import write_csv
from pmaxf.model.problem import ROW_LABELS, Problem
from pmaxf.model.result import Result

_BLOCK_ROWS = 2**16  # that are turned into Python values at once


def write_violated(path: PathLike, problem: Problem, result: Result) -> None:
    """Write a CSV line for each row of `result.violated`, whole or not at all. Collective."""
    _check_match(problem, result)
    heading = _table(problem.template, result, np.empty(0, np.int64))
    tables = (_table(block, result, np.flatnonzero(result.on(block, "violated"))) for block in problem.own_blocks())
    with arriving_at_root(problem.team, (list(table.values()) for table in tables)) as arriving:
        if problem.team.is_root:
            write_csv(path, heading, _lines(arriving))


def violated_table(problem: Problem, result: Result) -> dict[str, np.ndarray]:
    """Columns that describe this rank's violated rows, or its rows of a conflict. Collective."""
    _check_match(problem, result)
    tables = [_table(block, result, np.flatnonzero(result.on(block, "violated"))) for block in problem.blocks()]
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def feasible_subsystem(problem: Problem, result: Result) -> Problem:
    """The rows that `result.x` satisfies, without weights and without a copy of A. Collective."""
    if result.task == "conflict":
        raise InputError("A conflict does not say which rows can hold together; use the result of maxf.")
    _check_match(problem, result)
    return problem.where(lambda block: ~result.on(block, "violated"), without=("weight",))


def conflicting_subsystem(problem: Problem, result: Result) -> Problem:
    """The rows of `result.violated`, without weights. Rows with no names are named by their numbers. Collective."""
    _check_match(problem, result)
    part, numbers = problem.copy_rows(lambda block: result.on(block, "violated"), ROW_LABELS)
    part.weight = None
    part.given -= {"weight"}
    if part.row_names is None:
        part.row_names = np.strings.add("row", numbers.astype(np.dtypes.StringDType()))
    return part


def _table(block: Problem, result: Result, positions: np.ndarray) -> dict[str, np.ndarray]:
    names = np.broadcast_to("", len(positions)) if block.row_names is None else block.row_names[positions]
    table = {"row": block.first_row + positions, "name": names}
    b, b_upper = block.b[positions], block.b_upper[positions]
    if result.task == "conflict":
        table["multiplier"] = result.on(block, "certificate")[positions] if len(positions) else np.empty(0)
    else:
        activity = block.rows.view(positions).dot(result.x)
        table |= {"shortfall": np.maximum(b - activity, activity - b_upper), "activity": activity}
    table |= {"b": b, "b_upper": b_upper}
    return table if block.weight is None else table | {"weight": block.weight[positions]}


def _check_match(problem: Problem, result: Result) -> None:
    """Raise unless the result answers this problem, and is either whole or split among the ranks as it is."""
    if result.n_violated < 0:
        raise InputError("The run was interrupted before it could count the violated rows; resume it first.")
    listed, count = result.by_row("violated"), result.local_violated
    with problem.team.together():
        if len(result.x) != problem.n or (isinstance(listed, np.ndarray) and listed.max(initial=-1) >= problem.m):
            raise InputError("The result is larger or smaller than the problem; give the problem that it answers.")
    if isinstance(listed, np.ndarray):
        count = int(np.sum((problem.first_row <= listed) & (listed < problem.first_row + problem.local_rows)))
    if problem.team.sum(count) != result.n_violated:
        raise InputError("The result's rows are not split as the problem's are; pass result.gather().")


def _lines(tables: Iterator[list[np.ndarray]]) -> Iterator[tuple[Any, ...]]:
    for columns in tables:
        for start in range(0, len(columns[0]), _BLOCK_ROWS):
            yield from zip(*(column[start : start + _BLOCK_ROWS].tolist() for column in columns), strict=True)
