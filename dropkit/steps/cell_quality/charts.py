"""Quality metrics against total counts, coloured by barcode class."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from anndata import AnnData

from dropkit.charts.chart import Chart, Layer
from dropkit.charts.palette import RED
from dropkit.core.summary import render_list
from dropkit.engine.workspace import Workspace
from dropkit.steps import metrics
from dropkit.steps.barcode_classes import BARCODE_CLASS, build_class_layers
from dropkit.steps.cell_quality import STEP


def build_metric_chart(adata: AnnData, column: str = "pct_counts_mito", title: str = "Mitochondrial RNA") -> Chart:
    """Return the percentage in `obs[column]` against total counts, for the barcodes that are not empty."""
    STEP.read_record(adata)
    rows = np.flatnonzero(adata.obs[BARCODE_CLASS] != "Empty")
    if column not in adata.obs or adata.obs[column].isna().all() or len(rows) == 0:
        return Chart(title, note="The matrix has no such genes, or no cells.")
    total_counts = adata.obs["total_counts"].to_numpy()[rows]
    layers = build_class_layers(adata, rows, total_counts, adata.obs[column].to_numpy()[rows])
    if column == "pct_counts_mito" and (max_mito := STEP.read_options(adata).max_mito) is not None:
        layers.append(Layer("hline", y=[max_mito], color=RED, label="max_mito"))
    return Chart(title, "Total counts", f"{title} (% of counts)", layers, xlog=True)


def build_parts(workspace: Workspace, view_state: Mapping[str, Any]) -> dict[str, Any]:
    adata = workspace.adata
    record = STEP.read_record(adata)
    mito_genes = ", ".join(metrics.STEP.read_record(adata)["mito_genes"]) or "none were found"
    notes = [f"These look like {record['material']}.", f"Mitochondrial genes: {mito_genes}."]
    nuclear_chart = None
    if record["nuclear_from"]:
        notes.append(f"Nuclear RNA is measured by {record['nuclear_from']}.")
        nuclear_chart = build_metric_chart(adata, "pct_counts_nuclear", "Nuclear RNA")
    return {"mito": build_metric_chart(adata), "nuclear": nuclear_chart, "notes": render_list(notes)}
