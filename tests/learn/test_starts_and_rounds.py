"""Each start, test and shortcut of the linear classifiers does better than its absence, on the input that it is for."""

import numpy as np
from sklearn.datasets import load_breast_cancer, make_classification

from pmaxf import MaxFClassifier
from pmaxf.learn.linear import fitting, logistic_rounds
from pmaxf.learn.linear.smoothed import SmoothLoss
from tests.learn.points import blobs, documents

LINEAR = "pmaxf.learn.linear"


def test_typical_points_give_a_start_that_a_distant_cluster_cannot_reach(monkeypatch):
    (X, y), test = blobs(1000), blobs(3000, seed=1)
    X[:100], y[:100] = X[:100] + np.array([12, -12, 0, 0, 0]), 1
    assert MaxFClassifier().fit(X, y).score(*test) > 0.95
    monkeypatch.setattr(f"{LINEAR}.smoothed._TYPICAL_SHARE", 1.0)
    assert MaxFClassifier().fit(X, y).score(*test) < 0.9


def test_the_logistic_fit_is_the_better_start_for_classes_of_several_clusters(monkeypatch):
    values, least_count = [], SmoothLoss.least_count
    monkeypatch.setattr(SmoothLoss, "least_count", lambda *given: values.append(end := least_count(*given)) or end)
    shape = {"n_informative": 8, "n_classes": 4, "n_clusters_per_class": 3, "weights": [0.7, 0.1, 0.1, 0.1]}
    X, y = make_classification(800, 12, class_sep=1.5, random_state=5, **shape)
    MaxFClassifier().fit(np.exp(X / 3), y)
    from_logistic, from_typical = values[:2]
    assert from_logistic.value < 0.998 * from_typical.value


def test_a_round_that_gains_only_on_its_own_few_points_is_dropped(monkeypatch):
    X, y = blobs(500, width=30, classes=3, distance=1.5)
    assert MaxFClassifier().fit(X, y).stage_names()[0] == "logistic stage"
    monkeypatch.setattr(logistic_rounds, "has_few_points", lambda _: False)
    monkeypatch.setattr(
        logistic_rounds, "_gains", lambda *given, free_wins, gains=logistic_rounds._gains: gains(*given)
    )
    assert MaxFClassifier().fit(X, y).stage_names()[0] == "MaxF rounds"


def test_a_round_on_many_points_must_win_one_more_for_each_unknown(monkeypatch):
    X, y = blobs(4500, width=40, distance=1.0, seed=0)
    assert MaxFClassifier().fit(X, y).stage_names()[0] == "logistic stage"
    monkeypatch.setattr(
        logistic_rounds, "_gains", lambda *given, free_wins, gains=logistic_rounds._gains: gains(*given)
    )
    assert MaxFClassifier().fit(X, y).stage_names()[0] == "MaxF rounds"


def test_no_hard_margin_is_tried_where_the_misses_run_deep(monkeypatch):
    monkeypatch.setattr(fitting.Fitter, "minimise", None)
    assert MaxFClassifier().fit(*(points := blobs(5000, distance=3.5))).score(*points) > 0.99


def test_the_points_near_the_boundary_alone_show_that_there_is_no_hard_margin(monkeypatch):
    rows, minimise = [], fitting.Fitter.minimise
    monkeypatch.setattr(fitting, "_MOST_DEEP", 1.0)
    monkeypatch.setattr(
        fitting.Fitter, "minimise", lambda own, problem: rows.append(problem.m) or minimise(own, problem)
    )
    MaxFClassifier().fit(*blobs(5000, distance=3.5))
    assert len(rows) == 1 and rows[0] < 500


def test_rare_words_are_penalised(monkeypatch):
    X, y = documents(1500, 3)
    accuracy = MaxFClassifier().fit(X[:500], y[:500]).score(X[500:], y[500:])
    monkeypatch.setattr(f"{LINEAR}.penalty._LEAST_SPREAD", 1e-9)
    assert MaxFClassifier().fit(X[:500], y[:500]).score(X[500:], y[500:]) < accuracy - 0.02


def test_the_hessians_blocks_save_steps_on_correlated_features(monkeypatch):
    points, calls, cost = load_breast_cancer(return_X_y=True), [], SmoothLoss._cost
    monkeypatch.setattr(SmoothLoss, "_cost", lambda *given: calls.append(1) or cost(*given))
    MaxFClassifier().fit(*points)
    with_blocks = len(calls)
    monkeypatch.setattr(f"{LINEAR}.preconditioner._MOST_BLOCK_ENTRIES", 0)
    MaxFClassifier().fit(*points)
    assert len(calls) - with_blocks > 3 * with_blocks


def test_a_wide_fit_that_ends_soon_forms_no_block(monkeypatch):
    monkeypatch.setattr(f"{LINEAR}.preconditioner._sampled_gram", None)
    X, y = documents(300, 2)
    assert MaxFClassifier().fit(X, y).score(X, y) > 0.99
