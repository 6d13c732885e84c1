"""How much memory a rank may still take, so that work that cannot fit is refused before it allocates."""

import math
import os
import resource

import psutil

from pmaxf.errors import InputError
from pmaxf.parallel import cgroups
from pmaxf.parallel.team import Team

MOST_COPIED_ENTRIES = 2e7
"""Up to this many entries of a matrix, the MaxF search gives each rank a copy of all rows."""
_NEGLIGIBLE_BYTES = 2**26  # less than the libraries take to load, so not worth the collectives of a check


def require_memory(team: Team, needed: float, what: str, remedy: str) -> None:
    """Raise on every rank unless each can allocate its `needed` bytes more. Collective."""
    if team.max(float(needed)) < _NEGLIGIBLE_BYTES:
        return
    needed_on_node, held_on_node = map(sum, zip(*team.on_this_node((needed, _held())), strict=True))
    with team.together():
        for wanted, free in ((needed_on_node, _free_on_node(held_on_node)), (needed, _free_in_process())):
            if wanted > free:
                raise InputError(
                    f"{what} needs {format_bytes(wanted)} of memory where {format_bytes(free)} is free. {remedy}"
                )


def has_room(team: Team, needed: float) -> bool:
    """Whether every rank can allocate its `needed` bytes more. Collective."""
    try:
        require_memory(team, needed, what="", remedy="")
    except InputError:
        return False
    return True


def total_memory() -> float:
    """The bytes of this machine, or of the container that this process runs in."""
    return min([psutil.virtual_memory().total, *(limit for limit, _ in cgroups.memory_limits())])


def format_bytes(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} PB"


def _held() -> int:
    """This process's bytes, less libraries and mapped files, which ranks share and the system can drop."""
    memory = psutil.Process().memory_info()
    return memory.rss - getattr(memory, "shared", 0)


def _free_on_node(held: float) -> float:
    """The least that the machine, a container and SLURM's grant leave, when the ranks here hold so many bytes."""
    per_node, per_cpu, cpus = map(_slurm_number, ("SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_CPUS_ON_NODE"))
    megabytes = per_node or per_cpu * cpus  # zero outside a job, and where the job has the node's whole memory
    granted = megabytes * 2**20 if megabytes else math.inf
    in_groups = (limit - used for limit, used in cgroups.memory_limits())
    return max(0, min(psutil.virtual_memory().available, granted - held, *in_groups))


def _slurm_number(name: str) -> int:
    value = os.environ.get(name, "")
    return int(value) if value.isdigit() else 0


def _free_in_process() -> float:
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return math.inf if limit == resource.RLIM_INFINITY else limit - psutil.Process().memory_info().vms
