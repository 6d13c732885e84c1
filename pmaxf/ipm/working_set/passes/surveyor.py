"""`Surveyor`: the anchor, the objective and gradient of all rows there, and the passes that carry them to a new point.

The gradient is never summed afresh in a pass. It is updated by the rows whose duals changed, which are few.
"""

from dataclasses import replace

import numpy as np

from pmaxf.ipm.working_set.passes import kernels
from pmaxf.ipm.working_set.passes.anchor import Anchor
from pmaxf.ipm.working_set.passes.draw import Draw
from pmaxf.ipm.working_set.passes.influence import Influence
from pmaxf.ipm.working_set.passes.kernels import Levels, PassSums
from pmaxf.ipm.working_set.passes.reservoirs import Quotas
from pmaxf.ipm.working_set.passes.survey import Orders, Survey
from pmaxf.model.by_row import scattered
from pmaxf.model.checks import limits, optimality, primal
from pmaxf.model.checks.violation import shortfall
from pmaxf.model.problem import Problem
from pmaxf.model.units import Units

_PILOT_ROWS = 2000
# Each update of the gradient leaves its rounding behind. Updates that total this many times the gradient's own terms
# leave a tenth of the error that the checks allow; beyond that it is summed afresh.
_MOST_DUAL_CHANGE = 1e3
_ROUNDING = 1e-11  # of a typical cost: a smaller entry of the gradient is taken for zero
_TIE_SHARE = 1e-2  # of the tolerance: the most that tied rows may add to the relative gap
_TIE_ROUNDINGS = 8  # of what the checks allow a row for rounding: how near an exact solve brings tied rows


class Surveyor:
    """It starts with no anchor, and so with every dual zero. Every method is collective."""

    def __init__(self, problem: Problem, units: Units, tolerance: float, seed: int) -> None:
        self._problem, self._units, self._tolerance, self._seed = problem, units, tolerance, seed
        self.pilot = problem.sample(_PILOT_ROWS)[0]
        """An even sample, for typical sizes."""
        self.influence = Influence.of(problem, units.column)
        self.anchor: Anchor | None = None
        self.sums = PassSums(*np.zeros(len(PassSums._fields)))
        self.gradient = np.zeros(problem.n)
        """Aᵀy for the anchor's duals."""
        self._dual_change = 0.0

    @property
    def x(self) -> np.ndarray | None:
        return None if self.anchor is None else self.anchor.x

    def objective(self) -> float:
        assert self.anchor is not None
        return self._problem.team.broadcast(self.sums.cost + optimality.column_cost(self._problem, self.anchor.x))

    def anchor_at(self, x: np.ndarray) -> Anchor:
        """Rows count as tied if they are within rounding of a limit, or too near it to show in the duality gap."""
        unit, pilot = self._units.column, self.pilot
        distance = np.abs(shortfall(pilot, pilot.rows.dot(x))) / pilot.rows.dot(unit, absolute=True)
        typical = pilot.team.sum(float(np.fmin(distance, 1.0).sum())) / max(pilot.m, 1)
        negligible = _TIE_SHARE * self._tolerance * typical
        rounding = _TIE_ROUNDINGS * limits.ROW_ROUNDING * max(1.0, float(np.abs(x / unit).max()))
        return Anchor(x, unit, max(rounding, negligible), negligible, slot=1 - self.anchor.slot if self.anchor else 0)

    def survey(
        self, point: Anchor | None, quotas: Quotas, numbers: np.ndarray, is_pinned: np.ndarray, keeps_rows: bool = False
    ) -> Survey:
        """The pass from the anchor to `point`, after a subproblem that held the rows of these `numbers`.

        Without a point, rows are drawn by their size and weight alone.
        """
        old, new = self.anchor, point or self.anchor_at(np.zeros(self._problem.n))
        for_columns = float(quotas.band and min(quotas.band_for_columns / quotas.band, 1.0))
        levels = Levels(
            new_slot=new.slot,
            influence_line=kernels.SIZE if self.influence.is_size else kernels.INFLUENCE,
            old_tie=(old or new).tie,
            new_tie=new.tie,
            hard_tie=new.hard_tie,
            close=primal.close_level(self._units, new.x, self._tolerance),
            mean_size=self.influence.total / self._problem.m,
            influence_share=max(self.influence.least_share, for_columns),
            has_anchor=old is not None,
            has_point=point is not None,
            samples_ties=new.tilt is not None,
        )
        quotas = quotas._replace(hard=quotas.hard + self._problem.team.sum(int(is_pinned.sum())))
        parts = np.where(is_pinned, kernels.PINNED, kernels.DRAWN)
        self._seed = (self._seed + 1) % 2**63
        keeps_rows = keeps_rows and not self._problem.is_streamed
        return Survey(
            self._problem, Orders(old, new, levels, self.influence, quotas, self._seed, numbers, parts, keeps_rows)
        )

    def move_to(self, point: Anchor, survey: Survey) -> None:
        self.anchor, self.sums, self.gradient = point, survey.sums, self.gradient + survey.gradient_change
        self._dual_change += survey.sums.dual_change

    def gradient_without(self, draw: Draw, is_exact: bool) -> np.ndarray:
        """Aᵀy for the anchor's duals on the rows that are not drawn.

        Very heavy rows that were violated at an earlier anchor have left their rounding in `gradient`. An exact
        subproblem then gets a fresh sum, which takes a pass.
        """
        typical = self._units.cost * max(self.sums.violated, _MOST_DUAL_CHANGE)
        if self.anchor is None or not is_exact or self._dual_change <= _MOST_DUAL_CHANGE * typical:
            gradient = self.gradient - draw.rows.rows.combine(draw.duals)
            # In a column whose rows are all drawn only rounding is left, by which a flat direction would seem to fall.
            return np.where(np.abs(gradient) > _ROUNDING * self._units.cost / self._units.column, gradient, 0.0)
        gradient = np.zeros(self._problem.n)
        for block in self._problem.blocks():
            duals = scattered(draw.numbers, np.zeros(len(draw.numbers)), block, into=self.anchor.on(block).duals)
            gradient += block.rows.combine_locally(duals)
        return self._problem.team.sum(gradient)

    def loss(self, point: Anchor, linearisation_error: float) -> float:
        """By how much the objective at `point` exceeds the anchor's, beyond what tied rows leave in doubt.

        It is the change along the tangents plus their error. Unlike a difference of two objectives, that is not swamped
        by the constant cost of a far outlier.
        """
        assert self.anchor is not None
        slope, curvature = self._along(point)
        doubt = 4 * (self.anchor.tie + min(point.tie, 10 * self.anchor.tie)) * self.sums.total_size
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

    def refine_influence(self) -> None:
        self.influence = self.influence.refined(self._problem, self._units.column)

    def _along(self, point: Anchor) -> tuple[float, float]:
        """The objective's first and second derivative at the anchor, for the whole step to `point`."""
        assert self.anchor is not None
        problem, step = self._problem, point.x - self.anchor.x
        return float((problem.c + problem.q * self.anchor.x - self.gradient) @ step), float(problem.q @ step**2)
