import numpy as np
import pytest
import scipy.sparse as sp

from pmaxf import InputError
from pmaxf.learn.svm.gram import ComputedGram, Points, StoredGram, origin_for
from pmaxf.learn.svm.kernel_functions import parse_kernel
from pmaxf.learn.svm.solvers.low_rank import factor, seems_low_rank
from pmaxf.parallel.team import Team
from tests.learn.svm.oracle import kernel_of

ALL = slice(None)


def normalized(kernel):
    return lambda X, Z: kernel(X, Z) / np.sqrt(np.outer(kernel(X, X).diagonal(), kernel(Z, Z).diagonal()))


def gram_of(formula, X, Z, origin):
    return ComputedGram(parse_kernel(formula, 3, 0.3, 0.5), Points.of(X, origin), Points.of(Z, origin))


FORMULAS = {
    "linear": kernel_of("linear"),
    "rbf": kernel_of("rbf", gamma=0.3),
    "rbf(gamma=20)": kernel_of("rbf", gamma=20),
    "sigmoid(coef0=-1)": kernel_of("sigmoid", gamma=0.3, coef0=-1),
    **{f"poly(degree={d})": kernel_of("poly", degree=d, gamma=0.3, coef0=0.5) for d in range(1, 10)},
    "normalized(poly(gamma=1, coef0=1))": normalized(kernel_of("poly", degree=3, gamma=1, coef0=1)),
    " 0.25*linear + 0.75*normalized(rbf + linear) + 0*sigmoid": lambda X, Z: (
        0.25 * X @ Z.T + 0.75 * normalized(lambda X, Z: kernel_of("rbf", gamma=0.3)(X, Z) + X @ Z.T)(X, Z)
    ),
}


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("origin", [None, np.zeros(5)], ids=["sparse", "dense"])
def test_values_diagonal_and_product_follow_the_definition(formula, origin):
    random = np.random.default_rng(0)
    X, Z, weights = random.standard_normal((300, 5)), random.standard_normal((270, 5)), random.random(270)
    gram, expected = gram_of(formula, X, Z, origin), FORMULAS[formula](X, Z)
    np.testing.assert_allclose(gram.block(ALL, ALL), expected, rtol=1e-11, atol=1e-12)
    np.testing.assert_allclose(gram.times(weights), expected @ weights, rtol=1e-9)
    np.testing.assert_allclose(gram.diagonal(), FORMULAS[formula](X, X).diagonal(), rtol=1e-11)


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("gauss", "gauss is not a kernel"),
        ("rbf(sigma=1)", "no parameter sigma"),
        ("-1*rbf + linear", "weight cannot be negative"),
        ("poly(degree=1.5)", "whole number"),
        ("normalized(sigmoid)", "positive semidefinite"),
        ("rbf(gamma=1e999)", "finite"),
        ("rbf +", "cannot be read"),
        ("rbf(gamma=print(1))", "cannot be read"),
    ],
)
def test_a_wrong_formula_names_its_fault(formula, cause):
    with pytest.raises(InputError, match=cause):
        parse_kernel(formula, 3, 1.0, 0.0)


def test_only_well_filled_sparse_rows_are_expanded():
    assert origin_for(sp.random_array((100, 1000), density=0.001, format="csr"), True) is None
    assert origin_for(sp.random_array((100, 10), density=0.3, format="csr"), True) is not None


def test_the_factor_is_accurate_for_every_point_despite_an_outlier():
    X = np.random.default_rng(0).standard_normal((700, 4))
    X[333] *= 300
    gram = gram_of("poly", X, X, np.zeros(4))
    L, error = factor(gram, 64, Team())
    K = gram.block(ALL, ALL)
    assert L.shape[1] == 35  # the monomials of degree up to 3 in 4 variables
    assert (np.abs(L @ L.T - K) / np.sqrt(np.outer(K.diagonal(), K.diagonal()))).max() <= error + 1e-14 < 2e-12


def test_full_rank_and_indefinite_kernels_have_no_factor():
    X = np.random.default_rng(0).standard_normal((300, 10))
    gram = gram_of("rbf", X, X, np.zeros(10))
    assert not seems_low_rank(gram, 64)
    assert factor(gram, 64, Team()) is None
    assert factor(StoredGram(np.tanh(X @ X.T)), 300, Team()) is None
