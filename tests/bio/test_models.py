import dataclasses
import itertools

import numpy as np
import pytest

import pmaxf
from pmaxf import InputError, Protein
from pmaxf.bio.chains import Chains
from pmaxf.bio.residues.network import logits_in_turns, mean_logits
from pmaxf.bio.residues.profile_scores import ProfileScores
from pmaxf.bio.residues.segments import helix_outcomes, segment_overlap
from pmaxf.bio.residues.training import TrainingProteins
from pmaxf.bio.states import MEMBRANE
from pmaxf.parallel.team import Team
from tests.bio import proteins as made
from tests.mpi import on_ranks, uneven_share

TRAINING, CONTROL = made.invent(made.MEMBRANE, 40, 0), made.invent(made.MEMBRANE, 25, 1)


@pytest.fixture(scope="module")
def membrane():
    return pmaxf.MembraneModel().fit(TRAINING)


@pytest.fixture(scope="module")
def secondary():
    return pmaxf.SecondaryModel(networks=2).fit(made.invent(made.SECONDARY, 24, 0, profiles=True))


def accuracies(evaluation):
    return {name: method.values["accuracy"] for name, method in evaluation.methods.items()}


def probabilities(model, proteins):
    return np.concatenate([one.probabilities for one in model.predict(proteins)])


def test_the_consensus_beats_its_scores_and_the_confidence_is_calibrated(membrane):
    evaluation = membrane.evaluate(CONTROL)
    found = accuracies(evaluation)
    assert found["membrane"] > 0.88
    assert found["consensus alone"] > found["best single classifier"] + 0.05
    predictions = membrane.predict(CONTROL)
    right = np.concatenate(
        [
            np.array(list(one.states.replace("N", "o"))) == list(true.labels)
            for one, true in zip(predictions, CONTROL, strict=True)
        ]
    )
    assert right.mean() == pytest.approx(found["membrane"])
    assert np.concatenate([one.confidence for one in predictions]).mean() == pytest.approx(right.mean(), abs=0.025)
    assert evaluation.figures["calibration_error"] < 0.03


def test_cross_validation_keeps_relatives_together_and_leaves_the_model_alone():
    random = np.random.default_rng(1)
    noise = [dataclasses.replace(one, labels=random.choice(list("Mo"), len(one))) for one in made.unrelated(12, 0)]
    model = pmaxf.MembraneModel(smoothing="none", method="elastic")
    evaluation = model.cross_validate(noise + [made.relative(one, 0.1) for one in noise], 3)
    assert (evaluation.figures["families"], evaluation.figures["proteins"]) == (12, 24)
    assert accuracies(evaluation)["membrane"] < 0.56  # a relative in training would give its labels away
    assert not hasattr(model, "consensus_")


def test_control_proteins_like_the_training_ones_can_be_dropped(membrane):
    figures = membrane.evaluate([made.relative(TRAINING[0], 0.3), *CONTROL[:5]], drop_similar=TRAINING[:9]).figures
    assert (figures["proteins"], figures["similar_to_training"]) == (5, 1)


def test_whole_proteins_are_judged_by_their_number_of_helices():
    cases = {
        "helical": [("iMMMoMMi", "NMMMNMMN"), ("iMMMoMMi", "NMMMMMMN"), ("UUU1HH22", "MMNNMMNN")],
        "signal_only": [("SSSOOOOO", "NNNNNNNN"), ("SSSOOOOO", "NMMNNNNN")],
        "soluble": [("IIIIIIII", "NNNNNNNM")],
        "barrel": [("SPBBOBBP", "NNNNNNNN")],
    }
    labels, calls = zip(*itertools.chain(*cases.values()), strict=True)
    proteins = [Protein("a", "A" * 8, own) for own in labels]
    calls = [np.array([x == "M" for x in own], int) for own in calls]
    found = helix_outcomes(proteins, list(map(MEMBRANE.truth, proteins)), calls)
    expected = {"helical": [True, False, True], "signal_only": [True, False], "soluble": [False]}
    assert {kind: own.tolist() for kind, own in found.items()} == expected


def test_the_paper_s_counts_of_coefficients(membrane):
    shared = pmaxf.MembraneModel(coefficients="shared", smoothing="mean").fit(TRAINING)
    coil = pmaxf.CoilModel(coefficients="shared", smoothing="none").fit(made.invent(made.SECONDARY, 10, 0))
    assert [model.consensus_.coef_.size for model in (shared, membrane, coil)] == [12, 24, 22]
    assert accuracies(shared.evaluate(CONTROL))["membrane"] > 0.87


