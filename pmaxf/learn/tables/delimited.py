"""Read labelled points from CSV, TSV and space-separated tables."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from pmaxf.io.paths import PathLike
from pmaxf.io.text.cells import cell_numbers, read_frame, refuse_summary
from pmaxf.io.text.layout import FEWEST_NUMBERED, Layout
from pmaxf.learn.tables.roles import LABEL_NAMES, Roles
from pmaxf.learn.tables.table import Columns, PointTable, TableOptions, plain_labels
from pmaxf.parallel.team import Team

_MOST_CLASSES = 1000


def read_delimited(
    path: PathLike, head: list[str], options: TableOptions, expected: Columns | None, needs_labels: bool, team: Team
) -> PointTable:
    """Collective."""
    frame, roles, layout = read_cells(path, head, options, team)
    roles.assign(options, expected, needs_labels, numbered=_counts_rows(frame[0], team))
    with team.together():
        table = _table(frame, roles, layout)
        if (at := roles.find("label")) is None or (options.numeric_labels and not needs_labels):
            return table
        if options.numeric_labels:
            return replace(table, labels=_numbers(frame, at, layout))
        return replace(table, labels=_words(frame[at]))


def read_cells(
    path: PathLike, head: list[str], options: TableOptions, team: Team, headings: tuple[str, ...] = ()
) -> tuple[pd.DataFrame, Roles, Layout]:
    """This rank's cells, indexed by line, with no role assigned yet. Only a header holds `headings`. Collective."""
    # A cell that says "y" may mean yes, so it does not make its line a header.
    known = [*headings, *(set(LABEL_NAMES) - {"y"}), options.label, options.group, options.weight]
    words = {name.lower() for name in known if name}
    frame, layout = read_frame(path, head, team, header=options.header, decimal=options.decimal, headings=words)
    return frame, Roles(layout, lambda at: _class_sizes(frame[at], team)), layout


def _class_sizes(column: pd.Series, team: Team) -> list[int]:
    """How often each value occurs in a column of whole numbers, and empty for any other column. Collective."""
    own = pd.to_numeric(column, errors="coerce").astype(float).value_counts(sort=False).iloc[: _MOST_CLASSES + 1]
    sizes = sum(map(Counter, team.allgather(own.to_dict())), Counter[float]())
    return list(sizes.values()) if len(sizes) <= _MOST_CLASSES and all(value.is_integer() for value in sizes) else []


def _counts_rows(column: pd.Series, team: Team) -> bool:
    """Whether a column runs 1, 2, 3, … or 0, 1, 2, … through all the rows. Collective."""
    before, total = team.sum_before(len(column)), team.sum(len(column))
    offsets = column.to_numpy() - (before + np.arange(len(column))) if column.dtype.kind in "if" else [np.nan]
    return total >= FEWEST_NUMBERED and any(team.all(column.empty or np.all(offsets == first)) for first in (0, 1))


def _table(frame: pd.DataFrame, roles: Roles, layout: Layout) -> PointTable:
    refuse_summary(frame)
    X = np.empty((len(roles.features), len(frame)))
    for row, at in zip(X, roles.features, strict=True):
        row[:] = cell_numbers(frame[at], roles.title(at), layout.decimal, "skip the column with --ignore")
    group, weight, ids = map(roles.find, ("group", "weight", "id"))
    columns = Columns(
        (len(X),),
        names=tuple(roles.feature_names(roles.features)) if roles.names else None,
        roles=tuple(role or "ignored" for role in roles.of),
        label=roles.name_of("label"),
        group=roles.name_of("group"),
    )
    return PointTable(
        np.ascontiguousarray(X.T),
        columns,
        frame.index.to_numpy(),
        groups=None if group is None else _words(frame[group]),
        weight=None if weight is None else _numbers(frame, weight, layout),
        ids=None if ids is None else _ids(frame[ids]),
        notes=tuple(roles.notes),
    )


def _numbers(frame: pd.DataFrame, at: int, layout: Layout) -> np.ndarray:
    return cell_numbers(frame[at], layout.title(at), layout.decimal, "give numbers")


def _words(column: pd.Series) -> np.ndarray:
    return np.where(column.isna(), "", plain_labels(column))


def _ids(column: pd.Series) -> np.ndarray:
    """As written, for 007 is not 7."""
    return np.strings.strip(column.fillna("").to_numpy(str)) if column.dtype == object else _words(column)
