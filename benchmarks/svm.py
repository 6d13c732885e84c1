"""pmaxf.SVC beside scikit-learn, on one core: `python -m benchmarks.svm [agreement] [linear] [rbf] [small]`."""

import sys
import warnings

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn import svm
from sklearn.datasets import load_svmlight_files, make_classification
from sklearn.preprocessing import StandardScaler, normalize

import pmaxf
from benchmarks.harness import cpu_timed, heading, row, shared_folder, use_one_core
from pmaxf.bio.splice.string_kernels import WeightedDegree
from pmaxf.bio.splice.windows import encode_windows
from tests.learn.svm.oracle import blobs, kernel_of, objectives

LIBSVM_FILES = {
    "heart_scale": ("heart_scale", "heart_scale"),
    "satimage": ("satimage.scale.gz", "satimage.scale.t.gz"),
    "a9a": ("a9a.gz", "a9a.t.gz"),
}
FORMULA = "0.5*rbf + 0.5*normalized(poly(degree=2))"
_MOST_PRECOMPUTED = 5000


def libsvm_set(name):
    """X, y and the test points, sparse."""
    X, y, unseen, _ = load_svmlight_files([shared_folder() / "data/classification" / f for f in LIBSVM_FILES[name]])
    return with_short_indices(X), y, with_short_indices(unseen)


def with_short_indices(X):
    """scikit-learn's SVMs take no others."""
    return sp.csr_array((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), X.shape)


def letter():
    table = pd.read_csv(shared_folder() / "data/classification/letter-recognition.data.gz")
    X = StandardScaler().fit_transform(table.iloc[:, 1:])
    return np.ascontiguousarray(X[:16_000]), table.iloc[:16_000, 0].to_numpy(str), np.ascontiguousarray(X[16_000:])


