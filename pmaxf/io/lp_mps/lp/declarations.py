"""Read the sections of an LP file that are about single variables: Bounds, General and Binary."""

import re
from typing import NamedTuple

import numpy as np

from pmaxf.errors import InputError
from pmaxf.io.lp_mps.lp.expressions import DECIMAL, name_pattern
from pmaxf.io.lp_mps.parsed import ParsedFile, quoted, refuse_at

_NUMBER = rb"(?:[-+][ \t\n]*)?(?:%s|inf(?:inity)?(?![^\s<>=;]))" % DECIMAL
_SENSE = rb"\s*([<>=]{1,2})\s*"


class LpSection(NamedTuple):
    kind: str
    start: int
    stop: int
    """Where the text below its heading starts and stops."""


def read_declarations(text: bytes, sections: list[LpSection], parsed: ParsedFile, operators_in_names: bool) -> None:
    """Add the bounds and the integer columns to `parsed`.

    Solvers list a variable that no row uses only in these sections, so a new name is a new column.
    """
    columns = parsed.column_numbers()
    for kind, start, stop in sorted(sections, key=lambda section: section.kind == "binary"):
        if kind == "bounds":
            _read_bounds(text, start, stop, parsed, columns, operators_in_names)
        elif kind in ("binary", "integer"):
            listed = [columns.setdefault(name, len(columns)) for name in text[start:stop].split()]
            parsed.integers += listed
            if kind == "binary":  # these come last, since they narrow what Bounds says
                for column in listed:
                    parsed.lower[column] = max(parsed.lower.get(column, 0.0), 0.0)
                    parsed.upper[column] = min(parsed.upper.get(column, 1.0), 1.0)
    _add_new_columns(parsed, list(columns))


def _read_bounds(
    text: bytes, at: int, stop: int, parsed: ParsedFile, columns: dict[bytes, int], operators_in_names: bool
) -> None:
    """Each bound is [number sense] name [sense number | free]."""
    left_side = rb"(?:(%s)%s)?" % (_NUMBER, _SENSE)
    right_side = rb"(?:%s(%s)|[ \t]+(free))?" % (_SENSE, _NUMBER)
    name = name_pattern(operators_in_names)
    bound = re.compile(rb"[\s;]*+%s(%s)%s(?![^\s;])" % (left_side, name, right_side), re.IGNORECASE)
    while found := bound.match(text, at, stop):
        left, left_sense, name, right_sense, right, free = found.groups()
        if not (left or right or free):
            break
        column = columns.setdefault(name, len(columns))
        if free:
            parsed.lower[column], parsed.upper[column] = -np.inf, np.inf
        if left:
            _set_bound(parsed, column, left, is_lower=b">" not in left_sense, is_upper=b"<" not in left_sense)
        if right:
            _set_bound(parsed, column, right, is_lower=b"<" not in right_sense, is_upper=b">" not in right_sense)
        at = found.end()
    if rest := text[at:stop].lstrip(b" \t\n;"):
        refuse_at(text, stop - len(rest), "is not a bound; write 0 <= x <= 4.5, x >= -1 or x free.")


def _set_bound(parsed: ParsedFile, column: int, number: bytes, *, is_lower: bool, is_upper: bool) -> None:
    value = float(number.translate(None, b" \t\n"))  # a space may follow the sign
    if is_lower:
        parsed.lower[column] = value
    if is_upper:
        parsed.upper[column] = value


def _add_new_columns(parsed: ParsedFile, names: list[bytes]) -> None:
    """`names` starts with the known ones. A new one that differs from those only in case is a slip."""
    n_known = len(parsed.column_names)
    known_spellings = {name.lower(): name for name in names[:n_known]}
    for name in names[n_known:]:
        if meant := known_spellings.get(name.lower()):
            raise InputError(f"{quoted(name)} is in no row, but {quoted(meant)} is; spell them alike.")
        parsed.column_names.append(name.decode())
