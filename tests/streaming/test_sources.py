import os

import h5py
import numpy as np
import pandas as pd
import psutil
import pytest
import scipy.sparse as sp

import pmaxf
from pmaxf import InputError, Problem
from pmaxf.cli.main import main
from pmaxf.io import file_source
from pmaxf.io.fingerprint import fingerprint
from pmaxf.model.summary import summarize
from tests.mpi import on_ranks
from tests.streaming.blocks import Blocks, streamed

ROW_DATA = ("b", "b_upper", "weight", "row_names", "group")


def example(store=np.asarray, m=500):
    rng = np.random.default_rng(0)
    A, b = store(rng.integers(-3, 4, (m, 4)).astype(np.float32)), rng.normal(size=m)
    labels = {"row_names": [f"r{i}" for i in range(m)], "group": np.arange(m) % 3, "column_names": list("wxyz")}
    return Problem(A, b, b_upper=b + (b > 0), weight=rng.random(m), c=[1, 0, 0, 2], lower=-5, offset=3, **labels)


def assert_same(found, expected, rows=slice(None)):
    found = found.in_memory()
    assert (sp.csr_array(found.A) != sp.csr_array(expected.A[rows])).nnz == 0
    for name in ROW_DATA:
        assert getattr(found, name).tolist() == getattr(expected, name)[rows].tolist()
    for name in ("c", "lower", "upper", "offset", "column_names"):
        assert np.array_equal(getattr(found, name), getattr(expected, name))


def shards(problem, folder, ends=(0, 120, 120, 460, 500), suffix="h5"):
    paths = [folder / f"part{k}.{suffix}" for k in range(len(ends) - 1)]
    for path, start, stop in zip(paths, ends, ends[1:], strict=False):
        pmaxf.write(path, problem.subset(np.arange(start, stop)))
    return paths


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_every_source_gives_the_same_rows(store, tmp_path):
    problem, whole = example(store), tmp_path / "whole.h5"
    pmaxf.write(whole, streamed(problem))
    paths = shards(problem, tmp_path)
    sources = streamed(problem), pmaxf.read(whole, stream=True), pmaxf.read(paths, stream=True), pmaxf.read(paths)
    assert [source.is_streamed for source in sources] == [True, True, True, False]
    for source in sources:
        assert_same(source, problem)
        assert summarize(source) == summarize(problem)
        assert fingerprint(source).matches(fingerprint(problem), problem.m)


@pytest.mark.parametrize("layout", ["compressed", "transposed", "virtual", "npz"])
def test_other_layouts_stream(layout, tmp_path):
    problem, paths = example(), tmp_path / "p.h5"
    with h5py.File(paths, "w") as file:
        file["b"] = problem.b
        if layout == "virtual":
            virtual = h5py.VirtualLayout(problem.A.shape, "f4")
            virtual[:] = h5py.VirtualSource(shards(problem, tmp_path, (0, 500))[0], "A", problem.A.shape)
            file.create_virtual_dataset("A", virtual)
        else:
            file.create_dataset("A", data=problem.A.T if layout == "transposed" else problem.A, compression="gzip")
    if layout == "npz":
        paths = [tmp_path / "a.npz", tmp_path / "b.npz"]
        for path, rows in zip(paths, (slice(0, 99), slice(99, None)), strict=True):
            np.savez(path, A=problem.A[rows], b=problem.b[rows])
    found = pmaxf.read(paths, stream=True).in_memory()
    assert np.array_equal(found.A, problem.A) and np.array_equal(found.b, problem.b)


def test_rows_that_do_not_fit_are_streamed_and_logged(tmp_path, monkeypatch, caplog):
    pmaxf.write(path := tmp_path / "p.h5", Problem(np.ones((700_000, 1), np.int8), 0.0))
    assert not pmaxf.read(path).is_streamed
    monkeypatch.setattr("pmaxf.parallel.memory._free_in_process", lambda: 70e6)
    assert pmaxf.read(path).is_streamed and "do not fit in memory" in caplog.text


