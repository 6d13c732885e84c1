import pickle

import numpy as np
import pytest

import pmaxf
from benchmarks.decisions import portfolio
from pmaxf import InputError, Problem
from pmaxf.feasibility.search.incumbent import Incumbent
from pmaxf.feasibility.search.own_copy import OwnCopy
from pmaxf.io.export import feasible_subsystem, write_violated
from pmaxf.model.run import running
from tests.mpi import on_ranks
from tests.oracle import TALL_KINDS, rebuilt, tall_problem
from tests.streaming.blocks import Blocks, streamed


@pytest.mark.parametrize("kind", TALL_KINDS)
def test_streamed_rows_give_the_optimum_of_rows_in_memory(kind):
    problem = tall_problem(kind, m=20_000)
    result = pmaxf.solve(source := streamed(problem))
    assert result.status == "optimal" and not any(step.phase == "iteration" for step in result.history)
    assert result.objective == pytest.approx(pmaxf.solve(problem, working_set=False).objective, rel=1e-8)
    assert pmaxf.verify(source, result)
    assert pmaxf.verify(problem, pickle.loads(pickle.dumps(result)))  # which turns its rules into arrays


def test_a_solve_takes_few_passes_and_keeps_nothing_for_each_row():
    blocks = Blocks(tall_problem("sorted", m=200_000), count=40)
    result = pmaxf.elastic(blocks.streamed(), verbose=True)
    assert result.status == "optimal" and blocks.passes <= 5
    assert "y" not in vars(result) and "violated" not in vars(result)
    assert len(result.violated) == result.n_violated and result.y.shape == (200_000,)


@pytest.mark.parametrize("case", ["infeasible", "unbounded", "maximize", "few rows", "feasible"])
def test_every_status_is_proved_on_streamed_rows(case):
    problem = tall_problem("polytope", m=300 if case == "few rows" else 20_000)
    changes = {
        "infeasible": {"b": np.where(np.arange(problem.m) == 17_000, 50.0, problem.b)},
        "unbounded": {"A": np.abs(problem.A), "c": -1.0},
        "maximize": {"maximize": True},
        "feasible": {"c": 0.0, "weight": 1.0},
    }
    source = streamed(problem := rebuilt(problem, **changes.get(case, {})))
    result, expected = pmaxf.solve(source), pmaxf.solve(problem, working_set=False)
    assert result.status == expected.status == (case if case in ("infeasible", "unbounded") else "optimal")
    assert result.objective == pytest.approx(expected.objective, rel=1e-8) and pmaxf.verify(source, result)


def _value_at_risk(comm):
    blocks = Blocks(portfolio(0, 60_000, 4))  # its last row, which alone makes the holdings sum to one, must hold
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pmaxf.decisions.sampled.condensed_rows", lambda problem: 20_000)
        patch.setattr("pmaxf.decisions.stages._CHEAP_ENTRIES", 0)  # as for many rows, which would take six stages
        result = pmaxf.tolerate(source := blocks.streamed(comm), 0.1)
    return result.objective, [step.phase for step in result.history], bool(pmaxf.verify(source, result))


def test_tolerate_leaves_its_early_stages_to_a_sample():
    objective, phases, is_verified = on_ranks(2, _value_at_risk)[0]
    assert is_verified and phases[0] == "sample" and "budgets" not in phases and phases.count("stage") <= 3
    assert objective == pytest.approx(pmaxf.tolerate(portfolio(0, 60_000, 4), 0.1).objective, rel=5e-3)


def test_few_rows_are_loaded_once_and_serve_every_method():
    blocks = Blocks(Problem(np.ones((5, 1)), [0, 1, 2, 5, 6], b_upper=[3, 3, 3, 7, 7]), count=3)
    result = pmaxf.maxf(source := Problem.from_blocks(blocks, blocks.count), method="exact")
    assert (result.status, result.violated.tolist(), blocks.passes) == ("optimal", [3, 4], 2)
    assert pmaxf.verify(source, result)


