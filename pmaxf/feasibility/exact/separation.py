"""Find conflicts whose rows are cheap: the cuts of the covering LP, by a tabu search on the alternative polyhedron.

The irreducible conflicts of G·x ≥ h are the vertices of {y ≥ 0: Gᵀy = 0, Σy = 1} at which hᵀy > 0 (Gleeson and Ryan,
1990). `find_conflict` goes to one such vertex. A simplex tableau gives every neighbour of a vertex, so `walk` can
price each by the rows that it names. A row's `cost` is its share in the covering LP's solution.
"""

from typing import NamedTuple

import numpy as np

from pmaxf.parallel.compiled import inner, kernel

# Tolerances. The multipliers add up to one.
_LEAST_PIVOT = 1e-9  # a smaller entry of the tableau may be a rounded zero
_ZERO = 1e-8  # a smaller multiplier names no row
_TIE = 1e-12  # multipliers are raised by about this much at random, to break ties in the ratio test
_LEAST_CONTRADICTION = 1e-6  # a neighbour must keep this part of hᵀy to count as a conflict
_LEAST_VIOLATION = 1e-3  # of a cut that is worth reporting

# `find_conflict` gives up after this many pivots, plus this many for each dimension, in case it cycles.
_MOST_PIVOTS = 100
_MOST_PIVOTS_PER_DIMENSION = 50

# The price of a neighbour.
_SIZE_PRICE = 0.02  # added to a free row's cost, so that of two equally cheap conflicts the smaller is preferred
# Most steps swap one costless row for another. What leads them towards dropping a dear row is that its price rises by
# this factor for each average multiplier that it has.
_MULTIPLIER_PRICE = 1.5
_STANDSTILL_PRICE = 1.5  # in average shares, of a step that changes no multiplier
_NOISE_PRICE = 0.2  # in average shares, at most; it breaks the many ties of data with few distinct values
# A row that has left may not return for this many steps, plus up to this many at random, which breaks longer cycles.
_TABU_STEPS = 2
_MORE_TABU_STEPS = 6


class Tableau(NamedTuple):
    """With r the rank of G: r + 1 basic rows of G, and every row as a combination of those."""

    entries: np.ndarray  # r + 2 lines, the last being the rate at which each row would raise hᵀy
    y: np.ndarray  # the basic multipliers, followed by −hᵀy
    basis: np.ndarray


def empty_tableau(rank: int, m: int) -> Tableau:
    return Tableau(np.zeros((rank + 2, m)), np.zeros(rank + 2), np.zeros(rank + 1, np.int64))


@inner
def _pivot(tableau: Tableau, position: int, row: int) -> None:
    entries, y = tableau.entries, tableau.y
    source, scale = entries[position], 1.0 / entries[position, row]
    for i in range(len(source)):
        source[i] *= scale
    source[row] = 1.0
    y[position] *= scale
    for j in range(len(y)):
        factor, target = entries[j, row], entries[j]
        if j != position and factor != 0.0:
            for i in range(len(source)):
                target[i] -= factor * source[i]
            y[j] -= factor * y[position]
    tableau.basis[position] = row


@kernel
def find_conflict(
    tableau: Tableau,
    coordinates: np.ndarray,
    basis: np.ndarray,
    sign: np.ndarray,
    limit: np.ndarray,
    cost: np.ndarray,
    random: np.ndarray,
) -> bool:
    """Go to a conflict among the rows sign·g·x ≥ limit of finite cost, cheap ones first. False if there is none.

    This is the dual simplex method in x, for the objective that `random` multipliers of the `basis` give. A violated
    row that no basic row blocks is in conflict with them, and enters on the line of Σy = 1, which is unused until then.
    """
    entries, y = tableau.entries, tableau.y
    rank, m = coordinates.shape

    # Start at the x where the rows of `basis` are tight. The last line then holds each row's violation at x.
    sum_line, violation = entries[rank], entries[rank + 1]
    for i in range(m):
        sum_line[i] = 1.0
        violation[i] = limit[i]
    for j in range(rank):
        tableau.basis[j] = basis[j]
        y[j] = 1.0 + random[j]
        for i in range(m):
            entries[j, i] = coordinates[j, i] * sign[i] * sign[basis[j]]
            sum_line[i] -= entries[j, i]
            violation[i] -= entries[j, i] * limit[basis[j]]
    for j in range(rank):
        violation[basis[j]] = 0.0

    for _ in range(_MOST_PIVOTS + _MOST_PIVOTS_PER_DIMENSION * rank):
        # The row that is most violated for its price enters.
        row, most = -1, 0.0
        for i in range(m):
            if violation[i] > most * (_SIZE_PRICE + cost[i]):
                row, most = i, violation[i] / (_SIZE_PRICE + cost[i])
        if row < 0:
            break
        # The ratio test, except that a basic row of infinite cost leaves whenever it can.
        position, steepest = rank, 0.0
        for j in range(rank):
            entry = entries[j, row]
            if cost[tableau.basis[j]] == np.inf and abs(entry) > _LEAST_PIVOT:
                position, steepest = j, np.inf
            elif entry > _LEAST_PIVOT and entry > steepest * y[j]:
                position, steepest = j, entry / y[j]
        if position == rank or steepest == np.inf:
            # Multipliers start afresh: at the conflict, or as a new objective once such a row has left the basis.
            for j in range(rank + 2):
                y[j] = 1.0 if j == rank else 0.0
        _pivot(tableau, position, row)
        if position == rank:
            return True
        for j in range(rank):
            y[j] = y[j] if y[j] > 0.0 else 1.0 + random[j]
    return False


