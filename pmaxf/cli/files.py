"""The commands verify, export, info, convert and generate."""

from __future__ import annotations

import dataclasses
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from inspect import getdoc
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pmaxf
from pmaxf.cli.command import STOPPED_SHORT, InputFile, Outcome, OutputFile
from pmaxf.cli.learn import convert as learn_convert
from pmaxf.cli.problem_options import add_problem, read_problem
from pmaxf.cli.progress import with_activity_line
from pmaxf.errors import InputError
from pmaxf.io.suffixes import file_format
from pmaxf.io.text.spreadsheet import check_table_name
from pmaxf.io.text.terminal import aligned

if TYPE_CHECKING:
    from pmaxf.model.problem import Problem
    from pmaxf.model.result import Result
    from pmaxf.parallel.team import Team

_DESCRIBED = ("format", "version", "pmaxf_version", "task", "status", "objective", "n_violated", "seconds", "ranks")


def add_exports(parser: ArgumentParser, of_conflict: bool = False) -> None:
    listed, kept = ("conflict's", "conflict's") if of_conflict else ("violated", "satisfied")
    parser.add_argument("--violated", type=OutputFile, metavar="ROWS.csv", help=f"list the {listed} rows here")
    parser.add_argument("--subsystem", type=OutputFile, metavar="PROBLEM", help=f"write the {kept} rows as a problem")
    parser.set_defaults(repaired=None)


def add_repaired(parser: ArgumentParser) -> None:
    parser.add_argument("--repaired", type=OutputFile, metavar="PROBLEM", help="write the repaired problem here")


def check_exports(arguments: Namespace) -> None:
    for path in arguments.problem:
        file_format(path)
    check_table_name(arguments.violated)
    for path in filter(None, (arguments.subsystem, arguments.repaired)):
        file_format(path, writing=True)


def write_exports(arguments: Namespace, problem: Problem, result: Result) -> list[Path]:
    """Write the files that the flags of `add_exports` and `add_repaired` name, and return them. Collective."""
    from pmaxf.io import export

    repaired = arguments.repaired
    if result.task == "repair" and result.status == "infeasible":  # an answer, though there is no repair to write
        repaired = None
    if repaired:
        has_no_ranges = file_format(repaired) == "lp"
        pmaxf.write(repaired, pmaxf.repaired(problem, result, keep_equalities=has_no_ranges))
    if arguments.violated:
        export.write_violated(arguments.violated, problem, result)
    if arguments.subsystem:
        choose = export.conflicting_subsystem if result.task == "conflict" else export.feasible_subsystem
        pmaxf.write(arguments.subsystem, choose(problem, result))
    return [path for path in (repaired, arguments.violated, arguments.subsystem) if path]


def declare_verify(parser: ArgumentParser) -> None:
    _add_problem_and_result(parser)
    parser.set_defaults(run=verify)


@with_activity_line
def verify(arguments: Namespace, team: Team) -> Outcome:
    problem, result = _read_problem_and_result(arguments, team)
    verdict = pmaxf.verify(problem, result)
    checks = [{name: getattr(check, name) for name in ("name", "value", "limit", "ok")} for check in verdict.checks]
    lines = [("check", "value", "limit", "")]
    lines += [(c.name, f"{c.value:.3g}", f"{c.limit:.3g}", "ok" if c.ok else "FAILED") for c in verdict.checks]
    text = f"{aligned(lines)}\n{'verified' if verdict.ok else 'NOT verified'}: {result.task}, {result.status}"
    fields = {name: getattr(result, name) for name in ("task", "status", "objective", "n_violated")}
    return Outcome({"ok": verdict.ok, **fields, "checks": checks}, text, 0 if verdict.ok else STOPPED_SHORT)


def declare_export(parser: ArgumentParser) -> None:
    _add_problem_and_result(parser)
    add_exports(parser)
    add_repaired(parser)
    parser.set_defaults(run=export, check=check_exports)


@with_activity_line
def export(arguments: Namespace, team: Team) -> Outcome:
    if not (arguments.violated or arguments.subsystem or arguments.repaired):
        raise InputError("There is nothing to write; give --violated, --subsystem or --repaired.")
    return Outcome({"written": write_exports(arguments, *_read_problem_and_result(arguments, team))})


def declare_info(parser: ArgumentParser) -> None:
    add_problem(parser)
    parser.add_argument("--ranks", type=count, help="estimate the memory for this many ranks (default: as launched)")
    parser.set_defaults(run=info)


