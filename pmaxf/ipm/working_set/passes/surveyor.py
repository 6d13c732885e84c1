"""`Surveyor`: the anchor, the objective and gradient of all rows there, and the passes that carry them to a new point.

A pass does not sum the gradient afresh. It updates it by the rows whose duals changed, which are few.
"""

from dataclasses import replace

import numpy as np

from pmaxf.ipm.working_set.passes import kernels
from pmaxf.ipm.working_set.passes.anchor import Anchor
from pmaxf.ipm.working_set.passes.draw import Draw
from pmaxf.ipm.working_set.passes.influence import Influence, scaled_norms, size_scale
from pmaxf.ipm.working_set.passes.kernels import PassConstants, PassSums
from pmaxf.ipm.working_set.passes.reservoirs import Quotas
from pmaxf.ipm.working_set.passes.scan import KeptRows, Orders
from pmaxf.ipm.working_set.passes.survey import Survey
from pmaxf.ipm.working_set.soft_rows import soft_weights
from pmaxf.model.by_row import scattered
from pmaxf.model.checks import limits, optimality, primal
from pmaxf.model.checks.violation import shortfall
from pmaxf.model.problem import Problem
from pmaxf.model.units import Units
from pmaxf.rows.sampling import Distribution

_PILOT_ROWS = 2000
_FEWEST_COUNTED, _MOST_EVEN_SHARE = 5, 0.5  # of the pilot's rows, for a quantile of their distances
# Each update of the gradient leaves its rounding behind. Updates that total this many times the gradient's own terms
# leave a tenth of the error that the checks allow; beyond that it is summed afresh.
_MOST_DUAL_CHANGE = 1e3
_FEWEST_TERMS = 1e3  # with few violated rows the terms are small, but the checks then allow some absolute error too
_ROUNDING = 1e-11  # of a typical cost: a smaller entry of the gradient is taken for zero
# A tied row may have the wrong dual at either point. That puts a change in the objective in doubt by up to twice its
# weight times its distance, and as much again is allowed for rounding.
_DOUBT_PER_TIE = 4
_MOST_TIE_GROWTH = 10  # a point that has run far away has a wide tie, which must not excuse its loss
_NEGLIGIBLE_DISTANCE = 1e-2  # of the tolerance times the rows' mean distance from their limits
_TIED_GAP = 0.3  # of the tolerance: the most that tied rows may add to the relative gap
_MOST_REVIEWED_COLUMNS = 100  # beyond this a review costs about a pass, so refining waits for a round to fail
_REFINED_SHARE = 0.9  # of the band's shape: a refined influence tells how far a row moves better than the size does
_LEWIS_STEPS = 3  # each takes the square root of the factor by which an influence is wrong


