"""No huge x, weight, outlier, shifted origin or nearly dependent column buys an answer any tolerance."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp

import pmaxf
from pmaxf import Problem
from pmaxf.model.checks.violation import shortfall, violated_rows
from pmaxf.rows.compensated import exact_residual


def failures(problem, result, x, **changes):
    """The checks that fail once x is replaced, with the objective and the violated rows honestly recomputed."""
    missing, weight = np.maximum(shortfall(problem, problem.A @ x), 0), problem.weights(np.inf)
    listed = np.flatnonzero((missing > 0) & np.isfinite(weight))
    objective = problem.offset + problem.c @ x + weight[listed] @ missing[listed]
    assert pmaxf.verify(problem, result)
    forged = replace(result, x=x, objective=objective, violated=listed, n_violated=len(listed), **changes)
    return [check.name for check in pmaxf.verify(problem, forged).checks if not check.ok]


def median_fit(y, X=None, **more):
    return Problem(np.ones((len(y), 1)) if X is None else X, y, b_upper=y, weight=1.0, **more)


@pytest.mark.parametrize("outliers", [1, 8])
def test_outliers(outliers):
    problem = median_fit(np.r_[np.arange(21.0 - outliers), np.full(outliers, 1e15)])
    result = pmaxf.solve(problem)
    assert result.x == [10] and failures(problem, result, result.x + 0.1) == ["duality gap"]


def test_an_offset():
    problem = median_fit(np.arange(21.0), offset=1e12)
    assert failures(problem, pmaxf.solve(problem), np.array([10.1])) == ["duality gap"]


def test_a_huge_weight():
    problem = Problem([[1], [-1], [1]], [2, -1, 0], weight=[1, 3, 1e14])
    assert failures(problem, pmaxf.solve(problem), np.array([1.001])) == ["duality gap"]


@pytest.mark.parametrize(("move", "failure"), [(1, "duality gap"), (-1, "violation of hard rows")])
def test_a_shifted_origin(move, failure):
    problem = Problem(np.ones((9, 1)), 1.7e9 - 10 * np.arange(9), c=[1])
    assert failure in failures(problem, pmaxf.solve(problem), np.array([1.7e9 + move]))


@pytest.mark.parametrize(("drift", "failure"), [(1e10, "duality gap"), (1e16, "rounding in the objective")])
def test_drift_along_a_null_space(drift, failure):
    problem = median_fit(np.arange(21.0), np.ones((21, 2)))
    assert failure in failures(problem, pmaxf.solve(problem), np.array([drift + 10.01, -drift]))


def test_nearly_dependent_columns():
    """The duals of the median balance a column of timestamps to twelve digits, though a line fits far better."""
    k = np.arange(21.0)
    X, y = np.c_[np.ones(21), 2.0**30 + k / 2**13], k + k % 3
    median, problem = pmaxf.solve(median_fit(y)), median_fit(y, X)
    assert np.all(np.abs(median.y @ X) < 1e-12 * np.abs(median.y) @ X)
    verdict = pmaxf.verify(problem, replace(median, x=np.r_[median.x, 0], z=np.zeros(2)))
    assert [check.name for check in verdict.checks if not check.ok] == ["dual residual"]


@pytest.mark.parametrize(
    ("a", "b", "is_equality", "x", "is_violated"),
    [
        ([1.7e9, 1], 5, True, [1, 6 - 1.7e9], True),
        ([1.7e9, 1], 5, True, [1, 5 + 3e-7 - 1.7e9], False),
        ([1.7e3, 1e-6], 5e-6, True, [1, 5.002 - 1.7e9], True),  # the same row, scaled down
        ([1, 0], 1.7e9, True, [1.7e9 - 1, 0], True),
        ([1, 0], 1.7e12, False, [1.7e12 - 1, 0], True),
        ([1, -1], 1, False, [1e17, 1e17], True),
        ([1, 1, -1], 0, False, [1e17, -1, 1e17], True),  # the plain sum is exactly zero
        ([1, 1], 0.3, True, [0.1, 0.2 + 1e-9], False),
        ([1, 1], 1e-12, False, [0, 0], True),
    ],
)
def test_what_maxf_counts_as_violated(a, b, is_equality, x, is_violated):
    problem = Problem([a], b, b_upper=b if is_equality else np.inf)
    assert violated_rows(problem, np.array(x, float)).tolist() == [is_violated]


@pytest.mark.parametrize("store", [np.array, sp.csr_array])
def test_exact_residuals_agree_with_rational_arithmetic(store):
    rng = np.random.default_rng(0)
    A, x = rng.normal(size=(6, 40)) * (rng.random((6, 40)) < 0.7), rng.normal(size=40)
    b = A @ x
    exact = [
        Fraction(t) - sum(Fraction(a) * Fraction(v) for a, v in zip(row, x, strict=True))
        for row, t in zip(A, b, strict=True)
    ]
    assert exact_residual(store(A), x, b) == pytest.approx(np.array(exact, float), rel=1e-12, abs=0)


@pytest.mark.parametrize("rows", [1000, 20_000])
@pytest.mark.parametrize(("slope", "seconds", "status"), [(3, 3600, "optimal"), (0.1, 600, "optimal"), (30, 5, None)])
def test_a_perfect_fit_is_judged_row_by_row(rows, slope, seconds, status):
    """Over five seconds of Unix time the rounding is large beside the line, so only agreement is asked for."""
    elapsed = np.random.default_rng(0).integers(0, seconds, rows)
    problem = median_fit(7.0 + slope * elapsed, np.column_stack([np.ones(rows), 1.7e9 + elapsed]))
    result = pmaxf.solve(problem)
    assert result.status == (status or result.status) and pmaxf.verify(problem, result)
    assert result.x[1] == pytest.approx(slope, rel=1e-6)
    if status:
        assert "duality gap" in failures(problem, result, result.x + np.array([0.01, 0]))


def test_a_point_that_is_not_a_number_violates_every_row():
    assert violated_rows(Problem([[1], [2]], [0, 1]), np.array([np.nan])).all()


def test_a_loose_tolerance_does_not_pass_a_certificate_that_hides_along_nearly_dependent_columns():
    """The first two rows cancel to six digits, and yet x = (1 + 1e6, −1e6) meets all three."""
    problem = Problem([[1, 1], [-1, -1 - 1e-6], [1, 1]], [1, -0.95, -9])
    claim = pmaxf.Result("solve", pmaxf.Status.INFEASIBLE, np.zeros(2), np.inf, 1, np.array([0]))
    verdict = pmaxf.verify(problem, replace(claim, certificate=np.array([1.0, 1, 0]), settings=pmaxf.Settings(1e-3)))
    assert [check.name for check in verdict.checks if not check.ok] == ["residual of the certificate"]
