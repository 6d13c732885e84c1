"""The membrane model's second level, which predicts a protein's whole topology and not only its residues.

A window network tells five regions apart, from the consensus and the sequence. `topology.TopologyField` joins its
outputs into segments of likely lengths, in an order that a protein can have.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from pmaxf.bio.chains import Chains
from pmaxf.bio.protein import AMINO_ACIDS
from pmaxf.bio.residues.network import NetworkDesign, cross_fit, logits_in_turns, out_of_fold
from pmaxf.bio.residues.second_level import SecondLevel, fitted_sharpness
from pmaxf.bio.residues.training import TrainingProteins
from pmaxf.bio.topology.field import IN_MEMBRANE, TopologyField, labelled_regions
from pmaxf.bio.topology.grammar import Region
from pmaxf.learn.evaluation.measures import Prediction
from pmaxf.learn.stored import Fields

# Charges beside a helix tell its sides apart, and small residues mark where a signal peptide is cut.
_GROUPS = ("KR", "DE", "ILVF", "GAS", "P", "NQH", "WY", "C")
_IS_IN_GROUP = np.array([[letter in group for group in _GROUPS] for letter in AMINO_ACIDS + "X"], np.float32)
_GROUP_SPANS = ((-3, 3), (-9, 9), (-12, -3), (3, 12), (-25, -10), (10, 25), (-60, 60))
_SIGNAL_REACH = 60  # residues from the start, within which signal peptides end
_LEAST_LOG = -6.0  # a network that is surer than this is not more often right
_LEAST_PROBABILITY = 1e-6  # so that its logarithm is finite

# The network learns from every residue near a labelled segment. Any other is drawn with the base chance, plus the
# factor times the consensus's probability of a membrane nearby.
_NEAR_SEGMENT, _NEARBY = (-25, 25), (-8, 8)
_BASE_CHANCE, _CHANCE_FACTOR = 0.1, 3
# A soluble protein is worth the field's learning from if the network gives one of its residues this much probability
# of a membrane.
_NEAR_MISS = 0.3


@dataclass
class TopologyLevel(SecondLevel):
    stored = Fields("TopologyLevel", "encoding components scales copies sharpness field")

    field: TopologyField | None = None

    def fit(
        self, design: NetworkDesign, logits: np.ndarray, training: TrainingProteins, log: Callable[[str], None]
    ) -> None:
        """Collective. `logits` are the consensus at this rank's residues, out of fold."""
        chains, team = training.chains, training.team
        consensus = team.concatenate(logits)
        regions = np.concatenate([labelled_regions(protein) for protein in chains.proteins])
        inputs = self._inputs(chains, consensus, fits_scales=True)
        examples = _residues_for_network(chains, regions, consensus, training.seed) & training.is_labelled
        (self.copies,) = cross_fit([design], inputs, regions, examples, training, log)
        region_logits = team.concatenate(out_of_fold(self.copies, inputs, training))
        del inputs  # the largest array, which the rest does not need

        log("topology")
        features = chains.split(self._features(chains, region_logits))
        labels = chains.split(regions)
        chosen = _proteins_for_field(chains, regions, region_logits)
        self.field = team.on_root(
            lambda: TopologyField.fit([features[at] for at in chosen], [labels[at] for at in chosen], training.seed)
        )
        _, own_logits = self._decode(features[chains.share(team)])
        self.sharpness = fitted_sharpness(own_logits, training)

    def predict(self, chains: Chains, consensus: np.ndarray) -> Prediction:
        region_logits = logits_in_turns(self.copies, self._inputs(chains, consensus), chains)
        calls, logits = self._decode(chains.split(self._features(chains, region_logits)))
        return Prediction(calls, softmax(self.sharpness * logits, axis=1))

    def _decode(self, features: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """By residue, the field's call and the logarithms of its probabilities, for not membrane and membrane."""
        assert self.field is not None
        calls, probabilities = [np.empty(0, np.intp)], [np.empty(0)]  # a rank may have no protein
        for regions, region_probabilities in map(self.field.predict, features):
            calls.append(IN_MEMBRANE[regions])
            probabilities.append(region_probabilities @ IN_MEMBRANE)
        in_membrane = np.concatenate(probabilities).clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        return np.concatenate(calls), np.log(np.column_stack([1 - in_membrane, in_membrane]))

    def _context(self, chains: Chains, consensus: np.ndarray, encoded: np.ndarray) -> list[np.ndarray]:
        from_start = np.minimum(chains.positions(), _SIGNAL_REACH).astype(np.float32)[:, None]
        group_shares = chains.means(_IS_IN_GROUP[chains.codes], _GROUP_SPANS)
        return [*super()._context(chains, consensus, encoded), *group_shares, from_start]

    def _features(self, chains: Chains, region_logits: np.ndarray) -> np.ndarray:
        """What the field reads, each scaled to about unit size: the network's outputs, the residue, and a constant."""
        logs = np.maximum(region_logits, _LEAST_LOG) / 3
        encoded = self.encoding.apply(chains)[:, : self.components] / 3
        return np.hstack([logs, np.exp(region_logits), encoded, np.ones((len(chains), 1), np.float32)])


def _residues_for_network(chains: Chains, regions: np.ndarray, consensus: np.ndarray, seed: int) -> np.ndarray:
    """Most of a proteome is plainly soluble, and a sample of that will do. The field corrects the bias."""
    (segments_nearby,) = chains.means(regions[:, Region.SIGNAL :], [_NEAR_SEGMENT])
    (membrane_nearby,) = chains.means(softmax(consensus, axis=1)[:, 1:], [_NEARBY])
    chance = _BASE_CHANCE + _CHANCE_FACTOR * membrane_nearby[:, 0]
    is_drawn = np.random.default_rng(seed).random(len(chains)) < chance
    return segments_nearby.any(axis=1) | (chains.positions() < _SIGNAL_REACH) | is_drawn


def _proteins_for_field(chains: Chains, regions: np.ndarray, region_logits: np.ndarray) -> np.ndarray:
    """Those that have a segment, or in which the network nearly calls one.

    Those with only a signal peptide count twice, because its core is the likeliest stretch to be taken for a helix.
    """
    with_crossing = chains.owner[regions @ IN_MEMBRANE]
    with_signal = chains.owner[regions[:, Region.SIGNAL]]
    near_misses = chains.owner[np.exp(region_logits) @ IN_MEMBRANE > _NEAR_MISS]
    return np.r_[np.unique(np.r_[with_crossing, with_signal, near_misses]), np.setdiff1d(with_signal, with_crossing)]
