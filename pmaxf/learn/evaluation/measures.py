"""Measure predictions against true labels, with bootstrap intervals and baselines beside the model.

Every measure comes from counts that are summed over the ranks, or from the ranking in `ranking`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pmaxf.io.text.terminal import aligned
from pmaxf.learn.evaluation.bootstrap import Bootstrap, central_interval
from pmaxf.learn.evaluation.ranking import Ranking, area_intervals, rank_points
from pmaxf.learn.margins import class_scores, true_margins
from pmaxf.learn.order_statistics import median, quantiles
from pmaxf.learn.stored import Fields
from pmaxf.parallel.team import Team

_MOST_CURVES = 8  # a figure has this many colours
_MOST_BARS = 60
MEASURES = {"accuracy": "accuracy", "mcc": "MCC", "auroc": "auROC", "auprc": "auPRC"}
_OTHER_SHARES = {"q3": "Q3", "sov": "segment overlap", "calibration": "calibration", "share": "share"}
"""With those, the first words of the figures that are printed in percent."""


class Prediction(NamedTuple):
    calls: np.ndarray
    """For each point, the position of its predicted class."""
    scores: np.ndarray | None = None
    """Points × classes, or for two classes the second one's score alone. They rank the points for the curves."""


@dataclass
class Performance:
    """One method's measures, each a fraction, and the 95% intervals of those that have one."""

    stored = Fields("Performance", "values intervals confusion curves", upgrades=[lambda old: old.update(curves={})])

    values: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    confusion: np.ndarray
    """True classes down, predicted classes across."""
    curves: dict[str, np.ndarray] = field(default_factory=dict)
    """`roc` and `pr` as in `Evaluation.curves`; with more than two classes, the mean of their curves."""


@dataclass
class Evaluation:
    """What `pmaxf evaluate` prints and `pmaxf report` draws. The first of `methods` is the model."""

    stored = Fields("Evaluation", "classes points methods curves margins notes figures extras")

    classes: np.ndarray
    points: int
    methods: dict[str, Performance]
    curves: dict[str, dict[str, np.ndarray]]
    """For the model, by class: `roc` (false, true positive rate) and `pr` (recall, precision), each 2 × points."""
    margins: tuple[np.ndarray, np.ndarray] | None
    """The counts and edges of a histogram of the true class's score less the best other."""
    notes: list[str] = field(default_factory=list)
    figures: dict[str, Any] = field(default_factory=dict)
    """Further numbers of a task, printed with the rest."""
    extras: dict[str, Any] = field(default_factory=dict)
    """Data for further sections of the report, by the names in `pmaxf.report.section.EXTRAS`."""

    def fields(self) -> dict[str, Any]:
        (_, ours), *others = self.methods.items()
        return {
            **ours.values,
            "intervals": ours.intervals,
            "points": self.points,
            "classes": self.classes,
            "confusion": ours.confusion,
            **self.figures,
            "baselines": {name: {**other.values, "intervals": other.intervals} for name, other in others},
            "notes": self.notes,
        }

    def table(self) -> list[list[str]]:
        """A heading and a line for each method, in percent."""
        headings = MEASURES | ({"lead": "model's lead"} if len(self.methods) > 1 else {})
        lines = [[name, *(_percent(method, key) for key in headings)] for name, method in self.methods.items()]
        return [["%, with 95% interval", *headings.values()], *lines]

    def confusion_table(self) -> list[list[str]]:
        names, counts = list(map(str, self.classes)), next(iter(self.methods.values())).confusion
        lines = [[name, *(f"{count:,.10g}" for count in line)] for name, line in zip(names, counts, strict=True)]
        return [["true \\ predicted", *names], *lines]

    def figure_lines(self) -> list[list[str]]:
        return [_figure(name, value) for name, value in self.figures.items()]

    def text(self) -> str:
        closing = "\n".join([f"{self.points:,} points", *map(": ".join, self.figure_lines()), *self.notes])
        return "\n\n".join([aligned(self.table()), aligned(self.confusion_table()), closing])


