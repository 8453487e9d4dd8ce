"""Compute and store the quality metrics."""

from typing import Any

import numpy as np
from anndata import AnnData

from dropkit.core.counts import get_source_matrix
from dropkit.core.genes import find_gene_sets, find_spike_ins
from dropkit.core.sparse import invert_nonzero, sum_rows
from dropkit.engine.step import StepOutput
from dropkit.engine.workspace import Workspace
from dropkit.models.metrics import Metrics, compute_metrics
from dropkit.steps.metrics import DROPKICK_MIN_GENES, STEP, MetricsOptions
from dropkit.steps.metrics.ranks import rank_barcodes

_SUMMARY_CURVE_POINTS = 150


def get_metrics(workspace: Workspace, options: MetricsOptions | None = None) -> Metrics:
    """Return the metrics for `options`, by default the stored ones.

    Models use these and not the `obs` columns, which scanpy overwrites under the same names.
    """
    adata = workspace.adata
    options = options or STEP.read_options(adata)

    def compute() -> Metrics:
        counts = workspace.get_counts()
        unspliced = None
        if "unspliced" in adata.layers:
            layer = get_source_matrix(adata, "unspliced")
            unspliced = sum_rows(layer if len(counts.columns) == adata.n_vars else layer[:, counts.columns])
        gene_sets = find_gene_sets(counts.var, options.mito_genes)
        min_genes = options.min_genes or DROPKICK_MIN_GENES
        return compute_metrics(counts.matrix, counts.totals, gene_sets, unspliced, min_genes, options.n_ambient)

    key = workspace.get_fingerprint(), options.min_genes, options.n_ambient, options.mito_genes
    return workspace.get_cached("metrics", key, compute)


def run_metrics(workspace: Workspace, options: MetricsOptions) -> StepOutput:
    adata = workspace.adata
    counts = workspace.get_counts()
    metrics = get_metrics(workspace, options)

    obs = metrics.to_columns()
    optional_columns = {"ribo": metrics.pct_ribo, "hb": metrics.pct_hb, "nuclear": metrics.pct_nuclear}
    obs |= {f"pct_counts_{name}": values for name, values in optional_columns.items() if not np.isnan(values[0])}
    if (is_spike_in := find_spike_ins(adata.var)).any():
        spike_ins = sum_rows(get_source_matrix(adata, options.layer)[:, is_spike_in])
        obs["pct_counts_spike_in"] = (100 * spike_ins * invert_nonzero(spike_ins + metrics.totals)).astype(np.float32)

    var = {"pct_dropout_by_counts": counts.expand_to_var(100 * metrics.dropout_rate, adata.n_vars)}
    masks = {"ambient": np.isin(np.arange(len(counts.var)), metrics.ambient_genes), "mito": metrics.mito}
    for name, mask in masks.items():
        column = f"dropkit_{name}" if _is_user_column(adata, name) else name
        var[column] = counts.expand_to_var(mask, adata.n_vars, False)

    record = {
        "input": counts.sample_id,
        "ambient_genes": counts.var.index[metrics.ambient_genes].tolist(),
        "mito_genes": counts.var.index[metrics.mito].tolist(),
    }
    return StepOutput(record, obs, var)


def _is_user_column(adata: AnnData, name: str) -> bool:
    return name in adata.var and name not in STEP.find_record(adata).get("slots", {}).get("var", ())


def summarize_metrics(adata: AnnData) -> dict[str, Any]:
    rows, ranks = rank_barcodes(adata)
    log_spaced = np.geomspace(1, ranks[-1], _SUMMARY_CURVE_POINTS)
    indices = np.unique(np.searchsorted(ranks, log_spaced).clip(max=len(ranks) - 1))
    return {
        "ambient_genes": list(STEP.read_record(adata)["ambient_genes"])[:50],
        "rank_curve": {"rank": ranks[indices], "total": adata.obs["total_counts"].to_numpy()[rows[indices]]},
    }


def describe_methods(adata: AnnData) -> str:
    genes = ", ".join(STEP.read_record(adata)["mito_genes"])
    return f"The genes counted as mitochondrial were {genes}." if genes else "No gene was counted as mitochondrial."
