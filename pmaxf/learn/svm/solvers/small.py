"""Many small two-class problems by SMO on one kernel matrix, which spares each its own setting up.

That halves the time of a small set with six classes or more, which would otherwise be no quicker than in scikit-learn.
"""

from itertools import pairwise

import numpy as np

from pmaxf.learn.svm import smo
from pmaxf.learn.svm.gram import Gram
from pmaxf.learn.svm.two_class import DualBox, PairSolution, SvmSettings

_SETUP_NANOSECONDS = 60_000  # of one problem on its own
_ENTRY_NANOSECONDS = 4  # to compute a kernel value and copy it out
_MOST_STEPS = 8000  # a problem that needs more is solved on its own


def are_small(count: int, problems: int, settings: SvmSettings) -> bool:
    """Whether the whole kernel matrix of `count` points costs less than setting the problems up."""
    is_allowed = settings.solver in ("auto", "decomposition") and settings.iterations == np.inf
    fits = 8 * count**2 <= settings.cache_bytes
    return is_allowed and fits and _ENTRY_NANOSECONDS * count**2 <= _SETUP_NANOSECONDS * problems


def solve_small(
    gram: Gram, rows: np.ndarray, box: DualBox, edges: np.ndarray, settings: SvmSettings
) -> list[PairSolution | None]:
    """Each problem has the `rows` and `box` between two `edges`. None for those that SMO does not soon finish."""
    values = gram.block(slice(None), slice(None))
    spans = [slice(start, stop) for start, stop in pairwise(edges.tolist())]
    state = np.array([np.zeros(len(rows)), box.signs, box.low, box.high])
    steps = []
    for span in spans:
        own_state = state[:, span].copy()
        kernel_rows = smo.all_rows_of(smo.gather(values, rows[span], rows[span]))
        steps.append(smo.optimize(kernel_rows, own_state, 0.9 * settings.tolerance, _MOST_STEPS)[0])
        state[:, span] = own_state
    # This is `DualBox.offset_limits`, for all problems at once.
    beta, gradient = state[:2]
    least = np.maximum.reduceat(np.where(beta < box.high, gradient, -np.inf), edges[:-1])
    greatest = np.minimum.reduceat(np.where(beta > box.low, gradient, np.inf), edges[:-1])
    offsets, converged = ((least + greatest) / 2).tolist(), (least - greatest <= settings.tolerance).tolist()
    return [
        PairSolution(beta[span], offsets[at], "decomposition", steps[at], True) if converged[at] else None
        for at, span in enumerate(spans)
    ]
