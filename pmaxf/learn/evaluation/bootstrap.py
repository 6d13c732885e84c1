"""Percentile bootstrap intervals of any statistic of counts, at a cost that does not grow with the resamples' size."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from pmaxf.parallel.team import Team

_RESAMPLES = 1000
_MOST_BUNDLES = 1000


class Bootstrap:
    """Resamples the points, or whole groups of them. With a team, each rank has its own points and all is collective.

    `units` names each point's group, or gives each point a name of its own. Beyond 1,000 units, they are dealt by a
    hash of their names into 1,000 bundles, and those are resampled.
    """

    def __init__(self, units: np.ndarray, weight: np.ndarray | None = None, team: Team | None = None) -> None:
        self.team = team or Team()
        self._weight = np.ones(len(units)) if weight is None else weight
        random = np.random.default_rng(0)
        self._bundle, n_bundles = _bundles(units, random, self.team)
        draws = random.multinomial(n_bundles, np.full(n_bundles, 1 / n_bundles), _RESAMPLES)
        self._draws = np.vstack([np.ones(n_bundles), draws])

    def counts(self, cells: np.ndarray, n_cells: int) -> np.ndarray:
        """The weight in each cell: first of the points themselves, then a line for each resample."""
        n_bundles = self._draws.shape[1]
        by_bundle = np.bincount(self._bundle * n_cells + cells, self._weight, n_bundles * n_cells).astype(float)
        return self._draws @ self.team.sum(by_bundle).reshape(n_bundles, n_cells)

    def interval(
        self, cells: np.ndarray, n_cells: int, statistic: Callable[[np.ndarray], np.ndarray]
    ) -> tuple[float, float]:
        """The 95% interval of `statistic`, which maps each line of `counts` to a number."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return central_interval(statistic(self.counts(cells, n_cells))[1:])


def central_interval(values: np.ndarray) -> tuple[float, float]:
    values = values[np.isfinite(values)]
    low, high = np.percentile(values, [2.5, 97.5]) if len(values) else (np.nan, np.nan)
    return float(low), float(high)


def _bundles(units: np.ndarray, random: np.random.Generator, team: Team) -> tuple[np.ndarray, int]:
    """Each point's bundle, and how many there are. Neither depends on which rank holds the point."""
    names, member = np.unique(units, return_inverse=True)
    all_names = np.unique(team.concatenate(names[: _MOST_BUNDLES + 1]))
    if len(all_names) <= _MOST_BUNDLES:
        return random.permutation(len(all_names))[all_names.searchsorted(names)][member], len(all_names)
    hashes = pd.util.hash_array(names.astype(np.int64 if names.dtype.kind in "iu" else object), categorize=False)
    return (hashes % _MOST_BUNDLES).astype(np.intp)[member], _MOST_BUNDLES