def test_a_sample_kept_from_the_first_pass_is_the_one_that_a_pass_draws(monkeypatch):
    monkeypatch.setattr("pmaxf.model.streaming.streamed.SAMPLE_BYTES", 20_000)
    blocks = Blocks(problem := example(m=5000))
    source = blocks.streamed()
    sample, numbers = source.sample(300)
    assert blocks.passes == 1 and 240 < sample.m < 360
    assert sample.row_names is None
    assert_same(sample.replace(row_names=problem.row_names[numbers]), problem, numbers)
    changed = source.map_blocks(lambda block: block.replace(b=block.first_row + np.arange(block.m)))
    assert np.array_equal(changed.sample(300)[0].b, numbers) and blocks.passes == 2
    fewer, their_numbers = changed.replace(weight=2.0).sample(100)
    assert np.array_equal(fewer.b, their_numbers) and set(fewer.weight) == {2.0} and blocks.passes == 2
    assert source.sample(2000)[0].m > 1800 and blocks.passes == 3


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (lambda: 1 / 0, r"block\(1\) raised ZeroDivisionError"),
        (lambda: (np.eye(2), 0), "returned a tuple"),
        (lambda: {"A": np.eye(2)}, "returned no b"),
        (lambda: {"A": np.eye(2), "b": 0, "c": 1}, "give the column data to from_blocks"),
        (lambda: {"A": np.eye(3), "b": 0}, "have 2 and 3 columns"),
        (lambda: {"A": np.eye(2), "b": 0, "weight": 1}, r"block\(1\) has weight and block\(0\) has none"),
        (lambda: {"A": [[1, 2], [np.nan, 0]], "b": 0}, r"In block\(1\): A is NaN at row 1, column 0"),
        (lambda: {"A": pd.DataFrame(np.eye(2), columns=["y", "x"]), "b": 0}, "name or order their columns"),
    ],
)
def test_a_bad_block_is_named(second, message):
    with pytest.raises(InputError, match=message):
        Problem.from_blocks(lambda k: second() if k else {"A": np.eye(2), "b": 0}, 2)


def test_a_file_s_row_names_are_read_only_for_a_message_or_an_export(tmp_path, monkeypatch):
    pmaxf.write(path := tmp_path / "p.h5", example(m=20_000))
    with monkeypatch.context() as patch:
        read = file_source._read_labels
        patch.setattr(file_source, "_read_labels", lambda header, name, run: {"group": read}[name](header, name, run))
        source = pmaxf.read(path, stream=True)
        source.is_small = False
        assert pmaxf.maxf(source, method="paper").status == "feasible"
    with h5py.File(path, "a") as file:
        file["b"][15_000] = np.nan
    with pytest.raises(InputError, match="r15000"):
        pmaxf.read(path, stream=True)


def test_rows_are_refused_where_memory_is_needed():
    with pytest.raises(InputError, match="needs the rows in memory"):
        _ = streamed(example()).A


def test_files_that_are_not_one_problem_are_refused(tmp_path):
    paths = shards(example(), tmp_path)
    with pytest.raises(InputError, match="listed twice"):
        pmaxf.read([*paths, paths[0]])
    with h5py.File(paths[2], "a") as file:
        file["c"][1] = 9
    with pytest.raises(InputError, match=r"part0\.h5 and .*part2\.h5 disagree on c"):
        pmaxf.read(paths)


def _passes_after_changes(comm, paths, output):
    """Each fault strikes only the last rank's rows, and every rank must hear of it."""
    problem, messages = example(), []
    source = pmaxf.read(paths, comm, stream=True)
    pmaxf.write(output, source)
    assert_same(held := pmaxf.read(paths, comm), problem, slice(held.first_row, held.first_row + held.local_rows))
    blocks = Blocks(problem, count=2)  # fewer blocks than ranks
    made = blocks.streamed(comm)
    assert made.sample(1000)[0].m == 500
    problem.A[-1, :2] *= -1
    if comm.rank == 0:
        os.remove(paths[-1])
    comm.Barrier()
    for action in (made.in_memory, source.in_memory, lambda: pmaxf.write(output, source)):
        with pytest.raises(InputError) as raised:
            action()
        messages.append(str(raised.value))
    return messages


