import errno
import resource
import subprocess
import sys

import h5py
import numpy as np
import pytest
import scipy.sparse as sp

import pmaxf
from pmaxf import InputError
from pmaxf.io.hdf5 import datasets, spread, stored_matrix
from pmaxf.io.hdf5.problem_file import read as read_arguments
from pmaxf.io.problems import read_sizes
from pmaxf.parallel import threads
from pmaxf.parallel.team import Team
from pmaxf.rows import matrix
from tests.io.problems import assert_same, dense, random_arguments, share_of
from tests.mpi import on_ranks, uneven_share

A, B = np.arange(1.0, 16).reshape(5, 3), np.arange(5.0)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "mon problème.H5"


def store(path, attributes=None, **contents):
    """Write with plain h5py. `attributes` maps a node's path to its attributes."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in contents.items():
            file[name] = values
        for node, values in (attributes or {}).items():
            file[node].attrs.update(values)
    return path


def store_sparse(path, matrix, **changes):
    parts = {f"A/{name}": changes.pop(name, getattr(matrix, name)) for name in ("data", "indices", "indptr")}
    attributes = {k: v for k, v in ({"shape": matrix.shape, "encoding": matrix.format} | changes).items() if v}
    return store(path, {"A": attributes}, b=0.0, **parts)


@pytest.mark.parametrize("seed", range(12))
def test_round_trip(path, seed):
    problem = pmaxf.Problem(**random_arguments(seed, weights=seed % 4 < 2, sparse=seed % 2))
    pmaxf.write(path, problem)
    assert_same(again := pmaxf.read(path), problem)
    assert again.given == problem.given and sp.issparse(again.A) == sp.issparse(problem.A)


def test_the_layout_is_the_documented_one(path):
    pmaxf.write(path, pmaxf.Problem(sp.csr_array(A), 1.0, c=[1, 2, 3], maximize=True, column_names=["é", "b c", "="]))
    with h5py.File(path) as file:
        assert set(file) == {"A", "b", "c", "column_names"} and set(file["A"]) == {"data", "indices", "indptr"}
        assert (file.attrs["format"], file.attrs["version"], file.attrs["maximize"]) == ("pmaxf-problem", 1, True)
        assert tuple(file["A"].attrs["shape"]) == (5, 3) and file["A"].attrs["encoding"] == "csr"
        assert list(file["b"]) == [1] * 5 and list(file["column_names"].asstr()) == ["é", "b c", "="]


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "i1", "u2", "i8", "?"])
def test_the_stored_dtype_is_kept(path, dtype):
    found = pmaxf.read(store(path, A=A.astype(dtype), b=B)).A
    assert found.dtype == np.dtype(dtype).newbyteorder("=") and np.array_equal(found, A.astype(dtype))


@pytest.mark.parametrize("layout", ["plain", "chunked", "compact", "linked", "external", "12 bits", "swapped"])
def test_every_layout_gives_the_same_rows_and_norms(path, tmp_path, monkeypatch, layout):
    monkeypatch.setattr(matrix, "_FILL_BLOCK_BYTES", 100)
    monkeypatch.setattr(threads, "_WORK_PER_THREAD", 10)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    values = np.random.default_rng(0).integers(-2000, 2000, (103, 7)).astype("i2")
    with h5py.File(store(path, b=0.0), "a") as file:
        narrow, compact = h5py.h5t.STD_I16LE.copy(), h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        narrow.set_precision(12)
        compact.set_layout(h5py.h5d.COMPACT)
        options = {"chunked": {"compression": "gzip"}, "compact": {"dcpl": compact}, "swapped": {"dtype": ">i2"}}
        options["external"] = {"external": [(str(tmp_path / "raw"), 0, h5py.h5f.UNLIMITED)]}
        if layout == "linked":
            file["A"] = h5py.ExternalLink(store(tmp_path / "other.h5", first=B, rows=values).name, "rows")
        elif layout == "12 bits":
            h5py.h5d.create(file.id, b"A", narrow, h5py.h5s.create_simple(values.shape))
            file["A"][:] = values
        else:
            file.create_dataset("A", data=values, **options.get(layout, {}))
    problem = pmaxf.read(path)
    assert np.array_equal(problem.A, values) and np.array_equal(problem.rows.column_norms, np.abs(values).sum(0))


@pytest.mark.parametrize(
    "contents",
    [
        dict(A=A, b=B[:, None], own=h5py.SoftLink("/notes"), attributes={"/": {"author": "x", "format": "mine"}}),
        dict(A=A.T, b=B),  # Julia
        dict(A=A.T, b=B[None], lower=[[-np.inf]], offset=[[0.0]]),  # MATLAB's h5write
        dict(A=A.T, b=B[None], attributes={"A": {"MATLAB_class": np.bytes_("double")}}),
        dict(A=A.T, b=B, attributes={"A": {"transposed": [1]}}),
    ],
)
def test_files_of_other_programs(path, contents):
    assert_same(pmaxf.read(store(path, **{"notes/x": 1}, **contents)), pmaxf.Problem(A, B))


def test_a_square_matrix_from_matlab_is_not_guessed(path):
    with pytest.raises(InputError, match="may be transposed"):
        pmaxf.read(store(path, A=A[:3].T, b=B[None, :3]))
    store(path, {"A": {"MATLAB_class": np.bytes_("double")}}, A=A[:3].T, b=B[None, :3])
    assert np.array_equal(pmaxf.read(path).A, A[:3])


def test_columns_and_names_are_read_in_pieces_and_rows_are_sorted_in_their_dtype(path, monkeypatch):
    monkeypatch.setattr(stored_matrix, "_STRIP_ENTRIES", 16)
    monkeypatch.setattr(datasets, "_NAMES_AT_ONCE", 7)
    values = sp.random_array((40, 13), density=0.3, dtype="f4", format="csc", random_state=0)
    with h5py.File(store_sparse(path, values), "a") as file:
        file["row_names"] = names = [f"row é {i}" for i in range(40)]
        for rows in (slice(0, 40), slice(7, 22), slice(5, 5)):
            assert np.array_equal(stored_matrix.open_matrix(file, [], []).read(rows).toarray(), values.toarray()[rows])
            assert list(datasets.read_names(datasets.texts(file, "row_names"), rows)) == names[rows]
    unsorted = pmaxf.read(store_sparse(path, sp.csr_array(A, dtype="f4"), indices=np.tile([2, 1, 0], 5))).A
    assert unsorted.dtype == "f4" and np.array_equal(unsorted.toarray(), A[:, ::-1])


def test_sparse_columns(path):
    square = sp.csc_array(np.triu(A[:3]))
    assert np.array_equal(pmaxf.read(store_sparse(path, square)).A.toarray(), square.toarray())
    parts = {"A/data": square.data, "A/ir": square.indices.astype("u8"), "A/jc": square.indptr.astype("u8")}
    store(path, {"A": {"MATLAB_sparse": np.uint64(3)}}, b=B[None, :3], **parts)
    assert np.array_equal(pmaxf.read(path).A.toarray(), square.toarray())


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (dict(A=A, b=B, weights=B), "Rename it weight"),
        (dict(A=A, b=B, lb=0.0), "'lb' is no part of a problem"),
        (dict(A=A, b=B, attributes={"/": {"maximise": 1}}), "attribute maximize"),
        (dict(A=A, b=B, attributes={"/": {"lower": 0}}), "dataset lower"),
        (dict(A=A, b=B, attributes={"/": {"maximize": "False"}}), "0 or 1"),
        (dict(A=A, b=B, attributes={"/": {"format": "pmaxf-problem", "version": 2}}), "Upgrade"),
        (dict(A=A, b=B, attributes={"/": {"format": "pmaxf-result", "version": 1}}), "but pmaxf-result"),
        (dict(A=A), "no dataset b"),
        (dict(b=B), "no dataset A"),
        (dict(A=A, b=B[:4]), r"b has shape \(4,\)"),
        (dict(A=A, b=B[:3]), "may be transposed"),
        (dict(A=A, b=A), "as a vector"),
        (dict(A=B, b=B), "rows × columns"),
        (dict(A=A * 1j, b=B), "real numbers"),
        (dict(A=A, b=B, row_names=B), "strings"),
        (dict(A=np.where(A == 8, np.nan, A), b=B), "NaN at row 2, column 1"),
        (dict(A=A, b=B, weight=-B), "negative at row 1"),
        (dict(A=A, b=B, weight=h5py.ExternalLink("absent.h5", "w")), "weight"),
    ],
)
def test_bad_contents(path, contents, cause):
    with pytest.raises(InputError, match=cause) as caught:
        pmaxf.read(store(path, **contents))
    assert path.name in str(caught.value)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (dict(encoding=None), "csr or csc"),
        (dict(encoding="csc"), "pointers"),
        (dict(shape=None), "attribute shape"),
        (dict(indptr=np.arange(1, 17, 3)), "counting from 0"),
        (dict(indptr=[0, 6, 3, 9, 12, 15]), "rising order"),
        (dict(indices=np.tile([0, 1, 2**32 + 2], 5)), "from 0 to 2"),
    ],
)
def test_bad_sparse_contents(path, changes, cause):
    with pytest.raises(InputError, match=cause):
        pmaxf.read(store_sparse(path, sp.csr_array(A), **changes))


def test_what_this_hdf5_library_cannot_read(path):
    with h5py.File(store(path, b=B), "a") as file:
        file.create_dataset("A", A.shape, float, chunks=A.shape, compression=32999, allow_unknown_filter=True)
    with pytest.raises(InputError, match="filter 32999, which is not installed"):
        pmaxf.read(path)
    with h5py.File(store(path, b=B), "a") as file:
        odd = h5py.h5t.IEEE_F64LE.copy()
        odd.set_ebias(2**20)
        h5py.h5d.create(file.id, b"A", odd, h5py.h5s.create_simple(A.shape))
    with pytest.raises(InputError, match="damaged"):
        pmaxf.read(path)


def test_truncated_files(path):
    whole = store(path, A=A, b=B).read_bytes()
    for size in (0, 600, len(whole) - 8):
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match="cut short"):
            pmaxf.read(path)


@pytest.mark.parametrize("fault", [None, "no file", "no dataset", "short", "gap"])
def test_shards(tmp_path, path, fault):
    layout = h5py.VirtualLayout(A.shape, float)
    for name, rows in (("one.h5", slice(0, 2)), ("two.h5", slice(2, 5)))[: 1 if fault == "gap" else 2]:
        store(tmp_path / name, part=A[rows])
        layout[rows] = h5py.VirtualSource(name, "part", A[rows].shape)
    with h5py.File(store(path, b=B), "a") as file:
        file.create_virtual_dataset("A", layout)
    if fault is None:
        assert np.array_equal(pmaxf.read(path).A, A)
        return
    store(tmp_path / "two.h5", **{"other" if fault == "no dataset" else "part": A[3:]})
    if fault == "no file":
        (tmp_path / "two.h5").unlink()
    with pytest.raises(InputError, match="gap" if fault == "gap" else r"two\.h5"):
        pmaxf.read(path)


def test_more_shards_than_descriptors(tmp_path, path):
    m = 120
    values, names = np.arange(3.0 * m).reshape(m, 3), np.array([f"r{i}" for i in range(m)], "S")
    whole = {"A": values, "b": -values[:, 0], "row_names": names}
    layouts = {name: h5py.VirtualLayout(array.shape, array.dtype) for name, array in whole.items()}
    for row in range(m):
        store(tmp_path / f"{row}.h5", **{name: array[row : row + 1] for name, array in whole.items()})
        for name, array in whole.items():
            layouts[name][row : row + 1] = h5py.VirtualSource(f"{row}.h5", name, array[:1].shape)
    with h5py.File(path, "w") as file:
        for name, layout in layouts.items():
            file.create_virtual_dataset(name, layout)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (m // 2, limits[1]))
    try:
        problem = pmaxf.read(path)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert_same(problem, pmaxf.Problem(values, whole["b"], row_names=names.astype(str)))


@pytest.mark.parametrize(
    "mappings",
    [
        [(np.s_[::2], np.s_[3:6]), (np.s_[1::2], np.s_[:6:2])],
        [(np.s_[:, :1], np.s_[:, 3:]), (np.s_[:, 1:], np.s_[:, :3])],
        [(np.s_[[0, 1, 5]], np.s_[:3]), (np.s_[2:5], np.s_[[0, 4, 5]])],
        [(np.s_[h5py.MultiBlockSlice(0, 4, 2, 2)], np.s_[:4]), (np.s_[2], np.s_[5]), (np.s_[3], np.s_[:4, 1])],
        [(np.s_[:2], np.s_[:4, :2]), (np.s_[2:], np.s_[2:])],
    ],
)
def test_any_block_of_shards_is_what_hdf5_reads(tmp_path, path, mappings):
    source = h5py.VirtualSource(store(tmp_path / "s.h5", part=np.arange(24).reshape(6, 4)).name, "part", (6, 4))
    inner, outer = h5py.VirtualLayout((6, 4), float), h5py.VirtualLayout((6, 4), float)
    for target, selection in mappings:
        inner[target] = source[selection]
    with h5py.File(path, "w") as file:
        outer[:] = h5py.VirtualSource(file.create_virtual_dataset("inner", inner))
        file.create_virtual_dataset("outer", outer)
    with h5py.File(path) as file:
        for index in np.s_[(), 1:4, 5:, 2:2, 3, (slice(1, 5), slice(1, 3))]:
            assert np.array_equal(datasets.numbers(file, "outer")[index], file["inner"][index])


@pytest.mark.parametrize("name", ["A", "b", "b_upper", "weight", "c", "lower", "group", "row_names"])
@pytest.mark.parametrize("fault", ["chunks", "nothing", "external"])
def test_parts_that_were_never_written(tmp_path, path, name, fault):
    values = {"A": A, "c": B[:3], "lower": B[:3], "row_names": B.astype("S")}.get(name, B)
    with h5py.File(store(path, **{key: {"A": A, "b": B}[key] for key in {"A", "b"} - {name}}), "a") as file:
        if fault == "external":
            (tmp_path / "raw").write_bytes(values.tobytes()[:-1])
            file.create_dataset(name, values.shape, values.dtype, external=str(tmp_path / "raw"))
        elif fault == "chunks":
            file.create_dataset(name, values.shape, values.dtype, chunks=values[:2].shape)[:2] = values[:2]
        else:
            file.create_dataset(name, values.shape, values.dtype)
    with pytest.raises(InputError, match=f"{name} .*(never written|too short)"):
        pmaxf.read(path)


@pytest.mark.parametrize(
    ("name", "dtype", "mark", "attributes"),
    [
        ("A", "i4", -(2**31), {}),
        ("b", "i4", -(2**31), {}),
        ("b", "i8", -(2**63), {"rhdf5-NA.OK": 1}),
        ("A", "i1", -128, {"rhdf5-NA.OK": 1, "storage.mode": "logical"}),
        ("A", "f4", 9.96921e36, {"_FillValue": np.float32(9.96921e36)}),
    ],
)
def test_marks_for_missing_values(path, name, dtype, mark, attributes):
    contents = {"A": A.astype(dtype), "b": B.astype(dtype)}
    contents[name][2] = mark
    with pytest.raises(InputError, match=rf"{name}\[2.*missing value"):
        pmaxf.read(store(path, {name: attributes}, **contents))
    pmaxf.write(path, problem := pmaxf.Problem(**contents))
    assert_same(pmaxf.read(path), problem)


def test_the_marks_of_r_and_julia_turn_a_square_matrix(path, caplog):
    assert np.array_equal(pmaxf.read(store(path, {"A": {"rhdf5-NA.OK": 1}}, A=A[:3].T, b=B[:3])).A, A[:3])
    assert np.array_equal(pmaxf.read(store(path, A=A[:3].T, b=B[:3])).A, A[:3].T)
    assert "read row by row" in caplog.messages[-1]
    with path.open("r+b") as stream:
        stream.write(b"HDF5-based Julia Data Format, version 0.2.0")
    assert np.array_equal(pmaxf.read(path).A, A[:3])


@pytest.mark.parametrize("group", [[3, 1, 3, 2, 1], ["lung", "é", "", "lung", "1"], 7, "all"])
def test_group_labels(path, group):
    pmaxf.write(path, problem := pmaxf.Problem(A, B, group=group))
    assert pmaxf.read(path).group.tolist() == problem.group.tolist()
    assert pmaxf.read(store(path, A=A, b=B, group=group)).group.tolist() == problem.group.tolist()
    assert pmaxf.read(store(path, {"/": {"group": "ours"}}, A=A, b=B, **{"group/x": 1, "groups/x": 1})).group is None


def test_too_large_is_refused_before_allocating(path):
    with h5py.File(store(path, b=1.0), "a") as file:
        file.create_dataset("A", (10**11, 500), "f4", chunks=(1000, 500))
    assert read_sizes(path).matrix_bytes == 2 * 10**14
    with pytest.raises(InputError, match="TB of memory"):
        pmaxf.read(path, stream=False)


class OneOfMany(Team):
    """The last of a million ranks, as far as choosing rows goes."""

    def __init__(self):
        super().__init__()
        self.rank, self.size = 10**6 - 1, 10**6

    def _reduce(self, value, operation):
        return value

    def on_this_node(self, value):
        return [value]


def test_rows_and_entries_beyond_32_bits(path):
    m, share = 5 * 10**9, 5000
    with h5py.File(store(path), "a") as file:  # contiguous datasets with holes take no room on disk
        group = file.create_group("A")
        group.attrs.update(shape=(m, 3), encoding="csr")
        group.create_dataset("indptr", (m + 1,), "i8")[m - share :] = np.arange(m - share, m + 1)
        for node, name in ((group, "data"), (group, "indices"), (file, "b")):
            node.create_dataset(name, (m,), "i1")[m - share :] = 2
    found = read_arguments(path, OneOfMany())
    assert np.array_equal(found["A"].toarray(), np.tile([0, 0, 2], (share, 1))) and list(found["b"]) == [2] * share
    assert found["A"].indices.dtype == np.int32
    path.unlink()


def test_a_file_that_is_being_written(path, monkeypatch):
    monkeypatch.delenv("HDF5_USE_FILE_LOCKING", raising=False)
    holder = "import h5py, sys; file = h5py.File(sys.argv[1], 'a'); print(flush=True); sys.stdin.read()"
    command = [sys.executable, "-c", holder, store(path, A=A, b=B)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        with pytest.raises(InputError, match="another program"):
            pmaxf.read(path)
    with h5py.File(path):
        assert pmaxf.read(path).m == 5


def test_a_file_system_without_locks(path, monkeypatch):
    class Unlockable(h5py.File):
        def __init__(self, name, *arguments, locking=None, **options):
            if locking is not False and name == path:
                raise OSError(errno.ENOLCK, "Unable to synchronously open file (unable to lock file, errno = 37)")
            super().__init__(name, *arguments, locking=locking, **options)

    monkeypatch.setattr(h5py, "File", Unlockable)
    pmaxf.write(path, pmaxf.Problem(A, B))
    assert pmaxf.read(path).m == 5


def write_and_read_shares(comm, folder):
    spread._PIECE_ENTRIES = 7
    found = []
    for seed, name in enumerate(("dense.h5", "sparse.h5", "text.mps.gz", "few.h5")):
        arguments = random_arguments(seed, weights=seed < 2, sparse=seed % 2, m=2 if seed == 3 else 23)
        problem = share_of(arguments, uneven_share(comm, len(arguments["b"])), comm)
        pmaxf.write(folder / name, problem)
        again = pmaxf.read(folder / name, comm)
        found.append((name, arguments, again.first_row, dense(again.A), again.b, list(again.row_names)))
        with pytest.raises(InputError, match="Cannot write"):
            pmaxf.write(folder / "absent" / name, problem)
    with pytest.raises(InputError, match="NaN at row 4"):
        pmaxf.read(folder / "nan.h5", comm)
    return found


def test_ranks_write_uneven_shares_and_read_their_own(tmp_path):
    store(tmp_path / "nan.h5", A=A, b=[0, 0, 0, 0, np.nan])
    for rank, found in enumerate(on_ranks(3, write_and_read_shares, tmp_path)):
        for name, arguments, first, rows, b, names in found:
            whole = pmaxf.Problem(**arguments)
            assert_same(pmaxf.read(tmp_path / name), whole)
            mine = slice(whole.m * rank // 3, whole.m * (rank + 1) // 3)
            assert first == mine.start and names == arguments["row_names"][mine]
            assert np.array_equal(rows, dense(whole.A)[mine]) and np.array_equal(b, whole.b[mine])
