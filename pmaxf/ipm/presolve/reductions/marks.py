"""Find parallel rows or columns without comparing their entries.

A row's *mark* is its product with a random vector, the *probe*, divided by its length. Multiples of a row have the same
mark, so sorting brings them together. Two probes make a chance match all but impossible.
"""

import numpy as np

from pmaxf.model.problem import Problem

SAME = 1e-14
"""Marks that differ by no more than their rounding error."""


def column_scale(problem: Problem) -> np.ndarray:
    """One over each column's mean entry, so that all count alike in a mark; zero if it is removed."""
    norms, counts = problem.column_norms, problem.rows.totals.column_counts
    is_used = (norms > 0) & ((problem.lower != 0) | (problem.upper != 0))
    return np.divide(counts, norms, out=np.zeros(problem.n), where=is_used)


def probes(scale: np.ndarray) -> np.ndarray:
    """Two random vectors and one of ones, side by side and multiplied by `scale`. The same on all ranks."""
    table, used = np.zeros((len(scale), 3)), np.flatnonzero(scale)
    table[used, :2] = scale[used, None] * np.random.default_rng(0).uniform(-1, 1, (len(used), 2))
    table[:, 2] = scale
    return table


def equal_groups(marks: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The positions at which all marks equal those of another, in groups, and where each group starts and ends."""
    order = np.argsort(sum(np.sqrt(2.0 + k) * mark for k, mark in enumerate(marks)))  # by an arbitrary mixture of them
    as_previous = np.zeros(len(order), bool)
    as_previous[1:] = np.all([np.abs(np.diff(mark[order])) <= SAME for mark in marks], axis=0)
    in_group = as_previous | np.roll(as_previous, -1)
    return order[in_group], np.flatnonzero(np.append(~as_previous[in_group], True))
