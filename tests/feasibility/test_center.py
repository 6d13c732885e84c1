import numpy as np
import pytest
import scipy.optimize

import pmaxf
from pmaxf import Problem
from tests.oracle import highs_answer, random_lp, rebuilt, tall_problem, widest_slack


def centre(problem, **settings):
    result = pmaxf.center(problem, **settings)
    assert pmaxf.verify(problem, result)
    return result


def test_a_box_has_its_middle():
    result = centre(Problem(np.eye(3), [0, -4, 1e6], b_upper=[1, 2, 1e6 + 1e-2]))
    assert result.x == pytest.approx([0.5, -1, 1e6 + 5e-3], abs=1e-7)
    assert result.objective == pytest.approx(2 * np.log(0.5 * 3 * 5e-3), rel=1e-6)


def test_a_simplex_has_its_centroid():
    assert centre(Problem(-np.ones((1, 4)), -1.0, lower=0)).x == pytest.approx(np.full(4, 1 / 5))


def test_a_weighted_simplex_given_by_an_equality():
    sizes = np.array([1e-3, 1.0, 50.0, 1e4])
    assert centre(Problem([sizes], 1.0, b_upper=1.0, lower=0)).x == pytest.approx(1 / (4 * sizes))


def test_repeating_a_row_pushes_the_centre_away_and_weights_do_not():
    assert centre(Problem([[1]] * 3 + [[-1]], [0, 0, 0, -1], weight=[0, 5, 1, 9])).x == pytest.approx([0.75])


def test_many_distant_rows_balance_the_bounds_that_they_press_against():
    rng = np.random.default_rng(0)
    A = rng.normal(size=(30_000, 40)) + rng.uniform(0, 2, 40)
    A = A[A.sum(axis=1) > 0]
    result = centre(Problem(A, 1e-3, lower=-100, upper=100))
    assert result.status == "optimal"
    x = result.x
    assert A.T @ (1 / (A @ x - 1e-3)) == pytest.approx(1 / (100 - x) - 1 / (100 + x), rel=1e-6, abs=1e-6)


def test_a_hessian_sample_can_grow_while_equalities_are_held():
    rng = np.random.default_rng(0)
    A = rng.normal(size=(20_000, 30))
    A[:, 1:15] = A[:, :1] + A[:, 1:15] * (rng.random((20_000, 14)) < 1e-3)  # directions that few rows see
    b, b_upper = -1 - rng.random(20_000), np.full(20_000, np.inf)
    b[0] = b_upper[0] = 0.01
    result = centre(Problem(A, b, b_upper=b_upper))
    assert result.status == "optimal" and A[0] @ result.x == pytest.approx(0.01)


def test_empty_rows_and_columns_and_dependent_columns_are_ordinary():
    result = centre(Problem([[1, 2, 0], [0, 0, 0], [0, 0, 0]], [0, 0, -1], b_upper=[4, np.inf, np.inf]))
    assert result.status == "optimal"
    assert result.x[0] + 2 * result.x[1] == pytest.approx(2)


@pytest.mark.parametrize(
    ("problem", "status"),
    [
        (Problem([[1, 1], [-1, -1]], [1, 0]), "infeasible"),
        (Problem([[1, 1], [-1, -1]], [1, -1], lower=-5, upper=5), "no_interior"),
        (Problem([[1, 1]], 0.0, b_upper=0.0, lower=0), "no_interior"),
        (Problem([[1, 0], [0, 1], [-1, -1]], 0.0), "no_interior"),
        (Problem([[1, 0], [0, 1]], 0.0, b_upper=[1, np.inf]), "unbounded"),
    ],
)
def test_sets_without_a_centre(problem, status):
    assert centre(problem).status == status


def test_a_thin_set_is_not_flat():
    result = centre(Problem([[1, 1], [-1, -1]], [1, -1 - 1e-5], lower=0))
    assert (result.status, result.x) == ("optimal", pytest.approx([0.5, 0.5], abs=1e-4))


def test_random_sets_get_the_status_that_highs_implies():
    statuses = set()
    for seed in range(120):
        problem = random_lp(seed)
        status = centre(problem).status
        if highs_answer(rebuilt(problem, weight=None, c=None))[0] == "infeasible":
            assert status == "infeasible", seed
        else:
            assert status in (("optimal", "unbounded") if widest_slack(problem) > 1e-7 else ("no_interior",)), seed
        statuses.add(status)
    assert len(statuses) == 4


def test_a_tall_centre_matches_a_general_optimiser():
    problem = tall_problem("polytope", m=20_000)
    A, b = problem.A, problem.b
    root = scipy.optimize.root(lambda x: A.T @ (1 / (A @ x - b)), np.zeros(problem.n), tol=1e-12)
    assert centre(problem).x == pytest.approx(root.x, abs=1e-8)
    assert centre(problem, start=np.full(problem.n, 50.0)).x == pytest.approx(root.x, abs=1e-8)


def test_a_centre_moves_with_the_origin():
    k = np.arange(30.0)
    y = k / 3 + np.random.default_rng(0).uniform(-1, 1, 30)
    near = centre(Problem(np.c_[k, np.ones(30)], y - 2, b_upper=y + 2))
    for time, level in ((1.7e9, 0), (0, 1.7e9)):
        far = centre(Problem(np.c_[k + time, np.ones(30)], y - 2 + level, b_upper=y + 2 + level))
        assert (far.status, far.x[0]) == ("optimal", pytest.approx(near.x[0], rel=1e-5))


def test_huge_bounds_close_a_cone():
    result = centre(Problem([[1, -1]], 1.0, lower=-1e11, upper=1e11))
    assert (result.status, result.x) == ("optimal", pytest.approx(np.array([1e11, -1e11]) / 5**0.5))


def test_a_market_that_takes_nothing_leaves_no_interior():
    A, b = np.r_[np.kron(np.eye(2), np.ones(2)), np.kron(np.ones(2), np.eye(2))], [984, 0, 313, 671]
    problem = Problem(A, b, b_upper=b, lower=0)
    assert centre(problem).status == "no_interior"
    assert pmaxf.maxf(problem, method="paper").status == "optimal"


@pytest.mark.parametrize("seed", range(6))
def test_limits_that_the_first_feasible_point_nearly_meets_keep_their_places(seed):
    rng = np.random.default_rng(seed)
    A, x = rng.normal(size=(8000, 4)), rng.normal(size=4)
    b, b_upper = A @ x - 1e-6 * rng.random(8000), np.full(8000, np.inf)
    b[:2] = b_upper[:2] = A[:2] @ x
    assert centre(Problem(A, b, b_upper=b_upper)).status == "optimal"
