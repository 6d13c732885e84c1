"""The compiled arithmetic of `scan`, on one chunk of rows.

`_assess` and `_scores` are the rules for one row: its dual at the anchor and at the new point, and its score in each
reservoir. `add_up` applies them to every row, and `scores_at` again to the few that were drawn. The rules choose by
conditional expressions and `&`, and never branch, so that the compiler can take several rows at once.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import uint64
from numba.extending import register_jitable

from pmaxf.ipm.working_set.passes.reservoirs import RESERVOIRS
from pmaxf.parallel.compiled import OPTIONS, kernel
from pmaxf.rows.kernels import entry_at, row_at, span_of
from pmaxf.rows.sampling import lot

OMITTED, DRAWN, PINNED = 0, 1, 2
"""What part a row had in the last subproblem."""

_FRACTIONS_PER_OCTAVE, _FRACTION_COUNT = 2, 80
FRACTIONS = 2.0 ** (np.arange(1 - _FRACTION_COUNT, 1) / _FRACTIONS_PER_OCTAVE)
"""The shorter steps that a pass also judges, in rising order."""

_JUST_PAST = 1e-9  # of the step: a tied row may start this far past its limit, and still crosses it
_TINY = 1e-300
_VIOLATED_FIRST = 1e150  # more than the score of any hard row that holds


# A chunk is one array, with a line for each of these quantities and a column for each row. Lines 0 and 1 are the
# activities at the two points: the anchor, which is "old", and the "new" one that is being tried. A blend says how far
# from its least dual to its greatest a tied row's lies.
SIZE, INFLUENCE, B, B_UPPER, WEIGHT, OLD_BLEND, NEW_BLEND, PART, CHUNK_LINES = range(2, 11)


class PassConstants(NamedTuple):
    """Distances are in units of a row's size. The slot and the tolerances are those of the two `anchor.Anchor`s."""

    new_slot: int
    influence_line: int
    """`SIZE` where the influence is just the size."""
    old_tie_distance: float
    new_tie_distance: float
    hard_tolerance: float
    """A hard row that misses by no more than this holds."""
    borderline: float
    """A row this near its limit may or may not be listed as violated."""
    even_distance: float
    """In the spread reservoir, a nearer row counts as being this far away."""
    mean_size: float
    influence_share: float
    """How much of a row's scale in the band comes from its influence."""
    has_anchor: bool
    has_point: bool
    """If not, every row counts as equally near."""
    samples_ties: bool
    samples_violated: bool


class PassSums(NamedTuple):
    """Over rows, at the new point."""

    cost: float
    """The soft rows' violations times their weights."""
    linearisation_error: float
    """By how much the cost exceeds the tangents at the anchor. Only rows that changed sides add to it."""
    omitted_error: float
    """The same for the rows that the subproblem left out. If it is zero, the subproblem was exact."""
    total_size: float
    """The soft rows' weights times their sizes."""
    dual_change: float
    """The changes of the duals times the rows' sizes. The gradient's rounding is in proportion."""
    soft: float
    """This and the following are counts of rows."""
    violated: float
    """By more than a tie."""
    omitted_violated: float
    """By any amount, which is what the answer lists unless a row is borderline."""
    omitted_borderline: float
    """Omitted rows within `PassConstants.borderline` of a limit."""
    hard_violated: float
    """Omitted hard rows that do not hold."""


@kernel
def products(
    block: Any, index: np.ndarray, start: int, stop: int, points: np.ndarray, scale: np.ndarray, out: np.ndarray
) -> None:
    """The rows times each of two points, and their 2-norms under the column `scale`, from one reading of the rows."""
    x, other = points[0], points[1]
    for position in range(start, stop):
        i = row_at(index, position)
        first, last = span_of(block, i)
        at_x = at_other = size = 0.0
        for k in range(first, last):
            j, value = entry_at(block, i, k)
            at_x += value * x[j]
            at_other += value * other[j]
            size += (value * scale[j]) ** 2
        place = uint64(position - start)
        out[0, place], out[1, place], out[SIZE, place] = at_x, at_other, size
    sizes = out[SIZE]
    for k in range(uint64(stop - start)):  # a loop of its own vectorises
        sizes[k] = np.sqrt(sizes[k])


