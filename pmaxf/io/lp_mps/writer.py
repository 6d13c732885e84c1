"""Write LP and MPS files on the root, in the forms that CPLEX, Gurobi, GLPK and HiGHS all read alike."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from pmaxf.errors import InputError
from pmaxf.io.lp_mps.notes import CONSTANT, HIDDEN, legal_names, note
from pmaxf.io.lp_mps.parsed import INFINITE_LIMIT
from pmaxf.io.paths import PathLike
from pmaxf.io.suffixes import file_format
from pmaxf.io.text.compression import writing_text
from pmaxf.model.arrays import refuse
from pmaxf.model.decisions.groups import groups_from_names
from pmaxf.model.problem import Problem
from pmaxf.parallel.memory import require_memory

_MEMORY_PER_ENTRY, _MEMORY_PER_ROW = 50, 400
_BLOCK_ENTRIES = 2**16
_LONGEST_LINE, _LONGEST_NUMBER = 255, 26
_REMEDY = "write an .h5 file instead."


@dataclass(frozen=True)
class _Whole:
    """A whole problem under legal names, with its constant as a last column."""

    A: Any
    b: np.ndarray
    b_upper: np.ndarray
    rows: list[str]
    columns: list[str]
    c: np.ndarray
    q: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    maximize: bool
    notes: list[str]


def write(path: PathLike, problem: Problem) -> None:
    """Collective."""
    team, kind = problem.team, file_format(path, writing=True)
    with team.together():
        _check_representable(problem, kind, f"Cannot write {path}: ".replace("{", "{{").replace("}", "}}"))
    needed = _MEMORY_PER_ENTRY * problem.rows.entries + _MEMORY_PER_ROW * problem.m
    require_memory(team, needed * team.is_root, f"Writing {path}", _REMEDY.capitalize())
    names = np.full(problem.local_rows, "", np.dtypes.StringDType()) if problem.row_names is None else problem.row_names
    shares = team.gather((sp.csr_array(problem.A.astype(np.float64)), problem.b, problem.b_upper, names))
    is_lost = problem.group is not None and np.any(problem.group.astype("T") != groups_from_names(names))
    if team.any(is_lost) and team.is_root:
        logging.getLogger("pmaxf").warning("%s cannot hold the rows' groups; to keep them, %s", path, _REMEDY)
    with team.together():
        if team.is_root:
            with writing_text(path) as stream:
                stream.writelines({"lp": _lp, "mps": _mps}[kind](_whole(problem, shares, kind)))


def _check_representable(problem: Problem, kind: str, opening: str) -> None:
    if problem.weight is not None:
        raise InputError(opening.format() + f"LP and MPS files cannot hold row weights; {_REMEDY}")
    for name in ("b", "b_upper", "lower", "upper"):
        sizes, label = np.abs(getattr(problem, name)), problem.row_label if name[0] == "b" else problem.column_label
        huge = (sizes >= INFINITE_LIMIT) & (sizes < np.inf)
        refuse(huge, label, opening + f"{name} at {{}} is so large that it would read as infinite; {_REMEDY}")
    if kind == "lp":
        ranged = _is_ranged(problem.b, problem.b_upper)
        refuse(ranged, problem.row_label, opening + "an LP file cannot hold the two limits of {}; use .mps or .h5.")


def _whole(problem: Problem, shares: Any, kind: str) -> _Whole:
    blocks, *vectors = zip(*shares, strict=True)
    A, (b, b_upper, names) = sp.vstack(blocks, format="csr"), map(np.concatenate, vectors)
    A.eliminate_zeros()
    rows, row_notes = legal_names(names.tolist(), "row", kind)
    given = [""] * problem.n if problem.column_names is None else problem.column_names.tolist()
    columns, column_notes = legal_names(given, "column", kind)
    by_column = np.array([problem.c, problem.q, problem.lower, problem.upper])
    if problem.offset:
        by_column = np.column_stack([by_column, [problem.offset, 0, 1, 1]])
        columns.append(CONSTANT)
        A.resize(len(rows), len(columns))
    c, q, lower, upper = by_column
    return _Whole(A, b, b_upper, rows, columns, c, q, lower, upper, problem.maximize, row_notes + column_notes)


def _lp(whole: _Whole) -> Iterator[str]:
    columns = _objects(f" {name}" for name in whole.columns)
    per_line = max(
        1, (_LONGEST_LINE - max(map(len, whole.rows), default=0)) // (_LONGEST_NUMBER + max(map(len, columns))) - 1
    )
    yield from (f"\\ {text}\n" for text in whole.notes)
    # An LP file numbers its columns as they first appear, so the objective lists them all.
    terms = [f" {cost:+}{name}" for cost, name in zip(whole.c.tolist(), columns, strict=True)]
    if squares := [f" {q:+}{name} ^2" for q, name in zip(whole.q.tolist(), columns, strict=True) if q]:
        terms += [" + [", *squares, " ] / 2"]
    yield f"{'Maximize' if whole.maximize else 'Minimize'}\n obj:"
    yield from ("".join(terms[first : first + per_line]) + "\n" for first in range(0, len(terms), per_line))
    yield "Subject To\n"
    senses = np.select([whole.b == whole.b_upper, whole.b_upper < np.inf], [" = ", " <= "], " >= ").astype(object)
    limits = np.where(whole.b_upper < np.inf, whole.b_upper, whole.b)
    prefixes = np.array(["", HIDDEN], object)[np.isinf(limits).astype(int)]
    for part, counts, indices, values in _blocks(whole.A):
        rows = np.repeat(np.arange(len(counts)), counts)
        is_last_on_line = (np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]) % per_line == per_line - 1
        words = np.column_stack([_spelt(values, " {:+}"), columns[indices]])
        is_last_on_line &= np.diff(rows, append=-1) == 0
        words[is_last_on_line, 1] += "\n" + prefixes[part][rows[is_last_on_line]]
        heads = prefixes[part] + " " + _objects(whole.rows[part]) + ":"
        tails = senses[part] + _spelt(limits[part], "{}\n")
        heads[counts == 0] += f" 0{columns[0]}"  # GLPK refuses a row with no terms
        edges = 2 * np.column_stack([np.cumsum(counts) - counts, np.cumsum(counts)])
        yield "".join(np.insert(words.ravel(), edges.ravel(), np.column_stack([heads, tails]).ravel()).tolist())
    yield "Bounds\n"
    for name, lower, upper in zip(whole.columns, whole.lower.tolist(), whole.upper.tolist(), strict=True):
        if upper < np.inf:
            yield f" {name} = {upper}\n" if lower == upper else f" {lower} <= {name} <= {upper}\n"
        elif lower != 0:
            yield f" {name} free\n" if lower == -np.inf else f" {name} >= {lower}\n"
    yield "End\n"


def _mps(whole: _Whole) -> Iterator[str]:
    b, b_upper, is_ranged = whole.b, whole.b_upper, _is_ranged(whole.b, whole.b_upper)
    # A range starts from the limit nearer to zero, whose digits the other's would swamp.
    is_upper = (b < b_upper) & (np.abs(b_upper) < np.abs(b))
    kinds = np.select([b == b_upper, is_upper, b > -np.inf], ["E", "L", "G"], "N").tolist()
    rhs, widths = np.where(is_upper, b_upper, np.nan_to_num(b, neginf=0)), np.where(is_ranged, b_upper - b, 0)
    is_rounded = is_ranged & np.where(is_upper, rhs - widths != b, rhs + widths != b_upper)
    notes = [note("limits", whole.rows[row], b[row], b_upper[row]) for row in np.flatnonzero(is_rounded)]
    yield "NAME          pmaxf\n"
    yield from (f"* {text}\n" for text in whole.notes + notes)
    yield "OBJSENSE\n    MAX\n" * whole.maximize + "ROWS\n N  obj\n"
    yield "".join(f" {kind}  {name}\n" for kind, name in zip(kinds, whole.rows, strict=True))
    yield "COLUMNS\n"
    rows, columns = _objects(f"{name:8}  " for name in ("obj", *whole.rows)), [f"{name:8}  " for name in whole.columns]
    listed = np.flatnonzero((whole.c != 0) | (np.bincount(whole.A.indices, minlength=len(columns)) == 0))
    costs = sp.csr_array((whole.c[listed], listed, [0, len(listed)]), shape=(1, len(columns)))  # with explicit zeros
    for part, counts, indices, values in _blocks(sp.vstack([costs, whole.A], format="csr").tocsc()):
        yield _joined(np.repeat("    " + _objects(columns[part]), counts), rows[indices], _spelt(values, "{}\n"))
    for title, name, vector in (("RHS", "rhs_set ", rhs), ("RANGES", "range_set", widths)):
        if len(given := np.flatnonzero(vector)) or title == "RHS":
            yield f"{title}\n" + _joined(f"    {name}  " + rows[given + 1], _spelt(vector[given], "{}\n"))
    yield "BOUNDS\n"
    for name, lower, upper in zip(columns, whole.lower.tolist(), whole.upper.tolist(), strict=True):
        yield from (f" {kind} bound_set  {name}{value}\n" for kind, value in _mps_bounds(lower, upper))
    if whole.q.any():
        yield "QUADOBJ\n"
        yield from (f"    {name}{name}{q}\n" for name, q in zip(columns, whole.q.tolist(), strict=True) if q)
    yield "ENDATA\n"


def _mps_bounds(lower: float, upper: float) -> list[tuple[str, object]]:
    if lower == upper:
        return [("FX", lower)]
    if lower == -np.inf:
        return [("FR", "")] if upper == np.inf else [("MI", ""), ("UP", upper)]
    return [(kind, value) for kind, value, default in (("LO", lower, 0), ("UP", upper, np.inf)) if value != default]


def _is_ranged(b: np.ndarray, b_upper: np.ndarray) -> np.ndarray:
    return np.isfinite(b) & np.isfinite(b_upper) & (b < b_upper)


def _blocks(A: Any) -> Iterator[tuple[slice, np.ndarray, np.ndarray, np.ndarray]]:
    """Runs of a CSR matrix's rows or a CSC matrix's columns, with their lengths, indices and values."""
    first = 0
    while first < len(A.indptr) - 1:
        last = max(first + 1, int(np.searchsorted(A.indptr, int(A.indptr[first]) + _BLOCK_ENTRIES, "right")) - 1)
        entries = slice(A.indptr[first], A.indptr[last])
        yield slice(first, last), np.diff(A.indptr[first : last + 1]), A.indices[entries], A.data[entries]
        first = last


def _spelt(values: np.ndarray, form: str) -> np.ndarray:
    """The shortest text that reads back as each number. That is the writer's main cost, so repeats share it."""
    distinct, places = np.unique(values, return_inverse=True)
    return _objects(map(form.format, distinct.tolist()))[places]


def _objects(texts: Any) -> np.ndarray:
    return np.fromiter(texts, object)


def _joined(*fields: np.ndarray) -> str:
    return "".join(np.column_stack(fields).ravel().tolist())
