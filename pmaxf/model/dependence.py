"""Find columns of A that nearly depend on others, such as a timestamp beside an intercept, and what they add.

No scaling of single columns helps with these. The solver changes variables to remove them (`ipm.conditioning`), and
the optimality test looks along them for a gain that no single column shows. The method is Gram-Schmidt by repeated
pivoted Cholesky factorisations (as in CholeskyQR2), which needs only Gram matrices and so suits any storage of A.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from pmaxf.parallel.team import Team
from pmaxf.rows.matrix import Rows

_WEAK = 1e-3  # a column with less than this share of its length outside the span of others is nearly dependent
_NULL = 1e-13  # with less than this share of its terms left, it is dependent to within rounding
_MOST_COLUMNS = 1000  # of a sparse matrix, only this many of the longest columns are compared
_MOST_DENSE_COLUMNS = 4000
_FEW_COLUMNS = 100  # their Gram matrix costs less than the passes that would rule some out
_SAMPLED_ROWS, _SAMPLED_ROWS_PER_COLUMN = 2000, 4
_STRIP_ENTRIES = 2**22
_MOST_ROUNDS = 6  # each resolves at least three more digits
_NEGLIGIBLE = 1e-10  # a smaller coefficient would only fill a sparse column with noise


@dataclass(frozen=True)
class Dependence:
    """A change of variables x = basis·u, under which A·basis has no nearly dependent columns but empty ones."""

    basis: sp.csc_array
    """The identity, except that from each of `columns` some multiples of free columns are subtracted."""
    columns: np.ndarray
    strength: np.ndarray
    """For each of `columns`, the length that is left, over that of the terms. Zero if the column is dependent."""


def rows_to_sample(columns: int) -> int:
    """So many rows show that most independent columns are so. In too few, any columns would depend on each other."""
    return max(_SAMPLED_ROWS, _SAMPLED_ROWS_PER_COLUMN * columns)


def find_dependence(rows: Rows, row_unit: np.ndarray, freedom: np.ndarray, is_other: np.ndarray) -> Dependence | None:
    """Replace each column that nearly lies in the span of the free ones by what it adds to them. Collective.

    A column is free where `freedom` is above zero. Of two that depend on each other, the freer one is kept as it is.
    The columns that are `is_other` may be replaced too, but are never subtracted from another.
    """
    team, n, is_free = rows.team, rows.n, freedom > 0
    chosen = _candidates(rows, row_unit, is_free, is_other)
    if len(chosen) < 2 or not is_free[chosen].any():
        return None
    takes_all = not rows.is_sparse and 2 * len(chosen) > n  # which spares a copy
    columns = np.arange(n) if takes_all else chosen
    part = rows if takes_all else Rows(_in_row_order(rows.stored()[:, chosen]), team)
    is_chosen = np.bincount(chosen, minlength=n)[columns] > 0
    basis, strength = _gram_schmidt(part, row_unit**-2.0, is_chosen, freedom[columns])

    changed = np.flatnonzero(strength < 1)
    if not len(changed):
        return None
    change = sp.coo_array((basis - np.eye(len(columns)))[:, changed])
    change = sp.csc_array((change.data, (columns[change.row], columns[changed][change.col])), shape=(n, n))
    return team.broadcast(Dependence(change + sp.eye_array(n), columns[changed], strength[changed]))


def _gram_schmidt(
    rows: Rows, weight: np.ndarray, is_chosen: np.ndarray, freedom: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The dense basis for these few columns, and the strength of each: 1 if it is unchanged, and 0 if dependent.

    A Gram matrix shows only half the digits of a column, so the step is repeated on the new columns.
    """
    team = rows.team
    basis, strength = np.eye(rows.n), np.ones(rows.n)
    gram = rows.gram(weight)
    lengths = np.sqrt(gram.diagonal())
    is_open = is_chosen & (lengths > 0)  # a column closes once it is found to be dependent
    for _ in range(_MOST_ROUNDS):
        kept, weak, multiples = team.on_root(partial(_projections, gram, is_open, freedom))
        if not len(weak):
            break
        basis[:, weak] -= basis[:, kept] @ multiples
        gram = _gram_in_basis(rows, basis, weight)
        strength[weak] = np.sqrt(gram.diagonal()[weak]) / (lengths @ np.abs(basis[:, weak]))
        strength = team.broadcast_into(np.where(strength > _NULL, strength, 0.0))
        is_open &= strength > 0
    return basis, strength


