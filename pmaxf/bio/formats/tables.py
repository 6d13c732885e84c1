"""Tables with a header, and a line for each residue or for each protein."""

import csv
import re
from collections.abc import Iterator

import numpy as np

from pmaxf.bio.formats.part import UNNAMED, FilePart
from pmaxf.bio.protein import PREDICTED_STATES
from pmaxf.bio.text import Text
from pmaxf.errors import InputError
from pmaxf.io.text.delimiters import DELIMITERS, split_lines

_ROLES = {
    "name": ("protein", "name", "id", "entry", "accession"),
    "position": ("position", "pos", "#"),
    "residue": ("residue", "aa"),
    "sequence": ("sequence", "seq", "input"),
    "labels": ("label", "labels", "struct", "dssp3", "dssp", "dssp8"),
}
_MASKS = ("resolved", "mask", "cb513_mask")
_PROBABILITY = re.compile(r"(.*)[_. ]([HECNM])")
# NetSurfP 2 and 3 write a line for each residue. Their other columns are predictions too, never labels or masks.
_NETSURFP = {"seq": "residue", "n": "position"} | {f"p[q3_{state.lower()}]": f"{UNNAMED}_{state}" for state in "HEC"}


def is_netsurfp(head: list[str]) -> bool:
    return any("p[q3_h]" in line.lower() for line in head)


def find_header(head: list[str]) -> tuple[int, str] | None:
    """The header's line, and the delimiter with which it names a column of residues and one other."""
    for at, line in enumerate(head):
        for delimiter in DELIMITERS:
            cells = {cell.strip(' "').lower() for cell in line.split(delimiter)}
            roles = [role for role, names in _ROLES.items() if not cells.isdisjoint(names)]
            if {"residue", "sequence"} & set(roles) and len(roles) > 1 and (delimiter != " " or "residue" in roles):
                return at, delimiter
    return None


def read_table(text: Text, header: int, delimiter: str) -> Iterator[FilePart]:
    table = _Table(text, header, delimiter)
    if "residue" not in table.roles:
        for number, row in enumerate(table.rows, 1):
            yield table.whole_protein(number, row)
        return
    groups: dict[str, list[list[str]]] = {}
    for row in table.rows:
        groups.setdefault(row[table.roles["name"]] if "name" in table.roles else "", []).append(row)
    for name, rows in groups.items():
        if name and len(rows) == 1 < len(groups):  # else a mistyped name would take a residue from its protein
            raise InputError(f"Only one row of {text.source} names {name!r}; correct that name or remove the row.")
        yield table.by_residue(name, rows)


