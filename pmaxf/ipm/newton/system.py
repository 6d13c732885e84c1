"""The Newton system that every iteration solves, as each back end must offer it."""

from enum import Enum, auto
from typing import Protocol

import numpy as np


class Stability(Enum):
    """When a factorisation can do without a margin in θ, relative to the diagonal of A·H⁻¹·Aᵀ."""

    ALWAYS = auto()
    WITHOUT_EQUALITIES = auto()
    NEEDS_MARGIN = auto()

    def needs_margin(self, is_equality: np.ndarray) -> np.ndarray:
        """A mask of the rows that need one."""
        if self == Stability.WITHOUT_EQUALITIES:
            return is_equality
        return np.full(len(is_equality), self == Stability.NEEDS_MARGIN)


class NewtonSystem(Protocol):
    """diag(h)·dx − Aᵀdy = f and A·dx + diag(θ)·dy = g, for positive h and θ. Every call is collective.

    h and dx are the same on all ranks, and only the root's f is read. θ, g and dy cover this rank's rows.
    """

    stability: Stability

    def factor(self, h: np.ndarray, theta: np.ndarray) -> bool:
        """False, on every rank, if the matrix was too near singular."""

    def solve(self, f: np.ndarray, g: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...

    def close(self) -> None: ...
