"""What the tests of local and SLURM jobs share."""

import json
import os
import subprocess
import sys

import h5py
import numpy as np
import psutil
import pytest
from scipy.optimize import linprog

import pmaxf
from pmaxf.cli.main import main
from tests.mpi import ROOT
from tests.waiting import until

AWKWARD = "é 'q' \"d\" $(touch hacked) `touch hacked`; * {x} %j \\ #\r\n#SBATCH"
# The search uses all of its time, so this runs until something stops it.
ENDLESS = ["maxf", "problem.h5", "--time-limit", "3600", "--checkpoint-every", "0"]


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    """An empty working folder with problem.h5, and a jobs folder and config file of its own."""
    (tmp_path / "work").mkdir()
    (tmp_path / "config.toml").write_text('folder = "jobs 100%j é"\n', encoding="utf-8")
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("PMAXF_CONFIG", str(tmp_path / "config.toml"))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    write_problem("problem.h5")
    yield tmp_path / "work"
    for record in tmp_path.glob("jobs*/*/job.json"):
        record.with_name("cancelled").touch()


def write_problem(path, seed=0, rows=600, columns=8):
    """Inequalities of which many must fail."""
    random = np.random.default_rng(seed)
    A = random.standard_normal((rows, columns))
    with h5py.File(path, "w") as file:
        file["A"], file["b"] = A, A @ random.standard_normal(columns) + 2 * random.standard_normal(rows) - 1


def elastic_optimum(path):
    """By HiGHS, from the dual."""
    with h5py.File(path) as file:
        A, b = file["A"][()], file["b"][()]
    return -linprog(-b, A_eq=A.T, b_eq=np.zeros(A.shape[1]), bounds=(0, 1)).fun


def shell(*words, code=0):
    """The JSON that a pmaxf command prints in a process of its own."""
    command = [sys.executable, "-m", "pmaxf", words[0], "--json", *map(str, words[1:])]
    done = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert done.returncode == code, done.stdout + done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    """Fill Numba's cache with the search: a job that is compiling is slow to stop, and would be killed."""
    write_problem(path := tmp_path_factory.mktemp("compiled") / "problem.h5")
    pmaxf.maxf(pmaxf.read(path))


@pytest.fixture
def run(capsys):
    """What a pmaxf command prints when it runs in this process."""

    def run(*words, code=0):
        assert main(list(map(str, words))) == code, capsys.readouterr()
        printed = capsys.readouterr()
        return json.loads(printed.out) if "--json" in words else printed.err if code == 2 else printed.out

    return run


def ranks_of(job):
    """The solver processes of a job, told by the progress file in the job's own folder."""
    mark = f"--progress={job.folder.progress(0)}"
    mine = (p for p in psutil.process_iter(["cmdline", "uids"]) if p.info["uids"].real == os.getuid())
    return [p for p in mine if mark in (words := p.info["cmdline"] or []) and words[1:4] == ["-P", "-m", "pmaxf"]]


def checkpointed_count(job):
    """Wait until an endless job has a count and a checkpoint, and return the count."""

    def ready():
        task = job.status().tasks[0]
        assert not task.state.is_final, job.log()
        is_saved = any(job.folder.path.glob("*.checkpoint.h5"))
        return is_saved and task.progress.get("n_violated")

    return until(ready, explain=job.log)


def count_violated(x, path="problem.h5"):
    with h5py.File(path) as file:
        return int(np.sum(file["A"][()] @ x < file["b"][()] - 1e-9))