class _Table:
    def __init__(self, text: Text, header: int, delimiter: str) -> None:
        self.text, self.source = text, text.source
        try:
            lines = [line.strip(" ") for line in text.raw_lines if line.strip()]  # an outer tab bounds an empty cell
            rows = split_lines(lines[header:], delimiter)
            self.headings, *self.rows = [[" ".join(cell.split()) for cell in cells] for _, cells in rows]
        except csv.Error as error:
            raise InputError(f"{self.source} cannot be read as a table: {error}. Save it again.") from None
        while not self.headings[-1]:
            self.headings.pop()
        if is_netsurfp(self.headings):
            self._adopt_netsurfp()
        self._check_widths()
        lower = [heading.lower() for heading in self.headings]
        if twice := [heading for heading in lower if heading and lower.count(heading) > 1]:
            raise InputError(f"{self.source} has two columns named {twice[0]!r}; rename or remove one.")
        found = {role: [lower.index(name) for name in names if name in lower] for role, names in _ROLES.items()}
        self.roles = {role: columns[0] for role, columns in found.items() if columns}
        if not {"residue", "sequence"} & self.roles.keys():
            raise InputError(f"The header of {self.source} has no column of residues; check its quotation marks.")
        # NetSurfP's tables, whose sequences are headed `input`, mark resolved residues with disorder = 1.
        self.masks = [lower.index(name) for name in _MASKS + ("disorder",) * ("input" in lower) if name in lower]
        self.predictors = self._predictors()

    def whole_protein(self, number: int, row: list[str]) -> FilePart:
        name = row[self.roles["name"]] if "name" in self.roles else ""
        part = FilePart(name or self.text.numbered(number), self.source, row[self.roles["sequence"]])
        if "labels" in self.roles:
            part.labels = "".join(row[self.roles["labels"]].split())
        masks = [row[at].split() if " " in row[at] else list(row[at]) for at in self.masks]
        part.resolved = self._resolved(part.title, masks)
        return part

    def by_residue(self, name: str, rows: list[list[str]]) -> FilePart:
        if not name and "name" in self.roles:
            raise InputError(f"A row of {self.source} names no protein; fill in the name on every row.")
        title = name or self.text.stem.removesuffix(".8class")
        if "position" in self.roles:
            positions = self._numbers(title, [row[self.roles["position"]] for row in rows])
            if len(np.unique(positions)) < len(rows):
                raise InputError(f"{title!r} in {self.source} has a position twice; give each protein its own name.")
            rows, positions = [rows[at] for at in positions.argsort()], np.sort(positions)
            if len(gaps := np.flatnonzero(np.diff(positions) != 1)):
                raise InputError(
                    f"{title!r} in {self.source} has no row after position {positions[gaps[0]]:g}; "
                    "add one for every residue, with the label X where it is unknown."
                )
        columns = list(zip(*rows, strict=False))
        part = FilePart(title, self.source, self._letters(title, columns[self.roles["residue"]]), is_titled=bool(name))
        if "labels" in self.roles:
            part.labels = self._letters(title, columns[self.roles["labels"]])
        part.resolved = self._resolved(title, [list(columns[at]) for at in self.masks])
        for predictor, own in self.predictors.items():
            part.predictions[predictor] = np.column_stack([self._numbers(title, list(columns[at])) for at in own])
        return part

    def _adopt_netsurfp(self) -> None:
        """Version 3 starts each line with the whole FASTA header, its > and any commas included."""
        self.headings = [_NETSURFP.get(heading.lower(), heading) for heading in self.headings]
        for row in self.rows:
            if row[0].startswith(">"):
                stop = max(1, len(row) - len(self.headings) + 1) if row[-1] else 1
                row[:stop] = [", ".join(row[:stop])[1:].strip()]

    def _check_widths(self) -> None:
        if not self.rows:
            raise InputError(f"{self.source} has a header but no rows; check that it was saved whole.")
        width = len(self.headings)
        for number, row in enumerate(self.rows, 1):
            if len(row) < width or any(row[width:]):
                raise InputError(
                    f"Row {number} under the header of {self.source} has {len(row)} fields, not {width}; "
                    "fill in every cell, and give every column a heading."
                )

    def _predictors(self) -> dict[str, list[int]]:
        found: dict[str, dict[str, int]] = {}
        for at, heading in enumerate(self.headings):
            if match := _PROBABILITY.fullmatch(heading):
                found.setdefault(match[1], {})[match[2]] = at
        predictors = {}
        for name, columns in found.items():
            if complete := [states for states in PREDICTED_STATES.values() if columns.keys() >= set(states)]:
                predictors[name] = [columns[state] for state in complete[0]]
            elif columns.keys() & set("HEC"):
                absent = next(state for state in "HEC" if state not in columns)
                raise InputError(f"{self.source} has no column {name}_{absent}; a predictor needs H, E and C.")
        return predictors

    def _letters(self, title: str, cells: tuple[str, ...]) -> str:
        if odd := [cell for cell in cells if len(cell) != 1]:
            raise InputError(f"{title!r} in {self.source} has {odd[0]!r} for a residue or a label; use one letter.")
        return "".join(cells)

    def _numbers(self, title: str, cells: list[str]) -> np.ndarray:
        numbers: list[float] = []
        try:
            numbers.extend(float(cell.replace(",", ".")) for cell in cells)
        except ValueError:
            place = f"at residue {len(numbers) + 1}, where it has {cells[len(numbers)]!r}"
            raise InputError(f"{title!r} in {self.source} lacks a number {place}; correct it.") from None
        return np.array(numbers)

    def _resolved(self, title: str, masks: list[list[str]]) -> np.ndarray | None:
        if not masks:
            return None
        values = [self._numbers(title, mask) for mask in masks]
        if len(set(map(len, values))) > 1 or not np.isin(values, (0, 1)).all():
            raise InputError(f"The masks of {title!r} in {self.source} must have a 1 or a 0 for each residue.")
        return np.all(values, axis=0)
