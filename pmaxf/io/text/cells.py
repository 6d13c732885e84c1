"""Read the cells of a delimited table, each rank its share of the lines. What the columns mean is the caller's."""

import csv
import dataclasses
import re
import warnings
from collections.abc import Collection
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from pmaxf.errors import InputError
from pmaxf.io.paths import PathLike
from pmaxf.io.text.compression import reading_text
from pmaxf.io.text.delimiters import SPACES
from pmaxf.io.text.detection import find_layout
from pmaxf.io.text.layout import MISSING, Layout
from pmaxf.parallel.team import Team, even_share

# The layout is found from so many lines. Of a very wide table, fewer will do once they hold so many characters.
_HEAD_LINES, _FEWEST_HEAD_LINES, _HEAD_CHARACTERS = 400, 50, 200_000
# Since pandas 3.1, numbers are always read exactly, and the option is deprecated.
_EXACT = {"float_precision": "round_trip"} if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else {}
_SUMMARY = re.compile(r"(grand )?totals?|sum|mean|average", re.IGNORECASE)


def read_head(path: PathLike) -> list[str]:
    """The first lines of a file."""
    head: list[str] = []
    size = 0
    with reading_text(path) as stream:
        for line in stream:
            if "\0" in line:  # pandas would end the cell there, in silence
                raise InputError(f"Line {len(head) + 1} holds a null character; save the file as plain text in UTF-8.")
            head.append(line)
            size += len(line)
            if len(head) >= _HEAD_LINES or (size > _HEAD_CHARACTERS and len(head) >= _FEWEST_HEAD_LINES):
                break
    return head


def own_lines(path: PathLike, first: int, team: Team) -> tuple[int, int | None]:
    """Where this rank's share of the lines from `first` starts, and how many it has; None to the end. Collective."""
    if team.size == 1:
        return first, None

    def count() -> int:
        with reading_text(path) as stream:
            return sum(1 for _ in stream)

    share = even_share(team.on_root(count) - first, team.size, team.rank)
    return first + share.start, share.stop - share.start


def read_frame(
    path: PathLike,
    head: list[str],
    team: Team,
    *,
    header: bool | None = None,
    decimal: str | None = None,
    headings: Collection[str] = (),
    as_text: Collection[str | int] = (),
    exact: bool = False,
) -> tuple[pd.DataFrame, Layout]:
    """This rank's cells, indexed by line and by the position of their column in the layout. Collective.

    `head` is from `read_head`, and `headings` are words that only a header holds. Columns whose position or lower-case
    name is in `as_text` stay as written. With `exact`, numbers are right to the last bit, which is slower before
    pandas 3.1.
    """
    try:
        layout = find_layout(head, header, decimal, headings)
    except csv.Error as error:
        raise InputError(f"It cannot be read as a table: {error}. Check its quotation marks.") from None
    names = layout.names or [""] * len(layout.kinds)
    text_columns = set(layout.row_names)
    for at, name in enumerate(names):
        if layout.kinds[at] == "text" or at in as_text or name.lower() in as_text:
            text_columns.add(at)
    start, count = own_lines(path, layout.first_line, team)
    with team.together():
        frame = _parse(path, layout, start, count, text_columns, exact)
    has_values = team.max(np.array([int(frame[at].notna().any()) for at in frame]))
    if not has_values.any():
        raise InputError("It holds no rows; check that it was saved whole.")
    refuse_repeats([name for name in names if name])
    # Spreadsheets save columns that were once touched. With neither a name nor a value, they are not columns.
    return _with_columns(frame, layout, [at for at, name in enumerate(names) if has_values[at] or name])


def _with_columns(frame: pd.DataFrame, layout: Layout, kept: list[int]) -> tuple[pd.DataFrame, Layout]:
    layout = dataclasses.replace(
        layout,
        names=layout.names and [layout.names[at] for at in kept],
        kinds=[layout.kinds[at] for at in kept],
        row_names=tuple(kept.index(at) for at in layout.row_names if at in kept),
    )
    return frame[kept].set_axis(range(len(kept)), axis=1), layout


