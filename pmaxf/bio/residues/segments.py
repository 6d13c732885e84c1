"""Measures of whole segments and proteins, which the accuracy on residues hides."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import binomtest

from pmaxf.bio.chains import Chains
from pmaxf.bio.protein import Protein
from pmaxf.bio.states import MEMBRANE, UNKNOWN, runs
from pmaxf.learn.evaluation.bootstrap import Bootstrap


def segment_overlap(truth: np.ndarray, calls: np.ndarray) -> tuple[float, int]:
    """One protein's score and the most that it could be; SOV is the ratio of their sums over proteins.

    Segment overlap is as Zemla, Venclovas, Fidelis and Rost defined it in 1999. A residue with no label ends a
    segment, true or predicted, and counts for nothing.
    """
    calls = np.where(truth == UNKNOWN, UNKNOWN, calls)
    true_starts, true_stops = runs(truth)
    called_starts, called_stops = runs(calls)
    true_lengths = true_stops - true_starts

    # A true and a called segment of one state overlap in exactly one run of right calls, so those runs list the pairs.
    starts, stops = runs(np.where(truth == calls, truth, UNKNOWN))
    is_right = (truth[starts] == calls[starts]) & (truth[starts] != UNKNOWN)
    starts, overlap = starts[is_right], (stops - starts)[is_right]
    true_segment = true_stops.searchsorted(starts, "right")
    true_length = true_lengths[true_segment]
    called_length = (called_stops - called_starts)[called_stops.searchsorted(starts, "right")]
    union = true_length + called_length - overlap
    allowance = np.minimum.reduce([union - overlap, overlap, true_length // 2, called_length // 2])  # their δ
    score = ((overlap + allowance) / union) @ true_length

    is_missed = truth[true_starts] != UNKNOWN
    is_missed[true_segment] = False
    return float(score), int(true_length.sum() + true_lengths[is_missed].sum())


def helix_outcomes(
    proteins: Sequence[Protein], truths: Sequence[np.ndarray], calls: Sequence[np.ndarray]
) -> dict[str, np.ndarray]:
    """For the helical, the signal-only and the soluble proteins in turn: whether each gets its number of helices.

    Every run of membrane calls counts as a helix, unless it lies wholly among residues that have no label.
    """
    outcomes: dict[str, list[bool]] = {"helical": [], "signal_only": [], "soluble": []}
    for protein, truth, own_calls in zip(proteins, truths, calls, strict=True):
        letters = set((protein.labels or "").upper())
        if "B" in letters:  # a barrel, which has strands
            continue
        n_true, n_called = (_count_helices(states, truth != UNKNOWN) for states in (truth, own_calls))
        without_helices = "signal_only" if "S" in letters else "soluble"
        outcomes["helical" if n_true else without_helices].append(n_called == n_true)
    return {kind: np.array(own) for kind, own in outcomes.items() if own}


def _count_helices(states: np.ndarray, is_labelled: np.ndarray) -> int:
    in_membrane = states == MEMBRANE.letters.index("M")
    starts, _ = runs(in_membrane)
    return int(np.logical_or.reduceat(in_membrane & is_labelled, starts).sum())


def overlap_figures(chains: Chains, truth: np.ndarray, calls: np.ndarray) -> dict[str, Any]:
    """SOV, with an interval from resampling the proteins."""
    scores, most = np.array(list(map(segment_overlap, chains.split(truth), chains.split(calls)))).T
    # Each protein is a group of two weighted points, whose cells 0 and 1 add up the numerator and the denominator.
    count = len(scores)
    bootstrap = Bootstrap(np.tile(np.arange(count), 2), np.r_[scores, most])
    low, high = bootstrap.interval(np.repeat([0, 1], count), 2, lambda sums: sums[:, 0] / sums[:, 1])
    return {"sov": float(scores.sum() / most.sum()), "sov_interval": [round(low, 4), round(high, 4)]}


def helix_figures(chains: Chains, truth: np.ndarray, calls: np.ndarray) -> dict[str, Any]:
    """How many helical proteins get the right number of helices, and how many others get any, with exact intervals."""
    figures: dict[str, Any] = {}
    for kind, is_right in helix_outcomes(chains.proteins, chains.split(truth), chains.split(calls)).items():
        if kind == "helical":
            name, is_counted = "share_of_helical_with_right_helix_count", is_right
        else:
            name, is_counted = f"share_of_{kind}_given_a_helix", ~is_right
        interval = binomtest(int(is_counted.sum()), len(is_counted)).proportion_ci()
        figures[f"{kind}_proteins"] = len(is_counted)
        figures[name] = float(is_counted.mean())
        figures[f"{name}_interval"] = [round(float(end), 4) for end in interval]
    return figures
