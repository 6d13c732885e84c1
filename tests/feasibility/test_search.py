import itertools
import time

import numpy as np
import pytest

import pmaxf
from benchmarks.search import random_system
from benchmarks.search_peers import big_m, recount, removal
from pmaxf.feasibility.decided_rows import hopeless_rows
from pmaxf.feasibility.search import condensed, condensing, driver, own_copy, portfolio
from pmaxf.feasibility.search.effort import SearchEffort
from pmaxf.feasibility.search.incumbent import Incumbent
from pmaxf.feasibility.search.moves.annealing import Annealing
from pmaxf.feasibility.work import SECOND, Shared, advance, interleave, repeated
from pmaxf.model.run import Run, running
from tests.feasibility.systems import assert_irreducible, chains, labelled, mixed
from tests.mpi import on_ranks, uneven_share


@pytest.fixture
def short_search(monkeypatch):
    """For tests of what holds however little work is done."""
    monkeypatch.setattr(portfolio, "MOST_WORK", 1.5e9)


def checked(problem, **settings):
    result = pmaxf.maxf(problem, **settings)
    assert pmaxf.verify(problem, result)
    assert result.objective == pytest.approx(recount(problem, result.x))
    return result


@pytest.mark.parametrize("seed", range(16))
def test_finds_the_proved_minimum_and_never_bounds_above_it(seed):
    problem = random_system(seed, most_rows=24)
    x, is_proved = big_m(problem)
    assert is_proved
    least = problem.weight[np.maximum(problem.b - problem.A @ x, problem.A @ x - problem.b_upper) > 1e-6].sum()
    result = checked(problem)
    assert result.objective == pytest.approx(least)
    assert (result.status == "optimal") == (result.lower_bound == pytest.approx(least))


def test_bound_adds_the_lighter_row_of_each_opposed_pair_and_hopeless_rows():
    A = np.vstack([np.eye(3), -np.eye(3), np.zeros(3), np.ones(3)])
    weight = [1.0, 5.0, np.inf, 2.0, 3.0, 4.0, 0.25, 0.5]
    result = checked(pmaxf.Problem(A, [1, 1, 1, 0, 0, 0, 1, 31], weight=weight, upper=10, lower=-10))
    assert (result.status, result.lower_bound, list(result.violated)) == ("optimal", 8.75, [0, 4, 5, 6, 7])


def test_one_sided_bounds_make_a_row_hopeless_only_if_none_of_its_columns_can_help():
    A = [[1, -1, 0], [-1, 1, 0], [1, 1e-20, 0], [1, -1, 1e-20], [1, -1, 0]]
    b, b_upper = [-np.inf, 0, -np.inf, -np.inf, -np.inf], [0, np.inf, 0, 0, 1]
    problem = pmaxf.Problem(A, b, b_upper=b_upper, lower=[1, -np.inf, -np.inf], upper=[np.inf, 0, np.inf])
    assert hopeless_rows(problem, 1e-8).tolist() == [True, True, False, False, False]


def test_beats_removal_and_the_paper_and_ends_well_inside():
    problem = pmaxf.Problem(labelled(300, 8), 1.0, lower=-1e3, upper=1e3)
    result = checked(problem)
    assert result.objective < recount(problem, removal(problem), lenient=True)
    assert result.objective < pmaxf.maxf(problem, method="paper").objective
    slack = np.delete(problem.A @ result.x - 1.0, result.violated)
    assert slack.min() > 1e-3  # a vertex would have eight zeros


@pytest.mark.parametrize(("m", "spread"), [(300, 0), (300, 6), (16_000, 4)])
def test_honours_every_kind_of_row_at_any_scaling(m, spread, short_search):
    by_row, by_column, planted = mixed(m, 6, spread)
    assert checked(pmaxf.Problem(**by_row, **by_column)).objective <= planted


@pytest.mark.parametrize("m", [1500, 20_000])
def test_escapes_the_constant_classifier(m):
    problem = pmaxf.Problem(labelled(m, 6, noise=0.6, share=0.08), 1.0)
    assert np.abs(pmaxf.elastic(problem).x[:-1]).max() < 1e-5
    assert checked(problem).objective < 0.95 * 0.08 * m


