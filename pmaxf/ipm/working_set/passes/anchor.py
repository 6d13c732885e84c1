"""The point at which the rows that a subproblem leaves out are replaced by their tangents."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pmaxf.ipm.working_set.passes import kernels
from pmaxf.ipm.working_set.soft_rows import row_vectors
from pmaxf.model.problem import Problem
from pmaxf.rows.matrix import Rows


def logistic(values: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * values)  # NumPy vectorises this form, unlike SciPy's `expit`


@dataclass(frozen=True)
class Anchor:
    """A point, and with it a rule that gives each soft row a dual: its signed weight if violated, and otherwise zero.

    A row within `tie_distance` sizes of a limit may have any dual between those of its two sides. It takes the
    middle one, or where `ties.tilt_for` has set a `tilt`, one that varies smoothly with a·tilt.
    """

    x: np.ndarray
    size_scale: np.ndarray
    """A row's size is its 2-norm, once the columns are multiplied by this."""
    tie_distance: float
    hard_tolerance: float
    """A hard row that misses by no more than this many sizes holds."""
    tilt: np.ndarray | None = None
    slot: int = 0
    """Which of the two products of a pass is this point's. It keeps its place from one pass to the next, so that each
    row's activity is rounded the same way every time, and no row changes sides unseen."""

    def products(self, rows: Rows, start: int, stop: int, other: Anchor, out: np.ndarray) -> np.ndarray:
        """Fill three lines for these rows: the activities of the anchors in slots 0 and 1, and the sizes."""
        points = np.array([other.x, self.x] if self.slot else [self.x, other.x])
        kernels.products(*rows.operands, start, stop, points, self.size_scale, out)
        return out

    def blends(self, rows: Rows, start: int, stop: int, size: np.ndarray) -> np.ndarray:
        """How far from its least dual to its greatest each row's is, if it is tied."""
        assert self.tilt is not None
        return logistic(rows.dot_between(start, stop, self.tilt) / np.where(size > 0, size, 1.0))

    def on(self, block: Problem) -> RowsAt:
        """Where the rows of a problem in memory stand."""
        count = block.local_rows
        products = self.products(block.rows, 0, count, self, np.empty((3, count)))
        activity, size = products[self.slot], products[kernels.SIZE]
        b, b_upper, weight = row_vectors(block)
        low, high = kernels.dual_ranges(activity, size, b, b_upper, weight, self.tie_distance)
        blend = 0.5 if self.tilt is None else self.blends(block.rows, 0, count, size)
        return RowsAt(activity, size, low, high, low + (high - low) * blend)


@dataclass(frozen=True)
class RowsAt:
    """Some rows at an anchor."""

    activity: np.ndarray
    size: np.ndarray
    low: np.ndarray
    high: np.ndarray
    """The ends of the range of duals that suit each row there."""
    duals: np.ndarray

    @property
    def is_tied(self) -> np.ndarray:
        return self.low != self.high
