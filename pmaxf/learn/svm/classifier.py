"""`SVC`: the support vector classifier, with scikit-learn's parameters and attributes."""

from __future__ import annotations

import copy
import numbers
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from pmaxf.errors import InputError
from pmaxf.learn.base import Classifier, TrainingSet, check_choice, check_number
from pmaxf.learn.inequalities import linear_scores
from pmaxf.learn.samples import bytes_of
from pmaxf.learn.stored import Fields
from pmaxf.learn.svm.gram import ComputedGram, Gram, Points, StoredGram, called_gram, origin_for
from pmaxf.learn.svm.kernel_functions import Kernel, parse_kernel
from pmaxf.learn.svm.kernel_route import KernelRoute, stored_if_cheaper
from pmaxf.learn.svm.linear_route import LinearRoute
from pmaxf.learn.svm.one_against_one import ClassPairs, Route, pair_sums, tally
from pmaxf.learn.svm.platt import fit_calibration
from pmaxf.learn.svm.two_class import SOLVERS, PairSolution, SvmSettings
from pmaxf.parallel.memory import require_memory
from pmaxf.parallel.team import Team
from pmaxf.parallel.threads import core_share, thread_count, use_threads
from pmaxf.rows.matrix import stack

_BATCH_ENTRIES, _LEAST_BATCH = 2**20, 256  # numbers, and the fewest points, that prediction takes at a time
_BYTES_PER_POINT = 150  # the vectors of a kernel solver


