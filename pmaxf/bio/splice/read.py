"""Read candidate sites from tables and from FASTA files whose headers hold `key=value` fields."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import h5py
import numpy as np
import pandas as pd

from pmaxf.bio.fasta import DNA, read_fasta
from pmaxf.bio.splice.windows import PAIRS
from pmaxf.bio.text_files import text_files
from pmaxf.errors import InputError
from pmaxf.io.paths import PathLike, naming
from pmaxf.io.text.cells import read_head
from pmaxf.learn.base import check_choice
from pmaxf.learn.tables.delimited import read_cells
from pmaxf.learn.tables.read import read_table
from pmaxf.learn.tables.roles import LABEL_NAMES, Roles
from pmaxf.learn.tables.table import Columns, TableOptions, plain_labels
from pmaxf.parallel.team import Team

_LABELS = {"1": 1, "True": 1, "-1": -1, "−1": -1, "0": -1, "False": -1}
_FIELD = re.compile(r"([\w.-]+)\s*=\s*([^\s,;|\]]+)")
_RUN_OF_BASES = re.compile("[ACGTUN]{10}", re.IGNORECASE)  # longer than any in a heading
_SAMPLED = 100  # lines or cells, from which a file's or a column's kind is told
# What the heading of the flank after the site may say. Two flanks are otherwise taken in their order.
_DOWNSTREAM = {"acceptor": "after|exon|down|right", "donor": "after|intron|down|right"}
_HEADINGS = ("sequence", "seq", "window", "dna", "before", "after", "intron", "exon")


@dataclass(frozen=True)
class Windows:
    """Candidate sites, one to a row or record."""

    X: Any
    """An array of DNA strings, or a data frame of numbers."""
    y: np.ndarray | None
    """1 for a true site and -1 for a decoy."""
    names: np.ndarray
    groups: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.names)

    def take(self, rows: np.ndarray) -> Windows:
        """The windows at these positions."""
        parts = {name: part.take(rows, axis=0) for name, part in vars(self).items() if part is not None}
        return replace(self, **parts)


def read_windows(
    *paths: PathLike,
    labelled: bool = True,
    where: Mapping[str, object] | None = None,
    options: TableOptions = TableOptions(),  # noqa: B008  it is frozen
    columns: Columns | None = None,
    kind: str = "acceptor",
) -> Windows:
    """The windows of FASTA files, or of tables that hold a window, its two flanks, or numbers in each row.

    `where` keeps the FASTA records whose fields have a value, or one of a list. `options.label` and `options.group`
    name a column or a field. `columns` are those of the table of numbers that a model was trained on. Two flanks get
    the AG or GT of their `kind` between them.
    """
    check_choice("kind", kind, tuple(PAIRS))
    if options.weight is not None:
        raise InputError("Splice sites take no weights; skip that column with --ignore.")
    parts: list[Windows] = []
    for path in paths:
        if is_fasta(path):
            parts.append(_from_fasta(path, labelled, where or {}, options))
        elif where:
            raise InputError(f"--where selects by the headers of FASTA records, and {path} is not FASTA.")
        else:
            parts.append(_from_table(path, labelled, options, columns, kind))
        if _contents(parts[-1]) != _contents(parts[0]):
            raise InputError(
                f"{path} holds {_contents(parts[-1])} but {paths[0]} holds {_contents(parts[0])}; give files alike."
            )
        if columns is None and isinstance(parts[0].X, pd.DataFrame):
            columns = columns_of(parts[0].X)
    return Windows(**{name: _joined([getattr(part, name) for part in parts]) for name in vars(parts[0])})


def columns_of(X: Any) -> Columns:
    """What later tables of numbers are matched to: the names of a data frame's columns, or else their count."""
    names = tuple(getattr(X, "columns", [None]))
    return Columns(np.shape(X)[1:], names if all(isinstance(name, str) for name in names) else None)


def is_fasta(path: PathLike) -> bool:
    if h5py.is_hdf5(path):
        return False
    return any(line.startswith(">") for file in islice(text_files(path), 1) for line in islice(file.lines, _SAMPLED))


def named_records(path: PathLike, where: Mapping[str, object]) -> Iterable[tuple[str, dict[str, str], str]]:
    """The name, the header's fields and the sequence of each FASTA record that has the fields of `where`."""
    wanted = {key.lower(): np.ravel(np.array(values)).astype(str).tolist() for key, values in where.items()}
    found = False
    for record in read_fasta(path, DNA):
        fields = {key.lower(): value for key, value in _FIELD.findall(record.title)}
        if all(fields.get(key) in values for key, values in wanted.items()):
            found = True
            name = record.title if _FIELD.match(record.name) else record.name
            yield name, fields, record.sequence
    if not found:
        shown = " and ".join(f"{key}={' or '.join(values)}" for key, values in wanted.items())
        raise InputError(f"No header in {path} has {shown}; the last one is {record.title!r}. Correct --where.")


def _from_fasta(path: PathLike, labelled: bool, where: Mapping[str, object], options: TableOptions) -> Windows:
    names, headers, windows = zip(*named_records(path, where), strict=True)

    def values(key: str, example: str) -> list[str]:
        for name, fields in zip(names, headers, strict=True):
            if key.lower() not in fields:
                raise InputError(f"The header of {name!r} has no {key}; add a field such as {key}={example}.")
        return [fields[key.lower()] for fields in headers]

    with naming(path):
        places = [f"record {name!r}" for name in names]
        y = _labels(values(options.label or "label", "-1"), places) if labelled else None
        groups = None if options.group is None else np.array(values(options.group, "1"))
        return Windows(_of_one_length(windows, places), y, np.array(names, object), groups)


