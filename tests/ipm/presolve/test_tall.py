"""Presolve against HiGHS. A wrong postsolve would be hidden by the solve as stated, so the log must show none."""

import contextlib
import io

import numpy as np
import pytest
import scipy.sparse as sp

import pmaxf
from tests.ipm.presolve.written import long_form, wide
from tests.mpi import on_ranks, uneven_share
from tests.oracle import highs_answer, rebuilt

INF = np.inf
FALLBACK = "solving the problem as stated"


def solved(problem, **settings):
    """A verified result, and its log."""
    with contextlib.redirect_stderr(io.StringIO()) as log:
        result = pmaxf.solve(problem, verbose=True, **settings)
    assert pmaxf.verify(problem, result) and FALLBACK not in log.getvalue()
    return result, log.getvalue()


def assert_as_highs(problem, status, objective):
    expected, optimum = highs_answer(problem)
    assert status == expected
    assert status != "optimal" or objective == pytest.approx(optimum, rel=1e-7, abs=1e-7)


@pytest.mark.parametrize(("family", "count"), [(long_form, 150), (wide, 12)])
def test_restatements_give_the_answers_of_highs(family, count):
    presolved = []
    for problem in map(family, range(count)):
        result, log = solved(problem)
        assert_as_highs(problem, result.status, result.objective)
        presolved += [result.status] * ("remain" in log)
    assert len(presolved) > 0.8 * count and set(presolved) == {"optimal", "infeasible", "unbounded"}


def free_directions(problem, x):
    """The dimension of the face that x lies in, and of the least face that there is."""
    A, columns = sp.csr_array(problem.A).toarray(), (problem.lower, problem.upper)
    A = A / (sizes := np.maximum(np.abs(A).sum(axis=1), 1e-300))[:, None]
    limits = problem.b / sizes, problem.b_upper / sizes
    is_tight = np.min(np.abs(A @ x - limits), axis=0) <= 1e-11 * (1 + np.abs(x).max())
    tight = A[is_tight][:, (x != columns[0]) & (x != columns[1])]
    limited = A[np.isfinite(limits).any(axis=0)][:, np.isinf(columns).all(axis=0)]
    return [part.shape[1] - (np.linalg.matrix_rank(part, 1e-10) if part.size else 0) for part in (tight, limited)]


@pytest.mark.parametrize(("family", "count"), [(long_form, 100), (wide, 6)])
def test_a_vertex_stays_a_vertex(family, count):
    for seed in range(count):
        with contextlib.redirect_stderr(io.StringIO()):
            result = pmaxf.solve(problem := family(seed), vertex=True)
        if result.status == "optimal":
            found, least = free_directions(problem, result.x)
            assert found == least, seed


def test_a_wide_problem_with_ties_comes_back_whole():
    weights = np.random.default_rng(0).integers(0, 2, 3000)
    problem = pmaxf.Problem([np.ones(3000), weights], [700, 300], b_upper=[700, 300], c=1.0, lower=0, upper=1)
    result, log = solved(problem, vertex=True)
    assert "as the dual" in log and result.x == pytest.approx(result.x.round(), abs=1e-10)


def test_split_dummies_come_back_as_a_vertex():
    rng, eye = np.random.default_rng(0), np.eye(60)
    X, y = np.c_[np.ones(60), np.eye(3)[rng.integers(0, 3, 60)]], rng.normal(size=60)
    problem = pmaxf.Problem(np.c_[X, -X, eye, -eye], y, b_upper=y, c=np.r_[np.zeros(8), np.ones(120)], lower=0)
    result, log = solved(problem, vertex=True)
    assert "remain" in log and free_directions(problem, result.x) == [0, 0]


def median_fit(form, m=6000, n=4):
    rng, eye = np.random.default_rng(0), sp.eye_array(m)
    X, y, zeros, ones = rng.normal(size=(m, n)), rng.standard_t(2, m), np.zeros(n), np.ones(m)
    if form == "native":
        return pmaxf.Problem(X, y, b_upper=y, weight=1.0)
    if form == "dual":
        return pmaxf.Problem(X.T, 0.0, b_upper=0.0, c=y, maximize=True, lower=-1, upper=1)
    X = sp.csr_array(X)
    if form == "dual, bounds as rows":
        b_upper = np.r_[zeros, ones, ones]
        return pmaxf.Problem(
            sp.vstack([X.T, eye, -eye]), np.r_[zeros, -INF * ones, -INF * ones], b_upper=b_upper, c=y, maximize=True
        )
    if form == "standard":
        return pmaxf.Problem(sp.hstack([X, -X, eye, -eye]), y, b_upper=y, c=np.r_[zeros, zeros, ones, ones], lower=0)
    if form == "inequalities":
        A, lower = sp.hstack([X, eye, -eye]), np.r_[zeros - INF, 0 * ones, 0 * ones]
        return pmaxf.Problem(sp.vstack([A, -A]), np.r_[y, -y], c=np.r_[zeros, ones, ones], lower=lower)
    if form == "epigraph":
        return pmaxf.Problem(sp.block_array([[X, eye], [-X, eye]]), np.r_[y, -y], c=np.r_[zeros, ones])
    A = sp.block_array([[X, eye, None], [None, eye, eye], [None, -eye, eye]])
    b, b_upper = np.r_[y, 0 * ones, 0 * ones], np.r_[y, INF * ones, INF * ones]
    return pmaxf.Problem(A, b, b_upper=b_upper, c=np.r_[zeros, 0 * ones, ones])


