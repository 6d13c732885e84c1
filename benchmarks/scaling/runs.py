"""Launch measured runs on generated files."""

import json
import shlex
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pmaxf


@contextmanager
def problem_file(folder, rows, columns, dtype):
    """Gaussian rows with 5% outliers. The file is in `folder`, which all ranks see, and goes afterwards."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        path = Path(scratch, "problem.h5").absolute()
        pmaxf.write_generated(path, pmaxf.Family("outliers", rows, columns, dtype=dtype))
        yield path


def launch(launcher, ranks, task, path, repeats):
    """The figures of rank.py."""
    # Under -m mpi4py, an exception on one rank ends them all.
    module = ["-m", "mpi4py"] * (ranks > 1) + ["-m", "benchmarks.scaling.rank"]
    command = [*shlex.split(launcher), "-n", str(ranks), sys.executable, *module, task, str(path), str(repeats)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"This ended with exit code {done.returncode}: {shlex.join(command)}\n{done.stdout}")
    figures = json.loads(next(line for line in done.stdout.splitlines() if line.startswith("{")))
    if not pmaxf.Status(figures["status"]).is_answer:
        sys.exit(f"{task} on {figures['rows']:,} rows and {ranks} rank(s) ended as {figures['status']}.")
    print(f"{task}, {figures['rows']:,} rows, {ranks} rank(s): {figures['seconds']:.3f} s", file=sys.stderr, flush=True)
    return figures
