"""The sections that show a solver's result."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pmaxf.model.problem import Problem
from pmaxf.model.result import Result
from pmaxf.report.evaluation_sections import coefficient_sections
from pmaxf.report.row_sections import row_sections
from pmaxf.report.section import GREY, Section, new_figure

_RESIDUALS = {"primal_residual": "primal residual", "dual_residual": "dual residual", "gap": "gap"}
_SEARCHES = ("maxf", "repair", "tolerate")


def result_sections(result: Result, problem: Problem | None = None) -> list[Section]:
    sections = [_outcome(result)]
    if problem is not None:
        sections += row_sections(problem, result)
    if result.timings:
        sections.append(_timings(result))
    counted = [step for step in result.history if step.n_violated >= 0]
    # The phases of MaxF and of repair minimise different things, so their objectives make no one curve.
    valued = [step for step in result.history if np.isfinite(step.objective) and result.task not in ("maxf", "repair")]
    for title, caption, figure in (
        ("Convergence", "Relative residuals and gap at each iteration.", _convergence(result)),
        ("Objective", "", _by_phase(valued, "objective", "iteration", "objective")),
        ("Violated rows", "By round.", _by_phase(counted, "n_violated", "round", "violated rows")),
    ):
        if figure is not None:
            sections.append(Section(title, caption, figure))
    names = [f"x[{at}]" for at in range(len(result.x))]
    if problem is not None and problem.column_names is not None:
        names = problem.column_names.tolist()
    return sections + coefficient_sections({"values": np.nan_to_num(result.x), "columns": names})


def _outcome(result: Result) -> Section:
    lines = [["task", result.task], ["status", str(result.status)], ["objective", f"{result.objective:.10g}"]]
    lines += [["rows violated", f"{result.n_violated:,}"], ["unknowns", f"{len(result.x):,}"]]
    if result.lower_bound is not None:
        lines.append(["lower bound", f"{result.lower_bound:.10g}"])
    lines += [["seconds", f"{result.seconds:.3f}"], ["ranks", str(result.ranks)]]
    if over_budget := result.details.get("over_budget"):
        lines.append(["over budget", ", ".join(over_budget)])
    return Section("Outcome", table=lines)


def _timings(result: Result) -> Section:
    lines = [["phase", "calls", "seconds", "in MPI"]]
    for phase, spent in sorted(result.timings.items(), key=lambda item: -item[1]["seconds"]):
        lines.append([phase, f"{spent['calls']:,.0f}", f"{spent['seconds']:.3f}", f"{spent['mpi_seconds']:.3f}"])
    return Section("Time", table=lines)


def _convergence(result: Result) -> Figure | None:
    lines = {name: np.array([getattr(step, field) for step in result.history]) for field, name in _RESIDUALS.items()}
    # A round on the working set does not measure the residuals, so its objective shows the progress instead.
    # The steps of a search lead to no known optimum, so their distance from the last says nothing.
    if result.task not in _SEARCHES and np.isnan(lines["gap"]).any() and 0 < abs(result.objective) < np.inf:
        objectives = np.array([step.objective for step in result.history])
        lines["objective's distance from the last"] = np.abs(objectives / result.objective - 1)
    lines = {name: np.where(line > 1e-15, line, np.nan) for name, line in lines.items() if (line > 1e-15).any()}
    if not lines:
        return None
    figure = new_figure()
    axes = figure.subplots()
    for name, line in lines.items():
        axes.plot(line, ".-", label=name)
    axes.axhline(result.tolerance, linestyle=":", color=GREY, label="tolerance")
    axes.set(xlabel="iteration")
    _use_log_scale(axes)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend()
    return figure


def _use_log_scale(axes: Axes) -> None:
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter("{x:g}")  # the usual labels are mathematical text, which the report turns off
    axes.yaxis.set_minor_formatter("")


def _by_phase(steps: list[Any], field: str, across: str, up: str) -> Figure | None:
    """A field of some steps of the history, coloured by phase, with these titles for the axes. None without steps."""
    if not steps:
        return None
    values, phases = np.array([getattr(step, field) for step in steps]), np.array([step.phase for step in steps])
    figure = new_figure()
    axes = figure.subplots()
    axes.plot(values, color=GREY, linewidth=0.8)
    for phase in dict.fromkeys(phases):
        axes.plot(np.flatnonzero(phases == phase), values[phases == phase], "o", markersize=4, label=phase)
    if values.min() > 0 and values.max() > 30 * values.min():
        _use_log_scale(axes)
    elif values.dtype.kind == "i":
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel=across, ylabel=up)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend()
    return figure
