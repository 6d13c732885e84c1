"""`Covering`: the rows and weights of the covering problem, as the dense arrays that the kernels beside it read."""

import hashlib

import numpy as np
import scipy.linalg

from pmaxf.feasibility.counting import SAME_WEIGHT
from pmaxf.feasibility.search.incumbent import Incumbent
from pmaxf.feasibility.simplex.halfspaces import Halfspaces
from pmaxf.model.checks.proofs import CANCELLED
from pmaxf.model.checks.violation import EPSILON, allowance

FREE, KEPT, DROPPED = 0, 1, 2
"""What a node has decided about a row. A dropped row is paid for, and so may be taken to fail: g·x ≤ h."""

# A proof allows for rounding at any x within *reach*: the larger of these, unless the bounds are nearer.
_REACH = 1e6  # in natural units
_REACH_BEYOND_BEST = 1e3  # in multiples of the best point

# Bounds are rounded up to a multiple of the weights' common divisor, if they have one.
_MOST_PARTS = 100  # into which the least weight is divided, in looking for it
_DIVISION_ROUNDING = 4 * EPSILON
_MOST_DIVISORS = 1e8  # in the total weight, so that a sum's rounding errors are far below `_DIVISOR_ROUNDING`
_DIVISOR_ROUNDING = 1e-3  # a bound that exceeds a multiple by less than this part of the divisor is not rounded up


class Covering:
    """The half-spaces of a problem that one rank holds. Equal ones are merged, and their weights added."""

    def __init__(self, best: Incumbent) -> None:
        problem = best.problem
        self.system = system = Halfspaces(problem, best.tolerance)
        G = system.G.toarray()
        distinct, self.merged = _distinct(np.column_stack([G, system.h]))
        """`merged` is the row here that stands for each of the system's half-spaces."""
        self.G, self.h = G[distinct], system.h[distinct]
        self.weight = np.bincount(self.merged, system.stated_weight, len(distinct))
        self._divisor = _common_divisor(problem.weights(1.0))

        reach = np.maximum(_REACH * best.units.column, _REACH_BEYOND_BEST * np.abs(best.x))
        reach = np.minimum(reach, np.maximum(np.abs(problem.lower), np.abs(problem.upper)))
        self.box = np.array([system.scaled(values) for values in (problem.lower, problem.upper, reach)])
        """The lower bounds, the upper bounds and the reach."""
        self.allowance = np.zeros(len(distinct))
        """The most that each row may miss by and still count as satisfied, for any x within reach."""
        np.maximum.at(self.allowance, self.merged, _allowances(system, reach, best.tolerance))
        self.basis, self.coordinates = _in_a_basis(self.G)
        """Independent rows that span the others, and each row as a combination of them, one to a column."""

    def digest(self) -> str:
        """What tells these rows from others, which a saved tree would not fit."""
        numbers = np.concatenate([self.G.ravel(), self.h, self.weight, [self.system.constant_weight]])
        return hashlib.sha256(numbers.tobytes()).hexdigest()

    def root(self) -> np.ndarray:
        """The decisions at the root, where only the hard rows are kept."""
        return np.where(np.isinf(self.weight), KEPT, FREE).astype(np.int8)

    def paid(self, decisions: np.ndarray) -> float:
        """The weight that is violated wherever these decisions hold."""
        return self.system.constant_weight + float(self.weight[decisions == DROPPED].sum())

    def cutoff(self, best_weight: float) -> float:
        """A node whose bound exceeds this holds no better point."""
        return best_weight * (1 - SAME_WEIGHT / 2) - self._divisor * (1 - _DIVISOR_ROUNDING)

    def rounded_up(self, bound: float) -> float:
        if not self._divisor:
            return bound
        return self._divisor * float(np.ceil(bound / self._divisor - _DIVISOR_ROUNDING))


def _distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first of each set of equal rows, in their order, and which of those each row equals."""
    numbers: dict[bytes, int] = {}
    rows = rows + 0.0  # turns −0 into 0, whose bytes differ
    merged = np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in rows], np.intp)
    return np.unique(merged, return_index=True)[1], merged


def _common_divisor(weights: np.ndarray) -> float:
    """A number of which every violated weight is a multiple, or zero if none is found."""
    weights = weights[(weights > 0) & (weights < np.inf)]
    if len(weights) == 0:
        return 0.0
    distinct = np.unique(weights)
    for parts in range(1, _MOST_PARTS + 1):
        divisor = float(distinct[0] / parts)
        multiples = distinct / divisor
        if np.all(np.abs(multiples - np.round(multiples)) <= _DIVISION_ROUNDING * multiples):
            return divisor if weights.sum() <= _MOST_DIVISORS * divisor else 0.0
    return 0.0


def _allowances(system: Halfspaces, reach: np.ndarray, tolerance: float) -> np.ndarray:
    """For each half-space: what MaxF's test of the rows allows it, and the rounding errors of that test."""
    problem = system.problem
    terms = np.append(problem.rows.dot(reach, absolute=True), reach[system.columns])[system.source]
    low = np.append(problem.b, problem.lower[system.columns])[system.source]
    high = np.append(problem.b_upper, problem.upper[system.columns])[system.source]
    limit = np.abs(np.where(system.factor > 0, low, high))
    allowed = np.where(system.is_bound, 0.0, allowance(limit, terms, system.is_equality, problem.n, tolerance))
    return np.abs(system.factor) * (allowed + (problem.n + 2) * EPSILON * (terms + limit))


def _in_a_basis(G: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By QR with column pivoting of Gᵀ, which picks well-conditioned rows."""
    if G.size == 0:
        return np.zeros(0, np.int64), np.zeros((0, len(G)))
    R, order = scipy.linalg.qr(G.T, mode="r", pivoting=True)
    rank = int(np.sum(np.abs(np.diag(R)) > CANCELLED * abs(R[0, 0])))
    coordinates = np.empty((rank, len(G)))
    coordinates[:, order] = scipy.linalg.solve_triangular(R[:rank, :rank], R[:rank])
    return order[:rank].astype(np.int64), coordinates
