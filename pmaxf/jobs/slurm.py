"""Every call to SLURM's commands, and what its job states mean."""

import math
import os
import re
import subprocess
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pmaxf.errors import InputError
from pmaxf.jobs.folder import JobFolder, JobState
from pmaxf.jobs.values import seconds_of

# From "JOB STATE CODES" in squeue(1). In any other state, such as COMPLETING, a job still holds its nodes.
_STATES = {
    JobState.PENDING: "PENDING CONFIGURING REQUEUED REQUEUE_FED REQUEUE_HOLD RESV_DEL_HOLD SPECIAL_EXIT REVOKED",
    JobState.COMPLETED: "COMPLETED",
    JobState.CANCELLED: "CANCELLED",
    JobState.FAILED: "FAILED BOOT_FAIL DEADLINE LAUNCH_FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED TIMEOUT",
}
# A user's display settings would hide jobs, and a job submitted from within another must not inherit its shape.
_UNWANTED = re.compile(
    r"SQUEUE_|SCANCEL_|SINFO_|SBATCH_(WAIT|ARRAY_INX|SIGNAL|OPEN_MODE)$|PMIX?_(RANK|SIZE|FD)"
    r"|SLURM_(ARRAY|CPU_BIND|CPUS_PER|MEM_PER|NTASKS|PTY|RESTART|STEP)"
)
# sinfo has a line for each kind of node in a partition, such as batch*|1-16|2-00:00:00|40|128.
_PARTITION_LINE = re.compile(
    r"(?P<name>[^|*]+)(?P<star>\*)?\|(?:\d+-)?(?:infinite|(?P<most_nodes>\d+))\|(?P<time>infinite|(?:\d+-)?\d+(?::\d+)+)"
    r"\|(?P<nodes>\d+)\|(?P<cores>\d+)"
)
# squeue and sacct give a task as JOB_TASK|STATE|REASON|SCRIPT, and sacct may add words to the state.
_TASK_LINE = re.compile(r"\d+(?:_(?P<task>\d+))?\|(?P<code>\w+)[^|]*\|(?P<reason>[^|]*)\|.*/(?P<folder>[^/]+)/job\.sh")
_SECONDS_FOR_ADVICE = 5.0  # if the controller is down, let sbatch say so


class SlurmError(InputError):
    """A SLURM command is missing, or it refused."""


class Entry(NamedTuple):
    """What SLURM says of one task."""

    code: str
    """Its state in SLURM's words, such as NODE_FAIL."""
    reason: str = ""

    @property
    def state(self) -> JobState:
        return next((state for state, codes in _STATES.items() if self.code in codes.split()), JobState.RUNNING)

    def __str__(self) -> str:
        if self.reason:
            return f"SLURM says {self.code} ({self.reason})"
        return "" if self.code == "RUNNING" else f"SLURM says {self.code}"


class Partition(NamedTuple):
    """The most that one job can get in a partition."""

    name: str
    is_default: bool
    most_nodes: int
    cores: int
    cores_on_node: int
    time_limit: float


IN_GRACE_TIME = Entry("PREEMPTED", "GraceTime")

Entries = dict[tuple[str, int], Entry]
"""By the name of the job's folder, and the task."""


def submit(script: Path, options: list[str]) -> tuple[str, str]:
    """The job's number, and its cluster if that is not the default one."""
    said = _run("sbatch", "--parsable", *options, str(script))
    if not (match := re.search(r"^(\d+)(?:;(\S+))?$", said, re.MULTILINE)):
        raise SlurmError(f"sbatch gave no job number; check its options. It said: {said.strip()}")
    return match[1], match[2] or ""


def queue(folders: list[JobFolder], cluster: str = "") -> Entries:
    """The tasks of these jobs that SLURM remembers. Raises if it does not answer, which is not to have forgotten."""
    options = ("--all", "--array", "--states=all", f"--user={os.getuid()}", "--format=%i|%T|%r|%o")
    return _entries(_run("squeue", "--noheader", *options, cluster=cluster), folders)


def accounting(folder: JobFolder, job: str, cluster: str = "") -> Entries:
    """How a forgotten job's tasks ended, if the cluster keeps accounts."""
    with suppress(SlurmError):
        options = ("--allocations", "--parsable2", f"--jobs={job}", "--format=JobID,State,Reason,SubmitLine")
        entries = _entries(_run("sacct", "--noheader", *options, cluster=cluster), [folder])
        return {task: Entry(entry.code) for task, entry in entries.items() if entry.state.is_final}
    return {}


