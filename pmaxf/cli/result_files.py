"""The commands that read a result, verify and export, and the flags of export that the solver commands share."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

import pmaxf
from pmaxf.cli.command import InputFile, Outcome, OutputFile
from pmaxf.cli.problem_options import add_problem, check_problem, read_problem
from pmaxf.cli.progress import with_activity_line
from pmaxf.errors import STOPPED_SHORT, InputError
from pmaxf.io.suffixes import file_format
from pmaxf.io.text.spreadsheet import check_table_name
from pmaxf.io.text.terminal import aligned

if TYPE_CHECKING:
    from pmaxf.model.problem import Problem
    from pmaxf.model.result import Result
    from pmaxf.parallel.team import Team


def add_exports(parser: ArgumentParser, of_conflict: bool = False) -> None:
    """--violated and --subsystem. `write_exports` also reads --repaired, which only some commands have."""
    listed, kept = ("conflict's", "conflict's") if of_conflict else ("violated", "satisfied")
    parser.add_argument("--violated", type=OutputFile, metavar="ROWS.csv", help=f"list the {listed} rows here")
    parser.add_argument("--subsystem", type=OutputFile, metavar="PROBLEM", help=f"write the {kept} rows as a problem")
    parser.set_defaults(repaired=None)


def add_repaired(parser: ArgumentParser) -> None:
    parser.add_argument("--repaired", type=OutputFile, metavar="PROBLEM", help="write the repaired problem here")


def check_exports(arguments: Namespace) -> None:
    """Refuse names that give no format, before any work."""
    check_problem(arguments)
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
    parser.set_defaults(run=verify, check=check_problem)


@with_activity_line
def verify(arguments: Namespace, team: Team) -> Outcome:
    problem, result = _read_problem_and_result(arguments, team)
    verdict = pmaxf.verify(problem, result)
    checks = [{name: getattr(check, name) for name in ("name", "value", "limit", "ok")} for check in verdict.checks]
    lines = [("check", "value", "limit", "")]
    for check in verdict.checks:
        lines.append((check.name, f"{check.value:.3g}", f"{check.limit:.3g}", "ok" if check.ok else "FAILED"))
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


def _add_problem_and_result(parser: ArgumentParser) -> None:
    add_problem(parser)
    parser.add_argument("result", type=InputFile, help="a result file of that problem")


def _read_problem_and_result(arguments: Namespace, team: Team) -> tuple[Problem, Result]:
    problem = read_problem(arguments, team)
    return problem, pmaxf.read_result(arguments.result, problem)
