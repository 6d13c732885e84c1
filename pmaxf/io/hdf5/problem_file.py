"""The HDF5 problem file. Each rank reads its own rows, in the stored dtype."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import h5py
import numpy as np
import scipy.sparse as sp

from pmaxf.errors import InputError
from pmaxf.io.hdf5.container import Format, attribute
from pmaxf.io.hdf5.datasets import RawBytes, length, numbers, read_names, read_part, texts
from pmaxf.io.hdf5.spread import Part, storable, write_spread
from pmaxf.io.hdf5.stored_matrix import Dense, open_matrix
from pmaxf.io.parts import BY_COLUMN, BY_ROW, KNOWN, SCALARS, nearest_part
from pmaxf.io.paths import PathLike, naming
from pmaxf.io.sizes import VECTOR_BYTES_PER_ROW, Sizes
from pmaxf.model.problem import COLUMN_DEFAULTS, ROW_DEFAULTS, ROW_LABELS, Problem
from pmaxf.parallel.team import Team, even_share
from pmaxf.parallel.threads import core_share, use_threads

PROBLEM = Format("pmaxf-problem", 1)

_NAME_BYTES = 100  # a generous guess at the memory that a label takes
_PIECE_BYTES = 2**25  # of A, that are copied at once to be written


class Contents:
    """An open problem file whose names and shapes have been checked."""

    def __init__(self, file: h5py.File) -> None:
        _refuse_unknown_names(file)
        self.file = file
        self.vectors = {name: numbers(file, name) for name in ROW_DEFAULTS | COLUMN_DEFAULTS if name in file}
        self.vectors |= {name: texts(file, name) for name in ("row_names", "column_names") if name in file}
        if isinstance(group := file.get("group"), h5py.Dataset):  # an HDF5 group of this name is the user's own
            self.vectors["group"] = (numbers if group.dtype.kind in "biuf" else texts)(file, "group")
        if "A" in file and self.vectors.keys().isdisjoint(("b", "b_upper")):
            raise InputError("There is no dataset b; add the rows' lower limits.")
        by_row = [self.vectors[name] for name in BY_ROW if name in self.vectors]
        by_column = [self.vectors[name] for name in BY_COLUMN if name in self.vectors]
        self.matrix = open_matrix(file, by_row, by_column)
        self.m, self.n = self.matrix.shape
        for name, vector in self.vectors.items():
            count, axis = (self.m, "row") if name in BY_ROW else (self.n, "column")
            if length(vector) != count and not self._is_one_for_all(name):
                raise InputError(f"{name} has shape {vector.shape}; give one for each {axis} of A ({count:,}).")

    def sizes(self, rows: slice) -> Sizes:
        matrix = self.matrix
        return Sizes(rows.stop - rows.start, self.n, matrix.entries(rows), matrix.storage, str(matrix.dtype))

    def bytes_to_hold(self, rows: slice) -> int:
        sizes = self.sizes(rows)
        per_row = VECTOR_BYTES_PER_ROW + _NAME_BYTES * sum(name in self.vectors for name in ROW_LABELS)
        return sizes.matrix_bytes + per_row * sizes.rows + 8 * len(BY_COLUMN) * self.n

    @property
    def is_self_contained(self) -> bool:
        """Whether all the rows lie in this file, and none in a shard, an external file or a linked one."""
        datasets = [*self.vectors.values(), *self.matrix.datasets]
        return not any(dataset.is_virtual or dataset.external or dataset.file != self.file for dataset in datasets)

    def raw_parts(self) -> dict[str, RawBytes | float] | None:
        """Where A, the limits and the weights lie in this file, or their one value. None if reading needs HDF5."""
        if not isinstance(self.matrix, Dense) or self.matrix.transposed or not self.is_self_contained:
            return None
        parts: dict[str, Any] = {"A": self.matrix.dataset.raw_bytes}
        for name in self.vectors.keys() & ROW_DEFAULTS:
            parts[name] = self.vector(name, slice(0, 1)) if self._is_one_for_all(name) else self.vectors[name].raw_bytes
        return None if any(part is None for part in parts.values()) else parts

    def column_data(self) -> dict[str, Any]:
        """The arguments of `Problem` that belong to no row."""
        found = {name: self.vector(name, slice(0, self.n)) for name in BY_COLUMN if name in self.vectors}
        return found | {name: self._scalar(name) for name in SCALARS}

    def matrix_and_vectors(self, rows: slice) -> dict[str, Any]:
        """A, the limits and the weights of these rows."""
        return {"A": self.matrix.read(rows)} | self._row_vectors(ROW_DEFAULTS, rows)

    def arguments(self, rows: slice, team: Team) -> dict[str, Any]:
        """All the arguments of `Problem` for these rows."""
        A = self.matrix.read_share(rows, team) if isinstance(self.matrix, Dense) else self.matrix.read(rows)
        return {"A": A, "b": None} | self._row_vectors(BY_ROW, rows) | self.column_data()

    def vector(self, name: str, part: slice) -> Any:
        """Entries `part` of a stored vector, or the one value that stands for all of them."""
        dataset = self.vectors[name]
        is_one_value = self._is_one_for_all(name)
        part = slice(0, 1) if is_one_value else part
        is_numeric = name in ROW_DEFAULTS or name in COLUMN_DEFAULTS
        values = read_part(dataset, part, np.float64) if is_numeric else read_names(dataset, part)
        return values[0] if is_one_value else values

    def log_orientation(self) -> None:
        """Say how a square A was read, since no vector's length can confirm it."""
        is_stated = "pmaxf_version" in self.file.attrs or {"transposed", "MATLAB_class"} & set(self.file["A"].attrs)
        if isinstance(self.matrix, Dense) and self.m == self.n > 1 and not is_stated:
            how = "transposed, as R and Julia store it" if self.matrix.transposed else "row by row, as h5py stores it"
            remedy = "To choose, set its attribute transposed to 0 or 1."
            logging.getLogger("pmaxf").warning("%s: A is square, and is read %s. %s", self.file.filename, how, remedy)

    def _is_one_for_all(self, name: str) -> bool:
        return self.vectors[name].size == 1 and not name.endswith("names")

    def _row_vectors(self, names: Iterable[str], rows: slice) -> dict[str, Any]:
        return {name: self.vector(name, rows) for name in names if name in self.vectors}

    def _scalar(self, name: str) -> Any:
        value = attribute(self.file, name, 0)
        if name in self.file:
            dataset = numbers(self.file, name)
            value = np.ravel(dataset[()])[0].item() if dataset.size == 1 else dataset.shape
        if not isinstance(value, int | float) or (name == "maximize" and value not in (0, 1)):
            raise InputError(f"{name} is {value!r}; store it as {'0 or 1' if name == 'maximize' else 'one number'}.")
        return value


