"""What every reduction offers, and the sequence of reductions that leads from a problem to its restatement.

Postsolve follows Andersen and Andersen (1995): the steps are undone in reverse order, each on its own.
"""

import numpy as np

from pmaxf.ipm.solution import Solution
from pmaxf.model.checks import proofs
from pmaxf.model.checks.violation import EPSILON
from pmaxf.model.problem import Problem
from pmaxf.model.result import Status
from pmaxf.rows.matrix import Rows

NEAR = 1e-9
"""Only rows this near a limit, as a share of the largest activity, can be at it to within rounding."""
CONTRADICTION = 1e-9
"""Limits that cross by more than this share of their size are not merged. They stay, for a certificate to name."""
_CANCELLED = 1e-14  # of its terms: a smaller cost is rounding error
_ROUNDINGS = 8  # the error in a·x, in epsilons of its terms


class Reduction:
    """`reduced` is a minimisation with the same optimal value as `stated`. Every method is collective.

    Most reductions copy no matrix: they remove a column by fixing it at zero, and a row by leaving it out of a view.

    Certificates take the same way back as answers, with a `scale` of 0 in place of 1. That is because a ray is a point
    of the problem with all its limits and bounds multiplied by zero, and Farkas multipliers are duals of the problem
    with all its costs multiplied by zero.
    """

    stated: Problem
    reduced: Problem

    def start(self, x: np.ndarray) -> np.ndarray:
        """A point of the stated problem as one of the reduced problem, which may lie outside its bounds."""
        return x

    def primal(self, x: np.ndarray, scale: float) -> np.ndarray:
        """A point or ray of the reduced problem as one of the stated problem."""
        return x

    def dual(self, y: np.ndarray, z: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
        """Row and bound duals, or Farkas multipliers, of the reduced problem as those of the stated problem."""
        raise NotImplementedError

    def restore(self, solution: Solution) -> Solution:
        """The reduced problem's solution in the stated problem's terms, with a status that is yet to be checked."""
        status, x, certificate = solution.status, self.primal(solution.x, 1.0), solution.certificate
        if status == Status.INFEASIBLE and certificate is not None:
            of_bounds = proofs.farkas_multipliers(self.reduced, certificate)
            return farkas_solution(self.stated, x, self.dual(certificate, of_bounds, 0.0)[0])
        if status == Status.UNBOUNDED and certificate is not None:
            return Solution(status, x, certificate=self.primal(certificate, 0.0))
        if solution.y is None or solution.z is None:
            return Solution(status, x)
        return Solution(status, x, *self.dual(solution.y, solution.z, 1.0), is_vertex=solution.is_vertex)


class Chain(Reduction):
    """Reductions one after the other."""

    def __init__(self, problem: Problem) -> None:
        self.stated = self.reduced = problem
        self.steps: list[Reduction] = []

    def add(self, step: Reduction | None) -> bool:
        """Append a reduction of `reduced`, if one was found."""
        if step is not None:
            self.steps.append(step)
            self.reduced = step.reduced
        return step is not None

    def start(self, x: np.ndarray) -> np.ndarray:
        for step in self.steps:
            x = step.start(x)
        return x

    def primal(self, x: np.ndarray, scale: float) -> np.ndarray:
        for step in reversed(self.steps):
            x = step.primal(x, scale)
        return x

    def dual(self, y: np.ndarray, z: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
        for step in reversed(self.steps):
            y, z = step.dual(y, z, scale)
        return y, z


def farkas_solution(problem: Problem, x: np.ndarray, certificate: np.ndarray) -> Solution:
    """The claim that these row multipliers prove the problem infeasible. Collective."""
    z = proofs.bound_multipliers(problem, problem.rows.combine(certificate))
    return Solution(Status.INFEASIBLE, x, z=z, certificate=certificate)


def without_columns(problem: Problem, is_removed: np.ndarray) -> Problem:
    """The problem with these columns fixed at zero, at no cost."""
    return problem.replace(**{key: np.where(is_removed, 0.0, getattr(problem, key)) for key in ("c", "lower", "upper")})


def with_cost_of_rows(problem: Problem, y: np.ndarray, constant: float) -> Problem:
    """The problem with −y·Ax and each rank's constant added to its objective. Collective."""
    team, c = problem.team, problem.c
    if team.any(y.any()):
        c = c - problem.rows.combine(y)
        # A cost that cancels must be exactly zero: rounding error on a free column would be an unbounded ray.
        c[np.abs(c) <= _CANCELLED * problem.rows.combine(np.abs(y), absolute=True)] = 0.0
    return problem.replace(c=team.broadcast(c), offset=problem.offset + team.broadcast(team.sum(constant)))


def scaled_ends(ends: np.ndarray, scale: float) -> np.ndarray:
    """Limits or bounds times a `scale` of one or zero. Those that are infinite stay so."""
    return ends if scale else np.where(np.isinf(ends), ends, 0.0)


def over_columns(problem: Problem, column: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each rank's values for columns that no other rank names, as one vector that is zero elsewhere. Collective."""
    vector = np.zeros(problem.n)
    vector[column] = values
    return problem.team.sum(vector)


def is_first_of_column(problem: Problem, row: np.ndarray, column: np.ndarray, is_chosen: np.ndarray) -> np.ndarray:
    """Of the chosen entries in each column, keep the one whose row comes first among all ranks. Collective."""
    number, first = problem.first_row + row, np.full(problem.n, problem.m)
    np.minimum.at(first, column[is_chosen], number[is_chosen])
    return problem.team.min(first)[column] == number


def rounding_of(rows: Rows, x: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """The rounding error in A·x at these positions, and zero elsewhere.

    A restored variable that is off its bound by no more goes onto it, so that zeros are exact and a vertex stays one.
    """
    noise = np.zeros(len(rows))
    noise[positions] = _ROUNDINGS * EPSILON * rows.view(positions).dot(np.abs(x), absolute=True)
    return noise
