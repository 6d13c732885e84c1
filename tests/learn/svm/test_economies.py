"""Each of the solvers' shortcuts saves work, which is counted and not timed, on the kind of input that it is for."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import svm
from sklearn.datasets import load_breast_cancer, make_moons

from pmaxf import SVC
from pmaxf.learn.svm.gram import ComputedGram
from pmaxf.learn.svm.solvers.decomposition import Decomposition
from tests.learn.svm.oracle import blobs

DECOMPOSITION = "pmaxf.learn.svm.solvers.decomposition"


def kernel_values(monkeypatch, X, y, **options):
    """How many a fit computes by matrix products."""
    sizes, block = [0], ComputedGram.block
    with monkeypatch.context() as patch:
        patch.setattr(
            ComputedGram, "block", lambda *arguments: sizes.append((values := block(*arguments)).size) or values
        )
        SVC(solver="decomposition", **options).fit(X, y)
    return sum(sizes)


@pytest.mark.parametrize(
    ("constant", "off", "points", "factor"),
    [
        ("pmaxf.learn.svm.gram._LAZY_ENTRIES", 0, blobs(1000, 5), 2),
        ("pmaxf.learn.svm.kernel_route._DEAR_ENTRY", np.inf, blobs(900, 400), 2),
    ],
    ids=["rows on demand", "a stored matrix"],
)
def test_it_saves_kernel_values(monkeypatch, constant, off, points, factor):
    with_it = kernel_values(monkeypatch, *points)
    monkeypatch.setattr(constant, off)
    assert kernel_values(monkeypatch, *points) > factor * with_it


@pytest.mark.parametrize(
    ("constant", "off", "points", "factor"),
    [("_FEW_MOVED", 0, make_moons(6000, noise=0.3, random_state=1), 2), ("_CLOSE", 0.1, blobs(2400, 60), 1.1)],
    ids=["a spread of rows", "close solves"],
)
def test_it_saves_rounds(monkeypatch, constant, off, points, factor):
    rounds, move = [], Decomposition._move
    monkeypatch.setattr(Decomposition, "_move", lambda *arguments: rounds.append(1) or move(*arguments))
    SVC(solver="decomposition").fit(*points)
    with_it = len(rounds)
    monkeypatch.setattr(f"{DECOMPOSITION}.{constant}", off)
    SVC(solver="decomposition").fit(*points)
    assert len(rounds) - with_it > factor * with_it


def test_the_row_cache_saves_kernel_values(monkeypatch):
    points = blobs(2400, 60)
    assert kernel_values(monkeypatch, *points, cache_size=1e-6) > 1.2 * kernel_values(monkeypatch, *points)


def test_newton_steps_end_the_zigzag_of_a_large_c(monkeypatch):
    X, y = make_moons(1500, noise=0.3, random_state=1)
    model = SVC(C=300, solver="decomposition")
    steps = model.fit(X, y).n_iter_[0]
    monkeypatch.setattr(f"{DECOMPOSITION}._ZIGZAG", np.inf)
    assert model.fit(X, y).n_iter_[0] > 1.25 * steps


def test_small_pairs_need_no_solver_of_their_own(monkeypatch):
    X, y = blobs(200, 6, 8)
    monkeypatch.setattr(Decomposition, "__init__", None)
    np.testing.assert_allclose(SVC().fit(X, y).intercept_, svm.SVC(tol=1e-8).fit(X, y).intercept_, atol=1e-5)


@pytest.mark.parametrize(
    ("count", "fill", "solver"),
    [(300, 0.2, "decomposition"), (300, 0.02, "coordinate"), (2000, 0.2, "coordinate"), (2000, 0.8, "interior")],
)
def test_the_linear_solver_follows_the_rows_and_their_fill(count, fill, solver):
    width = 200 if fill < 0.1 else 60  # a few entries in each row; with about one, a rival soon takes over from descent
    X = sp.random_array((count, width), density=fill, format="csr", rng=np.random.default_rng(0))
    assert SVC(kernel="linear", C=0.1).fit(X, X @ np.sin(np.arange(width)) > 0).solver_[0] == solver


def test_the_interior_point_solver_keeps_only_true_support_vectors_of_unscaled_features():
    model = SVC(kernel="linear", solver="interior").fit(*(points := load_breast_cancer(return_X_y=True)))
    margins = model.decision_function(points[0]) * (2 * points[1] - 1)
    assert sorted(model.support_) == np.flatnonzero(margins < 1 + 1e-5).tolist()
