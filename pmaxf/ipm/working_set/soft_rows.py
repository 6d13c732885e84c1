"""What several parts of the working set ask of rows in memory: their weights, and which duals suit them."""

import numpy as np

from pmaxf.model.problem import ROW_DEFAULTS, Problem


def soft_weights(problem: Problem) -> np.ndarray:
    """The rows' weights, with zeros for the hard ones."""
    weight = problem.weights(np.inf)
    return np.where(weight < np.inf, weight, 0.0)


def dual_range(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest dual that each row can have anywhere: its signed weight, on a side with a limit."""
    weight = problem.weights(np.inf)
    return np.where(np.isfinite(problem.b_upper), -weight, 0.0), np.where(np.isfinite(problem.b), weight, 0.0)


def row_vectors(problem: Problem) -> list[np.ndarray]:
    """b, b_upper and the weights, each as the one type of array for which the kernels are compiled."""
    return [np.require(getattr(problem, name), np.float64, ["C", "W"]) for name in ROW_DEFAULTS]
