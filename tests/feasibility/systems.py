"""Systems and checks that the tests of the search and of conflicts share."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import LinearConstraint, milp

import pmaxf


def labelled(m, n, noise=0.5, seed=0, share=0.5):
    """The rows of a linear classifier with an offset, where `share` of the points are in the first class."""
    rng = np.random.default_rng(seed)
    points = rng.standard_normal((m, n - 1))
    scores = points @ rng.standard_normal(n - 1) / np.sqrt(n) + noise * rng.standard_normal(m)
    labels = np.where(scores > np.quantile(scores, 1 - share), 1.0, -1.0)
    return labels[:, None] * np.column_stack([points + 3, np.ones(m)])


def mixed(m, n, spread=0):
    """Weights, hard rows, equalities, ranges and bounds around a point that violates the first tenth of the rows."""
    rng = np.random.default_rng(m)
    A, x, wrong = rng.standard_normal((m, n)), rng.standard_normal(n), m // 10
    A[:wrong] += 0.5
    b = A @ x + np.where(np.arange(m) < wrong, 2.0, -1.0) * rng.exponential(1, m)
    b_upper = np.where(np.arange(m) % 3, np.inf, np.maximum(b, A @ x) + 0.5)
    weight = np.where(np.arange(m) < 0.8 * m, rng.lognormal(size=m), np.inf)
    b[-2:] = b_upper[-2:] = A[-2:] @ x
    rows, columns = 10 ** rng.uniform(-spread, spread, m), 10 ** rng.uniform(-spread, spread, n)
    by_row = {"A": A * rows[:, None] * columns, "b": b * rows, "b_upper": b_upper * rows, "weight": weight}
    return by_row, {"lower": (x - np.arange(n) % 2) / columns}, weight[:wrong].sum()


def chains(count, length):
    """Paths x₀ = x₁ = … whose ends are bounded apart, each with one more conflict that shares its first row."""
    link = sp.diags_array([1.0, -1.0], offsets=[0, 1], shape=(length - 1, length))
    block = sp.vstack([link, sp.eye_array(1, length, k=1)])
    lower, upper = np.zeros((count, length)), np.full((count, length), 9.0)
    lower[:, 0], upper[:, -1] = 2.0, 0.0
    b, b_upper = np.zeros((count, length)), np.zeros((count, length))
    b_upper[:, -1] = 1.0
    by_row = {"A": sp.block_diag([block] * count, format="csr"), "b": b.ravel(), "b_upper": b_upper.ravel()}
    return by_row, {"lower": lower.ravel(), "upper": upper.ravel()}


def can_hold(problem, rows):
    limits = LinearConstraint(problem.A[rows], problem.b[rows], problem.b_upper[rows])
    status = milp(np.zeros(problem.n), constraints=limits, bounds=(problem.lower, problem.upper)).status
    assert status in (0, 2)
    return status == 0


def assert_irreducible(problem, result):
    assert (result.task, result.status) == ("conflict", "infeasible")
    assert pmaxf.verify(problem, result)
    assert not can_hold(problem, result.violated)
    assert all(can_hold(problem, np.delete(result.violated, k)) for k in range(result.n_violated))
    assert problem.A.T @ result.certificate + result.z == pytest.approx(0, abs=1e-9)
