import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.special import softmax
from sklearn import svm
from sklearn.datasets import load_svmlight_file
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import pmaxf
from pmaxf import SVC, InputError
from tests.learn import points
from tests.learn.svm.oracle import assert_optimal, blobs, kernel_of, objectives


@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
def test_estimator_checks(kernel):
    check_estimator(SVC(kernel=kernel), on_skip=None)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("classes", [2, 4])
def test_attributes_and_decisions_are_scikit_learns(kernel, classes):
    X, y = blobs(240, 6, classes)
    y = np.array(["d", "a", "c", "b"])[y]
    options = {"kernel": kernel, "C": 2.0, "coef0": 1.0, "class_weight": {"a": 3.0}}
    ours, theirs = SVC(**options).fit(X, y), svm.SVC(tol=1e-9, **options).fit(X, y)
    for name in ("support_", "n_support_", "support_vectors_", "classes_", "class_weight_", "shape_fit_"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))
    np.testing.assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=2e-3)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-4)
    if kernel == "linear":
        np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)
    else:
        assert not hasattr(ours, "coef_")
    unseen = np.random.default_rng(1).standard_normal((300, 6))
    for change in ({}, {"break_ties": True}, {"decision_function_shape": "ovo", "break_ties": False}):
        ours.set_params(**change), theirs.set_params(**change)
        np.testing.assert_allclose(ours.decision_function(unseen), theirs.decision_function(unseen), atol=1e-3)
        np.testing.assert_array_equal(ours.predict(unseen), theirs.predict(unseen))


@pytest.mark.parametrize("name", ["heart_scale", "satimage.scale.gz"])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_real_data_is_fitted_at_least_as_well_as_by_scikit_learn(shared, name, kernel):
    X, y = load_svmlight_file(shared / "data/classification" / name)
    X, options = X.toarray(), {"kernel": kernel, "gamma": 0.1}
    ours, theirs = SVC(**options).fit(X, y), svm.SVC(**options).fit(X, y)
    found, peer = (objectives(model, kernel_of(kernel, gamma=0.1, coef0=0), X, y, 1.0) for model in (ours, theirs))
    assert found[0] <= peer[0] * (1 + 1e-6) and found[1] >= peer[1] * (1 - 1e-6)
    assert np.mean(ours.predict(X) == theirs.predict(X)) >= 0.995


def test_the_sigmoid_kernel_reaches_a_stationary_point():
    X, y = blobs(900, 5)
    model = SVC(kernel="sigmoid", gamma=0.2, coef0=-1.0).fit(X, y)
    assert_optimal(model, kernel_of("sigmoid", gamma=0.2, coef0=-1), X, y, 1.0, within=1e-5)


def test_a_formula_a_function_and_a_matrix_give_one_model():
    X, y = blobs(500, 4, 3)

    def mixed(left, right):
        return 0.3 * left @ right.T + 0.7 * kernel_of("rbf", gamma=2)(left, right)

    expected = SVC(kernel="0.3*linear + 0.7*rbf", gamma=2).fit(X, y).decision_function(X[:50] + 0.1)
    np.testing.assert_allclose(SVC(kernel=mixed).fit(X, y).decision_function(X[:50] + 0.1), expected, atol=1e-4)
    stored = SVC(kernel="precomputed").fit(mixed(X, X), y)
    np.testing.assert_allclose(stored.decision_function(mixed(X[:50] + 0.1, X)), expected, atol=1e-4)
    assert cross_val_score(SVC(kernel="precomputed"), mixed(X, X), y, cv=2).min() > 0.5


@pytest.mark.parametrize("density", [0.01, 0.3])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_storage_does_not_change_the_model(density, kernel):
    X = sp.random_array((450, 300), density=density, format="csr", dtype=np.float32, rng=np.random.default_rng(0))
    y = X @ np.resize([1, -1], 300) > 0
    expected = SVC(kernel=kernel).fit(X.toarray().astype(float), y)
    for model in (SVC(kernel=kernel).fit(X, y), expected):
        for form in (X.tocsc(), X.toarray()):
            np.testing.assert_allclose(model.decision_function(form), expected.decision_function(X), atol=1e-4)


