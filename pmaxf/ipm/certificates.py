"""When the iteration stalls, find out why: no feasible point, or no finite optimum. Each answer is another LP.

The duals of the hard rows' elastic LP are a Farkas certificate, and an LP over the recession cone gives a ray. Unless
the finish has made them exact, both have *traces*: tiny values where zeros belong. Those are cleared before
`checks.proofs` tests them. Every function is collective.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from pmaxf.ipm.solution import Solution
from pmaxf.model.checks import optimality, proofs
from pmaxf.model.problem import Problem
from pmaxf.model.result import Status
from pmaxf.model.units import Units

Minimise = Callable[[Problem, float], Solution]
"""Solves, to a tolerance, a problem known to have an optimum."""

_ACCURACY = 0.1  # of the tolerance, for the two LPs, since a certificate's residual is held to as much
_TRACE = 1e-11  # beside the largest entry


def explain(problem: Problem, units: Units, tolerance: float, minimise: Minimise) -> Solution | None:
    """A proved `infeasible` or `unbounded` solution, or None if there is no proof of either."""
    nearest = least_infeasible(problem, units, tolerance, minimise)
    if nearest.status == Status.FEASIBLE and (ray := descending_ray(problem, units, tolerance, minimise)) is not None:
        return Solution(Status.UNBOUNDED, nearest.x, certificate=ray)
    return None if nearest.certificate is None else replace(nearest, status=Status.INFEASIBLE)


def least_infeasible(problem: Problem, units: Units, tolerance: float, minimise: Minimise) -> Solution:
    """The elastic LP of the hard rows. Its optimum is `feasible`, or its duals prove the problem `infeasible`.

    If the contradiction is so faint that both are true, the status is `feasible`, and the certificate is given too.
    """
    is_hard = np.isinf(problem.weights(np.inf))
    elastic = problem.without_objective(np.inf).replace(weight=1 / units.row).subset(is_hard)
    solution = minimise(elastic, _ACCURACY * tolerance)
    x, y = solution.x, np.zeros(len(is_hard))
    y[is_hard] = 0.0 if solution.y is None else solution.y
    is_feasible = optimality.tally(problem, units, x).primal_error <= tolerance
    certificate = farkas_certificate(problem, units, y, tolerance, may_be_faint=True)
    if certificate is None:
        return Solution(Status.FEASIBLE if is_feasible else Status.INACCURATE, x)
    is_feasible = is_feasible and proofs.farkas_proof(problem, units, certificate).is_faint(tolerance)
    z = proofs.farkas_multipliers(problem, certificate)
    return Solution(Status.FEASIBLE if is_feasible else Status.INFEASIBLE, x, z=z, certificate=certificate)


def farkas_certificate(
    problem: Problem, units: Units, y: np.ndarray, tolerance: float, may_be_faint: bool = False
) -> np.ndarray | None:
    """The duals of an elastic LP, if they prove the hard rows infeasible."""
    sizes = np.abs(y) * units.row
    for candidate in _without_and_with_traces(y, sizes, problem.team.max(float(sizes.max(initial=0.0)))):
        if proofs.farkas_proof(problem, units, candidate).holds(tolerance, may_be_faint):
            return candidate
    return None


def descending_ray(problem: Problem, units: Units, tolerance: float, minimise: Minimise) -> np.ndarray | None:
    """The steepest direction, within a unit box, that no limit stops; None unless the objective falls along it."""
    if not problem.c.any():
        return None
    is_curved = problem.q != 0
    cone = problem.replace(
        b=np.where(np.isfinite(problem.b), 0.0, -np.inf),
        b_upper=np.where(np.isfinite(problem.b_upper), 0.0, np.inf),
        lower=np.where(is_curved | np.isfinite(problem.lower), 0.0, -units.column),
        upper=np.where(is_curved | np.isfinite(problem.upper), 0.0, units.column),
        q=0.0,
        offset=0.0,
    )
    ray = minimise(cone, _ACCURACY * tolerance).x
    sizes = np.abs(ray) / units.column
    for candidate in _without_and_with_traces(ray, sizes, sizes.max()):
        if proofs.ray_proof(problem, units, candidate).holds(tolerance):
            return candidate
    return None


def _without_and_with_traces(vector: np.ndarray, sizes: np.ndarray, largest: float) -> Iterator[np.ndarray]:
    """The second is for a certificate whose true entries span that many digits, as under compound growth."""
    yield np.where(sizes > _TRACE * largest, vector, 0.0)
    yield vector
