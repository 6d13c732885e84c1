"""The tasks that learn classes from tables: consensus, maxf and svm."""

from __future__ import annotations

import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pmaxf.cli.command import Outcome
from pmaxf.cli.learn import flags
from pmaxf.cli.learn.predictions import predictions_outcome
from pmaxf.errors import STOPPED_SHORT, InputError

if TYPE_CHECKING:
    from pmaxf.learn.table_evaluation import LabelledRows
    from pmaxf.learn.table_model import TableModel
    from pmaxf.learn.tables.table import PointTable
    from pmaxf.model.log import Log
    from pmaxf.parallel.team import Team


def declare_train(parser: ArgumentParser, task: str) -> None:
    flags.add_reading_options(parser.add_argument_group("reading"), training=True)
    model = parser.add_argument_group("model")
    flags.add_model_options(model, task)
    meaning = "the cost of a violation; an inner cross-validation chooses among several"
    model.add_argument("-C", "--C", type=flags.listed(float), default=(), metavar="C,…", help=meaning)
    if task == "svm":
        model.add_argument("--standardize", action="store_true", help="give every feature the same spread")
    add = flags.add_validation_options(parser, "stratified, and by --group if given").add_argument
    meaning = "the folds of the search for C (default: %(default)s)"
    add("--inner-folds", type=flags.at_least(2), default=3, metavar="K", help=meaning)
    meaning = "the seed of the folds and of the search (default: %(default)s)"
    add("--seed", type=flags.at_least(0), default=0, help=meaning)
    meaning = "the most points on which to fit the linear baselines; 0 for no baselines (default: %(default)s)"
    add("--baseline-points", type=flags.at_least(0), default=50_000, metavar="N", help=meaning)
    parser.set_defaults(check=_check_training, standardize=False)


def declare_use(group: Any, command: str) -> None:
    flags.add_reading_options(group, training=False)
    if command == "predict":
        group.add_argument("--scores", action="store_true", help="add each class's probability, or an SVM's scores")


def train(arguments: Namespace, team: Team) -> tuple[TableModel, Outcome]:
    from pmaxf.cli.learn.commands import evaluation_outcome
    from pmaxf.learn.table_evaluation import Recipe, cross_validate

    points = labelled_points(arguments, arguments.files, None, team)
    recipe = Recipe(
        estimator_for(arguments.task, arguments, points),
        Cs=arguments.C,
        inner_folds=arguments.inner_folds,
        standardize=arguments.standardize,
        baseline_points=arguments.baseline_points,
        seed=arguments.seed,
        log=_log(arguments, team).line,
    )
    began = time.perf_counter()
    model = recipe.fit(points)
    outcome = _training_outcome(model, points, time.perf_counter() - began)
    if arguments.folds:
        evaluation = cross_validate(recipe, points, arguments.folds)
        if "coefficients" in evaluation.extras:  # show the saved model's, and not the last fold's
            evaluation.extras["coefficients"] = model.coefficients()
        validated = evaluation_outcome(evaluation, arguments.evaluation, team)
        outcome = Outcome(outcome.fields | validated.fields, f"{outcome.text}\n\n{validated.text}", outcome.code)
    return model, outcome


def predict(stored: Any, arguments: Namespace, team: Team) -> Outcome:
    from pmaxf.learn.table_model import TableModel

    model = TableModel.of(stored)
    return predict_files(model, lambda table: _predicted_columns(model, table, arguments.scores), arguments, team)


def predict_files(
    model: TableModel, columns_of: Callable[[PointTable], dict[str, Any]], arguments: Namespace, team: Team
) -> Outcome:
    """Read each file, and hand over its rows' names with the columns that `columns_of` predicts. Collective."""
    from pmaxf.learn.tables.read import read_table

    parts, reading = [], flags.reading_options(arguments, model.is_regression)
    for path in arguments.files:
        table = read_table(path, reading, model.columns, labelled=False, comm=team)
        _log_notes(table, arguments, team)
        with team.together():
            parts.append(({} if table.ids is None else {"id": table.ids}) | columns_of(table))
    return predictions_outcome(parts, arguments, team)


def evaluate(stored: Any, arguments: Namespace, team: Team) -> Any:
    from pmaxf.learn.table_evaluation import evaluate_model
    from pmaxf.learn.table_model import TableModel

    model = TableModel.of(stored)
    return evaluate_model(model, labelled_points(arguments, arguments.files, model, team))


