"""`NodeSolver`: the bound of one node of the tree, from the covering LP and rounds of cuts.

A *cut* is a conflict in which the LP's shares add up to less than one. A round walks among the conflicts to find cuts,
checks them, and adds them to the packing.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pmaxf.feasibility.exact import farkas, packing_lp, separation
from pmaxf.feasibility.exact.covering import DROPPED, FREE, Covering
from pmaxf.feasibility.work import CALL, SLICE

# The most in one round. Short rounds keep the shares that guide the walk up to date.
_STEPS = 30
_CUTS = 15
_PIVOTS_PER_CUT = 10

# Rounds go on while `_HOPE` times the gain of the last `_WINDOW` would close the node. Otherwise branching is cheaper.
_WINDOW = 3
_HOPE = 12.0
_LEAST_GAIN = 1e-9  # of the packing's size: a smaller gain is a rounding error
_FRESH_ROUNDS = 30  # the least for a node that inherits no conflicts, such as the root
_MOST_ROUNDS = 40  # before the LP is built afresh, which clears its rounding errors and its stale conflicts

_MOST_LOSS = 0.3  # a child also inherits the unused conflicts whose shares add up to less than 1 + this
_MOST_SLOTS = 1000  # the inverse of the LP's basis is dense
_INHERITED_PER_SLOT = 4  # conflicts for which the LP has space, besides the cuts
_MARGIN = 4.0  # in allowances: conflicts are sought with this much to spare, so that they pass the check

# Measured costs.
_NODE_CALLS = 2
_ROUND_CALLS = 0.25
_STEP_ENTRY_WORK = 6.0  # for each entry of the tableau
_STEP_ROW_WORK = 24.0
_START_ENTRY_WORK = 3.0  # the same in `find_conflict`, which takes about as many pivots as the tableau has lines
_PIVOT_SLOT_WORK = 100.0  # besides the update of the inverse
_PIVOT_CONFLICT_WORK = 30.0


@dataclass(frozen=True)
class Packed:
    """Conflicts by their free rows, and the amount of each in a packing. A node's children start from it."""

    conflicts: np.ndarray
    amounts: np.ndarray

    @staticmethod
    def nothing() -> "Packed":
        return Packed(np.zeros((0, 1), np.int32), np.zeros(0))


@dataclass(frozen=True)
class NodeBound:
    bound: float
    packed: Packed
    room: np.ndarray
    """The weight of each free row that the packing leaves unused. Dropping the row adds that much to the bound."""
    shares: np.ndarray
    """How much of each free row the covering LP gives up."""
    satisfiable: np.ndarray | None
    """A mask of rows that seem able to hold together, and would then beat the best point."""
    work: float


class _NodeRows(NamedTuple):
    """The rows as one node sees them: sign·g·x ≥ limit. Weights are in the LP's unit."""

    sign: np.ndarray
    limit: np.ndarray  # lowered by the row's allowance
    room: np.ndarray  # as `packing_lp.pack` takes it
    shares: np.ndarray  # the covering LP's solution, and −1 for a row that is not free
    enough: float  # a larger packing closes the node


