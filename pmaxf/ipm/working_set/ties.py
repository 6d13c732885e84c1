"""Duals for a degenerate optimum, at which too many soft rows are tied to draw them all (an exact fit with outliers).

A sample of the tied rows finds that point, but each sampled row then carries the duals of all that it stands for, which
is more than its own weight allows. The optimality test needs a valid dual for every row, and nothing is stored for each
row, so they come from a rule with n parameters, the *tilt*:

    dual = low + (high − low)·logistic(a·tilt / size)

Each round fits the tilt to the sample by Newton's method, until the error left in Aᵀy is small enough for the sampled
rows to absorb within their own ranges. In those rounds (FIT_TIES) a sampled row enters with 1/chance times its weight,
so that its dual shows what all the rows that it stands for should do. In the last (PROVE) it enters with its own
weight, the others keep the tilt's duals, and so every dual is valid as it stands.
"""

import numpy as np

from pmaxf.ipm.working_set.passes.anchor import Anchor, RowsAt, logistic
from pmaxf.ipm.working_set.subproblems.huber import newton_direction
from pmaxf.model.problem import Problem
from pmaxf.rows.matrix import Rows

_NEW_TIES_PER_COLUMN = 2  # more than these are a part of the many, which a sample serves
_MOST_STEPS = 12
_SETTLED = 1e-3  # of a row's range of duals: the mean change at which Newton's method stops
_LEAST_CURVATURE = 1e-2  # a floor on the logistic's slope, which keeps a step finite where the duals reach their ends


def tilt_for(rows: Rows, at: RowsAt, chance: np.ndarray, duals: np.ndarray) -> np.ndarray:
    """The tilt under which the tied rows, each standing for 1/chance, have the Aᵀy of these `duals`. Collective."""
    tied = np.flatnonzero(at.is_tied & (at.size > 0))
    rows, size, width = rows.view(tied), at.size[tied], (at.high - at.low)[tied] / chance[tied]
    wanted = rows.combine(duals[tied] - at.low[tied] / chance[tied])
    tilt, blend = np.zeros(rows.n), np.full(len(tied), 0.5)
    for _ in range(_MOST_STEPS):
        hessian = rows.gram(width * np.maximum(blend * (1 - blend), _LEAST_CURVATURE) / size)
        step = newton_direction(rows.team, hessian, rows.combine(width * blend) - wanted, is_strict=False)
        if step is None:
            break
        tilt += step
        before, blend = blend, logistic(rows.dot(tilt) / size)
        change, count = rows.team.sum(np.array([np.abs(blend - before).sum(), len(tied)]))
        if change <= _SETTLED * count:
            break
    return tilt


def newly_tied(rows: Problem, old: Anchor | None, new: Anchor) -> np.ndarray | bool:
    """The few rows that tie at the new point but not at the old, while many tie at both. Collective.

    They fix the directions that the many leave free, so a sample of the tied rows must not miss them.
    """
    if old is None or old.tilt is None or new.tilt is None:
        return False
    is_new = new.on(rows).is_tied & ~old.on(rows).is_tied
    return is_new if rows.team.sum(int(is_new.sum())) <= _NEW_TIES_PER_COLUMN * rows.n else False
