"""A linear SVM on very wide sparse rows, by dual coordinate descent with shrinking (Hsieh and others, 2008).

An unpenalised offset b ties the coordinates together by Σβ = 0. That is enforced by an augmented Lagrangian:
b acts as one more feature within a sweep, and as the multiplier between sweeps.

Each step needs the w of the step before, so the root takes them all, and ranks divide the memory more than the time.
Each rank keeps its rows and checks them. For a sweep it lends the active ones to the root, a random batch at a time.
The batches must be drawn anew for each sweep: with a fixed division, such as by rank, descent takes a hundred times
as many sweeps.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pmaxf.learn.order_statistics import median
from pmaxf.learn.svm.solvers import sweeps
from pmaxf.learn.svm.two_class import DualBox, PairSolution, SvmSettings
from pmaxf.parallel.team import Team
from pmaxf.rows.matrix import Rows, stack

_OFFSET_PENALTY = 0.01  # the weight of (Σβ)² / 2, as a share of a row's usual squared norm
_ROW_NANOSECONDS = 15  # to visit a row, beside one for each entry
_SWEEPS_PER_LOAN = 4  # lending a batch costs several sweeps of it
_BATCH_ENTRIES = 2**22  # the root may borrow this many, 50 MB, or half of an even share if that is more


def sweep_cost(rows: int, entries: int) -> float:
    """Roughly the nanoseconds of a sweep over these rows."""
    return _ROW_NANOSECONDS * rows + entries


def solve_coordinates(
    X: Any, box: DualBox, settings: SvmSettings, budget: float, team: Team, has_offset: bool = True
) -> PairSolution:
    """Stops at the tolerance or after about `budget` nanoseconds. Each rank gets its own rows' β. Collective.

    The rows that may still move are swept until they have gained a digit or two. Then all are checked, and so on.
    """
    descent, rows = _Descent.from_zero(X, box, settings.seed, team, has_offset), Rows(X, Team())
    beta, normal = descent.state[:, sweeps.BETA], descent.running[: X.shape[1]]
    count, tolerance = team.sum(len(box)), settings.tolerance
    row_cost = sweep_cost(count, team.sum(X.nnz)) / count
    active, violation, n_sweeps = np.arange(len(box)), 2.0, 0
    while True:
        # Early on, dropped rows soon come back, so all are checked after one digit, or when the sweeps have doubled.
        target = max(violation / (10 if violation > 0.01 else 100), min(tolerance / 2, violation / 10))
        taken, visits = descent.sweep_until(active, target, int(min(settings.iterations - n_sweeps, 100 + n_sweeps)))
        n_sweeps += taken
        budget -= (visits + count) * row_cost
        offset = float(descent.running[sweeps.OFFSET])
        gradient = box.signs - rows.dot(normal) - offset
        # How steeply the dual improves along each coordinate, in the direction that its bounds allow.
        slope = np.maximum(np.where(beta < box.high, gradient, -np.inf), np.where(beta > box.low, -gradient, -np.inf))
        imbalance = abs(descent.running[sweeps.BETA_SUM]) if has_offset else 0.0
        violation = max(2 * team.max(float(slope.max(initial=-np.inf))), imbalance * descent.penalty)
        gap = _relative_gap(box, beta, gradient, normal, imbalance * (1 + abs(offset)), team)
        is_close = violation <= tolerance or gap <= tolerance / 10
        converged = bool(is_close and imbalance <= tolerance * team.sum(np.abs(beta).sum()))
        if converged or n_sweeps >= settings.iterations or budget < 0:
            return PairSolution(beta.copy(), offset, "coordinate", n_sweeps, converged, normal)
        active = np.flatnonzero(slope > -violation)


def _relative_gap(
    box: DualBox, beta: np.ndarray, gradient: np.ndarray, normal: np.ndarray, imbalance_cost: float, team: Team
) -> float:
    """The duality gap, plus what it may hide while Σβ is not zero, as a share of the objective. Collective."""
    if team.any(box.is_hard):
        return np.inf
    hinge_loss = team.sum(float(box.costs @ np.maximum(box.signs * gradient, 0)))
    gap = hinge_loss - team.sum(float(beta @ gradient)) + imbalance_cost
    return team.broadcast(gap / (hinge_loss + normal @ normal / 2))


@dataclass(frozen=True)
class _Descent:
    """This rank's rows and their `state`, with the `running` w that all ranks share. Its methods are collective."""

    X: Any
    state: np.ndarray
    running: np.ndarray
    penalty: float
    random: np.random.Generator
    team: Team

    @staticmethod
    def from_zero(X: Any, box: DualBox, seed: int, team: Team, has_offset: bool) -> _Descent:
        state = np.zeros((len(box), sweeps.STATE_COLUMNS))
        state[:, sweeps.SIGN], state[:, sweeps.LOW], state[:, sweeps.HIGH] = box.signs, box.low, box.high
        squares = state[:, sweeps.SQUARED_NORM]
        sweeps.squared_norms(X.data, X.indptr, squares)
        usual_square = median(squares, team) or team.sum(squares.sum()) / team.sum(len(box)) or 1.0
        penalty = _OFFSET_PENALTY * usual_square if has_offset else 0.0
        running = np.zeros(X.shape[1] + sweeps.RUNNING_EXTRAS)
        return _Descent(X, state, running, penalty, np.random.default_rng([seed, team.rank]), team)

    def sweep_until(self, active: np.ndarray, target: float, most: int) -> tuple[int, int]:
        """Sweep up to `most` times, until the violation is `target`. Returns the sweeps and the rows visited."""
        if self.team.size == 1:
            return self._sweep_here(active, np.inf, target, most)[:2]
        taken, visits, drop_below = 0, 0, np.inf
        while (n_batches := self._batches(active)) > 1:
            self.running[sweeps.STEEPEST] = 0.0
            still_active = []
            for batch in np.array_split(self.random.permutation(active), n_batches):
                _, batch_visits, kept = self._sweep_on_root(np.sort(batch), drop_below, target, _SWEEPS_PER_LOAN)
                visits += batch_visits
                still_active.append(kept)
            self.team.broadcast_into(self.running)
            active, steepest = np.concatenate(still_active), self.running[sweeps.STEEPEST]
            taken += 1
            if taken == most or 2 * steepest <= target:
                return taken, visits
            drop_below = steepest / 2
        more_taken, more_visits, _ = self._sweep_on_root(active, drop_below, target, most - taken)
        self.team.broadcast_into(self.running)
        return taken + more_taken, visits + more_visits

    def _batches(self, active: np.ndarray) -> int:
        """How many batches the active rows of all ranks make."""
        team, indptr = self.team, self.X.indptr
        capacity = max(_BATCH_ENTRIES, team.sum(self.X.nnz) / team.size / 2)
        return math.ceil(team.sum(int((indptr[active + 1] - indptr[active]).sum())) / capacity)

    def _sweep_here(self, rows: np.ndarray, drop_below: float, target: float, most: int) -> tuple[int, int, np.ndarray]:
        """`sweeps.sweep_until` on this rank alone. Returns the sweeps, the rows visited, and those that stay active."""
        X, seed = self.X, int(self.random.integers(2**62))
        taken, visits, kept = sweeps.sweep_until(
            X.data, X.indices, X.indptr, self.state, rows, self.running, self.penalty, drop_below, target, most, seed
        )
        return taken, visits, rows[:kept]

    def _sweep_on_root(
        self, rows: np.ndarray, drop_below: float, target: float, most: int
    ) -> tuple[int, int, np.ndarray]:
        """The same on the root, for a copy of these rows of all ranks. Only the root's `running` is then up to date."""
        team, replies = self.team, None
        blocks, states = team.gather(self.X[rows]), team.gather(self.state[rows])
        with team.together():
            if team.is_root:
                copy = replace(self, X=stack(blocks), state=np.concatenate(states))
                taken, visits, kept = copy._sweep_here(np.arange(len(copy.state)), drop_below, target, most)
                is_kept = np.bincount(kept, minlength=len(copy.state)) > 0
                ends = np.cumsum([len(own) for own in states[:-1]])
                parts = zip(np.split(copy.state, ends), np.split(is_kept, ends), strict=True)
                replies = [(taken, visits, *part) for part in parts]
        taken, visits, self.state[rows], is_kept = team.scatter(replies)
        return taken, visits, rows[is_kept]
