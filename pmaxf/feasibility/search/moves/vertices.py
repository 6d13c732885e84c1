"""`VertexMoves`: the moves on the compiled simplex method, for rows that one rank holds, with few enough columns.

- *Restarting* is `removal` from all rows, under random weights. It finds other basins.
- *Probing* is removal that tries out each candidate. It finds the few rows that are to blame in a structured model.
- *Rebuilding* takes back some violated rows and removes again, which is iterated local search.
- *Walking* is simulated annealing over the vertices. It wins the last few rows of noisy data.
"""

import numpy as np

from pmaxf.feasibility.conflicts.packing import Packing
from pmaxf.feasibility.counting import is_at_most
from pmaxf.feasibility.search.incumbent import Incumbent
from pmaxf.feasibility.search.moves.draws import log_uniform
from pmaxf.feasibility.search.moves.removal import remove, remove_by_probing
from pmaxf.feasibility.simplex.halfspaces import Halfspaces
from pmaxf.feasibility.simplex.vertex import Simplex, pivot_work
from pmaxf.feasibility.work import CALL, SECOND, Shared, Work, Working, repeated

# A pair is a range from which each attempt draws. *Noise* is the spread of the lognormal factors on the rows' costs,
# and a *fraction* is the part of the violated rows that a round of removal gives up.
_LEAST_NOISE = 1e-3  # breaks ties

_RESTART_NOISE = 1.2  # at most, and mostly far less
_RESTART_FRACTION = 0.03
_BALANCING_POWERS = (0.4, 1.0)  # at one, the violated rows together weigh as much as all the others

_MOST_PROBED = 300  # violated rows; each costs a dozen LPs
_PROBES = (7, 2)  # Chinneck's thorough and quick settings; attempts alternate between the two

_REBUILD_NOISES = (0.08, 0.6)
_REBUILD_FRACTIONS = (0.05, 0.2)
_TAKEN_PARTS = (0.03, 0.3)  # of the violated rows, that are taken back
_LEAST_TAKEN = 2  # besides that part
_MOST_TAKEN_PER_COLUMN = 10  # the violated rows count only up to this many, as x can reach no more
_CHAIN_TEMPERATURE = 0.8  # in typical weights, at which a worse point is accepted
_CHAIN_DRIFT = 2.5  # in typical weights: a chain that is this much worse than the best point starts from that again

_WALK_PIVOTS = (1500, 15_000)  # fewer, in proportion, if the system has fewer entries than the first number
_LONGEST_WALK = 0.2 * SECOND
_WALK_TEMPERATURES = (0.35, 1.05)  # in row weights
_EXCHANGE_CHANCES = (0.05, 0.3, 1.0)

_SETTLING_FRACTION = 0.2
_SETTLING_PART = 1 / 8  # of the violated rows, the most that settling tries to win

_LEAST_PACKINGS = 2
_HOPEFUL_RATIO = 1.5  # more follow while the best weight is within this ratio of the bound, plus one row
_PACKING_PAUSE = 50 * CALL  # otherwise, before it looks again

# Shares of the work. A hop frees one of n rows, so with many columns a walk takes longer to try them all.
_RESTARTING_SHARE = _REBUILDING_SHARE = _WALKING_SHARE = 3.0
_WALKING_SHARE_PER_COLUMN = 0.03
_PROBING_SHARE = 1.5
_PACKING_SHARE = 1.0

# The work that these moves ask for, in pivots: so many for each entry, up to a number that grows with the columns.
_PIVOTS_PER_ENTRY = 60
_MOST_PIVOTS = 1.4e5
_MOST_PIVOTS_PER_COLUMN = 400


