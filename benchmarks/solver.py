"""The solver on tall problems, on one core: `python -m benchmarks.solver [SECTION...]`.

Our times include building the `Problem`. The sections are highs, tall, l1, kinds and centre; `highs` reads
PMAXF_SHARED, `tall` and `centre` need the `peers` extra, and `l1` needs R's quantreg.
"""

import sys

import numpy as np
import scipy.sparse as sp

import pmaxf
from benchmarks import solver_peers as peers
from benchmarks.harness import heading, row, shared_folder, timed, use_one_core
from pmaxf import Problem

KINDS = (
    "Gaussian",
    "float32",
    "int8",
    "sparse",
    "sorted",
    "heavy-tailed",
    "duplicated",
    "tied",
    "mostly tied",
    "rare columns",
    "nearly feasible",
)


def rows_of(kind, m, n):
    """A and b of an elastic LP in which, unless it is nearly feasible, about a third of the rows are violated."""
    rng = np.random.default_rng(0)
    A, x, noise = rng.standard_normal((m, n)), rng.standard_normal(n), rng.standard_normal(m) - 0.5
    if kind == "float32":
        A = A.astype(np.float32)
    elif kind == "int8":
        A = np.rint(8 * A).astype(np.int8)
    elif kind == "sparse":
        A = sp.csr_array(A * (rng.random((m, n)) < 0.05))
    elif kind == "sorted":
        A, noise = A[np.argsort(noise)], np.sort(noise)
    elif kind == "heavy-tailed":
        A = rng.standard_cauchy((m, n))
    elif kind == "duplicated":
        A, noise = A[np.arange(m) % (m // 50)], noise[np.arange(m) % (m // 50)]
    elif kind == "tied":  # a tenth of the rows meet at the optimum
        A, x, noise = np.rint(2 * A), np.rint(x), np.rint(4 * noise)
    elif kind == "mostly tied":  # a classifier with no signal, where the larger class meets at the optimum
        A[:, 0], x, noise = 1.0, np.zeros(n), 1.0
        A *= np.where(rng.random((m, 1)) < 0.8, 1, -1)
    elif kind == "rare columns":
        A[:, : n // 4] *= rng.random((m, n // 4)) < 20 / m
    elif kind == "nearly feasible":
        noise = 3 * (rng.random(m) < 1e-3) - np.abs(noise)
    return A, A @ x + noise


def ours(task, A, b, **vectors):
    seconds, result = timed(lambda: task(Problem(A, b, **vectors)))
    assert result.status == "optimal" and pmaxf.verify(Problem(A, b, **vectors), result)
    return seconds, result.objective


def compare(name, own, peer):
    row(name, own[0], peer[0], peer[0] / own[0], abs(own[1] - peer[1]) / abs(peer[1]))


def highs():
    heading("Elastic LP", "pmaxf, s", "HiGHS, s", "Ratio", "Objectives differ by")
    problems = {"Gaussian, 100,000 × 100": Problem(*rows_of("Gaussian", 100_000, 100))}
    problems |= {
        path.name.split(".")[0]: pmaxf.read(path) for path in sorted(shared_folder().glob("data/maxfs/protein/*"))
    }
    for name, problem in problems.items():
        own = ours(pmaxf.elastic, problem.A, problem.b, lower=problem.lower, upper=problem.upper)
        compare(name, own, peers.highs_on_dual(problem.without_objective(1.0)))


def tall(m=200_000, n=50):
    heading(
        f"LP, {m:,} × {n}",
        "pmaxf, s",
        "PIQP, s",
        "HiGHS, s",
        "Clarabel, s",
        "Ratio to the fastest",
        "Objectives differ by",
    )
    rng = np.random.default_rng(0)
    X, y = rows_of("Gaussian", m // 2, n - 1)
    problems = {
        "Chebyshev fit": Problem(np.column_stack([np.r_[X, -X], np.ones(m)]), np.r_[y, -y], c=np.eye(n)[-1]),
        "random polytope": Problem(rng.standard_normal((m, n)), -1 - rng.random(m), c=rng.standard_normal(n)),
    }
    for name, problem in problems.items():
        own, found = ours(pmaxf.solve, problem.A, problem.b, c=problem.c), []
        for peer in (peers.piqp_dense, peers.highs_on_dual, peers.clarabel_lp):
            found.append(peer(problem, 3 * min(found)[0] if found else np.inf))
        best = min(found)
        row(name, own[0], *(seconds for seconds, _ in found), best[0] / own[0], abs(own[1] - best[1]) / abs(best[1]))


def l1():
    heading("L1 regression", "pmaxf, s", "quantreg pfn, s", "Ratio", "Objectives differ by")
    for m, n in ((100_000, 100), (1_000_000, 24)):
        A, b = rows_of("Gaussian", m, n)
        b += 0.5  # pfn is several times slower unless the noise is centred
        compare(f"{m:,} × {n}", ours(pmaxf.elastic, A, b, b_upper=b), peers.quantreg_pfn(A, b))


def kinds(m=1_000_000, n=200):
    heading(f"Elastic LP, {m:,} × {n}", "Seconds", "`A.T @ A` products", "Against Gaussian")
    product = gaussian = None
    for kind in KINDS:
        A, b = rows_of(kind, m, n)
        seconds = ours(pmaxf.elastic, A, b)[0]
        product, gaussian = product or timed(lambda A=A: A.T @ A)[0], gaussian or seconds
        row(kind, seconds, seconds / product, seconds / gaussian)


def centre(n=100):
    heading("Analytic centre", "Seconds", "`A.T @ A` products", "Clarabel, s", "Ratio")
    for m in (20_000, 1_000_000):
        A, b = rows_of("nearly feasible", m, n)
        own, product = ours(pmaxf.center, A, b - 3)[0], timed(lambda A=A: A.T @ A)[0]
        peer = peers.clarabel_centre(Problem(A, b - 3), 60)[0] if m < 100_000 else np.nan
        row(f"{m:,} × {n}", own, own / product, peer, peer / own)


if __name__ == "__main__":
    use_one_core()
    sections = {section.__name__: section for section in (highs, tall, l1, kinds, centre)}
    for name in sys.argv[1:] or sections:
        sections[name]()
