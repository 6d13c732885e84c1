"""Turn a `Family` into a problem in memory, or into a file that may be larger than memory."""

import shutil
from typing import Any

import h5py
import numpy as np
import scipy.sparse as sp

from pmaxf.errors import InputError
from pmaxf.io.generate.families import Family
from pmaxf.io.hdf5.problem_file import PROBLEM
from pmaxf.io.paths import PathLike
from pmaxf.io.problems import write
from pmaxf.io.sizes import VECTOR_BYTES_PER_ROW
from pmaxf.io.suffixes import file_format
from pmaxf.model.problem import Problem
from pmaxf.parallel.memory import format_bytes, require_memory
from pmaxf.parallel.team import Team, even_share


def generate(family: Family, comm: Any = None) -> Problem:
    """The family's problem, with an even share of the rows on each rank. Collective."""
    team, sizes = Team.of(comm), family.sizes
    rows = even_share(family.rows, team.size, team.rank)
    needed = (sizes.matrix_bytes + VECTOR_BYTES_PER_ROW * sizes.rows) / team.size
    require_memory(team, needed, "The generated problem", "Write it to an .h5 file, which is filled in blocks.")
    stores: dict[str, np.ndarray] = {}
    _fill(family, rows, stores, lambda name, shape, dtype: stores.update({name: np.zeros(shape, dtype)}))
    if sizes.storage == "sparse":
        parts = tuple(stores.pop(f"A/{name}") for name in ("data", "indices", "indptr"))
        stores["A"] = sp.csr_array(parts, shape=(rows.stop - rows.start, family.columns))
    arguments: dict[str, Any] = stores | family.by_column
    return Problem(**arguments, comm=team)


def write_generated(path: PathLike, family: Family) -> None:
    """Write the family's problem. An HDF5 file also gets the planted answer, in the group `planted`."""
    if file_format(path, writing=True) != "hdf5":
        write(path, generate(family))
        return
    sizes = family.sizes
    with PROBLEM.create(path) as file:
        if sizes.matrix_bytes > (free := shutil.disk_usage(file.filename).free):
            raise InputError(
                f"{path} needs {format_bytes(sizes.matrix_bytes)} of disk where {format_bytes(free)} is free; "
                "choose fewer rows, a smaller dtype or another folder."
            )
        _fill(family, slice(0, family.rows), file, file.create_dataset)
        if sizes.storage == "sparse":
            file["A"].attrs.update(shape=(family.rows, family.columns), encoding="csr")
        for name, values in {**family.by_column, "planted/x": family.x}.items():
            file[name] = values
        facts = vars(family) | {"objective": family.objective, "n_violated": family.n_violated}
        file["planted"].attrs.update({name: fact for name, fact in facts.items() if np.isscalar(fact)})


def _fill(family: Family, rows: slice, stores: dict[str, np.ndarray] | h5py.File, create: Any) -> None:
    """Store the rows under the names of a problem file. `create(name, shape, dtype)` adds an array to `stores`."""
    count, width = rows.stop - rows.start, family.sizes.entries // family.rows
    index_type = np.int32 if max(count * width, family.columns) < 2**31 else np.int64
    for first, block in family.by_row(rows):
        first -= rows.start
        # For each array: these rows' values, the array's whole length, and where the values go.
        parts = {name: (values, count, first) for name, values in block.items()}
        if sp.issparse(A := block["A"]):
            del parts["A"]
            parts["A/data"] = A.data, count * width, first * width
            parts["A/indices"] = A.indices.astype(index_type), count * width, first * width
            parts["A/indptr"] = A.indptr.astype(index_type) + first * width, count + 1, first
        for name, (values, length, start) in parts.items():
            if first == 0:
                create(name, (length, *values.shape[1:]), values.dtype)
            stores[name][start : start + len(values)] = values
