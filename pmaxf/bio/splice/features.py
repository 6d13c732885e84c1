"""Features of windows around a splice site that are a few numbers each. `string_kernels` has the sparse ones.

Each class is fitted to windows of codes, with `before` bases ahead of the site, and then maps such windows to rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from Bio.Data.IUPACData import ambiguous_dna_values

from pmaxf.bio.fasta import DNA
from pmaxf.bio.splice.windows import UNKNOWN, C, G, encode
from pmaxf.learn.stored import Fields


@dataclass
class ReadyFeatures:
    """Numbers that the user computed, less their mean in training."""

    stored = Fields("ReadyFeatures", "mean")

    mean: np.ndarray

    def transform(self, values: np.ndarray) -> np.ndarray:
        return values - self.mean


@dataclass
class GcContent:
    """The share of G and C among the known bases before the site, and after it, less its mean in training."""

    stored = Fields("GcContent", "before mean")

    before: int
    mean: np.ndarray

    @staticmethod
    def fit(codes: np.ndarray, before: int) -> GcContent:
        return GcContent(before, GcContent(before, np.zeros(2)).transform(codes).mean(axis=0))

    def transform(self, codes: np.ndarray) -> np.ndarray:
        flanks = codes[:, : self.before], codes[:, self.before + 2 :]
        n_gc = np.column_stack([((flank == G) | (flank == C)).sum(axis=1) for flank in flanks])
        n_known = np.column_stack([(flank != UNKNOWN).sum(axis=1) for flank in flanks])
        return np.where(n_known > 0, n_gc / np.maximum(n_known, 1) - self.mean, 0.0)


@dataclass
class MotifCounts:
    """For each motif: its matches that end by the site's second base, and those that reach past it."""

    stored = Fields("MotifCounts", "before motifs")

    before: int
    motifs: list[str]

    @staticmethod
    def fit(before: int, motifs: Sequence[str]) -> MotifCounts:
        return MotifCounts(before, [DNA.clean(motif, f"The motif {motif!r}").replace("U", "T") for motif in motifs])

    def transform(self, codes: np.ndarray) -> np.ndarray:
        counts = []
        for motif in self.motifs:
            n_starts = max(codes.shape[1] - len(motif) + 1, 0)
            matches = np.ones((len(codes), n_starts), bool)
            for offset, letter in enumerate(motif):
                is_allowed = np.isin(np.arange(UNKNOWN + 1), encode(ambiguous_dna_values[letter]))
                matches &= is_allowed[codes[:, offset : offset + n_starts]]
            first_past_site = max(self.before + 3 - len(motif), 0)
            counts += [matches[:, :first_past_site].sum(axis=1), matches[:, first_past_site:].sum(axis=1)]
        return np.column_stack(counts).astype(np.float64)
