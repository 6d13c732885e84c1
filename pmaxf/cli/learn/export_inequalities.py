"""`pmaxf convert --inequalities`: write a classifier's inequalities as a problem file."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from pmaxf.cli.learn import flags
from pmaxf.errors import InputError
from pmaxf.io.text.compression import plain_suffix

if TYPE_CHECKING:
    from pmaxf.model.problem import Problem
    from pmaxf.parallel.team import Team


def declare_export(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("from a table of labelled points")
    group.add_argument("--inequalities", choices=("consensus", "maxf"), help="the classifier whose rows to write")
    flags.add_reading_options(group, training=True)
    flags.add_options(group, flags.CONSENSUS, "ConsensusClassifier")


def exported_problem(arguments: Namespace, team: Team) -> Problem | None:
    """This rank's rows, or None without --inequalities. Collective."""
    if arguments.inequalities is None:
        for name in (*flags.READING, "features", *flags.CONSENSUS):
            if getattr(arguments, name) is not None:
                raise InputError(f"--{name.replace('_', '-')} is for a table of points; add --inequalities.")
        for path in (path for path in arguments.source if plain_suffix(path) in (".libsvm", ".svm")):
            raise InputError(f"{path} is a table; to write a classifier's rows, add --inequalities.")
        return None
    from pmaxf.cli.learn.classification import estimator_for, labelled_points
    from pmaxf.learn.table_model import TableModel, typed_labels

    points = labelled_points(arguments, arguments.source, None, team)
    table, estimator = points.table, estimator_for(arguments.inequalities, arguments, points)
    features = TableModel(estimator, table.columns).features(table.X)
    return estimator.set_params(comm=team).inequalities(features, typed_labels(table.labels, team), table.weight)
