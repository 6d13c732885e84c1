from collections import Counter

import numpy as np
import pytest

from pmaxf.bio.splice.features import GcContent, MotifCounts
from pmaxf.bio.splice.string_kernels import Spectrum, WeightedDegree
from pmaxf.bio.splice.windows import encode_windows
from tests.bio.splice.dna import labelled_windows


def related_windows():
    """Training windows, and others that share long words with them or have unknown bases."""
    training = labelled_windows(6, flank=15)[0]
    others = [*labelled_windows(3, 1, flank=15)[0], training[0][:25] + "ACGTACG", "NR" + training[1][2:-1] + "N"]
    return training, others


def products(features, left, right):
    return (features.transform(encode_windows(left)) @ features.transform(encode_windows(right)).T).toarray()


@pytest.mark.parametrize("degree", [1, 3, 6, 9, 24])
def test_the_weighted_degree_kernel_counts_words_at_the_same_place(degree):
    def kernel(one, other):
        places = [(k, at) for k in range(1, degree + 1) for at in range(len(one) - k + 1)]
        return sum((degree - k + 1) * (one[at : at + k] == other[at : at + k]) for k, at in places)

    training, others = related_windows()
    expected = [[kernel(one, other) / kernel(other, other) for other in training] for one in others]
    features = WeightedDegree.fit(encode_windows(training), degree)
    np.testing.assert_allclose(products(features, others, training), expected, rtol=1e-5)


@pytest.mark.parametrize("k", [1, 3, 11])
def test_the_spectrum_kernel_counts_the_words_of_each_flank(k):
    def words(window):
        flanks = enumerate((window[:15], window[17:]))
        found = ((side, flank[at : at + k]) for side, flank in flanks for at in range(16 - k))
        return Counter(word for word in found if set(word[1]) <= set("ACGT"))

    def kernel(one, other):
        return sum(count * words(other)[word] for word, count in words(one).items())

    training, others = related_windows()
    expected = [[kernel(a, b) / np.sqrt(kernel(a, a) * kernel(b, b)) for b in training] for a in others]
    features = Spectrum.fit(encode_windows(training), 15, k)
    np.testing.assert_allclose(products(features, others, training), expected, rtol=1e-5)


def test_gc_content_is_of_the_known_bases_of_each_flank():
    codes = encode_windows(["GCATAGGGGC", "GNNAAGNNNN"])
    np.testing.assert_allclose(GcContent(4, np.array([0.25, 0.5])).transform(codes), [[0.25, 0.5], [0.25, 0]])


def test_motifs_are_counted_in_the_intron_and_in_the_exon():
    counts = MotifCounts.fit(6, ["ttyag", "UU"]).transform(encode_windows(["ATTTTCAGTTTAGN"]))
    assert counts.tolist() == [[1, 1, 3, 2]]


@pytest.mark.parametrize("degree", [2, 4])
def test_base_weights_are_mean_effects_over_all_windows(degree):
    codes = np.indices([4] * 5, np.uint8).reshape(5, -1).T
    rows = (features := WeightedDegree.fit(codes, degree)).transform(codes)
    normal = np.random.default_rng(0).standard_normal(rows.shape[1])
    scores = rows @ normal - (rows @ normal).mean()
    expected = [[scores[codes[:, at] == base].mean() for base in range(4)] for at in range(5)]
    np.testing.assert_allclose(features.base_weights(normal, 5), expected, atol=1e-6)
