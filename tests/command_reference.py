"""The second half of docs/commands.md, made from the parsers. `python -m tests.command_reference` rewrites it."""

import argparse
import pkgutil
import re

from pmaxf.cli.command import Parser
from pmaxf.cli.invocation import COMMANDS
from tests.mpi import ROOT

PAGE = ROOT / "docs" / "commands.md"
MARK = "<!-- The rest of this page is written by `python -m tests.command_reference`. -->\n"

_EVERYWHERE = ("help", "json", "quiet")


def current_page():
    first_seen, sections = {}, []
    for name, command in COMMANDS.items():
        parser = Parser(prog=f"pmaxf {name}", description=command.summary)
        pkgutil.resolve_name(f"pmaxf.cli.{command.declare}")(parser)
        sections += _sections(parser, first_seen)
    return PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK + "".join(sections)


def _sections(parser, first_seen):
    tasks = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    if tasks:
        return [section for task in tasks[0].choices.values() for section in _sections(task, first_seen)]
    name, formatter = " ".join(re.findall(r"\b[a-z]+\b", parser.prog)[1:]), parser._get_formatter()
    usage, rows, repeated = [f"pmaxf {name}"], [], {}
    for action in parser._actions:
        if action.dest in _EVERYWHERE or action.help == argparse.SUPPRESS:
            continue
        value = "" if action.nargs == 0 else formatter._format_args(action, action.dest.upper())
        meaning = formatter._expand_help(action) if action.help else ""
        cells = f"`{' '.join([', '.join(action.option_strings), value]).strip()}`", meaning
        row = "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
        if action.required or not action.option_strings:
            usage += [*action.option_strings[:1], value]
        if first_seen.setdefault(row, name) != name:
            label = next((flag for flag in action.option_strings if flag.startswith("--")), value)
            repeated.setdefault(first_seen[row], []).append(f"`{label}`")
        else:
            rows.append(row)
    rows += [f"| {', '.join(flags)} | as for `{earlier}` |" for earlier, flags in repeated.items()]
    table = ["", "| Argument | Meaning |", "|---|---|", *rows] if rows else []
    return ["\n".join(["", f"### {name}", "", f"`{' '.join(usage)}`: {parser.description}.", *table, ""])]


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
