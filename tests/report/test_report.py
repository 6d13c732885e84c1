import base64
import re

import numpy as np
import pytest

import pmaxf
from pmaxf.cli.main import main
from pmaxf.learn.evaluation.measures import Prediction, assess
from pmaxf.learn.model_file import save_evaluation
from pmaxf.report.evaluation_sections import evaluation_sections
from pmaxf.report.result_sections import result_sections
from tests.learn.points import probabilities

PROBLEM = pmaxf.Problem(np.random.default_rng(0).normal(size=(200, 3)) + 0.5, 1.0)


@pytest.fixture(scope="module")
def evaluation():
    X, y = probabilities(300)
    predictions = {name: Prediction(X[:, at].argmax(axis=1), X[:, at]) for at, name in enumerate(["model", "other"])}
    found = assess(np.array(["<script>x</script>", "$\\bad{$", "螺旋"]), y, predictions)
    found.extras["coefficients"] = {"values": np.eye(3), "rows": found.classes, "columns": found.classes}
    return found


@pytest.fixture(scope="module")
def result():
    return pmaxf.maxf(PROBLEM, method="paper")


def test_the_page_stands_alone_and_names_stay_text(evaluation, tmp_path):
    save_evaluation(tmp_path / "e.h5", evaluation)
    assert main(["report", str(tmp_path / "e.h5"), "-o", str(tmp_path / "r.html"), "--title", "<b>"]) == 0
    page = (tmp_path / "r.html").read_text()
    assert "<script" not in page and "<b>" not in page and "&lt;script&gt;x" in page
    assert f"{100 * evaluation.fields()['accuracy']:.2f}" in page
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(sources) == 7
    assert all(base64.b64decode(one.removeprefix("data:image/png;base64,"))[1:4] == b"PNG" for one in sources)


def test_figures_show_the_numbers(evaluation, result):
    axes = {one.title: one.figure.axes[0] for one in evaluation_sections(evaluation) if one.figure}
    areas = [np.trapezoid(*line.get_data()[::-1]) for line in axes["ROC by class"].lines[:3]]
    assert np.mean(areas) == pytest.approx(evaluation.fields()["auroc"], abs=1e-3)
    scored = {name: one.values["auroc"] for name, one in evaluation.methods.items() if "auroc" in one.values}
    legend = [text.get_text() for text in axes["ROC"].figure.legends[0].texts]
    assert legend == [*(f"{name}: {area:.1%}" for name, area in scored.items()), "chance: 50.0%"]
    areas = [np.trapezoid(*line.get_data()[::-1]) for line in axes["ROC"].lines]
    assert areas == pytest.approx([*scored.values(), 0.5], abs=3e-3)
    assert axes["Margins"].get_legend_handles_labels()[1][1] == f"right: {evaluation.fields()['accuracy']:.1%}"
    axes = {one.title: one.figure.axes[0] for one in result_sections(result) if one.figure}
    assert axes["Violated rows"].lines[0].get_ydata()[-1] == result.n_violated
    assert [bar.get_width() for bar in axes["Coefficients"].patches] == result.x.tolist()


def test_a_result_as_image_files(tmp_path):
    pmaxf.write_result(tmp_path / "r.h5", pmaxf.elastic(PROBLEM))
    assert main(["report", str(tmp_path / "r.h5"), "-o", str(tmp_path / "r.svg")]) == 0
    assert {path.name for path in tmp_path.glob("*.svg")} == {
        f"r-{name}.svg" for name in ("convergence", "objective", "coefficients")
    }
    assert "<!-- 1e−08 -->" in (tmp_path / "r-convergence.svg").read_text()
    assert main(["report", str(tmp_path / "r.h5"), "-o", str(tmp_path / "r.docx")]) == 2
