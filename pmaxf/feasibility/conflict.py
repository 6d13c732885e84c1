"""`conflict` and `conflicts`: a few rows that cannot hold together, though any smaller part of them can.

The elastic LP of all rows shows whether there is a conflict, and roughly where. The rows near its optimum are then
copied to one rank, where `ConflictFinder` looks among them. If they can all hold, the rows that its point violates are
added, as in a cutting-plane method.
"""

import dataclasses
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from pmaxf.feasibility.conflicts.irreducible import ConflictFinder
from pmaxf.feasibility.decided_rows import hopeless_rows
from pmaxf.feasibility.gathering import gathered
from pmaxf.feasibility.work import in_step
from pmaxf.ipm import certificates
from pmaxf.ipm.conditioning import moved_to
from pmaxf.ipm.driver import minimiser
from pmaxf.model.by_row import scattered
from pmaxf.model.checks import limits, optimality, proofs
from pmaxf.model.checks.violation import shortfall
from pmaxf.model.problem import Problem
from pmaxf.model.result import Result, Status
from pmaxf.model.run import Callback, Run, running
from pmaxf.model.units import Units, natural_units
from pmaxf.rows import sampling

_QUIET_SECONDS = 2.0
_ORIGIN_GRID = 0.25  # of the worst shortfall
# Rows copied at a time. A conflict has at most one row more than there are columns.
_BATCH, _BATCH_PER_COLUMN = 1000, 3


class _Found(NamedTuple):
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
        strict = problem.without_objective(np.inf).replace(weight=np.inf)
        units, (block,) = natural_units(strict), strict.blocks()
        # Lists of (row numbers, multipliers), the same on all ranks, as a checkpoint stores them.
        found = list(run.state.get("conflicts", []))
        y = np.zeros(strict.local_rows)
        for numbers, multipliers in found:
            scattered(np.array(numbers), np.array(multipliers), block, into=y)
        latest = None
        while latest is None or (all_disjoint and latest.status == Status.INFEASIBLE):
            rest = np.flatnonzero(y == 0)
            part = strict.subset(rest) if found else strict
            latest = _next_conflict(part, dataclasses.replace(units, row=units.row[rest]), run, latest)
            if latest.y is not None:
                y[rest], rows = latest.y, rest[latest.y != 0]
                found.append([problem.team.concatenate(v).tolist() for v in (problem.first_row + rows, y[rows])])
                if all_disjoint and latest.status == Status.INFEASIBLE:
                    run.state["conflicts"] = list(found)
                run.record("conflict", latest.x, rows=len(found[-1][0]))
        status = Status.INFEASIBLE if found and latest.status == Status.FEASIBLE else latest.status
        fields: dict[str, Any] = {"x": latest.x, "objective": 0.0 if status == Status.FEASIBLE else np.nan}
        if found:
            fields |= {"objective": np.inf, "certificate": y, "z": proofs.farkas_multipliers(strict, y)}
        if all_disjoint:
            # After a stop, the last entry is the unfinished one, which may be empty.
            unfinished: list[list[int]] = [[]] * (not status.is_answer and latest.y is None)
            fields["details"] = {"conflicts": [numbers for numbers, _ in found] + unfinished}
        return run.finish(problem, "conflict", status, y != 0, **fields)


def conflicts(problem: Problem, *, callback: Callback | None = None, **settings: Any) -> list[Result]:
    """Conflicts that share no row, until the other rows can hold: none for a feasible problem. Collective.

    Each is a result as `conflict` gives. If the run stops short, the last has the reason as its status.
    """
    union = conflict(problem, all_disjoint=True, callback=callback, **settings)
    strict, each, results = problem.in_memory().replace(weight=np.inf), union.details["conflicts"], []
    for position, numbers in enumerate(each, 1):
        own = np.intersect1d(union.violated, np.array(numbers, np.int64))
        status = union.status if position == len(each) else Status.INFEASIBLE
        y = z = None
        if union.certificate is not None and numbers:
            y, rows = np.zeros(problem.local_rows), own - problem.first_row
            y[rows] = union.certificate[rows]
            z = proofs.farkas_multipliers(strict.subset(rows), y[rows])
        listing = {"violated": own, "n_violated": len(numbers), "certificate": y, "z": z}
        results.append(union.restated(status=status, details={}, **listing))
    return results


