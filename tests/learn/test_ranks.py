"""Training under the real launcher gives what one process does."""

import contextlib
import io
import json
import os

import h5py
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

import pmaxf
from pmaxf.cli.invocation import parse
from pmaxf.parallel.team import Team
from tests.learn.points import blobs, documents, probabilities
from tests.learn.test_commands import score_frame
from tests.learn.test_regressors import plane_with_outliers
from tests.mpi import on_ranks, uneven_share

COMMANDS = [
    "train consensus scores.csv -o m.h5 --folds 2 --vote-margin 0.1 --method elastic",
    "evaluate m.h5 scores.h5",
    "predict m.h5 two.csv scores.csv two.csv",
    "predict m.h5 two.csv scores.csv two.csv --scores -o {ranks}.tsv.gz",
    "train robust plane.h5 --residual-threshold 0.1 -o robust{ranks}.h5",
    "train maxf points.libsvm -o m.h5 --method elastic -C 0.00001,1 --inner-folds 2",
    "predict m.h5 points.libsvm",
    "train maxf gap.csv -o m.h5",
]


def fields_of(command, team):
    """What the command prints as JSON on the root, or the message that refuses it."""
    arguments = parse([*command.format(ranks=team.size).split(), "--json", "-q"]).arguments
    try:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            outcome = arguments.run(arguments, team)
    except pmaxf.InputError as error:
        return str(error)
    return json.loads(printed.getvalue()) if outcome.is_printed and team.is_root else outcome.fields


def wide_scores(comm):
    X, y = documents(400, 3)
    y[:20] = 0
    mine = slice(None) if comm is None else uneven_share(comm, len(y))
    linear, svm = pmaxf.MaxFClassifier(comm=comm), pmaxf.SVC(kernel="linear", probability=True, comm=comm)
    return [model.fit(X[mine], y[mine]).predict_proba(X) for model in (linear, svm)]


def outcomes(comm, folder):
    X, y = blobs(21_000, classes=3)
    X, y = X[y.argsort()], np.sort(y)  # so that no rank sees every class
    X[:400, 0] += 6
    y[:400] = 2
    mine = slice(None) if comm is None else uneven_share(comm, len(y))
    model = pmaxf.MaxFClassifier(comm=comm).fit(X[mine], np.array(["a", "bb", "ccc"])[y[mine]])
    found = [model.predict(X), len(model.set_aside_), wide_scores(comm)]
    with contextlib.chdir(folder):
        return found + [fields_of(command, Team.of(comm)) for command in COMMANDS]


def test_three_ranks_agree_with_one(tmp_path):
    X, y = probabilities(600)
    frame = score_frame(X, y)
    frame.to_csv(tmp_path / "scores.csv", index=False)
    frame[:2].to_csv(tmp_path / "two.csv", index=False)
    frame.loc[590, "net1_H"] = np.nan
    frame.to_csv(tmp_path / "gap.csv", index=False)
    with h5py.File(tmp_path / "scores.h5", "w") as file:
        file.update(X=X.reshape(600, -1), y=frame["state"].to_numpy().astype("S"))
    X, y, _ = plane_with_outliers(200)
    with h5py.File(tmp_path / "plane.h5", "w") as file:
        file.update(X=X, y=y)
    dump_svmlight_file(*blobs(300), os.fspath(tmp_path / "points.libsvm"))
    alone, ranks = outcomes(None, tmp_path), on_ranks(3, outcomes, tmp_path)
    assert all(np.mean(own[0] == alone[0]) > 0.999 and np.array_equal(own[0], ranks[0][0]) for own in ranks)
    assert sum(own[1] for own in ranks) == pytest.approx(alone[1], abs=3)
    np.testing.assert_allclose(ranks[2][2], alone[2], atol=0.01)
    for ours, theirs in zip(ranks[0][3:-1], alone[3:-1], strict=True):
        for name in ("points", "C", "prediction", "inliers"):
            assert ours.get(name) == theirs.get(name)
        for name in ("accuracy", "auroc", "training_accuracy"):
            assert ours.get(name, 0) == pytest.approx(theirs.get(name, 0), abs=0.002)
    pd.testing.assert_frame_equal(*(pd.read_table(tmp_path / f"{count}.tsv.gz") for count in (1, 3)))
    masks = [pmaxf.load_model(tmp_path / f"robust{count}.h5").estimator.inlier_mask_ for count in (1, 3)]
    assert masks[0].dtype == bool and masks[0].sum() == 140 and masks[0].tolist() == masks[1].tolist()
    assert "line 592" in alone[-1] and [own[-1] for own in ranks] == [alone[-1]] * 3
