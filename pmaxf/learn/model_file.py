"""Model and evaluation files: versioned HDF5, never pickles."""

import copy
import dataclasses
from typing import Any

from pmaxf.errors import InputError
from pmaxf.io.hdf5.container import Format
from pmaxf.io.hdf5.spread import Part, write_spread
from pmaxf.io.paths import PathLike
from pmaxf.learn.evaluation.measures import Evaluation
from pmaxf.learn.stored import restore, store
from pmaxf.parallel.team import Team

MODEL = Format("pmaxf-model", 2)
EVALUATION = Format("pmaxf-evaluation", 2)


def save_model(path: PathLike, model: Any) -> None:
    """Write a fitted pmaxf model, whole or not at all. Under MPI, call it on one rank."""
    with MODEL.create(path) as file:
        store(file, "model", model)


def save_trained_model(path: PathLike, model: Any, team: Team) -> None:
    """Write the root's model. Each rank adds its own part of a regressor's mask of inliers. Collective."""
    mask = getattr(getattr(model, "estimator", None), "inlier_mask_", None)
    if mask is None:
        team.on_root(lambda: save_model(path, model))
        return
    rest = dataclasses.replace(model, estimator=copy.copy(model.estimator))
    del rest.estimator.inlier_mask_
    name = "model/estimator/inlier_mask_"
    parts = {name: Part(mask.shape, mask.dtype)}
    write_spread(team, MODEL, path, parts, [(name, mask)], lambda file: store(file, "model", rest))


def load_model(path: PathLike) -> Any:
    """Read what `save_model` or `pmaxf train` wrote."""
    import pmaxf.learn.table_model  # noqa: F401  (declares the one model that has no public name)

    return _load(MODEL, path, "model")


def save_evaluation(path: PathLike, evaluation: Evaluation) -> None:
    with EVALUATION.create(path) as file:
        store(file, "evaluation", evaluation)


def load_evaluation(path: PathLike) -> Evaluation:
    return _load(EVALUATION, path, "evaluation")


def _load(kind: Format, path: PathLike, name: str) -> Any:
    with kind.open(path) as file:
        try:
            return restore(file[name])
        except InputError:
            raise
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged: {error}. Copy or write it again.") from None
