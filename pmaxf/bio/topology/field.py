"""A linear-chain conditional random field (Lafferty, McCallum and Pereira, 2001) over the paths of the grammar.

It turns a network's outputs for single residues into one consistent topology for the protein. A path's score is the sum
of a weight for each edge taken and, for each residue, a linear function of its features that depends on its zone.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pmaxf.bio.protein import Protein
from pmaxf.bio.topology.algorithms import forward_backward, viterbi
from pmaxf.bio.topology.grammar import AUTOMATON, Region
from pmaxf.learn.stored import Fields

IN_MEMBRANE = np.isin(list(Region), (Region.HELIX, Region.STRAND))
_SPELLINGS = {  # N says only that a residue is not in the membrane
    Region.INSIDE: "IP1N",
    Region.OUTSIDE: "O2N",
    Region.SIGNAL: "SN",
    Region.HELIX: "MH",
    Region.STRAND: "B",
}
_CROSSING_TO_THE_SAME_SIDE = re.compile("[IP1][MHB]+[IP1]|[O2][MHB]+[O2]")
_IS_SAME_STATE = IN_MEMBRANE[:, None] == IN_MEMBRANE  # regions × regions: both in the membrane, or both not
_ZONE_IS_IN = np.eye(len(Region))[AUTOMATON.regions]  # zones × regions

# A path that departs from the labels keeps this much of its weight for each wrong residue. The ends of a helix are
# uncertain by a few residues, so such paths are nearly right; and labels outside the grammar still have a best path.
_WRONG_SIDE, _WRONG_STATE = 0.6, 0.4
_FIRST_WEIGHT = 0.75  # of a region's own feature, where training starts
_PRECISION = 5.0  # of a Gaussian prior around that start, without which few proteins make it overconfident

# Adam (Kingma and Ba, 2015), on batches of proteins. A small set gets more epochs, to make up the fewest steps.
_EPOCHS, _FEWEST_STEPS, _BATCH = 3, 100, 8
_RATE, _BETA_1, _BETA_2, _EPSILON = 0.02, 0.9, 0.99, 1e-3


def labelled_regions(protein: Protein) -> np.ndarray:
    """Residues × regions: which ones its label allows. None does where it is unknown or unresolved."""
    labels = (protein.labels or "").upper().replace(".", "N")
    if protein.resolved is not None:
        labels = "".join(np.where(protein.resolved, list(labels), "U"))
    if _CROSSING_TO_THE_SAME_SIDE.search(labels):  # then its letters only mean "not in the membrane"
        labels = re.sub("[IPO12]", "N", labels)
    letters = np.frombuffer(labels.encode(), np.uint8)
    return np.column_stack([np.isin(letters, list(_SPELLINGS[region].encode())) for region in Region])


@dataclass
class TopologyField:
    stored = Fields("TopologyField", "zone_weights edge_weights")

    zone_weights: np.ndarray
    """Features × zones."""
    edge_weights: np.ndarray

    @staticmethod
    def fit(features: Sequence[np.ndarray], regions: Sequence[np.ndarray], seed: int) -> TopologyField:
        """Maximise the likelihood of the labels by Adam, with a rate that falls to zero.

        Each protein brings its `labelled_regions` and its features, of which the first speak for the regions in turn.
        """
        n_features, n_zones = features[0].shape[1], len(AUTOMATON.regions)
        weights = np.zeros(n_features * n_zones + len(AUTOMATON.sources))
        zone_weights, edge_weights = np.split(weights, [n_features * n_zones])
        field = TopologyField(zone_weights.reshape(n_features, n_zones), edge_weights)  # views, which follow `weights`
        field.zone_weights[: len(Region)] = _FIRST_WEIGHT * _ZONE_IS_IN.T
        start = weights.copy()

        batches = _batches(len(features), seed)
        mean, mean_square = np.zeros_like(weights), np.zeros_like(weights)
        for step, batch in enumerate(batches, 1):
            gradient = sum(field._gradient(features[at], regions[at]) for at in batch)
            gradient -= _PRECISION * _BATCH / len(features) * (weights - start)
            mean += (1 - _BETA_1) * (gradient - mean)
            mean_square += (1 - _BETA_2) * (gradient**2 - mean_square)
            direction = mean / (1 - _BETA_1**step) / (np.sqrt(mean_square / (1 - _BETA_2**step)) + _EPSILON)
            weights += _RATE * (1 - step / len(batches)) * direction
        return field

    def predict(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For one protein, each residue's region and the probabilities of all regions."""
        probabilities = self._posterior(self._factors(features), counts_edges=False)[0] @ _ZONE_IS_IN
        return best_regions(probabilities), probabilities

    def _gradient(self, features: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """Of the log-likelihood: what the paths that agree with the labels use, less what all paths use."""
        is_same_state = allowed @ _IS_SAME_STATE
        agreement = np.where(allowed, 1.0, np.where(is_same_state, _WRONG_SIDE, _WRONG_STATE))
        factors = self._factors(features)
        zones, edges = self._posterior(factors)
        labelled_zones, labelled_edges = self._posterior(factors * agreement[:, AUTOMATON.regions])
        return np.append(features.T @ (labelled_zones - zones), labelled_edges - edges)

    def _factors(self, features: np.ndarray) -> np.ndarray:
        """Residues × zones. Only their ratios at a residue matter, so the largest is made 1."""
        scores = features @ self.zone_weights
        return np.exp(scores - scores.max(axis=1, keepdims=True))

    def _posterior(self, factors: np.ndarray, counts_edges: bool = True) -> tuple[np.ndarray, np.ndarray]:
        sources, targets, zones, may_end, _ = AUTOMATON
        return forward_backward(factors, np.exp(self.edge_weights), sources, targets, zones, may_end, counts_edges)


def best_regions(probabilities: np.ndarray) -> np.ndarray:
    """The grammatical path with the most residues expected to be right, given each one's probabilities of the regions.

    Counting a wrong side as wrong helps to get the number of helices right. But in a soluble protein whose side is in
    doubt it would put in a short helix only to change sides. So whether there is any crossing is decided without them.
    """
    sources, targets, zones, may_end, regions = AUTOMATON
    without_sides = viterbi(probabilities @ _IS_SAME_STATE, sources, targets, regions[zones], may_end)
    if not IN_MEMBRANE[without_sides].any():
        return without_sides
    return viterbi(probabilities, sources, targets, regions[zones], may_end)


def _batches(n_proteins: int, seed: int) -> np.ndarray:
    """The proteins of each step, in a new order for each epoch."""
    steps = max(_FEWEST_STEPS, _EPOCHS * n_proteins // _BATCH)
    random = np.random.default_rng(seed)
    order = np.concatenate([random.permutation(n_proteins) for _ in range(steps * _BATCH // n_proteins + 1)])
    return order[: steps * _BATCH].reshape(steps, _BATCH)
