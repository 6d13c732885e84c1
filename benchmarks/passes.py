"""The working set beside the machine's limits, on one core: `python -m benchmarks.passes [SECTION...]`.

The sections are memory, sparse, file, maxf, blocks and ranks. `billion` runs only if it is named, best under
`mpiexec -n 2`. Our times include building the `Problem`.
"""

import os
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import scipy.sparse as sp

import pmaxf
from benchmarks.harness import heading, row, timed, use_one_core
from benchmarks.solver import rows_of
from pmaxf import Problem
from pmaxf.model.streaming.block_reader import showing_passes
from pmaxf.parallel.launch import start_team

BLOCK_ENTRIES = 1_000_000


def cpu_seconds(action, repeats=3):
    """The median of some runs, and the last one's value."""
    times = []
    for _ in range(repeats):
        value = None  # or two results would be held at once
        began = time.process_time()
        value = action()
        times.append(time.process_time() - began)
    return statistics.median(times), value


def optimum(problem, **settings):
    result = pmaxf.elastic(problem, **settings)
    assert result.status == "optimal"
    return result


def memory(shapes=((10_000_000, 5), (5_000_000, 20), (1_000_000, 200), (150_000, 1000))):
    heading("Elastic LP in memory", "Seconds", "Rounds", "`A @ x` passes", "`A.T @ A` products")
    optimum(Problem(*rows_of("Gaussian", 200_000, 5)))  # loads the kernels
    for m, n in shapes:
        A, b = rows_of("Gaussian", m, n)
        seconds, result = cpu_seconds(lambda A=A, b=b: optimum(Problem(A, b)))
        one_pass, product = cpu_seconds(lambda A=A: A @ A[0], 5)[0], cpu_seconds(lambda A=A: A.T @ A, 1)[0]
        row(f"{m:,} × {n:,}", seconds, len(result.history), seconds / one_pass, seconds / product)
        del A, b, result


def indicator(levels, count):
    return sp.csr_array((np.ones(len(levels)), levels, np.arange(len(levels) + 1)), shape=(len(levels), count))


def sparse(m=400_000):
    heading(f"Elastic LP, {m:,} sparse rows", "Seconds", "`working_set=False`, s", "Ratio")
    rng = np.random.default_rng(0)
    factors = sp.hstack([indicator(np.minimum(rng.zipf(1.6, m), k) - 1, k) for k in (400, 100, 7)], format="csr")
    y = factors @ rng.normal(size=507) + rng.normal(size=m)
    games = indicator(rng.integers(0, 200, m), 200) - indicator(rng.integers(0, 200, m), 200)
    wins = sp.csr_array(sp.diags_array(np.sign(games @ rng.normal(size=200) + rng.normal(size=m))) @ games)
    cases = {"Three factors with rare levels": (factors, y, y), "Ratings from games": (wins, 1.0, None)}
    for name, (A, b, b_upper) in cases.items():
        problem = Problem(A, b, b_upper=b_upper)
        fast, plain = (cpu_seconds(lambda p=problem, on=on: optimum(p, working_set=on))[0] for on in (True, False))
        row(name, fast, plain, plain / fast)


class CheapBlocks:
    """Gaussian rows that cost little to make: each block is a window on one pool, with limits of its own."""

    def __init__(self, m, n):
        self.height = BLOCK_ENTRIES // n
        self.count, self.n, self.calls = m // self.height, n, 0
        rng = np.random.default_rng(0)
        self.pool, self.x = rng.standard_normal(BLOCK_ENTRIES + self.count), rng.standard_normal(n)
        self.noise = rng.standard_normal(self.height + 1_000_003) - 0.5

    def __call__(self, number):
        self.calls += 1
        A = self.pool[number : number + self.height * self.n].reshape(self.height, self.n)
        first = number * 7919 % 1_000_003
        return {"A": A, "b": A @ self.x + self.noise[first : first + self.height]}


def blocks(m=100_000_000, n=50, calls=(pmaxf.elastic, pmaxf.maxf)):
    team = start_team()
    if team.is_root:
        heading(f"From blocks, {m:,} × {n}, {team.size} rank(s)", "Status", "Seconds", "Passes", "Peak GB a rank")

    def show(name, status):
        passes = team.sum(source.calls) / source.count
        peak = team.max(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss) * 1024 / 1e9
        if team.is_root:
            row(name, status, time.perf_counter() - began, passes, peak)

    for call in calls:
        source, began = CheapBlocks(m, n), time.perf_counter()
        result = call(problem := Problem.from_blocks(source, source.count, comm=team.comm))
        show(call.__name__, result.status)
        source.calls, began = 0, time.perf_counter()
        show("verify", "passed" if pmaxf.verify(problem, result) else "FAILED")


def billion():
    blocks(1_000_000_000, 10, [pmaxf.elastic])


