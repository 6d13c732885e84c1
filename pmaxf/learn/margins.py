"""Scores with one column for each class, and the margins between them."""

import numpy as np


def class_scores(decisions: np.ndarray) -> np.ndarray:
    """Points × classes, from that or from scikit-learn's single column for two classes."""
    decisions = np.asarray(decisions)
    return np.column_stack([np.zeros(len(decisions)), decisions]) if decisions.ndim == 1 else decisions


def rivals(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each point's best class other than the true one."""
    others = scores.astype(np.float64)
    others[np.arange(len(truth)), truth] = -np.inf
    return others.argmax(axis=1)


def true_margins(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The true class's score less the best other; negative where the point is called wrongly."""
    points = np.arange(len(truth))
    return scores[points, truth] - scores[points, rivals(scores, truth)]
