"""Every limit of a problem as one kind of constraint, in natural units.

A kink costs the maximum of y·(target − a·x) over low ≤ y ≤ high. A lower limit of weight w has y in [0, w], an upper
limit [−w, 0] and an equality [−w, w]. A bound is a hard kink on a row of the identity, and lives on the root.
"""

from types import TracebackType

import numpy as np

from pmaxf.ipm.loop import fused
from pmaxf.ipm.newton.backends import open_system
from pmaxf.model.checks.optimality import column_cost
from pmaxf.model.problem import Problem
from pmaxf.model.run import Run
from pmaxf.model.units import Units
from pmaxf.rows.scaled import ScaledRows


class Kinks:
    """K is the matrix of all kinks, and a vector of kinks holds this rank's rows and then the bounds.

    Fixed variables take no part. Methods are collective, except `scale` and `unscale`.
    """

    def __init__(self, problem: Problem, units: Units, run: Run, pivoting: bool = False) -> None:
        self.team, self.n = problem.team, problem.n
        self._problem, self._cost_unit = problem, units.cost
        self._is_fixed = problem.lower == problem.upper
        self._fixed_x = fixed_x = np.where(self._is_fixed, problem.lower, 0.0)
        self._column = column = np.where(self._is_fixed, 0.0, units.column)  # a zero scale removes the column
        self.c, self.q = problem.c * column / units.cost, problem.q * column**2 / units.cost
        self.offset = column_cost(problem, fixed_x) / units.cost

        # The kinks of the rows. A range gives two, and so comes twice in the view of A.
        weight = problem.weights(np.inf)
        self._row, target, may_be_negative, may_be_positive = split_limits(problem.b, problem.b_upper, weight > 0)
        self.row_count = len(self._row)
        is_one_each = self.row_count == len(weight) and bool(np.all(self._row[1:] > self._row[:-1]))
        rows = problem.rows if self.team.all(is_one_each) else problem.rows.view(self._row)
        unit, weight = units.row[self._row], weight[self._row]
        if fixed_x.any():
            target = target - rows.dot(fixed_x)
        self._matrix = ScaledRows(rows, 1 / unit, column)

        # The kinks of the bounds follow them.
        is_wanted = ~self._is_fixed & self.team.is_root
        self._bounded, bound, is_upper, is_lower = split_limits(problem.lower, problem.upper, is_wanted)
        self.target = np.concatenate([target / unit, bound / column[self._bounded]])
        weight = np.concatenate([weight * unit / units.cost, np.full(len(bound), np.inf)])
        self.low = np.where(np.concatenate([may_be_negative, is_upper]), -weight, 0.0)
        self.high = np.where(np.concatenate([may_be_positive, is_lower]), weight, 0.0)
        self.is_equality = np.isinf(self.low) & np.isinf(self.high)
        """The hard equalities, which have no slack."""

        self._system = open_system(self._matrix, self.is_equality[: self.row_count], run, pivoting)
        needs_margin = self._system.stability.needs_margin(self.is_equality[: self.row_count])
        self._margin_scale = needs_margin / unit**2 if self.team.any(needs_margin.any()) else None

    def __enter__(self) -> "Kinks":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if kind is None:  # closing may be collective, and other ranks have not seen the exception
            self._system.close()

    def dot(self, x: np.ndarray, absolute: bool = False) -> np.ndarray:
        """K·x, or |K|·x."""
        product = self._matrix.rows.dot(self._column * x, absolute)
        return fused.with_bounds(product, self._matrix.row_scale, x, self._bounded)

    def combine(self, y: np.ndarray, absolute: bool = False) -> np.ndarray:
        """Kᵀy, or |K|ᵀy."""
        of_rows = self._matrix.combine_locally(y[: self.row_count], absolute)
        return self.team.sum(fused.onto_columns(of_rows, self._bounded, y[self.row_count :]))

    def factor(self, h: np.ndarray, theta: np.ndarray, margin: float = 0.0, least_delta: float = 0.0) -> bool:
        """Prepare `solve` for diag(h)·dx − Kᵀdy = f and K·dx + diag(θ + δ)·dy = g. False if that fails.

        δ, which is kept as `delta`, is zero for the bounds and `least_delta` for the rows. Where the back end needs it,
        a row gets `margin` times its entry on the diagonal of A·H⁻¹·Aᵀ besides. The bounds are eliminated here, into h.
        """
        self._bound_d = 1 / theta[self.row_count :]
        h = self.team.broadcast_into(fused.onto_columns(h + self._is_fixed, self._bounded, self._bound_d))
        self.delta: np.ndarray | float = least_delta
        if margin and self._margin_scale is not None:
            self.delta += self._matrix.rows.square_dot(margin * self._column**2 / h) * self._margin_scale
        return self._system.factor(h, theta[: self.row_count] + self.delta)

    def solve(self, f: np.ndarray, g: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Only the root's f is read."""
        if not len(self._bounded):
            return self._system.solve(f, g)
        f = fused.onto_columns(f, self._bounded, self._bound_d * g[self.row_count :])
        dx, dy = self._system.solve(f, g[: self.row_count])
        return dx, fused.with_bound_steps(dy, dx, self._bounded, self._bound_d, g)

    def scale(self, x: np.ndarray) -> np.ndarray:
        """The user's point in natural units."""
        return np.divide(x, self._column, out=np.zeros(self.n), where=~self._is_fixed)

    def unscale(self, x: np.ndarray) -> np.ndarray:
        """The user's point, within its bounds."""
        return np.minimum(np.maximum(self._fixed_x + self._column * x, self._problem.lower), self._problem.upper)

    def unscale_duals(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The user's row and bound duals. That of a fixed variable is its reduced cost."""
        problem = self._problem
        y = np.clip(y, self.low, self.high) * self._cost_unit
        of_rows = np.bincount(self._row, y[: self.row_count] * self._matrix.row_scale, len(problem.rows))
        of_rows = of_rows.astype(np.float64, copy=False)  # with no rows, it is of integers
        of_bounds = fused.onto_columns(np.zeros(self.n), self._bounded, y[self.row_count :])
        z = self.scale(self.team.broadcast_into(of_bounds))
        if self._is_fixed.any():
            z = np.where(self._is_fixed, problem.c + problem.q * self._fixed_x - problem.rows.combine(of_rows), z)
        return of_rows, z


def split_limits(
    lower: np.ndarray, upper: np.ndarray, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For each finite limit: its position, its value, and whether its dual may be negative and positive."""
    equal = lower == upper
    exists = np.column_stack([wanted & (lower > -np.inf), wanted & (upper < np.inf) & ~equal])
    places = np.flatnonzero(exists)  # 2i for the lower limit of i, and 2i + 1 for its upper one
    position, is_upper = places >> 1, (places & 1) == 1
    return position, np.where(is_upper, upper[position], lower[position]), is_upper | equal[position], ~is_upper
