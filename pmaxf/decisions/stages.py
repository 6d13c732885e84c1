"""The LPs with which `tolerate` first meets the budgets and then lowers the objective.

Each LP exempts the rows that the last point missed by most, and either enforces the others or charges for their
shortfall. Repeating that is the concentration step of least trimmed squares (Rousseeuw and Van Driessen, 2006): no
step makes the point worse, but it ends at a local optimum. So the exemptions are granted in stages, starting from the
convex approximation that exempts nothing, which is the CVaR problem of Rockafellar and Uryasev (2000).
"""

from dataclasses import dataclass, replace

import numpy as np

from pmaxf.decisions.exemption import worst_rows
from pmaxf.ipm.driver import optimize
from pmaxf.ipm.solution import Solution
from pmaxf.model.by_row import ByRow
from pmaxf.model.checks.optimality import column_cost
from pmaxf.model.checks.violation import violated_rows
from pmaxf.model.decisions.budgets import Budgets
from pmaxf.model.problem import Problem
from pmaxf.model.result import Status
from pmaxf.model.run import Run
from pmaxf.model.units import natural_units

_MOST_ROUNDS = 60
_PATIENCE = 4  # rounds without progress towards the budgets
_REAL_GAIN = 1e-4  # of the objective or the excess; less is not worth another LP
_CONCENTRATIONS = 3  # in a row; later ones gain almost nothing
_NARROWEST = 0.02  # of a budget: the last stage's window
_SLOW_NARROWING, _QUICK_NARROWING = 0.8, 0.5  # from stage to stage; more stages find better optima
_CHEAP_ENTRIES = 3e6  # up to which the slow stages take about a second
_FAR = 1e9  # in natural units: a step after which the rows in its way are missed by more than any others


@dataclass(frozen=True)
class Candidate:
    x: np.ndarray
    objective: float
    spent: np.ndarray
    """The violated weight in each budget."""
    excess: float
    """Zero if every budget is met."""
    violated: ByRow
    prices: np.ndarray | None = None
    """If x is an LP's optimum: for each budget, what the objective gains if all its rows are relaxed by one."""

    def beats(self, other: "Candidate") -> bool:
        """Whether it is nearer the budgets, or within them and better, by enough to be worth more work."""
        if self.excess or other.excess:
            return self.excess < (1 - _REAL_GAIN) * other.excess
        return self.objective < other.objective - _REAL_GAIN * abs(other.objective)


