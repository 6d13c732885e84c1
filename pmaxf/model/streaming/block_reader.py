"""Read a source again and again: check each block the first time, and afterwards only that it has not changed."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
import xxhash

from pmaxf.errors import InputError
from pmaxf.model import arrays
from pmaxf.model.problem import ROW_DEFAULTS, ROW_LABELS, Problem
from pmaxf.model.streaming.schema import Schema
from pmaxf.model.streaming.sources import BlockSource
from pmaxf.parallel.signals import raise_if_stop_is_overdue

_show: ContextVar[Callable[[str], None]] = ContextVar("show", default=lambda text: None)


@contextmanager
def showing_passes(show: Callable[[str], None]) -> Iterator[None]:
    """Before each block of any streamed problem, call `show` with a line that says how far this rank is."""
    token = _show.set(show)
    try:
        yield
    finally:
        _show.reset(token)


class BlockReader:
    """This rank's passes over a source. Nothing here is collective."""

    def __init__(self, source: BlockSource) -> None:
        self.source = source
        self.heights: list[int] = []
        """The number of rows in each block."""
        self.schema: Schema | None = None
        """What the blocks have in common, if there are any."""
        self.pass_seconds: list[float] = []
        """How long each finished pass took, with the work that was done on its blocks."""
        self._checksums: dict[int, int] = {}

    def first_pass(self, columns: Mapping[str, Any]) -> Iterator[tuple[int, Problem]]:
        """Each block's number, and the block as a problem of its own with this column data. It sets `schema`."""
        for number, given in self._numbered():
            group = _fetch_labels(given, "group")  # names stay unread, as only a message or an export needs them
            with self._naming(number):
                block = Problem(**{"b": None, **given, "group": group, **columns})
            has_names = given.get("row_names") is not None or arrays.frame_labels(given["A"], "index") is not None
            self.schema = Schema.of([self.schema, Schema.of_block(block, self.source.label(number), has_names)])
            self.heights.append(block.m)
            if not self.source.notices_changes:
                self._checksums[number] = _checksum(block.A, {name: getattr(block, name) for name in ROW_DEFAULTS})
            yield number, block
            del given, block  # so that two large blocks are not held at once

    def later_pass(self) -> Iterator[tuple[Any, dict[str, Any], dict[str, Callable[[], Any]]]]:
        """For each block: A, the row vectors, and functions that fetch its labels."""
        for number, given in self._numbered():
            with self._naming(number):
                A = arrays.as_matrix(given["A"])
                vectors = _row_vectors(given, A.shape[0])
            if not self.source.notices_changes and _checksum(A, vectors) != self._checksums[number]:
                raise InputError(
                    f"{self.source.label(number)} gave other rows than it did at first. It must give the same ones "
                    "every time: seed any random numbers from the block's number, and leave its files unchanged."
                )
            yield A, vectors, {name: partial(_fetch_labels, given, name) for name in ROW_LABELS}
            del given, A, vectors

    def _numbered(self) -> Iterator[tuple[int, Mapping[str, Any]]]:
        numbers, blocks = self.source.numbers, self.source.read()
        this_pass, began = len(self.pass_seconds) + 1, time.perf_counter()
        for done, number in enumerate(numbers):
            raise_if_stop_is_overdue()
            _show.get()(f"pass {this_pass} over the rows, {done / len(numbers):.0%} of {len(numbers):,} blocks")
            yield number, next(blocks)
        next(blocks, None)  # lets the source close its files
        self.pass_seconds.append(time.perf_counter() - began)

    @contextmanager
    def _naming(self, number: int) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"In {self.source.label(number)}: {error}") from None


def _row_vectors(given: Mapping[str, Any], height: int) -> dict[str, Any]:
    """b, b_upper and weight as a `Problem` holds them."""
    vectors = {
        name: arrays.as_vector(name, given.get(name), default, height, "row") for name, default in ROW_DEFAULTS.items()
    }
    return {**vectors, "weight": None} if given.get("weight") is None else vectors


def _fetch_labels(given: Mapping[str, Any], name: str) -> Any:
    labels = given.get(name)
    if labels is None and name == "row_names":
        return arrays.frame_labels(given["A"], "index")
    return labels() if callable(labels) else labels


def _checksum(A: Any, vectors: Mapping[str, np.ndarray | None]) -> int:
    digest = xxhash.xxh3_64(repr((A.shape, A.dtype.str)).encode())
    for part in (A.data, A.indices, A.indptr) if sp.issparse(A) else (A,):
        digest.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
    for values in vectors.values():
        if values is not None:
            digest.update(np.ascontiguousarray(arrays.distinct(values)).data)
    return digest.intdigest()
