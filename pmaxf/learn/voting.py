"""The weighted majority vote that decides where the consensus is nearly tied."""

import numpy as np

from pmaxf.learn.base import TrainingSet

_BLOCK_POINTS = 4096


def vote_weights(data: TrainingSet) -> np.ndarray:
    """Each classifier's log-odds of being right against chance, the best weights for independent voters. Collective."""
    right = data.team.sum(data.weight @ (data.X.argmax(axis=2) == data.y[:, None]))
    wrong = data.team.sum(float(data.weight.sum())) - right
    return np.maximum(np.log((len(data.classes) - 1) * (right + 1) / (wrong + 1)), 0)


def vote_shares(base: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Points × classes: the share of the weight of the classifiers that call each class."""
    shares = np.empty((len(base), base.shape[2]))
    for start in range(0, len(base), _BLOCK_POINTS):
        calls, block = base[start : start + _BLOCK_POINTS].argmax(axis=2), shares[start : start + _BLOCK_POINTS]
        calls += base.shape[2] * np.arange(len(block))[:, None]
        block[:] = np.bincount(calls.ravel(), np.tile(weights, len(block)), block.size).reshape(block.shape)
    return shares / (weights.sum() or 1.0)


def vote_on_close_calls(scores: np.ndarray, base: np.ndarray, weights: np.ndarray, margin: float) -> np.ndarray:
    """Where the two best scores are within `margin`, give the best score to the class that wins the vote.

    That class and the former best change places, so the call stays a close one. The consensus breaks a tied vote.
    """
    best_two = np.partition(scores, -2, axis=1)[:, -2:]
    close = np.flatnonzero(best_two[:, 1] - best_two[:, 0] < margin)
    shares = vote_shares(base[close], weights)
    elected = np.where(shares >= shares.max(axis=1, keepdims=True) - 1e-12, scores[close], -np.inf).argmax(axis=1)
    former = scores[close].argmax(axis=1)
    scores[close, former], scores[close, elected] = scores[close, elected], scores[close, former]
    return scores
