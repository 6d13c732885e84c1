"""Clear a solver's residues from a point, so that it passes MaxF's test of the rows.

That test allows a row an error in proportion to its terms. A row such as x₁ + x₂ ≤ 0 therefore fails at x = (1e-15, 0),
though any solver would call that zero.
"""

from collections.abc import Iterator

import numpy as np

from pmaxf.model.problem import Problem

_RESIDUE_SIZES = (1e-12, 1e-10, 1e-7)  # in natural units: from rounding errors to an interior-point method's tolerance


def snapped_points(problem: Problem, x: np.ndarray, unit: np.ndarray) -> Iterator[np.ndarray]:
    """x within its bounds, then with ever larger distances from zero or a bound removed. `unit` is a typical x."""
    point = np.clip(x, problem.lower, problem.upper)
    yield point
    for level in _RESIDUE_SIZES:
        before = point
        for value in (0.0, problem.lower, problem.upper):
            point = np.where(np.abs(x - value) < level * unit, value, point)
        point = np.clip(point, problem.lower, problem.upper)
        if not np.array_equal(point, before):
            yield point
