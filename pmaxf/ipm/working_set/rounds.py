"""The working set's loop: solve a subproblem of a few drawn rows, pass over all rows at its solution, and draw again.

Soft rows are drawn densely near the anchor and ever more thinly away from it, and the others enter by their tangents
(see `passes.draw`). The flips become fewer in each round, until every row that can still change sides is drawn for
certain. The subproblem is then exact, as in Portnoy and Koenker's preprocessing for quantile regression, and the next
pass proves it. Hard rows join as they are violated, and stay, as in Clarkson's algorithm.

A round *fails* if its subproblem stalls, or promises a gain where the pass finds a loss. Unless omitted hard rows
explain that, more rows are drawn from then on. If the point is worse than the anchor, the step is also shortened, and
the omitted rows that caused the loss are pinned.
"""

from dataclasses import replace

import numpy as np

from pmaxf.ipm.solution import Solution
from pmaxf.ipm.working_set import ties
from pmaxf.ipm.working_set.outlook import look_ahead
from pmaxf.ipm.working_set.passes.anchor import Anchor
from pmaxf.ipm.working_set.passes.draw import Draw
from pmaxf.ipm.working_set.passes.survey import Survey
from pmaxf.ipm.working_set.passes.surveyor import Surveyor
from pmaxf.ipm.working_set.plan import Planner, State
from pmaxf.ipm.working_set.proof import AnswerCheck
from pmaxf.ipm.working_set.subproblems.methods import Iterate, Request, solve_subproblem
from pmaxf.model.checks import proofs
from pmaxf.model.problem import Problem
from pmaxf.model.result import Status
from pmaxf.model.run import Run
from pmaxf.model.units import Units

_MOST_ROUNDS = 60
_FAR_ALONG_RAY = 1e20  # in units: at this distance, every row that a ray crosses is violated
_STALLS_TO_EXPLAIN = 2  # after so many in a row, a subproblem that stalls must be proved infeasible or unbounded
_ACCURACY, _ACCURACY_AFTER_FAILURE = 0.1, 1e-3  # of the tolerance: the errors that an exact subproblem may leave
# The interior-point method sets its first μ by the gain that it is told to expect, and too small a μ jams it.
_FIRST_GAIN = 10  # times the objective times n / rows drawn: generously, what a first sample leaves to gain
_LEAST_GAIN = 1e-8  # of the objective


def solve_tall(
    problem: Problem, units: Units, run: Run, start: np.ndarray | None, tolerance: float, iterate: Iterate
) -> Solution:
    """`inaccurate` means that the working set gave up, and x is the best start it has for all rows. Collective."""
    origin = np.clip(0.0 if start is None else start, problem.lower, problem.upper)
    if stopped := run.should_stop(problem.team):
        return Solution(stopped, origin)
    rounds = _Rounds(problem, units, run, start, tolerance, iterate)
    for _ in range(_MOST_ROUNDS):
        if (answer := rounds.advance()) is not None:
            return answer
        if stopped := run.should_stop(problem.team) or rounds.reason_to_give_up:
            break
    return Solution(stopped or Status.INACCURATE, origin if rounds.surveyor.x is None else rounds.surveyor.x)


