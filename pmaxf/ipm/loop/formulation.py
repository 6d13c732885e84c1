"""The algebra of the interior-point method on kinks: residuals and Newton directions.

With K the matrix of all kinks, the method follows the solutions of these equations as μ falls to zero:

    c + q∘x = Kᵀy                          the dual residual is what this misses
    violation − surplus = target − K·x     the right side is the kink's *deficit*
    surplus∘(y − low) = μ,   violation∘(high − y) = μ

Surplus and violation are a kink's two *slacks*, and y − low and high − y their *rooms*. Eliminating the slacks from
Newton's equations leaves q∘dx − Kᵀdy = f and K·dx + θ∘dy = g, where θ is the sum of slack/room over the two pairs.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pmaxf.ipm.loop import complementarity, fused
from pmaxf.ipm.loop.kinks import Kinks
from pmaxf.ipm.loop.regularised import RegularisedSystem
from pmaxf.model.checks.limits import FAR_ROW
from pmaxf.model.checks.optimality import FAR_COLUMN
from pmaxf.model.checks.primal import TERMS
from pmaxf.model.units import Units

# The sizes that errors are measured beside, which follow those of `checks.optimality`.
_GAP_FLOOR = 1e-5  # of the least cost, and less than in that test: an objective can be tiny and yet not zero
_NEARLY_DONE = 1e-3  # from this relative gap on, the sizes include the sums' terms, at two more passes an iteration
_GAP_TERMS = 1e-7  # at the default tolerance, this share of its terms lets the gap stop at a few roundings

# A Newton solve may miss each equation by a share of the present residual, plus a floor that falls with the gap.
_SHARE_OF_RESIDUAL = 0.05
_SHARE_OF_GAP, _HIGHEST_FLOOR, _LOWEST_FLOOR = 1e-3, 1e-6, 1e-13

_LONGEST_STEP = 2.0  # any length above 1 would do, since steps are cut there
_TRIAL_FACTOR, _TRIAL_GAIN = 1.5, 0.1  # Gondzio's corrector aims at a step this many times as long, and this much more


@dataclass
class Point:
    x: np.ndarray
    y: np.ndarray
    slack: np.ndarray
    room: np.ndarray
    """Both have the shape (2, kinks); see `complementarity`."""


class Measure(NamedTuple):
    """A point's quality; the same on all ranks. `primal`, `dual`, `gap` and `residual` are relative."""

    objective: float
    primal: float
    """The worst violation of a hard kink."""
    dual: float
    gap: float
    absolute_gap: float
    mu: float
    residual: float
    """The worst error in the equations that define the slacks, which a full step would remove."""
    x_size: float
    violation_cost: float


class Direction(NamedTuple):
    dx: np.ndarray
    dy: np.ndarray
    slack_change: np.ndarray
    aim: np.ndarray
    """The product of slack and room that it aims at, for each pair."""
    primal: float
    dual: float
    """The longest steps that keep every slack, and every room, positive."""


