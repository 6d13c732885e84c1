"""A penalised elastic problem with thousands of unknowns and sparse rows, as text gives, by coordinate descent.

With each unknown in the unit of its penalty and each row divided by its limit, it is a linear SVM of one class and
no offset, which `svm.solvers.coordinate` solves on the ranks' own rows. Everything here is collective.
"""

import numpy as np
import scipy.sparse as sp

from pmaxf.learn.linear.quasi_newton import Minimum
from pmaxf.learn.order_statistics import median
from pmaxf.learn.svm.solvers.coordinate import solve_coordinates
from pmaxf.learn.svm.solvers.explicit_features import interior_cost
from pmaxf.learn.svm.two_class import DualBox, SvmSettings
from pmaxf.model.problem import Problem
from pmaxf.model.result import Status

_FEWEST_COLUMNS, _MOST_FILL = 1000, 0.1  # of a problem on which descent is tried
_MOST_FACTORED = 5000  # unknowns; with more, descent never hands over to the interior-point solver
_TOLERANCE = 1e-2  # in margins; the objective is then within about 1e-3
_MOST_SWEEPS = 20_000


def is_wide(problem: Problem) -> bool:
    return problem.n >= _FEWEST_COLUMNS and problem.rows.entries <= _MOST_FILL * problem.m * problem.n


def descend(problem: Problem, seed: int, seconds: float | None) -> Minimum | None:
    """Minimise a problem with positive limits and no linear cost. None if factoring would be quicker."""
    team, weight = problem.team, problem.weights(1.0)
    used = np.flatnonzero(weight)
    limits = problem.b[used]
    rows = sp.csr_array(problem.A, dtype=np.float64)[used]
    is_bias = problem.q == 0
    unit = np.where(is_bias, np.inf, problem.q) ** -0.5
    # Descent needs a penalty on the biases too, which is slight if their feature is as large as a whole row.
    unit[is_bias] = np.sqrt(median(rows.power(2) @ unit**2, team)) or 1.0
    rows.data *= unit[rows.indices] / np.repeat(limits, np.diff(rows.indptr))

    count = team.sum(len(used))
    patience = interior_cost(count, problem.n, team.sum(rows.nnz) / count) if problem.n <= _MOST_FACTORED else np.inf
    allowed = team.broadcast(np.inf if seconds is None else 1e9 * seconds)
    box = DualBox(np.ones(len(used)), weight[used] * limits)
    settings = SvmSettings(_TOLERANCE, iterations=_MOST_SWEEPS, seed=seed)
    found = solve_coordinates(rows, box, settings, min(patience, allowed), team, has_offset=False)
    assert found.normal is not None
    if found.converged:
        return Minimum(unit * found.normal, Status.OPTIMAL)
    if patience < allowed:
        return None
    stop = Status.ITERATION_LIMIT if found.iterations >= _MOST_SWEEPS else Status.TIME_LIMIT
    return Minimum(unit * found.normal, stop)
