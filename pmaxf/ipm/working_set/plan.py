"""The working set's states, and how many rows each of them draws. Nothing here touches a row or a rank.

    SAMPLE → APPROACH, or FIT_TIES if very many rows are tied, for a few rounds → PROVE → the answer

The state follows from one estimate, the flips: how many rows lie between the point and the optimum, and so will change
sides. A round that makes things worse raises that estimate, and so may lead back from PROVE.

The budget of rows grows by half after each setback: a round that hardly lowers the flips, a round that fails (see
`rounds`), or a ray that only soft rows stop. It never shrinks, so a problem that defeats sampling ends on all rows.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from pmaxf.ipm.working_set.draw_counts import DrawCounts
from pmaxf.ipm.working_set.passes.reservoirs import Quotas
from pmaxf.ipm.working_set.subproblems import huber
from pmaxf.model.problem import Problem

# Growth.
_GROWTH = 1.5  # of the budget
_TOO_SLOW = 0.7  # a round that leaves this share of the flips is a setback
_UNDERESTIMATE = 4  # the factor on the estimated flips, after a solution that was worse than the anchor

# The band.
_BAND_PER_FLIP = 13  # a band that reaches 4.5 deviations of the rows' moves to each side, with its thinning edge
_BAND_PER_COLUMN, _FEWEST_IN_BAND = 4, 100  # for a point that is already right: the tight rows, and their neighbours
_BAND_PER_SPARSE_COLUMN = 22  # each column's share varies by chance, and one that gets too few is unbounded
_WIDEST_BAND = 1.6  # in budgets; a wider one costs more than another round
_TIE_MARGIN = 1.3  # room in the band for more tied rows than were estimated

# The other reservoirs.
_SPREAD_PER_BAND_ROW = 1 / 4  # they hold x near the band, if that is too narrow
_EQUALLY_NEAR_PER_BAND_ROW = 3  # or nearly all of them would be rows that the band holds anyway
_BOUNDING_PER_COLUMN, _FEWEST_BOUNDING = 8, 200  # rows from anywhere, so that some lie on each side in every direction
_BOUNDING_PER_SPARSE_COLUMN = 30  # such a column has only its own rows for that
_EQUALLY_NEAR_PER_FLIP = 2.5  # the flips lie mostly among this many times as many nearest rows
_BLOCKING_PER_COLUMN = 8  # omitted rows that changed sides, which may be pinned after a round
_VIOLATED_PER_FLIP = 4  # with fewer, the sample may have too few rows to stop a step along the tangents
_VIOLATED_SHARE = 1 / 2  # of the budget, which then samples the violated rows themselves

# Tied rows.
_SPREAD_BESIDE_TIES, _BAND_BESIDE_TIES = 1 / 2, 1 / 4  # in budgets, beside a whole one for the tied rows
_TIED_PER_FLIP = 4  # so many drawn rows can make up one flip's gradient by moving their duals within their ranges
_MOST_TIE_ROUNDS = 12  # after which the tied rows are drawn whole


class State(Enum):
    SAMPLE = auto()
    """There is no point yet. Rows are drawn by their size and weight."""
    APPROACH = auto()
    """More rows may change sides than can be drawn. They are sampled, the nearer the more densely."""
    FIT_TIES = auto()
    """More rows are tied than can be drawn. They are sampled, to find duals for them all."""
    PROVE = auto()
    """Every row that may change sides is drawn, so the subproblem should be exact."""


@dataclass(frozen=True)
class RoundPlan:
    """The next round."""

    state: State
    quotas: Quotas

    @property
    def is_exact(self) -> bool:
        """Whether to solve the subproblem in full, with duals. If not, a rough point will do."""
        return self.state in (State.FIT_TIES, State.PROVE)


@dataclass(frozen=True)
class Outlook:
    """Estimates for all rows, from the drawn ones, at a subproblem's solution."""

    flips: float
    """The rows that lie on another side of their limit at the true optimum."""
    violated: float
    tied: float = 0.0
    are_ties_sampled: bool = False


