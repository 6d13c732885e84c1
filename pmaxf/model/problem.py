"""`Problem`: the one form that every call solves, checked when it is built.

After the constructor, its methods come in three groups: sizes, reading the rows in blocks, and deriving other problems.
`streaming.streamed` has the subclass whose rows are not in memory, which overrides the second group above all.
"""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from pmaxf.model import arrays, input_checks
from pmaxf.parallel.team import Team
from pmaxf.parallel.threads import core_share, use_threads
from pmaxf.rows import sampling
from pmaxf.rows.matrix import Rows, Totals, stack

ROW_DEFAULTS = {"b": -np.inf, "b_upper": np.inf, "weight": np.inf}
ROW_LABELS = ("row_names", "group")
COLUMN_DEFAULTS = {"c": 0.0, "q": 0.0, "lower": -np.inf, "upper": np.inf}
COLUMN_KEYWORDS = (*COLUMN_DEFAULTS, "offset", "maximize", "column_names")
_REPLACEABLE = {*ROW_DEFAULTS, *ROW_LABELS, *COLUMN_DEFAULTS, "offset", "maximize"}
_BYTES_BESIDE_A = 32  # a row's limits, weight and number


class Problem:
    """Minimise offset + c·x + ½ Σ q_j x_j² + Σ weight_i · (distance of a_i·x from [b_i, b_upper_i]).

    x stays within [lower, upper], and a row of infinite weight holds exactly. With `maximize`, the objective is
    offset + c·x + ½ Σ q_j x_j² minus the weighted distances, and q ≤ 0.

    With a communicator, each rank passes its own rows (A, b, b_upper, weight, row_names, group) and the
    same column data, and construction is collective. A is not copied if it is C-ordered or CSR, so do not
    change it afterwards. Every vector reads back at full length, except that `weight` stays None
    if it was not given; `given` names the arguments that were. If A is a data frame, its labels are the default names.

    Rows that do not fit in memory come from `from_blocks` or `pmaxf.read`.
    """

    b: np.ndarray
    b_upper: np.ndarray
    weight: np.ndarray | None
    c: np.ndarray
    q: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    is_streamed = False
    """Whether the rows are read or made afresh for each pass. Only `blocks` then gives A, b and the other row data."""
    position = 0
    """For a block, where it starts among its rank's rows."""
    known_summary: Any = None
    """This rank's `RowSummary`, if a first pass has made it."""
    _as_read: Problem | None = None
    """For a streamed block, its rows as the source gave them."""
    _unread: Mapping[str, Callable[[], Any]] = {}
    """How to get the row labels that are fetched only if they are used, since text is slow to read and convert."""

    def __init__(
        self,
        A: Any,
        b: Any,
        *,
        b_upper: Any = None,
        weight: Any = None,
        c: Any = None,
        q: Any = None,
        offset: float = 0.0,
        maximize: bool = False,
        lower: Any = None,
        upper: Any = None,
        row_names: Sequence[str] | np.ndarray | Callable[[], Any] | None = None,
        column_names: Sequence[str] | np.ndarray | None = None,
        group: Any = None,
        comm: Any = None,
    ) -> None:
        self.team = team = Team.of(comm)
        vectors = {"b": b, "b_upper": b_upper, "weight": weight, "c": c, "q": q, "lower": lower, "upper": upper}
        with team.together():
            self.rows = A if isinstance(A, Rows) else Rows(arrays.as_matrix(A), team)
            for name, values in (vectors | {"group": group}).items():
                arrays.refuse_other_order(name, values, A, "columns" if name in COLUMN_DEFAULTS else "index")
            for name, default in (ROW_DEFAULTS | COLUMN_DEFAULTS).items():
                length, axis = (len(self.rows), "row") if name in ROW_DEFAULTS else (self.n, "column")
                setattr(self, name, arrays.as_vector(name, vectors[name], default, length, axis))
            self.offset = float(arrays.as_vector("offset", offset, 0.0, 1, "objective")[0])
            self.maximize = bool(maximize)
            if row_names is None and (index := arrays.frame_labels(A, "index")) is not None:
                row_names = partial(np.asarray, index)
            if callable(row_names):
                self._unread = {"row_names": row_names}
            else:
                self.row_names = arrays.as_names("row_names", row_names, len(self.rows), "row")
            column_names = arrays.frame_labels(A, "columns") if column_names is None else column_names
            self.group = arrays.as_labels("group", group, len(self.rows))
            self.column_names = arrays.as_names("column_names", column_names, self.n, "column")
        is_given = team.max(np.array([value is not None for value in vectors.values()], np.int64))
        self.given = frozenset(itertools.compress(vectors, is_given))
        input_checks.check_ranks_agree(self, COLUMN_DEFAULTS, has_weight=weight is not None)
        with use_threads(core_share(team)):
            self.m, self.first_row = self.rows.add_up().m, self.rows.first
        with team.together():
            input_checks.check_vectors(self)
        if "weight" not in self.given:
            self.weight = None
        input_checks.check_matrix(self)

    @staticmethod
    def from_blocks(block: Callable[[int], Mapping[str, Any]], count: int, **columns: Any) -> Problem:
        """A problem whose rows are made when they are needed, and never all held in memory. Collective.

        `block(k)` returns the row keywords of `Problem` (A, b, b_upper, weight, row_names, group) for k from 0 to
        `count` − 1, the same every time. The ranks share out the blocks, and rows are numbered in block order. The
        other keywords are those of `Problem`, `comm` among them. Every block is made once here, to check it.
        """
        from pmaxf.model.streaming.streamed import from_function

        return from_function(block, count, columns)

    # The data and its sizes.

    @cached_property
    def row_names(self) -> np.ndarray | None:
        return arrays.as_names("row_names", self._unread.get("row_names", lambda: None)(), self.local_rows, "row")

    @cached_property
    def group(self) -> np.ndarray | None:
        return arrays.as_labels("group", self._unread.get("group", lambda: None)(), self.local_rows)

    @property
    def A(self) -> Any:
        """This rank's rows: an array or a `csr_array`, in the dtype that was given."""
        return self.rows.stored()

    @property
    def n(self) -> int:
        return self.template.rows.n

    @property
    def comm(self) -> Any:
        return self.team.comm

    @property
    def local_rows(self) -> int:
        """How many rows this rank has."""
        return len(self.rows)

    @property
    def local_entries(self) -> int:
        """The stored entries of A on this rank."""
        return self.rows.count_entries()

    @property
    def entries(self) -> int:
        """The stored entries of A on all ranks."""
        return self.rows.entries

    @property
    def totals(self) -> Totals:
        """The sums of A over all ranks."""
        return self.rows.totals

    @property
    def column_norms(self) -> np.ndarray:
        return self.totals.column_norms

    @property
    def is_sparse(self) -> bool:
        return self.template.rows.is_sparse

    @property
    def dtype(self) -> np.dtype:
        return self.template.rows.matrix.dtype

    @property
    def template(self) -> Problem:
        """A problem in memory whose rows are stored, and labelled, as this one's are."""
        return self

    @property
    def row_bytes(self) -> float:
        """About how much memory a copy of one row takes, with its number."""
        return self.entries / max(self.m, 1) * (self.dtype.itemsize + 4 * self.is_sparse) + _BYTES_BESIDE_A

    # Reading the rows in blocks. Code that uses only these methods serves streamed rows too.

    def blocks(self) -> Iterator[Problem]:
        """One pass: this rank's rows in order, as problems in memory that belong to this process alone.

        Each has all the column data, and its `first_row` in the whole problem. Rows in memory are one block, which may
        be empty. The pass is collective, because a block that cannot be read raises on every rank at its end: so loop
        to the end, and reduce over the ranks after the loop, not in it.
        """
        return self.own_blocks()

    def own_blocks(self) -> Iterator[Problem]:
        """The same blocks with no collective, so that an error is this rank's alone."""
        if self.team.size == 1:
            yield self
            return
        vectors = {name: getattr(self, name) for name in ROW_DEFAULTS}
        labels = {name: partial(getattr, self, name) for name in ROW_LABELS}
        yield self._with_rows(self.rows.alone(), self.first_row, **vectors, _unread=labels)

    def map_blocks(self, change: Callable[[Problem], Problem]) -> Problem:
        """The problem whose row vectors are those of `change(block)`, which must leave A as it is."""
        (block,) = map(change, self.blocks())
        return self.replace(**{name: v for name in ROW_DEFAULTS if (v := getattr(block, name)) is not None})

    def by_row(self, compute: Callable[[Problem], np.ndarray], count: int | None = None) -> np.ndarray | RowRule:
        """The vector whose entries in each block are `compute(block)`: an array, or a rule if the rows are streamed.

        For a mask, this rank's `count` of true entries spares a pass later.
        """
        (values,) = map(compute, self.blocks())
        return values

    def part_of(self, values: np.ndarray | RowRule) -> np.ndarray:
        """This block's entries of a vector that covers its rank's rows."""
        if isinstance(values, RowRule):
            return values.on(values.problem.version_of(self))
        return values[self.position : self.position + self.m]

    def version_of(self, block: Problem) -> Problem:
        """The same rows as a block of this problem. It may come from one with other limits or weights."""
        return block

    def copy_rows(
        self, choose: Callable[[Problem], np.ndarray], labels: Sequence[str] = ()
    ) -> tuple[Problem, np.ndarray]:
        """Copy the rows at the rising positions, or under the mask, `choose(block)` into memory, in one pass.

        Returns them as a problem on the same ranks, and the numbers that this rank's rows had. It has only the row
        `labels` that are named, since text takes ten times as long to read as A. Collective.
        """
        pieces, numbers = self._own_copies(choose, labels)
        return self.with_row_data(pieces), np.concatenate(numbers)

    def _own_copies(
        self, choose: Callable[[Problem], np.ndarray], labels: Sequence[str]
    ) -> tuple[list[dict[str, Any]], list[np.ndarray]]:
        """The `row_data` and the numbers of the chosen rows of each block."""
        pieces, numbers = [], []
        unwanted = {name: None for name in ROW_LABELS if name not in labels}
        for block in self.own_blocks():
            chosen = choose(block)
            positions = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
            pieces.append(block.replace(**unwanted).row_data(positions))
            numbers.append(block.first_row + positions)
            del block
        return pieces, numbers

    def sample(self, count: float, seed: int = 0) -> tuple[Problem, np.ndarray]:
        """Copy about `count` rows, each as likely as any other, whatever the number of ranks. Collective.

        They keep their groups, but not their names.
        """
        chance = count / max(self.m, 1)
        return self.copy_rows(lambda block: sampling.evenly(block.first_row, block.m, chance, seed), ["group"])

    def where(self, choose: Callable[[Problem], np.ndarray], without: tuple[str, ...] = ()) -> Problem:
        """The rows under the mask `choose(block)`, with no copy of A, and `without` weights or labels. Collective."""
        (mask,) = map(choose, self.blocks())
        part = self.subset(mask)
        vars(part).update(dict.fromkeys(without), given=part.given - set(without))
        return part

    def in_memory(self, purpose: str = "Holding the rows") -> Problem:
        """The same problem with its rows in memory, or an InputError that says what `purpose` needs. Collective."""
        return self

    # Other problems from this one. They are not checked again.

    def column_data(self) -> dict[str, Any]:
        """The attributes that do not belong to any row."""
        return {name: getattr(self, name) for name in (*COLUMN_KEYWORDS, "given")}

    def row_data(self, positions: np.ndarray, labels: bool = True) -> dict[str, Any]:
        """Copies of A, the row vectors and any labels at these positions, under their keywords."""
        names = (*ROW_DEFAULTS, *ROW_LABELS) if labels else ROW_DEFAULTS
        present = {name: v for name in names if (v := getattr(self, name)) is not None}
        return {"A": self.rows.view(positions).stored(), **arrays.take_rows(present, positions)}

    def with_row_data(self, pieces: Sequence[dict[str, Any]]) -> Problem:
        """The problem with these columns, and as this rank's rows some `row_data` end to end. Collective."""
        data = join_row_data(pieces)
        rows = Rows(data.pop("A"), self.team).add_up()
        return self._with_rows(rows, rows.first, **data)

    def _with_rows(self, rows: Rows, first_row: int, **vectors: Any) -> Problem:
        """A problem in memory with these columns and other rows, on their team. Nothing is checked."""
        problem = object.__new__(Problem)
        vars(problem).update(self.column_data(), rows=rows, team=rows.team, m=rows.m, first_row=first_row, weight=None)
        vars(problem).update(vectors)
        return problem

    def weights(self, default: float) -> np.ndarray:
        """This rank's row weights, with `default` where none were given."""
        return np.broadcast_to(default, len(self.rows)) if self.weight is None else self.weight

    def has_hard_rows(self) -> bool:
        """Whether any rank has a row of infinite weight, or with none given. For rows in memory. Collective."""
        return self.team.any(np.isinf(self.weights(np.inf)).any())

    def replace(self, **vectors: Any) -> Problem:
        """The same rows with other vectors, offset or sense. The new values are trusted, not checked."""
        if unknown := vectors.keys() - _REPLACEABLE:
            raise TypeError(f"A Problem has no {min(unknown)!r} to replace.")
        changed = copy.copy(self)
        for name, value in vectors.items():
            if name in ROW_DEFAULTS or name in COLUMN_DEFAULTS:
                length = len(self.rows) if name in ROW_DEFAULTS else self.n
                value = np.asarray(value, np.float64)
                value = value if value.shape == (length,) else np.broadcast_to(value, length)
                changed.given |= {name}
            setattr(changed, name, value)
        return changed

    def with_weights(self, default: float) -> Problem:
        """The same problem with explicit weights."""
        return self.replace(weight=self.weights(default))

    def as_minimisation(self, default_weight: float) -> Problem:
        """The form that the solver and its checks take: a minimisation with explicit weights."""
        weighted = self.with_weights(default_weight).replace(maximize=False)
        return weighted.replace(c=-self.c, q=-self.q, offset=-self.offset) if self.maximize else weighted

    def without_objective(self, default_weight: float) -> Problem:
        """Only the rows and bounds, with explicit weights."""
        return self.with_weights(default_weight).replace(c=0.0, q=0.0, offset=0.0, maximize=False)

    def subset(self, positions: np.ndarray) -> Problem:
        """This rank's rows at `positions` (or under a mask), without a copy of A. Collective."""
        part = copy.copy(self)
        part.rows = self.rows.view(positions).add_up()

        def taken(name: str) -> np.ndarray | None:
            return None if (values := getattr(self, name)) is None else arrays.take(values, positions, len(part.rows))

        part._unread = {name: partial(taken, name) for name in ROW_LABELS}
        vars(part).update({name: taken(name) for name in (*ROW_DEFAULTS, *ROW_LABELS) if name in vars(self)})
        part.m, part.first_row, part.position = part.rows.m, part.rows.first, 0
        return part

    def row_label(self, position: int) -> str:
        name = "" if self.row_names is None else f" ({str(self.row_names[position])!r})"
        return f"row {self.first_row + position}{name}"

    def column_label(self, column: int) -> str:
        name = "" if self.column_names is None else f" ({str(self.column_names[column])!r})"
        return f"column {column}{name}"

    def __repr__(self) -> str:
        storage = "sparse" if self.is_sparse else "dense"
        return f"<Problem: {self.m:,} × {self.n:,}, {storage} {self.dtype}{', streamed' * self.is_streamed}>"


@dataclass(frozen=True)
class RowRule:
    """A vector with an entry for each row of a streamed `problem`. `on(block)` computes those of one block."""

    problem: Problem
    on: Callable[[Problem], np.ndarray]
    count: int | None = None
    """For a mask, how many of this rank's entries are true, if that is known."""


def join_row_data(pieces: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Some `Problem.row_data` end to end."""
    if len(pieces) == 1:
        return dict(pieces[0])
    names = (name for piece in pieces for name in piece)
    return {
        name: (stack if name == "A" else arrays.join)([p[name] for p in pieces if name in p]) for name in set(names)
    }
