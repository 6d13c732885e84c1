"""A problem's size, and the memory that it takes."""

from dataclasses import dataclass

import numpy as np

_PROGRAM_BYTES = 400e6
_SOLVER_BYTES_PER_ROW = 100
_DENSE_SYSTEM_COLUMNS = 3000  # wider problems are factored sparsely, at a cost that sizes do not tell


@dataclass(frozen=True)
class Sizes:
    rows: int
    columns: int
    entries: int
    storage: str
    """dense or sparse."""
    dtype: str

    @property
    def matrix_bytes(self) -> int:
        index_bytes = 4 * (self.entries + self.rows) if self.storage == "sparse" else 0
        return self.entries * np.dtype(self.dtype).itemsize + index_bytes

    def memory_per_rank(self, ranks: int) -> int:
        """An estimate of the bytes that one of `ranks` ranks needs to solve the problem."""
        shared_out = 1.25 * self.matrix_bytes + _SOLVER_BYTES_PER_ROW * self.rows
        return int(_PROGRAM_BYTES + shared_out / ranks + 24 * min(self.columns, _DENSE_SYSTEM_COLUMNS) ** 2)
