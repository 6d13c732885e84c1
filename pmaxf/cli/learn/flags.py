"""The options that say how to read a table and which estimator to fit on it."""

from __future__ import annotations

import inspect
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pmaxf
from pmaxf.cli.command import OutputFile
from pmaxf.errors import InputError
from pmaxf.io.suffixes import check_hdf5_name

if TYPE_CHECKING:
    from pmaxf.learn.tables.table import TableOptions


def listed(kind: Callable[[str], Any]) -> Callable[[str], tuple[Any, ...]]:
    def list_with_commas(text: str) -> tuple[Any, ...]:
        return tuple(kind(item.strip()) for item in text.split(","))

    return list_with_commas


def at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not least <= int(text) < 2**32:
            raise ArgumentTypeError(f"give a whole number from {least} to {2**32 - 1}")
        return int(text)

    return whole_number


def _gamma(text: str) -> str | float:
    return text if text in ("scale", "auto") else float(text)


_SWITCH = {"action": BooleanOptionalAction}
READING: dict[str, dict[str, Any]] = {
    "label": {
        "metavar": "COLUMN",
        "help": "the classes or targets: a name, a number from 1, first or last (default: detected)",
    },
    "group": {"metavar": "COLUMN", "help": "rows that belong together; folds and intervals keep them whole"},
    "weight": {"metavar": "COLUMN", "help": "each row's weight"},
    "ignore": {"metavar": "COLUMN,…", "type": listed(str), "action": "extend", "help": "columns that are not features"},
    "header": {**_SWITCH, "help": "whether the table starts with the columns' names (default: detected)"},
    "decimal": {"choices": (".", ","), "metavar": "MARK", "help": "the decimal mark, . or , (default: detected)"},
}
_EVERY_MODEL: dict[str, dict[str, Any]] = {
    "class_weight": {"metavar": "balanced|LABEL=W,…", "help": "how much each class's points count"},
}
_LINEAR: dict[str, dict[str, Any]] = {
    "bias": {**_SWITCH, "help": "give each class a constant"},
}
_TIME = {"time_limit": {"type": float, "metavar": "SECONDS", "help": "the time allowed to one fit"}}
_SOLVING: dict[str, dict[str, Any]] = {
    "method": {"choices": ("maxf", "elastic", "search", "paper"), "help": "how to fit"},
    **_TIME,
}
_REGRESSION: dict[str, dict[str, Any]] = {"fit_intercept": {**_SWITCH, "help": "add a constant"}, **_TIME}
CONSENSUS: dict[str, dict[str, Any]] = {
    "equations": {"type": listed(int), "metavar": "N,…", "help": "the paper's inequalities: 5, 6 or 7"},
    "coefficients": {"choices": ("shared", "per_class", "full"), "help": "how many there are"},
    "margin": {"type": float, "help": "the right-hand side of equations 5 and 7"},
    "log_scores": {**_SWITCH, "help": "combine the logarithms of probabilities"},
    "class_order": {"type": listed(str), "metavar": "LABEL,…", "help": "each classifier's order (default: detected)"},
    **_LINEAR,
    **_EVERY_MODEL,
}
# For each task, the name of its estimator, and the arguments of `add_argument` for each of its parameters.
MODELS: dict[str, tuple[str, dict[str, dict[str, Any]]]] = {
    "consensus": (
        "ConsensusClassifier",
        CONSENSUS
        | _SOLVING
        | {"vote_margin": {"type": float, "help": "let a weighted vote decide closer calls than this"}},
    ),
    "maxf": ("MaxFClassifier", _SOLVING | _LINEAR | _EVERY_MODEL),
    "quantile": (
        "QuantileRegressor",
        {
            "quantile": {"type": float, "metavar": "Q", "help": "the share of the points to lie below the fit"},
            "alpha": {"type": float, "help": "the weight of the L1 penalty; 0 gives the plain fit"},
            **_REGRESSION,
        },
    ),
    "robust": (
        "MaxFRegressor",
        {
            "residual_threshold": {
                "type": float,
                "metavar": "T",
                "help": "how far an inlier may miss (default: the targets' median absolute deviation)",
            },
            **_REGRESSION,
        },
    ),
    "svm": (
        "SVC",
        {
            "kernel": {"help": "linear, poly, rbf, sigmoid, or a mix: '0.5*rbf + 0.5*normalized(poly)'"},
            "gamma": {"type": _gamma, "metavar": "G|scale|auto", "help": "the kernel's scale"},
            "degree": {"type": int, "help": "the polynomial kernel's degree"},
            "coef0": {"type": float, "help": "the constant of the polynomial and sigmoid kernels"},
            **_EVERY_MODEL,
        },
    ),
}


