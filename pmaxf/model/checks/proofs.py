"""The tests behind `infeasible` and `unbounded`, on the user's own data.

Infeasible: by Farkas's lemma, multipliers y of hard rows and z of bounds with Aᵀy + z = 0, whose weighted sum of the
limits is positive. Unbounded: a ray that crosses no hard row or bound, and along which the objective falls. In floating
point neither holds exactly, so a `Proof` gives the margin and the residual, and `Proof.holds` judges them.

Each test takes a minimisation with explicit weights, is collective, and reads the rows block by block.
"""

from typing import NamedTuple

import numpy as np

from pmaxf.model.by_row import ByRow
from pmaxf.model.checks.limits import ROW_ROUNDING
from pmaxf.model.checks.stationarity import column_rounding, hidden_slope
from pmaxf.model.checks.violation import MOST_TOLERANCES
from pmaxf.model.problem import Problem
from pmaxf.model.units import Units

CANCELLED = 1e-13
"""Sums this small beside their terms count as zero."""
LEAST_MARGIN = 2 * ROW_ROUNDING
"""A smaller contradiction or descent, beside its terms, could be rounding."""
MOST_RESIDUAL = 0.1
"""In tolerances: the largest `Proof.residual` that is accepted."""
_LEAST_DESCENT = 1e3 * CANCELLED  # of its terms: less could come from crossing rows by what counts as zero
_OWN_RESIDUAL = 1e-6  # the most that one column or row may leave uncancelled, as a share of its own terms
_FAINT_MARGIN = 0.1  # in tolerances: a smaller contradiction may be noise in the data


class Proof(NamedTuple):
    margin: float
    """The contradiction, or the descent, relative to the terms that form it."""
    residual: float
    """What the certificate fails to cancel, relative to that contradiction or descent."""
    miss: float = np.inf
    """For a contradiction: every point misses some row by at least this much, in the user's scale."""

    def is_faint(self, tolerance: float) -> bool:
        """Whether the contradiction could be noise in the data's last digits, which a tolerance is meant to bridge."""
        return self.margin < _FAINT_MARGIN * tolerance and self.miss < MOST_TOLERANCES * tolerance

    def holds(self, tolerance: float, may_be_faint: bool = False) -> bool:
        is_true = self.margin >= LEAST_MARGIN and self.residual <= MOST_RESIDUAL * tolerance
        return is_true and (may_be_faint or not self.is_faint(tolerance))


def bound_multipliers(problem: Problem, combined: np.ndarray) -> np.ndarray:
    """The z that cancels Aᵀy in a Farkas certificate, wherever a bound allows it."""
    return np.where(np.isfinite(np.where(combined < 0, problem.lower, problem.upper)), -combined, 0.0)


def farkas_multipliers(problem: Problem, y: ByRow) -> np.ndarray:
    """The z of the certificate y. It is zero where Aᵀy is only rounding error."""
    combined, terms, _ = _farkas_sums(problem, y)
    return _cancel(problem, combined, terms)[0]


def farkas_proof(problem: Problem, units: Units, y: ByRow) -> Proof:
    """How well y shows that the hard rows and bounds cannot hold: Aᵀy + z = 0, yet the limits sum above zero."""
    combined, terms, (value, size, total) = _farkas_sums(problem, y)
    z, uncancelled = _cancel(problem, combined, terms)
    bound_terms = np.where(z != 0, z * np.where(z > 0, problem.lower, problem.upper), 0.0)
    # What counts as cancelled must still not explain the contradiction at an x of ordinary size.
    value += bound_terms.sum() - np.abs(combined + z) @ units.column
    residual = np.inf if np.any(uncancelled > _OWN_RESIDUAL * terms) else uncancelled @ units.column
    proof = _proof(value, size + np.abs(bound_terms).sum(), residual)
    proof = problem.team.broadcast(proof._replace(miss=float(value / (total or 1.0))))
    if not proof.residual < 1:  # no tolerance accepts this
        return proof
    # x can move far along nearly dependent columns, so the residual must be small in those directions too.
    noise = column_rounding(problem) * terms
    hidden = problem.team.broadcast(hidden_slope(problem, units, combined + z, value / units.column, noise, z == 0))
    return proof if hidden <= _OWN_RESIDUAL else proof._replace(residual=max(hidden, proof.residual))


def ray_residual(problem: Problem, ray: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How fast a ray crosses each row's limit, and the hard rows where that is no small part of the row's own terms.

    For a block, or this rank's rows. Not collective.
    """
    activity, terms = problem.rows.dot(ray), problem.rows.dot(np.abs(ray), absolute=True)
    leaving = np.where(np.isfinite(np.where(activity < 0, problem.b, problem.b_upper)), np.abs(activity), 0.0)
    leaving[leaving <= CANCELLED * terms] = 0.0
    return leaving, (leaving > _OWN_RESIDUAL * terms) & np.isinf(problem.weights(np.inf))


def ray_proof(problem: Problem, units: Units, ray: np.ndarray) -> Proof:
    """How well the objective falls for ever along `ray`, with every hard row and bound kept."""
    sums = np.zeros(3)
    for block in problem.blocks():
        leaving, is_crossed = ray_residual(block, ray)
        weight = block.weights(np.inf)
        hard = np.isinf(weight)
        sums += weight[~hard] @ leaving[~hard], np.sum(leaving[hard] / units.on(block)[hard]), is_crossed.sum()
    # The rate at which the soft rows' cost grows, and at which the hard rows are left, in units.
    growth, residual, crossed = problem.team.sum(sums)
    blocked = (ray != 0) & (np.isfinite(np.where(ray < 0, problem.lower, problem.upper)) | (problem.q != 0))
    size = np.abs(problem.c) @ np.abs(ray) + growth
    descent = -np.inf if blocked.any() else -(problem.c @ ray) - growth - _LEAST_DESCENT * size
    return problem.team.broadcast(_proof(descent, size, np.inf if crossed else residual * units.cost))


def _farkas_sums(problem: Problem, y: ByRow) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Aᵀy, |A|ᵀ|y|, and the sums of y·b, |y·b| and |y|. A multiplier on a soft row makes y·b −∞."""
    products, sums = np.zeros((2, problem.n)), np.zeros(3)
    for block in problem.blocks():
        part = block.part_of(y)
        products += block.rows.combine_locally(part), block.rows.combine_locally(np.abs(part), absolute=True)
        used = np.flatnonzero(part)
        of_limits = part[used] * np.where(part[used] > 0, block.b[used], block.b_upper[used])
        of_limits[np.isfinite(block.weights(np.inf)[used])] = -np.inf
        sums += of_limits.sum(), np.abs(of_limits).sum(), np.abs(part[used]).sum()
    combined, terms = problem.team.sum(products)
    return combined, terms, problem.team.sum(sums)


def _cancel(problem: Problem, combined: np.ndarray, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """z and |Aᵀy + z|."""
    combined = np.where(np.abs(combined) <= CANCELLED * terms, 0.0, combined)
    z = bound_multipliers(problem, combined)
    return z, np.abs(combined + z)


def _proof(value: float, size: float, residual: float) -> Proof:
    return Proof(float(value / size), float(residual / value)) if value > 0 else Proof(0.0, np.inf)
