import numpy as np
import pytest
import scipy.sparse as sp

import pmaxf
from pmaxf import Problem
from pmaxf.model.checks.optimality import Tally
from pmaxf.model.units import natural_units
from tests.oracle import TALL_KINDS, highs_answer, rebuilt, tall_problem


def iterated_on_all_rows(result):
    return any(step.phase == "iteration" for step in result.history)


@pytest.mark.parametrize("kind", TALL_KINDS)
def test_the_working_set_finds_the_optimum_of_all_rows(kind):
    problem = tall_problem(kind, m=20_000)
    fast, plain = pmaxf.solve(problem), pmaxf.solve(problem, working_set=False)
    assert fast.status == plain.status == "optimal"
    assert fast.objective == pytest.approx(plain.objective, rel=1e-7)
    assert pmaxf.verify(problem, fast)
    assert iterated_on_all_rows(plain) and iterated_on_all_rows(fast) == (kind == "duplicated")  # which presolve merges


@pytest.mark.parametrize("kind", ["gaussian", "mixed", "polytope"])
def test_it_agrees_with_highs(kind):
    problem = tall_problem(kind, m=4600, n=4)
    assert pmaxf.solve(problem).objective == pytest.approx(highs_answer(problem)[1], rel=1e-7)


def test_it_falls_back_when_most_rows_meet_at_the_optimum():
    rng = np.random.default_rng(0)
    labels = np.where(rng.random(8000) < 0.9, 1.0, -1.0)
    A = np.column_stack([np.ones(8000), rng.normal(size=(8000, 4))]) * labels[:, None]
    result = pmaxf.elastic(Problem(A, 1.0))
    assert result.objective == pytest.approx(2 * np.sum(labels < 0), rel=1e-7)  # the constant classifier


def test_one_row_that_no_sample_holds_can_bound_or_break_the_problem():
    rng = np.random.default_rng(0)
    A = np.column_stack([np.ones(9000), rng.normal(size=(9000, 3))])
    cone = Problem(A, -1.0, c=[-1, 0, 0, 0])
    stopped = rebuilt(cone, b_upper=np.where(np.arange(9000) == 7777, 5.0, np.inf))
    broken = rebuilt(stopped, upper=[-2, 0, 0, 0], lower=[-9, 0, 0, 0])
    for problem in (cone, stopped, broken):
        result, (status, objective) = pmaxf.solve(problem), highs_answer(problem)
        assert result.status == status and pmaxf.verify(problem, result)
        assert status != "optimal" or result.objective == pytest.approx(objective, rel=1e-7)


def test_weighted_rows_can_be_unbounded():
    problem = tall_problem("gaussian")
    problem = rebuilt(problem, c=np.full(problem.n, 1e4))
    result = pmaxf.solve(problem)
    assert result.status == "unbounded" and pmaxf.verify(problem, result)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8, bool])
def test_a_stored_dtype_gives_the_answer_of_its_values(dtype):
    problem = tall_problem("tied")
    A = problem.A.astype(dtype)
    stored, widened = (pmaxf.elastic(rebuilt(problem, A=matrix)) for matrix in (A, A.astype(float)))
    assert stored.objective == pytest.approx(widened.objective, rel=1e-8)


def test_a_start_at_the_optimum_is_confirmed():
    problem = tall_problem("gaussian")
    cold = pmaxf.solve(problem)
    assert pmaxf.solve(problem, start=cold).objective == pytest.approx(cold.objective, rel=1e-8)


def test_a_row_in_a_rare_column_gets_no_wider_tolerance():
    A = np.column_stack([np.random.default_rng(0).normal(size=(200_000, 2)), np.zeros(200_000)])
    b = np.full(200_000, -1.0)
    A[:2], b[:2] = [[0, 0, 1], [0, 0, -1]], [1.0, -0.9999]
    assert pmaxf.solve(Problem(A, b)).status == "infeasible"


