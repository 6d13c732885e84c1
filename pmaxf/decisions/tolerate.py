"""`tolerate`: the best objective while only a share of the rows, or of each group of rows, is violated."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pmaxf.decisions.exchange import exchange, is_small
from pmaxf.decisions.sampled import graduate_from_a_sample
from pmaxf.decisions.stages import Stages
from pmaxf.feasibility.maxf import most_feasible
from pmaxf.feasibility.search.condensed import is_too_tall
from pmaxf.feasibility.search.effort import time_share
from pmaxf.ipm import certificates
from pmaxf.ipm.driver import minimiser, units_of
from pmaxf.model.decisions.budgets import Budgets, checked_share
from pmaxf.model.problem import Problem
from pmaxf.model.result import Result, Status
from pmaxf.model.run import Callback, checked_start, running
from pmaxf.model.streaming.streamed import loaded_if_small

_LEAST_PROVED_EXCESS = 1e-9  # of a group's weight; a smaller one may be the rounding of the bound


def tolerate(
    problem: Problem,
    share: float | Mapping[Any, float],
    *,
    start: Any = None,
    callback: Callback | None = None,
    resume: dict[str, Any] | None = None,
    **settings: Any,
) -> Result:
    """Optimise c, q and the offset while at most `share` of the rows' weight is violated. Collective.

    With a mapping, each group that it names has its own share, and all other rows must hold. Rows without a weight
    weigh 1, and hard rows always hold. If no point within the budgets is found, and none is ruled out, the nearest
    comes back as `over_budget`. The other arguments are those of `solve`; the answer is never worse than `start`.
    """
    with running(problem, "tolerate", callback, resume, settings) as run:
        with problem.team.together():
            checked = checked_share(share)
        run.sense = -1.0 if problem.maximize else 1.0
        minimisation = loaded_if_small(problem).as_minimisation(1.0)
        stages = Stages(Budgets(minimisation, problem.team.broadcast(checked)), run)
        x = checked_start(problem, start)
        first = None if x is None else stages.offer("start", np.clip(x, problem.lower, problem.upper))
        if stages.has_objective and is_too_tall(minimisation) and graduate_from_a_sample(stages, first):
            stages.exempt_rare_column()
            return _report(problem, stages, None)
        stages.meet_budgets(first)
        exchange(stages, until_met=True)
        least_excess = _search_with_maxf(stages)
        if stages.has_objective and stages.best.excess == 0:
            stages.concentrate(stages.best, rounds=1)
            stages.exempt_rare_column()
            stages.graduate()
            exchange(stages)
        return _report(problem, stages, least_excess)


def _search_with_maxf(stages: Stages) -> float | None:
    """While budgets are exceeded, let MaxF look for a point, and return any lower bound on the excess that it proves.

    With each row weighed as a share of its group, MaxF's lower bound limits the sum of the groups' violated shares.
    One group can be impossible while others have room to spare, so on a small problem each is also tried alone.
    """
    budgets, run = stages.budgets, stages.run
    trials = [np.ones(len(budgets), bool)]
    if len(budgets) > 1 and is_small(stages.problem):
        trials += [np.arange(len(budgets)) == one for one in np.flatnonzero(stages.best.spent > budgets.allowance)]
    for counted in trials:
        if stages.best.excess == 0 or stages.is_over:
            break
        per_weight = np.divide(counted, budgets.total, out=np.zeros(len(budgets)), where=budgets.total > 0)
        with run.quietly(), time_share(run, 1 / (1 + len(trials))):
            run.state = {}  # a search resumes from this, and each trial is another problem
            found, bound = most_feasible(budgets.weighed(per_weight).without_objective(1.0), run, stages.best.x)
        run.state = {}
        stages.meet_budgets(stages.offer("maxf", found.x))
        if (least_excess := bound - per_weight @ budgets.allowance) > _LEAST_PROVED_EXCESS and stages.best.excess:
            # The certificate shows that the rows conflict; the bound shows by how many.
            strict, tolerance = budgets.weighed(np.full(len(budgets), np.inf)), run.settings.tolerance
            proof = certificates.least_infeasible(strict, units_of(strict, run), tolerance, minimiser(run))
            if proof.status == Status.INFEASIBLE:
                stages.proof = proof
                return float(least_excess)
    return None


def _report(problem: Problem, stages: Stages, least_excess: float | None) -> Result:
    run, best, proof = stages.run, stages.best, stages.proof
    fields: dict[str, Any] = {"x": best.x, "lower_bound": least_excess}
    stopped = run.should_stop()
    if proof is not None:
        status = proof.status
        fields |= {"y": proof.y, "z": proof.z, "certificate": proof.certificate}
        if run.sense < 0 and (y := proof.y) is not None and proof.z is not None:
            fields |= {"y": problem.by_row(lambda block: 0.0 - block.part_of(y)), "z": 0.0 - proof.z}
    elif stopped == Status.INTERRUPTED:
        status = stopped
    elif best.excess == 0:
        status = Status.FEASIBLE if stages.has_objective else Status.OPTIMAL
    else:
        status = stopped or (Status.OVER_BUDGET if best.excess < np.inf else Status.INACCURATE)
    objective = {Status.INFEASIBLE: np.inf, Status.UNBOUNDED: -np.inf}.get(status, best.objective)
    fields["objective"] = run.sense * objective
    budgets = stages.budgets
    over = [budgets.labels[at] for at in np.flatnonzero(best.spent > budgets.allowance)]
    details = {"share": budgets.share, "over_budget": over}
    return run.finish(problem, "tolerate", status, best.violated, details=details, **fields)
