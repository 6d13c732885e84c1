import csv
import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy.optimize import linprog

import pmaxf
from pmaxf.io.start_file import read_start
from tests.cli.running import run
from tests.mpi import ROOT

CLASH = """Minimize
 cost: x + y
Subject To
 low: x + y >= 4
 @high: x + y <= 2
 spare: x - y >= -9
 also_low: x + y >= 3
Bounds
 x <= 10
 y <= 10
End
"""
BOX = "Maximize\n x + 2 y + 1\nSubject To\n x <= 2\n y <= 4\nEnd\n"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("clash.lp").write_text(CLASH)
    Path("box.lp").write_text(BOX)
    Path("cut.lp").write_text(BOX.replace("End", " x + y <= 5\nEnd"))
    Path("open.lp").write_text(BOX.replace(" y <= 4\n", ""))
    Path("flat.lp").write_text(BOX.replace("y <= 4", "y <= 0"))


@pytest.mark.parametrize(
    ("line", "code", "status", "objective"),
    [
        ("solve box.lp", 0, "optimal", 11),
        ("solve clash.lp", 0, "infeasible", None),
        ("solve open.lp", 0, "unbounded", None),
        ("elastic clash.lp", 0, "optimal", 2),
        ("center box.lp", 0, "optimal", np.log(4)),
        ("center flat.lp", 0, "no_interior", None),
        ("maxf box.lp", 0, "optimal", 0),
        ("solve cut.lp --max-iterations 1", 3, "iteration_limit", ...),
        ("solve cut.lp --time-limit 0", 3, "time_limit", ...),
    ],
)
def test_status_exit_code_json_and_result_file_agree(line, code, status, objective):
    ran = run(f"{line} --json -o 'ré sultat.h5'")
    fields, result = ran.fields, pmaxf.read_result("ré sultat.h5")
    assert (ran.code, fields["status"], fields["ranks"], result.status) == (code, status, 1, status)
    assert objective is ... or fields["objective"] == pytest.approx(objective, abs=1e-6)
    assert fields["x"] == result.x.tolist() and fields["n_violated"] == len(result.violated)
    assert fields["seconds"] == result.seconds > 0 and "time in" in ran.log and "\x1b" not in ran.log
    assert run(f"verify {line.split()[1]} 'ré sultat.h5' --json").fields["ok"]


def test_quiet_prints_only_the_answer():
    code, out, log = run("solve box.lp -q")
    shown = dict(line.split(maxsplit=1) for line in out.splitlines())
    assert (code, log, shown["status"]) == (0, "", "optimal") and float(shown["y"]) == pytest.approx(4)


def test_verify_finds_a_changed_result():
    run("solve box.lp -o r.h5")
    with h5py.File("r.h5", "a") as file:
        file["x"][0] = 1.5
    code, out, _ = run("verify box.lp r.h5")
    assert code == 3 and "FAILED" in out and "NOT verified" in out


def test_the_violated_rows_and_the_rest_are_exported():
    assert run("maxf clash.lp -o r.h5 --violated v.csv --subsystem rest.mps --json").fields["n_violated"] == 1
    with open("v.csv", newline="") as stream:
        (row,) = csv.DictReader(stream)
    total = pmaxf.read_result("r.h5").x.sum()
    assert (row["row"], row["name"], float(row["shortfall"])) == ("1", "'@high", pytest.approx(total - 2))
    assert list(pmaxf.read("rest.mps").row_names) == ["low", "spare", "also_low"]
    assert run("solve rest.mps --json").fields["objective"] == pytest.approx(4)
    run("export clash.lp r.h5 --violated again.csv")
    assert Path("again.csv").read_text() == Path("v.csv").read_text()


def test_a_conflict_is_shown_by_name_and_can_be_exported():
    Path("bound.lp").write_text("min\n x\nst\n spare: x >= 1\n big: x + y >= 30\nbounds\n x <= 10\n y <= 5\nend\n")
    code, out, _ = run("conflict bound.lp -o r.h5 --violated v.csv --subsystem few.lp")
    shown = [line.split()[:5] for line in out.splitlines()[2:]]
    assert shown == [["row", "1", "big", ">=", "30"], ["column", "0", "x", "<=", "10"], ["column", "1", "y", "<=", "5"]]
    assert code == 0 and run("verify bound.lp r.h5").code == 0 and "1,big," in Path("v.csv").read_text()
    assert list(pmaxf.read("few.lp").row_names) == ["big"] and "infeasible" in run("solve few.lp").out
    rows = run("conflict clash.lp --json").fields["conflict"]
    assert {row["name"] for row in rows} in ({"@high", "low"}, {"@high", "also_low"})
    assert run("conflict box.lp -q") == (0, "feasible: all rows can hold\n", "")


def test_a_conflict_of_unnamed_rows_keeps_their_numbers():
    pmaxf.write("p.h5", pmaxf.Problem([[0, 1], [1, 0], [0, 1], [-1, 0]], 1))
    run("conflict p.h5 --subsystem few.lp")
    assert list(pmaxf.read("few.lp").row_names) == ["row1", "row3"]