def test_profile_scores_are_the_smoothed_frequencies_of_the_other_proteins():
    proteins = TRAINING[:5]  # one in each fold
    _, scores = ProfileScores.fit(((-1, 2),), TrainingProteins(proteins, MEMBRANE, 0, Team()))

    def words(protein):
        padded = f".{protein.sequence}.."
        return [(padded[at] + padded[at + 3], label == "M") for at, label in enumerate(protein.labels)]

    seen = [pair for protein in proteins[1:] for pair in words(protein)]
    prior = (sum(inside for _, inside in seen) + 1) / (len(seen) + 2)
    for at, (word, _) in enumerate(words(proteins[0])):
        inside, outside = seen.count((word, True)), seen.count((word, False))
        share = (inside + 20 * prior) / (inside + outside + 20)
        assert scores[at, 0, 1] == pytest.approx(np.log(share / prior), abs=1e-5)


@pytest.mark.parametrize(
    "model",
    [pmaxf.CoilModel(coefficients="shared", smoothing="none"), pmaxf.SecondaryModel(networks=1, smoothing="none")],
)
def test_labels_that_mean_nothing_are_not_learned_even_from_copies(model):
    random = np.random.default_rng(0)
    noise = [dataclasses.replace(one, labels=random.choice(list("HECC"), len(one))) for one in TRAINING[:16]]
    assert model.fit(noise + noise).summary_["consensus_accuracy"] < 0.58


def test_a_protein_s_prediction_does_not_depend_on_its_neighbours(membrane, secondary):
    proteins = made.invent(made.SECONDARY, 3, 5, profiles=True)
    proteins.insert(1, Protein("one residue", "x", profile=np.zeros((1, 20))))
    for model in (membrane, secondary):
        alone = np.concatenate([probabilities(model, [one]) for one in proteins])
        np.testing.assert_allclose(probabilities(model, proteins), alone, atol=1e-4)


def test_copies_that_take_turns_cover_every_window_once(membrane):
    chains = Chains([*CONTROL[:2], Protein("short", "M")])
    level = membrane.second_
    inputs = level._inputs(chains, np.random.default_rng(0).normal(size=(len(chains), 2)))
    first, second, third = level.copies
    np.testing.assert_allclose(logits_in_turns([first] * 3, inputs, chains), mean_logits([first], inputs), atol=1e-5)
    pooled, mean = logits_in_turns(level.copies, inputs, chains), mean_logits(level.copies, inputs)
    assert all(
        abs(pooled - mean).mean() < abs(mean_logits([one], inputs) - mean).mean() for one in (first, second, third)
    )


def test_unresolved_labels_change_nothing():
    def masked(proteins, filler):
        return [
            dataclasses.replace(one, labels=filler * 30 + one.labels[30:], resolved=np.arange(len(one)) >= 30)
            for one in proteins
        ]

    first, second = (pmaxf.MembraneModel().fit(masked(TRAINING[:8], filler)) for filler in "Mo")
    np.testing.assert_array_equal(probabilities(first, CONTROL), probabilities(second, CONTROL))
    assert first.evaluate(masked(CONTROL, "M")).points == sum(len(one) - 30 for one in CONTROL)


def test_sequences_from_training_are_reported_and_left_out(membrane):
    evaluation = membrane.evaluate([dataclasses.replace(TRAINING[3], name="again"), *CONTROL])
    assert evaluation.figures["shared_with_training"] == 1
    assert "again" in evaluation.text()
    assert accuracies(evaluation) == accuracies(membrane.evaluate(CONTROL))
    with pytest.raises(InputError, match="All 40 sequences were in the training set"):
        membrane.evaluate(TRAINING)


def test_secondary_structure_from_profiles_survives_its_file(secondary, tmp_path):
    control = made.invent(made.SECONDARY, 10, 1, profiles=True)
    pmaxf.save_model(tmp_path / "model.h5", secondary)
    loaded = pmaxf.load_model(tmp_path / "model.h5")
    np.testing.assert_array_equal(probabilities(loaded, control), probabilities(secondary, control))
    figures = loaded.evaluate(control).figures
    assert figures["q3"] > 0.95
    assert figures["sov_interval"][0] <= figures["sov"] <= figures["sov_interval"][1]
    with pytest.raises(InputError, match="'p1_0' has no profile"):
        loaded.predict(CONTROL)