class Surveyor:
    """It starts with no anchor, and so with every dual zero. Every method is collective."""

    def __init__(self, problem: Problem, units: Units, tolerance: float, seed: int) -> None:
        self._problem, self._units, self._tolerance, self._seed = problem, units, tolerance, seed
        self.pilot = problem.sample(_PILOT_ROWS)[0]
        """An even sample, for typical sizes."""
        self.influence = Influence.of(problem, units.column)
        self._size_scale = size_scale(problem.totals, units.column)
        self._pilot_sizes = scaled_norms(self.pilot.rows, self._size_scale)
        self.anchor: Anchor | None = None
        self.sums = PassSums(*np.zeros(len(PassSums._fields)))
        self.gradient = np.zeros(problem.n)
        """Aᵀy for the anchor's duals."""
        self._dual_change = 0.0
        """The sum of `PassSums.dual_change` since `gradient` was last summed afresh."""

    @property
    def x(self) -> np.ndarray | None:
        return None if self.anchor is None else self.anchor.x

    def objective(self) -> float:
        assert self.anchor is not None
        return self._problem.team.broadcast(self.sums.cost + optimality.column_cost(self._problem, self.anchor.x))

    def anchor_at(self, x: np.ndarray) -> Anchor:
        """Rows count as tied if they are within rounding of a limit, or too near it to show in the duality gap."""
        pilot, size = self.pilot, self._pilot_sizes
        missing, importance = shortfall(pilot, pilot.rows.dot(x)), soft_weights(pilot) * size
        distance = np.fmin(np.abs(missing) / size, 1.0)  # capped, so that no outlier sets the scale
        sums = np.array([distance.sum(), importance @ (distance * (missing > 0)), importance.sum()])
        distances, cost, total_importance = pilot.team.sum(sums)
        mean_distance, mean_violation = distances / max(pilot.m, 1), cost / total_importance if cost else 0.0
        negligible = self._tolerance * _NEGLIGIBLE_DISTANCE * mean_distance
        rounding = limits.ROW_ROUNDING * max(1.0, float(np.abs(x / self._units.column).mean()))
        tie = max(rounding, negligible, self._tolerance * _TIED_GAP * mean_violation)
        # If every row passes through x, as equalities do, only rounding is left to measure by.
        hard_tolerance = negligible if mean_distance > rounding else rounding
        return Anchor(x, self._size_scale, tie, hard_tolerance, slot=1 - self.anchor.slot if self.anchor else 0)

    def survey(
        self, point: Anchor | None, quotas: Quotas, numbers: np.ndarray, is_pinned: np.ndarray, keeps_rows: bool = False
    ) -> Survey:
        """The pass from the anchor to `point`, after a subproblem that held the rows of these `numbers`.

        Without a point, rows are drawn by their size and weight alone.
        """
        problem, new = self._problem, point or self.anchor_at(np.zeros(self._problem.n))
        self._seed = (self._seed + 1) % 2**63
        kept = None
        if keeps_rows and not problem.is_streamed:
            kept = KeptRows(np.empty(problem.local_rows), np.empty(problem.local_rows, bool))
        constants = self._constants(new, quotas, has_point=point is not None)
        parts = np.where(is_pinned, kernels.PINNED, kernels.DRAWN)
        orders = Orders(self.anchor, new, constants, self.influence, self._seed, numbers, parts, kept)
        quotas = quotas._replace(hard=quotas.hard + problem.team.sum(int(is_pinned.sum())))
        return Survey(problem, self.pilot, orders, quotas)

    def move_to(self, point: Anchor, survey: Survey) -> None:
        self.anchor, self.sums = point, survey.sums
        self.gradient = self.gradient + survey.gradient_change
        self._dual_change += survey.sums.dual_change

    def gradient_without(self, draw: Draw, is_exact: bool) -> np.ndarray:
        """Aᵀy for the anchor's duals on the rows that are not drawn.

        Very heavy rows that were violated at an earlier anchor have left their rounding in `gradient`. An exact
        subproblem then gets a fresh sum, which takes a pass.
        """
        typical_terms = self._units.cost * max(self.sums.violated, _FEWEST_TERMS)
        if self.anchor is None or not is_exact or self._dual_change <= _MOST_DUAL_CHANGE * typical_terms:
            gradient = self.gradient - draw.rows.rows.combine(draw.duals)
            # In a column whose rows are all drawn only rounding is left, by which a flat direction would seem to fall.
            return np.where(np.abs(gradient) > _ROUNDING * self._units.cost / self._units.column, gradient, 0.0)
        gradient = np.zeros(self._problem.n)
        for block in self._problem.blocks():
            duals = scattered(draw.numbers, np.zeros(len(draw.numbers)), block, into=self.anchor.on(block).duals)
            gradient += block.rows.combine_locally(duals)
        gradient, team = self._problem.team.sum(gradient), self._problem.team
        self.gradient = gradient + draw.rows.rows.combine(draw.duals)
        self._dual_change = team.sum(float(np.abs(draw.duals) @ scaled_norms(draw.rows.rows, self._size_scale)))
        return gradient

    def loss(self, point: Anchor, linearisation_error: float) -> float:
        """By how much the objective at `point` exceeds the anchor's, beyond what tied rows leave in doubt.

        It is the change along the tangents plus their error. Unlike a difference of two objectives, that is not swamped
        by the constant cost of a far outlier.
        """
        assert self.anchor is not None
        slope, curvature = self._along(point)
        ties = self.anchor.tie_distance + min(point.tie_distance, _MOST_TIE_GROWTH * self.anchor.tie_distance)
        doubt = _DOUBT_PER_TIE * ties * self.sums.total_size
        return self._problem.team.broadcast(slope + curvature / 2 + linearisation_error - doubt)

    def best_short_of(self, point: Anchor, survey: Survey) -> Anchor:
        """A line search towards `point`: the longest of the `FRACTIONS` at which the objective still falls, or none."""
        assert self.anchor is not None
        slope, curvature = self._along(point)
        is_falling = slope + curvature * kernels.FRACTIONS + np.cumsum(survey.crossings) < 0
        fraction = self._problem.team.broadcast(kernels.FRACTIONS.max(where=is_falling, initial=0.0))
        return self.anchor_at(self.anchor.x + fraction * (point.x - self.anchor.x)) if fraction else self.staying()

    def staying(self) -> Anchor:
        """The anchor itself, as the point of another pass."""
        assert self.anchor is not None
        return replace(self.anchor, slot=1 - self.anchor.slot)

    def review_influence(self, draw: Draw) -> None:
        """Refine the influence if a first draw shows that correlated columns hide rows that matter."""
        if draw.is_whole or self._problem.n > _MOST_REVIEWED_COLUMNS:
            return
        rows = draw.rows.rows
        size = scaled_norms(rows, self._size_scale)
        if self.influence.underrates(self.influence.refined(rows, size, draw.chance), rows, size):
            self.refine_influence(draw)

    def refine_influence(self, draw: Draw) -> None:
        rows = draw.rows.rows
        size = scaled_norms(rows, self._size_scale)
        for _ in range(_LEWIS_STEPS):
            self.influence = self.influence.refined(rows, size, draw.chance)

    def _constants(self, new: Anchor, quotas: Quotas, has_point: bool) -> PassConstants:
        problem, influence = self._problem, self.influence
        for_columns = min(quotas.band_for_columns / quotas.band, 1.0) if quotas.band else 0.0
        # The checks measure a row by |a|·unit, which is at most this many times its size (Cauchy and Schwarz).
        most_units_per_size = np.sqrt(problem.n / problem.totals.entries_per_row)
        return PassConstants(
            new_slot=new.slot,
            influence_line=kernels.SIZE if influence.is_size else kernels.INFLUENCE,
            old_tie_distance=(self.anchor or new).tie_distance,
            new_tie_distance=new.tie_distance,
            hard_tolerance=new.hard_tolerance,
            borderline=most_units_per_size * primal.close_level(self._units, new.x, self._tolerance),
            even_distance=self._distance_within(new.x, quotas.equally_near),
            mean_size=influence.total / problem.m,
            influence_share=float(max(for_columns, _REFINED_SHARE if influence.is_refined else 0.0)),
            has_anchor=self.anchor is not None,
            has_point=has_point,
            samples_violated=quotas.samples_violated,
            samples_ties=new.tilt is not None,
        )

    def _distance_within(self, x: np.ndarray, count: float) -> float:
        """In sizes, the distance from their limits within which about `count` rows lie; zero if too few to tell."""
        pilot = self.pilot
        in_pilot = min(count / self._problem.m, _MOST_EVEN_SHARE) * pilot.m
        if in_pilot < _FEWEST_COUNTED:
            return 0.0
        distance = np.abs(shortfall(pilot, pilot.rows.dot(x))) / self._pilot_sizes
        return Distribution(pilot.team, distance).cutoff(in_pilot)

    def _along(self, point: Anchor) -> tuple[float, float]:
        """The objective's first and second derivative at the anchor, for the whole step to `point`."""
        assert self.anchor is not None
        problem, step = self._problem, point.x - self.anchor.x
        return float((problem.c + problem.q * self.anchor.x - self.gradient) @ step), float(problem.q @ step**2)
