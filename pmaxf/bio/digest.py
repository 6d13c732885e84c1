"""Digests of sequences. A model keeps those of its training set, to recognise them in a control set."""

import hashlib
from collections.abc import Iterable

import numpy as np


def digests_of(sequences: Iterable[bytes]) -> np.ndarray:
    """A number for each that only an identical sequence shares."""
    return np.frombuffer(b"".join(hashlib.blake2b(one, digest_size=8).digest() for one in sequences), "<u8")