def test_all_rows_are_not_loaded_without_room(monkeypatch):
    source = streamed(Problem(np.ones((300_000, 1)), 0.0))
    monkeypatch.setattr("pmaxf.parallel.memory._free_in_process", lambda: 70e6)
    with pytest.raises(InputError, match=r"Iterating on all rows needs .* leave the working set on"):
        pmaxf.solve(source, working_set=False)


def _centre_of_many_equalities(comm):
    source = streamed(Problem(np.ones((30_000, 1)), 0.0, b_upper=0.0), comm)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(InputError, match="Copying the rows that this needs"):
        patch.setattr("pmaxf.model.streaming.streamed.SAMPLE_BYTES", 10_000)
        patch.setattr("pmaxf.parallel.memory._NEGLIGIBLE_BYTES", 0)
        patch.setattr("pmaxf.parallel.memory._free_in_process", lambda: 1e5 if comm.rank else np.inf)
        pmaxf.center(source)


def test_rows_are_not_copied_without_room_on_any_rank():
    on_ranks(2, _centre_of_many_equalities)


@pytest.mark.parametrize("has_room", [True, False])
def test_the_search_conditions_its_own_copy_only_if_there_is_room(monkeypatch, has_room):
    A = np.column_stack([np.ones(500), 1.7e9 + np.arange(500)])
    problem = Problem(A, np.arange(500) % 7, weight=1.0)
    monkeypatch.setattr("pmaxf.parallel.memory._NEGLIGIBLE_BYTES", 0)
    monkeypatch.setattr("pmaxf.parallel.memory._free_in_process", lambda: np.inf if has_room else A.nbytes)
    with running(problem, "maxf", None, None, {}) as run:
        shared = Incumbent(problem, run, np.array([2.5, 0.0]))
        assert (OwnCopy(shared).best is not shared) == has_room


def test_a_checkpoint_survives_a_block_that_fails(tmp_path):
    blocks, path = Blocks(tall_problem("gaussian", m=20_000)), tmp_path / "saved.h5"

    def failing(number):
        if blocks.passes > 3.5:
            raise OSError("the database went away")
        return blocks(number)

    with pytest.raises(InputError, match=r"block\(\d\) raised OSError: the database went away"):
        pmaxf.checkpointed(pmaxf.elastic, Problem.from_blocks(failing, blocks.count), path, every=0)
    resumed = pmaxf.checkpointed(pmaxf.elastic, blocks.problem, path)  # in memory, it is the same problem
    assert resumed.status == "optimal" and resumed.history[0].objective < 1.001 * resumed.objective


def _solve_and_export(comm, folder):
    source = pmaxf.read(folder / "p.h5", comm, stream=True)
    pmaxf.write_result(folder / "r.h5", result := pmaxf.elastic(source))
    stored = pmaxf.read_result(folder / "r.h5", source)
    write_violated(folder / "rows.csv", source, stored)
    pmaxf.write(folder / "kept.h5", feasible_subsystem(source, stored))
    return bool(pmaxf.verify(source, stored)), sum(spent["collectives"] for spent in result.timings.values())


def test_ranks_write_one_result_and_its_exports(tmp_path):
    pmaxf.write(tmp_path / "p.h5", problem := tall_problem("sorted", m=30_000))
    for is_verified, collectives in on_ranks(3, _solve_and_export, tmp_path):
        assert is_verified and collectives <= 200
    result, expected = pmaxf.read_result(tmp_path / "r.h5"), pmaxf.elastic(problem)
    assert pmaxf.verify(problem, result) and np.array_equal(result.violated, expected.violated)
    assert np.array_equal(np.loadtxt(tmp_path / "rows.csv", delimiter=",", skiprows=1, usecols=0), result.violated)
    assert np.array_equal(pmaxf.read(tmp_path / "kept.h5").A, np.delete(problem.A, result.violated, axis=0))
