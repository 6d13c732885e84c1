"""Epigraph columns: a variable t with a cost, which two opposed rows bound from below.

    t ≥ α₁ − g₁·r    and    t ≥ α₂ − g₂·r,   for one linear form r in the other variables, and slopes of opposite signs

Modelling layers write absolute values and quantile losses so. At an optimum t is the larger of the two right sides,
which is a cost of r with one corner. So the column and its two rows become one weighted row on r.

The two rows may be on different ranks. The ranks compare the rows' `marks`, and never exchange the rows themselves.
"""

from typing import NamedTuple

import numpy as np

from pmaxf.ipm.presolve.reductions import marks
from pmaxf.ipm.presolve.reductions.entries import Entries, entries_in, row_marks
from pmaxf.ipm.presolve.reductions.pieces import Kinked, Pieces, kinks_as_rows
from pmaxf.ipm.presolve.reductions.slack_columns import Rewritten
from pmaxf.ipm.presolve.reductions.step import NEAR, Reduction, rounding_of, scaled_ends, without_columns
from pmaxf.model.problem import Problem


class _Pairs(NamedTuple):
    """Epigraph columns, with their two rows. A column with a negative cost is taken with its sign turned.

    The arrays about rows have the shape (2, columns). The first row stays, and r is its part without t. Only `row`
    differs between the ranks.
    """

    column: np.ndarray
    corner: np.ndarray
    """The t at which both rows are tight."""
    row: np.ndarray
    """Positions among this rank's rows. Those of other ranks' rows are out of range."""
    entry: np.ndarray
    """Of t in each row."""
    height: np.ndarray
    """α."""
    slope: np.ndarray
    """g."""


def epigraph_columns(problem: Problem) -> Reduction | None:
    """Collective."""
    has_two_entries = problem.totals.column_counts == 2
    is_candidate = has_two_entries & (problem.c != 0) & (problem.q == 0) & (problem.lower < problem.upper)
    if not is_candidate.any():
        return None
    found, height, is_candidate = _floors(problem, is_candidate)
    if not problem.team.any(len(height)):
        return None
    pairs = _opposed_pairs(problem, found, height, is_candidate)
    return _Epigraph(problem, pairs) if len(pairs.column) else None


def _floors(problem: Problem, is_candidate: np.ndarray) -> tuple[Entries, np.ndarray, np.ndarray]:
    """The entries whose row is hard and only holds t up, their heights α, and the columns that have two of them."""
    row, column, entry = entries_in(problem.rows, is_candidate)
    entry = entry * np.sign(problem.c[column])
    b, b_upper = problem.b[row], problem.b_upper[row]
    height = np.where(entry > 0, b, b_upper) / entry
    is_floor = np.isfinite(height) & (np.isinf(b) | np.isinf(b_upper)) & np.isinf(problem.weights(np.inf)[row])
    has_two_floors = problem.team.sum(np.bincount(column[is_floor], minlength=problem.n)) == 2
    is_kept = has_two_floors[column]
    is_kept &= np.bincount(row[is_kept], minlength=len(problem.rows))[row] == 1  # a row serves only one column
    found = Entries(row, column, entry).where(is_kept)
    return found, height if is_kept.all() else height[is_kept], has_two_floors


def _opposed_pairs(problem: Problem, found: Entries, height: np.ndarray, is_candidate: np.ndarray) -> _Pairs:
    """The columns whose two rows are, apart from t, multiples of each other with slopes of opposite signs."""
    team = problem.team
    probes = marks.probes(marks.column_scale(problem) * ~is_candidate)
    first_mark, second_mark, length = map(team.concatenate, row_marks(problem.rows.view(found.row), probes))
    number, column, entry, height = map(team.concatenate, (problem.first_row + found.row, *found[1:], height))
    places = _places_by_column(column, problem.n, take_turns=team.size > 1)
    one, other = places

    sign = -np.sign(entry[one] * entry[other])  # of the multiple that opposes the slopes
    is_opposed = np.ones(len(one), bool)
    for mark in (first_mark / length, second_mark / length):
        is_opposed &= np.abs(mark[one] - sign * mark[other]) <= marks.SAME
    column = column[one]
    slope = np.array([1 / entry[one], sign * (length[other] / length[one]) / entry[other]])
    corner = (height[one] * slope[1] - height[other] * slope[0]) / (slope[1] - slope[0])
    # If t cannot rise as far as the corner, the problem is infeasible, and the rows stay for a certificate to name.
    is_opposed &= corner <= np.where(problem.c[column] > 0, problem.upper[column], -problem.lower[column])
    pairs = _Pairs(column, corner, number[places] - problem.first_row, entry[places], height[places], slope)
    return pairs if is_opposed.all() else _Pairs(*(part[..., is_opposed] for part in pairs))


