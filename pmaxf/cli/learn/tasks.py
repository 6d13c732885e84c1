"""The tasks of `pmaxf train`, which also serve `predict` and `evaluate` for the models they make.

A task's module imports nothing heavy until it runs, and has these functions. All but the first two are collective.

    declare_train(parser, task)           add its options; `files` and `output` are there already
    declare_use(group, command)           add its options to "predict" or "evaluate", under names of its own
    train(arguments, team)                -> (model, Outcome); `arguments.task` is the task; the root's model is saved
    predict(model, arguments, team)       -> Outcome; reads `arguments.files`, writes `arguments.output` (None: print)
    evaluate(model, arguments, team)      -> Evaluation, which only the root needs
"""

from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

from pmaxf.errors import InputError


class Task(NamedTuple):
    module: str
    """Under pmaxf.cli.learn."""
    summary: str
    models: tuple[str, ...]
    """The names of the classes that its `predict` and `evaluate` take."""

    def load(self) -> ModuleType:
        return import_module(f"pmaxf.cli.learn.{self.module}")


TASKS = {
    "consensus": Task("classification", "combine the scores of several classifiers", ("ConsensusClassifier",)),
    "maxf": Task("classification", "a linear classifier that minimises its errors", ("MaxFClassifier",)),
    "svm": Task("classification", "a support vector machine", ("SVC",)),
    "quantile": Task("regression", "a linear fit to a quantile, such as the median", ("QuantileRegressor",)),
    "robust": Task("regression", "the linear fit with the most points within a threshold", ("MaxFRegressor",)),
    "membrane": Task("proteins", "the residues of a protein that lie in a membrane", ("MembraneModel",)),
    "coil": Task("proteins", "coil against regular structure, from the sequence alone", ("CoilModel",)),
    "secondary": Task("proteins", "helix, strand and coil, from profiles or the sequence", ("SecondaryModel",)),
    "splice": Task("splice", "acceptor or donor splice sites in DNA", ("SpliceClassifier",)),
}


def task_of(model: Any) -> Task:
    model = getattr(model, "estimator", model)  # a TableModel's
    for task in TASKS.values():
        if type(model).__name__ in task.models:
            return task
    raise InputError(f"The model file holds a {type(model).__name__}, which only Python can use: pmaxf.load_model.")