@contextmanager
def opened(path: PathLike) -> Iterator[Contents]:
    with PROBLEM.open(path, stamped=False) as file, naming(path):
        yield Contents(file)


def read(path: PathLike, team: Team) -> dict[str, Any]:
    """This rank's arguments of `Problem`. Collective."""
    with use_threads(core_share(team)), team.together(), opened(path) as contents:
        return contents.arguments(even_share(contents.m, team.size, team.rank), team)


def write(path: PathLike, problem: Problem) -> None:
    """Write in one pass. Collective."""
    team, height = problem.team, problem.local_rows
    types = {name: np.dtype(np.float64) for name in ROW_DEFAULTS if name in problem.given or name == "b"}
    types |= _label_types(problem)
    parts = {name: Part((height,), dtype) for name, dtype in types.items()}
    entries_before = None
    if team.any(problem.is_sparse):
        entries = problem.local_entries
        entries_before = team.sum_before(entries)
        index_type = np.dtype(np.int32 if problem.n < 2**31 else np.int64)
        parts["A/data"] = Part((entries,), _sparse_type(problem.dtype))
        parts["A/indices"] = Part((entries,), index_type)
        parts["A/indptr"] = Part((height + team.is_root,), np.dtype(np.int64))
    else:
        parts["A"] = Part((height, problem.n), problem.dtype)

    def write_rest(file: h5py.File) -> None:
        if entries_before is not None:
            file["A"].attrs.update(shape=(problem.m, problem.n), encoding="csr")
        for name in problem.given.intersection(COLUMN_DEFAULTS):
            file[name] = getattr(problem, name)
        if problem.column_names is not None:
            file["column_names"] = storable(problem.column_names)
        file.attrs.update({name: value for name in SCALARS if (value := getattr(problem, name))})

    write_spread(team, PROBLEM, path, parts, _pieces(problem, types, entries_before), write_rest)


