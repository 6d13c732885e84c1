import os

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import svm

from pmaxf import SVC, InputError, MaxFClassifier
from pmaxf.learn.svm.gram import ComputedGram, Points
from pmaxf.learn.svm.kernel_functions import Gaussian
from pmaxf.learn.svm.solvers import coordinate
from pmaxf.learn.svm.solvers.decomposition import Decomposition
from pmaxf.learn.svm.solvers.newton_step import newton_step
from pmaxf.learn.svm.two_class import DualBox, SvmSettings
from pmaxf.parallel.team import Team
from tests.learn.points import documents
from tests.learn.svm.oracle import assert_optimal, blobs, kernel_of
from tests.mpi import on_ranks, uneven_share

pytestmark = pytest.mark.filterwarnings("error")
LINEAR = kernel_of("linear")


def wide(count=2500, width=3000):
    random = np.random.default_rng(0)
    X = sp.random_array((count, width), density=0.005, format="csr", rng=random)
    return X, X @ random.standard_normal(width) + random.standard_normal(count) > 1.5


@pytest.mark.parametrize("seed", range(24))
def test_every_solver_closes_the_duality_gap(seed):
    random = np.random.default_rng(seed)
    X, y = blobs(random.choice([12, 90, 300]), random.choice([1, 3, 20]), random.choice([2, 3]), seed)
    X = X.round() if seed % 3 == 0 else X  # ties and repeated rows, some with different labels
    C, weight = 10 ** random.uniform(-2, 1), random.integers(1, 4, len(y))
    name = ["linear", "poly", "rbf", "linear"][seed % 4]
    for solver in ("auto", "interior", "decomposition", "coordinate")[: 3 + (name == "linear")]:
        model = SVC(C=C, kernel=name, gamma=0.2, coef0=1.0, solver=solver, tol=1e-8).fit(X, y, weight)
        assert_optimal(model, kernel_of(name, gamma=0.2, coef0=1), X, y, C * weight)


@pytest.mark.parametrize(("gamma", "cache_size"), [(0.005, 200), (0.005, 0.5), (0.1, 5)])
def test_working_sets_and_a_full_cache_reach_the_optimum(gamma, cache_size):
    X, y = blobs(2600, 60)
    order = np.argsort(y)
    model = SVC(gamma=gamma, cache_size=cache_size).fit(X[order], y[order])
    assert_optimal(model, kernel_of("rbf", gamma=gamma), X[order], y[order], 1.0)


@pytest.mark.parametrize(("count", "width"), [(600, 2), (4200, 2), (500, 10)])
def test_decomposition_reaches_the_optimum_of_a_large_c(count, width):
    X, y = blobs(count, width, spread=0.6)
    model = SVC(C=1000, gamma=0.2, solver="decomposition", tol=1e-8).fit(X, y)
    assert_optimal(model, kernel_of("rbf", gamma=0.2), X, y, 1000.0)


def test_decomposition_finishes_soon_from_a_nearby_answer():
    X, y = blobs(5000, 2)
    points, margins = Points.of(X, np.zeros(2)), DualBox(2.0 * y - 1, np.ones(5000))
    gram = ComputedGram(Gaussian(0.5), points, points)
    rough, close = (Decomposition(gram, margins, SvmSettings(tolerance), Team()) for tolerance in (1e-2, 1e-8))
    rough.run()
    close.beta, close.gradient = rough.beta, rough.gradient
    assert close.run_within(10 * rough.work).converged


def test_a_newton_step_equalises_the_gradients_of_the_rows_it_leaves_free():
    X = blobs(30, 40)[0]
    K, g, wide = X @ X.T, np.sin(np.arange(30)), np.full(30, 1e3)
    assert np.ptp(g - K @ newton_step(K, np.zeros(30), g, -wide, wide)) < 1e-7
    beta = newton_step(K, np.zeros(30), g, -wide / 2e4, wide / 2e4)
    is_free = np.abs(beta) < 0.05
    assert 2 < is_free.sum() < 28 and abs(beta.sum()) < 1e-14 and np.ptp((g - K @ beta)[is_free]) < 1e-7