FORMS = ("standard", "inequalities", "epigraph", "named residuals", "dual", "dual, bounds as rows")


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_median_fit_is_the_tall_one(form):
    problem, seen = median_fit(form), []
    result, log = solved(problem, callback=seen.append)
    assert "6,000 rows and 4 columns remain" in log
    assert result.objective == pytest.approx(pmaxf.solve(median_fit("native")).objective, rel=1e-9)
    assert seen[-1].step.objective == pytest.approx(result.objective, rel=1e-7)
    assert seen[-1].x is None if form.startswith("dual") else seen[-1].x == pytest.approx(result.x, abs=1e-6)
    assert solved(problem, start=result)[0].objective == pytest.approx(result.objective, rel=1e-9)


def test_huge_bounds_on_slack_columns_set_no_scale():
    problem = median_fit("standard", m=10_000)
    capped = problem.replace(upper=np.where(problem.c > 0, 1e15, INF))
    assert solved(capped)[0].objective == pytest.approx(solved(problem)[0].objective, rel=1e-9)


def test_an_exact_fit_has_exact_zeros():
    problem = median_fit("epigraph", m=500)
    exact = problem.replace(b=problem.A[:, :4] @ [0.1, 0.7, 1.3, -2.0], lower=np.where(problem.c > 0, 0.0, -INF))
    assert solved(exact)[0].objective == 0


def test_repeated_rows_are_solved_once():
    rng = np.random.default_rng(0)
    A, b, copy = rng.normal(size=(2000, 3)), rng.normal(size=2000), rng.integers(0, 2000, 30_000)
    result, log = solved(pmaxf.Problem(A[copy], b[copy], weight=1.0))
    assert "2,000 rows and 3 columns remain" in log
    assert_as_highs(pmaxf.Problem(A, b, weight=np.bincount(copy)), result.status, result.objective)


def test_copies_of_a_row_share_its_dual_by_their_weights_and_hard_copies_stay_hard():
    rng = np.random.default_rng(0)
    A, b, copy = rng.normal(size=(2000, 3)), rng.normal(size=2000), rng.integers(0, 2000, 30_000)
    b[:50] = -0.05
    weight = np.where((copy < 50) & (rng.random(30_000) < 0.5), INF, rng.choice([0.0, 1.0, 7.0], 30_000))
    problem = pmaxf.Problem(A[copy], b[copy], weight=weight, c=[3000.0, 0.0, 0.0])
    result, log = solved(problem)
    assert "2,050 rows" in log and "as stated" not in log and result.y[np.isinf(weight)].any()
    assert_as_highs(problem, result.status, result.objective)


def schedule(seed, deadline=INF, tasks=400):
    """Each task follows the one before it and a random earlier one. Rows and columns are shuffled and negated."""
    rng, later = np.random.default_rng(seed), np.tile(np.arange(1, tasks), 2)
    earlier, eye = np.r_[np.arange(tasks - 1), rng.integers(0, later[: tasks - 1])], sp.eye_array(tasks, format="csr")
    rows, columns, sign = rng.permutation(len(later)), rng.permutation(tasks), rng.choice([-1.0, 1.0], tasks)
    A = (eye[later] - eye[earlier])[rows][:, columns] @ sp.diags_array(sign)
    lower, upper = np.sort([0 * sign, deadline * sign], axis=0)
    return pmaxf.Problem(A, rng.integers(1, 9, len(later)), c=sign * rng.uniform(1, 2, tasks), lower=lower, upper=upper)


@pytest.mark.parametrize(("deadline", "status"), [(INF, "optimal"), (1e4, "optimal"), (1500, "infeasible")])
def test_implied_bounds_settle_a_schedule_without_an_iteration(deadline, status):
    result, _ = solved(problem := schedule(0, deadline))
    assert result.status == status and not result.history
    assert_as_highs(problem, result.status, result.objective)


def cases():
    small = [*map(long_form, range(25)), *map(wide, range(3, 6)), schedule(1), schedule(2, 1500)]
    return [*small, *(median_fit(form, m=1200) for form in FORMS)]


def answers(comm):
    found = []
    for whole in cases():
        result, log = solved(rebuilt(whole, uneven_share(comm, whole.m), comm))
        assert pmaxf.verify(whole, result.gather())
        found.append((str(result.status), result.objective, result.x.tolist(), "Presolve" in log))
    return found


def test_three_uneven_ranks():
    first, *others = on_ranks(3, answers)
    assert all([mine[:3] for mine in other] == [roots[:3] for roots in first] for other in others)
    assert np.mean([is_presolved for *_, is_presolved in first]) > 0.9
    for problem, (status, objective, _, _) in zip(cases(), first, strict=True):
        assert_as_highs(problem, status, objective)