class Formulation:
    """Every method is collective. Each iteration calls `measure`, then `factor`, and then asks for directions."""

    def __init__(self, kinks: Kinks, units: Units, regularisation: float) -> None:
        self._kinks, self._team, self._units = kinks, kinks.team, units
        self._system = RegularisedSystem(kinks, regularisation)
        self._least_cost = units.least_cost / units.cost
        self._is_quadratic = bool(kinks.q.any())
        has_pair = np.isfinite([kinks.low, kinks.high])
        self._pair_count = max(self._team.sum(int(has_pair.sum())), 1)
        self._zero_aim = np.zeros(has_pair.shape)
        self._soft_weight = self._team.sum(float(np.sum(kinks.high - kinks.low, where=has_pair.all(axis=0)))) / 2
        self._target_size = 1 + np.abs(kinks.target)
        self._is_nearly_done = False

    def measure(self, point: Point) -> Measure:
        """Also keeps the point's residuals and their sizes, for the directions from it."""
        kinks, team, units, x = self._kinks, self._team, self._units, point.x
        self._deficit = kinks.target - kinks.dot(x)
        self._dual_residual, self._column_size, x_cost, near_x_cost, x_gap, x_size = fused.assess_columns(
            x, kinks.c, kinks.q, kinks.combine(point.y), FAR_COLUMN
        )
        self._row_size, gap_size = self._target_size, _GAP_FLOOR * self._least_cost
        if self._is_nearly_done:
            column_terms, magnitudes = kinks.combine(np.abs(point.y), absolute=True), np.abs(x)
            self._row_size = self._target_size + TERMS * kinks.dot(magnitudes, absolute=True)
            self._column_size += TERMS * column_terms
            # Any soft row may be violated by the rounding of its activity, at the cost of its weight.
            gap_size += _GAP_TERMS * (magnitudes @ column_terms + self._soft_weight * magnitudes.sum() / len(x))

        vectors = point.slack, point.room, point.y, kinks.low, kinks.high, self._deficit, self._row_size
        figures = np.array(complementarity.assess(*vectors, FAR_ROW))
        violation_cost, near_cost, kink_gap, products = team.sum(figures[:4])
        primal, residual = team.max(figures[4:]).tolist()

        objective, gap = kinks.offset + violation_cost + x_cost, kink_gap + x_gap
        gap_size += min(abs(objective), near_cost + near_x_cost)  # outliers and an offset do not widen the tolerance
        self._column_size += units.slope_floor(objective * units.cost, x_size) / units.cost
        dual = np.abs(self._dual_residual / self._column_size).max()
        mu = products / self._pair_count
        own = np.array([objective, primal, dual, gap / gap_size, gap, mu, residual, x_size, violation_cost])
        self._measure = measure = Measure(*team.broadcast_into(own).tolist())
        self._is_nearly_done |= measure.absolute_gap < _NEARLY_DONE * (self._least_cost + abs(measure.objective))
        return measure

    def factor(self, point: Point) -> bool:
        """False if the Newton system cannot be factored."""
        measure = self._measure
        floor = min(_SHARE_OF_GAP * measure.gap, _HIGHEST_FLOOR) + _LOWEST_FLOOR
        allowed_f = (_SHARE_OF_RESIDUAL * measure.dual + floor) * self._column_size
        allowed_g = (_SHARE_OF_RESIDUAL * measure.residual + floor) * self._row_size
        return self._system.factor(complementarity.diagonal(point.slack, point.room), allowed_f, allowed_g)

    def predictor(self, point: Point) -> Direction:
        """The step towards μ = 0. It only steers the corrector, and so is not refined."""
        return self._direction(point, self._zero_aim, refine=False)

    def corrector(self, point: Point, predictor: Direction, mu: float) -> Direction:
        """Mehrotra's step towards `mu`, which allows for the predictor's second-order term."""
        aim = complementarity.corrected_aim(predictor.slack_change, predictor.dy, mu)
        return self._direction(point, aim, refine=True)

    def recentred(self, point: Point, step: Direction, mu: float) -> Direction:
        """Gondzio's correction of a step, which moves the pairs that cut it short back towards `mu`."""
        primal, dual = (min(1.0, _TRIAL_FACTOR * length + _TRIAL_GAIN) for length in (step.primal, step.dual))
        changes = step.slack_change, step.dy
        aim = complementarity.recentred_aim(point.slack, point.room, *changes, primal, dual, step.aim, mu)
        return self._direction(point, aim, refine=self._system.has_missed)  # the corrector has shown if there is need

    def mu_after(self, point: Point, step: Direction) -> float:
        """μ after the longest step in a direction."""
        lengths = min(step.primal, 1.0), min(step.dual, 1.0)
        total = complementarity.total_after(point.slack, point.room, step.slack_change, step.dy, *lengths)
        return self._team.sum(total) / self._pair_count

    def advance(self, point: Point, step: Direction, fraction: float) -> Point:
        """The point at this fraction of the way to the boundary. It overwrites the old point's slacks and rooms."""
        primal, dual = min(1.0, fraction * step.primal), min(1.0, fraction * step.dual)
        complementarity.advance(point.slack, point.room, step.slack_change, step.dy, primal, dual)
        y = complementarity.duals(point.room, self._kinks.low, self._kinks.high, point.y + dual * step.dy)
        return Point(point.x + primal * step.dx, y, point.slack, point.room)

    def _direction(self, point: Point, aim: np.ndarray, refine: bool) -> Direction:
        g = complementarity.right_side(self._deficit, point.room, aim)
        dx, dy = (self._system.solve if refine else self._kinks.solve)(self._dual_residual, g)
        slack_change, *shares_used = complementarity.slack_step(point.slack, point.room, aim, dy)
        primal, dual = (1 / max(used, 1 / _LONGEST_STEP) for used in self._team.max(np.array(shares_used)).tolist())
        if self._is_quadratic:  # x then enters the dual residual, which unequal steps could increase
            primal = dual = min(primal, dual)
        return Direction(dx, dy, slack_change, aim, primal, dual)
