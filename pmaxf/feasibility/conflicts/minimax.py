"""Conflicts in systems with too many columns to pivot on, by one LP and one factorisation.

The irreducible conflicts are the vertices of the polyhedron of Farkas certificates (Gleeson and Ryan, 1990). The LP
that minimises the largest shortfall is the dual of an LP over that polyhedron, so its duals are such a vertex.
"""

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from pmaxf.ipm.driver import minimiser
from pmaxf.ipm.solution import Solution
from pmaxf.model.checks.proofs import MOST_RESIDUAL
from pmaxf.model.problem import Problem
from pmaxf.model.run import Run
from pmaxf.model.units import Units

_TIE_BREAK = 0.1  # the rows' units are varied at random by up to this part, so that the best vertex is unique
_LEAST_SHORTFALL = -1.0  # in units; it keeps the LP bounded when the rows can hold
_MARGIN = 1e-2  # how far inside the rows a step aims, beside their mean shortfall; and how far it may miss, beside that
_POINTS_AT_ONCE = 512  # limits the memory of their activities


def least_worst_shortfall(problem: Problem, units: Units, run: Run, rng: np.random.Generator) -> Solution:
    """The point whose worst shortfall t, in units, is least, and the duals of the rows. All rows are on one rank."""
    # Each finite limit becomes a row of its own: a·x + unit·t ≥ b, or a·x − unit·t ≤ b_upper.
    with_lower = np.flatnonzero(problem.b > -np.inf)
    with_upper = np.flatnonzero(problem.b_upper < np.inf)
    rows = np.concatenate([with_lower, with_upper])
    sign = np.repeat([1.0, -1.0], [len(with_lower), len(with_upper)])
    unit = units.row * (1 + _TIE_BREAK * rng.random(problem.m))
    A, t_column = problem.rows.view(rows).stored(), (sign * unit[rows])[:, None]
    minimax = Problem(
        sp.hstack([A, t_column], format="csr") if problem.is_sparse else np.hstack([A, t_column]),
        np.where(sign > 0, problem.b[rows], -np.inf),
        b_upper=np.where(sign < 0, problem.b_upper[rows], np.inf),
        weight=np.inf,
        c=np.append(np.zeros(problem.n), 1.0),
        lower=np.append(problem.lower, _LEAST_SHORTFALL),
        upper=np.append(problem.upper, np.inf),
    )
    solution = minimiser(run)(minimax, MOST_RESIDUAL * run.settings.tolerance)  # as accurate as a certificate must be
    y = None if solution.y is None else np.bincount(rows, solution.y, problem.m)
    return Solution(solution.status, solution.x[:-1], y)


def needed_rows(problem: Problem, units: Units, x: np.ndarray, y: np.ndarray, tolerance: float) -> np.ndarray:
    """A mask of the rows of a conflict that are proved necessary by a point, within the bounds, that keeps the others.

    `y` is the certificate, with no zeros, and x a point near the rows. Since Aᵀy = 0 in the columns that are off
    their bounds, no step in them changes Σ y·shortfall. A step can only move all of that sum onto one row, and one
    factorisation gives that step for every row.
    """
    # Everything is in the rows' units from here.
    A = sp.diags_array(1 / units.row) @ problem.rows.to_sparse()
    low, high = problem.b / units.row, problem.b_upper / units.row
    y = y * units.row
    # The change of activity that would satisfy each row. The steps can be long, so they aim a little inside the rows,
    # where their rounding errors do no harm.
    wanted = np.where(y > 0, low, high) - A @ x
    margin = _MARGIN * (y @ wanted) / np.abs(y).sum()
    wanted += np.sign(y) * np.minimum(margin, (high - low) / 2)

    needed = np.zeros(problem.m, bool)
    room = np.minimum(units.column, np.minimum(x - problem.lower, problem.upper - x))
    columns = np.flatnonzero((room > tolerance * units.column) & (abs(A).sum(axis=0) > 0))
    steps = _unit_steps(A[:, columns], room[columns], y)
    if steps is None:
        return needed
    allowed = min(tolerance, _MARGIN * margin)
    for first in range(0, problem.m, _POINTS_AT_ONCE):
        rows = np.arange(first, min(first + _POINTS_AT_ONCE, problem.m))
        # Point k gives every row what it wants, except that row k takes the whole contradiction.
        points = np.tile(x, (len(rows), 1))
        points[:, columns] += wanted @ steps - (y @ wanted / y[rows])[:, None] * steps[rows]
        activity = (A @ np.clip(points, problem.lower, problem.upper).T).T
        holds = np.maximum(low - activity, activity - high) <= allowed
        # If the row itself holds too, the rows conflict by less than the tolerance, and the point proves nothing.
        needed[rows] = ~holds[rows - first, rows] & (holds.sum(axis=1) == problem.m - 1)
    return needed


def _unit_steps(A: sp.csr_array, room: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """The matrix S for which the step v·S changes the activities by v, for any v with y·v = 0. None if A's rank is low.

    Each step is the shortest when a column is measured by its `room`, so it is unlikely to cross a bound.
    """
    m, n = A.shape
    if n < m - 1:
        return None
    spanning = np.vstack([(A * room).toarray().T, y / np.linalg.norm(y)])
    Q, R = scipy.linalg.qr(spanning, mode="economic", overwrite_a=True, check_finite=False)
    if not np.diagonal(R).all():
        return None
    return scipy.linalg.solve_triangular(R, Q[:-1].T, check_finite=False) * room
