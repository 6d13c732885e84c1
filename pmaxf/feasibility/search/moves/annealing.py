"""Simulated annealing, one coordinate at a time, on a logarithmic scale (a heat-bath, or Gibbs, sampler).

For each coordinate in turn, a step lays a grid of values around the present one, counts the violated weight at each,
and draws one with Boltzmann weight. A *sweep* over all coordinates costs about two products with A, where one pivot
costs a product and n² more. It does best where the variables span many orders of magnitude and a few terms decide
each row, as in broadcasting systems. Whether it suits a system is measured as it runs.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from pmaxf.feasibility.search.incumbent import Incumbent
from pmaxf.feasibility.search.moves.draws import log_uniform
from pmaxf.feasibility.simplex.halfspaces import Halfspaces
from pmaxf.feasibility.work import SLICE, Working
from pmaxf.parallel.compiled import inner, kernel

# A run cools geometrically. Temperatures are in typical row weights.
_FIRST_TEMPERATURES = (0.5, 4.0)  # each run draws one from this range
_LAST_TEMPERATURE = 0.1  # at which a row is hardly ever lost
_FIRST_SWEEPS = 50  # few, as most systems do not suit annealing
_MOST_SWEEPS = 1600
_GOOD_LAG = 0.5  # a run with no larger `Incumbent.lag` doubles the length of the next
_SWEEPS_AT_ONCE = 50  # between fresh computations of the slacks, which clear their rounding errors

# A step's grid.
_OCTAVES = (0.02, 30.0)  # how far it reaches on each side; each step draws from this range
_POINTS = 32  # on each side
_NEGLIGIBLE = 12.0  # a value this many temperatures worse than the best is never drawn
_FARTHEST = 1e3  # times the largest limit or coordinate
_HARD_WEIGHT = 1e9
_OCTAVE_BITS = 2.0**52  # doubling a float64 adds this to its bits

# Measured costs.
_STEP_WORK = 2700.0
_ENTRY_WORK = 14.0
_CROSSING_WORK = 80.0


class _ByColumn(NamedTuple):
    """The half-spaces' G as CSC, and each coordinate's scale and bounds."""

    starts: np.ndarray
    rows: np.ndarray
    values: np.ndarray
    reciprocals: np.ndarray  # of the values
    floors: np.ndarray  # below its floor a coordinate's scale is linear, so that it can cross zero
    lower: np.ndarray
    upper: np.ndarray


class _Steps(NamedTuple):
    """The random choices of some steps, with one entry for each."""

    columns: np.ndarray
    temperatures: np.ndarray
    octaves: np.ndarray
    uniforms: np.ndarray


class Annealing:
    """All rows are on one rank."""

    def __init__(self, best: Incumbent, rng: np.random.Generator) -> None:
        self._best, self._rng = best, rng
        self._system = system = Halfspaces(best.problem, best.tolerance)
        self._columns = _columns_of(system, best.x)
        self._weight = np.where(system.is_bound, 0.0, np.minimum(system.weight, _HARD_WEIGHT))
        self._sweeps = _FIRST_SWEEPS

    def opening(self) -> Working[bool]:
        """Ever longer runs, for as long as they gain. Returns whether any did, and so whether more are worth trying."""
        yield self._system.building_work
        first, before = self._best.weight, np.inf
        while self._best.weight < before:
            before = self._best.weight
            yield from self.run()
        return before < first

    def run(self, attempt: int = 0) -> Working[float]:
        """Anneal from the best point, and return the weight reached."""
        best, system, rng, n = self._best, self._system, self._rng, self._system.n
        point = np.clip(system.scaled(best.x), self._columns.lower, self._columns.upper)
        h = system.limits_eased_to(point, best.violated)
        schedule = np.geomspace(log_uniform(rng, _FIRST_TEMPERATURES), _LAST_TEMPERATURE, self._sweeps)
        sweep_work = _ENTRY_WORK * system.G.nnz + _STEP_WORK * n
        at_once = int(np.clip(SLICE / sweep_work, 1, _SWEEPS_AT_ONCE))
        scratch = np.empty(len(system) + 1, np.uint64), np.empty(2 * _POINTS + 1)
        for first in range(0, len(schedule), at_once):
            temperatures = schedule[first : first + at_once]
            n_steps = n * len(temperatures)
            steps = _Steps(
                columns=np.tile(rng.permutation(n), len(temperatures)),
                temperatures=np.repeat(temperatures, n),
                octaves=log_uniform(rng, _OCTAVES, n_steps),
                uniforms=rng.random(n_steps),
            )
            n_crossings = _anneal(self._columns, self._weight, steps, point, system.G @ point - h, *scratch)
            yield len(temperatures) * sweep_work + _CROSSING_WORK * n_crossings + best.pass_work
        weight, _ = best.offer(system.unscaled(point, best.x))
        if best.lag(weight) <= _GOOD_LAG:
            self._sweeps = min(2 * self._sweeps, _MOST_SWEEPS)
        return weight


def _columns_of(system: Halfspaces, x: np.ndarray) -> _ByColumn:
    matrix, problem = system.transposed, system.problem
    starts, rows = matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32)
    # A floor is the least value at which one term alone reaches a limit.
    reaching = system.limit_sizes[rows] / np.abs(matrix.data)
    floors = np.minimum.reduceat(np.append(reaching, np.inf), starts[:-1])
    # An open direction has ever more grid points far out, so a free variable would drift along it without end.
    farthest = _FARTHEST * max(system.limit_sizes.max(), np.abs(system.scaled(x)).max())
    lower = np.maximum(system.scaled(problem.lower), -farthest)
    upper = np.minimum(system.scaled(problem.upper), farthest)
    return _ByColumn(starts, rows, matrix.data, 1 / matrix.data, floors, lower, upper)


@inner
def _to_octaves(x: float, floor: float) -> float:
    """About sign(x)·log₂(1 + |x|/floor). The bits of a float are a logarithm that is linear between powers of two."""
    octaves = (np.float64(abs(x) + floor).view(np.int64) - np.float64(floor).view(np.int64)) / _OCTAVE_BITS
    return octaves if x >= 0.0 else -octaves


@inner
def _from_octaves(octaves: float, floor: float) -> float:
    size = np.int64(np.float64(floor).view(np.int64) + np.int64(abs(octaves) * _OCTAVE_BITS)).view(np.float64) - floor
    return size if octaves >= 0.0 else -size


@inner
def _draw(rises: np.ndarray, first: int, last: int, temperature: float, uniform: float) -> int:
    """A position from `first` to `last`, with Boltzmann weight. `rises` is overwritten by the running sum of those."""
    least = 0.0
    for i in range(first, last + 1):
        least = min(least, rises[i])
    total, rise, chance = 0.0, np.inf, 0.0
    for i in range(first, last + 1):
        if rises[i] != rise:  # neighbours are mostly equal, which spares the exponential
            rise = rises[i]
            chance = np.exp((least - rise) / temperature) if rise < least + _NEGLIGIBLE * temperature else 0.0
        total += chance
        rises[i] = total
    position = first
    while rises[position] < uniform * total and position < last:
        position += 1
    return position


@kernel
def _anneal(
    columns: _ByColumn,
    weight: np.ndarray,
    steps: _Steps,
    x: np.ndarray,
    slack: np.ndarray,
    crossed: np.ndarray,
    rises: np.ndarray,
) -> float:
    """Make the steps on x and its `slack`. The last two arrays are scratch space.

    Returns how many rows changed sides within the grids, for the count of work.
    """
    rows, values, reciprocals = columns.rows, columns.values, columns.reciprocals
    n_crossings = 0.0
    for t in range(len(steps.columns)):
        # The grid: `_POINTS` values on each side of x[j], evenly spaced in octaves, and cut off at the bounds.
        j, octaves = steps.columns[t], steps.octaves[t]
        floor, lower, upper = columns.floors[j], columns.lower[j], columns.upper[j]
        spacing = octaves / _POINTS
        here = _to_octaves(x[j], floor)
        lowest = max(lower, _from_octaves(here - octaves, floor))
        highest = min(upper, _from_octaves(here + octaves, floor))
        points_below = min(int(np.ceil((here - _to_octaves(lowest, floor)) / spacing)), _POINTS)
        points_above = min(int(np.ceil((_to_octaves(highest, floor) - here) / spacing)), _POINTS)

        # Few rows change sides within the grid, so their entries are first picked out, without a branch.
        first_entry, last_entry = uint64(columns.starts[j]), uint64(columns.starts[j + 1])
        least_change, most_change = lowest - x[j], highest - x[j]
        n_crossed = uint64(0)
        for k in range(first_entry, last_entry):
            change = -slack[rows[k]] * reciprocals[k]
            crossed[n_crossed] = k
            n_crossed += uint64((change >= least_change) & (change <= most_change))
        n_crossings += n_crossed

        # `rises` becomes the change in the violated weight at each grid point, summed outwards from the middle.
        for i in range(len(rises)):
            rises[i] = 0.0
        for k in crossed[:n_crossed]:
            row = rows[k]
            holds = slack[row] >= 0.0
            distance = abs(_to_octaves(x[j] - slack[row] * reciprocals[k], floor) - here)
            offset = min(int(distance / spacing) + 1, _POINTS)
            is_above = holds != (values[k] > 0.0)
            rises[_POINTS + (offset if is_above else -offset)] += weight[row] if holds else -weight[row]
        for i in range(1, _POINTS + 1):
            rises[_POINTS + i] += rises[_POINTS + i - 1]
            rises[_POINTS - i] += rises[_POINTS - i + 1]

        first, last = _POINTS - max(points_below, 0), _POINTS + max(points_above, 0)
        offset = _draw(rises, first, last, steps.temperatures[t], steps.uniforms[t]) - _POINTS
        if offset != 0:
            value = min(max(_from_octaves(here + offset * spacing, floor), lower), upper)
            change = value - x[j]
            x[j] = value
            for k in range(first_entry, last_entry):
                slack[rows[k]] += change * values[k]
    return n_crossings
