"""Measure a protein model on a control set or by cross-validation, with intervals that resample whole proteins."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterable, Iterator
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
from scipy.stats import binomtest

from pmaxf.bio.chains import Chains, digests
from pmaxf.bio.protein import Protein
from pmaxf.bio.residues.segments import helix_outcomes, segment_overlap
from pmaxf.bio.similarity import are_similar, families
from pmaxf.bio.states import MEMBRANE, UNKNOWN, States
from pmaxf.errors import InputError
from pmaxf.learn.evaluation.bootstrap import Bootstrap
from pmaxf.learn.evaluation.folds import assign_folds
from pmaxf.learn.evaluation.measures import Evaluation, Prediction, assess
from pmaxf.learn.linear.consensus import ConsensusClassifier
from pmaxf.model.log import Log
from pmaxf.parallel.team import Team

_TRACKS = 8
_NAMES_SHOWN = 5


class Opinions(NamedTuple):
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

    def opinions(self, proteins: list[Protein]) -> Iterator[Opinions]: ...


def assess_proteins(
    model: Assessable, proteins: list[Protein], avoided: list[Protein], tracks: Collection[str], team: Team
) -> Evaluation:
    """On the proteins that were not in training, and are not similar to any of `avoided`. Collective."""
    proteins, avoided = _pooled(proteins, team), _pooled(avoided, team)
    is_shared = np.isin(digests(proteins), model.digests_)
    is_similar = team.on_root(lambda: are_similar(proteins, avoided)) & ~is_shared
    if proteins and (is_shared | is_similar).all():
        cause = "were in the training set" + ", or are similar to one that was" * bool(is_similar.any())
        raise InputError(f"All {len(proteins):,} sequences {cause}; evaluate on other proteins.")
    scored = _labelled(model.states, [proteins[at] for at in np.flatnonzero(~is_shared & ~is_similar)])
    if strangers := sorted(set(tracks) - {protein.name for protein in scored}):
        raise InputError(f"There is no track for {strangers[0]!r}: it is not among the proteins that are scored.")
    parts = _opinions(model, scored, team)
    evaluation = team.on_root(lambda: _evaluation(model.states, scored, parts, tracks))
    evaluation.extras["coefficients"] = _coefficients(model)
    evaluation.figures["shared_with_training"] = int(is_shared.sum())
    if avoided:
        evaluation.figures["similar_to_training"] = int(is_similar.sum())
    for sequence, is_left_out in (("the same", is_shared), ("a similar", is_similar)):
        if names := [proteins[at].name for at in np.flatnonzero(is_left_out)]:
            listed = ", ".join(names[:_NAMES_SHOWN]) + ", …" * (len(names) > _NAMES_SHOWN)
            evaluation.notes.append(f"Left out, because training had {sequence} sequence: {len(names):,} ({listed}).")
    return evaluation


def cross_validate_proteins(model: Assessable, proteins: list[Protein], count: int, team: Team) -> Evaluation:
    """Pool the calls on each fold of a copy of `model` that was fitted on the others. Collective."""
    proteins = _labelled(model.states, _pooled(proteins, team))
    family = team.on_root(lambda: families(proteins))
    if (n_families := len(np.unique(family))) < count:
        raise InputError(f"Similar proteins share a fold, which leaves {n_families} families for {count} folds.")
    folds = assign_folds(np.zeros(len(proteins), int), count, groups=family, seed=model.seed)
    scored, parts = [], []
    for fold in range(count):
        Log(model.verbose and team.is_root).line(f"fold {fold + 1} of {count}")
        fitted = copy.copy(model).fit([proteins[at] for at in np.flatnonzero(folds != fold) if team.is_root])
        scored += (held := [proteins[at] for at in np.flatnonzero(folds == fold)])
        parts += _opinions(fitted, held, team)
    evaluation = team.on_root(lambda: _evaluation(model.states, scored, parts, ()))
    evaluation.figures |= {"folds": count, "families": n_families}
    evaluation.notes.insert(0, f"The table pools {count} folds. Each family of similar proteins lies in one.")
    return evaluation


def _pooled(proteins: list[Protein], team: Team) -> list[Protein]:
    return [one for part in team.allgather(proteins) for one in part]


def _labelled(states: States, proteins: list[Protein]) -> list[Protein]:
    if not (labelled := [one for one in proteins if (states.truth(one) != UNKNOWN).any()]):
        raise InputError("No residue is both labelled and resolved; give proteins with labels.")
    return labelled


def _opinions(model: Assessable, proteins: list[Protein], team: Team) -> list[Opinions]:
    """The ranks share the proteins, which all of them hold, and the root gets the opinions in order."""
    with team.together():
        parts = list(model.opinions(proteins[Chains(proteins).share(team)]))
    return [part for own in team.gather(parts) for part in own]


def _evaluation(states: States, proteins: list[Protein], parts: list[Opinions], tracks: Collection[str]) -> Evaluation:
    chains, truth = Chains(proteins), np.concatenate([states.truth(one) for one in proteins])
    methods = {name: _joined([part.methods[name] for part in parts]) for name in parts[0].methods}
    final = methods[states.task]
    covering = _predictors(states, proteins)
    # The predictors come right after the model, under names that no other row has.
    given = {name + " (predictor)" * (name in methods): own for name, own in covering.items()}
    known, rows = truth != UNKNOWN, {states.task: final} | given | methods
    rows = {name: Prediction(calls[known], None if own is None else own[known]) for name, (calls, own) in rows.items()}
    consensus = np.concatenate([part.consensus_scores for part in parts])[known]
    evaluation = assess(
        np.array(list(states.letters)), truth[known], rows, groups=chains.owner[known], decisions=consensus
    )
    probabilities, is_right = np.asarray(final.scores), final.calls == truth
    figures = {"q3": float(is_right[known].mean())} if len(states) == 3 else {}
    figures |= _overlap(chains, truth, final.calls)
    confidence = probabilities[np.arange(len(truth)), final.calls]
    figures["calibration_error"] = _calibration_error(confidence[known], is_right[known])
    evaluation.figures |= figures | {"proteins": len(proteins)}
    if states is MEMBRANE:
        evaluation.figures |= _whole_proteins(chains, truth, final.calls)
    evaluation.notes.append("A group is a protein. Margins are those of the consensus.")
    for name in sorted({name for one in proteins for name in one.predictions} - covering.keys()):
        evaluation.notes.append(f"{name} has no row, because it does not cover every protein.")
    evaluation.extras["tracks"] = _tracks(states, chains, truth, final, tracks)
    return evaluation


def _joined(parts: list[Prediction]) -> Prediction:
    calls, scores = zip(*parts, strict=True)
    return Prediction(np.concatenate(calls), None if scores[0] is None else np.concatenate(scores))


def _predictors(states: States, proteins: list[Protein]) -> dict[str, Prediction]:
    """Those that cover every protein, whether the model combines them or not."""
    names = [name for name in proteins[0].predictions if all(name in one.predictions for one in proteins)]
    tables = {name: states.predicted(proteins, name) for name in names}
    return {name: Prediction(table.argmax(axis=1), table) for name, table in tables.items()}


def _whole_proteins(chains: Chains, truth: np.ndarray, calls: np.ndarray) -> dict[str, Any]:
    """How many helical proteins get the right number of helices, and how many others get any, with exact intervals."""
    figures: dict[str, Any] = {}
    for kind, is_right in helix_outcomes(chains.proteins, chains.split(truth), chains.split(calls)).items():
        outcome, counted = ("with_right_helix_count", is_right) if kind == "helical" else ("given_a_helix", ~is_right)
        name, interval = f"share_of_{kind}_{outcome}", binomtest(int(counted.sum()), len(counted)).proportion_ci()
        figures[f"{kind}_proteins"], figures[name] = len(counted), float(counted.mean())
        figures[f"{name}_interval"] = [round(float(end), 4) for end in interval]
    return figures


def _overlap(chains: Chains, truth: np.ndarray, calls: np.ndarray) -> dict[str, Any]:
    score, most = np.array(list(map(segment_overlap, chains.split(truth), chains.split(calls)))).T
    count = len(score)
    bootstrap = Bootstrap(np.tile(np.arange(count), 2), np.r_[score, most])
    low, high = bootstrap.interval(np.repeat([0, 1], count), 2, lambda sums: sums[:, 0] / sums[:, 1])
    return {"sov": float(score.sum() / most.sum()), "sov_interval": [round(low, 4), round(high, 4)]}


def _calibration_error(confidence: np.ndarray, is_right: np.ndarray) -> float:
    """How far confidence is from accuracy, averaged over ten bands of confidence by their residues."""
    bands = np.minimum(10 * confidence, 9).astype(np.intp)
    return float(np.abs(np.bincount(bands, confidence - is_right)).sum() / len(bands))


def _tracks(states: States, chains: Chains, truth: np.ndarray, final: Prediction, names: Collection[str]) -> Any:
    """The named proteins or, with no names, some at even steps from the best predicted to the worst."""
    accuracy = np.bincount(chains.owner, final.calls == truth) / np.bincount(chains.owner, truth != UNKNOWN)
    steps = np.unique(np.linspace(0, len(accuracy) - 1, _TRACKS).round().astype(np.intp))
    chosen = [at for at, one in enumerate(chains.proteins) if one.name in names] or np.argsort(-accuracy)[steps]
    columns = {"truth": truth, "calls": final.calls, "probabilities": np.asarray(final.scores, np.float32)}
    split = {key: chains.split(values) for key, values in columns.items()}
    proteins = [{"name": chains.proteins[at].name} | {key: own[at] for key, own in split.items()} for at in chosen]
    return {"states": [state.noun for state in states.members], "proteins": proteins}


def _coefficients(model: Assessable) -> dict[str, Any]:
    values, letters, names = model.consensus_.coef_, list(model.states.letters), model.score_names_
    if values.shape[1] != len(names):
        names = [f"{name}: {letter}" for name in names for letter in letters]
    return {"values": values, "rows": letters[-len(values) :], "columns": names}
