"""Read an LP or MPS file on one rank: load its text, parse it, and give the arguments of `Problem`."""

from pathlib import Path
from typing import Any

import numpy as np

from pmaxf.errors import InputError
from pmaxf.io.lp_mps import notes
from pmaxf.io.lp_mps.lp.parse import parse_lp
from pmaxf.io.lp_mps.mps.parse import parse_mps
from pmaxf.io.lp_mps.parsed import INFINITE_LIMIT, ParsedFile
from pmaxf.io.paths import PathLike
from pmaxf.io.text.compression import reading_text
from pmaxf.parallel.memory import format_bytes, require_memory
from pmaxf.parallel.team import Team

LARGEST_TEXT = 2**33
"""Entries are counted in 32 bits, and each takes four characters or more."""

_MEMORY_PER_CHARACTER = 7  # bytes at the parsers' peak
_CHARACTERS_AT_A_TIME = 2**24  # a compressed file shows its size only as it is read
_PYOMO_CONSTANT = "ONE_VAR_CONSTANT"
_DENSE_FILL = 2 / 3  # from here on, dense rows take less memory


def read_lp_mps(path: PathLike, kind: str, relax: bool) -> dict[str, Any]:
    """The arguments of `Problem`, with all the rows. Messages leave the file's name to the caller."""
    text = _load(path)
    try:
        parsed = parse_lp(text) if kind == "lp" else parse_mps(text)
    except UnicodeDecodeError:
        raise InputError("It holds a name that is not UTF-8; save it as UTF-8.") from None
    if not parsed.column_names:
        raise InputError("It has no variables; check that it is the whole file, in the format that its name says.")
    parsed.A.resize(len(parsed.b), len(parsed.column_names))  # for the columns that only the bounds name
    parsed.c = np.pad(parsed.c, (0, len(parsed.column_names) - len(parsed.c)))
    notes.restore(parsed, text)
    _fix_pyomo_constant(parsed)
    _check_columns(parsed, relax)
    return _arguments(parsed)


def _load(path: PathLike) -> bytes:
    """The file's bytes, with a line end before and after them. Only names are decoded, so comments may hold any."""
    _check_size(Path(path).stat().st_size)
    pieces = [b"\n"]
    size = 0
    with reading_text(path, errors="surrogateescape") as stream:
        while piece := stream.read(_CHARACTERS_AT_A_TIME):
            if "\0" in piece:  # the scanners would skip a zeroed part of a damaged file as white space
                raise InputError("It holds null characters, so it is damaged or not UTF-8 text; copy or save it again.")
            pieces.append(piece.encode(errors="surrogateescape"))
            size += len(pieces[-1])
            _check_size(size, already_held=size)
    return b"".join([*pieces, b"\n"])


def _check_size(characters: int, already_held: int = 0) -> None:
    remedy = "Store a problem this large as HDF5."
    if characters > LARGEST_TEXT:
        raise InputError(f"It holds more than {format_bytes(LARGEST_TEXT)} of text. {remedy}")
    require_memory(Team(), _MEMORY_PER_CHARACTER * characters - already_held, "Parsing it", remedy)


def _fix_pyomo_constant(parsed: ParsedFile) -> None:
    """In MPS, Pyomo holds its constant column at 1 by a row. MaxF or `tolerate` could give up a row, but no bound."""
    if f"c_e_{_PYOMO_CONSTANT}" in (parsed.row_names or ()) and _PYOMO_CONSTANT in parsed.column_names:
        column = parsed.column_names.index(_PYOMO_CONSTANT)
        parsed.lower[column] = parsed.upper[column] = 1.0


def _check_columns(parsed: ParsedFile, relax: bool) -> None:
    if parsed.integers and not relax:
        raise InputError(
            f"Variable {parsed.column_names[min(parsed.integers)]!r} is integer, and pmaxf solves continuous problems. "
            "To drop the requirement, pass --relax (relax=True in Python)."
        )
    for column, upper in parsed.upper.items():
        if upper < 0 and column not in parsed.lower:  # some solvers then drop the lower bound, and others keep it
            raise InputError(
                f"Variable {parsed.column_names[column]!r} has the upper bound {upper:g}, below the default lower "
                "bound of 0. State its lower bound: -inf <= x in an LP file, or a bound of kind MI in an MPS file."
            )


def _arguments(parsed: ParsedFile) -> dict[str, Any]:
    A = parsed.A
    A.sum_duplicates()
    A.eliminate_zeros()
    m, n = A.shape
    arguments = {
        "A": A.toarray() if A.nnz >= _DENSE_FILL * m * n else A,
        "b": _with_infinities(parsed.b),
        "offset": parsed.offset,
        "maximize": parsed.maximize,
    }
    vectors_and_defaults = {
        "b_upper": (_with_infinities(parsed.b_upper), np.inf),
        "c": (parsed.c, 0),
        "q": (_by_column(parsed.q, n, 0.0), 0),
        "lower": (_with_infinities(_by_column(parsed.lower, n, 0.0)), -np.inf),
        "upper": (_with_infinities(_by_column(parsed.upper, n, np.inf)), np.inf),
    }
    for name, (values, default_of_problem) in vectors_and_defaults.items():
        if np.any(values != default_of_problem):
            arguments[name] = values
    for name, names in (("row_names", parsed.row_names), ("column_names", parsed.column_names)):
        if names:
            arguments[name] = np.array(names, np.dtypes.StringDType())
    return arguments


def _by_column(stated: dict[int, float], n: int, default: float) -> np.ndarray:
    values = np.full(n, default)
    values[list(stated)] = list(stated.values())
    return values


def _with_infinities(limits: np.ndarray) -> np.ndarray:
    return np.where(np.abs(limits) >= INFINITE_LIMIT, np.copysign(np.inf, limits), limits)
