"""The batch script of a job. Users' words reach it as text, whatever they contain."""

import math
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable

from pmaxf.errors import InputError
from pmaxf.jobs.options import JobOptions, sbatch_names
from pmaxf.jobs.submission import Submission
from pmaxf.version import __version__

# -P keeps a stray random.py or numpy/ in the job's folder from being imported.
PYTHON_MODULE = (sys.executable, "-P", "-m")
# --kill-on-bad-exit=1 sends only SIGTERM at first, and ranks that wait for a dead one cannot act on it.
_END_WITH_A_DEAD_RANK = ("--kill-on-bad-exit=0", "--wait=4")
# srun does not inherit the CPUs a task in every release. They may be more than were asked for: past a site's
# MaxMemPerCPU SLURM adds CPUs, and a step gets only the memory of the CPUs that it takes.
_STEP_TAKES_THE_JOBS_CPUS = 'export SRUN_CPUS_PER_TASK="${SLURM_CPUS_PER_TASK:-1}"'
_PLAIN_BYTES = set(range(ord(" "), ord("~") + 1)) - set(b"'\\")  # inside $'...'


def render(submission: Submission) -> str:
    options = submission.options
    lines = ["#!/bin/bash", f"# Written by pmaxf {__version__}.", *(f"# {note}" for note in submission.notes)]
    if not submission.local:
        lines += [f"#SBATCH {_directive(option)}" for option in sbatch_options(submission)]
    lines += ["", f"cd {quote(submission.directory)} || exit 1", *options.setup.splitlines()]
    if options.modules:
        lines.append(f"module load {_joined(options.modules)} || exit 1")
    lines += _thread_settings(submission)
    if _uses_srun(options) and not submission.local:
        lines.append(_STEP_TAKES_THE_JOBS_CPUS)
    lines.append("")
    if submission.is_array:
        lines.append(f"case {'$1' if submission.local else '$SLURM_ARRAY_TASK_ID'} in")
        for number in range(len(submission.tasks)):
            lines += [f"{number})", *("    " + line for line in _command(submission, number)), "    ;;"]
        lines.append("esac")
    else:
        lines += _command(submission, 0)
    return "\n".join(lines) + "\n"


def sbatch_options(submission: Submission) -> list[str]:
    options = submission.options
    asked = {
        "name": options.name or f"pmaxf-{submission.tasks[0].name}",
        "nodes": options.nodes,
        "ranks_per_node": options.ranks_per_node,
        "threads": options.threads or (1 if _uses_srun(options) else None),  # so that SLURM_CPUS_PER_TASK is set
        "time": options.time,
        "memory": options.memory,
        "ranks": options.total_ranks,
        "partition": options.partition,
        "account": options.account,
    }
    words = [f"{sbatch_names(name)[0]}={value}" for name, value in asked.items() if value is not None]
    if submission.is_array:
        at_once = f"%{options.max_running}" if options.max_running else ""
        words.append(f"--array=0-{len(submission.tasks) - 1}{at_once}")
    if any(task.is_resumable for task in submission.tasks):
        words.append(f"--signal=B:USR1@{options.warning_seconds}")  # B: to the script, which is the supervisor
        if options.requeues:
            words.append("--requeue")
    return [*words, "--open-mode=append", *options.sbatch]


def quote(word: object) -> str:
    """One word for bash. Control characters and undecodable bytes are escaped: sbatch refuses a script with CR LF."""
    if (text := str(word)).isprintable():
        return shlex.quote(text)
    escaped = (chr(byte) if byte in _PLAIN_BYTES else f"\\x{byte:02x}" for byte in os.fsencode(text))
    return f"$'{''.join(escaped)}'"


def default_launcher() -> str:
    """The mpiexec of this Python's environment, which matches its MPI library, or else that on PATH."""
    return shutil.which("mpiexec", path=os.path.dirname(sys.executable)) or "mpiexec"


def _launcher(options: JobOptions) -> list[str]:
    """The words that start the ranks. One rank needs none, and so no MPI library."""
    if options.total_ranks == 1:
        return []
    program, *flags = options.launcher or (default_launcher(),)
    if not (shutil.which(program) or options.modules or options.setup):
        raise InputError(
            f"Several ranks need {program}, which is not on PATH. Load your site's MPI module, "
            "name another launcher with --launcher, or install the mpich extra."
        )
    return [program, "-n", str(options.total_ranks), *(_END_WITH_A_DEAD_RANK if _uses_srun(options) else ()), *flags]


def _uses_srun(options: JobOptions) -> bool:
    return options.total_ranks > 1 and bool(options.launcher) and os.path.basename(options.launcher[0]) == "srun"


def _thread_settings(submission: Submission) -> list[str]:
    """A rank has one thread, unless more were asked for or the job has whole nodes to itself."""
    options = submission.options
    if options.threads is None and not (submission.local or options.passes("--exclusive")):
        return ["export OMP_NUM_THREADS=1"]
    lines = []
    if options.total_ranks > 1:  # Open MPI would tie each rank to one core, however many threads it has
        lines.append("export OMPI_MCA_hwloc_base_binding_policy=none")
    if options.threads:
        lines.append(f"export OMP_NUM_THREADS={options.threads}")
    return lines


def _command(submission: Submission, number: int) -> list[str]:
    """The two lines that run one task under the supervisor."""
    options, task = submission.options, submission.tasks[number]
    supervisor = [*PYTHON_MODULE, "pmaxf.jobs.supervisor", submission.folder.path, number]
    if task.is_resumable:
        supervisor.append(f"--warning={options.warning_seconds}")
    if task.own_checkpoint:
        supervisor.append(f"--discard={task.own_checkpoint}")
    supervisor.append("--local" if submission.local else f"--requeues={options.requeues}")
    if submission.local and options.time_limit < math.inf:
        supervisor.append(f"--time={options.time_limit}")
    command = [*_launcher(options), *PYTHON_MODULE, "pmaxf", *task.words]
    return [f"exec {_joined(supervisor)} -- \\", f"    {_joined(command)}"]


def _joined(words: Iterable[object]) -> str:
    return " ".join(map(quote, words))


def _directive(option: str) -> str:
    """sbatch splits these lines itself, and knows only quotes and backslashes."""
    return option if shlex.quote(option) == option else '"' + re.sub(r'["\\]', r"\\\g<0>", option) + '"'
