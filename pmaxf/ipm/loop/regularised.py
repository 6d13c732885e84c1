"""Accurate Newton steps from a factorisation that is regularised so that it needs no pivoting.

The factored matrix has q + ρ in place of q, and θ + δ in place of θ, which makes it quasi-definite. Its solution is a
little off for that reason. Where the error is more than the loop allows, a few Krylov steps on the true equations, with
that factorisation as their preconditioner, remove it.
"""

import math

import numpy as np

from pmaxf.ipm.loop import fused
from pmaxf.ipm.loop.kinks import Kinks

# δ_i is the least δ plus a margin times Σ_j a_ij²/h_j. A margin above the machine's precision keeps the sign of
# every pivot, in any order. Should a factorisation fail all the same, the margin is raised for the rest of the run.
_LEAST_DELTA, _FIRST_MARGIN = 1e-14, 1e-14
_MOST_FACTORISATIONS = 4
_RHO_RANGE = 1e-18, 1e-8
_MOST_CHANGE = 30.0  # the factor by which ρ or the margin moves at once
_NEGLIGIBLE = 0.01  # of the allowed error: a smaller part of it has no say in ρ

_MOST_CORRECTIONS = 6
_USEFUL_SHARE = 0.3  # of the squared error: the second correction that removes less is the last


class RegularisedSystem:
    """Solves q∘dx − Kᵀdy = f and K·dx + θ∘dy = g. Every method is collective.

    An *error* here is the residual of both equations, end to end, with each entry divided by what it is allowed to be.
    """

    def __init__(self, kinks: Kinks, regularisation: float) -> None:
        self._kinks, self._team = kinks, kinks.team
        self._rho, self._margin = regularisation, _FIRST_MARGIN
        self.has_missed = False
        """Whether a step from the present factorisation has needed improving."""

    def factor(self, theta: np.ndarray, allowed_f: np.ndarray, allowed_g: np.ndarray) -> bool:
        """`solve` will aim to miss each equation by no more than is allowed. False if there is no factorisation."""
        self._theta, self.has_missed = theta, False
        self._weights = np.concatenate([self._team.is_root / allowed_f, 1 / allowed_g])  # f counts on one rank only
        for _ in range(_MOST_FACTORISATIONS):
            if self._kinks.factor(self._kinks.q + self._rho, theta, self._margin, _LEAST_DELTA):
                return True
            self._margin *= _MOST_CHANGE
        return False

    def solve(self, f: np.ndarray, g: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The regularised step, improved if it is not good enough."""
        dx, dy = self._kinks.solve(f, g)
        error, misses = self._error(f, g, dx, dy)
        if not self._team.max(misses):
            return dx, dy
        if not self.has_missed:
            self._balance_rho(dx, dy)
        self.has_missed = True
        return self._improved(np.concatenate([dx, dy]), error)

    def _improved(self, solution: np.ndarray, error: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The generalised conjugate residual method (Eisenstat, Elman and Schultz 1983).

        A direction's *image* is what it takes from the error. The images are kept orthogonal, so each step leaves the
        least error that all directions so far allow.
        """
        n, team, zeros = self._kinks.n, self._team, np.zeros(len(error))
        divisors = np.where(self._weights > 0, self._weights, 1.0)
        squared_error, poor_steps = team.sum(error @ error), 0
        earlier: list[tuple[np.ndarray, np.ndarray]] = []
        for _ in range(_MOST_CORRECTIONS):
            residual = error / divisors
            dx, dy = self._kinks.solve(residual[:n], residual[n:])
            direction, image = np.concatenate([dx, dy]), -self._error(zeros[:n], zeros[n:], dx, dy)[0]
            for earlier_direction, earlier_image in earlier:
                overlap = team.sum(image @ earlier_image)
                direction -= overlap * earlier_direction
                image -= overlap * earlier_image
            square, overlap = team.sum(np.array([image @ image, image @ error]))
            if not 0 < square < np.inf:
                break
            poor_steps += overlap**2 / square < _USEFUL_SHARE * squared_error
            if poor_steps > 1:
                break
            solution += overlap / square * direction
            error -= overlap / square * image
            squared_error = team.sum(error @ error)
            if team.max(float(np.abs(error).max())) <= 1:
                break
            earlier.append((direction / np.sqrt(square), image / np.sqrt(square)))
        return solution[:n], solution[n:]

    def _error(self, f: np.ndarray, g: np.ndarray, dx: np.ndarray, dy: np.ndarray) -> tuple[np.ndarray, int]:
        kinks = self._kinks
        return fused.newton_error(f, g, kinks.q, self._theta, dx, dy, kinks.combine(dy), kinks.dot(dx), self._weights)

    def _balance_rho(self, dx: np.ndarray, dy: np.ndarray) -> None:
        """Move ρ for the next factorisation, so that it causes as much error as δ does.

        A larger ρ causes more error itself, but raises h, and so lowers δ. Hence the square root.
        """
        n, rows = self._kinks.n, self._kinks.row_count
        of_rho = self._rho * dx * self._weights[:n]
        of_delta = self._kinks.delta * dy[:rows] * self._weights[n : n + rows]
        sizes = np.array([np.abs(of_rho).max(), np.abs(of_delta).max(initial=0.0)])
        rho_error, delta_error = self._team.max(sizes) + _NEGLIGIBLE
        change = math.sqrt(delta_error / rho_error)
        change = _MOST_CHANGE if math.isnan(change) else min(max(change, 1 / _MOST_CHANGE), _MOST_CHANGE)
        self._rho = min(max(self._rho * change, _RHO_RANGE[0]), _RHO_RANGE[1])