def evict(path):
    """Drop a file from the page cache, as happens by itself to one that is larger than memory."""
    with open(path, "rb") as stream:
        os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def streamed_beside_reading(path, height, is_cold):
    """Wall seconds and passes of the streamed elastic LP, and the seconds of one reading by h5py."""

    def read_through():
        if is_cold:
            evict(path)
        with h5py.File(path) as stored:
            A, b = stored["A"], stored["b"]
            for first in range(0, len(b), height):
                A[first : first + height], b[first : first + height]

    def solve():
        lines = []

        def evict_before_each_pass(line):
            if is_cold and line.split()[:2] not in lines:  # the line starts with the pass's number
                lines.append(line.split()[:2])
                evict(path)

        with showing_passes(evict_before_each_pass):
            optimum(problem := pmaxf.read(path, stream=True))
        return len(problem.pass_seconds)

    return *timed(solve, patience=10), timed(read_through, patience=10)[0]


def file(m=8_000_000, n=50):
    """Reading has a thread of its own, so `taskset -c 0` is needed to keep this to one core."""
    heading(f"Streamed HDF5, {n} columns", "Rows", "Seconds", "Passes", "Reading it that often, s", "Ratio")
    optimum(Problem(*rows_of("Gaussian", 200_000, 5)))
    source = CheapBlocks(m, n)

    def show(name, path, rows, is_cold=False):
        seconds, passes, reading = streamed_beside_reading(path, source.height, is_cold)
        row(name, f"{rows:,}", seconds, passes, passes * reading, seconds / (passes * reading))

    with tempfile.TemporaryDirectory() as folder:
        pmaxf.write(path := Path(folder, "rows.h5"), Problem.from_blocks(source, source.count))
        show("in the page cache", path, m)
        show("evicted before each pass", path, m, is_cold=True)
        with h5py.File(path) as plain, h5py.File(packed := Path(folder, "packed.h5"), "w") as stored:
            stored["b"] = plain["b"][: m // 8]
            stored.create_dataset("A", data=plain["A"][: m // 8].round(2), chunks=(2000, n), compression="lzf")
        show("compressed by LZF, in the page cache", packed, m // 8)


def maxf_kinds(m, n):
    """Infeasible systems, by name."""
    rng = np.random.default_rng(0)
    A, x = rng.standard_normal((m, n)), rng.standard_normal(n)
    yield "noisy limits", Problem(A, A @ x + rng.standard_normal(m) - 0.5)
    labels = np.sign(A @ x) * np.where(rng.random(m) < 0.05, -1, 1)
    A *= labels[:, None]
    yield "5% of the rows flipped", Problem(A, 1.0)
    yield "the same with weights", Problem(A, 1.0, weight=rng.lognormal(size=m))
    yield "the same sorted by margin", Problem(A[np.argsort(A @ x)], 1.0)
    y, is_outlier = A @ x + 0.1 * rng.standard_normal(m), rng.random(m) < 0.3
    y[is_outlier] += rng.normal(5, 5, is_outlier.sum())
    A[is_outlier & (rng.random(m) < 0.3), 0] += 20
    yield "ranges, 30% outliers, some with leverage", Problem(A, y - 0.25, b_upper=y + 0.25)
    columns = rng.integers(0, n, (m, 5)) + n * np.arange(5)
    A = sp.csr_array((rng.standard_normal(5 * m), columns.ravel(), 5 * np.arange(m + 1)), shape=(m, 5 * n))
    yield f"sparse, {5 * n} columns", Problem(A, A @ rng.standard_normal(5 * n) + rng.standard_normal(m) - 1)


def in_uneven_blocks(problem, count=40):
    ends = np.r_[0, np.sort(np.random.default_rng(0).integers(0, problem.m, count - 1)), problem.m]
    names = ["A", *problem.given.intersection(("b", "b_upper", "weight"))]
    return Problem.from_blocks(lambda k: {name: getattr(problem, name)[ends[k] : ends[k + 1]] for name in names}, count)


def maxf(m=2_000_000, n=20):
    heading(f"MaxF, {m:,} × {n}", "Violated weight in memory", "Streamed in uneven blocks", "Difference", "Passes")
    for name, problem in maxf_kinds(m, n):
        held, streamed = pmaxf.maxf(problem).objective, pmaxf.maxf(source := in_uneven_blocks(problem)).objective
        row(name, f"{held:,.0f}", f"{streamed:,.0f}", f"{streamed / held - 1:+.3%}", len(source.pass_seconds))


def ranks(m=5_000_000, n=20):
    """Run it on one rank and then on several. The rows are the same, and each rank makes its own."""
    team, source = start_team(), CheapBlocks(m, n)
    held = Problem.from_blocks(source, source.count, comm=team.comm).in_memory()

    def seconds(action):
        team.any(True)  # all start together
        began = time.perf_counter()
        action()
        return team.max(time.perf_counter() - began)

    result = optimum(held)
    solving = statistics.median(seconds(lambda: optimum(Problem(held.A, held.b, comm=team.comm))) for _ in range(5))
    one_pass = statistics.median(seconds(lambda: held.A @ source.x) for _ in range(5))
    if team.is_root:
        heading(f"Elastic LP, {m:,} × {n}", "Seconds", "`A @ x`, s", "Collectives")
        row(f"{team.size} rank(s)", solving, one_pass, int(sum(t["collectives"] for t in result.timings.values())))


if __name__ == "__main__":
    use_one_core()
    sections = {section.__name__: section for section in (memory, sparse, file, maxf, blocks, ranks)}
    for name in sys.argv[1:] or sections:
        (sections | {"billion": billion})[name]()
