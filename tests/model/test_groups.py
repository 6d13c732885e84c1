import numpy as np
import pytest

import pmaxf
from pmaxf.model.decisions.groups import groups_from_names
from tests.cli.running import run
from tests.mpi import on_ranks, uneven_share
from tests.streaming.blocks import streamed

MODEL = """Minimize
 cost: x
Subject To
 demand[a,1]: x >= 4
 demand[b,2]: x >= 6
 demand[c,3]: x >= 1
 cap_1: x <= 2
 cap_2: x <= 2
 cap_3: x <= 2
End
"""


@pytest.mark.parametrize(
    ("name", "group"),
    [
        *((name, "cap") for name in ("cap", "cap[1,2]", "cap(a_b)", "cap_1_2", "cap12", "cap_(1,_'a')", "cap#3")),
        *((name, "cap") for name in ("c_u_cap(1)_", "c_e_cap_", "r_l_cap(a_2)_")),
        ("co2_limit_3", "co2_limit"),
        ("demand_Boston", "demand_Boston"),
        ("", ""),
    ],
)
def test_a_name_loses_its_index(name, group):
    assert groups_from_names(np.array([name])).tolist() == [group]


def _grouped(rows=slice(None), comm=None):
    rng = np.random.default_rng(0)
    A, b, weight = rng.normal(size=(300, 3)), rng.normal(size=300), rng.integers(1, 4, 300)
    return pmaxf.Problem(A[rows], b[rows], weight=weight[rows], group=rng.integers(5, 9, 300)[rows], comm=comm)


def _summary_on(comm):
    problem = _grouped(uneven_share(comm, 300), comm)
    result = pmaxf.elastic(problem)
    return pmaxf.group_summary(problem, result), result.gather()


def test_the_summary_is_a_recount_in_memory_streamed_and_on_ranks():
    problem, (on_three, result) = _grouped(), on_ranks(3, _summary_on)[0]
    missing, is_violated = problem.b - problem.A @ result.x, np.isin(np.arange(300), result.violated)
    for summary in (on_three, pmaxf.group_summary(problem, result), pmaxf.group_summary(streamed(problem), result)):
        assert [group.label for group in summary] == [5, 6, 7, 8]
        for group in summary:
            rows = problem.group == group.label
            assert (group.rows, group.violated) == (rows.sum(), is_violated[rows].sum())
            assert group.share == pytest.approx(np.average(is_violated[rows], weights=problem.weight[rows]))
            assert group.worst_shortfall == pytest.approx(missing[rows].max())


def test_commands_group_the_rows_of_an_lp_file(tmp_path):
    (path := tmp_path / "model.lp").write_text(MODEL)
    groups = run(f"elastic {path} --json").fields["groups"]
    assert [(g["label"], g["rows"], g["violated"], g["worst_shortfall"]) for g in groups] == [
        ("demand", 3, 2, 4),
        ("cap", 3, 0, 0),
    ]
    assert "66.67%" in run(f"elastic {path}").out
    by_number = run(rf"elastic {path} --json --group-pattern '(\d)'").fields["groups"]
    assert [(g["label"], g["violated"]) for g in by_number] == [("1", 1), ("2", 1), ("3", 0)]
    refused = run(f"elastic {path} --group-pattern '('")
    assert refused.code == 2 and "no regular expression" in refused.log
