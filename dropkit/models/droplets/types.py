"""Profiles found in the library, and each barcode's evidence for holding one of them."""

from dataclasses import dataclass

import numpy as np

from dropkit.core.linalg import cluster_kmeans, compute_svd
from dropkit.core.sparse import Array, multiply_rows, select_submatrix, sum_by_group
from dropkit.models.droplets.ambient_profile import AmbientProfile, Barcodes
from dropkit.models.droplets.constants import EXPLAINED


@dataclass(frozen=True)
class Clusters:
    at: Array  # positions of the barcodes that were clustered
    labels: Array
    halves: Array  # pooled counts of the even and the odd positions: 2 x clusters x genes

    @classmethod
    def of(cls, barcodes: Barcodes, at: Array, labels: Array, k: int = 0, sides: Array | None = None) -> Clusters:
        k = k or labels.max(initial=-1) + 1
        sums = (
            sum_by_group(barcodes.matrix, barcodes.rows[at], (at if sides is None else sides) % 2 * k + labels, 2 * k)
            * barcodes.genes
        )
        return cls(at, labels, sums.reshape(2, k, len(barcodes.genes)))

    @property
    def pseudobulks(self) -> Array:
        return self.halves.sum(axis=0)

    @property
    def counts(self) -> Array:
        return np.bincount(self.labels, minlength=self.halves.shape[1])


def cluster(
    barcodes: Barcodes, at: Array, centre: Array, max_count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Some of the barcodes, and a cluster for each, by the direction in which they depart from the centre."""
    sizes = barcodes.sizes
    if len(at) > 1500:
        # Favour uncommon sizes, so that a small population with little RNA still gets its profile.
        size_class = np.log2(sizes[at] + 1).astype(int)
        chance = 1 / np.sqrt(np.bincount(size_class)[size_class])
        at = np.sort(rng.choice(at, 1500, replace=False, p=chance / chance.sum()))
    pool = barcodes.sum_counts(at)
    genes = np.sort(np.argsort(-pool, kind="stable")[: min(1200, np.count_nonzero(pool))])
    expected = np.outer(sizes[at].astype(np.float32), centre[genes].astype(np.float32)) + np.float32(1)
    # The difference of these roots has about equal noise at any count.
    residuals = np.sqrt(select_submatrix(barcodes.matrix, barcodes.rows[at], genes).toarray() + np.float32(1))
    root = np.sqrt(expected)
    residuals -= root - (expected - 1) / (
        8 * expected * root
    )  # less the root's bias, or size would pass for a direction
    residuals /= np.linalg.norm(residuals, axis=1, keepdims=True) + 1e-9
    left, singular_values = compute_svd(residuals, max_count, rng, passes=2)
    return at, cluster_kmeans(left * singular_values, int(np.clip(len(at) // 8, 1, max_count)), rng)


def log_ratios(pseudobulks: Array, ambient: AmbientProfile, fraction: float = 0.7) -> Array:
    """Per gene and pool, the log ratio of "this fraction of the profile, and the rest ambient RNA" to "ambient RNA".

    The default allows for a cell that holds more ambient RNA than is usual in its type.
    """
    profile, counts = ambient.profile.astype(np.float32), pseudobulks.astype(np.float32)
    expected = counts.sum(axis=1, keepdims=True) * profile + 2
    # A gene is believed to differ as far as it stands above its noise, so that chance molecules weigh little.
    excess = counts + 2 - expected
    ratio = 1 + excess / expected * excess**2 / (excess**2 + 2 * expected + 2 * counts)
    ratio /= (ratio @ profile)[:, None]
    return np.ascontiguousarray((np.log(fraction * ratio + 1 - fraction) * (profile > 0)).T)


def drift(barcodes: Barcodes, at: Array, ratios: Array, ambient: AmbientProfile) -> tuple[Array, Array, Array]:
    """For each column of log ratios: its mean per molecule in these barcodes, its variance per ambient molecule,
    and the variance of the barcodes' own means beyond that, which is how their make-up differs along it."""
    profile = ambient.profile.astype(np.float32)
    expected = profile @ ratios
    variance = np.maximum(profile @ ratios**2 - expected**2, 1e-12)
    if len(at) < 10:
        return expected, variance, np.zeros(len(variance))
    size, sums = barcodes.sizes[at, None], multiply_rows(barcodes.matrix, ratios, barcodes.rows[at])
    mean = sums.sum(axis=0, dtype=np.float64) / size.sum()
    squares = (sums - size * mean) ** 2 / size
    squares = np.minimum(squares, 20 * np.maximum(np.quantile(squares, 0.75, axis=0), variance))  # stray cells
    return mean, variance, np.maximum((squares - variance).sum(axis=0) / size.sum(), 0)


def compute_evidence(barcodes: Barcodes, at: Array, ambient: AmbientProfile, clusters: Clusters) -> Array:
    """Log-likelihood ratios of each cluster's profile against the ambient RNA, shape (barcodes, clusters).

    They are calibrated on the held-out empty droplets: scaled by their variance and centred on their mean, so that
    errors in the ambient profile do not count as evidence. Even positions are judged by profiles made of odd ones and
    the reverse, so no barcode can vouch for itself.
    """
    result = np.zeros((len(at), clusters.halves.shape[1]), dtype=np.float32)
    for parity in (0, 1):
        ratios, judged = log_ratios(clusters.halves[1 - parity], ambient), at % 2 == parity
        mean, variance, varying = drift(
            barcodes, ambient.held_out[:: len(ambient.held_out) // 3000 + 1], ratios, ambient
        )
        doubt = ambient.dispersion / ambient.breadth + 1 / max(barcodes.sizes[ambient.held_out].sum(), 3000)
        size, bias = barcodes.sizes[at[judged], None], np.maximum(mean - ambient.profile.astype(np.float32) @ ratios, 0)
        sums = multiply_rows(barcodes.matrix, ratios, barcodes.rows[at[judged]])
        result[judged] = (sums - size * bias) / (1 + size * np.maximum(varying / variance, doubt))
    return result


def fit_mixture_weights(pool: Array, profiles: Array) -> Array:
    """The fractions of these profiles that fit a pool best."""
    genes = np.flatnonzero(pool)
    profiles, counts, fractions = profiles[:, genes], pool[genes], np.full(len(profiles), 1 / len(profiles))
    for _ in range(40):
        fractions *= profiles @ (counts / (fractions @ profiles)) / counts.sum()
    return fractions


def is_explained(halves: Array, sources: Array, ambient: AmbientProfile) -> tuple[bool, Array]:
    """Test whether a pseudobulk is a mixture of the others and the ambient RNA, and return the fractions."""
    pool = halves.sum(axis=0)
    genes = np.flatnonzero(pool)
    own = (halves * log_ratios(halves[::-1], ambient, 1).T).sum()  # each half by the other's profile
    profiles = np.vstack(
        [ambient.profile, (sources + 1000 * ambient.profile) / (sources.sum(axis=1, keepdims=True) + 1000)]
    )
    fractions = fit_mixture_weights(pool, profiles)
    return bool(
        pool[genes] @ np.log(fractions @ profiles[:, genes] / ambient.profile[genes]) > EXPLAINED * own
    ), fractions[1:]
