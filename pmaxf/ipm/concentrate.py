"""Solve a small problem on one rank, where talking to the others would cost more than the arithmetic."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from pmaxf.ipm.solution import Solution
from pmaxf.model.problem import Problem

_FLOPS_PER_RANK = 1.5e7  # below this, an iteration's collectives cost more than its arithmetic
_FLOPS_PER_ENTRY = 100  # roughly, for the products with A and the vector operations of one iteration


def on_fewer_ranks(problem: Problem, solve: Callable[[Problem], Solution]) -> Solution:
    """`solve(problem)`, on the root alone unless the problem can keep every rank busy. Collective."""
    team = problem.team
    flops = problem.entries * (_FLOPS_PER_ENTRY + problem.entries / max(problem.m, 1))  # the second is for AᵀDA
    if team.size == 1 or flops >= _FLOPS_PER_RANK * team.size:
        return solve(problem)
    (own,) = problem.blocks()
    pieces, shares = team.gather(own.row_data(np.arange(own.m), labels=False)), None
    with team.together():
        if team.is_root:
            solution = solve(own.with_row_data(pieces))
            ends = np.cumsum([0, *(len(piece["b"]) for piece in pieces)])
            shares = [solution.of_rows(slice(*part)) for part in pairwise(ends)]
    return team.scatter(shares)