def labelled_points(
    arguments: Namespace, paths: list[Any], model: TableModel | None, team: Team, numeric: bool = False
) -> LabelledRows:
    """Read the files for training or, with a model, for evaluating it. `numeric` labels are targets. Collective."""
    from pmaxf.learn.table_evaluation import LabelledRows
    from pmaxf.learn.tables.read import read_tables

    columns = None if model is None else model.columns
    classes = None if model is None or numeric else model.class_names
    table, numbers = read_tables(paths, flags.reading_options(arguments, numeric), columns, classes, team)
    _log_notes(table, arguments, team)
    return LabelledRows(table, numbers, team)


def estimator_for(task: str, arguments: Namespace, points: LabelledRows) -> Any:
    """The task's estimator, not fitted, with the options that were given. Collective."""
    from pmaxf.learn.base import encode_labels
    from pmaxf.learn.linear.score_layout import holds_calls
    from pmaxf.learn.table_model import typed_labels

    classes = encode_labels(typed_labels(points.table.labels, points.team), points.team)[0].tolist()
    width = points.table.columns.width
    is_uneven = task == "consensus" and len(classes) > 2 and width % len(classes) and arguments.coefficients != "full"
    if is_uneven and not holds_calls(points.table.X, classes, points.team):
        raise InputError(
            f"The {width} columns of scores do not divide among the {len(classes)} classes; "
            "name the other columns with --ignore, or use them all with --coefficients full."
        )
    return flags.build_estimator(task, arguments, classes)


def _check_training(arguments: Namespace) -> None:
    flags.check_validation(arguments)
    if getattr(arguments, "kernel", None) == "precomputed" and (arguments.folds or len(arguments.C) > 1):
        raise InputError("A precomputed kernel is cross-validated only in Python; give one -C, and no --folds.")
    if not all(C > 0 for C in arguments.C):
        raise InputError("-C takes positive numbers, or inf.")


def _training_outcome(model: TableModel, points: LabelledRows, seconds: float) -> Outcome:
    team, estimator = points.team, model.estimator
    count = team.sum(len(points.table))
    fields = {"points": count, "features": model.columns.width, "classes": model.classes_, "C": estimator.C}
    text = f"trained on {count:,} points and {model.columns.width:,} features in {seconds:.2f} s, C = {estimator.C:g}"
    text += f"\nclasses: {', '.join(model.class_names)}"
    if hasattr(estimator, "margins_"):
        fields["status"], fields["fitted_by"] = estimator.status_, estimator.stage_names()[0]
        text += f"\nfitted by: {fields['fitted_by']}"
        is_right, weight = estimator.margins_ > 0, points.table.weight
        right = is_right.sum() if weight is None else weight @ is_right
        fields["training_accuracy"] = team.sum(float(right)) / (count if weight is None else team.sum(weight.sum()))
        fields["set_aside"] = team.sum(len(estimator.set_aside_))
        text += "\n{status}: {training_accuracy:.2%} of them called correctly, {set_aside:,} set aside".format(**fields)
    stopped_short = fields.get("status", "optimal") not in ("optimal", "feasible")
    stopped_short |= bool(getattr(estimator, "fit_status_", 0))
    return Outcome(fields | {"seconds": seconds}, text, STOPPED_SHORT if stopped_short else 0)


def _predicted_columns(model: TableModel, table: PointTable, with_scores: bool) -> dict[str, Any]:
    calls, decisions = model.calls_and_decisions(table.X)
    columns = {"prediction": model.class_names[calls]}
    if not with_scores:
        return columns
    if hasattr(model.estimator, "probabilities"):
        kind, scores = "probability", model.estimator.probabilities(decisions).T
    else:
        kind, scores = "score", decisions.T if decisions.ndim == 2 else [decisions]
    names = model.class_names[-len(scores) :]
    return columns | {f"{kind}_{name}": score for name, score in zip(names, scores, strict=True)}


def _log(arguments: Namespace, team: Team) -> Log:
    from pmaxf.model.log import Log

    return Log(team.is_root and not arguments.quiet)


def _log_notes(table: PointTable, arguments: Namespace, team: Team) -> None:
    for note in table.notes:
        _log(arguments, team).line(note)
