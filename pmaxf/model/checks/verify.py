"""`verify`: recompute what a result claims from the problem's own data, without the solver.

Two things are not tested: MaxF's lower bound, which only a search can give, and whether a contradiction is faint.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pmaxf.errors import InputError
from pmaxf.model.checks import centrality, decisions, optimality, proofs
from pmaxf.model.checks.violation import shortfall, violated_rows
from pmaxf.model.problem import Problem
from pmaxf.model.result import Result, Status
from pmaxf.model.units import Units, natural_units
from pmaxf.parallel.threads import core_share, use_threads

_LOOSEST_TOLERANCE = 1e-2  # a result that states a looser one is still held to this
# Natural units come from a sample that depends on how the rows are split, so they can differ a little from the run's.
_UNIT_ALLOWANCE = 2.0
# The gap and the rows that are not listed as violated get this much more again. A point that was not finished on its
# active set needs that, as any result of release 0.1.0 does, and a result does not say whether it was.
_INTERIOR_ALLOWANCE = 20.0
_DOUBTS = 4  # two computations of the objective may differ by so many times its typical rounding error


@dataclass(frozen=True)
class Check:
    """A recomputed figure, which must not exceed its limit."""

    name: str
    value: float
    limit: float

    @property
    def ok(self) -> bool:
        return bool(self.value <= self.limit)


@dataclass(frozen=True)
class Verdict:
    checks: tuple[Check, ...]

    @property
    def ok(self) -> bool:
        return all(check.ok for check in self.checks)

    def __bool__(self) -> bool:
        return self.ok


def verify(problem: Problem, result: Result) -> Verdict:
    """Check feasibility, objective, counts, and the duals or certificate that the status promises. Collective.

    `result` covers the same rows as this rank's share of `problem`.
    """
    with problem.team.together():
        _check_shapes(problem, result)
    with use_threads(core_share(problem.team)), np.errstate(all="ignore"):
        allowed = _UNIT_ALLOWANCE * min(result.tolerance, _LOOSEST_TOLERANCE)
        problem, result, figures = decisions.restate(problem, result, allowed)
        checks = [*_audit(problem, result), *(Check(*figure) for figure in figures)]
    return problem.team.broadcast(Verdict(tuple(Check(c.name, float(c.value), float(c.limit)) for c in checks)))


def _audit(problem: Problem, result: Result) -> Iterator[Check]:
    """The checks of a result, on the problem as its call understands it."""
    if result.task == "solve":
        stated = problem.as_minimisation(np.inf)
    elif result.task == "center":
        stated = centrality.region(problem)
    elif result.task == "conflict":
        stated = problem.without_objective(np.inf).replace(weight=np.inf)
    else:
        stated = problem.without_objective(1.0)
    sense = -1.0 if result.task == "solve" and problem.maximize else 1.0
    return _Audit(stated, natural_units(stated), result, sense).checks()


def _check_shapes(problem: Problem, result: Result) -> None:
    rows = problem.local_rows
    lengths = {"x": problem.n, "z": problem.n, "y": rows}
    lengths["certificate"] = problem.n if result.status == Status.UNBOUNDED else rows
    for name, length in lengths.items():
        if isinstance(values := result.by_row(name), np.ndarray) and values.shape != (length,):
            raise InputError(
                f"The result's {name} has {values.size:,} entries where the problem needs {length:,}; "
                "give the problem that it was solved from."
            )


class _Audit:
    """Reads the rows once for the point, and once more for a certificate."""

    def __init__(self, problem: Problem, units: Units, result: Result, sense: float) -> None:
        self.problem, self.units, self.result, self.sense = problem, units, result, sense
        self.tolerance = min(result.tolerance, _LOOSEST_TOLERANCE)
        self.allowed = _UNIT_ALLOWANCE * self.tolerance
        self.is_lp = result.task in ("solve", "elastic")
        self.has_duals = self.is_lp and result.by_row("y") is not None and result.z is not None
        self._read_rows()

    def _read_rows(self) -> None:
        """Tally the point, and compare the result's list of violated rows with the truth.

        MaxF's list must be exact. An LP's may leave out rows that miss only within the tolerance. That of a conflict
        must hold every row of its certificate.
        """
        problem, result, x, team = self.problem, self.result, self.result.x, self.problem.team
        y, z = (result.by_row("y"), result.z) if self.has_duals else (None, None)
        self.tally = optimality.Tally(problem, self.units, x, None if z is None else self.sense * z)
        found = wrong = 0
        weight = worst_unlisted = 0.0
        for block in problem.blocks():
            activity = block.rows.dot(x)
            relative = self.tally.add(block, activity, None if y is None else self.sense * block.part_of(y))
            listed = result.on(block, "violated")
            found += int(listed.sum())
            if result.task == "maxf":
                violated = violated_rows(block, x, self.tolerance, activity)
                wrong += int(np.sum(listed != violated))
                weight += float(block.weights(1.0)[violated].sum())
            elif result.task != "conflict":
                is_missed = shortfall(block, activity) > 0
                wrong += int(np.sum(listed & ~is_missed))
                worst_unlisted = max(worst_unlisted, relative.max(where=is_missed & ~listed, initial=0.0))
            elif result.status == Status.INFEASIBLE and result.by_row("certificate") is not None:
                wrong += int(np.sum(~listed & (result.on(block, "certificate") != 0)))
        self.tally.close(self.has_duals)
        self.wrongly_listed = team.sum(wrong + abs(result.local_violated - found))
        self.violated_weight = team.sum(weight)
        self.worst_unlisted = team.max(float(worst_unlisted)) / (self.tally.zoom if self.has_duals else 1.0)

    def checks(self) -> Iterator[Check]:
        problem, result, x = self.problem, self.result, self.result.x
        yield Check("variables outside their bounds", int(np.sum(~((problem.lower <= x) & (x <= problem.upper)))), 0)
        yield Check("miscount of violated rows", abs(problem.team.sum(result.local_violated) - result.n_violated), 0)
        if result.status.is_answer and result.status != Status.INFEASIBLE:
            yield Check("violation of hard rows", self.tally.primal_error, self.allowed)
        yield Check("rows wrongly listed or left out", self.wrongly_listed, 0)
        if result.task == "maxf":
            yield from self._maxf()
        elif result.task != "conflict" and result.status.is_answer:
            yield Check("violation of rows not listed", self.worst_unlisted, _INTERIOR_ALLOWANCE * self.allowed)
        if result.status in (Status.INFEASIBLE, Status.UNBOUNDED, Status.NO_INTERIOR):
            yield from self._certificate()
        elif result.task == "center":
            if result.status == Status.OPTIMAL:
                yield from self._centre()
        elif self.is_lp:
            yield from self._optimum()

    def _objective(self, recomputed: float, floor: float, doubt: float = 0.0) -> Check:
        claimed = self.sense * self.result.objective
        error = 0.0 if claimed == recomputed else (abs(claimed - recomputed) - doubt) / (floor + abs(recomputed))
        return Check("error in the objective", np.maximum(error, 0.0), self.allowed)

    def _maxf(self) -> Iterator[Check]:
        result, weight = self.result, np.float64(self.violated_weight)
        if result.status == Status.INFEASIBLE:
            return
        yield self._objective(weight, 0.0)
        yield from (Check(*figure) for figure in decisions.bound_figures(result, weight, "objective"))

    def _optimum(self) -> Iterator[Check]:
        yield self._objective(self.tally.objective, self.units.least_cost, _DOUBTS * self.tally.doubt)
        if self.result.status != Status.OPTIMAL:
            return
        if not self.has_duals:
            yield Check("duals missing", 1, 0)
            return
        errors = self.tally.errors(self.allowed)
        yield Check("dual residual", errors.dual, self.allowed)
        yield Check("duality gap", errors.gap, _INTERIOR_ALLOWANCE * self.allowed)
        yield Check("rounding in the objective", errors.rounding, self.allowed)

    def _centre(self) -> Iterator[Check]:
        problem, result = self.problem, self.result
        value, error = centrality.centre_errors(problem, self.units, result.x, None, result.by_row("y"), result.z)
        yield self._objective(value, 1.0)
        yield Check("gradient of the barrier", error, self.allowed)

    def _certificate(self) -> Iterator[Check]:
        problem, result = self.problem, self.result
        if (certificate := result.by_row("certificate")) is None:
            yield Check("certificate missing", 1, 0)
            return
        if result.status == Status.INFEASIBLE:
            proof = proofs.farkas_proof(problem, self.units, certificate)
        elif result.status == Status.NO_INTERIOR:
            proof = centrality.flatness_proof(problem, self.units, result.x, certificate, result.z)
        else:
            stated = centrality.widening(problem, self.units) if result.task == "center" else problem
            proof = proofs.ray_proof(stated, self.units, np.asarray(certificate))
        yield Check("shortfall in the certificate's margin", proofs.LEAST_MARGIN / _UNIT_ALLOWANCE - proof.margin, 0)
        yield Check("residual of the certificate", proof.residual, proofs.MOST_RESIDUAL * self.allowed)