def test_the_opening_alone_escapes_the_constant_classifier_without_sampled_starts(monkeypatch):
    """As it must for condensed rows with many columns."""
    monkeypatch.setattr(portfolio, "_MOST_SAMPLING_COLUMNS", 0)
    monkeypatch.setattr(portfolio.Portfolio, "rest", lambda *_: iter(()))
    problem = pmaxf.Problem(labelled(20_000, 6, noise=0.6, share=0.08), 1.0)
    assert checked(problem).objective < 0.95 * 0.08 * 20_000


@pytest.mark.parametrize(
    "family",
    [
        pmaxf.Family("outliers", 20_000, 10, scale=1000),
        pmaxf.Family("outliers", 20_000, 10, outliers=0.002),
        pmaxf.Family("sparse", 2000, 40, nonzeros=4),
    ],
    ids=["outsized", "few", "sparse"],
)
@pytest.mark.parametrize("is_condensed", [False, True])
def test_sets_aside_no_more_than_was_planted(family, is_condensed, monkeypatch, short_search):
    monkeypatch.setattr(condensing, "ROWS_PER_COLUMN", 0)
    monkeypatch.setattr(condensing, "ENTRIES", 1e5 if is_condensed else np.inf)
    problem = pmaxf.generate(family)
    assert checked(problem).objective <= min(family.n_violated, pmaxf.maxf(problem, method="paper").objective)


@pytest.mark.parametrize("m", [200, 16_000])
def test_fits_equalities_exactly_past_outliers_that_mislead_the_elastic_lp(m):
    rng = np.random.default_rng(0)
    A, x, wrong = rng.standard_normal((m, 4)), rng.standard_normal(4), int(0.4 * m)
    A[:wrong] += 5
    b = A @ x + np.where(np.arange(m) < wrong, 20 + rng.standard_normal(m), 0.0)
    problem = pmaxf.Problem(A, b, b_upper=b)
    assert np.abs(pmaxf.elastic(problem).x - x).max() > 0.1
    assert checked(problem).x == pytest.approx(x)


@pytest.mark.parametrize("m", [150, 6000], ids=["all rows", "bands"])
def test_the_default_effort_finds_the_least_count_in_the_plane(m):
    # The best line through the origin passes just beside one of the points.
    A = labelled(m, 2, noise=1.0) @ [[1.0, 0.0], [-3.0, 1.0]]
    normals = np.vstack([A[:, ::-1] * [1, -1], A[:, ::-1] * [-1, 1]])
    least = min(int(np.sum(A @ normal < -1e-12)) for normal in normals)
    assert checked(pmaxf.Problem(A, 1.0)).objective == least


def test_a_tiny_margin_in_a_huge_box_changes_no_count():
    A = labelled(80, 4, noise=1)
    assert checked(pmaxf.Problem(A, 1e-6, lower=-1e9, upper=1e9)).objective == checked(pmaxf.Problem(A, 1.0)).objective


def test_a_last_centre_that_leaves_a_hard_row_in_doubt_gives_way_to_the_best_point(monkeypatch):
    problem = pmaxf.Problem(labelled(80, 4, noise=1), 1.0, weight=np.r_[np.inf, np.ones(79)])
    least, improve = checked(problem).objective, driver.Search.improve
    monkeypatch.setattr(driver.Search, "improve", lambda *arguments: (np.zeros(4), improve(*arguments)[1]))
    assert checked(problem).objective == least < checked(problem, method="paper").objective


def test_a_hard_row_at_a_distant_origin_in_a_vast_box_passes_verify():
    A = [[-2, 3, -1], [-2, -1, 3], [-1, 3, -2], [-1, -1, 2], [3, 2, -5], [1, -1, 0], [2, -3, 1], [-1, -3, 4]]
    A = np.vstack([A, [0.87, 0.19, 0.38], [0.08, 0.42, 0.42]])
    b = 1.7e9 * A[:, 0] + [3, 1, -3, 0, 1, 2, 3, 2, 0, 0]
    b_upper, weight = np.r_[b[:2], np.full(8, np.inf)], np.r_[np.inf, np.inf, np.ones(8)]
    problem = pmaxf.Problem(A, b, b_upper=b_upper, weight=weight, lower=-1e15, upper=1e15)
    result = pmaxf.maxf(problem)
    assert result.status.is_answer and pmaxf.verify(problem, result)


def test_does_not_go_far_out_to_where_tolerances_excuse_equalities():
    b = np.arange(12.0)
    assert checked(pmaxf.Problem(np.tile([1.0, -1.0], (12, 1)), b, b_upper=b)).objective == 11