@with_activity_line
def info(arguments: Namespace, team: Team) -> Outcome:
    from pmaxf.io.problems import sizes_if_too_large
    from pmaxf.io.sizes import Sizes
    from pmaxf.model.summary import summarize
    from pmaxf.parallel.memory import format_bytes

    if stored := team.on_root(lambda: _described(arguments.problem[0])):
        return Outcome(stored, aligned(stored.items()))
    # A pass over a file that is larger than memory can take hours, so it is made only on request.
    if unread := not arguments.stream and sizes_if_too_large(arguments.problem, team):
        summary, is_streamed = dataclasses.asdict(unread), True
    else:
        summary, is_streamed = summarize(problem := read_problem(arguments, team)), problem.is_streamed
    sizes = Sizes(**{part.name: summary[part.name] for part in dataclasses.fields(Sizes)})
    ranks = arguments.ranks or team.size
    fields = summary | {"streamed": is_streamed, "matrix_bytes": sizes.matrix_bytes, "ranks": ranks}
    fields["memory_per_rank"] = sizes.memory_per_rank(ranks)
    counts = ["rows", "equalities", "columns", "entries"]
    lines = [(name, f"{fields[name]:,}") for name in counts if name in fields]
    lines.append(("storage", f"{sizes.storage} {sizes.dtype}, {format_bytes(sizes.matrix_bytes)}"))
    lines.append(("memory per rank", f"about {format_bytes(fields['memory_per_rank'])} on {ranks:,} rank(s)"))
    lines += [("streamed", f"about {format_bytes(sizes.memory_per_rank(ranks, True))} a rank")] * is_streamed
    for name, extremes in summary.get("ranges", {}).items():
        lines += [(f"|{name}|", "{:.1e} to {:.1e}".format(*extremes))] if extremes else []
    lines += [("ranges", "not read; --stream finds them in one pass")] * bool(unread)
    return Outcome(fields, aligned(lines))


def declare_convert(parser: ArgumentParser) -> None:
    add_problem(parser, "source")
    parser.add_argument("output", type=OutputFile, help="the file to write; its ending gives the format")
    learn_convert.declare_export(parser)
    parser.set_defaults(run=convert, check=_check_output_format)


@with_activity_line
def convert(arguments: Namespace, team: Team) -> Outcome:
    exported = learn_convert.exported_problem(arguments, team)
    problem = exported or read_problem(arguments, team, "source")
    pmaxf.write(arguments.output, problem)
    return _written(arguments, problem.m, problem.n)


def declare_generate(parser: ArgumentParser) -> None:
    from pmaxf.io.generate.families import DTYPES, FAMILIES, Family

    parser.formatter_class, parser.epilog = RawDescriptionHelpFormatter, getdoc(Family)
    parser.add_argument("family", choices=FAMILIES, help="the kind of problem")
    parser.add_argument("-o", "--output", type=OutputFile, required=True, metavar="PROBLEM", help="the file to write")
    parser.add_argument("-m", "--rows", type=count, required=True, help="such as 1000000 or 1e6")
    parser.add_argument("-n", "--columns", type=count, required=True, help="the number of unknowns")
    options: dict[str, dict[str, Any]] = {
        "seed": {"type": int, "help": "seed of every random choice"},
        "dtype": {"choices": DTYPES, "help": "how A is stored"},
        "outliers": {"type": float, "help": "fraction of the rows that the planted point violates"},
        "scale": {"type": float, "help": "size of those rows, relative to the others"},
        "nonzeros": {"type": count, "help": "entries in a sparse or banded row"},
    }
    for name, form in options.items():
        form |= {"default": getattr(Family, name), "help": form["help"] + " (default: %(default)s)"}
        parser.add_argument(f"--{name}", **form)
    parser.set_defaults(run=generate, check=_check_output_format)


def generate(arguments: Namespace, team: Team) -> Outcome:
    recipe = {option.name: getattr(arguments, option.name) for option in dataclasses.fields(pmaxf.Family)[1:]}
    family = pmaxf.Family(arguments.family, **recipe)
    pmaxf.write_generated(arguments.output, family)
    planted = {"objective": family.objective, "n_violated": family.n_violated, "x": family.x}
    return _written(arguments, family.rows, family.columns, planted=planted)


def count(word: str) -> int:
    """A positive whole number, which may be written as 1e6."""
    if not ((number := float(word)).is_integer() and 1 <= number <= 2**53):
        raise ValueError(word)
    return int(number)


def _described(path: Path) -> dict[str, Any]:
    """What a result, a checkpoint, a model or an evaluation says of itself; nothing for any other file."""
    import h5py

    from pmaxf.io.hdf5.container import attribute, reading
    from pmaxf.io.hdf5.problem_file import PROBLEM

    if not h5py.is_hdf5(path):
        return {}
    with reading(path) as file:
        found = {name: attribute(file, name) for name in _DESCRIBED if name in file.attrs}
        models = [attribute(file[name], "type") for name in ("model/estimator", "model") if name in file]
    is_ours = str(kind := found.get("format")).startswith("pmaxf") and kind != PROBLEM.name
    return found | ({"model": models[0]} if models else {}) if is_ours else {}


def _add_problem_and_result(parser: ArgumentParser) -> None:
    add_problem(parser)
    parser.add_argument("result", type=InputFile, help="a result file of that problem")


def _read_problem_and_result(arguments: Namespace, team: Team) -> tuple[Problem, Result]:
    problem = read_problem(arguments, team)
    return problem, pmaxf.read_result(arguments.result, problem)


def _check_output_format(arguments: Namespace) -> None:
    file_format(arguments.output, writing=True)


def _written(arguments: Namespace, rows: int, columns: int, **more: Any) -> Outcome:
    text = "" if arguments.quiet else f"wrote {arguments.output}: {rows:,} rows, {columns:,} columns"
    return Outcome({"output": arguments.output, "rows": rows, "columns": columns, **more}, text)
