"""The methods that the paper's Tables 1 and 2 list, from scikit-learn, on the same profile scores as ours."""

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.cluster import KMeans
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import pmaxf
from pmaxf.bio.chains import Chains
from pmaxf.bio.residues.profile_scores import ProfileScores
from pmaxf.bio.residues.second_level import RunningMean
from pmaxf.bio.residues.training import TrainingProteins
from pmaxf.parallel.team import Team

SAMPLE = 30_000
"""The training residues given to kNN and the RBF network; the training accuracy is measured on the first third."""


class RadialUnits(TransformerMixin, BaseEstimator):
    """The hidden layer of an RBF network: Gaussians around 100 centres from k-means."""

    def fit(self, X, y=None):
        self.centres_ = KMeans(100, max_iter=10, random_state=0).fit(X).cluster_centers_
        self.gamma_ = 1 / X.var(axis=0).sum()
        return self

    def transform(self, X):
        return rbf_kernel(X, self.centres_, self.gamma_)


def peers():
    return {
        "Majority": DummyClassifier(),
        "kNN, k = 10": KNeighborsClassifier(10, algorithm="brute"),
        "Decision tree": DecisionTreeClassifier(criterion="entropy", min_samples_leaf=100, random_state=0),
        "RBF network": make_pipeline(RadialUnits(), LogisticRegression(solver="newton-cholesky")),
        "Linear SVM": LinearSVC(),
        "LDA": LinearDiscriminantAnalysis("lsqr"),
        "Logistic regression": LogisticRegression(solver="newton-cholesky"),
    }


def compare(kind, proteins, control):
    """Fit a model of this kind, and every other method. By method: the training accuracy, and the control's calls."""
    training, chains = TrainingProteins(proteins, kind.states, 0, Team()), Chains(control)
    scores, base = ProfileScores.fit(kind.patterns, training)
    held, y = scores.scores(chains), training.truth
    X, held_X = (own[:, :, 1] - own[:, :, 0] for own in (base, held))
    sample = np.random.default_rng(0).permutation(len(y))[:SAMPLE]
    shown, found = sample[: SAMPLE // 3], {}
    for name, method in (methods := peers()).items():
        rows = sample if name.startswith(("kNN", "RBF")) else slice(None)
        found[name] = method.fit(X[rows], y[rows]).score(X[shown], y[shown]), method.predict(held_X)
    logits = methods["Logistic regression"].predict_log_proba
    smoothed = RunningMean.fit(logits(X), training).predict(chains, logits(held_X))
    found["Logistic regression, running mean"] = None, smoothed.calls
    model = kind().fit(proteins)
    shared, per_class = (
        pmaxf.ConsensusClassifier(method="paper", coefficients=own).fit(base, y) for own in ("shared", "per_class")
    )
    for method, consensus in (
        ("Elastic LP", per_class.before_maxf()),
        ("MaxF as published", shared),
        ("MaxF as published", per_class),
        ("Elastic stage", model.consensus_.before_maxf()),
        ("MaxF rounds", model.consensus_),
    ):
        name = f"{method}, {consensus.coef_.size} coefficients"
        found[name] = consensus.score(base[shown], y[shown]), consensus.predict(held)
    parts = [part.methods for part in model.calls_by_method(control)]
    stages = {"MaxF rounds, running mean": "running mean", "MaxF rounds, second level (default)": kind.states.task}
    for name, stage in stages.items():
        found[name] = None, np.concatenate([part[stage].calls for part in parts])
    return found