def clusters(count, width):
    X, y = make_classification(count + count // 3, width, n_informative=width // 2, flip_y=0.03, random_state=0)
    X = StandardScaler().fit_transform(X)
    return X[:count], y[:count], X[count:]


def documents(count=80_000, words=12_000, length=80):
    """Unit rows whose columns are used as unevenly as words are, labelled by a noisy linear rule."""
    random = np.random.default_rng(0)
    chance = 1 / np.arange(10, words + 10)
    used = random.choice(words, count * length, p=chance / chance.sum())
    X = normalize(sp.csr_array((np.ones(len(used)), (np.arange(len(used)) // length, used)), (count, words)))
    return with_short_indices(X), X @ random.standard_normal(words) + 0.4 * random.standard_normal(count) > 0


def splice_words():
    """Which word of one to three bases starts at each of 141 places, for the candidate sites of chromosome 1."""
    windows = pmaxf.read_windows(shared_folder() / "data/splice/C_elegans_acc_100000.fasta.bz2", where={"chr_num": 1})
    codes = encode_windows(windows.X)[:, 137:278]
    return with_short_indices((WeightedDegree.fit(codes, 3).transform(codes) > 0).astype(np.float64)), windows.y


def measure(estimator, X, y, unseen):
    """The fitted model, its predictions, and the CPU seconds to fit and to predict."""
    repeats = 30 if len(y) < 1000 else 3
    with warnings.catch_warnings(action="ignore"):
        fit_seconds, model = cpu_timed(lambda: estimator.fit(X, y), repeats)
    predict_seconds, predictions = cpu_timed(lambda: model.predict(unseen), repeats)
    return model, predictions, fit_seconds, predict_seconds


def measure_peer(options, X, y, unseen):
    """scikit-learn's SVC in its fastest form: a large cache, and dense rows unless they are mostly zeros."""
    if sp.issparse(X) and X.nnz > 0.5 * np.prod(X.shape):
        X, unseen = X.toarray(), unseen.toarray()
    return measure(svm.SVC(cache_size=2000, **options), X, y, unseen)


def agreement():
    heading("Data", "Kernel", "Primal, relative to scikit-learn's", "Dual", "Same predictions, %")
    for name in LIBSVM_FILES:
        X, y, unseen = libsvm_set(name)
        shape = {"gamma": 1 / X.shape[1], "coef0": 1.0}
        for kernel in ("linear", "poly", "rbf", FORMULA):
            if kernel == FORMULA:
                X, y, unseen = X[:_MOST_PRECOMPUTED], y[:_MOST_PRECOMPUTED], unseen[:_MOST_PRECOMPUTED]
                values = mixed_kernel(**shape)
                peer = measure_peer({"kernel": "precomputed"}, values(X, X), y, values(unseen, X))
            else:
                values = kernel_of(kernel, **shape)
                peer = measure_peer({"kernel": kernel, **shape}, X, y, unseen)
            ours = measure(pmaxf.SVC(kernel=kernel, **shape), X, y, unseen)
            found, wanted = (np.array(objectives(one[0], values, X.toarray(), y, 1.0)) for one in (ours, peer))
            changes = (f"{change:+.0e}" for change in found / wanted - 1)
            row(name, kernel, *changes, f"{100 * np.mean(ours[1] == peer[1]):.2f}")


def mixed_kernel(gamma, coef0):
    """FORMULA, from scikit-learn's kernels."""

    def values(left, right):
        lengths = [gamma * (X * X).sum(axis=1) + coef0 for X in (left, right)]
        square = kernel_of("poly", degree=2, gamma=gamma, coef0=coef0)(left, right) / np.outer(*lengths)
        return 0.5 * kernel_of("rbf", gamma=gamma)(left, right) + 0.5 * square

    return values


def linear():
    heading(
        "Data", "C", "pmaxf, s", "LinearSVC, s", "Ratio", "Its excess objective", "Stopped early, s", "Ratio", "Excess"
    )
    for name, C, (X, y, *_) in linear_sets():
        model, _, seconds, _ = measure(pmaxf.SVC(kernel="linear", C=C), X, y, X[:1])
        cells = []
        for most in (100_000, 1000):
            peer, _, peer_seconds, _ = measure_linear_peer(C, most, X, y)
            excess = primal(peer, X, y, C) / primal(model, X, y, C) - 1
            cells += [peer_seconds, peer_seconds / seconds, f"{excess:+.0e}"]
        row(f"{name} {X.shape[0]:,} × {X.shape[1]:,}", C, seconds, *cells)


def linear_sets():
    yield "Gaussian, dense", 1.0, blobs(50_000, 100)
    yield "clusters, dense", 1.0, clusters(50_000, 100)
    yield "a9a, sparse", 1.0, libsvm_set("a9a")
    yield "documents, sparse", 1.0, documents()
    yield "splice words, sparse", 0.003, splice_words()


def measure_linear_peer(C, max_iter, X, y):
    return measure(svm.LinearSVC(loss="hinge", C=C, max_iter=max_iter, random_state=0), X, y, X[:1])


def primal(model, X, y, C):
    signs = np.where(y == model.classes_[1], 1, -1)
    return np.sum(model.coef_**2) / 2 + C * np.maximum(0, 1 - signs * model.decision_function(X)).sum()


def rbf():
    sets = {"a9a": libsvm_set("a9a"), "letter": letter(), "clusters": clusters(15_000, 40)}
    _compare(sets, "s", 1)


def small():
    sets = {name: libsvm_set(name) for name in ("heart_scale", "satimage")}
    for name in ("iris", "sonar", "pima-indians-diabetes"):
        table = pd.read_csv(shared_folder() / f"data/uci/{name}.csv", header=None)
        X = np.ascontiguousarray(StandardScaler().fit_transform(table.iloc[:, :-1]))
        sets[name] = X, table.iloc[:, -1].to_numpy(str), X
    glass = pd.read_csv(shared_folder() / "data/uci/glass.data", header=None).to_numpy()
    sets["glass, not scaled"] = glass[:, 1:-1], glass[:, -1], glass[:, 1:-1]
    sets["letter, first rows"] = [part[:520] for part in letter()]
    sets |= {f"clusters of {count}": clusters(count, 10) for count in (30, 300, 3000)}
    _compare({name: [x.toarray() if sp.issparse(x) else x for x in parts] for name, parts in sets.items()}, "ms", 1e3)


def _compare(sets, unit, factor):
    heading("RBF kernel", f"Fit, {unit}", "scikit-learn", "Ratio", f"Predict, {unit}", "scikit-learn", "Ratio")
    for name, (X, y, unseen) in sets.items():
        ours, peer = measure(pmaxf.SVC(), X, y, unseen)[2:], measure_peer({}, X, y, unseen)[2:]
        cells = [cell for a, b in zip(ours, peer, strict=True) for cell in (factor * a, factor * b, b / a)]
        row(f"{name}, {X.shape[0]:,} × {X.shape[1]}", *cells)


PARTS = {part.__name__: part for part in (agreement, linear, rbf, small)}

if __name__ == "__main__":
    use_one_core()
    for chosen in sys.argv[1:] or PARTS:
        PARTS[chosen]()
