"""A problem as the text of an LP file."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from pmaxf.io.lp_mps.decimals import to_texts
from pmaxf.io.lp_mps.notes import FREE_ROW_MARK
from pmaxf.io.lp_mps.whole_problem import WholeProblem, entry_blocks, interleaved, pieces

_LONGEST_LINE = 255  # that every solver reads
_LONGEST_NUMBER = 26  # with its sign and a space


def lp_text(problem: WholeProblem) -> Iterator[str]:
    variables = pieces(f" {name}" for name in problem.column_names)
    room = _LONGEST_LINE - max(map(len, problem.row_names), default=0)
    longest_term = _LONGEST_NUMBER + max(map(len, variables))
    terms_per_line = max(1, room // longest_term - 1)  # the limit takes the place of one term

    yield from (f"\\ {note}\n" for note in problem.notes)
    yield "Maximize\n" if problem.maximize else "Minimize\n"
    yield from _objective(problem, variables, terms_per_line)
    yield "Subject To\n"
    yield from _rows(problem, variables, terms_per_line)
    yield "Bounds\n"
    yield from map(_bound, problem.column_names, problem.lower.tolist(), problem.upper.tolist())
    yield "End\n"


def _objective(problem: WholeProblem, variables: np.ndarray, terms_per_line: int) -> Iterator[str]:
    """An LP file numbers its columns as they first appear, so the objective lists them all."""
    terms = (to_texts(problem.c, before=" +") + variables).tolist()
    if len(squared := np.flatnonzero(problem.q)):
        terms += [" + [", *(to_texts(problem.q[squared], before=" +") + variables[squared] + " ^2"), " ] / 2"]
    yield " obj:"
    for first in range(0, len(terms), terms_per_line):
        yield "".join(terms[first : first + terms_per_line]) + "\n"


def _rows(problem: WholeProblem, variables: np.ndarray, terms_per_line: int) -> Iterator[str]:
    """Each row's head goes before its first coefficient, and its tail after its last variable."""
    A = _with_an_entry_in_each_row(problem.A)
    has_upper = problem.b_upper < np.inf
    limits = np.where(has_upper, problem.b_upper, problem.b)
    senses = pieces([" >= ", " <= ", " = "])[np.select([problem.b == problem.b_upper, has_upper], [2, 1], 0)]
    is_free = np.isinf(limits)
    line_starts = pieces(["", FREE_ROW_MARK])[is_free.astype(int)]

    for rows, counts, columns, values in entry_blocks(A):
        coefficients = to_texts(values, before=" +")
        names = variables[columns]
        stops = np.cumsum(counts)
        row_of_entry = np.repeat(np.arange(len(counts)), counts)
        place_in_row = np.arange(len(values)) - (stops - counts)[row_of_entry]
        wrapped = np.flatnonzero((place_in_row % terms_per_line == 0) & (place_in_row > 0))
        coefficients[wrapped] = ("\n" + line_starts[rows])[row_of_entry[wrapped]] + coefficients[wrapped]

        heads = line_starts[rows] + pieces(f" {name}:" for name in problem.row_names[rows])
        limit_texts = to_texts(np.where(is_free[rows], 0, limits[rows]), after="\n")
        limit_texts[is_free[rows]] = "-inf\n"
        coefficients[stops - counts] = heads + coefficients[stops - counts]
        names[stops - 1] += senses[rows] + limit_texts
        yield interleaved(coefficients, names)


def _with_an_entry_in_each_row(A: sp.csr_array) -> sp.csr_array:
    """GLPK refuses a row with no terms, so such a row gets an explicit zero in the first column."""
    is_empty = np.diff(A.indptr) == 0
    if not is_empty.any():
        return A
    places = A.indptr[:-1][is_empty]
    indptr = A.indptr + np.append(0, np.cumsum(is_empty))
    return sp.csr_array((np.insert(A.data, places, 0), np.insert(A.indices, places, 0), indptr), shape=A.shape)


def _bound(name: str, lower: float, upper: float) -> str:
    if lower == upper:
        return f" {name} = {upper}\n"
    if upper < np.inf:
        return f" {lower} <= {name} <= {upper}\n"
    if lower == -np.inf:
        return f" {name} free\n"
    return f" {name} >= {lower}\n" if lower != 0 else ""
