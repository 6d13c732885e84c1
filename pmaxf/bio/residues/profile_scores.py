"""Statistical profile scores: how much commoner a residue, pair or triplet is around each class than overall."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pmaxf.bio.chains import N_CODES, OUTSIDE, Chains
from pmaxf.bio.residues.training import TrainingProteins
from pmaxf.learn.stored import Fields

Pattern = tuple[int, ...]
"""The offsets of the residues that a score looks at. The residues at those offsets make a *word*."""

_FOLDS = 5
_PSEUDO_COUNTS = 20  # added to each word's counts, in the classes' overall proportions


@dataclass
class ProfileScores:
    stored = Fields("ProfileScores", "patterns tables")

    patterns: tuple[Pattern, ...]
    tables: list[np.ndarray]
    """For each pattern, words × classes: log P(class | word) / P(class)."""

    @staticmethod
    def fit(patterns: tuple[Pattern, ...], training: TrainingProteins) -> tuple[ProfileScores, np.ndarray]:
        """The tables, and the scores of this rank's residues from tables that never saw their protein. Collective."""
        own = training.own_residues
        folds, is_labelled, truth = training.folds(_FOLDS)[own], training.is_labelled[own], training.truth[own]
        tables = []
        scores = np.empty((len(patterns), len(truth), training.n_states), np.float32)
        for at, words in enumerate(_words(training.own_chains, patterns)):
            n_words = N_CODES ** len(patterns[at])
            shape = _FOLDS, n_words, training.n_states
            fold_and_word = folds * n_words + words
            counts = np.bincount((fold_and_word * training.n_states + truth)[is_labelled], minlength=np.prod(shape))
            counts = training.team.sum(counts).reshape(shape)
            total = counts.sum(axis=0)
            tables.append(_log_ratios(total))
            without_each_fold = np.concatenate([_log_ratios(total - of_fold) for of_fold in counts])
            without_each_fold.take(fold_and_word, axis=0, out=scores[at])
        return ProfileScores(patterns, tables), np.ascontiguousarray(scores.transpose(1, 0, 2))

    @property
    def names(self) -> list[str]:
        return [" ".join(f"i{offset:+}" if offset else "i" for offset in pattern) for pattern in self.patterns]

    def scores(self, chains: Chains) -> np.ndarray:
        """Residues × patterns × classes."""
        pairs = zip(self.tables, _words(chains, self.patterns), strict=True)
        return np.stack([table.take(words, axis=0) for table, words in pairs], axis=1)


def _words(chains: Chains, patterns: tuple[Pattern, ...]) -> Iterator[np.ndarray]:
    """For each pattern, the word at each residue, as a number in base N_CODES."""
    padded = chains.padded(chains.codes, OUTSIDE)
    for pattern in patterns:
        words = np.zeros(len(chains), np.intp)
        for offset in pattern:
            words = words * N_CODES + padded[chains.places + offset]
        yield words


def _log_ratios(counts: np.ndarray) -> np.ndarray:
    """The pseudo-counts pull a rare word's scores towards zero."""
    prior = (counts.sum(axis=0) + 1) / (counts.sum() + counts.shape[1])
    ratios = (counts / prior + _PSEUDO_COUNTS) / (counts.sum(axis=1, keepdims=True) + _PSEUDO_COUNTS)
    return np.log(ratios).astype(np.float32)
