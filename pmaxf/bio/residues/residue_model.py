"""The three stages that all protein models share, after Porollo, Adamczak, Wagner and Meller.

Several scores speak for each state of a residue: a model's own, fitted out of fold, or other predictors'. A MaxF
consensus weighs them. A second level then reads the consensus at neighbouring residues.
"""

from __future__ import annotations

import numbers
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, ClassVar, Self, cast

import numpy as np

from pmaxf.bio.chains import Chains, batches
from pmaxf.bio.pretrained import PRETRAINED
from pmaxf.bio.protein import Protein
from pmaxf.bio.residues.assessment import MethodCalls, assess_proteins, cross_validate_proteins
from pmaxf.bio.residues.encoding import Encoding
from pmaxf.bio.residues.network import NetworkDesign
from pmaxf.bio.residues.prediction import ProteinPrediction
from pmaxf.bio.residues.second_level import RunningMean, SecondLevel, likeliest
from pmaxf.bio.residues.training import TrainingProteins, as_proteins
from pmaxf.bio.states import States
from pmaxf.errors import InputError
from pmaxf.learn.base import check_choice, check_number
from pmaxf.learn.evaluation.baselines import Baselines
from pmaxf.learn.evaluation.measures import Evaluation, Prediction
from pmaxf.learn.linear.consensus import ConsensusClassifier
from pmaxf.learn.linear.fitting import METHODS
from pmaxf.learn.margins import class_scores
from pmaxf.learn.model_file import load_model
from pmaxf.model.log import Log
from pmaxf.parallel.memory import require_memory
from pmaxf.parallel.team import Team
from pmaxf.parallel.threads import blas_threads, core_share

SMOOTHINGS = ("network", "mean", "none")
_BASELINE_POINTS = 50_000  # the baselines are fitted on a sample
_BYTES_PER_RESIDUE = 1000  # on each rank, mostly for the networks' inputs
STORED = (
    "coefficients method smoothing time_limit seed verbose encoding_ predictors_ score_names_ consensus_ baselines_ "
    "summary_ mean_ second_ digests_"
)
"""The fields that a file holds of every model."""


