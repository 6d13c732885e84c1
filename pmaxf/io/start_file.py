"""Read the point that `--start` names."""

import re
import warnings
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np

from pmaxf.errors import InputError
from pmaxf.io.hdf5.container import reading
from pmaxf.io.hdf5.datasets import numbers
from pmaxf.io.paths import PathLike, naming
from pmaxf.io.text.compression import reading_text
from pmaxf.io.text.spreadsheet import inert
from pmaxf.model.problem import Problem
from pmaxf.parallel.team import Team

_REMEDY = "write one number for each column, with decimal points, or name,value rows."


def read_start(path: PathLike, problem: Problem) -> np.ndarray:
    """The dataset x of any HDF5 file, such as a result; a .npy file; or text with numbers or name,value rows."""
    if h5py.is_hdf5(path):
        with reading(path) as file, naming(path):
            x = numbers(file, "x")[()]
    else:
        with naming(path):
            x = _array_in(path) if Path(path).suffix.lower() == ".npy" else _text_in(path, problem)
    if np.size(x) != problem.n or np.squeeze(x).ndim > 1:
        raise InputError(
            f"{path} holds numbers of shape {np.shape(x)}, but the problem has {problem.n:,} columns; {_REMEDY}"
        )
    return np.ravel(x)


def _array_in(path: PathLike) -> np.ndarray:
    try:
        return np.load(path)
    except (ValueError, OSError, EOFError) as error:
        raise InputError(f"It is not an array of numbers ({str(error).rstrip('.')}); save it again.") from None


def _text_in(path: PathLike, problem: Problem) -> np.ndarray:
    """Nothing but numbers, on one line or one to a line; or else a table."""
    with reading_text(path) as stream:
        lines = re.sub('[,;"]', " ", stream.read()).splitlines()
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):  # NumPy warns of an empty file
        if (x := np.loadtxt(lines)).ndim < 2:
            return x
    return _table_in(path, [] if problem.column_names is None else problem.column_names.tolist())


def _table_in(path: PathLike, names: list[str]) -> np.ndarray:
    """One column of values under a heading, or a column of names and then one of values."""
    from pmaxf.io.text.cells import cell_numbers, read_frame, read_head  # pandas is slow to load

    frame, layout = read_frame(path, read_head(path), Team(), as_text=(0,), exact=True)
    width = frame.shape[1]
    if width > 2:
        raise InputError(f"It has {width} columns; {_REMEDY}")
    if width == 2 and not names:
        raise InputError(f"The problem's columns have no names; {_REMEDY}")
    values = cell_numbers(frame[width - 1], layout.title(width - 1), layout.decimal, _REMEDY.rstrip("."))
    if width == 1:
        return values
    rows = list(zip(frame.index, frame[0].fillna("").str.strip(), values, strict=True))
    _, first_name, _ = rows[0]
    return _in_column_order(rows if first_name else rows[1:], names)  # pandas heads a nameless Series with ",0"


def _in_column_order(rows: list[tuple[int, str, float]], names: list[str]) -> np.ndarray:
    """Each row is a line's number, a name and a value. A name may have the apostrophe that pmaxf's tables give it."""
    columns = {spelling: column for column, name in enumerate(names) for spelling in (inert(name), name)}
    x = np.full(len(names), np.nan)
    for line, name, value in rows:
        if name not in columns:
            raise InputError(f"{name!r} at line {line} is not a column of the problem; correct or remove it.")
        if not np.isnan(x[columns[name]]):
            raise InputError(f"{name!r} at line {line} comes twice; correct or remove it.")
        x[columns[name]] = value
    if (is_missing := np.isnan(x)).any():
        missing = names[is_missing.argmax()]
        raise InputError(f"It has no value for {missing!r}; add a row for each of the {len(names):,} columns.")
    return x
