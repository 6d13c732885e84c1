"""Row groups: labels derived from row names, and the distinct labels of some rows."""

import difflib
import re
from collections.abc import Iterable

import numpy as np

from pmaxf.errors import InputError
from pmaxf.model.problem import Problem

WITHOUT_INDEX = r"^(?:[cr]_[elu]_(?=.*_$))?(.+?)(?:[_.#-]*[\[({].*|[_.#-]*\d[\d_.,]*|_)?$"
"""Takes `cap` from cap[1,2], cap(a_b), cap_1_2 and cap12, and from Pyomo's c_u_cap(1)_."""

_LABELS_LISTED = 12


def groups_from_names(names: np.ndarray, pattern: str = WITHOUT_INDEX) -> np.ndarray:
    """For each name, what the pattern's first parentheses match, or all that it matches, or else the name itself."""
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise InputError(f"The group pattern {pattern!r} is no regular expression ({error}); correct it.") from None
    part = min(expression.groups, 1)

    def label(name: str) -> str:
        found = expression.search(name)
        return found[part] if found and found[part] else name

    return np.array([label(name) for name in names.tolist()], np.dtypes.StringDType())


def grouped_by_name(problem: Problem, pattern: str) -> Problem:
    """The problem with the groups that `pattern` finds in its row names. Collective."""
    if problem.is_streamed:
        raise InputError("A group pattern needs the rows in memory; store the labels as the dataset `group` instead.")
    if problem.team.all(problem.row_names is None):
        raise InputError("A group pattern needs row names, and this problem has none; give its rows a `group` instead.")
    names = np.full(problem.local_rows, "") if problem.row_names is None else problem.row_names
    return problem.replace(group=groups_from_names(names, pattern))


def factorize(labels: np.ndarray) -> tuple[list, np.ndarray]:
    """The distinct labels, and each row's position among them. Text keeps its order of appearance."""
    if len(labels) == 0:
        return [], np.empty(0, np.intp)
    # The rows of a group usually lie together, so only the first of each run is looked up.
    starts = np.flatnonzero(np.r_[True, labels[1:] != labels[:-1]])
    if labels.dtype.kind in "iu":
        numbers, codes = np.unique(labels[starts], return_inverse=True)
        distinct = numbers.tolist()
    else:
        seen: dict[str, int] = {}
        codes = np.array([seen.setdefault(label, len(seen)) for label in labels[starts].tolist()])
        distinct = list(seen)
    return distinct, np.repeat(codes, np.diff(starts, append=len(labels)))


def check_labels(wanted: Iterable[str], present: Iterable[str]) -> None:
    """Refuse a wanted label that no group has."""
    known = dict.fromkeys(present)
    for label in wanted:
        if label not in known:
            raise InputError(f"There is no group {label!r}. {_remedy(label, list(known))}")


def _remedy(label: str, known: list[str]) -> str:
    if not known:
        return "The problem has no groups; give its rows a `group`."
    alike = [other for other in known if other.startswith(label)]
    if label and len(alike) > 1:
        pattern = f"--group-pattern '^({re.escape(label)})'"
        return f"If {alike[0]!r}, {alike[1]!r} and the like are row names, {pattern} makes them one group."
    if nearest := difflib.get_close_matches(label, known, 1):
        return f"Did you mean {nearest[0]!r}?"
    listed = ", ".join(map(repr, known[:_LABELS_LISTED])) + ", …" * (len(known) > _LABELS_LISTED)
    return f"The groups are {listed}. Where they come from row names, --group-pattern chooses them."
