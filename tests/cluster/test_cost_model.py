"""The scaling benchmark's model, on timings made from known costs."""

import math

import pytest

from benchmarks.scaling.model import Model, held_out_seconds, project


def made_up(rows, ranks, unshared=0.0):
    stages, collectives, sent = math.ceil(math.log2(ranks)), 50 * rows**0.25, 2e7
    compute = 0.2 + (0.5 + 3e-6 * rows) / ranks + unshared * rows
    return {
        "rows": rows,
        "columns": 100,
        "ranks": ranks,
        "seconds": compute + stages * (5e-6 * collectives + sent / 2e9),
        "collectives": collectives * (ranks > 1),
        "bytes": sent * (ranks > 1),
        "small_sum_seconds": 5e-6 * stages,
        "gram_sum_seconds": 8e4 / 2e9 * stages,
        "matrix_bytes": 800 * rows,
        "read_seconds": 800 * rows / ranks / 1e9,
        "write_seconds": 1e-8 * rows,
    }


def study(unshared):
    runs = [made_up(rows, ranks, unshared) for rows in (250_000, 500_000, 10**6) for ranks in (1, 2)]
    runs.append(made_up(2 * 10**6, 2, unshared))
    model = Model.fit(runs)
    return runs, model, project(model, runs, 10**9, 1024, latency=0, bandwidth=math.inf, disk_bandwidth=2e10)


def test_known_costs_are_recovered_and_projected():
    runs, model, projected = study(0.0)
    assert (model.fixed, model.spread, model.per_row) == pytest.approx((0.2, 0.5, 3e-6))
    assert projected["seconds"] == pytest.approx(made_up(10**9, 1024)["seconds"])
    assert (projected["read_seconds"], projected["write_seconds"]) == pytest.approx((40, 10))
    assert held_out_seconds(runs) == pytest.approx([run["seconds"] for run in runs])


def test_work_on_one_rank_that_grows_with_the_rows_is_exposed():
    _, model, projected = study(1e-7)
    assert model.unshared == pytest.approx(1e-7)
    assert projected["seconds_if_serial"] == pytest.approx(made_up(10**9, 1024, 1e-7)["seconds"])
    assert projected["seconds"] == pytest.approx(made_up(10**9, 1024)["seconds"] + 1e-7 * 10**9 * 2 / 1024)


def test_a_run_has_no_part_in_its_own_prediction():
    runs, _, _ = study(0.0)
    true, runs[3]["seconds"] = runs[3]["seconds"], 100.0
    assert held_out_seconds(runs)[3] == pytest.approx(true)
