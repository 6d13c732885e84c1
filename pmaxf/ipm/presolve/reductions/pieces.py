"""A row with variables of its own is a convex, piecewise linear cost of the rest of the row. This states it as rows.

Let t be the rest of the row, and let piece k be a variable u_k in [low_k, high_k] that costs price_k a unit, with
t + Σ u_k = 0. The row's own limits are one more piece, in [−b_upper, −b] at no price. For a dual y, the pieces that are
cheaper than y are at their upper ends and the others at their lower ends, which fixes t. So each interval between two
neighbouring prices is a *kink*: a target for t, and a range of duals. A dual `shift` moves into the linear cost, and
what is left of each kink is an ordinary row, with the length of its range as its weight.

For example, take r + u − v = 5 with u, v ≥ 0 at costs of 0.9 and 0.1. The prices are 0.9 and −0.1, so there is one
kink: the target 5, with duals in [−0.1, 0.9]. Shifted by −0.1, it is the row r ≥ 5 of weight 1, and a cost of 0.1·r.
"""

from dataclasses import dataclass

import numpy as np
from numba.extending import register_jitable

from pmaxf.ipm.presolve.reductions.step import scaled_ends
from pmaxf.parallel.compiled import OPTIONS, kernel

MOST_PIECES = 6
"""Each further piece can make one more copy of its row."""
_inlined = register_jitable(forceinline=True, **OPTIONS)  # a call would count references to each of its arrays
_SAME_PRICE = 1e-15  # a price is a quotient, so equal prices can differ by their rounding


@dataclass(frozen=True)
class Kinked:
    """Rows that stand for groups of pieces. A group's dual is its shift plus the duals of its rows."""

    group: np.ndarray
    """For each row, the group that it belongs to."""
    b: np.ndarray
    b_upper: np.ndarray
    weight: np.ndarray
    shift: np.ndarray
    """For each group."""
    constant: float
    """What the objective gains besides −shift·t."""

    def duals(self, y: np.ndarray, scale: float) -> np.ndarray:
        return scale * self.shift + np.bincount(self.group, y, len(self.shift))


