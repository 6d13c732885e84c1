"""The sections that name the rows and groups that a result fails, and by how much. They need the problem too."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from pmaxf.errors import InputError
from pmaxf.io.answer_tables import conflict_lines, group_lines, relaxation_lines, worst_row_lines
from pmaxf.model.checks.violation import shortfall, violated_rows
from pmaxf.model.decisions.budgets import ALL_ROWS, shares_of
from pmaxf.model.decisions.groups import check_labels, factorize
from pmaxf.model.decisions.repairs import relaxations
from pmaxf.model.group_summary import GroupSummary, group_summary
from pmaxf.model.problem import Problem
from pmaxf.model.result import Result, Status
from pmaxf.report.section import BLUE, GREY, RED, Section, new_figure, shortened

_LINES_SHOWN = 40
_WORST_SHOWN = 20
_PANELS, _PANELS_ACROSS = 12, 3
_ROWS_DRAWN = 200_000  # a sample this large gives the same curve


def row_sections(problem: Problem, result: Result) -> list[Section]:
    """Tables of the groups and of the worst rows, repairs or conflicts, and the distributions of slack."""
    if problem.team.size > 1 or result.team.size > 1:
        raise InputError(
            "A report needs all rows on one process; read the problem without comm, and gather the result."
        )
    if result.task == "conflict":
        lines = conflict_lines(problem, result)
        return [_table("Conflicts", "Limits that cannot hold together.", lines)] if lines[1:] else []
    sections, groups = [], group_summary(problem, result)
    check_labels(shares_of(result).keys() - {ALL_ROWS}, [str(group.label) for group in groups])
    if result.task == "repair" and result.status != Status.INFEASIBLE and (moves := relaxations(problem, result)):
        sections.append(_table("Repairs", "With these limits, every row holds.", relaxation_lines(moves)))
    elif result.n_violated:
        caption = f"Of {result.n_violated:,} violated rows, those furthest from their limits."
        sections.append(_table("Worst rows", caption, worst_row_lines(problem, result, _WORST_SHOWN)))
    sections.insert(0, _slacks(problem, result, groups))
    if groups:
        caption = "A share is the violated part of a group's weight."
        sections.insert(0, _table("Groups", caption, group_lines(groups, shares_of(result))))
    return sections


def _table(title: str, caption: str, lines: list[list[str]]) -> Section:
    if len(lines) > 1 + _LINES_SHOWN:
        caption += f" The first {_LINES_SHOWN} of {len(lines) - 1:,}."
    return Section(title, caption, table=lines[: 1 + _LINES_SHOWN], wide=True)


def _slacks(problem: Problem, result: Result, groups: list[GroupSummary]) -> Section:
    """One panel for each of the groups that fail most, or one for all rows."""
    if problem.is_streamed:
        problem = problem.sample(_ROWS_DRAWN)[0]
    slack, weight, shares = -shortfall(problem, problem.rows.dot(result.x)), problem.weights(1.0), shares_of(result)
    # A row that is tight, such as an equality, may miss its limit by rounding and still holds.
    slack = np.where(violated_rows(problem, result.x, result.tolerance), slack, np.maximum(slack, 0.0))
    counted = np.isfinite(slack) & (weight > 0)
    panels = {} if groups and ALL_ROWS not in shares else {ALL_ROWS: counted}
    if problem.group is not None:
        labels, codes = factorize(problem.group)
        drawn = [group for group in groups if group.rows > 1 and group.label in labels]
        for group in sorted(drawn, key=lambda group: -group.share)[: _PANELS - len(panels)]:
            panels[str(group.label)] = counted & (codes == labels.index(group.label))
    panels = {label: rows for label, rows in panels.items() if rows.any()} or {ALL_ROWS: counted}
    across, down = min(len(panels), _PANELS_ACROSS), math.ceil(len(panels) / _PANELS_ACROSS)
    figure = new_figure(3.6 * max(across, 1.45), 2.6 * max(down, 1.3))
    for position, (label, rows) in enumerate(panels.items()):
        axes = figure.add_subplot(down, across, position + 1)
        # A group of hard rows has no weight to share out, so its rows count alike.
        is_soft = rows & (weight < np.inf)
        values, weights = (slack[is_soft], weight[is_soft]) if is_soft.any() else (slack[rows], np.ones(rows.sum()))
        _draw_distribution(axes, values, weights, shares.get(label))
        axes.set_title(shortened(label))
    caption = "The share of the weight whose slack is less than each value. Rows left of zero are violated."
    caption += " A budget is met where the curve crosses zero at or below its dashed line." * bool(shares)
    return Section("Slack", caption, figure, wide=across > 1)


def _draw_distribution(axes: Axes, slack: np.ndarray, weight: np.ndarray, budget: float | None) -> None:
    order = np.argsort(slack)
    values = np.r_[slack[order[:1]], slack[order]]
    below = np.r_[0.0, np.cumsum(weight[order]) / weight.sum()]
    violated = int(np.searchsorted(values, 0.0))
    # A small budget would vanish on a scale that runs to 100%, so the view ends a few times above it.
    top = min(1.0, 4 * max(budget or 0.0, below[violated - 1] if violated else 0.0)) or 1.0
    shown = int(np.searchsorted(below, top)) + 1
    for part, colour in ((slice(max(violated - 1, 0), shown), BLUE), (slice(0, violated), RED)):
        stride = 1 + len(values[part]) // 2000
        axes.step(values[part][::stride], below[part][::stride], where="post", color=colour)
    axes.axvline(0.0, color=GREY, linewidth=1)
    if budget is not None:
        axes.axhline(budget, color="black", linestyle="--", linewidth=1, label=f"budget {100 * budget:.4g}%")
        axes.legend(loc="upper left")
    axes.set(xlabel="slack", ylim=(0, 1.03 * top))
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.yaxis.set_major_formatter(PercentFormatter(1.0))
