"""The tasks that call a state for each residue of a protein: membrane, coil and secondary."""

from __future__ import annotations

import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import pmaxf
from pmaxf.cli.command import InputFile, Outcome, OutputFile
from pmaxf.cli.learn import flags
from pmaxf.errors import STOPPED_SHORT, InputError

if TYPE_CHECKING:
    from pmaxf.bio.protein import Protein
    from pmaxf.bio.residues.prediction import ProteinPrediction
    from pmaxf.bio.residues.residue_model import ResidueModel
    from pmaxf.parallel.team import Team

_MODELS = {"membrane": "MembraneModel", "coil": "CoilModel", "secondary": "SecondaryModel"}
_MODEL: dict[str, dict[str, Any]] = {
    "coefficients": {"choices": ("shared", "per_class"), "help": "one for each score, or for each score and state"},
    "smoothing": {
        "choices": ("network", "mean", "none"),
        "help": "the second level: a network over neighbours, their running mean, or none",
    },
    **{name: flags.MODELS["consensus"][1][name] for name in ("method", "time_limit")},
    "seed": {"type": flags.at_least(0), "help": "the seed of the folds and of the networks"},
}
_NETWORKS = {
    "networks": {
        "type": flags.at_least(0),
        "metavar": "N",
        "help": "window networks to train (default: 1; 0 if there are predictors' outputs but no profiles)",
    }
}
_SELECT = {"select": {"metavar": "REGEX", "help": "use only the proteins whose header contains this"}}
_SKIP = {"skip_mismatched": {"action": "store_true", "help": "leave out proteins whose labels differ in length"}}
_MOST_TRACKS = 50


class _PredictorFile(InputFile):
    """A path that keeps its predictor's name. As an InputFile it is checked, and safe from being overwritten."""

    predictor: str


def declare_train(parser: ArgumentParser, task: str) -> None:
    reading = parser.add_argument_group("reading")
    flags.add_options(reading, _SELECT | _SKIP)
    if task != "coil":
        _declare_predictors(reading)
    own = _MODEL | (_NETWORKS if task == "secondary" else {})
    flags.add_options(parser.add_argument_group("model"), own, "MembraneModel")  # all three have its defaults
    flags.add_validation_options(parser, "similar proteins share a fold")


def declare_use(group: Any, command: str) -> None:
    flags.add_options(group, _SELECT | _SKIP)
    _declare_predictors(group)
    if command == "predict":
        group.add_argument("--segments", type=OutputFile, metavar="FILE.gff3", help="write the segments too")
        meaning = f"draw the first {_MOST_TRACKS} proteins, as a page or as images like `pmaxf report`"
        group.add_argument("--plot", type=OutputFile, metavar="TRACKS.html", help=meaning)
    else:
        meaning = "the proteins that `pmaxf report` draws (default: eight, from best to worst)"
        group.add_argument("--tracks", type=flags.listed(str), default=(), metavar="NAME,…", help=meaning)
        meaning = "leave out the proteins that are similar to any in this file, such as the training set; repeatable"
        group.add_argument("--drop-similar", type=InputFile, action="append", metavar="FILE", help=meaning)


def train(arguments: Namespace, team: Team) -> tuple[ResidueModel, Outcome]:
    from pmaxf.cli.learn.commands import evaluation_outcome

    proteins = _read(arguments, team, split="train")
    given = {name: value for name in _MODEL | _NETWORKS if (value := getattr(arguments, name, None)) is not None}
    model = getattr(pmaxf, _MODELS[arguments.task])(**given, verbose=not arguments.quiet, comm=team)
    validated = Outcome()
    if arguments.folds:
        validated = evaluation_outcome(model.cross_validate(proteins, arguments.folds), arguments.evaluation, team)
    began = time.perf_counter()
    fields = model.fit(proteins).summary_ | {"seconds": time.perf_counter() - began}
    text = (
        "trained on {proteins:,} proteins and {residues:,} residues in {seconds:.1f} s\n"
        "before smoothing, the consensus of {scores} scores, by {fitted_by}, "
        "calls {consensus_accuracy:.2%} of them correctly"
    ).format(**fields)
    code = 0 if fields["status"] in ("optimal", "feasible") else STOPPED_SHORT
    return model, Outcome(fields | validated.fields, f"{text}\n\n{validated.text}".rstrip(), code)


