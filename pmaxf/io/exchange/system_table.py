"""Read a system from a CSV or TSV table: a line for each row, under a header that names the unknowns and b."""

import os
import re
from typing import Any

import numpy as np
import pandas as pd

from pmaxf.errors import InputError
from pmaxf.io.paths import PathLike
from pmaxf.io.text.cells import cell_numbers, read_frame, read_head, refuse_summary
from pmaxf.model.problem import ROW_DEFAULTS
from pmaxf.parallel.memory import require_memory
from pmaxf.parallel.team import Team

_ROW_NAMES = ("name", "row_name", "row_names", "row", "constraint")
_RESERVED = (*ROW_DEFAULTS, "group")
# Taken for an unknown, one of these would change the problem in silence.
_DOUBTFUL = re.compile(
    r"weights?|groups?|b[\W_]?(upper|lower|[lu]b?|lo|hi|low|high|up|min|max|eq)|rhs|sense|[lu]b|lower|upper"
    r"|#|index|n[or]\.?|number|.*[\W_]id",
    re.IGNORECASE,
)
_PLAIN_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")  # it fits in 64 bits, and is not a code such as 007
_MEMORY_PER_CHARACTER = 4  # bytes while pandas parses
_LAYOUT = "Name the unknowns and b (in lower case) in its first line, such as x,y,b for rows that mean a·(x, y) >= b."
_POINTS = "Labelled points are for pmaxf train, or convert --inequalities."


def read_system(path: PathLike, team: Team) -> dict[str, Any]:
    """This rank's arguments of `Problem`. Collective."""
    head = team.on_root(lambda: read_head(path))
    needed = _MEMORY_PER_CHARACTER * team.on_root(lambda: os.path.getsize(path)) / team.size
    require_memory(team, needed, "Parsing it", "Store a problem this large as HDF5.")
    frame, layout = read_frame(path, head, team, header=True, as_text=(*_ROW_NAMES, "group"), exact=True)
    headings = layout.names or []
    name_columns = [at for at, heading in enumerate(headings) if heading.lower() in _ROW_NAMES]
    name_columns += layout.row_names
    unknowns = _columns_of_unknowns(headings, name_columns)

    with team.together():
        refuse_summary(frame)
        A = np.empty((len(frame), len(unknowns)))
        for column, at in enumerate(unknowns):
            A[:, column] = cell_numbers(frame[at], layout.title(at), layout.decimal, "rename or remove the column")
        by_row = {name: frame[headings.index(name)] for name in ROW_DEFAULTS if name in headings}
        vectors = _row_vectors(by_row, layout.decimal)
    arguments = {"A": A, "b": None, "column_names": [headings[at] for at in unknowns], **vectors}
    if name_columns:
        arguments["row_names"] = _texts(frame[name_columns[0]])
    if "group" in headings:
        labels = _texts(frame[headings.index("group")])
        are_integers = team.all(all(map(_PLAIN_INTEGER.fullmatch, set(labels))))
        arguments["group"] = labels.astype(np.int64) if are_integers else labels
    return arguments


def _columns_of_unknowns(headings: list[str], name_columns: list[int]) -> list[int]:
    if "b" not in headings and "b_upper" not in headings:
        raise InputError(f"It has no column b, only {', '.join(map(repr, headings[:8]))}. {_LAYOUT} {_POINTS}")
    unknowns = [at for at, heading in enumerate(headings) if heading not in _RESERVED and at not in name_columns]
    for at in unknowns:
        if _DOUBTFUL.fullmatch(headings[at]):
            raise InputError(
                f"The column {headings[at]!r} would be read as an unknown. Rename it: the other columns are "
                f"{', '.join(_RESERVED)} and name, and each row means b <= a·x <= b_upper."
            )
    if not unknowns or not all(headings[at] for at in unknowns):
        raise InputError(f"It has no unknowns, or a column with no name. {_LAYOUT}")
    return unknowns


def _texts(column: pd.Series) -> np.ndarray:
    return np.strings.strip(column.fillna("").to_numpy(np.dtypes.StringDType()))


def _row_vectors(columns: dict[str, pd.Series], decimal: str) -> dict[str, np.ndarray]:
    """One of a row's two limits may be left blank, which means that there is none."""
    if "b" in columns and "b_upper" in columns:
        has_limit = columns["b"].notna() | columns["b_upper"].notna()
        for name in ("b", "b_upper"):
            columns[name] = columns[name].mask(columns[name].isna() & has_limit, ROW_DEFAULTS[name])
    return {
        name: cell_numbers(column, f"column {name!r}", decimal, "give numbers", infinite=True)
        for name, column in columns.items()
    }
