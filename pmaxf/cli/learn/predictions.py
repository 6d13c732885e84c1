"""How `pmaxf predict` hands over a table: in a file, as JSON, or printed.

Each rank turns its own rows into text. The root writes that text a piece at a time, in the order of the input.
"""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from pmaxf.cli.command import Outcome, print_output, strict_json
from pmaxf.io.text.compression import writing_text
from pmaxf.io.text.spreadsheet import delimiter_of, lines

if TYPE_CHECKING:
    from pmaxf.parallel.team import Team

_PIECE_CELLS = 2**17  # cells that become Python objects, and travel to the root, at a time

Part = dict[str, Any]
"""This rank's predictions for one input file: an array for each column's name."""


def predictions_outcome(parts: list[Part], arguments: Namespace, team: Team) -> Outcome:
    """Write or print the parts one after another. A column that some part lacks is left out. Collective."""
    header = [name for name in parts[0] if all(name in part for part in parts)]
    count = team.sum(sum(len(part[header[0]]) for part in parts))
    if arguments.output is not None:
        with team.together(), ExitStack() as on_root:
            with team.together():
                if team.is_root:
                    stream = on_root.enter_context(writing_text(arguments.output))
            _write_table(lambda text: stream.write(text), header, parts, delimiter_of(arguments.output), team)
        return Outcome({"points": count}, f"{count:,} predictions written to {arguments.output}")
    if arguments.json:
        _print_json(count, header, parts, team)
    else:
        _write_table(print_output, header, parts, ",", team)
    return Outcome(is_printed=True)


def _write_table(write: Callable[[str], Any], header: list[str], parts: list[Part], delimiter: str, team: Team) -> None:
    def text_of(rows: Iterable[Iterable[Any]]) -> str:
        return "\n".join(lines(rows, delimiter)) + "\n"

    team.on_root(lambda: write(text_of([header])))
    for part in parts:
        _write_in_order(write, (text_of(zip(*columns, strict=True)) for columns in _pieces(part, header)), team)


def _print_json(count: int, header: list[str], parts: list[Part], team: Team) -> None:
    """One object, with the count as `points` and a list for each column."""
    team.on_root(lambda: print_output(f'{{"points": {count}'))
    for name in header:
        _print_json_list(name, parts, team)
    team.on_root(lambda: print_output("}\n"))


def _print_json_list(name: str, parts: list[Part], team: Team) -> None:
    before_items = f", {strict_json(name)}: ["

    def write(items: str) -> None:
        nonlocal before_items
        print_output(before_items + items)
        before_items = ", "

    for part in parts:
        _write_in_order(write, (strict_json(column)[1:-1] for (column,) in _pieces(part, [name])), team)
    team.on_root(lambda: print_output("]"))


def _pieces(part: Part, names: list[str]) -> Iterator[list[list[Any]]]:
    """The named columns as lists, some rows at a time."""
    height = 1 + _PIECE_CELLS // len(names)
    for first in range(0, len(part[names[0]]), height):
        yield [part[name][first : first + height].tolist() for name in names]


def _write_in_order(write: Callable[[str], Any], texts: Iterable[str], team: Team) -> None:
    """Call `write` on the root with every rank's texts, in the order of the ranks. Collective."""
    from pmaxf.io.hdf5.spread import arriving_at_root

    if team.size > 1:  # making the text takes most of the time, so all ranks do it at once and not in their turns
        with team.together():
            texts = list(texts)
    with arriving_at_root(team, texts) as arriving:
        for text in arriving:
            write(text)
