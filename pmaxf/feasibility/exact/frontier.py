"""`Frontier`: one rank's open nodes, how ranks trade them, and how a checkpoint holds them."""

import base64
import heapq
import zlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pmaxf.feasibility.exact.node_bound import Packed
from pmaxf.parallel.team import Team

# Beyond this many nodes, or this many bytes of them, the tree is searched depth first, so that it grows no wider.
MOST_WAITING = 4000
_MOST_BYTES = 1e8
_MOST_TRADED = 64  # by one rank at one meeting


@dataclass(frozen=True, order=True)
class Node:
    """Nodes are ordered by their bounds. The bound and the `inherited` packing are the parent's."""

    bound: float
    decisions: np.ndarray = field(compare=False)
    """`FREE`, `KEPT` or `DROPPED`, for each row."""
    inherited: Packed = field(compare=False, default_factory=Packed.nothing)


class Frontier:
    """The node of least bound comes first, which raises the tree's bound. Once too many wait, the newest does."""

    def __init__(self) -> None:
        self._waiting: list[Node] = []  # a heap
        self._diving: list[Node] = []  # a stack

    def __len__(self) -> int:
        return len(self._waiting) + len(self._diving)

    @property
    def bound(self) -> float:
        return min((node.bound for node in self._waiting[:1] + self._diving), default=np.inf)

    def push(self, node: Node) -> None:
        self._diving.append(node)
        node_bytes = 1 + node.decisions.nbytes + node.inherited.conflicts.nbytes
        while self._diving and len(self._waiting) < min(MOST_WAITING, _MOST_BYTES / node_bytes):
            heapq.heappush(self._waiting, self._diving.pop(0))

    def pop(self) -> Node:
        return self._diving.pop() if self._diving else heapq.heappop(self._waiting)

    def trade(self, team: Team, turn: int) -> None:
        """Deal the nodes of least bound out to all ranks, which evens out their number and their worth. Collective.

        `turn` counts the meetings, so that a lone node does not always go to the same rank.
        """
        if team.size == 1:
            return
        hands: list[list[Node]] = [[] for _ in range(team.size)]
        for k in range(min(len(self._waiting) // 2, _MOST_TRADED)):
            hands[(team.rank + 1 + turn + k) % team.size].append(heapq.heappop(self._waiting))
        for hand in team.exchange(hands):
            for node in hand:
                heapq.heappush(self._waiting, node)

    def saved(self) -> dict[str, Any]:
        """The nodes without their conflicts, as numbers and a string."""
        nodes = self._waiting + self._diving
        packed = zlib.compress(b"".join(node.decisions.tobytes() for node in nodes), level=1)
        return {"bounds": [node.bound for node in nodes], "decisions": base64.b64encode(packed).decode()}

    def restore(self, parts: list[dict[str, Any]], team: Team) -> None:
        """Take this rank's share of what any number of ranks have `saved`."""
        for turn, part in enumerate(part for part in parts if part["bounds"]):
            decisions = np.frombuffer(zlib.decompress(base64.b64decode(part["decisions"])), np.int8)
            nodes = list(zip(part["bounds"], decisions.reshape(len(part["bounds"]), -1), strict=True))
            for bound, decided in nodes[(team.rank + turn) % team.size :: team.size]:
                heapq.heappush(self._waiting, Node(bound, decided.copy()))
