"""What a site adds to a plain queue: preemption, caps on memory, interactive shells and several nodes."""

import os
import pty
import subprocess
from pathlib import Path

import pytest

import pmaxf
from tests.cluster.node import release, slurm
from tests.jobs.support import ENDLESS, checkpointed_count, elastic_optimum
from tests.waiting import until

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("compiled", "workplace", "node")]

SRUN = "srun --mpi=pmi2"


def preempt(job):
    """Ask for the job's node in a partition that outranks it, and wait until the job is back in the queue."""
    urgent = slurm("sbatch", "--parsable", "--partition=urgent", "--ntasks=2", "--wrap=true")
    until(lambda: slurm("squeue", "-h", "-j", job.id, "-o", "%T") == "PENDING", explain=job.log)
    slurm("scancel", urgent, check=False)


def test_a_job_preempted_with_grace_time_resumes_and_keeps_its_requeues():
    job = pmaxf.submit(ENDLESS, ranks=2, launcher=SRUN, time=120, warning=1800, requeues=1)
    checkpointed_count(job)
    preempt(job)
    (task,) = job.status().tasks
    assert (task.state, task.requeues) == ("pending", 0) and "it was preempted" in job.log()

    job.folder.progress(0).unlink()
    release(job.id)
    checkpointed_count(job)
    slurm("scancel", "--batch", "--signal=USR1", job.id)
    until(lambda: job.state != "running", explain=job.log)
    (task,) = job.status().tasks
    assert (task.state, task.requeues) == ("pending", 1) and "resuming from" in job.log()
    job.cancel()
    assert job.wait().state == "cancelled"


def test_a_step_takes_the_cpus_that_slurm_adds_for_its_memory():
    Path("show").write_text('#!/bin/sh\necho "the step has $SLURM_CPUS_ON_NODE CPUs" >&2\nexec "$@"\n')
    Path("show").chmod(0o755)
    options = {"partition": "capped", "sbatch": ["--mem-per-cpu=800M"], "launcher": f"{SRUN} ./show"}
    job = pmaxf.submit("elastic problem.h5", ranks=2, **options)
    assert job.result().ranks == 2 and job.log().count("the step has 4 CPUs") == 2, job.log()


def test_a_serial_command_outlasts_the_idle_ranks_under_srun():
    program = "import sys, time, pmaxf.cli.problem_files as files, pmaxf.cli.main as cli\n"
    program += "real = files.declare_generate\n"
    program += "files.declare_generate = lambda parser: (time.sleep(3), real(parser))\n"
    program += "sys.exit(cli.main())"
    words = ["generate", "feasible", "-m", 5, "-n", 2, "-o", "made.h5"]
    slurm(*SRUN.split(), "-n2", "-K0", "-W1", "python", "-c", program, *words)
    assert pmaxf.read("made.h5").m == 5

    script = f'if [ "$SLURM_PROCID" = 0 ]; then python -m pmaxf {" ".join(map(str, words))} -m 6; fi; true'
    slurm(*SRUN.split(), "-n2", "--time=1", "sh", "-c", script)  # here it must not wait for the other rank
    assert pmaxf.read("made.h5").m == 6


@pytest.mark.parametrize("mpi", ["none", "pmi2"])
def test_commands_and_steps_inside_an_interactive_shell(mpi):
    solve = "python -m pmaxf elastic problem.h5"
    Path("typed").write_text(
        f"{solve} -o alone.h5\n"
        f"mpiexec -launcher fork -n 2 {solve} -o mpiexec.h5 </dev/null\n"
        f"{SRUN} --overlap -n2 {solve} -o step.h5 </dev/null\n"
        + (f"srun --overlap -n2 {solve} -o repeated.h5 </dev/null 2>refusal\n" if mpi == "none" else "")
    )
    keyboard, terminal = pty.openpty()
    command = ["srun", f"--mpi={mpi}", "--pty", "-n2", "bash"]
    with subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal) as shell:
        try:
            os.write(keyboard, b". ./typed &>log; exit\n")
            shell.wait(120)
        finally:
            shell.kill()
            os.close(keyboard)
            os.close(terminal)
    ranks = {path.stem: pmaxf.read_result(path).ranks for path in Path().glob("*.h5") if path.stem != "problem"}
    assert ranks == {"alone": 1, "mpiexec": 2, "step": 2}, Path("log").read_text()
    assert mpi != "none" or "each would repeat the whole job" in Path("refusal").read_text()


def test_a_job_that_its_partition_cannot_hold_gets_a_warning(caplog):
    pmaxf.submit("info problem.h5", ranks=6, partition="both", sbatch=["--hold"])
    assert not caplog.text
    pmaxf.submit("info problem.h5", nodes=2)
    assert "2 nodes, but can get at most 1 in the partition debug" in caplog.text


def test_a_job_on_two_nodes():
    job = pmaxf.submit("elastic problem.h5", nodes=2, ranks=3, partition="both", launcher=SRUN)
    result = job.result()
    assert result.ranks == 3 and result.objective == pytest.approx(elastic_optimum("problem.h5"), rel=1e-7)
    assert slurm("squeue", "-h", "--states=all", "-j", job.id, "-o", "%D") == "2"
