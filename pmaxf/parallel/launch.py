"""Join the ranks that a launcher started. MPI is loaded only when there are several."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pmaxf.errors import InputError

if TYPE_CHECKING:
    from pmaxf.parallel.team import Team

# The variables for the size and the rank, and the launcher that sets them. mpiexec inside a SLURM job
# inherits SLURM's, which then count its daemons, so those come last.
_LAUNCHERS = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "Open MPI's mpiexec"),
    ("PMI_SIZE", "PMI_RANK", "A PMI launcher (the mpiexec of MPICH or Intel MPI, or srun --mpi=pmi2)"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "srun"),
)
_RANK_ONLY = ("PMIX_RANK", "PALS_RANKID", "PMI_RANK", "PMI_ID")
_SECONDS_TO_AGREE = 5.0


@dataclass(frozen=True)
class Launch:
    """What the environment says about this process. `size` is None if the launcher does not tell."""

    launcher: str = ""
    rank: int = 0
    size: int | None = 1


def launch() -> Launch:
    numbers = {name: int(value) for name, value in os.environ.items() if value.isdecimal()}
    if "SLURM_PTY_PORT" in os.environ:  # a shell under `srun --pty` runs its commands alone
        numbers.pop("SLURM_STEP_NUM_TASKS", None)
    for size, rank, launcher in _LAUNCHERS:
        if size in numbers:
            return Launch(launcher, numbers.get(rank, 0), numbers[size])
    return next((Launch("The launcher", numbers[rank], None) for rank in _RANK_ONLY if rank in numbers), Launch())


def start_team() -> Team:
    """Every rank that was launched with this one, or this process alone. Collective."""
    from pmaxf.parallel.team import Team  # brings NumPy, which --help can do without

    expected = launch()
    if expected.size == 1:
        return Team()
    try:
        import mpi4py

        mpi4py.rc(initialize=False, finalize=True)
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"{expected.launcher} started several ranks, but mpi4py finds no MPI library "
            f"({str(error).splitlines()[0]}). Load your site's MPI module, or run: pip install 'pmaxf[mpich]'"
        ) from None
    if not MPI.Is_initialized():
        speaks_pmi_only = MPI.get_vendor()[0] == "MPICH" and "pmix" not in MPI.Get_library_version().lower()
        if speaks_pmi_only and "OMPI_COMM_WORLD_SIZE" in os.environ:  # it would abort while starting
            raise InputError(
                f"{expected.launcher} started these ranks, but the MPI library is MPICH. Use the mpiexec "
                "that came with this library or, to use Open MPI's, run: pip uninstall mpich"
            )
        MPI.Init_thread()
    world = MPI.COMM_WORLD
    if expected.size not in (None, world.size) or expected.rank >= world.size:
        raise InputError(
            f"{expected.launcher} started {expected.size or 'several'} ranks, but the MPI library "
            f"({MPI.get_vendor()[0]}) joined {world.size}, so each would repeat the whole job. Use the mpiexec "
            "that came with this library; with srun, add --mpi=pmi2 for MPICH or --mpi=pmix for Open MPI."
        )
    return Team(world.Dup())  # the world itself is kept for `all_arrive`


def all_arrive(team: Team) -> bool:
    """Whether every rank of `start_team()` calls this within a few seconds. Unlike a barrier, it cannot hang."""
    if team.size == 1:
        return True
    from mpi4py import MPI

    request, deadline = MPI.COMM_WORLD.Ibarrier(), time.monotonic() + _SECONDS_TO_AGREE
    while not request.Test():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.002)
    return True
