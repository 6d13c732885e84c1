"""The passes over a sparse matrix that presolve needs and the solver does not."""

from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from pmaxf.parallel.compiled import kernel
from pmaxf.parallel.threads import in_parts
from pmaxf.rows.matrix import Rows

_DENSE_FILL = 0.5  # from here a dense matrix is no larger than a sparse one, and quicker to read
_SAMPLE = 500  # rows from which the fill is judged


class Entries(NamedTuple):
    """Nonzeros of this rank's rows, in the order of the rows."""

    row: np.ndarray
    column: np.ndarray
    value: np.ndarray

    def where(self, mask: np.ndarray) -> "Entries":
        return self if mask.all() else Entries(*(part[mask] for part in self))


def entries_in(rows: Rows, is_wanted: np.ndarray) -> Entries:
    """The nonzeros in the wanted columns."""
    most = int(rows.totals.column_counts @ is_wanted)
    row, column, value = np.empty(most, np.int64), np.empty(most, np.int64), np.empty(most)
    size = _collect(*compressed_parts(rows), is_wanted, row, column, value)
    return Entries(row[:size], column[:size], value[:size])


def kept_columns(rows: Rows, is_kept: np.ndarray) -> Any:
    """A copy of this rank's rows with only the kept columns. Dense if that pays. Collective."""
    width = int(is_kept.sum())
    lengths = rows.view(np.arange(0, len(rows), 1 + len(rows) // _SAMPLE)).pattern_dot(is_kept)
    stays_sparse = rows.team.sum(lengths.sum() - _DENSE_FILL * len(lengths) * width) < 0
    if not rows.is_sparse:
        return np.compress(is_kept, rows.stored(), axis=1)
    if stays_sparse:
        return rows.stored()[:, np.flatnonzero(is_kept)]
    dense = np.zeros((len(rows), width))
    place = np.where(is_kept, np.cumsum(is_kept) - 1, -1).astype(np.int32)  # each column's new number, or −1
    values, columns, starts, ends = compressed_parts(rows)

    def copy(first: int, last: int) -> None:
        _scatter(values, columns, starts[first:last], ends[first:last], place, dense[first:last])

    in_parts(copy, len(rows), width)
    return dense


def row_marks(rows: Rows, probes: np.ndarray) -> np.ndarray:
    """In one pass, the products of each row with the first two columns of `probes`, and of |row| with the third."""
    marks = np.empty((3, len(rows)))
    _mark(*compressed_parts(rows), probes, marks)
    return marks


def compressed_parts(rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The values, their columns, and where each row in view starts and ends."""
    matrix = rows.matrix
    starts, ends = matrix.indptr[:-1], matrix.indptr[1:]
    if rows.index is not None:
        starts, ends = starts[rows.index], ends[rows.index]
    return matrix.data, matrix.indices, starts, ends


# Positions are unsigned so that Numba drops its test for negative indices.
@kernel
def _collect(
    values: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    is_wanted: np.ndarray,
    row: np.ndarray,
    column: np.ndarray,
    value: np.ndarray,
) -> int:
    size = 0
    for i in range(len(starts)):
        for k in range(uint64(starts[i]), uint64(ends[i])):
            if is_wanted[uint64(columns[k])] and values[k] != 0:
                row[size], column[size], value[size] = i, columns[k], values[k]
                size += 1
    return size


@kernel
def _scatter(
    values: np.ndarray, columns: np.ndarray, starts: np.ndarray, ends: np.ndarray, place: np.ndarray, dense: np.ndarray
) -> None:
    for i in range(len(starts)):
        for k in range(uint64(starts[i]), uint64(ends[i])):
            j = place[uint64(columns[k])]
            if j >= 0:
                dense[i, uint64(j)] = values[k]


@kernel
def _mark(
    values: np.ndarray, columns: np.ndarray, starts: np.ndarray, ends: np.ndarray, probes: np.ndarray, marks: np.ndarray
) -> None:
    for i in range(len(starts)):
        first = second = length = 0.0
        for k in range(uint64(starts[i]), uint64(ends[i])):
            j = uint64(columns[k])
            first += values[k] * probes[j, 0]
            second += values[k] * probes[j, 1]
            length += abs(values[k]) * probes[j, 2]
        marks[0, i], marks[1, i], marks[2, i] = first, second, length
