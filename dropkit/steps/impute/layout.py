"""The UMAP for the charts of an imputation: the shared one, or the user's, or else one that the step stores."""

import numpy as np
from anndata import AnnData
from scipy.sparse import csr_matrix

from dropkit.core.linalg import find_nearest_neighbors
from dropkit.core.sparse import Array, invert_nonzero
from dropkit.models.embedding.layout import NEIGHBOR_COUNT, compute_umap_layout
from dropkit.models.imputers.denoiser import CellModel
from dropkit.steps.embedding import UMAP

_OWN_UMAP = "X_dropkit_imputation_umap"
_EXISTING_UMAPS = (UMAP, "X_umap")
_MAX_CELLS = 2500


def compute_missing_layout(adata: AnnData, model: CellModel, rows: Array, seed: int) -> dict[str, csr_matrix]:
    """Return an obsm entry with a UMAP of up to `_MAX_CELLS` of `rows`, unless `adata` has a UMAP."""
    if any(key in adata.obsm for key in _EXISTING_UMAPS) or not model.axes.size:
        return {}
    step = len(rows) // _MAX_CELLS + 1
    # The axes are in descending order of strength, and the weakest are mostly noise.
    weights = 1 / np.sqrt(np.arange(1, model.axes.shape[1] + 1))
    points = (model.axes * weights * invert_nonzero(np.sqrt(model.depth))[:, None])[::step]
    coordinates = np.zeros((adata.n_obs, 2), dtype=np.float32)
    neighbors = find_nearest_neighbors(points, NEIGHBOR_COUNT)[1]
    coordinates[rows[::step]] = compute_umap_layout(neighbors, points[:, [0, min(1, points.shape[1] - 1)]], seed)
    return {_OWN_UMAP: csr_matrix(coordinates)}


def read_layout(adata: AnnData, rows: Array) -> tuple[Array, Array]:
    """Return those of `rows` that have coordinates, and the coordinates."""
    key = next((key for key in (*_EXISTING_UMAPS, _OWN_UMAP) if key in adata.obsm), None)
    coordinates = np.zeros((len(rows), 2)) if key is None else csr_matrix(adata.obsm[key])[rows, :2].toarray()
    has_coordinates = np.nan_to_num(coordinates).any(axis=1)
    return rows[has_coordinates], coordinates[has_coordinates]
