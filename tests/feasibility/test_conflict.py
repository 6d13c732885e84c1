import numpy as np
import pytest
import scipy.sparse as sp

import pmaxf
from benchmarks.search import random_system
from pmaxf.feasibility.conflicts import irreducible
from pmaxf.feasibility.decided_rows import hopeless_rows
from tests.feasibility.systems import assert_irreducible, can_hold, chains, labelled
from tests.mpi import on_ranks, uneven_share
from tests.streaming.blocks import streamed


@pytest.mark.parametrize("seed", range(30))
def test_no_row_can_be_left_out(seed):
    whole = random_system(seed)
    rows = ~hopeless_rows(whole, 1e-8) if seed % 5 else np.ones(whole.m, bool)
    bounds = {"lower": whole.lower, "upper": whole.upper} if seed % 3 else {}
    problem = pmaxf.Problem(whole.A[rows], whole.b[rows], b_upper=whole.b_upper[rows], **bounds)
    result = pmaxf.conflict(problem)
    if can_hold(problem, np.arange(problem.m)):
        assert result.status == "feasible"
    else:
        assert_irreducible(problem, result)


def test_a_feasible_system_gives_a_point():
    problem = pmaxf.generate(pmaxf.Family("feasible", 200, 5))
    result = pmaxf.conflict(problem)
    assert (result.status, result.n_violated, result.certificate) == ("feasible", 0, None)
    assert np.all(problem.A @ result.x >= problem.b - 1e-7)
    assert pmaxf.verify(problem, result)


def test_rows_that_the_bounds_make_needless_are_left_out():
    # x ≥ 1 by a row or by its bound, and y ≥ x, contradict y ≤ 0.
    result = pmaxf.conflict(pmaxf.Problem([[1, 0], [-1, 1], [0, -1]], [2, 0, 0], lower=[1, -np.inf]))
    assert list(result.violated) == [1, 2]
    assert np.sign(result.z).tolist() == [1, 0]


def test_an_empty_row_is_a_conflict_by_itself():
    result = pmaxf.conflict(pmaxf.Problem(sp.csr_array([[1.0], [0.0]]), [0, -2], b_upper=[1, -1]))
    assert (result.status, result.certificate.tolist()) == ("infeasible", [0, -1])


def test_tall_and_badly_scaled():
    rng, A = np.random.default_rng(0), labelled(20_000, 6)
    rows, columns = 10 ** rng.uniform(-6, 6, len(A)), 10 ** rng.uniform(-4, 4, 6)
    scaled, plain = pmaxf.Problem(A * rows[:, None] * columns, 1e-6 * rows), pmaxf.Problem(A, 1.0)
    result = pmaxf.conflict(scaled)
    assert pmaxf.verify(scaled, result)
    assert (result.status, result.n_violated, can_hold(plain, result.violated)) == ("infeasible", 7, False)


def test_a_long_schedule_in_unix_milliseconds_that_is_late_by_one():
    n, now = 70, 1.7e12
    durations = np.random.default_rng(0).integers(1, 9, n - 1)
    chain = np.vstack([np.eye(n - 1, n, 1) - np.eye(n - 1, n), np.eye(1, n), -np.eye(1, n, n - 1)])
    b = np.r_[durations, now, 1 - now - durations.sum(), np.full(8, now)]
    result = pmaxf.conflict(pmaxf.Problem(np.vstack([chain, np.eye(n)[1:9]]), b))
    assert (result.status, list(result.violated)) == ("infeasible", list(range(n + 1)))


def test_a_faint_conflict_near_the_origin(shared):
    problem = pmaxf.read(shared / "data/netlib/infeasible/cplex2.mps")
    result = pmaxf.conflict(problem, time_limit=20)
    assert result.status == "infeasible" and pmaxf.verify(problem, result)


def test_too_many_columns_to_pivot_on(monkeypatch):
    monkeypatch.setattr(irreducible, "_MOST_COLUMNS", 0)
    by_row, by_column = chains(2, 8)
    problem = pmaxf.Problem(**by_row, **by_column)
    assert_irreducible(problem, pmaxf.conflict(problem))


def test_a_run_out_of_time_does_not_claim_a_conflict():
    assert pmaxf.conflict(pmaxf.Problem(labelled(200, 6), 1.0), time_limit=0).status == "time_limit"


