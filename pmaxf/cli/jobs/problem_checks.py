"""What can be learned of a command's problem on a login node, so that a job does not wait in the queue only to fail.

HDF5 files give their sizes and labels without their rows. Other formats must be parsed whole, so only small ones are.
"""

from __future__ import annotations

from argparse import Namespace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import pmaxf
from pmaxf.cli.solver_commands import named_groups
from pmaxf.io.suffixes import file_format

if TYPE_CHECKING:
    from pmaxf.io.sizes import Sizes

_LARGEST_PARSED = 20e6  # bytes of files other than HDF5
_MOST_LABELS = 5_000_000  # rows whose groups are read; either limit keeps `submit` to a few seconds


class ProblemChecks:
    """Looks at each problem once, however many tasks of an array name it."""

    def __init__(self) -> None:
        self._sizes, self._groups = cache(_sizes), cache(_groups)

    def checked_sizes(self, arguments: Namespace) -> Sizes | None:
        """Refuse a problem that the command cannot read as it asks. None if it has none, or one too slow to read."""
        files = getattr(arguments, "problem", None)
        if not isinstance(files, list) or _bytes_to_parse(files) > _LARGEST_PARSED:
            return None
        sizes = self._sizes(tuple(files), arguments.relax, bool(arguments.stream))
        if (wanted := named_groups(arguments)) and sizes.rows <= _MOST_LABELS:
            from pmaxf.model.decisions.groups import check_labels

            check_labels(wanted, self._groups(tuple(files), arguments.relax, arguments.group_pattern))
        return sizes


def _bytes_to_parse(files: list[Path]) -> int:
    return sum(path.stat().st_size for path in files if file_format(path) != "hdf5")


def _sizes(files: tuple[Path, ...], relax: bool, stream: bool) -> Sizes:
    from pmaxf.io.problems import read_sizes

    return read_sizes(files, relax=relax, stream=stream)


def _groups(files: tuple[Path, ...], relax: bool, pattern: str | None) -> list[str]:
    """The labels of the groups, which with a pattern come from the rows' names."""
    import numpy as np

    from pmaxf.io.hdf5 import problem_file
    from pmaxf.model.decisions.groups import factorize, groups_from_names

    vector = "group" if pattern is None else "row_names"
    labels: list[str] = []
    for path in files:
        if file_format(path) == "hdf5":
            with problem_file.opened(path) as contents:
                by_row = contents.vector(vector, slice(0, contents.m)) if vector in contents.vectors else None
        else:
            by_row = getattr(pmaxf.read(path, relax=relax), vector)
        if by_row is not None:
            by_row = np.atleast_1d(by_row) if pattern is None else groups_from_names(by_row, pattern)
            labels += map(str, factorize(by_row.astype(int) if by_row.dtype.kind in "bf" else by_row)[0])
    return labels
