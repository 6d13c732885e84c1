"""Read the objective and the rows of an LP file.

Linear parts are most of a file, so they are read in bulk from `tokens`. Quadratic terms have at most one for each
column, and regular expressions read them one by one.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

import numpy as np

from pmaxf.io.lp_mps.decimals import to_numbers
from pmaxf.io.lp_mps.lp.tokens import LABEL, LIMIT, SIGNED, STRAY, UNSIGNED, VARIABLE, TokenBlock, token_blocks
from pmaxf.io.lp_mps.parsed import refuse_at
from pmaxf.io.lp_mps.words import NameTable, as_strings

HOW_TO_WRITE = "Write each term as a sign, a number with a decimal point and a name, without brackets or division."
DECIMAL = rb"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?+"

# An index such as [a-b,1] or (1,(2,3)) may hold operators, and one more pair of brackets.
_INDEX = rb"\[(?:[^\s\[\]]|\[[^\s\]]*\])*+\]|\((?:[^\s()]|\([^\s)]*\))*+\)"
_QUADRATIC_START = re.compile(rb"\[(?<![^\s+\-:]\[)")  # a bracket that is no part of a name
_QUADRATIC_END = re.compile(rb"\s*\](?P<halved>\s*/\s*2(?![\d.]))?")


class _Grammar(NamedTuple):
    """Regular expressions over the kinds of token, which `tokens` lists."""

    complete: re.Pattern[bytes]
    start_of_row: re.Pattern[bytes]
    """As much of a faulty row as is right."""


_OBJECTIVE = _Grammar(re.compile(rb"L?(?:[ns]v?(?:sv?)*+)?"), re.compile(rb""))
_ROWS = _Grammar(re.compile(rb"(?:L?(?:[ns]v(?:sv)*+)?[<>=]r)*+"), re.compile(rb"L?(?:[ns]v(?:sv)*+)?[<>=]?"))


@dataclass(frozen=True)
class LinearText:
    """The tokens of a linear objective, or of some rows. Each array has the tokens of its own kinds, in order."""

    kinds: np.ndarray
    coefficients: np.ndarray
    """With the objective's constants."""
    columns: np.ndarray
    limits: np.ndarray
    labels: list[str]

    @staticmethod
    def joined(parts: list["LinearText"]) -> "LinearText":
        if len(parts) == 1:
            return parts[0]
        return LinearText(
            np.concatenate([np.empty(0, np.uint8), *(part.kinds for part in parts)]),
            np.concatenate([np.empty(0), *(part.coefficients for part in parts)]),
            np.concatenate([np.empty(0, np.int32), *(part.columns for part in parts)]),
            np.concatenate([np.empty(0), *(part.limits for part in parts)]),
            [label for part in parts for label in part.labels],
        )


class HessianEntry(NamedTuple):
    first: bytes
    second: bytes
    value: float


def name_pattern(operators_in_names: bool) -> bytes:
    """A regular expression for a variable's name, which ends where `tokens` ends it."""
    if operators_in_names:
        return rb"(?![-+<>=\d.])(?:[^\s^\[\]]++|%s)++" % _INDEX
    return rb"(?![\d.])(?:[^-+<>=:;*^\s\[\]()]++|%s)++" % _INDEX


