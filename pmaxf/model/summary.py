"""Sizes and coefficient ranges, which show bad scaling before the first iteration."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from pmaxf.model.problem import Problem
from pmaxf.parallel.team import Team

_BLOCK = 65_536


def summarize(problem: Problem) -> dict[str, Any]:
    """Counts, and the smallest and largest finite nonzero magnitude of each part (None if it has none). Collective."""
    team, b, b_upper = problem.team, problem.b, problem.b_upper
    entries = problem.A.data if problem.rows.is_sparse else problem.A.reshape(-1)
    parts = {
        "A": [entries],
        "b": [b, b_upper],
        "weight": [problem.weights(0.0)],
        "cost": [problem.c, problem.q],
        "bounds": [problem.lower, problem.upper],
    }
    return {
        "rows": problem.m,
        "columns": problem.n,
        "entries": problem.rows.entries,
        "storage": "sparse" if problem.rows.is_sparse else "dense",
        "dtype": str(entries.dtype),
        "equalities": team.sum(int(np.count_nonzero(b == b_upper))),
        "ranges": {name: _magnitudes(team, _blocks(vectors)) for name, vectors in parts.items()},
    }


def _blocks(vectors: list[np.ndarray]) -> Iterator[np.ndarray]:
    for vector in vectors:
        for start in range(0, len(vector), _BLOCK):
            yield vector[start : start + _BLOCK]


def _magnitudes(team: Team, blocks: Iterable[np.ndarray]) -> tuple[float, float] | None:
    smallest, largest = np.inf, 0.0
    for block in blocks:
        sizes = np.abs(block, dtype=np.float64)
        low, high = sizes.min(), sizes.max()
        if low == 0 or high == np.inf:
            sizes = sizes[(sizes > 0) & (sizes < np.inf)]
            low, high = sizes.min(initial=np.inf), sizes.max(initial=0.0)
        smallest, largest = min(smallest, float(low)), max(largest, float(high))
    smallest, largest = team.min(smallest), team.max(largest)
    return (smallest, largest) if largest > 0 else None
