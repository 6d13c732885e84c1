import itertools

import numpy as np
import pytest
from scipy.optimize import linprog

import pmaxf
from pmaxf.report.row_sections import row_sections
from pmaxf.report.section import RED
from tests.cli.running import run
from tests.mpi import on_ranks, uneven_share

PLAN = """Maximize
 profit: 3 chairs + 5 tables + stools
Subject To
 wood: chairs + tables <= 70
 hours: chairs + 2 tables + stools <= 400
 order[1]: chairs >= 60
 order[2]: tables >= 40
 shop[1]: chairs >= 55
 shop[2]: tables >= 35
 batch: stools = 50
Bounds
 stools <= 30
End
"""


def faulty(seed, rows=slice(None), comm=None):
    rng = np.random.default_rng(seed)
    A = rng.integers(-4, 5, (9, 3)) * 1.0
    b = A @ rng.uniform(0, 4, 3) - rng.integers(0, 3, 9) + 12 * (np.arange(9) < 3)
    limits = {"b": b[rows], "b_upper": (b + rng.choice([0, 4, np.inf, np.inf], 9))[rows]}
    return pmaxf.Problem(A[rows], **limits, c=rng.normal(size=3), lower=0, upper=5, comm=comm)


def least_relaxation(problem, relaxed, cost_within=None):
    """By HiGHS, with a column for each relaxed row. With `cost_within`, the best cost at that total instead."""
    give = np.eye(problem.m)[:, list(relaxed)]
    A, b = np.block([[-problem.A, -give], [problem.A, -give]]), np.r_[-problem.b, problem.b_upper]
    A, b, total = A[b < np.inf], b[b < np.inf], np.r_[np.zeros(problem.n), np.ones(len(relaxed))]
    bounds = [*zip(problem.lower, problem.upper, strict=True), *[(0, None)] * len(relaxed)]
    if cost_within is None:
        return linprog(total, A, b, bounds=bounds).fun
    return linprog(
        np.r_[problem.c, np.zeros(len(relaxed))], np.r_[A, [total]], np.r_[b, cost_within], bounds=bounds
    ).fun


def assert_is_the_best_repair(problem, result):
    fewer = itertools.combinations(range(problem.m), max(result.n_violated - 1, 0))
    assert result.n_violated == 0 or all(least_relaxation(problem, rows) is None for rows in fewer)
    total = np.maximum(problem.b - problem.A @ result.x, problem.A @ result.x - problem.b_upper).clip(0).sum()
    moved = sum(abs(move.new - move.old) for move in pmaxf.relaxations(problem, result))
    assert -1e-12 <= moved - total <= 2e-7 * total + 1e-12  # changes are rounded up in their eighth digit
    assert total == pytest.approx(least_relaxation(problem, result.violated), abs=1e-7)
    assert result.objective == pytest.approx(least_relaxation(problem, result.violated, total + 1e-9), abs=1e-6)
    assert least_relaxation(pmaxf.repaired(problem, result), []) is not None and pmaxf.verify(problem, result)


@pytest.mark.parametrize("seed", range(12))
def test_fewest_rows_then_least_relaxation_then_best_objective(seed):
    assert_is_the_best_repair(problem := faulty(seed), pmaxf.repair(problem))


def test_verify_rejects_a_repair_that_relaxes_too_far():
    problem = pmaxf.Problem([[1], [1], [-1]], [5, 6, -2], c=1)
    result = pmaxf.repair(problem)
    assert (result.status, result.x.tolist()) == ("optimal", [6])
    assert not pmaxf.verify(problem, result.restated(x=np.array([7.0]), objective=7.0))
    assert not pmaxf.verify(problem, result.restated(objective=5.0))


def test_hard_rows_are_never_relaxed_and_bounds_only_on_request():
    problem = pmaxf.Problem([[1, 0], [1, 1]], [5, 6], weight=np.inf, c=[1, 1], lower=0, upper=[2, 9])
    refused = pmaxf.repair(problem)
    assert refused.status == "infeasible" and pmaxf.verify(problem, refused)
    result = pmaxf.repair(problem, bounds=True)
    assert [(m.kind, m.number, m.side, m.old, m.new) for m in pmaxf.relaxations(problem, result)] == [
        ("column", 0, "upper", 2, 5)
    ]
    assert result.x.tolist() == [5, 1] and pmaxf.verify(problem, result)


def test_an_unbounded_objective_still_gives_a_repair():
    problem = pmaxf.Problem([[1, 0], [1, 0], [-1, 0]], [5, 6, -2], c=[0, 1])
    result = pmaxf.repair(problem)
    assert (result.status, result.violated.tolist()) == ("feasible", [2]) and pmaxf.verify(problem, result)