def test_a_separable_set_with_huge_features_gets_its_widest_margin():
    X, y = blobs(2000, 5, spread=0.1)
    expected = SVC(kernel="linear", C=np.inf).fit(X, y).decision_function(X)
    np.testing.assert_allclose(SVC(kernel="linear").fit(1e7 * X, y).decision_function(1e7 * X), expected, atol=1e-4)


def test_tall_linear_problems_go_to_the_interior_point_solver():
    X, y = blobs(8000, 10)
    model = SVC(kernel="linear").fit(X, y)
    assert list(model.solver_) == ["interior"]
    assert_optimal(model, LINEAR, X, y, 1.0)
    np.testing.assert_allclose(model.dual_coef_ @ model.support_vectors_, model.coef_, atol=1e-7)
    assert (np.abs(model.dual_coef_) < 1).sum() <= 11


def test_a_low_rank_kernel_is_factored_and_its_error_reported():
    X, y = blobs(6000, 2)
    model = SVC(kernel="poly", gamma=1.0, coef0=1.0, C=10).fit(X, y)
    assert list(model.solver_) == ["interior"] and 0 < model.kernel_error_ < 1e-11
    assert_optimal(model, kernel_of("poly", gamma=1, coef0=1), X, y, 10.0)


def test_wide_sparse_rows_keep_an_unpenalised_offset():
    X, y = wide()
    model = SVC(kernel="linear").fit(X, y)
    assert list(model.solver_) == ["coordinate"] and model.intercept_[0] < -0.5
    assert_optimal(model, LINEAR, X, y, 1.0)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_badly_scaled_features_are_handed_to_the_interior_point_solver(form):
    X, y = blobs(400 if form is np.asarray else 2000, 4)
    X *= [1, 10, 100, 1000]
    model = SVC(kernel="linear").fit(form(X), y)
    assert list(model.solver_) == ["interior"]
    assert_optimal(model, LINEAR, X, y, 1.0)


@pytest.mark.parametrize("solver", ["decomposition", "interior", "coordinate"])
def test_a_hard_margin_is_the_widest_street(solver):
    X, y = np.array([[1.0, 1], [1, 3], [0, 2], [5, 2], [7, 0]]), [0, 0, 0, 1, 1]
    model = SVC(C=np.inf, kernel="linear", solver=solver).fit(X, y)
    np.testing.assert_allclose([*model.coef_[0], *model.intercept_], [0.5, 0, -1.5], atol=1e-5)
    assert list(model.support_) == [0, 1, 3]


def test_a_hard_margin_with_a_kernel_fits_every_point():
    X, y = blobs(600, 8)
    margins = SVC(C=np.inf, gamma=0.5).fit(X, y).decision_function(X) * (2 * y - 1)
    assert margins.min() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    ("kernel", "count", "form"),
    [
        ("linear", 60, np.asarray),
        ("linear", 3000, np.asarray),
        ("linear", 3000, sp.csr_array),
        ("poly", 600, np.asarray),
    ],
)
def test_a_hard_margin_on_overlapping_classes_is_an_error(kernel, count, form):
    X, y = blobs(count, 3)
    with pytest.raises(InputError, match="'no' and 'yes' cannot be separated"):
        SVC(C=np.inf, kernel=kernel).fit(form(X), np.array(["no", "yes"])[y])


def test_no_kernel_separates_a_point_from_its_copy():
    X, y = blobs(500, 30)
    X[1] = X[0]
    with pytest.raises(InputError, match="cannot be separated"):
        SVC(C=np.inf).fit(X, y)


def test_with_no_point_on_the_margin_the_offset_is_the_middle_of_its_range():
    X, y = blobs(40, 2)
    expected = svm.SVC(kernel="linear", C=1e-3).fit(X, y).intercept_
    for solver in ("interior", "decomposition"):
        assert SVC(kernel="linear", C=1e-3, solver=solver).fit(X, y).intercept_ == pytest.approx(expected, abs=1e-6)


