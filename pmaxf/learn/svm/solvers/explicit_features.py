"""An SVM on explicit features, as a problem for the interior-point solver (Ferris and Munson, 2002).

Each point is one soft row, whose weight is its cost. The rows' duals are the multipliers α.
"""

from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from pmaxf.ipm.solve import solve
from pmaxf.learn.svm.two_class import DualBox, InseparableError, PairSolution, SvmSettings
from pmaxf.model.problem import Problem
from pmaxf.model.result import Status
from pmaxf.model.settings import Settings
from pmaxf.parallel.team import Team
from pmaxf.parallel.threads import thread_count
from pmaxf.rows.matrix import Rows

# A row's slack must outweigh its multiplier by the inverse of these factors, tried in turn, for α to be rounded.
_CAUTIONS = (1.0, 1e-2, 1e-4)
_RIDGE = 1e-10


def interior_cost(rows: int, columns: int, entries_per_row: float) -> float:
    """Roughly the nanoseconds that `solve_interior` takes: some passes over all rows, and the iterations."""
    working_set = max(25 * columns, 1500)
    iterations, rows_used = (80, working_set) if rows > 3 * working_set else (20, rows)
    gram_per_row = min(entries_per_row**2 / 2, columns**2 / 40)  # by the sparse loop, or by BLAS
    iteration = 4e5 + rows_used * (100 + 4 * entries_per_row + gram_per_row) + columns**3 / 60
    return 15 * rows * entries_per_row + iterations * iteration


def margin_problem(X: Any, box: DualBox, team: Team) -> Problem:
    """The rows y_i·(x_i·w + b) ≥ 1 in the unknowns (w, b). Collective."""
    if sp.issparse(X):
        A = sp.hstack([X, sp.csr_array(np.ones((len(box), 1), X.dtype))], format="csr")
        A.data *= np.repeat(box.signs.astype(X.dtype), np.diff(A.indptr))
    else:
        A = np.empty((len(X), X.shape[1] + 1), X.dtype)
        A[:, -1] = box.signs
        np.multiply(X, A[:, -1:].copy(), out=A[:, :-1])
    return Problem(A, 1.0, weight=box.costs, q=np.append(np.ones(X.shape[1]), 0.0), comm=team)


def solve_interior(X: Any, box: DualBox, settings: SvmSettings, team: Team) -> PairSolution:
    """Each rank passes its own rows and gets their β. Collective."""
    problem = margin_problem(X, box, team)
    result = solve(
        problem,
        tolerance=float(np.clip(settings.tolerance / 1000, 1e-10, 1e-8)),
        max_iterations=int(min(settings.iterations, Settings.max_iterations)),
        backend="lapack",
        seed=settings.seed,
        threads=thread_count(),
        verbose=settings.verbose,
    )
    if result.status == Status.INFEASIBLE:
        raise InseparableError
    normal, offset = result.x[:-1], float(result.x[-1])
    converged = result.status == Status.OPTIMAL
    beta = np.zeros(len(box))
    if result.y is not None:
        slack = problem.rows.dot(result.x) - 1
        beta = box.signs * _rounded(problem.rows, result.y, slack, box.costs, normal, settings.tolerance)
        if converged and not team.any(((beta > box.low) & (beta < box.high)).any()):
            # With no row on the margin a range of offsets is optimal. Take its middle, as LIBSVM does.
            offset = sum(box.offset_limits(beta, offset - box.signs * slack, team)) / 2
    return PairSolution(beta, offset, "interior", len(result.history), converged, normal)


def _rounded(
    rows: Rows, alpha: np.ndarray, slack: np.ndarray, costs: np.ndarray, normal: np.ndarray, tolerance: float
) -> np.ndarray:
    """The multipliers, rounded onto the bounds that they nearly reach, provided that they still give w and Σβ = 0.

    An interior point leaves every α above zero, which would make every point a support vector. At the optimum a row
    has no slack or its α is at a bound, so whichever is nearer to holding is taken to hold.
    """
    team, alpha = rows.team, alpha.clip(0, costs)

    def errors(candidate: np.ndarray) -> np.ndarray:
        """In w, and in Σβ."""
        combined = rows.combine(candidate)
        return np.array([np.linalg.norm(combined[:-1] - normal), abs(combined[-1])])

    # The solver's w is itself only this exact, so even the true multipliers would miss it by as much.
    allowed_shares = np.array([np.clip(tolerance, 1e-8, 1e-6), 1e-8])
    allowed = 10 * errors(alpha) + allowed_shares * [np.linalg.norm(normal), team.sum(alpha.sum())]
    slack = slack * np.minimum(costs, team.max(alpha.max(initial=0.0)))  # in the units of α
    for caution in _CAUTIONS:
        rounded = np.where(costs - alpha < -caution * slack, costs, alpha)
        rounded[alpha < caution * slack] = 0.0
        _rebalance(rows, rounded, costs, normal)
        if team.all((errors(rounded) <= allowed).all()):
            return rounded
    return alpha


def _rebalance(rows: Rows, alpha: np.ndarray, costs: np.ndarray, normal: np.ndarray) -> None:
    """Move the α that are off their bounds, by least squares weighted with their room, so that they give w again."""
    free = np.flatnonzero((alpha > 0) & (alpha < costs))
    on_margin, room = rows.view(free), np.minimum(alpha, costs - alpha)[free]
    gram, residual = on_margin.gram(room), np.append(normal, 0.0) - rows.combine(alpha)

    def least_squares() -> np.ndarray:
        # There are usually fewer such rows than features, so the matrix is singular without a ridge.
        gram[np.diag_indices_from(gram)] += _RIDGE * (gram.diagonal() + gram[-1, -1]) + (gram.diagonal() == 0)
        return scipy.linalg.cho_solve(scipy.linalg.cho_factor(gram, overwrite_a=True), residual)

    alpha[free] += room * on_margin.dot(rows.team.on_root(least_squares)).clip(-1, 1)