def assess(
    classes: np.ndarray,
    truth: np.ndarray,
    predictions: Mapping[str, Prediction],
    *,
    groups: np.ndarray | None = None,
    weight: np.ndarray | None = None,
    decisions: np.ndarray | None = None,
    numbers: np.ndarray | None = None,
    team: Team | None = None,
) -> Evaluation:
    """Evaluate the first of `predictions`, with the others as baselines.

    `truth` holds positions in `classes`. Intervals resample whole `groups` if they are given. The margins come from
    `decisions`, by default the model's scores. With a `team` it is collective: each rank passes its own points, and
    all get the evaluation. `numbers` are the points' places among all ranks', by default in the order of the ranks.
    """
    team, truth = team or Team(), np.asarray(truth, np.intp)
    if numbers is None:
        numbers = team.sum_before(len(truth)) + np.arange(len(truth))
    bootstrap = Bootstrap(numbers if groups is None else groups, weight, team)
    evaluation = Evaluation(np.asarray(classes), team.sum(len(truth)), {}, {}, None)
    model = next(iter(predictions.values()))
    for position, (name, prediction) in enumerate(predictions.items()):
        method = evaluation.methods[name] = _from_calls(truth, prediction.calls, len(classes), weight, bootstrap)
        ranking = rank_points(truth, prediction.scores, weight, team)
        method.values |= ranking.areas
        method.curves = ranking.mean_curves
        if position > 0:
            method.values["lead"], method.intervals["lead"] = _lead(truth, model.calls, prediction.calls, bootstrap)
        elif model.scores is not None and ranking.areas:
            method.intervals |= area_intervals(truth, model.scores, ranking, bootstrap)
            _add_class_curves(evaluation, ranking, team.sum(np.bincount(truth, minlength=len(classes))))
    if (decisions := model.scores if decisions is None else decisions) is not None:
        margins = true_margins(class_scores(decisions), truth)
        evaluation.margins = _histogram(margins, weight, team)
        evaluation.figures["median_margin"] = median(margins, team)
    evaluation.notes.append(f"Intervals are from a bootstrap over {'points' if groups is None else 'whole groups'}.")
    return evaluation


def _from_calls(
    truth: np.ndarray, calls: np.ndarray, n_classes: int, weight: np.ndarray | None, bootstrap: Bootstrap
) -> Performance:
    """The confusion matrix, accuracy, and Matthews' correlation in Gorodkin's form for any number of classes."""
    calls = np.asarray(calls, np.intp)
    cells = np.bincount(truth * n_classes + calls, weight, n_classes**2).astype(int if weight is None else float)
    confusion = bootstrap.team.sum(cells).reshape(n_classes, n_classes)
    actual, predicted = bootstrap.counts(truth, n_classes), bootstrap.counts(calls, n_classes)
    wrong, right = bootstrap.counts((truth == calls).astype(np.intp), 2).T
    total = wrong + right
    covariance = right * total - (actual * predicted).sum(axis=1)
    variances = _variance(actual) * _variance(predicted)
    with np.errstate(invalid="ignore", divide="ignore"):
        lines = {"accuracy": right / total, "mcc": np.where(variances > 0, covariance / np.sqrt(variances), 0.0)}
    values = {name: float(line[0]) for name, line in lines.items()}
    return Performance(values, {name: central_interval(line[1:]) for name, line in lines.items()}, confusion)


def _variance(counts: np.ndarray) -> np.ndarray:
    """That of the classes' indicators, times the squared total, for each line. It is exactly 0 with one class."""
    return counts.sum(axis=1) ** 2 - (counts**2).sum(axis=1)


def _lead(truth: np.ndarray, ours: np.ndarray, theirs: np.ndarray, bootstrap: Bootstrap) -> tuple[float, Any]:
    """The model's accuracy less a baseline's, and its interval, on the same resamples."""
    lost, tied, won = bootstrap.counts(1 + (ours == truth).astype(np.intp) - (theirs == truth), 3).T
    with np.errstate(invalid="ignore"):
        leads = (won - lost) / (lost + tied + won)
    return float(leads[0]), central_interval(leads[1:])


def _add_class_curves(evaluation: Evaluation, ranking: Ranking, class_sizes: np.ndarray) -> None:
    classes = evaluation.classes
    commonest = sorted(ranking.class_curves, key=lambda label: -class_sizes[label])[:_MOST_CURVES]
    evaluation.curves = {str(classes[label]): ranking.class_curves[label] for label in sorted(commonest)}
    subject = f"for class {classes[1]}" if len(classes) == 2 else "means over classes, each against the rest"
    evaluation.notes.append(f"auROC and auPRC are {subject}, from the scores of all points pooled.")


def _histogram(margins: np.ndarray, weight: np.ndarray | None, team: Team) -> tuple[np.ndarray, np.ndarray]:
    """Zero is an edge, so that no bar mixes right and wrong points. The end bars take in the extreme 0.1%."""
    low, high = quantiles(margins, np.array([0.001, 0.999]), team)
    bars = min(_MOST_BARS, 10 + team.sum(len(margins)) // 20)
    width = (max(high, 0) - min(low, 0)) / bars or 1.0
    edges = width * np.arange(np.floor(low / width), np.floor(high / width) + 2)
    return team.sum(np.histogram(np.clip(margins, edges[0], edges[-1]), edges, weights=weight)[0]), edges


def _figure(name: str, value: Any) -> list[str]:
    words = name.split("_")
    title = " ".join((MEASURES | _OTHER_SHARES).get(word, word) for word in words)
    if words[0] in MEASURES | _OTHER_SHARES:
        return [title, ", ".join(f"{share:.2%}" for share in np.ravel(value))]
    return [title, ", ".join(f"{one:.6g}" if isinstance(one, float) else str(one) for one in np.ravel(value).tolist())]


def _percent(method: Performance, key: str) -> str:
    if key not in method.values:
        return ""
    interval = " ({:.2f}, {:.2f})".format(*100 * np.array(method.intervals[key])) if key in method.intervals else ""
    return f"{100 * method.values[key]:.2f}{interval}"
