"""`Tree`: one rank's part of the branch and cut. A node's children keep and drop the row that its LP gives up most."""

from typing import Any

import numpy as np

from pmaxf.feasibility.exact.covering import DROPPED, FREE, KEPT, Covering
from pmaxf.feasibility.exact.frontier import Frontier, Node
from pmaxf.feasibility.exact.node_bound import NodeSolver, Relaxed
from pmaxf.feasibility.search.portfolio import Portfolio
from pmaxf.feasibility.simplex.vertex import Simplex
from pmaxf.feasibility.work import CALL, Work, advance
from pmaxf.parallel.team import Team

_LEAST_SHARE = 1e-6  # a smaller value in the LP's solution is a rounded zero


class Tree:
    """`portfolio` holds all rows on this rank, and a point that keeps the hard ones. `team` shares the nodes."""

    def __init__(self, portfolio: Portfolio, team: Team, saved: dict[str, Any] | None) -> None:
        self.portfolio, self.best, self.team = portfolio, portfolio.best, team
        self.covering = Covering(self.best)
        self.relaxation = NodeSolver(self.covering, portfolio.rng)
        self.frontier, self._meetings = Frontier(), 0
        self.closed = np.inf
        """No point in a node that this rank has closed violates less weight."""
        if saved and saved["rows"] == self.covering.digest():
            self.closed = saved["closed"]
            self.frontier.restore(saved["open"], team)
        elif team.is_root:
            self.frontier.push(Node(0.0, self.covering.root()))

    def grow(self) -> Work:
        """Visit nodes without end, idling while there are none. The tree is whole wherever this yields."""
        while True:
            yield self._visit(self.frontier.pop()) if self.frontier else CALL

    def meet(self) -> tuple[float, int]:
        """Trade nodes. Returns the whole tree's bound and its number of open nodes. Collective."""
        self._meetings += 1
        self.frontier.trade(self.team, self._meetings)
        bound = min(self.closed, self.covering.rounded_up(self.frontier.bound), self.best.weight)
        return self.team.min(bound), self.team.sum(len(self.frontier))

    def saved(self) -> dict[str, Any]:
        """What any number of ranks can resume from. Collective."""
        closed, parts = self.team.min(self.closed), self.team.allgather(self.frontier.saved())
        return {"rows": self.covering.digest(), "closed": closed, "open": parts}

    def _visit(self, node: Node) -> float:
        """Close the node, or replace it by its children. Returns the work."""
        best, covering, work = self.best, self.covering, 0.0
        if node.bound <= covering.cutoff(best.weight):
            relaxed = self.relaxation.solve(node.decisions, node.inherited, covering.cutoff(best.weight))
            work = relaxed.work
            if relaxed.satisfiable is not None:
                work += advance(self._satisfy(relaxed.satisfiable), np.inf)[0]
            self._branch(node, relaxed)
        self.closed = min(self.closed, best.weight)
        return work

    def _branch(self, node: Node, relaxed: Relaxed) -> None:
        covering, bound = self.covering, max(node.bound, relaxed.bound)
        if bound > (cutoff := covering.cutoff(self.best.weight)):
            return
        is_free = node.decisions == FREE
        is_too_dear = is_free & (relaxed.bound + relaxed.room > cutoff)  # reduced-cost fixing
        decisions = np.where(is_too_dear, np.int8(KEPT), node.decisions)
        candidates = np.flatnonzero(is_free & ~is_too_dear & (relaxed.shares > _LEAST_SHARE))
        if relaxed.is_rising or (len(candidates) == 0 and is_too_dear.any()):
            self.frontier.push(Node(bound, decisions, relaxed.packed))
        elif len(candidates) == 0:
            # The rows conflict by no more than rounding: there is no proof and no better point, so the gap stays.
            self.closed = min(self.closed, covering.rounded_up(bound))
        else:
            row = candidates[np.argmax(relaxed.shares[candidates] * covering.weight[candidates])]
            for decision in (KEPT, DROPPED):
                decisions[row] = decision
                self.frontier.push(Node(bound, decisions.copy(), relaxed.packed))

    def _satisfy(self, rows: np.ndarray) -> Work:
        """Offer a point that satisfies these rows, and if that is better, what lies right beside it."""
        best, system, before = self.best, self.covering.system, self.best.weight
        simplex = Simplex(system, best.x, self.portfolio.rng, best.tolerance)
        yield from simplex.minimise(np.where(np.isinf(system.weight), np.inf, rows[self.covering.merged]))
        yield from best.offer_nearly(simplex.point(), simplex.violated_weight)
        if best.weight < before:
            yield from self.portfolio.settle()
