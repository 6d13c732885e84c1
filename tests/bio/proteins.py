"""Made-up proteins whose states show in their residues, and files of them."""

import numpy as np

from pmaxf import Protein
from pmaxf.bio.protein import AMINO_ACIDS

MEMBRANE = {"M": "LIVFAW", "o": "DEKRNQSG"}
SECONDARY = {"H": "AELMQK", "E": "VIYFTW", "C": "GPNDS"}


def invent(favourites, count, seed, profiles=False):
    """Segments of 8 to 20 residues, half of which are the state's favourites."""
    random, proteins = np.random.default_rng(seed), []
    for number in range(count):
        labels = "".join(state * int(random.integers(8, 21)) for state in random.choice(list(favourites), 9).tolist())
        pools = (favourites[state] if random.random() < 0.5 else AMINO_ACIDS for state in labels)
        sequence = "".join(pool[random.integers(len(pool))] for pool in pools)
        profile = None
        if profiles:
            liked = np.array([[letter in favourites[state] for letter in AMINO_ACIDS] for state in labels])
            profile = np.rint(3 * liked + random.normal(0, 2, liked.shape))
        proteins.append(Protein(f"p{seed}_{number}", sequence, labels, profile=profile))
    return proteins


def three_line(proteins):
    return "".join(f">{one.name}\n{one.sequence}\n{one.labels}\n" for one in proteins)


def pssm(sequence, table, order=AMINO_ACIDS):
    """As PSI-BLAST writes 20 or 42 columns."""
    lines = ["", "Last position-specific scoring matrix computed", " " * 9 + "  ".join(order * (table.shape[1] // 20))]
    for position, (letter, row) in enumerate(zip(sequence, table, strict=True), 1):
        cells = [f"{x:3.0f}" for x in row[:20]] + [f"{x:4.0f}" for x in row[20:40]] + [f"{x:6.2f}" for x in row[40:]]
        lines.append(f"{position:5} {letter}  {''.join(cells)}")
    return "\n".join([*lines, "", "       K    Lambda", "Standard Ungapped  0.1351  0.3194", ""])
