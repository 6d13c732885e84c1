"""LDLᵀ of a sparse quasi-definite matrix, with the part that fills in handed to LAPACK.

A quasi-definite matrix has a factor in any order, and each pivot's sign is known beforehand (Vanderbei 1995). The
*sparse* columns are computed left-looking, one at a time. What they leave is the *block*, which is dense.
"""

import numpy as np
import scipy.sparse as sp
from numba import uint64
from scipy.linalg import blas

from pmaxf.ipm.newton.cholesky import cholesky
from pmaxf.ipm.newton.ordering import sparse_pivots
from pmaxf.parallel.compiled import kernel

_Compressed = tuple[np.ndarray, np.ndarray, np.ndarray]  # where each line starts, the other indices, the values
_SHORT = 5  # entries: a column this short gains nothing from its supernode
_LOPSIDED = 10  # one side's outer products must cost this many times less than the other's, for that side to go first
_LONG = 5  # times the mean: a longer line on that side is left to the ordering


class Analysis:
    """The order and the sizes of the factor of [[+, Aᵀ], [A, −]], whose nodes are A's columns and then its rows."""

    def __init__(self, A: sp.csr_array, most_flops: float = np.inf) -> None:
        m, n = A.shape
        self.matrix = _both_triangles(A.indptr.astype(np.int64), A.indices.astype(np.int32), A.data, n)
        """The entries off the diagonal: where each node's start, their other nodes, and their values."""
        starts, nodes, _ = self.matrix
        pivots = sparse_pivots(starts, nodes, _short_side(np.diff(starts), n), most_flops)
        is_in_block = np.ones(n + m, bool)
        is_in_block[pivots] = False
        self.order = np.append(pivots, np.flatnonzero(is_in_block))
        """The nodes as they are eliminated. In the block, the positive pivots come first."""
        self.sign = np.where(self.order < n, 1.0, -1.0)
        place = np.empty(n + m, np.int32)
        place[self.order] = np.arange(n + m)
        self.block = n + m - len(pivots)
        """The order of the dense block."""
        self.graph = starts, place[nodes], self.order
        """The pattern, with each neighbour named by its place in the order."""
        self.counts = np.zeros(len(pivots), np.int64)
        """The entries below the diagonal in each sparse column."""
        _walk_rows(*self.graph, self.counts, np.empty(0, np.int32), most_flops)
        self.sparse_flops, self.block_flops = float(np.square(self.counts, dtype=float).sum()), self.block**3 / 3
        self.entries = int(self.counts.sum())


def _short_side(lengths: np.ndarray, n: int) -> np.ndarray:
    """The short rows of a tall matrix, or the short columns of a wide one, if ordering them would take long.

    Eliminating them first gives the normal equations, which minimum degree would come to anyway.
    """
    squares = [float(np.square(side, dtype=float).sum()) for side in (lengths[:n], lengths[n:])]
    if max(squares) <= _LOPSIDED * min(squares):
        return np.zeros(len(lengths), bool)
    is_on_side = (np.arange(len(lengths)) < n) == (squares[0] < squares[1])
    return is_on_side & (lengths <= min(_LONG * lengths[is_on_side].mean(), lengths[~is_on_side].mean()))


