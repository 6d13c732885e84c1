"""environment.yml and the test node give what the other cluster tests rely on."""

import re
import sys
import tomllib

import pytest

from tests.cluster.node import slurm
from tests.mpi import ROOT, on_ranks

CONDA_NAMES = {"matplotlib": "matplotlib-base", "xxhash": "python-xxhash"}


def test_environment_lists_every_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [project["optional-dependencies"][name] for name in ("mpich", "petsc", "bio", "report")]
    wanted = {re.match(r"[\w-]+", line)[0] for lines in (project["dependencies"], *extras) for line in lines}
    listed = set(re.findall(r"^ +- ([\w-]+)", (ROOT / "environment.yml").read_text(), re.MULTILINE))
    assert {CONDA_NAMES.get(name, name) for name in wanted} <= listed


def petsc_facts(comm):
    from petsc4py import PETSc

    return PETSc.COMM_WORLD.size, PETSc.Sys.hasExternalPackage("mumps")


@pytest.mark.cluster
def test_petsc_has_mumps_and_shares_the_mpi_library():
    assert on_ranks(2, petsc_facts) == [(2, True)] * 2


@pytest.mark.cluster
def test_srun_joins_two_ranks(node):
    program = "from pmaxf.parallel.launch import start_team; print(start_team().sum(1))"
    assert slurm("srun", "--mpi=pmi2", "-K1", "-n2", sys.executable, "-c", program).split() == ["2", "2"]
