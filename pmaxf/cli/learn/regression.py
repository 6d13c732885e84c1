"""The tasks that fit numbers: quantile and robust. They read tables as `classification` does."""

from __future__ import annotations

import time
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

import pmaxf
from pmaxf.cli.command import Outcome
from pmaxf.cli.learn import flags
from pmaxf.cli.learn.classification import labelled_points, predict_files
from pmaxf.errors import STOPPED_SHORT, InputError
from pmaxf.io.text.terminal import aligned

if TYPE_CHECKING:
    from pmaxf.learn.table_model import TableModel
    from pmaxf.parallel.team import Team

_MOST_PRINTED = 30  # coefficients


def declare_train(parser: ArgumentParser, task: str) -> None:
    flags.add_reading_options(parser.add_argument_group("reading"), training=True)
    flags.add_model_options(model := parser.add_argument_group("model"), task)
    if task == "robust":
        meaning = "the seed of the search (default: %(default)s)"
        model.add_argument("--seed", type=flags.at_least(0), default=0, help=meaning)


def declare_use(group: Any, command: str) -> None:
    """The options for reading tables are there already."""


def train(arguments: Namespace, team: Team) -> tuple[TableModel, Outcome]:
    from pmaxf.learn.table_model import TableModel

    given = flags.given_options(arguments.task, arguments)
    given |= {"random_state": arguments.seed} if "seed" in arguments else {}
    estimator = getattr(pmaxf, flags.MODELS[arguments.task][0])(**given, comm=team)
    table = labelled_points(arguments, arguments.files, None, team, numeric=True).table
    model, began = TableModel(estimator, table.columns), time.perf_counter()
    estimator.fit(model.features(table.X), table.labels, table.weight)
    seconds = time.perf_counter() - began
    count, names = team.sum(len(table)), model.feature_names
    fields = {"points": count, "features": len(names), "status": estimator.status_, "seconds": seconds}
    text = f"{estimator.status_}: trained on {count:,} points and {len(names):,} features in {seconds:.2f} s"
    if hasattr(estimator, "inlier_mask_"):
        fields["inliers"] = team.sum(int(estimator.inlier_mask_.sum()))
        fields["residual_threshold"] = estimator.residual_threshold_
        text += "\n{inliers:,} inliers within {residual_threshold:.6g}".format(**fields)
    elif estimator.alpha:
        effect = "shrinks the coefficients" if estimator.coef_.any() else "makes every coefficient zero"
        text += f"\nthe penalty, --alpha {estimator.alpha:g}, {effect}; --alpha 0 gives the plain fit"
    coefficients = dict(zip(names, estimator.coef_.tolist(), strict=True))
    fields |= {"intercept": estimator.intercept_, "coefficients": coefficients}
    if len(names) <= _MOST_PRINTED:
        lines = [("intercept", estimator.intercept_), *coefficients.items()]
        text += "\n\n" + aligned([[name, f"{value:.6g}"] for name, value in lines])
    return model, Outcome(fields, text, 0 if estimator.status_ in ("optimal", "feasible") else STOPPED_SHORT)


def predict(stored: Any, arguments: Namespace, team: Team) -> Outcome:
    from pmaxf.learn.table_model import TableModel

    if arguments.scores:
        raise InputError("--scores is for classifiers; leave it out.")
    model = TableModel.of(stored)
    return predict_files(model, lambda table: {"prediction": model.predict(table.X)}, arguments, team)


def evaluate(stored: Any, arguments: Namespace, team: Team) -> Any:
    from pmaxf.learn.regression.accuracy import measure_errors
    from pmaxf.learn.table_model import TableModel

    if arguments.output is not None:
        raise InputError("A regressor's evaluation has no report to save; leave out -o, and keep what --json prints.")
    model = TableModel.of(stored)
    table = labelled_points(arguments, arguments.files, model, team, numeric=True).table
    with team.together():
        predicted = model.predict(table.X)
    return measure_errors(model.estimator, table.labels, predicted, table.weight, team)
