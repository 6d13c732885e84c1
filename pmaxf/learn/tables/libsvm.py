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


def is_libsvm(head: list[str]) -> bool:
    """Whether most of the first lines that hold more than a label are index:value pairs."""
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
        _check_entries(X, lines, first, last)
    index_type = np.int32 if X.nnz <= _MOST_FEATURES else np.int64
    indices, indptr = (X.indices - first).astype(index_type), X.indptr.astype(index_type)
    X = sp.csr_array((X.data, indices, indptr), (len(lines), columns.width))
    has_labels, has_groups = team.any(any(labels)), team.any(any(groups)) or options.group
    return PointTable(
        X,
        columns,
        lines,
        labels=(_numbers if options.numeric_labels else _text)(labels) if has_labels else None,
        groups=_text(groups) if has_groups else None,
        notes=("feature 0 is not used, since training never saw it",) if has_unseen_zero else (),
    )


def _check_entries(X: Any, lines: np.ndarray, first: int, last: int) -> None:
    def refuse_first(is_wrong: np.ndarray, fault: str) -> None:
        for at in np.flatnonzero(is_wrong)[:1]:
            line = lines[X.indptr.searchsorted(at, "right") - 1]
            raise InputError(f"Feature {X.indices[at]} at line {line} {fault}.")

    outside = f"is outside the features {first} to {last}"
    below = "number them as in training or, if that also counted from 0, add 0:0 to a line of the training file"
    refuse_first(X.indices < first, f"{outside}; {below}")
    refuse_first(X.indices > last, f"{outside}; train with a larger --features, or number them as in training")
    refuse_first(~np.isfinite(X.data), "is not finite; correct it")


def _numbers(values: list[str]) -> np.ndarray:
    return pd.to_numeric(np.array(values, object), errors="coerce").astype(float)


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
    """A line's label and group, which may be empty, and its pairs."""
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
