"""Jobs that really run, in the background on this machine."""

import csv
import os
import signal
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest

import pmaxf
from tests.jobs.support import (
    AWKWARD,
    ENDLESS,
    checkpointed_count,
    count_violated,
    elastic_optimum,
    ranks_of,
    write_problem,
)
from tests.waiting import until

pytestmark = pytest.mark.usefixtures("workplace")


def test_a_job_on_two_ranks_is_followed_by_its_id_whatever_its_files_are_called(run):
    os.rename("problem.h5", name := f"{AWKWARD}.h5")
    job = run("submit", "--json", "--local", "--ranks", 2, "--", "elastic", name, "-o", f"r {name}")["job"]
    assert "optimal: objective" in run("logs", "-f", job)
    ended = run("wait", "--json", job)
    assert (ended["state"], ended["status"], ended["ranks"]) == ("completed", "optimal", 2)
    assert pmaxf.Job(job).result().objective == ended["objective"] == pytest.approx(elastic_optimum(name), rel=1e-7)
    assert sorted(os.listdir()) == [f"r {name}", name] and not any(Path(ended["folder"]).glob("*.checkpoint.h5"))
    assert job in run("jobs") and run("cancel", "--json", job)["state"] == "completed"


def test_wait_shows_the_groups_as_the_solver_command_does(run):
    pmaxf.write("groups.h5", pmaxf.Problem([[1], [1], [-1]], [1, 2, 0], group=["low", "low", "high"]))
    table = run("elastic", "groups.h5", "-q").split("\n\n")[-1]
    assert table.startswith("group") and table in run("wait", pmaxf.submit("elastic groups.h5", local=True).id)


def test_an_array_has_one_table_and_a_failed_task_spares_the_others(run):
    write_problem("=bad.h5")
    with h5py.File("=bad.h5", "r+") as file:
        file["A"][3, 1] = np.nan
    job = pmaxf.submit("elastic {file}", each={"file": ["=bad.h5", "problem.h5"]}, local=True)
    run("wait", job.id, "--csv", "table.csv", code=2)
    bad, good = csv.DictReader(Path("table.csv").read_text().splitlines())
    assert (bad["file"], bad["state"], good["state"]) == ("'=bad.h5", "failed", "completed")
    assert float(good["objective"]) == job.result(1).objective == pytest.approx(elastic_optimum("problem.h5"), rel=1e-7)
    with pytest.raises(pmaxf.JobError, match=r"(?s)input was refused.*row 3"):
        job.results()


def test_a_killed_job_resumes_when_submitted_again_and_a_cancelled_one_keeps_its_best(run, compiled):
    first = pmaxf.submit(ENDLESS, local=True)
    count = checkpointed_count(first)
    assert run("wait", "--json", "--timeout", 0, first.id, code=3)["state"] == "running"
    (rank,) = ranks_of(first)
    os.killpg(os.getpgid(rank.pid), signal.SIGKILL)  # with its supervisor, so that it leaves no last word
    assert first.wait().state == "failed"

    second = pmaxf.submit(ENDLESS, local=True)
    checkpointed_count(second)
    assert run("cancel", "--json", second.id)["state"] == "cancelled"
    result = second.result()
    assert "resuming from" in second.log() and not ranks_of(second)
    assert result.status == "interrupted" and result.n_violated == count_violated(result.x) <= count


def test_any_command_can_be_a_job_and_its_time_limit_is_kept():
    job = pmaxf.submit("info problem.h5", local=True)
    assert job.wait().tasks[0].summary["rows"] == 600
    with pytest.raises(pmaxf.InputError, match="no Result"):
        job.result()

    os.mkfifo("never.csv")  # reading it waits for ever
    job = pmaxf.submit("train svm never.csv -o model.h5", local=True, time="0:01")
    (task,) = job.wait().tasks
    assert (task.state, task.reason) == ("failed", "it reached the time limit")
    until(lambda: not psutil.pid_exists(job.record["pid"]))


def test_a_script_that_ends_in_its_setup_has_failed(run):
    job = pmaxf.submit("info problem.h5", local=True, setup="echo no licence; exit 7")
    assert "exit code 7" in run("wait", job.id, code=1) and job.log() == "no licence\n"
    assert "There is no job 12" in run("status", 12, code=2)
