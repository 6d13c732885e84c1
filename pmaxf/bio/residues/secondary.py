"""The paper's Table 3: helix, strand and coil from a consensus of window networks and of other predictors."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import softmax

from pmaxf.bio.chains import WHOLE_PROTEIN, Chains
from pmaxf.bio.residues.encoding import Encoding, Scale
from pmaxf.bio.residues.network import Network, NetworkDesign, NetworkInputs, cross_fit, mean_logits, out_of_fold
from pmaxf.bio.residues.residue_model import STORED, ResidueModel
from pmaxf.bio.residues.training import TrainingProteins
from pmaxf.bio.states import SECONDARY
from pmaxf.errors import InputError
from pmaxf.learn.linear.consensus import ConsensusClassifier
from pmaxf.learn.stored import Fields
from pmaxf.parallel.team import Team

NETWORKS = 1
"""The paper has 19. They take five times as long, and gain a tenth of a point on held-out training proteins."""
_MOST_NETWORKS = 100
_RADII = (7, 5, 9, 4, 8, 6, 10)  # the networks take these in turn, so that their mistakes differ
_LARGE_EVERY = 6  # more large networks would add little

# A network's context has means of the encoding's first components: over the whole protein, and over these offsets.
_FLANKS = ((-25, -6), (6, 25))
_WHOLE_COMPONENTS, _FLANK_COMPONENTS = 16, 8
_VOTE_MARGINS = (0.0, 0.05, 0.1, 0.2, 0.4)  # in log-odds; the best in training is kept


def _design(number: int) -> NetworkDesign:
    """The first network is large, and so is every sixth after it."""
    radius = _RADII[number % len(_RADII)]
    if number % _LARGE_EVERY == 0:
        reach = 2 + number // _LARGE_EVERY % 2
        return NetworkDesign(radius, reach, layers=(112, 96, 96), epochs=16, penalty=0.028, dropout=0.13)
    return NetworkDesign(radius, reach=1 + number % 3, layers=(48, 48), epochs=4, penalty=0.03, dropout=0.05)


class SecondaryModel(ResidueModel):
    """Helix (H), strand (E) or coil (C), by the paper's equations 5 and 6 and its vote on close calls.

    It combines `networks` window networks with the predictors in `Protein.predictions`. The networks read profiles
    if the training proteins have them, and otherwise the sequence. By default there is one, or none if the
    proteins bring predictions but no profiles. See `ResidueModel` for the other parameters.
    """

    stored = Fields("SecondaryModel", f"{STORED} networks networks_ scale_", transient="comm")
    states = SECONDARY
    second_design = NetworkDesign(radius=10, reach=1, layers=(64, 64), epochs=6, penalty=0.04, dropout=0.0)
    second_components = 8
    networks_: list[list[Network]]
    """For each design, its copies."""

    def __init__(self, *, networks: int | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.networks = networks

    def _check_parameters(self) -> None:
        super()._check_parameters()
        count = self.networks
        if count is not None and not (isinstance(count, numbers.Integral) and 0 <= count <= _MOST_NETWORKS):
            raise InputError(f"networks is {count!r}; give a whole number from 0 to {_MOST_NETWORKS}.")

    def _fit_scores(self, training: TrainingProteins, log: Callable[[str], None]) -> np.ndarray:
        self.predictors_ = training.predictors()
        given = [table[training.own_residues] for table in self._predicted(training.chains)]
        self.encoding_ = Encoding.fit(training.chains, use_profiles=True)
        has_profiles = self.encoding_.profile_width > 0
        count = self.networks
        if count is None:
            count = 0 if given and not has_profiles else NETWORKS
        if not count and not given:
            raise InputError("There is nothing to combine; ask for some networks, or add predictors' outputs.")
        designs = [_design(number) for number in range(count)]
        self.score_names_ = [f"network {at}, ±{one.radius}" for at, one in enumerate(designs, 1)] + self.predictors_

        inputs = self._inputs(training.chains, fits_scale=True)
        if designs:
            log(f"window networks on {'profiles' if has_profiles else 'sequences'}, by fold")
        self.networks_ = cross_fit(designs, inputs, training.indicators(), training.is_labelled, training, log)
        own = [softmax(out_of_fold(copies, inputs, training), axis=1) for copies in self.networks_]
        return np.stack(own + given, axis=1)

    def _scores(self, chains: Chains) -> np.ndarray:
        given = self._predicted(chains)
        inputs = self._inputs(chains)
        own = [softmax(mean_logits(copies, inputs), axis=1) for copies in self.networks_]
        return np.stack(own + given, axis=1)

    def _combine(self, scores: np.ndarray, truth: np.ndarray, team: Team) -> ConsensusClassifier:
        # Any positive `vote_margin` makes the fit weigh the voters. The margin itself is chosen afterwards.
        consensus = self._new_consensus(equations=(5, 6), bias=False, vote_margin=1.0, class_order=(0, 1, 2))
        consensus.fit(scores, truth)
        margins = [odds / consensus.sharpness_ for odds in _VOTE_MARGINS]
        n_right = [np.count_nonzero(consensus.set_params(vote_margin=one).predict(scores) == truth) for one in margins]
        return consensus.set_params(vote_margin=margins[team.sum(np.array(n_right)).argmax()])

    def _inputs(self, chains: Chains, fits_scale: bool = False) -> NetworkInputs:
        encoded = self.encoding_.apply(chains)
        overall = chains.means(encoded[:, :_WHOLE_COMPONENTS], [WHOLE_PROTEIN])
        flanks = chains.means(encoded[:, :_FLANK_COMPONENTS], _FLANKS)
        context = np.hstack([chains.distances(), *overall, *flanks])
        if fits_scale:
            self.scale_ = Scale.fit(context)
        return NetworkInputs(chains, encoded, self.scale_.apply(context))