@kernel
def walk(tableau: Tableau, cost: np.ndarray, steps: int, random: np.ndarray, found: np.ndarray) -> int:
    """Step from conflict to cheapest neighbour, and return how many of cost below one were written to `found`.

    `cost` is negative for the rows that are not free. `random` has a number for each row and each step, and one more.
    """
    entries, y, basis = tableau.entries, tableau.y, tableau.basis
    m, n_basic = len(cost), len(basis)
    price, entering_y, neighbour_price, barred_until = np.empty(m), np.empty(m), np.empty(m), np.zeros(m)
    for i in range(m):
        price[i] = 0.0 if cost[i] < 0.0 else cost[i] + _SIZE_PRICE
    for j in range(n_basic):
        barred_until[basis[j]] = np.inf
    multiplier_price = _MULTIPLIER_PRICE * n_basic
    n_found, last_key = 0, -1
    for step in range(steps):
        # Report this conflict, unless it has the last one's free rows. A sum over those serves as their key.
        total_cost, key = 0.0, 0
        for j in range(n_basic):
            y[j] = y[j] if y[j] > _TIE else 0.0
            if y[j] > _ZERO and cost[basis[j]] >= 0.0:
                total_cost += cost[basis[j]]
                key += (basis[j] + 1) * (basis[j] + m)
        if total_cost < 1.0 - _LEAST_VIOLATION and key != last_key:
            _write(tableau, found[n_found])
            n_found += 1
            last_key = key
            if n_found == len(found) or key == 0:  # a conflict without a free row closes the node
                break

        # The ratio test for every row at once: how large its multiplier would be, were it to enter.
        for i in range(m):
            entering_y[i] = 0.0  # its inverse, at first
        for j in range(n_basic):
            line, inverse = entries[j], 1.0 / (y[j] + _TIE * (1.0 + random[step + j]))
            for i in range(m):
                rate = line[i] * inverse
                entering_y[i] = rate if rate > entering_y[i] else entering_y[i]

        # The price of each neighbour that is still a conflict: of the entering row, and then of the rows that stay.
        contradiction, contradiction_rates = -y[n_basic], entries[n_basic]
        noise = random[step:]
        for i in range(m):
            entering_y[i] = 1.0 / entering_y[i]
            moves = entering_y[i] > _ZERO
            own_price = price[i] * (1.0 + multiplier_price * entering_y[i]) if moves else _STANDSTILL_PRICE / n_basic
            own_price += _NOISE_PRICE / n_basic * noise[i]
            is_conflict = contradiction + entering_y[i] * contradiction_rates[i] > _LEAST_CONTRADICTION * contradiction
            neighbour_price[i] = own_price if is_conflict & (barred_until[i] <= step) else np.inf
        for j in range(n_basic):
            line, y_before, row_price = entries[j], y[j], price[basis[j]]
            if row_price > 0.0:
                for i in range(m):
                    y_after = y_before - entering_y[i] * line[i]
                    neighbour_price[i] += row_price + row_price * multiplier_price * y_after if y_after > _ZERO else 0.0

        # Pivot to the cheapest.
        row, least = -1, np.inf
        for i in range(m):
            if neighbour_price[i] < least:
                row, least = i, neighbour_price[i]
        if row < 0:
            break
        position, steepest = -1, 0.0
        for j in range(n_basic):
            rate = entries[j, row] / (y[j] + _TIE * (1.0 + random[step + j]))
            if entries[j, row] > _LEAST_PIVOT and rate > steepest:
                position, steepest = j, rate
        if position < 0:
            break
        barred_until[row] = np.inf
        barred_until[basis[position]] = step + _TABU_STEPS + _MORE_TABU_STEPS * random[step]
        _pivot(tableau, position, row)
    return n_found


@inner
def _write(tableau: Tableau, conflict: np.ndarray) -> None:
    """The number of rows and the rows. The one with the largest multiplier comes last, as the check divides by it."""
    size, heaviest, largest = 0, 0, 0.0
    for j in range(len(tableau.basis)):
        if tableau.y[j] > _ZERO:
            size += 1
            conflict[size] = tableau.basis[j]
            if tableau.y[j] > largest:
                heaviest, largest = size, tableau.y[j]
    conflict[0] = size
    conflict[heaviest], conflict[size] = conflict[size], conflict[heaviest]
