"""Cut the objective or the rows of an LP file into tokens.

Each kind of token is one letter, so the kinds of a section make a string, and its grammar is a regular expression.
A sign is folded into the number after it, and a variable with no coefficient gets one whose text is empty. So
`cap: 2 x - y <= 4` has the kinds `Lnvsv<r`.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pmaxf.io.lp_mps.decimals import LETTER_E, LOWER_CASE, MINUS, NINE, PLUS, POINT, ZERO
from pmaxf.io.lp_mps.words import BLOCK, NEWLINE, SPACE
from pmaxf.parallel.compiled import kernel

LABEL = ord("L")
"""A row's name, before a colon."""
VARIABLE = ord("v")
UNSIGNED, SIGNED = b"ns"
"""A coefficient or a constant, without or with a sign before it."""
LESS, EQUAL, GREATER = b"<=>"
"""A row's sense. These are consecutive in ASCII."""
LIMIT = ord("r")
"""What follows the sense: the right-hand side."""
STRAY = ord("?")
"""What no grammar allows."""

_NO_TOKEN = 0
_COLON, _SEMICOLON = b":;"
# By byte: whether it is an operator, and what it adds to the depth of brackets.
_IS_OPERATOR = np.isin(np.arange(256), list(b"+-<>=:;*^"))
_NESTING = np.isin(np.arange(256), list(b"[(")).astype(np.int8) - np.isin(np.arange(256), list(b"])"))


class TokenBlock(NamedTuple):
    kinds: np.ndarray
    spans: np.ndarray
    is_negated: np.ndarray


def token_blocks(text: bytes, at: int, stop: int, operators_in_names: bool) -> Iterator[TokenBlock]:
    """The tokens from `at` to `stop`. The text must end in a line end.

    With `operators_in_names` only white space ends a name, so that in-flow is one variable.
    """
    letters = np.frombuffer(text, np.uint8)
    previous = _NO_TOKEN
    while at < stop:
        block = TokenBlock(np.empty(BLOCK, np.uint8), np.empty((BLOCK, 2), np.int64), np.zeros(BLOCK, np.bool_))
        at, count, previous = _scan(letters, at, stop, operators_in_names, previous, *block)
        yield TokenBlock(*(array[:count] for array in block))


@kernel
def _scan(
    text: Any, at: int, stop: int, operators_in_names: bool, previous: int, kinds: Any, spans: Any, negated: Any
) -> tuple[int, int, int]:
    """Fill the arrays of a block. Returns where to go on, how many tokens there are, and the last one's kind."""
    count = 0
    is_signed = is_negated = is_new_line = False  # what lies between the previous token and this one
    while at < stop and count < len(kinds) - 2:
        start = at
        letter = text[at]
        if letter <= SPACE or letter == _SEMICOLON:
            is_new_line |= letter in (NEWLINE, _SEMICOLON)
            at += 1
            continue

        if not is_signed and previous in (_NO_TOKEN, LIMIT):  # a row starts here, perhaps with a label
            end = colon = _name_end(text, at, operators_in_names, False)
            while text[colon] <= SPACE and text[colon] != NEWLINE:
                colon += 1
            if text[colon] == _COLON and end > at:
                kinds[count] = previous = LABEL
                spans[count, 0], spans[count, 1] = start, end
                count += 1
                at = colon + 1
                continue

        at += 1
        if letter in (PLUS, MINUS):
            is_signed = True
            is_negated ^= letter == MINUS
            continue

        follows_sense = LESS <= previous <= GREATER
        coefficient = SIGNED if is_signed else UNSIGNED
        if previous == LIMIT and not is_new_line:
            kind = STRAY
        elif LESS <= letter <= GREATER:
            kind = STRAY if is_signed else letter
            if LESS <= text[at] <= GREATER and (letter == EQUAL or text[at] == EQUAL):  # <=, >=, =<, => or ==
                if kind == EQUAL:
                    kind = text[at]
                at += 1
        elif _IS_OPERATOR[letter] or _NESTING[letter] < 0:
            kind = STRAY
        elif ZERO <= letter <= NINE or letter == POINT:
            kind = LIMIT if follows_sense else coefficient
            at = _number_end(text, at)
        else:
            kind = LIMIT if follows_sense else VARIABLE  # a limit may be a word: inf
            at = _name_end(text, start, operators_in_names, not operators_in_names)
            has_coefficient = not is_signed and previous in (SIGNED, UNSIGNED)
            if kind == VARIABLE and not has_coefficient:
                kinds[count] = coefficient
                spans[count, 0], spans[count, 1] = start, start
                negated[count] = is_negated
                count += 1
        kinds[count] = previous = kind
        spans[count, 0], spans[count, 1] = start, at
        negated[count] = is_negated
        count += 1
        is_signed = is_negated = is_new_line = False

    if is_signed:  # a sign with nothing after it
        kinds[count] = STRAY
        spans[count, 0], spans[count, 1] = at - 1, at
        count += 1
    return at, count, previous


@kernel
def _name_end(text: Any, at: int, operators_in_names: bool, ends_at_any_operator: bool) -> int:
    """Where the name that starts at `at` stops. Inside brackets, as in x[a-b,1:2], only white space ends it."""
    depth = 0
    while text[at] > SPACE:
        if depth <= 0 and _IS_OPERATOR[text[at]]:
            is_separator = text[at] == _COLON or text[at] == _SEMICOLON
            if ends_at_any_operator or (is_separator and (not operators_in_names or text[at + 1] <= SPACE)):
                break
        depth += _NESTING[text[at]]
        at += 1
    return at


@kernel
def _number_end(text: Any, at: int) -> int:
    """An e belongs to the number only if digits follow it; otherwise it starts a name, as in 2eggs."""
    while ZERO <= text[at] <= NINE or text[at] == POINT:
        at += 1
    if text[at] | LOWER_CASE == LETTER_E:
        digit = at + 2 if text[at + 1] == PLUS or text[at + 1] == MINUS else at + 1
        while ZERO <= text[digit] <= NINE:
            digit += 1
            at = digit
    return at
