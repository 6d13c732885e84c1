"""Tell one problem from another cheaply, on any number of ranks.

Checkpoints store a fingerprint, so a change to any number here would make pmaxf refuse those that users have.
"""

import hashlib
import math
from dataclasses import dataclass

import numpy as np

from pmaxf.model.problem import COLUMN_DEFAULTS, ROW_DEFAULTS, Problem
from pmaxf.parallel.compiled import kernel

_HASHED_WHOLE = 2**22  # entries of A
_BLOCK = 2**16  # values that are converted to float64 at once


@dataclass(frozen=True)
class Fingerprint:
    """A pass over a large A would cost a tenth of a solve, so its hash takes about one entry from each row.

    The column norms, which every Problem has already, show a change in the size of any other entry.
    """

    digest: str
    column_norms: np.ndarray

    def matches(self, other: "Fingerprint", rows: int) -> bool:
        rounding = 2 * rows * np.finfo(np.float64).eps  # the order of the sums depends on the ranks
        return self.digest == other.digest and np.allclose(self.column_norms, other.column_norms, rounding, 0)


def fingerprint(problem: Problem) -> Fingerprint:
    """The same whether the rows are in memory or streamed, which takes a pass. Collective."""
    team = problem.team
    stride, first_entry = _stride(problem), team.sum_before(problem.local_entries)
    by_block = []
    for block in problem.blocks():
        by_block.append(_hashes_of_block(block, problem.given, first_entry, stride))
        first_entry += block.local_entries
    own = [sum(hashes) for hashes in zip(*by_block, strict=True)]
    of_rows = [sum(hashes) % 2**64 for hashes in zip(*team.allgather(own), strict=True)]
    of_columns = [_hash(getattr(problem, name), 0) for name in COLUMN_DEFAULTS]
    summary = repr((problem.m, problem.n, problem.offset, problem.maximize, of_rows + of_columns))
    return Fingerprint(hashlib.sha256(summary.encode()).hexdigest(), problem.column_norms)


def _stride(problem: Problem) -> int:
    """One in this many of the stored entries of A is hashed. Collective."""
    entries = problem.team.sum(problem.local_entries)
    stride = 1 if entries <= _HASHED_WHOLE else max(1, entries // problem.m)
    while math.gcd(stride, problem.n) > 1:  # so that the sample visits every column
        stride -= 1
    return stride


def _hashes_of_block(block: Problem, given: frozenset[str], first_entry: int, stride: int) -> list[int]:
    """Of each row vector, and of A's values, their columns and the rows' lengths. What is absent hashes to zero."""
    hashes = [_hash(getattr(block, name), block.first_row) if name in given else 0 for name in ROW_DEFAULTS]
    skipped = -first_entry % stride
    hashed_before = (first_entry + skipped) // stride
    A = block.A
    if not block.is_sparse:
        return [*hashes, _hash(A.reshape(-1)[skipped::stride], hashed_before), 0, 0]
    hashes += [_hash(values[skipped::stride], hashed_before) for values in (A.data, A.indices)]
    return [*hashes, _hash(np.diff(A.indptr), block.first_row)]


def _hash(values: np.ndarray, first: int) -> int:
    """A sum over (position, value), so that any split of the values gives the same total."""
    total = 0
    for start in range(0, len(values), _BLOCK):
        block = np.add(values[start : start + _BLOCK], 0.0, dtype=np.float64)  # also turns -0.0 into 0.0
        total += int(_mixed_sum(block.view(np.uint64), first + start))
    return total % 2**64


@kernel
def _mixed_sum(words: np.ndarray, first: int) -> np.uint64:
    """Mix each word with its position, by SplitMix64's multipliers, and add them up."""
    total = np.uint64(0)
    for k in range(len(words)):
        word = words[k] ^ (np.uint64(first + k + 1) * np.uint64(0x9E3779B97F4A7C15))
        word = (word ^ (word >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
        word = (word ^ (word >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)
        total += word ^ (word >> np.uint64(32))
    return total
