"""Which orders and lengths of segments a protein can have, as an automaton in the manner of TMHMM and Phobius.

A protein may start with a signal peptide, which leaves it outside. It is then soluble, or crosses the membrane in
helices, or crosses it in the strands of a barrel. Each crossing changes the side. Stored models hold a weight for
each edge and zone, so a change here needs a new version of `TopologyField`.
"""

from __future__ import annotations

from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

import numpy as np


class Region(IntEnum):
    INSIDE = 0
    OUTSIDE = 1
    SIGNAL = 2
    HELIX = 3
    STRAND = 4


class Segment(NamedTuple):
    region: Region
    shortest: int
    """In residues."""
    zone_widths: tuple[int, ...]
    """From either end inwards, how many residues score alike. Whatever lies between the two ends is one more zone."""
    followers: tuple[str, ...]
    may_end: bool = True


# Zone widths. A loop is a short stretch between two helices, and a domain a long one.
_LOOP = (2, 4)
_DOMAIN = (2, 4, 6)
_HELIX = (2, 3, 4, 3)
_TURN = (2,)
_STRAND = (2, 3)
_INNER, _OUTER = ("inner loop", "inner domain"), ("outer loop", "outer domain")
SEGMENTS = {
    "signal": Segment(Region.SIGNAL, 10, (1, 1, 1, 3, 6), ("secreted", *_OUTER, "barrel's turn"), may_end=False),
    "cytoplasmic": Segment(Region.INSIDE, 1, (), ()),
    "secreted": Segment(Region.OUTSIDE, 1, (), ()),
    "inner loop": Segment(Region.INSIDE, 1, _LOOP, ("helix going out",)),
    "inner domain": Segment(Region.INSIDE, 25, _DOMAIN, ("helix going out",)),
    "helix going out": Segment(Region.HELIX, 10, _HELIX, _OUTER),
    "outer loop": Segment(Region.OUTSIDE, 1, _LOOP, ("helix going in",)),
    "outer domain": Segment(Region.OUTSIDE, 25, _DOMAIN, ("helix going in",)),
    "helix going in": Segment(Region.HELIX, 10, _HELIX, _INNER),
    "barrel's turn": Segment(Region.INSIDE, 1, _TURN, ("strand going out",)),
    "strand going out": Segment(Region.STRAND, 5, _STRAND, ("barrel's loop",), may_end=False),
    "barrel's loop": Segment(Region.OUTSIDE, 1, _TURN, ("strand going in",), may_end=False),
    "strand going in": Segment(Region.STRAND, 5, _STRAND, ("barrel's turn",)),
}
_MAY_START = [name for name, segment in SEGMENTS.items() if segment.region != Region.STRAND and name != "barrel's loop"]


class Automaton(NamedTuple):
    """The arrays that `algorithms` describes, and the region of each zone."""

    sources: np.ndarray
    targets: np.ndarray
    zones: np.ndarray
    may_end: np.ndarray
    regions: np.ndarray


def _automaton() -> Automaton:
    """Each segment is a ladder of states, on which every length has one path and so a weight of its own.

    One rail counts residues from the segment's start, and the other counts down to its end. A path climbs the first,
    crosses over and descends the second. A long segment also stays for a while in a middle state at the top.
    """
    zones = [0]  # by state; state 0 reads no residue, so its zone does not matter
    regions: list[Region] = []  # by zone
    edges: list[tuple[int, int]] = []
    first_state: dict[str, int] = {}
    last_states: dict[str, list[int]] = {}
    for name, segment in SEGMENTS.items():
        n_zones, height = len(segment.zone_widths), sum(segment.zone_widths)  # of one rail
        states = list(range(len(zones), len(zones) + 2 * height + 1))
        zones_of_rail = np.repeat(np.arange(n_zones), segment.zone_widths)
        zones += (len(regions) + np.r_[zones_of_rail, n_zones, 2 * n_zones - zones_of_rail[::-1]]).tolist()
        regions += [segment.region] * (2 * n_zones + 1)
        middle = states[height]
        edges += [*pairwise(states), (middle, middle)]
        for length in range(max(segment.shortest, 2), 2 * height + 1):  # the rungs
            edges.append((states[(length + 1) // 2 - 1], states[-(length // 2)]))
        first_state[name] = states[0]
        last_states[name] = sorted({states[0], states[-1]}) if segment.shortest == 1 else [states[-1]]

    edges += [(0, first_state[name]) for name in _MAY_START]
    may_end = np.zeros(len(zones), bool)
    for name, segment in SEGMENTS.items():
        edges += [(last, first_state[follower]) for last in last_states[name] for follower in segment.followers]
        may_end[last_states[name]] = segment.may_end
    sources, targets = np.array(edges, np.uint32).T.copy()
    return Automaton(sources, targets, np.array(zones, np.uint32), may_end, np.array(regions, np.uint32))


AUTOMATON = _automaton()
