import itertools

import numpy as np
import pytest
from scipy.optimize import linprog

import pmaxf
from pmaxf.decisions.exemption import worst_rows
from pmaxf.model.decisions.budgets import Budgets
from tests.mpi import on_ranks, uneven_share
from tests.streaming.blocks import streamed

SHARES = {"a": 0.2, "b": 0.15}


def chance_constraints(seed, m, n=3, rows=slice(None), comm=None):
    """The most profit within sampled capacities: two groups with budgets, one without, and a hard row."""
    rng = np.random.default_rng(seed)
    A, weight = rng.lognormal(0, 0.5, (m, n)), np.r_[np.inf, rng.integers(1, 3, m - 1)]
    capacity, group = np.r_[2, 2, np.ones(m - 2)], np.array(["a", "c", *rng.choice(["a", "b"], m - 2)])
    by_row = {"b_upper": capacity[rows], "weight": weight[rows], "group": group[rows]}
    return pmaxf.Problem(A[rows], -np.inf, **by_row, c=rng.uniform(1, 2, n), maximize=True, lower=0, comm=comm)


def is_within(problem, shares, violated):
    soft = np.isfinite(problem.weight)
    if violated[~soft | ~np.isin(problem.group, list(shares))].any():
        return False
    spent = [np.average(violated[rows := soft & (problem.group == g)], weights=problem.weight[rows]) for g in shares]
    return all(np.array(spent) <= np.array(list(shares.values())) + 1e-12)


def assert_keeps_budgets(problem, result):
    violated = problem.A @ result.x > problem.b_upper + 1e-9
    assert is_within(problem, SHARES, violated) and result.violated.tolist() == np.flatnonzero(violated).tolist()
    assert result.objective == pytest.approx(problem.c @ result.x) and pmaxf.verify(problem, result)


def best_vertex(problem):
    planes, limits = np.r_[problem.A, np.eye(problem.n)], np.r_[problem.b_upper, np.zeros(problem.n)]
    bases = np.array(list(itertools.combinations(range(len(planes)), problem.n)))
    points = np.linalg.solve(planes[bases], limits[bases][..., None])[..., 0]
    for x in points[np.argsort(-points @ problem.c)]:
        if x.min() > -1e-9 and is_within(problem, SHARES, problem.A @ x > problem.b_upper + 1e-9):
            return problem.c @ x


def test_small_problems_reach_the_best_vertex():
    gaps = []
    for seed in range(8):
        result = pmaxf.tolerate(problem := chance_constraints(seed, 30), SHARES)
        assert_keeps_budgets(problem, result)
        gaps.append(1 - result.objective / best_vertex(problem))
    assert min(gaps) > -1e-8 and np.sum(np.array(gaps) < 1e-8) >= 7 and max(gaps) < 0.01


def test_one_unknown_gives_the_quantile():
    losses = np.random.default_rng(0).standard_t(3, 20_000)
    result = pmaxf.tolerate(pmaxf.Problem(np.ones((20_000, 1)), losses, c=1), 0.29)
    assert (result.n_violated, result.objective) == (5800, pytest.approx(np.sort(losses)[-5801]))


def test_a_far_origin_hides_no_violation():
    times = 1.7e9 + np.arange(100.0)
    result = pmaxf.tolerate(pmaxf.Problem(np.ones((100, 1)), times, c=1), 0.1)
    assert (result.n_violated, result.x[0]) == (10, pytest.approx(times[89], abs=1e-3))


def test_no_share_is_the_ordinary_optimum():
    problem = chance_constraints(0, 30)
    result = pmaxf.tolerate(problem, 0)
    assert result.status == "optimal" and pmaxf.verify(problem, result)
    assert result.objective == pytest.approx(-linprog(-problem.c, problem.A, problem.b_upper).fun)


def test_statuses_are_proved():
    # x ≥ 1, 2, 3 and x ≤ 0, −1, −2: at least half of the rows fail.
    opposed = {"A": np.repeat([[1], [-1]], 3, axis=0), "b": [1, 2, 3, 0, 1, 2], "group": list("aaabbb")}
    for extra, share, status in [
        ({}, 0.5, "optimal"),
        ({}, 0.4, "infeasible"),
        ({}, {"a": 0.7, "b": 0.7}, "infeasible"),
        ({"c": 1}, {"a": 1}, "unbounded"),
        ({"c": -1}, {"a": 1}, "optimal"),
        ({"weight": [np.inf, 1, 1, np.inf, 1, 1]}, 1, "infeasible"),
    ]:
        result = pmaxf.tolerate(problem := pmaxf.Problem(**opposed, **extra), share)
        if share == {"a": 0.7, "b": 0.7}:  # each group alone could be met, and so could their sum
            assert result.status in ("infeasible", "over_budget") and result.details["over_budget"]
        else:
            assert result.status == status
        assert pmaxf.verify(problem, result)


