"""What the regressors share: numeric targets, the matrix of the rows, and prediction."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import RegressorMixin
from sklearn.exceptions import ConvergenceWarning

from pmaxf.learn.base import Estimator, check_choice, one_for_each_row
from pmaxf.model.result import Result
from pmaxf.parallel.team import Team

FITTED_FIELDS = "feature_names_in_ n_features_in_ coef_ intercept_ status_"

_CENTRING_POINTS = 256
_FAR = 30  # standard deviations from zero, beyond which a feature is centred


class LinearRegressor(RegressorMixin, Estimator):
    """Predicts X·coef_ + intercept_. The solver's unknowns are `coef_`, then the intercept if there is one."""

    fit_intercept: bool

    def predict(self, X: Any) -> np.ndarray:
        return self._features(X) @ self.coef_ + self.intercept_

    def _checked_targets(self, y: Any, count: int) -> np.ndarray:
        check_choice("fit_intercept", self.fit_intercept, (True, False))
        numbers = one_for_each_row(y, count, "target").astype(np.float64, copy=False)
        return one_for_each_row(numbers, count, "target")  # objects or text may have turned into inf or NaN

    def _origin(self, X: Any, team: Team) -> np.ndarray:
        """What to take from each dense feature. One far from zero, as a date is, would all but repeat the intercept."""
        if sp.issparse(X) or not self.fit_intercept:
            return np.zeros(X.shape[1], X.dtype)
        sample = team.concatenate(X[:: 1 + team.sum(len(X)) // _CENTRING_POINTS])
        mean = sample.mean(axis=0)
        return np.where(np.abs(mean) > _FAR * sample.std(axis=0), mean, 0)

    def _matrix(self, X: Any, origin: np.ndarray, unit_rows: int = 0) -> Any:
        """A row for each point, then the first `unit_rows` rows of the identity."""
        m, width = X.shape
        n = width + self.fit_intercept
        if n == width and not unit_rows:
            return X
        if sp.issparse(X):
            A = sp.hstack([X, sp.csr_array(np.ones((m, n - width)))], "csr")
            return sp.vstack([A, sp.eye_array(unit_rows, n, format="csr")], "csr") if unit_rows else A
        A = np.empty((m + unit_rows, n), X.dtype)
        A[:m, :width] = X
        A[:m, width:] = 1
        A[m:] = np.eye(unit_rows, n)
        for column in np.flatnonzero(origin):
            A[:m, column] -= origin[column]
        return A

    def _keep(self, x: np.ndarray, origin: np.ndarray, result: Result) -> None:
        """Set the fitted attributes from the solver's unknowns, which are for features measured from `origin`."""
        if not result.status.is_answer:
            warnings.warn(f"The solver stopped with status {result.status}.", ConvergenceWarning, stacklevel=3)
        self.coef_ = x[: len(origin)].copy()
        self.intercept_ = float(x[-1] - self.coef_ @ origin) if self.fit_intercept else 0.0
        self.status_ = str(result.status)
