"""Each rank's peak memory in the learning commands, on three ranks: `python -m benchmarks.rank_memory`."""

import resource
import subprocess
import sys
import tempfile

import h5py

from benchmarks.harness import heading, row
from benchmarks.svm import documents
from tests.learn.points import blobs
from tests.mpi import MPIEXEC

RANKS = 3
COMMANDS = [
    "train maxf few.h5 -o maxf.h5",
    "evaluate maxf.h5 tall.h5",
    "predict maxf.h5 tall.h5 --scores -o predictions.csv",
    "train maxf tall.h5 -o folds.h5 --folds 2",
    "train svm wide.h5 -o svm.h5 --kernel linear --baseline-points 0",
    "train maxf wide.h5 -o elastic.h5 --method elastic --baseline-points 0",
]
_MEASURED = """
import resource, sys
from pmaxf.cli.main import main
from pmaxf.parallel.launch import launch
code = main()
with open(f"peak{launch().rank}", "w") as file:
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024, file=file)
sys.exit(code)
"""


def write_tables(folder):
    """1,000 and 1,500,000 points of 8 features and 3 classes, and 400,000 documents of 80 words from 50,000."""
    for name, count in (("few", 1000), ("tall", 1_500_000)):
        with h5py.File(f"{folder}/{name}.h5", "w") as file:
            file["X"], file["y"] = blobs(count, width=8, classes=3)
    X, y = documents(400_000, 50_000)
    with h5py.File(f"{folder}/wide.h5", "w") as file:
        file["y"] = y
        file.create_group("X").update(data=X.data, indices=X.indices, indptr=X.indptr)
        file["X"].attrs.update(shape=X.shape, encoding="csr")


def measure(command, folder):
    """Each rank's peak in MiB, and the CPU seconds of all."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    words = [MPIEXEC, "-n", str(RANKS), sys.executable, "-c", _MEASURED, *command.split(), "-q"]
    subprocess.run(words, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    peaks = []
    for rank in range(RANKS):
        with open(f"{folder}/peak{rank}") as file:
            peaks.append(int(file.read()))
    return *peaks, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


if __name__ == "__main__":
    heading("Command", *(f"Rank {rank}, MiB" for rank in range(RANKS)), "CPU seconds")
    with tempfile.TemporaryDirectory() as tables:
        write_tables(tables)
        for line in COMMANDS:
            row(line, *measure(line, tables))
