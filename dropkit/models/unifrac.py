"""sc-UniFrac (Liu et al. 2018): the distance between two sets of cells on a tree of clusters."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from dropkit.core.sparse import Array


@dataclass(frozen=True)
class UniFrac:
    distance: float  # from 0 to 1
    p_value: float
    differing: Array  # clusters whose fractions differ more than in any shuffle, widest gap first


def build_cluster_tree(centroids: Array, sizes: Array) -> tuple[Array, Array]:
    """Average linkage with leaves weighted by size. Returns the leaves below each branch, and the branch lengths."""
    k = len(centroids)
    distances, sizes = cdist(centroids, centroids), sizes.astype(float)
    np.fill_diagonal(distances, np.inf)
    leaves, heights = np.eye(k, dtype=bool), np.zeros(k)
    branches, lengths = [], []
    for _ in range(k - 1):
        i, j = np.unravel_index(distances.argmin(), distances.shape)
        branches += [leaves[i].copy(), leaves[j].copy()]
        lengths += [distances[i, j] - heights[i], distances[i, j] - heights[j]]
        leaves[i], heights[i] = leaves[i] | leaves[j], distances[i, j]
        distances[i] = distances[:, i] = (sizes[i] * distances[i] + sizes[j] * distances[j]) / (sizes[i] + sizes[j])
        distances[j] = distances[:, j] = np.inf
        sizes[i] += sizes[j]
    return np.array(branches).reshape(-1, k), np.array(lengths)


def unifrac(
    points: Array, clusters: Array, in_a: Array, in_b: Array, *, shuffles: int = 1000, seed: int = 0
) -> UniFrac:
    """The distance between two non-empty masks of the cells, which may overlap. Clusters are numbered from 0."""
    k = clusters.max() + 1
    a, b = np.bincount(clusters[in_a], minlength=k), np.bincount(clusters[in_b], minlength=k)
    present = np.flatnonzero(a + b)
    if len(present) < 2:
        return UniFrac(0.0, 1.0, present[:0])
    weights = in_a.astype(float) + in_b
    centroids = np.array([np.average(points[clusters == j], 0, weights[clusters == j]) for j in present])
    pooled = (a + b)[present]
    branches, lengths = build_cluster_tree(centroids, pooled)
    # Shuffling the labels only redistributes each cluster's count, so draw those counts. The first row is the data.
    drawn = np.random.default_rng(seed).multivariate_hypergeometric(pooled, int(a.sum()), shuffles)
    counts = np.vstack([a[present], drawn])
    share_a, share_b = counts / a.sum(), (pooled - counts) / b.sum()
    scale = np.maximum((share_a + share_b) @ branches.T @ lengths, 1e-300)
    distances, gaps = np.abs((share_a - share_b) @ branches.T) @ lengths / scale, np.abs(share_a - share_b)
    excess = gaps[0] - gaps[1:].max(axis=0)
    differing = present[np.argsort(-excess)[: np.count_nonzero(excess > 1e-12)]]
    return UniFrac(float(distances[0]), float(np.mean(distances >= distances[0] - 1e-12)), differing)
