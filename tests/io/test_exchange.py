import numpy as np
import pandas as pd
import pytest
import scipy.io

import pmaxf
from pmaxf import InputError
from pmaxf.io.start_file import read_start
from tests.io.problems import assert_same, dense, random_arguments
from tests.mpi import on_ranks

TABLE = "name,x,y,b,b_upper,weight,group\n007,1,0.1,2.5,,1,lung\nr 2,-3,4,,6,inf,2\nr3,5,6,1,1,0.5,lung\n"
SYSTEM = dict(A=[[1, 0.1], [-3, 4], [5, 6]], b=[2.5, -np.inf, 1], b_upper=[np.inf, 6, 1], weight=[1, np.inf, 0.5])
SYSTEM |= dict(row_names=["007", "r 2", "r3"], column_names=["x", "y"], group=["lung", "2", "lung"])


def saved(path, text):
    path.write_text(text, encoding="utf-8", newline="")
    return path


@pytest.mark.parametrize("seed", range(8))
def test_arrays_as_numpy_and_matlab_save_them(tmp_path, seed):
    arguments = random_arguments(seed, weights=True, m=1 + seed) | {"group": np.arange(1 + seed) % 2}
    np.savez(tmp_path / "p.npz", **arguments)
    arguments = random_arguments(seed, weights=True, m=1 + seed, sparse=seed % 2) | {"group": np.arange(1.0 + seed) % 2}
    cells = {"row_names": np.array(arguments["row_names"], object)}
    scipy.io.savemat(tmp_path / "p.mat", arguments | cells, oned_as="row" if seed % 4 else "column")
    for name in ("p.npz", "p.mat"):
        assert_same(problem := pmaxf.read(tmp_path / name), pmaxf.Problem(**arguments))
        assert problem.group.tolist() == [row % 2 for row in range(1 + seed)]


@pytest.mark.parametrize("save", [lambda path, arrays: np.savez(path, **arrays), scipy.io.savemat], ids=["npz", "mat"])
def test_bad_arrays(tmp_path, save):
    path, A = tmp_path / ("p.mat" if save is scipy.io.savemat else "p.npz"), np.ones((3, 2))
    for arrays, cause in [
        ({"A": A}, "no array b"),
        ({"A": A, "b": [1, 2]}, "or transpose A"),
        ({"A": A, "b": 1, "weights": 1}, "Rename it weight"),
        ({"A": A, "b": 1, "maximize": 2}, "0 or 1"),
        ({"A": A, "b": {"field": 1}}, "Python objects|real numbers"),
    ]:
        save(path, arrays)
        with pytest.raises(InputError, match=cause):
            pmaxf.read(path)
    path.write_bytes(path.read_bytes()[:150])
    with pytest.raises(InputError, match="cannot be read"):
        pmaxf.read(path)


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        TABLE.replace(",", "\t"),
        "\ufeffA system;;;;;;\r\n\r\n" + TABLE.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        TABLE.replace("name", "", 1),
    ],
)
def test_tables(tmp_path, text):
    assert_same(problem := pmaxf.read(saved(tmp_path / "p.CSV", text)), pmaxf.Problem(**SYSTEM))
    assert problem.group.tolist() == SYSTEM["group"]


def test_a_data_frame_reads_back_to_the_last_bit(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)), columns=["a", "B", "b"]).assign(group=3)
    frame.to_csv(tmp_path / "p.tsv.gz", sep="\t")
    problem = pmaxf.read(tmp_path / "p.tsv.gz")
    assert np.array_equal(np.column_stack([problem.A, problem.b, problem.group]), frame) and problem.group[0] == 3


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("b,b_upper", "low,high", "no column b"),
        ("b_upper", "rhs", "'rhs' would be read as an unknown"),
        ("weight", "Weights", "'Weights' would be read as an unknown"),
        ("-3,4", "-3,", r"missing at line 3, column 3 \('y'\)"),
        ("2.5", "", "missing at line 2, column 'b'"),
        ("0.1", "0.1kg", "'0.1kg' at line 2"),
        ("r3", "Total", "summary"),
        (",y,", ",x,", "Two columns"),
    ],
)
def test_bad_tables(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=cause):
        pmaxf.read(saved(tmp_path / "p.csv", TABLE.replace(old, new)))