class NodeSolver:
    """It holds the kernels' workspace, and solves one node at a time."""

    def __init__(self, covering: Covering, rng: np.random.Generator) -> None:
        self._covering, self._rng = covering, rng
        self._unit = 2.0 ** round(
            float(np.log2(covering.system.typical_weight))
        )  # the LP's tolerances suit weights near 1
        self._weight = covering.weight / self._unit

        rank, m = covering.coordinates.shape
        width = rank + 2  # of a conflict's line: its size, and up to rank + 1 rows
        n_slots = min(m, _MOST_SLOTS)
        n_conflicts = _INHERITED_PER_SLOT * n_slots + _CUTS * _MOST_ROUNDS
        self._tableau = separation.empty_tableau(rank, m)
        self._lp = packing_lp.empty_lp(m, n_slots, n_conflicts, width)
        self._cuts = np.zeros((_CUTS, width), np.int32)
        self._harvest = Packed(np.zeros((n_conflicts, width), np.int32), np.zeros(n_conflicts))
        self._round_work = _ROUND_CALLS * CALL + _STEPS * m * (_STEP_ENTRY_WORK * rank + _STEP_ROW_WORK)
        self._start_work = CALL + _START_ENTRY_WORK * m * width**2

        # Of the node being solved.
        self._work = 0.0
        self._satisfiable: np.ndarray | None = None

    def solve(self, decisions: np.ndarray, inherited: Packed, cutoff: float) -> NodeBound:
        """Raise the bound of the node with these decisions, but no further than past `cutoff`."""
        paid = self._covering.paid(decisions)
        rows = self._rows(decisions, cutoff - paid)
        self._work, self._satisfiable = _NODE_CALLS * CALL, None
        sizes = [self._pack(rows, inherited, most_pivots=len(self._lp.conflicts))]  # of the packing, round by round
        least_rounds = _WINDOW if len(inherited.amounts) else _FRESH_ROUNDS
        n_cuts = 0
        while self._deserves_a_round(sizes, rows.enough, least_rounds):
            # A walk goes on from where it stopped, unless it found nothing there.
            if n_cuts == 0 and not self._start_walk(rows):
                break
            n_cuts = self._find_cuts(rows)
            cuts = Packed(self._cuts[:n_cuts], amounts=np.zeros(0))
            sizes.append(self._pack(rows, cuts, _PIVOTS_PER_CUT * n_cuts))
        packed = self._harvested(rows.room)
        bound = np.inf if sizes[-1] == np.inf else paid + self._unit * float(packed.amounts.sum())
        shares = np.maximum(rows.shares, 0.0)
        return NodeBound(bound, packed, self._unit * rows.room, shares, self._satisfiable, self._work)

    def _rows(self, decisions: np.ndarray, affordable: float) -> _NodeRows:
        is_free, is_dropped = decisions == FREE, decisions == DROPPED
        sign = np.where(is_dropped, -1.0, 1.0)
        return _NodeRows(
            sign=sign,
            limit=sign * self._covering.h - self._covering.allowance,
            room=np.where(is_free, self._weight, np.where(is_dropped, 0.0, np.inf)),
            shares=np.where(is_free, 0.0, -1.0),
            enough=affordable / self._unit,
        )

    def _deserves_a_round(self, sizes: list[float], enough: float, least_rounds: int) -> bool:
        rounds = len(sizes) - 1
        if sizes[-1] > enough or rounds == _MOST_ROUNDS or (rounds >= _WINDOW and self._work > SLICE):
            return False
        if rounds < least_rounds:
            return True
        gain = sizes[-1] - sizes[-1 - _WINDOW]
        return gain > _LEAST_GAIN * sizes[-1] and _HOPE * gain > enough - sizes[-1]

    def _pack(self, rows: _NodeRows, new: Packed, most_pivots: int) -> float:
        """Add conflicts to the LP, and return the packing's size. This updates `rows.shares`."""
        lp = self._lp
        size = packing_lp.pack(lp, rows.room, new.conflicts, new.amounts, rows.enough, most_pivots, rows.shares)
        n_slots, n_conflicts, n_pivots = lp.counts.tolist()
        self._work += n_pivots * (n_slots * (n_slots + _PIVOT_SLOT_WORK) + _PIVOT_CONFLICT_WORK * n_conflicts)
        lp.counts[packing_lp.PIVOTS] = 0
        return size

    def _find_cuts(self, rows: _NodeRows) -> int:
        """Walk on, and leave the cuts that pass the check at the front of `_cuts`. Returns their number."""
        covering = self._covering
        self._work += self._round_work
        random = self._rng.random(len(rows.shares) + _STEPS + 1)
        n_found = separation.walk(self._tableau, rows.shares, _STEPS, random, self._cuts)
        return farkas.keep_proved(covering.G, rows.sign, rows.limit, covering.box, self._cuts[:n_found])

    def _start_walk(self, rows: _NodeRows) -> bool:
        """Go to a conflict, if there is any: one that is left after rounding the LP's solution, or else a cheap one.

        If rounding leaves no conflict, it has found a better point.
        """
        shares = np.maximum(rows.shares, 0.0)
        is_given_up = self._rounded(shares, rows.enough)
        if self._find_conflict(rows, np.where(is_given_up, np.inf, shares)):
            return True
        self._satisfiable = ~is_given_up & (rows.sign > 0)
        return self._find_conflict(rows, shares)

    def _rounded(self, shares: np.ndarray, affordable: float) -> np.ndarray:
        """A mask of as many of the rows with the largest shares as a better point could give up."""
        rows = np.flatnonzero(shares)
        rows = rows[np.argsort(-shares[rows], kind="stable")]
        is_given_up = np.zeros(len(shares), bool)
        is_given_up[rows[np.cumsum(self._weight[rows]) <= affordable]] = True
        return is_given_up

    def _find_conflict(self, rows: _NodeRows, cost: np.ndarray) -> bool:
        covering = self._covering
        self._work += self._start_work
        limit = rows.limit - (_MARGIN - 1) * covering.allowance
        random = self._rng.random(len(covering.basis))
        return separation.find_conflict(
            self._tableau, covering.coordinates, covering.basis, rows.sign, limit, cost, random
        )

    def _harvested(self, room: np.ndarray) -> Packed:
        """The packing, in arrays no larger than it needs, since every open node holds one."""
        conflicts, amounts = self._harvest.conflicts, self._harvest.amounts
        count = packing_lp.harvest(self._lp, room, _MOST_LOSS, conflicts, amounts)
        width = 1 + conflicts[:count, 0].max(initial=0)
        return Packed(conflicts[:count, :width].copy(), amounts[:count].copy())
