"""Streamed twins of problems in memory."""

import numpy as np

from pmaxf import Problem
from pmaxf.model.problem import COLUMN_KEYWORDS, ROW_DEFAULTS, ROW_LABELS


class Blocks:
    """A block function that cuts a problem unevenly, with some blocks empty, and counts the passes made over it."""

    def __init__(self, problem, count=7):
        self.problem, self.count, self.calls = problem, count, 0
        cuts = np.sort(np.random.default_rng(count).integers(0, problem.m, count - 1))
        self.ends = np.r_[0, cuts, problem.m]
        self.ends[2:3] = self.ends[1] if count > 2 else self.ends[2:3]

    def __call__(self, number):
        self.calls += 1
        rows = slice(self.ends[number], self.ends[number + 1])
        names = ["A", *(name for name in ROW_DEFAULTS if name in self.problem.given), *ROW_LABELS]
        return {name: values[rows] for name in names if (values := getattr(self.problem, name)) is not None}

    @property
    def passes(self):
        return self.calls / self.count

    def streamed(self, comm=None):
        columns = {name: getattr(self.problem, name) for name in COLUMN_KEYWORDS}
        problem = Problem.from_blocks(self, self.count, **columns, comm=comm)
        problem.is_small = False  # or some calls would simply load so few rows
        return problem


def streamed(problem, comm=None):
    return Blocks(problem).streamed(comm)
