"""`conflict` and `conflicts`: a few rows that cannot hold together, though any smaller part of them can.

The elastic LP of all rows shows whether there is a conflict, and roughly where. The rows near its optimum are then
copied to one rank, where `ConflictFinder` looks among them. If they can all hold, the rows that its point violates are
added, as in a cutting-plane method.
"""

from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from pmaxf.feasibility.conflicts.irreducible import ConflictFinder
from pmaxf.feasibility.decided_rows import hopeless_rows
from pmaxf.feasibility.gathering import gathered
from pmaxf.feasibility.work import RECORD_SECONDS, in_step
from pmaxf.ipm import certificates
from pmaxf.ipm.conditioning import has_distant_origin, moved_to
from pmaxf.ipm.driver import minimiser
from pmaxf.model.by_row import scattered
from pmaxf.model.checks import limits, optimality, proofs
from pmaxf.model.checks.violation import shortfall
from pmaxf.model.problem import Problem
from pmaxf.model.result import Result, Status
from pmaxf.model.run import Callback, Run, running
from pmaxf.model.units import Units, natural_units
from pmaxf.rows import sampling

# Rows copied at a time: this many, plus this many for each column. A conflict has at most n + 1.
_BATCH = 1000
_BATCH_PER_COLUMN = 3
_ORIGIN_GRID = 0.25  # of the worst shortfall: about the spacing of the grid to which a moved origin is rounded
_TOUCHING = 1e-25  # in units; it keeps the nearness of a tight row finite in single precision


class _Found(NamedTuple):
    """How the search for one conflict ended."""

    status: Status
    x: np.ndarray
    y: np.ndarray | None
    """The certificate, which is irreducible if the status is `infeasible`."""


def conflict(
    problem: Problem,
    *,
    all_disjoint: bool = False,
    start: Any = None,
    callback: Callback | None = None,
    resume: dict[str, Any] | None = None,
    **settings: Any,
) -> Result:
    """An irreducible infeasible subset of the rows, within the bounds. Weights are ignored. Collective.

    With status `infeasible`, `violated` lists the subset, and `certificate` and `z` are multipliers of its rows and
    of the bounds that sum to a contradiction. With status `feasible`, x satisfies every row. A run that stops short
    lists the smallest infeasible subset that it has found.

    `all_disjoint` gives the union of what `conflicts` finds, with each one's rows in `details["conflicts"]`. It can
    `resume` after the conflicts already found. `start` has no effect, and is there for checkpoints.
    """
    with running(problem, "conflict", callback, resume, settings) as run:
        problem = problem.in_memory("Finding a conflict")
        all_hard = problem.without_objective(np.inf).replace(weight=np.inf)
        latest, y, conflict_rows = _disjoint_conflicts(all_hard, run, all_disjoint)
        status = Status.INFEASIBLE if conflict_rows and latest.status == Status.FEASIBLE else latest.status
        fields: dict[str, Any] = {"x": latest.x, "objective": 0.0 if status == Status.FEASIBLE else np.nan}
        if conflict_rows:
            fields |= {"objective": np.inf, "certificate": y, "z": proofs.farkas_multipliers(all_hard, y)}
        if all_disjoint:
            if not status.is_answer and latest.y is None:
                conflict_rows.append(
                    []
                )  # after a stop the last entry is the unfinished one, even if it has no rows yet
            fields["details"] = {"conflicts": conflict_rows}
        return run.finish(problem, "conflict", status, y != 0, **fields)


def conflicts(problem: Problem, *, callback: Callback | None = None, **settings: Any) -> list[Result]:
    """Conflicts that share no row, until the other rows can hold: none for a feasible problem. Collective.

    Each is a result as `conflict` gives. If the run stops short, the last has the reason as its status.
    """
    union = conflict(problem, all_disjoint=True, callback=callback, **settings)
    all_hard = problem.in_memory().replace(weight=np.inf)
    conflict_rows = union.details["conflicts"]
    results = []
    for position, numbers in enumerate(conflict_rows, 1):
        status = union.status if position == len(conflict_rows) else Status.INFEASIBLE
        own_numbers = np.intersect1d(union.violated, np.array(numbers, np.int64))
        y = z = None
        if union.certificate is not None and numbers:
            rows = own_numbers - problem.first_row
            y = np.zeros(problem.local_rows)
            y[rows] = union.certificate[rows]
            z = proofs.farkas_multipliers(all_hard.subset(rows), y[rows])
        listing = {"violated": own_numbers, "n_violated": len(numbers), "certificate": y, "z": z}
        results.append(union.restated(status=status, details={}, **listing))
    return results


def _disjoint_conflicts(problem: Problem, run: Run, wants_all: bool) -> tuple[_Found, np.ndarray, list[list[int]]]:
    """How the last search ended, the sum of all certificates, and the row numbers of each conflict."""
    team, units = problem.team, natural_units(problem)
    # The row numbers and multipliers of each conflict, the same on all ranks, as a checkpoint stores them.
    found = list(run.state.get("conflicts", []))
    y = np.zeros(problem.local_rows)
    (block,) = problem.blocks()
    for numbers, multipliers in found:
        scattered(np.array(numbers), np.array(multipliers), block, into=y)
    latest = None
    while latest is None or (wants_all and latest.status == Status.INFEASIBLE):
        rest = np.flatnonzero(y == 0)
        latest = _next_conflict(problem.subset(rest) if found else problem, units.subset(rest), run, latest)
        if latest.y is not None:
            y[rest] = latest.y
            rows = rest[latest.y != 0]
            numbers = team.concatenate(problem.first_row + rows).tolist()
            found.append([numbers, team.concatenate(y[rows]).tolist()])
            if wants_all and latest.status == Status.INFEASIBLE:
                run.state["conflicts"] = list(found)
            run.record("conflict", latest.x, rows=len(numbers))
    return latest, y, [numbers for numbers, _ in found]


