"""`NodeSolver`: the bound of one node of the tree, from the covering LP and rounds of cuts.

A round walks among the conflicts that the LP's solution covers too little, checks those it finds, and packs them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pmaxf.feasibility.exact import farkas, packing_lp, separation
from pmaxf.feasibility.exact.covering import DROPPED, FREE, Covering
from pmaxf.feasibility.work import CALL, SLICE

_STEPS, _CUTS, _PIVOTS_PER_CUT = 30, 15, 10  # the most in one round
_WINDOW, _HOPE = 3, 12.0  # rounds go on while this many times the gain of the last few would close the node
_FRESH_ROUNDS = 30  # the least for a node that inherits no conflicts
_MOST_ROUNDS = 40  # before the LP is built afresh, which clears its rounding errors and its stale conflicts
_MOST_LOSS = 0.3  # a child inherits the unused conflicts that the LP's solution covers by less than 1 + this
_MOST_SLOTS = 1000  # the inverse of the LP's basis is dense
_MARGIN = 4.0  # in excuses: conflicts are sought with this much to spare, so that they pass the check
_OFFSETS = 4096  # into one table of random numbers
_NO_AMOUNTS = np.zeros(0)


@dataclass(frozen=True)
class Packed:
    """Conflicts by their free rows, and the amount of each in a packing. A node's children start from it."""

    conflicts: np.ndarray
    amounts: np.ndarray

    @staticmethod
    def nothing() -> "Packed":
        return Packed(np.zeros((0, 1), np.int32), np.zeros(0))


@dataclass(frozen=True)
class Relaxed:
    bound: float
    packed: Packed
    room: np.ndarray
    """The weight of each free row that the packing leaves unused. Dropping the row adds that much to the bound."""
    shares: np.ndarray
    """How much of each free row the covering LP gives up."""
    satisfiable: np.ndarray | None
    """A mask of rows that seem able to hold together, and would then beat the best point."""
    is_rising: bool
    """Whether more rounds would be better than branching."""
    work: float


class _NodeRows(NamedTuple):
    """The rows as one node sees them: sign·g·x ≥ limit. Weights are in the LP's unit."""

    sign: np.ndarray
    limit: np.ndarray
    room: np.ndarray  # as `packing_lp.pack` takes it
    shares: np.ndarray  # the covering LP's solution, and −1 for a row that is not free
    enough: float  # a larger packing closes the node


