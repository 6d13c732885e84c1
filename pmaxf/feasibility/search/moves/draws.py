"""Random draws for the moves. No one setting of a move suits all systems, so each attempt draws its own."""

from typing import Any

import numpy as np


def log_uniform(rng: np.random.Generator, limits: tuple[float, float], size: int | None = None) -> Any:
    """Draws between two limits, with every order of magnitude as likely as any other."""
    return np.exp(rng.uniform(np.log(limits[0]), np.log(limits[1]), size))


def new_seed(rng: np.random.Generator) -> int:
    """For `rows.sampling`, which takes a seed so that its draws do not depend on how the rows are split."""
    return int(rng.integers(2**62))