class ResidueModel:
    """Calls a state for each residue of a protein.

    Parameters
    ----------
    coefficients, method, time_limit : as for `ConsensusClassifier`.
    smoothing : the second level. "network" reads the consensus and the residues around each position, "mean"
        averages the consensus over adjacent residues, and "none" leaves it as it is. A membrane model's network is
        followed by a grammar of whole topologies.
    seed : of the folds, the networks and the search.
    comm : an mpi4py communicator, with which each rank passes its own proteins to `fit` and `evaluate`.

    Attributes
    ----------
    consensus_ : the fitted `ConsensusClassifier`, and `score_names_` what it combines.
    predictors_ : the names in `Protein.predictions` that it needs for every protein.
    summary_ : counts and accuracies of the training set.
    """

    states: ClassVar[States]
    second_design: ClassVar[NetworkDesign]
    second_components: ClassVar[int]
    """The design of the second level's network, and how many components of each residue's encoding it reads."""
    second_level: ClassVar[type[SecondLevel]] = SecondLevel
    encoding_: Encoding
    predictors_: list[str]
    score_names_: list[str]
    second_: SecondLevel | None

    def __init__(
        self,
        *,
        coefficients: str = "per_class",
        method: str = "maxf",
        smoothing: str = "network",
        time_limit: float | None = None,
        seed: int = 0,
        verbose: bool = False,
        comm: Any = None,
    ) -> None:
        self.coefficients = coefficients
        self.method = method
        self.smoothing = smoothing
        self.time_limit = time_limit
        self.seed = seed
        self.verbose = verbose
        self.comm = comm

    @classmethod
    def pretrained(cls) -> Self:
        """The model of this kind that comes with pmaxf, trained on public data."""
        if cls.states.task not in PRETRAINED:
            raise InputError(f"No trained {cls.__name__} comes with pmaxf; call fit.")
        return cast(Self, load_model(PRETRAINED[cls.states.task]))

    def fit(self, proteins: Iterable[Protein]) -> Self:
        """Collective if `comm` is set."""
        self._check_parameters()
        team = Team.of(self.comm)
        training = TrainingProteins(proteins, self.states, self.seed, team)
        log = Log(self.verbose and team.is_root).line
        require_memory(team, _BYTES_PER_RESIDUE * len(training.chains), "Training", "Use fewer ranks on each node.")
        log(f"{len(training.chains.proteins):,} proteins, {training.is_labelled.sum():,} labelled residues")
        with blas_threads(core_share(team)):
            scores = self._fit_scores(training, log)
            log(f"consensus of {scores.shape[1]} scores")
            self._fit_consensus(*training.labelled(scores), training)
            consensus = self._consensus_logits(scores)
            del scores  # to make room for the second level
            self.mean_ = RunningMean.fit(consensus, training)
            self.second_ = None
            if self.smoothing == "network":
                log("second level")
                self.second_ = self.second_level(self.encoding_, self.second_components)
                self.second_.fit(self.second_design, consensus, training, log)
        self.digests_ = training.digests
        return self

    def predict(self, proteins: Iterable[Protein]) -> list[ProteinPrediction]:
        """Not collective."""
        predictions = []
        for chains, _, consensus in self._first_level(as_proteins(proteins)):
            calls, probabilities = self._final(chains, consensus)
            tables = chains.split(np.asarray(probabilities, np.float32))
            for protein, table, own_calls in zip(chains.proteins, tables, chains.split(calls), strict=True):
                predictions.append(ProteinPrediction(protein.name, protein.sequence, self.states, table, own_calls))
        return predictions

    def evaluate(
        self, proteins: Iterable[Protein], tracks: Collection[str] = (), *, drop_similar: Iterable[Protein] = ()
    ) -> Evaluation:
        """Measure the model, its stages, the proteins' predictors and the baselines. Collective if `comm` is set.

        Proteins whose sequences were in training are left out, and so are those similar to any in `drop_similar`,
        which is usually the training set. `tracks` names the proteins that a report draws.
        """
        self._check_fitted()
        return assess_proteins(self, as_proteins(proteins), as_proteins(drop_similar), tracks, Team.of(self.comm))

    def cross_validate(self, proteins: Iterable[Protein], folds: int = 5) -> Evaluation:
        """Fit these settings without each fold in turn, and pool the calls. Collective if `comm` is set.

        Similar proteins share a fold. The model itself does not change.
        """
        self._check_parameters()
        if not isinstance(folds, numbers.Integral) or folds < 2:
            raise InputError(f"folds is {folds!r}; give a whole number, at least 2.")
        return cross_validate_proteins(self, as_proteins(proteins), folds, Team.of(self.comm))

    def calls_by_method(self, proteins: list[Protein]) -> Iterator[MethodCalls]:
        """Batch by batch, the calls of the model, its stages and the baselines."""
        for chains, scores, consensus in self._first_level(proteins):
            found = {self.states.task: self._final(chains, consensus)}
            if self.second_:
                found["running mean"] = self.mean_.predict(chains, consensus)
            if self.smoothing != "none":
                found["consensus alone"] = likeliest(consensus)
            if self.method != "elastic":
                start = class_scores(self.consensus_.before_maxf().decision_function(scores))
                found[f"{self.consensus_.stage_names()[1]} alone"] = likeliest(start)
            found |= self.baselines_.predict(scores.reshape(len(scores), -1), scores)
            yield MethodCalls(found, consensus / self.consensus_.sharpness_)

    def _check_parameters(self) -> None:
        """Before the slow work starts."""
        check_choice("smoothing", self.smoothing, SMOOTHINGS)
        if not isinstance(self.seed, numbers.Integral) or not 0 <= self.seed < 2**32:
            raise InputError(f"seed is {self.seed!r}; give a whole number from 0 to {2**32 - 1}.")
        check_choice("coefficients", self.coefficients, ("shared", "per_class", "full"))
        check_choice("method", self.method, METHODS)
        if self.time_limit is not None:
            check_number("time_limit", self.time_limit)

    def _check_fitted(self) -> None:
        if not hasattr(self, "digests_"):
            raise InputError(f"This {type(self).__name__} is not fitted; call fit, or use pmaxf.load_model.")

    def _new_consensus(self, **options: Any) -> ConsensusClassifier:
        options |= {"coefficients": self.coefficients, "method": self.method, "time_limit": self.time_limit}
        return ConsensusClassifier(random_state=self.seed, comm=self.comm, **options)

    def _fit_consensus(self, scores: np.ndarray, truth: np.ndarray, training: TrainingProteins) -> None:
        team = training.team
        flat = scores.reshape(len(scores), np.prod(scores.shape[1:]))  # not -1, since a rank may have no residue
        self.consensus_ = self._combine(scores, truth, team)
        self.baselines_ = Baselines.fit(training.points(flat, truth), scores, _BASELINE_POINTS)
        residues = int(training.is_labelled.sum())
        self.summary_ = {
            "proteins": len(training.chains.proteins),
            "residues": residues,
            "scores": scores.shape[1],
            "fitted_by": self.consensus_.stage_names()[0],
            "status": self.consensus_.status_,
            "consensus_accuracy": team.sum(int((self.consensus_.margins_ > 0).sum())) / residues,
            "set_aside": team.sum(len(self.consensus_.set_aside_)),
        }

    def _first_level(self, proteins: list[Protein]) -> Iterator[tuple[Chains, np.ndarray, np.ndarray]]:
        """Batch by batch: the proteins, their scores, and the logits of the consensus."""
        self._check_fitted()
        for chains in batches(proteins):
            scores = self._scores(chains)
            yield chains, scores, self._consensus_logits(scores)

    def _consensus_logits(self, scores: np.ndarray) -> np.ndarray:
        by_state = class_scores(self.consensus_.decision_function(scores))
        # Only differences matter, and a large part common to all states would swamp them in single precision.
        return (self.consensus_.sharpness_ * (by_state - by_state[:, :1])).astype(np.float32)

    def _final(self, chains: Chains, consensus: np.ndarray) -> Prediction:
        if self.smoothing == "none":
            return likeliest(consensus)
        return (self.second_ or self.mean_).predict(chains, consensus)

    def _predicted(self, chains: Chains) -> list[np.ndarray]:
        """For each of `predictors_`, residues × states."""
        return [self.states.predicted(chains.proteins, name) for name in self.predictors_]

    def _combine(self, scores: np.ndarray, truth: np.ndarray, team: Team) -> ConsensusClassifier:
        return self._new_consensus().fit(scores, truth)

    def _fit_scores(self, training: TrainingProteins, log: Callable[[str], None]) -> np.ndarray:
        """This rank's residues × scores × states, out of fold. Sets `encoding_`, `predictors_` and `score_names_`."""
        raise NotImplementedError

    def _scores(self, chains: Chains) -> np.ndarray:
        """The same for new proteins."""
        raise NotImplementedError
