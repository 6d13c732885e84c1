"""A table in memory, the options for reading one, and what a model remembers of its columns."""

from __future__ import annotations

import dataclasses
import re
import unicodedata
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pmaxf.errors import InputError
from pmaxf.io.text.layout import MISSING
from pmaxf.learn.stored import Fields

_WHOLE = re.compile(r"([+-]?\d{1,18})(?:[.,]0*)?")


@dataclass(frozen=True)
class TableOptions:
    """How to read a table. A column is given by its name or by its number from 1; None is left to detection."""

    label: str | None = None
    group: str | None = None
    weight: str | None = None
    ignore: tuple[str, ...] = ()
    header: bool | None = None
    decimal: str | None = None
    features: int | None = None
    """The width of a LIBSVM file, whose last columns may all be zero."""
    numeric_labels: bool = False
    """The labels are a regression's targets: float64, from a column that is named and never guessed."""


@dataclass(frozen=True)
class Columns:
    """The features of a training table, by which later tables are matched to it."""

    stored = Fields("Columns", "shape names roles label group first_index")

    shape: tuple[int, ...]
    """Of one point: (features,), or (classifiers, classes)."""
    names: tuple[str, ...] | None = None
    roles: tuple[str, ...] | None = None
    """For each column of a text file: feature, label, group, weight, id or ignored."""
    label: str | None = None
    group: str | None = None
    """The names of those two columns."""
    first_index: int = 1
    """The number of the first feature in a LIBSVM file."""

    @property
    def width(self) -> int:
        return int(np.prod(self.shape))


@dataclass(frozen=True)
class PointTable:
    """This rank's rows of one file, or of several. Groups, ids and classes are text, as `plain_label` writes it."""

    X: Any
    """Points × features, an array or a `csr_array`."""
    columns: Columns
    lines: np.ndarray
    """Where each point is in its file, for messages."""
    labels: np.ndarray | None = None
    groups: np.ndarray | None = None
    weight: np.ndarray | None = None
    ids: np.ndarray | None = None
    unit: str = "line"
    notes: tuple[str, ...] = ()
    """What the reader decided by itself, for the log."""

    def __len__(self) -> int:
        return len(self.lines)

    def place(self, position: int) -> str:
        return f"{self.unit} {self.lines[position]}"

    def take(self, positions: np.ndarray) -> PointTable:
        parts = {name: getattr(self, name) for name in BY_ROW}
        return dataclasses.replace(self, **{name: part[positions] for name, part in parts.items() if part is not None})


BY_ROW = ("X", "lines", "labels", "groups", "weight", "ids")


def plain_label(value: Any) -> str:
    """One spelling for each label, so that +1, 1 and 1.0 are the same class, and TRUE is True."""
    text = unicodedata.normalize("NFC", str(value)).strip().replace("−", "-")
    if whole := _WHOLE.fullmatch(text):
        return str(int(whole[1]))
    if re.fullmatch(r"[+-]?\d\.\d+[eE][+-]\d+", text):  # as numpy.savetxt writes every number
        return plain_label(float(text)) if abs(float(text)) < 1e15 and "e" not in str(float(text)) else text
    return text.capitalize() if text.lower() in ("true", "false") else text


def plain_labels(values: Any) -> np.ndarray:
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    return np.array([plain_label(value) for value in distinct], str)[codes]


def refuse_missing(values: np.ndarray | None, what: str, table: PointTable, meant: Container[str] = ()) -> None:
    distinct = [] if values is None else pd.unique(values)
    if missing := [value for value in distinct if value.lower() in MISSING and value not in meant]:
        place = table.place(int(np.argmax(values == missing[0])))
        raise InputError(f"The {what} is missing at {place} ({str(missing[0])!r}); fill it in or remove the row.")


def match_names(found: list[str], wanted: tuple[str, ...]) -> list[int]:
    """The position in `found` of each training column. Case matters only where it tells columns apart."""
    exact = {name: at for at, name in enumerate(found)}
    folded = {name.casefold(): at for at, name in enumerate(found) if name not in wanted}
    positions = [exact.get(name, folded.get(name.casefold())) for name in wanted]
    if absent := [name for name, at in zip(wanted, positions, strict=True) if at is None]:
        extra = [name for at, name in enumerate(found) if at not in positions]
        others = f" and {len(absent) - 1} more" if len(absent) > 1 else ""
        instead = f" (there is {', '.join(map(repr, extra[:4]))})" if extra else ""
        raise InputError(f"The training column {absent[0]!r}{others} is missing{instead}; add it or restore its name.")
    return [at for at in positions if at is not None]
