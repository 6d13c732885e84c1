"""What a job asks for, declared once. The flags of `pmaxf submit` and the config file's keys come from this class."""

import dataclasses
import difflib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pmaxf.errors import InputError
from pmaxf.jobs.values import (
    as_count,
    as_duration,
    as_line,
    as_memory,
    as_sbatch_options,
    as_shell_lines,
    as_words,
    seconds_of,
)

MEMORY_FLAGS = ("--mem-per-cpu", "--mem-per-gpu")
"""The other ways to ask sbatch for memory, which exclude --mem."""

_USUAL_WARNING = 120  # seconds
_SHORTEST_LIMIT = 60  # SLURM rounds a time limit up to whole minutes
_LONGEST_WARNING = 2**16 - 1  # sbatch takes no more

# Options of sbatch that would take a job out of pmaxf's sight.
_RESERVED = {
    ("--array", "-a"): "make an array with --each",
    ("--chdir", "-D"): "submit from the folder that the job should run in",
    ("--open-mode",): "the log is kept across requeues",
    ("--signal",): "use --warning",
    ("--test-only",): "use --dry-run",
    ("--wait", "-W"): "use pmaxf wait",
    ("--wrap",): "give the command after --",
}


def _option(check: Callable[[Any], Any], meaning: str, *aliases: str, default: Any = None) -> Any:
    return field(default=default, metadata={"check": check, "help": meaning, "aliases": aliases})


@dataclass(frozen=True)
class JobOptions:
    """Aliases are sbatch's names for the same thing."""

    nodes: int | None = _option(as_count, "nodes", "-N")
    ranks: int | None = _option(as_count, "MPI ranks in all; by default one for each node", "--ntasks", "-n")
    ranks_per_node: int | None = _option(as_count, "MPI ranks on each node", "--ntasks-per-node")
    threads: int | None = _option(as_count, "cores for each rank", "--cpus-per-task", "-c")
    time: str | None = _option(as_duration, "time limit, as minutes, H:MM:SS or DAYS-HOURS", "-t")
    memory: str | None = _option(as_memory, "memory for each node, such as 64G", "--mem")
    partition: str | None = _option(as_line, "SLURM partition", "-p")
    account: str | None = _option(as_line, "account to charge", "-A")
    name: str | None = _option(as_line, "the job's name in the queue", "--job-name", "-J")
    requeues: int = _option(
        lambda value: as_count(value, 0), "times that a solver may requeue itself at the time limit", default=3
    )
    warning: int | None = _option(
        as_count, "seconds before the time limit to checkpoint and stop; by default 120, or a quarter of a short limit"
    )
    max_running: int | None = _option(as_count, "tasks of an array that run at once; with --local, one by default")
    launcher: tuple[str, ...] = _option(as_words, "what starts the ranks, such as 'srun --mpi=pmix'", default=())
    modules: tuple[str, ...] = _option(as_words, "environment modules to load", default=())
    setup: str = _option(as_shell_lines, "shell lines to run before the modules are loaded", default="")
    sbatch: tuple[str, ...] = _option(as_sbatch_options, "other options for sbatch", default=())

    def __post_init__(self) -> None:
        if self.nodes and self.total_ranks < self.nodes:
            raise InputError(f"{self.total_ranks} ranks cannot fill {self.nodes} nodes; ask for more ranks.")
        if self.nodes and self.ranks_per_node and self.total_ranks > self.nodes * self.ranks_per_node:
            raise InputError(
                f"{self.total_ranks} ranks do not fit at {self.ranks_per_node} a node; ask for more nodes."
            )
        if self.warning and self.warning >= min(self.time_limit, _LONGEST_WARNING + 1):
            raise InputError(f"warning is {self.warning} s; keep it under the time limit, and under 65,536.")
        for names, remedy in _RESERVED.items():
            if self.passes(*names):
                raise InputError(f"pmaxf submit does not pass on {names[0]}; {remedy}.")
        for option in dataclasses.fields(self):
            if option.metadata["aliases"] and self.passes(*sbatch_names(option.name)):
                raise InputError(f"Give {option.name} under its own name, not among the other options for sbatch.")

    def passes(self, *names: str) -> bool:
        """Whether one of these is among the other options for sbatch."""
        return any(_name_of(option) in names for option in self.sbatch)

    @property
    def total_ranks(self) -> int:
        return self.ranks or (self.nodes or 1) * (self.ranks_per_node or 1)

    @property
    def time_limit(self) -> float:
        return seconds_of(self.time or "unlimited")

    @property
    def warning_seconds(self) -> int:
        return self.warning or int(min(_USUAL_WARNING, max(self.time_limit, _SHORTEST_LIMIT) / 4))


_FIELDS = {option.name: option for option in dataclasses.fields(JobOptions)}


def flags(name: str) -> tuple[str, ...]:
    """The spellings of an option on the command line, its own first."""
    return ("--" + name.replace("_", "-"), *_FIELDS[name].metadata["aliases"])


def sbatch_names(name: str) -> tuple[str, ...]:
    """sbatch's spellings of an option, the long one first."""
    own, *aliases = flags(name)
    return tuple(aliases) if aliases[0].startswith("--") else (own, *aliases)


def _name_of(option: str) -> str:
    """--qos from --qos=long, and -C from -Cxeon."""
    return option.partition("=")[0] if option.startswith("--") else option[:2]


def checked(values: Mapping[str, Any], also_known: Iterable[str] = ()) -> dict[str, Any]:
    """The arguments of `JobOptions` from what a user wrote. None stands for what was not given.

    A key may be any long flag of an option. `also_known` are further keys to suggest for a misspelt one.
    """
    names = {flag[2:].replace("-", "_"): name for name in _FIELDS for flag in flags(name) if flag.startswith("--")}
    result: dict[str, Any] = {}
    for key, value in values.items():
        if (name := names.get(key.lower().replace("-", "_"))) is None:
            nearest = difflib.get_close_matches(key.lower(), [*names, *also_known], 1)
            remedy = f"Did you mean {nearest[0]!r}?" if nearest else f"The options are {', '.join(_FIELDS)}."
            raise InputError(f"There is no job option {key!r}. {remedy}")
        if name in result:
            raise InputError(f"{name} is given twice; keep one.")
        try:
            if value is not None:
                result[name] = _FIELDS[name].metadata["check"](value)
        except ValueError as wanted:
            raise InputError(f"{key} is {value!r}; give {wanted}.") from None
    return result
