"""The sections that show an evaluation."""

from __future__ import annotations

import pkgutil
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from pmaxf.report.section import BLUE, EXTRAS, GREY, RED, Section, new_figure, shortened

if TYPE_CHECKING:
    from pmaxf.learn.evaluation.measures import Evaluation, Performance

_MOST_BARS, _MOST_LINES = 24, 30
_CURVES = {
    "roc": ("ROC", "auroc", "false positive rate", "true positive rate"),
    "pr": ("Precision and recall", "auprc", "recall", "precision"),
}


def evaluation_sections(evaluation: Evaluation) -> list[Section]:
    caption = " ".join([f"{evaluation.points:,} points.", *evaluation.notes])
    sections = [Section("Measures", caption, table=evaluation.table(), wide=True)]
    # The majority class is usually so far behind that it would squeeze the others together.
    methods = {name: one for name, one in evaluation.methods.items() if not name.startswith("majority")}
    if len(methods) > 1:
        sections.append(Section("Accuracy", "With 95% intervals.", _accuracy_figure(methods)))
    if evaluation.margins is not None:
        caption = "The true class's score less the best other. Points left of zero are called wrongly."
        sections.append(Section("Margins", caption, margin_figure(*evaluation.margins)))
    if evaluation.curves:
        sections += [section for kind in _CURVES for section in _curve_sections(evaluation, kind)]
    for name, data in evaluation.extras.items():
        if name in EXTRAS:
            sections += pkgutil.resolve_name(f"pmaxf.report.{EXTRAS[name]}")(data)
    sections.append(Section("Confusion", table=evaluation.confusion_table(), wide=len(evaluation.classes) > 6))
    if evaluation.figures:
        sections.append(Section("Other figures", table=[["figure", "value"], *evaluation.figure_lines()]))
    return sections


def margin_figure(counts: np.ndarray, edges: np.ndarray) -> Figure:
    """The histogram of Porollo and others' Figure 1."""
    figure = new_figure()
    axes = figure.subplots()
    wrong = edges[1:] <= 0
    for part, colour, name in ((wrong, RED, "wrong"), (~wrong, BLUE, "right")):
        label = f"{name}: {counts[part].sum() / counts.sum():.1%}"
        axes.stairs(counts * part, edges, fill=True, color=colour, label=label)
    axes.set(xlabel="margin", ylabel="points")
    axes.legend()
    return figure


def coefficient_sections(data: dict[str, Any]) -> list[Section]:
    values, caption = np.atleast_2d(data["values"]), ""
    lines, columns = _largest(values, 1, _MOST_LINES), _largest(values, 0, _MOST_BARS)
    if (len(lines), len(columns)) != values.shape:
        caption = f"The largest {len(lines) * len(columns):,} of {values.size:,}."
    values, names = values[np.ix_(lines, columns)], [shortened(data["columns"][at]) for at in columns]
    figure = new_figure(height=max(3.6, 0.8 + 0.17 * len(names)))
    axes = figure.subplots()
    if len(values) == 1:
        axes.barh(range(len(names)), values[0], color=np.where(values[0] < 0, RED, BLUE))
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.set(xlabel="coefficient")
        axes.invert_yaxis()
    else:
        reach = np.abs(values).max() or 1.0
        figure.colorbar(axes.imshow(values.T, "RdBu", vmin=-reach, vmax=reach, aspect="auto"), label="coefficient")
        labels = [shortened(data["rows"][at]) for at in lines]
        axes.set_xticks(range(len(lines)), labels, rotation=90 * (sum(map(len, labels)) > 36))
    axes.set_yticks(range(len(names)), names)
    axes.grid(False)
    return [Section("Coefficients", caption, figure)]


def _largest(values: np.ndarray, axis: int, count: int) -> np.ndarray:
    """The `count` lines (axis 1) or columns (axis 0) that hold the largest values, in their own order."""
    return np.sort(np.argsort(-np.abs(values).max(axis=axis))[:count])


def _accuracy_figure(methods: dict[str, Performance]) -> Figure:
    figure = new_figure()
    axes = figure.subplots()
    for at, method in enumerate(methods.values()):
        colour = GREY if at else BLUE
        axes.plot(100 * np.array(method.intervals["accuracy"]), [at, at], color=colour, linewidth=2)
        axes.plot(100 * method.values["accuracy"], at, "o", color=colour)
    axes.set_yticks(range(len(methods)), list(methods))
    axes.set(xlabel="accuracy, %", ylim=(len(methods) - 0.5, -0.5))
    return figure


def _curve_sections(evaluation: Evaluation, kind: str) -> list[Section]:
    """The model's curve beside the baselines' and that of chance and, for more than two classes, each class's."""
    title, area, *_ = _CURVES[kind]
    model, is_binary = next(iter(evaluation.methods.values())), len(evaluation.classes) == 2
    shares = model.confusion.sum(axis=1) / model.confusion.sum()
    chance_precision = shares[1] if is_binary else shares[shares > 0].mean()
    chance = 0.5 if kind == "roc" else chance_precision
    methods = {name: (one.curves[kind], one.values[area]) for name, one in evaluation.methods.items() if one.curves}
    classes = {name: (own[kind], np.trapezoid(*own[kind][::-1])) for name, own in evaluation.curves.items()}
    sections = []
    if methods:
        subject = f"For class {evaluation.classes[1]}" if is_binary else "Means over classes, each against the rest"
        figure = _curve_figure(kind, methods, chance, stress_first=True)
        sections.append(Section(title, f"{subject}, with the areas.", figure))
    if not (methods and is_binary):  # evaluations of version 1 hold only these curves
        figure = _curve_figure(kind, classes, chance if kind == "roc" else None, stress_first=False)
        caption = "Each class against the rest, with the area under its curve."
        sections.append(Section(f"{title} by class" if methods else title, caption, figure))
    return sections


def _curve_figure(
    kind: str, curves: dict[str, tuple[np.ndarray, float]], chance: float | None, stress_first: bool
) -> Figure:
    figure = new_figure(height=4.4)
    axes = figure.subplots()
    lines = [axes.plot(*curve, linewidth=1.1)[0] for curve, _ in curves.values()]
    labels = [f"{shortened(name)}: {area:.1%}" for name, (_, area) in curves.items()]
    if stress_first:
        lines[0].set(linewidth=2.2, zorder=3)
    if chance is not None:
        lines += axes.plot([0, 1], [0, 1] if kind == "roc" else [chance, chance], ":", color=GREY)
        labels.append(f"chance: {chance:.1%}")
    axes.set(xlabel=_CURVES[kind][2], ylabel=_CURVES[kind][3], xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    figure.legend(lines, labels, loc="outside lower center", ncols=2, fontsize="small")
    return figure
