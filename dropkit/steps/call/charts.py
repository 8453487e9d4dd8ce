"""Charts of the calls."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from dropkit.charts.chart import Chart, Layer, compute_robust_range, make_value_layers
from dropkit.charts.palette import BLUE, GREEN, GREY, ORANGE, RED
from dropkit.core.counts import get_cell_mask
from dropkit.core.errors import InputError
from dropkit.core.sparse import Array
from dropkit.steps import cell_quality
from dropkit.steps.barcode_classes import USER_KEPT_LABEL, list_class_masks
from dropkit.steps.call import METRICS, STEP
from dropkit.steps.metrics.genes import get_gene_counts

_AXIS_LABELS = {
    "n_genes_by_counts": "Genes detected",
    "total_counts": "Total counts",
    "pct_counts_ambient": "Top ambient genes (% of counts)",
    "pct_counts_mito": "Mitochondrial (% of counts)",
    "dropkick_score": "Score",
}


def invert_arcsinh(metric: str, values: Any) -> Any:
    """Return `values` of `metric` in genes or counts, if the metric is their arcsinh."""
    return np.sinh(values) if metric.startswith("arcsinh_") else values


def _has_min_genes(adata: AnnData) -> Array:
    return adata.obs["n_genes_by_counts"].to_numpy() >= cell_quality.STEP.read_record(adata)["min_genes"]


def _apply_thresholds(adata: AnnData) -> Array | None:
    """Return the barcodes that the training thresholds alone would keep, or None if there are no thresholds."""
    masks = [
        adata.obs[metric].to_numpy() > entry["thresh"][-1]
        if entry["direction"] == "above"
        else adata.obs[metric].to_numpy() <= entry["thresh"][0]
        for metric, entry in adata.uns["dropkick_thresholds"].items()
    ]
    return np.all([*masks, _has_min_genes(adata)], axis=0) if masks else None


def _build_metric_plane(adata: AnnData, title: str) -> tuple[Array, Array, Chart]:
    """Return each barcode's coordinates in the score plot, and a chart of the thresholds on those axes."""
    STEP.read_record(adata)
    x_metric = STEP.read_options(adata).metrics[0]
    y_metric = "pct_counts_ambient" if x_metric != "pct_counts_ambient" else METRICS[0]

    def get_thresholds(metric: str) -> Any:
        return invert_arcsinh(metric, adata.uns["dropkick_thresholds"].get(metric, {}).get("thresh", ()))

    rules = [Layer("vline", [x], color=RED, drag=f"threshold{i}") for i, x in enumerate(get_thresholds(x_metric))]
    rules += [Layer("hline", y=[y], color=RED) for y in get_thresholds(y_metric)]
    rules[:1] = [replace(rule, label="Training thresholds") for rule in rules[:1]]
    x_name, y_name = x_metric.removeprefix("arcsinh_"), y_metric.removeprefix("arcsinh_")
    labels = _AXIS_LABELS.get(x_name, x_name), _AXIS_LABELS[y_name]
    chart = Chart(title, *labels, rules, xlog=x_name != x_metric, ylog=y_name != y_metric)
    x, y = (invert_arcsinh(metric, adata.obs[metric].to_numpy()) for metric in (x_metric, y_metric))
    return x, y, chart


def build_score_chart(adata: AnnData, color: str = "dropkick_score") -> Chart:
    """Return ambient fraction against detected genes, coloured by a column or gene, with thresholds and edits."""
    rows = np.flatnonzero(_has_min_genes(adata))
    if len(rows) == 0:
        return Chart("Scores", note="No barcode reaches min_genes.")
    if color in adata.obs and adata.obs[color].dtype.kind not in "biuf":
        raise InputError(f"The column {color!r} is not numeric. Colour by a metric or a gene.")
    x, y, chart = _build_metric_plane(adata, f"Scores: {len(rows):,} barcodes that reach min_genes")
    if color in adata.obs:
        values = adata.obs[color].to_numpy(float)[rows]
    else:
        values = get_gene_counts(adata, color, rows)
        order = np.argsort(values > 0, kind="stable")  # thinning keeps the last points, so put the positive ones last
        rows, values = rows[order], values[order]
    edit_layers = [
        Layer("points", x[rows[mask]], y[rows[mask]], class_color, f"{label} ({mask.sum():,})", size=8)
        for label, mask, class_color in list_class_masks(adata, rows)
        if label in (USER_KEPT_LABEL, STEP.exclusions[-1].label)
    ]
    value_layers = make_value_layers(x[rows], y[rows], values, ids=rows, names=adata.obs_names)
    return replace(
        chart,
        layers=[*edit_layers, *value_layers, *chart.layers],
        color_label=_AXIS_LABELS.get(color, color if color in adata.obs else f"{color} (counts)"),
        color_range=(0, 1) if color == "dropkick_score" else compute_robust_range(values),
        margins=True,
    )


def build_rescue_chart(adata: AnnData) -> Chart:
    """Return the barcodes rescued and rejected relative to the thresholds alone."""
    x, y, chart = _build_metric_plane(adata, "Against a simple threshold")
    if (passes := _apply_thresholds(adata)) is None:
        return Chart(chart.title, note="Too few barcodes reach min_genes for a threshold.")
    is_cell = get_cell_mask(adata)
    groups = [
        ("Dropped by both", np.flatnonzero(_has_min_genes(adata) & ~passes & ~is_cell), GREY),
        ("Kept by both", np.flatnonzero(passes & is_cell), BLUE),
        ("Rescued", np.flatnonzero(~passes & is_cell), GREEN),
        ("Rejected", np.flatnonzero(passes & ~is_cell), ORANGE),
    ]
    layers = [
        Layer("points", x[rows], y[rows], color, f"{label} ({len(rows):,})", ids=rows, names=adata.obs_names)
        for label, rows, color in groups
    ]
    return replace(chart, layers=[*layers, *chart.layers])


def build_reason_table(adata: AnnData) -> pd.DataFrame:
    """Return the barcode count and the median metrics of each reason."""
    groups = adata.obs.groupby(["is_cell", "call_reason"], observed=True)
    table = groups[["total_counts", "n_genes_by_counts", "pct_counts_mito"]].median().round(1)
    table.columns = pd.Index(["median counts", "median genes", "median % mitochondrial"])
    table.insert(0, "barcodes", groups.size())
    table = table.reset_index().sort_values(["is_cell", "barcodes"], ascending=False)
    table.insert(0, "call", np.where(table.pop("is_cell"), "cell", "not a cell"))
    return table.rename(columns={"call_reason": "reason"})
