import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import pmaxf
from pmaxf import InputError
from pmaxf.io import fingerprint
from pmaxf.io.start_file import read_start
from tests import mpi
from tests.cli.running import run
from tests.waiting import until

FORK = multiprocessing.get_context("fork")  # a child that starts with everything loaded


FIVE_COLUMNS = pmaxf.Problem(np.eye(5), 0)


@pytest.fixture
def problem(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pmaxf.write_generated("p.h5", pmaxf.Family("outliers", 400, 5))
    return pmaxf.read("p.h5")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1])
@pytest.mark.parametrize("task", ["solve", "elastic", "center", "maxf"])
def test_a_signal_interrupts_and_the_same_call_finishes(tmp_path, task, number):
    family = pmaxf.Family("outliers" if task in ("elastic", "maxf") else "polytope", 400, 5)
    call, problem, path = getattr(pmaxf, task), pmaxf.generate(family), tmp_path / "saved.h5"
    keywords = {"method": "paper"} if task == "maxf" else {}
    first = pmaxf.checkpointed(call, problem, path, callback=lambda _: signal.raise_signal(number), **keywords)
    assert first.status == "interrupted" and np.array_equal(read_start(path, FIVE_COLUMNS), first.x)
    assert signal.getsignal(number) == signal.SIG_DFL
    resumed, unbroken = pmaxf.checkpointed(call, problem, path, **keywords), call(problem, **keywords)
    assert resumed.status == unbroken.status and resumed.objective == pytest.approx(unbroken.objective, rel=1e-7)


def test_a_crashed_run_leaves_its_point_its_state_and_its_time(problem):
    seen = []

    def elastic(problem, start, callback, resume, time_limit, seed=0):
        seen.append((start, resume, time_limit))
        step = pmaxf.model.result.Step("search", seconds=40.0)
        callback(pmaxf.Progress(step, np.arange(5.0), {"round": np.int64(7)}))
        raise ZeroDivisionError

    for _ in range(3):
        with pytest.raises(ZeroDivisionError):
            pmaxf.checkpointed(elastic, problem, "saved.h5", time_limit=60)
    assert seen[0] == (None, {}, 60) and [limit for *_, limit in seen] == [60, 20, 0]
    assert list(seen[1][0]) == [0, 1, 2, 3, 4] and seen[1][1] == {"round": 7}
    with pytest.raises(ZeroDivisionError):
        pmaxf.checkpointed(elastic, problem, "saved.h5", time_limit=60, seed=1)
    assert list(seen[3][0]) == [0, 1, 2, 3, 4] and seen[3][1:] == ({}, 60)


@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize("storage", [np.array, sp.csr_array])
def test_another_problem_is_refused(problem, monkeypatch, storage, sampled):
    monkeypatch.setattr(fingerprint, "_HASHED_WHOLE", 0 if sampled else 10**6)
    A, b = problem.A, problem.b
    pmaxf.checkpointed(pmaxf.elastic, pmaxf.Problem(storage(A), b), "saved.h5")
    saved, nudged, negated = Path("saved.h5").read_bytes(), A.copy(), A.copy()
    nudged[123, 2] *= 1 + 1e-6
    negated[123] *= -1
    others = [{"A": nudged}, {"A": negated}, {"A": A[::-1]}, {"A": A[:, :4]}, {"A": A[1:], "b": b[1:]}]
    others += [{"b": np.nextafter(b, 9)}, {"weight": 2}, {"b_upper": 99}, {"lower": -99}, {"c": 1}]
    for changes in others:
        arguments = {"b": b} | changes | {"A": storage(changes.get("A", A))}
        with pytest.raises(InputError, match="another problem"):
            pmaxf.checkpointed(pmaxf.elastic, pmaxf.Problem(**arguments), "saved.h5")
    with pytest.raises(InputError, match="of elastic, not of maxf"):
        pmaxf.checkpointed(pmaxf.maxf, pmaxf.Problem(storage(A), b), "saved.h5")
    with pytest.raises(InputError, match="not a pmaxf-checkpoint"):
        pmaxf.checkpointed(pmaxf.elastic, problem, "p.h5")
    assert Path("saved.h5").read_bytes() == saved


