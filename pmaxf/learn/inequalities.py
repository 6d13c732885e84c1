"""A linear multiclass model, and the inequalities that ask it to call each point correctly.

The equations' numbers are those of Porollo, Adamczak, Wagner and Meller, as in `ConsensusClassifier`.
"""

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

_BLOCK_ENTRIES = 2**18  # rows are built this many entries at a time
_SPARSE_BYTES = 48  # for each entry of a point: two classes' values and indices, in blocks and then stacked
_SOLVER_BYTES = 100  # for each row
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
        """Those that have a bias, and in the full form coefficients."""
        return slice(int(self.n_classes == 2), self.n_classes)

    @property
    def n_free(self) -> int:
        return self.n_classes - self.free_classes.start

    @property
    def n_blocks(self) -> int:
        """How many sets of `width` coefficients there are."""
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
        """For each point, the row a with a·x = Σ_k contrast_k · score_k."""
        free = contrast[:, self.free_classes]
        if self.has_sparse_rows(features):
            parts = [self._sparse_rows(features, contrast if self.kind == "per_class" else free)]
        elif self.kind == "shared":
            parts = [(features @ contrast[:, :, None])[:, :, 0]]
        elif self.kind == "per_class":
            parts = [(features.transpose(0, 2, 1) * contrast[:, :, None]).reshape(-1, self.n_coefficients)]
        else:
            parts = [(features[:, None, :] * free[:, :, None]).reshape(-1, self.n_coefficients)]
        parts += [self.bias_signs(contrast)] * self.bias
        return sp.hstack([sp.csr_array(part) for part in parts], "csr") if sp.issparse(parts[0]) else np.hstack(parts)

    def bias_signs(self, contrast: np.ndarray) -> np.ndarray:
        """The biases count as if they summed to zero, or lowering them all would satisfy equation 5 for nothing."""
        return (contrast - contrast.mean(axis=-1, keepdims=True))[..., self.free_classes]

    def has_sparse_rows(self, features: Any) -> bool:
        return self.kind != "shared" and (sp.issparse(features) or self.n_classes > _MOST_DENSE_CLASSES)

    def _sparse_rows(self, features: Any, contrast: np.ndarray) -> sp.csr_array:
        """Each nonzero of `contrast` puts the point's features, times that sign, into its class's block of columns."""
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
        # One product with a matrix that sends each score to its own class is far quicker than an einsum.
        count, width, n_classes = features.shape
        by_class = np.broadcast_to(coefficients, (n_classes, width)).T[:, :, None] * np.eye(n_classes)
        scores = _product(features.reshape(count, width * n_classes), by_class.reshape(-1, n_classes))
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
    contrasts = contrasts.astype(features.dtype)
    rows_per_point = contrasts.shape[1]
    n_rows = count * rows_per_point

    def rows_of(points: slice) -> Any:
        block = features[points]
        if rows_per_point > 1:
            block = block[np.repeat(np.arange(block.shape[0]), rows_per_point)]
        return form.rows(block, contrasts[data.y[points]].reshape(-1, n_classes))

    entries = features.nnz / max(count, 1) if sp.issparse(features) else form.width  # of a point, for one class
    row_bytes = _SPARSE_BYTES * entries if form.has_sparse_rows(features) else features.dtype.itemsize * form.n
    needed = n_rows * (row_bytes + _SOLVER_BYTES)
    require_memory(data.team, needed, "The inequalities", "Use more nodes, or fewer classes.")

    height = max(1, int(_BLOCK_ENTRIES / (rows_per_point * (entries + 1) * n_classes)))
    blocks = [slice(start, start + height) for start in range(0, max(count, 1), height)]
    if form.kind == "shared":
        matrix = np.empty((n_rows, form.n), dtype or features.dtype)
        _fill_shared_rows(np.ascontiguousarray(features), data.y, contrasts, form.bias_signs(contrasts).copy(), matrix)
    else:
        matrix = _stacked(rows_of, blocks, n_rows)
    limits: Any = margin
    if 6 in equations:
        limits = np.hstack([_limits(equation, data, margin, blocks) for equation in equations]).ravel()
    is_weighted = data.team.any((data.weight != 1).any())
    return Problem(
        matrix, limits, weight=np.repeat(data.weight, rows_per_point) if is_weighted else None, comm=data.team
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
    """`LinearForm.rows` for the shared form, in one pass and with no copy of the scores."""
    count, width, n_classes = scores.shape
    per_point, n_biases = contrasts.shape[1], out.shape[1] - width
    total = np.empty(width)
    for point in range(count):
        for number in range(per_point):
            row = point * per_point + number
            total[:] = 0.0  # summed in double precision, whatever `out` holds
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
    """Points × rows. Equation 6 asks for the best single classifier's lead, and the others for `margin`."""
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
