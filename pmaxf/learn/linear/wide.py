"""A penalised elastic problem with thousands of unknowns and sparse rows, as text gives, by coordinate descent.

With each unknown in the unit of its penalty and each row divided by its limit, it is a linear SVM of one class.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from pmaxf.learn.linear.quasi_newton import Minimum
from pmaxf.learn.svm.solvers.coordinate import solve_coordinates
from pmaxf.learn.svm.solvers.explicit_features import interior_cost
from pmaxf.learn.svm.two_class import DualBox, SvmSettings
from pmaxf.model.problem import Problem
from pmaxf.model.result import Status
from pmaxf.rows.matrix import stack

_FEWEST_COLUMNS, _MOST_FILL = 1000, 0.1  # of a problem on which descent is tried
_MOST_FACTORED = 5000  # unknowns; with more, descent never hands over to the interior-point solver
_TOLERANCE = 1e-2  # in margins; the objective is then within about 1e-3
_MOST_SWEEPS = 20_000


def is_wide(problem: Problem) -> bool:
    """Collective."""
    return problem.n >= _FEWEST_COLUMNS and problem.rows.entries <= _MOST_FILL * problem.m * problem.n


def descend(problem: Problem, seed: int, seconds: float | None) -> Minimum | None:
    """Minimise on the root, for positive limits and no linear cost. None if factoring would be quicker. Collective."""
    A, b, weight = map(problem.team.gather, (problem.A, problem.b, problem.weights(1.0)))
    allowed = np.inf if seconds is None else 1e9 * seconds
    return problem.team.on_root(lambda: _descend(stack(A), stack(b), stack(weight), problem.q, seed, allowed))


def _descend(A: Any, b: np.ndarray, weight: np.ndarray, q: np.ndarray, seed: int, nanoseconds: float) -> Minimum | None:
    used, is_bias = np.flatnonzero(weight), q == 0
    rows = sp.csr_array(A, dtype=np.float64)[used]
    unit = np.where(is_bias, np.inf, q) ** -0.5
    # Descent needs a penalty on the biases too, which is slight if their feature is as large as a whole row.
    unit[is_bias] = np.sqrt(np.median(rows.power(2) @ unit**2)) or 1.0
    rows.data *= unit[rows.indices] / np.repeat(b[used], np.diff(rows.indptr))
    m, n = rows.shape
    patience = interior_cost(m, n, rows.nnz / m) if n <= _MOST_FACTORED else np.inf
    settings, box = (
        SvmSettings(_TOLERANCE, iterations=_MOST_SWEEPS, seed=seed),
        DualBox(np.ones(m), (weight * b)[used]),
    )
    found = solve_coordinates(rows, box, settings, min(patience, nanoseconds), has_offset=False)
    if not found.converged and patience < nanoseconds:
        return None
    stop = Status.ITERATION_LIMIT if found.iterations >= _MOST_SWEEPS else Status.TIME_LIMIT
    assert found.normal is not None
    return Minimum(unit * found.normal, Status.OPTIMAL if found.converged else stop)
