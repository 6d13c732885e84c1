from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp

import pmaxf
from pmaxf import Problem
from tests.mpi import on_ranks
from tests.streaming.blocks import Blocks


def region(case, m=40_000):
    rng = np.random.default_rng(0)
    A, x = rng.normal(size=(m, 5)), rng.normal(size=5)
    if case == "unbounded":
        A[:, 0] = np.abs(A[:, 0])
    b, b_upper, lower, upper = A @ x - rng.random(m) ** 1.5, np.full(m, np.inf), np.full(5, -np.inf), np.full(5, np.inf)
    if case == "lopsided":  # nearly all rows press x against a few
        A[20:, 0] = np.abs(A[20:, 0]) + 1
        b = A @ x - rng.random(m)
    elif case == "equalities":
        b[[7, 30_000]] = b_upper[[7, 30_000]] = A[[7, 30_000]] @ x
        lower[4] = upper[4] = x[4]
    elif case in ("no_interior", "infeasible"):
        A[-1] = -A[11]
        b[11], b[-1] = A[11] @ x, A[-1] @ x + (case == "infeasible")
    return Problem(A, b, b_upper=b_upper, lower=lower, upper=upper)


def _centre(comm, case):
    blocks = Blocks(region(case))
    result = pmaxf.center(source := blocks.streamed(comm))
    passes = source.team.sum(blocks.passes)
    return result.status, result.x, passes, bool(pmaxf.verify(source, result))


@pytest.mark.parametrize("case", ["round", "lopsided", "equalities", "unbounded", "no_interior", "infeasible"])
def test_a_streamed_centre_is_that_of_the_rows_in_memory(case):
    status, x, passes, is_verified = on_ranks(2, _centre, case)[0] if case == "equalities" else _centre(None, case)
    expected = pmaxf.center(region(case))
    assert status == expected.status == (case if case in ("unbounded", "no_interior", "infeasible") else "optimal")
    assert is_verified and passes <= 20
    assert status != "optimal" or x == pytest.approx(expected.x, abs=1e-8)


def band(origin, storage=np.asarray, is_pinned=False):
    """The lines that stay near ten minutes of readings. A shift of the times changes no slack."""
    rng = np.random.default_rng(0)
    seconds = np.sort(rng.integers(0, 600, 40_000))
    y, width = seconds / 600 + rng.uniform(-1, 1, len(seconds)), np.full(len(seconds), 1.2)
    if is_pinned:
        y[0] = width[0] = 0.0
    A = np.column_stack([np.ones(len(y)), origin + seconds])
    return Problem(storage(A), y - width, b_upper=y + width, lower=[-np.inf, 0])


@pytest.mark.parametrize(("storage", "is_pinned"), [(np.asarray, False), (sp.csr_array, True)])
def test_a_timestamp_beside_an_intercept_moves_no_streamed_centre(storage, is_pinned):
    result = pmaxf.center(source := Blocks(band(1.7e9, storage, is_pinned)).streamed())
    assert result.status == "optimal" and pmaxf.verify(source, result)
    assert result.x[1] == pytest.approx(pmaxf.center(band(0, storage, is_pinned)).x[1], rel=1e-6)


def test_verify_sees_a_gradient_that_hides_along_nearly_dependent_columns():
    result = pmaxf.center(problem := band(1.7e9))
    assert pmaxf.verify(problem, result)
    # Tilt the line, and move it up or down to where the gradient in the intercept vanishes again.
    slope = 1.01 * result.x[1]
    line = result.x[0] + slope * problem.A[:, 1] - 0.01 * result.x[1] * problem.A[:, 1].mean()
    shift = pmaxf.center(Problem(problem.A[:, :1], problem.b - line, b_upper=problem.b_upper - line)).x[0]
    x = np.array([line[0] + shift - slope * problem.A[0, 1], slope])
    logs = np.log(np.r_[problem.A @ x - problem.b, problem.b_upper - problem.A @ x, slope]).sum()
    checks = pmaxf.verify(problem, replace(result, x=x, objective=logs)).checks
    assert [check.name for check in checks if not check.ok] == ["gradient of the barrier"]
