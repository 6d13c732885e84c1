"""Read LIBSVM files: a label, then index:value pairs, on each line."""

from __future__ import annotations

import io
import re
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file

from pmaxf.errors import InputError
from pmaxf.io.paths import PathLike
from pmaxf.io.text.cells import own_lines
from pmaxf.io.text.compression import reading_text
from pmaxf.learn.tables.table import Columns, PointTable, TableOptions, plain_labels
from pmaxf.parallel.team import Team

_LINE = re.compile(r"\s*([^\s:]+\s+)?((\d+|qid):[^\s:;]+(\s+|$))+")
_BLOCK_LINES = 20_000
_MOST_FEATURES = 2**31 - 2
_REMEDIES = (  # for an index below the features, and for one above them
    "number them as in training or, if that also counted from 0, add 0:0 to a line of the training file",
    "train with a larger --features, or number them as in training",
)


def is_libsvm(head: list[str]) -> bool:
    lines = [text for line in head[:50] if len((text := line.partition("#")[0]).split()) > 1]
    return 2 * sum(bool(_LINE.fullmatch(line)) for line in lines) > len(lines)


def read_libsvm(
    path: PathLike, options: TableOptions, expected: Columns | None, is_training: bool, team: Team
) -> PointTable:
    """Collective."""
    if options.label or options.weight or options.ignore or options.group not in (None, "qid"):
        raise InputError("A LIBSVM file has no columns to name; its label comes first, and its groups are qid:N.")
    start, count = own_lines(path, 0, team)
    with team.together():
        X, lines, labels, groups = _parse(path, start, count)
    lowest, highest = team.min(int(X.indices.min(initial=1))), team.max(int(X.indices.max(initial=0)))
    columns = expected or Columns((options.features or max(highest + 1 - lowest, 1),), first_index=lowest)
    first, last = columns.first_index, columns.first_index + columns.width - 1
    # Training that never saw feature 0 counted from 1. This file agrees with it, and is not shifted by one, if it
    # reaches the last feature too.
    has_unseen_zero = lowest < first and highest >= last and not is_training
    if has_unseen_zero:
        X.data[X.indices == 0] = 0
        X.eliminate_zeros()
    with team.together():
        if not 1 <= columns.width <= _MOST_FEATURES:
            raise InputError(f"--features is {columns.width}; give a number from 1 to {_MOST_FEATURES:,}.")
        outside = (X.indices < first) | (X.indices > last)
        for wrong, fault in (
            (outside, f"is outside the features {first} to {last}"),
            (~np.isfinite(X.data), "is not finite"),
        ):
            for at in np.flatnonzero(wrong)[:1]:
                remedy = "correct it" if wrong is not outside else _REMEDIES[bool(X.indices[at])]
                line = lines[X.indptr.searchsorted(at, "right") - 1]
                raise InputError(f"Feature {X.indices[at]} at line {line} {fault}; {remedy}.")
    X = sp.csr_array((X.data, (X.indices - first).astype(np.int32), X.indptr), (len(lines), columns.width))
    if X.nnz <= _MOST_FEATURES:
        X.indptr, X.indices = X.indptr.astype(np.int32), X.indices.astype(np.int32)
    has_labels, has_groups = team.any(any(labels)), team.any(any(groups)) or options.group
    found = (
        pd.to_numeric(np.array(labels, object), errors="coerce").astype(float)
        if options.numeric_labels
        else _text(labels)
    )
    notes = ("feature 0 is not used, since training never saw it",) * has_unseen_zero
    return PointTable(
        X, columns, lines, found if has_labels else None, _text(groups) if has_groups else None, notes=notes
    )


def _text(values: list[str]) -> np.ndarray:
    return plain_labels(np.array(values, object))


def _parse(path: PathLike, start: int, count: int | None) -> tuple[Any, np.ndarray, list[str], list[str]]:
    """scikit-learn reads the pairs. The labels are taken off first, so that they may be words or be absent."""
    blocks, lines, labels, groups = [sp.csr_array((0, _MOST_FEATURES + 1))], [], [], []
    with reading_text(path) as stream:
        numbered = islice(enumerate(stream, 1), start, None if count is None else start + count)
        while block := list(islice(numbered, _BLOCK_LINES)):
            pairs = []
            for number, line in block:
                if text := line.partition("#")[0].strip():
                    label, group, rest = _fields(text)
                    if "," in label:
                        raise InputError(f"Line {number} has several labels ({label}); give each point one.")
                    lines.append(number)
                    labels.append(label)
                    groups.append(group)
                    pairs.append(rest)
            if pairs:
                blocks.append(_matrix(pairs, lines[-len(pairs) :]))
    return sp.vstack(blocks, "csr"), np.array(lines, np.int64), labels, groups


def _fields(text: str) -> tuple[str, str, str]:
    label, *rest = text.split(maxsplit=1)
    label, text = ("", text) if ":" in label else (label, "".join(rest))
    if not text.startswith("qid:"):
        return label, "", text
    group, *rest = text.split(maxsplit=1)
    return label, group.removeprefix("qid:"), "".join(rest)


def _matrix(pairs: list[str], lines: list[int]) -> Any:
    try:
        X = load_svmlight_file(io.BytesIO(("0 " + "\n0 ".join(pairs)).encode()), zero_based=True)[0]
        return sp.csr_array((X.data, X.indices, X.indptr), (len(pairs), _MOST_FEATURES + 1))
    except (ValueError, OverflowError) as error:
        if len(pairs) == 1:
            raise InputError(
                f"Line {lines[0]} is not LIBSVM ({error}); write index:value pairs, the indices rising."
            ) from None
    half = len(pairs) // 2  # the parser does not say where it failed
    return sp.vstack([_matrix(pairs[:half], lines[:half]), _matrix(pairs[half:], lines[half:])], "csr")