@pytest.mark.parametrize("text", ["7\n8\n", "7,8", "\ufeff7;8\r\n", '"7","8"', "# x\n\n7\t8"])
def test_start_files(text):
    Path("x.csv").write_text(text)
    assert list(read_start("x.csv", pmaxf.Problem([[1, 1]], 0))) == [7, 8]


def test_a_result_may_replace_its_own_start():
    np.save("x.npy", [0.5, 0.5])  # holds only the rows @high and spare, and no multiple of it holds more with them
    assert run("maxf clash.lp --method paper --start x.npy -o r.h5 --json").fields["n_violated"] == 2
    assert run("maxf clash.lp --method paper --start r.h5 -o r.h5 --json").fields["n_violated"] == 2


def test_generate_info_convert_and_solve():
    planted = run("generate polytope -m 2e2 -n 4 --dtype float32 -o p.h5 --json").fields["planted"]
    info = run("info p.h5 --json --ranks 2").fields
    assert [info[name] for name in ("rows", "columns", "dtype", "matrix_bytes")] == [200, 4, "float32", 3200]
    assert run("convert p.h5 p.MPS.gz").code == 0
    problem = pmaxf.read("p.h5")
    peer = linprog(problem.c, -problem.A, -problem.b, bounds=(None, None))
    assert run("solve p.MPS.gz --json").fields["objective"] == pytest.approx(peer.fun) == planted["objective"]
    assert info["ranges"]["A"] == [np.abs(problem.A).min(), np.abs(problem.A).max()]


def test_info_describes_a_file_too_large_to_read():
    with h5py.File("huge.h5", "w") as file:
        file["b"] = 1.0
        file.create_dataset("A", (10**11, 100), "f4", chunks=(1000, 100))
    assert "40 TB" in run("info huge.h5").out and "TB of memory" in run("elastic huge.h5 --no-stream").log


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "COMMAND"),
        ("slove box.lp", "invalid choice"),
        ("solve", "problem"),
        ("solve absent.lp", "absent.lp does not exist"),
        ("solve box.txt", "not that of a problem format"),
        ("solve folder.h5", "is a folder"),
        ("solve folder.lp", "is a folder"),
        ("solve earlier.h5", "not HDF5"),
        ("solve box.lp -o absent/r.h5", "Cannot write absent/r.h5"),
        ("solve box.lp -o r.csv", "should end in .h5"),
        ("solve box.lp -o r.h5 --checkpoint ./r.h5", "named twice"),
        ("solve box.lp --subsystem box.lp", "named twice"),
        ("solve box.lp --subsystem rest.txt", "writes problems as"),
        ("solve box.lp --tolerance 5", "tolerance is 5"),
        ("solve box.lp --time-limit nan", "time_limit is nan"),
        ("solve box.lp --method paper", "unrecognized"),
        ("solve box.lp --checkpoint-every 5", "needs --checkpoint"),
        ("solve box.lp --checkpoint earlier.h5", "not HDF5"),
        ("maxf box.lp --start box.txt -o earlier.h5", "box.txt: "),
        ("maxf box.lp --start three.txt", "2 columns"),
        ("maxf box.lp --start nan.txt", "not finite at column 1"),
        ("convert box.lp box.csv", "writes problems as"),
        ("generate outliers -m 0 -n 3 -o p.h5", "--rows"),
        ("export box.lp earlier.h5", "nothing to write"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(line, cause):
    for name, text in {"earlier.h5": "earlier", "box.txt": BOX, "three.txt": "1 2 3", "nan.txt": "1 nan"}.items():
        Path(name).write_text(text)
    os.mkdir("folder.h5")
    os.mkdir("folder.lp")
    before = {path: path.is_dir() or path.read_bytes() for path in Path().iterdir()}
    code, out, log = run(line)
    assert (code, out, log.count("pmaxf: ")) == (2, "", 1) and cause in log and "time in" not in log
    assert {path: path.is_dir() or path.read_bytes() for path in Path().iterdir()} == before


def test_the_progress_file_holds_the_latest_step():
    fields = run("elastic clash.lp --progress now.json --json").fields
    latest = json.loads(Path("now.json").read_text())
    assert latest["iteration"] == fields["iterations"] and latest["objective"] == pytest.approx(2)


def test_a_terminal_shows_progress_and_a_full_output_is_reported():
    ours, theirs = pty.openpty()
    command, shown = [sys.executable, "-m", "pmaxf", "solve", "box.lp"], b""
    with open("/dev/full", "w") as full:
        environment = os.environ | {"PYTHONPATH": str(ROOT), "TERM": "xterm"}
        process = subprocess.Popen(command, stdout=full, stderr=theirs, env=environment)
    os.close(theirs)
    with pytest.raises(OSError):  # how a terminal says that its last writer is gone
        while True:
            shown += os.read(ours, 4096)
    os.close(ours)
    assert process.wait() == 2 and b"no space left" in shown and b"Exception" not in shown
    assert b"\x1b[" in shown and b"0:00:0" in shown and b"optimal: objective" in shown


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "pmaxf", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0 and "elastic" in done.stdout and "numpy" not in done.stderr
