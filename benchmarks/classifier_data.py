"""The data of the classifier benchmark: real sets, their out-of-fold base scores, and wrong labels."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import shared_folder
from pmaxf.learn.margins import class_scores, true_margins
from pmaxf.learn.tables.read import read_table
from pmaxf.learn.tables.table import TableOptions

FILES = {
    "satimage": ("classification/satimage.scale.gz", "classification/satimage.scale.t.gz"),
    "a9a": ("classification/a9a.gz", "classification/a9a.t.gz"),
    "letter": ("classification/letter-recognition.data.gz",),
}


SMALL_FILES = {  # under uci/, with the number of leading columns that name the rows
    "glass": ("glass.data", 1),
    "ionosphere": ("ionosphere.csv", 0),
    "thyroid": ("new-thyroid.csv", 0),
    "diabetes": ("pima-indians-diabetes.csv", 0),
    "sonar": ("sonar.csv", 0),
    "Wisconsin": ("breast-cancer-wisconsin.data", 1),
}
BUNDLED = {"iris": load_iris, "wine": load_wine, "breast cancer": load_breast_cancer, "digits": load_digits}


class Split(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def real_set(name, seed=0):
    """Standardised features. A set with no test file keeps a random third for testing."""
    training, *test = (shared_folder() / "data" / file for file in FILES[name])
    tables = [
        first := read_table(training, _options(name)),
        *(read_table(file, expected=first.columns) for file in test),
    ]
    X = [table.X if isinstance(table.X, np.ndarray) else table.X.toarray() for table in tables]
    y = [np.unique(first.labels).searchsorted(table.labels) for table in tables]
    if not test:
        *X, y_train, y_test = train_test_split(X[0], y[0], test_size=1 / 3, stratify=y[0], random_state=seed)
        y = [y_train, y_test]
    scaler = StandardScaler().fit(X[0])
    return Split(scaler.transform(X[0]), y[0], scaler.transform(X[1]), y[1])


def whole_set(name):
    """All of a set's training points, standardised, and their classes."""
    if name in BUNDLED:
        X, y = BUNDLED[name](return_X_y=True)
    elif name in SMALL_FILES:
        file, first = SMALL_FILES[name]
        frame = pd.read_csv(shared_folder() / "data/uci" / file, header=None, na_values="?").dropna()
        X, y = frame.iloc[:, first:-1].to_numpy(float), frame.iloc[:, -1]
    elif name == "shuttle":
        X, y = np.hsplit(np.loadtxt(shared_folder() / "data/classification/shuttle.trn.gz"), [-1])
    else:
        table = read_table(shared_folder() / "data" / FILES[name][0], _options(name))
        X, y = table.X if isinstance(table.X, np.ndarray) else table.X.toarray(), table.labels
    return StandardScaler().fit_transform(X), np.unique(np.ravel(y), return_inverse=True)[1]


def base_scores(split):
    """Six classifiers' probabilities, points × classifiers × classes: out of fold for training."""
    classifiers = [
        LinearDiscriminantAnalysis(),
        GaussianNB(var_smoothing=0.01),
        KNeighborsClassifier(10),
        RandomForestClassifier(30, min_samples_leaf=2, random_state=0),
        ExtraTreesClassifier(30, min_samples_leaf=3, random_state=0),
        MLPClassifier(64, learning_rate_init=0.005, max_iter=20, random_state=0),
    ]
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        training = [cross_val_predict(one, split.X, split.y, cv=folds, method="predict_proba") for one in classifiers]
        test = [one.fit(split.X, split.y).predict_proba(split.X_test) for one in classifiers]
    return Split(np.stack(training, axis=1), split.y, np.stack(test, axis=1), split.y_test)


def with_wrong_labels(split, one_class, share=0.09, seed=0):
    """Give another class to `share` of the training points, drawn from the fifth farthest from the boundary.

    The distance is the margin of a logistic regression on the clean labels. Every class gives its share or,
    with `one_class`, the commonest gives all, as when a batch is mislabelled.
    A class is mistaken for the one that it resembles least.
    """
    flat = StandardScaler().fit_transform(split.X.reshape(len(split.y), -1))
    with warnings.catch_warnings(action="ignore"):
        scores = class_scores(LogisticRegression(C=0.1).fit(flat, split.y).decision_function(flat))
    order, farthest = np.argsort(-true_margins(scores, split.y)), []
    for label in [np.bincount(split.y).argmax()] if one_class else np.unique(split.y):
        own = order[split.y[order] == label]
        farthest += own[: (len(order) if one_class else len(own)) // 5].tolist()
    chosen = np.random.default_rng(seed).choice(farthest, round(share * len(split.y)), replace=False)
    y = split.y.copy()
    for label in np.unique(split.y[chosen]):
        own = chosen[split.y[chosen] == label]
        y[own] = scores[own].mean(axis=0).argmin()
    return split._replace(y=y)


def simulated_scores(points, classifiers=19, classes=3, seed=0):
    """Probabilities of classifiers of unequal skill whose errors are correlated, each 65 to 75% right."""
    random = np.random.default_rng(seed)
    y = random.integers(classes, size=points)
    evidence = 1.5 * np.eye(classes)[y] + random.standard_normal((points, classes))
    scores = np.empty((points, classifiers, classes))
    for at, noise in enumerate(np.linspace(0.3, 0.9, classifiers)):
        scores[:, at] = softmax(1.3 * (evidence + noise * random.standard_normal((points, classes))), axis=1)
    return scores, y


def _options(name):
    return TableOptions(header=True if name == "letter" else None)