class Factor:
    """The factor of the analysed matrix, for one diagonal after another."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._sparse = analysis, len(analysis.counts)
        starts, rows = np.append(0, np.cumsum(analysis.counts)), np.empty(analysis.entries, np.int32)
        _walk_rows(*analysis.graph, starts[:-1].copy(), rows, np.inf)
        self._by_row = _transposed(starts, rows, np.empty(0), len(analysis.order))[:2]
        self._columns = starts, rows, np.empty(len(rows)), np.empty(self._sparse)
        self._block = np.empty((analysis.block, analysis.block), order="F")
        self._positive = int(np.sum(analysis.sign[self._sparse :] > 0))

    def factor(self, diagonal: np.ndarray) -> bool:
        """False if rounding has left a pivot zero or of the wrong sign."""
        analysis, block, p = self._analysis, self._block, self._positive
        matrix = (*analysis.graph, analysis.matrix[2], diagonal, analysis.sign)
        if not _factor_columns(*matrix, *self._by_row, *self._columns, block.T.reshape(-1)):
            return False
        # The block [[P, Bᵀ], [B, −N]] is T·diag(sign)·Tᵀ for T = [[L₁, 0], [W, L₂]], where L₂L₂ᵀ = N + WWᵀ.
        if p > 0 and not cholesky(block[:p, :p]):
            return False
        if p == len(block):
            return True
        block[p:, p:] *= -1.0
        if p > 0:
            block[p:, :p] = below = blas.dtrsm(1.0, block[:p, :p], block[p:, :p], side=1, lower=1, trans_a=1)
            block[p:, p:] = blas.dsyrk(1.0, below, 1.0, block[p:, p:], lower=1)
        return cholesky(block[p:, p:])

    def solve(self, right: np.ndarray) -> np.ndarray:
        return _solve(*self._columns, self._block.T.reshape(-1), self._analysis.order, self._analysis.sign, right)


def _both_triangles(starts: np.ndarray, columns: np.ndarray, values: np.ndarray, n: int) -> _Compressed:
    """[[0, Aᵀ], [A, 0]] by rows, from A by rows. SciPy would take longer to check a small matrix than to build it."""
    column_starts, rows, column_values = _transposed(starts, columns, values, n)
    return (
        np.append(column_starts[:-1], starts + len(values)),
        np.append(rows + n, columns),
        np.append(column_values, values),
    )


@kernel
def _transposed(starts: np.ndarray, others: np.ndarray, values: np.ndarray, width: int) -> _Compressed:
    """A compressed matrix by its other index, in the same three arrays. `values` may be empty."""
    ends, indices, moved = np.zeros(width + 2, np.int64), np.empty(len(others), np.int32), np.empty(len(values))
    for other in others:
        ends[other + 2] += 1
    for other in range(width):
        ends[other + 2] += ends[other + 1]
    for line in range(len(starts) - 1):
        for k in range(starts[line], starts[line + 1]):
            place = ends[others[k] + 1]
            indices[place], ends[others[k] + 1] = line, place + 1
            if len(values):
                moved[place] = values[k]
    return ends[:-1], indices, moved


@kernel
def _walk_rows(
    starts: np.ndarray, nodes: np.ndarray, order: np.ndarray, ends: np.ndarray, rows: np.ndarray, most_flops: float
) -> None:
    """Find each row's entries in the sparse columns, along the elimination tree (Liu 1986).

    Each entry advances its column's place in `ends`, where it is written into `rows` unless that is empty.
    """
    parent, seen, flops = np.full(len(ends), len(order)), np.full(len(ends), -1), 0.0
    for row in range(len(order)):
        for k in range(starts[order[row]], starts[order[row] + 1] if flops <= most_flops else 0):
            column = np.int64(nodes[k])
            while column < min(row, len(ends)) and seen[column] != row:
                if len(rows):
                    rows[ends[column]] = row
                seen[column], parent[column], flops = row, min(parent[column], row), flops + 2 * ends[column]
                ends[column] += 1
                column = parent[column]


# Positions are unsigned so that Numba drops its test for negative indices.
@kernel
def _factor_columns(
    graph_starts: np.ndarray,
    nodes: np.ndarray,
    order: np.ndarray,
    entries: np.ndarray,
    diagonal: np.ndarray,
    sign: np.ndarray,
    row_starts: np.ndarray,
    row_columns: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    pivots: np.ndarray,
    block: np.ndarray,
) -> bool:
    """Fill `values` and `pivots` for the sparse columns, and the lower triangle of the block by columns."""
    size, sparse = len(order), len(pivots)
    work, reached = np.zeros(size), starts.copy()  # `reached` is where each column meets the present row
    for j in range(size):
        node = uint64(order[j])
        for k in range(uint64(graph_starts[node]), uint64(graph_starts[node + uint64(1)])):
            if nodes[k] > j:
                work[uint64(nodes[k])] = entries[k]
        work[j] = diagonal[node]
        at, end = row_starts[j], row_starts[j + 1]
        while at < end:  # over the earlier columns that have an entry in row j
            c = row_columns[uint64(at)]
            first = uint64(reached[uint64(c)])
            length = uint64(starts[uint64(c + 1)]) - first
            f0 = values[first] * pivots[uint64(c)]
            # Four columns of a supernode have the same rows from here on, and share the cost of finding them.
            is_shared = length > _SHORT and at + 3 < end and row_columns[uint64(at + 3)] == c + 3
            if is_shared:
                for other in range(c + 1, c + 4):
                    is_shared &= rows[starts[other - 1]] == other and starts[other + 1] - reached[other] == length
            if not is_shared:
                for i in range(first, first + length):
                    work[uint64(rows[i])] -= f0 * values[i]
                reached[uint64(c)] += 1
                at += 1
                continue
            p1, p2, p3 = uint64(reached[c + 1]), uint64(reached[c + 2]), uint64(reached[c + 3])
            f1, f2, f3 = values[p1] * pivots[c + 1], values[p2] * pivots[c + 2], values[p3] * pivots[c + 3]
            for i in range(length):
                work[uint64(rows[first + i])] -= (
                    f0 * values[first + i] + f1 * values[p1 + i] + f2 * values[p2 + i] + f3 * values[p3 + i]
                )
            for other in range(c, c + 4):
                reached[other] += 1
            at += 4
        if j >= sparse:
            corner = (j - sparse) * (size - sparse) - sparse
            for i in range(j, size):
                block[uint64(corner + i)], work[uint64(i)] = work[uint64(i)], 0.0
            continue
        if not 0 < work[j] * sign[j] < np.inf:
            return False
        pivots[j], inverse = work[j], 1 / work[j]
        for i in range(uint64(starts[j]), uint64(starts[j + 1])):
            values[i], work[uint64(rows[i])] = work[uint64(rows[i])] * inverse, 0.0
    return True


@kernel
def _solve(
    starts: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    pivots: np.ndarray,
    block: np.ndarray,
    order: np.ndarray,
    sign: np.ndarray,
    right: np.ndarray,
) -> np.ndarray:
    """Forward through the sparse columns and the block, and back. `right` and the solution are in the nodes' order."""
    size, sparse = len(order), len(pivots)
    x, by_node, width = np.empty(size), np.empty(size), size - sparse
    for j in range(size):
        x[j] = right[uint64(order[j])]
    for j in range(sparse):
        known = x[j]
        for i in range(uint64(starts[j]), uint64(starts[j + 1])):
            x[uint64(rows[i])] -= values[i] * known
        x[j] = known / pivots[j]
    for j in range(sparse, size):
        column, below = block[(j - sparse) * (width + 1) :], x[j:]
        known = x[j] / column[0]
        for i in range(uint64(1), uint64(size - j)):
            below[i] -= column[i] * known
        x[j] = known * sign[j]
    for j in range(size - 1, sparse - 1, -1):
        column, below, total = block[(j - sparse) * (width + 1) :], x[j:], x[j]
        for i in range(uint64(1), uint64(size - j)):
            total -= column[i] * below[i]
        x[j] = by_node[order[j]] = total / column[0]
    for j in range(sparse - 1, -1, -1):
        total = x[j]
        for i in range(uint64(starts[j]), uint64(starts[j + 1])):
            total -= values[i] * x[uint64(rows[i])]
        x[uint64(j)] = by_node[uint64(order[j])] = total
    return by_node
