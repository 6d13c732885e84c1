"""What a result of `repair` changes in its problem, and the restatements that `repair` and `verify` share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from pmaxf.errors import InputError
from pmaxf.model.decisions.groups import check_labels, factorize
from pmaxf.model.problem import Problem
from pmaxf.model.result import Result, Status

_DIGITS = 8
_ROUNDING_IN_DIGITS = 1e-4  # of the last digit: a change this near to a number of six digits is taken to be exact


@dataclass(frozen=True)
class Relaxation:
    """One limit that a repair moves."""

    kind: str
    """"row", or "column" for a bound."""
    number: int
    name: str
    side: str
    """"lower" or "upper"."""
    old: float
    new: float


def relaxations(problem: Problem, result: Result) -> list[Relaxation]:
    """Every limit that a result of `repair` moves, the rows first, on every rank. Collective."""
    fixed = _with_moved_limits(problem, result, keep_equalities=False)
    rows = _moves("row", problem.row_names, problem.first_row, (problem.b, problem.b_upper), (fixed.b, fixed.b_upper))
    bounds = _moves("column", problem.column_names, 0, (problem.lower, problem.upper), (fixed.lower, fixed.upper))
    return [move for own in problem.team.allgather(rows) for move in own] + bounds


def repaired(problem: Problem, result: Result, keep_equalities: bool = False) -> Problem:
    """The problem with the violated limits moved out to the point of a `repair`. It shares A. Collective.

    An equality becomes a range or, with `keep_equalities`, moves as a whole. There are no weights, since `solve` would
    take them for the prices of violating rows; so a row of weight 0, which was ignored, loses its limits.
    """
    fixed = _with_moved_limits(problem, result, keep_equalities)
    if problem.weight is not None:
        is_ignored = problem.weight == 0
        fixed = fixed.replace(
            b=np.where(is_ignored, -np.inf, fixed.b), b_upper=np.where(is_ignored, np.inf, fixed.b_upper)
        )
        fixed.weight, fixed.given = None, fixed.given - {"weight"}
    return fixed


def _with_moved_limits(problem: Problem, result: Result, keep_equalities: bool) -> Problem:
    if result.task != "repair" or len(result.x) != problem.n:
        raise InputError(f"This result of {result.task} is no repair of this problem; use the result of repair.")
    if result.status == Status.INFEASIBLE:
        raise InputError("The hard rows and bounds conflict, so there is no repair; give those rows finite weights.")
    x, activity = result.x, problem.rows.dot(result.x)
    (block,) = problem.blocks()
    is_relaxed = result.on(block, "violated") & (problem.weights(1.0) > 0)
    is_moved = is_relaxed & (problem.b == problem.b_upper) & keep_equalities
    limits = {
        "b": np.where(is_moved, activity, _eased(problem.b, activity, is_relaxed & (activity < problem.b))),
        "b_upper": np.where(
            is_moved, activity, _eased(problem.b_upper, activity, is_relaxed & (activity > problem.b_upper))
        ),
        "lower": _eased(problem.lower, x, x < problem.lower),
        "upper": _eased(problem.upper, x, x > problem.upper),
    }
    return problem.replace(**{name: values for name, values in limits.items() if name in problem.given})


def with_hard_groups(problem: Problem, hard: Sequence[str]) -> Problem:
    """The problem with explicit weights, infinite in the groups with these labels. Collective."""
    if not hard:
        return problem.with_weights(1.0)
    labels, codes = factorize(np.empty(0) if problem.group is None else problem.group)
    check_labels(hard, [str(label) for own in problem.team.allgather(labels) for label in own])
    is_hard, weight = np.array([str(label) in hard for label in labels], bool)[codes], problem.weights(1.0)
    return problem.replace(weight=np.where(is_hard & (weight > 0), np.inf, weight))


def with_bounds_as_rows(problem: Problem) -> Problem:
    """A copy with free variables, in which the last rank has one more row, of weight 1, for each column. Collective."""
    count = problem.n if problem.team.rank == problem.team.size - 1 else 0
    identity = sp.eye_array(count, problem.n, format="csr")
    bounds = {"b": problem.lower[:count], "b_upper": problem.upper[:count], "weight": np.ones(count)}
    own = {"A": problem.A, "b": problem.b, "b_upper": problem.b_upper, "weight": problem.weights(1.0)}
    stacked = problem.with_row_data([own, {"A": identity if problem.is_sparse else identity.toarray(), **bounds}])
    return stacked.replace(lower=-np.inf, upper=np.inf)


def only_relaxing(problem: Problem, may_give: np.ndarray) -> Problem:
    """The elastic LP in which the rows under the mask keep their weights and the others must hold."""
    weight = problem.weights(1.0)
    return problem.without_objective(1.0).replace(weight=np.where(may_give | (weight == 0), weight, np.inf))


def _eased(limits: np.ndarray, values: np.ndarray, is_passed: np.ndarray) -> np.ndarray:
    """The limits, with those that the values pass moved out to them.

    The least relaxation leaves no interior, so rounding can make another solver call the problem infeasible. A change
    that is not a round number, as it often is for round data, is therefore rounded up in its eighth digit.
    """
    eased, change = np.array(limits), values[is_passed] - limits[is_passed]
    digit = np.copysign(10 ** (np.floor(np.log10(np.abs(change))) - _DIGITS + 1), change)
    is_round = np.abs(change / digit - np.round(change / digit, -2)) < _ROUNDING_IN_DIGITS
    eased[is_passed] += digit * np.where(is_round, np.round(change / digit), np.ceil(change / digit) + 1)
    return eased


def _moves(
    kind: str, names: np.ndarray | None, first: int, old: tuple[np.ndarray, ...], new: tuple[np.ndarray, ...]
) -> list[Relaxation]:
    moves = []
    for at in np.flatnonzero((old[0] != new[0]) | (old[1] != new[1])).tolist():
        side, name = int(old[1][at] != new[1][at]), "" if names is None else str(names[at])
        limits = float(old[side][at]), float(new[side][at])
        moves.append(Relaxation(kind, first + at, name, ("lower", "upper")[side], *limits))
    return moves
