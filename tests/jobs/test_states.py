"""SLURM's answers that the test SLURM cannot give: accounting, lost nodes, outages and files that come late."""

import os
import shlex
import shutil
import subprocess
import sys
import threading

import pytest

import pmaxf
from pmaxf.jobs.folder import write_json

# Every code in squeue(1).
CODES = {
    "pending": "PENDING CONFIGURING REQUEUED REQUEUE_FED REQUEUE_HOLD RESV_DEL_HOLD SPECIAL_EXIT REVOKED",
    "running": "RUNNING COMPLETING RESIZING SIGNALING STAGE_OUT STOPPED SUSPENDED",
    "completed": "COMPLETED",
    "cancelled": "CANCELLED",
    "failed": "FAILED BOOT_FAIL DEADLINE NODE_FAIL OUT_OF_MEMORY PREEMPTED TIMEOUT",
}


@pytest.fixture
def answer(workplace, monkeypatch):
    """Set what a stand-in for one of SLURM's commands prints."""
    (folder := workplace.parent / "bin").mkdir()
    monkeypatch.setenv("PATH", str(folder))

    def answer(program, text, code=0):
        says = f"printf '%s\\n' {shlex.quote(text)} >&{1 + code}"
        (folder / program).write_text(f"#!/bin/sh\necho {program} >>'{folder}/calls'\n{says}\nexit {code}\n")
        (folder / program).chmod(0o755)

    answer("sbatch", "41")
    answer("squeue", "")
    return answer


@pytest.fixture
def job(answer):
    return pmaxf.submit("elastic problem.h5")


def test_every_state_code_has_its_meaning(job, answer, monkeypatch):
    monkeypatch.setattr("pmaxf.jobs.status.SECONDS_TO_APPEAR", 0)
    for state, codes in CODES.items():
        for code in codes.split():
            job.folder.verdict(0).unlink(missing_ok=True)
            answer("squeue", f"41|{code}|None|{job.folder.script}")
            assert job.state == state, code


def test_an_ending_is_remembered_when_slurm_forgets(job, answer):
    answer("squeue", f"41|OUT_OF_MEMORY|OutOfMemory|{job.folder.script}")
    assert job.state == "failed"
    answer("squeue", "")
    assert "OUT_OF_MEMORY" in job.status().tasks[0].reason


@pytest.mark.parametrize(("said", "state"), [("CANCELLED by 1000", "cancelled"), ("NODE_FAIL", "failed")])
def test_accounting_tells_of_a_forgotten_job(job, answer, said, state):
    job.folder.log(0).touch()
    answer("sacct", f"41|{said}|None|sbatch --parsable {job.folder.script}")
    assert job.state == state


def test_a_controller_that_does_not_answer_has_not_forgotten(job, answer):
    answer("squeue", "slurm_load_jobs error: Unable to contact slurm controller", code=1)
    (task,) = job.status().tasks
    assert task.state == "pending" and "Unable to contact" in task.reason


def test_a_number_that_has_passed_to_another_job_is_not_cancelled(job, answer):
    job.folder.log(0).touch()
    answer("squeue", "41|RUNNING|None|/home/me/other/job.sh")
    answer("scancel", "this must not be called", code=1)
    job.cancel()
    assert job.state == "failed"


def test_a_refusal_by_sbatch_is_passed_on_and_leaves_no_job(answer, workplace):
    answer("sbatch", "sbatch: error: Invalid account", code=1)
    with pytest.raises(pmaxf.InputError, match="Invalid account"):
        pmaxf.submit("elastic problem.h5", account="none")
    assert os.listdir(next(workplace.parent.glob("jobs*"))) == []


def test_a_dry_run_calls_no_slurm_command(answer, run, workplace):
    answer("scontrol", "DefMemPerCPU=1")
    run("submit", "--dry-run", "--", "elastic", "problem.h5")
    assert not (workplace.parent / "bin" / "calls").exists()
    assert "--mem-per-cpu" in pmaxf.submit("elastic problem.h5").folder.script.read_text()


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        ({"nodes": 4}, "4 nodes, but can get at most 3 in the partition batch"),
        ({"ranks": 41}, "41 cores, but can get at most 40"),
        ({"threads": 17}, "17 cores on a node, but can get at most 16"),
        ({"time": "3-0"}, "a time of 3-0, but can get at most 2 days"),
        ({"nodes": 3, "ranks": 24, "time": "2-0"}, None),
        ({"nodes": 4, "partition": "batch,wide"}, None),
    ],
)
def test_a_job_too_large_for_its_partition_is_queued_with_a_warning(answer, caplog, options, warning):
    answer("sinfo", "batch*|1-3|2-00:00:00|3|8\nbatch*|1-3|2-00:00:00|1|16\nwide|1-infinite|infinite|9|8")
    assert pmaxf.submit("info problem.h5", **options).id == "41"
    assert warning in caplog.text if warning else not caplog.text


def test_a_job_is_not_over_until_its_report_and_result_have_arrived(job, answer, run):
    run("elastic", "problem.h5", "-o", "late.h5")
    answer("squeue", f"41|COMPLETED|None|{job.folder.script}")
    assert job.state == "running"
    answer("squeue", "")
    assert job.state == "running"
    report = {"state": "completed", "reason": "", "final": True, "exit_code": 0, "summary": {"status": "optimal"}}
    write_json(job.folder.report(0), report)
    threading.Timer(0.1, shutil.move, ["late.h5", job.folder.result(0)]).start()
    assert job.result().status == "optimal"


def supervise(job, program, restarts=0):
    """Run a Python program as the job's task."""
    command = [sys.executable, "-m", "pmaxf.jobs.supervisor", job.folder.path, "0", "--warning=9", "--requeues=1", "--"]
    environment = os.environ | {"SLURM_JOB_ID": "41"} | ({"SLURM_RESTART_COUNT": str(restarts)} if restarts else {})
    subprocess.run([*command, sys.executable, "-c", program], env=environment)


def test_a_preempted_task_is_pending_until_it_leaves_the_queue(job, answer):
    answer("squeue", "RUNNING|None|2026-01-01T10:00:00")
    supervise(job, "exit(143)")
    answer("squeue", "Unable to contact slurm controller", code=1)
    assert job.state == "pending"
    answer("squeue", "")
    (task,) = job.status().tasks
    assert task.state == "failed" and "preempted" in task.reason


def test_a_task_that_completed_in_its_grace_time_is_not_run_again(job):
    for restarts in (0, 1):
        supervise(job, "print(file=open('runs', 'a'))", restarts)
    assert job.state == "completed" and os.path.getsize("runs") == 1