def cancel(job: str, cluster: str = "") -> None:
    _run("scancel", job, cluster=cluster)


def own_entry() -> Entry:
    """What SLURM says of the task that calls this. A preempted task stays RUNNING through its grace time."""
    columns = "--Format=State:|,Reason:|,PreemptTime:"
    said = _run("squeue", "--noheader", "--all", "--states=all", f"--jobs={_this_task()}", columns)
    if not (match := re.match(r"(\w+)\|([^|]*)\|(.*)", said.strip())):
        raise SlurmError(f"squeue does not list job {_this_task()}.")
    code, reason, preempted_at = match.groups()
    return IN_GRACE_TIME if code == "RUNNING" and re.search(r"\d", preempted_at) else Entry(code, reason)


def requeue_this_task() -> None:
    _run("scontrol", "requeue", _this_task())


def _this_task() -> str:
    # The last task of an array has the whole array's number as its own, so name it by its index.
    array, index = os.environ.get("SLURM_ARRAY_JOB_ID"), os.environ.get("SLURM_ARRAY_TASK_ID")
    return f"{array}_{index}" if array else os.environ.get("SLURM_JOB_ID", "")


def default_memory(partition: str | None, cores: int) -> float:
    """The bytes that a job with `cores` on a node gets without asking. Infinite if there is no limit, or no answer."""
    with suppress(SlurmError, subprocess.TimeoutExpired):
        wanted = f"PartitionName={partition.split(',')[0]} " if partition else " Default=YES "
        lines = _run("scontrol", "--oneliner", "show", "partition", timeout=_SECONDS_FOR_ADVICE).splitlines()
        said = "".join(line for line in lines if wanted in line)  # first, since it overrides the cluster's default
        said += _run("scontrol", "show", "config", timeout=_SECONDS_FOR_ADVICE)
        if match := re.search(r"DefMemPer(CPU|Node)\s*=\s*([1-9]\d*)", said):
            return int(match[2]) * 2**20 * (cores if match[1] == "CPU" else 1)
    return math.inf


def partitions() -> list[Partition]:
    """Empty if SLURM does not answer."""
    try:
        said = _run("sinfo", "--noheader", "--all", "--exact", "--format=%P|%s|%l|%D|%c", timeout=_SECONDS_FOR_ADVICE)
    except (SlurmError, subprocess.TimeoutExpired):
        return []
    kinds_of_node = defaultdict(list)
    for line in filter(None, map(_PARTITION_LINE.fullmatch, said.splitlines())):
        kinds_of_node[line["name"]].append(line)
    return [_partition(lines) for lines in kinds_of_node.values()]


def _partition(lines: list[re.Match[str]]) -> Partition:
    first = lines[0]
    nodes = sum(int(line["nodes"]) for line in lines)
    return Partition(
        first["name"],
        is_default=bool(first["star"]),
        most_nodes=min(nodes, int(first["most_nodes"] or nodes)),
        cores=sum(int(line["nodes"]) * int(line["cores"]) for line in lines),
        cores_on_node=max(int(line["cores"]) for line in lines),
        time_limit=seconds_of(first["time"]),
    )


def _entries(listing: str, folders: list[JobFolder]) -> Entries:
    """A job is known by its script's folder, because a number may have passed to another job."""
    names = {folder.path.name for folder in folders}
    entries = {}
    for line in listing.splitlines():
        if (found := _TASK_LINE.fullmatch(line.strip())) and found["folder"] in names:
            reason = "" if found["reason"] == "None" else found["reason"]
            entries[found["folder"], int(found["task"] or 0)] = Entry(found["code"], reason)
    return entries


def _run(program: str, *arguments: str, cluster: str = "", timeout: float | None = None) -> str:
    command = [program, *([f"--clusters={cluster}"] if cluster else []), *arguments]
    environment = {name: value for name, value in os.environ.items() if not _UNWANTED.match(name)}
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env=environment,
            timeout=timeout,
        )
    except FileNotFoundError:
        raise SlurmError(f"{program} is not on PATH. Use the cluster's login node, or submit with --local.") from None
    if done.returncode:
        raise SlurmError(f"{program} failed: {' '.join(done.stderr.split())}")
    return done.stdout