@register_jitable(forceinline=True, **OPTIONS)
def _dual_range(below: float, above: float, weight: float, near: float) -> tuple[float, float]:
    """The duals that suit a soft row which falls so far short of each limit. They differ only if it is tied."""
    low = -weight if above >= -near else weight if below > near else 0.0
    high = weight if below >= -near else -weight if above > near else 0.0
    return low, high


@kernel
def dual_ranges(
    activity: np.ndarray, size: np.ndarray, b: np.ndarray, b_upper: np.ndarray, weight: np.ndarray, tie: float
) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest dual that suits each row at this activity. Hard rows get zeros."""
    low, high = np.empty(len(size)), np.empty(len(size))
    for i in range(len(size)):
        soft = weight[i] if weight[i] < np.inf else 0.0
        low[i], high[i] = _dual_range(b[i] - activity[i], activity[i] - b_upper[i], soft, tie * size[i])
    return low, high


@register_jitable(forceinline=True, **OPTIONS)
def _assess(rows: np.ndarray, i: Any, constants: PassConstants) -> Any:
    """A row's old and new dual, its shortfall and linearisation error at the new point, and whether it is tied."""
    size, b, b_upper = rows[SIZE, i], rows[B, i], rows[B_UPPER, i]
    weight = rows[WEIGHT, i] if rows[WEIGHT, i] < np.inf else 0.0

    activity = rows[uint64(1 - constants.new_slot), i]
    old_weight = weight if constants.has_anchor else 0.0
    low, high = _dual_range(b - activity, activity - b_upper, old_weight, constants.old_tie_distance * size)
    old = low + (high - low) * rows[OLD_BLEND, i]

    activity = rows[uint64(constants.new_slot), i]
    below, above = b - activity, activity - b_upper
    low, high = _dual_range(below, above, weight, constants.new_tie_distance * size)
    new = low + (high - low) * rows[NEW_BLEND, i]
    shortfall, is_tied = max(below, above), low != high

    on_tangent = old * below if old > 0 else -old * above if old < 0 else 0.0
    error = weight * max(shortfall, 0.0) - on_tangent if (old != new) | is_tied else 0.0
    return old, new, shortfall, error, is_tied


@register_jitable(forceinline=True, **OPTIONS)
def _scores(rows: np.ndarray, i: Any, constants: PassConstants, shortfall: float, error: float, is_tied: bool) -> Any:
    """A row's score in each of the reservoirs that `reservoirs.Quotas` describes, given what `_assess` has found."""
    size, influence, part = rows[SIZE, i], rows[uint64(constants.influence_line), i], rows[PART, i]
    is_hard = rows[WEIGHT, i] == np.inf
    weight = 0.0 if is_hard else rows[WEIGHT, i]

    # `move` is how far the row moves with x: its size, but a small row in a weak direction moves as far as any other.
    move = max(size, min(influence, constants.mean_size))
    distance = max(abs(shortfall), constants.new_tie_distance * size) + _TINY
    nearness = move / max(distance, constants.even_distance * move) if constants.has_point else 1.0
    importance = weight * (size + influence)

    # Soft rows. The band's score falls as the eighth power of the distance, which makes it nearly a cut-off. Tied rows
    # that are being sampled go to the reservoir `anywhere` alone.
    is_sampled_tie = is_tied & constants.samples_ties
    spread = 0.0 if is_sampled_tie else importance * nearness
    band = (move + constants.influence_share * (influence - move)) / distance
    band = _fourth_power(band * band) if (weight > 0) & (not is_sampled_tie) else 0.0
    is_wanted = is_tied if constants.samples_ties else (shortfall > 0) | (not constants.samples_violated)
    anywhere = importance if is_wanted else 0.0
    blocking = error if (part == OMITTED) & (not is_tied) else 0.0

    # The hard reservoir takes pinned rows first, then violated hard rows by their violation, then near ones.
    per_size = 1 / (size + _TINY)
    is_violated = (shortfall > constants.hard_tolerance * size) & constants.has_point
    hard = (size + influence) * per_size * _fourth_power(nearness)
    hard = min(_VIOLATED_FIRST * _fourth_power(shortfall * per_size), 1 / _TINY) if is_violated else hard
    hard = np.inf if part == PINNED else hard if is_hard else 0.0
    return spread, band, anywhere, hard, blocking


