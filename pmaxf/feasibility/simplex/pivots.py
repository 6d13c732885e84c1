"""The kernels behind `vertex.Simplex`: moves between the vertices of an arrangement of half-spaces g·x ≥ h.

Here a *row* is one of the m half-spaces, and its *slack* is g·x − h. A vertex is n tight rows, its *basis*. Edge j is
the direction that raises the slack of basic row j by one and keeps the others tight. So the edges are the inverse of
the basis, which a pivot updates by a rank-one change. Where no row is basic yet, a *pin* holds one coordinate instead,
and may be released either way at no cost. Thus any point is a vertex.

The file has three parts:

1. A pivot: `_aim` along an edge, list the rows that it crosses by `_next_crossing`, and `_move` to one of them.
2. `minimise`, the simplex method for the elastic LP. A step goes on through rows for as long as the total cost falls,
   as in Barrodale and Roberts's method for median regression (1973).
3. `walk`, simulated annealing of the violated weight over the vertices.

They share a file because Numba's cache would miss a change to a pivot in another. Array operations are written as
loops, which compile far sooner, and indices are cast to uint64 where that spares a test for negative ones.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from pmaxf.parallel.compiled import inner, lean_kernel

# Tolerances. Rates are those along an edge of length one.
NOISE = 1e-11  # a smaller rate is a rounding error
_TIGHT = 1e-200  # the slack of a basic row: satisfied, and safe to divide by
_LEAST_PIVOT = 0.01 * NOISE  # `refactor` takes a row with no larger rate to depend on the others
_UNCHANGED = 1e-17  # a pivot leaves an edge as it is if the entering row's rate along it is this small
_REFINEMENTS = 2  # of the point, in `refactor`

# The simplex method.
_FLAT = 1e-9  # a line search ends when this part of its first slope is left
_SWAMPED = 1e-3  # the gradient is summed afresh once its heaviest row is this much lighter than a past one

# The walk. Weights and temperatures are in typical row weights.
_STEADY_PIVOT = 1e4 * NOISE  # a smaller pivot spoils the edges, so its vertex is less likely to be drawn
_MOST_CROSSINGS = 400  # that a hop looks at along its edge
# A hop looks no further once the violated weight is this much, plus so many temperatures, above the least on the edge.
_HOPELESS_RISE = 4.0
_HOPELESS_TEMPERATURES = 6.0
_STAY = 0.5  # the Boltzmann weight of not hopping
_EXCHANGE_COOLING = 0.5  # of the temperature, for the hops within an exchange
_HEAVIEST = 1e30  # stands in for a hard row's weight in a difference

# `_aim` uses about 2√m/3 lanes, in whole vectors.
LANE_VECTOR = 16
_ROOT_ROWS_PER_VECTOR = 24

# Measured costs, in the unit of `work`.
SPARSE_ENTRY_WORK = 6  # a product through an index
_SINGLE_ENTRY_WORK = 0.55  # a large product is as slow as its reading, so single precision nearly halves it
_GATHER_WORK = 10.0  # an entry of the edges that is read out of order
_EDGE_WORK = 60.0  # starting on one edge's update, and its length
_AIM_WORK = 3000.0
_AIM_ROW_WORK = 12.0
_LANE_WORK = 20.0  # for each lane, in finding one crossing
_GRADIENT_ROW_WORK = 15.0
_DRAW_WORK = 150.0  # one Boltzmann weight and one random number
_TARGET_ROW_WORK = 6.0

_NONE: Any = np.int64(-1)  # for a plain -1, Numba would compile each function that receives it a second time


class Arrangement(NamedTuple):
    """m half-spaces, with rows of length about one."""

    # Gᵀ, in one of three forms: dense in double or single precision, or CSR. The other two are empty.
    double: np.ndarray
    single: np.ndarray
    column_starts: np.ndarray
    column_rows: np.ndarray
    column_values: np.ndarray
    # G as CSR, followed by the identity for the pins.
    row_starts: np.ndarray
    row_columns: np.ndarray
    row_values: np.ndarray
    h: np.ndarray
    weight: np.ndarray  # about one, or infinite for a hard row
    longest_step: float  # of a walk: far enough out, rounding errors would pass for solutions


class Vertex(NamedTuple):
    x: np.ndarray
    slack: np.ndarray
    basis: np.ndarray  # the row at each of n positions; m + j stands for the pin of coordinate j
    edges: np.ndarray  # n × n, one edge to a line
    lengths: np.ndarray  # of the edges
    work: np.ndarray  # one number, to which every kernel adds
    # Scratch space.
    gains: np.ndarray  # the rate of one row, or of the objective, along each edge
    rates: np.ndarray  # the rate of each row along one edge
    nearness: np.ndarray  # one over the step along that edge to each row; not positive if it is never crossed
    spare: np.ndarray  # at least 2n + m + LANE_VECTOR numbers. Between `_aim` and `_move`, it holds the lanes


class BestVertex(NamedTuple):
    """Enough of a walk's best vertex to return to it."""

    weight: np.ndarray  # one number
    x: np.ndarray
    basis: np.ndarray