class Planner:
    """Chooses each round's state and quotas."""

    def __init__(self, problem: Problem) -> None:
        self.counts, self._n = DrawCounts.of(problem), problem.n
        sparse_columns = int(problem.totals.is_sparse_column.sum())
        self._for_columns = _BAND_PER_COLUMN * problem.n + _FEWEST_IN_BAND + _BAND_PER_SPARSE_COLUMN * sparse_columns
        """The rows in the band, however few flips are left."""
        self._bounding = _BOUNDING_PER_COLUMN * problem.n + _FEWEST_BOUNDING
        self._bounding += _BOUNDING_PER_SPARSE_COLUMN * sparse_columns
        self.is_smoothing = huber.suits(problem)
        """Whether `huber` is to solve the rough subproblems. It is not tried again once it has failed."""
        self.soft_rows = float(problem.m)
        """How many there are; each pass counts them."""
        self._growth, self._tie_rounds = 1.0, 0
        self._at_anchor = self._outlook = Outlook(flips=np.inf, violated=np.inf)
        """The outlooks at the anchor, and at the latest solution."""

    @property
    def budget(self) -> float:
        """How many soft rows a round may draw."""
        return self._growth * (self.counts.for_smoothing if self.is_smoothing else self.counts.for_iterating)

    def grow(self) -> None:
        self._growth *= _GROWTH

    def would_sample(self, tied: float) -> bool:
        """Whether so many tied rows are to be sampled, and not drawn whole."""
        can_fit = self._n <= huber.MOST_COLUMNS and self._tie_rounds < _MOST_TIE_ROUNDS
        return can_fit and tied > self._growth * self.counts.for_iterating

    def first(self, has_start: bool) -> RoundPlan:
        quotas = Quotas(spread=self.budget, hard=self.counts.first_hard)
        return RoundPlan(State.APPROACH if has_start else State.SAMPLE, quotas)

    def next(self, outlook: Outlook, expects_progress: bool) -> RoundPlan:
        """The plan that follows a solution with this outlook.

        The flips should fall in each round, unless hard rows are still joining, which moves the optimum.
        """
        self._at_anchor, self._outlook = self._outlook, outlook
        if outlook.are_ties_sampled:
            self._tie_rounds += 1
            self.is_smoothing = False  # fitting the ties needs duals
        if expects_progress and outlook.flips >= _TOO_SLOW * self._at_anchor.flips:
            self.grow()
        return self.current()

    def retry(self) -> RoundPlan:
        """The plan for another round at the anchor, when the last solution was worse than it."""
        self._outlook = replace(self._at_anchor, flips=_UNDERESTIMATE * self._at_anchor.flips)
        return self.current()

    def current(self) -> RoundPlan:
        """The plan for the latest outlook."""
        if self.soft_rows <= self._growth * self.counts.for_iterating:
            state, quotas = State.PROVE, self._for_all_soft_rows()
        elif self._outlook.are_ties_sampled:
            state, quotas = self._for_sampled_ties()
        else:
            state, quotas = self._for_flips()
        return RoundPlan(state, quotas._replace(hard=self.counts.hard_batch, blocking=_BLOCKING_PER_COLUMN * self._n))

    def _for_all_soft_rows(self) -> Quotas:
        every = self.soft_rows + 1
        return Quotas(spread=every, anywhere=every if self._outlook.are_ties_sampled else 0.0)

    def _for_sampled_ties(self) -> tuple[State, Quotas]:
        budget = self.budget
        quotas = Quotas(spread=_SPREAD_BESIDE_TIES * budget, band=_BAND_BESIDE_TIES * budget, anywhere=budget)
        return State.PROVE if _TIED_PER_FLIP * self._outlook.flips <= budget else State.FIT_TIES, quotas

    def _for_flips(self) -> tuple[State, Quotas]:
        """PROVE if a band can hold all the rows that may flip, and otherwise APPROACH."""
        outlook, budget = self._outlook, self.budget
        for_flips, for_ties = _BAND_PER_FLIP * outlook.flips, _TIE_MARGIN * outlook.tied
        # If many of the violated rows are expected to flip, as in a nearly feasible system, their tangents at the
        # anchor are a poor model of the cost at the optimum.
        if outlook.violated < _VIOLATED_PER_FLIP * outlook.flips + self._n:
            quotas = Quotas(anywhere=_VIOLATED_SHARE * budget, samples_violated=True)
            budget_left = budget - quotas.anywhere
        else:
            quotas, budget_left = Quotas(anywhere=self._growth * self._bounding), budget
        if for_flips > _WIDEST_BAND * budget and for_ties <= budget:
            equally_near = _EQUALLY_NEAR_PER_FLIP * outlook.flips
            return State.APPROACH, quotas._replace(spread=budget_left, band=for_ties, equally_near=equally_near)
        for_columns = self._growth * self._for_columns
        band = min(for_flips, _WIDEST_BAND * budget) + for_columns + for_ties
        quotas = quotas._replace(spread=_SPREAD_PER_BAND_ROW * band, equally_near=_EQUALLY_NEAR_PER_BAND_ROW * band)
        return State.PROVE, quotas._replace(band=band, band_for_columns=for_columns)
