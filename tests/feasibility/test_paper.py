import numpy as np
import pytest

import pmaxf
from pmaxf import Problem
from pmaxf.feasibility.centring import best_multiple
from pmaxf.model.checks.violation import violated_rows
from tests.oracle import highs_answer, random_lp, rebuilt, tall_problem


def paper(problem, **settings):
    result = pmaxf.maxf(problem, method="paper", **settings)
    assert pmaxf.verify(problem, result)
    return result


def test_no_row_that_the_start_satisfies_is_lost():
    for seed in range(80):
        problem = rebuilt(random_lp(seed), weight=None)
        start = np.clip(np.random.default_rng(seed).integers(-2, 3, problem.n), problem.lower, problem.upper)
        activity = problem.A @ start
        missed = np.flatnonzero((activity < problem.b) | (activity > problem.b_upper))
        result = paper(problem, start=start)
        assert set(result.violated) <= set(missed), seed
        counts = [step.n_violated for step in result.history]
        assert counts == sorted(counts, reverse=True) and counts[-1] == result.n_violated


def test_hard_rows_hold_or_are_proved_impossible():
    for seed in range(100, 180):
        problem = random_lp(seed)
        is_possible = highs_answer(problem.without_objective(1.0))[0] == "optimal"
        for start in (None, np.full(problem.n, 9.0)):
            result = paper(problem, start=start)
            assert result.status in (("optimal", "feasible") if is_possible else ("infeasible",)), seed
            assert not is_possible or np.isfinite(problem.weight[result.violated]).all()


def test_the_answer_is_the_centre_of_its_rows():
    result = paper(Problem([[1], [-1], [1]], [0, -2, 5], lower=-9, upper=11), start=[0.0])
    assert list(result.violated) == [2]
    assert result.x == pytest.approx([1], abs=0.05)


def test_an_open_cone_is_centred_at_a_finite_distance():
    result = paper(Problem(np.eye(2), 1.0))
    assert result.status == "optimal"
    assert result.x[0] == pytest.approx(result.x[1], rel=0.05) and 10 < result.x[0] < 1e4


def test_opposed_rows_hold_exactly_while_the_rest_are_centred():
    result = paper(
        Problem([[1, 0, 0], [-1, 0, 0], [0, 0.1, 0.3], [0, -0.1, -0.3]], [0, 0, 0.7, -0.7], lower=-1, upper=9)
    )
    assert result.n_violated == 0 and result.x[0] == 0
    assert np.all((result.x[1:] > -0.5) & (result.x[1:] < 8.5))


def test_it_satisfies_more_than_the_elastic_lp_on_planted_outliers():
    problem = pmaxf.generate(pmaxf.Family("outliers", 20_000, 8))
    assert paper(problem).n_violated < 0.9 * pmaxf.elastic(problem).n_violated


def test_the_best_multiple_respects_satisfied_rows_and_bounds():
    rows = Problem([[1], [1], [1], [-1]], [2, 4, 8, -6]).without_objective(1.0)
    with np.errstate(all="ignore"):
        assert 4 <= best_multiple(rows, np.ones(1), 1e-8)[0] <= 6
        assert 2 <= best_multiple(rows.replace(upper=3.0), np.ones(1), 1e-8)[0] <= 3


def test_scaling_keeps_an_equality_that_holds_within_a_loose_tolerance():
    problem = Problem([[1], [1]], [1, 2], b_upper=[1, np.inf], weight=[5, 1])
    assert pmaxf.maxf(problem, start=[1 + 1e-5], method="paper", tolerance=1e-4).objective == 1


def test_tiny_limits_are_not_met_by_zero():
    problem = rebuilt(tall_problem("nearly separable", m=500), b=1e-12)
    assert violated_rows(problem, np.zeros(problem.n)).all()
    assert paper(problem).n_violated < 10


def test_a_row_that_nearly_holds_but_conflicts_does_not_stop_the_centring():
    problem = Problem([[1, 0], [-1, 0], [0, 1]], [1 + 5e-8, -1, 0], lower=-5, upper=[5, 4])
    result = paper(problem, start=[1.0, 0.0])
    assert result.n_violated == 1 and result.x[1] > 1
