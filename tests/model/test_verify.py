"""`verify` must reject each kind of false claim."""

from dataclasses import replace

import numpy as np
import pytest

import pmaxf
from pmaxf import Problem, Status

LP = Problem([[1, 2], [3, 1], [1, 0]], [4, 6, 9], weight=[np.inf, np.inf, 0.1], c=[1, 1], lower=0)
INFEASIBLE = Problem([[1, 1], [-1, -1], [1, 0]], [2, -1, 0])
UNBOUNDED = Problem([[1, -1]], 0.0, c=[-1, 0], lower=0)
SQUARE = Problem(np.eye(2), 0.0, b_upper=1.0)
FLAT = Problem([[1, 1], [-1, -1], [1, 0]], [1, -1, -7], lower=-9, upper=9)


@pytest.mark.parametrize(
    ("task", "problem", "forgery"),
    [
        ("solve", LP, lambda r: {"objective": r.objective - 1e-5}),
        ("solve", LP, lambda r: {"x": r.x - 1e-5, "objective": r.objective - 1.9e-5}),
        ("solve", LP, lambda r: {"x": r.x + 1, "objective": r.objective + 1.9}),
        ("solve", LP, lambda r: {"y": r.y * 1.0001}),
        ("solve", LP, lambda r: {"y": None}),
        ("solve", LP, lambda r: {"violated": np.array([0])}),
        ("solve", LP, lambda r: {"n_violated": 0}),
        ("solve", LP, lambda r: {"x": np.full(2, np.nan)}),
        ("solve", LP, lambda r: {"status": Status.INFEASIBLE, "certificate": r.y}),
        ("solve", INFEASIBLE, lambda r: {"certificate": -r.certificate}),
        ("solve", INFEASIBLE, lambda r: {"certificate": np.array([1.0, 0.999, 0.0])}),
        ("solve", INFEASIBLE, lambda r: {"certificate": np.zeros(3)}),
        ("solve", UNBOUNDED, lambda r: {"certificate": np.array([0.0, 1.0])}),
        ("solve", UNBOUNDED, lambda r: {"x": np.array([0.0, 1.0])}),
        ("center", SQUARE, lambda r: {"x": r.x + 1e-5}),
        ("center", FLAT, lambda r: {"certificate": np.array([0.0, 0.0, 1.0])}),
        ("maxf", INFEASIBLE, lambda r: {"violated": np.array([], int), "n_violated": 0, "objective": 0.0}),
        ("maxf", INFEASIBLE, lambda r: {"status": Status.OPTIMAL, "lower_bound": 0.0}),
    ],
)
def test_a_forged_result_fails(task, problem, forgery):
    result = getattr(pmaxf, task)(problem, method="paper")
    assert pmaxf.verify(problem, result)
    assert not pmaxf.verify(problem, replace(result, **forgery(result)))


def test_the_result_of_another_problem_is_refused():
    with pytest.raises(ValueError, match="the problem that it was solved from"):
        pmaxf.verify(SQUARE, pmaxf.solve(LP))


@pytest.mark.parametrize("call", ["solve", "elastic", "center", "maxf", "conflict", "repair"])
def test_a_result_holds_plain_numbers(call):
    settings = {"method": "paper"} if call in ("maxf", "repair") else {}
    result = getattr(pmaxf, call)(pmaxf.Problem([[1.0], [-1.0]], [1, -3], c=[1], weight=2.0), **settings)
    assert (type(result.objective), type(result.n_violated)) == (float, int)
    assert type(result.lower_bound) in (float, type(None))


def test_a_repair_is_verified_on_streamed_rows():
    A, b = [[1.0], [-1.0], [1.0], [1.0]], [2.0, -1.0, 3.0, 0.0]
    streamed = pmaxf.Problem.from_blocks(lambda k: {"A": A[2 * k : 2 * k + 2], "b": b[2 * k : 2 * k + 2]}, 2)
    assert pmaxf.verify(streamed, pmaxf.repair(pmaxf.Problem(A, b)))