@pytest.mark.parametrize("most_columns", [1000, 10], ids=["pivots", "interior point and patches"])
def test_wide_systems_lose_one_row_for_each_chain(most_columns, monkeypatch):
    monkeypatch.setattr(portfolio, "MOST_COLUMNS", most_columns)
    monkeypatch.setattr(portfolio, "MOST_WORK", 2e10)
    by_row, by_column = chains(3, 20)
    result = checked(pmaxf.Problem(**by_row, **by_column))
    assert (result.status, list(result.violated)) == ("optimal", [0, 20, 40])


def test_annealing_alone_breaks_each_cycle_at_its_lightest_row():
    cycle = np.roll(np.eye(5), 1, axis=1) - np.eye(5)
    problem = pmaxf.Problem(np.kron(np.eye(4), cycle), 1.0, weight=np.tile([2, np.inf, 1, 2, 2], 4))
    with running(problem, "maxf", None, None, {}) as run:
        best = Incumbent(problem, run, np.tile([0.0, 0, 2, 0, 0], 4))
        advance(repeated(Annealing(best, np.random.default_rng(0)).run), 2e9)
    assert np.flatnonzero(best.violated).tolist() == [2, 7, 12, 17]


@pytest.mark.parametrize(
    ("A", "b", "settings", "weight"),
    [
        (np.zeros((0, 2)), [], {}, 0),
        (np.zeros((3, 2)), [1, 0, 2], {}, 2),
        ([[1.0, 0.0], [-1.0, 0.0]], 1.0, {}, 1),
        ([[1.0], [-1.0], [1.0]], [1, 1, 0], {"lower": 0.5, "upper": 0.5}, 2),
        ([[1.0], [-1.0]], 1.0, {"weight": 0.0}, 0),
        ([[1.0], [-1.0], [1.0]], [1, 1, -np.inf], {"weight": [1e-12, 1e12, 1]}, 1e-12),
    ],
)
def test_degenerate_systems(A, b, settings, weight):
    result = checked(pmaxf.Problem(A, b, **settings))
    assert (result.status, result.objective) == ("optimal", weight)


@pytest.mark.parametrize("method", ["search", "paper"])
def test_feasible_systems_without_an_inside_are_optimal(method):
    rng = np.random.default_rng(0)
    table = np.vstack([np.kron(np.eye(2), np.ones(2)), np.kron(np.ones(2), np.eye(2))])
    for _ in range(10):
        cone = pmaxf.Problem(rng.integers(-3, 4, (9, 3)), 0, lower=rng.choice([0, -np.inf], 3))
        b = table @ (rng.integers(1, 1000, 4) * [1, 0, 1, 0])
        for problem in (cone, pmaxf.Problem(table, b, b_upper=b, lower=0)):
            result = checked(problem, method=method)
            assert (result.status, result.n_violated) == ("optimal", 0)


@pytest.mark.parametrize("settings", [{}, {"method": "paper"}, {"start": np.ones(30), "time_limit": 5}])
def test_an_infeasible_system_has_a_bound_above_zero(settings, monkeypatch):
    monkeypatch.setattr(portfolio.Portfolio, "rest", lambda *_: iter(()))  # as when time runs out before any packing
    weight = np.random.default_rng(0).uniform(2, 3, 3000)
    assert checked(pmaxf.Problem(labelled(3000, 30), 1.0, weight=weight), **settings).lower_bound >= 2


def test_work_goes_on_only_while_its_gains_are_worth_it():
    def work_spent(gain_per_second):
        effort, weight = SearchEffort(opening=0.0), 1000.0
        while not effort.is_spent(SECOND, 100 * SECOND):
            effort.add(SECOND / 10, weight := weight * (1 - gain_per_second / 10), ends_opening=False)
        return effort.work / SECOND

    assert work_spent(1e-5) < 1.2 and work_spent(1e-2) > 99


def test_moves_that_find_nothing_to_do_can_still_be_stopped():
    idle = interleave([Shared(repeated(lambda _: iter(())), 1.0), Shared(itertools.repeat(-1.0), 1.0)])
    assert advance(idle, 1e6)[1] is False


def test_the_seed_fixes_the_answer_and_a_start_is_never_made_worse(monkeypatch, short_search):
    problem = pmaxf.Problem(labelled(400, 25), 1.0)
    first = pmaxf.maxf(problem, seed=3)
    assert np.array_equal(first.x, pmaxf.maxf(problem, seed=3).x)
    monkeypatch.setattr(portfolio, "MOST_WORK", 1e6)
    assert pmaxf.maxf(problem, start=first).objective <= first.objective < pmaxf.maxf(problem).objective


