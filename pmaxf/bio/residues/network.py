"""Window networks, after Qian and Sejnowski (1988): each calls a residue from the residues around it.

scikit-learn trains them, and a model keeps only their weights. Each design is trained once for each fold of the
proteins, so that every training residue is scored by a *copy* that never saw it.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import sklearn
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import log_expit
from sklearn.neural_network import MLPClassifier

from pmaxf.bio.chains import Chains
from pmaxf.bio.residues.training import TrainingProteins
from pmaxf.learn.stored import Fields

FOLDS = 3

_LEARNING_RATE = 2e-3
_BATCHES_PER_EPOCH = 200  # so that a small set gets enough steps too, as far as the next two allow
_SMALLEST_BATCH, _LARGEST_BATCH = 64, 256
_BATCHES_PER_CHUNK = 32  # windows are made, and handed to scikit-learn, a chunk at a time
_MOST_EXAMPLES_PER_EPOCH = 500_000  # which bounds the time on a large set
_BLOCK = 2048  # residues whose windows fit in the cache


class NetworkDesign(NamedTuple):
    radius: int
    """It reads this many residues on either side."""
    reach: int
    """It calls this many on either side too. That regularises it, and gives each residue several outputs."""
    layers: tuple[int, ...]
    epochs: int
    penalty: float
    """On the squared weights: scikit-learn's alpha."""
    dropout: float
    """The share of a window's residues that are hidden in training."""


class NetworkInputs:
    """`local` is read through the window, and `context` only at its centre. Both are by residue, of unit spread."""

    def __init__(self, chains: Chains, local: np.ndarray, context: np.ndarray) -> None:
        self.places = chains.places
        self.context = context / 2
        is_inside = np.ones((len(local), 1), np.float32)  # the padding has 0 here, so a network sees the protein's ends
        self.local = chains.padded(np.hstack([local / 2, is_inside]))

    def windows(self, residues: np.ndarray, radius: int) -> np.ndarray:
        return _windows(self.local, self.places[residues], radius)


@dataclass
class Network:
    """A perceptron with ReLU layers. For each residue within reach, it has an output for each class."""

    stored = Fields("Network", "radius reach weights biases")

    radius: int
    reach: int
    weights: list[np.ndarray]
    biases: list[np.ndarray]

    @property
    def n_classes(self) -> int:
        return len(self.biases[-1]) // (2 * self.reach + 1)

    def outputs(self, inputs: NetworkInputs, residues: np.ndarray) -> np.ndarray:
        """For the windows centred on these residues. Each output is the log-odds of one class against the rest."""
        windows = inputs.windows(residues, self.radius)
        of_window, of_context = np.split(self.weights[0], [windows.shape[1]])
        values = windows @ of_window + inputs.context[residues] @ of_context + self.biases[0]
        for weights, biases in zip(self.weights[1:], self.biases[1:], strict=True):
            values = np.maximum(values, 0, out=values) @ weights
            values += biases
        return values


def cross_fit(
    designs: Sequence[NetworkDesign],
    inputs: NetworkInputs,
    targets: np.ndarray,
    examples: np.ndarray,
    training: TrainingProteins,
    log: Callable[[str], None],
) -> list[list[Network]]:
    """For each design, a network for each fold that has not seen that fold. The ranks share the work. Collective.

    `targets` marks each residue's classes, and `examples` the residues to learn from.
    """
    team = training.team
    folds = training.folds(FOLDS)
    padded_targets = training.chains.padded(targets.astype(np.int8))
    jobs = [(number, fold) for number in range(len(designs)) for fold in range(FOLDS)]
    own_jobs = jobs[team.rank :: team.size]
    trained = {}
    with team.together():
        for done, (number, fold) in enumerate(own_jobs, 1):
            random = np.random.default_rng([training.seed, number, fold])
            residues = np.flatnonzero(examples & (folds != fold))
            trained[number, fold] = _train(designs[number], inputs, padded_targets, residues, random)
            log(f"  network {done} of {len(own_jobs)}" + (" on this rank" if team.size > 1 else ""))
    trained = {job: network for part in team.allgather(trained) for job, network in part.items()}
    return [[trained[number, fold] for fold in range(FOLDS)] for number in range(len(designs))]


def out_of_fold(copies: list[Network], inputs: NetworkInputs, training: TrainingProteins) -> np.ndarray:
    """The logits of this rank's residues, each from the copy that did not see it."""
    folds = training.folds(FOLDS)[training.own_residues]
    residues = np.arange(training.own_residues.start, training.own_residues.stop)
    return _logits(copies, inputs, residues, copy_of_residue=folds)


