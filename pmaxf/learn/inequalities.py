"""A linear multiclass model, and the inequalities that ask it to call each point correctly."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from pmaxf.learn.base import TrainingSet
from pmaxf.model.problem import Problem
from pmaxf.parallel.compiled import kernel
from pmaxf.parallel.memory import require_memory

_BLOCK_ENTRIES = 2**18
_MOST_DENSE_CLASSES = 4  # beyond this, a row that touches two classes' coefficients is mostly zeros


@dataclass(frozen=True)
class LinearForm:
    """How the unknowns x and a point's features give one score for each class. The biases come last in x.

    shared      features are classifiers × classes; one coefficient for each classifier (equation 3)
    per_class   the same features; one coefficient for each classifier and class
    full        features are a vector; one coefficient for each feature and class

    With two classes only the difference of their scores matters, so the first has no bias and, in the
    full form, no coefficients.
    """

    kind: str
    width: int
    """Classifiers or features."""
    n_classes: int
    bias: bool

    @property
    def free_classes(self) -> slice:
        return slice(int(self.n_classes == 2), self.n_classes)

    @property
    def n_free(self) -> int:
        return self.n_classes - self.free_classes.start

    @property
    def n_blocks(self) -> int:
        return {"shared": 1, "per_class": self.n_classes, "full": self.n_free}[self.kind]

    @property
    def n_coefficients(self) -> int:
        return self.n_blocks * self.width

    @property
    def n(self) -> int:
        return self.n_coefficients + self.bias * self.n_free

    def split(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients, a line for each block, and biases, one for each free class."""
        biases = x[self.n_coefficients :] if self.bias else np.zeros(self.n_free)
        biases = biases - biases.mean() if self.n_classes > 2 else biases
        return x[: self.n_coefficients].reshape(self.n_blocks, self.width), biases

    def rows(self, features: Any, contrast: np.ndarray) -> Any:
        """For each point, the row a with a·x = Σ_k contrast_k · score_k. Not for the shared form."""
        free = contrast[:, self.free_classes]
        if self._is_sparse(features):
            parts = [self._sparse_rows(features, contrast if self.kind == "per_class" else free)]
        elif self.kind == "per_class":
            parts = [(features.transpose(0, 2, 1) * contrast[:, :, None]).reshape(-1, self.n_coefficients)]
        else:
            parts = [(features[:, None, :] * free[:, :, None]).reshape(-1, self.n_coefficients)]
        parts += [self.bias_signs(contrast)] * self.bias
        return sp.hstack([sp.csr_array(part) for part in parts], "csr") if sp.issparse(parts[0]) else np.hstack(parts)

    def bias_signs(self, contrast: np.ndarray) -> np.ndarray:
        """The biases count as if they summed to zero, or lowering them all would satisfy equation 5 for nothing."""
        return (contrast - contrast.mean(axis=-1, keepdims=True))[..., self.free_classes]

    def _is_sparse(self, features: Any) -> bool:
        return self.kind != "shared" and (sp.issparse(features) or self.n_classes > _MOST_DENSE_CLASSES)

    def _sparse_rows(self, features: Any, contrast: np.ndarray) -> sp.csr_array:
        points, blocks = contrast.nonzero()
        pieces = sp.csr_array(features[points] if self.kind == "full" else features[points, :, blocks])
        lengths = np.diff(pieces.indptr)
        data = pieces.data * np.repeat(contrast[points, blocks], lengths)
        columns = pieces.indices + np.repeat((blocks * self.width).astype(np.int32), lengths)
        starts = pieces.indptr[points.searchsorted(np.arange(len(contrast) + 1))]
        return sp.csr_array((data, columns, starts), (len(contrast), self.n_coefficients))


def linear_scores(features: Any, coefficients: np.ndarray, biases: np.ndarray) -> np.ndarray:
    """Points × classes, from the parts of `LinearForm.split`."""
    if features.ndim == 3:
        count, width, n_classes = features.shape
        spread = np.broadcast_to(coefficients, (n_classes, width)).T[:, :, None] * np.eye(n_classes)
        scores = _product(features.reshape(count, width * n_classes), spread.reshape(-1, n_classes))
    else:
        scores = _product(features, coefficients.T)
        scores = np.column_stack([np.zeros(len(scores)), scores]) if len(coefficients) == 1 else scores
    scores[:, -len(biases) :] += biases
    return scores


