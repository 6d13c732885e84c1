import itertools
import re

import numpy as np

from pmaxf.bio.topology.algorithms import forward_backward, viterbi
from pmaxf.bio.topology.field import IN_MEMBRANE, TopologyField, best_regions
from pmaxf.bio.topology.grammar import AUTOMATON, Region


def test_the_algorithms_agree_with_a_list_of_all_paths():
    random = np.random.default_rng(0)
    edges = [(0, 1), (0, 2), (1, 1), (1, 2), (2, 3), (3, 1), (3, 3)]
    sources, targets = np.array(edges, np.uint32).T.copy()
    zones, may_end = np.array([0, 0, 1, 0], np.uint32), np.array([False, True, False, True])
    factors, edge_factors = random.uniform(0.1, 1, (6, 2)), random.uniform(0.1, 1, len(edges))
    posterior, counts, gains = np.zeros((6, 2)), np.zeros(len(edges)), {}
    for path in itertools.product((1, 2, 3), repeat=6):
        if set(steps := list(itertools.pairwise((0, *path)))) <= set(edges) and may_end[path[-1]]:
            taken, cells = [edges.index(step) for step in steps], (range(6), zones[list(path)])
            weight = edge_factors[taken].prod() * factors[cells].prod()
            posterior[cells] += weight
            np.add.at(counts, taken, weight)
            gains[tuple(cells[1])] = factors[cells].sum()
    found = forward_backward(factors, edge_factors, sources, targets, zones, may_end, True)
    np.testing.assert_allclose(found[0], posterior / posterior[0].sum())
    np.testing.assert_allclose(found[1], counts / posterior[0].sum())
    assert tuple(viterbi(factors, sources, targets, zones, may_end)) == max(gains, key=gains.get)


def test_any_opinions_give_a_topology_that_a_protein_can_have():
    random = np.random.default_rng(0)
    field = TopologyField(np.eye(len(Region))[AUTOMATON.regions].T, np.zeros(len(AUTOMATON.sources)))
    helical = "(S{10,}(?=O))?(O+(M{10,}(?=I)|$))?(I+(M{10,}O+(M{10,}(?=I)|$)|$))*"
    barrel = "(S{10,})?(I+B{5,}O+B{5,})+I*"
    for length in (1, 2, 9, 40, 200, 200, 200, 20_000):
        features = np.repeat(random.normal(0, 2, (length, len(Region))), 7, axis=0)[:length]
        path, probabilities = field.predict(features)
        letters = "".join("IOSMB"[region] for region in path)
        ending = {"M": "O" if letters.rstrip("M").endswith("I") else "I"}.get(letters[-1], "")
        assert re.fullmatch(f"{helical}|{barrel}", letters + ending), letters
        np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_doubt_about_the_side_puts_no_helix_into_a_soluble_protein():
    probabilities = np.repeat([[0.3, 0.6, 0, 0.1, 0], [0.6, 0.3, 0, 0.1, 0]], 100, axis=0)
    assert not IN_MEMBRANE[best_regions(probabilities)].any()
    probabilities[90:110] = [0.2, 0.2, 0, 0.6, 0]
    regions = [region for region, _ in itertools.groupby(best_regions(probabilities))]
    assert regions == [Region.OUTSIDE, Region.HELIX, Region.INSIDE]