@pytest.mark.parametrize(("kernel", "solver"), [("rbf", "auto"), ("linear", "auto"), ("linear", "interior")])
def test_features_far_from_zero_give_the_same_decisions(kernel, solver):
    X, y = blobs(300, 3)
    model = SVC(kernel=kernel, solver=solver, gamma=0.5)
    expected = model.fit(X, y).decision_function(X)
    np.testing.assert_allclose(model.fit(X + 1e7, y).decision_function(X + 1e7), expected, atol=1e-4)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_class_without_weight_is_never_predicted(kernel):
    X, y = blobs(90, 3, 3)
    model = SVC(kernel=kernel).fit(X, y, sample_weight=y > 0)
    np.testing.assert_array_equal(model.predict(X), SVC(kernel=kernel).fit(X[y > 0], y[y > 0]).predict(X))


def test_a_parallel_grid_search_over_formulas_on_a_data_frame():
    X = pd.DataFrame(np.random.default_rng(0).standard_normal((200, 2)), columns=["x", "y"])
    y = np.where(X.x * X.y > 0, "same", "opposite")
    grid = {"svc__kernel": ["linear", "normalized(poly(degree=2))"]}
    search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), grid, cv=2, n_jobs=2).fit(X, y)
    assert search.best_params_["svc__kernel"] != "linear" and search.best_score_ > 0.9


@pytest.mark.parametrize("kernel", ["linear", "0.5*rbf + 0.5*normalized(poly)"])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_saved_model_decides_the_same(tmp_path, kernel, form):
    X, y = blobs(120, 4, 3)
    model = SVC(kernel=kernel).fit(form(X), y)
    pmaxf.save_model(tmp_path / "model.h5", model)
    np.testing.assert_array_equal(
        pmaxf.load_model(tmp_path / "model.h5").decision_function(X), model.decision_function(X)
    )


@pytest.mark.parametrize("solver", ["decomposition", "interior", "coordinate"])
def test_an_iteration_limit_warns(solver):
    with pytest.warns(ConvergenceWarning):
        assert SVC(kernel="linear", solver=solver, max_iter=2).fit(*blobs(200, 4)).fit_status_ == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"C": 0}, "C is 0"),
        ({"gamma": "large"}, "gamma"),
        ({"degree": 2.5}, "degree"),
        ({"kernel": "radial"}, "radial is not a kernel"),
        ({"solver": "coordinate"}, "needs kernel='linear'"),
        ({"kernel": "sigmoid", "solver": "interior"}, "positive semidefinite"),
        ({"kernel": "poly", "gamma": 1e200}, "overflow"),
        ({"kernel": "precomputed"}, "not symmetric"),
        ({"kernel": lambda left, right: left[:, :2]}, "shape"),
    ],
)
def test_bad_parameters_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        SVC(**options).fit(*blobs(20, 20))


@pytest.mark.parametrize(("classes", "kernel"), [(2, "linear"), (3, "rbf"), (3, "precomputed")])
def test_probabilities_are_near_the_true_ones(classes, kernel):
    (X, y), (test, _) = points.blobs(600, 3, classes), points.blobs(500, 3, classes, seed=1)
    truth = softmax(2.5 * test[:, :classes], axis=1)
    X, test = (X @ X.T, test @ X.T) if kernel == "precomputed" else (X, test)
    model = SVC(kernel=kernel, probability=True).fit(X, y)
    assert np.abs(model.predict_proba(test) - truth).mean() < 0.03
    assert (model.predict(test) == SVC(kernel=kernel).fit(X, y).predict(test)).all()
    assert not hasattr(SVC(), "predict_proba")
