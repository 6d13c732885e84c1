"""`pmaxf train`, `predict`, `evaluate` and `convert --inequalities` on tables."""

import contextlib
import io
import json

import h5py
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pmaxf
from pmaxf.cli.main import main
from pmaxf.learn.evaluation.folds import assign_folds
from tests.learn.points import blobs, probabilities

NAMES = np.array(["C", "E", "H"])


def run(command):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main(command.split()) == 0
    return json.loads(printed.getvalue()) if "--json" in command else printed.getvalue()


def score_frame(X, y):
    columns = {f"net{at}_{name}": X[:, at, k] for at in range(X.shape[1]) for k, name in enumerate(NAMES)}
    return pd.DataFrame(columns | {"state": NAMES[y]})


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_consensus_from_csv_agrees_with_python_and_its_baselines_with_their_definitions():
    (X, y), (X_test, y_test) = probabilities(400), probabilities(500, seed=1)
    score_frame(X, y).to_csv("train.csv", index=False)
    score_frame(X_test, y_test).iloc[:, ::-1].to_csv("test.csv", sep=";", decimal=",")
    assert run("train consensus train.csv -o m.h5 --json")["points"] == 400
    model = pmaxf.ConsensusClassifier().fit(X, y)
    run("predict m.h5 test.csv --scores -o out.csv")
    written = pd.read_csv("out.csv")
    assert written["id"].tolist() == list(range(500))
    assert written["prediction"].tolist() == NAMES[model.predict(X_test)].tolist()
    np.testing.assert_allclose(written.filter(like="probability"), model.predict_proba(X_test), atol=1e-4)
    fields = run("evaluate m.h5 test.csv --json")
    assert fields["accuracy"] == pytest.approx(model.score(X_test, y_test))
    stacking = make_pipeline(StandardScaler(), LogisticRegression()).fit(X.reshape(400, -1), y)
    calls = {
        "majority class": np.bincount(y).argmax(),
        "best single classifier": X_test[:, 0].argmax(axis=1),
        "average": X_test.mean(axis=1).argmax(axis=1),
        "vote": np.eye(3)[X_test.argmax(axis=2)].sum(axis=1).argmax(axis=1),
        "logistic stacking": stacking.predict(X_test.reshape(500, -1)),
        "elastic stage": model.before_maxf().predict(X_test),
    }
    assert fields["baselines"].keys() == {"LDA", *calls}
    for name, own in calls.items():
        assert fields["baselines"][name]["accuracy"] == pytest.approx(np.mean(own == y_test)), name


def test_cross_validation_is_scikit_learns():
    X, y = blobs(200, classes=3)
    with h5py.File("t.h5", "w") as file:
        file.update(X=X, y=y)
    fields = run("train maxf t.h5 -o m.h5 --folds 4 --json")
    calls = cross_val_predict(pmaxf.MaxFClassifier(), X, y, cv=PredefinedSplit(assign_folds(y, 4, seed=0)))
    assert fields["accuracy"] == pytest.approx(np.mean(calls == y))
    assert run("train maxf t.h5 -o m.h5 -C 1e-7,1 --no-bias --class-weight 0=3 --json")["C"] == 1


def test_the_training_accuracy_is_weighted_as_the_evaluation_is():
    X, y = blobs(200, distance=1)
    with h5py.File("t.h5", "w") as file:
        file.update(X=X, y=y, weight=np.arange(200) % 5)
    trained = run("train maxf t.h5 -o m.h5 --json")
    assert trained["training_accuracy"] == pytest.approx(run("evaluate m.h5 t.h5 --json")["accuracy"])


def test_groups_keep_copies_out_of_their_own_test_fold():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(40, 30))).add_prefix("f").assign(label=np.arange(40) % 2, who=range(40))
    pd.concat([frame] * 5).to_csv("t.csv", index=False)
    command = "train maxf t.csv -o m.h5 --folds 5 --method elastic -C 100 --json"
    assert run(f"{command} --ignore who")["accuracy"] > 0.95
    assert run(f"{command} --group who")["accuracy"] < 0.7


def test_svm_and_labels_that_a_spreadsheet_would_run():
    X, y = blobs(120, classes=3)
    labels = np.array(["=1+1", "b", "c"])[y]
    pd.DataFrame(X * 100).add_prefix("f").assign(label=labels).to_csv("t.csv", index=False)
    run("train svm t.csv -o m.h5 --standardize --gamma 0.3 -C 2")
    expected = make_pipeline(StandardScaler(), pmaxf.SVC(gamma=0.3, C=2)).fit(X, labels).predict(X)
    assert run("predict m.h5 t.csv --json")["prediction"] == expected.tolist()
    assert run("predict m.h5 t.csv").split() == ["prediction", *np.char.replace(expected, "=", "'=")]
    assert run("evaluate m.h5 t.csv --json")["accuracy"] == pytest.approx(np.mean(expected == labels))


def test_a_model_fitted_in_python_serves_the_commands():
    X, y = blobs(100)
    pmaxf.save_model("m.h5", model := pmaxf.MaxFClassifier().fit(X, 2.0 * y - 1))
    np.savetxt("t.txt", np.column_stack([X, 2 * y - 1]))
    assert run("evaluate m.h5 t.txt --json")["accuracy"] == pytest.approx(model.score(X, 2 * y - 1))


@pytest.mark.parametrize("output", ["p.h5", "p.lp"])
def test_exported_inequalities(output):
    X, y = probabilities(50)
    score_frame(X, y).to_csv("t.csv", index=False)
    run(f"convert t.csv {output} --inequalities consensus --equations 5,6 --no-bias")
    problem, expected = pmaxf.read(output), pmaxf.ConsensusClassifier(equations=(5, 6), bias=False).inequalities(X, y)
    np.testing.assert_allclose(problem.A @ np.eye(4), expected.A, atol=1e-12)
    np.testing.assert_allclose(problem.b, expected.b, atol=1e-12)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train maxf one.csv -o m.h5", "only one class"),
        ("train maxf t.csv -o m.h5 --folds 40", "too few points for 40 folds"),
        ("train maxf t.csv -o m.h5 --label nope", "no column 'nope'"),
        ("train maxf t.csv -o m.h5 --class-weight Q=2", "no class 'Q'"),
        ("train consensus t.csv -o m.h5 --ignore net0_C", "do not divide"),
        ("predict t.csv t.csv", "not HDF5"),
        ("convert t.csv m.h5 --label state", "add --inequalities"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(command, message, capsys, tmp_path):
    frame = score_frame(*probabilities(30))
    frame.to_csv("t.csv", index=False)
    frame.assign(state="H").to_csv("one.csv", index=False)
    assert main(command.split()) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "m.h5").exists()


def test_info_names_a_model_and_an_evaluation_is_printed_in_percent():
    score_frame(*probabilities(100)).to_csv("train.csv", index=False)
    command = "train consensus train.csv -o m.h5 --folds 2"
    first, second = run(f"{command} --json")["accuracy_by_fold"]
    assert f"accuracy by fold: {first:.2%}, {second:.2%}" in run(command)
    assert run("info m.h5 --json")["model"] == "ConsensusClassifier"


def test_an_option_for_another_kind_of_model_is_refused(capsys):
    score_frame(*probabilities(100)).to_csv("train.csv", index=False)
    run("train consensus train.csv -o m.h5")
    assert main(["predict", "m.h5", "train.csv", "--segments", "s.gff3"]) == 2
    assert "--segments is for membrane, coil, secondary models" in capsys.readouterr().err
