"""Each cluster's metrics, markers and gene-set scores, and which callers keep it."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from dropkit.core.errors import InputError, format_names
from dropkit.core.genes import find_genes
from dropkit.core.sparse import Array, compute_column_moments
from dropkit.models.differential import run_welch_test

_MARKERS_PER_CLUSTER = 10


def build_cluster_table(obs: pd.DataFrame, calls: pd.DataFrame, clusters: Array) -> pd.DataFrame:
    """Return each cluster's barcode count and median metrics, and the percentage that each caller keeps."""
    metrics = obs[["total_counts", "n_genes_by_counts", "pct_counts_ambient", "pct_counts_mito"]].groupby(clusters)
    table = metrics.median().join(100 * calls.add_prefix("pct_kept_").groupby(clusters).mean())
    table.insert(0, "barcodes", metrics.size())
    return table.reset_index(names="cluster")


def find_markers(values: csr_matrix, genes: pd.Index, codes: Array, numbers: Array) -> tuple[pd.DataFrame, Array]:
    """Return each cluster's top genes against the rest, and every cluster's detection rate and mean of those genes.

    `codes` index the cluster `numbers`.
    """
    sizes = np.bincount(codes)
    moments = np.array([compute_column_moments(values, np.flatnonzero(codes == code)) for code in range(len(sizes))])
    total_moments = moments.sum(axis=0)
    tables = []
    for number, size, cluster_moments in zip(numbers, sizes.tolist(), moments):
        test = run_welch_test(cluster_moments, total_moments - cluster_moments, size, len(codes) - size)
        tables.append(test.assign(cluster=number, gene=genes.to_numpy(object)).nlargest(_MARKERS_PER_CLUSTER, "t"))
    markers = pd.concat(tables)
    dots = moments[:, :2, markers.index] / sizes[:, None, None]
    return markers[["cluster", "gene", "difference", "t", "fdr"]].reset_index(drop=True), dots


def score_gene_sets(values: csr_matrix, var: pd.DataFrame, sets: dict[str, list[str]], seed: int) -> dict[str, Array]:
    """Return scanpy's `score_genes` for each of `sets` that has a gene in the matrix."""
    import scanpy as sc

    cells = AnnData(values)
    scores = {}
    for name, genes in sets.items():
        if (mask := find_genes(var, genes, strict=False)).any():
            sc.tl.score_genes(cells, cells.var_names[mask], random_state=seed)
            scores[name] = cells.obs["score"].to_numpy()
    if not scores:
        raise InputError(
            f"No gene of the gene sets is in the matrix, whose genes are named like {format_names(var.index[:3])}."
        )
    return scores


def describe_disputes(table: pd.DataFrame, callers: list[str]) -> list[str]:
    """Return a sentence on each cluster that the callers disagree about."""
    messages = []
    mean_total = np.average(table["total_counts"], weights=table["barcodes"])
    for row in table.to_dict("records"):
        keeping = [name for name in callers if row[f"pct_kept_{name}"] >= 50]
        dropping = [name for name in callers if name not in keeping]
        if not dropping:
            continue
        qualifier = "mostly " * any(row[f"pct_kept_{name}"] > 10 for name in dropping)
        if not keeping:
            dispute = "is kept only in part by each caller"
        elif len(keeping) <= len(dropping):
            dispute = f"is {qualifier}kept only by {' and '.join(keeping)}"
        else:
            dispute = f"is {qualifier}dropped by {' and '.join(dropping)}"
        if row["pct_counts_mito"] > 25:
            trait = f"is {row['pct_counts_mito']:.0f}% mitochondrial"
        else:
            is_small = row["total_counts"] < mean_total / 4
            trait = f"has {'only ' if is_small else ''}{row['total_counts']:,.0f} counts per barcode"
        messages.append(f"Cluster {row['cluster']}, {row['barcodes']:,} barcodes, {dispute} and {trait}.")
    return messages or ["Every caller keeps most of every cluster."]
