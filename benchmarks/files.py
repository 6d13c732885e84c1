"""Reading, writing and every file command, beside the bytes and HiGHS. `python -m benchmarks.files [ROWS]`.

Times are CPU seconds, user and system, with the files in the page cache. They go to TMPDIR.
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import highspy
import numpy as np

import pmaxf
from benchmarks.harness import heading, row, use_one_core

COLUMNS = 200


def cpu_seconds(call, repeats=3):
    best = np.inf
    for _ in range(repeats):
        began = time.process_time()
        call()
        best = min(best, time.process_time() - began)
    return best


def command(line, repeats=1):
    """The least CPU seconds of a pmaxf command started as from a shell, and its peak memory in MB."""
    # The peak that a process inherits at its start would hide its own, so it reports that itself.
    script = (
        "import sys, pmaxf.cli.main as m\ntry: sys.exit(m.main())\nfinally: print(open('/proc/self/status').read())"
    )
    best = np.inf
    for _ in range(repeats):
        before = os.times()
        done = subprocess.run([sys.executable, "-c", script, *shlex.split(line)], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        best = min(best, sum(os.times()[2:4]) - sum(before[2:4]))
    return best, round(int(done.stdout.split("VmHWM:")[1].split()[0]) * 1024 / 1e6)


def start_up():
    heading("Command", "Seconds", "Peak MB")
    command("generate outliers -m 100 -n 5 -o small.h5")
    command("convert small.h5 small.lp")
    lines = ["--help", "info small.h5", "solve small.lp"]
    lines += [f"{task} small.h5 -o result.h5" for task in ("solve", "center", "maxf", "elastic")]
    for line in [*lines, "verify small.h5 result.h5"]:
        row(f"`pmaxf {line}`", *command(line, repeats=3))


def hdf5(rows):
    heading("HDF5 file", "MB", "`np.fromfile`", "`pmaxf.read`", "Ratio", "`tofile`", "`pmaxf.write`", "Ratio")
    for name, family in {
        "dense float64": pmaxf.Family("outliers", rows, COLUMNS),
        "dense float32": pmaxf.Family("outliers", rows, COLUMNS, dtype="float32"),
        "dense int8": pmaxf.Family("outliers", rows, COLUMNS, dtype="int8"),
        "10 columns": pmaxf.Family("outliers", 5 * rows, 10),
        "CSR, 20 a row": pmaxf.Family("sparse", 2 * rows, 1000, nonzeros=20),
    }.items():
        pmaxf.write_generated("problem.h5", family)
        compare_with_bytes(name)
    problem = pmaxf.generate(pmaxf.Family("outliers", rows // 4, COLUMNS))
    for name, options in (("transposed", {"data": problem.A.T}), ("chunked", {"data": problem.A, "chunks": True})):
        with h5py.File("problem.h5", "w") as file:
            file.create_dataset("A", **options)
            file["b"] = problem.b
        compare_with_bytes(name)


def compare_with_bytes(name):
    bytes_in = cpu_seconds(lambda: np.fromfile("problem.h5", np.uint8))
    read = cpu_seconds(lambda: pmaxf.read("problem.h5"))
    raw, problem = np.fromfile("problem.h5", np.uint8), pmaxf.read("problem.h5")

    def write_bytes():
        with open("copy", "wb") as stream:
            raw.tofile(stream)
            os.fsync(stream)

    bytes_out, written = cpu_seconds(write_bytes, 1), cpu_seconds(lambda: pmaxf.write("copy.h5", problem), 1)
    row(name, round(len(raw) / 1e6), bytes_in, read, read / bytes_in, bytes_out, written, written / bytes_out)
    os.remove("copy")
    os.remove("copy.h5")


def text(rows):
    heading("Text file", "MB", "HiGHS reads", "`pmaxf.read`", "Ratio", "HiGHS writes", "`pmaxf.write`", "Ratio")
    problem = pmaxf.generate(pmaxf.Family("sparse", rows // 10, COLUMNS, nonzeros=20))
    for name in ("problem.lp", "problem.mps"):
        highs = highspy.Highs()
        highs.silent()
        calls = (pmaxf.write, name, problem), (highs.readModel, name), (pmaxf.read, name), (highs.writeModel, name)
        written, peer_in, read, peer_out = (cpu_seconds(lambda call=call: call[0](*call[1:]), 1) for call in calls)
        size = round(os.path.getsize(name) / 1e6)
        row(Path(name).suffix, size, peer_in, read, read / peer_in, peer_out, written, written / peer_out)


def large_commands(rows):
    heading("Command", "Seconds", "Peak MB")
    for line in (
        f"generate outliers -m {rows} -n {COLUMNS} -o large.h5",
        "info large.h5",
        "convert large.h5 copy.h5",
        "elastic large.h5 -o result.h5",
        "verify large.h5 result.h5",
        "export large.h5 result.h5 --violated rows.csv",
        "export large.h5 result.h5 --subsystem copy.h5",
    ):
        row(f"`pmaxf {line}`", *command(line))


def checkpoints():
    """Two whole runs differ by more than a checkpoint costs, so this takes the time spent outside the solver."""
    heading("Run with a checkpoint", "Solving", "Checkpointing", "Share, %")
    problem = pmaxf.read("large.h5")
    pmaxf.checkpointed(pmaxf.elastic, pmaxf.read("small.h5"), "warm.h5")
    for call, keywords in ((pmaxf.elastic, {}), (pmaxf.maxf, {"method": "paper"})):
        solving = 0.0

        def metered(problem, callback, call=call, **keywords):
            nonlocal solving

            def follow(progress):
                nonlocal solving
                solving -= cpu_seconds(lambda: callback(progress), 1)

            began = time.process_time()
            result = call(problem, callback=follow, **keywords)
            solving += time.process_time() - began
            return result

        began = time.process_time()
        pmaxf.checkpointed(metered, problem, f"{call.__name__}.h5", **keywords)
        saving = time.process_time() - began - solving
        row(call.__name__, solving, saving, 100 * saving / solving)


if __name__ == "__main__":
    use_one_core()
    size = int(float(sys.argv[1])) if sys.argv[1:] else 1_000_000
    os.environ["PYTHONPATH"] = str(Path(pmaxf.__file__).parents[1])
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        start_up()
        hdf5(size)
        text(size)
        large_commands(size)
        checkpoints()
