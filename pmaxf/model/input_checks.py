"""What a new `Problem` must satisfy. Each check raises an `InputError` that names the place and the remedy."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np

from pmaxf.errors import InputError
from pmaxf.model.arrays import for_kernel, refuse

if TYPE_CHECKING:
    from pmaxf.model.problem import Problem


def check_ranks_agree(problem: Problem, column_vectors: Iterable[str], has_weight: bool) -> None:
    """All ranks must pass the same column data, and weights on all or on none. Collective."""
    team = problem.team
    if team.size == 1:
        return
    digests = {name: hashlib.sha256(getattr(problem, name) + 0.0).digest() for name in column_vectors}  # −0 becomes 0
    mine = {"the number of columns": problem.n, **digests, "offset": problem.offset, "maximize": problem.maximize}
    roots = team.broadcast(mine)
    with team.together():
        for name in mine:
            if mine[name] != roots[name]:
                raise InputError(f"Ranks 0 and {team.rank} disagree on {name}; pass the same on every rank.")
        if "weight" in problem.given and len(problem.rows) and not has_weight:
            raise InputError(f"Rank {team.rank} has no weight, but other ranks do; pass it on every rank.")


def check_vectors(problem: Problem) -> None:
    """This rank's limits and weights, the bounds and the objective."""
    row, column = problem.row_label, problem.column_label
    _check_limits("b", problem.b, "b_upper", problem.b_upper, row)
    _check_limits("lower", problem.lower, "upper", problem.upper, column)
    weight = problem.weights(np.inf)
    if not for_kernel(weight).min(initial=0.0) >= 0:
        refuse(np.isnan(weight), row, "weight is NaN at {}; give a number.")
        refuse(weight < 0, row, "weight is negative at {}; use 0 to ignore a row and inf to enforce it.")
    for name, costs in (("c", problem.c), ("q", problem.q)):
        refuse(np.isnan(costs), column, f"{name} is NaN at {{}}; give a number.")
        refuse(np.isinf(costs), column, f"{name} is infinite at {{}}; give a finite cost.")
    if problem.maximize:
        refuse(problem.q > 0, column, "q is positive at {}; maximising needs q ≤ 0 to be convex.")
    else:
        refuse(problem.q < 0, column, "q is negative at {}; minimising needs q ≥ 0 to be convex.")
    if not np.isfinite(problem.offset):
        raise InputError(f"offset is {problem.offset}; give a finite number.")


def check_matrix(problem: Problem) -> None:
    """A must be finite. Its column norms show that, and the solver needs them anyway. Collective."""
    is_finite = np.isfinite(problem.column_norms)
    if is_finite.all():
        return
    column = int(is_finite.argmin())
    place = problem.column_label(column)
    with problem.team.together():
        values = problem.A[:, [column]]
        values = (values.toarray() if problem.is_sparse else values).ravel()
        if len(wrong := np.flatnonzero(~np.isfinite(values))):
            value = "NaN" if np.isnan(values[wrong[0]]) else "infinite"
            raise InputError(f"A is {value} at {problem.row_label(wrong[0])}, {place}; fill it in or drop the row.")
    raise InputError(f"The entries of A in {place} overflow when added; scale that column down.")


def _check_limits(low: str, lows: np.ndarray, high: str, highs: np.ndarray, label: Callable[[int], str]) -> None:
    """Each pair of limits, named `low` and `high`, must have a number between them."""
    # The extremes settle the usual case without making a mask. A NaN fails every comparison.
    greatest_low = for_kernel(lows).max(initial=-np.inf)
    least_high = for_kernel(highs).min(initial=np.inf)
    if greatest_low < np.inf and least_high > -np.inf and (greatest_low <= least_high or np.all(lows <= highs)):
        return
    for name, values in ((low, lows), (high, highs)):
        refuse(np.isnan(values), label, f"{name} is NaN at {{}}; give a number.")
    refuse(lows == np.inf, label, f"{low} is +inf at {{}}; use -inf for no lower limit.")
    refuse(highs == -np.inf, label, f"{high} is -inf at {{}}; use +inf for no upper limit.")
    refuse(lows > highs, label, f"{low} is above {high} at {{}}; swap or correct them.")