@pytest.mark.parametrize("kind", ["mostly exact", "no signal"])
def test_a_large_crowd_of_tied_rows_is_proved_from_a_sample(kind):
    problem = tall_problem(kind, m=40_000)
    result = pmaxf.solve(problem)
    assert result.status == "optimal" and pmaxf.verify(problem, result)
    assert result.objective == pytest.approx(pmaxf.solve(problem, working_set=False).objective, rel=1e-7)
    assert result.history[-1].phase == "all rows" and max(step.rows for step in result.history) < 6000


def _hard_case(kind, rng, m=30_000):
    X, noise, weight = rng.normal(size=(m, 6)), rng.normal(size=m), 1.0
    levels = np.eye(12)[np.minimum(rng.zipf(2.5, m), 12) - 1]
    if kind == "a few huge weights":
        weight = np.where(np.arange(m) % 9000 == 5, 1e9, 1.0)
    elif kind == "rare levels":
        X = np.c_[X, levels]
    elif kind == "hidden rare levels":
        X = np.c_[X, levels] @ rng.normal(size=(18, 18))
    elif kind == "mostly empty rows":
        X, weight = X * (rng.random(X.shape) < 0.01), 1.0 * (rng.random(m) < 0.5)
    elif kind == "a timestamp":
        X[:, 0], X[:, 1] = 1.0, 1.7e9 + 60 * rng.random(m)
    elif kind == "a huge outlier":
        noise[::7000] = 1e15
    elif kind == "ties in half of the columns":
        is_tied = rng.random(m) < 0.5
        X, noise = X * (is_tied[:, None] == (np.arange(6) < 3)), noise * ~is_tied
    return Problem(X, noise, b_upper=noise, weight=weight)


@pytest.mark.parametrize(
    "kind",
    [
        "a few huge weights",
        "rare levels",
        "hidden rare levels",
        "a timestamp",
        "mostly empty rows",
        "a huge outlier",
        "ties in half of the columns",
    ],
)
def test_rows_that_mislead_a_sample(kind):
    problem = _hard_case(kind, np.random.default_rng(0))
    fast, plain = pmaxf.solve(problem), pmaxf.solve(problem, working_set=False)
    assert fast.status == "optimal" and pmaxf.verify(problem, fast) and not iterated_on_all_rows(fast)
    assert fast.objective == pytest.approx(plain.objective, rel=1e-8)


@pytest.mark.parametrize("noise", [1e-9, 1e-11, 1e-12])
@pytest.mark.parametrize("outliers", [0.0, 0.3])
def test_an_exact_fit_that_was_written_with_a_few_digits_less(noise, outliers):
    rng = np.random.default_rng(0)
    A = rng.normal(size=(50_000, 12))
    y = A @ rng.normal(size=12) + rng.normal(size=len(A)) * np.where(rng.random(len(A)) < outliers, 1.0, noise)
    problem = Problem(A, y, b_upper=y, weight=1.0)
    result = pmaxf.solve(problem)
    assert result.status == "optimal" and pmaxf.verify(problem, result) and not iterated_on_all_rows(result)


@pytest.mark.parametrize("kind", ["heavy tails", "rare columns"])
def test_uneven_columns_cost_no_failed_rounds(kind):
    rng = np.random.default_rng(0)
    A = rng.standard_cauchy((150_000, 80)) if kind == "heavy tails" else rng.normal(size=(150_000, 80))
    if kind == "rare columns":
        A[:, :20] *= rng.random((len(A), 20)) < 20 / len(A)
    problem = Problem(A, A @ rng.normal(size=80) + rng.normal(size=len(A)) - 0.5, weight=1.0)
    result = pmaxf.solve(problem)
    assert result.status == "optimal" and pmaxf.verify(problem, result)
    assert len(result.history) <= 5 and result.timings["step"]["calls"] <= 40


