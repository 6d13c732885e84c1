"""Where the rows of a streamed problem come from. Files are a source too, in `pmaxf.io.file_source`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from pmaxf.errors import InputError
from pmaxf.model.problem import ROW_DEFAULTS, ROW_LABELS, Problem
from pmaxf.parallel.threads import blas_threads

_ROW_KEYWORDS = ("A", *ROW_DEFAULTS, *ROW_LABELS)


class BlockSource(Protocol):
    """This rank's blocks of rows."""

    @property
    def numbers(self) -> range:
        """Which blocks these are, among those of all ranks."""

    @property
    def notices_changes(self) -> bool:
        """Whether `read` raises if a block is not what it was. If not, each block's checksum is kept."""

    def read(self) -> Iterator[Mapping[str, Any]]:
        """The row keywords of `Problem` for each block. A label may be given as a function that fetches it."""

    def label(self, number: int) -> str:
        """How a message names a block."""


@dataclass(frozen=True)
class FunctionSource:
    """The user's `block(k)`. It is called in order and on the caller's thread, so it may reuse a buffer or a cursor."""

    block: Callable[[int], Mapping[str, Any]]
    numbers: range
    notices_changes = False

    def read(self) -> Iterator[Mapping[str, Any]]:
        return map(self._made, self.numbers)

    def label(self, number: int) -> str:
        return f"block({number})"

    def _made(self, number: int) -> Mapping[str, Any]:
        try:
            with blas_threads(1):  # as inside a solve; with other threads, a product could round differently
                rows = self.block(number)
        except Exception as error:
            remedy = "Mend the function and run again; any checkpoint still holds."
            raise InputError(f"{self.label(number)} raised {type(error).__name__}: {error}. {remedy}") from error
        if not isinstance(rows, Mapping):
            raise InputError(f"{self.label(number)} returned a {type(rows).__name__}; return {{'A': ..., 'b': ...}}.")
        if unknown := rows.keys() - set(_ROW_KEYWORDS):
            raise InputError(
                f"{self.label(number)} returned {min(map(repr, unknown))}. A block holds only "
                f"{', '.join(_ROW_KEYWORDS)}; give the column data to from_blocks."
            )
        if "A" not in rows or rows.keys().isdisjoint(("b", "b_upper")):
            raise InputError(f"{self.label(number)} returned no {'b' if 'A' in rows else 'A'}; return both A and b.")
        return rows


@dataclass(frozen=True)
class ChosenRows:
    """The rows of another problem's blocks that lie under the mask `choose(block)`, `without` some row keywords."""

    problem: Problem
    choose: Callable[[Problem], np.ndarray]
    without: tuple[str, ...]
    numbers: range
    notices_changes = True

    def read(self) -> Iterator[Mapping[str, Any]]:
        left_out = {*self.without, *(set(ROW_DEFAULTS) - self.problem.given)}
        for block in self.problem.own_blocks():
            rows = block.row_data(np.flatnonzero(self.choose(block)))
            yield {name: values for name, values in rows.items() if name not in left_out}

    def label(self, number: int) -> str:
        return f"block {number} of the chosen rows"