class WayBack(NamedTuple):
    """Scratch space from which an exchange is undone."""

    x: np.ndarray
    slack: np.ndarray
    pivots: np.ndarray  # for each pivot, its position in the basis and the row that left


# Part 1: a pivot.


@inner
def _add_dense_product(columns: np.ndarray, direction: np.ndarray, out: np.ndarray) -> None:
    """Four columns are taken at a time, so that `out` is read and written a quarter as often."""
    n = len(direction)
    for j in range(0, n, 4):
        # The last group repeats a column, with zero to multiply it by.
        j1, j2, j3 = min(j + 1, n - 1), min(j + 2, n - 1), min(j + 3, n - 1)
        d0, d1 = direction[j], direction[j1] * (j + 1 < n)
        d2, d3 = direction[j2] * (j + 2 < n), direction[j3] * (j + 3 < n)
        g0, g1, g2, g3 = columns[j], columns[j1], columns[j2], columns[j3]
        for i in range(len(out)):
            out[i] += d0 * g0[i] + d1 * g1[i] + d2 * g2[i] + d3 * g3[i]


@inner
def _multiply(rows: Arrangement, direction: np.ndarray, out: np.ndarray) -> float:
    """Write G·direction to `out`, and return the work."""
    for i in range(len(out)):
        out[i] = 0.0
    if rows.double.size:
        _add_dense_product(rows.double, direction, out)
        return float(rows.double.size)
    if rows.single.size:
        _add_dense_product(rows.single, direction, out)
        return _SINGLE_ENTRY_WORK * rows.single.size
    starts, indices, values = rows.column_starts, rows.column_rows, rows.column_values
    work = 0.0
    for j in range(len(direction)):
        factor = direction[j]
        if factor != 0.0:
            for k in range(uint64(starts[j]), uint64(starts[j + 1])):
                out[indices[k]] += factor * values[k]
            work += SPARSE_ENTRY_WORK * (starts[j + 1] - starts[j])
    return work


@inner
def _add_row(rows: Arrangement, row: int, factor: float, out: np.ndarray) -> None:
    columns, values = rows.row_columns, rows.row_values
    for k in range(uint64(rows.row_starts[row]), uint64(rows.row_starts[row + 1])):
        out[columns[k]] += factor * values[k]


@inner
def _set_gains(vertex: Vertex, g: np.ndarray) -> None:
    """Set `gains` to the rate at which g·x grows along each edge."""
    edges, gains = vertex.edges, vertex.gains
    for j in range(len(gains)):
        total = 0.0
        for k in range(len(gains)):
            total += edges[j, k] * g[k]
        gains[j] = total
    vertex.work[0] += edges.size


@inner
def _set_row_gains(rows: Arrangement, vertex: Vertex, row: int) -> None:
    """Set `gains` to the rate at which this row's slack grows along each edge."""
    first, last = uint64(rows.row_starts[row]), uint64(rows.row_starts[row + 1])
    edges, gains = vertex.edges, vertex.gains
    n = len(gains)
    if SPARSE_ENTRY_WORK * (last - first) > n:
        dense_row = vertex.spare
        for k in range(n):
            dense_row[k] = 0.0
        _add_row(rows, row, 1.0, dense_row)
        _set_gains(vertex, dense_row)
        return
    columns, values = rows.row_columns, rows.row_values
    for j in range(n):
        total = 0.0
        for k in range(first, last):
            total += edges[j, columns[k]] * values[k]
        gains[j] = total
    vertex.work[0] += _GATHER_WORK * n * (last - first)


