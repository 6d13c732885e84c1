"""The light presolve before each run of the interior-point loop: rows with one variable or none leave.

Modelling layers write bounds as rows, and the loop needs more iterations on those than on true bounds. Every column
stays, so x needs no postsolve, and A is not copied.
"""

import dataclasses

from pmaxf.ipm.presolve.reductions.singleton_rows import singleton_rows
from pmaxf.ipm.solution import Solution
from pmaxf.model.problem import Problem
from pmaxf.model.units import Units


class Presolved:
    """`problem` and `units` describe the reduced problem. Collective."""

    def __init__(self, problem: Problem, units: Units) -> None:
        self.problem, self.units = problem, units
        self._step = singleton_rows(problem)
        if self._step is not None:
            self.problem = self._step.reduced
            self.units = dataclasses.replace(units, row=units.row[self._step.is_kept])

    def restore(self, solution: Solution) -> Solution:
        if self._step is None or solution.y is None or solution.z is None:
            return solution
        return Solution(solution.status, solution.x, *self._step.dual(solution.y, solution.z, 1.0))