@pytest.mark.parametrize("name", ["galenet.mps", "forest6.mps", "ex72a.mps", "mondou2.mps"])
def test_netlib(shared, name):
    problem = pmaxf.read(shared / "data/netlib/infeasible" / name)
    assert_irreducible(problem, pmaxf.conflict(problem))


@pytest.mark.parametrize("bounds", [{}, {"lower": -3, "upper": 3}])
@pytest.mark.parametrize("seed", range(3))
def test_a_large_conflict_is_found_without_pivots(monkeypatch, seed, bounds):
    monkeypatch.setattr(irreducible, "_MOST_COLUMNS", 0)
    monkeypatch.setattr(irreducible, "_FEW_ROWS", 0)
    rng = np.random.default_rng(seed)
    A, b = rng.normal(size=(100, 15)) * (rng.random((100, 15)) < 0.6), rng.normal(size=100)
    problem = pmaxf.Problem(sp.csr_array(A), b, b_upper=np.where(np.arange(100) < 3, b, np.inf), **bounds)
    assert_irreducible(problem, pmaxf.conflict(problem))


def _noisy_system(seed, rows=slice(None), comm=None):
    rng = np.random.default_rng(seed)
    A, b = rng.normal(size=(40, 3)), rng.normal(size=40) - 0.7
    return pmaxf.Problem(A[rows], b[rows], lower=[-np.inf, 0, -1], comm=comm)


def _assert_disjoint_and_complete(problem, results):
    rows = np.concatenate([result.violated for result in results])
    assert len(results) > 1 and len(set(rows)) == len(rows)
    assert can_hold(problem, np.setdiff1d(np.arange(problem.m), rows))
    for result in results:
        assert_irreducible(problem, result)


@pytest.mark.parametrize("seed", range(5))
def test_conflicts_share_no_row_and_leave_a_feasible_rest(seed):
    problem = _noisy_system(seed)
    _assert_disjoint_and_complete(problem, pmaxf.conflicts(problem))


def test_a_feasible_system_has_no_conflicts():
    assert pmaxf.conflicts(pmaxf.Problem([[1], [-1]], [0, -1])) == []


def test_conflicts_that_stop_short_say_so():
    assert pmaxf.conflicts(_noisy_system(0), time_limit=0)[-1].status == "time_limit"
    stopped = pmaxf.conflicts(_noisy_system(0), callback=lambda progress: progress.step.phase == "conflict")
    assert [result.status for result in stopped] == ["infeasible", "interrupted"]


def test_a_checkpoint_keeps_the_conflicts_found(tmp_path):
    problem, path = _noisy_system(0), tmp_path / "saved.h5"
    first = pmaxf.checkpointed(pmaxf.conflict, problem, path, all_disjoint=True, callback=lambda _: True)
    second = pmaxf.checkpointed(pmaxf.conflict, problem, path, all_disjoint=True)
    assert (first.status, second.status) == ("interrupted", "infeasible")
    assert second.details["conflicts"][0] == first.details["conflicts"][0]
    assert len(second.history) == len(second.details["conflicts"]) - 1
    assert pmaxf.verify(problem, second)


def test_verify_rejects_a_list_that_leaves_a_conflict_or_splits_one():
    problem = _noisy_system(0)
    one, union = pmaxf.conflict(problem), pmaxf.conflict(problem, all_disjoint=True)
    assert not pmaxf.verify(problem, one.restated(details={"conflicts": [one.violated.tolist()]}))
    first, *others = union.details["conflicts"]
    assert not pmaxf.verify(problem, union.restated(details={"conflicts": [first[:1], first[1:], *others]}))


def _conflicts_on(comm):
    return [result.gather() for result in pmaxf.conflicts(_noisy_system(1, uneven_share(comm, 40), comm))]


def test_conflicts_on_three_ranks():
    _assert_disjoint_and_complete(_noisy_system(1), on_ranks(3, _conflicts_on)[0])


def test_streamed_rows_are_loaded():
    problem = pmaxf.Problem([[1, 0], [0, 1], [-1, 0], [1, 1], [0, -1]], [2, 2, -1, -9, -1])
    twin = streamed(problem)
    assert_irreducible(problem, result := pmaxf.conflict(twin))
    each = pmaxf.conflicts(twin)
    assert sorted(one.violated.tolist() for one in each) == [[0, 2], [1, 4]]
    assert all(pmaxf.verify(twin, one) for one in (result, *each))
