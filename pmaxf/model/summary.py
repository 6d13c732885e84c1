"""Sizes and coefficient ranges, which show bad scaling before the first iteration."""

from typing import Any

import numpy as np

from pmaxf.model.arrays import for_kernel
from pmaxf.model.problem import Problem
from pmaxf.rows.matrix import Rows


def summarize(problem: Problem) -> dict[str, Any]:
    """Counts, and the smallest and largest finite nonzero magnitude of each part (None if it has none). Collective."""
    team, b, b_upper = problem.team, problem.b, problem.b_upper
    vectors = {
        "b": [b, b_upper],
        "weight": [problem.weights(0.0)],
        "cost": [problem.c, problem.q],
        "bounds": [problem.lower, problem.upper],
    }
    ranges = {name: _range([Rows(for_kernel(v)[None], team) for v in part]) for name, part in vectors.items()}
    return {
        "rows": problem.m,
        "columns": problem.n,
        "entries": problem.rows.entries,
        "storage": "sparse" if problem.rows.is_sparse else "dense",
        "dtype": str(problem.rows.matrix.dtype),
        "equalities": team.sum(int(np.count_nonzero(b == b_upper))),
        "ranges": {"A": _range([problem.rows]), **ranges},
    }


def _range(parts: list[Rows]) -> tuple[float, float] | None:
    least, greatest = zip(*(part.extremes() for part in parts), strict=True)
    return (min(least), max(greatest)) if max(greatest) > 0 else None
