"""MaxF on streamed and very tall rows, with condensed problems made small so that the systems can be."""

import numpy as np
import pytest
from scipy.linalg import block_diag

import pmaxf
from benchmarks.search import WIDTH, planted_plane
from benchmarks.search_peers import recount
from pmaxf.feasibility.search import condensed, condensing
from tests.feasibility.systems import labelled, mixed
from tests.streaming.blocks import Blocks, streamed


@pytest.fixture(autouse=True)
def small_condensed_problems(monkeypatch):
    monkeypatch.setattr(condensing, "ENTRIES", 2e5)
    monkeypatch.setattr(condensing, "ROWS_PER_COLUMN", 0)
    monkeypatch.setattr(condensed, "_ROUND_WORK", 3e8)


def test_streamed_rows_take_few_passes_and_are_counted_exactly(monkeypatch):
    problem = pmaxf.Problem(labelled(60_000, 6), 1.0)
    blocks = Blocks(problem)
    result = pmaxf.maxf(blocks.streamed())
    assert blocks.passes <= 30
    assert result.objective == result.n_violated == recount(problem, result.x) and result.lower_bound >= 1
    monkeypatch.setattr(condensing, "ENTRIES", np.inf)
    assert result.objective <= 1.001 * pmaxf.maxf(problem).objective


def test_weights_hard_rows_and_bounds_hold_in_sorted_streamed_rows():
    by_row, by_column, planted = mixed(30_000, 5)
    problem = pmaxf.Problem(**by_row, **by_column)
    result = pmaxf.maxf(streamed(problem))
    assert result.objective == pytest.approx(recount(problem, result.x)) and result.objective <= planted
    assert pmaxf.maxf(streamed(problem), start=result, time_limit=0).objective <= result.objective


@pytest.mark.parametrize("method", ["search", "paper"])
def test_a_feasible_stream_is_optimal_and_strictly_inside(method):
    problem = pmaxf.Problem(labelled(30_000, 5, noise=0.0), 1.0)
    result = pmaxf.maxf(streamed(problem), method=method)
    assert (result.status, result.n_violated) == ("optimal", 0)
    assert (problem.A @ result.x).min() > 1.001


@pytest.mark.parametrize("limit", [0, None])
def test_the_log_says_when_a_time_limit_cuts_the_work_short(limit, capfd):
    pmaxf.maxf(streamed(pmaxf.Problem(labelled(30_000, 3), 1.0)), time_limit=limit, verbose=True)
    log = "".join(capfd.readouterr())
    assert ("cut the elastic LP short" in log) == ("cut the search's opening short" in log) == (limit == 0)


def test_a_cluster_of_outliers_does_not_capture_a_condensed_search():
    A, y, _ = planted_plane("cluster", 40_000, 5, outliers=0.5)
    assert pmaxf.maxf(pmaxf.Problem(A, y - WIDTH, b_upper=y + WIDTH)).n_violated <= 20_000


def test_more_samples_find_a_better_point_on_rounded_data(monkeypatch):
    monkeypatch.setattr(condensing, "_PILOT_ROWS", 3000)
    rng, m = np.random.default_rng(2), 60_000
    A = np.column_stack([np.ones(m), rng.uniform(0, 12, m), rng.normal(size=(m, 3))])
    y = np.round(A @ [10, 0.25, 1, -2, 0.5] + rng.standard_t(2, m))
    found = pmaxf.maxf(problem := pmaxf.Problem(A.round(), y - 3, b_upper=y + 3))
    monkeypatch.setattr(condensed, "_TIED_SAMPLES", 0)
    assert found.n_violated < pmaxf.maxf(problem).n_violated


def test_the_rows_of_rare_columns_are_satisfied(monkeypatch):
    monkeypatch.setattr(condensing, "_PILOT_ROWS", 2000)
    A, y, _ = planted_plane("cluster", 60_000, 3, outliers=0.3)
    levels = np.array([5.0, 20, 100, 500])
    y, A = np.r_[y, levels], block_diag(A, np.eye(4))
    result = pmaxf.maxf(pmaxf.Problem(A, y - WIDTH, b_upper=y + WIDTH))
    assert result.n_violated <= 18_000 and result.x[3:] == pytest.approx(levels, abs=WIDTH)


@pytest.mark.parametrize("weight", [1e-30, 1.0, 1e30])
@pytest.mark.parametrize("power", [0.0, 2.0])
def test_every_draw_has_its_size_and_the_few_violated_rows(weight, power):
    b = np.where(np.arange(100_000) % 1000 == 0, 50.0, -np.random.default_rng(0).random(100_000))
    problem = pmaxf.Problem(np.ones((len(b), 1)), b, weight=weight)
    drawn = condensing.Condenser(problem, 1e-8).draw(np.zeros(1), power, size=5000, seed=1)
    assert 4000 < drawn.plain.m < 6000 and np.sum(drawn.plain.b == 50) == drawn.recount.rows == 100