def test_an_unknown_ending_lists_the_formats(tmp_path):
    with pytest.raises(InputError, match=r"\.npz.*\.mat.*\.csv.*\.lp"):
        pmaxf.read(saved(tmp_path / "p.txt", TABLE))
    with pytest.raises(InputError, match=r"writes problems as \.h5"):
        pmaxf.write(tmp_path / "p.csv", pmaxf.Problem(**SYSTEM))


def read_shares(comm, folder):
    with pytest.raises(InputError, match="line 4"):
        pmaxf.read(folder / "bad.csv", comm)
    problems = [pmaxf.read(folder / name, comm) for name in ("p.csv", "p.npz", "one.csv")]
    return [(dense(problem.A).tolist(), problem.b.tolist(), problem.group.tolist()) for problem in problems]


def test_ranks_share_the_rows(tmp_path):
    saved(tmp_path / "p.csv", TABLE)
    saved(tmp_path / "bad.csv", TABLE.replace("5,6", "5,?"))
    saved(tmp_path / "one.csv", "x,b,group\n1,2,3\n")
    np.savez(tmp_path / "p.npz", **SYSTEM)
    for rank, (table, arrays, one) in enumerate(on_ranks(3, read_shares, tmp_path)):
        assert table == arrays == tuple([SYSTEM[name][rank]] for name in ("A", "b", "group"))
        assert one == (([[1]], [2], [3]) if rank == 2 else ([], [], []))


@pytest.mark.parametrize(
    "text",
    [
        "1.5 -2 3",
        "value\n1.5\n-2\n3\n",
        'name,value\n\'=z,3\n"x[0,1]",1.5\ny,-2\n',
        "y;-2\nx[0,1];1,5\n=z;3\n",
        "# Objective value = 3\nx[0,1] 1.5\ny -2\n=z 3\n",
    ],
)
def test_starting_points(tmp_path, text):
    problem = pmaxf.Problem(np.eye(3), 0, column_names=["x[0,1]", "y", "=z"])
    assert read_start(saved(tmp_path / "start", text), problem).tolist() == [1.5, -2, 3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,1\n", "no value for 'y'"),
        ("x,1\nY,2\n", "'Y' at line 2 is not"),
        ("x,1\nx,2\n", "twice"),
        ("1 2 3", "shape"),
    ],
)
def test_bad_starting_points(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_start(saved(tmp_path / "start", text), pmaxf.Problem(**SYSTEM))


@pytest.mark.parametrize("options", [{}, {"header": False}, {"sep": ";", "decimal": ","}])
def test_a_series_saved_by_pandas_is_a_starting_point(tmp_path, options):
    pd.Series({"y": 2.5, "x": 1}).to_csv(tmp_path / "start.csv", **options)
    assert read_start(tmp_path / "start.csv", pmaxf.Problem(**SYSTEM)).tolist() == [1, 2.5]


def test_a_starting_point_for_columns_whose_names_are_numbers(tmp_path):
    problem = pmaxf.Problem(np.eye(2), 0, column_names=["10", "20"])
    assert read_start(saved(tmp_path / "start.sol", "20 2.5\n10 1\n"), problem).tolist() == [1, 2.5]


def test_names_saved_as_python_objects_get_their_remedy(tmp_path):
    np.savez(tmp_path / "p.npz", A=[[1.0]], b=[1], group=pd.Series(["a"]))
    with pytest.raises(InputError, match=r"'group' holds Python objects.*to_numpy\(str\)"):
        pmaxf.read(tmp_path / "p.npz")


@pytest.mark.parametrize("name", ["b_upper", "group", "c"])
def test_a_series_in_another_order_than_its_data_frame_is_refused(name):
    A = pd.DataFrame(np.eye(2), index=["p", "q"], columns=["p", "q"])
    values = pd.Series({"q": 2, "p": 1})
    with pytest.raises(InputError, match=rf"{name}\.reindex\(A\.{'columns' if name == 'c' else 'index'}\)"):
        pmaxf.Problem(A, 0, **{name: values})
    assert getattr(pmaxf.Problem(A, 0, **{name: values.reindex(A.index)}), name).tolist() == [1, 2]
