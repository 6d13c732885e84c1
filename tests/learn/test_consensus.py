import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog
from sklearn.datasets import load_iris
from sklearn.ensemble import StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from pmaxf import ConsensusClassifier, InputError
from tests.learn.points import probabilities


def scores_by_hand(X, coefficients, biases, kind):
    if kind == "full":
        scores = X.reshape(len(X), -1) @ coefficients.T
        scores = scores if X.shape[2] > 2 else np.column_stack([0 * scores, scores])
    else:
        scores = (X * coefficients.T).sum(axis=1)
    return scores + np.pad(biases, (X.shape[2] - len(biases), 0))


def shortfalls_by_hand(scores, X, y, equations):
    """The paper's equations, one point at a time."""
    found = []
    for own, base, true in zip(scores, X, y, strict=True):
        others = [k for k in range(len(own)) if k != true]
        found += [1 - own[true] + own[others].sum()] * (5 in equations)
        found += [(base[:, true] - base[:, k]).max() - own[true] + own[k] for k in others] * (6 in equations)
        found += [1 - own[true] + own[k] for k in others] * (7 in equations)
    return np.array(found)


@pytest.mark.parametrize(
    ("equations", "kind", "classes"),
    [
        ((5,), "shared", 3),
        ((5, 6), "shared", 3),
        ((6, 7), "per_class", 3),
        ((7,), "per_class", 2),
        ((7,), "per_class", 5),
        ((5, 6, 7), "per_class", 3),
        ((6, 7), "full", 3),
        ((7,), "full", 2),
        ((7,), "shared", 2),
    ],
)
def test_rows_are_the_papers_and_the_elastic_fit_is_highs_optimum(equations, kind, classes):
    X, y = probabilities(120, classes)
    model = ConsensusClassifier(equations=equations, coefficients=kind, method="elastic", C=np.inf).fit(X, y)
    scores = scores_by_hand(X, model.coef_, model.intercept_, kind)
    shortfalls = shortfalls_by_hand(scores, X, y, equations)
    problem = model.inequalities(X, y)
    x = np.concatenate([model.coef_.ravel(), model.intercept_])
    np.testing.assert_allclose(problem.b - problem.A @ x, shortfalls, atol=1e-8)
    dual = linprog(-problem.b, A_eq=problem.A.T, b_eq=np.zeros(problem.n), bounds=(0, 1))
    assert shortfalls.clip(0).sum() == pytest.approx(-dual.fun, rel=1e-5)
    assert model.predict(X).tolist() == scores.argmax(axis=1).tolist()
    rivals = np.where(np.eye(classes)[y], -np.inf, scores).max(axis=1)
    np.testing.assert_allclose(model.margins_, scores[np.arange(120), y] - rivals, atol=1e-9)


@pytest.mark.parametrize("kind", ["shared", "per_class"])
def test_equation_5_cannot_be_met_by_lowering_every_score(kind):
    X, y = probabilities(500)
    model = ConsensusClassifier(equations=5, coefficients=kind).fit(X, y)
    assert model.intercept_.sum() == pytest.approx(0, abs=1e-9) and model.score(X, y) > 0.85
    problem = model.inequalities(X, y)
    np.testing.assert_allclose(problem.A[:, -3:].sum(axis=1), 0, atol=1e-12)
    with pytest.raises(InputError, match="lowering every score"):
        ConsensusClassifier(equations=5, coefficients="full").fit(X, y)


def test_it_discounts_a_poor_classifier_and_beats_the_average():
    model = ConsensusClassifier().fit(*probabilities(3000))
    X, y = probabilities(20_000, seed=1)
    assert model.coef_[0].argsort().tolist() == [3, 2, 1, 0]
    assert model.score(X, y) > np.mean(X.mean(axis=1).argmax(axis=1) == y) + 0.02


def test_a_strong_penalty_gives_the_average():
    X, y = probabilities(300)
    model = ConsensusClassifier(C=1e-7, bias=False, method="elastic").fit(X, y)
    assert model.predict(X).tolist() == X.mean(axis=1).argmax(axis=1).tolist()


def test_confident_wrong_labels_are_set_aside():
    (X, y), (X_test, y_test) = probabilities(3000), probabilities(10_000, seed=1)
    wrong = np.argsort(-X[:, :3, 0].sum(axis=1))[:270]
    y[wrong] = 1
    model = ConsensusClassifier().fit(X, y)
    stacking = LogisticRegression().fit(X.reshape(3000, -1), y).score(X_test.reshape(10_000, -1), y_test)
    assert model.score(X_test, y_test) > stacking + 0.02
    assert set(wrong) <= set(model.set_aside_)


