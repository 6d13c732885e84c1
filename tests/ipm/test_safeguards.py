"""Each of the solver's later attempts and safeguards, on a problem that needs it."""

import numpy as np
import pytest
import scipy.sparse as sp

import pmaxf
from benchmarks.differential import restatements, trials
from pmaxf import Problem
from pmaxf.ipm import all_rows, conditioning
from pmaxf.ipm.loop import regularised
from tests.oracle import highs_answer, random_lp, rebuilt


def quadratic(seed):
    """A small LP, plain, shifted, rescaled or with mixed columns, with a quadratic cost, which rules out a finish."""
    rng, lp = np.random.default_rng(seed), random_lp(9000 + seed)
    lp = rebuilt(lp, A=sp.csr_array(lp.A).toarray(), maximize=False)
    if restate := (None, restatements.shifted, restatements.rescaled, restatements.mixed)[seed % 4]:
        lp = restate(lp, rng)[0]
    return rebuilt(lp, q=10 ** rng.uniform(-4, 1) * (rng.random(lp.n) < rng.choice([0.5, 1])))


@pytest.mark.parametrize(
    "seeds",
    [(3, 51, 118, 166, 271), (17, 29, 109, 225, 265), (53, 177, 209)],
    ids=["pivoting", "nearer origin", "certificate after convergence"],
)
def test_later_attempts_answer_what_the_first_does_not(seeds):
    for problem in map(quadratic, seeds):
        result = pmaxf.solve(problem)
        assert result.status.is_answer and pmaxf.verify(problem, result)


@pytest.mark.parametrize(
    "seed", [303325, 300706, 300280, 302018], ids=["faint proof", "first phase", "tiny slacks", "more tiny slacks"]
)
def test_trials_that_need_a_safeguard(seed):
    assert trials.run(trials.draw(seed)) == "right"


def flow(nodes, seed=0, shift=0.0):
    """A sparse minimum-cost flow, whose equalities add up to zero. Every arc may carry `shift` more."""
    rng, arcs, eye = np.random.default_rng(seed), 4 * nodes, sp.eye_array(nodes, format="csc")
    A = sp.csr_array(eye[:, rng.integers(nodes, size=arcs)] - eye[:, rng.integers(nodes, size=arcs)])
    b = A @ (shift + rng.integers(0, 5, arcs))
    return Problem(A, b, b_upper=b, c=rng.integers(1, 9, arcs), lower=shift, upper=shift + 9)


def test_a_failed_factorisation_raises_the_margin(monkeypatch):
    monkeypatch.setattr(regularised, "_FIRST_MARGIN", 1e-19)
    monkeypatch.setattr(regularised, "_LEAST_DELTA", 0.0)
    monkeypatch.setattr(all_rows, "finish", lambda *_: None)
    usual, result = highs_answer(flow(100))[1], pmaxf.solve(flow(100))
    assert result.objective == pytest.approx(usual, rel=1e-7) and len(result.history) < 15


@pytest.mark.parametrize("shift", [1e5, 1e6, 1.7e9])
@pytest.mark.parametrize(("nodes", "seed"), [(40, 2), (200, 1)])
def test_a_sparse_lp_at_a_distant_origin_does_not_stop_at_its_interior_point(nodes, seed, shift):
    plain, shifted = flow(nodes, seed), flow(nodes, seed, shift)
    assert plain.c @ (pmaxf.solve(shifted).x - shift) == pytest.approx(highs_answer(plain)[1], abs=1e-3)


def test_certificates_are_cleared_of_traces_where_there_is_no_finish(monkeypatch):
    monkeypatch.setattr(all_rows, "finish", lambda *_: None)
    rng = np.random.default_rng(0)
    A = rng.normal(size=(30, 4))
    A[1] = -A[0]
    result = pmaxf.solve(Problem(A, np.r_[1.0, 1.0, np.full(28, -50.0)]))
    assert result.status == "infeasible" and np.flatnonzero(result.certificate).tolist() == [0, 1]


def test_a_start_at_a_vertex_does_not_jam():
    problem = rebuilt(flow(200), upper=np.inf)
    cold, at_bounds = pmaxf.solve(problem), pmaxf.solve(problem, start=np.zeros(problem.n))
    assert at_bounds.status == "optimal" and len(at_bounds.history) <= len(cold.history) + 4


def test_bounds_that_are_written_as_rows_are_treated_as_bounds():
    arcs = flow(100)
    capacity = np.where(np.arange(arcs.n) % 4, 9.0, 0.0)
    A, b = sp.vstack([arcs.A, sp.eye_array(arcs.n)], format="csr"), arcs.A @ (capacity / 3)
    result = pmaxf.solve(Problem(A, np.r_[b, arcs.lower], b_upper=np.r_[b, capacity], c=arcs.c))
    assert result.status == "optimal" and not result.x[::4].any()


def test_without_memory_for_a_new_matrix_the_columns_stay_as_they_are(monkeypatch):
    monkeypatch.setattr(conditioning, "has_room", lambda *_: False)
    monkeypatch.delattr(conditioning, "_with_new_columns")
    k = np.arange(21.0)
    y = k + k % 3
    result = pmaxf.solve(Problem(np.c_[np.ones(21), 1e6 + k], y, b_upper=y, weight=1.0))
    assert (result.status, result.x[1]) == ("optimal", pytest.approx(1))
