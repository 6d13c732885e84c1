"""Draw the three images under docs/ again. `python -m benchmarks.images [SECONDARY_MODEL]`.

The model is the one that `python -m benchmarks.papers --only secondary` leaves in build/papers.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
from matplotlib.image import imread, imsave

import pmaxf
from benchmarks import classifier_data
from benchmarks.harness import shared_folder, use_one_core
from benchmarks.papers import jpred
from pmaxf.cli.main import main

DOCS = Path(__file__).parents[1] / "docs"
TRACK = "d1p5dx4"


def consensus(scratch):
    scores = classifier_data.base_scores(classifier_data.real_set("satimage"))
    split = classifier_data.with_wrong_labels(scores, one_class=False)
    for name, X, y in (("train", split.X, split.y), ("test", split.X_test, split.y_test)):
        with h5py.File(scratch / f"{name}.h5", "w") as file:
            file["X"], file["y"] = X, y
    for words in (
        ["train", "consensus", scratch / "train.h5", "-o", scratch / "model.h5"],
        ["evaluate", scratch / "model.h5", scratch / "test.h5", "-o", scratch / "evaluation.h5"],
        ["report", scratch / "evaluation.h5", "-o", scratch / "consensus.png"],
    ):
        assert main(list(map(str, words))) == 0
    figures = [imread(scratch / f"consensus-{name}.png") for name in ("accuracy", "margins")]
    imsave(DOCS / "report.png", np.hstack(figures))


def secondary(scratch, model):
    blind = pmaxf.read_proteins(*jpred(shared_folder() / "data", "blind", "seqs_fasta", "dssp", "profiles"))
    pmaxf.write_report(scratch / "secondary.png", pmaxf.load_model(model).evaluate(blind, tracks=[TRACK]))
    shutil.copyfile(scratch / "secondary-margins.png", DOCS / "margins.png")
    shutil.copyfile(scratch / f"secondary-track-of-{TRACK}.png", DOCS / "track.png")


if __name__ == "__main__":
    use_one_core()
    with tempfile.TemporaryDirectory() as folder:
        consensus(Path(folder))
        secondary(Path(folder), sys.argv[1] if sys.argv[1:] else "build/papers/secondary.h5")
