"""A fill-reducing order for a sparse symmetric matrix, which stops where the rest is better factored as dense.

The method is approximate minimum degree on a quotient graph (Amestoy, Davis and Duff 1996). An eliminated node becomes
an *element*, which stands for the clique of its neighbours. Stopping early spares the costliest part of the ordering,
and so there is no need for the supervariables that would make that part cheap.
"""

import numpy as np

from pmaxf.parallel.compiled import inner, kernel

_DENSE_SHARE = 0.25  # a column this full, of what is left, is quicker in LAPACK
_LEAST_BLOCK = 60  # a smaller block is not worth a call to LAPACK
_DENSE_NODE = 10  # times the root of the order: a node with more neighbours is dense, as in AMD
_VARIABLE, _ELEMENT, _GONE = 0, 1, 2


def sparse_pivots(graph_starts: np.ndarray, nodes: np.ndarray, is_first: np.ndarray, most_flops: float) -> np.ndarray:
    """The nodes to eliminate one by one, in order. All the others form the dense block.

    The graph lists each node's neighbours. The nodes that are `is_first` have no edge between them, and go first.
    The ordering gives up, and leaves the rest dense, once the factorisation would take `most_flops`.
    """
    lengths = np.diff(graph_starts).astype(np.int32)
    state = np.where(is_first, _ELEMENT, _VARIABLE).astype(np.int8)
    # Nodes with very many neighbours would be visited at nearly every step, and would come last anyway.
    is_dense = ~is_first & (lengths > max(_DENSE_NODE * np.sqrt(len(lengths)), _LEAST_BLOCK))
    state[is_dense] = _GONE
    starts, lists = graph_starts[:-1].copy(), nodes.copy()
    order, degree = np.empty(len(state), np.int32), np.zeros(len(state), np.int32)
    _first_degrees(starts, lengths, lists, state, degree)
    # Room for the elements, which is doubled whenever they fill it.
    pool, end, done, flops = lists, len(lists), 0, 0.0
    while True:
        pool = np.concatenate([pool[:end], np.empty(2 * end + len(state), np.int32)])
        count, end, flops, is_finished = _eliminate(
            starts, lengths, pool, end, state, degree, order[done:], is_dense.sum(), flops, most_flops
        )
        done += count
        if is_finished:
            break
    last = np.flatnonzero(is_dense)
    is_whole = len(last) < _LEAST_BLOCK and not np.any(state == _VARIABLE)
    return np.concatenate([np.flatnonzero(is_first), order[:done], last[: len(last) * is_whole]])


@kernel
def _first_degrees(
    starts: np.ndarray, lengths: np.ndarray, lists: np.ndarray, state: np.ndarray, degree: np.ndarray
) -> None:
    """Drop the nodes that are gone from every list, and count each variable's neighbours, also through elements."""
    seen = np.full(len(state), -1)
    for i in range(len(state)):
        end = starts[i]
        for k in range(starts[i], starts[i] + lengths[i]):
            lists[end] = lists[k]
            end += state[lists[k]] != _GONE
        lengths[i] = end - starts[i]
    for i in range(len(state)):
        seen[i] = i
        for k in range(starts[i], starts[i] + lengths[i] * (state[i] == _VARIABLE)):
            node = lists[k]
            first, last = (starts[node], starts[node] + lengths[node]) if state[node] == _ELEMENT else (k, k + 1)
            for place in range(first, last):
                degree[i] += seen[lists[place]] != i
                seen[lists[place]] = i


@kernel
def _eliminate(
    starts: np.ndarray,
    lengths: np.ndarray,
    pool: np.ndarray,
    end: int,
    state: np.ndarray,
    degree: np.ndarray,
    order: np.ndarray,
    dense_nodes: int,
    flops: float,
    most_flops: float,
) -> tuple[int, int, float, bool]:
    """Eliminate variables of least degree, until the rest is dense (True) or the pool is full (False).

    A variable's list has its neighbours of both kinds, and an element's list its variables.
    """
    size = len(state)
    # The variables of each degree form a ring, through the extra node size + degree.
    after, before = np.arange(2 * size + 1), np.arange(2 * size + 1)
    left = 0  # variables
    for i in range(size):
        if state[i] == _VARIABLE:
            _link(after, before, i, size + degree[i])
            left += 1
    seen = np.full(size, -1)  # for each node, the last pivot that has visited it
    outside = np.zeros(size, np.int64)
    count, least = 0, 0  # the pivots so far, and a lower bound on the degrees
    while left > 0 and flops <= most_flops:
        if end + left > len(pool):
            return count, end, flops, False
        while after[size + least] >= size:
            least += 1
        pivot, first = after[size + least], end
        seen[pivot] = pivot
        for k in range(starts[pivot], starts[pivot] + lengths[pivot]):  # the new element's variables
            node = pool[k]
            begin, stop = (starts[node], starts[node] + lengths[node]) if state[node] == _ELEMENT else (k, k + 1)
            for place in range(begin, stop if state[node] != _GONE else begin):
                if seen[pool[place]] != pivot:
                    seen[pool[place]] = pivot
                    pool[end] = pool[place]
                    end += 1
        width = end - first
        if left + dense_nodes >= _LEAST_BLOCK and width + dense_nodes / 2 > _DENSE_SHARE * (left + dense_nodes):
            break
        for k in range(starts[pivot], starts[pivot] + lengths[pivot]):  # it absorbs the pivot's elements
            if state[pool[k]] == _ELEMENT:
                state[pool[k]] = _GONE
        _unlink(after, before, pivot)
        state[pivot] = _GONE
        order[count] = pivot
        count += 1
        left -= 1
        flops += width * width

        for place in range(first, end):  # how many variables of each older element lie outside the new one
            i = pool[place]
            for k in range(starts[i], starts[i] + lengths[i]):
                node = pool[k]
                if state[node] == _ELEMENT:
                    outside[node] = (outside[node] if seen[node] == pivot else lengths[node]) - 1
                    seen[node] = pivot
        for place in range(first, end):  # prune each variable's list, and bound its degree
            i = pool[place]
            kept, bound = starts[i], width - 1
            for k in range(starts[i], starts[i] + lengths[i]):
                node = pool[k]
                if state[node] == _ELEMENT and outside[node] == 0:  # it lies wholly within the new element
                    state[node] = _GONE
                if state[node] == _ELEMENT or (state[node] == _VARIABLE and seen[node] != pivot):
                    pool[kept] = node
                    kept += 1
                    bound += outside[node] if state[node] == _ELEMENT else 1
            pool[kept] = pivot
            lengths[i] = kept + 1 - starts[i]
            degree[i] = min(bound, degree[i] + width - 2, left - 1)
            least = min(least, degree[i])
            _unlink(after, before, i)
            _link(after, before, i, size + degree[i])
        state[pivot], starts[pivot], lengths[pivot] = _ELEMENT, first, width
    return count, end, flops, True


@inner
def _link(after: np.ndarray, before: np.ndarray, node: int, ring: int) -> None:
    """Put a node at the front of a ring."""
    after[node], before[node] = after[ring], ring
    before[after[ring]] = node
    after[ring] = node


@inner
def _unlink(after: np.ndarray, before: np.ndarray, node: int) -> None:
    before[after[node]] = before[node]
    after[before[node]] = after[node]
