"""The parts of the calls view and the gene model view."""

from collections.abc import Mapping
from typing import Any

from dropkit.core.errors import InputError
from dropkit.core.summary import render_block, render_statistics
from dropkit.engine.workspace import Workspace
from dropkit.steps import cell_quality
from dropkit.steps.call import STEP, charts, model_charts
from dropkit.steps.call.selection import compare_with_ambient
from dropkit.steps.metrics import charts as metric_charts
from dropkit.steps.metrics.genes import resolve_gene


def build_call_parts(workspace: Workspace, view_state: Mapping[str, Any]) -> dict[str, Any]:
    adata = workspace.adata
    if not view_state:
        return {
            "scores": charts.build_score_chart(adata),
            "rescued": charts.build_rescue_chart(adata),
            "reasons": charts.build_reason_table(adata),
        }
    color = view_state["color"] or "score"
    if color not in adata.obs:
        color = "dropkick_score" if color.lower() == "score" else resolve_gene(adata, color)
    selected_genes = None
    if len(rows := view_state["selection"]):
        key = cell_quality.STEP.read_record(adata)["key"], rows.tobytes()
        selected_genes = workspace.get_cached("selection", key, lambda: compare_with_ambient(workspace, rows))
    return {
        "scores": charts.build_score_chart(adata, color),
        "ranks": metric_charts.build_rank_chart(adata),
        "selected": selected_genes,
    }


def build_path_parts(workspace: Workspace, view_state: Mapping[str, Any]) -> dict[str, Any]:
    adata = workspace.adata
    gene = resolve_gene(adata, view_state["search"]) if view_state.get("search") else ""
    statistics = {"cells": f"{adata.obs['is_cell'].sum():,}"}
    table = model_charts.build_coefficient_table(adata)
    if selected := model_charts.read_selected_path(adata):
        path, index, genes = selected
        if gene and gene not in genes:
            raise InputError(f"{gene} is not among the {len(genes):,} variable genes that the model may use.")
        statistics |= {
            "genes in the model": f"{len(table):,}",
            "held-out deviance": f"{path['deviance'][index]:.3g}",
            "lambda": f"{path['lambdas'][index]:.3g}",
            "alpha": f"{path['alpha']:g}",
        }
        if "agreement" in (model := STEP.read_record(adata)["model"]):  # formats 1 and 2 lack it
            label = f"agreement with the calls, on {model['training_count']:,} training barcodes"
            statistics[label] = f"{model['agreement']:.1%}"
        if not path.get("converged", True):
            statistics["raise n_iter"] = "Not converged"
    return {
        "figures": render_block(render_statistics(statistics)),
        "paths": model_charts.build_path_chart(adata, gene),
        "deviance": model_charts.build_deviance_chart(adata),
        "table": table if view_state else table.loc[sorted(table["coefficient"].abs().nlargest(10).index)],
    }
