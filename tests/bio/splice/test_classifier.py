import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import pmaxf
from benchmarks.splice import LECTURE, lecture_scores
from pmaxf import InputError, SpliceClassifier
from pmaxf.bio.splice import scanning
from pmaxf.bio.splice.read import Windows
from pmaxf.bio.splice.validation import cross_validate, evaluate
from tests.bio.splice.dna import labelled_windows, random_dna, reverse_complement

X, Y = labelled_windows()


@pytest.fixture(scope="module")
def model():
    return SpliceClassifier(after=12).fit(X, Y)


@pytest.mark.parametrize(
    "options",
    [
        {"degree": 9},
        {"features": "spectrum", "kernel": "rbf"},
        {"features": "gc", "kernel": "normalized(poly(coef0=1))"},
        {"features": "motifs", "motifs": ["TTYAG"]},
        {"features": ["gc", "motifs", "spectrum", "weighted-degree"]},
    ],
)
def test_each_kind_of_feature_learns_and_survives_a_model_file(tmp_path, options):
    fitted, (unseen, y) = SpliceClassifier(C=1, **options).fit(X, Y), labelled_windows(seed=1)
    assert roc_auc_score(y, fitted.decision_function(unseen)) > 0.85
    pmaxf.save_model(tmp_path / "model.h5", fitted)
    loaded = pmaxf.load_model(tmp_path / "model.h5")
    np.testing.assert_array_equal(loaded.predict_proba(unseen), fitted.predict_proba(unseen))


def test_probabilities_are_calibrated_on_unseen_windows():
    unseen, y = labelled_windows(4000, seed=1)
    chance = SpliceClassifier("gc").fit(*labelled_windows(1000)).predict_proba(unseen)[:, 1]
    for low in (0, 0.1, 0.4, 0.7):
        inside = (chance >= low) & (chance < low + 0.3)
        assert np.mean(y[inside] == 1) == pytest.approx(chance[inside].mean(), abs=0.07)


def test_a_scan_scores_every_ag_as_the_window_around_it(model, monkeypatch):
    monkeypatch.setattr(scanning, "_STRETCH", 97)
    random = np.random.default_rng(0)
    sequences = ["AG", "A", "G" + random_dna(30, random) + "A", "G" + random_dna(600, random) + "NNCTAG", "CCC"]
    for sequence, sites in zip(sequences, model.scan_each([one.lower() for one in sequences], "both"), strict=True):
        pairs = list(re.finditer("AG|CT", sequence))
        assert sites.start.tolist() == [pair.start() for pair in pairs]
        assert sites.strand.tolist() == ["+" if pair[0] == "AG" else "-" for pair in pairs]
        padded = "N" * 20 + sequence + "N" * 20
        around = [padded[pair.start() :][:42] for pair in pairs]
        windows = [one if one[20] == "A" else reverse_complement(one) for one in around]
        if windows:
            np.testing.assert_allclose(sites.score, model.decision_function(windows))
            np.testing.assert_allclose(sites.known, [1 - one[:34].count("N") / 34 for one in windows])


def test_longer_windows_are_cropped_and_shorter_ones_refused(model):
    np.testing.assert_allclose(model.decision_function(["ACC" + one for one in X]), model.decision_function(X))
    with pytest.raises(InputError, match="have 15 bases before their site"):
        model.predict([one[5:] for one in X])


def test_training_windows_are_reported_and_left_out_of_the_score(model):
    unseen, y = labelled_windows(40, seed=1)
    repeated = [one[:-1] + "N" for one in X[:10]]  # they differ only where the model does not read
    evaluation = evaluate(model, Windows(np.array(unseen + repeated), np.append(y, -Y[:10]), np.arange(50)))
    assert (evaluation.points, evaluation.figures["shared_with_training"]) == (40, 10)
    assert evaluation.fields()["accuracy"] == np.mean(model.predict(unseen) == y)
    assert "overstate" in evaluate(model, Windows(np.array(X), Y, np.arange(200))).notes[0]


def test_cross_validation_finds_nothing_in_random_labels():
    model, areas = SpliceClassifier(degree=2, C=10).fit(X, Y), []
    for seed in range(8):
        windows = Windows(np.array(X), np.random.default_rng(seed).permutation(Y), np.arange(200), np.arange(200) // 10)
        areas.append(cross_validate(model, windows, 2).fields()["auroc"])
    assert np.mean(areas) == pytest.approx(0.5, abs=0.06)


def test_columns_of_numbers_are_matched_by_name():
    table = pd.DataFrame({"before": np.random.default_rng(0).normal(Y), "after": np.sin(np.arange(200))})
    fitted = SpliceClassifier(C=1).fit(table, Y)
    np.testing.assert_array_equal(fitted.predict(table[["after", "before"]]), fitted.predict(table.to_numpy()))
    with pytest.raises(InputError, match="cannot read DNA"):
        fitted.scan("CAGT")


@pytest.mark.parametrize(
    ("options", "windows", "y", "cause"),
    [
        ({}, X, np.ones(200), "give both true sites"),
        ({}, X, Y[1:], "one label for each"),
        ({}, X[:8], Y[:8], "only 2 windows"),
        ({}, [*X[1:], "ACAGT"], Y, "Window 199 has 5 bases"),
        ({}, [one.replace("AG", "AC") for one in X], Y, "no AG or GT at a common offset"),
        ({}, ["AG" + one for one in X], Y, "after 0 or 22 bases"),
        ({"site": 3}, X, Y, "site is 3"),
        ({"before": 21}, X, Y, "from 0 to 20"),
        ({"features": "kmers"}, X, Y, "choose one of"),
        ({"features": "motifs", "motifs": ["TT*"]}, X, Y, "not a nucleotide"),
        ({"degree": 25}, X, Y, "from 1 to 24"),
    ],
)
def test_bad_input_is_named(options, windows, y, cause):
    with pytest.raises(InputError, match=cause):
        SpliceClassifier(**options).fit(windows, y)


def test_real_sites_are_recognised(shared):
    windows = pmaxf.read_windows(shared / "data/splice/C_elegans_acc_seq.csv")
    assert cross_validate(SpliceClassifier().fit(windows.X, windows.y), windows, 5).fields()["auroc"] >= 0.987
    content = pmaxf.read_windows(shared / "data/splice/C_elegans_acc_gc.csv")
    assert 91.2 <= lecture_scores(content, *LECTURE["Polynomial, d = 3"][:2], seeds=2).mean() <= 92.2
