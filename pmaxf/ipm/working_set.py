"""The fast path for tall problems: iterate on a few rows, and stop only when all rows pass the optimality test.

Each round draws rows, densely near the current boundary and ever more thinly away from it, and solves the model that
they make. The error shrinks by about √(n / rows drawn) a round, until every row that can still change sides is drawn
for certain and the model is exact. Hard rows join as they are violated, and stay.
"""

from collections.abc import Callable

import numpy as np

from pmaxf.ipm.formulation import T
from pmaxf.ipm.screening import Draw, Survey
from pmaxf.ipm.solution import Solution
from pmaxf.model import optimality
from pmaxf.model.problem import Problem
from pmaxf.model.result import Status
from pmaxf.model.run import Run
from pmaxf.model.units import Units
from pmaxf.rows import sampling

SolveModel = Callable[[Problem, np.ndarray | None, float | None], Solution]
"""Takes a model, a start, and the objective's allowed error; None asks for the full tolerance."""

_MOST_ROUNDS = 60


def first_budget(problem: Problem) -> int:
    """The number of rows to draw. It grows with m so that the rounds cost about as much as the passes between them."""
    return int(max(T("KN", 25) * problem.n, 1500, T("KM", 0.004) * problem.m))


def pays(problem: Problem, budget: float) -> bool:
    return problem.m >= 3 * budget


def solve_tall(
    problem: Problem, units: Units, run: Run, start: np.ndarray | None, tolerance: float, solve_model: SolveModel
) -> Solution:
    """`inaccurate` means that the working set gave up, and x is the best start it has for all rows. Collective."""
    team = problem.team
    survey, chooser = Survey(problem), _Chooser(problem, run.settings.seed)
    if start is not None:
        survey.move_to(start, problem.rows.dot(start))
    for _ in range(_MOST_ROUNDS):
        if (stopped := run.should_stop(team)) or not pays(problem, chooser.size):
            break
        with run.phase("choose rows"):
            draw = chooser.draw(survey)
            model = survey.model(draw)
        solution = solve_model(model, survey.x, chooser.allowed_error)
        if solution.status == Status.INFEASIBLE:
            certificate = np.zeros(len(problem.rows))
            certificate[draw.positions] = solution.certificate
            return Solution(Status.INFEASIBLE, solution.x, z=solution.z, certificate=certificate)
        with run.phase("check rows"):
            if solution.status == Status.UNBOUNDED:
                assert solution.certificate is not None
                if optimality.ray_proof(problem, units, solution.certificate).holds(tolerance):
                    return solution
                chooser.block(solution.certificate)
                continue
            x, activity = solution.x, problem.rows.dot(solution.x)
            if chooser.allowed_error is None and solution.y is not None and solution.z is not None:
                y, combined = survey.whole_duals(draw, solution.y)
                errors = optimality.optimality_errors(problem, units, x, y, solution.z, activity, combined, tolerance)
                if T("DBW", 0):
                    print(errors)
                if errors.worst <= tolerance:
                    run.record(
                        "all rows",
                        x,
                        objective=errors.objective,
                        primal_residual=errors.primal,
                        dual_residual=errors.dual,
                        gap=errors.gap,
                        rows=model.m,
                    )
                    return Solution(Status.OPTIMAL, x, y, solution.z, activity=activity)
            chooser.follow(survey, x, activity, solution.status == Status.INACCURATE)
        if survey.n_violated == 0 and not (problem.c.any() or problem.q.any()):
            return Solution(Status.OPTIMAL, survey.x, survey.pull, np.zeros(problem.n), activity=survey.activity)
        run.record("working set", survey.x, objective=survey.objective, n_violated=survey.n_violated, rows=model.m)
        if solution.status == Status.ITERATION_LIMIT:
            stopped = solution.status
            break
    x = np.clip(0.0, problem.lower, problem.upper) if survey.x is None else survey.x
    return Solution(stopped or Status.INACCURATE, x)


