import csv
import gzip
import os
import shutil
import subprocess

import highspy
import numpy as np
import pytest
import scipy.sparse as sp
from xopen import xopen

import pmaxf
from pmaxf import InputError
from pmaxf.io.lp_mps import decimals, whole_problem, words
from pmaxf.io.lp_mps.lp import tokens
from pmaxf.io.text.compression import plain_suffix
from tests.io.problems import assert_same, random_arguments

LP = """\\ a comment
Maximize
 obj: x + 3
Subject To
 r1: 2.5 x + 4 y >= 5
 r2: 3 x <= 6
Bounds
 x <= 7
End
"""
MPS = """NAME          small
OBJSENSE
    MAX
ROWS
 N  obj
 G  r1
 L  r2
COLUMNS
    x         obj                1.0   r1                 2.5
    x         r2                 3.0
    y         r1                 4.0
RHS
    rhs       r1                 5.0   r2                 6.0
    rhs       obj               -3.0
BOUNDS
 UP bnd       x                  7.0
ENDATA
"""
SPACED = MPS.replace("r1 ", "r 1").replace("r1\n", "r 1\n").replace("x  ", "x 1")
ARGUMENTS = dict(A=[[2.5, 4], [3, 0]], b=[5, -np.inf], b_upper=[np.inf, 6], c=[1, 0], offset=3, maximize=True)
ARGUMENTS |= dict(lower=0, upper=[7, np.inf], row_names=["r1", "r2"], column_names=["x", "y"])


@pytest.fixture
def read(tmp_path):
    def read(text, old="", new="", encoding="utf-8", **options):
        assert old in text
        path = tmp_path / ("é b.LP" if text is LP else "é b.MPS")
        path.write_bytes((text.replace(old, new) if old else text).encode(encoding))
        return pmaxf.read(path, **options)

    return read


