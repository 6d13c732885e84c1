"""`ConsensusClassifier`: section 2.2 of Porollo, Adamczak, Wagner and Meller."""

from __future__ import annotations

import dataclasses
import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp

from pmaxf.errors import InputError
from pmaxf.learn.base import TrainingSet, check_choice, check_number
from pmaxf.learn.inequalities import LinearForm, build_problem, linear_scores
from pmaxf.learn.linear.estimator import FITTED_FIELDS, LinearClassifier, name_stages
from pmaxf.learn.linear.score_layout import check_class_order, find_columns
from pmaxf.learn.stored import Fields
from pmaxf.learn.voting import vote_on_close_calls, vote_weights
from pmaxf.model.problem import Problem
from pmaxf.parallel.team import Team

_LEAST_PROBABILITY = 1e-4  # before a logarithm is taken
_ROUNDING = 1e-6  # by which a probability may lie outside 0 to 1
_MANY_POINTS = 200_000  # beyond these, rows of probabilities are stored in single precision, at half the memory


class ConsensusClassifier(LinearClassifier):
    """A linear combination of other classifiers' scores, which should be out of fold.

    X has shape (points, classifiers, classes), or is the same flattened, as `StackingClassifier` passes it.
    With two classes, one column for each classifier will do: the second class's score. So will its predicted
    label, if the labels are numbers.

    Parameters
    ----------
    equations : which of the paper's inequalities to impose. 5: the true class outscores all others together.
        6: it leads each other class by as much as in the best single classifier. 7: it outscores each other class.
    coefficients : "shared", one for each classifier; "per_class", one for each classifier and class; or "full",
        with which every score counts towards every class.
    method : "elastic", the least total violation; "maxf", which goes on to set aside the points far on the wrong
        side; "search", which goes on from there to the fewest violated rows that `pmaxf.maxf` finds; or "paper",
        the elastic LP and the MaxF rounds as published, with no penalty on the coefficients.
    C : how much violations count against the coefficients' distance from the plain average (from zero, if they
        are full). `inf` gives the elastic LP.
    margin : the right-hand side of equations 5 and 7. It matters only beside equation 6.
    bias : whether each class gets a constant as well.
    log_scores : whether to combine the logarithms of those classifiers' scores that lie between 0 and 1.
    vote_margin : where the two best classes are closer than this, a weighted majority of the classifiers decides.
    class_order : the labels in the order of the scores. By default they are sorted, or read from the ends of
        column names such as `net1_H`.
    class_weight : None, "balanced", or a dict from labels to weights.
    time_limit : seconds allowed to the solver.
    comm : an mpi4py communicator, with which each rank passes its own points to `fit`.

    Attributes
    ----------
    coef_ : 1 × classifiers if shared, classes × classifiers if per class, classes × columns if full.
    intercept_ : each class's bias. Of two classes, only the second has one, or has a line of full coefficients.
    margins_ : for each training point, the true class's score less the best other.
    set_aside_ : the positions of the training points that MaxF gave up on, which it calls wrongly.
    vote_weights_ : each classifier's weight in the vote.
    """

    stored = Fields(
        "ConsensusClassifier",
        "equations coefficients method C margin bias log_scores vote_margin class_order class_weight time_limit "
        "verbose columns_ coefficients_ is_probability_ vote_weights_ " + FITTED_FIELDS,
        upgrades=[name_stages],
        transient="comm random_state margins_ set_aside_",
    )

    def __init__(
        self,
        *,
        equations: int | tuple[int, ...] = (7,),
        coefficients: str = "shared",
        method: str = "maxf",
        C: float = 0.03,
        margin: float = 1.0,
        bias: bool = True,
        log_scores: bool = False,
        vote_margin: float = 0.0,
        class_order: Any = None,
        class_weight: Any = None,
        time_limit: float | None = None,
        random_state: Any = 0,
        verbose: bool = False,
        comm: Any = None,
    ) -> None:
        self.equations = equations
        self.coefficients = coefficients
        self.method = method
        self.C = C
        self.margin = margin
        self.bias = bias
        self.log_scores = log_scores
        self.vote_margin = vote_margin
        self.class_order = class_order
        self.class_weight = class_weight
        self.time_limit = time_limit
        self.random_state = random_state
        self.verbose = verbose
        self.comm = comm

    def base_scores(self, X: Any) -> np.ndarray:
        """X as points × classifiers × classes, the classes in the order of `classes_`."""
        flat, shape = _flattened(X)
        flat = self._features(flat)
        if len(shape) == 2 and self.columns_ is not None and shape != self.columns_.shape:
            raise InputError(
                f"Each point has {shape} classifiers × classes, but had {self.columns_.shape} in training."
            )
        return self._arranged(flat)

    def _formulate(self, X: Any, y: Any, sample_weight: Any) -> tuple[LinearForm, TrainingSet]:
        equations = self._checked_parameters()
        with Team.of(self.comm).together():
            flat, shape = _flattened(X)
        data = self._training_set(flat, y, sample_weight)
        data = dataclasses.replace(data, X=_dense(data.X))
        shape = max(data.team.allgather(shape), key=len)  # a rank without points may have passed a flat array
        self.columns_ = find_columns(data, getattr(self, "feature_names_in_", ()), shape, self.class_order)
        self.coefficients_ = "full" if self.columns_ is None else self.coefficients
        if self.columns_ is None:
            self._accept_loose_columns(data, equations)
        self.is_probability_ = self._find_probabilities(data)
        data = dataclasses.replace(data, X=self._arranged(data.X))
        if self.columns_ is not None and self.is_probability_.all() and self.columns_.shape[1] > 2:
            check_class_order(data)
        if 5 in equations and len(data.classes) > 2:  # with two classes it is equation 7
            self._check_equation_5()
        self.vote_weights_ = vote_weights(data) if self.vote_margin else None
        data = dataclasses.replace(data, X=self._shaped(self._transformed(data.X)))
        return LinearForm(self.coefficients_, data.X.shape[1], len(data.classes), bool(self.bias)), data

    def _problem(self, form: LinearForm, data: TrainingSet) -> Problem:
        equations = self._checked_parameters()
        # Seven digits are plenty for a probability, except beside the exact limits of equation 6.
        is_compact = self.is_probability_.all() and 6 not in equations and data.team.sum(len(data.y)) > _MANY_POINTS
        return build_problem(form, data, equations, self.margin, np.float32 if is_compact else None)

    def _scores(self, X: Any) -> np.ndarray:
        base = self.base_scores(X)
        scores = linear_scores(self._shaped(self._transformed(base)), self.coef_, self.intercept_)
        if self.vote_weights_ is None:
            return scores
        return vote_on_close_calls(scores, base, self.vote_weights_, self.vote_margin)

    def _checked_parameters(self) -> tuple[int, ...]:
        equations = np.unique(self.equations).tolist()
        if not equations or not set(equations) <= {5, 6, 7}:
            raise InputError(f"equations is {self.equations!r}; choose one or more of 5, 6 and 7.")
        check_choice("coefficients", self.coefficients, ("shared", "per_class", "full"))
        check_number("margin", self.margin)
        check_number("vote_margin", self.vote_margin, zero=True)
        return tuple(equations)

    def _check_equation_5(self) -> None:
        if self.log_scores or not self.is_probability_.all():
            raise InputError("Equation 5 adds up probabilities; for real scores or logarithms use equation 7.")
        if self.coefficients_ == "full":
            raise InputError("Full coefficients can satisfy equation 5 by lowering every score; use equation 7.")

    def _find_probabilities(self, data: TrainingSet) -> np.ndarray:
        """For each classifier, or each loose column, whether its scores lie from 0 to 1. Collective."""
        X, team = data.X, data.team
        in_range = np.ones(X.shape[1], bool)
        all_in_range = team.all(X.min(initial=0) >= -_ROUNDING and X.max(initial=0) <= 1 + _ROUNDING)
        if not (all_in_range or self._takes_calls):
            in_range = team.min(((X >= -_ROUNDING) & (X <= 1 + _ROUNDING)).all(axis=0).astype(int)) > 0
        return in_range if self.columns_ is None else in_range[self.columns_].all(axis=1)

    @property
    def _takes_calls(self) -> bool:
        """Whether each column is a classifier's predicted label."""
        return self.columns_ is not None and self.columns_.shape[1] == 1 and len(self.classes_) > 2

    def _accept_loose_columns(self, data: TrainingSet, equations: tuple[int, ...]) -> None:
        """Columns that do not divide among the classes are plain features, which only full coefficients can use."""
        cause = (
            f"{data.X.shape[1]} columns are not one score for each classifier and each of {len(data.classes)} classes"
        )
        if 6 in equations or self.vote_margin:
            raise InputError(f"{cause}, which equation 6 and the vote need. Remove the other columns.")
        if self.coefficients != "full":
            warnings.warn(f"{cause}, so the coefficients are 'full'.", stacklevel=4)

    def _arranged(self, flat: Any) -> np.ndarray:
        """Points × classifiers × classes, or loose columns as they are."""
        flat = _dense(flat)
        if self.columns_ is None:
            return flat
        if self._takes_calls:
            return (flat[:, :, None] == self.classes_).astype(flat.dtype)
        if self.columns_.shape[1] == 1:  # the first class gets 1 − p, or minus a real score
            return np.stack([self.is_probability_ - flat, flat], axis=2)
        in_order = np.array_equal(self.columns_.ravel(), np.arange(flat.shape[1]))
        return (flat if in_order else flat.take(self.columns_.ravel(), axis=1)).reshape(-1, *self.columns_.shape)

    def _transformed(self, base: np.ndarray) -> np.ndarray:
        """With `log_scores`, the probabilities' logarithms beside the other scores."""
        if not (self.log_scores and self.is_probability_.any()):
            return base
        logs = np.maximum(base, _LEAST_PROBABILITY)
        np.log(logs, out=logs)
        logs[:, ~self.is_probability_] = base[:, ~self.is_probability_]
        return logs

    def _shaped(self, scores: np.ndarray) -> np.ndarray:
        """The features of the `LinearForm`: full coefficients take one flat line for each point."""
        return scores.reshape(len(scores), np.prod(scores.shape[1:])) if self.coefficients_ == "full" else scores


def _flattened(X: Any) -> tuple[Any, tuple[int, ...]]:
    """X with one line for each point, and the shape that a point had if it had two axes, or else (0,)."""
    X = X if hasattr(X, "shape") else np.asarray(X)
    if len(X.shape) != 3:
        return X, (0,)
    return X.reshape(X.shape[0], X.shape[1] * X.shape[2]), X.shape[1:]


def _dense(X: Any) -> np.ndarray:
    return X.toarray() if sp.issparse(X) else X
