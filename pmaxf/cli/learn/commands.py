"""`pmaxf train`, `predict` and `evaluate`: they handle the model file and hand the rest to its task."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from types import ModuleType
from typing import TYPE_CHECKING, Any

from pmaxf.cli.command import InputFile, Outcome, OutputFile
from pmaxf.cli.learn.tasks import TASKS, task_of
from pmaxf.errors import InputError
from pmaxf.io.suffixes import check_hdf5_name
from pmaxf.io.text.spreadsheet import check_table_name

if TYPE_CHECKING:
    from pmaxf.parallel.team import Team


def declare_train(parser: ArgumentParser) -> None:
    tasks = parser.add_subparsers(title="tasks", metavar="TASK", dest="task", required=True)
    for name, task in TASKS.items():
        own = tasks.add_parser(name, help=task.summary, description=task.summary)
        own.add_argument("files", nargs="+", type=InputFile, metavar="FILE", help="labelled training data")
        own.add_argument(
            "-o", "--output", type=OutputFile, required=True, metavar="MODEL.h5", help="the model to write"
        )
        task.load().declare_train(own, name)
    parser.set_defaults(run=train)


def declare_predict(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=OutputFile, help="the predictions to write (default: print them)")
    _declare_use(parser, "predict")
    parser.set_defaults(run=predict, check=lambda arguments: check_table_name(arguments.output))


def declare_evaluate(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=OutputFile, metavar="EVALUATION.h5", help="save it for `pmaxf report`")
    _declare_use(parser, "evaluate")
    parser.set_defaults(run=evaluate, check=lambda arguments: check_hdf5_name(arguments.output, "An evaluation"))


def train(arguments: Namespace, team: Team) -> Outcome:
    from pmaxf.learn.model_file import save_trained_model

    model, outcome = TASKS[arguments.task].load().train(arguments, team)
    save_trained_model(arguments.output, model, team)
    return Outcome({"task": arguments.task, "ranks": team.size, **outcome.fields}, outcome.text, outcome.code)


def predict(arguments: Namespace, team: Team) -> Outcome:
    model = _model(arguments, "predict", team)
    return task_of(model).load().predict(model, arguments, team)


def evaluate(arguments: Namespace, team: Team) -> Outcome:
    model = _model(arguments, "evaluate", team)
    return evaluation_outcome(task_of(model).load().evaluate(model, arguments, team), arguments.output, team)


def evaluation_outcome(evaluation: Any, path: OutputFile | None, team: Team) -> Outcome:
    """Save the root's evaluation if there is a `path`, and say what to print. Collective."""
    from pmaxf.learn.model_file import save_evaluation

    if path is not None:
        team.on_root(lambda: save_evaluation(path, evaluation))
    return team.on_root(lambda: Outcome(evaluation.fields(), evaluation.text()))


def _declare_use(parser: ArgumentParser, command: str) -> None:
    meaning = "a model from `pmaxf train`, or one that comes with pmaxf: membrane or secondary"
    parser.add_argument("model", type=_model_file, metavar="MODEL.h5", help=meaning)
    parser.add_argument("files", nargs="+", type=InputFile, metavar="FILE", help="data of the kind it was trained on")
    for module, names in _tasks_by_module().items():
        module.declare_use(parser.add_argument_group(f"for {names} models"), command)


def _model_file(name: str) -> InputFile:
    """A task's name means its trained model in the package, unless the user has a file of that name."""
    if name not in TASKS or InputFile(name).is_file():
        return InputFile(name)
    from pmaxf.bio.pretrained import PRETRAINED

    if name not in PRETRAINED:
        raise ArgumentTypeError(f"no trained {name} model comes with pmaxf; make one with `pmaxf train {name}`")
    return InputFile(PRETRAINED[name])


def _tasks_by_module() -> dict[ModuleType, str]:
    return {
        task.load(): ", ".join(name for name in TASKS if TASKS[name].module == task.module) for task in TASKS.values()
    }


def _model(arguments: Namespace, command: str, team: Team) -> Any:
    """The stored model. An option for another kind of model is refused, but those for reading tables serve all."""
    from pmaxf.learn.model_file import load_model

    with team.together():
        model = load_model(arguments.model)
    for module, names in _tasks_by_module().items():
        if module not in (task_of(model).load(), TASKS["maxf"].load()):
            theirs = ArgumentParser()
            module.declare_use(theirs, command)
            for name, default in vars(theirs.parse_args([])).items():
                if getattr(arguments, name) != default:
                    raise InputError(f"--{name.replace('_', '-')} is for {names} models; leave it out.")
    return model
