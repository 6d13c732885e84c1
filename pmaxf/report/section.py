"""One part of a report, and the table through which a task adds its own."""

from __future__ import annotations

from dataclasses import dataclass

from matplotlib.figure import Figure

BLUE, RED, GREY = "#0072b2", "#d55e00", "#777777"

# For each key of `Evaluation.extras`, a `module:function` under pmaxf.report that turns its value into Sections.
EXTRAS = {
    "tracks": "tracks:track_sections",
    "coefficients": "evaluation_sections:coefficient_sections",
    "base_weights": "base_weights:base_weight_sections",
}


@dataclass(frozen=True)
class Section:
    """All of its text is plain, and is escaped when the page is written."""

    title: str
    caption: str = ""
    figure: Figure | None = None
    table: list[list[str]] | None = None
    """A heading line, then the others."""
    wide: bool = False
    """Whether it takes the page's full width."""


def shortened(name: object) -> str:
    """A user's name for something, cut to fit beside an axis."""
    return text if len(text := str(name)) <= 28 else f"{text[:16]}…{text[-11:]}"


def new_figure(width: float = 5.2, height: float = 3.6) -> Figure:
    """A figure that needs no display. Build it inside the section's function, where the report's style applies."""
    return Figure((width, height), layout="constrained")
