"""What a written file needs so that every solver accepts it and pmaxf still reads back the very same problem.

Names are changed into ones that the format allows, and the constant becomes the cost of a fixed column. *Notes* are
comments at the top, which other solvers skip. They record the original names, and any limit that a range does not
give exactly.
"""

import json
import math
import re
from collections import Counter
from typing import Any

import numpy as np

from pmaxf.errors import InputError
from pmaxf.io.lp_mps.parsed import ParsedFile

CONSTANT_COLUMN = "pmaxf_constant"
"""Solvers disagree on how an objective's constant is written, but all read a column that is fixed at 1."""

FREE_ROW_MARK = "\\pmaxf"
"""Starts the lines of an LP row with no limits, and makes them comments to other solvers: GLPK has no infinity."""

_LONGEST_NAME = 200  # CPLEX and GLPK take 255 characters, and a number may be added

# These patterns apply to all names at once, one to a line.
_FORBIDDEN_CHARACTER = {
    "lp": re.compile(r"[^\w!\"#$%&,.?@{}~()\n]", re.ASCII),
    "mps": re.compile(r"[^!-&(-~\n]"),  # all printable ASCII is allowed, but for the space and the apostrophe
}
_LP_KEYWORDS = (
    r"e|min|max|(?:min|max)(?:imi[sz]e|imum)|st|s\.t\.?|st\.|subject|such|bounds?|free|end|sos|bin(?:ary|aries)?"
    r"|gen(?:erals?)?|int(?:egers?)?|semis?|lazy|user|pwl(?:obj)?|scenario|obj"
)
_MPS_KEYWORDS = r"name|objsense|[qc]section|qcmatrix|obj|rhs_set|range_set|bound_set"
_START_OF_RESERVED_NAME = {  # it would read as a number, a comment or a keyword
    "lp": re.compile(rf"^(?=[\d.,(]|e[\de]|inf|nan|(?:{_LP_KEYWORDS}|{CONSTANT_COLUMN})$)", re.I | re.M),
    "mps": re.compile(rf"^(?=[$*]|(?:{_MPS_KEYWORDS}|{CONSTANT_COLUMN})$)", re.I | re.M),
}
_NAME_WITH_UNPAIRED_BRACKETS = re.compile(r"^(?![^()\n]*+(?:\([^()\n]*+\)[^()\n]*+)*+$).*", re.MULTILINE)

_NOTE = re.compile(rb"\n[\\*] pmaxf (\[.*)")


def legal_names(names: list[str], axis: str, kind: str) -> tuple[list[str], list[str]]:
    """Different names that every reader of the format takes, and the notes that restore the given ones.

    `axis` is row or column, and `kind` is lp or mps. An empty name is made from its position.
    """
    stem = "row" if axis == "row" else "x"
    if not any(names):
        return [f"{stem}{place}" for place in range(len(names))], []
    text = "\n".join(name[:_LONGEST_NAME].replace("\n", "_") or f"{stem}{place}" for place, name in enumerate(names))
    if kind == "lp":
        text = text.replace("[", "(").replace("]", ")")
        text = _NAME_WITH_UNPAIRED_BRACKETS.sub(lambda name: re.sub("[()]", "_", name[0]), text)
    text = _FORBIDDEN_CHARACTER[kind].sub("_", text)
    legal = _START_OF_RESERVED_NAME[kind].sub("_", text).split("\n")
    while len(set(legal)) < len(legal):
        counts = Counter(legal)
        legal = [f"{name}_{place}" if counts[name] > 1 else name for place, name in enumerate(legal)]
    return legal, [note(axis, new, old) for new, old in zip(legal, names, strict=True) if old and new != old]


def note(*facts: object) -> str:
    """The text of a comment: `"row"` or `"column"` with a name and its original, or `"limits"` with a row and both."""
    return "pmaxf " + json.dumps(facts)


def restore(parsed: ParsedFile, text: bytes) -> None:
    """Undo what the writer changed. A note on something that has since been edited has no effect."""
    notes = _read_notes(text)
    _fold_constant_column(parsed)
    if notes["limits"]:
        _restore_limits(parsed, notes["limits"])
    if notes["row"] and parsed.row_names:
        parsed.row_names = [notes["row"].get(name, name) for name in parsed.row_names]
    if notes["column"]:
        parsed.column_names = [notes["column"].get(name, name) for name in parsed.column_names]


def _read_notes(text: bytes) -> dict[str, dict[str, Any]]:
    """What the notes of each kind say, by the name in the file."""
    notes: dict[str, dict[str, Any]] = {"row": {}, "column": {}, "limits": {}}
    try:
        for kind, name, *facts in map(json.loads, _NOTE.findall(text)):
            notes[kind][name] = (float(facts[0]), float(facts[1])) if kind == "limits" else str(facts[0])
    except (ValueError, LookupError, TypeError):
        raise InputError("A comment that starts with the word pmaxf is damaged; remove it.") from None
    return notes


def _restore_limits(parsed: ParsedFile, exact_limits: dict[str, tuple[float, float]]) -> None:
    for row, name in enumerate(parsed.row_names or ()):
        if exact := exact_limits.get(name):
            rounding = 2 * math.ulp(max(map(abs, exact)))
            if np.allclose((parsed.b[row], parsed.b_upper[row]), exact, rtol=0, atol=rounding):
                parsed.b[row], parsed.b_upper[row] = exact


def _fold_constant_column(parsed: ParsedFile) -> None:
    last = len(parsed.column_names) - 1
    is_fixed = parsed.lower.get(last) == parsed.upper.get(last) == 1 and last not in parsed.q
    if is_fixed and parsed.column_names[last] == CONSTANT_COLUMN and not parsed.A[:, [last]].nnz:
        parsed.offset += parsed.c[last]
        parsed.A.resize(len(parsed.b), last)
        parsed.c = parsed.c[:last]
        del parsed.column_names[last], parsed.lower[last], parsed.upper[last]
