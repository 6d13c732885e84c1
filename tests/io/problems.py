"""Problems that use every feature, and how to compare two of them."""

import numpy as np
import scipy.sparse as sp

import pmaxf

VECTORS = ("b", "b_upper", "c", "q", "lower", "upper")


def random_arguments(seed, ranges=True, weights=False, sparse=False, m=None):
    """Free, one-sided, equal and ranged rows; every kind of bound; empty rows and columns; tiny and huge entries."""
    random = np.random.default_rng(seed)
    m, n = random.integers(0, 12) if m is None else m, random.integers(1, 7)
    A = random.normal(size=(m, n)) * 10.0 ** random.integers(-20, 18, (m, n)) * (random.random((m, n)) < 0.6)

    def limits(count, kinds):
        kind, low = random.integers(kinds, size=count), random.integers(-40, 40, count) / 8
        high = np.select([kind == 0, kind == 1, kind == 2, kind == 3], [np.inf, np.inf, low, low], low + 2.5)
        return np.where((kind == 0) | (kind == 2), -np.inf, low), high

    (b, b_upper), (lower, upper), maximize = limits(m, 4 + ranges), limits(n, 5), bool(seed % 2)
    c, q = random.normal(size=n) * random.integers(2, size=n), random.random(n) * random.integers(2, size=n)
    arguments = dict(A=sp.csr_array(A) if sparse else A, b=b, b_upper=b_upper, lower=lower, upper=upper, c=c)
    arguments |= dict(q=q * (seed % 3 == 0) * (-1 if maximize else 1), offset=random.normal(), maximize=maximize)
    arguments |= dict(row_names=[f"r{i}" for i in range(m)], column_names=[f"v{j}" for j in range(n)])
    return arguments | ({"weight": random.choice([0, 0.5, np.inf], m)} if weights else {})


def share_of(arguments, rows, comm):
    by_row = ("A", "b", "b_upper", "weight", "row_names")
    return pmaxf.Problem(**{k: v[rows] if k in by_row else v for k, v in arguments.items()}, comm=comm)


def dense(A):
    return A.toarray() if sp.issparse(A) else A


def assert_same(found, expected, names=True):
    np.testing.assert_array_equal(dense(found.A), dense(expected.A))
    for name in (*VECTORS, "weight", "offset", "maximize", *(("row_names", "column_names") if names else ())):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name), err_msg=name)
