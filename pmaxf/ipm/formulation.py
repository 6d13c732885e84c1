"""The algebra of the interior-point method on kinks: starting point, residuals and Newton directions."""

from dataclasses import dataclass

import numpy as np

from pmaxf.ipm import pairs
from pmaxf.ipm.kinks import Kinks
from pmaxf.ipm.regularised import RegularisedSystem

import os

T = lambda name, default: float(os.environ.get(name, default))
_FAR = 1e3  # limits this many units away may stand in for infinity, and must not drag the start


@dataclass
class Point:
    x: np.ndarray
    y: np.ndarray
    slack: np.ndarray
    room: np.ndarray


@dataclass(frozen=True)
class Measure:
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


@dataclass(frozen=True)
class Direction:
    dx: np.ndarray
    dy: np.ndarray
    change: np.ndarray
    aim: np.ndarray
    primal: float
    dual: float
    """The longest steps, at most 2, that keep every pair positive."""


class Formulation:
    """Every method is collective. `measure` must precede `factor`, and `factor` must precede `direction`."""

    def __init__(self, kinks: Kinks, least_cost: float, regularisation: float) -> None:
        self.kinks, self.team, self._least_cost = kinks, kinks.team, least_cost
        self._system = RegularisedSystem(kinks, regularisation)
        self._has_pair = np.isfinite([kinks.low, kinks.high])
        self._pair_count = max(self.team.sum(int(self._has_pair.sum())), 1)
        self._is_quadratic = bool(kinks.q.any())
        self._no_aim = np.zeros(self._has_pair.shape)
        self._nearly_done = False

    def starting_point(self, x: np.ndarray | None) -> Point | None:
        """A perfectly centred point near `x` or the least-squares one; None if even that cannot be factored."""
        kinks, team = self.kinks, self.team
        is_soft = self._has_pair.all(axis=0)
        is_hard = ~is_soft & ~kinks.is_equality
        theta = np.where(kinks.is_equality, T("EQ", 1e-2), 1 + (kinks.target / _FAR) ** 2)
        y = np.zeros(len(theta))
        needs_duals = team.any(not is_soft[: kinks.row_count].all())
        if (x is None or needs_duals) and not kinks.factor(kinks.q + 1e-6 * self._least_cost, theta):
            return None
        if x is None:
            x = kinks.solve(np.zeros(kinks.n), kinks.target)[0]
        deficit = kinks.target - kinks.dot(x)
        if needs_duals:
            middle = np.where(is_soft, (kinks.low + kinks.high) / 2, 0.0)
            y = kinks.solve(kinks.combine(middle) - kinks.c - kinks.q * x, y)[1]

        # Hard pairs: shift both members into the positive orthant, as Mehrotra does.
        sign = np.where(self._has_pair[0], 1.0, -1.0)
        surplus, dual = (-sign * deficit)[is_hard], (sign * y)[is_hard]
        near = theta[is_hard] < 2
        width = (kinks.high - kinks.low)[is_soft]
        extremes = team.max(np.array([np.max(-surplus, initial=0.0), np.max(-dual, initial=0.0)]))
        sums = [np.abs(surplus[near]).sum(), np.abs(dual[near]).sum(), near.sum()]
        sums = team.sum(np.array([*sums, np.abs(deficit[is_soft]) @ width, len(width)]))
        shift = T("SH", 1.5) * extremes + np.maximum(0.5 * sums[:2] / max(sums[2], 1), T("FL", 1e-2))
        mu = max(T("MU", 0.5) * sums[3] / max(sums[4], 1), shift.prod() if needs_duals or not sums[4] else 1e-12)

        slack, room = np.zeros(self._has_pair.shape), np.full(self._has_pair.shape, np.inf)
        side, hard = (sign[is_hard] < 0).astype(int), np.flatnonzero(is_hard)
        if needs_duals or not sums[4]:
            surplus = surplus + shift[0]
            dual = np.clip(dual + shift[1], 0.1 * mu / surplus, T("CL", 100) * mu / surplus)
        else:
            surplus = np.maximum(surplus, np.sqrt(mu))
            dual = mu / surplus
        slack[side, hard], room[side, hard], y[hard] = surplus, dual, sign[hard] * dual

        # Soft kinks: the exact central point, where violation − surplus is the deficit.
        ratio = np.abs(deficit[is_soft]) * width / (2 * mu)
        nearer = width / (1 + ratio + np.sqrt(1 + ratio**2))
        below = np.where(deficit[is_soft] > 0, width - nearer, nearer)
        room[:, is_soft] = below, np.where(deficit[is_soft] > 0, nearer, width - nearer)
        slack[:, is_soft], y[is_soft] = mu / room[:, is_soft], kinks.low[is_soft] + below
        return Point(x, y, slack, room)

    def measure(self, point: Point) -> Measure:
        kinks, x = self.kinks, point.x
        self._deficit = kinks.target - kinks.dot(x)
        gradient = kinks.c + kinks.q * x
        self._dual_residual = kinks.combine(point.y) - gradient
        self._row_size, self._column_size = 1 + np.abs(kinks.target), self._least_cost + np.abs(gradient)
        if self._nearly_done:  # these passes matter only to the last digits
            self._row_size += kinks.dot(np.abs(x), absolute=True)
            self._column_size += kinks.combine(np.abs(point.y), absolute=True)
        figures = np.array(pairs.assess(point.slack, point.room, point.y, self._deficit, self._row_size))
        (cost, gap, products), (primal, residual) = self.team.sum(figures[:3]), self.team.max(figures[3:])
        objective = kinks.offset + cost + x @ (kinks.c + gradient) / 2
        gap += abs(x @ self._dual_residual)
        relative_gap = gap / (self._least_cost + abs(objective))
        dual = np.max(np.abs(self._dual_residual) / self._column_size)
        shared = np.array(
            [objective, primal, dual, relative_gap, gap, products / self._pair_count, residual, np.abs(x).max(), cost]
        )
        self._measure = Measure(*self.team.broadcast_into(shared).tolist())
        self._nearly_done = self._nearly_done or self._measure.gap < 1e-3
        return self._measure

    def factor(self, point: Point) -> bool:
        measure = self._measure
        floor = min(1e-3 * measure.gap, 1e-6) + T("FLO", 1e-13)
        allowed_f = (T("RF", 0.05) * measure.dual + floor) * self._column_size
        allowed_g = (T("RF", 0.05) * measure.residual + floor) * self._row_size
        return self._system.factor(pairs.diagonal(point.slack, point.room), allowed_f, allowed_g)

    def direction(self, point: Point, aim: np.ndarray | None = None, refine: bool = False) -> Direction:
        """The Newton step towards products of `aim`; by default zero, the predictor."""
        aim = self._no_aim if aim is None else aim
        g = pairs.right_side(self._deficit, point.room, aim)
        dx, dy = (self._system.solve if refine else self.kinks.solve)(self._dual_residual, g)
        change, *used = pairs.slack_step(point.slack, point.room, aim, dy)
        primal, dual = 1 / np.maximum(self.team.max(np.array(used)), 0.5)
        if self._is_quadratic:
            primal = dual = min(primal, dual)
        return Direction(dx, dy, change, aim, primal, dual)

    def mu_after(self, point: Point, step: Direction) -> float:
        total = pairs.total_after(
            point.slack, point.room, step.change, step.dy, min(step.primal, 1.0), min(step.dual, 1.0)
        )
        return self.team.sum(total) / self._pair_count

    def corrector(self, point: Point, predictor: Direction, mu: float) -> Direction:
        return self.direction(point, pairs.corrected_aim(predictor.change, predictor.dy, mu), refine=True)

    def recentred(self, point: Point, step: Direction, mu: float) -> Direction:
        primal, dual = (min(1.0, T("G1", 1.5) * length + T("G2", 0.1)) for length in (step.primal, step.dual))
        aim = pairs.recentred_aim(point.slack, point.room, step.change, step.dy, primal, dual, step.aim, mu)
        return self.direction(point, aim, refine=True)

    def advance(self, point: Point, step: Direction, fraction: float) -> Point:
        """The next point. It takes over this point's pairs."""
        primal, dual = min(1.0, fraction * step.primal), min(1.0, fraction * step.dual)
        pairs.advance(point.slack, point.room, step.change, step.dy, primal, dual)
        return Point(point.x + primal * step.dx, point.y + dual * step.dy, point.slack, point.room)
