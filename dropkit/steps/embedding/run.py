"""Compute and store the embedding."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from dropkit.core.sparse import Array, compute_column_moments
from dropkit.engine.provenance import hash_values
from dropkit.engine.step import StepOutput
from dropkit.engine.workspace import Workspace
from dropkit.models.embedding.clusters import merge_similar_clusters, select_marker_genes
from dropkit.models.embedding.fit import DAMAGED, INTACT, OTHER, fit_embedding
from dropkit.steps.call.run import get_own_calls
from dropkit.steps.callers import ANY_CALLER
from dropkit.steps.cell_quality import QUALITY_CLASS
from dropkit.steps.cells import get_fitted_mask
from dropkit.steps.embedding import CLUSTER, NEIGHBORS, PCA, SUBCLUSTER, UMAP, EmbeddingOptions
from dropkit.steps.metrics.run import get_metrics
from dropkit.steps.reason_codes import decode_reasons, match_reasons
from dropkit.steps.reasons import CELL, EMPTY

_DIVERGENCE_AT_UNIT_RESOLUTION = 0.03  # the default resolution merges below 0.05, about that between T cell subtypes


def list_inputs(workspace: Workspace, options: EmbeddingOptions) -> list[Any]:
    """Return the mask of barcodes that the droplet model calls empty, but that some caller or the user keeps."""
    obs = workspace.adata.obs
    is_kept = get_fitted_mask(workspace.adata) & ("is_cell" in obs)
    if workspace.is_provided("obs/is_cell"):
        is_kept |= get_own_calls(workspace.adata)
    if workspace.is_provided(f"obs/{ANY_CALLER}"):
        is_kept |= obs[ANY_CALLER].to_numpy(bool)
    reasons = obs[QUALITY_CLASS] if QUALITY_CLASS in obs else None
    return [is_kept if reasons is None else is_kept & match_reasons(decode_reasons(reasons), *EMPTY)]


def run_embedding(workspace: Workspace, options: EmbeddingOptions) -> StepOutput:
    reasons = decode_reasons(workspace.adata.obs[QUALITY_CLASS])
    (is_other,) = list_inputs(workspace, options)
    conditions = [match_reasons(reasons, *CELL), ~match_reasons(reasons, *EMPTY), is_other]
    return embed_strata(workspace, np.select(conditions, np.array([INTACT, DAMAGED, OTHER], np.int8), -1), options)


def embed_strata(workspace: Workspace, strata: Array, options: EmbeddingOptions) -> StepOutput:
    """Embed the barcodes with counts whose entry in `strata` is not -1."""
    counts = workspace.get_counts()
    rows = counts.sort_rows(np.flatnonzero((strata >= 0) & (counts.totals > 0)))
    clusters = np.full(len(strata), -1, dtype=np.int16)
    subclusters = clusters.copy()
    if len(rows) == 0:
        return StepOutput({"markers": []}, {CLUSTER: pd.Categorical.from_codes(clusters, []), SUBCLUSTER: subclusters})

    embedding = workspace.get_cached(
        "embedding",
        (workspace.get_fingerprint(), hash_values(strata), options.seed),
        lambda: fit_embedding(counts.matrix, rows, strata[rows], counts.totals, options.seed),
    )
    subclusters[rows] = embedding.subclusters
    max_divergence = _DIVERGENCE_AT_UNIT_RESOLUTION / options.resolution
    clusters[rows], pseudobulks = merge_similar_clusters(embedding.pseudobulks, embedding.subclusters, max_divergence)
    metrics = get_metrics(workspace)
    background_rows = np.arange(len(strata) if len(pseudobulks) == 1 else 0)  # only a sole cluster is compared with it
    background = compute_column_moments(counts.matrix, background_rows)[1] * ~metrics.mito
    # Mitochondrial and ribosomal genes lead the lists of dying cells and lymphocytes, but identify no type.
    marker_genes = select_marker_genes(pseudobulks * ~metrics.mito, background, ~metrics.ribo & ~metrics.mito)

    def expand_rows(values: Array, columns: Array, width: int) -> csr_matrix:
        """Return `values` in the embedded rows of a sparse matrix over all barcodes."""
        row_indices = np.repeat(rows, values.shape[1])
        coordinates = row_indices, np.broadcast_to(columns, values.shape).ravel()
        return csr_matrix((values.astype(np.float32).ravel(), coordinates), shape=(len(strata), width))

    component_count = embedding.scores.shape[1]
    cluster_names = [str(number) for number in range(1, len(pseudobulks) + 1)]
    return StepOutput(
        {"markers": [", ".join(counts.var.index[genes]) for genes in marker_genes], "axes": dict(vars(embedding.axes))},
        obs={CLUSTER: pd.Categorical.from_codes(clusters, cluster_names), SUBCLUSTER: subclusters},
        obsm={
            PCA: expand_rows(embedding.scores, np.arange(component_count), component_count),
            UMAP: expand_rows(embedding.umap, np.arange(2), 2),
        },
        obsp={NEIGHBORS: expand_rows(embedding.distances, rows[embedding.neighbors], len(strata))},
    )