class NodeSolver:
    """It holds the kernels' workspace, and solves one node at a time."""

    def __init__(self, covering: Covering, rng: np.random.Generator) -> None:
        self.covering = covering
        # The LP's tolerances suit weights near 1.
        self._unit = 2.0 ** round(float(np.log2(covering.system.typical_weight)))
        self._weight = covering.weight / self._unit
        rank, m = covering.coordinates.shape
        slots, width = min(m, _MOST_SLOTS), rank + 2
        self._tableau = separation.Tableau(np.zeros((width, m)), np.zeros(width), np.zeros(rank + 1, np.int64))
        self._lp = packing_lp.empty_lp(m, slots, 4 * slots + _CUTS * _MOST_ROUNDS, width)
        self._cuts = np.zeros((_CUTS, width), np.int32)
        self._harvest = Packed(np.zeros_like(self._lp.conflicts), np.zeros(len(self._lp.conflicts)))
        self._random, self._offset = rng.random(m + _STEPS + 1 + _OFFSETS), 0
        self._round_work = CALL / 4 + 6.0 * _STEPS * m * (rank + 4)
        self._start_work = CALL + 3.0 * m * (rank + 2) ** 2
        self._work = 0.0
        self._satisfiable: np.ndarray | None = None

    def solve(self, decisions: np.ndarray, inherited: Packed, cutoff: float) -> Relaxed:
        """Raise the bound of the node with these decisions, but no further than past `cutoff`."""
        covering, paid = self.covering, self.covering.paid(decisions)
        is_free, is_dropped = decisions == FREE, decisions == DROPPED
        sign = np.where(is_dropped, -1.0, 1.0)
        rows = _NodeRows(
            sign=sign,
            limit=sign * covering.h - covering.excuse,
            room=np.where(is_free, self._weight, np.where(is_dropped, 0.0, np.inf)),
            shares=np.where(is_free, 0.0, -1.0),
            enough=(cutoff - paid) / self._unit,
        )
        self._work, self._satisfiable = 2 * CALL, None
        sizes = [self._pack(rows, inherited, len(self._lp.conflicts))]
        least_rounds, cuts = _WINDOW if len(inherited.amounts) else _FRESH_ROUNDS, 0
        while self._deserves_a_round(sizes, rows.enough, least_rounds) and (cuts or self._start_walk(rows)):
            cuts = separation.walk(self._tableau, rows.shares, _STEPS, self._draws(), self._cuts)
            cuts = farkas.keep_proved(covering.G, sign, rows.limit, covering.box, self._cuts[:cuts])
            self._work += self._round_work
            sizes.append(self._pack(rows, Packed(self._cuts[:cuts], _NO_AMOUNTS), _PIVOTS_PER_CUT * cuts))

        packed = self._harvested(rows.room)
        return Relaxed(
            bound=np.inf if sizes[-1] == np.inf else paid + self._unit * float(packed.amounts.sum()),
            packed=packed,
            room=self._unit * rows.room,
            shares=np.maximum(rows.shares, 0.0),
            satisfiable=self._satisfiable,
            is_rising=sizes[-1] <= rows.enough and _is_closing_in(sizes, rows.enough),
            work=self._work,
        )

    def _deserves_a_round(self, sizes: list[float], enough: float, least_rounds: int) -> bool:
        """`sizes` are the packing's, before each round so far and now."""
        rounds = len(sizes) - 1
        if sizes[-1] > enough or rounds == _MOST_ROUNDS or (rounds >= _WINDOW and self._work > SLICE):
            return False
        return rounds < least_rounds or _is_closing_in(sizes, enough)

    def _pack(self, rows: _NodeRows, new: Packed, most_pivots: int) -> float:
        lp = self._lp
        size = packing_lp.pack(lp, rows.room, new.conflicts, new.amounts, rows.enough, most_pivots, rows.shares)
        slots, conflicts, pivots = lp.counts.tolist()
        self._work += pivots * (slots * (slots + 100.0) + 30.0 * conflicts)
        lp.counts[packing_lp.PIVOTS] = 0
        return size

    def _start_walk(self, rows: _NodeRows) -> bool:
        """Go to a conflict, if there is any: one that is left after rounding the LP's solution, or else a cheap one."""
        price = self._rounded(rows.shares, rows.enough)
        if self._find_conflict(rows, price):
            return True
        self._satisfiable = np.isfinite(price) & (rows.sign > 0)
        return self._find_conflict(rows, np.maximum(rows.shares, 0.0))

    def _rounded(self, shares: np.ndarray, affordable: float) -> np.ndarray:
        """The shares, made infinite for as many of the largest as a better point could give up."""
        price = np.maximum(shares, 0.0)
        rows = np.flatnonzero(price)
        rows = rows[np.argsort(-price[rows], kind="stable")]
        price[rows[np.cumsum(self._weight[rows]) <= affordable]] = np.inf
        return price

    def _find_conflict(self, rows: _NodeRows, price: np.ndarray) -> bool:
        covering, draws = self.covering, self._draws()
        limit = rows.limit - (_MARGIN - 1) * covering.excuse
        self._work += self._start_work
        return separation.find_conflict(
            self._tableau, covering.coordinates, covering.basis, rows.sign, limit, price, draws
        )

    def _harvested(self, room: np.ndarray) -> Packed:
        conflicts, amounts = self._harvest.conflicts, self._harvest.amounts
        count = packing_lp.harvest(self._lp, room, _MOST_LOSS, conflicts, amounts)
        return Packed(conflicts[:count, : 1 + conflicts[:count, 0].max(initial=0)].copy(), amounts[:count].copy())

    def _draws(self) -> np.ndarray:
        """Random numbers for one kernel. Drawing them afresh would cost as much as a small walk."""
        self._offset = (self._offset + 997) % _OFFSETS
        return self._random[self._offset :]


def _is_closing_in(sizes: list[float], enough: float) -> bool:
    gain = sizes[-1] - sizes[max(len(sizes) - 1 - _WINDOW, 0)]
    return gain > 1e-9 * sizes[-1] and _HOPE * gain > enough - sizes[-1]
