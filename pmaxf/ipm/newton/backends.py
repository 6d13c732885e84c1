"""The choice of what factors the Newton system.

Most problems are settled by their sizes alone. For the others the sparse factor is ordered, which the sparse back end
needs anyway, and which stops as soon as the dense back end is seen to be quicker.
"""

from functools import cache
from importlib.util import find_spec

import numpy as np

from pmaxf.errors import InputError
from pmaxf.ipm.newton.augmented import Gathered, PivotedLU, analyse
from pmaxf.ipm.newton.ldl import Analysis, Factor
from pmaxf.ipm.newton.normal import NormalEquations
from pmaxf.ipm.newton.system import NewtonSystem, Stability
from pmaxf.model.run import Run
from pmaxf.parallel.memory import require_memory
from pmaxf.rows.scaled import ScaledRows

_INSTALL_PETSC = "Install it with `conda install -c conda-forge petsc4py`, or from environment.yml."
_FEW_COLUMNS = 100  # LAPACK factors so few in less time than one ordering takes
_MOST_GATHERED_ENTRIES = 3_000_000  # with PETSc at hand, larger problems are not gathered to be ordered
_MOST_PIVOTED_ENTRIES, _MOST_PIVOTED_FLOPS = 300_000, 1e9  # SuperLU's pivoting fills in far more than these suggest
_DENSE_BYTES, _SPARSE_BYTES, _BLOCK_BYTES = 32.0, 24.0, 16.0  # for each entry of a factor, with its working copies
# Rough speeds of one core in flops a second, and seconds for each entry. Only their ratios matter.
_LAPACK_SPEED, _SPARSE_SPEED, _MUMPS_SPEED = 4e10, 3e9, 1.5e10
_DENSE_ENTRY, _SPARSE_ENTRY, _MUMPS_ENTRY = 1e-8, 2e-8, 6e-7
_MUMPS_START = 0.01  # seconds for each iteration, whatever the size
_GUESSED_FLOPS = 1e4  # for each column, of a sparse factor that has not been ordered


def open_system(matrix: ScaledRows, is_equality: np.ndarray, run: Run, pivoting: bool = False) -> NewtonSystem:
    """The back end that the settings name, or the one expected to be fastest. Collective.

    With `pivoting`, a problem that one rank can hold gets a slower factorisation that is always stable.
    """
    rows, team, backend = matrix.rows.add_up(), matrix.rows.team, run.settings.backend
    if pivoting and backend != "petsc" and rows.entries + rows.m + rows.n <= _MOST_PIVOTED_ENTRIES:
        analysis = analyse(matrix, _MOST_PIVOTED_FLOPS)
        if team.all(analysis is None or analysis.sparse_flops + analysis.block_flops <= _MOST_PIVOTED_FLOPS):
            run.mention("Newton systems: SuperLU, with pivoting")
            return Gathered(matrix, PivotedLU(analysis) if analysis else None, Stability.ALWAYS)
    if backend == "auto":
        backend, analysis = _fastest(matrix)
    else:
        analysis = analyse(matrix) if backend == "qdldl" else None
    run.mention(f"Newton systems: {backend}")
    if backend == "lapack":
        remedy = "Give A as a sparse matrix, and leave the back end to pmaxf."
        require_memory(team, _DENSE_BYTES * rows.n**2, f"The {rows.n:,} × {rows.n:,} normal matrix", remedy)
        return NormalEquations(matrix)
    if backend == "qdldl":
        needed = 0.0 if analysis is None else _SPARSE_BYTES * analysis.entries + _BLOCK_BYTES * analysis.block**2
        require_memory(team, needed, "The sparse factor", f"PETSc can spread it over nodes. {_INSTALL_PETSC}")
        return Gathered(matrix, Factor(analysis) if analysis else None, Stability.NEEDS_MARGIN)
    if not team.all(has_petsc()):
        raise InputError(f"The petsc back end needs petsc4py, which is not installed. {_INSTALL_PETSC}")
    from pmaxf.ipm.newton.petsc import PetscSystem

    return PetscSystem(matrix, is_equality, pivoting)


@cache
def has_petsc() -> bool:
    return find_spec("petsc4py") is not None


def _fastest(matrix: ScaledRows) -> tuple[str, Analysis | None]:
    """The back end with the least estimated time for an iteration, and on the root any analysis that was made."""
    rows, team = matrix.rows, matrix.rows.team
    m, n = rows.m, rows.n
    if n <= _FEW_COLUMNS:
        return "lapack", None
    lengths = rows.pattern_dot(matrix.column_scale > 0)
    entries, squares = team.broadcast(team.sum(np.array([lengths.sum(), lengths @ lengths])))
    # The seconds that the dense back end takes to form the normal matrix, and to factor it.
    gram = min(squares / _SPARSE_SPEED, m * n**2 / _LAPACK_SPEED)
    factor = n**3 / 3 / _LAPACK_SPEED + _DENSE_ENTRY * n**2
    # A sparse factor of a tall matrix takes the same outer products of the rows, on one rank, and stores every entry.
    if m >= n and factor <= gram + _SPARSE_ENTRY * (entries + m):
        return "lapack", None
    seconds = {"lapack": factor + gram / team.size}
    analysis, flops = None, min(n**3 / 6, _GUESSED_FLOPS * n)
    may_use_petsc = team.all(has_petsc())
    if not may_use_petsc or entries + m + n <= _MOST_GATHERED_ENTRIES:
        analysis = analyse(matrix, seconds["lapack"] * _SPARSE_SPEED)
        seconds["qdldl"], flops = team.broadcast(_sparse_cost(analysis))
    if may_use_petsc:
        seconds["petsc"] = _MUMPS_START + (flops / _MUMPS_SPEED + _MUMPS_ENTRY * entries) / team.size
    return min(seconds, key=seconds.__getitem__), analysis


def _sparse_cost(analysis: Analysis | None) -> tuple[float, float]:
    """Seconds and flops."""
    if analysis is None:
        return 0.0, 0.0
    sparse = analysis.sparse_flops / _SPARSE_SPEED + _SPARSE_ENTRY * (analysis.entries + len(analysis.order))
    block = analysis.block_flops / _LAPACK_SPEED + _DENSE_ENTRY / 2 * analysis.block**2
    return sparse + block, analysis.sparse_flops + analysis.block_flops