def in_basis(rows: Rows, basis: np.ndarray) -> Rows:
    """The rows of A·basis, sparse if A is. Not collective."""
    return Rows(_in_row_order(rows.stored() @ (sp.csr_array(basis) if rows.is_sparse else basis)), rows.team)


def _gram_in_basis(rows: Rows, basis: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The weighted Gram matrix of A·basis, which is made in strips, so that A is never copied whole. Collective."""
    gram, height = np.zeros((rows.n, rows.n)), max(_STRIP_ENTRIES // rows.n, rows.n)
    for first in range(0, len(rows), height):
        strip = np.arange(first, min(first + height, len(rows)))
        gram += in_basis(Rows(rows.view(strip).stored(), Team()), basis).gram_locally(weight[strip])
    return rows.team.broadcast_into(rows.team.sum(gram))


def _in_row_order(A: Any) -> Any:
    return sp.csr_array(A).sorted_indices() if sp.issparse(A) else np.ascontiguousarray(A)


def _stands_apart(rows: Rows, row_unit: np.ndarray, is_free: np.ndarray, own: int) -> np.ndarray:
    """The columns that have some length in rows that no other free column enters, and so lie outside their span.

    `own` is 1 to ask this of the free columns, and 0 of the others.
    """
    weight = row_unit**-2.0
    apart = rows.square_combine(weight * (rows.pattern_dot(is_free) == own))
    return rows.team.broadcast(apart >= (2 * _WEAK) ** 2 * rows.square_combine(weight))


def _candidates(rows: Rows, row_unit: np.ndarray, is_free: np.ndarray, is_other: np.ndarray) -> np.ndarray:
    """The columns to compare, which are none if their pattern already shows them to be independent."""
    if not is_free.any():
        return np.empty(0, np.intp)
    if rows.is_sparse and (is_free | is_other).sum() > _FEW_COLUMNS:
        is_other = is_other & ~_stands_apart(rows, row_unit, is_free, own=0)
        if not is_other.any() and _stands_apart(rows, row_unit, is_free, own=1)[is_free].all():
            return np.empty(0, np.intp)
    entries = rows.totals.column_counts
    wanted = np.flatnonzero((is_free | is_other) & (entries > 0))
    most = _MOST_COLUMNS if rows.is_sparse else _MOST_DENSE_COLUMNS
    return np.sort(wanted[np.argsort(-entries[wanted], kind="stable")[:most]])


def _projections(
    gram: np.ndarray, is_open: np.ndarray, freedom: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Well-conditioned free columns, the columns nearly in their span, and the multiples that project those on it."""
    is_free = freedom > 0
    # Pivoted Cholesky keeps the longest column first, so each free column is scaled to the length of its freedom.
    lengths = np.sqrt(np.where(is_open, gram.diagonal(), 1.0)) / np.where(is_free, freedom, 1.0)
    free = np.flatnonzero(is_open & is_free)

    def cosines(some: np.ndarray, others: np.ndarray) -> np.ndarray:
        block = gram[some].take(others, axis=1)
        block /= lengths[others]
        block /= lengths[some, None]
        return block

    if not len(free):
        return free, free, np.empty((0, 0))
    factor, order, rank, _ = lapack.dpstrf(cosines(free, free).T, tol=_WEAK**2, overwrite_a=True)
    kept = free[order[:rank] - 1]
    is_left = is_open.copy()
    is_left[kept] = False
    if not len(rest := np.flatnonzero(is_left)):
        return kept, rest, np.empty((rank, 0))
    overlaps = cosines(kept, rest)
    multiples = lapack.dpotrs(factor[:rank, :rank], overlaps)[0]
    square_outside_span = gram[rest, rest] / lengths[rest] ** 2 - np.sum(overlaps * multiples, axis=0)
    is_weak = square_outside_span <= _WEAK**2
    multiples[np.abs(multiples) < _NEGLIGIBLE] = 0.0
    return kept, rest[is_weak], (multiples / lengths[kept, None] * lengths[rest])[:, is_weak]