class SVC(Classifier):
    """Minimises ½‖w‖² + C·Σ weight_i·max(0, 1 − y_i·f(x_i)), with an unpenalised offset, for each pair of classes.

    Parameters and fitted attributes are those of `sklearn.svm.SVC`, and these go further:

    C: `inf` asks for a hard margin, and raises `InputError` if the classes overlap.
    kernel: also a formula, such as "0.3*rbf(gamma=2) + 0.7*normalized(poly(degree=2, coef0=1))".
    solver: "auto", "interior", "decomposition", or for the linear kernel "coordinate".
    comm: an mpi4py communicator. Each rank passes its own points to `fit`, and all get the same classifier.

    `solver_` names the solver that finished each pair. `kernel_error_` bounds the relative error of the kernel's values
    where a low-rank factor stood in for them, and is otherwise 0.
    """

    stored = Fields(
        "SVC",
        "C kernel degree gamma coef0 shrinking probability tol cache_size class_weight verbose max_iter "
        "decision_function_shape break_ties solver feature_names_in_ n_features_in_ classes_ gamma_ support_ "
        "support_vectors_ n_support_ dual_coef_ intercept_ _normals class_weight_ shape_fit_ n_iter_ fit_status_ "
        "solver_ kernel_error_ calibration_",
        transient="comm random_state",
        # A linear model predicts from `coef_`, and its support vectors can be most of the training data.
        blank=lambda svc: ("support_", "support_vectors_", "dual_coef_") if svc.kernel == "linear" else (),
    )

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-6,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        solver: str = "auto",
        comm: Any = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.solver = solver
        self.comm = comm

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Collective."""
        self._check_parameters()
        data = self._training_set(X, y, sample_weight)
        team = data.team
        seed = 0 if self.random_state is None else int(check_random_state(self.random_state).randint(2**31))
        iterations = np.inf if self.max_iter == -1 else self.max_iter
        settings = SvmSettings(
            self.tol, self.solver, iterations, 1e6 * self.cache_size, team.broadcast(seed), bool(self.verbose)
        )
        self._solve(data, settings)
        self.calibration_ = None
        if self.probability:
            self.calibration_ = fit_calibration(data, partial(self._held_out, data, settings))
        if self.fit_status_:
            warnings.warn(
                f"SVC stopped short of tol={self.tol:g}. Scale the features, lower C or raise max_iter.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """With two classes, one value for each point, positive for the second; otherwise one for each class or pair."""
        if self.decision_function_shape == "ovo":
            values = self._decide(X, lambda values: values)
        else:
            values = self._decide(X, lambda values: self._scores(values, break_ties=True))
        return values[:, 0] if len(self.classes_) == 2 else values

    def predict(self, X: Any) -> np.ndarray:
        scores = self._decide(X, lambda values: self._scores(values, self.break_ties))
        return self.classes_[(scores[:, 0] > 0).astype(int) if len(self.classes_) == 2 else scores.argmax(axis=1)]

    @available_if(lambda self: self.probability)
    def predict_proba(self, X: Any) -> np.ndarray:
        """With `probability=True`. As in scikit-learn, the likeliest class need not be that of `predict`."""
        return np.exp(self.predict_log_proba(X))

    @available_if(lambda self: self.probability)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`, finite even where that is zero."""
        check_is_fitted(self)
        if (calibration := self.calibration_) is None:
            raise NotFittedError("This SVC was fitted without probability=True; fit it again.")
        return self._decide(X, lambda values: log_softmax(linear_scores(values, *calibration), axis=1))

    @property
    def coef_(self) -> np.ndarray:
        """w for each pair of classes."""
        if self._normals is None:
            raise AttributeError("coef_ exists only with kernel='linear'.")
        return self._normals

    def _check_parameters(self) -> None:
        check_number("C", self.C, infinite=True)
        check_number("tol", self.tol)
        check_number("cache_size", self.cache_size)
        if isinstance(self.gamma, str):
            check_choice("gamma, unless it is a number,", self.gamma, ("scale", "auto"))
        else:
            check_number("gamma", self.gamma, zero=True)
        if not (isinstance(self.degree, numbers.Integral) and self.degree >= 0):
            raise InputError(f"degree is {self.degree!r}; give a whole number from 0.")
        if not (isinstance(self.coef0, numbers.Real) and np.isfinite(float(self.coef0))):
            raise InputError(f"coef0 is {self.coef0!r}; give a finite number.")
        if not (isinstance(self.max_iter, numbers.Integral) and (self.max_iter > 0 or self.max_iter == -1)):
            raise InputError(f"max_iter is {self.max_iter!r}; give a positive whole number, or -1 for no limit.")
        check_choice("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))
        check_choice("solver", self.solver, SOLVERS)
        if self.solver == "coordinate" and self.kernel != "linear":
            raise InputError("solver='coordinate' needs kernel='linear'; use solver='auto'.")
        if not callable(self.kernel) and self.kernel != "precomputed":
            self._parsed(gamma=1.0)

    def _solve(self, data: TrainingSet, settings: SvmSettings) -> None:
        with use_threads(core_share(data.team)):
            points = data if self.kernel == "linear" else _on_every_rank(data, settings)
            pairs = ClassPairs(points, self.C, settings)
            self._keep(pairs, pairs.solve(self._route(pairs.data, settings, data.team), data.team))

    def _held_out(self, data: TrainingSet, settings: SvmSettings, weight: np.ndarray, held: np.ndarray) -> np.ndarray:
        """The pairs' decision values for the points `held`, from a fit with these weights. Collective."""
        other = copy.copy(self)
        other.__dict__.pop("feature_names_in_", None)
        other._solve(replace(data, weight=weight), settings)
        return other._decide(data.X[held], lambda values: values)

    def _parsed(self, gamma: float) -> Kernel:
        return parse_kernel(str(self.kernel), self.degree, gamma, self.coef0)

    def _route(self, data: TrainingSet, settings: SvmSettings, team: Team) -> Route:
        if self.kernel == "linear":
            return LinearRoute(data.X, settings)
        self.gamma_ = team.broadcast(_gamma(self.gamma, data))
        with team.together():
            gram, is_definite = self._training_gram(data.X)
            return KernelRoute(stored_if_cheaper(gram, settings), is_definite, settings)

    def _training_gram(self, X: Any) -> tuple[Gram, bool]:
        """The kernel matrix, and whether it may be positive semidefinite."""
        if callable(self.kernel):
            return called_gram(self.kernel, X, X).checked_symmetric(), True
        if self.kernel == "precomputed":
            return StoredGram(X).checked_symmetric(), True
        kernel = self._parsed(self.gamma_)
        points = Points.of(X, origin_for(X, kernel.is_stationary))
        with np.errstate(all="ignore"):  # a squared distance is at most four times the larger squared norm
            if not np.isfinite(4 * points.squares.sum() + 4 * kernel.diagonal(points.squares).sum()):
                raise InputError("The kernel's values overflow; scale the features down, or lower gamma or degree.")
        return ComputedGram(kernel, points, points), kernel.is_definite

    def _keep(self, pairs: ClassPairs, solutions: list[PairSolution]) -> None:
        """Set the fitted attributes."""
        data = pairs.data
        support, coefficients = pairs.dual_coefficients(solutions)
        sign = -1.0 if len(data.classes) == 2 else 1.0  # scikit-learn's second class is the positive one
        self.support_ = support + data.team.sum_before(len(data.y))
        self.support_vectors_ = np.empty((0, 0)) if self.kernel == "precomputed" else data.X[support]
        self.n_support_ = data.team.sum(np.bincount(data.y[support], minlength=len(data.classes)))
        self.dual_coef_ = sign * coefficients
        self.intercept_ = sign * np.array([solution.offset for solution in solutions])
        self._normals = sign * np.array([each.normal for each in solutions]) if self.kernel == "linear" else None
        self.class_weight_ = data.class_weight
        self.shape_fit_ = data.team.sum(len(data.y)), data.X.shape[1]
        self.n_iter_ = np.array([solution.iterations for solution in solutions])
        self.fit_status_ = int(not all(solution.converged for solution in solutions))
        self.solver_ = np.array([solution.solver for solution in solutions])
        self.kernel_error_ = max(solution.kernel_error for solution in solutions)

    def _scores(self, values: np.ndarray, break_ties: bool) -> np.ndarray:
        return values if len(self.classes_) == 2 else tally(values, len(self.classes_), break_ties)

    def _decide(self, X: Any, reduce: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """`reduce` of the pairs' decision values, a batch of points at a time."""
        X = self._features(X)
        if X.shape[0] == 0:
            return reduce(np.empty((0, len(self.intercept_))))
        sums, width = self._decision_sums(sp.issparse(X))
        height = max(_LEAST_BATCH, _BATCH_ENTRIES // (width + len(self.intercept_)))
        batches = (X[first : first + height] for first in range(0, X.shape[0], height))
        with use_threads(thread_count()):
            return np.concatenate([reduce(sums(batch) + self.intercept_) for batch in batches])

    def _decision_sums(self, is_sparse: bool) -> tuple[Callable[[Any], np.ndarray], int]:
        """A function that gives the decision values without their offsets, and how many numbers it holds a point."""
        if self._normals is not None:
            normals = np.ascontiguousarray(self._normals.T)
            return lambda X: X @ normals, 0 if is_sparse else self.n_features_in_
        gram_of, width = self._against_support_vectors()
        return lambda X: pair_sums(gram_of(X), self.dual_coef_, self.n_support_), width

    def _against_support_vectors(self) -> tuple[Callable[[Any], Gram], int]:
        """A function from points to their kernel values with the support vectors, and the same count of numbers."""
        vectors = self.support_vectors_
        if callable(function := self.kernel):
            return lambda X: called_gram(function, X, vectors), len(self.support_)
        if self.kernel == "precomputed":
            return lambda X: StoredGram(X, columns=self.support_), self.n_features_in_
        kernel = self._parsed(self.gamma_)
        origin = origin_for(vectors, kernel.is_stationary)
        points = Points.of(vectors, origin)
        return lambda X: ComputedGram(kernel, Points.of(X, origin), points), 0 if origin is None else len(origin)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags


def _on_every_rank(data: TrainingSet, settings: SvmSettings) -> TrainingSet:
    """All points, since any of them may become a support vector, whose kernel values each rank computes. Collective."""
    team = data.team
    if team.size == 1:
        return data
    count = team.sum(len(data.y))
    # The points are held twice, as they arrive or centred, and stacked.
    needed = 2 * team.sum(bytes_of(data.X)) + _BYTES_PER_POINT * count + min(settings.cache_bytes, 8 * count**2)
    remedy = "Start fewer ranks on each node, fit on a sample, or use kernel='linear', which divides the points."
    require_memory(team, needed, f"A kernel SVM, with all {count:,} points on every rank,", remedy)
    X, y, weight = stack(team.allgather(data.X)), team.concatenate(data.y), team.concatenate(data.weight)
    return replace(data, X=X, y=y, weight=weight, team=Team())


def _gamma(given: float | str, data: TrainingSet) -> float:
    """With "scale", a point of sample weight 2 counts twice in the variance, as it does in the objective."""
    X, width = data.X, data.X.shape[1]
    if given != "scale":
        return 1 / width if given == "auto" else float(given)
    share = data.weight / np.where(data.class_weight > 0, data.class_weight, 1.0)[data.y]
    share /= share.sum() * width
    mean = share @ X.sum(axis=1, dtype=np.float64)
    if sp.issparse(X):
        variance = share @ Points.of(X, None).squares - mean**2
    else:
        variance = share @ Points.of(X, np.full(width, mean)).squares
    return float(1 / (width * variance)) if variance > (1e-14 * mean) ** 2 else 1.0
