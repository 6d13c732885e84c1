"""The paper's Tables 1 and 2: membrane and coil residues from statistical profile scores."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from pmaxf.bio.chains import Chains
from pmaxf.bio.residues.encoding import Encoding
from pmaxf.bio.residues.network import NetworkDesign
from pmaxf.bio.residues.profile_scores import Pattern, ProfileScores
from pmaxf.bio.residues.residue_model import STORED, ResidueModel
from pmaxf.bio.residues.topology_level import TopologyLevel
from pmaxf.bio.residues.training import TrainingProteins
from pmaxf.bio.states import COIL, MEMBRANE
from pmaxf.learn.stored import Fields


def _fields(kind: str) -> Fields:
    return Fields(kind, f"{STORED} scores_", transient="comm", upgrades=[lambda old: old.update(predictors_=[])])


class _ProfileModel(ResidueModel):
    patterns: ClassVar[tuple[Pattern, ...]]
    takes_predictors: ClassVar[bool] = False
    scores_: ProfileScores | None
    """None if the model combines predictors instead."""

    def _fit_scores(self, training: TrainingProteins, log: Callable[[str], None]) -> np.ndarray:
        self.encoding_ = Encoding.fit(training.chains, use_profiles=False)
        self.predictors_ = training.predictors() if self.takes_predictors else []
        if self.predictors_:
            self.scores_ = None
            self.score_names_ = self.predictors_
            return self._scores(training.chains)[training.own_residues]
        self.scores_, scores = ProfileScores.fit(self.patterns, training)
        self.score_names_ = self.scores_.names
        return scores

    def _scores(self, chains: Chains) -> np.ndarray:
        return self.scores_.scores(chains) if self.scores_ else np.stack(self._predicted(chains), axis=1)


class MembraneModel(_ProfileModel):
    """Membrane (M) or not (N), from the predictors in `Protein.predictions` or, with none, 12 scores of the sequence.

    See `ResidueModel` for the parameters.
    """

    stored = _fields("MembraneModel")
    states = MEMBRANE
    takes_predictors = True
    patterns = (
        (0,),  # the residue; then pairs, and triplets, up to one turn of a helix away
        *((-1, 1), (-2, 2), (-3, 3), (-4, 4), (-2, -1), (1, 2), (-4, -3), (3, 4)),
        *((-1, 0, 1), (-3, 0, 3), (-4, 0, 4)),
    )
    second_level = TopologyLevel
    second_design = NetworkDesign(radius=16, reach=6, layers=(64, 64), epochs=4, penalty=0.05, dropout=0.1)
    second_components = 6


class CoilModel(_ProfileModel):
    """Coil (C) or not (N), from 22 scores of the sequence. See `ResidueModel` for the parameters."""

    stored = _fields("CoilModel")
    states = COIL
    patterns = (
        *((offset,) for offset in range(-4, 5)),
        *((-2, -1), (-1, 0), (0, 1), (1, 2), (-1, 1), (-2, 2), (-3, 0), (0, 3), (-4, 0), (0, 4)),
        *((-2, -1, 0), (-1, 0, 1), (0, 1, 2)),
    )
    second_design = NetworkDesign(radius=8, reach=2, layers=(64, 64), epochs=8, penalty=0.08, dropout=0.05)
    second_components = 19
