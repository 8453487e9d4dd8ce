"""Each cell's ambient fraction, and any gene by cluster before and after correction."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from dropkit.charts.chart import Chart, Layer, build_histogram
from dropkit.charts.palette import BLUE, GREY
from dropkit.core.counts import get_source_matrix
from dropkit.core.errors import InputError
from dropkit.core.records import CLEANED, list_records
from dropkit.core.sparse import Array, get_column
from dropkit.engine.workspace import Workspace
from dropkit.steps.ambient import STEP
from dropkit.steps.barcode_classes import BARCODE_CLASS, get_kept_mask
from dropkit.steps.embedding import CLUSTER
from dropkit.steps.metrics.genes import resolve_gene

_MAX_CLUSTERS = 20


def _get_shown_mask(adata: AnnData) -> Array:
    """Return the corrected cells that are kept, so that the charts describe the clean cells."""
    STEP.read_record(adata)
    is_corrected = adata.obs["ambient_fraction"].notna().to_numpy()
    return (
        is_corrected & get_kept_mask(adata) if "is_cell" in adata.obs and BARCODE_CLASS in adata.obs else is_corrected
    )


def build_fraction_histogram(adata: AnnData) -> Chart:
    if not (is_shown := _get_shown_mask(adata)).any():
        return Chart("Background in each cell", note="The background was not estimated.")
    percentages = 100 * adata.obs["ambient_fraction"].to_numpy()[is_shown]
    return build_histogram(f"Background in {is_shown.sum():,} cells", "% of a cell's counts", percentages)


def _get_layers(adata: AnnData) -> tuple[str | None, str | None]:
    """Return the layers of the raw and the corrected counts. In the clean cells, X is the corrected one."""
    if STEP.corrected_layer in adata.layers:
        return STEP.read_options(adata).layer, STEP.corrected_layer
    if CLEANED not in list_records(adata):
        raise InputError(f"layers[{STEP.corrected_layer!r}] is missing. Run dk.remove_ambient again.")
    return "counts", None


def build_gene_chart(adata: AnnData, gene: str = "") -> Chart:
    """Return the percentage of each cluster's cells in which `gene` is detected, before and after correction."""
    corrected_genes = STEP.read_record(adata)["genes"]
    if not gene and len(corrected_genes) == 0:
        return Chart("Before and after", note="Nothing was removed.")
    gene = resolve_gene(adata, gene) if gene else corrected_genes["gene"].iloc[0]
    column = int(np.flatnonzero(adata.var_names == gene)[0])
    if not (is_cell := _get_shown_mask(adata)).any():
        return Chart(f"{gene} by cluster", note="Nothing was removed.")
    is_detected = pd.DataFrame(
        {
            stage: get_column(get_source_matrix(adata, layer), column)[is_cell] > 0
            for stage, layer in zip(("Before", "After"), _get_layers(adata))
        }
    )
    clusters = np.asarray(adata.obs[CLUSTER])[is_cell]
    percentages = (
        100 * is_detected.groupby(clusters).mean().loc[pd.Series(clusters).value_counts().index[:_MAX_CLUSTERS]]
    )
    x = np.arange(len(percentages))
    layers = [
        Layer("bars", x + offset, percentages[stage].to_numpy(), color, stage, size=0.4)
        for stage, offset, color in (("Before", -0.2, GREY), ("After", 0.2, BLUE))
    ]
    return Chart(
        f"{gene} by cluster", "Cluster", "% of cells detected", layers, xticks=list(map(str, percentages.index))
    )


def build_parts(workspace: Workspace, view_state: Mapping[str, Any]) -> dict[str, Any]:
    adata = workspace.adata
    return {
        "fractions": build_fraction_histogram(adata),
        "by_cluster": build_gene_chart(adata, view_state.get("gene", "")),
        "genes": STEP.read_record(adata)["genes"].head(30 if view_state else 10).round(1),
    }
