"""`SpliceClassifier`: an SVM that tells true splice sites from other AGs or GTs."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, log_expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from pmaxf.bio.digest import digests_of
from pmaxf.bio.splice.features import GcContent, MotifCounts, ReadyFeatures
from pmaxf.bio.splice.read import columns_of
from pmaxf.bio.splice.scanning import Sites, scan_sequences
from pmaxf.bio.splice.string_kernels import LONGEST_FLANK, LONGEST_WORD, Spectrum, WeightedDegree
from pmaxf.bio.splice.tuning import FOLDS, tune
from pmaxf.bio.splice.windows import PAIRS, Cut, crop, encode_windows, find_site, share_with_pair
from pmaxf.errors import InputError
from pmaxf.learn.base import check_choice
from pmaxf.learn.stored import Fields
from pmaxf.learn.svm.classifier import SVC
from pmaxf.learn.tables.table import Columns, match_names
from pmaxf.parallel.memory import require_memory
from pmaxf.parallel.team import Team

FEATURES = ("weighted-degree", "spectrum", "gc", "motifs")

_USUAL_FLANKS = {"before": 60, "after": 80}
_BYTES_PER_WORD = 18  # of the weighted-degree features, with the copies that the folds make
_BATCH = 2048  # windows that are scored at a time, so that memory does not grow with their number


class SpliceClassifier(ClassifierMixin, BaseEstimator):
    """Fitted on windows of DNA, labelled 1 for a true site and -1 or 0 if not.

    The windows are strings with an AG (acceptors) or a GT (donors) at the same offset. A table of numbers in their
    place is taken as ready features.

    features: one of FEATURES, or several, whose kernels are added.
    degree, k, motifs: the longest word of the weighted-degree kernel, the word length of the spectrum kernel,
        and the motifs to count, in IUPAC letters.
    kernel: a formula of `pmaxf.SVC`, applied to the features.
    C: by default chosen on training windows held out in turn. Those also calibrate the probabilities.
    before, after: the bases to read on each side of the site; by default what the windows have, up to 60 and 80.
    site: the bases before the site in the windows; needed only if they share more than one AG or GT.
    kind: "acceptor" or "donor"; by default, whichever the windows show.
    """

    stored = Fields(
        "SpliceClassifier",
        "features degree k motifs kernel C before after site kind cut_ columns_ parts_ digests_ classes_ true_share_ "
        "slope_ shift_ C_ svc_",
        upgrades=[lambda old: old.update(kind=None)],
    )

    def __init__(
        self,
        features: str | Sequence[str] = "weighted-degree",
        *,
        degree: int = 6,
        k: int = 3,
        motifs: Sequence[str] = ("TTTAG", "AGAGAAG"),
        kernel: str = "linear",
        C: float | None = None,
        before: int | None = None,
        after: int | None = None,
        site: int | None = None,
        kind: str | None = None,
    ) -> None:
        self.features = features
        self.degree = degree
        self.k = k
        self.motifs = motifs
        self.kernel = kernel
        self.C = C
        self.before = before
        self.after = after
        self.site = site
        self.kind = kind

    def fit(self, X: Any, y: Any) -> Self:
        # A model of DNA has `cut_`, and one of numbers has `columns_`. `parts_` make the features.
        self.cut_: Cut | None = None
        self.columns_: Columns | None = None
        if _is_numeric(X):
            rows = _finite_numbers(X)
            self.columns_ = columns_of(X)
            self.parts_: list[Any] = [ReadyFeatures(rows.mean(axis=0))]
            self.digests_ = np.empty(0, np.uint64)
        else:
            rows = self._fit_windows(encode_windows(X))
            self.digests_ = np.unique(digests_of(map(bytes, rows)))
        is_true = self._fit_labels(np.asarray(y), len(rows))
        features = self._transform(rows)
        tuning = tune(features, is_true, self.kernel, self.C)
        self.C_, self.slope_, self.shift_ = tuning.C, tuning.slope, tuning.shift
        self.svc_ = SVC(kernel=self.kernel, C=self.C_, tol=1e-3).fit(features, is_true)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """The log-odds that each window's site is true, where true sites are as common as in training."""
        return self._score(self._rows(X))

    def was_trained_on(self, X: Any) -> np.ndarray:
        """For each window, whether the bases that the model reads are those of a training window."""
        rows = self._rows(X)
        return np.zeros(len(rows), bool) if self.cut_ is None else np.isin(digests_of(map(bytes, rows)), self.digests_)

    def base_weights(self) -> np.ndarray | None:
        """With a linear weighted-degree model, the log-odds that A, C, G and T add at each position."""
        check_is_fitted(self)
        if self.cut_ is None or self.kernel != "linear" or not isinstance(self.parts_[0], WeightedDegree):
            return None
        return self.slope_ * self.parts_[0].base_weights(self.svc_.coef_[0], self.cut_.before + 2 + self.cut_.after)

    def predict_proba(self, X: Any) -> np.ndarray:
        return expit(np.outer(self.decision_function(X), [-1, 1]))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return log_expit(np.outer(self.decision_function(X), [-1, 1]))

    def predict(self, X: Any) -> np.ndarray:
        is_true = self.decision_function(X) > 0
        return self.classes_[is_true.astype(int)]

    def scan(self, sequence: str, strand: str = "+") -> Sites:
        """Score every AG, or for donors every GT, of a sequence, on the strand "+", "-" or "both"."""
        return next(self.scan_each([sequence], strand))

    def scan_each(self, sequences: Iterable[str], strand: str = "+") -> Iterator[Sites]:
        """`scan` for each sequence in turn; much faster for many short ones."""
        check_is_fitted(self)
        check_choice("strand", strand, ("both", "+", "-"))
        return scan_sequences(sequences, self._cut(), "+-" if strand == "both" else strand, self._score)

    def _cut(self) -> Cut:
        if self.cut_ is None:
            raise InputError(
                "The model was trained on a table of numbers and cannot read DNA. Give such a table, "
                "or train on windows of DNA with the features 'gc'."
            )
        return self.cut_

    def _rows(self, X: Any) -> np.ndarray:
        """What the features are made from: windows of codes cropped as in training, or numbers in training's order."""
        check_is_fitted(self)
        return self._matched_numbers(X) if _is_numeric(X) else self._cropped_windows(X)

    def _cropped_windows(self, X: Any) -> np.ndarray:
        cut = self._cut()
        codes = encode_windows(X)
        # A few windows can share other such pairs by chance, so the offset of training comes first.
        is_cut_alike = codes.shape[1] == cut.width and share_with_pair(cut.pair, codes)[cut.site] >= 0.5
        site = cut.site if is_cut_alike else find_site(codes, self.site, [cut.pair])[0]
        return crop(codes, site, cut.before, cut.after)

    def _matched_numbers(self, X: Any) -> np.ndarray:
        if (wanted := self.columns_) is None:
            raise InputError("The model was trained on windows of DNA and cannot read a table of numbers; give DNA.")
        rows = _finite_numbers(X)
        if (names := columns_of(X).names) and wanted.names:
            return rows[:, match_names(list(names), wanted.names)]
        if rows.shape[1] != wanted.width:
            raise InputError(f"There are {rows.shape[1]} features where training had {wanted.width}; give the same.")
        return rows

    def _fit_windows(self, codes: np.ndarray) -> np.ndarray:
        """Set `cut_` and `parts_`, and return the cropped windows."""
        if self.kind is not None:
            check_choice("kind", self.kind, tuple(PAIRS))
        site, pair = find_site(codes, self.site, [PAIRS[self.kind]] if self.kind else list(PAIRS.values()))
        width = codes.shape[1]
        before = self._flank("before", available=site)
        after = self._flank("after", available=width - site - 2)
        self.cut_ = Cut(width, site, before, after, pair)
        codes = crop(codes, site, before, after)
        names = _listed("features", self.features)
        for name in names:
            check_choice("features", name, FEATURES)
        self.parts_ = [self._fit_part(name, codes, before, after) for name in FEATURES if name in names]
        return codes

    def _fit_part(self, name: str, codes: np.ndarray, before: int, after: int) -> Any:
        if name == "gc":
            return GcContent.fit(codes, before)
        if name == "motifs":
            return MotifCounts.fit(before, _listed("motifs", self.motifs))
        if name == "spectrum":
            return Spectrum.fit(codes, before, _whole("k", self.k, 1, min(LONGEST_WORD, max(before, after))))
        degree = _whole("degree", self.degree, 1, LONGEST_WORD)
        remedy = "Lower `degree`, `before` or `after`, or train on fewer decoys."
        require_memory(Team(), _BYTES_PER_WORD * codes.size * degree, "The weighted-degree kernel", remedy)
        return WeightedDegree.fit(codes, degree)

    def _flank(self, name: str, available: int) -> int:
        if (given := getattr(self, name)) is None:
            return min(_USUAL_FLANKS[name], available)
        return _whole(name, given, 0, min(available, LONGEST_FLANK))

    def _fit_labels(self, y: np.ndarray, count: int) -> np.ndarray:
        if y.shape != (count,):
            raise InputError(f"There are {count} windows but y has shape {y.shape}; give one label for each.")
        self.classes_, counts = np.unique(y, return_counts=True)
        if (labels := self.classes_.tolist()) not in ([-1, 1], [0, 1]):
            raise InputError(f"The labels are {labels[:5]}; give both true sites, labelled 1, and decoys, -1 or 0.")
        if counts.min() < FOLDS:
            raise InputError(f"One class has only {counts.min()} windows; give at least {FOLDS} of each.")
        self.true_share_ = counts[1] / count
        return y == 1

    def _transform(self, rows: np.ndarray) -> Any:
        blocks = [part.transform(rows) for part in self.parts_]
        if len(blocks) == 1:
            return blocks[0]
        if not any(map(sp.issparse, blocks)):
            return np.hstack(blocks)
        return sp.hstack([sp.csr_array(block, dtype=np.float32) for block in blocks], format="csr")

    def _score(self, rows: np.ndarray) -> np.ndarray:
        batches = (self._transform(rows[first : first + _BATCH]) for first in range(0, len(rows), _BATCH))
        return self.slope_ * np.concatenate([self.svc_.decision_function(batch) for batch in batches]) + self.shift_


def _is_numeric(X: Any) -> bool:
    first = np.asarray(X[:1])
    return first.ndim == 2 and first.dtype.kind in "biuf"


def _finite_numbers(X: Any) -> np.ndarray:
    rows = np.asarray(X, np.float64)
    if len(faults := np.argwhere(~np.isfinite(rows))):
        row, column = faults[0]
        raise InputError(f"X is {rows[row, column]} at row {row}, column {column}; fill it in or drop the row.")
    return rows


def _listed(name: str, value: str | Sequence[str]) -> list[str]:
    if not len(value):
        raise InputError(f"{name} is empty; give at least one.")
    return [value] if isinstance(value, str) else list(value)


def _whole(name: str, value: Any, least: int, most: int) -> int:
    if not (isinstance(value, numbers.Integral) and least <= int(value) <= most):
        raise InputError(f"{name} is {value!r}; give a whole number from {least} to {most}.")
    return int(value)
