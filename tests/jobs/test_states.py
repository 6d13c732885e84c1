"""SLURM's answers that the one-node SLURM cannot give: accounting, lost nodes, preemption and outages."""

import os
import shlex

import pytest

import pmaxf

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
        (folder / program).write_text(f"#!/bin/sh\nprintf '%s\\n' {shlex.quote(text)} >&{1 + code}\nexit {code}\n")
        (folder / program).chmod(0o755)

    answer("sbatch", "41")
    answer("squeue", "")
    return answer


@pytest.fixture
def job(answer):
    return pmaxf.submit("elastic problem.h5")


def test_every_state_code_has_its_meaning(job, answer):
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
