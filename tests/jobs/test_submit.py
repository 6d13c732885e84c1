"""What happens before a job is queued."""

import os
import subprocess
from pathlib import Path

import h5py
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pmaxf
from pmaxf.cli.jobs.submit import prepare
from pmaxf.jobs.script import quote

pytestmark = pytest.mark.usefixtures("workplace")


def write_unfilled(path, rows, columns):
    with h5py.File(path, "w") as file:
        file.create_dataset("A", (rows, columns), "f4", chunks=(1000, columns))[0] = 1
        file.create_dataset("b", (rows,), "f8", chunks=(1000,))[0] = 1


def test_a_dry_run_prints_the_script_and_writes_nothing(run, workplace):
    options = "-N 2 --ranks 8 -c 4 --time 1:00:00 -p long -A lab --mem 1.5G --qos high --exclusive -Cxeon"
    script = run("submit", "--dry-run", *options.split(), "--", "maxf", "problem.h5")
    asked = {line.removeprefix("#SBATCH ") for line in script.splitlines() if line.startswith("#SBATCH")}
    assert asked >= {"--nodes=2", "--ntasks=8", "--cpus-per-task=4", "--time=1:00:00", "--partition=long"}
    assert asked >= {"--account=lab", "--mem=1536M", "--qos=high", "--exclusive", "-Cxeon", "--signal=B:USR1@120"}
    assert "mpiexec -n 8" in script and "--checkpoint=" in script and "OMP_NUM_THREADS=4" in script
    assert sorted(os.listdir(workplace.parent)) == ["config.toml", "work"] and os.listdir() == ["problem.h5"]


def test_the_site_gives_the_launcher_modules_and_partition(run):
    with open(os.environ["PMAXF_CONFIG"], "a") as config:
        config.write('launcher = "srun --mpi=pmix"\nmodules = ["openmpi/5"]\npartition = "batch"\n')
    script = run("submit", "--dry-run", "-n", 3, "--", "elastic", "problem.h5")
    assert "module load openmpi/5" in script and "#SBATCH --partition=batch" in script
    assert "srun -n 3 --kill-on-bad-exit=0 --wait=4 --mpi=pmix" in script


def test_a_serial_command_asks_for_one_rank(run):
    words = ["-N", 2, "-n", 8, "--launcher", "srun", "--", "report", "problem.h5", "-o", "report.html"]
    script = run("submit", "--dry-run", *words)
    assert "--ntasks=1\n" in script and "--nodes" not in script and "srun" not in script


def test_memory_is_estimated_from_the_file(run):
    write_unfilled("big.h5", 10**8, 200)
    words = ["-N", 4, "-n", 16, "--", "elastic", "big.h5"]
    assert 20e9 < run("submit", "--json", "--dry-run", "--memory", "64G", *words)["memory_per_node"] < 32e9
    assert "A alone takes 20 GB on each node" in run("submit", "--memory", "8G", *words, "--no-stream", code=2)
    for streaming in (["--memory", "8G", *words], [*words, "--stream"]):
        assert 3e9 < run("submit", "--json", "--dry-run", *streaming)["memory_per_node"] < 5e9


def test_the_estimate_for_maxf_has_room_for_a_copy_of_the_rows_on_each_rank(run):
    write_unfilled("copied.h5", 10**6, 20)
    elastic, maxf = (
        run("submit", "--json", "--dry-run", "-N", 1, "-n", 16, "--", command, "copied.h5")["memory_per_node"]
        for command in ("elastic", "maxf")
    )
    assert 16 * 2 * 80e6 < maxf - elastic < 16 * 4 * 80e6


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("-- maxf absent.h5", "absent.h5 does not exist"),
        ("-- maxf broken.h5", "broken.h5"),
        ("-- maxf problem.h5 -o nowhere/result.h5", "Cannot write nowhere/result.h5"),
        ("-- maxf problem.h5 --tolerance 5", "tolerance is 5"),
        ("-- maxff problem.h5", "maxff"),
        ("-- wait 7", "not for the queue"),
        ("maxf problem.h5", "Give the command to run after --"),
        ("--ranks 2", "Give the command to run after --"),
        ("--time soon -- maxf problem.h5", "time is 'soon'"),
        ("--local --nodes 2 -- maxf problem.h5", "one node"),
        ("--local -n 2 --launcher absent-mpiexec -- maxf problem.h5", "absent-mpiexec, which is not on PATH"),
        ("--each seed 1 2 -- maxf problem.h5", "no {seed}"),
        ("--each seed -- maxf problem.h5 --seed {seed}", "no values for seed"),
        ("--each seed 1 2 -- maxf problem.h5 --seed {seed} -o r.h5", "would both write r.h5"),
        ("--each file problem.h5 absent.h5 -- maxf {file}", "absent.h5 does not exist"),
    ],
)
def test_what_cannot_run_is_not_queued(run, workplace, words, cause):
    Path("broken.h5").write_bytes(Path("problem.h5").read_bytes()[:3000])
    assert cause in run("submit", *words.split(), code=2)
    assert not list(workplace.parent.glob("jobs*/*"))


@pytest.mark.parametrize("ending", ["h5", "lp"])
def test_groups_are_checked_before_queueing(run, ending):
    problem = pmaxf.Problem([[1]] * 3, 0, row_names=["cap1", "cap2", "need1"], group=["cap", "cap", "need"])
    pmaxf.write(path := f"groups.{ending}", problem)
    submit = ["submit", "--dry-run", "--"]
    assert "Did you mean 'cap'" in run(*submit, "tolerate", path, "--share", "caps=5%", code=2)
    assert "no group 'c'" in run(*submit, "repair", path, "--hard", "c", code=2)
    run(*submit, "tolerate", path, "--share", "cap=5%", "--share", "need=0")
    run(*submit, "repair", path, "--hard", "c", "--group-pattern", "^(.)")


def test_a_file_that_cannot_be_streamed_is_refused_before_queueing(run):
    Path("system.csv").write_text("x,b\n1,2\n")
    with h5py.File("columns.h5", "w") as file:
        file["A/data"], file["A/indices"], file["A/indptr"], file["b"] = [1.0, 2.0], [0, 1], [0, 2], [1.0, 2.0]
        file["A"].attrs.update(shape=(2, 1), encoding="csc")
    for path in ("system.csv", "columns.h5"):
        assert "can only be read whole" in run("submit", "--dry-run", "--", "maxf", path, "--stream", code=2)


def test_without_slurm_the_remedy_is_named(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(pmaxf.InputError, match=r"sbatch is not on PATH.*--local"):
        pmaxf.submit("elastic problem.h5")
    assert pmaxf.Job.all() == []


def test_an_array_has_every_combination():
    each = {"file": ["problem.h5"], "seed": [1, 2], "method": ["paper", "search"]}
    submission = prepare("maxf {file} --seed {seed} --method {method} -o {file.stem}-{task}.h5", each, True, {})
    assert len(submission.tasks) == 4
    assert " ".join(submission.tasks[2].asked) == "maxf problem.h5 --seed 2 --method paper -o problem-2.h5"


@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("'\"\\$`!*{} \t\r\n#;aé\udcff\u2028") | st.text().filter(lambda text: "\0" not in text)))
def test_any_word_reaches_bash_as_it_is(words):
    script = "printf '%s\\0' first " + " ".join(map(quote, words))
    printed = subprocess.run(["bash"], input=os.fsencode(script), capture_output=True).stdout
    assert printed.split(b"\0")[1:-1] == list(map(os.fsencode, words)) and "\n" not in script
