"""Solve a problem on the root alone: gather its rows there, and give each rank its share of the solution."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from pmaxf.ipm.solution import Solution
from pmaxf.model.problem import Problem

_FLOPS_PER_RANK = 1.5e7  # below this, an iteration's collectives cost more than its arithmetic
_FLOPS_PER_ENTRY = 100  # roughly, for the products with A and the vector operations of one iteration


def on_fewer_ranks(problem: Problem, solve: Callable[[Problem], Solution]) -> Solution:
    """`solve(problem)`, on the root alone unless the problem can keep every rank busy. Collective."""
    flops = problem.entries * (_FLOPS_PER_ENTRY + problem.entries / max(problem.m, 1))  # the second is for AᵀDA
    if flops >= _FLOPS_PER_RANK * problem.team.size:
        return solve(problem)
    solution = solve_on_root(problem, solve)
    assert solution is not None
    return solution


def solve_on_root(problem: Problem, solve: Callable[..., Solution | None], *vectors: np.ndarray) -> Solution | None:
    """`solve(problem, *vectors)` in one process. Each of the `vectors` has an entry for each row. Collective."""
    team = problem.team
    if team.size == 1:
        return solve(problem, *vectors)
    (own,) = problem.blocks()
    pieces = team.gather(own.row_data(np.arange(own.m), labels=False))
    parts = [team.gather(vector) for vector in vectors]
    shares = None
    with team.together():
        if team.is_root:
            solution = solve(own.with_row_data(pieces), *map(np.concatenate, parts))
            ends = np.cumsum([0, *(len(piece["b"]) for piece in pieces)])
            shares = [solution and solution.of_rows(slice(first, last)) for first, last in pairwise(ends)]
    return team.scatter(shares)
