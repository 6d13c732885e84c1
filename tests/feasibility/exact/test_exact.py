import itertools
import json

import numpy as np
import pytest

import pmaxf
from benchmarks.exact import least_weight
from benchmarks.search import random_system
from pmaxf.feasibility.exact import frontier, prover
from pmaxf.feasibility.exact.tree import Tree
from pmaxf.feasibility.search import driver
from pmaxf.feasibility.search.incumbent import Incumbent
from pmaxf.feasibility.search.portfolio import Portfolio
from pmaxf.feasibility.work import advance
from pmaxf.model.run import Run, running
from tests.feasibility.systems import labelled, mixed
from tests.mpi import on_ranks, uneven_share
from tests.oracle import rebuilt


def proved(problem, **settings):
    result = pmaxf.maxf(problem, method="exact", **settings)
    assert result.status == "optimal"
    assert result.lower_bound == pytest.approx(result.objective, rel=1e-12)
    assert pmaxf.verify(problem, result)
    return result


def tree_alone(problem, monkeypatch):
    """The bounds and best weight of a tree that starts from any point that keeps the hard rows, and gets no help."""
    monkeypatch.setattr(Portfolio, "settle", lambda _: iter(()))
    stated = problem.without_objective(1.0)
    x = pmaxf.elastic(stated).x
    with running(stated, "maxf", None, None, {}) as run:
        best = Incumbent(stated, run, np.clip(x, stated.lower, stated.upper))
        tree, bounds, open_nodes = Tree(Portfolio(best, np.random.default_rng(0)), stated.team, None), [], 1
        while open_nodes:
            advance(tree.grow(), 1.0)
            bound, open_nodes = tree.meet()
            bounds.append(bound)
    return bounds, best.weight


def least_in_the_plane(A, b, weight):
    """In two columns, some best point is where two rows cross."""
    pairs = np.array(list(itertools.combinations(range(len(b)), 2)))
    points = np.linalg.solve(A[pairs], b[pairs, None])[..., 0]
    return ((points @ A.T < b - 1e-9) @ weight).min()


@pytest.mark.parametrize("seed", range(24))
def test_proves_the_minimum_of_a_mip(seed, monkeypatch):
    problem = random_system(seed, most_rows=24)
    least = least_weight(problem)
    assert proved(problem).objective == pytest.approx(least)
    bounds, weight = tree_alone(problem, monkeypatch)
    assert weight == pytest.approx(least) == bounds[-1]
    assert bounds == sorted(bounds)


@pytest.mark.parametrize("spread", [0, 6])
@pytest.mark.parametrize("most_waiting", [2, 4000])
def test_unbounded_columns_and_weights_without_a_divisor_at_any_scale(spread, most_waiting, monkeypatch):
    monkeypatch.setattr(frontier, "MOST_WAITING", most_waiting)
    rng = np.random.default_rng(spread + most_waiting)
    A, b, weight = rng.standard_normal((90, 2)), rng.standard_normal(90), rng.lognormal(size=90)
    rows, columns = 10 ** rng.uniform(-spread, spread, 90), 10 ** rng.uniform(-spread, spread, 2)
    bounds, found = tree_alone(pmaxf.Problem(A * rows[:, None] * columns, b * rows, weight=weight), monkeypatch)
    assert found == pytest.approx(least_in_the_plane(A, b, weight)) == bounds[-1]


def test_the_size_of_the_weights_does_not_weaken_the_bound(monkeypatch):
    A, weight = labelled(60, 4, noise=1.0), np.random.default_rng(0).random(60)
    plain, tiny = (tree_alone(pmaxf.Problem(A, 1.0, weight=weight * size), monkeypatch)[0] for size in (1, 2**-40))
    assert tiny[-1] == plain[-1] * 2**-40 and len(tiny) < 2 * len(plain)


def test_fixed_and_empty_columns_do_not_hide_the_bounds_of_the_others(monkeypatch):
    # With x ≤ 1 and z ≥ 0, each of x − z ≥ 2 + y and x + y ≥ 3 conflicts with a row that bounds y.
    A = [[0, 0, 1, -1, -1], [0, 0, 0, 1, 0], [0, 0, 1, 1, 0], [0, 0, 0, -1, 0]]
    lower, upper = [0, -np.inf, -np.inf, -np.inf, 0], [0, np.inf, 1, np.inf, np.inf]
    bounds, weight = tree_alone(pmaxf.Problem(A, [2, 0, 3, -1], lower=lower, upper=upper), monkeypatch)
    assert bounds[-1] == weight == 2


def test_repeated_rows_and_dependent_columns_change_nothing():
    A = labelled(40, 3)
    least = proved(pmaxf.Problem(A, 1.0)).objective
    assert proved(pmaxf.Problem(np.tile(A, (5, 2)), 1.0)).objective == 5 * least > 0


def test_rows_that_conflict_within_their_allowance_raise_no_bound(monkeypatch):
    # x = 1 and x = 1 + 1e-8 both count as satisfied between the two.
    b = np.array([1.0, 1.0 + 1e-8, 5.0])
    bounds, _ = tree_alone(pmaxf.Problem(np.ones((3, 1)), b, b_upper=b), monkeypatch)
    assert bounds[-1] == 1