def _places_by_column(column: np.ndarray, n: int, take_turns: bool) -> np.ndarray:
    """For the columns that occur twice in `column`, both places, in the order of the one whose row is to stay.

    That is the earlier place. If the two `take_turns` instead, the ranks' shares of the rows stay even.
    """
    place, places = np.arange(len(column)), np.zeros((2, n), np.int64)
    places[0, column[::-1]] = place[::-1]  # of several assignments to one entry, NumPy keeps the last
    places[1, column] = place
    places = places[:, places[0] != places[1]]
    if take_turns:
        places[:, ::2] = places[::-1, ::2].copy()
    return places[:, np.argsort(places[0], kind="stable")]


class _Epigraph(Reduction):
    def __init__(self, problem: Problem, pairs: _Pairs) -> None:
        self.stated, self._pairs = problem, pairs
        column, row = pairs.column, pairs.row
        self._is_mine = (row >= 0) & (row < len(problem.rows))
        self._sign, self._cost = np.sign(problem.c[column]), np.abs(problem.c[column])
        lower, upper = problem.lower[column], problem.upper[column]
        self._least_t = np.where(self._sign > 0, lower, -upper)
        self._most_t = np.where(self._sign > 0, upper, -lower)
        self._reaches_corner = pairs.corner >= self._least_t

        mine = slice(None) if self._is_mine[0].all() else self._is_mine[0]  # a slice copies nothing
        floor = np.maximum(pairs.corner, self._least_t)[mine]  # the least that t can be
        self._kinked = self._cost_above(floor, mine)
        lifted = problem.replace(offset=problem.offset + problem.team.sum(float(self._cost[mine] @ floor)))
        self._rewritten = Rewritten(lifted, row[0, mine], self._kinked, dropped=row[1, self._is_mine[1]])
        is_removed = np.zeros(problem.n, bool)
        is_removed[column] = True
        self.reduced = without_columns(self._rewritten.problem, is_removed)

    def _cost_above(self, floor: np.ndarray, mine: slice | np.ndarray) -> Kinked:
        """The cost of t − floor, as weighted rows on r."""
        cost, slope = self._cost[mine], self._pairs.slope[:, mine]
        ends = (self._pairs.height[:, mine] - floor) / slope  # the r at which each row lets t down to its floor
        if self._reaches_corner.all() and np.isinf(self._most_t).all():
            return kinks_as_rows(ends[0], cost * np.minimum(*slope), cost * np.maximum(*slope))
        # The bounds of t add corners. Write t = floor + u₁ + u₂, with u₁ and u₂ as slack columns of the row that stays.
        ends[1] = np.where(self._reaches_corner[mine], ends[0], ends[1])
        bounds = np.zeros(2 * len(floor)), np.repeat(self._most_t[mine] - floor, 2)
        starts, limits = 2 * np.arange(len(floor) + 1), (np.minimum(*ends), np.maximum(*ends))
        return Pieces(starts, 1 / slope.T.ravel(), np.repeat(cost, 2), bounds, limits).rows

    def primal(self, x: np.ndarray, scale: float) -> np.ndarray:
        """t is the least that its rows and bounds allow."""
        pairs = self._pairs
        rows = self.stated.rows.view(pairs.row[0, self._is_mine[0]])
        r = self._shared(rows.dot(x))
        least_t, most_t = scaled_ends(self._least_t, scale), scaled_ends(self._most_t, scale)
        t = np.minimum(np.maximum(*(scale * pairs.height - pairs.slope * r)), most_t)

        # A t that only the rounding of r lifts off its bound goes onto the bound.
        lift = (t - least_t) / np.maximum(*np.abs(pairs.slope))
        is_near = (lift > 0) & (lift <= NEAR * np.abs(r).max())
        noise = self._shared(rounding_of(rows, x, np.flatnonzero(is_near[self._is_mine[0]])))
        x = x.copy()
        x[pairs.column] = self._sign * np.where(lift <= noise, least_t, t)
        return x

    def dual(self, y: np.ndarray, z: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
        """The two rows and the bounds of t share out its cost, such that Σ share·g over the rows is the dual of r."""
        pairs, slope = self._pairs, self._pairs.slope
        y, of_kinked = self._rewritten.duals(y)
        share = np.maximum(self._shared(self._kinked.duals(of_kinked, scale)) / slope, 0.0)
        left = scale * self._cost - share[0] - share[1]
        # At the corner, both rows take what is left, in parts that cancel in r. Otherwise a bound takes it.
        at_corner = np.maximum(left, 0.0) * self._reaches_corner
        share += at_corner * np.abs(slope[::-1] / (slope[0] - slope[1]))
        y[pairs.row[self._is_mine]] = (share / pairs.entry)[self._is_mine]
        z = z.copy()
        z[pairs.column] = self._sign * np.where((left > 0) | (self._most_t < np.inf), left - at_corner, 0.0)
        return y, z

    def _shared(self, values: np.ndarray) -> np.ndarray:
        """Each rank's values for the rows that stay with it, as one vector for all the columns."""
        vector = np.zeros(len(self._pairs.column))
        vector[self._is_mine[0]] = values
        return self.stated.team.sum(vector)