def _from_table(path: PathLike, labelled: bool, options: TableOptions, columns: Columns | None, kind: str) -> Windows:
    if not h5py.is_hdf5(path):
        with naming(path):
            head = read_head(path)
            cells, roles, layout = read_cells(path, head, options, Team(), _HEADINGS)
            roles.assign(options, None, needs_labels=False)
            if dna := [at for at in roles.features if roles.kinds[at] == "text" and _is_dna(cells[at])]:
                _refuse_dna_above(head[: layout.first_line])
                return _from_cells(cells.astype(object).fillna(""), roles, dna, labelled, kind)
    table = read_table(path, options, columns, labelled=labelled)
    X = pd.DataFrame(table.X if isinstance(table.X, np.ndarray) else table.X.toarray(), columns=table.columns.names)
    places = [table.place(at) for at in range(len(table))]
    with naming(path):
        y = _labels(table.labels, places) if labelled else None
    return Windows(X, y, np.array(places if table.ids is None else table.ids, object), table.groups)


def _from_cells(cells: pd.DataFrame, roles: Roles, dna: list[int], labelled: bool, kind: str) -> Windows:
    if len(dna) > 2:
        raise InputError(f"{len(dna)} columns hold DNA; keep a window or its two flanks, and --ignore the others.")
    places = [f"line {line}" for line in cells.index]
    is_downstream = [bool(re.search(_DOWNSTREAM[kind], roles.title(at), re.IGNORECASE)) for at in dna]
    if is_downstream == [True, False]:
        dna.reverse()
    parts = [_of_one_length(cells[at], places) for at in dna]
    others = [at for at in roles.features if at not in dna]
    label = _label_column(cells, roles, others) if labelled else None
    name = roles.find("id")
    if name is None:
        name = next((at for at in others if at != label and roles.kinds[at] == "text" and cells[at].is_unique), None)
    return Windows(
        parts[0] if len(parts) == 1 else parts[0] + PAIRS[kind] + parts[1],
        None if label is None else _labels(cells[label], places),
        np.array(places if name is None else plain_labels(cells[name]), object),
        None if (group := roles.find("group")) is None else plain_labels(cells[group]),
    )


def _refuse_dna_above(lines: list[str]) -> None:
    """A first row with a faulty label passes for a header or a title."""
    for number, line in enumerate(lines, 1):
        if _RUN_OF_BASES.search(line):
            raise InputError(f"Line {number} holds DNA but is not like the rows below; correct its label or remove it.")


def _label_column(cells: pd.DataFrame, roles: Roles, others: list[int]) -> int:
    """The one that the user named, or that is headed as labels are, or that holds only labels, or the only other."""
    if (given := roles.find("label")) is not None:
        return given
    named = [at for at in others if roles.names and roles.names[at].lower() in LABEL_NAMES]
    likely = named or [at for at in others if np.isin(plain_labels(cells[at]), list(_LABELS)).all()] or others
    if len(likely) == 1:
        return likely[0]
    if not likely:
        raise InputError("It has no labels; add a column with 1 for a true site and -1 for a decoy.")
    raise InputError(f"The labels could be in {' or '.join(map(roles.title, likely[:4]))}; say which with --label.")


def _is_dna(column: pd.Series) -> bool:
    """Whether nine letters in ten are bases. Cells of one or two letters are more likely classes."""
    letters = "".join("".join(column.dropna()[:_SAMPLED]).upper().split())
    n_bases = sum(map(letters.count, "ACGTUN"))
    return n_bases > 0.9 * len(letters) and n_bases > 2 * min(len(column), _SAMPLED)


def _of_one_length(sequences: Iterable[str], places: Sequence[str]) -> np.ndarray:
    cleaned = [DNA.clean(one, place[0].upper() + place[1:]) for one, place in zip(sequences, places, strict=True)]
    usual = Counter(map(len, cleaned)).most_common(1)[0][0]
    for one, place in zip(cleaned, places, strict=True):
        if len(one) != usual:
            raise InputError(f"There are {len(one):,} bases at {place} and {usual:,} in most windows; cut them alike.")
    return np.array(cleaned, object)


def _labels(values: Any, places: Sequence[str]) -> np.ndarray:
    texts = plain_labels(np.asarray(values, object))
    y = np.array([_LABELS.get(text, 0) for text in texts.tolist()])
    if not y.all():
        at = int(np.argmax(y == 0))
        raise InputError(f"The label at {places[at]} is {str(texts[at])!r}; give 1 for a true site, or else -1 or 0.")
    if "0" in texts and "-1" in texts:
        raise InputError(f"The label is 0 at {places[(texts == '0').argmax()]} and -1 elsewhere; use one for decoys.")
    return y


def _contents(windows: Windows) -> str:
    X = windows.X
    return f"{X.shape[1]} columns of numbers" if X.ndim == 2 else f"windows of {len(X[0]):,} bases"


def _joined(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], pd.DataFrame):
        return pd.concat(parts, ignore_index=True)
    return None if parts[0] is None else np.concatenate(parts)
