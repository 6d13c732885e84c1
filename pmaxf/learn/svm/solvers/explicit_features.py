"""An SVM on explicit features, as a problem for the interior-point solver."""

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


def interior_cost(rows: int, columns: int, entries_per_row: float) -> float:
    """Roughly the nanoseconds that `solve_interior` takes."""
    working_set = max(25 * columns, 1500)
    iterations, used = (80, working_set) if rows > 3 * working_set else (20, rows)
    per_row = 100 + 4 * entries_per_row + min(entries_per_row**2 / 2, columns**2 / 40)
    return 15 * rows * entries_per_row + iterations * (4e5 + used * per_row + columns**3 / 60)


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
        beta = box.signs * _support(problem.rows, result.y, slack, box.costs, normal)
        if converged and not team.any(((beta > box.low) & (beta < box.high)).any()):
            # With no row on the margin a range of offsets is optimal. Take its middle, as LIBSVM does.
            offset = sum(box.offset_limits(beta, offset - box.signs * slack, team)) / 2
    return PairSolution(beta, offset, "interior", len(result.history), converged, normal)


def _support(rows: Rows, alpha: np.ndarray, slack: np.ndarray, costs: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Round the multipliers that are nearly at a bound onto it, as far as they still give w and Σβ = 0."""
    team, alpha = rows.team, alpha.clip(0, costs)

    def errors(candidate: np.ndarray) -> np.ndarray:
        combined = rows.combine(candidate)
        return np.array([np.linalg.norm(combined[:-1] - normal), abs(combined[-1])])

    allowed = 10 * errors(alpha) + 1e-8 * np.array([np.linalg.norm(normal), team.sum(alpha.sum())])
    scale = np.minimum(costs, team.max(alpha.max(initial=0.0)))
    for caution in (1.0, 1e-2, 1e-4):
        reach = caution * slack * scale
        snapped = _rebalanced(
            rows, np.where(alpha < reach, 0.0, np.where(costs - alpha < -reach, costs, alpha)), costs, normal
        )
        if team.all((errors(snapped) <= allowed).all()):
            return snapped
    return alpha


def _rebalanced(rows: Rows, alpha: np.ndarray, costs: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Move the multipliers that are off their bounds, each by its room to move, so that they give w again."""
    room = np.minimum(alpha, costs - alpha)
    free = np.flatnonzero(room)
    on_margin, room = rows.view(free), room[free]
    gram, residual = on_margin.gram(room), np.append(normal, 0.0) - rows.combine(alpha)

    def weighted_least_squares() -> np.ndarray:
        gram[np.diag_indices_from(gram)] += 1e-10 * (gram.diagonal() + gram[-1, -1]) + (gram.diagonal() == 0)
        return scipy.linalg.cho_solve(scipy.linalg.cho_factor(gram, overwrite_a=True), residual)

    alpha[free] += room * on_margin.dot(rows.team.on_root(weighted_least_squares)).clip(-1, 1)
    return alpha