class Pieces:
    """Groups of pieces: group g has limits on its sum, and the variables from `starts[g]` to `starts[g + 1]`.

    Piece k is `entry[k]` times a variable with the given cost and bounds. Groups that are not `is_usable` get no rows:
    they are too long, or their pieces alone make the objective unbounded or leave it a free direction.
    """

    def __init__(
        self,
        starts: np.ndarray,
        entry: np.ndarray,
        cost: np.ndarray,
        bounds: tuple[np.ndarray, np.ndarray],
        limits: tuple[np.ndarray, np.ndarray],
    ) -> None:
        self._starts, self._entry, self._price = starts, entry, cost / entry
        self._bounds, self._limits = bounds, limits
        groups, most_rows = len(starts) - 1, 2 * len(starts) + len(entry)
        self.is_usable = np.zeros(groups, bool)
        self._dual_range = np.zeros((2, groups))
        group, rows, shift = np.empty(most_rows, np.int64), np.empty((3, most_rows)), np.zeros(groups)
        size, constant = _as_rows(self._data(1.0), self.is_usable, self._dual_range, group, rows, shift)
        self.rows = Kinked(group[:size], rows[0, :size], rows[1, :size], rows[2, :size], shift, constant)

    def values(self, rest: np.ndarray, noise: np.ndarray, scale: float) -> np.ndarray:
        """The cheapest variables for each group's t. At most one in a group is off its bounds, by more than `noise`."""
        return _cheapest(self._data(scale), rest, noise)

    def duals(self, y: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
        """From the duals of `rows`, each group's dual and each variable's reduced cost."""
        dual = np.clip(self.rows.duals(y, scale), *scaled_ends(self._dual_range, scale))
        price = scale * self._price
        excess = price - np.repeat(dual, np.diff(self._starts))
        excess[np.abs(excess) <= 4 * _SAME_PRICE * np.abs(price)] = 0.0
        return dual, self._entry * excess

    def _data(self, scale: float) -> tuple[np.ndarray, ...]:
        ends = (scaled_ends(values, scale) for values in (*self._bounds, *self._limits))
        return self._starts, self._entry, self._price, *ends


def kinks_as_rows(target: np.ndarray, low: np.ndarray, high: np.ndarray) -> Kinked:
    """A row for each cost max y·(target − t) over low ≤ y ≤ high. Its weight is zero where low equals high."""
    rows, shift = np.empty((3, len(low))), np.empty(len(low))
    _single_kinks(target, low, high, rows, shift)
    return Kinked(np.arange(len(low)), rows[0], rows[1], rows[2], shift, float(shift @ target))


@_inlined
def _shift(low: float, high: float) -> float:
    """The end or the middle of a range of duals, whichever is nearest zero and so disturbs the linear cost least."""
    if low == -np.inf and high == np.inf:
        return 0.0
    end, middle = low if abs(low) <= abs(high) else high, (low + high) / 2
    return middle if abs(middle) < abs(end) else end


@_inlined
def _write_row(rows: np.ndarray, row: int, target: float, low: float, high: float, shift: float) -> None:
    """Write the b, b_upper and weight of a kink, whose duals less `shift` lie on one side of zero or evenly on both."""
    rows[0, row] = target if high > shift else -np.inf
    rows[1, row] = target if low < shift else np.inf
    rows[2, row] = (high - low) / 2 if low < shift < high else high - low


@kernel
def _single_kinks(target: np.ndarray, low: np.ndarray, high: np.ndarray, rows: np.ndarray, shift: np.ndarray) -> None:
    for k in range(len(target)):
        shift[k] = _shift(low[k], high[k])
        _write_row(rows, k, target[k], low[k], high[k], shift[k])


# A group is worked on in a small `table`, with a line for each piece. Its source is its variable, or −1 for the limits.
_PRICE, _LOW, _HIGH, _SOURCE = range(4)


@_inlined
def _tie_order(low: float, high: float) -> int:
    """The order of pieces that have one price: open below, closed, free, open above."""
    return 2 * (high == np.inf) + (low > -np.inf)


@_inlined
def _sort_group(data: tuple[np.ndarray, ...], g: int, table: np.ndarray) -> tuple[int, int, int, float]:
    """Put a group's pieces into `table` in order of price.

    Returns four things: their number; `first`, the last piece that has no lower end, or −1; `last`, the first piece
    that has no upper end, or their number; and the limit of an equality, which needs no piece. The group's dual must
    lie between the prices of `first` and `last`, or one of those two would run off to infinity.
    """
    starts, entry, price, lower, upper, b, b_upper = data
    count, is_equality = 0, b[g] == b_upper[g]
    for k in range(starts[g] - (not is_equality), starts[g + 1]):
        if k < starts[g]:  # one more piece, for the row's limits
            own, low, high, source = 0.0, -b_upper[g], -b[g], -1
        else:
            own, low, high, source = price[k], entry[k] * lower[k], entry[k] * upper[k], k
            low, high = min(low, high), max(low, high)
        place = count
        while place > 0:  # an insertion sort
            other = table[place - 1, _PRICE]
            own = other if abs(own - other) <= _SAME_PRICE * abs(own) else own
            goes_later = _tie_order(low, high) >= _tie_order(table[place - 1, _LOW], table[place - 1, _HIGH])
            if own > other or (own == other and goes_later):
                break
            for field in range(4):
                table[place, field] = table[place - 1, field]
            place -= 1
        table[place, _PRICE], table[place, _LOW], table[place, _HIGH], table[place, _SOURCE] = own, low, high, source
        count += 1
    first, last = -1, count
    for k in range(count):
        first = k if table[k, _LOW] == -np.inf else first
        last = min(k, last) if table[k, _HIGH] == np.inf else last
    return count, first, last, b[g] if is_equality else 0.0


@_inlined
def _total(table: np.ndarray, count: int, raised: int, lowered: int) -> float:
    """The sum of the pieces before `raised` at their upper ends, and of those from `lowered` at their lower ends."""
    total = 0.0
    for k in range(count):
        total += table[k, _HIGH] if k < raised else table[k, _LOW] if k >= lowered else 0.0
    return total


@kernel
def _as_rows(
    data: tuple[np.ndarray, ...],
    is_usable: np.ndarray,
    dual_range: np.ndarray,
    group: np.ndarray,
    rows: np.ndarray,
    shifts: np.ndarray,
) -> tuple[int, float]:
    """Fill the five arrays for `Pieces`. Returns the number of rows, and the constant of the objective."""
    starts, size, constant = data[0], 0, 0.0
    table, prices = np.empty((MOST_PIECES + 1, 4)), np.empty(MOST_PIECES + 3)
    for g in range(len(shifts)):
        if starts[g + 1] - starts[g] > MOST_PIECES:
            continue
        count, first, last, limit = _sort_group(data, g, table)
        if first > last:
            continue
        # Kink k lies between prices[k] and prices[k + 1]. There, the pieces before k are at their upper ends.
        prices[0], prices[count + 1] = -np.inf, np.inf
        for k in range(count):
            prices[k + 1] = table[k, _PRICE]
        is_usable[g] = True
        dual_range[0, g], dual_range[1, g] = prices[first + 1], prices[last + 1]

        shift = prices[first + 1]
        for k in range(first + 1, last + 1):  # the shift comes from the kink whose range is nearest zero
            if prices[k] < prices[k + 1] and (prices[k] < 0 or shift == prices[k]):
                shift = _shift(prices[k], prices[k + 1])
        shifts[g] = shift

        begin = size
        for k in range(first + 1, last + 1):
            if prices[k] < prices[k + 1]:
                _write_row(rows, size, limit - _total(table, count, k, k), prices[k], prices[k + 1], shift)
                group[size] = g
                size += 1
        end = size - 1
        if begin < end and rows[0, begin] == -np.inf and rows[1, end] == np.inf and rows[2, begin] == rows[2, end]:
            rows[0, begin] = rows[0, end]  # an upper and a lower limit of one weight are a range
            size -= 1

        # With the shift as the dual, each piece is at the end that its remaining price favours.
        constant += shift * limit
        for k in range(count):
            excess = table[k, _PRICE] - shift
            constant += excess * (table[k, _LOW] if excess > 0 else table[k, _HIGH] if excess < 0 else 0.0)
    return size, constant


@kernel
def _cheapest(data: tuple[np.ndarray, ...], rest: np.ndarray, noise: np.ndarray) -> np.ndarray:
    starts, entry, _, lower, upper, _, _ = data
    values, table = np.zeros(len(entry)), np.empty((MOST_PIECES + 1, 4))
    for g in range(len(rest)):
        if starts[g + 1] - starts[g] > MOST_PIECES:
            continue
        count, first, last, limit = _sort_group(data, g, table)
        # Raise the pieces in order of price until they add up to what is needed. The last one is the marginal one.
        needed, marginal = limit - rest[g], max(first, 0)
        while marginal < min(last, count - 1) and _total(table, count, marginal + 1, marginal + 1) < needed:
            marginal += 1
        for place in range(count):
            k = int(table[place, _SOURCE])
            if k < 0:
                continue
            is_raised, is_lowered = place < marginal, place > marginal
            if place == marginal:
                share = needed - _total(table, count, marginal, marginal + 1)
                is_raised, is_lowered = share >= table[place, _HIGH] - noise[g], share <= table[place, _LOW] + noise[g]
                values[k] = min(max(share / entry[k], lower[k]), upper[k])
            if is_raised or is_lowered:
                values[k] = upper[k] if is_raised == (entry[k] > 0) else lower[k]
    return values
