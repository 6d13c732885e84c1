"""Read tables from HDF5: the datasets X and y, and optionally groups, weight and column_names."""

from __future__ import annotations

import difflib
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np

from pmaxf.errors import InputError
from pmaxf.io.hdf5.container import attribute, reading
from pmaxf.io.hdf5.datasets import is_column_major, length, native, numbers, read_names, read_part, texts
from pmaxf.io.hdf5.stored_matrix import Dense, open_matrix
from pmaxf.io.paths import PathLike
from pmaxf.io.text.cells import refuse_repeats
from pmaxf.learn.base import first_non_finite
from pmaxf.learn.tables.table import Columns, PointTable, TableOptions, match_names, plain_labels
from pmaxf.parallel.memory import require_memory
from pmaxf.parallel.team import Team, even_share

_NAMES = {
    "X": ("X", "x", "scores", "features"),
    "label": ("y", "Y", "labels", "label", "target"),
    "group": ("groups", "group"),
    "weight": ("weight", "weights", "sample_weight"),
    "names": ("column_names", "feature_names"),
}


@dataclass(frozen=True)
class _Scores:
    """Points × classifiers × classes, read as one line for each point."""

    dataset: h5py.Dataset
    transposed: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return self.dataset.shape[::-1] if self.transposed else self.dataset.shape

    def entries(self, rows: slice) -> int:
        return (rows.stop - rows.start) * self.shape[1] * self.shape[2]

    def read(self, rows: slice) -> np.ndarray:
        block = self.dataset[:, :, rows].T if self.transposed else self.dataset[rows]
        return np.ascontiguousarray(block, native(self.dataset)).reshape(len(block), self.shape[1] * self.shape[2])


def read_hdf5(path: PathLike, options: TableOptions, expected: Columns | None, team: Team) -> PointTable:
    """Collective."""
    with team.together(), reading(path) as file:
        matrix = _matrix(file, _datasets(file, options), expected)
        rows = even_share(matrix.shape[0], team.size, team.rank)
        needed = 12 * matrix.entries(rows) + 64 * (rows.stop - rows.start)
    require_memory(team, needed, "Reading it", "Use more nodes.")
    with team.together(), reading(path) as file:
        found = _datasets(file, options)
        matrix = _matrix(file, found, expected)
        X = matrix.read(rows)
        _check_lengths(found, matrix.shape[0], X.shape[1])
        names = None
        if "names" in found:
            names = [str(name) for name in read_names(texts(file, found["names"].name), slice(0, X.shape[1]))]
            refuse_repeats(names)
        columns = Columns(tuple(matrix.shape[1:]), None if names is None else tuple(names))
        table = PointTable(
            X if expected is None else _as_in_training(X, columns, expected),
            columns,
            np.arange(rows.start, rows.stop),
            labels=(_numbers if options.numeric_labels else _text)(found.get("label"), rows),
            groups=_text(found.get("group"), rows),
            weight=_numbers(found.get("weight"), rows),
            unit="row",
        )
        _refuse_gaps(table)
        return table


def _check_lengths(found: dict[str, Any], height: int, width: int) -> None:
    for role, dataset in found.items():
        axis, count = ("column", width) if role == "names" else ("row", height)
        if role != "X" and length(dataset) != count:
            raise InputError(f"{dataset.name[1:]} has shape {dataset.shape}; give one for each {axis} ({count:,}).")


def _as_in_training(X: Any, columns: Columns, expected: Columns) -> Any:
    if columns.names is not None and expected.names is not None:
        return X[:, match_names(list(columns.names), expected.names)]
    either_is_flat = min(len(columns.shape), len(expected.shape)) == 1
    if columns.shape != expected.shape and not (either_is_flat and columns.width == expected.width):
        raise InputError(f"Its points have shape {columns.shape}, but the model takes {expected.shape}.")
    return X


def _datasets(file: h5py.File, options: TableOptions) -> dict[str, Any]:
    """The dataset of each role that the file has."""
    if str(kind := attribute(file, "format")).startswith("pmaxf"):
        raise InputError(f"It is a {kind} file, not a table; check the file names and their order.")
    found: dict[str, Any] = {}
    for role, names in _NAMES.items():
        given = getattr(options, role, None)
        present = [name for name in ([given] if given else names) if name in file and name not in options.ignore]
        if len(present) > 1:
            raise InputError(f"It has both {' and '.join(present)}; skip one with --ignore.")
        if not present and (given or role == "X"):
            raise InputError(f"It has no dataset {given or 'X'}, only {', '.join(file) or 'attributes'}; add it.")
        if present and role != "X" and not isinstance(file[present[0]], h5py.Dataset):
            raise InputError(f"{present[0]} is a group; store it as a vector.")
        if present:
            found[role] = file[present[0]]
    # Weights or groups under a misspelt name would be left out in silence.
    for name in file.keys() - {dataset.name[1:] for dataset in found.values()} - set(options.ignore):
        for role in ("weight", "group"):
            if role not in found and difflib.get_close_matches(name.lower(), _NAMES[role], 1, 0.8):
                raise InputError(f"{name!r} would be ignored; pass it as --{role} or --ignore, or rename it.")
    return found


def _matrix(file: h5py.File, found: dict[str, Any], expected: Columns | None) -> Any:
    """X, ready to read by rows. MATLAB, Julia and R store its transpose, which the other datasets' lengths show."""
    node, name = found["X"], found["X"].name[1:]
    by_row = [found[role] for role in ("label", "group", "weight") if role in found]
    axes = node.ndim if isinstance(node, h5py.Dataset) else None
    if axes == 3:
        is_transposed = _are_scores_transposed(node, {length(vector) for vector in by_row}, expected)
        return _Scores(numbers(file, name), bool(attribute(node, "transposed", is_transposed)))
    if axes == 2 and expected is not None and not (by_row or node.attrs.keys() or is_column_major(node)):
        # Points to predict come with no labels, so only the model's width can show it.
        return Dense(numbers(file, name), node.shape[0] == expected.width != node.shape[1])
    return open_matrix(file, by_row, [found["names"]] if "names" in found else [], name)


def _are_scores_transposed(node: h5py.Dataset, lengths: set[int], expected: Columns | None) -> bool:
    """Whether the points are on the last of three axes. `lengths` are those of the labels, groups and weights."""
    first, middle, last = node.shape
    if lengths:
        return lengths == {last} and (last != first or is_column_major(node))
    fits_only_so = expected is not None and expected.shape == (middle, first) != (middle, last)
    return fits_only_so or is_column_major(node)


def _numbers(dataset: h5py.Dataset | None, rows: slice) -> np.ndarray | None:
    return None if dataset is None else read_part(numbers(dataset.file, dataset.name), rows, np.float64)


def _text(dataset: h5py.Dataset | None, rows: slice) -> np.ndarray | None:
    if dataset is None:
        return None
    checked = (numbers if dataset.dtype.kind in "biuf" else texts)(dataset.file, dataset.name)
    return plain_labels(read_names(checked, rows))


def _refuse_gaps(table: PointTable) -> None:
    if (place := first_non_finite(table.X)) is not None:
        row, column, value = place
        raise InputError(f"X is {value} at {table.place(row)}, column {column}; fill it in or remove the row.")