def predict(model: ResidueModel, arguments: Namespace, team: Team) -> Outcome:
    from pmaxf.bio.residues.prediction import writer_for
    from pmaxf.parallel.team import even_share

    if arguments.plot and find_spec("matplotlib") is None:
        raise InputError("--plot needs Matplotlib; install it with `pip install 'pmaxf[report]'`.")
    if arguments.output is not None:
        writer_for(arguments.output)  # refuses an unknown ending before the work
    if unused := [name for name in _predictors(arguments) if name not in model.predictors_]:
        known = ", ".join(model.predictors_) or "none"
        raise InputError(f"The model does not combine a predictor named {unused[0]!r}; it was trained with {known}.")
    proteins = _read(arguments, team)
    mine = team.scatter([proteins[even_share(len(proteins), team.size, rank)] for rank in range(team.size)])
    with team.together():
        predictions = model.predict(mine)
    predictions = [one for part in team.gather(predictions) for one in part]
    with team.together():
        return _write(predictions, arguments) if team.is_root else Outcome()


def evaluate(model: ResidueModel, arguments: Namespace, team: Team) -> Any:
    model.comm = team
    avoided = _read_files(arguments.drop_similar, arguments, team, "train", {}) if arguments.drop_similar else []
    return model.evaluate(_read(arguments, team, split="test"), arguments.tracks, drop_similar=avoided)


def _declare_predictors(group: Any) -> None:
    meaning = "another predictor's output: a file, folder, archive or pattern with *; repeat it for each predictor"
    group.add_argument("--predictor", type=_predictor_files, action="extend", metavar="NAME=PATH", help=meaning)


def _predictor_files(text: str) -> list[_PredictorFile]:
    from pmaxf.bio.formats.read import expanded

    name, _, path = text.partition("=")
    if not (name.strip() and path):
        raise ArgumentTypeError("give a name and a path, such as psipred=predictions/psipred")
    files = list(map(_PredictorFile, expanded(path)))
    for file in files:
        file.predictor = name.strip()
    return files


def _predictors(arguments: Namespace) -> dict[str, list[_PredictorFile]]:
    found: dict[str, list[_PredictorFile]] = {}
    for file in getattr(arguments, "predictor", None) or ():
        found.setdefault(file.predictor, []).append(file)
    return found


def _read(arguments: Namespace, team: Team, split: str | None = None) -> list[Protein]:
    """The command's proteins on the root, and none elsewhere. Collective.

    A command that needs labels says which `split` of a data set it is for, train or test.
    """
    options = {"select": arguments.select, "predictors": _predictors(arguments)}
    return _read_files(arguments.files, arguments, team, split, options)


def _read_files(
    files: list[InputFile], arguments: Namespace, team: Team, split: str | None, options: dict[str, Any]
) -> list[Protein]:
    from pmaxf.bio.formats.read import read_proteins
    from pmaxf.model.log import Log

    log = Log(not arguments.quiet).line
    skipped: list[str] | None = [] if arguments.skip_mismatched else None
    with team.together():
        if not team.is_root:
            return []
        proteins = read_proteins(*files, skipped=skipped, needs_labels=split is not None, **options)
        if skipped:
            log(f"Left out, because their labels differ in length: {', '.join(skipped)}")
        if split is None or options.get("select"):
            return proteins
        chosen = [one for one in proteins if _flip_split(one) in (split, None)]
        if 0 < len(chosen) < len(proteins):
            log(f"Using the {len(chosen):,} of {len(proteins):,} proteins with SET={split}; --select chooses others.")
        return chosen or proteins


def _flip_split(protein: Protein) -> str | None:
    """FLIP keeps all its splits in one file, and names each protein's in its header."""
    words = protein.description.split()
    if "VALIDATION=True" in words:
        return "validation"
    return next((word.removeprefix("SET=") for word in words if word.startswith("SET=")), None)


def _write(predictions: list[ProteinPrediction], arguments: Namespace) -> Outcome:
    from pmaxf.bio.residues.prediction import residue_table, write_segments, writer_for

    fields = {"proteins": len(predictions), "residues": sum(len(one.sequence) for one in predictions)}
    if arguments.output is not None:
        writer_for(arguments.output)(arguments.output, predictions)
    if arguments.segments is not None:
        write_segments(arguments.segments, predictions)
    if arguments.plot is not None:
        from pmaxf.report.page import write_report

        write_report(arguments.plot, predictions[:_MOST_TRACKS], "Predicted states")
    if arguments.output is not None:
        return Outcome(fields, "{residues:,} residues of {proteins:,} proteins predicted".format(**fields))
    if not arguments.json:
        return Outcome(text="".join(residue_table(predictions)).removesuffix("\n"))
    listed = [
        {"name": one.name, "states": one.states, "confidence": one.confidence.astype(float).round(3)}
        for one in predictions
    ]
    return Outcome(fields | {"predictions": listed})
