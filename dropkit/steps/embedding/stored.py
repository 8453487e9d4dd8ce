"""Read the stored embedding. Its coordinates are sparse in a raw matrix, where most barcodes have none."""

import numpy as np
from anndata import AnnData
from scipy import sparse

from dropkit.core.sparse import Array
from dropkit.engine.workspace import Workspace
from dropkit.models.embedding.axes import Axes, Projection
from dropkit.steps.embedding import CLUSTER, PCA, STEP, SUBCLUSTER


def get_embedded_rows(adata: AnnData) -> Array:
    STEP.read_record(adata)
    return np.flatnonzero(adata.obs[SUBCLUSTER].to_numpy() >= 0)


def read_coordinates(adata: AnnData, key: str, rows: Array) -> Array:
    """Return `obsm[key]` of `rows` as a dense array, with NaN for barcodes that are not embedded."""
    values = adata.obsm[key][rows]
    values = values.toarray() if sparse.issparse(values) else np.array(values)
    values[adata.obs[SUBCLUSTER].to_numpy()[rows] < 0] = np.nan
    return values


def read_axes(adata: AnnData) -> Axes:
    return Axes(**STEP.read_record(adata)["axes"])


def read_projection(workspace: Workspace, rows: Array) -> Projection:
    """Return the stored scores of `rows`, projecting any barcode that is not embedded."""
    counts = workspace.get_counts()
    scores = read_coordinates(workspace.adata, PCA, rows)
    if (is_missing := np.isnan(scores[:, 0])).any():
        scores[is_missing] = read_axes(workspace.adata).project_rows(counts.matrix, rows[is_missing]).scores
    return Projection(scores, counts.totals[rows], np.diff(counts.matrix.indptr)[rows].astype(float))


def read_markers(adata: AnnData) -> dict[str, str]:
    """Return each cluster's comma-separated marker genes, by cluster name."""
    return {str(number): str(genes) for number, genes in enumerate(STEP.read_record(adata)["markers"], 1)}


def label_clusters(adata: AnnData, rows: Array) -> Array:
    """Return the cluster of each of `rows` with its first marker, such as "3 (CD3E)"."""
    labels = {name: f"{name} ({genes.split(', ')[0]})" for name, genes in read_markers(adata).items()}
    return np.array([labels.get(name, "none") for name in adata.obs[CLUSTER].array[rows]])
