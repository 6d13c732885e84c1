"""Refuse work that cannot fit in memory before it allocates."""

import os
import resource

import psutil

from pmaxf.errors import InputError
from pmaxf.parallel.team import Team


def require_memory(team: Team, needed: float, what: str, remedy: str) -> None:
    """Raise on every rank unless each can allocate its `needed` bytes more. Collective."""
    if team.max(float(needed)) < 2**26:
        return
    on_node = sum(team.on_this_node(needed))
    with team.together():
        for wanted, free in ((on_node, _free_on_node()), (needed, _free_in_process())):
            if wanted > free:
                raise InputError(
                    f"{what} needs {format_bytes(wanted)} of memory where {format_bytes(free)} is free. {remedy}"
                )


def format_bytes(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} PB"


def _free_on_node() -> float:
    per_node, per_cpu, cpus = map(_slurm_number, ("SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_CPUS_ON_NODE"))
    return min(psutil.virtual_memory().available, (per_node or per_cpu * cpus) * 2**20 or float("inf"))


def _slurm_number(name: str) -> int:
    value = os.environ.get(name, "")
    return int(value) if value.isdigit() else 0


def _free_in_process() -> float:
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return float("inf") if limit == resource.RLIM_INFINITY else limit - psutil.Process().memory_info().vms
