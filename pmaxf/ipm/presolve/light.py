"""The light presolve before each run of the interior-point loop: parallel, forcing, singleton and empty rows go.

Such rows leave the problem no interior or the duals no bound, and cost iterations. Every column stays, so x needs no
postsolve, and A is not copied.
"""

import dataclasses

import numpy as np

from pmaxf.ipm.presolve.reductions.forcing_rows import forcing_rows
from pmaxf.ipm.presolve.reductions.parallel_rows import parallel_rows
from pmaxf.ipm.presolve.reductions.singleton_rows import singleton_rows
from pmaxf.ipm.presolve.reductions.step import Chain
from pmaxf.ipm.solution import Solution
from pmaxf.model.problem import Problem
from pmaxf.model.units import Units
from pmaxf.parallel.team import Team

_MOST_PASSES = 8  # a row that fixes its variables can leave other rows forcing or singletons


class Presolved:
    """`problem` and `units` describe the reduced problem. Collective."""

    def __init__(self, problem: Problem, units: Units) -> None:
        # Row labels pass through every reduction, so with positions as labels they tell which rows remain.
        self._chain = chain = Chain(problem.replace(group=np.arange(len(problem.rows))))
        chain.add(parallel_rows(chain.reduced, units.column, Team()))
        for _ in range(_MOST_PASSES):
            fixed = _count_fixed(chain.reduced)
            chain.add(forcing_rows(chain.reduced))
            if not chain.add(singleton_rows(chain.reduced)) or _count_fixed(chain.reduced) == fixed:
                break
        self.problem = chain.reduced.replace(group=None)
        self.units = dataclasses.replace(units, row=units.row[chain.reduced.group]) if chain.steps else units

    def restore(self, solution: Solution) -> Solution:
        if solution.y is None or solution.z is None:
            return solution
        problem, x, y, z = self.problem, solution.x, solution.y, solution.z
        if (is_fixed := problem.lower == problem.upper).any():  # the loop gives no duals for these columns
            z = np.where(is_fixed, problem.c + problem.q * x - problem.rows.combine(y), z)
        return Solution(solution.status, x, *self._chain.dual(y, z, 1.0))


def _count_fixed(problem: Problem) -> int:
    return int(np.count_nonzero(problem.lower == problem.upper))
