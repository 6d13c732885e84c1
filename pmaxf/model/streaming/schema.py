"""What all the blocks of one problem must have in common."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from pmaxf.errors import InputError
from pmaxf.model.problem import ROW_DEFAULTS, ROW_LABELS, Problem

_IN_EVERY_BLOCK_OR_NONE = ("weight", *ROW_LABELS)  # these have no default that a block could fall back on


@dataclass(frozen=True)
class Schema:
    """The columns and keywords of some blocks. If they are stored in several ways, it has the most general."""

    label: str
    """How a message names the first of these blocks."""
    has_rows: bool
    columns: int
    column_names: np.ndarray | None
    is_sparse: bool
    dtype: np.dtype
    keywords: dict[str, np.dtype]
    """The row vectors and labels that were given."""

    @staticmethod
    def of_block(block: Problem, label: str, has_row_names: bool) -> Schema:
        keywords = {name: getattr(block, name).dtype for name in ROW_DEFAULTS if name in block.given}
        if has_row_names:
            keywords["row_names"] = np.dtype(np.dtypes.StringDType())
        if block.group is not None:
            keywords["group"] = block.group.dtype
        return Schema(label, block.m > 0, block.n, block.column_names, block.is_sparse, block.dtype, keywords)

    @staticmethod
    def of(schemas: Iterable[Schema | None]) -> Schema:
        """The schema that these share, or an InputError that names two that differ. Empty blocks are not compared."""
        present = [schema for schema in schemas if schema is not None]
        shared, *others = [schema for schema in present if schema.has_rows] or present[:1]
        for other in others:
            shared._check(other)
            shared = replace(
                shared,
                is_sparse=shared.is_sparse or other.is_sparse,
                dtype=np.result_type(shared.dtype, other.dtype),
                keywords=other.keywords | shared.keywords,
            )
        return shared

    def no_rows(self) -> dict[str, Any]:
        """The row keywords of an empty block."""
        A = (sp.csr_array if self.is_sparse else np.empty)((0, self.columns), dtype=self.dtype)
        return {"A": A, "b": None} | {name: np.empty(0, dtype) for name, dtype in self.keywords.items()}

    def _check(self, other: Schema) -> None:
        both = f"{self.label} and {other.label}"
        if other.columns != self.columns:
            raise InputError(f"{both} have {self.columns:,} and {other.columns:,} columns; give them the same columns.")
        if not np.array_equal(other.column_names, self.column_names):  # type: ignore[arg-type]
            raise InputError(f"{both} name or order their columns differently; give them the same columns.")
        for name in _IN_EVERY_BLOCK_OR_NONE:
            if (name in self.keywords) != (name in other.keywords):
                has, lacks = (self, other) if name in self.keywords else (other, self)
                raise InputError(f"{has.label} has {name} and {lacks.label} has none; give it to all or to none.")
            if name in self.keywords and (self.keywords[name].kind == "T") != (other.keywords[name].kind == "T"):
                raise InputError(f"{both} mix numbers and text in {name}; use one kind of label.")
