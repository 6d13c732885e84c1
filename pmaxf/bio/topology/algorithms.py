"""The forward-backward and Viterbi algorithms on a sparse automaton (Rabiner, 1989), for one protein at a time.

Edge e leads from state `sources[e]` to state `targets[e]`, and reads one residue. State 0 stands before the first
residue, and `may_end` marks the states in which the last one may lie. States in one zone score a residue alike.

Most edges are *steps*, from a state to the next in number. Those are taken all at once, in a loop that the processor's
vector units can run, and only the other edges, the *jumps*, one by one.
"""

import numpy as np

from pmaxf.parallel.compiled import kernel

_FLOOR = 1e-100  # under every forward probability, so that its partner in the backward pass cannot overflow


@kernel
def forward_backward(
    factors: np.ndarray,
    edge_factors: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    zones: np.ndarray,
    may_end: np.ndarray,
    counts_edges: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """The probability of each zone at each residue and, with `counts_edges`, the expected uses of each edge.

    A path's probability is proportional to the product of its `edge_factors` and its `factors` (residues × zones).
    """
    length, n_states = len(factors), len(zones)
    step_into, jumps = _steps_and_jumps(sources, targets, n_states)
    step_factors = np.zeros(n_states)
    for state in range(n_states):
        if step_into[state] >= 0:
            step_factors[state] = edge_factors[step_into[state]]

    forward = np.empty((length + 1, n_states))
    scales = np.empty(length)
    forward[0] = 0.0
    forward[0, 0] = 1.0
    for at in range(length):
        before, here = forward[at], forward[at + 1]
        here[0] = 0.0
        for state in range(n_states - 1):
            here[state + 1] = before[state] * step_factors[state + 1]
        for edge in jumps:
            here[targets[edge]] += before[sources[edge]] * edge_factors[edge]
        total = 0.0
        for state in range(n_states):
            here[state] = (here[state] + _FLOOR) * factors[at, zones[state]]
            total += here[state]
        scales[at] = scale = 1 / total  # each line sums to 1, so that long proteins do not underflow
        for state in range(n_states):
            here[state] *= scale

    posterior = np.zeros(factors.shape)
    counts = np.zeros(len(sources))
    backward = np.empty(n_states)
    ahead = np.empty(n_states)  # the backward probabilities with this residue's factors
    total = 0.0
    for state in range(n_states):
        total += forward[length, state] * may_end[state]
    for state in range(n_states):
        backward[state] = may_end[state] / total
    for at in range(length - 1, -1, -1):
        for state in range(n_states):
            posterior[at, zones[state]] += forward[at + 1, state] * backward[state]
            ahead[state] = backward[state] * factors[at, zones[state]] * scales[at]
        for state in range(n_states - 1):
            backward[state] = step_factors[state + 1] * ahead[state + 1]
        backward[n_states - 1] = 0.0
        for edge in jumps:
            backward[sources[edge]] += edge_factors[edge] * ahead[targets[edge]]
        if counts_edges:
            for edge in range(len(sources)):
                counts[edge] += forward[at, sources[edge]] * edge_factors[edge] * ahead[targets[edge]]
    return posterior, counts


@kernel
def viterbi(
    gains: np.ndarray, sources: np.ndarray, targets: np.ndarray, kinds: np.ndarray, may_end: np.ndarray
) -> np.ndarray:
    """The kind of state at each residue, on the path with the greatest sum of `gains` (residues × kinds)."""
    length, n_states = len(gains), len(kinds)
    step_into, jumps = _steps_and_jumps(sources, targets, n_states)
    best = np.empty((length + 1, n_states))  # the greatest sum of a path to each state
    best[0] = -np.inf
    best[0, 0] = 0.0
    for at in range(length):
        before, here = best[at], best[at + 1]
        here[0] = -np.inf
        for state in range(n_states - 1):
            here[state + 1] = before[state] if step_into[state + 1] >= 0 else -np.inf
        for edge in jumps:
            here[targets[edge]] = max(here[targets[edge]], before[sources[edge]])
        for state in range(n_states):
            here[state] += gains[at, kinds[state]]

    state = 0
    for last in range(n_states):
        if may_end[last] and best[length, last] > best[length, state]:
            state = last
    path = np.empty(length, np.intp)
    for at in range(length - 1, -1, -1):
        path[at] = kinds[state]
        previous = state - 1 if step_into[state] >= 0 else -1
        for edge in jumps:
            if targets[edge] == state and (previous < 0 or best[at, sources[edge]] > best[at, previous]):
                previous = sources[edge]
        state = previous
    return path


@kernel
def _steps_and_jumps(sources: np.ndarray, targets: np.ndarray, n_states: int) -> tuple[np.ndarray, np.ndarray]:
    """For each state, the edge that is a step into it, or -1; and the other edges."""
    step_into = np.full(n_states, -1)
    jumps = np.empty(len(sources), np.uint32)
    n_jumps = 0
    for edge in range(len(sources)):
        if targets[edge] == sources[edge] + 1 and step_into[targets[edge]] < 0:
            step_into[targets[edge]] = edge
        else:
            jumps[n_jumps] = edge
            n_jumps += 1
    return step_into, jumps[:n_jumps]
