"""Stop signals and time limits, where one pass takes longer than they allow."""

import json
import signal
import time
from types import SimpleNamespace

import numpy as np
import pytest

import pmaxf
from pmaxf import InputError, Problem
from pmaxf.cli.main import main
from pmaxf.io.file_source import FileSource
from pmaxf.parallel import signals
from tests.mpi import on_ranks
from tests.oracle import tall_problem
from tests.streaming.blocks import Blocks


class Signalling(Blocks):
    """Sends this process SIGTERM while it makes the block of this call."""

    signalled_call = None

    def __call__(self, number):
        if self.calls == self.signalled_call:
            signal.raise_signal(signal.SIGTERM)
        return super().__call__(number)


def _stopped_in_a_pass(comm, path, passes_before):
    blocks = Signalling(tall_problem("gaussian", m=20_000), count=8)
    source = blocks.streamed(comm)
    own_blocks = blocks.calls
    blocks.signalled_call = passes_before * own_blocks + 1
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(signals, "SECONDS_TO_CLOSE", 0.0)
        result = pmaxf.checkpointed(pmaxf.elastic, source, path)
    assert blocks.calls == blocks.signalled_call + 1
    assert (result.status, result.n_violated) == ("interrupted", -1) and np.isnan(result.objective)
    return result.x


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_signal_ends_a_pass_at_the_next_block_and_the_checkpoint_resumes(tmp_path, ranks):
    path, problem = tmp_path / "saved.h5", tall_problem("gaussian", m=20_000)
    (x, *_) = on_ranks(ranks, _stopped_in_a_pass, path, 3)
    steps = []
    resumed = pmaxf.checkpointed(pmaxf.elastic, problem, path, callback=steps.append)
    assert resumed.status == "optimal" and x == pytest.approx(resumed.x, abs=0.2) and x.any()
    assert np.array_equal(steps[0].x, pmaxf.elastic(problem, start=x, callback=lambda _: True).x)


def test_a_signal_before_the_first_point_saves_nothing(tmp_path):
    for passes_before in (1, 2):  # in the pass that takes the fingerprint, and in the solve's first
        _stopped_in_a_pass(None, tmp_path / "saved.h5", passes_before)
    assert not list(tmp_path.iterdir())


def test_a_signal_that_leaves_time_gives_a_counted_result(tmp_path, monkeypatch):
    monkeypatch.setattr(signals, "SECONDS_TO_CLOSE", np.inf)
    blocks = Signalling(problem := tall_problem("gaussian", m=20_000))
    blocks.signalled_call = 2 * blocks.count
    result = pmaxf.checkpointed(pmaxf.elastic, blocks.streamed(), tmp_path / "saved.h5")
    assert result.status == "interrupted" and result.n_violated == len(result.violated) > 0
    with pytest.raises(InputError, match="resume it first"):
        pmaxf.write_violated(tmp_path / "rows.csv", problem, result.restated(n_violated=-1))


def test_a_command_ends_as_interrupted_in_any_of_its_passes(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signals, "SECONDS_TO_CLOSE", 0.0)
    pmaxf.write("p.h5", tall_problem("gaussian", m=20_000))
    read, handlers, passes = FileSource.read, {n: signal.getsignal(n) for n in signals.STOP_SIGNALS}, []

    def signalling_read(source):
        passes.append(source)
        if len(passes) == signalled_pass:
            signal.raise_signal(signal.SIGUSR1)
        return read(source)

    monkeypatch.setattr(FileSource, "read", signalling_read)
    for signalled_pass in range(1, 20):  # noqa: B007
        passes.clear()
        code = main(["elastic", "p.h5", "--stream", "--checkpoint", "saved.h5", "-o", "r.h5", "--json"])
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if code == 0:
            break
        assert (code, json.loads(capsys.readouterr().out)["status"]) == (3, "interrupted")
        assert {path.name for path in tmp_path.iterdir()} <= {"p.h5", "saved.h5"}
    assert signalled_pass > 4 and pmaxf.verify(pmaxf.read("p.h5"), pmaxf.read_result("r.h5"))


def scenarios(m=30_000):
    rng = np.random.default_rng(0)
    return Problem(rng.lognormal(size=(m, 4)), rng.lognormal(size=m), c=1.0, lower=0.0)


@pytest.mark.parametrize("limit", [2.5, 4.5, 7.5, 12.5])
@pytest.mark.parametrize("task", ["elastic", "maxf", "tolerate"])
def test_a_time_limit_leaves_room_for_the_last_passes(monkeypatch, task, limit):
    """The clock runs only while blocks are made, by one second for each pass."""
    blocks = Blocks(scenarios() if task == "tolerate" else tall_problem("gaussian", m=30_000))
    source, clock = blocks.streamed(), SimpleNamespace(perf_counter=lambda: blocks.passes, sleep=time.sleep)
    for module in ("model.run", "model.streaming.block_reader"):
        monkeypatch.setattr(f"pmaxf.{module}.time", clock)
    result = getattr(pmaxf, task)(source, *[0.05] * (task == "tolerate"), time_limit=limit)
    overrun = 3 if task == "tolerate" else 0  # it does not look at the clock between a stage's quantile and its LP
    assert result.seconds <= limit + overrun and result.n_violated == len(result.violated)
