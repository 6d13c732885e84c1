"""Labelled proteins as the stages of a model see them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from pmaxf.bio.chains import Chains, digests
from pmaxf.bio.protein import Protein
from pmaxf.bio.states import UNKNOWN, States
from pmaxf.errors import InputError
from pmaxf.learn.base import TrainingSet
from pmaxf.learn.evaluation.folds import assign_folds
from pmaxf.parallel.team import Team

_FEWEST_PROTEINS = 5  # one for each fold of the profile scores


class TrainingProteins:
    """Every rank holds all the proteins, which are small, and works on its share of them.

    `chains`, `truth` and `is_labelled` cover all the proteins. The rank's share is `own_chains`, and `own_residues` is
    where that lies in them.
    """

    def __init__(self, proteins: Iterable[Protein], states: States, seed: int, team: Team) -> None:
        """Collective. Each rank passes its own proteins."""
        self.n_states = len(states)
        self.seed = seed
        self.team = team
        with team.together():
            own = [(protein, states.truth(protein)) for protein in as_proteins(proteins)]
        labelled = [(one, truth) for part in team.allgather(own) for one, truth in part if (truth != UNKNOWN).any()]
        self.chains = Chains([protein for protein, _ in labelled])
        self.digests, self._sequence_of = np.unique(digests(self.chains.proteins), return_inverse=True)
        if len(self.digests) < _FEWEST_PROTEINS:
            raise InputError(
                f"There are {len(self.digests)} different labelled sequences; "
                f"fitting out of fold needs at least {_FEWEST_PROTEINS}."
            )
        self.truth = np.concatenate([truth for _, truth in labelled])
        self.is_labelled = self.truth != UNKNOWN
        counts = np.bincount(self.truth[self.is_labelled], minlength=len(states))
        if not counts.all():
            raise InputError(f"No residue is labelled {states.members[counts.argmin()].noun}; add proteins with some.")
        share = self.chains.share(team)
        self.own_chains = Chains(self.chains.proteins[share])
        self.own_residues = self.chains.residues(share)

    def folds(self, count: int) -> np.ndarray:
        """Each residue's fold. A protein lies in one, together with any copies of its sequence."""
        one_class = np.zeros(len(self._sequence_of), int)
        return assign_folds(one_class, count, groups=self._sequence_of, seed=self.seed)[self.chains.owner]

    def predictors(self) -> list[str]:
        return sorted({name for protein in self.chains.proteins for name in protein.predictions})

    def indicators(self) -> np.ndarray:
        """Residues × states: true at each residue's label."""
        return self.truth[:, None] == np.arange(self.n_states)

    def labelled(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of values for this rank's residues, those that have a label; and the labels."""
        is_labelled = self.is_labelled[self.own_residues]
        truth = self.truth[self.own_residues][is_labelled].astype(np.intp)
        return (values if is_labelled.all() else values[is_labelled]), truth

    def points(self, X: np.ndarray, truth: np.ndarray) -> TrainingSet:
        """What `labelled` returns, as the classifiers' helpers take it."""
        count = self.n_states
        return TrainingSet(X, truth, np.ones(len(truth)), np.arange(count), np.ones(count), self.team)


def as_proteins(proteins: Any) -> list[Protein]:
    """What a user passed, as a checked list."""
    is_collection = isinstance(proteins, Iterable) and not isinstance(proteins, str)
    listed: list[Any] = list(proteins) if is_collection else [proteins]
    for protein in listed:
        if not isinstance(protein, Protein):
            raise InputError(
                f"A {type(protein).__name__} is not a protein; pass a list of Protein(name, sequence), "
                "or what read_proteins returns."
            )
    return listed
