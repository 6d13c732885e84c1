"""The sections that show a solver's result."""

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
    summary = [["status", str(result.status)], ["objective", f"{result.objective:.10g}"]]
    summary += [["rows violated", f"{result.n_violated:,}"], ["unknowns", f"{len(result.x):,}"]]
    summary += [["lower bound", f"{result.lower_bound:.10g}"]] if result.lower_bound is not None else []
    summary += [["seconds", f"{result.seconds:.3f}"], ["ranks", str(result.ranks)]]
    summary += [["over budget", ", ".join(over)]] if (over := result.details.get("over_budget")) else []
    sections = [Section("Outcome", table=[["task", result.task], *summary])]
    if problem is not None:
        sections += row_sections(problem, result)
    if result.timings:
        spent = sorted(result.timings.items(), key=lambda item: -item[1]["seconds"])
        lines = [
            [name, "{calls:,.0f}".format(**own), "{seconds:.3f}".format(**own), "{mpi_seconds:.3f}".format(**own)]
            for name, own in spent
        ]
        sections.append(Section("Time", table=[["phase", "calls", "seconds", "in MPI"], *lines]))
    for title, caption, figure in (
        ("Convergence", "Relative residuals and gap at each iteration.", _convergence(result)),
        ("Objective", "", _by_phase(result, "objective", "objective")),
        ("Violated rows", "By round.", _by_phase(result, "n_violated", "violated rows")),
    ):
        if figure is not None:
            sections.append(Section(title, caption, figure))
    names = [f"x[{at}]" for at in range(len(result.x))]
    if problem is not None and problem.column_names is not None:
        names = problem.column_names.tolist()
    unknowns = {"values": np.nan_to_num(result.x), "columns": names}
    return sections + coefficient_sections(unknowns)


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
    axes = (figure := new_figure()).subplots()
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


def _by_phase(result: Result, field: str, name: str) -> Figure | None:
    """A figure of the history, coloured by phase, or None if no step has it."""
    absent = -1 if field == "n_violated" else None
    steps = [step for step in result.history if np.isfinite(value := getattr(step, field)) and value != absent]
    if not steps or (field == "objective" and result.task in ("maxf", "repair")):  # their phases have different aims
        return None
    values, phases = np.array([getattr(step, field) for step in steps]), np.array([step.phase for step in steps])
    axes = (figure := new_figure()).subplots()
    axes.plot(values, color=GREY, linewidth=0.8)
    for phase in dict.fromkeys(phases):
        axes.plot(np.flatnonzero(phases == phase), values[phases == phase], "o", markersize=4, label=phase)
    if values.min() > 0 and values.max() > 30 * values.min():
        _use_log_scale(axes)
    elif absent:
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="round" if absent else "iteration", ylabel=name)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend()
    return figure
