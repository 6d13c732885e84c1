"""The numbers that a window network reads for each residue: principal components of its profile or its letter."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pmaxf.bio.chains import AMBIGUOUS, Chains, batches, blosum62
from pmaxf.bio.protein import AMINO_ACIDS
from pmaxf.errors import InputError
from pmaxf.learn.stored import Fields

_PROFILE_COMPONENTS = 28
_SAMPLE = 200_000  # residues, which are enough for means and covariances
_LEAST_SPREAD = 1e-6  # a column with less is constant, and is set to zero
_LEAST_VARIANCE = 1e-3  # of a component, so that dividing by it does not lift noise


@dataclass
class Scale:
    """Gives columns unit spread, and holds them inside the range of training, where the networks can be trusted."""

    stored = Fields("Scale", "low high mean factor")

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    factor: np.ndarray

    @staticmethod
    def fit(values: np.ndarray) -> Scale:
        sample = values[:: 1 + len(values) // _SAMPLE].astype(np.float64)
        spread = sample.std(axis=0)
        factor = 1 / np.where(spread > _LEAST_SPREAD, spread, np.inf)
        parts = values.min(axis=0), values.max(axis=0), sample.mean(axis=0), factor
        return Scale(*(part.astype(np.float32) for part in parts))

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Overwrites `values`."""
        np.maximum(values, self.low, out=values)  # these two are quicker than `clip`
        np.minimum(values, self.high, out=values)
        values -= self.mean
        values *= self.factor
        return values


@dataclass
class Encoding:
    """The principal components of each residue's line of its profile or, without profiles, of BLOSUM62."""

    stored = Fields("Encoding", "profile_width scale components")

    profile_width: int
    """How many columns of a profile it reads; 0 if it reads none."""
    scale: Scale
    components: np.ndarray

    @staticmethod
    def fit(chains: Chains, use_profiles: bool) -> Encoding:
        widths = [protein.profile.shape[1] for protein in chains.proteins if protein.profile is not None]
        width = min(widths) if widths and use_profiles else 0
        raw = _raw(Chains(chains.proteins[:: 1 + len(chains) // (2 * _SAMPLE)]), width)
        scale = Scale.fit(raw)
        if width:
            scale.factor[: len(AMINO_ACIDS)] /= 2  # the residue itself says less than its family does
        raw = scale.apply(raw)
        variances, axes = np.linalg.eigh((raw.T @ raw).astype(np.float64) / len(raw))
        count = _PROFILE_COMPONENTS if width else len(AMINO_ACIDS) - 1
        variances = np.maximum(variances[::-1][:count], _LEAST_VARIANCE)
        axes = axes[:, ::-1][:, :count]
        # An eigenvector's sign depends on the library, so each is turned to make its largest entry positive.
        axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(count)])
        # Dividing by the root of each spread, not the spread, lifts the weak components but keeps the strong in front.
        components = axes / variances**0.25 / np.sqrt(np.sqrt(variances).mean())
        return Encoding(width, scale, components.astype(np.float32))

    def apply(self, chains: Chains) -> np.ndarray:
        """Residues × components, the strongest first."""
        if not self.profile_width:
            by_code = self.scale.apply(blosum62()[:, :AMBIGUOUS].copy()) @ self.components
            return by_code.take(chains.codes, axis=0)
        parts = [
            self.scale.apply(_raw(batch, self.profile_width)) @ self.components for batch in batches(chains.proteins)
        ]
        return np.concatenate(parts)


def _raw(chains: Chains, width: int) -> np.ndarray:
    """By residue: its line of BLOSUM62, or else its letter and its profile, whose extreme values are damped."""
    if not width:
        return blosum62()[chains.codes, :AMBIGUOUS]
    profile = np.concatenate([_profile(protein.name, protein.profile, width) for protein in chains.proteins])
    identity = np.eye(AMBIGUOUS + 1, AMBIGUOUS, dtype=np.float32)[chains.codes]
    scores, percentages, rest = np.split(profile, [20, 40], axis=1)
    return np.hstack([identity, np.tanh(scores / 4), np.sqrt(percentages.clip(0)), rest.clip(0, 3)])


def _profile(name: str, profile: np.ndarray | None, width: int) -> np.ndarray:
    if profile is None:
        raise InputError(
            f"{name!r} has no profile, and the networks read one for every protein. "
            "Add its PSI-BLAST file, or train a model with no profiles at all."
        )
    if profile.shape[1] < width:
        raise InputError(f"The profile of {name!r} has {profile.shape[1]} columns; the model reads {width}.")
    return profile[:, :width]
