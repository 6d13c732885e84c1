"""One two-class problem, and its answer, as all three solvers see them.

The dual is written in β = y∘α, so that the decision function is Σ β_i k(x_i, x) + offset. It maximises y·β − ½βᵀKβ
with Σβ = 0, and with each β in its box: from 0 to the row's cost if y = 1, and from minus the cost to 0 if y = −1.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pmaxf.parallel.team import Team

SOLVERS = ("auto", "interior", "decomposition", "coordinate")


class InseparableError(Exception):
    """A hard margin was asked for, and the classes overlap."""


@dataclass(frozen=True)
class DualBox:
    """Each row's sign y, ±1, and the cost of falling short of its margin. β = y∘α lies between `low` and `high`."""

    signs: np.ndarray
    costs: np.ndarray

    def __len__(self) -> int:
        return len(self.signs)

    @cached_property
    def is_hard(self) -> bool:
        return bool(np.isinf(self.costs).any())

    @cached_property
    def low(self) -> np.ndarray:
        return np.where(self.signs > 0, 0.0, -self.costs)

    @cached_property
    def high(self) -> np.ndarray:
        return np.where(self.signs > 0, self.costs, 0.0)

    def offset_limits(self, beta: np.ndarray, g: np.ndarray, team: Team) -> tuple[float, float]:
        """The least and the greatest offset that fit β, where g = y − Kβ. They cross unless β is optimal."""
        least = np.where(beta < self.high, g, -np.inf).max(initial=-np.inf)
        greatest = np.where(beta > self.low, g, np.inf).min(initial=np.inf)
        return team.max(float(least)), team.min(float(greatest))


@dataclass(frozen=True)
class SvmSettings:
    """What a solver may spend, and how close it must come: the parameters of `SVC` that reach the solvers."""

    tolerance: float
    solver: str = "auto"
    iterations: float = np.inf
    cache_bytes: float = 200e6
    seed: int = 0
    verbose: bool = False


@dataclass(frozen=True)
class PairSolution:
    """The decision function Σ β_i k(x_i, x) + offset."""

    beta: np.ndarray
    offset: float
    solver: str
    iterations: int
    converged: bool
    normal: np.ndarray | None = None
    """w, from the solvers that work on features. It is more accurate than Σ β_i x_i."""
    kernel_error: float = 0.0
    """Where a factor stood in for the kernel, the largest error in k(x, z) relative to √(k(x, x)·k(z, z))."""
