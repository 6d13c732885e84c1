"""Convert between doubles and their decimal text, in bulk and exactly.

Reading takes Clinger's fast path (1990) for short numbers, and the method of Eisel and Lemire (2021) for those of up
to 18 digits. The few that neither settles go to NumPy's parser, which is exact but several times slower.
"""

import math
from fractions import Fraction
from typing import Any

import numpy as np
import orjson

from pmaxf.io.lp_mps.words import SPACE
from pmaxf.parallel.compiled import kernel

PLUS, MINUS, POINT, ZERO, NINE, LETTER_E = b"+-.09e"
LOWER_CASE = 32
"""The bit that makes an ASCII letter lower case."""

_LETTER_D = ord("d")  # Fortran writes 1D5 for 1E5
_INFINITIES = {sign + word: float(sign + word) for sign in (b"", b"+", b"-") for word in (b"inf", b"infinity")}
_LARGEST_DIGITS = 2**63 // 10 - 1  # one more digit still fits in 64 bits
_LARGEST_EXPONENT = 10**9  # larger ones are cut to this, so that they cannot overflow
_EXACT_POWERS = np.array([float(10**power) for power in range(23)])  # the powers of ten that a double holds exactly

# 10^power is _LEADING_BITS × _SCALES at power + _LARGEST_POWER: its first 64 bits, rounded down, and a power of two.
_LARGEST_POWER = 200
_POWERS = range(-_LARGEST_POWER, _LARGEST_POWER + 1)
_SCALES = np.array([2.0 ** (math.floor(power * math.log2(10)) - 63) for power in _POWERS])
_LEADING_BITS = np.array(
    [Fraction(10) ** power // Fraction(scale) for power, scale in zip(_POWERS, _SCALES, strict=True)], np.uint64
)


def to_numbers(text: bytes, spans: np.ndarray) -> np.ndarray:
    """The nearest double to each word, or NaN if it is no number. An empty word is 1, as an omitted coefficient is."""
    values = np.empty(len(spans))
    is_unsettled = np.zeros(len(spans), np.bool_)
    unsettled_text = np.empty(np.sum(spans[:, 1] - spans[:, 0]) + len(spans), np.uint8)
    if size := _convert(np.frombuffer(text, np.uint8), spans, values, is_unsettled, unsettled_text):
        values[is_unsettled] = np.fromstring(unsettled_text[:size].tobytes(), sep=" ")
    for at in np.flatnonzero(np.isnan(values)):
        word = text[slice(*spans[at])].lower()
        values[at] = _INFINITIES.get(word, np.nan)
    return values


def to_texts(values: np.ndarray, *, before: str = "", after: str = "") -> np.ndarray:
    """For each finite number, the shortest text that reads back as it, between `before` and `after`.

    A plus sign that ends `before` gives way to a number's minus sign. The texts are an array of objects.
    """
    if not len(values):
        return np.empty(0, object)
    # Spelling the numbers is most of a writer's work, and orjson does it many times faster than `repr`.
    listed = orjson.dumps(np.ascontiguousarray(values, np.float64), option=orjson.OPT_SERIALIZE_NUMPY).decode()
    framed = before + listed[1:-1].replace(",", f"{after},{before}") + after
    if before.endswith("+"):
        framed = framed.replace("+-", "-")
    return np.fromiter(framed.split(","), object, len(values))


@kernel
def _convert(text: Any, spans: Any, values: Any, is_unsettled: Any, unsettled_text: Any) -> int:
    """Fill `values`. Numbers that `_nearest` cannot settle are marked, and copied to a text, whose size is returned."""
    size = 0
    for word in range(len(spans)):
        start, stop = spans[word, 0], spans[word, 1]
        at = start
        if text[at] == PLUS or text[at] == MINUS:
            at += 1

        # The number is digits · 10^power.
        digits = power = n_digits = n_points = 0
        has_overflowed = False
        while at < stop and (ZERO <= text[at] <= NINE or text[at] == POINT):
            if text[at] == POINT:
                n_points += 1
            else:
                digits = 10 * digits + (text[at] - ZERO)
                n_digits += 1
                power -= n_points
                has_overflowed |= digits > _LARGEST_DIGITS
            at += 1

        exponent_letter = at
        if at + 1 < stop and _LETTER_D <= text[at] | LOWER_CASE <= LETTER_E:
            at += 1
            if at + 1 < stop and (text[at] == PLUS or text[at] == MINUS):
                at += 1
            sign = -1 if text[at - 1] == MINUS else 1
            exponent = 0
            while at < stop and ZERO <= text[at] <= NINE:
                exponent = min(10 * exponent + (text[at] - ZERO), _LARGEST_EXPONENT)
                at += 1
            power += sign * exponent

        if at < stop or n_digits == 0 or n_points > 1:
            values[word] = 1.0 if start == stop else np.nan
            continue
        value = np.nan if has_overflowed else _nearest(digits, power)
        values[word] = -value if text[start] == MINUS else value
        if np.isnan(value):
            is_unsettled[word] = True
            for at in range(start, stop):
                unsettled_text[size] = LETTER_E if at == exponent_letter else text[at]
                size += 1
            unsettled_text[size] = SPACE
            size += 1
    return size


@kernel
def _nearest(digits: int, power: int) -> float:
    """The double nearest to digits · 10^power, or NaN in the few cases that need more than 64 bits to decide."""
    if digits == 0:
        return 0.0
    if abs(power) > _LARGEST_POWER:
        return np.nan
    if digits < 2**53 and abs(power) < len(_EXACT_POWERS):  # Clinger: both are exact, so one rounding is right
        return digits * _EXACT_POWERS[power] if power >= 0 else digits / _EXACT_POWERS[-power]

    # Eisel and Lemire: multiply the leading 64 bits of both factors, and keep the top 64 bits of the product.
    bits = np.uint64(digits)
    scale = _SCALES[power + _LARGEST_POWER] * 2.0**64
    while bits < np.uint64(2**63):
        bits += bits
        scale /= 2
    ten = _LEADING_BITS[power + _LARGEST_POWER]
    half, low_half = np.uint64(32), np.uint64(2**32 - 1)
    top = (bits >> half) * (ten >> half)
    top += (bits >> half) * (ten & low_half) >> half
    top += (bits & low_half) * (ten >> half) >> half
    # What was cut off adds less than 4, so the rounding is certain unless adding 4 changes it.
    return float(top) * scale if float(top) == float(top + np.uint64(4)) else np.nan