def _next_conflict(problem: Problem, units: Units, run: Run, last: _Found | None) -> _Found:
    """The first conflict needs the elastic LP. Later ones start from the last one's point."""
    if last is None:
        nearest = certificates.least_infeasible(problem, units, run.settings.tolerance, minimiser(run))
        if nearest.status == Status.FEASIBLE:
            return _Found(Status.FEASIBLE, nearest.x, None)
    x, y = (nearest.x, nearest.certificate) if last is None else (last.x, None)
    with run.phase("reduce"):
        worst = problem.team.max(float(np.max(shortfall(problem, problem.rows.dot(x)) / units.row, initial=0.0)))
        if not 0 < worst < limits.TINY_SLACK:
            return _reduce(problem, units, run, x, y)
        # The conflict is tiny beside the limits, as in Unix time. Seen from x it is not, and has the same multipliers.
        # An origin with few digits moves round limits exactly, so rows that just touch do not come to conflict.
        grid = np.exp2(np.floor(np.log2(_ORIGIN_GRID * worst * units.column)))
        origin = grid * np.round(x / grid)
        moved = moved_to(problem, units, origin)
        start = np.clip(x - origin, moved.lower, moved.upper)
        found = _reduce(moved, natural_units(moved), run, start, y)
        x, tolerance = np.clip(origin + found.x, problem.lower, problem.upper), run.settings.tolerance
        if found.y is None or proofs.farkas_proof(problem, units, found.y).holds(tolerance, may_be_faint=True):
            return _Found(found.status, x, found.y)
        return _Found(Status.INACCURATE, x, y)


def _reduce(problem: Problem, units: Units, run: Run, x: np.ndarray, y: Any) -> _Found:
    """From a point, and a certificate if there is one, to the certificate of an irreducible subset."""
    team, tolerance, batch = problem.team, run.settings.tolerance, _BATCH + _BATCH_PER_COLUMN * problem.n
    if (single := _single_row(problem, run, x)) is not None:
        return _Found(Status.INFEASIBLE, x, single)
    activity = problem.rows.dot(x)
    # The certificate of a tall system names every violated row. A few of them, and those that bind, are enough.
    nearness = (True if y is None else y != 0) / (np.abs(shortfall(problem, activity) / units.row) + 1e-25)
    chosen = np.zeros(len(activity), bool)
    chosen[sampling.largest(team, nearness, batch)] = True
    for attempt in count():
        if y is None and optimality.tally(problem, units, x, activity=activity).primal_error <= tolerance:
            return _Found(Status.FEASIBLE, x, None)
        missing = np.where(chosen, 0.0, np.maximum(shortfall(problem, activity) / units.row, 0.0))
        worst = sampling.largest(team, missing, batch)
        if run.should_stop() or (attempt and not team.any(len(worst))):
            break
        chosen[worst] = True
        part = problem.subset(chosen)
        x, multipliers, is_irreducible = _find_on_root(part, team.concatenate(units.row[chosen]), units, run, x)
        if multipliers is not None:
            y = np.zeros(len(chosen))
            y[chosen] = multipliers[part.first_row :][: part.local_rows]
            if is_irreducible and proofs.farkas_proof(problem, units, y).holds(tolerance):
                return _Found(Status.INFEASIBLE, x, y)
            break
        activity = problem.rows.dot(x)
    return _Found(run.should_stop() or Status.INACCURATE, x, y)


def _find_on_root(
    part: Problem, row_units: np.ndarray, units: Units, run: Run, x: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None, bool]:
    """What `ConflictFinder` finds among all rows of `part`, on every rank."""
    team, recorded_at = part.team, run.seconds
    finder = ConflictFinder(gathered(part.replace(weight=1.0)), dataclasses.replace(units, row=row_units), run, x)
    for _ in in_step(team, finder.find() if team.is_root else iter(())):
        if team.any(run.seconds > recorded_at + _QUIET_SECONDS):
            run.record("reduce", rows=team.broadcast(finder.size))
            recorded_at = run.seconds
        if run.should_stop():
            break
    return team.broadcast((finder.x, finder.y, finder.is_irreducible))


def _single_row(problem: Problem, run: Run, x: np.ndarray) -> np.ndarray | None:
    """The certificate of the first row that no x within the bounds satisfies."""
    rows = problem.first_row + np.flatnonzero(hopeless_rows(problem, run.settings.tolerance))
    first = problem.team.min(int(rows.min(initial=problem.m)))
    if first == problem.m:
        return None
    is_first = problem.first_row + np.arange(problem.local_rows) == first
    return np.where(is_first, np.sign(problem.b - problem.rows.dot(x)), 0.0)