@register_jitable(forceinline=True, **OPTIONS)
def _fourth_power(value: float) -> float:
    return (value * value) * (value * value)


@kernel
def add_up(
    rows: np.ndarray,
    count: int,
    constants: PassConstants,
    first_row: int,
    seed: int,
    rates: np.ndarray,
    duals: np.ndarray,
    marks: np.ndarray,
) -> tuple[float, ...]:
    """The fields of `PassSums`. The lines of `duals` get the old duals and their changes.

    The lines of `marks` get whether each row is violated, has changed its dual, and is drawn at these rates.
    """
    cost = errors = omitted_error = total_size = dual_change = 0.0
    soft = violated = omitted_violated = omitted_borderline = hard_violated = 0.0
    rate = rates[0], rates[1], rates[2], rates[3], rates[4]
    for position in range(count):
        i = uint64(position)
        old, new, shortfall, error, is_tied = _assess(rows, i, constants)
        score = _scores(rows, i, constants, shortfall, error, is_tied)
        size, is_omitted, weight = rows[SIZE, i], rows[PART, i] == OMITTED, rows[WEIGHT, i]
        is_hard, weight = weight == np.inf, weight if weight < np.inf else 0.0
        cost += weight * max(shortfall, 0.0)
        errors += error
        omitted_error += error if is_omitted else 0.0
        total_size += weight * size
        dual_change += abs(new - old) * size
        soft += 1.0 if weight > 0 else 0.0
        violated += 1.0 if shortfall > constants.new_tie_distance * size else 0.0
        omitted_violated += 1.0 if is_omitted & (shortfall > 0) else 0.0
        omitted_borderline += 1.0 if is_omitted & (abs(shortfall) < constants.borderline * size) else 0.0
        hard_violated += 1.0 if is_omitted & is_hard & (shortfall > constants.hard_tolerance * size) else 0.0
        duals[0, i], duals[1, i] = old, new - old
        marks[0, i], marks[1, i] = shortfall > 0, new != old
        own_lot = lot(first_row + position, seed)
        is_sampled = (own_lot < rate[0] * score[0]) | (own_lot < rate[1] * score[1]) | (own_lot < rate[2] * score[2])
        marks[2, i] = is_sampled | (own_lot < rate[3] * score[3]) | (own_lot < rate[4] * score[4])
    return (
        cost,
        errors,
        omitted_error,
        total_size,
        dual_change,
        soft,
        violated,
        omitted_violated,
        omitted_borderline,
        hard_violated,
    )


@kernel
def add_crossings(rows: np.ndarray, new_slot: int, positions: np.ndarray, slopes: np.ndarray) -> None:
    """For each of the `FRACTIONS`, add the slope that these rows gain by crossing a limit since the fraction before."""
    for i in positions:
        old, weight = rows[1 - new_slot, i], rows[WEIGHT, i]
        move = rows[new_slot, i] - old
        for limit in (rows[B, i], rows[B_UPPER, i]):
            fraction = (limit - old) / move
            if -_JUST_PAST < fraction <= 1:
                below_one = int(-_FRACTIONS_PER_OCTAVE * np.log2(max(fraction, _TINY)))
                slopes[max(_FRACTION_COUNT - 1 - below_one, 0)] += weight * abs(move)


@kernel
def scores_at(
    rows: np.ndarray, constants: PassConstants, first_row: int, seed: int, positions: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each of the rows at these positions: its new dual, its lot, and a line of scores."""
    duals, lots, scores = np.empty(len(positions)), np.empty(len(positions)), np.empty((len(positions), RESERVOIRS))
    for place, position in enumerate(positions):
        _, duals[place], shortfall, error, is_tied = _assess(rows, uint64(position), constants)
        score = _scores(rows, uint64(position), constants, shortfall, error, is_tied)
        lots[place] = lot(first_row + position, seed)
        for reservoir in range(RESERVOIRS):
            scores[place, reservoir] = score[reservoir]
    return duals, lots, scores
