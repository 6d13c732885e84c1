"""From a classifier's inequalities to its coefficients: the elastic problem, then MaxF."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import pmaxf
from pmaxf.learn.base import TrainingSet
from pmaxf.learn.inequalities import LinearForm
from pmaxf.model.problem import Problem
from pmaxf.model.result import Status

METHODS = ("maxf", "elastic", "paper")


@dataclass(frozen=True)
class Fit:
    x: np.ndarray
    status: Status
    set_aside: np.ndarray


def fit_inequalities(
    form: LinearForm, data: TrainingSet, problem: Problem, method: str, C: float, settings: dict[str, Any]
) -> Fit:
    """Collective."""
    result = pmaxf.elastic(problem, **settings)
    if method == "elastic":
        return Fit(result.x, result.status, np.empty(0, np.intp))
    result = pmaxf.maxf(problem, method="paper", start=result.x, **settings)
    per_point = len(problem.rows) // max(len(data.y), 1)
    return Fit(result.x, result.status, np.unique((result.violated - problem.first_row) // max(per_point, 1)))
