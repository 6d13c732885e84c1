import numpy as np
import pytest
from scipy.stats import bootstrap
from sklearn import metrics

from pmaxf.learn.evaluation.measures import Prediction, assess
from pmaxf.learn.order_statistics import median, quantiles, weighted_median
from pmaxf.parallel.team import Team
from tests.learn.points import probabilities
from tests.mpi import on_ranks, uneven_share


def evaluated(count=800, classes=3, **options):
    X, y = probabilities(count, classes)
    predictions = {name: Prediction(X[:, at].argmax(axis=1), X[:, at]) for at, name in enumerate(["model", "other"])}
    return X, y, assess(np.arange(classes), y, predictions, **options)


@pytest.mark.parametrize("weight", [None, np.linspace(0, 3, 800)])
def test_measures_are_scikit_learns(weight):
    X, y, evaluation = evaluated(weight=weight)
    calls, fields = X[:, 0].argmax(axis=1), evaluation.fields()
    expected = {
        "accuracy": metrics.accuracy_score(y, calls, sample_weight=weight),
        "mcc": metrics.matthews_corrcoef(y, calls, sample_weight=weight),
        "auroc": metrics.roc_auc_score(np.eye(3)[y], X[:, 0], sample_weight=weight),
        "auprc": metrics.average_precision_score(np.eye(3)[y], X[:, 0], sample_weight=weight),
    }
    assert {name: fields[name] for name in expected} == pytest.approx(expected)
    np.testing.assert_allclose(fields["confusion"], metrics.confusion_matrix(y, calls, sample_weight=weight))
    other = fields["baselines"]["other"]
    assert other["lead"] == pytest.approx(fields["accuracy"] - other["accuracy"])
    counts, edges = evaluation.margins
    assert counts[edges[:-1] >= 0].sum() / counts.sum() == pytest.approx(fields["accuracy"])


def test_intervals_match_scipys_bootstrap():
    X, y, evaluation = evaluated(1500, classes=2)
    measures = {
        "accuracy": lambda truth, score: np.mean(truth == (score > 0.5)),
        "mcc": lambda truth, score: np.corrcoef(truth, score > 0.5)[0, 1],
        "auroc": metrics.roc_auc_score,
        "auprc": metrics.average_precision_score,
    }
    for name, measure in measures.items():
        plain = bootstrap((y, X[:, 0, 1]), measure, paired=True, n_resamples=200, method="percentile", random_state=0)
        low, high = plain.confidence_interval
        assert evaluation.fields()["intervals"][name] == pytest.approx((low, high), abs=0.2 * (high - low))


def test_copies_within_a_group_do_not_narrow_the_interval():
    X, y, alone = evaluated(100)
    copies = {"model": Prediction(np.repeat(X[:, 0].argmax(axis=1), 20))}
    grouped = assess(np.arange(3), np.repeat(y, 20), copies, groups=np.repeat(np.arange(100), 20))
    assert grouped.fields()["intervals"]["accuracy"] == pytest.approx(alone.fields()["intervals"]["accuracy"])


@pytest.mark.filterwarnings("error")
def test_a_test_set_of_one_class_has_accuracy_but_no_areas():
    fields = assess(np.arange(2), np.ones(4), {"model": Prediction(np.ones(4), np.ones(4))}).fields()
    assert fields["accuracy"] == 1 and "auroc" not in fields


def test_sorted_labels_do_not_narrow_the_interval_of_many_points():
    truth = np.arange(20_000) >= 6000
    low, high = assess(np.arange(2), truth, {"model": Prediction(np.ones(20_000))}).fields()["intervals"]["accuracy"]
    assert high - low == pytest.approx(2 * 1.96 * np.sqrt(0.3 * 0.7 / 20_000), rel=0.15)


def spread_evaluations(comm):
    """Of points sorted by class, so that some ranks lack classes, and of scores with and without ties."""
    X, y = probabilities(2500)
    mine = np.argsort(y)[slice(None) if comm is None else uneven_share(comm, len(y))]
    weight, groups = np.arange(2500) % 4 / 3, np.char.add("g", (np.arange(2500) // 2).astype(str))
    scores = {"model": X[mine, 0], "ties": X[mine, 1].round(1), "constant": np.ones((len(mine), 3))}
    predictions = {name: Prediction(own.argmax(axis=1), own) for name, own in scores.items()}
    team, values = Team.of(comm), X[mine, 0, 0].round(3) - 0.3
    evaluations = [
        assess(np.arange(3), y[mine], predictions, team=team, **options)
        for options in ({}, {"weight": weight[mine], "groups": groups[mine]})
    ]
    medians = [median(values, team), weighted_median(values, weight[mine], team)]
    return evaluations, [*medians, *quantiles(values, np.array([0, 0.2, 1]), team)]


@pytest.mark.parametrize("ranks", [2, 3])
def test_uneven_ranks_give_the_evaluation_and_the_quantiles_of_one(ranks):
    (alone, _), (spread, statistics) = spread_evaluations(None), on_ranks(ranks, spread_evaluations)[-1]
    for ours, expected in zip(spread, alone, strict=True):
        assert ours.text() == expected.text()
        np.testing.assert_allclose(np.concatenate(ours.margins), np.concatenate(expected.margins))
        for name, method in expected.methods.items():
            assert ours.methods[name].values == pytest.approx(method.values, abs=1e-12)
            np.testing.assert_allclose(ours.methods[name].curves["roc"], method.curves["roc"], atol=0.005)
        for name, curves in expected.curves.items():
            np.testing.assert_allclose(ours.curves[name]["pr"], curves["pr"])
    values = probabilities(2500)[0][:, 0, 0].round(3) - 0.3
    medians = [np.median(values), np.median(np.repeat(values, np.arange(2500) % 4))]
    assert statistics == [*medians, *np.quantile(values, [0, 0.2, 1], method="nearest")]


@pytest.mark.parametrize("seed", range(5))
def test_a_weighted_median_is_that_of_repeated_values(seed):
    random = np.random.default_rng(seed)
    values, repeats = random.integers(-5, 5, 6).astype(float), random.permutation([0, 1, 1, 2, 2, 4])
    assert weighted_median(values, repeats / 10, Team()) == np.median(np.repeat(values, repeats))
