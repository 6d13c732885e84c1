"""Random DNA with acceptor sites planted in it."""

import numpy as np


def random_dna(length, random, gc=0.4):
    return "".join(random.choice(list("ACGT"), length, p=[(1 - gc) / 2, gc / 2, gc / 2, (1 - gc) / 2]))


def window(is_true, random, flank=20):
    """A true site follows an intron that is poor in G and C and ends in TTTC."""
    intron = random_dna(flank - 4, random, 0.2) + "TTTC" if is_true else random_dna(flank, random)
    return intron + "AG" + random_dna(flank, random, 0.55 if is_true else 0.4)


def labelled_windows(count=200, seed=0, flank=20):
    random, y = np.random.default_rng(seed), np.where(np.arange(count) % 4 == 0, 1, -1)
    return [window(label == 1, random, flank) for label in y], y


def reverse_complement(sequence):
    return sequence[::-1].translate(str.maketrans("ACGT", "TGCA"))
