"""The dual of the covering LP: give each conflict an amount, so that no row carries more than its weight.

Any such packing is a lower bound, whether or not it is optimal. The primal simplex method suits it, as a packing stays
feasible when a conflict is added and when a row is kept or dropped. The duals are the covering LP's shares.

A row gets a *slot*, which is a constraint of this LP, when a conflict first names it. The *variables* are numbered c
for the amount of conflict c, and −1 − s for the unused room in slot s, which is that constraint's slack.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from pmaxf.parallel.compiled import inner, kernel

_LEAST_PIVOT = 1e-7  # a smaller entry of a column may be a rounded zero
_OVERFILL = 1e-10  # what the ratio test lets a row exceed its weight by, for a larger pivot (Harris, 1973)
_LEAST_GAIN = 1e-4  # for each unit of a variable that enters
_ROOM_PREFERENCE = 2.0  # on the gain of freeing a slot: that shrinks the basis, which makes later pivots cheaper
_UNCHANGED = 1e-13  # a pivot leaves a line of the inverse as it is if its entry in the pivot's column is this small

SLOTS, CONFLICTS, PIVOTS = range(3)
"""The entries of `PackingLP.counts`."""


class PackingLP(NamedTuple):
    counts: np.ndarray  # the slots and conflicts in use, and the pivots so far
    conflicts: np.ndarray  # listed by their slots
    slot_of: np.ndarray  # each row's; −1 for a row without one
    row_of: np.ndarray  # each slot's
    inverse: np.ndarray  # of the basis, transposed: the line of a slot with room to spare is a unit vector
    basic: np.ndarray  # the variable at each position of the basis
    values: np.ndarray  # of those variables
    duals: np.ndarray  # of the slots
    column: np.ndarray  # the entering one, times the inverse


def empty_lp(n_rows: int, n_slots: int, n_conflicts: int, width: int) -> PackingLP:
    """With space for so many slots and conflicts, each of up to `width` − 1 rows."""
    return PackingLP(
        counts=np.zeros(3, np.int64),
        conflicts=np.zeros((n_conflicts, width), np.int32),
        slot_of=np.full(n_rows, -1, np.int64),
        row_of=np.zeros(n_slots, np.int64),
        inverse=np.zeros((n_slots, n_slots)),
        basic=np.zeros(n_slots, np.int64),
        values=np.zeros(n_slots),
        duals=np.zeros(n_slots),
        column=np.zeros(n_slots),
    )


@kernel
def pack(
    lp: PackingLP,
    room: np.ndarray,
    new: np.ndarray,
    amounts: np.ndarray,
    enough: float,
    most_pivots: int,
    shares: np.ndarray,
) -> float:
    """Add conflicts and pivot until the packing is optimal or over `enough`. Returns its size; `shares` gets the duals.

    `room` is a free row's weight, infinite for a kept row and zero for a dropped one. An LP that is empty starts from
    the inherited packing `amounts`, less its conflicts with a dropped row. Later conflicts come without amounts.
    """
    counts, values = lp.counts, lp.values
    is_inherited = len(amounts) > 0

    # List the conflicts. An inherited amount is first taken from the slots' room, and then pivoted into the basis.
    first = counts[CONFLICTS]
    listed_amounts = np.empty(len(new))
    for c in range(len(new)):
        if _add(lp, room, new[c], is_inherited):
            conflict = lp.conflicts[counts[CONFLICTS] - 1]
            if conflict[0] == 0:  # it has no free row, so no point agrees with the node's decisions
                return np.inf
            amount = amounts[c] if is_inherited else 0.0
            listed_amounts[counts[CONFLICTS] - 1 - first] = amount
            for k in range(1, conflict[0] + 1):
                values[conflict[k]] -= amount
    for c in range(first, counts[CONFLICTS]):
        if listed_amounts[c - first] > 0.0:
            _enter(lp, c, listed_amounts[c - first])
    size = 0.0
    for position in range(counts[SLOTS]):
        size += values[position] if lp.basic[position] >= 0 else 0.0

    # Partial pricing: most conflicts gain nothing, so only those that did are priced again, until none of them does.
    candidates, n_candidates = np.empty(counts[CONFLICTS], np.int64), 0
    for _ in range(most_pivots):
        if size > enough:
            break
        prices_all = n_candidates == 0
        if prices_all:
            n_candidates = len(candidates)
            for c in range(n_candidates):
                candidates[c] = c
        entering, best_gain = len(candidates), _LEAST_GAIN  # no variable has that number
        for slot in range(counts[SLOTS]):
            gain = -_ROOM_PREFERENCE * lp.duals[slot]
            if gain > best_gain:
                entering, best_gain = -1 - slot, gain
        priced = candidates[:n_candidates]
        n_candidates = 0
        for c in priced:
            gain = _gain(lp, c)
            if gain > _LEAST_GAIN:
                candidates[n_candidates] = c
                n_candidates += 1
                if gain > best_gain:
                    entering, best_gain = c, gain
        if best_gain > _LEAST_GAIN:
            size += _enter(lp, entering, 0.0)
        elif prices_all:
            break
    for slot in range(counts[SLOTS]):
        shares[lp.row_of[slot]] = max(lp.duals[slot], 0.0)
    return size


@kernel
def harvest(lp: PackingLP, room: np.ndarray, most_loss: float, conflicts: np.ndarray, amounts: np.ndarray) -> int:
    """Empty the LP into `conflicts` and `amounts`, which are taken out of `room`, and return their number.

    Each amount is cut to the room that is left, so the packing is feasible whatever the pivots' rounding errors were.
    Unused conflicts are kept, with no amount, unless they would lose more than `most_loss` for each unit.
    """
    packed = np.zeros(lp.counts[CONFLICTS])
    for position in range(lp.counts[SLOTS]):
        if lp.basic[position] >= 0:
            packed[lp.basic[position]] = max(lp.values[position], 0.0)
    count = 0
    for c in range(len(packed)):
        if packed[c] > 0.0 or _gain(lp, c) > -most_loss:
            size, amount = lp.conflicts[c, 0], packed[c]
            conflicts[count, 0] = size
            for k in range(1, size + 1):
                conflicts[count, k] = row = lp.row_of[lp.conflicts[c, k]]
                amount = min(amount, room[row])
            for k in range(1, size + 1):
                room[conflicts[count, k]] -= amount
            amounts[count] = amount
            count += 1
    for slot in range(lp.counts[SLOTS]):
        lp.slot_of[lp.row_of[slot]] = -1
    lp.counts[SLOTS] = lp.counts[CONFLICTS] = 0
    return count


@inner
def _add(lp: PackingLP, room: np.ndarray, conflict: np.ndarray, is_inherited: bool) -> bool:
    """List a conflict by its free rows. False if the LP is full, or if a row has been dropped since it was found."""
    counts = lp.counts
    n_new_slots = 0
    for k in range(1, conflict[0] + 1):
        row = conflict[k]
        if is_inherited and room[row] == 0.0:
            return False
        n_new_slots += 0.0 < room[row] < np.inf and lp.slot_of[row] < 0
    if counts[CONFLICTS] == len(lp.conflicts) or counts[SLOTS] + n_new_slots > len(lp.row_of):
        return False
    size = 0
    for k in range(1, conflict[0] + 1):
        row = conflict[k]
        if 0.0 < room[row] < np.inf:
            if lp.slot_of[row] < 0:  # a new slot, whose room is basic
                slot = counts[SLOTS]
                counts[SLOTS] += 1
                lp.slot_of[row], lp.row_of[slot] = slot, row
                for other in range(slot):
                    lp.inverse[slot, other] = lp.inverse[other, slot] = 0.0
                lp.inverse[slot, slot] = 1.0
                lp.basic[slot] = -1 - slot
                lp.values[slot] = room[row]
                lp.duals[slot] = 0.0
            size += 1
            lp.conflicts[counts[CONFLICTS], size] = lp.slot_of[row]
    lp.conflicts[counts[CONFLICTS], 0] = size
    counts[CONFLICTS] += 1
    return True


@inner
def _gain(lp: PackingLP, variable: int) -> float:
    """The reduced cost: how much the packing grows for each unit of a variable."""
    if variable < 0:
        return -lp.duals[-1 - variable]
    gain, conflict = 1.0, lp.conflicts[variable]
    for k in range(uint64(1), uint64(conflict[0] + 1)):
        gain -= lp.duals[uint64(conflict[k])]
    return gain


@inner
def _enter(lp: PackingLP, variable: int, amount: float) -> float:
    """Move a nonbasic variable from `amount` the way that gains, until it is basic or zero. Returns the gain."""
    n_slots, column, values = lp.counts[SLOTS], lp.column, lp.values
    gain = _gain(lp, variable)
    way = 1.0 if gain > -_LEAST_PIVOT else -1.0

    # How fast each basic variable falls: the sum of the inverse's lines for the variable's slots.
    for p in range(n_slots):
        column[p] = 0.0
    for k in range(1 if variable < 0 else lp.conflicts[variable, 0]):
        line = lp.inverse[-1 - variable if variable < 0 else lp.conflicts[variable, k + 1]]
        for p in range(n_slots):
            column[p] += way * line[p]

    # Harris's ratio test: the longest step that overfills little, and then the largest pivot within it.
    longest = np.inf
    for p in range(n_slots):
        if column[p] > _LEAST_PIVOT and max(values[p], 0.0) + _OVERFILL < longest * column[p]:
            longest = (max(values[p], 0.0) + _OVERFILL) / column[p]
    position, pivot = -1, _LEAST_PIVOT
    for p in range(n_slots):
        if column[p] > pivot and values[p] <= longest * column[p]:
            position, pivot = p, column[p]
    step = max(values[position], 0.0) / pivot if position >= 0 else np.inf
    if way < 0.0 and amount <= step:  # the variable reaches zero first, and stays nonbasic
        position, step = -1, amount
    if step == np.inf:
        return 0.0

    for p in range(n_slots):
        values[p] -= step * column[p]
    if position >= 0:
        values[position] = amount + way * step
        lp.basic[position] = variable
        for slot in range(n_slots):
            line = lp.inverse[slot]
            if abs(line[position]) > _UNCHANGED:
                factor = line[position] / pivot
                for p in range(n_slots):
                    line[p] -= factor * column[p]
                line[position] = way * factor
                lp.duals[slot] += gain * way * factor
        lp.counts[PIVOTS] += 1
    return gain * way * step