class VertexMoves:
    """`walking` and `rebuilding` go on for as long as they are given work."""

    def __init__(self, best: Incumbent, rng: np.random.Generator) -> None:
        self._best, self._rng, problem = best, rng, best.problem
        self.system = system = Halfspaces(problem, best.tolerance)
        self.can_move = not system.is_bound.all()
        pivots = min(_PIVOTS_PER_ENTRY * problem.m * system.n, _MOST_PIVOTS + _MOST_PIVOTS_PER_COLUMN * system.n)
        self.wanted_work = pivots * pivot_work(problem.m + system.n, system.n, problem.entries)
        self._best_vertex: Simplex | None = None
        """The latest vertex that was as good as the incumbent."""
        self._best_vertex_weight = np.inf

    def opening(self, origin: np.ndarray) -> Work:
        return iter(())

    def shares(self, origin: np.ndarray) -> list[Shared]:
        best = self._best
        shares = [
            Shared(self.walking(), _WALKING_SHARE + _WALKING_SHARE_PER_COLUMN * self.system.n),
            Shared(best.with_backoff(self.restart), _RESTARTING_SHARE),
            Shared(self.rebuilding(), _REBUILDING_SHARE),
            Shared(repeated(self._pack), _PACKING_SHARE),
        ]
        if best.violated.sum() <= _MOST_PROBED:
            shares.append(Shared(best.with_backoff(self.probe), _PROBING_SHARE))
        return shares

    def walking(self) -> Work:
        while True:
            yield from self._walk((yield from self._at_best()))

    def rebuilding(self) -> Work:
        """Each attempt starts from the last one that was not much worse, so their chain can leave a local minimum."""
        typical = self.system.typical_weight
        chain = yield from self._at_best()
        while True:
            if chain.violated_weight > self._best.weight + _CHAIN_DRIFT * typical:
                chain = yield from self._at_best()
            trial = chain.copy()
            yield from self._rebuild(trial)
            if trial.violated_weight <= chain.violated_weight + typical * self._rng.exponential(_CHAIN_TEMPERATURE):
                chain = trial

    def restart(self, attempt: int) -> Working[float]:
        """Remove from all rows. Returns the weight reached."""
        simplex = yield from self._at_best()
        emphasis = self._emphasis(_RESTART_NOISE * self._rng.random() ** 2 if attempt else 0.0)
        if attempt % 2:
            # An elastic LP gives up a small class whole, unless it weighs about as much as the large one.
            ratio = len(emphasis) / (1 + simplex.violated.sum())
            emphasis[simplex.violated] *= ratio ** self._rng.uniform(*_BALANCING_POWERS)
        yield from remove(simplex, emphasis, _RESTART_FRACTION)
        yield from self._offer(simplex)
        return simplex.violated_weight

    def probe(self, attempt: int) -> Working[float]:
        """Remove from all rows with probes, then walk. Returns the weight reached."""
        simplex = yield from self._at_best()
        emphasis = self._emphasis(self._rng.random() if attempt else 0.0)
        yield from remove_by_probing(simplex, emphasis, _PROBES[attempt % len(_PROBES)])
        yield from self._offer(simplex)
        yield from self._walk(simplex)
        return simplex.violated_weight

    def bound(self) -> Work:
        """Raise the lower bound by packing conflicts once."""
        best = self._best
        packing = Packing((yield from self._at_best()), best.units, best.tolerance)
        for work in packing.grow(self._rng):
            best.bound = max(best.bound, self.system.constant_weight + packing.bound)
            yield work

    def settle(self, x: np.ndarray) -> Working[float]:
        """From x, try for the equalities and the nearest other violated rows, then walk. Returns the weight."""
        simplex = yield from self._at(x)
        given_up = simplex.violated & ~self.system.is_equality
        rows = np.flatnonzero(given_up)
        n_taken = min(self.system.n, int(_SETTLING_PART * len(rows)))
        given_up[rows[np.argsort(simplex.shortfalls()[rows])[:n_taken]]] = False
        yield from remove(simplex, self._emphasis(0.0), _SETTLING_FRACTION, given_up)
        yield from self._offer(simplex)
        yield from self._walk(simplex)
        return simplex.violated_weight

    def _pack(self, attempt: int) -> Work:
        """Each packing takes the rows in another order, so it is worth repeating while there is hope of a proof."""
        best = self._best
        if attempt < _LEAST_PACKINGS or best.weight <= _HOPEFUL_RATIO * best.bound + self.system.typical_weight:
            yield from self.bound()
        else:
            yield -_PACKING_PAUSE

    def _rebuild(self, simplex: Simplex) -> Work:
        """Take back some of the nearest violated rows, and remove again under other costs."""
        rng = self._rng
        emphasis = self._emphasis(log_uniform(rng, _REBUILD_NOISES))
        given_up = simplex.violated
        rows = np.flatnonzero(given_up)
        in_reach = min(len(rows), _MOST_TAKEN_PER_COLUMN * self.system.n)
        n_taken = _LEAST_TAKEN + int(in_reach * log_uniform(rng, _TAKEN_PARTS))
        distances = (simplex.shortfalls() * emphasis / simplex.weight)[rows] * (1 + rng.random(len(rows)))
        given_up[rows[np.argsort(distances)[:n_taken]]] = False
        yield from remove(simplex, emphasis, log_uniform(rng, _REBUILD_FRACTIONS), given_up)
        yield from self._offer(simplex)

    def _walk(self, simplex: Simplex) -> Work:
        rng = self._rng
        pivots = log_uniform(rng, _WALK_PIVOTS) * min(1.0, len(self.system) * self.system.n / _WALK_PIVOTS[0])
        # Where weights differ, the temperature must at times be enough to give up a heavy row.
        row_weight = rng.choice(simplex.weight)
        temperature = log_uniform(rng, _WALK_TEMPERATURES) * (row_weight if row_weight < np.inf else 1.0)
        work = min(pivots * simplex.pivot_work, _LONGEST_WALK)
        yield from simplex.walk(temperature, work, rng.choice(_EXCHANGE_CHANCES))
        yield from self._offer(simplex)

    def _emphasis(self, noise: float) -> np.ndarray:
        """A random factor for each half-space's cost."""
        return self._rng.lognormal(0.0, noise + _LEAST_NOISE, len(self.system))

    def _at(self, x: np.ndarray) -> Working[Simplex]:
        simplex = Simplex(self.system, x, self._rng, self._best.tolerance)
        yield from simplex.satisfy_hard_rows()
        return simplex

    def _at_best(self) -> Working[Simplex]:
        """A vertex that is as good as the incumbent, for the caller to change."""
        if self._best_vertex is None or self._best.weight < self._best_vertex_weight:
            simplex = yield from self._at(self._best.x)
            self._best_vertex, self._best_vertex_weight = simplex, self._best.weight
            yield simplex.take_work()
        return self._best_vertex.copy()

    def _offer(self, simplex: Simplex) -> Work:
        """Offer a vertex that beats the incumbent. One that ties is the next start, so the moves cross plateaus."""
        best, promised = self._best, simplex.violated_weight
        if not is_at_most(best.weight, promised):
            yield from best.offer_solution(simplex.point())
        if is_at_most(best.weight, promised) and is_at_most(promised, best.weight):
            self._best_vertex, self._best_vertex_weight = simplex.copy(), best.weight
        yield simplex.take_work()
