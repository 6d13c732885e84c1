"""Many small two-class problems by SMO on one kernel matrix, which spares each its own setting up.

That halves the time of a small set with six classes or more, which would otherwise be no quicker than in scikit-learn.
"""

from itertools import pairwise

import numpy as np

from pmaxf.learn.svm import smo
from pmaxf.learn.svm.gram import Gram
from pmaxf.learn.svm.two_class import DualBox, PairSolution, SvmSettings

_SETUP_NANOSECONDS = 60_000
_MOST_STEPS = 8000


def are_small(count: int, problems: int, settings: SvmSettings) -> bool:
    """Whether the whole kernel matrix of `count` points costs less than setting the problems up."""
    is_allowed = settings.solver in ("auto", "decomposition") and settings.iterations == np.inf
    return is_allowed and 8 * count**2 <= min(settings.cache_bytes, 2 * _SETUP_NANOSECONDS * problems)


def solve_small(
    gram: Gram, rows: np.ndarray, box: DualBox, edges: np.ndarray, settings: SvmSettings
) -> list[PairSolution | None]:
    """Each problem has the `rows` and `box` between two `edges`. None for those that SMO does not soon finish."""
    values, spans = gram.block(slice(None), slice(None)), [slice(*span) for span in pairwise(edges.tolist())]
    state, steps = np.array([np.zeros(len(rows)), box.signs, box.low, box.high]), []
    for span in spans:
        own, block = state[:, span].copy(), smo.all_rows_of(smo.gather(values, rows[span], rows[span]))
        steps.append(smo.optimize(block, own, 0.9 * settings.tolerance, _MOST_STEPS)[0])
        state[:, span] = own
    beta, g = state[:2]
    least = np.maximum.reduceat(np.where(beta < box.high, g, -np.inf), edges[:-1]).tolist()
    greatest = np.minimum.reduceat(np.where(beta > box.low, g, np.inf), edges[:-1]).tolist()
    return [
        PairSolution(beta[span], (a + b) / 2, "decomposition", taken, True) if a - b <= settings.tolerance else None
        for span, a, b, taken in zip(spans, least, greatest, steps, strict=True)
    ]
