"""The sections that show a solver's result."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pmaxf.model.result import Result
from pmaxf.report.classifier import coefficient_sections
from pmaxf.report.section import GREY, Section, new_figure

_RESIDUALS = {"primal_residual": "primal residual", "dual_residual": "dual residual", "gap": "gap"}


def result_sections(result: Result) -> list[Section]:
    summary = [["status", str(result.status)], ["objective", f"{result.objective:.10g}"]]
    summary += [["rows violated", f"{result.n_violated:,}"], ["unknowns", f"{len(result.x):,}"]]
    summary += [["lower bound", f"{result.lower_bound:.10g}"]] if result.lower_bound is not None else []
    summary += [["seconds", f"{result.seconds:.3f}"], ["ranks", str(result.ranks)]]
    sections = [Section("Outcome", table=[["task", result.task], *summary])]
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
    unknowns = {"values": np.nan_to_num(result.x), "columns": [f"x[{at}]" for at in range(len(result.x))]}
    return sections + coefficient_sections(unknowns)


def _convergence(result: Result) -> Figure | None:
    values = np.array([[getattr(step, name) for name in _RESIDUALS] for step in result.history]).reshape(-1, 3)
    values = values[np.isfinite(values).any(axis=1)]
    if not (values > 0).any():
        return None
    axes = (figure := new_figure()).subplots()
    for name, line in zip(_RESIDUALS.values(), values.T, strict=True):
        if (line > 0).any():
            axes.semilogy(np.where(line > 0, line, np.nan), ".-", label=name)
    axes.axhline(result.tolerance, linestyle=":", color=GREY, label="tolerance")
    axes.set(xlabel="iteration")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()
    return figure


def _by_phase(result: Result, field: str, name: str) -> Figure | None:
    """A figure of the history, coloured by phase, or None if no step has it."""
    absent = -1 if field == "n_violated" else None
    steps = [step for step in result.history if np.isfinite(value := getattr(step, field)) and value != absent]
    if not steps or (field == "objective" and result.task == "maxf"):  # its phases minimise different things
        return None
    values, phases = np.array([getattr(step, field) for step in steps]), np.array([step.phase for step in steps])
    axes = (figure := new_figure()).subplots()
    axes.plot(values, color=GREY, linewidth=0.8)
    for phase in dict.fromkeys(phases):
        axes.plot(np.flatnonzero(phases == phase), values[phases == phase], "o", markersize=4, label=phase)
    if values.min() > 0 and values.max() > 30 * values.min():
        axes.set_yscale("log")
    elif absent:
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="round" if absent else "iteration", ylabel=name)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend()
    return figure