def _pieces(problem: Problem, vectors: Iterable[str], entries: int | None) -> Iterator[tuple[str, np.ndarray]]:
    """This rank's datasets, a little at a time. `entries` is None for dense rows, or else the earlier ranks' count."""
    if entries is not None and problem.team.is_root:
        yield "A/indptr", np.zeros(1, np.int64)
    for block in problem.own_blocks():
        for name in vectors:
            values = getattr(block, name)
            yield name, np.broadcast_to("", block.m) if values is None else values
        height = max(1, int(_PIECE_BYTES / block.row_bytes))
        for first in range(0, block.m, height):
            A = block.rows.between(first, first + height)
            if entries is None:
                yield "A", A
                continue
            A = A if block.is_sparse else _with_zeros_stored(A)
            yield "A/data", A.data
            yield "A/indices", A.indices
            yield "A/indptr", A.indptr[1:] + np.int64(entries)
            entries += A.nnz


def _with_zeros_stored(A: np.ndarray) -> sp.csr_array:
    """Dense rows among sparse ones. They keep their zeros, because the file was laid out for all their entries."""
    height, n = A.shape
    data = A.astype(_sparse_type(A.dtype)).ravel()
    return sp.csr_array((data, np.tile(np.arange(n), height), n * np.arange(height + 1)), shape=A.shape)


def _sparse_type(dtype: np.dtype) -> np.dtype:
    return np.dtype(np.float32) if dtype == np.float16 else dtype  # SciPy has no sparse float16


def _label_types(problem: Problem) -> dict[str, np.dtype]:
    """The row labels that any rank has. They are stored as text unless every row's is a number. Collective."""
    types = {}
    for name in ROW_LABELS:
        labels = getattr(problem.template, name)
        if problem.team.any(labels is not None):
            has_text = problem.local_rows > 0 and (labels is None or labels.dtype.kind == "T")  # none is stored as ""
            is_text = problem.team.any(has_text) or name == "row_names"
            types[name] = np.dtype(np.dtypes.StringDType() if is_text else np.int64)
    return types


def _refuse_unknown_names(file: h5py.File) -> None:
    """What is ignored may be a misspelt part of the problem. Only groups and unrelated attributes are the user's."""
    for name in sorted(file.keys() - set(KNOWN), key=str):
        node, meant = file[name], nearest_part(name)
        is_users_group = isinstance(node, h5py.Group) and meant in (None, "group")
        if not is_users_group or "indptr" in node or "jc" in node:  # those two mark a sparse matrix
            remedy = f"Rename it {meant}" if meant else f"Use the names {', '.join(KNOWN)}"
            raise InputError(f"{name!r} is no part of a problem. {remedy}, or move it into a group of your own.")
    for name in sorted(file.attrs.keys() - set(SCALARS), key=str):
        meant = "maximize" if name == "sense" else nearest_part(name)
        if meant not in (None, "group"):
            place = "attribute" if meant in SCALARS else "dataset"
            raise InputError(f"The attribute {name!r} would be ignored. Store the {place} {meant}, or rename it.")
