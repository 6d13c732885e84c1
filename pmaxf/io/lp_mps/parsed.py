"""What the LP and MPS parsers both produce, and how they refuse a file."""

from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from pmaxf.errors import InputError

INFINITE_LIMIT = 1e20
"""In LP and MPS files, a limit or bound of this size means that there is none."""

SPACE_IN_NAME = b"\x7f"
"""Stands for a space while a fixed-format MPS file is parsed."""

HEAD_BYTES = 2**12
"""The comments that show which program wrote a file lie within this many bytes of its start."""

_LONGEST_EXCERPT = 80


@dataclass
class ParsedFile:
    """A problem as its file states it. The dictionaries are by column, and hold only what the file mentions."""

    A: Any
    b: np.ndarray
    b_upper: np.ndarray
    c: np.ndarray
    row_names: list[str] | None
    column_names: list[str]
    offset: float
    maximize: bool
    lower: dict[int, float] = field(default_factory=dict)
    upper: dict[int, float] = field(default_factory=dict)
    q: dict[int, float] = field(default_factory=dict)
    integers: list[int] = field(default_factory=list)

    def column_numbers(self) -> dict[bytes, int]:
        """Each column's number, by its name as the text has it."""
        return {name.encode(): column for column, name in enumerate(self.column_names)}

    def add_to_hessian(self, first: int, second: int, value: float) -> None:
        """Add to an entry of the objective's Hessian, which must stay diagonal."""
        if first == second:
            self.q[first] = self.q.get(first, 0.0) + value
        elif value:
            pair = f"{self.column_names[first]!r} by {self.column_names[second]!r}"
            raise InputError(f"The objective multiplies {pair}. Only squares are supported; change variables.")


def refuse_at(text: bytes, position: int, fault: str) -> NoReturn:
    """Raise an InputError that shows the line at `position`. The text starts and ends with a line end."""
    position = min(max(int(position), 1), len(text) - 1)
    start = text.rfind(b"\n", 0, position) + 1
    stop = text.find(b"\n", position)
    if stop - start > _LONGEST_EXCERPT:
        start = max(start, position - _LONGEST_EXCERPT // 2)
        stop = min(stop, start + _LONGEST_EXCERPT)
    words = text[start:stop].replace(SPACE_IN_NAME, b" ").decode(errors="replace").split()
    line = text.count(b"\n", 0, position)
    raise InputError(f"Line {line} ({' '.join(words)!r}) {fault}")


def refuse_text_between(text: bytes, start: int, stop: int, fault: str) -> None:
    """Refuse the first word from `start` to `stop`, if there is one."""
    if rest := text[start:stop].lstrip():
        refuse_at(text, stop - len(rest), fault)


def quoted(word: bytes) -> str:
    """A word of the file, for a message."""
    return repr(word[:_LONGEST_EXCERPT].decode(errors="replace"))
