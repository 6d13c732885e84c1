"""`ConflictFinder`: find a conflict among rows that one rank holds, and delete rows from it until none can go.

The second step is the deletion filter of Chinneck and Dravnieks (1991). The simplex method does both steps where it is
quick, because it can compare several conflicts and keep the smallest. Otherwise they are done by `minimax`.
"""

import numpy as np

from pmaxf.feasibility.conflicts.minimax import least_worst_shortfall, needed_rows
from pmaxf.feasibility.conflicts.packing import Packing, satisfy_or_certify
from pmaxf.feasibility.simplex.halfspaces import Halfspaces
from pmaxf.feasibility.simplex.vertex import MOST_COLUMNS, Simplex
from pmaxf.feasibility.work import SECOND, SLICE, Work, Working, limited
from pmaxf.ipm import certificates
from pmaxf.model.checks import optimality
from pmaxf.model.problem import Problem
from pmaxf.model.run import Run
from pmaxf.model.units import Units

_CANDIDATES = 8  # conflicts from which the smallest is taken
_MOST_PIVOTING = SECOND / 4  # a system that needs more is quicker by the interior-point method
_MOST_COLUMNS = 2 * MOST_COLUMNS  # twice the search's limit, as a conflict needs only one vertex and few pivots
_FEW_ROWS = 100  # filtering this many by pivots is quicker than a factorisation's set-up
# A conflict by less than the simplex method's perturbation of the limits is invisible to it, and needs a finer one.
_PERTURBATIONS = (1e-9, 1e-12)


class ConflictFinder:
    """After `find`, `y` certifies the smallest conflict found. If there is none, `x` satisfies the rows."""

    def __init__(self, problem: Problem, units: Units, run: Run, x: np.ndarray) -> None:
        """Every row has weight one."""
        self._problem, self._units, self._run = problem, units, run
        self._rng = np.random.default_rng(run.settings.seed)
        self._tolerance = run.settings.tolerance
        self.x = x
        self.y: np.ndarray | None = None
        self.is_irreducible = False
        self._needed = np.zeros(problem.m, bool)
        """Rows without which the conflict's other rows can hold. They stay so as the conflict shrinks."""

    @property
    def size(self) -> int:
        """The number of rows still in question."""
        return self._problem.m if self.y is None else len(self._conflict())

    def find(self) -> Work:
        all_rows = np.arange(self._problem.m)
        yield from limited(self._find_by_pivots(all_rows), _MOST_PIVOTING)
        if self.y is None and not self._x_satisfies(all_rows):
            yield from self._find_by_minimax(all_rows)
        if self.y is None:
            return
        if self.size > _FEW_ROWS:
            self._mark_needed()
        for perturbation in _PERTURBATIONS:
            if not self.is_irreducible:
                yield from self._filter_by_pivots(perturbation)
        if not self.is_irreducible:
            yield from self._filter_by_minimax()

    def _find_by_pivots(self, rows: np.ndarray) -> Work:
        """Keep the smallest of a few conflicts among these rows, or else move x to where they hold."""
        simplex = self._simplex(rows, _PERTURBATIONS[0])
        if simplex is None:
            return
        yield from simplex.minimise(simplex.weight)
        if not simplex.violated.any():
            self.x = simplex.point()
            return
        packing = Packing(simplex, self._units, self._tolerance)
        for work in packing.grow(self._rng):
            if packing.smallest is not None:
                self._keep(rows, packing.smallest)
            if packing.n_conflicts >= _CANDIDATES:
                return
            yield work

    def _find_by_minimax(self, rows: np.ndarray) -> Working[bool]:
        """Keep a conflict among these rows and return true, if there is one. Either way x moves to the LP's optimum."""
        part, units = self._problem.subset(rows), self._units.subset(rows)
        solution = least_worst_shortfall(part, units, self._run, self._rng)
        yield SLICE
        self.x = solution.x
        if solution.y is None:
            return False
        y = certificates.farkas_certificate(part.replace(weight=np.inf), units, solution.y, self._tolerance)
        if y is not None:
            self._keep(rows, y)
        return y is not None

    def _filter_by_pivots(self, perturbation: float) -> Work:
        """Leave out each row in turn. Either the others can hold, so it is needed, or they conflict without it.

        Where rounding allows neither conclusion, this ends with `is_irreducible` still false.
        """
        rows = self._conflict()
        simplex = self._simplex(rows, perturbation)
        if simplex is None:
            return
        source, units = simplex.source, self._units.subset(rows)
        is_needed = self._needed[rows]
        is_member = np.ones(len(rows) + self._problem.n, bool)  # of the shrinking conflict; the bounds always are
        members = is_member[: len(rows)]  # a view
        while len(untested := np.flatnonzero(members & ~is_needed)):
            # A violated row goes first: if it is the only one, the others hold already.
            left_out = untested[np.isin(untested, source[simplex.violated]).argmax()]
            others = is_member[source] & (source != left_out)
            y = yield from self._satisfy_all(simplex, others, units)
            if y is None and not simplex.violated[others].any():
                is_needed[left_out] = True
            elif y is not None and np.count_nonzero(y) < members.sum():
                self._keep(rows, y)
                members[:] = y != 0
            else:
                return
        # If the perturbation let all the rows hold at once, that each part of them can hold says nothing.
        self.is_irreducible = bool(simplex.violated[is_member[source]].any())

    def _satisfy_all(self, simplex: Simplex, wanted: np.ndarray, units: Units) -> Working[np.ndarray | None]:
        """Satisfy the `wanted` half-spaces one by one. At the first that fails, return any certificate."""
        is_waiting = wanted & simplex.violated
        for target in np.flatnonzero(is_waiting).tolist():
            y = yield from satisfy_or_certify(simplex, target, wanted & ~is_waiting, units, self._tolerance)
            if simplex.violated[target]:
                return y
            is_waiting[target] = False
        return None

    def _filter_by_minimax(self) -> Work:
        """The same filter, with an LP for each row that `needed_rows` does not settle."""
        while not self._needed[self._conflict()].all():
            rows = self._conflict()
            left_out = rows[~self._needed[rows]][0]
            others = rows[rows != left_out]
            if len(others) and (yield from self._find_by_minimax(others)):
                self._mark_needed()
            elif len(others) == 0 or self._x_satisfies(others):
                self._needed[left_out] = True
            else:
                return
        self.is_irreducible = True

    def _mark_needed(self) -> None:
        assert self.y is not None
        rows = self._conflict()
        part, units = self._problem.subset(rows), self._units.subset(rows)
        self._needed[rows] |= needed_rows(part, units, self.x, self.y[rows], self._tolerance)
        self.is_irreducible = bool(self._needed[rows].all())

    def _conflict(self) -> np.ndarray:
        assert self.y is not None
        return np.flatnonzero(self.y)

    def _keep(self, rows: np.ndarray, y: np.ndarray) -> None:
        """Take the conflict that has these multipliers for these rows."""
        self.y = np.zeros(self._problem.m)
        self.y[rows] = y / np.abs(y).max()

    def _x_satisfies(self, rows: np.ndarray) -> bool:
        all_hard = self._problem.subset(rows).replace(weight=np.inf)
        return optimality.tally(all_hard, self._units.subset(rows), self.x).primal_error <= self._tolerance

    def _simplex(self, rows: np.ndarray, perturbation: float) -> Simplex | None:
        """None if the rows touch too many columns for its dense inverse."""
        system = Halfspaces(self._problem.subset(rows), self._tolerance)
        if system.n > _MOST_COLUMNS:
            return None
        return Simplex(system, self.x, self._rng, self._tolerance, perturbation)
