"""Read tables in any format, check them, and put their rows in the order that the model expects."""

from __future__ import annotations

import dataclasses
import unicodedata
from collections.abc import Sequence
from typing import Any

import h5py
import numpy as np

from pmaxf.errors import InputError
from pmaxf.io.paths import PathLike, check_readable, naming
from pmaxf.io.text.cells import read_head
from pmaxf.learn.base import encode_labels
from pmaxf.learn.tables.delimited import read_delimited
from pmaxf.learn.tables.hdf5 import read_hdf5
from pmaxf.learn.tables.libsvm import is_libsvm, read_libsvm
from pmaxf.learn.tables.table import BY_ROW, Columns, PointTable, TableOptions, refuse_missing
from pmaxf.model.arrays import refuse
from pmaxf.parallel.team import Team
from pmaxf.rows.matrix import stack

_RARE = 8  # a label is rare beside one that is this many times as common


def read_table(
    path: PathLike,
    options: TableOptions = TableOptions(),  # noqa: B008  it is frozen
    expected: Columns | None = None,
    *,
    labelled: bool = True,
    classes: np.ndarray | None = None,
    comm: object = None,
) -> PointTable:
    """This rank's rows of a CSV, TSV, LIBSVM or HDF5 file, whose format is told from its contents. Collective.

    With `expected` the features are matched to those of training, and with `classes` any other label is refused.
    """
    team = Team.of(comm)
    with team.together():
        check_readable(path)
    with naming(path):
        head = team.on_root(lambda: None if h5py.is_hdf5(path) else read_head(path))
        if head is None:
            table = read_hdf5(path, options, expected, team)
        elif is_libsvm(head):
            table = read_libsvm(path, options, expected, labelled and classes is None, team)
        else:
            table = read_delimited(path, head, options, expected, labelled, team)
        if not team.any(len(table)):
            raise InputError("It holds no rows; check that it was saved whole.")
        if labelled:
            _check_labelled(table, classes, team)
    return table if expected is None else dataclasses.replace(table, columns=expected)


def read_tables(
    paths: Sequence[PathLike], options: TableOptions, expected: Columns | None, classes: np.ndarray | None, team: Team
) -> tuple[PointTable, np.ndarray]:
    """Labelled files as one table, with each of this rank's rows' number among all. The first sets the columns."""
    tables, numbers, before = [], [], 0
    for path in paths:
        tables.append(table := read_table(path, options, expected, classes=classes, comm=team))
        numbers.append(before + team.sum_before(len(table)) + np.arange(len(table)))
        expected, before = table.columns, before + team.sum(len(table))
    joined: dict[str, Any] = {}
    for name in BY_ROW if len(tables) > 1 else ():
        parts = [getattr(table, name) for table in tables]
        absent = [str(path) for path, part in zip(paths, parts, strict=True) if part is None]
        if absent and len(absent) < len(paths) and name != "ids":
            raise InputError(f"{absent[0]} has no {name}, but other files do; give them in every file or in none.")
        joined[name] = None if absent else stack(parts)
    return dataclasses.replace(tables[0], **joined), np.concatenate(numbers)


def _check_labelled(table: PointTable, classes: np.ndarray | None, team: Team) -> None:
    """Collective."""
    if table.labels is None:
        raise InputError("It has no labels; add them (in HDF5, as the dataset y).")
    if table.labels.dtype.kind == "f":
        with team.together():
            refuse(~np.isfinite(table.labels), table.place, "The target at {} is not a finite number; correct it.")
            _check_rows(table, None)
        return
    labels, codes = encode_labels(table.labels, team)
    counts = team.sum(np.bincount(codes, minlength=len(labels)))
    with team.together():
        meant = _signs_that_are_classes(labels, counts) if classes is None else classes
        refuse_missing(table.labels, "label", table, meant)
        _check_rows(table, classes)
        if classes is None:
            _refuse_misspelt_labels(table, labels, codes, counts)


def _signs_that_are_classes(labels: np.ndarray, counts: np.ndarray) -> list[str]:
    """A dash or a dot is a class, not a gap, beside a plus, or where it is common among letters such as H and E."""
    if "+" in labels:
        return ["-"]
    are_letters = all(len(label) == 1 and not label.isdigit() for label in labels)
    return [sign for sign in "-." if are_letters and _RARE * counts[labels == sign].sum() > counts.max()]


def _check_rows(table: PointTable, classes: np.ndarray | None) -> None:
    assert table.labels is not None
    refuse_missing(table.groups, "group", table)
    if table.weight is not None:
        wrong = ~((table.weight >= 0) & (table.weight < np.inf))
        refuse(wrong, table.place, "The weight is negative or not finite at {}; use 0 to leave a row out.")
    if classes is not None and (unknown := ~np.isin(table.labels, classes)).any():
        at = int(unknown.argmax())
        raise InputError(
            f"The label {str(table.labels[at])!r} at {table.place(at)} was not in training, which had "
            f"{', '.join(classes[:30])}; correct it or remove the row."
        )


def _refuse_misspelt_labels(table: PointTable, labels: np.ndarray, codes: np.ndarray, counts: np.ndarray) -> None:
    """A rare label that differs from a common word only in case, spaces or a full stop would become a class."""
    commonest = dict[str, int]()  # for each word, the label that spells it most often
    for at in np.argsort(-counts):
        word = " ".join(unicodedata.normalize("NFKC", labels[at]).split()).casefold().rstrip(".")
        other = commonest.setdefault(word, at)
        looks_same = at != other and labels[at].split() == labels[other].split()  # as with a no-break space
        is_slip = len(word) > 2 and _RARE * counts[at] < counts[other]  # in a short code, such as Aa, case may matter
        if (looks_same or is_slip) and at in codes:
            raise InputError(
                f"The label {str(labels[at])!r} at {table.place(int(np.argmax(codes == at)))} looks like "
                f"{str(labels[other])!r}; spell them alike, or give the class a name of its own."
            )