def test_a_change_between_passes_is_one_error_on_every_rank(tmp_path):
    paths, output = shards(example(), tmp_path), tmp_path / "out.h5"
    first, *others = on_ranks(3, _passes_after_changes, paths, output)
    assert others == [first, first]
    assert "block(1) gave other rows" in first[0] and all("part3.h5 has vanished" in text for text in first[1:])
    assert_same(pmaxf.read(output), example())
    assert not list(tmp_path.glob(".*"))


def _gather_after_a_change(comm):
    whole = Problem(np.ones((20_000, 1)), np.arange(20_000.0), c=[1])
    blocks = Blocks(whole, count=2)
    result = pmaxf.solve(blocks.streamed(comm))
    whole.b[-1] += 1
    with pytest.raises(InputError, match="gave other rows"):
        result.gather()


def test_gathering_a_result_fails_on_every_rank_if_one_cannot_read_its_rows():
    on_ranks(2, _gather_after_a_change)


def test_a_data_frame_gives_its_names():
    frame = pd.DataFrame(np.eye(2), columns=["x", "y"])
    assert Problem(frame, 0).column_names.tolist() == ["x", "y"] and Problem(frame, 0).row_names is None
    named = frame.set_axis(["first", "second"])
    assert Problem(named, 0).row_names.tolist() == ["first", "second"]
    assert Problem(named, 0, row_names=["a", "b"]).row_names.tolist() == ["a", "b"]
    assert Problem(pd.DataFrame(np.eye(2)), 0).column_names is None
    made = Problem.from_blocks(lambda k: {"A": named, "b": k}, 2).in_memory()
    assert made.row_names.tolist() == ["first", "second"] * 2 and made.column_names.tolist() == ["x", "y"]


def test_every_command_takes_streamed_shards(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    problem = example()
    files = [path.name for path in shards(problem, tmp_path)]
    for words in (
        ["elastic", *files, "-o", "r.h5", "--checkpoint", "saved.h5"],
        ["verify", *files, "r.h5"],
        ["export", *files, "r.h5", "--violated", "rows.csv", "--subsystem", "kept.mps"],
        ["maxf", *files, "--time-limit", "0.2"],
        ["convert", *files, "whole.h5"],
        ["info", *files],
    ):
        assert main([*words, "--stream"]) == 0, capsys.readouterr().err
    assert "streamed" in capsys.readouterr().out
    assert_same(pmaxf.read("whole.h5"), problem)
    assert pd.read_csv("rows.csv")["name"].tolist() == [f"r{row}" for row in pmaxf.read_result("r.h5").violated]


def test_a_matrix_that_is_chunked_by_column_is_read_in_few_system_calls(tmp_path):
    A = np.arange(2_400_000.0).reshape(-1, 2)
    with h5py.File(path := tmp_path / "p.h5", "w") as file:
        file.create_dataset("A", A.shape, A.dtype, chunks=(len(A), 1))
        file["A"][:, 0], file["A"][:, 1], file["b"] = A[:, 0].copy(), A[:, 1].copy(), 0.0
    before = psutil.Process().io_counters().read_count
    assert np.array_equal(pmaxf.read(path).A, A)
    assert psutil.Process().io_counters().read_count - before < 50_000


def test_small_plain_shards_are_one_block_each_and_need_hdf5_only_once(tmp_path, monkeypatch):
    A, paths = np.arange(1200).reshape(400, 3), [tmp_path / f"{k}.h5" for k in range(20)]
    for path, rows in zip(paths, np.split(A, 20), strict=True):
        with h5py.File(path, "w", userblock_size=512) as file:
            file["A"], file["b"], file["weight"] = rows.astype(np.float32), rows[:, :1].astype(np.int16), 2.0
    problem = pmaxf.read(paths, stream=True)
    monkeypatch.delattr("pmaxf.io.hdf5.problem_file.opened")
    held = problem.in_memory()
    assert np.array_equal(held.A, A) and np.array_equal(held.b, A[:, 0]) and np.all(held.weight == 2)
    assert sum(1 for _ in problem.blocks()) == 20
