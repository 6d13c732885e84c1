"""The HDF5 result file. It can be written and read on different numbers of ranks."""

import bisect
import dataclasses
import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, get_type_hints

import h5py
import numpy as np

from pmaxf.errors import InputError
from pmaxf.io.hdf5.container import Format, attribute, label
from pmaxf.io.hdf5.datasets import length, numbers, read_part
from pmaxf.io.hdf5.spread import Part, write_spread
from pmaxf.io.paths import PathLike, Stamp, naming
from pmaxf.model.by_row import scattered
from pmaxf.model.problem import Problem, RowRule
from pmaxf.model.result import Result, Status, Step, StreamedResult
from pmaxf.model.settings import Settings
from pmaxf.parallel.team import Team

RESULT = Format("pmaxf-result", 1)

_VECTORS = ("x", "y", "z", "certificate")
_SCALARS = ("task", "objective", "n_violated", "lower_bound", "seconds", "ranks")
_HISTORY = np.dtype([(name, {str: "S32", int: "i8", float: "f8"}[kind]) for name, kind in get_type_hints(Step).items()])


def write_result(path: PathLike, result: Result) -> None:
    """Write a result, whole or not at all. Collective."""
    if not isinstance(result, Result):
        raise InputError(f"write_result takes a path and then a Result, not a {type(result).__name__}.")

    def write_rest(file: h5py.File) -> None:
        for name in _VECTORS:
            if name not in result.row_fields and getattr(result, name) is not None:
                file[name] = getattr(result, name)
        steps = [(step.phase.encode(), *dataclasses.astuple(step)[1:]) for step in result.history]
        file["history"] = np.array(steps, _HISTORY)
        file.attrs.update({name: value for name in _SCALARS if (value := getattr(result, name)) is not None})
        settings, timings = json.dumps(dataclasses.asdict(result.settings)), json.dumps(result.timings)
        file.attrs.update(status=result.status.value, tolerance=result.tolerance, settings=settings, timings=timings)
        if result.details:
            file.attrs["details"] = json.dumps(result.details)

    parts = {name: _part(result, name) for name in result.row_fields}
    write_spread(result.team, RESULT, path, parts, _pieces(result), write_rest)


def read_result(path: PathLike, problem: Problem | None = None) -> Result:
    """Read a whole result or, given its problem, the part for this rank's rows, as `verify` takes it. Collective.

    If the problem is streamed, so are the result's rows.
    """
    team = Team() if problem is None else problem.team
    with team.together(), RESULT.open(path) as file, naming(path):
        fields = _description(file)
        for name in _VECTORS:
            if name in file or name == "x":
                by_row = name == "y" or (name == "certificate" and fields["status"] != Status.UNBOUNDED)
                fields[name] = _vector(numbers(file, name), problem, by_row)
        kind = StreamedResult if problem is not None and problem.is_streamed else Result
        return kind(violated=_violated(numbers(file, "violated", "iu"), problem), team=team, **fields)


def _part(result: Result, name: str) -> Part:
    if name == "violated":
        return Part((result.local_violated,), np.dtype(np.int64))
    values: Any = result.by_row(name)
    return Part((values.problem.local_rows if isinstance(values, RowRule) else len(values),), np.dtype(np.float64))


def _pieces(result: Result) -> Iterator[tuple[str, np.ndarray]]:
    """This rank's vectors of rows. One pass serves all those that are rules."""
    held: dict[str, Any] = {name: result.by_row(name) for name in result.row_fields}
    rules = {name: rule for name, rule in held.items() if isinstance(rule, RowRule)}
    yield from ((name, values) for name, values in held.items() if name not in rules)
    if not rules:
        return
    for block in next(iter(rules.values())).problem.own_blocks():
        for name, rule in rules.items():
            values = block.part_of(rule)
            yield name, block.first_row + np.flatnonzero(values) if name == "violated" else values


def _description(file: h5py.File) -> dict[str, Any]:
    """The fields of `Result` that are not vectors."""
    try:
        fields = {name: attribute(file, name) for name in _SCALARS if name in file.attrs or name != "lower_bound"}
        if missing := [name for name, value in fields.items() if value is None]:
            raise ValueError(f"no attribute {missing[0]}")
        return fields | {
            "status": Status(attribute(file, "status")),
            "settings": Settings(**json.loads(attribute(file, "settings"))),
            "timings": json.loads(attribute(file, "timings")),
            "details": json.loads(attribute(file, "details") or "{}"),
            "history": _steps(file["history"][()]),
        }
    except (TypeError, ValueError) as error:
        raise InputError(f"It is not a complete result ({error}); solve the problem again.") from None


def _steps(table: np.ndarray) -> tuple[Step, ...]:
    """The columns are read by name, so that `Step` may gain fields and still open older files."""
    names = table.dtype.names or ()
    rows = (dict(zip(names, row, strict=True)) for row in table.tolist())
    return tuple(Step(**row | {"phase": row["phase"].decode()}) for row in rows)


def _vector(dataset: h5py.Dataset, problem: Problem | None, by_row: bool) -> Any:
    """A stored vector: whole or, if it goes `by_row` of a problem, this rank's part as an array or a rule."""
    stored = length(dataset)
    if problem is not None and stored != (count := problem.m if by_row else problem.n):
        raise InputError(
            f"Its {label(dataset)} has {stored:,} entries, but the problem has {count:,} "
            f"{'rows' if by_row else 'columns'}; give the problem that it answers."
        )
    if problem is None or not by_row:
        return read_part(dataset, slice(0, stored), np.float64)
    reopened = _reopener(dataset)

    def on(block: Problem) -> np.ndarray:
        with reopened() as dataset:
            return read_part(dataset, slice(block.first_row, block.first_row + block.m), np.float64)

    return problem.by_row(on)


def _violated(dataset: h5py.Dataset, problem: Problem | None) -> Any:
    """This rank's part of the sorted list of violated rows, or for streamed rows a rule that gives it as a mask."""
    start, stop = 0, length(dataset)
    if problem is not None:
        # Numbers outside the problem go to the first or last rank, for `verify` to find.
        if not problem.team.is_root:
            start = bisect.bisect_left(dataset, problem.first_row)
        if problem.team.rank < problem.team.size - 1:
            stop = max(start, bisect.bisect_left(dataset, problem.first_row + problem.local_rows))
    if problem is None or not problem.is_streamed:
        return read_part(dataset, slice(start, stop), np.int64)
    reopened = _reopener(dataset)
    starts = {problem.first_row: start}  # by a block's first row, where its numbers start in the list

    def on(block: Problem) -> np.ndarray:
        with reopened() as dataset:
            first = starts.get(block.first_row) or bisect.bisect_left(dataset, block.first_row)
            listed = read_part(dataset, slice(first, max(first, min(first + block.m, stop))), np.int64)
        listed = listed[(block.first_row <= listed) & (listed < block.first_row + block.m)]
        starts[block.first_row + block.m] = first + len(listed)
        return scattered(np.sort(listed), np.ones(len(listed), bool), block)

    return problem.by_row(on, stop - start)


def _reopener(dataset: h5py.Dataset) -> Callable[[], AbstractContextManager[h5py.Dataset]]:
    """A way to open this dataset again, for each block of a later pass, as long as its file is unchanged."""
    name, stamp = label(dataset), Stamp(dataset.file.filename)

    @contextmanager
    def reopened() -> Iterator[h5py.Dataset]:
        stamp.check()
        with RESULT.open(stamp.absolute_path) as file:
            yield numbers(file, name)

    return reopened
