"""Solve a problem on all of its rows: condition it, iterate, finish on the active set, and check the answer.

`driver` sends whole problems here, and the working set's subproblems. Most are answered by the first candidate below.
Each later one is made only if all before it have failed their test.

    1. the finish of the loop's point, if that is cheap, and the point itself; on a general sparse LP, the point first
    2. the same from a nearer origin, if the origin is distant
    3. a proof that the problem is infeasible or unbounded, if the loop has stalled
    4. steps 1 and 2 again, with a factorisation that pivots
    5. the finish, with much more work allowed
    6. step 3, if the loop had converged

Every function is collective.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from pmaxf.ipm.conditioning import Conditioned, has_distant_origin
from pmaxf.ipm.finish.gathered import can_wait, finish
from pmaxf.ipm.loop.mehrotra import LoopEffort, interior_point
from pmaxf.ipm.presolve.light import Presolved
from pmaxf.ipm.solution import Solution
from pmaxf.model.checks import optimality, proofs
from pmaxf.model.problem import Problem
from pmaxf.model.result import Status
from pmaxf.model.run import Run
from pmaxf.model.units import Units

Explain = Callable[[], Solution | None]
"""Proves the problem infeasible or unbounded, if it can."""

_EAGER, PATIENT = 15, 50  # iterations without progress that make a stall, with and without a certificate to look for
_AIM, _RETRY_AIM = 0.3, 0.03  # of the tolerance: the loop aims below it, since the checks measure errors differently
_RETRY_REGULARISATION = 1e-16  # a factorisation that pivots needs next to none
# In units. If nearly all limits are this near, an interior point has three digits fewer than the tolerance suggests.
_SOMEWHAT_NEAR = 1e-3
_FAINT = 1.0  # the error of a faint proof of infeasibility; see `checked`


def solve_checked(
    problem: Problem,
    units: Units,
    run: Run,
    start: np.ndarray | None,
    tolerance: float,
    explain: Explain | None,
    may_retry: bool = True,
) -> Solution:
    """The first candidate that passes its test, or else the best point. Without `explain`, an optimum must exist."""
    wants_vertex = run.settings.vertex and explain is not None  # auxiliary problems need none
    best, least_error = None, np.inf
    faint_proof = stopped = None
    for found in _Attempts(problem, units, run, wants_vertex).candidates(start, tolerance, explain, may_retry):
        with run.phase("check"):
            found, error = checked(problem, units, found, tolerance)
        if error <= tolerance and (found.is_vertex or not wants_vertex or found.certificate is not None):
            return found
        if found.has_farkas and error == _FAINT:
            faint_proof = found
        elif best is None or error < least_error:
            best, least_error = replace(found, certificate=None), error
        stopped = found.status if found.status == Status.ITERATION_LIMIT else run.should_stop(problem.team)
        if stopped:
            break
    if faint_proof is not None:  # no point within the tolerance has turned up after all
        return faint_proof
    assert best is not None
    return replace(best, status=stopped or run.should_stop(problem.team) or Status.INACCURATE)


def solve_unchecked(
    problem: Problem, units: Units, run: Run, start: np.ndarray | None, effort: LoopEffort, is_rough: bool
) -> Solution:
    """Steps 1 and 2, for a caller that makes its own test. It gets no duals unless the point is what it asked for."""
    wants_vertex = run.settings.vertex
    attempts = _Attempts(problem, units, run, wants_vertex)
    interior = attempts.iterate(effort, start)
    if interior.y is not None and not is_rough:
        for found in attempts.improvements(interior, effort):
            if found.status == Status.OPTIMAL and (found.is_vertex or not wants_vertex):
                return found
    return Solution(interior.status, interior.x) if is_rough or wants_vertex else interior


def checked(problem: Problem, units: Units, found: Solution, tolerance: float) -> tuple[Solution, float]:
    """A candidate with what its test has found out, and its error. It becomes `optimal` if its duals prove that.

    A proof of infeasibility has an error of zero. If it is so faint that a point within the tolerance would be the
    better answer, its error is one, so that the search goes on.
    """
    activity = problem.rows.dot(found.x)
    has_duals = found.y is not None and found.z is not None
    tally = optimality.tally(problem, units, found.x, found.y, found.z if has_duals else None, activity)
    found = replace(found, activity=activity, zoom=tally.zoom)
    if found.has_farkas:
        proof = proofs.farkas_proof(problem, units, found.certificate)
        if not proof.holds(tolerance, may_be_faint=True):
            return found, np.inf
        z = proofs.farkas_multipliers(problem, found.certificate)
        return replace(found, z=z), _FAINT if proof.is_faint(tolerance) else 0.0
    if found.certificate is not None:  # a ray, which needs a feasible point to start from
        holds = proofs.ray_proof(problem, units, found.certificate).holds(tolerance)
        return found, tally.primal_error if holds else np.inf
    error = tally.errors(tolerance).worst if has_duals else np.inf
    return replace(found, status=Status.OPTIMAL) if error <= tolerance else found, error


class _Attempts:
    """The ways to an answer. The loop works on the conditioned problem, and the finish on the stated one."""

    def __init__(self, problem: Problem, units: Units, run: Run, wants_vertex: bool) -> None:
        self._problem, self._units, self._run, self._wants_vertex = problem, units, run, wants_vertex
        self._condition(origin=None)

    def candidates(
        self, start: np.ndarray | None, tolerance: float, explain: Explain | None, may_retry: bool
    ) -> Iterator[Solution]:
        """Unchecked answers, in the order that this module begins with."""
        effort = LoopEffort(residual=_AIM * tolerance, gap=_AIM * tolerance, patience=_EAGER if explain else PATIENT)
        interior = self.iterate(effort, start)
        has_converged = interior.status == Status.OPTIMAL
        if has_converged and not self._wants_vertex and can_wait(self._problem, self._units, interior, tolerance):
            if has_distant_origin(self._problem, self._units, interior.x, near=_SOMEWHAT_NEAR):
                yield from self._from_nearer_origin(interior, effort)
            yield interior
            if (finished := self._finish(interior, is_needed=False)) is not None:
                yield finished
        else:
            if interior.status in (Status.OPTIMAL, Status.INACCURATE):  # and not stopped by a limit
                yield from self.improvements(interior, effort)
            yield interior

        if explain is not None and not has_converged and (proof := explain()) is not None:
            yield proof
        if may_retry:
            aim = _RETRY_AIM * tolerance
            effort = LoopEffort(aim, aim, regularisation=_RETRY_REGULARISATION, pivoting=True, patience=PATIENT)
            interior = self.iterate(effort, start=None)
            yield from self.improvements(interior, effort)
            yield interior
        if (finished := self._finish(interior, is_needed=True)) is not None:
            yield finished
        # Far from the origin, the loop can converge on a problem whose contradiction is tiny beside its limits.
        if explain is not None and has_converged and (proof := explain()) is not None:
            yield proof

    def iterate(self, effort: LoopEffort, start: np.ndarray | None) -> Solution:
        """One run of the loop, in the stated problem's terms."""
        conditioned, presolved, run = self._conditioned, self._presolved, self._run
        start = None if start is None else conditioned.convert(start)
        with run.restated(self._problem.team, conditioned.point):
            found = interior_point(presolved.problem, presolved.units, run, effort, start)
        return conditioned.restore(presolved.restore(found))

    def improvements(self, interior: Solution, effort: LoopEffort) -> Iterator[Solution]:
        """The finish of an interior point. Then, if the origin is distant, the answers with that point as origin."""
        if (finished := self._finish(interior, is_needed=False)) is not None:
            yield finished
        if has_distant_origin(self._problem, self._units, interior.x):
            yield from self._from_nearer_origin(interior, effort)

    def _from_nearer_origin(self, interior: Solution, effort: LoopEffort) -> Iterator[Solution]:
        self._condition(origin=interior.x)
        nearer = self.iterate(replace(effort, gain=np.inf), start=None)
        if (finished := self._finish(nearer, is_needed=False)) is not None:
            yield finished
        yield nearer

    def _condition(self, origin: np.ndarray | None) -> None:
        with self._run.phase("presolve"):
            self._conditioned = Conditioned(self._problem, self._units, origin)
            self._presolved = Presolved(self._conditioned.problem, self._conditioned.units)

    def _finish(self, interior: Solution, is_needed: bool) -> Solution | None:
        return finish(self._problem, self._units, self._run, interior, is_needed, self._wants_vertex)
