"""Vectors with an entry for each row, for rows that may not be in memory.

A streamed problem stores nothing for each row, so its duals, certificates and violated rows are rules that give their
entries one block at a time. `Problem.by_row` makes such a `RowRule`, and `Problem.part_of` reads it or an array alike.
"""

from dataclasses import replace

import numpy as np

from pmaxf.model.problem import Problem, RowRule
from pmaxf.parallel.memory import require_memory
from pmaxf.parallel.team import Team

ByRow = np.ndarray | RowRule
"""An entry for each of this rank's rows."""


def counted(mask: RowRule) -> RowRule:
    """The same mask with its count, which takes a pass unless every rank knows it. Collective."""
    if mask.problem.team.all(mask.count is not None):
        return mask
    return replace(mask, count=sum(int(np.count_nonzero(mask.on(block))) for block in mask.problem.blocks()))


def collect(rule: RowRule, as_numbers: bool = False) -> np.ndarray:
    """This rank's entries, or the numbers of the rows where a counted mask is true, by a pass. Not collective."""
    length = (rule.count or 0) if as_numbers else rule.problem.local_rows
    remedy = "Write the result to a file, or read it block by block with result.on(block, name)."
    require_memory(Team(), 8 * length, "A value for each streamed row", remedy)
    values, filled = np.empty(length, np.int64 if as_numbers else np.float64), 0
    for block in rule.problem.own_blocks():
        entries = block.first_row + np.flatnonzero(rule.on(block)) if as_numbers else rule.on(block)
        values[filled : filled + len(entries)] = entries
        filled += len(entries)
    return values[:filled]


def scattered(numbers: np.ndarray, values: np.ndarray, block: Problem, into: np.ndarray | None = None) -> np.ndarray:
    """A block's entries of the vector that has `values` at the sorted row `numbers`, and zeros or `into` elsewhere."""
    entries = np.zeros(block.m, values.dtype) if into is None else into
    inside = slice(*np.searchsorted(numbers, [block.first_row, block.first_row + block.m]))
    entries[numbers[inside] - block.first_row] = values[inside]
    return entries
