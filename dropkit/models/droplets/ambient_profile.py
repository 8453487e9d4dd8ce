"""The ambient profile, and how far barcodes and pools of them lie from it."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from dropkit.core.parallel import kernel
from dropkit.core.sparse import Array, apply_per_row, compute_column_moments
from dropkit.models.droplets.constants import MARKER_FOLD, RARE_GENE


@dataclass(frozen=True)
class Barcodes:
    """A library's barcodes from the smallest up, in an order that depends only on their counts."""

    matrix: csr_matrix
    rows: Array  # of the matrix
    sizes: Array
    genes: Array  # mask of those that count

    def sum_counts(self, at: Array) -> Array:
        return compute_column_moments(self.matrix, self.rows[at])[1] * self.genes

    def find_in_size_range(self, low: float, high: float) -> Array:
        return np.arange(np.searchsorted(self.sizes, low), np.searchsorted(self.sizes, high, "right"))


def subsample_indices(at: Array, max_count: int) -> Array:
    """At most this many, spread over all. The step is odd, so that both halves of an even and odd split keep theirs."""
    return at[:: (len(at) // max_count + 1) | 1]


@dataclass(frozen=True)
class AmbientProfile:
    profile: Array
    molecules: float  # that the profile rests on
    held_out: Array  # positions of empty droplets that the profile has not seen
    dispersion: float = 0.0  # their divergence, from overdispersion and the profile's own error

    @property
    def weights(self) -> Array:
        return (self.profile > 0) / (self.profile + RARE_GENE)

    @property
    def breadth(self) -> float:
        """The effective number of genes."""
        return float(self.weights @ self.profile)

    def compute_divergence(self, barcodes: Barcodes, at: Array, profile: Array | None = None) -> Array:
        """Each barcode's weighted squared distance from the ambient RNA or another profile, unbiased at any depth."""
        centre = self.profile if profile is None else profile
        return apply_per_row(_divergence, barcodes.matrix, barcodes.rows[at], centre, self.weights)

    def compute_divergence_error(self, sizes: Array, dispersion: Array | float) -> Array:
        """The standard deviation of `divergence` among barcodes of these sizes."""
        weighted = self.weights * self.profile
        return np.sqrt(2 * weighted @ weighted) * (1 + sizes * dispersion / self.breadth) / np.maximum(sizes - 1, 1)

    def compute_distance(self, halves: Array) -> float:
        """The divergence of a population's mean, from the pools of its two halves, less the profile's own error."""
        if not halves.any(axis=1).all():
            return 0.0
        first, second = halves / halves.sum(axis=1, keepdims=True) - self.profile
        return float(self.weights @ (first * second) - self.breadth / self.molecules)

    def compute_marker_fraction(self, pool: Array) -> float:
        """The fraction of a pool's molecules that its raised genes add."""
        total = max(pool.sum(), 1)
        lowest, soup_highest = (
            compute_poisson_bounds(pool)[0] / total,
            compute_poisson_bounds(self.profile * self.molecules)[1] / self.molecules,
        )
        # Depleting some genes raises all the others, so the ratios are measured from the median gene.
        seen = np.flatnonzero(pool * self.profile)
        ratios, weights = pool[seen] / total / self.profile[seen], np.minimum(pool[seen] / total, self.profile[seen])
        usual = max(np.quantile(ratios, 0.5, weights=weights, method="inverted_cdf"), 1) if len(seen) else 1
        raised = lowest > MARKER_FOLD * usual * soup_highest
        return float((pool / total - usual * self.profile)[raised].sum())


def compute_poisson_bounds(counts: Array) -> tuple[Array, Array]:
    """Three standard errors down and up, on the scale of roots."""
    return np.maximum(np.sqrt(counts) - 1.5, 0) ** 2, (np.sqrt(counts + 1) + 1.5) ** 2


def estimate_ambient_profile(barcodes: Barcodes, empty_droplets: Array, whole: Array) -> AmbientProfile:
    """Estimate from two thirds of the empty droplets. The last third selects the shrinkage towards `whole`."""
    is_held_out = np.arange(len(empty_droplets)) % 3 == 2
    pooled, unseen = barcodes.sum_counts(empty_droplets[~is_held_out]), barcodes.sum_counts(empty_droplets[is_held_out])
    prior = np.maximum(whole - unseen, 0) + 0.5 * barcodes.genes
    prior, seen = prior / prior.sum(), np.flatnonzero(unseen)
    weight = max(
        np.logspace(7, 3, 9), key=lambda w: unseen[seen] @ np.log((pooled + w * prior)[seen] / (pooled.sum() + w))
    )
    held_out = subsample_indices(empty_droplets[is_held_out & (barcodes.sizes[empty_droplets] >= 2)], 10_000)
    ambient = AmbientProfile(
        (pooled + weight * prior) / (pooled.sum() + weight), pooled.sum() + min(weight, whole.sum()), held_out
    )
    if len(held_out) < 10:
        return ambient
    divergence, size = ambient.compute_divergence(barcodes, held_out), barcodes.sizes[held_out]
    # Leave out stray cells, then weigh by precision. The standard error is added, to err on the side of doubt.
    usual = divergence < np.median(divergence) + 20 * ambient.compute_divergence_error(size, 0)
    weights = (size * (size - 1))[usual]
    mean = np.average(divergence[usual], weights=weights)
    error = np.linalg.norm(weights * (divergence[usual] - mean)) / weights.sum()
    return AmbientProfile(ambient.profile, ambient.molecules, held_out, float(max(mean, 0) + error))


@kernel
def _divergence(indptr: Array, indices: Array, data: Array, rows: Array, profile: Array, weights: Array) -> Array:
    """Estimates sum w (q - p)^2 for the barcode's own profile q, from its pairs of molecules."""
    constant = 0.0
    for gene in range(len(profile)):
        constant += weights[gene] * profile[gene] ** 2
    result = np.zeros(len(rows))
    for i, row in enumerate(rows):
        size, pairs, cross = 0.0, 0.0, 0.0
        for k in range(indptr[row], indptr[row + 1]):
            weight, count = weights[indices[k]], np.float64(data[k])
            size += count * (weight > 0)
            pairs += weight * count * max(count - 1, 0.0)
            cross += weight * count * profile[indices[k]]
        if size >= 2:
            result[i] = pairs / (size * (size - 1)) - 2 * cross / size + constant
    return result
