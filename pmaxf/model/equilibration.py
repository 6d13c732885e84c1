"""Column scales that balance a matrix, so that each column adds about as much to a row's terms as any other.

One of three methods is used, by the shape of the matrix. `units` then brings the scales to the size of the limits.

    well connected    by the norms of the columns
    own columns       the same for the columns that all rows share; slack columns follow their rows
    any other         Curtis and Reid's least squares on the logarithms of the entries
"""

import numpy as np

from pmaxf.model.problem import Problem
from pmaxf.parallel.compiled import kernel

OWN_ENTRIES = 4
"""A column with at most so many entries may belong to its rows, as a slack does."""
NOISE = 1e-13
"""A number this small beside its neighbours is a rounding error, and sets no scale."""

_ELONGATED = 10  # rows for each column, or columns for each row, of a tall or a wide matrix
_MANY_ENTRIES = 50_000  # with fewer, Curtis and Reid's method costs little whatever the shape
_MANY_DENSE_ENTRIES, _WELL_FILLED = 2_000_000, 0.2  # for a matrix that is neither tall nor wide

# Curtis and Reid's method.
_DATA_WEIGHT = 0.25  # the weight of b and c against one entry of A
_NO_LIMIT = 1e10  # times its row's entries: a limit this far away that allows zero stands in for infinity
_MOST_STEPS, _LOG_TOLERANCE = 200, 0.02  # of conjugate gradients. Scales within 2% are good enough


