"""The `splice` task. It runs on the root rank."""

from __future__ import annotations

import io
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import Counter
from collections.abc import Iterator
from itertools import tee
from typing import TYPE_CHECKING, Any

from pmaxf.cli.command import Outcome
from pmaxf.cli.learn import flags
from pmaxf.errors import InputError

if TYPE_CHECKING:
    from pmaxf.bio.splice.classifier import SpliceClassifier
    from pmaxf.bio.splice.output import Row
    from pmaxf.bio.splice.read import Windows
    from pmaxf.parallel.team import Team

_WORDS = flags.listed(str)
_MODEL: dict[str, dict[str, Any]] = {
    "features": {
        "type": _WORDS,
        "metavar": "KIND,…",
        "help": "any of weighted-degree, spectrum, gc and motifs",
    },
    "degree": {"type": int, "help": "the longest word of the weighted-degree kernel"},
    "k": {"type": int, "help": "the word length of the spectrum kernel"},
    "motifs": {"type": _WORDS, "metavar": "MOTIF,…", "help": "what to count (default: TTTAG,AGAGAAG)"},
    "kernel": {"help": "a kernel or formula of pmaxf.SVC, applied to the features"},
    "kind": {"choices": ("acceptor", "donor"), "help": "AG or GT sites (default: detected; acceptor for two flanks)"},
    "before": {"type": int, "metavar": "N", "help": "bases to read before the site (default: up to 60)"},
    "after": {"type": int, "metavar": "N", "help": "bases to read after the site (default: up to 80)"},
    "site": {"type": int, "metavar": "N", "help": "bases before the site in the windows (default: detected)"},
}
_BATCH = 10_000  # rows that become Python objects at a time


def declare_train(parser: ArgumentParser, task: str) -> None:
    reading = parser.add_argument_group("reading")
    flags.add_options(reading, {name: form for name, form in flags.READING.items() if name != "weight"})
    _declare_where(reading)
    model = parser.add_argument_group("model")
    flags.add_options(model, _MODEL, "SpliceClassifier")
    model.add_argument("-C", "--C", type=float, help="the cost of a violation (default: chosen on held-out windows)")
    flags.add_validation_options(parser, "runs of neighbours, or by --group if given")


def declare_use(group: Any, command: str) -> None:
    _declare_where(group)
    if command == "predict":
        add = group.add_argument
        add("--strand", choices=("+", "-", "both"), default="+", help="the strand to scan (default: +)")
        add("--min-probability", type=_probability, default=0.0, metavar="P", help="write only sites this likely")
        add("--windows", action="store_true", help="score one site in each FASTA record, cut as in training")


def train(arguments: Namespace, team: Team) -> tuple[Any, Outcome]:
    from pmaxf.cli.learn.commands import evaluation_outcome

    with team.together():
        model, outcome, evaluation = _train(arguments) if team.is_root else (None, Outcome(), None)
    if arguments.folds:
        validated = evaluation_outcome(evaluation, arguments.evaluation, team)
        outcome = Outcome(outcome.fields | validated.fields, f"{outcome.text}\n\n{validated.text}")
    return model, outcome


def predict(model: SpliceClassifier, arguments: Namespace, team: Team) -> Outcome:
    with team.together():
        return _predict(model, arguments) if team.is_root else Outcome()


def evaluate(model: SpliceClassifier, arguments: Namespace, team: Team) -> Any:
    from pmaxf.bio.splice import validation

    with team.together():
        return validation.evaluate(model, _windows(arguments, model)) if team.is_root else None


def _train(arguments: Namespace) -> tuple[SpliceClassifier, Outcome, Any]:
    from pmaxf.bio.splice.classifier import SpliceClassifier
    from pmaxf.bio.splice.validation import cross_validate

    given = {name: value for name in (*_MODEL, "C") if (value := getattr(arguments, name)) is not None}
    windows = _windows(arguments)
    if windows.X.ndim == 2:
        _refuse_options_for_dna(given)
    began = time.perf_counter()
    model = SpliceClassifier(**_with_features(given)).fit(windows.X, windows.y)
    outcome = _training_outcome(model, len(windows), time.perf_counter() - began)
    evaluation = cross_validate(model, windows, arguments.folds) if arguments.folds else None
    return model, outcome, evaluation


def _refuse_options_for_dna(given: dict[str, Any]) -> None:
    """For a table of numbers. `--features gc` is let through, since that is what such tables usually hold."""
    unused = given.keys() - {"kernel", "C", "kind"}
    if unused and given.get("features") != ("gc",):
        raise InputError(f"--{min(unused)} needs windows of DNA, and the files hold numbers; leave it out.")


def _training_outcome(model: SpliceClassifier, count: int, seconds: float) -> Outcome:
    n_true = round(model.true_share_ * count)
    fields = {"points": count, "true_sites": n_true, "C": model.C_, "seconds": seconds}
    text = f"trained on {count:,} candidates, {n_true:,} of them true, in {seconds:.2f} s, C = {model.C_:g}"
    if (cut := model.cut_) is not None:
        fields |= {"pair": cut.pair, "site": cut.site, "before": cut.before, "after": cut.after}
        text += f"\nthe {cut.pair} follows base {cut.site};"
        text += f" the model reads {cut.before} bases before it and {cut.after} after"
    return Outcome(fields, text)


