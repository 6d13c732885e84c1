"""What pmaxf assumes of Numba's cache. Run these before allowing a newer Numba in pyproject.toml."""

import importlib.util
import os
import subprocess
import sys

import pytest

from pmaxf.parallel.compiled import on_compiling
from tests.mpi import ROOT

SOURCE = "from pmaxf.parallel.compiled import kernel\n\n@kernel\ndef twice(x):\n    return 2 * x\n"


@pytest.fixture
def path(tmp_path, monkeypatch):
    """A kernel's source file, with an empty cache beside it."""
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    (path := tmp_path / "doubling.py").write_text(SOURCE)
    return path


def fresh_kernel(path):
    """The kernel as a new process would see it."""
    spec = importlib.util.spec_from_file_location("pmaxf.errors", path)  # Numba wants a name that it can import
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.twice


def test_two_ranks_that_save_at_once_do_not_mix_their_code(tmp_path, path):
    assert fresh_kernel(path)(1) == 2
    (index,) = tmp_path.rglob("*.nbi")
    first_ranks = index.read_bytes()
    index.unlink()  # the second rank read the index before the first wrote it,
    assert fresh_kernel(path)(1.25) == 2.5
    index.write_bytes(first_ranks)  # and the first rank's index landed last

    later = fresh_kernel(path)
    assert repr(later(3)) == "6" and sum(later.stats.cache_hits.values()) == 1
    assert later(1.25) == 2.5


def test_a_cache_that_names_a_type_which_is_gone_is_compiled_afresh(tmp_path, path):
    assert fresh_kernel(path)(1) == 2
    (index,) = tmp_path.rglob("*.nbi")
    stored = index.read_bytes()
    assert b"Integer" in stored
    index.write_bytes(stored.replace(b"Integer", b"Renamed"))
    assert fresh_kernel(path)(2) == 4


def test_compiling_is_announced_once_and_loading_from_the_cache_is_not(path):
    notices = []
    for _ in range(2):
        with on_compiling(lambda: notices.append("compiling")):
            assert (fresh_kernel(path)(1), fresh_kernel(path)(1.5)) == (2, 3)
    assert notices == ["compiling"]


def test_the_solvers_run_without_the_compiler():
    program = """if True:
        import pmaxf, scipy.sparse
        for store in (lambda A: A, scipy.sparse.csr_array):
            problem = pmaxf.Problem(store([[1.0], [-1.0], [1.0]]), [2.0, -1.0, 3.0])
            print(round(pmaxf.elastic(problem).objective, 6), pmaxf.maxf(problem).n_violated)
    """
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, env=environment, cwd=ROOT)
    assert done.stdout.split() == ["2.0", "1"] * 2, done.stderr
