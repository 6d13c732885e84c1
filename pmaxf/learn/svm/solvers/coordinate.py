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
from collections.abc import Iterator
from contextlib import contextmanager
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

    def sweep_until(self, active: np.ndarray, target: float, most: int, drop_below: float = np.inf) -> tuple[int, int]:
        """Sweep up to `most` times, until the active rows' violation is `target`. Returns the sweeps and rows visited.

        `drop_below` is that of `sweeps.sweep`, for the first sweep. Later ones use half of the last steepest slope.
        """
        team, running = self.team, self.running
        taken, visits, n_active = 0, 0, team.sum(len(active))
        while taken < most:
            running[sweeps.STEEPEST] = 0.0
            if team.size == 1:
                active = self._sweep(active, drop_below)
            elif (n_batches := self._batches(active)) > 1:
                active = self._sweep_in_batches(active, n_batches, drop_below)
            else:
                more_taken, more_visits = self._finish_on_root(active, target, most - taken, drop_below)
                return taken + more_taken, visits + more_visits
            running[sweeps.OFFSET] += self.penalty * running[sweeps.BETA_SUM]  # the multiplier's step
            taken += 1
            visits += n_active
            n_active, steepest = team.sum(len(active)), running[sweeps.STEEPEST]
            if max(2 * steepest, abs(running[sweeps.BETA_SUM]) * self.penalty) <= target or n_active == 0:
                break
            drop_below = steepest / 2
        return taken, visits

    @property
    def all_rows(self) -> np.ndarray:
        return np.arange(len(self.state))

    def _sweep(self, active: np.ndarray, drop_below: float) -> np.ndarray:
        """One sweep on this rank alone. Returns the rows that stay active."""
        X, seed = self.X, self.random.bit_generator.random_raw() >> 1
        kept = sweeps.sweep(
            X.data, X.indices, X.indptr, self.state, active, self.running, self.penalty, drop_below, seed
        )
        return active[:kept]

    def _sweep_in_batches(self, active: np.ndarray, n_batches: int, drop_below: float) -> np.ndarray:
        for batch in np.array_split(self.random.permutation(active), n_batches):
            with self._lent(np.sort(batch)) as copy:
                rows = copy.all_rows
                for _ in range(_SWEEPS_PER_LOAN if self.team.is_root else 0):
                    rows = copy._sweep(rows, drop_below)
        self.team.broadcast_into(self.running)
        return active[self.state[active, sweeps.IS_ACTIVE] > 0]

    def _finish_on_root(self, active: np.ndarray, target: float, most: int, drop_below: float) -> tuple[int, int]:
        """`sweep_until` for rows that make one batch, which the root keeps from one sweep to the next."""
        with self._lent(active) as copy:
            counts = self.team.on_root(lambda: copy.sweep_until(copy.all_rows, target, most, drop_below))
        self.team.broadcast_into(self.running)
        return counts

    def _batches(self, active: np.ndarray) -> int:
        """How many batches the active rows of all ranks make."""
        team, indptr = self.team, self.X.indptr
        capacity = max(_BATCH_ENTRIES, team.sum(self.X.nnz) / team.size / 2)
        return max(1, math.ceil(team.sum(int((indptr[active + 1] - indptr[active]).sum())) / capacity))

    @contextmanager
    def _lent(self, rows: np.ndarray) -> Iterator[_Descent]:
        """On the root, a descent of its own on a copy of these rows of all ranks. Their state then goes back."""
        team = self.team
        states = team.gather(self.state[rows])
        X = stack(team.gather(self.X[rows]) or [self.X[:0]])
        copy = replace(self, X=X, state=np.concatenate(states or [self.state[:0]]), team=Team())
        yield copy
        self.state[rows] = team.scatter(np.split(copy.state, np.cumsum([len(own) for own in states[:-1]], dtype=int)))