def test_hard_rows_that_all_pass_through_one_point_need_one_round():
    rng = np.random.default_rng(0)
    A = rng.normal(size=(30_000, 3))
    b = A @ rng.normal(size=3)
    result = pmaxf.solve(problem := Problem(A, b, b_upper=b, c=rng.normal(size=3)))
    assert result.status == "optimal" and pmaxf.verify(problem, result) and len(result.history) <= 2


def test_rounded_data_with_many_levels_need_few_rounds():
    """The large levels have so many rows at one residual that they alone would fill a draw by nearness."""
    rng, m = np.random.default_rng(0), 300_000
    X, level = rng.normal(size=(m, 3)).round(1), (rng.zipf(1.7, m) - 1) % 200
    y = (X @ [1, 2, 3] + 20 * rng.normal(size=200)[level] + rng.standard_t(2, m)).round(1)
    A = sp.hstack([sp.csr_array(X), sp.eye_array(200, format="csr")[level]], format="csr")
    result = pmaxf.solve(problem := Problem(A, y, b_upper=y, weight=1.0))
    assert result.status == "optimal" and pmaxf.verify(problem, result) and result.timings["pass"]["calls"] <= 7


def test_threads_share_a_pass_without_changing_its_draws():
    problem = tall_problem("sorted", m=150_000)
    one, three = (pmaxf.solve(problem, threads=count) for count in (1, 3))
    assert [step.rows for step in one.history] == [step.rows for step in three.history]
    assert np.array_equal(one.violated, three.violated) and pmaxf.verify(problem, three)


@pytest.mark.parametrize("quantile", [0.002, 0.998])
def test_an_extreme_quantile_stated_with_a_linear_cost_starts_near_its_optimum(quantile):
    rng = np.random.default_rng(0)
    A = np.column_stack([np.ones(60_000), rng.normal(size=(60_000, 7))])
    problem = Problem(A, A.sum(axis=1) + rng.normal(size=60_000), weight=1.0, c=(1 - quantile) * A.sum(axis=0))
    result = pmaxf.solve(problem)
    assert result.status == "optimal" and pmaxf.verify(problem, result)
    offset = (1 - quantile) * problem.b.sum()  # what the objective has beyond the check loss
    assert result.history[0].objective - offset < 20 * (result.objective - offset)


def test_separable_rows_with_a_thin_margin_stay_on_the_working_set():
    rng = np.random.default_rng(0)
    A = rng.normal(size=(20_000, 4))
    A[:, 0] = np.abs(A[:, 0]) ** 2 + 1e-6  # so x must be about a million units long
    result = pmaxf.elastic(Problem(A, 1.0))
    assert result.status == "optimal" and result.n_violated == 0 and not iterated_on_all_rows(result)


def test_a_fit_held_back_by_its_bounds_needs_few_rounds():
    rng = np.random.default_rng(1)
    A = rng.normal(size=(200_000, 40))
    y = A @ rng.normal(size=40) + rng.normal(size=len(A))
    problem = Problem(A, y, b_upper=y, weight=1.0, lower=0.0)
    result = pmaxf.solve(problem)
    assert result.status == "optimal" and pmaxf.verify(problem, result)
    assert len(result.history) <= 6


def test_a_sample_just_short_of_showing_a_distant_origin_takes_the_stricter_view():
    def zoom(tiny_rows, is_sample):
        slack = np.where(np.arange(1000) < tiny_rows, 3e-6, 0.5)
        problem, x, y = Problem(np.ones((1000, 1)), 1 - slack, weight=1.0), np.ones(1), np.zeros(1000)
        tally = Tally(problem, natural_units(problem), x)
        if is_sample:
            tally.add_others(problem, y, times=1.0, cost=0.0, gap=0.0, combined=np.zeros(1))
        else:
            tally.add(problem, np.ones(1000), y)
        tally.close(has_duals=True)
        return tally.zoom

    assert zoom(510, is_sample=False) < 1 and zoom(470, is_sample=False) == 1
    assert zoom(470, is_sample=True) < 1 and zoom(300, is_sample=True) == 1