def balanced_scales(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """The column scales, and each row's terms at an x of that size. Collective."""
    rows = problem.rows
    if is_well_connected(problem):
        return scales_by_norms(problem), rows.balanced_sizes
    if _has_own_columns(problem):
        column = _own_column_scales(problem)
    else:
        column = _rebalanced(problem, _geometric_scales(problem))
    return column, rows.dot(column, absolute=True)


def scales_by_norms(problem: Problem) -> np.ndarray:
    """Scales that make each column's mean entry the same. They need no pass."""
    return problem.totals.column_fill / or_one(problem.column_norms)


def is_well_connected(problem: Problem) -> bool:
    """Whether every column meets so many rows that its norm is a good scale."""
    entries = problem.rows.entries
    if problem.m >= _ELONGATED * problem.n:
        return entries > _MANY_ENTRIES
    is_wide = problem.n >= _ELONGATED * problem.m
    is_large = entries > (_MANY_ENTRIES if is_wide else _MANY_DENSE_ENTRIES)
    return is_large and bool(problem.rows.column_fill.mean() > _WELL_FILLED)


def nearer_limit(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The smaller magnitude of the two, since the larger often stands in for infinity. Zero if both are infinite."""
    size = np.minimum(np.abs(low), np.abs(high))
    return np.where(size < np.inf, size, 0.0)


def or_one(values: np.ndarray) -> np.ndarray:
    """The values, with one in place of any that is not positive."""
    return np.where(values > 0, values, 1.0)


def _rebalanced(problem: Problem, column: np.ndarray) -> np.ndarray:
    """The scales after one sweep that gives each row a 1-norm of one, and then each column."""
    norms = problem.rows.combine(1 / or_one(problem.rows.dot(column, absolute=True)), absolute=True)
    return np.where(norms > 0, 1 / or_one(norms), column)


def _has_own_columns(problem: Problem) -> bool:
    """Whether the problem is large, and tall but for columns that belong to a few rows each, such as slacks."""
    counts = problem.totals.column_counts
    shared = counts[counts > OWN_ENTRIES]
    return problem.m >= _ELONGATED * len(shared) and bool(shared.sum() > max(_MANY_ENTRIES, problem.entries / 4))


def _own_column_scales(problem: Problem) -> np.ndarray:
    """The shared columns are scaled by their norms. Their rows pass that size on to the rows' own columns."""
    rows, counts = problem.rows, problem.totals.column_counts
    by_norms = counts / problem.m / or_one(rows.column_norms)
    column = np.where(counts > OWN_ENTRIES, by_norms, 0.0)  # zero marks a column or row that has no scale yet
    row = rows.dot(column, absolute=True)
    newly_sized = row
    for _ in range(OWN_ENTRIES):  # an own column may be linked to the shared ones only through others
        inverse = np.divide(1.0, newly_sized, out=np.zeros(len(row)), where=newly_sized > 0)
        norms = rows.combine(inverse, absolute=True)
        column = np.where((column > 0) | (norms == 0), column, 1 / norms)
        if not problem.team.any(np.any((column == 0) & (counts > 0))):
            break
        unsized = np.flatnonzero(row == 0)
        newly_sized = np.zeros(len(row))
        newly_sized[unsized] = row[unsized] = rows.view(unsized).dot(column, absolute=True)
    return np.where(column > 0, column, by_norms)


def _geometric_scales(problem: Problem) -> np.ndarray:
    """Curtis and Reid (1972): the scales that minimise Σ (log|a_ij| + log row_i + log column_j)².

    The limits count as one more column, and the costs as one more row. The best row scales for given column scales
    are means, so they are eliminated, and conjugate gradients solve the normal equations for the columns' logarithms.
    """
    team, n, matrix = problem.team, problem.n, problem.rows.to_sparse()
    m = matrix.shape[0]
    row, size = np.repeat(np.arange(m), np.diff(matrix.indptr)), np.abs(matrix.data)
    is_real = size > NOISE * np.minimum(np.bincount(row, size)[row], problem.column_norms[matrix.indices])
    row, column, size = row[is_real], matrix.indices[is_real].astype(np.uint32), size[is_real]
    starts = np.searchsorted(row, np.arange(m + 1))

    def by_row(values: np.ndarray | None) -> np.ndarray:
        return np.bincount(row, values, m)

    def by_column(values: np.ndarray | None) -> np.ndarray:
        return team.sum(np.bincount(column, values, n).astype(np.float64))

    limit = nearer_limit(problem.b, problem.b_upper)
    limit[(problem.b <= 0) & (problem.b_upper >= 0) & (limit > _NO_LIMIT * by_row(size))] = 0.0
    limit_weight, cost_weight = _DATA_WEIGHT * (limit > 0), _DATA_WEIGHT * (problem.c != 0)
    row_count, column_count = or_one(by_row(None) + limit_weight), by_column(None) + cost_weight
    cost_share = cost_weight / (cost_weight.sum() or 1.0)

    def imbalance(logs: np.ndarray, row_constants: np.ndarray) -> np.ndarray:
        """Each column's sum of logarithms, once every row and the costs have been given a mean of zero."""
        means = team.sum(_row_means_by_column(starts, column, logs, row_constants, row_count))
        return column_count * logs - means - cost_weight * (cost_share @ logs)

    entry_logs, cost_logs = np.log(size), np.log(or_one(np.abs(problem.c)))
    row_logs = by_row(entry_logs) + limit_weight * np.log(or_one(limit))
    logs = np.zeros(n)
    residual = -by_column(entry_logs) - imbalance(logs, row_logs) - cost_weight * (cost_logs - cost_share @ cost_logs)

    diagonal, no_constants = or_one(column_count), np.zeros(m)
    direction, last_energy = np.zeros(n), 1.0
    for _ in range(_MOST_STEPS):
        preconditioned = residual / diagonal
        if team.all(np.abs(preconditioned).max() < _LOG_TOLERANCE):
            break
        energy = residual @ preconditioned
        direction = preconditioned + energy / last_energy * direction
        image = imbalance(direction, no_constants)
        length = energy / (direction @ image)
        logs += length * direction
        residual -= length * image
        last_energy = energy
    return np.exp(logs)


@kernel
def _row_means_by_column(
    starts: np.ndarray, columns: np.ndarray, logs: np.ndarray, constants: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """For each column, the sum over its rows of (the row's constant + the `logs` of its columns) / its count."""
    sums = np.zeros(len(logs))
    for i in range(len(counts)):
        total = constants[i]
        for k in range(starts[i], starts[i + 1]):
            total += logs[columns[k]]
        for k in range(starts[i], starts[i + 1]):
            sums[columns[k]] += total / counts[i]
    return sums
