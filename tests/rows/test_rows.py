import numpy as np
import pytest
import scipy.sparse as sp

from pmaxf.parallel.team import Team
from pmaxf.parallel.threads import use_threads
from pmaxf.rows import sampling
from pmaxf.rows.matrix import Rows
from tests.mpi import on_ranks, uneven_share


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("store", "fill"), [(np.asarray, 1.0), (np.float16, 1.0), (sp.csr_array, 0.5), (sp.csr_array, 0.05)]
)
def test_products_match_numpy(store, fill, threads):
    rng = np.random.default_rng(0)
    A = rng.integers(-9, 9, (90_000, 30)) * (rng.random((90_000, 30)) < fill) / 4
    positions = rng.integers(0, len(A), 80_000)
    rows = Rows(store(A), Team())
    for view, dense in ((rows, A), (rows.view(positions), A[positions]), (rows.view(positions[:0]), A[:0])):
        x, y = rng.normal(size=30), rng.random(len(dense))
        with use_threads(threads):
            np.testing.assert_allclose(view.dot(x), dense @ x, atol=1e-10)
            np.testing.assert_allclose(view.square_dot(x), dense**2 @ x, atol=1e-10)
            np.testing.assert_allclose(view.combine(y, absolute=True), y @ abs(dense))
            np.testing.assert_allclose(view.gram(y), dense.T @ (y[:, None] * dense), atol=1e-6)
            assert view.extremes() == ((0.25, 2.25) if len(dense) else (np.inf, 0.0))


SCORES = np.random.default_rng(0).pareto(1.0, 50_000)


def choose(comm):
    share = slice(0, None) if comm is None else uneven_share(comm, len(SCORES))
    drawn, probability = sampling.sample(Team(comm), share.start, SCORES[share], 2000, seed=5)
    return share.start + drawn, probability, share.start + sampling.largest(Team(comm), SCORES[share], 300)


def test_a_sample_has_the_size_asked_for_and_estimates_sums():
    drawn, probability, largest = choose(None)
    assert len(drawn) == pytest.approx(2000, rel=0.1)
    assert np.sum(SCORES[drawn] / probability) == pytest.approx(SCORES.sum(), rel=0.05)
    assert len(largest) <= 301 and set(np.argsort(-SCORES)[:250]) <= set(largest)


def test_the_choice_does_not_depend_on_the_ranks():
    for alone, parts in zip(choose(None), zip(*on_ranks(3, choose), strict=True), strict=True):
        np.testing.assert_array_equal(np.concatenate(parts), alone)
