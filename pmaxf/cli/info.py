"""The command `info`: a problem's sizes, ranges and memory, or what another file of pmaxf's holds."""

from __future__ import annotations

import dataclasses
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pmaxf.cli.command import Outcome, count
from pmaxf.cli.problem_options import add_problem, read_problem
from pmaxf.cli.progress import with_activity_line
from pmaxf.io.text.terminal import aligned

if TYPE_CHECKING:
    from pmaxf.parallel.team import Team

_COUNTS: tuple[str, ...] = ("rows", "equalities", "columns", "entries")
_ATTRIBUTES = ("format", "version", "pmaxf_version", "task", "status", "objective", "n_violated", "seconds", "ranks")


def declare_info(parser: ArgumentParser) -> None:
    add_problem(parser)
    parser.add_argument("--ranks", type=count, help="estimate the memory for this many ranks (default: as launched)")
    parser.set_defaults(run=info)


@with_activity_line
def info(arguments: Namespace, team: Team) -> Outcome:
    from pmaxf.io.problems import sizes_if_too_large
    from pmaxf.model.summary import summarize

    if attributes := team.on_root(lambda: _attributes(arguments.problem[0])):
        return Outcome(attributes, aligned(attributes.items()))
    ranks = arguments.ranks or team.size
    # A pass over a file that is larger than memory can take hours, so it is made only on request.
    if not arguments.stream and (sizes := sizes_if_too_large(arguments.problem, team)):
        return _problem_outcome(dataclasses.asdict(sizes), ranks, is_streamed=True)
    problem = read_problem(arguments, team)
    return _problem_outcome(summarize(problem), ranks, problem.is_streamed)


def _problem_outcome(summary: dict[str, Any], ranks: int, is_streamed: bool) -> Outcome:
    """`summary` has the fields of `Sizes` and, if the rows were read, also what `summarize` finds."""
    from pmaxf.io.sizes import Sizes
    from pmaxf.parallel.memory import format_bytes

    sizes = Sizes(**{part.name: summary[part.name] for part in dataclasses.fields(Sizes)})
    memory = sizes.memory_per_rank(ranks)
    lines = [(name, f"{summary[name]:,}") for name in _COUNTS if name in summary]
    lines.append(("storage", f"{sizes.storage} {sizes.dtype}, {format_bytes(sizes.matrix_bytes)}"))
    lines.append(("memory per rank", f"about {format_bytes(memory)} on {ranks:,} rank(s)"))
    if is_streamed:
        lines.append(("streamed", f"about {format_bytes(sizes.memory_per_rank(ranks, streamed=True))} a rank"))
    if "ranges" in summary:
        lines += [(f"|{name}|", f"{ends[0]:.1e} to {ends[1]:.1e}") for name, ends in summary["ranges"].items() if ends]
    else:
        lines.append(("ranges", "not read; --stream finds them in one pass"))
    fields = {"streamed": is_streamed, "matrix_bytes": sizes.matrix_bytes, "ranks": ranks, "memory_per_rank": memory}
    return Outcome(summary | fields, aligned(lines))


def _attributes(path: Path) -> dict[str, Any]:
    """What a result, a checkpoint, a model or an evaluation says of itself; nothing for any other file."""
    import h5py

    from pmaxf.io.hdf5.container import attribute, reading
    from pmaxf.io.hdf5.problem_file import PROBLEM

    if not h5py.is_hdf5(path):
        return {}
    with reading(path) as file:
        found = {name: attribute(file, name) for name in _ATTRIBUTES if name in file.attrs}
        models = [attribute(file[name], "type") for name in ("model/estimator", "model") if name in file]
    file_kind = str(found.get("format"))
    if not file_kind.startswith("pmaxf") or file_kind == PROBLEM.name:
        return {}
    return found | {"model": models[0]} if models else found
