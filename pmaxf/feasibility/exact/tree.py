"""`Tree`: one rank's part of the branch and cut. A node's children keep and drop the row that its LP gives up most."""

from typing import Any

import numpy as np

from pmaxf.feasibility.exact.covering import DROPPED, FREE, KEPT, Covering
from pmaxf.feasibility.exact.frontier import Frontier, Node
from pmaxf.feasibility.exact.node_bound import NodeBound, NodeSolver
from pmaxf.feasibility.search.portfolio import Portfolio
from pmaxf.feasibility.simplex.vertex import Simplex
from pmaxf.feasibility.work import CALL, Work, advance
from pmaxf.parallel.team import Team

_LEAST_SHARE = 1e-6  # a smaller value in the LP's solution is a rounded zero


class Tree:
    """`portfolio` holds all rows on this rank, and a point that keeps the hard ones. `team` shares the nodes."""

    def __init__(self, portfolio: Portfolio, team: Team, saved: dict[str, Any] | None) -> None:
        self._portfolio, self._best, self._team = portfolio, portfolio.best, team
        self._covering = Covering(self._best)
        self._node_solver = NodeSolver(self._covering, portfolio.rng)
        self._frontier = Frontier()
        self._meetings = 0
        self._closed_bound = np.inf
        """No point in a node that this rank has closed violates less weight."""
        if saved and saved["rows"] == self._covering.digest():
            self._closed_bound = saved["closed"]
            self._frontier.restore(saved["open"], team)
        elif team.is_root:
            self._frontier.push(Node(0.0, self._covering.root()))

    def grow(self) -> Work:
        """Visit nodes without end, idling while there are none. The tree is whole wherever this yields."""
        while True:
            yield self._visit(self._frontier.pop()) if self._frontier else CALL

    def meet(self) -> tuple[float, int]:
        """Trade nodes. Returns the whole tree's bound and its number of open nodes. Collective."""
        self._meetings += 1
        self._frontier.trade(self._team, self._meetings)
        bound = min(self._closed_bound, self._covering.rounded_up(self._frontier.bound), self._best.weight)
        return self._team.min(bound), self._team.sum(len(self._frontier))

    def saved(self) -> dict[str, Any]:
        """What any number of ranks can resume from. Collective."""
        return {
            "rows": self._covering.digest(),
            "closed": self._team.min(self._closed_bound),
            "open": self._team.allgather(self._frontier.saved()),
        }

    def _visit(self, node: Node) -> float:
        """Close the node, or replace it by its children. Returns the work."""
        work, cutoff = 0.0, self._covering.cutoff(self._best.weight)
        if node.bound <= cutoff:
            solved = self._node_solver.solve(node.decisions, node.inherited, cutoff)
            work += solved.work
            if solved.satisfiable is not None:
                work += advance(self._satisfy(solved.satisfiable), np.inf)[0]
            self._branch(node, solved)
        self._closed_bound = min(self._closed_bound, self._best.weight)
        return work

    def _branch(self, node: Node, solved: NodeBound) -> None:
        covering = self._covering
        bound = max(node.bound, solved.bound)
        cutoff = covering.cutoff(self._best.weight)
        if bound > cutoff:
            return
        # Reduced-cost fixing: a row is kept if dropping it would close the node.
        is_too_dear = (node.decisions == FREE) & (solved.bound + solved.room > cutoff)
        decisions = np.where(is_too_dear, np.int8(KEPT), node.decisions)
        candidates = np.flatnonzero((decisions == FREE) & (solved.shares > _LEAST_SHARE))
        if len(candidates):
            row = candidates[np.argmax(solved.shares[candidates] * covering.weight[candidates])]
            for decision in (KEPT, DROPPED):
                decisions[row] = decision
                self._frontier.push(Node(bound, decisions.copy(), solved.packed))
        elif is_too_dear.any():
            self._frontier.push(Node(bound, decisions, solved.packed))
        else:
            # The rows conflict by no more than rounding: there is no proof and no better point, so the gap stays.
            self._closed_bound = min(self._closed_bound, covering.rounded_up(bound))

    def _satisfy(self, rows: np.ndarray) -> Work:
        """Offer a point that satisfies these rows, and if that is better, what lies right beside it."""
        best, system = self._best, self._covering.system
        before = best.weight
        simplex = Simplex(system, best.x, self._portfolio.rng, best.tolerance)
        yield from simplex.minimise(np.where(np.isinf(system.weight), np.inf, rows[self._covering.merged]))
        yield from best.offer_solution(simplex.point())
        if best.weight < before:
            yield from self._portfolio.settle()
