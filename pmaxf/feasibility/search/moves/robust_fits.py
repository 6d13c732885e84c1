"""The fits from which `ransac` starts: least squares on a few rows, and then iteratively reweighted least squares.

The weights are Geman and McClure's, (s / (s + r²))² for a residual r, on a squared scale s that shrinks. That brings a
fit to a plane that many rows share, even if some of its first rows were outliers.
"""

import numpy as np
import scipy.sparse as sp

from pmaxf.feasibility.work import CALL, Working
from pmaxf.model.problem import Problem

# A batch of fits is made side by side, and should stay in the cache.
BATCH_ENTRIES = 1e6
_FITS = (2, 32)  # the least and the most in one
_REFITS = 20

# The fits of a batch differ in each of these.
_MOST_NEIGHBOURS = 1 / 3  # of the rows, that a fit starts from; the least is `_LEAST_NEIGHBOURS_PER_COLUMN` × n
_LEAST_NEIGHBOURS_PER_COLUMN = 2
_FIRST_QUANTILES = (0.01, 0.4)  # the first squared scale is twice this quantile of the squared residuals
_SHRINKAGES = (0.75, 1.0)  # of the squared scale in each refit

_HARD_EMPHASIS = 1e6  # of a hard equality in every fit, beside the heaviest soft row
_EQUALITY_MARGIN = 1e-6  # in units: a fit meets its equalities only roughly until it is settled
_RIDGE = 1e-14  # of a Gram matrix's trace
_NOISE = 1e-13  # a singular value or a scale this small, beside the largest or the rows' unit, is a rounding error

# Measured costs, for one residual.
RESIDUAL_WORK = 50.0  # the NumPy operations
_COLUMN_WORK = 4.0
_GRAM_ENTRY_WORK = 0.25


class DenseRows:
    """A dense copy of some soft rows, followed by the hard equalities, without the fixed columns."""

    def __init__(self, problem: Problem, unit: np.ndarray, positions: np.ndarray, weight: np.ndarray) -> None:
        """`unit` is that of all the problem's rows, and `weight` that of the soft ones among the `positions`."""
        A = problem.rows.view(positions).stored()
        A = np.asarray(A.toarray() if sp.issparse(A) else A, np.float64)
        self._is_free = problem.lower < problem.upper
        self._fixed_x = np.where(self._is_free, 0.0, problem.lower)
        self.A, self.weight = A[:, self._is_free], weight
        self.hard = np.arange(len(weight), len(positions))

        fixed_activity = A @ self._fixed_x
        low, high = problem.b[positions] - fixed_activity, problem.b_upper[positions] - fixed_activity
        is_two_sided = np.isfinite(high - low)
        self.are_two_sided = bool(2 * is_two_sided.sum() > len(positions))
        self.target = np.where(is_two_sided, (low + high) / 2, np.where(np.isfinite(low), low, high))
        """What a fit aims at: the middle of a range, or the one limit."""
        self.half_width = np.where(is_two_sided, (high - low) / 2, 0.0)
        unit = unit[positions]
        margin = np.where(low == high, _EQUALITY_MARGIN * unit, 0.0)
        self.low, self.high = low - margin, high + margin

        is_range = self.half_width > 0
        if is_range.any():
            unit = np.where(is_range, self.half_width * np.median(unit[is_range] / self.half_width[is_range]), unit)
        self.unit = unit
        """A scale for each residual that follows any rescaling of its row. A range's is in proportion to its width."""

    def holding(self, points: np.ndarray) -> np.ndarray:
        """For each point, a mask of the soft rows that it satisfies."""
        soft = slice(len(self.weight))
        activity = points @ self.A[soft].T
        return (activity >= self.low[soft]) & (activity <= self.high[soft])

    def least_squares(self, soft: np.ndarray, x: np.ndarray) -> np.ndarray:
        """The fit to these rows and the hard equalities. Where they leave a direction open, it stays at x."""
        chosen = np.concatenate([soft, self.hard])
        scale = np.repeat([1.0, _HARD_EMPHASIS**0.5], [len(soft), len(self.hard)]) / self.unit[chosen]
        basis, to_x = _orthonormal(self.A[chosen] * scale[:, None])
        residuals = (self.target[chosen] - self.A[chosen] @ x) * scale
        return x + to_x @ (basis.T @ residuals)

    def with_fixed_columns(self, x: np.ndarray) -> np.ndarray:
        whole = self._fixed_x.copy()
        whole[self._is_free] = x
        return whole


