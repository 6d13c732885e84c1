"""Run code under the real launcher."""

import importlib
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
MPIEXEC = str(Path(sys.executable).with_name("mpiexec"))


def launch(ranks, *arguments, timeout=300, **options):
    """`mpiexec -n ranks python arguments...`, with its output captured as text."""
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "MPIEXEC_TIMEOUT": str(timeout), **options.pop("env", {})}
    environment["MPIR_CVAR_ENABLE_HEAVY_YIELD"] = "1"  # ranks may outnumber the cores, so they must not spin
    command = [MPIEXEC, "-n", str(ranks), sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout + 10, env=environment, **options)


def on_ranks(ranks, function, *arguments):
    """Call a test module's `function(comm, *arguments)` on each rank and return their values in rank order."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "call").write_bytes(pickle.dumps((function.__module__, function.__name__, arguments)))
        done = launch(ranks, "-m", "mpi4py", "-m", "tests.mpi", folder)
        assert done.returncode == 0, done.stdout + done.stderr
        return [pickle.loads(Path(folder, str(rank)).read_bytes()) for rank in range(ranks)]


def uneven_share(comm, count):
    """This rank's slice of `count` rows: shares grow with the rank, and rank 0 of three or more has none."""
    sizes = [rank + (comm.size < 3) for rank in range(comm.size)]
    return slice(*(count * sum(sizes[:rank]) // sum(sizes) for rank in (comm.rank, comm.rank + 1)))


if __name__ == "__main__":
    from mpi4py import MPI

    module, name, arguments = pickle.loads(Path(sys.argv[1], "call").read_bytes())
    value = getattr(importlib.import_module(module), name)(MPI.COMM_WORLD, *arguments)
    Path(sys.argv[1], str(MPI.COMM_WORLD.rank)).write_bytes(pickle.dumps(value))
