"""What the solver's stages hand one another."""

from dataclasses import dataclass

import numpy as np

from pmaxf.model.result import Status


@dataclass(frozen=True)
class Solution:
    """A point of a minimisation with its duals. `y` and a Farkas certificate cover this rank's rows."""

    status: Status
    x: np.ndarray
    y: np.ndarray | None = None
    z: np.ndarray | None = None
    certificate: np.ndarray | None = None
    activity: np.ndarray | None = None
    """A·x for this rank's rows, where a stage has it already."""
