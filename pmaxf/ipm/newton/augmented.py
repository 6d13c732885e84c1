"""The back ends for sparse problems that suit one core: the root factors the quasi-definite augmented matrix."""

from typing import Any, Protocol

import numpy as np
import scipy.sparse as sp

from pmaxf.ipm.newton.ldl import Analysis
from pmaxf.ipm.newton.system import Stability
from pmaxf.rows.scaled import ScaledRows

_PIVOT_THRESHOLD = 0.01  # a diagonal pivot is kept if it is this share of its column's largest entry


class SparseFactor(Protocol):
    """Of [[diag(h), Aᵀ], [A, −diag(θ)]], whose entries off the diagonal never change."""

    def factor(self, diagonal: np.ndarray) -> bool: ...

    def solve(self, right: np.ndarray) -> np.ndarray: ...


class Gathered:
    """The Newton system through a factor that only the root has. Collective."""

    def __init__(self, matrix: ScaledRows, factor: SparseFactor | None, stability: Stability) -> None:
        self._team, self._n, self.stability = matrix.rows.team, matrix.rows.n, stability
        self._ends = np.cumsum(self._team.gather(len(matrix.rows)))[:-1]
        self._factor = factor

    def factor(self, h: np.ndarray, theta: np.ndarray) -> bool:
        thetas = self._team.gather(-theta)
        return self._team.all(self._factor is None or self._factor.factor(np.concatenate([h, *thetas])))

    def solve(self, f: np.ndarray, g: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts, shares = self._team.gather(g), None
        if self._factor is not None:
            solution = self._factor.solve(np.concatenate([f, *parts]))
            dx, dy = solution[: self._n], -solution[self._n :]
            shares = [(dx, dy)] if self._team.size == 1 else [(dx, share) for share in np.split(dy, self._ends)]
        return self._team.scatter(shares)

    def close(self) -> None:
        """Nothing outlives the object."""


class PivotedLU:
    """SuperLU with threshold pivoting: several times slower than LDLᵀ, but stable with next to no regularisation."""

    def __init__(self, analysis: Analysis) -> None:
        starts, nodes, values = analysis.matrix
        self._off_diagonal = sp.csr_array((values, nodes, starts), shape=(len(analysis.order),) * 2)
        self._factors: Any = None

    def factor(self, diagonal: np.ndarray) -> bool:
        from scipy.sparse.linalg import splu

        self._scale = 1 / np.sqrt(np.maximum(np.abs(diagonal), 1.0))
        scale = sp.diags_array(self._scale)
        whole = sp.csc_array(scale @ (self._off_diagonal + sp.diags_array(diagonal)) @ scale)
        try:
            self._factors = splu(whole, diag_pivot_thresh=_PIVOT_THRESHOLD)
        except RuntimeError:  # exactly singular
            return False
        return True

    def solve(self, right: np.ndarray) -> np.ndarray:
        return self._scale * self._factors.solve(self._scale * right)


def analyse(matrix: ScaledRows, most_flops: float = np.inf) -> Analysis | None:
    """Gather the rows and order them, on the root; None elsewhere. Collective."""
    blocks = matrix.rows.team.gather(matrix.to_sparse())
    if not blocks:
        return None
    return Analysis(blocks[0] if len(blocks) == 1 else sp.vstack(blocks, format="csr"), most_flops)


def factor_flops(matrix: ScaledRows, most: float = 1e12) -> float:
    """The work in one sparse factorisation, or any figure above `most` if it is more. Collective."""
    analysis = analyse(matrix, most)
    return matrix.rows.team.broadcast(0.0 if analysis is None else analysis.sparse_flops + analysis.block_flops)