SIGNAL_THE_LAUNCHER = """
import os, signal, sys, time, pmaxf.cli.main, pmaxf.cli.progress, pmaxf.parallel.signals
def follow(self, progress):
    if progress.step.gap < 0.1 and not pmaxf.parallel.signals.stop_requested():
        open("ready", "w").close()
        while not pmaxf.parallel.signals.stop_requested():
            time.sleep(0.01)
pmaxf.cli.progress.Tracker.follow = follow
sys.exit(pmaxf.cli.main.main())
"""


def test_two_ranks_are_stopped_through_mpiexec_and_one_resumes(problem):
    line = "elastic p.h5 --checkpoint saved.h5 -o r.h5 --json"
    command = [mpi.MPIEXEC, "-n", "2", sys.executable, "-c", SIGNAL_THE_LAUNCHER, *line.split()]
    environment = os.environ | {"PYTHONPATH": str(mpi.ROOT), "MPIEXEC_TIMEOUT": "300"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as launcher:
        until(lambda: Path("ready").exists() or launcher.poll() is not None)
        launcher.send_signal(signal.SIGUSR1)
        assert '"status": "interrupted"' in launcher.stdout.read()
    assert launcher.returncode == 3 and np.array_equal(
        pmaxf.read_result("r.h5").x, read_start("saved.h5", FIVE_COLUMNS)
    )
    resumed = run(line)
    assert "resuming" in resumed.log and resumed.fields["objective"] == pytest.approx(pmaxf.elastic(problem).objective)


def save_for_ever(started):
    started.set()
    while True:
        run("elastic p.h5 -q --max-iterations 1 --checkpoint saved.h5 --checkpoint-every 0 -o r.h5")


def test_sigkill_at_any_moment_leaves_whole_files(problem):
    for _ in range(2):  # the second is timed, with everything loaded
        began = time.perf_counter()
        run("elastic p.h5 -q --max-iterations 1 --checkpoint saved.h5 --checkpoint-every 0 -o r.h5")
    for delay in np.random.default_rng(0).uniform(0, 2 * min(time.perf_counter() - began, 0.1), 50):
        started = FORK.Event()
        child = FORK.Process(target=save_for_ever, args=(started,))
        child.start()
        assert started.wait(60)
        time.sleep(delay)
        child.kill()
        child.join()
        assert child.exitcode == -signal.SIGKILL
        assert (
            pmaxf.verify(problem, pmaxf.read_result("r.h5")).ok
            and np.isfinite(read_start("saved.h5", FIVE_COLUMNS)).all()
        )
    assert pmaxf.checkpointed(pmaxf.elastic, problem, "saved.h5").status == "optimal"


def on_a_full_disk(room, lines, sender):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    sender.send([run(line) for line in lines])


@pytest.mark.parametrize("room", [0, 500, 2500, 4000])
def test_a_full_disk_spares_earlier_files(problem, room):
    Path("small.lp").write_text("min\n x\nst\n" + " x >= 1\n" * 1000 + "end\n")
    saving, *writing = lines = [
        "elastic p.h5 --checkpoint saved.h5 --checkpoint-every 0",
        "elastic p.h5 -q -o r.h5",
        "convert p.h5 copy.h5",
        "convert p.h5 copy.lp",
        "convert p.h5 copy.mps.gz",
        "convert small.lp small.h5",
        "generate feasible -m 999 -n 9 -o made.h5",
    ]
    assert [run(line).code for line in lines] == [0] * len(lines)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    receiver, sender = FORK.Pipe(duplex=False)
    child = FORK.Process(target=on_a_full_disk, args=(room, [saving, *writing], sender))
    child.start()
    sender.close()
    saving, *writing = receiver.recv()
    child.join()
    assert child.exitcode == 0 and saving.code == 0 and saving.log.count("checkpoint was not saved") == 1
    assert all(ran.code == 2 and "room" in ran.log for ran in writing), writing
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
