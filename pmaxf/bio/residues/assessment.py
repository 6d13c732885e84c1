"""Measure a protein model on a control set or by cross-validation, with intervals that resample whole proteins."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterable, Iterator
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from pmaxf.bio.chains import Chains, digests
from pmaxf.bio.protein import Protein
from pmaxf.bio.residues.segments import helix_figures, overlap_figures
from pmaxf.bio.similarity import are_similar, families
from pmaxf.bio.states import MEMBRANE, UNKNOWN, States
from pmaxf.errors import InputError
from pmaxf.learn.evaluation.folds import assign_folds
from pmaxf.learn.evaluation.measures import Evaluation, Prediction, assess
from pmaxf.learn.linear.consensus import ConsensusClassifier
from pmaxf.model.log import Log
from pmaxf.parallel.team import Team

_TRACKS = 8  # proteins that a report draws, unless the user names some
_CONFIDENCE_BANDS = 10
_NAMES_SHOWN = 5


class MethodCalls(NamedTuple):
    """What each method makes of some proteins, by residue. The first method is the model."""

    methods: dict[str, Prediction]
    consensus_scores: np.ndarray


class Assessable(Protocol):
    """What an assessment uses of a `ResidueModel`."""

    states: ClassVar[States]
    seed: int
    verbose: bool
    digests_: np.ndarray
    consensus_: ConsensusClassifier
    score_names_: list[str]

    def fit(self, proteins: Iterable[Protein]) -> Self: ...

    def calls_by_method(self, proteins: list[Protein]) -> Iterator[MethodCalls]: ...


def assess_proteins(
    model: Assessable, proteins: list[Protein], avoided: list[Protein], tracks: Collection[str], team: Team
) -> Evaluation:
    """On the proteins that were not in training, and are not similar to any of `avoided`. Collective."""
    proteins, avoided = _on_every_rank(proteins, team), _on_every_rank(avoided, team)
    is_shared = np.isin(digests(proteins), model.digests_)
    is_similar = team.on_root(lambda: are_similar(proteins, avoided)) & ~is_shared
    if proteins and (is_shared | is_similar).all():
        or_similar = ", or are similar to one that was" if is_similar.any() else ""
        raise InputError(
            f"All {len(proteins):,} sequences were in the training set{or_similar}; evaluate on other proteins."
        )
    scored = _labelled(model.states, [proteins[at] for at in np.flatnonzero(~is_shared & ~is_similar)])
    if strangers := sorted(set(tracks) - {protein.name for protein in scored}):
        raise InputError(f"There is no track for {strangers[0]!r}: it is not among the proteins that are scored.")
    parts = _calls_on_root(model, scored, team)
    evaluation = team.on_root(lambda: _evaluation(model.states, scored, parts, tracks))
    evaluation.extras["coefficients"] = _coefficients(model)
    evaluation.figures["shared_with_training"] = int(is_shared.sum())
    if avoided:
        evaluation.figures["similar_to_training"] = int(is_similar.sum())
    for sequence, is_left_out in (("the same", is_shared), ("a similar", is_similar)):
        if names := [proteins[at].name for at in np.flatnonzero(is_left_out)]:
            listed = ", ".join(names[:_NAMES_SHOWN]) + (", …" if len(names) > _NAMES_SHOWN else "")
            evaluation.notes.append(f"Left out, because training had {sequence} sequence: {len(names):,} ({listed}).")
    return evaluation


def cross_validate_proteins(model: Assessable, proteins: list[Protein], count: int, team: Team) -> Evaluation:
    """Pool the calls on each fold of a copy of `model` that was fitted on the others. Collective."""
    proteins = _labelled(model.states, _on_every_rank(proteins, team))
    family = team.on_root(lambda: families(proteins))
    if (n_families := len(np.unique(family))) < count:
        raise InputError(f"Similar proteins share a fold, which leaves {n_families} families for {count} folds.")
    folds = assign_folds(np.zeros(len(proteins), int), count, groups=family, seed=model.seed)
    scored, parts = [], []
    for fold in range(count):
        Log(model.verbose and team.is_root).line(f"fold {fold + 1} of {count}")
        training = [proteins[at] for at in np.flatnonzero(folds != fold)]
        held_out = [proteins[at] for at in np.flatnonzero(folds == fold)]
        fitted = copy.copy(model).fit(training if team.is_root else [])  # `fit` pools what the ranks pass
        scored += held_out
        parts += _calls_on_root(fitted, held_out, team)
    evaluation = team.on_root(lambda: _evaluation(model.states, scored, parts, ()))
    evaluation.figures |= {"folds": count, "families": n_families}
    evaluation.notes.insert(0, f"The table pools {count} folds. Each family of similar proteins lies in one.")
    return evaluation


def _on_every_rank(proteins: list[Protein], team: Team) -> list[Protein]:
    return [one for part in team.allgather(proteins) for one in part]


def _labelled(states: States, proteins: list[Protein]) -> list[Protein]:
    if not (labelled := [one for one in proteins if (states.truth(one) != UNKNOWN).any()]):
        raise InputError("No residue is both labelled and resolved; give proteins with labels.")
    return labelled


def _calls_on_root(model: Assessable, proteins: list[Protein], team: Team) -> list[MethodCalls]:
    """The ranks share the proteins, which all of them hold, and the root gets their calls in order."""
    with team.together():
        parts = list(model.calls_by_method(proteins[Chains(proteins).share(team)]))
    return [part for own in team.gather(parts) for part in own]


def _evaluation(
    states: States, proteins: list[Protein], parts: list[MethodCalls], tracks: Collection[str]
) -> Evaluation:
    chains = Chains(proteins)
    truth = np.concatenate([states.truth(one) for one in proteins])
    is_labelled = truth != UNKNOWN
    methods = {name: _joined([part.methods[name] for part in parts]) for name in parts[0].methods}
    final = methods[states.task]
    predictors = _predictors(states, proteins)

    # The predictors come right after the model, under names that no other row has.
    renamed = {f"{name} (predictor)" if name in methods else name: own for name, own in predictors.items()}
    rows = {
        name: Prediction(calls[is_labelled], None if scores is None else scores[is_labelled])
        for name, (calls, scores) in ({states.task: final} | renamed | methods).items()
    }
    consensus = np.concatenate([part.consensus_scores for part in parts])[is_labelled]
    classes = np.array(list(states.letters))
    evaluation = assess(classes, truth[is_labelled], rows, groups=chains.owner[is_labelled], decisions=consensus)
    evaluation.figures |= _figures(states, chains, truth, final)
    evaluation.notes.append("A group is a protein. Margins are those of the consensus.")
    for name in sorted({name for one in proteins for name in one.predictions} - predictors.keys()):
        evaluation.notes.append(f"{name} has no row, because it does not cover every protein.")
    evaluation.extras["tracks"] = _tracks(states, chains, truth, final, tracks)
    return evaluation


def _figures(states: States, chains: Chains, truth: np.ndarray, final: Prediction) -> dict[str, Any]:
    """The measures that only protein models have."""
    is_labelled = truth != UNKNOWN
    is_right = (final.calls == truth)[is_labelled]
    confidence = np.asarray(final.scores)[np.arange(len(truth)), final.calls][is_labelled]
    figures: dict[str, Any] = {"q3": float(is_right.mean())} if len(states) == 3 else {}
    figures |= overlap_figures(chains, truth, final.calls)
    figures["calibration_error"] = _calibration_error(confidence, is_right)
    figures["proteins"] = len(chains.proteins)
    if states is MEMBRANE:
        figures |= helix_figures(chains, truth, final.calls)
    return figures


def _joined(parts: list[Prediction]) -> Prediction:
    calls, scores = zip(*parts, strict=True)
    return Prediction(np.concatenate(calls), None if scores[0] is None else np.concatenate(scores))


def _predictors(states: States, proteins: list[Protein]) -> dict[str, Prediction]:
    """Those that cover every protein, whether the model combines them or not."""
    names = [name for name in proteins[0].predictions if all(name in one.predictions for one in proteins)]
    tables = {name: states.predicted(proteins, name) for name in names}
    return {name: Prediction(table.argmax(axis=1), table) for name, table in tables.items()}


def _calibration_error(confidence: np.ndarray, is_right: np.ndarray) -> float:
    """How far confidence is from accuracy, averaged over bands of confidence by their residues."""
    bands = np.minimum(_CONFIDENCE_BANDS * confidence, _CONFIDENCE_BANDS - 1).astype(np.intp)
    return float(np.abs(np.bincount(bands, confidence - is_right)).sum() / len(bands))


def _tracks(states: States, chains: Chains, truth: np.ndarray, final: Prediction, names: Collection[str]) -> Any:
    """The named proteins or, with no names, some at even steps from the best predicted to the worst."""
    chosen = [at for at, protein in enumerate(chains.proteins) if protein.name in names]
    if not chosen:
        accuracy = np.bincount(chains.owner, final.calls == truth) / np.bincount(chains.owner, truth != UNKNOWN)
        steps = np.unique(np.linspace(0, len(accuracy) - 1, _TRACKS).round().astype(np.intp))
        chosen = np.argsort(-accuracy)[steps].tolist()
    by_residue = {"truth": truth, "calls": final.calls, "probabilities": np.asarray(final.scores, np.float32)}
    tracks = []
    for at in chosen:
        residues = chains.residues(slice(at, at + 1))
        tracks.append({"name": chains.proteins[at].name} | {key: own[residues] for key, own in by_residue.items()})
    return {"states": [state.noun for state in states.members], "proteins": tracks}


def _coefficients(model: Assessable) -> dict[str, Any]:
    """The consensus's, with the headings for a report. Of two states, only the second may have a row."""
    values = model.consensus_.coef_
    letters, columns = list(model.states.letters), model.score_names_
    if values.shape[1] != len(columns):  # each state reads every state's scores
        columns = [f"{name}: {letter}" for name in columns for letter in letters]
    return {"values": values, "rows": letters[-len(values) :], "columns": columns}
