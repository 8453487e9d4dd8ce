"""One hierarchical clustering: k-means subclusters, merged into clusters by the divergence of their pseudobulks."""

import numpy as np

from dropkit.core.linalg import cluster_kmeans
from dropkit.core.sparse import Array, invert_nonzero
from dropkit.models.droplets.constants import RARE_GENE

_BARCODES_PER_SUBCLUSTER = 25
_MAX_SUBCLUSTERS = 24  # several for each cell type, so that a small type has its own
_MAX_MINOR_SUBCLUSTERS = 8  # of a stratum that is not intact cells
_MIN_CLUSTER_SIZE = 3  # a smaller subcluster has no reliable markers, and joins the nearest cluster
_COMPARED_GENE_COUNT = 2000
_CELL_DIVERGENCE = 0.1  # of one cell from its type's profile


def find_subclusters(scores: Array, strata: Array, rng: np.random.Generator) -> Array:
    """Cluster each stratum separately, so that barcodes in later strata do not change the labels of stratum 0."""
    labels = np.full(len(scores), -1, dtype=np.int16)
    for index, stratum in enumerate(np.unique(strata)):
        is_member = strata == stratum
        max_count = _MAX_MINOR_SUBCLUSTERS if index else _MAX_SUBCLUSTERS
        count = int(np.clip(is_member.sum() // _BARCODES_PER_SUBCLUSTER, 1, max_count))
        labels[is_member] = labels.max() + 1 + cluster_kmeans(scores[is_member], count, rng)
    return labels


def merge_similar_clusters(pseudobulks: Array, labels: Array, max_divergence: float) -> tuple[Array, Array]:
    """Merge the closest pair until none is within `max_divergence`. Return the labels and pseudobulks, largest first.

    The divergence is the chi-square distance between profiles, less its expectation under sampling noise.
    """
    genes = np.argsort(-pseudobulks.sum(axis=0), kind="stable")[:_COMPARED_GENE_COUNT]
    counts = pseudobulks[:, genes]
    weights = 1 / (counts.sum(axis=0) / max(counts.sum(), 1) + RARE_GENE)
    sizes = np.bincount(labels)
    membership = np.eye(len(counts))  # clusters x subclusters
    while len(membership) > 1:
        merged_counts = membership @ counts
        totals = merged_counts.sum(axis=1) + 1
        profiles = merged_counts / totals[:, None]
        products = (profiles * weights) @ profiles.T
        noise = profiles @ weights / totals + _CELL_DIVERGENCE / (membership @ sizes)
        norms = np.diag(products) - noise
        divergences = norms[:, None] + norms - 2 * products
        np.fill_diagonal(divergences, np.inf)
        divergences[(divergences > max_divergence) & (membership @ sizes >= _MIN_CLUSTER_SIZE)] = np.inf
        if np.isinf(divergences.min()):
            break
        first, second = sorted(np.unravel_index(divergences.argmin(), divergences.shape))
        membership[first] += membership[second]
        membership = np.delete(membership, second, axis=0)
    membership = membership[np.argsort(-(membership @ sizes), kind="stable")]
    return membership.argmax(axis=0)[labels], membership @ pseudobulks


def select_marker_genes(pseudobulks: Array, background: Array, is_allowed: Array, marker_count: int = 4) -> Array:
    """Return each cluster's most specific genes, against the other clusters or, for a sole cluster, `background`."""
    profiles = pseudobulks * invert_nonzero(pseudobulks.sum(axis=1))[:, None]
    if len(pseudobulks) > 1:
        other_profiles = (profiles.sum(axis=0) - profiles) / (len(pseudobulks) - 1)
    else:
        other_profiles = background[None] / max(background.sum(), 1e-9)
    log_ratios = np.log((profiles + 1e-4) / (other_profiles + 1e-4))
    scores = np.sqrt(np.maximum(profiles - other_profiles, 0)) * log_ratios**2 * (pseudobulks >= 3)
    return np.argsort(-scores * is_allowed, axis=1, kind="stable")[:, :marker_count]