def test_the_default_proves_a_small_system_and_repeats_itself():
    problem = pmaxf.Problem(labelled(60, 4, noise=1.0), 1.0)
    first, second = pmaxf.maxf(problem), pmaxf.maxf(problem)
    assert first.status == "optimal" and "branch and cut" in first.timings
    assert np.array_equal(first.x, second.x)


def test_the_default_needs_no_tree_where_packing_is_enough():
    A = np.array([[1, 0], [0, 1], [-1, -1], [1, -1], [-1, 1]])
    result = pmaxf.maxf(pmaxf.Problem(np.kron(np.eye(3), A), np.tile([2, 2, -3, -1, -1], 3)))
    assert (result.status, result.objective) == ("optimal", 3) and "branch and cut" not in result.timings


def test_out_of_time_it_has_logged_the_count_the_bound_and_the_gap(monkeypatch, capfd):
    clock, meet = [0.0], Tree.meet
    monkeypatch.setattr(Run, "seconds", property(lambda _: clock[0]))
    monkeypatch.setattr(Tree, "meet", lambda tree: clock.append(clock.pop() + 3) or meet(tree))
    result = pmaxf.maxf(pmaxf.Problem(labelled(400, 12, noise=1.0), 1.0), method="exact", time_limit=18, verbose=True)
    steps = [step for step in result.history if step.phase == "exact"]
    assert result.status == "feasible" and 1 < steps[-1].lower_bound == result.lower_bound < result.objective
    assert all(step.gap == pytest.approx(1 - step.lower_bound / step.n_violated) for step in steps)
    assert f"{result.lower_bound:.9e}" in capfd.readouterr().err


def test_a_system_that_is_too_large_gets_the_search_alone(monkeypatch, capfd):
    monkeypatch.setattr(prover, "MOST_ENTRIES", 0)
    result = pmaxf.maxf(pmaxf.Problem(labelled(100, 4, noise=1.0), 1.0), method="exact", verbose=True)
    assert result.status == "feasible" and "too large for branch and cut" in capfd.readouterr().err


def test_so_do_condensed_rows(monkeypatch, capfd):
    monkeypatch.setattr("pmaxf.feasibility.maxf.is_too_tall", lambda _: True)
    pmaxf.maxf(pmaxf.Problem(labelled(100, 2), 1.0), method="exact", verbose=True)
    assert "too large for branch and cut" in capfd.readouterr().err


def hard_system():
    return pmaxf.Problem(labelled(100, 5, noise=1.2, seed=1), 1.0)


def stopped_early(problem):
    """The point and the state, as a checkpoint keeps it, from the first record with many open nodes."""
    saved = []

    def stop(progress):
        if sum(len(part["bounds"]) for part in progress.state.get("tree", {}).get("open", [])) >= 6:
            saved.append((progress.x, json.loads(json.dumps(progress.state))))
        return bool(saved)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(driver, "RECORD_SECONDS", 0.0)
        assert pmaxf.maxf(problem, method="exact", callback=stop).status == "interrupted"
    return saved[0]


def test_a_saved_tree_is_resumed_and_proves_no_more_than_it_knew():
    problem = hard_system()
    least, (x, state) = proved(problem).objective, stopped_early(problem)
    assert proved(problem, start=x, resume=state).objective == least
    assert proved(problem, resume=state).objective == least
    # Had the open nodes been ignored, the run would start afresh and find its proof.
    state["tree"] |= {"open": [], "closed": least - 1}
    assert pmaxf.maxf(problem, method="exact", start=x, resume=state).lower_bound == least - 1


def on_each_rank(comm, x, state):
    whole = hard_system()
    problem, visits, visit = rebuilt(whole, uneven_share(comm, whole.m), comm), [], Tree._visit
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Tree, "_visit", lambda *arguments: visits.append(1) or visit(*arguments))
        fresh = proved(problem).objective
    by_row, by_column, _ = mixed(120, 4)
    weighted = rebuilt(pmaxf.Problem(**by_row, **by_column), uneven_share(comm, 120), comm)
    resumed = proved(problem, start=x, resume=state).objective
    return fresh, resumed, proved(weighted).objective, len(visits), stopped_early(problem)


def test_ranks_share_the_tree_and_its_checkpoints():
    problem, (by_row, by_column, _) = hard_system(), mixed(120, 4)
    least, weighted = proved(problem).objective, proved(pmaxf.Problem(**by_row, **by_column)).objective
    answers = on_ranks(3, on_each_rank, *stopped_early(problem))
    for *weights, visits, _ in answers:
        assert weights == pytest.approx([least, least, weighted]) and visits > 0
    x, state = answers[0][-1]
    assert proved(problem, start=x, resume=state).objective == least


@pytest.mark.parametrize(("name", "least"), [("Solar-flare323", 38), ("chorales-107", 27), ("OpelSaab80", 6)])
def test_discriminant_systems(shared, name, least):
    assert proved(pmaxf.read(shared / f"data/maxfs/discriminant/{name}.lp.bz2")).objective == least