def test_a_time_limit_is_used_as_a_budget():
    problem = pmaxf.Problem(labelled(300, 8, noise=2), 1.0)
    began = time.perf_counter()
    assert checked(problem, time_limit=0.9).status == "feasible"
    assert time.perf_counter() - began >= 0.6
    assert checked(problem, time_limit=0).status == "feasible"


def test_a_slow_centring_leaves_part_of_a_time_limit_to_the_search(monkeypatch):
    clock, centre = [0.0], driver.centre_and_gain

    def slow_centre(problem, x, run):
        while not run.should_stop():
            clock[0] += 1.0
        return centre(problem, x, run)

    def tick(progress):
        clock[0] += 5.0 * (progress.step.phase == "search")

    problem = pmaxf.Problem(labelled(400, 25), 1.0)
    paper = pmaxf.maxf(problem, method="paper")
    monkeypatch.setattr(Run, "seconds", property(lambda _: clock.append(clock.pop() + 0.1) or clock[0]))
    monkeypatch.setattr(driver, "centre_and_gain", slow_centre)
    result = checked(problem, time_limit=100, callback=tick)
    assert result.objective < paper.objective
    assert result.settings.time_limit == 100


def test_a_stopped_run_keeps_its_best_point_and_resumes_with_what_work_is_left(short_search):
    problem, seen = pmaxf.Problem(labelled(400, 25), 1.0), []
    stopped = checked(problem, callback=lambda progress: seen.append(progress) or progress.step.phase == "search")
    last = next(progress for progress in seen if progress.step.phase == "search")
    assert stopped.status == "interrupted"
    assert stopped.objective == last.step.objective == recount(problem, last.x) < seen[0].step.objective

    assert pmaxf.maxf(problem, start=last.x, resume=last.state).objective < stopped.objective
    spent = {"budget": last.state["budget"] | {"work": 1e15}}
    assert all(step.phase != "search" for step in pmaxf.maxf(problem, start=last.x, resume=spent).history)


def _on_each_rank(comm):
    answers = []
    for (by_row, by_column), way in (
        (mixed(300, 6)[:2], "copied"),
        (mixed(9000, 6)[:2], "condensed"),
        (({"A": labelled(9000, 6, noise=0.05), "b": np.ones(9000)}, {}), "condensed"),
        (chains(3, 8), "split"),
    ):
        own_copy.MOST_COPIED_ENTRIES = 0 if way == "split" else np.inf
        condensing.ROWS_PER_COLUMN = 0
        condensing.ENTRIES, condensed._ROUND_WORK = 5e4 if way == "condensed" else np.inf, 1e8
        portfolio.MOST_WORK = 3e9 if way == "split" else 4e8
        share = uneven_share(comm, len(by_row["b"]))
        problem = pmaxf.Problem(**{name: rows[share] for name, rows in by_row.items()}, **by_column, comm=comm)
        result = pmaxf.maxf(problem)
        assert pmaxf.verify(problem, result)
        answers.append((result.objective, result.x.tolist(), pmaxf.maxf(problem, method="paper").objective))
    tall = pmaxf.Problem(labelled(3000, 5)[uneven_share(comm, 3000)], 1.0, comm=comm)
    return answers, pmaxf.conflict(tall).gather()


def test_ranks_agree_whether_they_copy_condense_or_split_the_rows():
    (answers, *others), conflicts = zip(*on_ranks(3, _on_each_rank), strict=True)
    assert_irreducible(pmaxf.Problem(labelled(3000, 5), 1.0), conflicts[0])
    assert others == [answers, answers]
    assert answers[0][0] <= mixed(300, 6)[2]
    assert answers[1][0] <= mixed(9000, 6)[2]
    assert answers[2][0] < answers[2][2]
    assert answers[3][0] == 3


@pytest.mark.parametrize(
    ("name", "most"),
    [("maxfs/discriminant/iris-150.lp.bz2", 18), ("maxfs/broadcasting/mfs_UHF_P4_1.lp.bz2", 104),
     ("netlib/infeasible/itest6.mps", 2), ("netlib/infeasible/klein1.mps", 1)],
)  # fmt: skip
def test_real_systems(shared, name, most):
    assert checked(pmaxf.read(shared / "data" / name)).objective <= most
