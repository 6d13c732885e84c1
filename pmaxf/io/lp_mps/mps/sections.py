"""Find the sections of an MPS file, and give their lines as words."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pmaxf.errors import InputError
from pmaxf.io.lp_mps.decimals import to_numbers
from pmaxf.io.lp_mps.parsed import refuse_at, refuse_text_between
from pmaxf.io.lp_mps.words import words_by_line

# A keyword is a heading if it stands alone, or takes an argument and is not indented: a row may be called RHS.
_HEADING = re.compile(
    rb"""\n(?: [ \t]*+ (?=[BCEGILNOPQRSU])   # the first letter rules out most lines quickly
               (?P<alone> ROWS | LAZYCONS | COLUMNS | RHS | RANGES | BOUNDS | QUADOBJ | QMATRIX | ENDATA | OBJSENSE
                        | SOS | SETS | INDICATORS | USERCUTS | GENCONS | PWLOBJ | SCENARIOS ) (?=[ \t]*\n)
             | (?P<with_argument> NAME\b.* | LAZYCONS[ \t]+-?\d | QCMATRIX | [QC]SECTION | OBJNAME | OBJSENSE ) (?=\s)
           )""",
    re.IGNORECASE | re.VERBOSE,
)
_UNSOLVABLE = {"SOS", "SETS", "INDICATORS", "USERCUTS", "GENCONS", "PWLOBJ", "SCENARIOS", "QCMATRIX", "CSECTION"}


class LineBlock(NamedTuple):
    """Some lines, to be read in bulk."""

    spans: np.ndarray
    """Of all their words."""
    firsts: np.ndarray
    """For each line, which of those is its first."""
    counts: np.ndarray
    """For each line, how many it has."""

    @property
    def places(self) -> np.ndarray:
        """Where each line starts in the text."""
        return self.spans[self.firsts, 0]


class Line(NamedTuple):
    place: int
    words: list[bytes]
    value: float
    """The last word as a number, or NaN."""


class Sections:
    """The sections of a text without comments, by their titles. A title may come more than once."""

    def __init__(self, text: bytes) -> None:
        self.text = text
        self._extents: dict[str, list[tuple[int, int]]] = defaultdict(list)
        headings = list(_HEADING.finditer(text))
        titles = [heading[0].split()[0].upper().decode() for heading in headings]
        if "ROWS" not in titles or "ENDATA" not in titles:
            raise InputError("It cannot be read as MPS without ROWS and ENDATA; check that it is the whole file.")
        starts = [0, *(heading.end() for heading in headings)]
        stops = [*(heading.start() for heading in headings), len(text)]
        for title, start, stop in zip(["NAME", *titles], starts, stops, strict=True):
            self._add(title, start, stop)

    def __contains__(self, title: str) -> bool:
        return title in self._extents

    def argument(self, title: str) -> bytes:
        """The text of a section that holds one word."""
        start, stop = self._extents[title][0]
        return self.text[start:stop].strip()

    def blocks(self, *titles: str) -> Iterator[LineBlock]:
        """The lines of these sections, in the order of the file."""
        for start, stop in sorted(extent for title in titles for extent in self._extents.get(title, ())):
            for spans, counts in words_by_line(self.text, start, stop):
                yield LineBlock(spans, np.cumsum(counts) - counts, counts)

    def lines(self, *titles: str) -> Iterator[Line]:
        """The same one by one, which is quick enough for sections with a line or two for each column."""
        for block in self.blocks(*titles):
            last_words = block.spans[block.firsts + block.counts - 1]
            values = to_numbers(self.text, last_words).tolist()
            for start, stop, value in zip(block.places.tolist(), last_words[:, 1].tolist(), values, strict=True):
                yield Line(start, self.text[start:stop].split(), value)

    def refuse_first(self, is_wrong: np.ndarray, places: np.ndarray, fault: str) -> None:
        if is_wrong.any():
            refuse_at(self.text, places[is_wrong.argmax()], fault)

    def _add(self, title: str, start: int, stop: int) -> None:
        text = self.text
        if "ENDATA" in self and title not in ("NAME", "ENDATA"):
            raise InputError(f"{title} comes after ENDATA, so it would be skipped; move ENDATA to the end.")
        if title == "NAME":
            fault = "would be skipped; start it with *, or to maximise write OBJSENSE MAX."
            refuse_text_between(text, start, stop, fault)
        if title in _UNSOLVABLE and text[start:stop].strip():
            refuse_at(text, start, "starts a section that pmaxf cannot solve; remove it.")
        if title == "QSECTION":  # the rest of its line names a row, which must be the objective
            line_end = text.find(b"\n", start)
            row = text[start:line_end].strip()
            start = line_end
            if not re.search(rb"\n\s*N\s+%s\s" % re.escape(row), text):
                refuse_at(text, start, "starts a quadratic row, which pmaxf cannot solve; remove it.")
        self._extents[title].append((start, stop))
