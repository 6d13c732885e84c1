"""A problem's size, and the memory that it takes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from pmaxf.parallel.memory import MOST_COPIED_ENTRIES

_PROGRAM_BYTES = 400e6  # Python, the libraries and the compiled kernels
_STREAMING_BYTES = 600e6  # the samples, the working set and two blocks
VECTOR_BYTES_PER_ROW = 24
"""b, b_upper and weight."""
SOLVER_BYTES_PER_ROW = 100
"""The vectors of a solve on the working set, or of a search. Iterating on all rows takes more, and checks for it."""
_ROOM_FOR_A = 1.25  # times its size, for the buffers of reading and the rows that are copied
_DENSE_SYSTEM_BYTES = 24  # for each entry of the normal matrix: the matrix, its factor and a rank's part
_DENSE_SYSTEM_COLUMNS = 3000  # wider problems are factored sparsely, at a cost that sizes do not tell


@dataclass(frozen=True)
class Sizes:
    rows: int
    columns: int
    entries: int
    storage: str
    """dense or sparse."""
    dtype: str

    @staticmethod
    def of(parts: list[Sizes]) -> Sizes:
        """The sizes of these parts' rows end to end."""
        rows, entries = sum(part.rows for part in parts), sum(part.entries for part in parts)
        storage = "sparse" if any(part.storage == "sparse" for part in parts) else "dense"
        return Sizes(rows, parts[0].columns, entries, storage, str(np.result_type(*{part.dtype for part in parts})))

    @staticmethod
    def of_matrix(A: Any) -> Sizes:
        return Sizes(A.shape[0], A.shape[1], A.size, "sparse" if hasattr(A, "nnz") else "dense", str(A.dtype))

    @property
    def matrix_bytes(self) -> int:
        index_bytes = 4 * (self.entries + self.rows) if self.storage == "sparse" else 0
        return self.entries * np.dtype(self.dtype).itemsize + index_bytes

    def memory_per_rank(self, ranks: int, streamed: bool = False, searches: bool = True) -> int:
        """An estimate of the bytes that one of `ranks` ranks needs for a solve, or for MaxF if it `searches`."""
        held = (_ROOM_FOR_A * self.matrix_bytes + SOLVER_BYTES_PER_ROW * self.rows) / ranks
        held = min(held, _STREAMING_BYTES) if streamed else held
        if searches and ranks > 1 and self.entries <= MOST_COPIED_ENTRIES:
            held += 2 * self.matrix_bytes + SOLVER_BYTES_PER_ROW * self.rows  # the gathered pieces, and their join
        return int(_PROGRAM_BYTES + held + _DENSE_SYSTEM_BYTES * min(self.columns, _DENSE_SYSTEM_COLUMNS) ** 2)