class ExpressionReader:
    """Reads parts of one text, and numbers its variables in `names` as they first appear."""

    def __init__(self, text: bytes, operators_in_names: bool) -> None:
        self.names = NameTable(text)
        self._text = text
        self._operators_in_names = operators_in_names

    def rows(self, start: int, stop: int) -> LinearText:
        return self._linear(start, stop, _ROWS)

    def objective(self, start: int, stop: int) -> tuple[list[LinearText], list[HessianEntry]]:
        """The linear parts, and the entries of the Hessian, which stand between them in square brackets."""
        linear_parts, hessian = [], []
        while bracket := _QUADRATIC_START.search(self._text, start, stop):
            linear_stop = start + len(self._text[start : bracket.start()].rstrip(b"+- \t\n"))
            linear_parts.append(self._linear(start, linear_stop, _OBJECTIVE))
            sign = _sign(self._text[linear_stop : bracket.start()])
            entries, start = self._quadratic(bracket.end(), stop, sign)
            hessian += entries
        linear_parts.append(self._linear(start, stop, _OBJECTIVE))
        return linear_parts, hessian

    def _quadratic(self, at: int, stop: int, sign: int) -> tuple[list[HessianEntry], int]:
        """The terms from `at` to the closing bracket, such as 2 x^2 or - x * y, and where that part ends."""
        name = name_pattern(self._operators_in_names)
        pattern = re.compile(
            rb"\s*+(?P<signs>(?:[-+]\s*)*+)(?P<number>%s)?\s*(?P<first>%s)\s*" % (DECIMAL, name)
            + rb"(?:\^\s*2(?![\d.])|\*\s*(?P<second>%s))" % name,
            re.IGNORECASE,
        )
        terms: list[re.Match[bytes]] = []
        while (term := pattern.match(self._text, at, stop)) and (term["signs"] or not terms):
            terms.append(term)
            at = term.end()
        if not (end := _QUADRATIC_END.match(self._text, at, stop)):
            refuse_at(self._text, at + 1, "is not a quadratic term; write them as [ 2 x^2 + 3 y^2 ] / 2.")

        spans = [term.span(group) for term in terms for group in ("first", "second") if term[group]]
        self.names.add(np.array(spans, np.int64).reshape(-1, 2))
        factor = sign if end["halved"] else 2 * sign  # the objective has half of xᵀ H x
        entries = []
        for term in terms:
            value = factor * _sign(term["signs"]) * float(term["number"] or 1)
            entries.append(HessianEntry(term["first"], term["second"] or term["first"], value))
        return entries, end.end()

    def _linear(self, start: int, stop: int, grammar: _Grammar) -> LinearText:
        parts = []
        for block in token_blocks(self._text, start, stop, self._operators_in_names):
            kinds, spans, _ = block
            coefficients = self._numbers(block, (kinds == SIGNED) | (kinds == UNSIGNED))
            limits = self._numbers(block, kinds == LIMIT)
            columns = self.names.add(spans.compress(kinds == VARIABLE, axis=0))
            labels = as_strings(self._text, spans.compress(kinds == LABEL, axis=0))
            parts.append(LinearText(kinds, coefficients, columns, limits, labels))
        linear = LinearText.joined(parts)

        letters = linear.kinds.tobytes()
        if (n_right := _match_end(grammar.complete, letters, 0)) < len(letters):
            faulty = min(_match_end(grammar.start_of_row, letters, n_right), len(letters) - 1)
            self._refuse_token(start, stop, faulty, _grammar_fault(letters, faulty))
        return linear

    def _numbers(self, block: TokenBlock, is_chosen: np.ndarray) -> np.ndarray:
        chosen = np.flatnonzero(is_chosen)
        spans = block.spans.take(chosen, axis=0)
        values = to_numbers(self._text, spans)
        if (is_wrong := np.isnan(values)).any():
            fault = "lacks a number. Put the variables on the left, and one number on the right."
            refuse_at(self._text, spans[is_wrong.argmax(), 0], fault)
        return np.where(block.is_negated[chosen], -values, values)

    def _refuse_token(self, start: int, stop: int, token: int, fault: str) -> NoReturn:
        """The tokens' spans were not kept, so this scans the section again to find one by its number."""
        for block in token_blocks(self._text, start, stop, self._operators_in_names):
            if token < len(block.spans):
                break
            token -= len(block.spans)
        refuse_at(self._text, block.spans[token, 0], fault)


def _grammar_fault(letters: bytes, faulty: int) -> str:
    before, kind, after = (b"L" + letters + b"$")[faulty : faulty + 3]
    if before == LIMIT and kind == STRAY:
        return "goes on after the row's limit. Write terms >= number, one limit to a row, with a decimal point."
    lacks_only_its_sign = before == VARIABLE and kind == UNSIGNED
    if kind in (SIGNED, UNSIGNED) and after != VARIABLE and not lacks_only_its_sign:
        return "has a constant on the left-hand side, or a number with no variable. Write terms >= number."
    return f"is not a linear sum, or the row above it lacks its limit. {HOW_TO_WRITE}"


def _match_end(pattern: re.Pattern[bytes], letters: bytes, start: int) -> int:
    return found.end() if (found := pattern.match(letters, start)) else start


def _sign(signs: bytes) -> int:
    return -1 if signs.count(b"-") % 2 else 1
