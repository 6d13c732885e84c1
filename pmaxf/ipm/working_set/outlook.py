"""Estimate from the drawn rows how many of all rows are violated, tied, or yet to flip at a subproblem's solution.

The pass that would count them also draws the next rows, so the draw must be planned from estimates. Each drawn row
counts 1/chance times (Horvitz and Thompson's estimator).
"""

from dataclasses import replace

import numpy as np

from pmaxf.ipm.solution import Solution
from pmaxf.ipm.working_set import ties
from pmaxf.ipm.working_set.passes.anchor import Anchor
from pmaxf.ipm.working_set.passes.draw import Draw
from pmaxf.ipm.working_set.passes.surveyor import Surveyor
from pmaxf.ipm.working_set.plan import Outlook, Planner
from pmaxf.model.problem import Problem

# Any vertex of the subproblem has n tied rows, which says nothing of the omitted rows. Only many more than n show a
# degenerate optimum, at which omitted rows are tied too.
_TIES_PER_COLUMN, _FEWEST_TIES = 2, 10


def look_ahead(
    problem: Problem, surveyor: Surveyor, planner: Planner, draw: Draw, found: Solution
) -> tuple[Anchor, Outlook, float]:
    """The solution as an anchor, the outlook there, and the linearisation error that the sample expects. Collective."""
    team, point, chance = problem.team, surveyor.anchor_at(found.x), draw.chance
    at = point.on(draw.rows)
    is_violated, known_violated = (at.duals != 0).astype(np.float64), 0.0
    if draw.uses_tangents:  # the count at the anchor is exact, so only the change from there is estimated
        is_violated, known_violated = is_violated - (draw.duals != 0), surveyor.sums.violated
    sums = np.sum(at.is_tied & (chance < 1)), np.sum(1 / chance[at.is_tied]), np.sum(is_violated / chance)
    sampled_ties, tied, violated = team.sum(np.array(sums)).tolist()
    violated += known_violated

    many = _TIES_PER_COLUMN * problem.n + _FEWEST_TIES
    is_degenerate = sampled_ties > many if sampled_ties else tied > many
    tied = tied if is_degenerate else 0.0
    samples_ties = sampled_ties > many and planner.would_sample(tied)
    if samples_ties:
        tilt = np.zeros(problem.n)  # for a rough solution, which has no duals to share out
        if found.y is not None:
            # Rows that entered unweighted left the duals of the rows that they represent in the linear cost.
            in_linear_cost = draw.duals * (1 / chance - draw.stands_for)
            tilt = ties.tilt_for(draw.rows.rows, at, chance, found.y + in_linear_cost)
        point = replace(point, tilt=tilt)
        at = point.on(draw.rows)

    # Tied rows that are drawn whole get exact duals, and add no noise.
    flips = draw.expected_flips(at, problem.totals, counts_ties=samples_ties or not tied)
    return point, team.broadcast(Outlook(flips, violated, tied, samples_ties)), draw.linearisation_error(at)