@inner
def _enter_basis(vertex: Vertex, position: int, row: int) -> None:
    """Make the row whose `gains` are set basic at `position`: Gauss-Jordan elimination on the edges."""
    edges, gains, lengths = vertex.edges, vertex.gains, vertex.lengths
    n = len(gains)
    new_edge = vertex.spare
    for k in range(n):
        new_edge[k] = edges[position, k] / gains[position]
    changed_edges = 1
    for j in range(n):
        gain = gains[j]
        if j != position and abs(gain) > _UNCHANGED * lengths[j]:
            squares = 0.0
            for k in range(n):
                value = edges[j, k] - gain * new_edge[k]
                edges[j, k] = value
                squares += value * value
            lengths[j] = np.sqrt(squares)
            changed_edges += 1
    for k in range(n):
        edges[position, k] = new_edge[k]
    lengths[position] /= abs(gains[position])
    vertex.basis[position] = row
    vertex.work[0] += changed_edges * (2.0 * n + _EDGE_WORK)


@lean_kernel
def refactor(rows: Arrangement, vertex: Vertex) -> None:
    """Rebuild the edges, the point and the slacks from the basis, which clears the rounding errors of past pivots."""
    x, slack, basis, edges, gains = vertex.x, vertex.slack, vertex.basis, vertex.edges, vertex.gains
    m, n = len(slack), len(x)

    # Start from n pins.
    old_basis = vertex.spare[n:]
    for j in range(n):
        old_basis[j] = basis[j]
        basis[j] = m + j
        for k in range(n):
            edges[j, k] = 0.0
        edges[j, j] = vertex.lengths[j] = 1.0

    # Each row replaces the pin that gives the largest pivot. The first n turns take the rows with one entry, such as
    # bounds, which cost nothing and keep the edges sparse. The next n take the others.
    for turn in range(2 * n):
        row = int(old_basis[turn % n])
        has_one_entry = rows.row_starts[row + 1] - rows.row_starts[row] == 1
        if row < m and has_one_entry == (turn < n):
            _set_row_gains(rows, vertex, row)
            position, largest = _NONE, _LEAST_PIVOT
            for j in range(n):
                if basis[j] >= m and abs(gains[j]) > largest * vertex.lengths[j]:
                    position, largest = j, abs(gains[j]) / vertex.lengths[j]
            if position >= 0:
                _enter_basis(vertex, position, row)

    # Iterative refinement moves x onto the basic rows. The last sweep only computes the slacks.
    for sweep in range(_REFINEMENTS + 1):
        vertex.work[0] += _multiply(rows, x, slack) + edges.size
        for i in range(m):
            slack[i] -= rows.h[i]
        for j in range(n):
            if basis[j] < m and sweep < _REFINEMENTS:
                for k in range(n):
                    x[k] -= slack[basis[j]] * edges[j, k]
    for i in range(m):
        if slack[i] == 0.0:
            slack[i] = _TIGHT
    for row in basis:
        if row < m:
            slack[row] = _TIGHT


