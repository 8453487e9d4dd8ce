"""Size and expression weighed together: EM over the background and the classes that may hold a cell."""

from dataclasses import dataclass

import numpy as np

from dropkit.core.parallel import kernel
from dropkit.core.sparse import Array
from dropkit.models.droplets.ambient_profile import AmbientProfile
from dropkit.models.droplets.empty_droplets import BIN

# Above their peak, the empty droplets' log totals are a mixture of half-normals of these widths.
_WIDTHS = np.geomspace(0.12, 3, 9)


@dataclass(frozen=True)
class Mixture:
    posterior: Array  # barcodes x classes; what is left of 1 is the background
    centres: Array  # of each class's log size
    standard_deviations: Array


def fit_mixture(
    sizes: Array,
    start: float,
    profile_evidence: Array,
    divergence: Array,
    ambient: AmbientProfile,
    posterior: Array,
    has_empty_droplets: bool,
) -> Mixture:
    """For barcodes from the size `start` up.

    A class has log-t sizes, a profile, and its own divergence from the ambient RNA.
    """
    position = np.log(sizes + 0.5) - np.log(start + 0.5)
    bins = (position / BIN).astype(np.int64).clip(0)
    at = (np.arange(bins.max() + 1) + 0.5) * BIN
    tails = np.exp(-0.5 * (at[:, None] / _WIDTHS) ** 2) / _WIDTHS * 2 * BIN / np.sqrt(2 * np.pi)
    mixture_weights = np.full(len(_WIDTHS), len(sizes) / len(_WIDTHS))
    min_error = ambient.compute_divergence_error(sizes, 0)
    per_unit = ambient.compute_divergence_error(sizes, 1) - min_error
    counts = _sum_by_bin(posterior, bins, len(at))
    pieces = np.full(posterior.shape[1], 0.02)
    whole, centres, standard_deviations = counts, *np.ones((2, posterior.shape[1]))
    for round_ in range(24):
        if round_ % 8 == 0:
            levels = [
                ambient.dispersion,
                *(_compute_weighted_median(divergence, column, min_error) for column in posterior.T),
            ]
            likelihood = _compute_likelihood(profile_evidence, divergence, np.array(levels), min_error, per_unit)
        totals = whole.sum(axis=0) + 1e-9
        # Weighed by size at first, so that a crowd of fragments cannot pass for the type.
        weights = whole * (np.exp(at)[:, None] if round_ == 0 else _compute_t_weights(at, centres, standard_deviations))
        centres = at @ weights / (weights.sum(axis=0) + 1e-12)
        squares = ((at[:, None] - centres) ** 2 * weights).sum(axis=0) / (weights.sum(axis=0) + 1e-12) * totals
        standard_deviations = np.sqrt((squares + 5 * 0.35**2) / (totals + 5))
        intact = (1 - pieces) * _compute_t_density(at, centres, standard_deviations) * BIN
        broken = pieces * (at[:, None] < centres) * BIN / np.maximum(centres, BIN)
        density = np.column_stack(
            [tails @ mixture_weights * has_empty_droplets + 1e-12, (intact + broken) * (counts.sum(axis=0) + 1e-3)]
        )
        result = _run_e_step(likelihood, bins, density, posterior)
        counts = result[:, 1:]
        whole = counts * intact / (intact + broken + 1e-300)
        pieces = ((counts - whole).sum(axis=0) + 0.1) / (counts.sum(axis=0) + 5)
        for _ in range(5):
            mixture_weights = mixture_weights * (result[:, 0] / (tails @ mixture_weights + 1e-300) @ tails) + 1e-9
    return Mixture(posterior, centres + np.log(start + 0.5), standard_deviations)


def _compute_weighted_median(divergence: Array, weights: Array, errors: Array) -> float:
    subset = np.flatnonzero(weights > 0.05)
    if len(subset) == 0:
        return 0.0
    precision = weights[subset] / (errors[subset] ** 2 + 0.01)
    return max(float(np.quantile(divergence[subset], 0.5, weights=precision, method="inverted_cdf")), 0)


def _compute_t_weights(at: Array, centres: Array, standard_deviations: Array) -> Array:
    return 9 / (8 + ((at[:, None] - centres) / standard_deviations) ** 2)


def _compute_t_density(at: Array, centres: Array, standard_deviations: Array) -> Array:
    """Student's, with eight degrees of freedom."""
    return 0.3867 / standard_deviations * (1 + ((at[:, None] - centres) / standard_deviations) ** 2 / 8) ** -4.5


def _sum_by_bin(posterior: Array, bins: Array, n_bins: int) -> Array:
    return np.column_stack([np.bincount(bins, column, n_bins) for column in posterior.T])


@kernel
def _compute_likelihood(evidence: Array, divergence: Array, levels: Array, min_error: Array, per_unit: Array) -> Array:
    """Of the background and of each class, up to a factor for each barcode.

    Divergences follow Student's t with 4 df.
    """
    n, k = evidence.shape
    result = np.empty((n, k + 1), dtype=np.float32)
    for i in range(n):
        top = 0.0
        for j in range(k):
            top = max(top, evidence[i, j])
        for j in range(k + 1):
            variance = (min_error[i] + per_unit[i] * levels[j]) ** 2 + (0.3 * levels[j] + 0.01) ** 2
            base = 1 + (divergence[i] - levels[j]) ** 2 / (4 * variance)
            gain = (evidence[i, j - 1] if j else 0.0) - top
            result[i, j] = np.exp(max(gain, -50.0)) / (base * base * np.sqrt(base * variance))
    return result


@kernel
def _run_e_step(likelihood: Array, bins: Array, density: Array, posterior: Array) -> Array:
    """Fill in the classes' posterior, and return the expected barcodes of each bin in the background and each class."""
    result = np.zeros(density.shape)
    for i in range(len(bins)):
        b, total = bins[i], 1e-300
        for j in range(density.shape[1]):
            total += likelihood[i, j] * density[b, j]
        for j in range(density.shape[1]):
            fraction = likelihood[i, j] * density[b, j] / total
            result[b, j] += fraction
            if j:
                posterior[i, j - 1] = fraction
    return result
