"""The second level of a protein model: from the consensus at each residue and its neighbours to the final calls."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.special import softmax

from pmaxf.bio.chains import WHOLE_PROTEIN, Chains
from pmaxf.bio.residues.encoding import Encoding, Scale
from pmaxf.bio.residues.network import Network, NetworkDesign, NetworkInputs, cross_fit, mean_logits, out_of_fold
from pmaxf.bio.residues.training import TrainingProteins
from pmaxf.learn.base import TrainingSet
from pmaxf.learn.calibration import fit_logistic, fit_sharpness
from pmaxf.learn.evaluation.measures import Prediction
from pmaxf.learn.inequalities import linear_scores
from pmaxf.learn.samples import sample_on_root
from pmaxf.learn.stored import Fields

_RADII = (0, 1, 2, 4, 7, 10)  # of the running means that are tried
# Beyond its window the network reads means of the consensus over these offsets, and of the first components of the
# encoding over the whole protein, which tell its composition.
_SPANS = (WHOLE_PROTEIN, (-60, -20), (20, 60), (-30, -8), (8, 30), (-15, -3), (3, 15), (-5, 5), (-10, 10))
_COMPOSITION_COMPONENTS = 8
_CALIBRATION_POINTS = 50_000  # plenty for a few coefficients
_LEAST_PROBABILITY = 1e-6  # so that its logarithm is finite


@dataclass
class RunningMean:
    """The paper's smoothing, over as many residues as is best in training.

    A mean thins short segments, so a logistic regression on it places the threshold again.
    """

    stored = Fields("RunningMean", "radius coefficients biases")

    radius: int
    coefficients: np.ndarray
    biases: np.ndarray

    @staticmethod
    def fit(logits: np.ndarray, training: TrainingProteins) -> RunningMean:
        """Collective. `logits` are those of this rank's residues."""
        trials, n_right = [], []
        for radius, means in zip(_RADII, _log_means(training.own_chains, logits, _RADII), strict=True):
            means, truth = training.labelled(means)
            sample = sample_on_root(training.points(means, truth), _CALIBRATION_POINTS)
            coefficients, biases = training.team.on_root(partial(_logistic, sample, training.n_states))
            trials.append(RunningMean(radius, coefficients, biases))
            n_right.append(np.count_nonzero(linear_scores(means, coefficients, biases).argmax(axis=1) == truth))
        return trials[training.team.sum(np.array(n_right)).argmax()]

    def predict(self, chains: Chains, consensus: np.ndarray) -> Prediction:
        means = next(_log_means(chains, consensus, [self.radius]))
        return likeliest(linear_scores(means, self.coefficients, self.biases))


@dataclass
class SecondLevel:
    """A network that reads the consensus and the residues in a window, and averages of both from further away."""

    stored = Fields("SecondLevel", "encoding components scales copies sharpness")

    encoding: Encoding
    components: int
    """How many of the encoding's numbers it reads for each residue of its window."""
    scales: list[Scale] = field(default_factory=list)
    """For the consensus in the window, and for the context."""
    copies: list[Network] = field(default_factory=list)
    """One for each fold of the training proteins."""
    sharpness: float = 1.0
    """The factor on the logits that calibrates the probabilities."""

    def fit(
        self, design: NetworkDesign, logits: np.ndarray, training: TrainingProteins, log: Callable[[str], None]
    ) -> None:
        """Collective. `logits` are the consensus at this rank's residues, out of fold."""
        inputs = self._inputs(training.chains, training.team.concatenate(logits), fits_scales=True)
        (self.copies,) = cross_fit([design], inputs, training.indicators(), training.is_labelled, training, log)
        self.sharpness = fitted_sharpness(out_of_fold(self.copies, inputs, training), training)

    def predict(self, chains: Chains, consensus: np.ndarray) -> Prediction:
        return likeliest(self.sharpness * mean_logits(self.copies, self._inputs(chains, consensus)))

    def _inputs(self, chains: Chains, logits: np.ndarray, fits_scales: bool = False) -> NetworkInputs:
        """The network reads the consensus as probabilities and as log-odds. The first state's would add nothing."""
        logits = logits.astype(np.float32)
        consensus = np.hstack([softmax(logits, axis=1)[:, 1:], logits[:, 1:] - logits[:, :1]])
        encoded = self.encoding.apply(chains)
        context = np.hstack(self._context(chains, consensus, encoded))
        if fits_scales:
            self.scales = [Scale.fit(consensus), Scale.fit(context)]
        local = np.hstack([self.scales[0].apply(consensus), encoded[:, : self.components] / 2])
        return NetworkInputs(chains, local, self.scales[1].apply(context))

    def _context(self, chains: Chains, consensus: np.ndarray, encoded: np.ndarray) -> list[np.ndarray]:
        """What the network reads of the protein beyond its window."""
        composition = chains.means(encoded[:, :_COMPOSITION_COMPONENTS], [WHOLE_PROTEIN])
        return [chains.distances(), *chains.means(consensus[:, :2], _SPANS), *composition]


def likeliest(logits: np.ndarray) -> Prediction:
    return Prediction(logits.argmax(axis=1), softmax(logits, axis=1))


def fitted_sharpness(logits: np.ndarray, training: TrainingProteins) -> float:
    """The factor that calibrates the logits of this rank's residues. Collective."""
    sample = sample_on_root(training.points(*training.labelled(logits)), _CALIBRATION_POINTS)
    return training.team.on_root(lambda: fit_sharpness(sample.X.astype(np.float64), sample.y, sample.weight))


def _log_means(chains: Chains, logits: np.ndarray, radii: Iterable[int]) -> Iterator[np.ndarray]:
    for means in chains.means(softmax(logits, axis=1), [(-radius, radius) for radius in radii]):
        yield np.log(np.maximum(means, _LEAST_PROBABILITY))


def _logistic(sample: TrainingSet, n_states: int) -> tuple[np.ndarray, np.ndarray]:
    return fit_logistic(sample.X.astype(np.float64), sample.y, sample.weight, n_classes=n_states)