def mean_logits(copies: list[Network], inputs: NetworkInputs) -> np.ndarray:
    """The mean of the copies' logits for all residues."""
    residues = np.arange(len(inputs.places))
    return np.mean([_logits([copy], inputs, residues, np.zeros_like(residues)) for copy in copies], axis=0)


def logits_in_turns(copies: list[Network], inputs: NetworkInputs, chains: Chains) -> np.ndarray:
    """Much the same at the cost of one copy, if they reach far: the copies take turns along each protein.

    Every residue then still has several outputs of every copy in its mean.
    """
    return _logits(copies, inputs, np.arange(len(chains)), chains.positions() % len(copies))


def _logits(
    copies: list[Network], inputs: NetworkInputs, residues: np.ndarray, copy_of_residue: np.ndarray
) -> np.ndarray:
    """Residues × classes: log-probabilities from the mean of the outputs on each. `residues` make up whole proteins."""
    reach, n_classes = copies[0].reach, copies[0].n_classes
    span = 2 * reach + 1
    outputs = np.zeros((len(inputs.local), span * n_classes), np.float32)
    for number, copy in enumerate(copies):
        own = residues[copy_of_residue == number]
        for start in range(0, len(own), _BLOCK):
            block = own[start : start + _BLOCK]
            outputs[inputs.places[block]] = copy.outputs(inputs, block)

    # The window at place p has its k-th output on the residue at p + k − reach.
    places = inputs.places[residues]
    by_window_and_k = outputs.reshape(-1, n_classes)
    total = sum(by_window_and_k.take((places + reach - k) * span + k, axis=0) for k in range(span))
    is_inside = inputs.local[:, -1:].copy()
    return log_expit(total / _windows(is_inside, places, reach).sum(axis=1, keepdims=True))


def _train(
    design: NetworkDesign, inputs: NetworkInputs, targets: np.ndarray, residues: np.ndarray, random: np.random.Generator
) -> Network:
    """Adam at a steady rate, with the weights averaged over the second half, which needs no validation set."""
    order = np.concatenate([random.permutation(residues)[:_MOST_EXAMPLES_PER_EPOCH] for _ in range(design.epochs)])
    batch = min(int(np.clip(len(residues) // _BATCHES_PER_EPOCH, _SMALLEST_BATCH, _LARGEST_BATCH)), len(order))
    chunks = np.array_split(order, max(1, len(order) // (batch * _BATCHES_PER_CHUNK)))
    learner = MLPClassifier(
        design.layers,
        alpha=design.penalty,
        batch_size=batch,
        learning_rate_init=_LEARNING_RATE,
        shuffle=False,
        random_state=np.random.RandomState(random.integers(2**32)),
    )
    average: list[np.ndarray] = []
    for number, chunk in enumerate(chunks):
        windows = inputs.windows(chunk, design.radius).reshape(len(chunk), 2 * design.radius + 1, -1)
        windows[random.random(windows.shape[:2]) < design.dropout] = 0
        wanted = _windows(targets, inputs.places[chunk], design.reach)
        _learn(learner, np.hstack([windows.reshape(len(chunk), -1), inputs.context[chunk]]), wanted)
        if (n_averaged := number - len(chunks) // 2) >= 0:
            latest = learner.coefs_ + learner.intercepts_
            share = 2 / (n_averaged + 2)  # which weighs the chunks 1, 2, 3, …
            average = [old + (new - old) * share for old, new in zip(average or latest, latest, strict=True)]
    n_layers = len(learner.coefs_)
    return Network(design.radius, design.reach, average[:n_layers], average[n_layers:])


def _learn(learner: MLPClassifier, examples: np.ndarray, wanted: np.ndarray) -> None:
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True), warnings.catch_warnings():
        warnings.filterwarnings("error", "Training interrupted")  # scikit-learn turns Ctrl-C into this warning
        try:
            learner.partial_fit(examples, wanted, classes=np.arange(wanted.shape[1]))
        except UserWarning as warning:
            raise warning.__context__ or warning from None


def _windows(padded: np.ndarray, places: np.ndarray, radius: int) -> np.ndarray:
    """The lines around each place, side by side. They are adjacent in memory, so each window is one copy."""
    width = padded.shape[1]
    return sliding_window_view(padded.reshape(-1), (2 * radius + 1) * width)[::width][places - radius]
