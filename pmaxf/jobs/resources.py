"""Compare what a job needs with what it will get: its memory with the grant, and its size with the partition."""

from __future__ import annotations

import dataclasses
import math
import os
from datetime import timedelta

from pmaxf.errors import InputError
from pmaxf.jobs import slurm
from pmaxf.jobs.options import MEMORY_FLAGS, JobOptions
from pmaxf.jobs.submission import Submission
from pmaxf.jobs.values import bytes_of
from pmaxf.parallel.memory import format_bytes, total_memory

_SEARCHING_COMMANDS = ("maxf", "tolerate", "repair")  # each of their ranks may hold a copy of all rows


def with_memory(submission: Submission, dry_run: bool) -> Submission:
    """Refuse a problem that cannot fit, and ask for the estimate where the site's default would be too little.

    A dry run does not call SLURM, so it cannot know that default.
    """
    if not any(task.sizes for task in submission.tasks):
        return submission
    options = submission.options
    ranks = _ranks_on_node(submission)
    granted = total_memory() if submission.local else bytes_of(options.memory or "0")  # 0 if it is left to SLURM

    estimate = ranks * _bytes_per_rank(submission, streams_by_default=False)
    note = f"About {format_bytes(estimate)} of memory is needed on each node, for {ranks} rank(s)."
    if 0 < granted < estimate and any(task.sizes and task.stream is None for task in submission.tasks):
        estimate = ranks * _bytes_per_rank(submission, streams_by_default=True)
        note += f" Rows that do not fit are streamed, which takes about {format_bytes(estimate)}."

    unstreamed = [task.sizes.matrix_bytes for task in submission.tasks if task.sizes and task.stream is False]
    least = max(unstreamed, default=0) * ranks / options.total_ranks
    if 0 < granted < least:
        raise InputError(
            f"A alone takes {format_bytes(least)} on each node, where the job has {format_bytes(granted)}. "
            f"{note} Ask for more memory or more nodes, or let the rows be streamed."
        )

    is_left_to_slurm = not (submission.local or options.memory or options.passes(*MEMORY_FLAGS))
    cores = ranks * (options.threads or 1)
    if 0 < granted < estimate:
        note += f" The job has only {format_bytes(granted)}, so it may be killed."
    elif is_left_to_slurm and dry_run:
        note += " Submitting asks for that if the site's default is less."
    elif is_left_to_slurm and slurm.default_memory(options.partition, cores) < estimate:
        # Asked for by the core, it stays right however SLURM spreads the ranks over nodes.
        per_core = f"--mem-per-cpu={math.ceil(estimate / cores / 2**20)}M"
        options = dataclasses.replace(options, sbatch=(*options.sbatch, per_core))
        note += " That is over the site's default, so it is asked for. To stream instead, set --memory."
    return dataclasses.replace(submission, options=options, notes=(*submission.notes, note), memory_per_node=estimate)


def _ranks_on_node(submission: Submission) -> int:
    """The most that one node may get."""
    options = submission.options
    if submission.local:
        return options.total_ranks
    return min(options.total_ranks, options.ranks_per_node or math.ceil(options.total_ranks / (options.nodes or 1)))


def _bytes_per_rank(submission: Submission, streams_by_default: bool) -> int:
    """For the largest task."""
    estimates = []
    for task in submission.tasks:
        if task.sizes:
            streams = streams_by_default if task.stream is None else task.stream
            searches = task.name in _SEARCHING_COMMANDS
            estimates.append(task.sizes.memory_per_rank(submission.options.total_ranks, streams, searches))
    return max(estimates)


def partition_warning(options: JobOptions) -> str | None:
    """A warning if the job is too large for every partition that it may run in.

    By default SLURM accepts such a job and leaves it pending for ever. It is no error, because a site's plugin may move
    the job to another partition, and a QOS may lift the limits.
    """
    if options.passes("--clusters", "--cluster", "-M"):  # sinfo would describe another cluster
        return None
    named = options.partition or os.environ.get("SBATCH_PARTITION")
    candidates = [one for one in slurm.partitions() if (one.name in named.split(",") if named else one.is_default)]
    excesses = [_excess(options, partition) for partition in candidates]
    if not excesses or not all(excesses):
        return None
    return (
        f"The job asks for {excesses[0]} in the partition {candidates[0].name}, so it may never start. "
        "Cancel it, and ask for less or for another --partition."
    )


def _excess(options: JobOptions, partition: slurm.Partition) -> str | None:
    """The first thing of which the job asks for more than the partition allows."""
    threads = options.threads or 1
    ranks_on_node = math.ceil(options.total_ranks / options.nodes) if options.nodes else 1
    ranks_on_node = max(ranks_on_node, min(options.ranks_per_node or 1, options.total_ranks))
    nodes = options.nodes or math.ceil(options.total_ranks / (options.ranks_per_node or options.total_ranks))
    counts = {
        "nodes": (nodes, partition.most_nodes),
        "cores": (options.total_ranks * threads, partition.cores),
        "cores on a node": (ranks_on_node * threads, partition.cores_on_node),
    }
    for noun, (asked, most) in counts.items():
        if asked > most:
            return f"{asked:,} {noun}, but can get at most {most:,}"
    if options.time and partition.time_limit < options.time_limit:
        return f"a time of {options.time}, but can get at most {timedelta(seconds=partition.time_limit)}"
    return None