class Stages:
    """Keeps the best point offered: the one of least excess, and then of least objective. All is collective."""

    def __init__(self, budgets: Budgets, run: Run) -> None:
        """`budgets.problem` is a minimisation with explicit weights."""
        self.budgets, self.problem, self.run = budgets, budgets.problem, run
        self.has_objective = bool(self.problem.c.any() or self.problem.q.any())
        x = np.clip(0.0, self.problem.lower, self.problem.upper)
        nothing = self.problem.by_row(lambda block: np.zeros(block.m, bool), count=0)
        self.best = Candidate(x, np.inf, budgets.total, np.inf, nothing)
        self.proof: Solution | None = None
        """An optimal, infeasible or unbounded solution that holds for any exemptions, and ends the run."""
        self.prices = np.zeros(len(budgets))
        """Those of the last LP that had an objective and was solved."""

    @property
    def is_over(self) -> bool:
        return self.proof is not None or self.run.should_stop() is not None

    def offer(self, phase: str, x: np.ndarray, is_enforced: ByRow | None = None, y: ByRow | None = None) -> Candidate:
        """Count by MaxF's strict test, except in the rows that an LP has enforced and proved to hold.

        The same pass adds up that LP's duals `y`, for the prices.
        """
        problem, budgets = self.problem, self.budgets

        def violated_in(block: Problem) -> np.ndarray:
            violated = violated_rows(block, x, self.run.settings.tolerance)
            return violated if is_enforced is None else violated & ~block.part_of(is_enforced)

        violated = problem.by_row(violated_in)
        spent, duals, own_count = np.zeros(len(budgets) + 1), np.zeros(len(budgets) + 1), 0
        for block in problem.blocks():
            rows = block.part_of(violated)
            spent += budgets.spent(block, rows)
            own_count += int(np.count_nonzero(rows))
            if y is not None:
                duals += budgets.spent(block.replace(weight=np.abs(block.part_of(y))), budgets.is_affordable(block))
        spent, duals = problem.team.sum(np.array([spent, duals]))
        counted = problem.by_row(lambda block: block.part_of(violated), own_count)
        objective = column_cost(problem, x)
        prices = None if y is None else duals[:-1]
        candidate = Candidate(x, objective, spent[:-1], budgets.excess(spent), counted, prices)
        if np.isfinite(x).all() and (candidate.excess, objective) <= (self.best.excess, self.best.objective):
            self.best = candidate
        self.run.record(phase, self.best.x, objective=objective, n_violated=problem.team.sum(own_count))
        return candidate

    def meet_budgets(self, point: Candidate | None = None) -> Candidate:
        """Minimise the shortfall of the rows not exempted, charging more in groups that stay over their budgets."""
        budgets, penalty = self.budgets, np.ones(len(self.budgets))
        nearest, idle = None, 0
        for _ in range(_MOST_ROUNDS):
            if point is not None and (point.excess == 0 or idle >= _PATIENCE or self.is_over):
                break
            solution, point = self._solve("budgets", point, budgets.allowance, penalty)
            if solution.status == Status.INFEASIBLE:
                self.proof = solution
            penalty = np.where(point.spent > budgets.allowance, 2 * penalty, penalty)
            nearest, idle = (point, 0) if nearest is None or point.beats(nearest) else (nearest, idle + 1)
        assert point is not None
        return point

    def concentrate(self, point: Candidate, rounds: int = _CONCENTRATIONS) -> Candidate:
        """Optimise with the rows that are worst at `point` exempt and all others enforced, while that gains."""
        for _ in range(rounds):
            if self.is_over:
                break
            before, enforced = point, np.full(len(self.budgets), np.inf)
            solution, point = self._solve("objective", before, self.budgets.allowance, enforced)
            if point.prices is not None:
                self.prices = point.prices
            # Duals that lie only on rows that must hold prove that no choice of exemptions does better.
            is_optimal = solution.status == Status.OPTIMAL and not self.prices.any()
            if point.excess == 0 and (is_optimal or solution.status == Status.UNBOUNDED):
                self.proof, self.best = solution, point
            if point.excess or not point.beats(before):
                break
        return point

    def exempt_rare_column(self) -> None:
        """Exempt the rows of the rarest column along which the objective falls for ever, if the budgets might allow it.

        The stages exempt a row only once it is among the worst, and a column of its own lets it hold in all of them.
        """
        problem, budgets, nonzeros = self.problem, self.budgets, self.problem.totals.column_counts
        is_open = (problem.c != 0) & (problem.q == 0) & np.isinf(np.where(problem.c > 0, problem.lower, problem.upper))
        is_rare = nonzeros * budgets.total.sum() <= problem.m * budgets.allowance.sum()
        columns = np.flatnonzero(is_open & is_rare)
        if len(columns) and self.best.excess == 0 and not self.is_over:
            column, x = columns[nonzeros[columns].argmin()], self.best.x.copy()
            x[column] -= np.sign(problem.c[column]) * _FAR * natural_units(problem).column[column]
            self.concentrate(replace(self.best, x=x), rounds=1)

    def graduate(self, point: Candidate | None = None, left: np.ndarray | None = None) -> None:
        """Exempt more and more of each budget, and charge for the shortfall of a narrowing window of rows.

        The window reaches as far beyond the budget as the exemptions fall short of it, so each LP sees the mean
        shortfall around the quantile that matters. A row is violated once its dual reaches its penalty, so spreading a
        budget's price over the window's weight makes the LP violate about that much.

        The first stage is at `point`, and leaves the weight `left` of each budget unexempted. By default it is at the
        best point, and exempts nothing.
        """
        budgets, point = self.budgets, point or self.best
        left = budgets.allowance if left is None else left
        narrowing = _SLOW_NARROWING if self.problem.entries < _CHEAP_ENTRIES else _QUICK_NARROWING
        while np.any(left >= np.maximum(budgets.lightest, _NARROWEST * budgets.allowance)) and not self.is_over:
            window = left + np.minimum(left, (budgets.total - budgets.allowance) / 2)
            # A budget without a price does not bind, and its rows cost nothing to enforce.
            penalty = np.where(self.prices > 0, self.prices / window, np.inf)
            exempt = budgets.allowance - left * (self.prices > 0)
            _, reached = self._solve("stage", point, exempt, penalty)
            if reached.prices is not None:
                point, self.prices = reached, reached.prices
            left = narrowing * left
        if (point := self.concentrate(point)).excess:
            self.concentrate(self.meet_budgets(point))

    def _solve(
        self, phase: str, point: Candidate | None, exempt: np.ndarray, penalty: np.ndarray
    ) -> tuple[Solution, Candidate]:
        """Solve the LP without the `exempt` weight of each budget that is worst at `point`, and `penalty` on the rest.

        The phase "budgets" leaves out the objective. The LP's point is offered.
        """
        with self.run.phase("exempt"):
            is_exempt = worst_rows(self.budgets, point.x, exempt) if point is not None and exempt.any() else None
            lp = self.budgets.weighed(penalty, is_exempt)
        with self.run.quietly():
            lp = lp.without_objective(1.0) if phase == "budgets" else lp
            solution = optimize(lp, self.run, None if point is None else point.x)
        is_proved = solution.status in (Status.OPTIMAL, Status.UNBOUNDED)
        is_enforced = lp.by_row(lambda block: np.isinf(block.weights(1.0))) if is_proved else None
        has_prices = solution.status == Status.OPTIMAL and phase != "budgets"
        return solution, self.offer(phase, solution.x, is_enforced, solution.y if has_prices else None)
