"""What `pmaxf evaluate` prints of a regressor."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pmaxf.errors import InputError
from pmaxf.io.text.terminal import aligned
from pmaxf.learn.order_statistics import weighted_median
from pmaxf.parallel.team import Team


@dataclass(frozen=True)
class RegressionErrors:
    points: int
    measures: dict[str, float]

    def fields(self) -> dict[str, Any]:
        return {"points": self.points, **self.measures}

    def text(self) -> str:
        lines = [[name.replace("_", " "), f"{value:.6g}"] for name, value in self.measures.items()]
        return f"{aligned(lines)}\n\n{self.points:,} points"


def measure_errors(
    regressor: Any, y: Any, predicted: np.ndarray, weight: np.ndarray | None, team: Team
) -> RegressionErrors:
    """The usual measures, after those that the regressor aims at. All are weighted. Collective."""
    weights = np.ones(len(y)) if weight is None else weight
    if not (total := team.sum(float(weights.sum()))):
        raise InputError("Every weight is zero; give some rows a positive weight.")

    def mean(values: np.ndarray) -> float:
        return team.sum(float(weights @ values)) / total

    residual = y - predicted
    if hasattr(regressor, "quantile"):
        own = {
            "pinball_loss": mean(residual * (regressor.quantile - (residual < 0))),
            "share_below": mean(residual < 0),
        }
    else:
        own = {"share_within_threshold": mean(np.abs(residual) <= regressor.residual_threshold_)}
    squared, variance = mean(residual**2), mean((y - mean(y)) ** 2)
    usual = {
        "mean_absolute_error": mean(np.abs(residual)),
        "median_absolute_error": weighted_median(np.abs(residual), weights, team),
        "root_mean_squared_error": squared**0.5,
        "r2": 1 - squared / variance if variance else float(squared == 0),
    }
    return RegressionErrors(team.sum(len(y)), own | usual)
