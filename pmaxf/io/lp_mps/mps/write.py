"""A problem as the text of a free-format MPS file."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from pmaxf.io.lp_mps.decimals import to_texts
from pmaxf.io.lp_mps.notes import note
from pmaxf.io.lp_mps.whole_problem import WholeProblem, entry_blocks, interleaved, is_ranged, pieces


def mps_text(problem: WholeProblem) -> Iterator[str]:
    kinds, rhs, ranges, range_notes = _row_limits(problem)
    rows = _fields(["obj", *problem.row_names])
    columns = _fields(problem.column_names)

    yield "NAME          pmaxf\n"
    yield from (f"* {text}\n" for text in problem.notes + range_notes)
    if problem.maximize:
        yield "OBJSENSE\n    MAX\n"
    yield "ROWS\n N  obj\n"
    yield "".join(f" {kind}  {name}\n" for kind, name in zip(kinds, problem.row_names, strict=True))
    yield "COLUMNS\n"
    for which, counts, row_numbers, values in entry_blocks(_costs_above_rows(problem)):
        yield interleaved(np.repeat("    " + columns[which], counts), rows[row_numbers], to_texts(values, after="\n"))
    yield "RHS\n" + _nonzero_entries("rhs_set ", rows[1:], rhs)
    if ranges.any():
        yield "RANGES\n" + _nonzero_entries("range_set", rows[1:], ranges)
    yield "BOUNDS\n"
    for name, lower, upper in zip(columns, problem.lower.tolist(), problem.upper.tolist(), strict=True):
        yield from (f" {kind} bound_set  {name}{value}\n" for kind, value in _bounds(lower, upper))
    if problem.q.any():
        yield "QUADOBJ\n"
        yield from (f"    {name}{name}{q}\n" for name, q in zip(columns, problem.q.tolist(), strict=True) if q)
    yield "ENDATA\n"


def _fields(names: list[str]) -> np.ndarray:
    """Padded, so that short names stand where fixed format has them."""
    return pieces(name.ljust(8) + "  " for name in names)


def _row_limits(problem: WholeProblem) -> tuple[list[str], np.ndarray, np.ndarray, list[str]]:
    """Each row's kind, right-hand side and range, and notes on the rows whose other limit those give inexactly."""
    b, b_upper = problem.b, problem.b_upper
    # A range starts from the limit nearer to zero, whose digits the other's would swamp.
    is_from_upper = (b < b_upper) & (np.abs(b_upper) < np.abs(b))
    kinds = np.select([b == b_upper, is_from_upper, b > -np.inf], ["E", "L", "G"], "N").tolist()
    rhs = np.where(is_from_upper, b_upper, np.nan_to_num(b, neginf=0))
    has_range = is_ranged(b, b_upper)
    ranges = np.where(has_range, b_upper - b, 0)
    is_inexact = has_range & np.where(is_from_upper, rhs - ranges != b, rhs + ranges != b_upper)
    notes = [note("limits", problem.row_names[row], b[row], b_upper[row]) for row in np.flatnonzero(is_inexact)]
    return kinds, rhs, ranges, notes


def _costs_above_rows(problem: WholeProblem) -> sp.csc_array:
    """A column exists only by its entries, so one that has none gets an explicit cost of zero."""
    n = len(problem.c)
    is_empty = np.bincount(problem.A.indices, minlength=n) == 0
    listed = np.flatnonzero((problem.c != 0) | is_empty)
    costs = sp.csr_array((problem.c[listed], listed, [0, len(listed)]), shape=(1, n))
    return sp.vstack([costs, problem.A], format="csr").tocsc()


def _nonzero_entries(set_name: str, rows: np.ndarray, values: np.ndarray) -> str:
    given = np.flatnonzero(values)
    return interleaved(f"    {set_name}  " + rows[given], to_texts(values[given], after="\n"))


def _bounds(lower: float, upper: float) -> list[tuple[str, object]]:
    """The kinds and values of a column's lines in BOUNDS."""
    if lower == upper:
        return [("FX", lower)]
    if lower == -np.inf:
        return [("FR", "")] if upper == np.inf else [("MI", ""), ("UP", upper)]
    return [(kind, value) for kind, value, default in (("LO", lower, 0), ("UP", upper, np.inf)) if value != default]