class _Chooser:
    """Decides which rows the next model holds, from how the last one fared."""

    def __init__(self, problem: Problem, seed: int) -> None:
        self._problem, self._team, self._seed = problem, problem.team, seed
        weight, influence = problem.weights(np.inf), problem.rows.influence
        is_hard = np.isinf(weight)
        self._hard = np.flatnonzero(is_hard)
        self._importance = np.multiply(weight, influence, dtype=np.float64)
        self._importance[self._hard] = 0.0
        hard_count, self._soft_count = self._team.sum(np.array([len(self._hard), np.count_nonzero(self._importance)]))
        self._importance = (self._importance / (self._team.max(self._importance.max(initial=0.0)) or 1.0)).astype(
            np.float32
        )
        self._is_ignored = None if self._soft_count == problem.m else self._importance == 0
        self._budget = float(first_budget(problem))
        self._flips, self._stalls = np.inf, 0
        self._expected_flips = self._soft_count * np.sqrt(problem.n / self._budget) * T("F00", 0.5)
        self._gain = np.inf
        self._was_feasible = False
        self._kept = np.zeros(len(self._hard), bool)
        self._batch = max(int(T("HB", 4) * problem.n), 200)
        if hard_count:
            scores = np.zeros(len(weight), np.float32)
            scores[self._hard] = influence[self._hard] * problem.m / problem.n
            chosen = np.zeros(len(weight), bool)
            chosen[sampling.sample(self._team, problem.first_row, scores, 3 * self._batch, seed)[0]] = True
            self._kept = chosen[self._hard]
        self.allowed_error: float | None = None

    @property
    def size(self) -> float:
        return min(self._budget, self._soft_count) + self._team.sum(int(self._kept.sum()))

    def draw(self, survey: Survey) -> Draw:
        kept = self._hard[self._kept]
        if not self._soft_count:
            return Draw(kept, np.ones(len(kept)))
        scores, size, is_corrected = self._importance, self._budget, True
        is_last = self._soft_count <= self._budget or self._stalls >= 2
        if survey.x is not None:
            distance = survey.distance
            if self._is_ignored is not None:
                distance = np.where(self._is_ignored, np.inf, distance)
            spread = sampling.Distribution(self._team, distance)
            reach = np.float32(spread.cutoff(T("RE", 2) * self._expected_flips))
            nearness = reach / (reach + distance)
            nearness *= nearness
            is_last |= self._expected_flips < self._budget / T("LA", 12)
            few_violated = survey.n_violated < T("FV", 2) * self._expected_flips
            if few_violated or survey.n_violated < self._budget / 3:
                nearness[survey.pull != 0] = T("VS", 1)
                is_corrected = is_last or not few_violated
            scores = np.multiply(nearness, scores, out=nearness)
            if self._flips < np.inf and (tied := spread.cluster(self._budget / 6, 0.45 * self._soft_count)):
                scores[distance <= tied[0]] = 1e30
                size, is_last, is_corrected = size + tied[1], True, True
            elif survey.n_violated < self._budget / 3:
                scores[survey.pull != 0] = 1e30
            if T("DBW", 0): print("   size", size, "last", is_last, "corrected", is_corrected)
        self._seed += 1
        positions, probability = sampling.sample(self._team, self._problem.first_row, scores, size, self._seed)
        self.allowed_error = None if is_last else self._gain * T("AE", 0.003)
        if self._team.any(len(kept)):
            order = np.argsort(np.concatenate([positions, kept]))
            positions = np.concatenate([positions, kept])[order]
            probability = np.concatenate([probability, np.ones(len(kept))])[order]
        return Draw(positions, probability, is_corrected)

    def follow(self, survey: Survey, x: np.ndarray, activity: np.ndarray, stalled: bool) -> None:
        """Move the survey towards the model's optimum, and judge the size of the next error by this step."""
        self._stalls = self._stalls + 1 if stalled else 0
        is_first, fraction, before = survey.x is None, 1.0, getattr(survey, "objective", np.inf)
        is_feasible = not self._keep_violated(activity)
        if survey.x is not None and self._soft_count and self._was_feasible and is_feasible:
            fraction = survey.best_fraction(x, activity)
            if fraction < 1:
                x, activity = (
                    survey.x + fraction * (x - survey.x),
                    survey.activity + fraction * (activity - survey.activity),
                )
        self._was_feasible = is_feasible
        flips = survey.move_to(x, activity)
        if T("DBW", 0):
            print(
                f"budget {self._budget:.0f} expected {self._expected_flips:.0f} flips {flips} fraction {fraction} allowed {self.allowed_error} obj {survey.objective} viol {survey.n_violated}"
            )
        if is_first:
            self._gain = abs(survey.objective) * self._problem.n / self._budget * 10
            return
        gain = abs(before - survey.objective)
        if is_feasible and flips > 0.7 * self._flips:
            # Rows that keep changing sides while the objective stands still are tied at the optimum.
            self._budget = max(1.5 * self._budget, 3.0 * flips if gain < 1e-3 * self._gain else 0.0)
        elif fraction < 1:
            self._budget *= 1.5
        self._flips, self._gain = flips, gain or self._gain
        self._expected_flips = flips * (T("CO", 0.35) if fraction == 1 else 1.0)

    def block(self, ray: np.ndarray) -> None:
        """Draw more next time, and keep the hard rows that stop this ray."""
        self._budget *= 1.5
        self._keep_violated(1e30 * self._problem.rows.dot(ray))

    def _keep_violated(self, activity: np.ndarray) -> bool:
        """Keep the hard rows that are most violated, or nearest to it; false if none that is left out is violated."""
        problem, outside = self._problem, self._hard[~self._kept]
        if not self._team.any(len(outside)):
            return False
        activity = activity[outside]
        missing = np.maximum(problem.b[outside] - activity, activity - problem.b_upper[outside])
        missing /= problem.rows.influence[outside] + 1e-300
        worst = self._team.max(float(missing.max(initial=0.0)))
        if not worst > 0:
            return False
        missing = np.clip(missing / worst, -1e30, 1.0)
        scores = np.where(missing > 0, 1e3 * np.sqrt(np.abs(missing)) + 1, 1 / (1 + np.abs(missing)) ** 2)
        self._kept[np.flatnonzero(~self._kept)[sampling.largest(self._team, scores, self._batch)]] = True
        self._batch = int(1.15 * self._batch)
        return True
