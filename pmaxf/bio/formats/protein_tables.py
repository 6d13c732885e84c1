"""Tables with a header, and a line for each residue or for each protein."""

import csv
import re
from collections.abc import Iterator

import numpy as np

from pmaxf.bio.formats.part import UNNAMED, FilePart
from pmaxf.bio.protein import PREDICTED_STATES
from pmaxf.bio.text_files import TextFile
from pmaxf.errors import InputError
from pmaxf.io.text.delimiters import DELIMITERS, SPACES, split_lines

# The headings of each role, the preferred one first.
_HEADINGS = {
    "name": ("protein", "name", "id", "entry", "accession"),
    "position": ("position", "pos", "#"),
    "residue": ("residue", "aa"),
    "sequence": ("sequence", "seq", "input"),
    "labels": ("label", "labels", "struct", "dssp3", "dssp", "dssp8"),
}
_MASKS = ("resolved", "mask", "cb513_mask")
_PROBABILITY = re.compile(r"(?P<predictor>.*)[_. ](?P<state>[HECNM])")
# NetSurfP 2 and 3 write a line for each residue. Their other columns are predictions too, never labels or masks.
_NETSURFP = {"seq": "residue", "n": "position"} | {f"p[q3_{state.lower()}]": f"{UNNAMED}_{state}" for state in "HEC"}


def is_netsurfp(head: list[str]) -> bool:
    return any("p[q3_h]" in line.lower() for line in head)


def find_header(head: list[str]) -> tuple[int, str] | None:
    """The header's line, and the delimiter with which it names a column of residues and one other.

    The cells below it are mostly letters, so `io.text`'s test for words above numbers would not find it.
    """
    for at, line in enumerate(head):
        for delimiter in DELIMITERS:
            cells = {cell.strip(' "').lower() for cell in line.split(delimiter)}
            roles = {role for role, headings in _HEADINGS.items() if not cells.isdisjoint(headings)}
            # A title, split at its spaces, may well have the words "protein" and "sequence".
            has_residues = "residue" in roles or ("sequence" in roles and delimiter != SPACES)
            if has_residues and len(roles) > 1:
                return at, delimiter
    return None


def read_protein_table(file: TextFile, header: int, delimiter: str) -> Iterator[FilePart]:
    table = _ProteinTable(file, header, delimiter)
    if "residue" not in table.column_of:
        for number, row in enumerate(table.rows, 1):
            yield table.whole_protein(number, row)
        return
    groups: dict[str, list[list[str]]] = {}
    for row in table.rows:
        groups.setdefault(row[table.column_of["name"]] if "name" in table.column_of else "", []).append(row)
    for name, rows in groups.items():
        if name and len(rows) == 1 < len(groups):  # else a mistyped name would take a residue from its protein
            raise InputError(f"Only one row of {file.source} names {name!r}; correct that name or remove the row.")
        yield table.by_residue(name, rows)


def _cells(file: TextFile, header: int, delimiter: str) -> tuple[list[str], list[list[str]]]:
    """The headings, and rows that are as wide."""
    lines = [line.strip(" ") for line in file.raw_lines if line.strip()]  # an outer tab bounds an empty cell
    try:
        records = split_lines(lines[header:], delimiter)
    except csv.Error as error:
        raise InputError(f"{file.source} cannot be read as a table: {error}. Save it again.") from None
    headings, *rows = [[" ".join(cell.split()) for cell in record.cells] for record in records]
    while not headings[-1]:
        headings.pop()
    if is_netsurfp(headings):
        headings = [_NETSURFP.get(heading.lower(), heading) for heading in headings]
        rows = [_with_netsurfp_name_joined(row, len(headings)) for row in rows]
    if not rows:
        raise InputError(f"{file.source} has a header but no rows; check that it was saved whole.")
    for number, row in enumerate(rows, 1):
        if len(row) < len(headings) or any(row[len(headings) :]):
            raise InputError(
                f"Row {number} under the header of {file.source} has {len(row)} fields, not {len(headings)}; "
                "fill in every cell, and give every column a heading."
            )
    return headings, rows


def _with_netsurfp_name_joined(row: list[str], width: int) -> list[str]:
    """NetSurfP 3 starts each line with the whole FASTA header, its > and any commas included."""
    if not row[0].startswith(">"):
        return row
    n_cells = max(1, len(row) - width + 1) if row[-1] else 1
    return [", ".join(row[:n_cells]).removeprefix(">").strip(), *row[n_cells:]]


