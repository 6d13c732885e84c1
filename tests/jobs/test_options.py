import math
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pmaxf import InputError
from pmaxf.jobs.config import read_config
from pmaxf.jobs.options import JobOptions, checked
from pmaxf.jobs.values import seconds_of

CLEAN = 'partition = "grün"\ntime = "01:30:00"\nmemory = "1536M"\nmodules = ["gcc", "mpi/4"]\nranks_per_node = 4\n'


@pytest.fixture
def config(tmp_path, monkeypatch):
    path = tmp_path / "mön site.TOML"
    monkeypatch.setenv("PMAXF_CONFIG", str(path))

    def read(text):
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return read_config()

    return read


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("5", 300),
        ("5:30", 330),
        ("1:02:03", 3723),
        ("2-3", 183600),
        ("2-3:04", 183840),
        ("0-0:0:9", 9),
        ("0", math.inf),
    ],
)
def test_times_mean_what_they_do_to_sbatch(text, seconds):
    assert seconds_of(text) == seconds


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        "# Our site\n\n" + CLEAN.replace("\n", "  \n\n").rstrip(),
        CLEAN.replace("partition", "PARTITION").replace("ranks_per_node", "ntasks-per-node"),
        CLEAN.replace('"01:30:00"', "01:30:00").replace("1536M", "1.5 GB").replace("4\n", '"4"\n'),
        CLEAN.replace('["gcc", "mpi/4"]', '"gcc mpi/4"').replace('memory = "1536M"', "mem = 1536"),
    ],
)
def test_a_config_file_as_people_save_it(config, text):
    expected = JobOptions(partition="grün", time="01:30:00", memory="1536M", modules=("gcc", "mpi/4"), ranks_per_node=4)
    assert config(text).options({}, local=False) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        ("Site defaults\n" + CLEAN, "line 1"),
        ("partition = long", "line 1"),
        ('partiton = "long"', "Did you mean 'partition'"),
        ('foldr = "x"', "Did you mean 'folder'"),
        ('[slurm]\npartition = "long"', "no job option 'slurm'"),
        ('memory = "1,5G"', "such as 500M or 1.5G"),
        ("time = 1.5", "minutes:seconds"),
        ("nodes = true", "whole number"),
        ("ranks = 2\nntasks = 3", "given twice"),
        ('account = "a\\nb"', "one line"),
        ('folder = "$NO_SUCH_VARIABLE/jobs"', "not set"),
        ("#" * 70_000, "at most 65,536 bytes"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_faulty_config_file_is_named_with_the_cause(config, text, cause):
    with pytest.raises(InputError, match=f"(?s)site.TOML.*{re.escape(cause)}"):
        config(text)


def test_a_config_file_that_was_named_must_exist(config):
    with pytest.raises(InputError, match="no such file"):
        read_config()


def test_what_is_given_overrides_the_site(config):
    site = config(CLEAN + 'sbatch = "--qos normal"\nlauncher = "srun"')
    options = site.options({"time": 5, "partition": None, "sbatch": ["--mem-per-cpu=1G"]}, local=False)
    assert (options.time, options.partition, options.memory) == ("5", "grün", None)
    assert options.sbatch == ("--qos=normal", "--mem-per-cpu=1G")
    assert site.options({}, local=True) == JobOptions(modules=("gcc", "mpi/4"))


def test_ranks_that_are_given_displace_the_sites_layout(config):
    site = config("nodes = 2\nranks_per_node = 32")
    assert site.options({"nodes": 4}, local=False).total_ranks == 128
    assert site.options({"ranks": 1}, local=False) == JobOptions(ranks=1)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"nodes": 3, "ranks": 2}, "cannot fill"),
        ({"nodes": 1, "ranks": 3, "ranks_per_node": 2}, "do not fit"),
        ({"time": 1, "warning": 60}, "under the time limit"),
        ({"sbatch": ["--array", "1-3"]}, "--each"),
        ({"sbatch": "-n4"}, "Give ranks under its own name"),
        ({"sbatch": ["--qos=a", "script.sh"]}, "'script.sh' is not"),
    ],
)
def test_options_that_cannot_work_are_refused(values, cause):
    with pytest.raises(InputError, match=cause):
        JobOptions(**checked(values))


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(["nodes", "time", "memory", "partition", "launcher", "setup", "sbatch", "warning"]),
    st.recursive(st.text("019:-.,GM '\"\n\0²x", max_size=8) | st.integers() | st.floats() | st.booleans(), st.lists),
)
def test_any_value_is_refused_or_reaches_a_form_that_stays(name, value):
    try:
        once = checked({name: value})
    except InputError:
        return
    assert checked(once) == once