def test_a_hard_group_makes_other_rows_give_way():
    problem = pmaxf.Problem([[1], [1], [-1]], [5, 6, -2], c=1, group=["order", "order", "stock"])
    result = pmaxf.repair(problem, hard="stock")
    assert (result.status, result.violated.tolist(), result.x.tolist()) == ("optimal", [0, 1], [2])
    assert pmaxf.verify(problem, result) and not pmaxf.verify(problem, result.restated(details={"hard": ["order"]}))
    refused = pmaxf.repair(problem, hard=["order", "stock"])
    assert refused.status == "infeasible" and pmaxf.verify(problem, refused)
    with pytest.raises(pmaxf.InputError, match="Did you mean 'stock'"):
        pmaxf.repair(problem, hard="stocks")


def test_a_repaired_problem_has_no_weights_for_solve_to_take_as_prices(tmp_path):
    problem = pmaxf.Problem([[1], [-1], [-1]], [5, -2, 0], weight=[2, 1, 0], c=10)
    pmaxf.write(tmp_path / "fixed.lp", pmaxf.repaired(problem, result := pmaxf.repair(problem)))
    assert [move.number for move in pmaxf.relaxations(problem, result)] == [1]
    assert pmaxf.solve(pmaxf.read(tmp_path / "fixed.lp")).objective == pytest.approx(50) == result.objective


def test_a_group_that_needs_a_pattern_gets_it_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plan.lp").write_text(PLAN.replace("order[1]", "order_York").replace("order[2]", "order_Hull"))
    pattern = "--group-pattern '^(order)'"
    assert pattern in run("repair plan.lp --hard order").log
    assert run(f"repair plan.lp --hard order --hard wood {pattern} --json").fields["status"] == "infeasible"
    run(f"tolerate plan.lp --share order=1 {pattern} -o result.h5")
    assert pattern in run("report result.h5 --problem plan.lp -o page.html").log


def _repair_on(comm, bounds):
    problem = faulty(1, uneven_share(comm, 9), comm)
    result = pmaxf.repair(problem, bounds=bounds)
    assert pmaxf.verify(problem, result)
    return result.gather()


def test_three_ranks():
    assert_is_the_best_repair(faulty(1), on_ranks(3, _repair_on, False)[0])
    assert pmaxf.verify(faulty(1), on_ranks(3, _repair_on, True)[0])


@pytest.mark.parametrize("ending", ["lp", "mps", "h5"])
def test_the_command_prints_the_limits_and_writes_a_feasible_file(tmp_path, monkeypatch, ending):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plan.lp").write_text(PLAN)
    ran = run(f"repair plan.lp --repaired fixed.{ending} -o result.h5")
    lines = [line.split() for line in ran.out.splitlines() if line.startswith("row ")]
    assert [line[2:] for line in lines] == [
        ["wood", "<=", "70", "<=", "100", "+30"],
        ["batch", ">=", "50", ">=", "30", "-20"],
    ]
    assert ran.code == 0 and "cannot hold" not in ran.log and run("verify plan.lp result.h5").code == 0
    assert run(f"export plan.lp result.h5 --repaired later.{ending}").code == 0
    for name in ("fixed", "later"):
        assert run(f"solve {name}.{ending} --json").fields["objective"] == pytest.approx(410)


def test_the_summaries_count_bounds_and_say_what_to_do_next(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pmaxf.write("p.h5", pmaxf.Problem([[1.0], [1.0]], [5, 4], upper=3))
    assert "0 of 2 rows, and 1 bound(s)" in run("repair p.h5 --bounds").out
    assert "`pmaxf conflict`" in run("solve p.h5").out


def test_the_commands_for_conflicts_and_budgets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plan.lp").write_text(PLAN)
    found = run("conflict plan.lp --all --json -o all.h5").fields["conflicts"]
    assert sorted(len(each["conflict"]) for each in found) == [1, 3] and run("verify plan.lp all.h5").code == 0
    met = run("tolerate plan.lp --share wood=100% --share batch=1 --json -o met.h5")
    assert (met.code, met.fields["status"], met.fields["over_budget"]) == (0, "optimal", [])
    assert run("verify plan.lp met.h5").code == 0
    for share, message in [("5", "from 0 to 1"), ("orders=0.1", "Did you mean 'order'"), ("0 --share a=0", "both")]:
        refused = run(f"tolerate plan.lp --share {share}")
        assert refused.code == 2 and message in refused.log


def test_the_report_draws_no_violation_for_a_row_that_misses_by_rounding():
    problem = pmaxf.Problem([[1], [1], [-1]], [0.1 + 0.2, 0.3, 0])
    result = pmaxf.repair(problem).restated(x=np.array([0.3]))
    (figure,) = [section.figure for section in row_sections(problem, result) if section.title == "Slack"]
    (violated,) = [line for line in figure.axes[0].lines if line.get_color() == RED]
    assert violated.get_ydata().max() == pytest.approx(1 / 3)
