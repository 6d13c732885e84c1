"""Write LP and MPS files on the root, in the forms that CPLEX, Gurobi, GLPK and HiGHS all read alike."""

import logging
from typing import Any

import numpy as np
import scipy.sparse as sp

from pmaxf.errors import InputError
from pmaxf.io.lp_mps.lp.write import lp_text
from pmaxf.io.lp_mps.mps.write import mps_text
from pmaxf.io.lp_mps.notes import CONSTANT_COLUMN, legal_names
from pmaxf.io.lp_mps.parsed import INFINITE_LIMIT
from pmaxf.io.lp_mps.whole_problem import WholeProblem, is_ranged
from pmaxf.io.paths import PathLike, naming
from pmaxf.io.suffixes import file_format
from pmaxf.io.text.compression import writing_text
from pmaxf.model.arrays import refuse
from pmaxf.model.decisions.groups import groups_from_names
from pmaxf.model.problem import Problem
from pmaxf.parallel.memory import require_memory

_MEMORY_PER_ENTRY, _MEMORY_PER_ROW = 50, 400  # bytes on the root
_REMEDY = "write an .h5 file instead."


def write_lp_mps(path: PathLike, problem: Problem) -> None:
    """Collective."""
    team = problem.team
    kind = file_format(path, writing=True)
    with team.together(), naming(f"Cannot write {path}"):
        _check_representable(problem, kind)
    needed = _MEMORY_PER_ENTRY * problem.rows.entries + _MEMORY_PER_ROW * problem.m
    require_memory(team, needed if team.is_root else 0, f"Writing {path}", _REMEDY.capitalize())

    names = problem.row_names
    if names is None:
        names = np.full(problem.local_rows, "", np.dtypes.StringDType())
    loses_groups = problem.group is not None and np.any(problem.group.astype("T") != groups_from_names(names))
    if team.any(loses_groups) and team.is_root:
        logging.getLogger("pmaxf").warning("%s cannot hold the rows' groups; to keep them, %s", path, _REMEDY)

    shares = team.gather((sp.csr_array(problem.A.astype(np.float64)), problem.b, problem.b_upper, names))
    with team.together():
        if team.is_root:
            whole = _whole_problem(problem, shares, kind)
            with writing_text(path) as stream:
                stream.writelines(lp_text(whole) if kind == "lp" else mps_text(whole))


def _check_representable(problem: Problem, kind: str) -> None:
    if problem.weight is not None:
        raise InputError(f"LP and MPS files cannot hold row weights; {_REMEDY}")
    for names, label in ((("b", "b_upper"), problem.row_label), (("lower", "upper"), problem.column_label)):
        for name in names:
            sizes = np.abs(getattr(problem, name))
            is_huge = (sizes >= INFINITE_LIMIT) & (sizes < np.inf)
            refuse(is_huge, label, f"{name} at {{}} is so large that it would read as infinite; {_REMEDY}")
    if kind == "lp":
        message = "an LP file cannot hold the two limits of {}; use .mps or .h5."
        refuse(is_ranged(problem.b, problem.b_upper), problem.row_label, message)


def _whole_problem(problem: Problem, shares: Any, kind: str) -> WholeProblem:
    """`shares` has each rank's A, b, b_upper and row names."""
    matrices, *vectors = zip(*shares, strict=True)
    A = sp.vstack(matrices, format="csr")
    A.eliminate_zeros()
    b, b_upper, given_row_names = map(np.concatenate, vectors)
    row_names, row_notes = legal_names(given_row_names.tolist(), "row", kind)
    given_column_names = [""] * problem.n if problem.column_names is None else problem.column_names.tolist()
    column_names, column_notes = legal_names(given_column_names, "column", kind)

    c, q, lower, upper = problem.c, problem.q, problem.lower, problem.upper
    if problem.offset:
        column_names.append(CONSTANT_COLUMN)
        A.resize(len(row_names), len(column_names))
        c, q = np.append(c, problem.offset), np.append(q, 0)
        lower, upper = np.append(lower, 1), np.append(upper, 1)
    notes = row_notes + column_notes
    return WholeProblem(A, b, b_upper, row_names, column_names, c, q, lower, upper, problem.maximize, notes)