def build_problem(
    form: LinearForm, data: TrainingSet, equations: tuple[int, ...] = (7,), margin: float = 1.0, dtype: Any = None
) -> Problem:
    """The paper's equations 5, 6 and 7 for this rank's points, each point's rows together. Collective.

    Shared coefficients' rows are stored as `dtype`, if it is given.
    """
    features, count, n_classes = data.X, len(data.y), form.n_classes
    contrasts = np.concatenate([_contrasts(equation, n_classes) for equation in equations], axis=1)
    contrasts, per_point = contrasts.astype(features.dtype), contrasts.shape[1]

    def rows_of(points: slice) -> Any:
        block = features[points]
        repeated = block[np.repeat(np.arange(block.shape[0]), per_point)] if per_point > 1 else block
        return form.rows(repeated, contrasts[data.y[points]].reshape(-1, n_classes))

    per_row = features.nnz / max(count, 1) if sp.issparse(features) else form.width
    size = (48 * per_row if form._is_sparse(features) else features.dtype.itemsize * form.n) + 100
    require_memory(data.team, count * per_point * size, "The inequalities", "Use more nodes, or fewer classes.")
    step = max(1, int(_BLOCK_ENTRIES / (per_point * (per_row + 1) * n_classes)))
    blocks = [slice(start, start + step) for start in range(0, max(count, 1), step)]
    limits = [_limits(equation, data, margin, blocks) for equation in equations]
    if form.kind == "shared":
        matrix = np.empty((count * per_point, form.n), dtype or features.dtype)
        _fill_shared_rows(np.ascontiguousarray(features), data.y, contrasts, form.bias_signs(contrasts).copy(), matrix)
    else:
        matrix = _stacked(rows_of, blocks, count * per_point)
    return Problem(
        matrix,
        np.hstack(limits).ravel() if 6 in equations else margin,
        weight=np.repeat(data.weight, per_point) if data.team.any((data.weight != 1).any()) else None,
        comm=data.team,
    )


def _product(features: Any, matrix: np.ndarray) -> np.ndarray:
    if sp.issparse(features) or features.dtype == matrix.dtype:
        return features @ matrix
    blocks = np.array_split(features, 1 + features.size // _BLOCK_ENTRIES)  # NumPy would widen all of it at once
    return np.concatenate([block @ matrix for block in blocks])


@kernel
def _fill_shared_rows(
    scores: np.ndarray, truth: np.ndarray, contrasts: np.ndarray, bias_signs: np.ndarray, out: np.ndarray
) -> None:
    count, width, n_classes = scores.shape
    per_point, n_biases = contrasts.shape[1], out.shape[1] - width
    total = np.empty(width)
    for point in range(count):
        for number in range(per_point):
            row = point * per_point + number
            total[:] = 0.0
            for k in range(n_classes):
                sign = contrasts[truth[point], number, k]
                if sign:
                    for at in range(width):
                        total[at] += sign * scores[point, at, k]
            for k in range(n_biases):
                out[row, width + k] = bias_signs[truth[point], number, k]
            for at in range(width):
                out[row, at] = total[at]


def _contrasts(equation: int, n_classes: int) -> np.ndarray:
    """True class × row × class: the signs with which each row adds up the class scores."""
    unit = np.eye(n_classes)
    if equation == 5:
        return 2 * unit[:, None, :] - 1
    return np.array([unit[true] - np.delete(unit, true, axis=0) for true in range(n_classes)])


def _limits(equation: int, data: TrainingSet, margin: float, blocks: list[slice]) -> np.ndarray:
    contrasts = _contrasts(equation, len(data.classes))
    if equation != 6:
        return np.broadcast_to(margin, (len(data.y), contrasts.shape[1]))
    base = data.X.reshape(len(data.y), np.prod(data.X.shape[1:]) // len(data.classes), len(data.classes))
    return np.concatenate([(contrasts[data.y[at]] @ base[at].transpose(0, 2, 1)).max(axis=2) for at in blocks])


def _stacked(rows_of: Callable[[slice], Any], blocks: list[slice], count: int) -> Any:
    first = rows_of(blocks[0])
    if sp.issparse(first):
        return sp.vstack([first, *map(rows_of, blocks[1:])], "csr")
    matrix, height = np.empty((count, first.shape[1]), first.dtype), len(first)
    for number, block in enumerate(blocks):
        matrix[number * height : (number + 1) * height] = rows_of(block) if number else first
    return matrix