@pytest.mark.parametrize("text", [LP, MPS], ids=["lp", "mps"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", " \n\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_as_people_save_it(read, text, line_end, encoding):
    assert_same(read(text, "\n", line_end, encoding), pmaxf.Problem(**ARGUMENTS))


@pytest.mark.parametrize(
    ("text", "old", "new", "changes"),
    [
        (LP, "3 x", "x + 2 x", {}),
        (LP, "r2: ", "", {"row_names": ["r1", "row1"]}),
        (LP, "2.5 x + 4 y", "1e-13 x - 0.00000000000025 y", {"A": [[1e-13, -2.5e-13], [3, 0]]}),
        (LP, "2.5 x", "4e25 x", {"A": [[4e25, 4], [3, 0]]}),
        (LP, "x + 3", "1e25 x + 3 + [ -4 y^2 ]/2", {"c": [1e25, 0], "q": [0, -4]}),
        (LP, "x <= 7", "x <= 1e30", {"upper": np.inf}),
        (MPS, "OBJSENSE\n    MAX", "OBJSENSE MAXIMIZE", {}),
        (MPS, "OBJSENSE\n    MAX\n", "", {"maximize": False}),
        (MPS, "    2.5", "-1D-300", {"A": [[-1e-300, 4], [3, 0]]}),
        (MPS, "BOUNDS", "    other r1 9\nBOUNDS", {}),
        (MPS, "ENDATA", " UP other x 8\n UP other y 9\nENDATA", {}),
        (MPS, "BOUNDS", "RANGES\n    range r2 4\nBOUNDS", {"b": [5, 2]}),
        (MPS, "OBJSENSE\n    MAX", "*SENSE:Maximize", {}),  # PuLP
        (MPS, "OBJSENSE", "* Non-zeros:  4\n* Format:     Free MPS\nOBJSENSE", {"offset": -3}),  # GLPK
        (MPS, " L  r2", "LAZYCONS 2\n L  r2", {}),
        (MPS, "r2", "RHS", {"row_names": ["r1", "RHS"]}),
        (MPS, "y   ", "name", {"column_names": ["x", "name"]}),
        (MPS, "    rhs ", "        ", {}),
        (MPS, "BOUNDS\n UP bnd", "RANGES\n    r1 -2\nBOUNDS\n UP", {"b_upper": [7, 6]}),
        (MPS, "ENDATA", " MI bnd y 0\n UP bnd y -1 $ why\nENDATA", {"lower": [0, -np.inf], "upper": [7, -1]}),
        (MPS, "ROWS\n", "OBJNAME\n    obj\nROWS\n N  other\n", {}),
        (LP, " r2:", "Lazy Constraints 1\n r2:", {}),
        (LP, "x + 3\n", "x\n\\* constant term = 3 *\\\n", {}),  # GLPK
        (LP, " x", " x(1,(2,3))[a[0]]", {"column_names": ["x(1,(2,3))[a[0]]", "y"]}),
        (LP, "4 y", "4 y[a-b,-1]", {"column_names": ["x", "y[a-b,-1]"]}),
        (
            LP,
            "r1: 2.5 x + 4 y >= 5",
            "dose[1:2] :+2.5x- -4gen=>5;",
            {"row_names": ["dose[1:2]", "r2"], "column_names": ["x", "gen"]},
        ),
        (LP, "x <= 7", "7 >= x\n y Free\n y = -2", {"lower": [0, -2], "upper": [7, -2]}),
        (LP, "x + 3", "3 - [ 2 x ^2 + y * y ] + x", {"q": [-4, -2]}),
        (MPS, "rhs  ", "rhs 1", {}),
        (SPACED, "", "", {"row_names": ["r 1", "r2"], "column_names": ["x 1", "y"]}),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_read_as_written(read, text, old, new, changes):
    assert_same(read(text, old, new), pmaxf.Problem(**ARGUMENTS | changes))


@pytest.mark.parametrize(
    ("text", "old", "new", "cause"),
    [
        (LP, "3 x", "3 x + 3", "Line 6 .* constant on the left-hand side"),
        (LP, LP, "", "no variables"),
        (LP, "End\n", "", "not End"),
        (LP, " r2: 3 x <= 6", "\0" * 13, "damaged"),
        (LP, "2.5 x", "2,5x", "Line 5 .*',5x', which would be read"),
        (LP, "2.5 x", "−x", "would be read"),
        (LP, "2.5 x", "2.5\xa0x", "would be read"),
        (LP, "2.5 x + 4 y", "2 (x + y)", "would be read"),
        (LP, "2.5 x", "x/2", "would be read"),
        (LP, "<= 6", "<= 6 y", "Line 6 .* after the row's limit"),
        (LP, "<= 6", "<= 6,5", "after the row's limit"),
        (LP, "<= 6", "<= y", "lacks a number"),
        (LP, " >= 5", "", "Line 6 .* lacks its limit"),
        (LP, "3 x <= 6", "1 <= 3 x <= 6", "constant on the left"),
        (LP, "+ 4 y", "4 y", "not a linear sum"),
        (LP, "+ 4 y", "+ [ y^2 ]", "not a linear sum"),
        (LP, "x <= 7", "X <= 7", "'X' is in no row, but 'x' is"),
        (LP, "x <= 7", "x + y <= 7", "Line 8 .* not a bound"),
        (LP, "x <= 7", "x <= 7,5", "not a bound"),
        (LP, "End", "SOS\n s1: S1:: x:1 y:2\nEnd", "cannot solve"),
        (LP, "End", "End\n y <= 3", "after End"),
        (LP, "End", "End\nBounds\n y <= 3\nEnd", "would be skipped"),
        (LP, "x + 3", "[ -2 x^2 + 2 x * y - 2 y^2 ]/2", "multiplies 'x' by 'y'"),
        (LP, "End", "General\n y\nEnd", "'y' is integer"),
        (LP, "x <= 7", "x <= -7", "default lower bound of 0"),
        (MPS, "ENDATA\n", "", "cannot be read"),
        (LP, "2.5 x", "1e400 x", "infinite at row 0"),
        (MPS, "2.5", "2,5", "2,5"),
        (MPS, "2.5", "", "Line 9 .* a number each"),
        (MPS, "6.0", "", "Line 13 .* lacks a number"),
        (SPACED, "2.5", "2,5", "2,5"),
        (SPACED, " UP", " UI", "integer"),
        (MPS, " UP", " SC", "semi-continuous"),
        (MPS, "x         r2", "x         r9", "r9"),
        (MPS, "x         r2", "x         r1", "duplicate"),
        (MPS, "bnd       x", "bnd       X", "'X', which COLUMNS does not list"),
        (MPS, "     7.0", "    -7.0", "default lower bound of 0"),
        (MPS, "ENDATA", " LO other x 1\nENDATA", "sets bnd and other"),
        (MPS, "ENDATA", " UP bnd x 8\nENDATA", "duplicate bound"),
        (MPS, "rhs       obj", "rhs       r1 ", "duplicate value"),
        (MPS, " L  r2", " L  r1", "Line 7 .* repeats"),
        (MPS, "ENDATA", "QCMATRIX r1\n x x 1\nENDATA", "cannot solve"),
        (MPS, "rhs       obj", "other     obj", "sets rhs and other"),
        (MPS, "ROWS\n N  obj", "OBJNAME\n    cost\nROWS\n N  obj", "OBJNAME"),
        (MPS, "OBJSENSE\n    MAX", "MAXIMIZE", "'MAXIMIZE'. would be skipped"),
        (MPS, "OBJSENSE\n    MAX", "OBJSENS MAX", "would be skipped"),
        (MPS, "ENDATA", "ENDATA\nQUADOBJ\n    x x -2\nENDATA", "QUADOBJ comes after ENDATA"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_what_would_be_misread_is_refused(read, text, old, new, cause):
    with pytest.raises(InputError, match=cause):
        read(text, old, new)


def test_what_only_one_writer_may_do(read):
    gurobi = "\\ LP format - for model browsing. Use MPS format.\n" + LP[LP.index("Max") : LP.index("r2")]
    assert list(read(LP, LP, gurobi.replace("4 y", "4 in-flow") + "End").column_names) == ["x", "in-flow"]
    with pytest.raises(InputError, match=r"'x\+y', which would be read as a name"):
        read(LP, LP, gurobi + "r2: x+y <= 6\nEnd")
    assert read(LP, "a comment", "Generated by MPModelProtoExporter").lower.tolist() == [-np.inf, 0]
    or_tools = "* Generated by MPModelProtoExporter\n" + MPS.replace("ENDATA", " UP bnd unused 2\nENDATA")
    assert read(MPS, MPS, or_tools).upper.tolist() == [7, np.inf, 2]


def test_numbers_are_the_nearest_doubles():
    random = np.random.default_rng(0)
    values = random.normal(size=4000) * 10.0 ** random.integers(-30, 30, 4000)
    spelt = [f"{value:.{at % 19}{'efG'[at % 3]}}" for at, value in enumerate(values)] + ["-Inf", "1.", "+.5", "1e999"]
    wrong = ["1e", "1e+", ".", "-", "1.2.3", "1_0", "nan", "0x1", "1e5x"]
    text = (" ".join(spelt + wrong) + "\n").encode()
    ((spans, _),) = words.words_by_line(text, 0, len(text))
    np.testing.assert_array_equal(decimals.to_numbers(text, spans), [*map(float, spelt), *[np.nan] * len(wrong)])


def test_written_numbers_read_back_exactly():
    bits = np.random.default_rng(0).integers(0, 2**64, 5000, dtype=np.uint64).view(np.float64)
    values = np.r_[bits[np.isfinite(bits)], 5e-324, 1e16, 1e-5, -1.0, 0.0]
    texts = decimals.to_texts(values, before=" +", after="\n")
    assert all(text[:2] in (" +", " -") and text[-1] == "\n" for text in texts)
    assert list(map(float, texts)) == values.tolist()


def test_encodings(read):
    assert read(LP, "a comment", "un problème", "latin-1").n == 2
    assert list(read(LP, "4 y", "4 é").column_names) == ["x", "é"]
    for encoding in ("latin-1", "utf-16"):
        with pytest.raises(InputError, match="UTF-8"):
            read(LP, "4 y", "4 é", encoding)


def test_relaxing(read):
    assert list(read(LP, "End", "Binary\n y\nEnd", relax=True).upper) == [7, 1]
    marked = MPS.replace("    y  ", "    m 'MARKER' 'INTORG'\n    y  ").replace(
        "RHS\n", "    m 'MARKER' 'INTEND'\nRHS\n"
    )
    assert list(read(MPS, MPS, marked, relax=True).upper) == [7, 1]


def test_a_listed_variable_that_is_named_like_a_heading_is_none(read):
    text = LP.replace("4 y", "4 bin").replace("End", "General\n bin\n x\nEnd")
    assert list(read(LP, LP, text, relax=True).upper) == [7, np.inf]


def test_damaged_and_oversized_archives(tmp_path, monkeypatch):
    (path := tmp_path / "p.lp.gz").write_bytes(gzip.compress(LP.encode())[:-9])
    with pytest.raises(InputError, match="cut short"):
        pmaxf.read(path)
    monkeypatch.setattr("pmaxf.io.lp_mps.read.LARGEST_TEXT", 10_000)
    path.write_bytes(gzip.compress(LP.encode() + b"\n" * 20_000))
    with pytest.raises(InputError, match="more than 10 kB"):
        pmaxf.read(path)


@pytest.mark.parametrize("text", [LP, MPS, SPACED], ids=["lp", "mps", "spaced"])
def test_mangled_text_is_read_or_refused(read, text):
    random, refused = np.random.default_rng(0), 0
    for _ in range(120):
        start = random.integers(len(text))
        old = text[start : start + random.integers(1, 9)]
        new = "".join(random.choice([*" \n*-.,e01x", "RHS", "1e-20", "é"], random.integers(4)))
        try:
            read(text, old, new)
        except InputError:
            refused += 1
    assert 60 < refused < 120  # most changes break the file, and any other exception fails the test


@pytest.mark.parametrize("ending", [".lp", ".mps"])
def test_round_trips_are_exact(tmp_path, monkeypatch, ending):
    for module, name in ((words, "BLOCK"), (tokens, "BLOCK"), (whole_problem, "_BLOCK_ENTRIES")):
        monkeypatch.setattr(module, name, 5)
    for seed in range(60):
        problem = pmaxf.Problem(**random_arguments(seed, ranges=ending == ".mps", sparse=seed % 2))
        pmaxf.write(path := tmp_path / ("p" + ending + ("", ".gz", ".bz2", ".XZ")[seed % 4]), problem)
        assert_same(pmaxf.read(path), problem, names=problem.m > 0)


def test_ranges_read_back_exactly(tmp_path):
    b, b_upper = np.sort(
        np.random.default_rng(0).normal(size=(200, 2)) * 10.0 ** np.arange(-20, 20, 0.1).reshape(-1, 2)[::-1] / 9
    ).T
    problem = pmaxf.Problem(np.ones((202, 1)), [*b, 2.5, -1e19], b_upper=[*b_upper, 1e19, 0.1])
    pmaxf.write(tmp_path / "p.mps", problem)
    assert_same(pmaxf.read(tmp_path / "p.mps"), problem, names=False)


@pytest.mark.parametrize("ending", [".lp", ".mps"])
@pytest.mark.parametrize("solver", ["highs", "glpsol"])
def test_other_solvers_find_the_same_optimum(tmp_path, ending, solver):
    names = ["e1", "x[0,1]", "free", "a b"]
    A, limits = np.vstack([np.eye(4), np.ones(4), np.zeros(4)]), [1, -2, 3, -np.inf, 10, -1]
    bounds = {"lower": [0, -np.inf, -1, -np.inf], "upper": [np.inf, -1, 8, np.inf]}
    problem = pmaxf.Problem(A, limits, c=[2, 3, 4, 1], offset=7, column_names=names, **bounds)
    pmaxf.write(path := tmp_path / f"p{ending}", problem)
    if solver == "highs":
        (highs := highspy.Highs()).silent()
        highs.readModel(str(path))
        highs.run()
        assert highs.getObjectiveValue() == 23
    elif shutil.which(solver):
        command = [solver, "--lp" if ending == ".lp" else "--freemps", path, "-o", tmp_path / "out"]
        subprocess.run(command, check=True, capture_output=True)
        assert "obj = 23 (MIN" in (tmp_path / "out").read_text()
    else:
        pytest.skip("GLPK is not installed")


@pytest.mark.parametrize("ending", [".lp", ".mps"])
def test_any_names_can_be_written(tmp_path, ending):
    names = ["a b", "a_b", "a_b", "", "1e+290", "end", "NAME", "inf", "é", "x-1", "x[1]", "f(", "a:", "*", "\\", "$x"]
    names += ["\n", "'MARKER'", "obj", "Obj", "RHS_V", "e1", "BOUND", "RANGE", "x" * 300, "pmaxf_constant", "kept.1"]
    count = len(names)
    A = np.arange(count**2).reshape(count, count) + 1e-20
    problem = pmaxf.Problem(A, 1.0, c=np.arange(count), upper=2.0, row_names=names, column_names=names)
    pmaxf.write(tmp_path / f"p{ending}", problem)
    assert_same(again := pmaxf.read(tmp_path / f"p{ending}"), problem, names=False)
    assert list(again.row_names) == [name or "row3" for name in names]
    assert list(again.column_names) == [name or "x3" for name in names]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"weight": 2}, "weights"),
        ({"b": 1}, "two limits of row 1"),
        ({"upper": 1e21}, "infinite"),
    ],
)
def test_what_text_cannot_hold_is_refused(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        pmaxf.write(tmp_path / "{p}.lp", pmaxf.Problem(**ARGUMENTS | changes))
    assert os.listdir(tmp_path) == []


def test_netlib_files_have_their_published_sizes(shared):
    folder = shared / "data" / "netlib"
    with open(folder / "optimal_values.csv") as stream:
        for _, file, rows, columns, *_ in list(csv.reader(stream))[1:]:
            problem = pmaxf.read(folder / "feasible" / file)
            assert (problem.m, problem.n) == (int(rows), int(columns)), file
    assert pmaxf.read(folder / "infeasible" / "greenbea.mps.gz").n == 5405  # it has two sets of bounds


def test_every_infeasible_system_reads_as_highs_reads_it(shared, tmp_path):
    paths = sorted([*shared.glob("data/maxfs/*/*"), *shared.glob("data/netlib/*feasible/*.gz")])
    assert len(paths) > 80
    for path in paths:
        if path.stat().st_size > 10**6 or path.name.startswith("greenbea"):  # HiGHS mixes its two sets of bounds
            continue
        (plain := tmp_path / f"plain{plain_suffix(path)}").write_bytes(xopen(path, "rb").read())
        (highs := highspy.Highs()).silent()
        highs.setOptionValue("small_matrix_value", 1e-12)
        highs.readModel(str(plain))
        problem, lp = pmaxf.read(path), highs.getLp()
        stored = lp.a_matrix_
        A = sp.csc_array((stored.value_, stored.index_, stored.start_), shape=(lp.num_row_, lp.num_col_))
        assert abs(sp.csc_array(problem.A) - A).max() <= 1e-12, path
        vectors = {"b": lp.row_lower_, "b_upper": lp.row_upper_, "lower": lp.col_lower_, "upper": lp.col_upper_}
        for name, theirs in (vectors | {"c": lp.col_cost_, "column_names": lp.col_names_}).items():
            assert getattr(problem, name).tolist() == list(theirs), path


def test_pyomos_constant_cannot_be_given_up(tmp_path):
    pyo = pytest.importorskip("pyomo.environ")
    model = pyo.ConcreteModel()
    model.x = pyo.Var(bounds=(0, 3))
    model.profit = pyo.Objective(expr=model.x + 100, sense=pyo.maximize)
    model.cap = pyo.Constraint(expr=model.x <= 2)
    model.write(str(tmp_path / "p.mps"))
    assert pmaxf.tolerate(pmaxf.read(tmp_path / "p.mps"), 0.5).objective == pytest.approx(103)
