"""The parts of the comparison view."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from anndata import AnnData

from dropkit.charts.chart import Chart
from dropkit.core.sparse import Array
from dropkit.core.summary import render_block, render_list
from dropkit.engine.workspace import Workspace
from dropkit.models.differential import differential_genes
from dropkit.steps.compare import STEP, charts
from dropkit.steps.compare.run import CompareResult

_MAX_TESTED_BARCODES = 400  # on each side: enough for the top markers, and quick enough for a click


def build_overview_charts(adata: AnnData) -> list[Chart]:
    return [charts.build_upset_chart(adata), charts.build_umap_chart(adata)]


def build_parts(workspace: Workspace, view_state: Mapping[str, Any]) -> dict[str, Any]:
    adata = workspace.adata
    result = CompareResult.from_record(adata)
    selection = view_state.get("selection", ())
    is_selected = np.isin(np.arange(adata.n_obs), selection) if len(selection) else None

    def build_static_parts() -> dict[str, Any]:
        return {
            "clusters": charts.build_cluster_summary(adata),
            "markers": charts.build_marker_chart(adata),
            "roc": charts.build_roc_chart(adata),
            "programmes": charts.build_programme_chart(adata),
            "callers": result.callers.drop(columns="available"),
            "pairs": result.pairs.rename(columns={"clusters": "clusters that differ"}),
        }

    key = STEP.read_record(adata)["key"]
    return {
        "upset": workspace.get_cached("upset", key, lambda: charts.build_upset_chart(adata)),
        "embedding": charts.build_umap_chart(adata),
        "ranks": charts.build_agreement_chart(adata, is_selected),
        "selected": ""
        if is_selected is None
        else render_block(render_list([_describe_selection(workspace, is_selected)])),
        **workspace.get_cached("compare charts", key, build_static_parts),
    }


def _describe_selection(workspace: Workspace, is_selected: Array) -> str:
    counts = workspace.get_counts()
    is_other = workspace.adata.obs["compare_cluster"].notna().to_numpy() & ~is_selected
    selected, others = (
        rows[:: len(rows) // _MAX_TESTED_BARCODES + 1] for rows in map(np.flatnonzero, (is_selected, is_other))
    )
    rows = np.concatenate([selected, others])
    test = differential_genes(counts.matrix[rows], np.arange(len(rows)) < len(selected))
    markers = counts.var.index[test[(test["t"] > 0) & (test["fdr"] < 0.05)].nlargest(10, "t").index]
    return f"{is_selected.sum():,} barcodes. Markers: {', '.join(markers) or 'none is significant'}."
