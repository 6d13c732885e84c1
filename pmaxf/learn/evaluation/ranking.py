"""ROC and precision-recall curves and their areas, for points that are spread over the ranks. All is collective.

A curve has one point for each distinct score, taken as a threshold. The ranks sort the thresholds together, as in a
sample sort, so that each holds one stretch of the curve. An area is then a sum over the stretches.
"""

from typing import NamedTuple

import numpy as np

from pmaxf.learn.evaluation.bootstrap import Bootstrap, central_interval
from pmaxf.learn.margins import class_scores
from pmaxf.learn.order_statistics import nth_smallest, quantiles
from pmaxf.parallel.team import Team

_CURVE_POINTS = 256  # of a mean curve; a class's own keeps up to twice as many
_BOOTSTRAP_BINS = 256

Curves = dict[str, np.ndarray]
"""`roc` (false positive rate, recall) and `pr` (recall, precision), each 2 × points."""


class Ranking(NamedTuple):
    """How well one method's scores rank each class against the rest. All is empty if no class has a curve."""

    areas: dict[str, float]
    """`auroc` and `auprc`, as means over the classes."""
    mean_curves: Curves
    class_curves: dict[int, Curves]


def rank_points(truth: np.ndarray, scores: np.ndarray | None, weight: np.ndarray | None, team: Team) -> Ranking:
    """`scores` are points × classes or, for two classes, the second one's alone."""
    if scores is None:
        return Ranking({}, {}, {})
    scores = class_scores(scores)
    weight = np.ones(len(truth)) if weight is None else weight
    areas, curves = [], {}
    for label in _classes_with_a_curve(truth, scores.shape[1], weight, team):
        rates = _stretch_of_rates(truth == label, scores[:, label], weight, team)
        false_rate, recall, precision = rates
        areas.append(team.sum(np.array([np.trapezoid(recall, false_rate), np.diff(recall) @ precision[1:]])))
        curves[label] = {"roc": _thinned(rates[:2], team), "pr": _thinned(rates[1:], team)}
    if not curves:
        return Ranking({}, {}, {})
    auroc, auprc = np.mean(areas, axis=0).tolist()
    mean_curves = {kind: _mean_curve([own[kind] for own in curves.values()]) for kind in ("roc", "pr")}
    return Ranking({"auroc": auroc, "auprc": auprc}, mean_curves, curves)


def area_intervals(
    truth: np.ndarray, scores: np.ndarray, ranking: Ranking, bootstrap: Bootstrap
) -> dict[str, tuple[float, float]]:
    """The 95% intervals of `ranking.areas`: those of binned scores, each moved by what the binning cost its area."""
    scores = class_scores(scores)
    by_class = [_resampled_areas(truth == label, scores[:, label], bootstrap) for label in ranking.class_curves]
    intervals = {}
    for (name, exact), binned in zip(ranking.areas.items(), np.mean(by_class, axis=0), strict=True):
        intervals[name] = central_interval(np.clip(binned[1:] + exact - binned[0], 0, 1))
    return intervals


def _classes_with_a_curve(truth: np.ndarray, n_classes: int, weight: np.ndarray, team: Team) -> list[int]:
    """A curve takes points both inside and outside its class. Of two classes, only the second gets one."""
    present = np.flatnonzero(team.sum(np.bincount(truth, weight, n_classes).astype(float))).tolist()
    if len(present) < 2:
        return []
    return [1] if n_classes == 2 else present


def _stretch_of_rates(inside: np.ndarray, score: np.ndarray, weight: np.ndarray, team: Team) -> np.ndarray:
    """The false positive rate, recall and precision along this rank's stretch, from the end of the one before."""
    thresholds, weights = _merge_ties(-score, np.array([weight * ~inside, weight * inside]))  # the highest score first
    if team.size > 1:
        thresholds, weights = _sort_over_ranks(thresholds, weights, team)
    by_rank = np.array(team.allgather(weights.sum(axis=1)))
    false, true = np.column_stack([by_rank[: team.rank].sum(axis=0), weights]).cumsum(axis=1)
    all_false, all_true = by_rank.sum(axis=0)
    called = false + true
    precision = np.divide(true, called, out=np.ones(len(called)), where=called > 0)
    return np.array([false / all_false, true / all_true, precision])


def _merge_ties(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values in rising order, and for each the sum of its columns of `weights`."""
    order = np.argsort(values)
    values, weights = values[order], weights.take(order, axis=1)
    is_first = np.ones(len(values), bool)
    is_first[1:] = values[1:] != values[:-1]
    return values[is_first], np.add.reduceat(weights, np.flatnonzero(is_first), axis=1)


def _sort_over_ranks(values: np.ndarray, weights: np.ndarray, team: Team) -> tuple[np.ndarray, np.ndarray]:
    """Share out what `_merge_ties` gave each rank, evenly and in order.

    Equal values go to one rank. They were merged before, so it gets at most one from each rank, however many tie.
    """
    places = team.sum(len(values)) * np.arange(1, team.size) // team.size
    cuts = values.searchsorted(nth_smallest(values, places, team))
    values = np.concatenate(team.exchange(np.split(values, cuts)))
    return _merge_ties(values, np.concatenate(team.exchange(np.split(weights, cuts, axis=1)), axis=1))


def _thinned(stretch: np.ndarray, team: Team) -> np.ndarray:
    """Points at even distances along the whole curve, on every rank."""
    travelled = np.append(0.0, np.abs(np.diff(stretch)).sum(axis=0).cumsum())
    ends = np.cumsum([0.0, *team.allgather(travelled[-1])])
    start, stop = ends[team.rank : team.rank + 2]
    marks = np.linspace(0, ends[-1], 2 * _CURVE_POINTS)
    own_marks = marks[((marks > start) | team.is_root) & (marks <= stop)]
    kept = np.unique((start + travelled).searchsorted(own_marks))
    return team.concatenate(stretch[:, kept].T).T


def _mean_curve(curves: list[np.ndarray]) -> np.ndarray:
    if len(curves) == 1:
        return curves[0]
    across = np.linspace(0, 1, _CURVE_POINTS)
    return np.array([across, np.mean([np.interp(across, *curve) for curve in curves], axis=0)])


def _resampled_areas(inside: np.ndarray, score: np.ndarray, bootstrap: Bootstrap) -> np.ndarray:
    """auROC and auPRC of scores that are binned at quantiles of the class's own, for each line of the bootstrap."""
    edges = np.unique(quantiles(-score[inside], np.linspace(0, 1, _BOOTSTRAP_BINS), bootstrap.team))
    bins = edges.searchsorted(-score, "left") + edges.searchsorted(-score, "right")  # an edge has its own bin
    counts = bootstrap.counts(2 * bins + inside, 4 * len(edges) + 2)
    false, true = counts[:, ::2], counts[:, 1::2]
    false_so_far, true_so_far = false.cumsum(axis=1), true.cumsum(axis=1)
    all_false, all_true = false_so_far[:, -1], true_so_far[:, -1]
    with np.errstate(invalid="ignore", divide="ignore"):
        auroc = (false * (true_so_far - true / 2)).sum(axis=1) / (all_true * all_false)
        auprc = np.nansum(true * true_so_far / (true_so_far + false_so_far), axis=1) / all_true
    return np.array([auroc, auprc])
