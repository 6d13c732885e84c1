"""The barrier's Newton system, on the solver's back ends. On a tall problem it holds only a sample of the rows."""

import numpy as np

from pmaxf.ipm.newton.backends import open_system
from pmaxf.ipm.newton.system import NewtonSystem
from pmaxf.model.problem import Problem
from pmaxf.model.run import Run
from pmaxf.model.units import Units
from pmaxf.rows import sampling
from pmaxf.rows.scaled import ScaledRows

_FIRST_ROWS_PER_COLUMN, _FIRST_SHARE = 40.0, 1 / 16  # the first sample has the larger of these
_GROWTH = 3  # of the sample, when it proves too small
_RIDGE = 1e-15  # of the diagonal, for dependent columns
# The back ends need a positive θ, so an equality is a very stiff spring. Its θ is this share of its entry on the
# diagonal of E·H⁻¹·Eᵀ, and iterative refinement removes the error.
_EQUALITY_THETA = 1e-9
_MOST_REFINEMENTS, _PROGRESS = 8, 0.25  # the last is one that leaves more than this share of the squared error


class Hessian:
    """H·dx − Eᵀdy = f and E·dx = g, for H = AᵀDA + diagonal and the equalities E. Every method is collective."""

    def __init__(self, problem: Problem, units: Units, run: Run, equalities: Problem) -> None:
        self._problem, self._units, self._run, self._equalities = problem, units, run, equalities
        self._is_fixed = problem.lower == problem.upper
        self._column = np.where(self._is_fixed, 0.0, units.column)
        self._sample_size = max(_FIRST_ROWS_PER_COLUMN * problem.n, _FIRST_SHARE * problem.m)
        self._system: NewtonSystem | None = None

    @property
    def is_sampled(self) -> bool:
        return 2 * self._sample_size < self._problem.m

    def sample_more(self) -> None:
        self.close()
        self._sample_size *= _GROWTH

    def factor(self, curvature: np.ndarray, diagonal: np.ndarray) -> bool:
        """`curvature` is D. False if the system cannot be factored."""
        problem, column, unit = self._problem, self._column, self._units.row
        rows, is_equality = problem.rows, problem.b == problem.b_upper
        if self.is_sampled:
            self.close()
            positions, probability = self._sample(curvature * unit**2, is_equality)
            rows, unit, is_equality = rows.view(positions), unit[positions], is_equality[positions]
            curvature = curvature[positions] / probability
        whole_diagonal = (rows.square_combine(curvature) + diagonal) * column**2
        whole_diagonal[whole_diagonal == 0] = 1.0
        compliance = self._equalities.rows.square_dot(column**2 / whole_diagonal) / unit[is_equality] ** 2
        self._theta = 1 / np.maximum(curvature * unit**2, 1e-200)
        self._theta[is_equality] = _EQUALITY_THETA * np.where(compliance > 0, compliance, 1.0)
        self._h = diagonal * column**2 + _RIDGE * whole_diagonal + self._is_fixed
        self._matrix, self._is_equality = ScaledRows(rows, 1 / unit, column), is_equality
        self._system = self._system or open_system(self._matrix, is_equality, self._run)
        return self._system.factor(self._h, self._theta)

    def solve(self, f: np.ndarray, g: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """dx and dy, refined for as long as that brings dx nearer to the equalities."""
        assert self._system is not None
        matrix, is_equality, theta = self._matrix, self._is_equality, self._theta
        f, wanted = f * matrix.column_scale, np.zeros(len(theta))
        wanted[is_equality] = g * matrix.row_scale[is_equality]
        dx, dy = self._system.solve(f, wanted)
        least_error, best_dx, best_dy = np.inf, dx, dy
        for _ in range(_MOST_REFINEMENTS if self._equalities.m else 0):
            g_error = wanted - matrix.dot(dx) - np.where(is_equality, 0.0, theta * dy)
            error = matrix.rows.team.sum(float(np.sum((g_error**2 / theta)[is_equality])))
            is_progressing = error < _PROGRESS * least_error
            if error < least_error:
                least_error, best_dx, best_dy = error, dx, dy
            if not is_progressing:
                break
            more_x, more_y = self._system.solve(f - self._h * dx + matrix.combine(dy), g_error)
            dx, dy = dx + more_x, dy + more_y
        return best_dx * matrix.column_scale, (best_dy * matrix.row_scale)[is_equality]

    def close(self) -> None:
        if self._system is not None:
            self._system.close()
        self._system = None

    def _sample(self, scores: np.ndarray, is_equality: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Draw rows with chances in proportion to their scores, and every equality. Returns positions and chances."""
        team, size = self._problem.team, self._sample_size + self._equalities.m
        # The sampler works in single precision, whose range ends just above the equalities' score.
        scores *= 1e20 / (team.max(scores.max(initial=0.0)) or 1.0)
        scores[is_equality] = 1e38
        return sampling.sample(team, self._problem.first_row, scores, size, self._run.settings.seed)