def test_a_column_that_only_a_few_rows_limit_is_unbounded():
    rng = np.random.default_rng(0)
    A = np.column_stack([np.ones(3000), rng.normal(size=3000), np.arange(3000) < 30])
    b = A @ [10, 1, -50] + rng.standard_t(2, 3000)
    result = pmaxf.tolerate(problem := pmaxf.Problem(A, b, c=A.mean(axis=0)), 0.05)
    assert result.status == "unbounded" and pmaxf.verify(problem, result)


def test_verify_rejects_false_claims():
    problem = chance_constraints(0, 30)
    result = pmaxf.tolerate(problem, SHARES)
    assert not pmaxf.verify(problem, result.restated(details={"share": {"a": 0.0, "b": 0.0}}))
    assert not pmaxf.verify(problem, result.restated(x=1.01 * result.x, objective=1.01 * result.objective))
    assert not pmaxf.verify(problem, result.restated(status=pmaxf.Status.OVER_BUDGET))
    strict = pmaxf.tolerate(problem, 0)
    assert not pmaxf.verify(problem, strict.restated(details=result.details))


@pytest.mark.parametrize(
    ("share", "message"),
    [(5, "from 0 to 1"), (np.nan, "from 0 to 1"), ({"a": -0.1}, "group 'a'"), ({"aa": 0.1}, "Did you mean 'a'")],
)
def test_bad_shares(share, message):
    with pytest.raises(pmaxf.InputError, match=message):
        pmaxf.tolerate(chance_constraints(0, 30), share)


def test_a_checkpoint_resumes_and_loses_nothing(tmp_path):
    problem, path = chance_constraints(1, 200), tmp_path / "saved.h5"
    stop = {"callback": lambda progress: progress.step.phase == "stage"}
    first = pmaxf.checkpointed(pmaxf.tolerate, problem, path, share=SHARES, **stop)
    second = pmaxf.checkpointed(pmaxf.tolerate, problem, path, share=SHARES, time_limit=0)
    assert (first.status, second.status, second.objective) == ("interrupted", "feasible", first.objective)


@pytest.mark.parametrize("seed", range(10))
def test_the_worst_rows_fill_each_budget(seed):
    rng = np.random.default_rng(seed)
    b, weight = rng.normal(size=500).round(seed % 3) * 10.0**seed, rng.integers(1, 2 + seed, 500)
    problem = pmaxf.Problem(np.ones((500, 1)), b, weight=weight, group=rng.integers(0, 4, 500))
    budgets = Budgets(problem, {"0": rng.random(), "1": 0.0, "2": 1.0})
    exempt = worst_rows(budgets, np.zeros(1), budgets.allowance)(problem)
    assert not exempt[problem.group % 2 == 1].any() and exempt[problem.group == 2].all()
    kept, exempt = ~exempt & (problem.group == 0), exempt & (problem.group == 0)
    assert b[exempt].min() >= b[kept].max()
    assert 0 <= budgets.allowance[0] - weight[exempt].sum() < weight.max()


def _tolerate_on(comm, m):
    problem = chance_constraints(2, m, rows=uneven_share(comm, m), comm=comm)
    result = pmaxf.tolerate(problem, SHARES)
    assert pmaxf.verify(problem, result)
    return result.gather()


def test_three_ranks():
    problem = chance_constraints(2, 300)
    result = on_ranks(3, _tolerate_on, 300)[0]
    assert_keeps_budgets(problem, result)
    assert result.objective == pytest.approx(pmaxf.tolerate(problem, SHARES).objective, rel=5e-3)


def test_streamed_rows():
    problem = chance_constraints(3, 20_000)
    result = pmaxf.tolerate(twin := streamed(problem), SHARES)
    assert pmaxf.verify(twin, result)
    assert_keeps_budgets(problem, result.gather())
    assert result.objective == pytest.approx(pmaxf.tolerate(problem, SHARES).objective, rel=5e-3)
