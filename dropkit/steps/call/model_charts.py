"""Charts of the gene model."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from dropkit.charts.chart import Chart, Layer, get_color
from dropkit.charts.palette import BLUE, GREEN, GREY, ORANGE, PURPLE
from dropkit.core.genes import find_gene_sets
from dropkit.core.sparse import Array
from dropkit.steps import metrics
from dropkit.steps.call import STEP

_LABELS_PER_SIGN = 8
_NO_MODEL = "No gene model was trained:\nthe sample has too few cells or empty droplets."


def read_selected_path(adata: AnnData) -> tuple[dict[str, Any], int, Array] | None:
    """Return the path in use, the index of the lambda in use, and the path's genes."""
    model = STEP.read_record(adata).get("model")
    return None if model is None else (model["paths"][f"alpha_{model['alpha']:g}"], int(model["used"]), model["genes"])


def build_coefficient_table(adata: AnnData) -> pd.DataFrame:
    """Return the genes with a non-zero coefficient, in descending order."""
    coefficients = adata.var["dropkick_coef"].loc[lambda values: values.abs() > 0].sort_values(ascending=False)
    return pd.DataFrame({"gene": coefficients.index, "coefficient": coefficients.to_numpy()})


def _group_genes(adata: AnnData, genes: Array) -> dict[str, Array]:
    """Return disjoint masks of `genes`, in drawing order."""
    record = metrics.STEP.read_record(adata)
    var = adata.var.iloc[adata.var_names.get_indexer_for(genes)]
    is_mito = var.index.isin(record["mito_genes"])
    is_ambient = var.index.isin(record["ambient_genes"]) & ~is_mito
    is_ribo = find_gene_sets(var)["ribo"] & ~is_ambient & ~is_mito
    return {
        "Other": ~(is_mito | is_ambient | is_ribo),
        "Ribosomal": is_ribo,
        "Top ambient": is_ambient,
        "Mitochondrial": is_mito,
    }


def _build_gene_labels(lambdas: Array, values: Array, genes: Array, index: int) -> list[Layer]:
    """Label the highest and lowest coefficients at the lambda in use, beside the ends of their paths."""
    order = np.argsort(values[:, index], kind="stable")
    extremes = np.unique(np.r_[order[:_LABELS_PER_SIGN], order[-_LABELS_PER_SIGN:]])
    labelled = extremes[values[extremes, index] != 0]
    labelled = labelled[np.argsort(values[labelled, -1], kind="stable")]
    ends = values[labelled, -1]
    # Crowded labels are spread upwards and downwards equally, to a line of text apart.
    offsets = np.arange(len(labelled)) * np.ptp(values) / 21
    shifted = ends - offsets
    heights = (np.maximum.accumulate(shifted) + np.minimum.accumulate(shifted[::-1])[::-1]) / 2 + offsets
    step = (lambdas[0] / lambdas[-1]) ** 0.06
    return [
        Layer("lines", [lambdas[-1] / step, lambdas[-1]], np.column_stack([heights, ends]), size=0.5),
        Layer(
            "text",
            np.full(len(ends), lambdas[-1] / step),
            heights - np.ptp(values) / 50,
            names=genes[labelled].tolist(),
            align="right",
        ),
        Layer("points", [lambdas[-1] / step**5], [0], opacity=0),  # makes room for the text
    ]


def build_path_chart(adata: AnnData, highlight: str = "") -> Chart:
    """Return every gene's coefficient against lambda, coloured by gene group, with the leading genes labelled."""
    if (selected := read_selected_path(adata)) is None:
        return Chart("Coefficients", note=_NO_MODEL)
    path, index, genes = selected
    lambdas, values = path["lambdas"], path["coefficients"].T
    layers = []
    for (name, mask), color in zip(_group_genes(adata, genes).items(), (GREY, BLUE, ORANGE, PURPLE)):
        if len(ids := np.flatnonzero(mask & values.any(axis=1))):
            style: dict[str, Any] = {"size": 0.5, "opacity": 0.4} if color == GREY else {"size": 1, "opacity": 0.8}
            layers.append(
                Layer("lines", lambdas, values[ids], color, f"{name} ({len(ids):,})", ids=ids, names=genes, **style)
            )
    if values[:, index].any():
        layers += _build_gene_labels(lambdas, values, genes, index)
    for gene in np.flatnonzero(genes == highlight):
        layers.append(Layer("lines", lambdas, values[gene], GREEN, f"{highlight} (searched)", size=3))
    layers.append(Layer("vline", [lambdas[index]], color=GREY, label="Lambda in use", drag="penalty"))
    title = f"Coefficients: {np.mean(values[:, index] == 0):.0%} of {len(genes):,} are zero"
    return Chart(title, "Lambda", "Coefficient (log odds per SD)", layers, xlog=True)


def build_deviance_chart(adata: AnnData) -> Chart:
    """Return the held-out deviance and its standard error for each alpha, with the best and the selected lambda."""
    if (selected := read_selected_path(adata)) is None:
        return Chart("Cross-validation", note=_NO_MODEL)
    selected_path, index, _ = selected
    layers = []
    for i, path in enumerate(STEP.read_record(adata)["model"]["paths"].values()):
        lambdas, mean, error = path["lambdas"], path["deviance"], path["standard_error"]
        layers.append(Layer("band", lambdas, np.array([mean - error, mean + error]), get_color(i), opacity=0.25))
        layers.append(Layer("lines", lambdas, mean, get_color(i), f"alpha {path['alpha']:g}", size=1.5))
    best_lambda = selected_path["lambdas"][selected_path["deviance"].argmin()]
    layers.append(Layer("vline", [best_lambda], color=get_color(len(layers) // 2), label="Best lambda"))
    layers.append(Layer("vline", [selected_path["lambdas"][index]], color=GREY, label="Lambda in use", drag="penalty"))
    return Chart("Cross-validation", "Lambda", "Held-out deviance", layers, xlog=True, legend="upper left")
