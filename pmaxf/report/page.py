"""Write a report: one HTML page that needs no other file, or one image for each figure."""

from __future__ import annotations

import base64
import io
import re
import warnings
from html import escape
from pathlib import Path
from typing import Any

import matplotlib as mpl

from pmaxf.errors import InputError
from pmaxf.io.paths import PathLike, replacing
from pmaxf.model.problem import Problem
from pmaxf.model.result import Result
from pmaxf.report.evaluation_sections import evaluation_sections
from pmaxf.report.result_sections import result_sections
from pmaxf.report.section import BLUE, RED, Section
from pmaxf.report.tracks import prediction_sections
from pmaxf.version import __version__

_PAGES, _IMAGES = (".html", ".htm"), (".png", ".svg", ".pdf")
_STYLE: Any = {
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": f"cycler(color={[BLUE, RED, '#009e73', '#cc79a7', '#e69f00', '#56b4e9', '#333333', '#8c6d31']})",
    "font.size": 9,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "savefig.dpi": 160,
    "text.parse_math": False,  # a $ in a user's name is only a $
    "axes.formatter.useoffset": False,
}
_CSS = """
body { font: 15px/1.45 system-ui, sans-serif; color: #222; max-width: 1120px; margin: 2em auto; padding: 1em }
main { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(440px, 100%), 1fr)); gap: 0.5em 2.5em }
section { overflow-x: auto } .wide { grid-column: 1 / -1 } img { width: 100% }
h1 { font-size: 1.5em } h2 { font-size: 1.1em; margin-bottom: 0.2em } p, footer { color: #555; margin: 0.2em 0 0.6em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums } footer { margin-top: 2em }
th, td { padding: 0.25em 0.7em; text-align: right; border-bottom: 1px solid #ddd; white-space: nowrap }
tr > :first-child { text-align: left; padding-left: 0 }
"""


def write_report(
    path: PathLike, subject: Any, title: str = "pmaxf report", problem: Problem | None = None
) -> list[Path]:
    """Draw a Result, an Evaluation or a list of protein predictions, and return the files written. Not collective.

    `report.html` is one page. `report.png`, `.svg` or `.pdf` stands for one file a figure, such as `report-roc.png`.
    Given a result's `problem`, on one process, the report also shows which rows and groups fail.
    """
    path = Path(path)
    if path.suffix.lower() not in _PAGES + _IMAGES:
        raise InputError(
            f"Cannot tell what to write to {path}; end its name with one of {', '.join(_PAGES + _IMAGES)}."
        )
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        sections = _sections(subject, problem)
        if path.suffix.lower() in _PAGES:
            files = {path: _page(sections, title).encode(errors="replace")}
        else:
            files = {
                _image_name(path, at, sections): _image(one, path.suffix)
                for at, one in enumerate(sections)
                if one.figure
            }
    for name, contents in files.items():
        with replacing(name) as temporary:
            temporary.write_bytes(contents)
    return list(files)


def _sections(subject: Any, problem: Problem | None) -> list[Section]:
    if isinstance(subject, list):
        return prediction_sections(subject)
    return result_sections(subject, problem) if isinstance(subject, Result) else evaluation_sections(subject)


def _image_name(path: Path, position: int, sections: list[Section]) -> Path:
    """The path with the section's title added, and a number if an earlier section has that title too."""
    *earlier, word = (re.sub(r"[\W_]+", "-", one.title.lower()).strip("-")[:60] for one in sections[: position + 1])
    return path.with_stem(f"{path.stem}-{word}" + (f"_{earlier.count(word) + 1}" if word in earlier else ""))


def _image(section: Section, suffix: str, titled: bool = True) -> bytes:
    assert section.figure is not None
    if titled:
        section.figure.suptitle(section.title)
    section.figure.savefig(stream := io.BytesIO(), format=suffix[1:].lower())
    return stream.getvalue()


def _page(sections: list[Section], title: str) -> str:
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_CSS}</style></head>\n<body><h1>{escape(title)}</h1><main>\n"
        + "\n".join(map(_section, sections))
        + f"\n</main><footer>pmaxf {__version__}</footer></body></html>\n"
    )


def _section(section: Section) -> str:
    parts = [f"<h2>{escape(section.title)}</h2>", f"<p>{escape(section.caption)}</p>"]
    if section.figure is not None:
        image = base64.b64encode(_image(section, ".png", titled=False)).decode()
        parts.append(f'<img alt="{escape(section.title)}" src="data:image/png;base64,{image}">')
    if section.table is not None:
        heading, *lines = section.table
        parts += ["<table>", _line("th", heading), *(_line("td", line) for line in lines), "</table>"]
    return ('<section class="wide">' if section.wide else "<section>") + "".join(parts) + "</section>"


def _line(tag: str, cells: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"