@inner
def _aim(rows: Arrangement, vertex: Vertex, position: int, sign: float) -> int:
    """Set `rates` and `nearness` along `sign` times an edge, and prepare `_next_crossing`. Returns the lanes' number.

    Few of the rows are ever crossed, so they are not sorted. Row i belongs to *lane* i modulo that number, and each
    lane holds the greatest nearness among its rows. So the next crossing takes a look at the lanes, and through one.
    """
    rates, slack, nearness, lanes = vertex.rates, vertex.slack, vertex.nearness, vertex.spare
    m = len(slack)
    vertex.work[0] += _multiply(rows, vertex.edges[position], rates) + _AIM_ROW_WORK * m + _AIM_WORK
    for row in vertex.basis:
        if row < m:
            rates[row] = 0.0
    noise = NOISE * vertex.lengths[position]
    for i in range(m):
        rate = sign * rates[i] if abs(rates[i]) > noise else 0.0
        rates[i] = rate
        nearness[i] = -rate / slack[i]
    n_lanes = LANE_VECTOR * (1 + int(np.sqrt(m)) // _ROOT_ROWS_PER_VECTOR)
    for k in range(n_lanes):
        lanes[k] = 0.0
    for first in range(0, m, n_lanes):
        part = nearness[first : first + n_lanes]
        for k in range(len(part)):
            lanes[k] = part[k] if part[k] > lanes[k] else lanes[k]
    return n_lanes


@inner
def _next_crossing(nearness: np.ndarray, lanes: np.ndarray, n_lanes: int) -> int:
    """The next row that the edge crosses, or -1. It is taken out of its lane."""
    lane, nearest = -1, 0.0
    for k in range(n_lanes):
        if lanes[k] > nearest:
            lane, nearest = k, lanes[k]
    if lane < 0:
        return -1
    row, second_nearest = -1, 0.0
    for i in range(lane, len(nearness), n_lanes):
        value = nearness[uint64(i)]
        if value == nearest and row < 0:
            row = i
        else:
            second_nearest = max(second_nearest, value)
    nearness[row] = 0.0
    lanes[lane] = second_nearest
    return row


@inner
def _move(rows: Arrangement, vertex: Vertex, position: int, sign: float, row: int) -> None:
    """Follow the edge last aimed along as far as `row`, which becomes basic."""
    x, slack, rates = vertex.x, vertex.slack, vertex.rates
    step = -slack[row] / rates[row]
    for k in range(len(x)):
        x[k] += sign * step * vertex.edges[position, k]
    for i in range(len(slack)):
        value = slack[i] + step * rates[i]
        slack[i] = value if value != 0.0 else _TIGHT
    leaving = vertex.basis[position]
    if leaving < len(slack):
        slack[leaving] = sign * max(step, _TIGHT)
    slack[row] = _TIGHT
    _set_row_gains(rows, vertex, row)
    _enter_basis(vertex, position, row)


# Part 2: the simplex method.


@lean_kernel
def minimise(
    rows: Arrangement, vertex: Vertex, cost: np.ndarray, most_steps: int, ascent: np.ndarray, is_summed: np.ndarray
) -> bool:
    """Pivot towards the least Σ cost·shortfall. True at the optimum, where -`gains` are the basic rows' duals.

    A row of infinite cost stays satisfied if it is, and is ignored if it is not. The last two arrays are scratch
    space: `ascent` is Σ cost·g over the violated rows, which is minus the gradient, and `is_summed` marks those rows.
    """
    slack, basis, gains, lengths = vertex.slack, vertex.basis, vertex.gains, vertex.lengths
    m, n = len(slack), len(basis)
    heaviest_summed = np.inf  # since `ascent` was last zero; infinite, so that the first step clears it
    for _ in range(most_steps):
        # Update `ascent` by the rows that have changed sides. Taking heavy rows out of the sum leaves errors that
        # would swamp the light ones, so it then starts afresh.
        n_violated, heaviest = 0, 0.0
        for i in range(m):
            if slack[i] < 0.0 and 0.0 < cost[i] < np.inf:
                n_violated += 1
                heaviest = max(heaviest, cost[i])
        if heaviest < _SWAMPED * heaviest_summed:
            heaviest_summed = 0.0
            for k in range(n):
                ascent[k] = 0.0
            for i in range(m):
                is_summed[i] = False
        heaviest_summed = max(heaviest_summed, heaviest)
        for i in range(m):
            if (slack[i] < 0.0 and 0.0 < cost[i] < np.inf) != is_summed[i]:
                is_summed[i] = not is_summed[i]
                _add_row(rows, i, cost[i] if is_summed[i] else -cost[i], ascent)
        _set_gains(vertex, ascent)
        vertex.work[0] += _GRADIENT_ROW_WORK * m

        # Choose the steepest edge. Going backwards along it violates its basic row, at that row's cost.
        position, sign = _NONE, 0.0
        steepest = NOISE * heaviest_summed * np.sqrt(n_violated)
        for j in range(n):
            own_cost = cost[basis[j]] if basis[j] < m else 0.0
            slope = max(gains[j], -gains[j] - own_cost) / lengths[j]
            if slope > steepest:
                position, sign, steepest = j, np.sign(gains[j]), slope
        if position < 0:
            return True

        # Go on through the rows until the cost stops falling. Each row that is crossed flattens the slope.
        n_lanes = _aim(rows, vertex, position, sign)
        slope = steepest * lengths[position]
        flat = _FLAT * slope
        entering = _NONE
        while slope > flat:
            crossed = _next_crossing(vertex.nearness, vertex.spare, n_lanes)
            if crossed < 0:
                break
            vertex.work[0] += _LANE_WORK * n_lanes
            if cost[crossed] > 0.0 and (cost[crossed] < np.inf or slack[crossed] > 0.0):
                entering = crossed
                slope -= cost[crossed] * abs(vertex.rates[crossed])
        if entering < 0:
            return False
        _move(rows, vertex, position, sign, entering)
    return False


# Part 3: the walk.


@inner
def _uniform(state: np.ndarray) -> float:
    """The next number in (0, 1) of Marsaglia's xorshift64 generator. Passing NumPy's would triple the compile time."""
    bits = state[0]
    bits ^= bits << uint64(13)
    bits ^= bits >> uint64(7)
    bits ^= bits << uint64(17)
    state[0] = bits
    return ((bits >> uint64(12)) + 0.5) / 2.0**52


@inner
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    """`target[:] = source` takes seconds to compile."""
    for i in range(len(source)):
        target[i] = source[i]


@inner
def _violated_weight(weight: np.ndarray, slack: np.ndarray) -> float:
    total = 0.0
    for i in range(len(slack)):
        total += weight[i] if slack[i] < 0.0 else 0.0
    return total


@inner
def _hop(
    rows: Arrangement, vertex: Vertex, position: int, sign: float, temperature: float, stay: float, random: np.ndarray
) -> bool:
    """Move to one of the vertices along an edge, drawn with Boltzmann weight. Returns whether it moved.

    `stay` is the weight of not moving. The draw is reservoir sampling: each vertex in turn replaces the choice so far
    with its share of the total so far. The weights are relative to the least `rise` yet seen, so none overflows.
    """
    weight, slack, rates = rows.weight, vertex.slack, vertex.rates
    leaving, length = vertex.basis[position], vertex.lengths[position]
    rise = weight[leaving] if sign < 0.0 and leaving < len(slack) else 0.0  # of the violated weight
    if rise == np.inf:
        return False
    n_lanes = _aim(rows, vertex, position, sign)
    chosen, total = _NONE, stay
    least_rise = 0.0 if stay else np.inf
    for _ in range(_MOST_CROSSINGS):
        crossed = _next_crossing(vertex.nearness, vertex.spare, n_lanes)
        if crossed < 0 or abs(slack[crossed] / rates[crossed]) * length > rows.longest_step:
            break
        vertex.work[0] += _LANE_WORK * n_lanes + _DRAW_WORK
        # At its own vertex a row holds. So a violated one is won before the draw, and a satisfied one lost after it.
        if slack[crossed] < 0.0:
            rise -= min(weight[crossed], _HEAVIEST)
        if rise < least_rise:
            total *= np.exp((rise - least_rise) / temperature)
            least_rise = rise
        steadiness = min(1.0, abs(rates[crossed]) / (_STEADY_PIVOT * length)) ** 2
        chance = steadiness * np.exp((least_rise - rise) / temperature)
        total += chance
        if _uniform(random) * total < chance:
            chosen = crossed
        if slack[crossed] > 0.0:
            rise += weight[crossed]
        if rise > least_rise + _HOPELESS_RISE + _HOPELESS_TEMPERATURES * temperature:
            break
    if chosen >= 0:
        _move(rows, vertex, position, sign, chosen)
    return chosen >= 0


@inner
def _pick_target(vertex: Vertex, weight: np.ndarray, random: np.ndarray) -> int:
    """The nearest, for its weight, of a random sample of the violated rows, or -1. The sample's size is log-uniform."""
    slack = vertex.slack
    violated, n_violated = vertex.nearness, 0  # the list borrows that array
    for i in range(len(slack)):
        violated[n_violated] = i
        n_violated += (slack[i] < 0.0) & (weight[i] > 0.0)
    vertex.work[0] += _TARGET_ROW_WORK * len(slack)
    if n_violated == 0:
        return -1
    target, nearest = -1, np.inf
    for _ in range(int(n_violated ** _uniform(random))):
        row = int(violated[int(_uniform(random) * n_violated)])
        if -slack[row] / weight[row] < nearest:
            target, nearest = row, -slack[row] / weight[row]
    return target


@inner
def _edge_towards(rows: Arrangement, vertex: Vertex, target: int, affordable: float, random: np.ndarray) -> int:
    """The steepest edge that nears `target` at no loss, or else one that gives up an affordable weight, or -1."""
    basis, gains, lengths = vertex.basis, vertex.gains, vertex.lengths
    _set_row_gains(rows, vertex, target)
    position, steepest = -1, NOISE
    for j in range(len(basis)):
        is_pin = basis[j] >= len(vertex.slack)
        slope = (abs(gains[j]) if is_pin else gains[j]) / lengths[j]
        if slope > steepest:
            position, steepest = j, slope
    if position >= 0:
        return position
    # The basic rows that block the way conflict with the target. Light ones with large multipliers are likeliest to go.
    steepest = 0.0
    for j in range(len(basis)):
        if gains[j] < -NOISE * lengths[j] and rows.weight[basis[j]] <= affordable:
            slope = -gains[j] / (lengths[j] * rows.weight[basis[j]]) * _uniform(random)
            if slope > steepest:
                position, steepest = j, slope
    return position


@lean_kernel
def walk(
    rows: Arrangement,
    vertex: Vertex,
    temperature: float,
    work: float,
    exchange_chance: float,
    random: np.ndarray,
    best: BestVertex,
    way_back: WayBack,
    pivots_per_refactoring: int,
) -> None:
    """Spend `work` on random moves at one temperature, and keep in `best` the last of the best vertices seen.

    A move is a *hop* along a random edge, or an *exchange*: hop towards one violated row until it holds, giving up
    rows that block the way, and then go back unless Metropolis's rule accepts the new weight.
    """
    x, slack, basis, weight = vertex.x, vertex.slack, vertex.basis, rows.weight
    current = _violated_weight(weight, slack)
    n_pivots = 0
    last_work = vertex.work[0] + work
    while vertex.work[0] < last_work and current > 0.0:
        vertex.work[0] += 2 * _DRAW_WORK
        target = _pick_target(vertex, weight, random) if _uniform(random) < exchange_chance else _NONE
        if target < 0:
            position = int(_uniform(random) * len(x))
            sign = 1.0 if _uniform(random) < 0.5 else -1.0
            if _hop(rows, vertex, position, sign, temperature, _STAY, random):
                current = _violated_weight(weight, slack)
                n_pivots += 1
        else:  # an exchange; as a function of its own, it would add to the first call's compile time
            before = current
            acceptable = current - temperature * np.log(_uniform(random))
            _copy(x, way_back.x)
            _copy(slack, way_back.slack)
            n_hops = 0
            while n_hops < len(way_back.pivots) and slack[target] < 0.0:
                position = _edge_towards(rows, vertex, target, acceptable - current + weight[target], random)
                if position < 0:
                    break
                way_back.pivots[n_hops, 0] = position
                way_back.pivots[n_hops, 1] = basis[position]
                sign = 1.0 if vertex.gains[position] > 0.0 else -1.0
                if not _hop(rows, vertex, position, sign, _EXCHANGE_COOLING * temperature, 0.0, random):
                    break
                current = _violated_weight(weight, slack)
                n_hops += 1
            n_pivots += n_hops
            if current > acceptable:
                for hop in range(n_hops - 1, -1, -1):
                    _set_row_gains(rows, vertex, way_back.pivots[hop, 1])
                    _enter_basis(vertex, way_back.pivots[hop, 0], way_back.pivots[hop, 1])
                _copy(way_back.x, x)
                _copy(way_back.slack, slack)
                current = before
        if n_pivots > pivots_per_refactoring:
            refactor(rows, vertex)
            current = _violated_weight(weight, slack)
            n_pivots = 0
        if current <= best.weight[0]:
            best.weight[0] = current
            _copy(x, best.x)
            for j in range(len(basis)):
                best.basis[j] = basis[j]