@pytest.mark.parametrize("method", ["paper", "search"])
def test_counting_rows_never_adds_errors(method):
    X, y = probabilities(150, classes=2)
    model = ConsensusClassifier(method=method).fit(X, y)
    assert 0 < len(model.set_aside_) <= np.sum(model.before_maxf().predict(X) != y)
    assert model.set_aside_.tolist() == np.flatnonzero(model.predict(X) != y).tolist()


def test_every_layout_of_the_same_scores_gives_the_same_calls():
    X, y = probabilities(400)
    labels = np.array(["C", "E", "H"])[y]
    calls = ConsensusClassifier().fit(X, labels).predict(X).tolist()
    frame = pd.DataFrame({f"net{i}_{name}": X[:, i, "CEH".index(name)] for name in "HEC" for i in range(4)})
    for given, order in ((X.reshape(400, -1), None), (frame, None), (X[:, :, ::-1], "HEC")):
        assert ConsensusClassifier(class_order=order).fit(given, labels).predict(given).tolist() == calls
    with pytest.raises(InputError, match=r"classes as \['H', 'E', 'C'\]"):
        ConsensusClassifier().fit(X[:, :, ::-1], labels)


def test_two_classes_need_only_one_column_each():
    X, y = probabilities(400, classes=2)
    layouts = (X, X.reshape(400, -1), X[:, :, 1])
    first, *others = (ConsensusClassifier().fit(one, y).decision_function(one) for one in layouts)
    np.testing.assert_allclose(others, [first, first], atol=1e-4)


def test_log_scores_are_the_logarithms_as_real_scores():
    X, y = probabilities(300, noises=(0.5, 0.7))
    ours = ConsensusClassifier(log_scores=True).fit(X, y).decision_function(X)
    np.testing.assert_allclose(ours, ConsensusClassifier().fit(np.log(X), y).decision_function(np.log(X)), atol=1e-6)
    with pytest.raises(InputError, match="Equation 5 adds up probabilities"):
        ConsensusClassifier(equations=5).fit(np.log(X), y)


def test_the_vote_decides_close_calls_and_no_others():
    X, y = probabilities(1000)
    plain, voting = ConsensusClassifier().fit(X, y), ConsensusClassifier(vote_margin=0.5).fit(X, y)
    close = np.diff(np.sort(plain.decision_function(X)))[:, -1] < 0.5
    accuracy = (X.argmax(axis=2) == y[:, None]).mean(axis=0)
    vote = (np.log(2 * accuracy / (1 - accuracy)) @ np.eye(3)[X.argmax(axis=2)]).argmax(axis=1)
    assert voting.predict(X).tolist() == np.where(close, vote, plain.predict(X)).tolist() != plain.predict(X).tolist()


@pytest.mark.parametrize("first", [0, 50])
def test_as_the_last_step_of_stacking(first):
    X, y = (part[first:] for part in load_iris(return_X_y=True))
    base = [("bayes", GaussianNB()), ("near", KNeighborsClassifier()), ("stump", DecisionTreeClassifier(max_depth=1))]
    stack = StackingClassifier(base, ConsensusClassifier()).fit(X[::2], y[::2])
    assert stack.final_estimator_.coef_.shape == (1, 3)
    assert stack.score(X[1::2], y[1::2]) >= 0.92


@pytest.mark.parametrize("classes", [2, 3, 4])
@pytest.mark.parametrize("name", ["{k}_net{at}", "net{at}_class{k}", "s{k}{at}"])
def test_columns_may_come_class_by_class(classes, name):
    X, y = probabilities(200, classes)
    frame = pd.DataFrame({name.format(k=k, at=at): np.log(X[:, at, k]) for k in range(classes) for at in range(4)})
    model = ConsensusClassifier(method="elastic").fit(frame, y)
    np.testing.assert_array_equal(model.base_scores(frame), np.log(X))


@pytest.mark.parametrize("width", [3, 4])
def test_predicted_labels_count_as_votes(width):
    X, y = probabilities(200)
    calls, labels = X.argmax(axis=2)[:, :width], np.array([1, 2, 5])
    model = ConsensusClassifier(equations=5).fit(labels[calls], labels[y])
    np.testing.assert_allclose(model.coef_, ConsensusClassifier(equations=5).fit(np.eye(3)[calls], y).coef_)


def test_probabilities_may_pass_one_by_rounding():
    X, y = probabilities(200)
    assert ConsensusClassifier(equations=5).fit(np.where(X > 0.9, 1 + 1e-15, X), y).is_probability_.all()
