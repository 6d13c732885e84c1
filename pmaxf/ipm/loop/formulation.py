"""The algebra of the interior-point method on kinks: residuals and Newton directions."""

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

_GAP_FLOOR = 1e-5  # tighter than the final test: an objective can be far below the natural unit and yet not zero
_NEARLY_DONE = 1e-3  # a relative gap
_GAP_TERMS = 1e-7  # at the default tolerance, this share of its terms lets the gap stop at a few roundings


@dataclass
class Point:
    x: np.ndarray
    y: np.ndarray
    slack: np.ndarray
    room: np.ndarray


class Measure(NamedTuple):
    """A point's quality; the same on all ranks. `primal`, `dual` and `gap` are relative."""

    objective: float
    primal: float
    dual: float
    gap: float
    absolute_gap: float
    mu: float
    residual: float
    """What a full step would remove from the equations that define the slacks."""
    x_size: float
    cost: float
    """Of the violations alone."""


class Direction(NamedTuple):
    dx: np.ndarray
    dy: np.ndarray
    change: np.ndarray
    aim: np.ndarray
    primal: float
    dual: float
    """The longest steps, at most 2, that keep every pair positive."""


class Formulation:
    """Every method is collective. `measure` must precede `factor`, and `factor` must precede `direction`."""

    def __init__(self, kinks: Kinks, units: Units, regularisation: float) -> None:
        self.kinks, self.team, self._units = kinks, kinks.team, units
        self._least_cost = units.least_cost / units.cost
        self._system = RegularisedSystem(kinks, regularisation)
        has_pair = np.isfinite([kinks.low, kinks.high])
        self._pair_count = max(self.team.sum(int(has_pair.sum())), 1)
        self._is_quadratic = bool(kinks.q.any())
        self._no_aim = np.zeros(has_pair.shape)
        self._at_stake = self.team.sum(float(np.sum(kinks.high - kinks.low, where=has_pair.all(axis=0)))) / 2
        self._target_size = 1 + np.abs(kinks.target)
        self._nearly_done = False

    def measure(self, point: Point) -> Measure:
        kinks, team, units, x = self.kinks, self.team, self._units, point.x
        self._deficit, self._row_size = kinks.target - kinks.dot(x), self._target_size
        self._dual_residual, self._column_size, x_cost, near_x_cost, x_gap, x_size = fused.assess_columns(
            x, kinks.c, kinks.q, kinks.combine(point.y), FAR_COLUMN
        )
        gap_size = _GAP_FLOOR * self._least_cost
        if self._nearly_done:  # these passes matter only to the last digits
            terms, magnitudes = kinks.combine(np.abs(point.y), absolute=True), np.abs(x)
            self._row_size = self._target_size + TERMS * kinks.dot(magnitudes, absolute=True)
            self._column_size += TERMS * terms
            gap_size += _GAP_TERMS * (magnitudes @ terms + self._at_stake * magnitudes.sum() / len(x))
        vectors = point.slack, point.room, point.y, kinks.low, kinks.high, self._deficit, self._row_size
        figures = np.array(complementarity.assess(*vectors, FAR_ROW))
        cost, near_cost, gap, products = team.sum(figures[:4])
        primal, residual = team.max(figures[4:]).tolist()
        objective, gap, mu = kinks.offset + cost + x_cost, gap + x_gap, products / self._pair_count
        # As in the final test, what outliers or an offset add to the objective does not widen the gap's tolerance.
        relative_gap = gap / (gap_size + min(abs(objective), near_cost + near_x_cost))
        self._column_size += units.slope_floor(objective * units.cost, x_size) / units.cost
        dual = np.abs(self._dual_residual / self._column_size).max()
        shared = np.array([objective, primal, dual, relative_gap, gap, mu, residual, x_size, cost])
        self._measure = measure = Measure(*team.broadcast_into(shared).tolist())
        self._nearly_done |= measure.absolute_gap < _NEARLY_DONE * (self._least_cost + abs(measure.objective))
        return measure

    def factor(self, point: Point) -> bool:
        measure = self._measure
        floor = min(1e-3 * measure.gap, 1e-6) + 1e-13
        allowed_f = (0.05 * measure.dual + floor) * self._column_size
        allowed_g = (0.05 * measure.residual + floor) * self._row_size
        return self._system.factor(complementarity.diagonal(point.slack, point.room), allowed_f, allowed_g)

    def direction(self, point: Point, aim: np.ndarray | None = None, refine: bool = False) -> Direction:
        """The Newton step towards products of `aim`; by default zero, the predictor."""
        aim = self._no_aim if aim is None else aim
        g = complementarity.right_side(self._deficit, point.room, aim)
        dx, dy = (self._system.solve if refine else self.kinks.solve)(self._dual_residual, g)
        change, *used = complementarity.slack_step(point.slack, point.room, aim, dy)
        slack_used, room_used = self.team.max(np.array(used)).tolist()
        primal, dual = 1 / max(slack_used, 0.5), 1 / max(room_used, 0.5)
        if self._is_quadratic:
            primal = dual = min(primal, dual)
        return Direction(dx, dy, change, aim, primal, dual)

    def mu_after(self, point: Point, step: Direction) -> float:
        total = complementarity.total_after(
            point.slack, point.room, step.change, step.dy, min(step.primal, 1.0), min(step.dual, 1.0)
        )
        return self.team.sum(total) / self._pair_count

    def corrector(self, point: Point, predictor: Direction, mu: float) -> Direction:
        return self.direction(point, complementarity.corrected_aim(predictor.change, predictor.dy, mu), refine=True)

    def recentred(self, point: Point, step: Direction, mu: float) -> Direction:
        primal, dual = (min(1.0, 1.5 * length + 0.1) for length in (step.primal, step.dual))
        aim = complementarity.recentred_aim(point.slack, point.room, step.change, step.dy, primal, dual, step.aim, mu)
        return self.direction(point, aim, refine=self._system.has_missed)  # the corrector has tried this factor

    def advance(self, point: Point, step: Direction, fraction: float) -> Point:
        """The next point. It takes over this point's pairs."""
        primal, dual = min(1.0, fraction * step.primal), min(1.0, fraction * step.dual)
        complementarity.advance(point.slack, point.room, step.change, step.dy, primal, dual)
        y = complementarity.duals(point.room, self.kinks.low, self.kinks.high, point.y + dual * step.dy)
        return Point(point.x + primal * step.dx, y, point.slack, point.room)