class _EstimatorDefault:
    """A parameter's default, read from its class only when the help is shown, since that imports scikit-learn."""

    def __init__(self, estimator: str, parameter: str) -> None:
        self.estimator, self.parameter = estimator, parameter

    def __str__(self) -> str:
        value = inspect.signature(getattr(pmaxf, self.estimator)).parameters[self.parameter].default
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, tuple):
            return ",".join(map(str, value))
        return "none" if value is None else str(value)


def add_options(group: Any, options: dict[str, dict[str, Any]], estimator: str | None = None) -> None:
    """If the options are parameters of the class `pmaxf.<estimator>`, their help gives its defaults."""
    for name, form in options.items():
        action = group.add_argument("--" + name.replace("_", "-"), **form)
        if estimator is not None and "(default:" not in action.help:
            action.estimator_default = _EstimatorDefault(estimator, name)
            action.help += " (default: %(estimator_default)s)"


def add_model_options(group: Any, task: str) -> None:
    estimator, options = MODELS[task]
    add_options(group, options, estimator)


def given_options(task: str, arguments: Namespace) -> dict[str, Any]:
    return {key: value for key in MODELS[task][1] if (value := getattr(arguments, key, None)) is not None}


def add_reading_options(group: Any, training: bool) -> None:
    add_options(group, READING)
    if training:
        group.add_argument("--features", type=at_least(1), metavar="N", help="the number of features of a LIBSVM file")


def add_validation_options(parser: ArgumentParser, folds: str) -> Any:
    """--folds and --evaluation, in a group that is returned. `folds` says how the task draws them."""
    group = parser.add_argument_group("validation")
    add = group.add_argument
    add("--folds", "--cv", type=at_least(2), metavar="K", help=f"cross-validate too: {folds}")
    add("--evaluation", type=OutputFile, metavar="FILE.h5", help="save the cross-validation for `pmaxf report`")
    parser.set_defaults(check=check_validation)
    return group


def check_validation(arguments: Namespace) -> None:
    if arguments.evaluation and not arguments.folds:
        raise InputError("--evaluation saves a cross-validation; add --folds.")
    check_hdf5_name(arguments.evaluation, "An evaluation")


def reading_options(arguments: Namespace, numeric_labels: bool = False) -> TableOptions:
    from pmaxf.learn.tables.table import TableOptions

    given: dict[str, Any] = {name: getattr(arguments, name, None) for name in (*READING, "features")}
    given["ignore"] = tuple(arguments.ignore or ())
    return TableOptions(**given, numeric_labels=numeric_labels)


def build_estimator(task: str, arguments: Namespace, classes: list[Any]) -> Any:
    """The task's estimator with the options that were given. `classes` are the labels that those may name."""
    from pmaxf.learn.tables.table import plain_label

    by_name = {str(label): label for label in classes}

    def label(text: str) -> Any:
        if plain_label(text) not in by_name:
            raise InputError(f"There is no class {text!r}; the labels are {', '.join(by_name)}.")
        return by_name[plain_label(text)]

    given = given_options(task, arguments)
    if "class_order" in given:
        given["class_order"] = [label(text) for text in given["class_order"]]
    if given.get("class_weight", "balanced") != "balanced":
        pairs = [item.rpartition("=") for item in given["class_weight"].split(",")]
        try:
            weights = [(text, float(value)) for text, _, value in pairs]
        except ValueError:
            raise InputError("--class-weight takes `balanced`, or pairs such as spam=5,ham=1.") from None
        given["class_weight"] = {label(text): value for text, value in weights}
    if task != "svm":
        given["random_state"] = getattr(arguments, "seed", 0)
    return getattr(pmaxf, MODELS[task][0])(**given)