def _with_features(given: dict[str, Any]) -> dict[str, Any]:
    """An option that belongs to one kind of feature asks for that kind."""
    owners = {"degree": "weighted-degree", "k": "spectrum", "motifs": "motifs"}
    implied = {name: kind for name, kind in owners.items() if name in given}
    features = given.get("features", tuple(implied.values()))
    for name, kind in implied.items():
        if kind not in features:
            raise InputError(f"--{name} is an option of {kind}; add that to --features, or leave it out.")
    return given | {"features": features} if features else given


def _predict(model: SpliceClassifier, arguments: Namespace) -> Outcome:
    from pmaxf.bio.gff import GFF_SUFFIXES
    from pmaxf.bio.splice.output import SITE_COLUMNS, WINDOW_COLUMNS, write_scores
    from pmaxf.bio.splice.read import is_fasta
    from pmaxf.io.text.compression import plain_suffix
    from pmaxf.io.text.spreadsheet import write_rows

    path = arguments.output
    is_scan = not arguments.windows and all(map(is_fasta, arguments.files))
    wants_gff = path is not None and plain_suffix(path) in GFF_SUFFIXES
    if not is_scan and (wants_gff or arguments.strand != "+"):
        raise InputError("GFF3 output and --strand are for scanning whole sequences; give those as FASTA.")

    # The rows are made as they are written, and counted in `tally` on the way.
    tally: Counter[str] = Counter()
    header = SITE_COLUMNS if is_scan else WINDOW_COLUMNS
    rows = _site_rows(model, arguments, tally) if is_scan else _window_rows(model, arguments, tally)
    if path is not None:
        write_scores(path, header, rows, model.cut_.pair if model.cut_ else "")
        return Outcome(dict(tally), f"{tally['written']:,} of {tally['points']:,} candidates written to {path}")
    if arguments.json:
        table = list(rows)
        return Outcome(dict(tally) | {name: [row[at] for row in table] for at, name in enumerate(header)})
    text = io.StringIO()
    write_rows(text, header, rows, "\t")
    return Outcome(text=text.getvalue().removesuffix("\n"))


def _site_rows(model: SpliceClassifier, arguments: Namespace, tally: Counter[str]) -> Iterator[Row]:
    for_names, for_sequences = tee(_sequences(arguments))
    scans = model.scan_each((sequence for _, sequence in for_sequences), arguments.strand)
    for sites, (name, _) in zip(scans, for_names, strict=True):
        probability = sites.probability
        first, last = sites.start + 1, sites.start + 2  # the two bases, counted from 1
        columns = first, last, sites.strand, sites.score.round(4), probability.round(6), sites.known.round(2)
        yield from ((name, *row) for row in _likely_rows(columns, probability, arguments, tally))


def _sequences(arguments: Namespace) -> Iterator[tuple[str, str]]:
    from pmaxf.bio.splice.read import named_records

    names: set[str] = set()
    for path in arguments.files:
        for name, _, sequence in named_records(path, _where(arguments)):
            if name in names or not name:
                fault = f"a second sequence named {name!r}" if name else "a sequence without a name"
                raise InputError(f"{path} has {fault}; start each header with a name of its own.")
            names.add(name)
            yield name, sequence


def _window_rows(model: SpliceClassifier, arguments: Namespace, tally: Counter[str]) -> Iterator[Row]:
    from scipy.special import expit

    windows = _windows(arguments, model, labelled=False)
    scores = model.decision_function(windows.X)
    columns = windows.names, 2 * (scores > 0) - 1, scores.round(4), expit(scores).round(6)
    yield from _likely_rows(columns, expit(scores), arguments, tally)


def _likely_rows(
    columns: tuple[Any, ...], probability: Any, arguments: Namespace, tally: Counter[str]
) -> Iterator[Row]:
    kept = (probability >= arguments.min_probability).nonzero()[0]
    tally["points"] += len(probability)
    tally["written"] += len(kept)
    for first in range(0, len(kept), _BATCH):
        yield from zip(*(column[kept[first : first + _BATCH]].tolist() for column in columns), strict=True)


def _windows(arguments: Namespace, model: SpliceClassifier | None = None, labelled: bool = True) -> Windows:
    from pmaxf.bio.splice.read import read_windows

    # Here --features names kinds of feature, and not the width of a LIBSVM file as for the other tasks.
    table_options = flags.reading_options(Namespace(**vars(arguments) | {"features": None}))
    return read_windows(
        *arguments.files,
        labelled=labelled,
        where=_where(arguments),
        options=table_options,
        columns=None if model is None else model.columns_,
        kind=(arguments.kind or "acceptor") if model is None else _kind_of(model),
    )


def _kind_of(model: SpliceClassifier) -> str:
    return "donor" if model.cut_ is not None and model.cut_.pair == "GT" else "acceptor"


def _declare_where(group: Any) -> None:
    meaning = "read only the FASTA records with this field in their header; repeat it to allow more values"
    group.add_argument("--where", type=_field, action="append", default=[], metavar="KEY=VALUE", help=meaning)


def _where(arguments: Namespace) -> dict[str, list[str]]:
    return {key: [value for other, value in arguments.where if other == key] for key, _ in arguments.where}


def _field(text: str) -> tuple[str, str]:
    key, _, value = map(str.strip, text.partition("="))
    if not (key and value):
        raise ArgumentTypeError("give a field and its value, such as chr_num=1")
    return key, value


def _probability(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise ArgumentTypeError("give a number from 0 to 1")
    return float(text)
