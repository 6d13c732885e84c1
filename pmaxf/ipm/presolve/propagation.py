"""Bound propagation, which settles some sparse problems without an iteration.

A hard row and the bounds of all its variables but one imply a bound on that one (Brearley, Mitra and Williams 1975).
If the implied bounds contradict a row, the problem is infeasible. If their cheapest corner keeps every row, as the
earliest schedule of some tasks does, that corner is optimal.

Each implication is noted on a *trail*. Going back along the trail moves the multipliers of implied bounds onto the rows
that implied them, which gives the certificate or the duals.
"""

import numpy as np
import scipy.sparse as sp

from pmaxf.ipm.on_root import solve_on_root
from pmaxf.ipm.presolve.reductions.step import farkas_solution
from pmaxf.ipm.solution import Solution
from pmaxf.model.problem import Problem
from pmaxf.model.result import Status
from pmaxf.model.units import Units
from pmaxf.parallel.compiled import kernel

_MOST_ENTRIES = 3_000_000  # the root holds all rows
_MOST_SWEEPS = 12  # bounds that feed each other in a cycle can creep for ever
_LEAST_LINKS = 0.5  # the share of the rows that must be links, for their order to be worth working out
_CONTRADICTION = 1e-6  # of a row's unit and terms: a smaller miss is left to the interior-point method
_ROUNDING = 1e-14  # of the same: a smaller miss is none, and a smaller change does not tighten a bound


def settled_by_bounds(problem: Problem, units: Units) -> Solution | None:
    """An unchecked optimal vertex or certificate, or None. Collective."""
    team = problem.team
    if not team.all(problem.is_sparse) or problem.entries > _MOST_ENTRIES:
        return None
    if not problem.has_hard_rows():
        return None
    found = solve_on_root(problem, _settle, units.on(problem))
    if found is not None and found.has_farkas:
        return farkas_solution(problem, found.x, found.certificate)
    return found


def _settle(problem: Problem, unit: np.ndarray) -> Solution | None:
    """The same in one process, given the units of the rows."""
    A, is_hard = problem.A.astype(np.float64, copy=False), np.isinf(problem.weights(np.inf))
    b, b_upper = np.where(is_hard, problem.b, -np.inf), np.where(is_hard, problem.b_upper, np.inf)
    compressed = A.indptr.astype(np.int64), A.indices.astype(np.int64), A.data
    bounds = np.array([problem.lower, problem.upper])
    trail = np.empty((2 * (A.nnz + problem.n), 3), np.int64)
    length, row, multiplier = _propagate(*compressed, b, b_upper, unit, _sweep_order(A, b, b_upper), bounds, trail)

    y = np.zeros(problem.m)
    if multiplier:
        y[row] = multiplier
        _trace(*compressed, trail[:length], y, -(A.T @ y))
        return Solution(Status.INFEASIBLE, np.clip(0.0, problem.lower, problem.upper), certificate=y)
    if not is_hard.all() or problem.q.any() or (x := _feasible_corner(problem, A, unit, *bounds)) is None:
        return None
    z = np.array(problem.c)  # at the cheapest corner, the implied bounds carry all the cost
    _trace(*compressed, trail[:length], y, z)
    return Solution(Status.OPTIMAL, np.clip(x, problem.lower, problem.upper), y, z, is_vertex=True)


