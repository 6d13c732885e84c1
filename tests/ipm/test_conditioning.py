"""Nearly dependent columns and distant origins, against the same problem in well-conditioned variables."""

import numpy as np
import pytest
import scipy.sparse as sp

import pmaxf
from benchmarks.differential import trials
from benchmarks.differential.restatements import repeated, with_slacks
from pmaxf import Problem
from pmaxf.ipm import all_rows
from pmaxf.model.dependence import find_dependence
from tests.oracle import highs_answer


def fit(X, y, **more):
    return Problem(X, y, b_upper=y, weight=1.0, **more)


def assert_optimum(problem, optimum):
    result = pmaxf.solve(problem)
    assert (result.status, result.objective) == ("optimal", pytest.approx(optimum, rel=1e-7))
    assert pmaxf.verify(problem, result)
    return result


@pytest.mark.parametrize("seed", range(4))
def test_a_cubic_in_the_year_as_a_textbook_lp(seed):
    rng = np.random.default_rng(seed)
    year, y = rng.integers(1990, 2021, 25), rng.normal(size=25)
    problem = fit(np.vander(year, 4), y)
    problem = repeated(problem, rng)[0] if seed % 2 else problem
    assert_optimum(with_slacks(problem, rng)[0], highs_answer(fit(np.vander(year - 2005, 4), y))[1])


@pytest.mark.parametrize("is_free_too", [False, True])
def test_a_nearly_dependent_column_is_found_among_many_sparse_ones(is_free_too):
    A = sp.vstack([sp.eye_array(150), sp.csr_array(np.random.default_rng(0).random((60, 150)) < 0.05)], format="csr")
    freedom = np.r_[np.ones(150), is_free_too]
    for own_entry, count in ((1e-6, 1), (0.1, 0)):  # the last column is the sum of two others, but for a row of its own
        wider = sp.block_array([[A, A[:, [3]] + A[:, [7]]], [None, sp.csr_array([[own_entry]])]], format="csr")
        found = find_dependence(Problem(wider, 0.0).rows, np.ones(211), freedom, freedom == 0)
        assert (0 if found is None else len(found.columns)) == count


def test_an_unused_column_with_a_distant_bound_does_not_hide_a_contradiction():
    now = 1.7e9
    A, limits = [[3, 3, -1, 0], [6, 6, -2, 0]], {"b": [3 * now - 1, -np.inf], "b_upper": [np.inf, 6 * now - 4]}
    result = pmaxf.solve(Problem(A, **limits, lower=[-np.inf, now, -np.inf, now]))
    assert result.status == "infeasible"


def test_a_minimax_polynomial_in_monomials():
    t, one = np.linspace(0, 1, 200), np.ones((200, 1))

    def minimax(B):
        return Problem(np.block([[B, one], [-B, one]]), 1e3 * np.r_[t**0.5, -(t**0.5)], c=np.eye(12)[-1])

    assert_optimum(
        minimax(np.vander(t, 11)), highs_answer(minimax(np.polynomial.chebyshev.chebvander(2 * t - 1, 10)))[1]
    )


@pytest.mark.parametrize("store", [np.array, sp.csr_array])
def test_redundant_columns_share_their_coefficient(store):
    rng = np.random.default_rng(0)
    X, y = np.c_[np.eye(3)[rng.integers(3, size=61)], rng.normal(size=61)], rng.normal(size=61)
    x = assert_optimum(fit(store(np.c_[X, X[:, 3], np.ones(61)]), y), highs_answer(fit(X, y))[1]).x
    assert x[3] == pytest.approx(x[4]) and np.abs(x).max() < 1


def test_a_callback_sees_the_stated_variables():
    t, y, seen = 1.7e9 + np.arange(21), np.arange(21.0) + np.arange(21) % 3, []
    result = pmaxf.solve(fit(np.c_[np.ones(21), t], y), callback=lambda progress: seen.append(progress.x))
    assert seen[-1] == pytest.approx(result.x, rel=1e-4)


def test_a_distant_origin_is_moved_where_there_is_no_finish(monkeypatch):
    monkeypatch.setattr(all_rows, "finish", lambda *_: None)
    rng = np.random.default_rng(0)
    A, y = np.c_[np.ones(101), rng.integers(-9, 9, (101, 2))], rng.integers(-50, 50, 101)
    result = pmaxf.solve(fit(A, y + 1.7e9))
    assert result.objective == pytest.approx(highs_answer(fit(A, y))[1], abs=1e-3)


def test_a_deadline_in_unix_time_that_is_a_second_short():
    problem = Problem([[-1, 1], [1, 0], [0, 1]], [60, 1.7e9, -np.inf], b_upper=[np.inf, np.inf, 1.7e9 + 59])
    for call in (pmaxf.solve, pmaxf.center, pmaxf.conflict):
        assert (result := call(problem)).status == "infeasible" and pmaxf.verify(problem, result)
    assert pmaxf.maxf(problem, method="paper").n_violated == 1


def test_two_equalities_in_unix_time_that_differ_by_a_second():
    b = [1.7e9, 1.7e9 + 1]
    problem = Problem([[1], [1]], b, b_upper=b)
    assert pmaxf.solve(problem).status == pmaxf.center(problem).status == "infeasible"


def test_noise_in_the_last_digits_is_not_a_contradiction():
    b = [0.3333333333, 0.6666666667, 1.0000000001]
    problem = Problem([[1, 0], [0, 1], [1, 1]], b, b_upper=b, c=[1, 1], lower=0)
    assert_optimum(problem, 1)
    assert pmaxf.conflict(problem).status == "feasible"
    assert pmaxf.maxf(problem, method="paper").objective == 0


def test_a_slice_of_the_differential_benchmark():
    drawn = {seed: trials.draw(seed) for seed in range(100, 250)}
    outcomes = {seed: trials.run(trial) for seed, trial in drawn.items() if "time_limit" not in trial.settings}
    assert [seed for seed, outcome in outcomes.items() if outcome not in ("right", "no answer")] == []
    assert list(outcomes.values()).count("no answer") <= 1


def test_a_vast_box_excuses_no_contradiction():
    # x + y must be both at least 1.7e9 + 3 and at most 1.7e9, and the cost drives x and y to opposite corners.
    problem = pmaxf.Problem([[1, 1], [-2, -2]], [1.7e9 + 3, -3.4e9], c=[1, -1], lower=-1e15, upper=1e15)
    assert pmaxf.solve(problem).status == "infeasible"
    far = pmaxf.Result(
        "solve", pmaxf.Status.FEASIBLE, np.array([-1e15 + 1.7e9, 1e15]), -2e15 + 1.7e9, 0, np.empty(0, int)
    )
    assert not pmaxf.verify(problem, far)


@pytest.mark.parametrize("seed", [100674, 102145, 210700, 231058, 404002, 404745])
def test_answers_in_vast_boxes_and_mixed_columns(seed):
    assert trials.run(trials.draw(seed)) == "right"
