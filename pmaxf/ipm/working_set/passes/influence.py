"""Two measures of a row: its size, by which it moves when x does, and its influence, by which it matters to the answer.

Outsized rows, and rows in directions that few others have, have more influence. Rows are drawn in proportion to it, as
in leverage-score sampling. For a sum of violations the right scores are the ℓ1 Lewis weights (Cohen and Peng, 2015),

    w = √(aᵀ G⁻¹ a),   where G = Σ a·aᵀ / w over all rows.

`Influence` first takes G to be diagonal, which notices rare columns. It estimates all of G from drawn rows only if
they show the need, since every later pass then costs about twice as much.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pmaxf.model.problem import Problem
from pmaxf.parallel.compiled import kernel
from pmaxf.rows.kernels import entry_at, row_at, span_of
from pmaxf.rows.matrix import Rows, Totals

_PROBES = 8  # a multiple of four: random directions, whose products with a row estimate √(aᵀ G⁻¹ a)
_MOST_REFINED_COLUMNS = 1500  # for the eigenvectors of G
_UNDERRATED = 4.0  # the factor on one row's share that is worth refining for; the probes' noise alone gives about 2
_WEAKEST_DIRECTION = 1e-15  # of the strongest: rounding hides anything weaker


def scaled_norms(rows: Rows, scale: np.ndarray) -> np.ndarray:
    """Each row's 2-norm, once its columns are multiplied by `scale`."""
    return np.sqrt(rows.square_dot(scale**2))


def size_scale(totals: Totals, unit: np.ndarray) -> np.ndarray:
    """The column scale of a row's size, given the columns' natural units.

    An error in x has a random direction, so it moves a row in proportion to the row's 2-norm. The factor makes the size
    of a typical row about |a|·unit, which is what tolerances refer to.
    """
    return unit * np.sqrt(totals.entries_per_row)


def lewis_scale(totals: Totals) -> np.ndarray:
    """The column scale under which a row's 2-norm is about its Lewis weight, if the columns are uncorrelated.

    The weights add up to n, and those of the k rows in any one column to at least one. So such a row has a weight of
    about 1/k + n/m, which gives G's diagonal.
    """
    norms = totals.column_norms
    per_column = np.sqrt(1 + len(norms) * totals.column_counts / max(totals.rows, 1))
    return np.divide(per_column, norms, out=np.zeros(len(norms)), where=norms > 0)


@dataclass(frozen=True)
class Influence:
    """An estimate of each row's Lewis weight, scaled to have about the same total as the rows' sizes."""

    total: float
    column_scale: np.ndarray | None
    """Until it is refined, the influence covers only the sparse columns, since the size serves for the others. This
    is None if there are none, and the influence is then just the size."""
    probes: np.ndarray | None = None
    """Once refined: directions whose covariance is G⁻¹."""

    @staticmethod
    def of(problem: Problem, unit: np.ndarray) -> Influence:
        total = float(problem.column_norms @ unit)
        is_sparse = problem.totals.is_sparse_column
        if not is_sparse.any():
            return Influence(total, None)
        used_columns = max(int(np.count_nonzero(problem.column_norms)), 1)
        return Influence(total, is_sparse * lewis_scale(problem.totals) * total / used_columns)

    @property
    def is_size(self) -> bool:
        return self.probes is None and self.column_scale is None

    @property
    def is_refined(self) -> bool:
        return self.probes is not None

    def between(self, rows: Rows, start: int, stop: int, size: np.ndarray) -> np.ndarray:
        """The influence of the rows from `start` to `stop`, which have this `size`."""
        if self.probes is not None:
            return _norms_of_products(*rows.operands, start, stop, self.probes)
        if self.column_scale is None:
            return size
        return np.sqrt(rows.dot_between(start, stop, self.column_scale**2, squared=True))

    def refined(self, rows: Rows, size: np.ndarray, chance: np.ndarray) -> Influence:
        """One step of the Lewis iteration, on rows that were drawn with these chances. Collective.

        It notices the rare directions that correlated columns hide. A direction that the drawn rows miss gives a huge
        influence to the rows that have it, so that the next draw holds them.
        """
        if rows.n > _MOST_REFINED_COLUMNS:
            return self
        gram = rows.gram(_ratio(1 / chance, self._in_all_columns(rows, size)))
        probes = rows.team.on_root(lambda: _whitened_probes(gram))
        # This G is n/total times that of the Lewis weights, and the squares of all the probes' products are added.
        return replace(self, probes=probes * np.sqrt(self.total / (rows.n * _PROBES)))

    def underrates(self, other: Influence, rows: Rows, size: np.ndarray) -> bool:
        """Whether the `other` estimate gives one of these rows a far greater share than this one does. Collective."""
        own, others = (influence._in_all_columns(rows, size) for influence in (self, other))
        ratios = _ratio(others, own)
        total, count = rows.team.sum(np.array([ratios.sum(), np.count_nonzero(ratios)]))
        return rows.team.any(ratios.max(initial=0.0) * count > _UNDERRATED * total)

    def _in_all_columns(self, rows: Rows, size: np.ndarray) -> np.ndarray:
        influence = self.between(rows, 0, len(rows), size)
        return influence if self.is_refined or self.is_size else np.hypot(influence, size)


def _ratio(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.divide(values, others, out=np.zeros(len(values)), where=others > 0)


@kernel
def _norms_of_products(block: Any, index: np.ndarray, start: int, stop: int, probes: np.ndarray) -> np.ndarray:
    """√Σ (a·probe)² for each row. Four probes share each reading of a row, which is what takes the time."""
    squares = np.zeros(stop - start)
    for position in range(start, stop):
        i = row_at(index, position)
        first, last = span_of(block, i)
        for p in range(0, _PROBES, 4):
            s0 = s1 = s2 = s3 = 0.0
            for k in range(first, last):
                j, value = entry_at(block, i, k)
                s0 += value * probes[p, j]
                s1 += value * probes[p + 1, j]
                s2 += value * probes[p + 2, j]
                s3 += value * probes[p + 3, j]
            squares[position - start] += s0 * s0 + s1 * s1 + s2 * s2 + s3 * s3
    return np.sqrt(squares)


def _whitened_probes(gram: np.ndarray) -> np.ndarray:
    """Random directions whose covariance is the inverse of `gram`, as far as rounding lets it be known."""
    n = len(gram)
    lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
    values, vectors = np.linalg.eigh(gram / lengths / lengths[:, None])
    # Orthogonal directions give the norm with less noise than independent ones, and exactly if there are n of them.
    count = max(n, _PROBES)
    noise = np.linalg.qr(np.random.default_rng(0).standard_normal((count, _PROBES)))[0].T[:, :n] * np.sqrt(count)
    return noise / np.sqrt(np.maximum(values, _WEAKEST_DIRECTION * values[-1])) @ vectors.T / lengths
