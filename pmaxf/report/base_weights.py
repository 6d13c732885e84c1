"""What a splice-site model looks for."""

from typing import Any

import numpy as np

from pmaxf.report.section import Section, new_figure

_LABELS = {
    "AG": "bases from the A of the AG: intron to the left, exon from 2",
    "GT": "bases from the G of the GT: exon to the left, intron from 0",
}


def base_weight_sections(data: dict[str, Any]) -> list[Section]:
    weights, before = data["weights"], data["before"]
    figure = new_figure(10.4, 2.0)
    axes = figure.subplots()
    reach, extent = np.abs(weights).max() or 1.0, (-before - 0.5, len(weights) - before - 0.5, 3.5, -0.5)
    image = axes.imshow(weights.T, "RdBu", vmin=-reach, vmax=reach, aspect="auto", extent=extent)
    figure.colorbar(image, label="log-odds")
    axes.set_yticks(range(4), list("ACGT"))
    axes.set(xlabel=_LABELS[data.get("pair", "AG")])  # release 0.1.0 knew only acceptors
    axes.grid(False)
    caption = "What each base adds to the score, averaged over the words that cover it. Blue speaks for a true site."
    return [Section("Bases around the site", caption, figure, wide=True)]
