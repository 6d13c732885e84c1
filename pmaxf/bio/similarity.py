"""Find proteins with similar sequences, so that a model is not judged on relatives of its training proteins.

As in BLAST, shared words on one diagonal and then an ungapped score pick a few candidates, and a local alignment
(BLOSUM62, gaps 11 + k) decides. Two proteins are similar if it is more than chance and its identical residues make up
a quarter of the shorter one. Remote homologues that share few words go unnoticed.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
import scipy.sparse as sp
from Bio.Align import PairwiseAligner
from scipy.sparse.csgraph import connected_components

from pmaxf.bio.chains import AMBIGUOUS, Chains, blosum62, digests, residue_codes
from pmaxf.bio.protein import AMINO_ACIDS, Protein

LEAST_IDENTITY = 0.25
_MOST_CHANCE = 1e-6  # the expected number of such alignments between two unrelated sequences
_LAMBDA, _K = 0.267, 0.041  # Karlin and Altschul's constants for these scores
_WORD = 4  # letters
_COMMONEST_WORD = 5e-4  # a share of all words; repeats such as QQQQ exceed it, and would cost most of the time
_FEWEST_OF_REPEAT = 1000  # in a small set, no word counts as such a repeat
_DIAGONALS, _CANDIDATES = 40, 4  # for each protein, so many are scored without gaps, and so many are aligned
_LEAST_UNGAPPED_SCORE = 65  # one unrelated protein in some ten thousand reaches it
_LONGEST = 2000  # longer proteins are aligned only this far, from where they start to overlap
_LETTERS = np.frombuffer((AMINO_ACIDS + "X").encode(), np.uint8)


def are_similar(proteins: Sequence[Protein], others: Sequence[Protein]) -> np.ndarray:
    """For each protein, whether it is similar to any of the others."""
    if not others:
        return np.zeros(len(proteins), bool)
    index = _Index(others)
    found = [any(index.aligns(one, *candidate) for candidate in index.candidates(one)) for one in proteins]
    return np.array(found, bool) | np.isin(digests(proteins), digests(others))


def families(proteins: Sequence[Protein]) -> np.ndarray:
    """A number for each protein, shared by those that a chain of similar proteins links."""
    index = _Index(proteins)
    count = len(proteins)
    _, firsts, copy_of = np.unique(digests(proteins), return_index=True, return_inverse=True)
    links = list(enumerate(firsts[copy_of].tolist()))  # each protein with the first that has its sequence
    for at, one in enumerate(proteins):
        links += [(at, other) for other, shift in index.candidates(one, before=at) if index.aligns(one, other, shift)]
    graph = sp.coo_array((np.ones(len(links)), np.transpose(links)), (count, count))
    return connected_components(graph, directed=False)[1]


class _Index:
    """Where each word stands in some proteins. Its occurrences lie together, from `_starts[word]` on."""

    def __init__(self, proteins: Sequence[Protein]) -> None:
        self.chains = Chains(proteins)
        places, words = _words(self.chains)
        counts = np.bincount(words, minlength=AMBIGUOUS**_WORD)
        self._starts = counts.cumsum() - counts
        self._counts = np.where(counts > max(_COMMONEST_WORD * len(words), _FEWEST_OF_REPEAT), 0, counts)
        places = places[np.argsort(words)]
        self._owners, self._positions = self.chains.owner[places], self.chains.positions()[places]

    def candidates(self, protein: Protein, before: int | None = None) -> list[tuple[int, int]]:
        """The proteins, of the first `before`, that match it best without gaps, each with the shift of that match."""
        codes = residue_codes(protein.sequence)
        scored = []
        for other, shift in self._best_diagonals(protein, before):
            score = _ungapped_score(*_shifted(codes, self._codes(other), shift))
            if score >= _LEAST_UNGAPPED_SCORE:
                scored.append((score, other, shift))
        best_shift: dict[int, int] = {}
        for _, other, shift in sorted(scored, reverse=True):
            best_shift.setdefault(other, shift)
        return list(best_shift.items())[:_CANDIDATES]

    def _best_diagonals(self, protein: Protein, before: int | None) -> list[tuple[int, int]]:
        """A diagonal is another protein and a shift. These share the most words with `protein`, and at least two."""
        positions, words = _words(Chains([protein]))
        counts = self._counts[words]
        hits = np.repeat(self._starts[words] - counts.cumsum() + counts, counts) + np.arange(counts.sum())
        others = self._owners[hits]
        shifts = self._positions[hits] - np.repeat(positions, counts)
        keys = others << 32 | (shifts + len(protein))  # the pair as one number, which sorts quickly
        keys, n_shared = np.unique(keys if before is None else keys[others < before], return_counts=True)
        keys, n_shared = keys[n_shared > 1], n_shared[n_shared > 1]
        best = keys[np.argsort(-n_shared, kind="stable")[:_DIAGONALS]]
        return [(key >> 32, (key & 0xFFFFFFFF) - len(protein)) for key in best.tolist()]

    def aligns(self, protein: Protein, other: int, shift: int) -> bool:
        """Residue i of `protein` is expected near residue i + `shift` of the other."""
        ours, theirs = residue_codes(protein.sequence), self._codes(other)
        shorter = min(len(ours), len(theirs), _LONGEST)
        if max(len(ours), len(theirs)) > _LONGEST:
            ours, theirs = (codes[:_LONGEST] for codes in _shifted(ours, theirs, shift))
        pair = [_LETTERS[codes].tobytes().decode() for codes in (ours, theirs)]
        if _K * len(ours) * len(theirs) * np.exp(-_LAMBDA * _aligner().score(*pair)) > _MOST_CHANCE:
            return False
        return bool(_aligner().align(*pair)[0].counts().identities >= LEAST_IDENTITY * shorter)

    def _codes(self, protein: int) -> np.ndarray:
        return self.chains.codes[self.chains.starts[protein] : self.chains.starts[protein + 1]]


def _shifted(ours: np.ndarray, theirs: np.ndarray, shift: int) -> tuple[np.ndarray, np.ndarray]:
    return ours[max(-shift, 0) :], theirs[max(shift, 0) :]


def _ungapped_score(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The best sum of BLOSUM62 scores over a stretch of the two, laid side by side."""
    sums = blosum62()[ours[: len(theirs)], theirs[: len(ours)]].cumsum()
    return float((sums - np.minimum.accumulate(np.minimum(sums, 0))).max())


def _words(chains: Chains) -> tuple[np.ndarray, np.ndarray]:
    """The residues at which a word of known amino acids starts, and those words as numbers."""
    padded = chains.padded(chains.codes, AMBIGUOUS)
    letters = np.array([padded[chains.places + offset] for offset in range(_WORD)])
    places = np.flatnonzero((letters < AMBIGUOUS).all(axis=0))
    return places, AMBIGUOUS ** np.arange(_WORD) @ letters[:, places]


@cache
def _aligner() -> PairwiseAligner:
    return PairwiseAligner(scoring="blastp", mode="local")
