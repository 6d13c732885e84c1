"""Violation budgets: which rows `tolerate` may violate, and how much of their weight. `verify` reads them too."""

import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pmaxf.errors import InputError
from pmaxf.model.decisions.groups import check_labels, factorize
from pmaxf.model.problem import Problem
from pmaxf.model.result import Result

Share = float | dict[str, float]

ALL_ROWS = "all rows"
"""The label of the one budget that a plain number sets."""
NO_BUDGET = -1
_ROUNDING = 1e-12  # 29% of 100 rows is 28.999999999999996, and must allow 29


def checked_share(share: Any) -> Share:
    """A number, or numbers by label as text. A pandas Series counts as a mapping."""
    if not (isinstance(share, Mapping) or hasattr(share, "items")):
        return _fraction("share", share)
    return {str(label): _fraction(f"The share of group {label!r}", value) for label, value in share.items()}


def _fraction(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{name} is {value!r}; give a number from 0 to 1, such as 0.05 for 5%.")
    return float(value)


class Budgets:
    """One budget for each share. Rows without a weight weigh 1, and hard rows are in no budget. Collective to build.

    Arrays have an entry for each budget, and are the same on all ranks.
    """

    def __init__(self, problem: Problem, share: Share) -> None:
        self.problem, self.share = problem, share
        self.labels = list(share) if isinstance(share, dict) else [ALL_ROWS]
        self.index = problem.by_row(self.index_of)
        """The position of each row's budget, or NO_BUDGET."""
        self.total, self.lightest = np.zeros(len(self)), np.full(len(self), np.inf)
        present: dict[str, None] = {}
        for block in problem.blocks():
            index, weight = block.part_of(self.index), block.weights(1.0)
            inside = index != NO_BUDGET
            self.total += np.bincount(index[inside], weight[inside], len(self))
            np.minimum.at(self.lightest, index[inside], weight[inside])
            if isinstance(share, dict) and block.group is not None:
                present |= dict.fromkeys(map(str, factorize(block.group)[0]))
        self.total, self.lightest = problem.team.sum(self.total), problem.team.min(self.lightest)
        if isinstance(share, dict):
            check_labels(self.labels, [label for own in problem.team.allgather(present) for label in own])
        shares = np.array(list(share.values()) if isinstance(share, dict) else [share])
        self.allowance = shares * self.total * (1 + _ROUNDING)
        """The weight that may be violated."""

    def __len__(self) -> int:
        return len(self.labels)

    def spent(self, block: Problem, violated: np.ndarray) -> np.ndarray:
        """The violated weight of one block in each budget, and last that of its rows that must hold."""
        index = block.part_of(self.index)[violated] % (len(self) + 1)
        return np.bincount(index, block.weights(1.0)[violated], len(self) + 1)

    def excess(self, spent: np.ndarray) -> float:
        """The sum of the shares by which budgets are exceeded; infinite if a row that must hold is violated."""
        over = np.maximum(spent[:-1] - self.allowance, 0.0)
        return np.inf if spent[-1] else float(np.sum(over[over > 0] / self.total[over > 0]))

    def is_affordable(self, block: Problem) -> np.ndarray:
        """A mask of the rows that could be violated without exceeding their budget."""
        return block.weights(1.0) <= np.append(self.allowance, 0.0)[block.part_of(self.index)]

    def weighed(self, factor: np.ndarray, is_exempt: Callable[[Problem], np.ndarray] | None = None) -> Problem:
        """The problem with each budget's weights times its `factor`, exempt rows ignored and all other rows hard."""
        factors = np.append(factor, np.inf)

        def change(block: Problem) -> Problem:
            weight, scale = block.weights(1.0), factors[block.part_of(self.index)]
            is_free = weight == 0 if is_exempt is None else (weight == 0) | is_exempt(block)
            return block.replace(
                weight=np.where(is_free, 0.0, weight * np.where(self.is_affordable(block), scale, np.inf))
            )

        return self.problem.map_blocks(change)

    def index_of(self, block: Problem) -> np.ndarray:
        """`index` for any rows in memory that have the weights and groups of this problem."""
        index = np.zeros(block.local_rows, np.intp)
        if isinstance(self.share, dict):
            position = {label: at for at, label in enumerate(self.labels)}
            labels, codes = ([None], index) if block.group is None else factorize(block.group)
            index = np.array([position.get(str(label), NO_BUDGET) for label in labels], np.intp)[codes]
        weight = block.weights(1.0)
        return np.where((weight > 0) & (weight < np.inf), index, NO_BUDGET)


def shares_of(result: Result) -> dict[str, float]:
    """The budgets of a result of `tolerate`, by label; none for any other result."""
    share = result.details.get("share", {})
    return share if isinstance(share, dict) else {ALL_ROWS: share}
