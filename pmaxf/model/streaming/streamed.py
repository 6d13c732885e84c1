"""`StreamedProblem`: a `Problem` with column data and sizes, whose rows only `blocks` gives.

Building one takes a first pass. It checks every block as `Problem` does, and keeps what later calls would otherwise
need a pass for: the totals of A, the summary for the log, and an even sample.
"""

from __future__ import annotations

import copy
import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pmaxf.errors import InputError
from pmaxf.model.by_row import ByRow
from pmaxf.model.problem import COLUMN_DEFAULTS, COLUMN_KEYWORDS, ROW_DEFAULTS, ROW_LABELS, Problem, RowRule
from pmaxf.model.streaming.block_reader import BlockReader
from pmaxf.model.streaming.joined import JoinedRows
from pmaxf.model.streaming.kept_sample import KeptSample
from pmaxf.model.streaming.schema import Schema
from pmaxf.model.streaming.sources import BlockSource, ChosenRows, FunctionSource
from pmaxf.model.summary import RowSummary
from pmaxf.parallel.memory import require_memory
from pmaxf.parallel.team import Team, even_share
from pmaxf.parallel.threads import core_share, use_threads
from pmaxf.rows.matrix import Rows, Totals

SAMPLE_BYTES = 100e6
"""The size of the sample that the first pass keeps, and so the most that the working set draws."""
_ROW_ATTRIBUTES = frozenset({"rows", *ROW_DEFAULTS, *ROW_LABELS})

Change = Callable[[Problem], Problem]
"""Gives a block other row vectors."""


class _Kept(NamedTuple):
    """A sample, the chance up to which all ranks have theirs, and how many of the problem's changes its rows show."""

    sample: KeptSample
    chance: float
    changes_made: int


def from_function(block: Callable[[int], Mapping[str, Any]], count: int, keywords: dict[str, Any]) -> Problem:
    """`Problem.from_blocks`. Collective."""
    team = Team.of(keywords.pop("comm", None))
    with team.together():
        if not callable(block):
            raise InputError(f"from_blocks takes a function of the block's number, not a {type(block).__name__}.")
        if not (isinstance(count, numbers.Integral) and count >= 1):
            raise InputError(f"count is {count!r}; give the number of blocks, a whole number of at least 1.")
        if unknown := keywords.keys() - set(COLUMN_KEYWORDS):
            name = min(unknown)
            remedy = "Return it from each block." if name in _ROW_ATTRIBUTES else "Check the spelling."
            raise InputError(f"from_blocks takes the column data of Problem, and {name!r} is not among them. {remedy}")
    if team.max(int(count)) != team.min(int(count)):
        raise InputError("The ranks disagree on count; pass the number of all ranks' blocks on every rank.")
    share = even_share(int(count), team.size, team.rank)
    return StreamedProblem(FunctionSource(block, range(share.start, share.stop)), team, keywords)


def held_in_memory(source: BlockSource, team: Team, columns: Mapping[str, Any], local_rows: int) -> Problem:
    """The rows of a source, of which this rank has so many, read once and kept. Collective."""
    reader, joined = BlockReader(source), JoinedRows(local_rows)
    with use_threads(core_share(team)), team.together():
        for _, block in reader.first_pass(columns):
            joined.add(block)
    schema = Schema.of(team.allgather(reader.schema))
    no_rows = Problem(**schema.no_rows(), **columns, comm=team)
    return no_rows.with_row_data([joined.row_data(no_rows)])


def loaded_if_small(problem: Problem) -> Problem:
    """Streamed rows in memory if they take no more than their sample does. For calls of many passes. Collective."""
    return problem.in_memory() if isinstance(problem, StreamedProblem) and problem.is_small else problem