class FitBatch:
    """Several fits to the same rows, in an orthonormal basis of their columns. Arrays have a line for each fit."""

    def __init__(self, rows: DenseRows, soft: np.ndarray, as_given: bool) -> None:
        """Rows keep the sizes that the user gave them if `as_given`, and are otherwise divided by their units."""
        chosen = np.concatenate([soft, rows.hard])
        scale = 1 / (np.full(len(chosen), np.median(rows.unit)) if as_given else rows.unit[chosen])
        self._A = rows.A[chosen] * scale[:, None]
        self._n_soft = len(soft)
        self._n_fits = int(np.clip(BATCH_ENTRIES / self._A.size, *_FITS))
        self._basis, self._to_x = _orthonormal(self._A)
        self._target, self._low, self._high = (values[chosen] * scale for values in (rows.target, rows.low, rows.high))
        self._basis_and_target = np.ascontiguousarray(np.vstack([self._basis.T, self._target]))
        self._weight = np.concatenate([rows.weight[soft] / rows.weight[soft].mean(), np.zeros(len(rows.hard))])
        # A scale shrinks no further than a range's half-width, within which all residuals are equally good.
        self._least_scales = (rows.half_width[chosen] * scale) ** 2 + (
            _NOISE * np.median(rows.unit[chosen] * scale)
        ) ** 2

    def fit(self, rng: np.random.Generator) -> Working[np.ndarray]:
        """Returns each fit's x where it satisfied the most weight, best first."""
        m, rank = self._basis.shape
        refit_work = 2 * CALL + self._n_fits * m * (RESIDUAL_WORK + rank * (_COLUMN_WORK + _GRAM_ENTRY_WORK * rank))
        emphasis = self._first_rows(rng)
        shrinkages = rng.uniform(*_SHRINKAGES, (self._n_fits, 1))
        best_points, most_held = np.zeros((self._n_fits, rank)), np.full(self._n_fits, -1.0)
        for refit in range(_REFITS):
            points = self._least_squares(emphasis)
            activity = points @ self._basis.T
            held = ((activity >= self._low) & (activity <= self._high)) @ self._weight
            best_points[held >= most_held] = points[held >= most_held]
            most_held = np.maximum(most_held, held)

            squares = (activity - self._target) ** 2
            if refit == 0:
                scales = self._first_scales(squares, rng)
            else:
                # Were the residuals spread evenly, this weighted mean of their squares would be the old scale.
                scales = shrinkages * (np.einsum("ij,ij->i", emphasis, squares) / emphasis.sum(axis=1))[:, None]
            scales = np.maximum(scales, self._least_scales)
            emphasis = self._weight * (scales / (scales + squares)) ** 2
            yield refit_work
        return best_points[np.argsort(-most_held)] @ self._to_x.T

    def _first_rows(self, rng: np.random.Generator) -> np.ndarray:
        """For each fit, a mask of the rows that it starts from.

        Half take n random rows. The others take the neighbours of a random row, which avoids a cluster of outliers.
        """
        A, rank = self._A[: self._n_soft], self._basis.shape[1]
        spread = A.std(axis=0)
        standardised = (A - A.mean(axis=0)) / np.where(spread > 0, spread, 1.0)
        centres = standardised[rng.integers(len(A), size=self._n_fits)]
        distances = (standardised**2).sum(
            axis=1
        ) - 2 * centres @ standardised.T  # squared, less a constant for each fit
        fewest = min(_LEAST_NEIGHBOURS_PER_COLUMN * rank, len(A))
        n_taken = np.geomspace(fewest, max(_MOST_NEIGHBOURS * len(A), fewest), self._n_fits).astype(int)
        distances[::2] = rng.random(distances[::2].shape)
        n_taken[::2] = rank
        chosen = np.zeros((self._n_fits, len(self._A)))
        chosen[:, : len(A)] = distances <= np.take_along_axis(np.sort(distances), n_taken[:, None] - 1, 1)
        return chosen

    def _first_scales(self, squares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        m, rank = self._basis.shape
        quantiles = np.geomspace(*_FIRST_QUANTILES, self._n_fits)[rng.permutation(self._n_fits)]
        places = rank + quantiles * (m - rank - 1)  # the first `rank` residuals may be zero only as they were fitted
        return 2 * np.take_along_axis(np.sort(squares), places.astype(int)[:, None], 1)

    def _least_squares(self, emphasis: np.ndarray) -> np.ndarray:
        """The fit under each line of weights, by the normal equations."""
        emphasis = emphasis / emphasis.max(axis=1, keepdims=True)
        emphasis[:, self._n_soft :] = _HARD_EMPHASIS
        products = (emphasis[:, None, :] * self._basis_and_target[:-1]) @ self._basis_and_target.T
        grams, right_sides = products[..., :-1], products[..., -1:]
        traces = np.einsum("kii->k", grams)[:, None, None]
        grams += _RIDGE * (traces + _RIDGE) * np.eye(grams.shape[-1])
        return np.linalg.solve(grams, right_sides)[..., 0]


def _orthonormal(A: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An orthonormal basis of A's columns, and the matrix that takes coordinates in it back to x."""
    norms = np.linalg.norm(A, axis=0)
    norms[norms == 0] = 1.0
    basis, sizes, directions = np.linalg.svd(A / norms, full_matrices=False)
    kept = sizes > _NOISE * sizes[0]
    return basis[:, kept], directions[kept].T / sizes[kept] / norms[:, None]
