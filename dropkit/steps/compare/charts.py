"""Charts and tables of the comparison of callers."""

import numpy as np
import pandas as pd
from anndata import AnnData

from dropkit.charts.chart import Chart, Layer, get_color
from dropkit.charts.palette import BLUE, GREY, ORANGE, RED
from dropkit.core.sparse import Array
from dropkit.steps.compare import STEP
from dropkit.steps.compare.agreement import encode_combinations
from dropkit.steps.metrics.ranks import build_grouped_rank_chart

_TOO_FEW = "Too few barcodes are called to cluster."


def build_call_table(adata: AnnData) -> pd.DataFrame:
    """A Boolean column for each caller that ran."""
    callers = STEP.read_record(adata)["callers"]
    return pd.DataFrame(
        {name: adata.obs[f"is_cell_{name}"].to_numpy() for name in callers["caller"][callers["available"]]}
    )


def build_upset_chart(adata: AnnData, max_count: int = 12) -> Chart:
    """Barcodes for each combination of callers. A bar's id is its `encode_combinations` value."""
    calls = build_call_table(adata)
    codes, counts = np.unique(encode_combinations(calls[calls.any(axis=1)]), return_counts=True)
    if len(codes) == 0:
        return Chart("Barcodes by combination of callers", note="No caller keeps any barcode.")
    order = np.argsort(-counts, kind="stable")[:max_count]
    codes, counts, x, n = codes[order], counts[order], np.arange(len(order)), calls.shape[1]
    member = (codes[:, None] >> np.arange(n)) & 1 > 0
    columns, rows = np.nonzero(member)
    # The callers' rows take the y ticks, and the bars stand on top of them, labelled with their counts.
    tops = n + 1.2 * n * counts / counts.max()
    names = {
        code: f"{count:,} kept by {', '.join(calls.columns[row])}" for code, count, row in zip(codes, counts, member)
    }
    layers = [
        Layer("points", np.nonzero(~member)[0], np.nonzero(~member)[1], GREY, size=7, opacity=0.25),
        Layer("points", columns, rows, BLUE, size=7, ids=codes[columns], names=names),
        Layer("bars", x, np.array([np.full(len(x), n - 0.05), tops]), BLUE, size=0.7, ids=codes, names=names),
        Layer("text", x, tops, names=[f"{count:,}" for count in counts], align="center"),
    ]
    return Chart(
        "Barcodes by combination of callers",
        "Combination of callers (bars: barcodes)",
        "",
        layers,
        xticks=[],
        yticks=list(calls),
    )


def build_roc_chart(adata: AnnData) -> Chart:
    """dropkit's score as a predictor of each other caller."""
    record = STEP.read_record(adata)
    rows = record["callers"][record["callers"]["available"]].itertuples()
    layers = [
        Layer("lines", curve[0], curve[1], get_color(i), f"{row.caller} (area {row.auroc:.3f})", size=1.5)
        for i, (row, curve) in enumerate(zip(rows, record["roc"]))
        if np.isfinite(row.auroc)
    ]
    return Chart(
        "The score against each caller", "False positive rate", "True positive rate", layers, legend="lower right"
    )


def build_umap_chart(adata: AnnData) -> Chart:
    """The UMAP with its clusters numbered."""
    record = STEP.read_record(adata)
    if "umap" not in record:
        return Chart("Clusters", note=_TOO_FEW)
    rows = adata.obs_names.get_indexer(record["barcodes"])
    points, rows = record["umap"][rows >= 0], rows[rows >= 0]
    clusters = adata.obs["compare_cluster"].iloc[rows].astype(int).to_numpy()
    numbers = np.unique(clusters)
    groups = [(clusters == j, get_color(j - 1)) for j in numbers]
    layers = [
        Layer("points", points[mask, 0], points[mask, 1], color, ids=rows[mask], names=adata.obs_names)
        for mask, color in groups
    ]
    centres = np.array([np.median(points[clusters == j], axis=0) for j in numbers])
    return Chart(
        "Clusters",
        "UMAP 1",
        "UMAP 2",
        [*layers, Layer("text", centres[:, 0], centres[:, 1], names=list(map(str, numbers)))],
    )