def cases():
    """Options, points, labels, and the share of them on the first of two ranks."""
    X, y = blobs(150, 3, 3)
    order = np.argsort(y)
    yield {"kernel": "linear"}, X[order], y[order], 0.2  # it lacks two classes
    yield {"kernel": "linear"}, *wide(1600), 0.6
    yield {"kernel": "linear"}, *blobs(40, 2100), 0.3
    yield {"kernel": "linear", "solver": "decomposition"}, X, y, 0.7
    yield {"kernel": "rbf"}, X, y, 0.0
    yield {"kernel": "rbf + linear"}, *blobs(500, 3), 0.3
    yield {"kernel": "poly", "solver": "interior"}, X, y > 0, 1.0


def fit_shares(comm):
    found = []
    for options, X, y, first in cases():
        share = slice(int(first * len(y)), None) if comm.rank else slice(int(first * len(y)))
        model = SVC(comm=comm, **options).fit(X[share], y[share])
        found.append((model.decision_function(X), model.support_, model.solver_[0]))
    X, y = blobs(100, 2)
    share = uneven_share(comm, len(y))
    for kernel in ("linear", "poly"):
        with pytest.raises(InputError, match="cannot be separated"):
            SVC(C=np.inf, kernel=kernel, comm=comm).fit(X[share], y[share])
    return found


def test_ranks_with_uneven_and_empty_shares_fit_the_same_model():
    ranks = on_ranks(2, fit_shares)
    for (options, X, y, _), *found in zip(cases(), *ranks, strict=True):
        alone = SVC(**options).fit(X, y)
        for decisions, _, _ in found:
            np.testing.assert_allclose(decisions, alone.decision_function(X), atol=1e-4)
        assert set(np.concatenate([support for _, support, _ in found])) == set(alone.support_)
    assert [solver for _, _, solver in ranks[0]][:3] == ["interior", "coordinate", "decomposition"]


def fit_in_batches(comm):
    """Rows sorted by class, of which the root may borrow a sixth at a time."""
    X, y = documents(1500, 2, words=3000)
    mine = np.argsort(y)[slice(None) if comm is None else uneven_share(comm, len(y))]
    borrowed, stack = [0], coordinate.stack
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(coordinate, "_BATCH_ENTRIES", 1)
        patch.setattr(coordinate, "stack", lambda blocks: borrowed.append((rows := stack(blocks)).nnz) or rows)
        models = SVC(kernel="linear", C=0.02, comm=comm), MaxFClassifier(method="elastic", C=0.02, comm=comm)
        decisions = [model.fit(X[mine], y[mine]).decision_function(X) for model in models]
    return decisions, models[0].n_iter_[0], max(borrowed) / X.nnz


def test_wide_rows_are_lent_to_the_root_in_batches_for_the_same_fit_in_about_as_many_sweeps():
    (alone, sweeps_alone, _), ranks = fit_in_batches(None), on_ranks(3, fit_in_batches)
    for decisions, sweeps, borrowed in ranks:
        np.testing.assert_allclose(decisions[0], alone[0], atol=1e-4)
        np.testing.assert_allclose(decisions[1], alone[1], atol=0.05)
        assert sweeps < 1.5 * sweeps_alone and borrowed < 0.2
    assert ranks[0][2] > 0.1


def fit_a_kernel_in_little_memory(comm):
    os.environ["SLURM_MEM_PER_NODE"] = "400"
    with pytest.raises(InputError) as refusal:
        SVC(comm=comm).fit(*blobs(20_000, 5))
    return str(refusal.value)


def test_a_kernel_fit_is_refused_if_the_ranks_cannot_each_hold_all_points():
    assert all("all 40,000 points on every rank" in message for message in on_ranks(2, fit_a_kernel_in_little_memory))
