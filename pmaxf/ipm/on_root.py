"""Solve a problem on the root alone: gather its rows there, and give each rank its share of the solution."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from pmaxf.ipm.solution import Solution
from pmaxf.model.problem import Problem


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
