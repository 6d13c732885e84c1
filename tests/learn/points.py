"""Seeded points for the classifier tests."""

import numpy as np
import scipy.sparse as sp
from scipy.special import softmax


def blobs(count, width=5, classes=2, seed=0, distance=2.5):
    """Gaussian classes whose centres do not depend on the seed."""
    random = np.random.default_rng(seed)
    y = random.integers(classes, size=count)
    return distance * np.eye(classes, width)[y] + random.standard_normal((count, width)), y


def probabilities(count, classes=3, seed=0, noises=(0.6, 0.8, 1.0, 3.0)):
    """Points × classifiers × classes, from classifiers of unequal skill."""
    random = np.random.default_rng(seed)
    y = random.integers(classes, size=count)
    evidence = 1.6 * np.eye(classes)[y] + 0.6 * random.standard_normal((count, classes))
    noise = np.array(noises)[:, None] * random.standard_normal((count, len(noises), classes))
    return softmax(evidence[:, None] + noise, axis=2), y


def documents(count, classes, words=1200):
    """Sparse counts of twelve words, of which some are typical of the class."""
    random = np.random.default_rng(0)
    y = random.integers(classes, size=count)
    used = np.where(random.random((count, 12)) < 0.4, y[:, None] + classes * random.integers(20, size=(count, 12)), 0)
    used = np.where(used, used, random.integers(words, size=used.shape))
    return sp.csr_array((np.ones(used.size), (np.repeat(np.arange(count), 12), used.ravel())), (count, words)), y