def refuse_summary(frame: pd.DataFrame) -> None:
    """A spreadsheet's last line of totals would pass for one more row."""
    word = frame.iat[-1, 0] if len(frame) else ""
    if _SUMMARY.fullmatch(str(word).strip()) and (frame[0] == word).sum() == 1:
        raise InputError(f"Line {frame.index[-1]} ({word!r}) looks like a summary of the rows above; remove it.")


def refuse_repeats(names: list[str]) -> None:
    if (repeated := pd.Index(names).duplicated()).any():
        raise InputError(f"Two columns are named {names[repeated.argmax()]!r}; rename or remove one.")


def cell_numbers(column: pd.Series, title: str, decimal: str, otherwise: str, infinite: bool = False) -> np.ndarray:
    """A column as float64. `otherwise` is the remedy if it holds no numbers at all, and `infinite` allows inf."""
    values = column
    if column.dtype.kind not in "biuf":
        # pandas parses long files in pieces, so a column can mix numbers with the text of other numbers.
        values = column.map(lambda cell: _as_number(cell, decimal))
    numbers = values.to_numpy(np.float64, na_value=np.nan)
    is_valid = ~np.isnan(numbers) if infinite else np.isfinite(numbers)
    if is_valid.all():
        return numbers

    line, cell = column.index[is_valid.argmin()], column.iloc[is_valid.argmin()]
    if pd.isna(cell) or str(cell).strip().lower() in MISSING:
        raise InputError(f"A value is missing at line {line}, {title}; fill it in or remove the row.")
    remedy = f"write it plainly, with {decimal!r} for decimals and nothing between thousands"
    if not is_valid.any():
        remedy = f"{remedy}, or {otherwise}" if re.search(r"\d", str(cell)) else otherwise
    raise InputError(f"{str(cell)!r} at line {line}, {title} is not a finite number; {remedy}.")


def _as_number(cell: Any, decimal: str) -> float:
    """NaN if it is none."""
    if not isinstance(cell, str):
        return float(cell)
    text = cell.strip().lower().replace("−", "-")
    if text in ("true", "false"):
        return float(text == "true")
    if "_" in text or (decimal == "," and "." in text):  # `float` would misread these marks between thousands
        return np.nan
    try:
        return float(text.replace(decimal, "."))
    except ValueError:
        return np.nan


def _parse(
    path: PathLike, layout: Layout, start: int, count: int | None, text_columns: set[int], exact: bool
) -> pd.DataFrame:
    """The rows that are not blank among `count` lines after the first `start`, indexed by line."""
    width = len(layout.kinds)
    with reading_text(path) as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        warnings.simplefilter("error", pd.errors.ParserWarning)  # it warns where it drops fields
        for _ in islice(stream, layout.first_line):
            pass
        try:
            frame = pd.read_csv(
                stream,
                sep=r"\s+" if layout.delimiter == SPACES else layout.delimiter,
                decimal=layout.decimal,
                names=range(max(layout.fields, width) + 1),  # one to spare, in which a line's extra field shows
                dtype=dict.fromkeys(text_columns, object),
                **(_EXACT if exact else {}),
                skiprows=start - layout.first_line,
                nrows=count,
                index_col=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                keep_default_na=False,
                na_values=[""],
            )
        except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
            line = start + 1
            if place := re.search(r"(line|row) (\d+)", str(error)):  # pandas counts lines from 1, and rows from 0
                line = layout.first_line + int(place[2]) + (place[1] == "row")
            if "EOF inside string" in str(error):
                raise InputError(f"A quotation mark at line {line} is never closed; close or remove it.") from None
            raise InputError(_too_many_fields(line, width)) from None
    frame.index = pd.RangeIndex(start + 1, start + 1 + len(frame))
    if (beyond := frame.iloc[:, width:].notna().any(axis=1)).any():
        raise InputError(_too_many_fields(beyond.idxmax(), width))
    return frame.iloc[:, :width].dropna(how="all")


def _too_many_fields(line: object, width: int) -> str:
    return f"Line {line} has more than the {width} fields of the others; remove the extra ones, or quote the text."
