"""`QuantileRegressor`: linear quantile regression (Koenker and Bassett, 1978) as one LP with a row for each point."""

from __future__ import annotations

import numbers
from typing import Any, Self

import numpy as np

from pmaxf.errors import InputError
from pmaxf.ipm.solve import solve
from pmaxf.learn.base import check_number
from pmaxf.learn.regression.regressor import FITTED_FIELDS, LinearRegressor
from pmaxf.learn.solving import solved
from pmaxf.learn.stored import Fields
from pmaxf.model.problem import Problem
from pmaxf.parallel.team import Team
from pmaxf.rows.matrix import Rows


class QuantileRegressor(LinearRegressor):
    """Minimises the mean pinball loss plus alpha·‖coef_‖₁, as `sklearn.linear_model.QuantileRegressor` does.

    Parameters
    ----------
    quantile : the share of the points that should lie below the fit, strictly between 0 and 1.
    alpha : the weight of the L1 penalty. The default is scikit-learn's and is strong; 0 gives the plain fit.
    fit_intercept : whether to add a constant, which is not penalised.
    solver, solver_options : ignored. They let a program that was written for scikit-learn's class run unchanged.
    time_limit : seconds allowed to the solver.
    comm : an mpi4py communicator, with which each rank passes its own points to `fit`.

    Attributes
    ----------
    coef_, intercept_ : the fit.
    status_, n_iter_ : the solver's status and iterations.
    """

    stored = Fields(
        "QuantileRegressor",
        "quantile alpha fit_intercept solver solver_options time_limit verbose n_iter_ " + FITTED_FIELDS,
        transient="comm",
    )

    def __init__(
        self,
        *,
        quantile: float = 0.5,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        solver: str = "highs",
        solver_options: dict[str, Any] | None = None,
        time_limit: float | None = None,
        verbose: bool = False,
        comm: Any = None,
    ) -> None:
        self.quantile = quantile
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.solver_options = solver_options
        self.time_limit = time_limit
        self.verbose = verbose
        self.comm = comm

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Collective if `comm` is set."""
        if not (isinstance(self.quantile, numbers.Real) and 0 < float(self.quantile) < 1):
            raise InputError(f"quantile is {self.quantile!r}; give a number strictly between 0 and 1.")
        check_number("alpha", self.alpha, zero=True)
        X, y, weight, team = self._checked_input(X, y, sample_weight)
        origin = self._origin(X, team)
        penalty = self.alpha * team.sum(float(weight.sum()))  # the LP adds up the losses, and does not average them
        is_wide = team.size == 1 and X.shape[1] > X.shape[0] and penalty > 0
        if is_wide:
            problem = self._dual(X, y, weight, origin, penalty)
        else:
            problem = self._primal(X, y, weight, origin, penalty, team)
        result = solved(solve, problem, time_limit=self.time_limit, verbose=self.verbose)
        duals = np.zeros(problem.m) if result.y is None else result.y  # a run that is cut short may have none
        self._keep(duals if is_wide else result.x, origin, result)
        self.n_iter_ = len(result.history)
        return self

    def _primal(
        self, X: Any, y: np.ndarray, weight: np.ndarray, origin: np.ndarray, penalty: float, team: Team
    ) -> Problem:
        """With r = y − a·x, the pinball loss is max(r, 0) − (1 − quantile)·r, or max(−r, 0) + quantile·r.

        The max is a soft row's violation, and the rest is a linear cost. It takes the form in which most rows hold,
        because the working set solves that several times sooner.
        The penalty adds the rows coef_j = 0.
        """
        unit_rows = X.shape[1] * (penalty > 0 and team.is_root)
        A = self._matrix(X, origin, unit_rows)
        zeros, free = np.zeros(unit_rows), np.full(len(y), np.inf)
        low, high, slope = (y, free, self.quantile - 1) if self.quantile >= 0.5 else (-free, y, self.quantile)
        return Problem(
            A,
            np.append(low, zeros),
            b_upper=np.append(high, zeros),
            weight=np.append(weight, zeros + penalty),
            c=-slope * Rows(A, team).combine(np.append(weight, zeros)),
            offset=slope * team.sum(float(weight @ y)),
            comm=team,
        )

    def _dual(self, X: Any, y: np.ndarray, weight: np.ndarray, origin: np.ndarray, penalty: float) -> Problem:
        """An unknown for each point and a row for each feature, which suits wide data. Its duals are the fit."""
        limit = np.append(np.full(X.shape[1], penalty), np.zeros(int(self.fit_intercept)))
        lower, upper = (self.quantile - 1) * weight, self.quantile * weight
        return Problem(self._matrix(X, origin).T, -limit, b_upper=limit, c=y, maximize=True, lower=lower, upper=upper)
