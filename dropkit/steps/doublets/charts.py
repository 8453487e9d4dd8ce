"""The doublet scores of cells and artificial doublets, and the clusters that doublets come from."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from anndata import AnnData

from dropkit.charts.chart import Chart, Layer
from dropkit.charts.palette import BLUE, GREY, ORANGE, RED
from dropkit.core.summary import render_statistics
from dropkit.engine.workspace import Workspace
from dropkit.steps.barcode_classes import BARCODE_CLASS, build_class_layers
from dropkit.steps.cells import get_fitted_mask
from dropkit.steps.doublets import STEP


def build_score_histogram(adata: AnnData) -> Chart:
    artificial_counts = STEP.read_record(adata)["artificial"]
    scores = adata.obs["doublet_score"].to_numpy()[get_fitted_mask(adata)]
    cell_counts, edges = np.histogram(scores, len(artificial_counts), (0, 1))
    centres = (edges[1:] + edges[:-1]) / 2
    width = edges[1] / 2
    groups = ("Cells", cell_counts, BLUE, -width / 2), ("Artificial doublets", artificial_counts, ORANGE, width / 2)
    layers = [
        Layer("bars", centres + offset, 100 * counts / max(counts.sum(), 1), color, label, size=width)
        for label, counts, color, offset in groups
    ]
    rule = Layer("vline", [STEP.read_options(adata).threshold], color=RED, label="Threshold", drag="doublets_threshold")
    return Chart("Doublet scores", "Probability of two cells", "% of each", [*layers, rule])


def build_score_scatter(adata: AnnData) -> Chart:
    title = "Scores by total counts"
    if BARCODE_CLASS not in adata.obs:
        return Chart(title, note="Run dk.check_cells for this.")
    rows = np.flatnonzero(get_fitted_mask(adata))
    total_counts, scores = (adata.obs[column].to_numpy()[rows] for column in ("total_counts", "doublet_score"))
    rule = Layer("hline", y=[STEP.read_options(adata).threshold], color=GREY, label="Threshold")
    layers = [*build_class_layers(adata, rows, total_counts, scores), rule]
    return Chart(title, "Total counts", "Probability of two cells", layers, xlog=True, legend="upper left")


def build_parts(workspace: Workspace, view_state: Mapping[str, Any]) -> dict[str, Any]:
    record = STEP.read_record(workspace.adata)
    labels = {"n_doublets": "doublets", "n_doublets_unseen": "expected to be undetected"}
    return {
        "figures": render_statistics({label: f"{record['figures'][key]:,}" for key, label in labels.items()}),
        "scores": build_score_histogram(workspace.adata),
        "sizes": build_score_scatter(workspace.adata),
        "pairs": record["pairs"].head(8),
    }
