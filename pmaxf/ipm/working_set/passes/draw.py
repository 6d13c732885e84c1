"""`Draw`: the rows that were drawn, and the subproblem in which they stand for all.

Let f_i be a soft row's cost, l_i its tangent at the anchor, and p_i its chance of being drawn. The subproblem's cost is

    Σ over all rows l_i(x)  +  Σ over drawn rows (f_i(x) − l_i(x)) / p_i

This is importance sampling with the tangents as a control variate. The gradient at the anchor is the true one, and only
rows that change sides add any error. Portnoy and Koenker's preprocessing is the case in which every p_i is 0 or 1.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pmaxf.ipm.working_set.passes.anchor import RowsAt
from pmaxf.ipm.working_set.passes.reservoirs import Quotas
from pmaxf.ipm.working_set.soft_rows import dual_range, soft_weights
from pmaxf.model.problem import Problem
from pmaxf.rows import sampling
from pmaxf.rows.matrix import Totals

_FLIPS_PER_NOISE = 2 / np.pi  # a Gaussian's mean magnitude over its deviation, once for moves and once for entries
_UNEVEN_ERRORS = 5.0  # with heavy tails some columns have many times the mean error, and a band must cover those too
_FAIR_NORMS = 1.5  # how far an even sample's column norms may be from the true ones, as a factor
_FAIR_WEIGHT = 30.0  # how far its greatest weight may be above the mean
_LOPSIDED = 0.5  # the mean dual, in weights, beyond which `balanced` at least halves the variance and is worth a pass


@dataclass(frozen=True)
class Draw:
    """Each vector has an entry for each of this rank's drawn rows, in the order of their `numbers`."""

    rows: Problem
    """With their own weights."""
    numbers: np.ndarray
    chance: np.ndarray
    duals: np.ndarray
    """At the anchor."""
    is_pinned: np.ndarray
    """Pinned rows are in every later draw. Hard rows are always pinned."""
    uses_tangents: bool
    """Whether the rows left out enter by their tangents. If not, the drawn ones alone stand for them."""
    is_whole: bool
    """Whether no soft row is left out, as far as is known: a first, even draw may have missed a few."""
    is_unweighted: np.ndarray | bool = False
    """Rows that were sampled, but enter with their own weight and not 1/chance times it. The tangents still make the
    gradient at the anchor the true one."""
    mean_dual: float = 0.0
    cost_shift: np.ndarray | float = 0.0
    """Before there is an anchor: a guess at each soft row's dual over its weight, and what its tangents add to c."""

    @property
    def stands_for(self) -> np.ndarray:
        """How many rows each one stands for in the subproblem."""
        return np.where(self.is_unweighted, 1.0, 1 / self.chance)

    @staticmethod
    def evenly(problem: Problem, quotas: Quotas, seed: int) -> Draw | None:
        """A first draw that needs no pass; None if it shows that some rows matter more than others. Collective."""
        # A streamed problem keeps the sample of seed 0 in memory.
        rows, numbers = problem.sample(quotas.spread, 0 if problem.is_streamed else seed)
        team, chance, weight = problem.team, min(quotas.spread / problem.m, 1.0), rows.weights(np.inf)
        is_hard = np.isinf(weight)
        hard, total = team.sum(np.array([is_hard.sum(), weight.sum(where=~is_hard)]))
        norms, true_norms = rows.column_norms / chance, problem.column_norms
        has_fair_norms = np.all((norms <= _FAIR_NORMS * true_norms) & (true_norms <= _FAIR_NORMS * norms))
        has_fair_weights = total > 0 and hard == 0 and weight.max(initial=0.0) <= _FAIR_WEIGHT * total / rows.m
        if not team.all(has_fair_norms and (has_fair_weights or hard == rows.m)):
            return None
        are_all_hard = bool(hard)
        if are_all_hard:  # they only cut the region down and estimate no sum, so fewer will do
            is_kept = sampling.lots(numbers, seed + 1) < quotas.hard / hard
            rows, numbers = rows.copy_rows(lambda _: is_kept)[0], numbers[is_kept]
        return Draw(
            rows,
            numbers,
            chance=np.full(len(numbers), 1.0 if are_all_hard else chance),
            duals=np.zeros(len(numbers)),
            is_pinned=np.full(len(numbers), are_all_hard),
            uses_tangents=False,
            is_whole=are_all_hard,
        )

    def balanced(self, problem: Problem) -> Draw:
        """A first draw with tangents at a guess of the duals, where the linear cost gives one. Collective.

        At the optimum c = Aᵀy. If c is nearly the weighted sum of all rows, as for an extreme quantile, then nearly all
        duals equal their weights. A sample's sum misses c by more than its few other rows can make up, and it would be
        unbounded. The guess is the multiple of that sum which fits c best, given the sample's noise.
        """
        if self.is_whole or not problem.c.any():
            return self
        rows, weight, norms = self.rows.rows, soft_weights(self.rows) * self.stands_for, problem.column_norms
        sampled, variance = rows.combine(weight), rows.square_combine(weight**2)
        # The least-squares multiple is fit / square, with each column measured by its norm.
        per_square = np.divide(1.0, norms**2, out=0 * norms, where=norms > 0)
        fit, square = (problem.c * sampled) @ per_square, (sampled**2 + variance) @ per_square
        if not problem.team.broadcast(abs(fit) > _LOPSIDED * square > 0):
            return self
        mean = problem.team.broadcast(float(np.clip(fit / square, -1.0, 1.0)))
        total = np.zeros(problem.n)
        for block in problem.blocks():
            total += block.rows.combine_locally(soft_weights(block))
        return replace(self, mean_dual=mean, cost_shift=mean * (sampled - problem.team.sum(total)))

    def subproblem(self, x: np.ndarray | None, omitted_gradient: np.ndarray) -> Problem:
        """`x` is the anchor, and `omitted_gradient` is Aᵀy for its duals on the rows left out. Collective."""
        weighted = self.rows.replace(
            weight=self.rows.weights(np.inf) * self.stands_for, c=self.rows.c + self.cost_shift
        )
        if x is None or self.is_whole or not self.uses_tangents:
            return weighted
        tangents = self.rows.rows.combine(self.duals * (self.stands_for - 1)) - omitted_gradient
        return weighted.replace(
            c=weighted.c + tangents, offset=weighted.offset - self.rows.team.broadcast(tangents @ x)
        )

    def own_duals(self, y: np.ndarray) -> np.ndarray:
        """The subproblem's duals `y` as duals of the drawn rows, when all other rows keep those of the anchor."""
        return np.clip(y + self.duals * (1 - self.stands_for), *dual_range(self.rows))

    def linearisation_error(self, at: RowsAt) -> float:
        """The sample's estimate of `PassSums.linearisation_error` at `at`, without tied rows' rounding. Collective."""
        rows, changed = self.rows, np.flatnonzero(at.duals != self.duals)
        old, activity, weight = self.duals[changed], at.activity[changed], rows.weights(np.inf)[changed]
        below, above = rows.b[changed] - activity, activity - rows.b_upper[changed]
        predicted = np.where(old > 0, old * below, np.where(old < 0, -old * above, 0.0))
        cost = weight * np.maximum(np.maximum(below, above), 0.0)
        return rows.team.sum(float(np.sum((cost - predicted) * self.stands_for[changed])))

    def expected_flips(self, at: RowsAt, whole: Totals, counts_ties: bool) -> float:
        """How many rows may lie between a solution of the subproblem and the true optimum. Collective.

        Each sampled row whose dual changed adds noise to the gradient, and the flips are what it takes to cancel that.
        One flip changes column j of the gradient by about jump × typical[j], so that column needs
        noise[j] / (jump × typical[j]) of them. A row with k entries serves k columns at once, but with random signs, so
        the sum over the columns is divided by √k.
        """
        # The standard deviation of each entry of the sample's gradient.
        rows = self.rows
        change = at.duals - (self.duals if self.uses_tangents else self.mean_dual * soft_weights(rows))
        noisy = np.flatnonzero((change != 0) & (self.chance < 1) & (counts_ties | ~at.is_tied))
        chance, weight = self.chance[noisy], rows.weights(np.inf)
        sampled = rows.rows.view(noisy)
        noise = np.sqrt(sampled.square_combine((change[noisy] / chance) ** 2 * (1 - chance)))

        # total_jump / total_size is the mean jump in a row's dual when it flips, with rows weighted by size.
        size = np.where(weight < np.inf, at.size / self.chance, 0.0)
        jump = np.where(size > 0, weight * (1 + (rows.b == rows.b_upper)), 0.0)
        total_jump, total_size = rows.team.sum(np.array([jump @ size, size.sum()]))

        # Each column's noise, as a multiple of the typical entry of a row that flips. A row flips with a chance in
        # proportion to its entry, so with heavy tails that is far above the mean entry.
        biased = sampled.square_combine(1 / chance) / sampled.combine(1 / chance, absolute=True)
        typical = np.fmax(whole.column_norms / whole.column_counts, biased / _UNEVEN_ERRORS)
        in_rows = np.divide(noise, typical, out=0 * noise, where=noise > 0)
        if not total_jump:
            return 0.0
        return float(_FLIPS_PER_NOISE * in_rows.sum() * total_size / total_jump / np.sqrt(whole.entries_per_row))
