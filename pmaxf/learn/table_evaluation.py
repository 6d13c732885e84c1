"""Evaluate table models on a test set and by cross-validation, and choose C. Points and scores stay on their ranks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from pmaxf.errors import InputError
from pmaxf.learn.evaluation.folds import assign_folds
from pmaxf.learn.evaluation.measures import Evaluation, Prediction, assess
from pmaxf.learn.evaluation.ranking import rank_points
from pmaxf.learn.table_model import TableModel
from pmaxf.learn.tables.table import PointTable
from pmaxf.parallel.team import Team


@dataclass(frozen=True)
class LabelledRows:
    """This rank's labelled rows, with their numbers among all, which keep folds the same on any number of ranks."""

    table: PointTable
    numbers: np.ndarray
    team: Team

    def take(self, mask: np.ndarray) -> LabelledRows:
        return LabelledRows(self.table.take(np.flatnonzero(mask)), self.numbers[mask], self.team)


@dataclass(frozen=True)
class Recipe:
    """How to train: an estimator, and the values of C among which an inner cross-validation chooses."""

    estimator: Any
    Cs: Sequence[float] = ()
    inner_folds: int = 3
    standardize: bool = False
    baseline_points: int = 0
    seed: int = 0
    log: Callable[[str], None] = lambda _: None

    def fit(self, points: LabelledRows) -> TableModel:
        """Collective."""
        Cs = sorted(self.Cs)
        if len(Cs) > 1:
            accuracies = self._accuracies(points, Cs)
            self.log("inner accuracy: " + ", ".join(f"C = {C:g}: {a:.2%}" for C, a in zip(Cs, accuracies, strict=True)))
            Cs = [Cs[accuracies.argmax()]]  # the smallest of equals
        estimator = clone(self.estimator).set_params(C=Cs[0]) if Cs else self.estimator
        return TableModel.fit(estimator, points.table, points.team, self.standardize, self.baseline_points)

    def _accuracies(self, points: LabelledRows, Cs: list[float]) -> np.ndarray:
        right, total = np.zeros(len(Cs)), 0.0
        for training, held in _splits(points, self.inner_folds, self.seed):
            weight = np.ones(len(held.table)) if held.table.weight is None else held.table.weight
            total += weight.sum()
            for at, C in enumerate(Cs):
                estimator = clone(self.estimator).set_params(C=C)
                model = TableModel.fit(estimator, training.table, points.team, self.standardize)
                right[at] += weight @ (model.calls_and_decisions(held.table.X)[0] == model.codes(held.table.labels))
        return points.team.sum(right) / points.team.sum(float(total))


def evaluate_model(model: TableModel, points: LabelledRows) -> Evaluation:
    """Collective."""
    return _evaluation(model, _outcomes(model, points), points.team)


def cross_validate(recipe: Recipe, points: LabelledRows, folds: int) -> Evaluation:
    """Evaluate the whole recipe on predictions out of fold, pooled. Collective."""
    by_fold, chosen_Cs = [], []
    for training, held in _splits(points, folds, recipe.seed):
        model = recipe.fit(training)
        by_fold.append(_outcomes(model, held))
        chosen_Cs.append(model.estimator.C)
        recipe.log(f"fold {len(by_fold)} of {folds} is done")
    accuracies = [round(outcomes.accuracy(points.team), 6) for outcomes in by_fold]
    areas = [own for outcomes in by_fold if (own := outcomes.areas(points.team))]
    pooled = _pooled(by_fold)
    by_fold.clear()  # frees their arrays before the ranking takes its own
    evaluation = _evaluation(model, pooled, points.team)
    evaluation.figures |= {"folds": folds, "accuracy_by_fold": accuracies, "C_by_fold": chosen_Cs}
    for name in areas[0] if areas else ():
        evaluation.figures[f"{name}_mean_over_folds"] = float(np.mean([own[name] for own in areas]))
    kept = "" if points.table.groups is None else ", each group within one fold"
    evaluation.notes.insert(0, f"The table pools the predictions of {folds} stratified folds{kept}.")
    return evaluation


@dataclass(frozen=True)
class _Outcomes:
    """What a model and its baselines make of this rank's points, beside the truth."""

    numbers: np.ndarray
    truth: np.ndarray
    groups: np.ndarray | None
    weight: np.ndarray | None
    decisions: np.ndarray
    predictions: dict[str, Prediction]

    def accuracy(self, team: Team) -> float:
        is_right = self.truth == self.predictions["model"].calls
        wrong, right = team.sum(np.bincount(is_right, self.weight, 2).astype(float)).tolist()
        return right / (wrong + right) if wrong + right else np.nan

    def areas(self, team: Team) -> dict[str, float]:
        return rank_points(self.truth, self.predictions["model"].scores, self.weight, team).areas


def _outcomes(model: TableModel, points: LabelledRows) -> _Outcomes:
    table = points.table
    with points.team.together():
        predictions, decisions = model.predictions(table.X)
    return _Outcomes(points.numbers, model.codes(table.labels), table.groups, table.weight, decisions, predictions)


def _pooled(folds: list[_Outcomes]) -> _Outcomes:
    """The folds' outcomes end to end, for the methods that every fold has."""

    def joined(arrays: Sequence[Any]) -> Any:
        return None if arrays[0] is None else np.concatenate(arrays)

    predictions = {}
    for name in folds[0].predictions:
        if all(name in fold.predictions for fold in folds):
            calls, scores = zip(*(fold.predictions[name] for fold in folds), strict=True)
            predictions[name] = Prediction(joined(calls), joined(scores))
    by_point = ("numbers", "truth", "groups", "weight", "decisions")
    arrays = {name: joined([getattr(fold, name) for fold in folds]) for name in by_point}
    return _Outcomes(**arrays, predictions=predictions)


def _evaluation(model: TableModel, outcomes: _Outcomes, team: Team) -> Evaluation:
    if outcomes.weight is not None and not team.any(outcomes.weight.any()):
        raise InputError("Every weight is zero; give some rows a positive weight.")
    evaluation = assess(
        model.classes_,
        outcomes.truth,
        outcomes.predictions,
        groups=outcomes.groups,
        weight=outcomes.weight,
        decisions=outcomes.decisions,
        numbers=outcomes.numbers,
        team=team,
    )
    if model.baselines is not None and model.baselines.note:
        evaluation.notes.append(model.baselines.note)
    if (coefficients := model.coefficients()) is not None:
        evaluation.extras["coefficients"] = coefficients
    return evaluation


def _splits(points: LabelledRows, count: int, seed: int) -> Iterator[tuple[LabelledRows, LabelledRows]]:
    table = points.table
    assert table.labels is not None
    folds = assign_folds(table.labels, count, groups=table.groups, seed=seed, numbers=points.numbers, team=points.team)
    for fold in range(count):
        yield points.take(folds != fold), points.take(folds == fold)
