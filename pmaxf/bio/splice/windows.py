"""DNA as small integers, and the windows around its candidate splice sites."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

from pmaxf.bio.fasta import DNA
from pmaxf.errors import InputError
from pmaxf.learn.stored import Fields

PAIRS = {"acceptor": "AG", "donor": "GT"}
"""The two bases with which nearly every intron ends, and starts."""
A, C, G, T, UNKNOWN = range(5)
_CODES = bytes({"A": A, "C": C, "G": G, "T": T, "U": T}.get(chr(byte), UNKNOWN) for byte in range(256))
_LEAST_CANONICAL = 0.9  # the share of the windows that must have the pair at their site
_OFFSETS_SHOWN = 5


def encode(sequence: str) -> np.ndarray:
    """Codes for a sequence that `DNA.clean` has passed."""
    return np.frombuffer(sequence.encode().translate(_CODES), np.uint8)


def encode_windows(windows: Iterable[str]) -> np.ndarray:
    """One row of codes for each window."""
    if isinstance(windows, str):
        raise InputError("The windows are one string; give a list of them, or use `scan` on a whole sequence.")
    cleaned = []
    for number, window in enumerate(windows):
        if not isinstance(window, str):
            raise InputError(f"Window {number} is a {type(window).__name__}; give each window as a string of DNA.")
        cleaned.append(DNA.clean(window, f"Window {number}"))
        if len(cleaned[-1]) != len(cleaned[0]):
            raise InputError(
                f"Window {number} has {len(cleaned[-1])} bases where the first has {len(cleaned[0])}; "
                "cut them all alike around their site."
            )
    if not cleaned:
        raise InputError("There are no windows; give at least one.")
    return encode("".join(cleaned)).reshape(len(cleaned), -1)


def share_with_pair(pair: str, codes: np.ndarray) -> np.ndarray:
    """For each offset, the share of the windows that have these two bases there."""
    first, second = encode(pair)
    return ((codes[:, :-1] == first) & (codes[:, 1:] == second)).mean(axis=0)


@dataclass(frozen=True)
class Cut:
    """How the training windows were cut, and the bases on each side of their site that a model reads."""

    stored = Fields("Cut", "width site before after pair", upgrades=[lambda old: old.update(pair="AG")])

    width: int
    site: int
    """The number of bases ahead of the site in a training window."""
    before: int
    after: int
    pair: str


def find_site(codes: np.ndarray, given: int | None, pairs: Collection[str]) -> tuple[int, str]:
    """Where the windows have one of `pairs`, and which. A few may lack it, as non-canonical sites do."""
    pair_at: dict[int, str] = {}
    for pair in pairs:
        pair_at |= dict.fromkeys(np.flatnonzero(share_with_pair(pair, codes) >= _LEAST_CANONICAL).tolist(), pair)
    if given is None and len(pair_at) == 1:
        return pair_at.popitem()
    if given is not None and given in pair_at:
        return int(given), pair_at[given]
    if not pair_at:
        raise InputError(
            f"The windows have no {' or '.join(pairs)} at a common offset; cut them all alike around their candidate "
            "site. A whole sequence to scan must be FASTA, with a line '>name' above it."
        )
    remedy = "give `site` (--site) to say which is the candidate" if given is None else f"site is {given}; correct it"
    offsets = " or ".join(map(str, list(pair_at)[:_OFFSETS_SHOWN]))
    if len(pair_at) > _OFFSETS_SHOWN:
        offsets += " or more"
    found = " or ".join(dict.fromkeys(pair_at.values()))
    raise InputError(f"The windows have their {found} after {offsets} bases; {remedy}.")


def crop(codes: np.ndarray, site: int, before: int, after: int) -> np.ndarray:
    """`before` bases, the site's two and `after` bases of each window."""
    if site < before or codes.shape[1] - site - 2 < after:
        raise InputError(
            f"The windows have {site} bases before their site and {codes.shape[1] - site - 2} after it, but the model "
            f"reads {before} and {after}. Give longer windows, or train with smaller `before` and `after`."
        )
    return codes[:, site - before : site + 2 + after]