class _ProteinTable:
    """A table's rows, with the column of each role, those of the masks, and those of each predictor."""

    def __init__(self, file: TextFile, header: int, delimiter: str) -> None:
        self.file = file
        self.source = file.source
        self.headings, self.rows = _cells(file, header, delimiter)
        lower = [heading.lower() for heading in self.headings]
        if twice := [heading for heading in lower if heading and lower.count(heading) > 1]:
            raise InputError(f"{self.source} has two columns named {twice[0]!r}; rename or remove one.")
        self.column_of = {}
        for role, headings in _HEADINGS.items():
            if present := [heading for heading in headings if heading in lower]:
                self.column_of[role] = lower.index(present[0])
        if "residue" not in self.column_of and "sequence" not in self.column_of:
            raise InputError(f"The header of {self.source} has no column of residues; check its quotation marks.")
        # NetSurfP's tables, whose sequences are headed `input`, mark resolved residues with disorder = 1.
        masks = (*_MASKS, "disorder") if "input" in lower else _MASKS
        self.masks = [lower.index(heading) for heading in masks if heading in lower]
        self.predictors = self._predictors()

    def whole_protein(self, number: int, row: list[str]) -> FilePart:
        name = row[self.column_of["name"]] if "name" in self.column_of else ""
        part = FilePart(name or self.file.numbered(number), self.source, row[self.column_of["sequence"]])
        if "labels" in self.column_of:
            part.labels = "".join(row[self.column_of["labels"]].split())
        masks = [row[at].split() if " " in row[at] else list(row[at]) for at in self.masks]
        part.resolved = self._resolved(part.title, masks)
        return part

    def by_residue(self, name: str, rows: list[list[str]]) -> FilePart:
        if not name and "name" in self.column_of:
            raise InputError(f"A row of {self.source} names no protein; fill in the name on every row.")
        title = name or self.file.stem.removesuffix(".8class")  # DNSS2 has T0859.8class.ssa beside T0859.ssa
        if "position" in self.column_of:
            rows = self._in_order(title, rows)
        columns = list(zip(*rows, strict=False))
        sequence = self._letters(title, columns[self.column_of["residue"]])
        part = FilePart(title, self.source, sequence, is_titled=bool(name))
        if "labels" in self.column_of:
            part.labels = self._letters(title, columns[self.column_of["labels"]])
        part.resolved = self._resolved(title, [list(columns[at]) for at in self.masks])
        for predictor, own in self.predictors.items():
            part.predictions[predictor] = np.column_stack([self._numbers(title, list(columns[at])) for at in own])
        return part

    def _in_order(self, title: str, rows: list[list[str]]) -> list[list[str]]:
        """One protein's rows by their positions, which must have no repeat and no gap."""
        positions = self._numbers(title, [row[self.column_of["position"]] for row in rows])
        order = positions.argsort()
        steps = np.diff(positions[order])
        if (steps == 0).any():
            raise InputError(f"{title!r} in {self.source} has a position twice; give each protein its own name.")
        if (steps != 1).any():
            raise InputError(
                f"{title!r} in {self.source} has no row after position {positions[order][(steps != 1).argmax()]:g}; "
                "add one for every residue, with the label X where it is unknown."
            )
        return [rows[at] for at in order]

    def _predictors(self) -> dict[str, list[int]]:
        """For each predictor, the columns of its states' probabilities."""
        found: dict[str, dict[str, int]] = {}
        for at, heading in enumerate(self.headings):
            if match := _PROBABILITY.fullmatch(heading):
                found.setdefault(match["predictor"], {})[match["state"]] = at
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
        for residue, cell in enumerate(cells, 1):
            try:
                numbers.append(float(cell.replace(",", ".")))
            except ValueError:
                place = f"at residue {residue}, where it has {cell!r}"
                raise InputError(f"{title!r} in {self.source} lacks a number {place}; correct it.") from None
        return np.array(numbers)

    def _resolved(self, title: str, masks: list[list[str]]) -> np.ndarray | None:
        if not masks:
            return None
        values = [self._numbers(title, mask) for mask in masks]
        if len(set(map(len, values))) > 1 or not np.isin(values, (0, 1)).all():
            raise InputError(f"The masks of {title!r} in {self.source} must have a 1 or a 0 for each residue.")
        return np.all(values, axis=0)
