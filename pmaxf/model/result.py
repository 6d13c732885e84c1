"""What a solve returns."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np

from pmaxf.model.by_row import ByRow, collect, scattered
from pmaxf.model.problem import Problem, RowRule
from pmaxf.model.settings import Settings
from pmaxf.parallel.team import Team


class Status(StrEnum):
    """Why a run ended. Compares equal to its lower-case name."""

    OPTIMAL = "optimal"
    FEASIBLE = "feasible"
    INFEASIBLE = "infeasible"
    UNBOUNDED = "unbounded"
    NO_INTERIOR = "no_interior"
    OVER_BUDGET = "over_budget"
    INACCURATE = "inaccurate"
    ITERATION_LIMIT = "iteration_limit"
    TIME_LIMIT = "time_limit"
    INTERRUPTED = "interrupted"

    @property
    def is_answer(self) -> bool:
        """False when the run stopped short and only kept its best point."""
        return self in (Status.OPTIMAL, Status.FEASIBLE, Status.INFEASIBLE, Status.UNBOUNDED, Status.NO_INTERIOR)

    def __repr__(self) -> str:
        return repr(self.value)


@dataclass(frozen=True)
class Step:
    """One line of the history. What does not apply to its phase is NaN, or -1 for a count."""

    phase: str
    seconds: float
    objective: float = np.nan
    primal_residual: float = np.nan
    dual_residual: float = np.nan
    gap: float = np.nan
    n_violated: int = -1
    rows: int = -1
    lower_bound: float = np.nan


@dataclass(frozen=True, eq=False)
class Result:
    """The outcome of a run, in the user's units.

    `y`, `violated` and a certificate that has one entry per row cover this rank's rows; `gather` joins them.
    Everything else is the same on all ranks.
    """

    task: str
    """The call that made it: solve, elastic, center, maxf, conflict, tolerate or repair."""
    status: Status
    x: np.ndarray = field(repr=False)
    objective: float
    """For elastic the weighted violation, for center the sum of log slacks, for MaxF the violated weight."""
    n_violated: int
    """−1 if a stop signal left no time to count streamed rows. The objective is then NaN."""
    violated: np.ndarray = field(repr=False)
    """Row numbers in the whole input, from 0."""
    y: np.ndarray | None = field(default=None, repr=False)
    z: np.ndarray | None = field(default=None, repr=False)
    """Duals of the rows and of the bounds: c + q∘x = Aᵀy + z."""
    certificate: np.ndarray | None = field(default=None, repr=False)
    """A ray of length n when unbounded; otherwise multipliers of the rows."""
    lower_bound: float | None = None
    """For maxf and repair, no point violates less weight. For tolerate, the least share beyond the budgets."""
    details: dict[str, Any] = field(default_factory=dict, repr=False)
    """Plain values that only some calls have, such as the `share` of tolerate and its groups `over_budget`."""
    seconds: float = 0.0
    ranks: int = field(default=1, repr=False)
    settings: Settings = field(default=Settings(), repr=False)
    history: tuple[Step, ...] = field(default=(), repr=False)
    timings: dict[str, dict[str, float]] = field(default_factory=dict, repr=False)
    """For each phase: calls, the slowest rank's seconds, imbalance, and collectives with their bytes and seconds."""
    team: Team = field(default_factory=Team, repr=False)

    def __post_init__(self) -> None:
        # The solvers compute these in NumPy, whose scalars print as np.float64(1.0) and compare to np.True_.
        vars(self).update(objective=float(self.objective), n_violated=int(self.n_violated))
        if self.lower_bound is not None:
            vars(self).update(lower_bound=float(self.lower_bound))

    @property
    def tolerance(self) -> float:
        return self.settings.tolerance

    @property
    def row_fields(self) -> tuple[str, ...]:
        """The fields present that are split across ranks."""
        names = ("violated", "y") if self.status == Status.UNBOUNDED else ("violated", "y", "certificate")
        return tuple(name for name in names if self.by_row(name) is not None)

    @property
    def local_violated(self) -> int:
        """How many of this rank's rows are violated."""
        rule = self.by_row("violated")
        return (rule.count or 0) if isinstance(rule, RowRule) else len(self.violated)

    def by_row(self, name: str) -> ByRow | None:
        """`y`, `certificate` or `violated` as it is held: for streamed rows a rule, which takes no memory."""
        return getattr(self, name)

    def on(self, block: Problem, name: str) -> np.ndarray:
        """One block's entries of `y` or `certificate`, or of `violated` as a mask."""
        values = self.by_row(name)
        if name == "violated" and isinstance(values, np.ndarray):
            return scattered(values, np.broadcast_to(True, len(values)), block)
        assert values is not None, f"The result has no {name}."
        return block.part_of(values)

    def restated(self, **changes: Any) -> Result:
        """A copy with other values in some fields. Unlike `dataclasses.replace`, it keeps rules as rules."""
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), **changes)
        changed.__post_init__()
        return changed

    def gather(self) -> Result:
        """The same result with every row's entries on every rank. Collective."""
        with self.team.together():  # reading streamed rows may fail on one rank alone
            own = {name: getattr(self, name) for name in self.row_fields}
        whole: dict[str, Any] = {name: self.team.concatenate(values) for name, values in own.items()}
        return dataclasses.replace(self, team=Team(), **whole)


class StreamedResult(Result):
    """A result whose vectors of rows are given as rules. Each becomes an array on first use, by a pass of this rank."""

    _rules: dict[str, RowRule]

    def __init__(self, **fields: Any) -> None:
        super().__init__(**fields)
        given = vars(self)
        given["_rules"] = {name: given.pop(name) for name in list(given) if isinstance(given[name], RowRule)}

    def by_row(self, name: str) -> ByRow | None:
        return vars(self)[name] if name in vars(self) else self._rules[name]

    @cached_property
    def violated(self) -> np.ndarray:
        return collect(self._rules["violated"], as_numbers=True)

    @cached_property
    def y(self) -> np.ndarray:
        return collect(self._rules["y"])

    @cached_property
    def certificate(self) -> np.ndarray:
        return collect(self._rules["certificate"])

    def __reduce__(self) -> tuple[Any, ...]:
        return Result, tuple(getattr(self, each.name) for each in dataclasses.fields(self))
