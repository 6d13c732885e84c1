"""Run the examples of README.md and docs/*.md.

A page runs from top to bottom in an empty folder of its own, so a block may use the files of earlier blocks.
`sh` blocks run under `bash -e`, and a page's `python` blocks share one namespace. Blocks in other languages, such
as `text`, are not run. The project's folders slurm/, docker/ and examples/ are linked into the folder.
A block of nothing but plain `pmaxf` commands runs inside this process, which is much the quickest.

Comments on the lines just above a block mark it:

    <!-- needs: data -->   reads data/..., a link to $PMAXF_SHARED/data; runs when that variable is set
    <!-- needs: slurm -->  or petsc: runs in `make test-cluster`
    <!-- needs: time -->   takes more than a few seconds; runs when PMAXF_LONG_DOCS is set
    <!-- needs: site -->   depends on the reader's own machine or files; never runs
    <!-- exit: 2 -->       the block's last command must end with this code
    <!-- file: NAME -->    the block, in any language, is saved under this name instead of being run
    <!-- output -->        each line of this `text` block is in what the block before it printed; `...` matches anything

Needs combine, as in `needs: data, time`. Some are implied: `site` by installers, make, git and container engines,
`slurm` by sbatch and srun, and `time` by a benchmark. A block that does not run is still checked: its `pmaxf`
commands go through the real argument parser, its make targets and benchmarks must exist, and its Python must compile.
"""

import contextlib
import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from pmaxf.cli.invocation import parse
from pmaxf.cli.main import main
from tests import command_reference, pages
from tests.cluster.conftest import _running_node, node  # noqa: F401
from tests.mpi import ROOT

PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]
CLUSTER = {"slurm", "petsc"}


def each_page(chosen):
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


@each_page(PAGES)
def test_examples_are_well_formed(page):
    rules = "".join(path.read_text() for path in (*ROOT.glob("Makefile"), *ROOT.glob("*.mk")))
    for block in pages.blocks(page):
        with blaming(page, block):
            assert block.language, "name the block's language: sh, python, text, ..."
            assert block.language != "console", "use an sh block, and a text block for its output"
            assert block.needs <= pages.NEEDS and block.marks.keys() <= {"needs", "exit", "file", "output"}
            if block.language == "python":
                compile(block.text, page.name, "exec")
            for words in block.commands:
                called = pages.program(words)
                if (arguments := pages.pmaxf_arguments(words)) is not None and "exit" not in block.marks:
                    with contextlib.suppress(SystemExit):  # --help
                        parse([re.sub(r"\$(\w+|\{.*?\})", "1", word) for word in arguments])
                elif called == "make":
                    for target in filter(re.compile(r"\w[\w-]*").fullmatch, words[words.index("make") + 1 :]):
                        assert re.search(rf"^{target}:", rules, re.MULTILINE)
                elif called.startswith("benchmarks."):
                    assert importlib.util.find_spec(called)


@each_page(PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], anchor


@each_page(PAGES)
def test_examples_run(page, run_page, subtests):
    """Each example that cannot run here is reported as a skip of its own."""
    ran, left_out = run_page(page, set())
    for block in left_out:
        with subtests.test(line=block.line):
            pytest.skip(f"the example at {page.name}:{block.line} needs: {', '.join(sorted(block.needs))}")
    if not ran:
        pytest.skip(f"no example of {page.name} can run here")


@pytest.mark.cluster
@each_page([page for page in PAGES if any(block.needs & CLUSTER for block in pages.blocks(page))])
def test_cluster_examples_run(page, run_page, node):  # noqa: F811
    _, left_out = run_page(page, CLUSTER)
    assert not [block.line for block in left_out if block.needs & CLUSTER and "site" not in block.needs]


def test_the_command_reference_is_the_parsers():
    is_current = command_reference.PAGE.read_text(encoding="utf-8") == command_reference.current_page()
    assert is_current, "run: python -m tests.command_reference"


def test_the_marks_mean_what_they_say(tmp_path_factory, run_page):
    page = tmp_path_factory.mktemp("page") / "page.md"
    good = "<!-- file: a.txt -->\n```text\none two\n```\n```sh\ncat a.txt # it's\n```\n"
    good += "<!-- output -->\n```text\none ...\n```\n"
    page.write_text(good + "<!-- needs: site -->\n```sh\nfalse\n```\n<!-- exit: 2 -->\n```sh\npmaxf info no.h5\n```\n")
    ran, left_out = run_page(page, set())
    assert len(ran) == 2 and [block.text for block in left_out] == ["false\n"]
    wrong = ("```sh\nfalse\ntrue\n```", "```sh\npmaxf info no.h5\n```", "```python\n1 / 0\n```")
    for text in (*wrong, good.replace("one ...", "three")):
        page.write_text(text)
        with pytest.raises((AssertionError, ZeroDivisionError)):
            run_page(page, set())


@pytest.fixture
def run_page(tmp_path, monkeypatch, capfd):
    available = {"time"} if os.environ.get("PMAXF_LONG_DOCS") else set()
    links = {name: ROOT / name for name in ("slurm", "docker", "examples")}
    if shared := os.environ.get("PMAXF_SHARED"):
        available.add("data")
        links["data"] = Path(shared).resolve() / "data"
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("MPIR_CVAR_ENABLE_HEAVY_YIELD", "1")  # ranks may outnumber the cores
    for kind in ("CONFIG", "STATE", "DATA"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(tmp_path / f".{kind.lower()}"))

    def run_page(page, also_available):
        """Returns the examples that ran, and those that were left out."""
        namespace = {"__name__": "__main__"}
        printed, ran, left_out = None, [], []
        for block in pages.blocks(page):
            with blaming(page, block):
                if "file" in block.marks:
                    Path(block.marks["file"]).parent.mkdir(parents=True, exist_ok=True)
                    Path(block.marks["file"]).write_text(block.text, encoding="utf-8")
                elif "output" in block.marks:
                    check_output(block.text, printed)
                elif not block.needs <= available | also_available:
                    printed = None
                    left_out.append(block)
                elif block.language in ("python", *pages.SHELLS):
                    code = run_block(block, namespace)
                    printed = "".join(capfd.readouterr())
                    assert code == int(block.marks.get("exit", 0)), printed
                    ran.append(block)
        return ran, left_out

    return run_page


def run_block(block, namespace):
    if block.language == "python":
        exec(compile("\n" * block.line + block.text, "<example>", "exec"), namespace)
        return 0
    if not block.is_plain:
        return subprocess.run(["bash", "-eo", "pipefail", "-c", block.text], stdin=subprocess.DEVNULL).returncode
    for words in block.commands:
        try:
            code = main(words[1:])
        except SystemExit as ending:
            code = ending.code
        if code:
            return code
    return 0


def check_output(expected, printed):
    for line in expected.splitlines() if printed is not None else ():
        pattern = ".*".join(re.escape(part.strip()) for part in " ".join(line.split()).split("..."))
        assert re.search(pattern, re.sub(r"[ \t]+", " ", printed)), f"{line!r} is not in:\n{printed}"


@contextlib.contextmanager
def blaming(page, block):
    try:
        yield
    except Exception as error:
        error.add_note(f"in the block at {page.name}:{block.line}\n{block.text}")
        raise
