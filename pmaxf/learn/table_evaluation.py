"""Evaluate table models over ranks: on a test set, by cross-validation, and to choose C."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from pmaxf.errors import InputError
from pmaxf.learn.evaluation.folds import assign_folds
from pmaxf.learn.evaluation.measures import Evaluation, Prediction, assess, mean_areas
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


def evaluate_model(model: TableModel, points: LabelledRows) -> Evaluation | None:
    """The evaluation on the root, and None elsewhere. Collective."""
    return _assess(model, _gathered(model, points))


def cross_validate(recipe: Recipe, points: LabelledRows, folds: int) -> Evaluation | None:
    """Evaluate the whole recipe on predictions out of fold, pooled. The root gets the evaluation. Collective."""
    parts, Cs = [], []
    for training, held in _splits(points, folds, recipe.seed):
        model = recipe.fit(training)
        parts.append(_gathered(model, held))
        Cs.append(model.estimator.C)
        recipe.log(f"fold {len(parts)} of {folds} is done")
    evaluation = _assess(model, [piece for part in parts for piece in part])
    if evaluation is None:
        return None
    each = [_joined(part) for part in parts]
    areas = [mean_areas(own.truth, own.predictions["model"].scores, own.weight) for own in each]
    accuracies = [np.average(own.truth == own.predictions["model"].calls, weights=own.weight) for own in each]
    evaluation.figures |= {"folds": folds, "accuracy_by_fold": np.round(accuracies, 6).tolist(), "C_by_fold": Cs}
    if areas := [own for own in areas if own]:
        evaluation.figures |= {
            f"{key}_mean_over_folds": float(np.mean([own[key] for own in areas])) for key in areas[0]
        }
    kept = "" if points.table.groups is None else ", each group within one fold"
    evaluation.notes.insert(0, f"The table pools the predictions of {folds} stratified folds{kept}.")
    return evaluation


@dataclass(frozen=True)
class _Outcomes:
    numbers: np.ndarray
    truth: np.ndarray
    groups: np.ndarray | None
    weight: np.ndarray | None
    decisions: np.ndarray
    predictions: dict[str, Prediction]


def _gathered(model: TableModel, points: LabelledRows) -> list[_Outcomes]:
    table = points.table
    with points.team.together():
        predictions, decisions = model.predictions(table.X)
    mine = _Outcomes(points.numbers, model.codes(table.labels), table.groups, table.weight, decisions, predictions)
    return points.team.gather(mine)


def _joined(parts: list[_Outcomes]) -> _Outcomes:
    order = np.concatenate([part.numbers for part in parts]).argsort()

    def join(arrays: Sequence[Any]) -> Any:
        return None if arrays[0] is None else np.concatenate(arrays)[order]

    names = [name for name in parts[0].predictions if all(name in part.predictions for part in parts)]
    predictions = {
        name: Prediction(*map(join, zip(*(part.predictions[name] for part in parts), strict=True))) for name in names
    }
    fields = ("numbers", "truth", "groups", "weight", "decisions")
    return _Outcomes(
        **{name: join([getattr(part, name) for part in parts]) for name in fields}, predictions=predictions
    )


def _assess(model: TableModel, parts: list[_Outcomes]) -> Evaluation | None:
    if not parts:
        return None
    whole = _joined(parts)
    if whole.weight is not None and not whole.weight.any():
        raise InputError("Every weight is zero; give some rows a positive weight.")
    evaluation = assess(
        model.classes_,
        whole.truth,
        whole.predictions,
        groups=whole.groups,
        weight=whole.weight,
        decisions=whole.decisions,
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