class _Rounds:
    """Between rounds there is a plan, and the draw that it asked for. Every method is collective."""

    def __init__(
        self, problem: Problem, units: Units, run: Run, start: np.ndarray | None, tolerance: float, iterate: Iterate
    ) -> None:
        self._problem, self._units, self._run, self._tolerance, self._iterate = problem, units, run, tolerance, iterate
        self.reason_to_give_up: Status | None = None
        self._gain = np.inf
        """The fall in the objective to expect of the next subproblem."""
        self._accuracy = _ACCURACY
        """It is tightened once an exact subproblem has failed the test on all rows."""
        self._stalls = 0
        """How many subproblems in a row have stalled."""
        self._planner = Planner(problem)
        self._plan = self._planner.first(has_start=start is not None)
        with run.phase("choose rows"):
            self.surveyor = Surveyor(problem, units, tolerance, run.settings.seed)
        self._check = AnswerCheck(problem, units, self.surveyor, run, tolerance)
        self._draw = self._first_draw(start)
        with run.phase("choose rows"):
            self.surveyor.review_influence(self._draw)

    def advance(self) -> Solution | None:
        """One round. Returns the answer if it finds one."""
        rows_drawn = self._draw.rows.m
        found, is_rough, omitted_gradient = self._solve_drawn_rows()
        if found.status == Status.INFEASIBLE:
            return self._check.infeasible(found, self._draw)
        if found.status == Status.UNBOUNDED:
            answer = self._try_ray(found)
        else:
            answer = self._try_point(found, is_rough, omitted_gradient)
        if answer is not None:
            return answer

        if found.status == Status.ITERATION_LIMIT:
            self.reason_to_give_up = found.status
        elif self._draw.rows.m > self._planner.counts.most:
            self.reason_to_give_up = Status.INACCURATE
        if (x := self.surveyor.x) is None:
            return None
        objective, violated = self.surveyor.objective(), int(self.surveyor.sums.violated)
        self._run.record("working set", x, objective=objective, n_violated=violated, rows=rows_drawn)
        return self._check.costless(self._draw)

    def _try_point(self, found: Solution, is_rough: bool, omitted_gradient: np.ndarray) -> Solution | None:
        """The subproblem's solution if it is the optimum of all rows. If not, the anchor moves towards it."""
        surveyor, draw, was_proving = self.surveyor, self._draw, self._plan.state == State.PROVE
        # One pass both judges the solution and draws the next rows, so the next round is planned before it.
        with self._run.phase("choose rows"):
            point, outlook, predicted_error = look_ahead(self._problem, surveyor, self._planner, draw, found)
        was_feasible = not surveyor.sums.hard_violated
        self._plan = self._planner.next(outlook, expects_progress=was_feasible and not self._stalls)
        is_pinned = draw.is_pinned | ties.newly_tied(draw.rows, surveyor.anchor, point)
        survey = self._pass_at(point, draw.numbers, is_pinned, keeps_rows=not is_rough)
        with self._run.phase("check rows"):
            if answer := self._check.optimal(found, draw, omitted_gradient, survey):
                return answer

        is_feasible = not survey.sums.hard_violated
        if was_proving and is_feasible:
            self._accuracy = _ACCURACY_AFTER_FAILURE
        if draw.is_whole and surveyor.anchor is not None and was_feasible and is_feasible:
            self.reason_to_give_up = Status.INACCURATE  # the next subproblem would be the same
        self._step_towards(point, survey, predicted_error, pins_blocking=was_proving)
        return None

    def _first_draw(self, start: np.ndarray | None) -> Draw:
        """An even sample if that will do, which needs no pass. Otherwise a pass draws rows, near any start."""
        with self._run.phase("choose rows"):
            draw = Draw.evenly(self._problem, self._plan.quotas, self._run.settings.seed) if start is None else None
        if draw is None:
            point = None if start is None else self.surveyor.anchor_at(start)
            draw = self._start_again_at(point, pinned=np.empty(0, np.int64), pins_hard=True)
        with self._run.phase("choose rows"):
            return draw.balanced(self._problem) if start is None else draw

    def _solve_drawn_rows(self) -> tuple[Solution, bool, np.ndarray]:
        """The solution, whether it is rough, and Aᵀy for the rows left out."""
        surveyor, planner, draw = self.surveyor, self._planner, self._draw
        # A sample of soft rows can be unbounded by chance, which is cheaper to step out of than to prove. Without a
        # linear cost or hard rows the whole problem has an optimum, and there is nothing to prove.
        may_need_proof = self._stalls >= _STALLS_TO_EXPLAIN and (
            bool(self._problem.c.any()) or draw.rows.has_hard_rows()
        )
        explains = draw.is_whole or may_need_proof
        # With only hard rows the anchor is a vertex that the new rows cut off, and a cold start takes fewer iterations.
        is_warm = surveyor.sums.soft > 0 and surveyor.anchor is not None
        request = Request(
            start=surveyor.x if is_warm else None,
            gain=self._gain if is_warm else np.inf,
            is_rough=not (explains or self._plan.is_exact),
            explains=explains,
            accuracy=self._accuracy * self._tolerance,
        )
        with self._run.phase("choose rows"):
            omitted_gradient = surveyor.gradient_without(draw, is_exact=not request.is_rough)
            subproblem = draw.subproblem(surveyor.x, omitted_gradient)
        found, planner.is_smoothing = solve_subproblem(
            subproblem, request, self._run, self._iterate, planner.is_smoothing
        )
        self._stalls = self._stalls + 1 if found.status == Status.INACCURATE else 0
        return found, request.is_rough, omitted_gradient

    def _step_towards(self, point: Anchor, survey: Survey, predicted_error: float, pins_blocking: bool) -> None:
        """Move the anchor to the surveyed point, or part of the way if the round has failed, and draw there."""
        surveyor = self.surveyor
        # A rough point may be a little worse than the anchor, and is still taken. But if the subproblem predicted a
        # gain and all rows show a loss, the draw has missed rows that matter.
        is_worse = surveyor.anchor is not None and surveyor.loss(point, survey.sums.linearisation_error) > 0
        has_failed = self._stalls > 0 or (is_worse and surveyor.loss(point, predicted_error) < 0)
        if has_failed and survey.sums.soft and not survey.sums.hard_violated:  # else hard rows explain the failure
            self._planner.grow()
            with self._run.phase("choose rows"):
                surveyor.refine_influence(self._draw)
        if has_failed and is_worse:
            self._step_back(surveyor.best_short_of(point, survey), survey)
        else:
            self._move_to(point, survey)
            self._draw = self._take_draw(survey, pins_hard=survey.sums.hard_violated > 0, pins_blocking=pins_blocking)

    def _step_back(self, point: Anchor | None, survey: Survey) -> None:
        """Reject the surveyed point: pin the omitted rows that it crossed, and draw again at this nearer `point`."""
        self._plan = self._planner.first(has_start=False) if point is None else self._planner.retry()
        pinned = survey.pinned(pins_hard=survey.sums.hard_violated > 0, pins_blocking=True)
        self._draw = self._start_again_at(point, pinned, pins_hard=False)

    def _try_ray(self, found: Solution) -> Solution | None:
        """The subproblem's ray if it is one for all rows. If not, the rows that stop it are pinned."""
        ray, surveyor = np.asarray(found.certificate), self.surveyor
        with self._run.phase("check rows"):
            if proofs.ray_proof(self._problem, self._units, ray).holds(self._tolerance):
                return found
        far = surveyor.anchor_at(found.x + ray * (_FAR_ALONG_RAY / np.abs(ray / self._units.column).max()))
        self._plan = self._planner.current()
        survey = self._pass_at(far, self._draw.numbers, self._draw.is_pinned)
        if not survey.sums.hard_violated:
            self._planner.grow()
        self._step_back(None if surveyor.anchor is None else surveyor.staying(), survey)
        return None

    def _pass_at(
        self, point: Anchor | None, numbers: np.ndarray, is_pinned: np.ndarray, keeps_rows: bool = False
    ) -> Survey:
        with self._run.phase("pass"):
            survey = self.surveyor.survey(point, self._plan.quotas, numbers, is_pinned, keeps_rows)
        self._planner.soft_rows = survey.sums.soft
        return survey

    def _take_draw(self, survey: Survey, pins_hard: bool, pins_blocking: bool) -> Draw:
        with self._run.phase("choose rows"):
            draw, anchor = survey.draw(pins_hard, pins_blocking), self.surveyor.anchor
            if self._plan.state == State.PROVE and anchor is not None and anchor.tilt is not None:
                # Tied rows keep their own weights, so that the subproblem's duals for them are valid as they stand.
                return replace(draw, is_unweighted=anchor.on(draw.rows).is_tied)
            return draw

    def _start_again_at(self, point: Anchor | None, pinned: np.ndarray, pins_hard: bool) -> Draw:
        """A pass that makes `point` the anchor, and draws there. With no point, it draws by influence and weight."""
        survey = self._pass_at(point, pinned, np.ones(len(pinned), bool))
        if point is not None:
            self._move_to(point, survey, is_full_step=False)
        return self._take_draw(survey, pins_hard, pins_blocking=False)

    def _move_to(self, point: Anchor, survey: Survey, is_full_step: bool = True) -> None:
        """Make `point` the anchor. The next gain is expected to be about this step's linearisation error."""
        is_first, sums = self.surveyor.anchor is None, survey.sums
        self.surveyor.move_to(point, survey)
        objective = abs(self.surveyor.objective())
        if is_first:
            self._gain = _FIRST_GAIN * objective * self._problem.n / self._planner.budget
        elif is_full_step and not self._stalls and sums.linearisation_error > 0:
            self._gain = max(sums.linearisation_error, _LEAST_GAIN * min(objective, sums.total_size))