class StreamedProblem(Problem):
    """The rows of a source, with this column data. Collective to build.

    A problem that is derived from it, by `replace` or `map_blocks`, shares its reader and records the change, which is
    then made to each block as it is read.
    """

    is_streamed = True

    def __init__(self, source: BlockSource, team: Team, columns: Mapping[str, Any]) -> None:
        self._reader = BlockReader(source)
        self._changes: tuple[Change, ...] = ()
        # Each rank has room for twice its share of the sample, in case its blocks are larger than the others'.
        kept = KeptSample(source.numbers, most_bytes=SAMPLE_BYTES * min(1.0, 2 / team.size))
        with use_threads(core_share(team)), team.together():
            totals, self.known_summary = self._first_pass(columns, kept)
        self._kept: _Kept | None = _Kept(kept, team.min(kept.chance), changes_made=0)

        schema = Schema.of(team.allgather(self._reader.schema))
        columns = {**columns, "column_names": schema.column_names}
        self._no_rows = Problem(**schema.no_rows(), **columns)
        on_all_ranks = Problem(**schema.no_rows(), **columns, comm=team)  # which checks that they agree on the columns
        vars(self).update(on_all_ranks.column_data(), team=team)

        self._own_totals = totals or self._no_rows.totals
        self.first_row, self._totals = self._own_totals.over(team)
        self.m = self._totals.rows
        self.is_small = self.m * self.row_bytes <= SAMPLE_BYTES
        if not (is_finite := np.isfinite(self.column_norms)).all():
            column = self.column_label(int(is_finite.argmin()))
            raise InputError(f"The entries of A in {column} overflow when added; scale them down.")

    def __getattr__(self, name: str) -> Any:
        if name not in _ROW_ATTRIBUTES:
            raise AttributeError(name)
        raise InputError(
            f"This needs the rows in memory, and the problem's {self.m:,} rows are streamed. Where there is memory for "
            "them, read the file with stream=False (--no-stream), or copy them with problem.in_memory()."
        )

    @property
    def pass_seconds(self) -> list[float]:
        """How long each of this rank's passes has taken. The list grows with every pass."""
        return self._reader.pass_seconds

    @property
    def row_names(self) -> Any:
        return None if self._no_rows.row_names is None else self.__getattr__("row_names")

    @property
    def group(self) -> Any:
        return None if self._no_rows.group is None else self.__getattr__("group")

    @property
    def template(self) -> Problem:
        return self._no_rows

    @property
    def local_rows(self) -> int:
        return self._own_totals.rows

    @property
    def local_entries(self) -> int:
        return self._own_totals.entries

    @property
    def entries(self) -> int:
        return self._totals.entries

    @property
    def totals(self) -> Totals:
        return self._totals

    def blocks(self) -> Iterator[Problem]:
        with self.team.together():
            yield from self.own_blocks()

    def own_blocks(self) -> Iterator[Problem]:
        if not self.local_rows:
            yield self._block(self._no_rows.row_data(np.empty(0, np.int64)), 0)
            return
        position = 0
        for A, vectors, labels in self._reader.later_pass():
            if height := A.shape[0]:
                yield self._block({"A": A, **vectors, "_unread": labels}, position)
            position += height
            del A, vectors, labels  # so that two large blocks are not held at once

    def by_row(self, compute: Callable[[Problem], np.ndarray], count: int | None = None) -> ByRow:
        return RowRule(self, compute, count)

    def version_of(self, block: Problem) -> Problem:
        as_read = block._as_read or block  # without the changes of the problem that it came from
        block = copy.copy(as_read)
        vars(block).update(self.column_data(), _as_read=as_read)
        for change in self._changes:
            block = block.map_blocks(change)
        return block

    def map_blocks(self, change: Change) -> Problem:
        changed = self._changed(change)
        changed._kept = None  # the change may depend on the rows' numbers, which are not consecutive in a sample
        return changed

    def replace(self, **vectors: Any) -> Problem:
        """As for rows in memory, but each row vector must be one number."""
        by_row = {name: float(vectors.pop(name)) for name in ROW_DEFAULTS if name in vectors}
        with_rows_changed = self._changed(lambda block: block.replace(**by_row)) if by_row else self
        changed = Problem.replace(with_rows_changed, **vectors)
        changed.given |= set(by_row)
        return changed

    def with_weights(self, default: float) -> Problem:
        changed = self._changed(lambda block: block.with_weights(default))
        changed.given |= {"weight"}
        return changed

    def in_memory(self, purpose: str = "Holding the rows") -> Problem:
        needed = self.row_bytes * self.local_rows * (1 + self.is_sparse)  # sparse blocks are joined by a copy
        require_memory(self.team, needed, purpose, "Use more nodes, or store A in a smaller dtype.")
        joined = JoinedRows(self.local_rows)
        for block in self.blocks():
            joined.add(block)
        return self.with_row_data([joined.row_data(self._no_rows)])

    def where(self, choose: Callable[[Problem], np.ndarray], without: tuple[str, ...] = ()) -> Problem:
        own_blocks = max(int(np.count_nonzero(self._reader.heights)), 1)  # as many as `own_blocks` yields
        first = self.team.sum_before(own_blocks)
        defaults = set(COLUMN_DEFAULTS) - self.given
        columns = {name: getattr(self, name) for name in COLUMN_KEYWORDS if name not in defaults}
        return StreamedProblem(ChosenRows(self, choose, without, range(first, first + own_blocks)), self.team, columns)

    def sample(self, count: float, seed: int = 0) -> tuple[Problem, np.ndarray]:
        """As for rows in memory, but whatever the seed it is a part of the kept sample, and so takes no pass.

        Only if that is too small, or `map_blocks` has outdated it, does a pass draw another.
        """
        chance = min(count / max(self.m, 1), 1.0)
        starts = self.first_row + np.cumsum([0, *self._reader.heights])
        kept = self._kept
        if kept is None or chance > kept.chance:
            kept = self._sampled_by_a_pass(chance, starts)
            self._kept = self._kept or kept
        block_numbers, positions, pieces = kept.sample.draw(chance)
        no_rows = self._no_rows.replace(row_names=None).row_data(np.empty(0, np.int64))
        sample = self.with_row_data([no_rows, *pieces])
        for change in self._changes[kept.changes_made :]:
            sample = sample.map_blocks(change)
        return sample, starts[block_numbers - self._reader.source.numbers.start] + positions

    def _own_copies(
        self, choose: Callable[[Problem], np.ndarray], labels: Sequence[str]
    ) -> tuple[list[dict[str, Any]], list[np.ndarray]]:
        """How many rows will be chosen is not known, so the memory is checked as they come."""
        held = checked = 0.0

        def choose_within_memory(block: Problem) -> np.ndarray:
            nonlocal held, checked
            chosen = choose(block)
            held += block.row_bytes * (np.count_nonzero(chosen) if chosen.dtype == bool else len(chosen))
            if held > checked + SAMPLE_BYTES:
                checked = held
                purpose = f"Copying the rows that this needs, from the first {block.first_row + block.m:,},"
                require_memory(Team(), held + 2 * SAMPLE_BYTES, purpose, "Use more nodes.")  # joining copies them again
            return chosen

        with self.team.together():
            return super()._own_copies(choose_within_memory, labels)

    def _sampled_by_a_pass(self, chance: float, starts: np.ndarray) -> _Kept:
        """`starts` holds the first row of each of the source's blocks."""
        block_numbers = self._reader.source.numbers
        number_at = dict(zip(starts.tolist(), block_numbers, strict=False))  # an empty block yields to the next
        sample = KeptSample(block_numbers, chance=chance)
        for block in self.blocks():
            if block.m:
                sample.add(number_at[block.first_row], block)
        return _Kept(sample, chance, changes_made=len(self._changes))

    def _first_pass(self, columns: Mapping[str, Any], kept: KeptSample) -> tuple[Totals | None, RowSummary]:
        totals, summary = None, RowSummary.of_no_rows()
        for number, block in self._reader.first_pass(columns):
            if block.m:
                totals = block.totals if totals is None else Totals.of([totals, block.totals])
                summary = RowSummary.of([summary, RowSummary.of_block(block)])
                kept.add(number, block)
            del block  # so that two large blocks are not held at once
        kept.thin()
        return totals, summary

    def _changed(self, change: Change) -> StreamedProblem:
        changed = copy.copy(self)
        changed._changes = (*self._changes, change)
        changed.known_summary = None
        return changed

    def _block(self, data: dict[str, Any], position: int) -> Problem:
        as_read = self._with_rows(Rows(data.pop("A"), Team()), self.first_row + position, **data)
        as_read.position = position
        return self.version_of(as_read)
