"""Seeded problems with planted answers. Any run of rows can be made alone, and is the same however it is cut."""

import numbers
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from pmaxf.errors import InputError
from pmaxf.io.sizes import Sizes

FAMILIES = ("feasible", "outliers", "regression", "polytope", "sparse", "banded")
DTYPES = ("float64", "float32", "float16", "int16", "int8")

_TILE_ENTRIES = 2**18  # rows are made in tiles of this size, each from its own seed. Changing it changes every problem
_LARGEST_DRAW = 6.0  # in standard deviations, so that every entry fits its dtype
_INTEGER_UNIT = 8.0  # the standard deviation of entries that are rounded to whole numbers
_POINT, _FACETS, _COST, _OUTLIER_DIRECTION, _TILES = range(5)  # the streams of random numbers


@dataclass(frozen=True)
class Family:
    """A recipe. The rows are Gaussian, and are placed around the planted point `x`:

    - feasible: x satisfies every row, with room to spare.
    - outliers: x violates the fraction `outliers` of the rows. They all pull one way, and are `scale` times larger.
    - sparse, banded: as outliers, with `nonzeros` entries in a row, scattered or side by side.
    - regression: an L1 fit (b = b_upper, weight 1) with true coefficients x and heavy-tailed noise.
    - polytope: an LP whose one optimum is x.
    """

    name: str
    rows: int
    columns: int
    seed: int = 0
    dtype: str = "float64"
    outliers: float = 0.05
    scale: float = 1.0
    nonzeros: int = 10

    def __post_init__(self) -> None:
        if not isinstance(self.dtype, str):
            object.__setattr__(self, "dtype", np.dtype(self.dtype).name)
        for what, value, choices in (("family", self.name, FAMILIES), ("dtype", self.dtype, DTYPES)):
            if value not in choices:
                raise InputError(f"There is no {what} {value!r}; choose one of {', '.join(choices)}.")
        least_rows = self.columns if self.name == "polytope" else 1
        for name, least in (("columns", 1), ("rows", least_rows), ("seed", 0), ("nonzeros", 1)):
            if not isinstance(value := getattr(self, name), numbers.Integral) or value < least:
                raise InputError(f"{name} is {value!r}; give a whole number of at least {least}.")
        if not 0 <= self.outliers <= 1:
            raise InputError(f"outliers is {self.outliers}; give a fraction from 0 to 1.")
        limits = (np.iinfo if self._is_integer else np.finfo)(self.dtype)
        largest_entry = min(float(limits.max), 1e100)  # whose square does not overflow
        most = largest_entry / (_LARGEST_DRAW * self._unit)
        if not 1 <= self.scale <= most:
            raise InputError(f"scale is {self.scale:g}; with {self.dtype}, give a number from 1 to {most:.3g}.")

    @property
    def sizes(self) -> Sizes:
        storage = "sparse" if self._is_sparse else "dense"
        dtype = "float32" if self._is_sparse and self.dtype == "float16" else self.dtype  # SciPy has no sparse float16
        return Sizes(self.rows, self.columns, self.rows * self._width, storage, dtype)

    @cached_property
    def x(self) -> np.ndarray:
        return self._random(_POINT).standard_normal(self.columns)

    @property
    def n_violated(self) -> int | None:
        """How many rows x violates. MaxF may find a point that violates fewer."""
        return None if self.name == "regression" else self._outliers_before(self.rows)

    @property
    def objective(self) -> float | None:
        """The optimum of `solve`, where it is known."""
        return float(self.by_column["c"] @ self.x) if self.name == "polytope" else None

    @cached_property
    def by_column(self) -> dict[str, np.ndarray]:
        """The arguments of `Problem` that all ranks share."""
        if self.name != "polytope":
            return {}
        # A positive combination of the facets, which makes their meeting point the one optimum.
        return {"c": self._random(_COST).uniform(0.5, 1.5, self.columns) @ self._facets / self._unit}

    def by_row(self, rows: slice) -> Iterator[tuple[int, dict[str, Any]]]:
        """The other arguments of `Problem` for these rows, in blocks, each with the number of its first row."""
        height = max(1, _TILE_ENTRIES // self._width)
        for first in range(rows.start // height * height, max(rows.stop, rows.start + 1), height):
            tile = self._tile(first, min(first + height, self.rows))
            part = slice(max(rows.start - first, 0), rows.stop - first)
            yield first + part.start, {name: values[part] for name, values in tile.items()}

    @property
    def _is_sparse(self) -> bool:
        return self.name in ("sparse", "banded")

    @property
    def _is_integer(self) -> bool:
        return self.dtype.startswith("int")

    @property
    def _unit(self) -> float:
        return _INTEGER_UNIT if self._is_integer else 1.0

    @property
    def _width(self) -> int:
        return min(self.nonzeros, self.columns) if self._is_sparse else self.columns

    @cached_property
    def _facets(self) -> np.ndarray:
        """The rows that meet at the polytope's optimum."""
        return self._entries(self._random(_FACETS), self.columns).astype(np.float64)

    @cached_property
    def _outlier_direction(self) -> np.ndarray:
        return self._random(_OUTLIER_DIRECTION).standard_normal(self.columns) * 3 / np.sqrt(self._width)

    def _random(self, *stream: int) -> np.random.Generator:
        return np.random.Generator(np.random.SFC64(np.random.SeedSequence(self.seed, spawn_key=stream)))

    def _outliers_before(self, row: int) -> int:
        return round(self.outliers * row) if self.name == "outliers" or self._is_sparse else 0

    def _entries(self, random: np.random.Generator, count: int) -> np.ndarray:
        values = random.standard_normal((count, self._width))
        return self._stored(np.clip(values, -_LARGEST_DRAW, _LARGEST_DRAW, out=values), self._unit)

    def _stored(self, values: np.ndarray, factor: Any) -> np.ndarray:
        values *= factor
        return (np.rint(values) if self._is_integer else values).astype(self.dtype, copy=False)

    def _tile(self, first: int, stop: int) -> dict[str, Any]:
        """The rows from `first` to `stop`. Each limit is a·x less a slack, which is negative for an outlier."""
        random, count = self._random(_TILES, first), stop - first
        values, columns = self._entries(random, count), self._columns(random, first, stop)
        slack = self._unit * (0.01 + random.standard_exponential(count))

        def times(vector: np.ndarray, rows: Any) -> np.ndarray:
            block = values[rows].astype(np.float64, copy=False)
            return block @ vector if columns is None else (block * vector[columns[rows]]).sum(axis=1)

        if self.name == "polytope":
            # The facets are spread evenly among the rows, and are tight at x.
            places = np.arange(self.columns) * (self.rows // self.columns) - first
            here = (places >= 0) & (places < count)
            values[places[here]], slack[places[here]] = self._facets[here], 0.0
        if self.name == "regression":
            b = times(self.x, ...) + self._unit * random.standard_t(3, count)
            return {"A": values, "b": b, "b_upper": b, "weight": np.ones(count)}
        # Each outlier is turned to face `_outlier_direction`, and asks for a move that way.
        wrong = random.choice(count, self._outliers_before(stop) - self._outliers_before(first), replace=False)
        along = times(self._outlier_direction, wrong)
        values[wrong] = self._stored(values[wrong].astype(np.float64), np.copysign(self.scale, along)[:, None])
        slack[wrong] = -self.scale * (0.01 * self._unit + np.abs(along) * random.uniform(0.1, 0.9, len(wrong)))
        b = times(self.x, ...) - slack
        if columns is None:
            return {"A": values, "b": b}
        parts = values.ravel().astype(self.sizes.dtype), columns.ravel(), np.arange(count + 1) * self._width
        return {"A": sp.csr_array(parts, shape=(count, self.columns)), "b": b}

    def _columns(self, random: np.random.Generator, first: int, stop: int) -> np.ndarray | None:
        width = self._width
        if self.name == "banded":
            return (np.arange(first, stop) * (self.columns - width + 1) // self.rows)[:, None] + np.arange(width)
        if self.name == "sparse":
            edges = np.arange(width + 1) * self.columns // width  # one from each stretch: distinct, and in order
            return random.integers(edges[:-1], edges[1:], (stop - first, width))
        return None