def _feasible_corner(
    problem: Problem, A: sp.csr_array, unit: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> np.ndarray | None:
    """The cheapest corner of a box, if it keeps every row. Variables without a cost try each side, all together."""
    for preferred, other in ((lower, upper), (upper, lower)):
        without_cost = np.where(np.isfinite(preferred), preferred, other)
        x = np.where(problem.c > 0, lower, np.where(problem.c < 0, upper, without_cost))
        if not np.isfinite(x).all():
            return None
        activity = A @ x
        missing = np.maximum(problem.b - activity, activity - problem.b_upper)
        if np.all(missing <= _ROUNDING * (unit + np.abs(activity))):
            return x
    return None


def _sweep_order(A: sp.csr_array, b: np.ndarray, b_upper: np.ndarray) -> np.ndarray:
    """The rows in the order of one sweep, such that a chain of links is followed to its end.

    A *link* is an inequality on two variables, such as a precedence. It implies a bound on each from a bound on the
    other, so it comes twice, each time after the links that tighten the bound which it reads.
    """
    is_link = (np.diff(A.indptr) == 2) & (np.isfinite(b) != np.isfinite(b_upper))
    link = np.flatnonzero(is_link)
    if len(link) <= max(_MOST_SWEEPS, _LEAST_LINKS * len(b)):
        return np.arange(len(b))
    from scipy.sparse.csgraph import connected_components

    # Node 2j is the lower bound of column j, and 2j + 1 its upper bound.
    places = A.indptr[link] + np.arange(2)[:, None]
    writes_upper = (A.data[places] > 0) != np.isfinite(b[link])
    nodes = 2 * A.indices[places].astype(np.int64) + writes_upper
    written = nodes.ravel()
    read = nodes[::-1].ravel() ^ 1  # of the other column, the bound that the link does not write
    graph = sp.csr_array((np.ones(len(read)), (written, read)), shape=(2 * A.shape[1],) * 2)
    turn = connected_components(graph, connection="strong")[1]  # SciPy numbers a component after those that it reaches
    return np.append(np.flatnonzero(~is_link), np.tile(link, 2)[np.argsort(turn[written], kind="stable")])


@kernel
def _propagate(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    b: np.ndarray,
    b_upper: np.ndarray,
    unit: np.ndarray,
    order: np.ndarray,
    bounds: np.ndarray,
    trail: np.ndarray,
) -> tuple[int, int, int]:
    """Tighten `bounds`. Returns the trail's length, and a row that cannot hold with its multiplier, or else zeros.

    For each bound that was implied, the trail has the row, the position of the entry, and the side (0 for lower).
    """
    length = 0
    for _ in range(_MOST_SWEEPS):
        length_before = length
        for i in order:
            for sign in (1, -1):  # each limit is taken as sign·a·x ≥ limit
                limit = b[i] if sign > 0 else -b_upper[i]
                if limit == -np.inf:
                    continue

                # The most that sign·a·x can be, apart from the terms that have no bound.
                most, size, unbounded_terms = 0.0, unit[i] + abs(limit), 0
                for k in range(starts[i], starts[i + 1]):
                    entry = sign * values[k]
                    term = entry * bounds[int(entry > 0), columns[k]] if entry else 0.0
                    if term < np.inf:
                        most += term
                        size += abs(term)
                    else:
                        unbounded_terms += 1
                        if unbounded_terms > 1:
                            break
                if unbounded_terms > 1:
                    continue
                if unbounded_terms == 0 and limit - most > _CONTRADICTION * size:
                    return length, i, sign

                # Each term must make up what the others cannot. If one has no bound, only that one is forced.
                for k in range(starts[i], starts[i + 1]):
                    entry, j = sign * values[k], columns[k]
                    side = int(entry < 0)
                    term = entry * bounds[1 - side, j]
                    if entry == 0 or (unbounded_terms and term < np.inf) or length == len(trail):
                        continue
                    needed = min(limit - most + (0.0 if unbounded_terms else term), term)
                    if needed - entry * bounds[side, j] > _ROUNDING * size:
                        bounds[side, j] = needed / entry
                        trail[length, 0], trail[length, 1], trail[length, 2] = i, k, side
                        length += 1
        if length == length_before:
            break
    return length, 0, 0


@kernel
def _trace(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, trail: np.ndarray, y: np.ndarray, z: np.ndarray
) -> None:
    """Move the multipliers z of implied bounds onto rows, latest first, keeping Aᵀy + z as it is."""
    for step in range(len(trail) - 1, -1, -1):
        i, k, side = trail[step, 0], trail[step, 1], trail[step, 2]
        j = columns[k]
        is_on_this_bound = z[j] > 0 if side == 0 else z[j] < 0
        if is_on_this_bound:
            moved = z[j] / values[k]
            y[i] += moved
            for other in range(starts[i], starts[i + 1]):
                z[columns[other]] -= moved * values[other]
            z[j] = 0.0
