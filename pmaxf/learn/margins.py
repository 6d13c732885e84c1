"""Scores with one column for each class, and the margins between them."""

import numpy as np


def class_scores(decisions: np.ndarray) -> np.ndarray:
    """Points × classes, from that or from scikit-learn's single column for two classes."""
    decisions = np.asarray(decisions)
    return np.column_stack([np.zeros(len(decisions)), decisions]) if decisions.ndim == 1 else decisions


def true_margins(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The true class's score less the best other; negative where the point is called wrongly."""
    others, points = np.array(scores.T, np.float64, order="C"), np.arange(len(truth))
    own = others[truth, points]
    others[truth, points] = -np.inf
    return own - others.max(axis=0)