def build_agreement_chart(adata: AnnData, highlight: Array | None = None) -> Chart:
    """The rank plot, coloured by whether the callers agree, or with the mask `highlight` marked."""
    calls = build_call_table(adata).to_numpy()
    subset, every = calls.any(axis=1), calls.all(axis=1)
    groups = [("Kept by none", ~subset, GREY), ("Kept by all", every, BLUE), ("Kept by some", subset & ~every, ORANGE)]
    return build_grouped_rank_chart(
        adata,
        "Agreement by rank",
        groups if highlight is None else [("Others", ~highlight, GREY), ("Selected", highlight, RED)],
    )


def build_marker_chart(adata: AnnData) -> Chart:
    """A dot plot of each cluster's top genes. A dot's area is the fraction of barcodes with the gene."""
    record = STEP.read_record(adata)
    if "markers" not in record:
        return Chart("Markers", note=_TOO_FEW)
    n_clusters = len(record["clusters"])
    top = record["markers"].groupby("cluster").head(max(1, min(3, 30 // n_clusters))).drop_duplicates("gene")
    detected, mean = record["marker_dots"][:, :, top.index].transpose(1, 0, 2)
    y, x = np.indices(mean.shape).reshape(2, -1)
    dots = Layer(
        "points", x, y, values=(mean / np.maximum(mean.max(axis=0), 1e-9)).ravel(), size=11 * np.sqrt(detected.ravel())
    )
    ticks = {"xticks": list(map(str, top["gene"])), "yticks": list(map(str, record["clusters"]["cluster"]))}
    return Chart("Markers (area: fraction detected)", "", "Cluster", [dots], color_label="Mean / highest mean", **ticks)  # type: ignore[arg-type]


def build_programme_chart(adata: AnnData) -> Chart:
    """cNMF's stability and error for each number of programmes."""
    record = STEP.read_record(adata)
    if "programme_choice" not in record:
        return Chart("Choosing the number of programmes", note=_TOO_FEW)
    choice = record["programme_choice"]
    x, layers = np.arange(len(choice)), []
    for y, color, label in (
        (choice["stability"], BLUE, "Stability (silhouette)"),
        (choice["error"] / choice["error"].max(), ORANGE, "Error / largest error"),
    ):
        layers += [Layer("lines", x, y, color, label, size=1.5), Layer("points", x, y, color, size=6)]
    title = f"cNMF: {record['usages'].shape[1]} programmes used"
    return Chart(
        title,
        "Number of programmes",
        "Stability or relative error",
        layers,
        xticks=list(map(str, choice["k"])),
        legend="lower left",
    )


def build_cluster_summary(adata: AnnData) -> pd.DataFrame:
    """The cluster table with readable headings, top markers and mean gene-set scores."""
    record = STEP.read_record(adata)
    if "clusters" not in record:
        return pd.DataFrame()
    names = {
        "total_counts": "counts",
        "n_genes_by_counts": "genes",
        "pct_counts_ambient": "% top ambient genes",
        "pct_counts_mito": "% mito",
    }
    table = (
        record["clusters"].rename(columns=lambda name: names.get(name, name.replace("pct_kept_", "% kept: "))).round(0)
    )
    table["markers"] = record["markers"].groupby("cluster")["gene"].agg(lambda genes: ", ".join(genes[:4])).to_numpy()
    if "gene_sets" in record:
        scores = pd.DataFrame(record["gene_sets"]["scores"], record["barcodes"], record["gene_sets"]["names"])
        means = scores.groupby(adata.obs["compare_cluster"].astype(float)).mean().round(2)
        table = table.join(means.add_prefix("score: "), on="cluster")
    return table
