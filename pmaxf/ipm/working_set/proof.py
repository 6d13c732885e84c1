"""Test a subproblem's solution as an answer for all rows, from what the pass at that point has already added up.

The test is that of `model.checks.optimality`. The drawn rows have the subproblem's duals, and every other row keeps the
dual that it had at the anchor. That dual is still right unless the row has changed sides, and the pass has summed what
such rows add to the duality gap. So the proof needs no pass of its own.
"""

from dataclasses import replace

import numpy as np

from pmaxf.ipm.solution import Solution
from pmaxf.ipm.working_set.passes.anchor import Anchor
from pmaxf.ipm.working_set.passes.draw import Draw
from pmaxf.ipm.working_set.passes.survey import Survey
from pmaxf.ipm.working_set.passes.surveyor import Surveyor
from pmaxf.model.by_row import ByRow, scattered
from pmaxf.model.checks import optimality, primal
from pmaxf.model.checks.violation import shortfall
from pmaxf.model.problem import Problem
from pmaxf.model.result import Status
from pmaxf.model.run import Run
from pmaxf.model.units import Units


class AnswerCheck:
    """Each method gives an answer for all rows, or None if it has none. They are collective."""

    def __init__(self, problem: Problem, units: Units, surveyor: Surveyor, run: Run, tolerance: float) -> None:
        self._problem, self._surveyor, self._run, self._tolerance = problem, surveyor, run, tolerance
        self._units = replace(units, row=np.empty(0))

    def infeasible(self, found: Solution, draw: Draw) -> Solution:
        """Hard rows that conflict in a subproblem do so among all rows."""
        multipliers = np.asarray(found.certificate)
        certificate = self._problem.by_row(lambda block: scattered(draw.numbers, multipliers, block))
        return replace(found, certificate=certificate, activity=None)

    def costless(self, draw: Draw) -> Solution | None:
        """With no objective, an anchor that violates nothing is optimal, and its duals are zero.

        The pass has counted only the omitted hard rows, so `draw` must be the latest, which holds all the others.
        """
        x, sums, rows = self._surveyor.x, self._surveyor.sums, draw.rows
        if x is None or sums.cost or sums.hard_violated or rows.c.any() or rows.q.any() or self._run.settings.vertex:
            return None
        if rows.team.any(np.any(shortfall(rows, rows.rows.dot(x))[rows.weights(0.0) > 0] > 0)):
            return None
        # Rows that seem to hold may do so only by rounding, if x is large.
        tally, (pilot,) = optimality.Tally(self._problem, self._units, x), self._surveyor.pilot.blocks()
        times = self._problem.m / max(self._surveyor.pilot.m, 1)
        tally.add_others(pilot, np.zeros(pilot.m), times, cost=0.0, gap=0.0, combined=np.zeros(len(x)))
        tally.close(has_duals=True)
        if not tally.errors(self._tolerance).rounding <= self._tolerance:
            return None
        y = self._problem.by_row(lambda block: np.zeros(block.m))
        return Solution(Status.OPTIMAL, x, y, np.zeros(len(x)))

    def optimal(self, found: Solution, draw: Draw, omitted_gradient: np.ndarray, survey: Survey) -> Solution | None:
        """`omitted_gradient` is Aᵀy for the anchor's duals on the rows that the subproblem left out."""
        if found.y is None or found.z is None or survey.sums.hard_violated:
            return None
        problem, anchor = self._problem, self._surveyor.anchor
        x, y = found.x, draw.own_duals(found.y)
        (rows,), (pilot,) = draw.rows.blocks(), self._surveyor.pilot.blocks()
        tally, activity = optimality.Tally(problem, self._units, x, found.z), rows.rows.dot(x)
        tally.add(rows, activity, y)
        pilot_duals = np.zeros(pilot.m) if anchor is None else anchor.on(pilot).duals
        combined = omitted_gradient * problem.team.is_root  # the tally sums over ranks, so only one may add it
        times = (problem.m - draw.rows.m) / max(self._surveyor.pilot.m, 1)
        tally.add_others(pilot, pilot_duals, times, survey.own_sums.cost, survey.own_sums.omitted_error, combined)
        tally.close(has_duals=True)
        if not (errors := tally.errors(self._tolerance)).worst <= self._tolerance:
            return None
        figures = {"primal_residual": errors.primal, "dual_residual": errors.dual, "gap": errors.gap}
        self._run.record("all rows", x, objective=errors.objective, **figures)
        listed = primal.violated_beyond(rows, self._units, x, activity, self._tolerance * tally.zoom)
        return replace(
            found,
            status=Status.OPTIMAL,
            y=self._duals(draw, y, anchor, survey),
            activity=None,
            zoom=tally.zoom,
            objective=errors.objective,
            violated=None if survey.sums.omitted_borderline else self._violated(draw, listed, x, survey),
        )

    def _duals(self, draw: Draw, y: np.ndarray, anchor: Anchor | None, survey: Survey) -> ByRow:
        numbers, kept = draw.numbers, survey.kept  # the rule outlives the draw and the survey, and must not hold them

        def on(block: Problem) -> np.ndarray:
            if kept is not None:
                others = kept.old_duals
            else:
                others = np.zeros(block.m) if anchor is None else anchor.on(block).duals
            return scattered(numbers, y, block, into=others)

        return self._problem.by_row(on)

    def _violated(self, draw: Draw, listed: np.ndarray, x: np.ndarray, survey: Survey) -> ByRow:
        """No row but the drawn ones is near its limit, so for the others the sign of the shortfall decides."""
        numbers, kept = draw.numbers, survey.kept

        def on(block: Problem) -> np.ndarray:
            others = shortfall(block, block.rows.dot(x)) > 0 if kept is None else kept.is_violated
            return scattered(numbers, listed, block, into=others)

        return self._problem.by_row(on, int(survey.own_sums.omitted_violated + listed.sum()))
