"""Rough inverses of a smooth loss's Hessian, with which `quasi_newton` takes several times fewer steps.

The Hessian is estimated from a sample of the points. A consensus has few unknowns, so all of it is inverted. With full
coefficients, only its diagonal blocks are, one for each class. With thousands of features even that costs as much as
many steps, so the diagonal alone serves until those have been taken.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from pmaxf.learn.base import TrainingSet
from pmaxf.learn.inequalities import LinearForm
from pmaxf.learn.linear.penalty import Penalty
from pmaxf.learn.linear.quasi_newton import Map

_LEAST_PERIOD = 8  # steps between renewals
_MOST_BLOCK_ENTRIES = 2**24  # of all the blocks together
_BLAS_ADVANTAGE = 16  # multiplications of a matrix product in the time that a step spends on one entry
_DRAWN_POINTS, _DRAWN_PER_FEATURE = 1000, 10  # for a block, on each rank
_RIDGE = 1e-9


@dataclass(frozen=True)
class Preconditioner:
    """Its methods are collective."""

    form: LinearForm
    data: TrainingSet
    batches: list[tuple[slice, Any]]
    """The points' positions and features, a cache-sized batch at a time."""
    penalty: Penalty
    sizes: np.ndarray
    """Each point's, from `Penalty.sizes`."""
    period: int
    """From `block_period`."""
    curvature: Callable[[np.ndarray], np.ndarray]
    """From the unknowns, free classes × points: the loss's second derivative in each score."""

    def renewed(self, x: np.ndarray, steps: int) -> Map | None:
        """The inverse at x after so many steps, or None if the last one should stay."""
        form, period = self.form, self.period
        if form.kind != "full":
            return None if steps % _LEAST_PERIOD else self._inverse_whole(self.curvature(x))
        if form.n * form.width <= _MOST_BLOCK_ENTRIES and (period == _LEAST_PERIOD or steps >= period):
            return None if steps % period else self._inverse_blocks(self.curvature(x))
        return None if steps % _LEAST_PERIOD else self._inverse_diagonal(self.curvature(x))

    def _inverse_whole(self, curvature: np.ndarray) -> Map:
        """Each class adds the curvature along its score less the mean of the other classes'."""
        form, X = self.form, self.data.X
        contrasts = (form.n_classes * np.eye(form.n_classes) - 1) / (form.n_classes - 1)
        hessian = np.zeros((form.n, form.n))
        for contrast, of_class in zip(contrasts[form.free_classes], curvature, strict=True):
            drawn, weight = _draw(of_class, self.sizes, _drawn_points(form.n) // form.n_free)
            rows = form.rows(X[drawn], np.sqrt(weight)[:, None] * contrast)
            rows = rows.toarray() if sp.issparse(rows) else rows
            hessian += rows.T @ rows
        inverse = _inverted(self.data.team.sum(hessian)[None], self.penalty.strength)[0]
        return lambda vector: inverse @ vector

    def _inverse_diagonal(self, curvature: np.ndarray) -> Map:
        by_coefficient = np.zeros((self.form.n_free, self.form.width))
        for points, X in self.batches:
            by_coefficient += curvature[:, points] @ (X * X)
        own = np.append(by_coefficient, curvature.sum(axis=1))[: self.form.n]  # the form may have no biases
        diagonal = self.data.team.sum(own) + self.penalty.strength + _RIDGE
        return lambda vector: vector / diagonal

    def _inverse_blocks(self, curvature: np.ndarray) -> Map:
        """Each block holds one class's coefficients and bias."""
        form = self.form
        unknowns = np.arange(form.n_coefficients).reshape(form.n_free, -1)  # a line for each block
        if form.bias:
            unknowns = np.column_stack([unknowns, np.arange(form.n_coefficients, form.n)])
        side = unknowns.shape[1]
        own = [_sampled_gram(self.data.X, of_class, self.sizes)[:side, :side] for of_class in curvature]
        inverses = _inverted(self.data.team.sum(np.array(own)), self.penalty.strength[unknowns])

        def centred(lines: np.ndarray) -> np.ndarray:
            # Adding one function to every class's score changes no call, so at the minimum the lines sum to zero.
            return lines - lines.mean(axis=0) if form.n_classes > 2 else lines

        def inverse(vector: np.ndarray) -> np.ndarray:
            product = np.empty(form.n)
            product[unknowns] = centred((inverses @ centred(vector[unknowns])[:, :, None])[:, :, 0])
            return product

        return inverse


def block_period(form: LinearForm, data: TrainingSet) -> int:
    """How many steps cost as much as forming and inverting the blocks. Collective."""
    drawn = min(data.team.sum(len(data.y)), _drawn_points(form.width))
    multiplications = (drawn + 2 * form.width) * form.width**2
    return max(_LEAST_PERIOD, int(multiplications / (_BLAS_ADVANTAGE * max(data.team.sum(data.X.size), 1))))


def _drawn_points(width: int) -> int:
    return _DRAWN_POINTS + _DRAWN_PER_FEATURE * width


def _sampled_gram(X: Any, weight: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """About Σ weight · [x, 1]ᵀ[x, 1]."""
    drawn, weight = _draw(weight, sizes, _drawn_points(X.shape[1]))
    rows = np.column_stack([X[drawn].toarray() if sp.issparse(X) else X[drawn], np.ones(len(drawn))])
    rows *= np.sqrt(weight)[:, None]
    return rows.T @ rows


def _draw(weight: np.ndarray, sizes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A systematic sample in proportion to the size of each point's term, and weights that make up for the rest."""
    if not len(weight):
        return np.empty(0, np.intp), np.empty(0)
    squares = 1 + sizes**2
    running_total = (weight * squares).cumsum()
    spacing = running_total[-1] / count
    drawn, times = np.unique(running_total.searchsorted((np.arange(count) + 0.5) * spacing), return_counts=True)
    return drawn, times * spacing / squares[drawn]


def _inverted(blocks: np.ndarray, penalty_strength: np.ndarray) -> np.ndarray:
    """The inverses of a stack of matrices, once the penalty and a ridge are added to their diagonals."""
    diagonals = np.einsum("kii->ki", blocks)  # a view
    diagonals += penalty_strength + _RIDGE * diagonals + _RIDGE * (diagonals == 0)
    return np.linalg.inv(blocks)
