"""The same answers from real ranks, with uneven and empty shares, on every back end."""

import numpy as np
import pytest

import pmaxf
from tests.mpi import launch, on_ranks, uneven_share
from tests.oracle import TALL_KINDS, highs_answer, random_lp, rebuilt, tall_problem

TASKS = ("solve", "elastic", "center", "maxf")


def small_cases():
    rotated = pmaxf.Problem([[1, 1, 0], [1, 1 + 1e-9, 1]], 0.0, b_upper=1.0, c=[1, -1, 0], lower=-1e7, upper=1e7)
    return [("solve", rotated), *((task, random_lp(seed)) for seed in range(12) for task in TASKS)]


def tall_cases():
    wide_enough_to_share = tall_problem("gaussian", m=8000, n=80)
    solved = [("solve", problem) for problem in (*map(tall_problem, TALL_KINDS), wide_enough_to_share)]
    return [*solved, ("center", tall_problem("polytope")), ("maxf", tall_problem("nearly separable"))]


def sparse_cases():
    banded = pmaxf.generate(pmaxf.Family("banded", 3000, 300, nonzeros=4))
    boxed = rebuilt(banded, b=-1.0, lower=-3, upper=4)
    return [("elastic", banded), ("maxf", banded), ("center", boxed), ("solve", rebuilt(boxed, c=1.0))]


def answers(comm, cases, backend, fixes_start):
    found = []
    for task, whole in globals()[cases]():
        problem = whole if comm is None else rebuilt(whole, uneven_share(comm, whole.m), comm)
        # Where the elastic LP has many optima, each back end may give MaxF another one to start from.
        start = np.zeros(whole.n) if task == "maxf" and fixes_start else None
        result = getattr(pmaxf, task)(problem, start=start, backend=backend, method="paper")
        assert pmaxf.verify(problem, result)
        gathered = result.gather()
        assert pmaxf.verify(whole, gathered)
        found.append((task, str(result.status), result.objective, result.x))
    return found


def assert_same_as_alone(ranks, cases, backend):
    fixes_start = backend == "petsc"
    first, *others = on_ranks(ranks, answers, cases, backend, fixes_start)
    for other in others:
        assert all(np.array_equal(a[3], b[3]) and a[:3] == b[:3] for a, b in zip(first, other, strict=True))
    for (_, status, objective, _), alone in zip(first, answers(None, cases, "auto", fixes_start), strict=True):
        assert status == alone[1]
        assert objective == pytest.approx(alone[2], rel=1e-7, abs=1e-7)


@pytest.mark.parametrize(("ranks", "backend"), [(1, "auto"), (2, "qdldl"), (3, "lapack")])
def test_small_problems(ranks, backend):
    assert_same_as_alone(ranks, "small_cases", backend)


@pytest.mark.parametrize("ranks", [2, 3])
def test_tall_problems(ranks):
    assert_same_as_alone(ranks, "tall_cases", "auto")


@pytest.mark.cluster
@pytest.mark.parametrize("cases", ["small_cases", "sparse_cases"])
@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_petsc(ranks, cases):
    assert_same_as_alone(ranks, cases, "petsc")


@pytest.mark.cluster
def test_petsc_agrees_with_highs_without_a_communicator():
    for seed in range(100):
        problem = random_lp(seed)
        result, (status, objective) = pmaxf.solve(problem, backend="petsc"), highs_answer(problem)
        assert result.status == status
        assert status != "optimal" or result.objective == pytest.approx(objective, rel=1e-6, abs=1e-6)


def solve_with_options(comm, options):
    from petsc4py import PETSc

    whole = sparse_cases()[0][1]
    PETSc.Options().insertString(options)
    try:
        return pmaxf.elastic(rebuilt(whole, uneven_share(comm, whole.m), comm), backend="petsc").objective
    except ValueError as error:
        return str(error)


@pytest.mark.cluster
def test_petsc_takes_its_own_options():
    expected = highs_answer(sparse_cases()[0][1].without_objective(1.0))[1]
    assert on_ranks(2, solve_with_options, "-ksp_type cg -pc_type bjacobi") == [pytest.approx(expected, rel=1e-7)] * 2
    assert all("PETSC_OPTIONS" in message for message in on_ranks(2, solve_with_options, "-pc_type misspelt"))


@pytest.mark.cluster
def test_mpi_is_finalised_after_petsc_has_used_the_world():
    # Otherwise the launcher kills whichever rank is last to leave. Its trace shows each rank signing off.
    script = "from mpi4py import MPI; import pmaxf; "
    script += "pmaxf.elastic(pmaxf.generate(pmaxf.Family('banded', 600, 200), MPI.COMM_WORLD), backend='petsc')"
    done = launch(2, "-c", script, env={"HYDRA_DEBUG": "1"})
    assert done.returncode == 0 and done.stdout.count("cmd=finalize_ack") == 2