def test_the_user_s_predictors_are_weighed_by_their_worth():
    def predicted(seed):
        random = np.random.default_rng(seed)
        for one in made.invent(made.SECONDARY, 10, seed):
            truth = np.array(list(one.labels))[:, None] == list("HEC")
            outputs = {name: np.exp(skill * truth + random.normal(size=truth.shape)) for name, skill in skills.items()}
            yield dataclasses.replace(one, predictions=outputs)

    skills = {"good": 2, "fair": 1.5, "useless": 0, "useless too": 0}
    model = pmaxf.SecondaryModel(smoothing="none").fit(predicted(0))
    found = accuracies(model.evaluate(predicted(1)))
    assert model.score_names_ == sorted(skills)
    assert found["secondary"] > max(found["average"], found["best single classifier"]) + 0.02
    before = probabilities(model, predicted(1))
    model.consensus_.intercept_ += 1e7  # the inequalities leave a common bias free
    np.testing.assert_allclose(probabilities(model, predicted(1)), before, atol=1e-5)
    with pytest.raises(InputError, match="has no fair prediction"):
        model.predict(CONTROL)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pmaxf.MembraneModel().fit(TRAINING[:2] * 9), "2 different labelled sequences"),
        (lambda: pmaxf.MembraneModel().fit([Protein("bare", "MKV")]), "'bare' has no labels"),
        (lambda: pmaxf.MembraneModel().fit(made.invent({"o": "DE"}, 5, 0)), "No residue is labelled membrane"),
        (lambda: pmaxf.MembraneModel().fit("a.fasta"), "A str is not a protein"),
        (lambda: pmaxf.MembraneModel().predict(CONTROL), "not fitted"),
        (lambda: pmaxf.CoilModel(smoothing=15).fit(TRAINING), "smoothing is 15"),
        (lambda: pmaxf.SecondaryModel(networks=0).fit(made.invent(made.SECONDARY, 5, 0)), "nothing to combine"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ("CHCHCHCHCHCC", 12.5),
        ("CCCHHHHHCCCC", 63.2),
        ("CHHHCHHHCHHC", 40.6),
        ("CHHCCHHHHHCC", 52.3),
        ("CCCHHHHHHCCC", 80.6),
    ],
)
def test_segment_overlap_of_one_helix(calls, expected):
    score, most = segment_overlap(*(np.array([x == "H" for x in one], int) for one in ("CHHHHHHHHHHC", calls)))
    assert 100 * score / most == pytest.approx(expected, abs=0.05)


def test_segment_overlap_follows_its_definition():
    def segments(values):
        groups = itertools.groupby(enumerate(values), key=lambda pair: pair[1])
        return [(state, {at for at, _ in group}) for state, group in groups if state >= 0]

    random = np.random.default_rng(0)
    for _ in range(50):
        truth, calls = (np.repeat(random.integers(low, 3, 40), random.integers(1, 7, 40))[:40] for low in (-1, 0))
        score = most = 0
        for state, true in segments(truth):
            partners = [one for kind, one in segments(np.where(truth < 0, -1, calls)) if kind == state and one & true]
            most += len(true) * max(len(partners), 1)
            for one in partners:
                both, either = len(one & true), len(one | true)
                score += len(true) * (both + min(either - both, both, len(true) // 2, len(one) // 2)) / either
        assert segment_overlap(truth, calls) == pytest.approx((score, most))


def test_running_means_stop_at_a_protein_s_ends():
    chains = Chains([Protein("a", "AAA"), Protein("b", "AA")])
    near, ahead = chains.means(np.array([[1.0], [2], [6], [10], [20]]), [(-1, 1), (2, 9)])
    assert (near.ravel().tolist(), ahead.ravel().tolist()) == ([1.5, 3, 4, 15, 15], [6, 0, 0, 0, 0])


def fit_on_ranks(comm):
    model = pmaxf.MembraneModel(comm=comm).fit(TRAINING[uneven_share(comm, len(TRAINING))])
    found = accuracies(model.evaluate(CONTROL[:2][uneven_share(comm, 2)]))
    quick = pmaxf.MembraneModel(smoothing="none", method="elastic", comm=comm)
    assert quick.cross_validate(TRAINING[:12][uneven_share(comm, 12)], 2).points == sum(map(len, TRAINING[:12]))
    with pytest.raises(InputError, match="'bare' has no labels"):
        model.fit([Protein("bare", "MKV")] * (comm.rank == 1))
    return probabilities(model, CONTROL), model.scores_.tables[-1], found


def test_three_ranks_agree_with_one(membrane):
    (first, table, found), *others = on_ranks(3, fit_on_ranks)
    assert all(np.array_equal(first, other[0]) for other in others)
    np.testing.assert_array_equal(table, membrane.scores_.tables[-1])
    assert np.abs(first - probabilities(membrane, CONTROL)).mean() < 0.01
    assert found == pytest.approx(accuracies(membrane.evaluate(CONTROL[:2])), abs=0.02)
