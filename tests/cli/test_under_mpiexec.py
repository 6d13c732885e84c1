"""The commands under the real launcher. Many share one launch, because starting ranks is slow."""

import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import pmaxf
from pmaxf.parallel.launch import launch
from tests import mpi
from tests.cli.running import run

GOOD = (
    "elastic tall.h5 -o {}.h5 --violated {}.csv --checkpoint saved.h5",
    "verify tall.h5 {}.h5",
    "export tall.h5 {}.h5 --subsystem rest{}.h5",
    "solve two.lp",
    "center two.lp",
    "maxf tall.h5 --method paper",
    "info tall.h5",
    "convert tall.h5 {}.mps",
    "conflict tall.h5",
)
BAD = (
    "solve nan.h5",
    "solve cut.h5",
    "solve absent.h5",
    "solve tall.h5 -o absent/r.h5",
    "solve two.lp --checkpoint saved.h5",
    "solve two.lp --no-such-option",
    "maxf two.lp --start cut.h5",
    "slove",
)


def run_all(comm, folder):
    os.chdir(folder)
    return {line: run(line.replace("{}", str(comm.size)) + " --json") for line in GOOD + BAD}


def test_one_two_and_three_ranks_agree(tmp_path):
    pmaxf.write_generated(tmp_path / "tall.h5", pmaxf.Family("outliers", 301, 4))
    (tmp_path / "two.lp").write_text("Maximize\n x + 2 y\nSubject To\n x <= 2\n y <= 4\nEnd\n")  # fewer rows than ranks
    (tmp_path / "cut.h5").write_bytes((tmp_path / "tall.h5").read_bytes()[:5000])
    with h5py.File(tmp_path / "nan.h5", "w") as file:
        file["A"], file["b"] = np.ones((9, 2)), [0] * 8 + [np.nan]
    expected = pmaxf.elastic(pmaxf.read(tmp_path / "tall.h5"))
    for ranks in (1, 2, 3):
        root, *others = mpi.on_ranks(ranks, run_all, tmp_path)
        for line, ran in root.items():
            assert ran.code == (2 if line in BAD else 0), (line, ran.log)
            assert line in GOOD or (ran.out == "" and ran.log.count("pmaxf: ") == 1)
            assert all(other[line] == (ran.code, "", "") for other in others), line
        elastic, verify, _, solve, center, maxf, info, _, conflict = (root[line].fields for line in GOOD)
        assert elastic["ranks"] == ranks and elastic["objective"] == pytest.approx(expected.objective, rel=1e-7)
        assert ("resuming" in root[GOOD[0]].log) == (ranks > 1)
        assert solve["objective"] == pytest.approx(10) and center["x"] == pytest.approx([1, 2])
        assert verify["ok"] and maxf["n_violated"] < elastic["n_violated"] and info["entries"] == 1204
        assert len({row["row"] for row in conflict["conflict"]}) == 5  # one more than the columns
        assert "NaN at row 8" in root["solve nan.h5"].log
        listed = np.loadtxt(tmp_path / f"{ranks}.csv", delimiter=",", skiprows=1, usecols=0)
        assert list(listed) == list(pmaxf.read_result(tmp_path / f"{ranks}.h5").violated) == list(expected.violated)
        assert pmaxf.read(tmp_path / f"rest{ranks}.h5").m == 301 - len(listed)
        assert (tmp_path / f"{ranks}.mps").read_text() == (tmp_path / "1.mps").read_text()


FAULT_IN_A_COMMAND = """
import sys, pmaxf.cli.info, pmaxf.cli.main
pmaxf.cli.info.info = lambda arguments, team: team.sum(1 / (1 - team.rank))
sys.exit(pmaxf.cli.main.main(["info", sys.executable]))
"""
FAULT_IN_A_SCRIPT = """
from mpi4py import MPI
from pmaxf.parallel.team import Team
team = Team.of(MPI.COMM_WORLD)
team.sum(1 / (1 - team.rank))
"""


@pytest.mark.parametrize("script", [FAULT_IN_A_COMMAND, FAULT_IN_A_SCRIPT], ids=["command", "script"])
def test_an_exception_on_one_rank_ends_all(script):
    done = mpi.launch(2, "-c", script, timeout=60)
    assert done.returncode == 1 and "ZeroDivisionError" in done.stderr


def test_help_and_generate_run_once(tmp_path):
    assert mpi.launch(2, "-m", "pmaxf", "--help").stdout.count("usage:") == 1
    done = mpi.launch(2, "-m", "pmaxf", *["generate", "feasible", "-m", "5", "-n", "2", "-o"], tmp_path / "p.h5")
    assert done.returncode == 0 and done.stdout.count("wrote") == 1


def test_a_launcher_that_the_library_does_not_know():
    """Ranks that have lost their way to the launcher start as separate jobs, just as under the wrong launcher."""
    rank = 'unset PMI_FD PMI_PORT; "$0" -m pmaxf info "$0"; echo code $?'
    command = [mpi.MPIEXEC, "-n", "2", "sh", "-c", rank, sys.executable]
    done = subprocess.run(command, capture_output=True, text=True, cwd=mpi.ROOT, timeout=120)
    assert done.stdout.count("code 2") == 2 and done.stderr.count("each would repeat the whole job") == 1


def test_several_ranks_without_an_mpi_library():
    environment = os.environ | {"SLURM_STEP_NUM_TASKS": "2", "MPI4PY_LIBMPI": str(Path("absent.so").resolve())}
    command = [sys.executable, "-m", "pmaxf", "info", sys.executable]
    done = subprocess.run(command, capture_output=True, text=True, cwd=mpi.ROOT, env=environment)
    assert done.returncode == 2 and "pmaxf[mpich]" in done.stderr


@pytest.mark.parametrize(
    ("variables", "rank", "size"),
    [
        ({"SLURM_NTASKS": "8", "SLURM_PROCID": "0"}, 0, 1),  # a batch script's own shell
        ({"SLURM_STEP_NUM_TASKS": "8", "SLURM_PROCID": "3"}, 3, 8),
        ({"SLURM_STEP_NUM_TASKS": "1", "SLURM_PROCID": "0", "PMI_SIZE": "4", "PMI_RANK": "2"}, 2, 4),
        ({"OMPI_COMM_WORLD_SIZE": "4", "OMPI_COMM_WORLD_RANK": "1", "PMIX_RANK": "1"}, 1, 4),
        ({"PMIX_RANK": "5"}, 5, None),
    ],
)
def test_what_launchers_say(monkeypatch, variables, rank, size):
    monkeypatch.setattr(os, "environ", variables)
    found = launch()
    assert (found.rank, found.size) == (rank, size)
