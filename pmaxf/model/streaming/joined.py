"""Copy blocks into memory, end to end."""

from typing import Any

import numpy as np

from pmaxf.model.problem import Problem, join_row_data


class JoinedRows:
    """Room for so many rows. Dense blocks of one dtype go straight to their place, so that A is never held twice."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._pieces: list[dict[str, Any]] = []
        self._matrix: np.ndarray | None = None
        """All of A, in the dtype of the first block, if that is dense. The pieces that suit it are views of it."""
        self._filled = 0

    def add(self, block: Problem) -> None:
        if not block.m:
            return
        piece = block.row_data(np.arange(block.m))
        if not (self._pieces or block.is_sparse):
            self._matrix = np.empty((self._count, block.n), block.dtype)
        if self._matrix is not None and not block.is_sparse and block.dtype == self._matrix.dtype:
            place = self._matrix[self._filled : self._filled + block.m]
            place[:] = piece["A"]
            piece["A"] = place
            self._filled += block.m
        self._pieces.append(piece)

    def row_data(self, template: Problem) -> dict[str, Any]:
        """The data of all the rows. If there are none, it is empty and has the types of `template`."""
        if not self._pieces:
            return template.row_data(np.empty(0, np.int64))
        if self._matrix is None or self._filled < self._count:  # the blocks are sparse, or stored in several ways
            return join_row_data(self._pieces)
        vectors = [{name: values for name, values in piece.items() if name != "A"} for piece in self._pieces]
        return {"A": self._matrix, **join_row_data(vectors)}
