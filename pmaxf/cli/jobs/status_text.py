"""A job's status as the commands print it: as JSON fields, as a table with a row for each task, or in a few words."""

from __future__ import annotations

from collections import Counter
from typing import Any

from pmaxf.io.paths import PathLike
from pmaxf.io.text.spreadsheet import write_csv
from pmaxf.io.text.terminal import aligned
from pmaxf.jobs.job import Job
from pmaxf.jobs.script import quote
from pmaxf.jobs.status import JobStatus, TaskStatus

Row = dict[str, Any]
"""By column. A table leaves out the columns that are empty in all its rows."""

_FIGURES_OF_STEP = ("phase", "iteration", "objective", "n_violated", "seconds")
_FIGURES_OF_RESULT = ("status", "objective", "n_violated", "seconds")
_LAST_COLUMNS = ("result", "reason")  # they are the widest


def json_fields(job: Job, status: JobStatus) -> dict[str, Any]:
    """A task's fields include those of its command's summary. A job that is not an array has them at the top too."""
    tasks = []
    for task, recorded in zip(status.tasks, job.record["tasks"], strict=True):
        own = dict(vars(task), command=recorded["command"])
        del own["summary"]
        tasks.append(task.summary | own)
    fields = {"job": job.id, "state": status.state, "submitted": job.record["submitted"], "folder": job.folder.path}
    return ({} if status.is_array else tasks[0]) | fields | {"tasks": tasks}


def full_text(status: JobStatus) -> str:
    body = table([_row(task) for task in status.tasks]) if status.is_array else _single_task(status.tasks[0])
    return f"job {status.job}: {status.state}\n{body}"


def brief_text(status: JobStatus) -> str:
    if status.is_array:
        counts = Counter(task.state for task in status.tasks)
        return ", ".join(f"{count} {state}" for state, count in counts.items())
    task = status.tasks[0]
    figures = _figures(task)
    parts = [figures.get("status")]
    parts += [f"{name} {_cell(figures[name])}" for name in ("iteration", "n_violated") if figures.get(name) is not None]
    if not task.state.is_final:
        parts.append(task.reason)
    return ", ".join(filter(None, parts))


def write_tasks(path: PathLike, status: JobStatus) -> None:
    rows = [_row(task) for task in status.tasks]
    names = _columns(rows)
    write_csv(path, names, ([row.get(name) for name in names] for row in rows))


def table(rows: list[Row]) -> str:
    names = _columns(rows)
    return aligned([names, *([_cell(row.get(name)) for name in names] for row in rows)])


def _single_task(task: TaskStatus) -> str:
    """A line for each figure, and then the groups of the result as the solver commands print them."""
    row = _row(task) | {"log": task.log}
    del row["task"], row["state"]
    text = "\n".join(f"  {name:<12} {_cell(value)}" for name, value in row.items() if value not in (None, ""))
    if task.result and task.summary.get("groups"):
        from pmaxf.cli.answers import group_table

        text += f"\n\n{group_table(task.summary)}"
    return text.rstrip("\n")


def _row(task: TaskStatus) -> Row:
    """Its number, its placeholders' values, its state and its figures."""
    own = {"state": task.state, **_figures(task)}
    own |= {"requeues": task.requeues or None, "result": task.result, "reason": task.reason}
    # A placeholder that is named like another column keeps its braces.
    values = {f"{{{name}}}" if name in own else name: value for name, value in task.values.items()}
    return {"task": task.task} | values | own


def _figures(task: TaskStatus) -> Row:
    """Those of the command's summary or, until there is one, of its latest step."""
    if task.result:
        return {name: task.summary.get(name) for name in _FIGURES_OF_RESULT}
    if task.summary:
        return {name: value for name, value in task.summary.items() if not isinstance(value, dict | list)}
    return {name: task.progress.get(name) for name in _FIGURES_OF_STEP}


def _columns(rows: list[Row]) -> list[str]:
    names = dict.fromkeys(name for row in rows for name in row)
    filled = [name for name in names if any(row.get(name) not in (None, "") for row in rows)]
    return sorted(filled, key=lambda name: name in _LAST_COLUMNS)


def _cell(value: Any) -> str:
    if value is None:
        return ""
    text = f"{value:.9g}" if isinstance(value, float) else str(value)
    return text if text.isprintable() else quote(text)
