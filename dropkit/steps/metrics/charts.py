"""Charts of the barcodes and genes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from anndata import AnnData

from dropkit.charts.chart import Chart, Layer
from dropkit.charts.palette import GREY, ORANGE, RED
from dropkit.engine.workspace import Workspace
from dropkit.steps import cell_quality
from dropkit.steps.barcode_classes import build_class_layers, list_class_masks
from dropkit.steps.metrics import STEP
from dropkit.steps.metrics.genes import get_gene_counts, resolve_gene
from dropkit.steps.metrics.ranks import build_grouped_rank_chart, format_rank_label, rank_barcodes

_MAX_LABELLED_GENES = 10


def build_rank_chart(adata: AnnData) -> Chart:
    """Return total counts against barcode rank, coloured by barcode class."""
    return build_grouped_rank_chart(adata, "Barcodes by rank", list_class_masks(adata))


def build_min_genes_chart(adata: AnnData) -> Chart:
    """Return detected genes against total counts, coloured by barcode class, with a line at `min_genes`."""
    rows, _ = rank_barcodes(adata)
    totals, gene_counts = (adata.obs[name].to_numpy()[rows] for name in ("total_counts", "n_genes_by_counts"))
    min_genes = cell_quality.STEP.read_record(adata)["min_genes"]
    layers = [replace(layer, label="") for layer in build_class_layers(adata, rows, totals, gene_counts)]
    layers.append(Layer("hline", y=[min_genes], color=RED, label=f"min_genes = {min_genes:,}"))
    return Chart("Detected genes", "Total counts", "Detected genes", layers, xlog=True, ylog=True, legend="upper left")


def build_dropout_chart(adata: AnnData) -> Chart:
    """Return the ranked dropout rates, with the top ambient genes labelled."""
    ambient_genes = list(STEP.read_record(adata)["ambient_genes"])
    rates = adata.var["pct_dropout_by_counts"].to_numpy()
    order = np.argsort(rates, kind="stable")[: np.count_nonzero(rates < 100)]
    ranks = np.arange(1, len(order) + 1)
    top = order[: len(ambient_genes)]
    labelled = ambient_genes[:_MAX_LABELLED_GENES]
    # The labels go in the corner under the curve, because the points are too close together.
    label_heights = np.linspace(0.55, 0, _MAX_LABELLED_GENES)[: len(labelled)] * (100 - rates[top[0]]) + rates[top[0]]
    names = adata.var_names
    layers = [
        Layer("points", ranks, rates[order], GREY, "Genes", ids=order, names=names),
        Layer(
            "points",
            ranks[: len(top)],
            rates[top],
            ORANGE,
            f"Top ambient genes ({len(top)})",
            size=6,
            ids=top,
            names=names,
        ),
        Layer(
            "text",
            np.full(len(labelled), len(order)),
            label_heights,
            names=[f"{gene} ({rank})" for rank, gene in enumerate(labelled, 1)],
            ids=names.get_indexer_for(labelled)[: len(labelled)],
            align="right",
        ),
    ]
    return Chart("Genes", "Gene rank", "Dropout rate (% of barcodes)", layers, xlog=True, legend="upper left")


def build_gene_chart(adata: AnnData, gene: str) -> Chart:
    """Return the percentage of each barcode's counts in `gene`, against rank."""
    rows, ranks = rank_barcodes(adata)
    percentages = 100 * get_gene_counts(adata, gene, rows) / adata.obs["total_counts"].to_numpy()[rows]
    layer = Layer("points", ranks, percentages, RED, size=2.5, opacity=0.6, ids=rows, names=adata.obs_names)
    return Chart(f"{gene} across barcodes", format_rank_label(ranks), f"{gene} (% of counts)", [layer], xlog=True)


def build_parts(workspace: Workspace, view_state: Mapping[str, Any]) -> dict[str, Any]:
    adata = workspace.adata
    record = STEP.read_record(adata)
    dropout = workspace.get_cached("dropout chart", record["key"], lambda: build_dropout_chart(adata))
    parts = {"genes": build_min_genes_chart(adata), "dropout": dropout}
    if not view_state:  # the report opens with the rank plot
        return parts
    gene = resolve_gene(adata, view_state["gene"] or record["ambient_genes"][0])
    return {"rank": build_rank_chart(adata), **parts, "across": build_gene_chart(adata, gene)}
