"""Compute the embedding of a sample's non-empty barcodes."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from dropkit.core.linalg import find_nearest_neighbors
from dropkit.core.sparse import Array, sum_by_group
from dropkit.models.embedding.axes import Axes, fit_axes
from dropkit.models.embedding.clusters import find_subclusters
from dropkit.models.embedding.layout import NEIGHBOR_COUNT, compute_umap_layout

INTACT, DAMAGED, OTHER = range(3)  # strata; OTHER is barcodes that only another caller or the user keeps
_MIN_INTACT_CELLS = 20  # to fit the axes on
_DAMAGED_PER_INTACT = 0.25  # in the fit: enough for an excluded type to get an axis, too few to dominate the rest


@dataclass(frozen=True)
class Embedding:
    """The per-barcode arrays follow the embedded rows."""

    axes: Axes
    scores: Array
    neighbors: Array  # indices among the embedded rows
    distances: Array
    umap: Array
    subclusters: Array
    pseudobulks: Array  # subclusters x genes


def fit_embedding(matrix: csr_matrix, rows: Array, strata: Array, total_counts: Array, seed: int) -> Embedding:
    rng = np.random.default_rng(seed)
    intact_rows, damaged_rows = rows[strata == INTACT], rows[strata == DAMAGED]
    fitted_rows = rows
    if len(intact_rows) >= _MIN_INTACT_CELLS:
        largest_first = damaged_rows[np.argsort(-total_counts[damaged_rows], kind="stable")]
        fitted_rows = np.r_[intact_rows, largest_first[: int(_DAMAGED_PER_INTACT * len(intact_rows))]]
    axes = fit_axes(matrix, fitted_rows, total_counts, rng)
    scores = axes.project_rows(matrix, rows).scores
    subclusters = find_subclusters(scores, strata, rng)
    pseudobulks = sum_by_group(matrix, rows, subclusters, int(subclusters.max()) + 1)
    if len(rows) == 1:
        return Embedding(
            axes, scores, np.zeros((1, 0), int), np.zeros((1, 0)), np.zeros((1, 2)), subclusters, pseudobulks
        )
    distances, neighbors = find_nearest_neighbors(scores, NEIGHBOR_COUNT)
    umap = compute_umap_layout(neighbors, scores[:, [0, min(1, scores.shape[1] - 1)]], seed)
    return Embedding(axes, scores, neighbors, distances, umap, subclusters, pseudobulks)
