"""Kernels, and the formulas that name them, such as `0.3*linear + 0.7*normalized(poly(degree=2))`.

Each is a function of x·z, ‖x‖² and ‖z‖², so one matrix product serves any combination of them.
"""

from __future__ import annotations

import ast
import dataclasses
import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from pmaxf.errors import InputError
from pmaxf.learn.svm import smo


class Kernel:
    """k(x, z)."""

    is_definite = True
    """Whether every matrix of its values is positive semidefinite."""
    is_stationary = False
    """Whether it depends on x − z alone, so that the points may be centred."""

    @property
    def formula(self) -> tuple[int, float, float] | None:
        """Its degree, gamma and coef0, if the compiled loops can evaluate it."""
        return None

    def values(self, dots: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """k for a block of dot products, which it may overwrite, given the squared norms of its rows and columns."""
        assert self.formula is not None
        smo.apply_formula(dots, left, right, self.formula)
        return dots

    def diagonal(self, squares: np.ndarray) -> np.ndarray:
        """k(x, x), given ‖x‖²."""
        return self.values(squares[None].copy(), squares[:1], squares)[0]


@dataclass(frozen=True)
class Linear(Kernel):
    """x·z"""

    formula = (1, 1.0, 0.0)


@dataclass(frozen=True)
class Polynomial(Kernel):
    """(gamma·x·z + coef0)^degree"""

    degree: int
    gamma: float
    coef0: float

    @property
    def is_definite(self) -> bool:  # type: ignore[override]
        return self.coef0 >= 0

    @property
    def formula(self) -> tuple[int, float, float]:
        return int(self.degree), float(self.gamma), float(self.coef0)


@dataclass(frozen=True)
class Sigmoid(Kernel):
    """tanh(gamma·x·z + coef0)"""

    gamma: float
    coef0: float
    is_definite = False

    def values(self, dots: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        dots *= self.gamma
        dots += self.coef0
        return np.tanh(dots, out=dots)


@dataclass(frozen=True)
class Gaussian(Kernel):
    """exp(−gamma·‖x − z‖²)"""

    gamma: float
    is_stationary = True

    @property
    def formula(self) -> tuple[int, float, float]:
        return smo.GAUSSIAN, float(self.gamma), 0.0

    def diagonal(self, squares: np.ndarray) -> np.ndarray:
        return np.ones(len(squares))


@dataclass(frozen=True)
class Normalized(Kernel):
    """k(x, z) / √(k(x, x)·k(z, z)), and 0 at a point where k(x, x) = 0."""

    inner: Kernel

    @property
    def is_stationary(self) -> bool:  # type: ignore[override]
        return self.inner.is_stationary

    def values(self, dots: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        block = self.inner.values(dots, left, right)
        block *= self._scale(left)[:, None]
        block *= self._scale(right)
        return block

    def diagonal(self, squares: np.ndarray) -> np.ndarray:
        return self.inner.diagonal(squares) * self._scale(squares) ** 2

    def _scale(self, squares: np.ndarray) -> np.ndarray:
        lengths = np.sqrt(self.inner.diagonal(squares))
        return np.divide(1.0, lengths, out=np.zeros(len(lengths)), where=lengths > 0)


@dataclass(frozen=True)
class Mixture(Kernel):
    """Σ weight·k(x, z)"""

    terms: tuple[tuple[float, Kernel], ...]

    @property
    def is_definite(self) -> bool:  # type: ignore[override]
        return all(part.is_definite for _, part in self.terms)

    @property
    def is_stationary(self) -> bool:  # type: ignore[override]
        return all(part.is_stationary for _, part in self.terms)

    def values(self, dots: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        total = np.zeros(dots.shape)
        for weight, part in self.terms:
            total += weight * part.values(dots.copy(), left, right)
        return total

    def diagonal(self, squares: np.ndarray) -> np.ndarray:
        return sum((weight * part.diagonal(squares) for weight, part in self.terms), np.zeros(len(squares)))


_NAMED: dict[str, Any] = {"linear": Linear, "poly": Polynomial, "rbf": Gaussian, "sigmoid": Sigmoid}
_GRAMMAR = (
    "Use linear, poly, rbf, sigmoid or precomputed, "
    "or a formula such as '0.3*rbf(gamma=2) + 0.7*normalized(poly(degree=2, coef0=1))'."
)


@lru_cache(maxsize=32)
def parse_kernel(formula: str, degree: int, gamma: float, coef0: float) -> Kernel:
    """The kernel that `formula` names. The other arguments stand in for parameters that it leaves out."""
    try:
        return _build(ast.parse(formula.strip(), mode="eval").body, {"degree": degree, "gamma": gamma, "coef0": coef0})
    except (SyntaxError, ValueError, OverflowError) as error:
        cause = error if isinstance(error, InputError) else "it cannot be read"
        raise InputError(f"kernel is {formula!r}: {cause}. {_GRAMMAR}") from None


def _build(node: ast.expr, defaults: dict[str, float]) -> Kernel:
    match node:
        case ast.BinOp(left, ast.Add(), right):
            return Mixture(_terms(_build(left, defaults)) + _terms(_build(right, defaults)))
        case ast.BinOp(left, ast.Mult(), right):
            weight, part = _number("a weight", left), _build(right, defaults)
            return Mixture(tuple((weight * own, term) for own, term in _terms(part) if weight))
        case ast.Call(ast.Name("normalized"), [argument], []):
            if not (inner := _build(argument, defaults)).is_definite:
                raise InputError("only a positive semidefinite kernel can be normalized")
            return Normalized(inner)
        case ast.Name(name) if name in _NAMED:
            return _named(name, [], defaults)
        case ast.Call(ast.Name(name), [], keywords) if name in _NAMED:
            return _named(name, keywords, defaults)
    raise InputError(f"{ast.unparse(node)} is not a kernel")


def _terms(kernel: Kernel) -> tuple[tuple[float, Kernel], ...]:
    return kernel.terms if isinstance(kernel, Mixture) else ((1.0, kernel),)


def _named(name: str, keywords: list[ast.keyword], defaults: dict[str, float]) -> Kernel:
    parameters = {field.name: defaults[field.name] for field in dataclasses.fields(_NAMED[name])}
    for keyword in keywords:
        if keyword.arg not in parameters:
            raise InputError(f"{name} has no parameter {keyword.arg}")
        parameters[keyword.arg] = _number(keyword.arg, keyword.value)
    return _NAMED[name](**parameters)


def _number(name: str, node: ast.expr) -> float:
    value = ast.literal_eval(node)
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number")
    if value < 0 and name != "coef0":
        raise InputError(f"{name} cannot be negative")
    if name == "degree" and value % 1:
        raise InputError("degree must be a whole number")
    return value
