import csv

import numpy as np
import pytest

import pmaxf
from tests.oracle import rebuilt


def test_netlib_optima(shared):
    folder = shared / "data" / "netlib"
    with (folder / "optimal_values.csv").open() as file:
        entries = list(csv.DictReader(file))
    assert len(entries) == 61
    for entry in entries:
        problem = pmaxf.read(folder / "feasible" / entry["file"])
        result = pmaxf.solve(problem)
        assert result.status == "optimal" and pmaxf.verify(problem, result), entry["name"]
        # The three largest have only their published optima, of which pilot's is right to three digits.
        optimum, accuracy = (
            (entry["highs_optimum"], 1e-6) if entry["highs_optimum"] else (entry["published_optimum"], 2e-4)
        )
        assert result.objective == pytest.approx(float(optimum), rel=accuracy), entry["name"]


def test_netlib_infeasibility_is_proved(shared):
    problems = {path.name: pmaxf.read(path) for path in (shared / "data" / "netlib" / "infeasible").iterdir()}
    assert len(problems) == 19
    for name, problem in problems.items():
        result = pmaxf.solve(problem)
        assert result.status == "infeasible", name
        assert pmaxf.verify(problem, result), name


def boxed(problem):
    return rebuilt(problem, lower=np.maximum(problem.lower, -1e8), upper=np.minimum(problem.upper, 1e8))


def penalised(problem):
    return rebuilt(problem, weight=1e7 * np.abs(problem.c).max())


@pytest.mark.parametrize(
    ("name", "restate", "call", "status"),
    [
        ("cycle", boxed, pmaxf.solve, "optimal"),  # needs the retry with a factorisation that pivots
        ("scagr25", penalised, pmaxf.solve, "optimal"),  # needs the finish to be given more work
        ("scagr25", boxed, pmaxf.center, "optimal"),  # needs the barrier's steps to be refined
        ("lotfi", boxed, pmaxf.center, "optimal"),  # needs equalities to pass through the moved origin
        ("degen2", boxed, pmaxf.center, "no_interior"),  # needs near limits to be moved onto the origin
    ],
)
def test_restated_netlib_problems(shared, name, restate, call, status):
    problem = restate(pmaxf.read(next((shared / "data" / "netlib" / "feasible").glob(f"{name}.*"))))
    result = call(problem)
    assert result.status == status and pmaxf.verify(problem, result)


@pytest.mark.parametrize(
    ("name", "optimum", "most_violated"),
    [("tm_stat12_68p", 63.6217588262, 2660), ("baker_eij_20let", 1.30395426998e-3, 430)],
)
def test_protein_systems(shared, name, optimum, most_violated):
    problem = pmaxf.read(next((shared / "data" / "maxfs" / "protein").glob(f"{name}.*")))
    elastic = pmaxf.elastic(problem)
    assert elastic.objective == pytest.approx(optimum, rel=1e-7)
    paper = pmaxf.maxf(problem, method="paper", start=elastic)
    assert paper.n_violated <= most_violated
    assert pmaxf.verify(problem, elastic) and pmaxf.verify(problem, paper)
