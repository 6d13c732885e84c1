"""Give every rank its own copy of some rows, and agree on the best of what the ranks find there."""

import numpy as np

from pmaxf.model.problem import Problem
from pmaxf.parallel.team import Team
from pmaxf.rows.matrix import stack


def gathered(problem: Problem) -> Problem:
    """All rows, weights and bounds, as a problem of this rank alone. Collective."""
    team = problem.team
    if team.size == 1 and problem.rows.index is None:
        return problem
    b, b_upper, weight = (team.concatenate(np.array(v)) for v in (problem.b, problem.b_upper, problem.weights(1.0)))
    A = stack(team.allgather(problem.A))
    return Problem(A, b, b_upper=b_upper, weight=weight, lower=problem.lower, upper=problem.upper)


def best_of_ranks(team: Team, weight: float, x: np.ndarray) -> np.ndarray:
    """The point of the first rank that has the least weight. Collective."""
    least = team.min(weight)
    return team.broadcast(x, team.min(team.rank if weight == least else team.size))