def _next_conflict(problem: Problem, units: Units, run: Run, last: _Found | None) -> _Found:
    """The first conflict needs the elastic LP. Later ones start from the last one's point."""
    if last is None:
        nearest = certificates.least_infeasible(problem, units, run.settings.tolerance, minimiser(run))
        if nearest.status == Status.FEASIBLE:
            return _Found(Status.FEASIBLE, nearest.x, None)
        x, y = nearest.x, nearest.certificate
    else:
        x, y = last.x, None
    with run.phase("reduce"):
        worst = problem.team.max(float(np.max(_shortfalls(problem, units, x), initial=0.0)))
        if 0 < worst < limits.TINY_SLACK and has_distant_origin(problem, units, x):
            return _reduce_from_nearby_origin(problem, units, run, x, y, worst)
        return _reduce(problem, units, run, x, y)


def _reduce_from_nearby_origin(
    problem: Problem, units: Units, run: Run, x: np.ndarray, y: Any, worst_shortfall: float
) -> _Found:
    """For a conflict that is tiny beside the limits, as in Unix time. It is not so when seen from x."""
    # An origin with few digits moves round limits exactly, so rows that just touch do not come to conflict.
    grid = np.exp2(np.floor(np.log2(_ORIGIN_GRID * worst_shortfall * units.column)))
    origin = grid * np.round(x / grid)
    moved = moved_to(problem, units, origin)
    found = _reduce(moved, natural_units(moved), run, np.clip(x - origin, moved.lower, moved.upper), y)
    x = np.clip(origin + found.x, problem.lower, problem.upper)
    if found.y is None or proofs.farkas_proof(problem, units, found.y).holds(run.settings.tolerance, may_be_faint=True):
        return _Found(found.status, x, found.y)
    return _Found(Status.INACCURATE, x, y)


def _reduce(problem: Problem, units: Units, run: Run, x: np.ndarray, y: Any) -> _Found:
    """From a point, and a certificate if there is one, to the certificate of an irreducible subset."""
    single = _hopeless_row_certificate(problem, run, x)
    if single is not None:
        return _Found(Status.INFEASIBLE, x, single)
    team, tolerance = problem.team, run.settings.tolerance
    batch = _BATCH + _BATCH_PER_COLUMN * problem.n
    # The certificate of a tall system names every violated row. A few of them, and those that bind, are enough.
    is_named = True if y is None else y != 0
    chosen = np.zeros(problem.local_rows, bool)
    chosen[sampling.largest(team, is_named / (np.abs(_shortfalls(problem, units, x)) + _TOUCHING), batch)] = True
    for attempt in count():
        if y is None and optimality.tally(problem, units, x).primal_error <= tolerance:
            return _Found(Status.FEASIBLE, x, None)
        unseen_shortfalls = np.where(chosen, 0.0, np.maximum(_shortfalls(problem, units, x), 0.0))
        added = sampling.largest(team, unseen_shortfalls, batch)
        if run.should_stop() or (attempt > 0 and not team.any(len(added))):
            break
        chosen[added] = True
        part = problem.subset(chosen)
        x, multipliers, is_irreducible = _find_on_root(part, units.subset(chosen), run, x)
        if multipliers is not None:
            y = np.zeros(problem.local_rows)
            y[chosen] = multipliers[part.first_row : part.first_row + part.local_rows]
            if is_irreducible and proofs.farkas_proof(problem, units, y).holds(tolerance):
                return _Found(Status.INFEASIBLE, x, y)
            break
    return _Found(run.should_stop() or Status.INACCURATE, x, y)


def _find_on_root(part: Problem, units: Units, run: Run, x: np.ndarray) -> tuple[np.ndarray, np.ndarray | None, bool]:
    """The `x`, `y` and `is_irreducible` of a `ConflictFinder` among all rows of `part`, on every rank."""
    team, recorded_at = part.team, run.seconds
    all_units = replace(units, row=team.concatenate(units.row))
    finder = ConflictFinder(gathered(part.replace(weight=1.0)), all_units, run, x)
    for _ in in_step(team, finder.find() if team.is_root else iter(())):
        if team.any(run.seconds > recorded_at + RECORD_SECONDS):
            run.record("reduce", rows=team.broadcast(finder.size))
            recorded_at = run.seconds
        if run.should_stop():
            break
    return team.broadcast((finder.x, finder.y, finder.is_irreducible))


def _hopeless_row_certificate(problem: Problem, run: Run, x: np.ndarray) -> np.ndarray | None:
    """The certificate of the first row that no x within the bounds satisfies, which `Halfspaces` would leave out."""
    numbers = problem.first_row + np.flatnonzero(hopeless_rows(problem, run.settings.tolerance))
    first = problem.team.min(int(numbers.min(initial=problem.m)))
    if first == problem.m:
        return None
    is_first = problem.first_row + np.arange(problem.local_rows) == first
    return np.where(is_first, np.sign(problem.b - problem.rows.dot(x)), 0.0)


def _shortfalls(problem: Problem, units: Units, x: np.ndarray) -> np.ndarray:
    """In units; negative inside a row."""
    return shortfall(problem, problem.rows.dot(x)) / units.row
