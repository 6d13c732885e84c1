"""Read the BOUNDS of an MPS file. A line has a kind, perhaps a set's name, a column and, for some kinds, a value."""

import math
from typing import NamedTuple

import numpy as np

from pmaxf.io.lp_mps.mps.sections import Line, Sections
from pmaxf.io.lp_mps.mps.sets import is_in_first_set
from pmaxf.io.lp_mps.parsed import ParsedFile, quoted, refuse_at

# For the kinds that take a value: whether it is the lower bound, and whether it is the upper one.
_SIDES_OF_VALUE = {
    b"LO": (True, False),
    b"LI": (True, False),
    b"UP": (False, True),
    b"UI": (False, True),
    b"FX": (True, True),
    b"SC": (False, True),
}
# For the others: the lower and the upper bound that they set, if they do.
_FIXED_BOUNDS = {b"FR": (-np.inf, np.inf), b"MI": (-np.inf, None), b"PL": (None, np.inf), b"BV": (0.0, 1.0)}
_INTEGER_KINDS = (b"LI", b"UI", b"BV")
_UPPER_KINDS = (b"UP", b"UI", b"PL")


class _Bound(NamedTuple):
    place: int
    kind: bytes
    set_number: int
    column: int
    value: float


def read_bounds(sections: Sections, parsed: ParsedFile, columns: dict[bytes, int], allows_new_columns: bool) -> None:
    """Add the bounds, and the integers that they declare, to `parsed`."""
    bounds = []
    set_numbers: dict[str, int] = {}
    for line in sections.lines("BOUNDS"):
        kind, set_name, name = _fields(sections.text, line)
        if allows_new_columns and name not in columns:
            columns[name] = len(columns)
            parsed.column_names.append(name.decode())
        set_number = set_numbers.setdefault(set_name.decode(), len(set_numbers))
        column = column_number(sections.text, line.place, columns, name)
        bounds.append(_Bound(line.place, kind, set_number, column, line.value))

    sets = np.array([bound.set_number for bound in bounds], int)
    sides = np.array([2 * bound.column + (bound.kind in _UPPER_KINDS) for bound in bounds], int)
    for at in np.flatnonzero(is_in_first_set("BOUNDS", list(set_numbers), sets, sides)).tolist():
        _apply(sections.text, bounds[at], parsed)


def column_number(text: bytes, place: int, columns: dict[bytes, int], name: bytes) -> int:
    if name not in columns:
        refuse_at(text, place, f"names the column {quoted(name)}, which COLUMNS does not list; correct it.")
    return columns[name]


def _fields(text: bytes, line: Line) -> tuple[bytes, bytes, bytes]:
    """The line's kind, the name of its set, which may be empty, and that of its column."""
    kind, names = line.words[0].upper(), line.words[1:]
    if kind in _SIDES_OF_VALUE or len(names) == 3:  # some writers put a number after the kinds that need none
        names = [] if math.isnan(line.value) else names[:-1]
    if not 1 <= len(names) <= 2 or not (kind in _SIDES_OF_VALUE or kind in _FIXED_BOUNDS):
        refuse_at(text, line.place, "is not a bound; write its kind, a set's name, a column and a number.")
    return kind, names[0] if len(names) == 2 else b"", names[-1]


def _apply(text: bytes, bound: _Bound, parsed: ParsedFile) -> None:
    if bound.kind == b"SC":
        refuse_at(text, bound.place, "makes a variable semi-continuous; give it ordinary bounds.")
    values = _FIXED_BOUNDS.get(bound.kind) or [bound.value if sets else None for sets in _SIDES_OF_VALUE[bound.kind]]
    for stated, value in zip((parsed.lower, parsed.upper), values, strict=True):
        if value is not None:
            earlier = stated.get(bound.column, value)
            if math.isfinite(earlier) and earlier != value:
                refuse_at(text, bound.place, "gives a column a duplicate bound; keep one.")
            stated[bound.column] = value
    if bound.kind in _INTEGER_KINDS:
        parsed.integers.append(bound.column)
