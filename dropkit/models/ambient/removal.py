"""Subtract each entry's posterior mean background.

    count = background + own
    background ~ NegativeBinomial(amount[cell] x expected[cell, gene], PROFILE_SHAPE)
    own ~ NegativeBinomial(total[cell] x rate[cluster, gene], shape[cluster, gene])

`rate` is what the background leaves of the cluster's pseudobulk, and `shape` matches the variance between its cells. A
gene that only a few cells express has a small shape, so those cells keep their counts while the others lose theirs.
`amount` has a gamma prior from the empty droplets, and is updated by the genes that are off in the cluster.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from dropkit.core.parallel import kernel, map_parallel
from dropkit.core.sampling import hash_to_uniform
from dropkit.core.sparse import Array, get_buffers, invert_nonzero
from dropkit.models.ambient.background import (
    MARKER_FOLD,
    PROFILE_SHAPE,
    UNMEASURED_PRIOR_SD,
    Background,
    EmptyDroplets,
    estimate_background_fractions,
    fit_background,
)

_MAX_OWN_SHAPE = 2  # cells of one cluster vary at least this much, though few counts cannot show it


@dataclass(frozen=True)
class Removal:
    background: Background
    fractions: Array  # of each cell's counts that are background
    pseudobulks: Array  # clusters x genes
    removed: Array  # from them


def remove_background(
    matrix: csr_matrix,
    rows: Array,
    total_counts: Array,
    clusters: Array,
    empty_droplets: EmptyDroplets | None,
    seed: int,
    out: Array,
) -> Removal:
    """Fit one library's cells, and write their corrected counts into `out`, which is parallel to `matrix.data`."""
    clusters = np.unique(clusters, return_inverse=True)[1]
    cell_counts = np.bincount(clusters)
    buffers = get_buffers(matrix)
    sums = map_parallel(
        lambda cluster: _sum_capped_counts(*buffers, rows[clusters == cluster], matrix.shape[1]),
        range(len(cell_counts)),
    )
    pseudobulks, caps = map(np.array, zip(*sums))
    background = fit_background(pseudobulks, cell_counts, empty_droplets)
    expected = background.compute_expected(cell_counts, pseudobulks.sum(axis=1))
    background_fractions, off_probabilities = estimate_background_fractions(pseudobulks, expected)
    log_sd = empty_droplets.log_total_sd if empty_droplets else UNMEASURED_PRIOR_SD
    amount_shape = 1 / np.expm1(log_sd**2 + 1e-3)
    profiles = np.column_stack([background.ambient, background.swapped])

    def correct_cluster(cluster: int) -> tuple[Array, Array]:
        members, totals = rows[clusters == cluster], total_counts[clusters == cluster]
        weights = off_probabilities[cluster] / (1 + expected[cluster] / len(members))  # no gene may dominate
        exposures = np.column_stack([np.ones(len(members)), totals])  # multiply the two profiles
        amounts = (amount_shape + _sum_off_counts(*buffers, members, weights, exposures, profiles)) / (
            amount_shape + exposures @ (weights @ profiles)
        )
        amounts /= amounts.mean()  # the cluster's total is the pseudobulk model's
        exposures *= np.minimum(amounts, totals / (exposures @ profiles.sum(axis=0) + 1e-12))[:, None]
        odds = (1 - background_fractions[cluster]) * invert_nonzero(background_fractions[cluster])
        rates = odds * (expected[cluster] + 1e-12) / totals.sum()
        excess = _sum_excess_variance(*buffers, members, exposures, profiles, caps[cluster]) - rates**2 * (
            totals @ totals
        )
        shapes = np.clip(rates**2 * (totals @ totals) / np.maximum(excess, 1e-12), 1e-9, _MAX_OWN_SHAPE)
        return _subtract_background(*buffers, members, exposures, totals, profiles, rates, shapes, seed + cluster, out)

    fractions, removed = np.zeros(len(rows)), np.zeros(pseudobulks.shape)
    for cluster, (by_cell, by_gene) in enumerate(map_parallel(correct_cluster, range(len(cell_counts)))):
        fractions[clusters == cluster], removed[cluster] = by_cell / total_counts[clusters == cluster], by_gene
    return Removal(background, fractions, pseudobulks, removed)


def round_counts(matrix: csr_matrix, rows: Array, seed: int, out: Array) -> None:
    """Write the counts of `rows` into `out` as integers, preserving each gene's sum to within one count."""
    no_exposures, no_profiles, ones = np.zeros((len(rows), 2)), np.zeros((matrix.shape[1], 2)), np.ones(matrix.shape[1])
    _subtract_background(
        *get_buffers(matrix), rows, no_exposures, np.ones(len(rows)), no_profiles, ones, ones, seed, out
    )


@kernel
def _sum_capped_counts(indptr: Array, indices: Array, data: Array, rows: Array, gene_count: int) -> tuple[Array, Array]:
    """Return each gene's sum with its outliers capped, and the cap. One cell of another type must not set a rate."""
    root_sums, sums = np.zeros(gene_count), np.zeros(gene_count)
    for row in rows:
        for k in range(indptr[row], indptr[row + 1]):
            root_sums[indices[k]] += np.sqrt(data[k])
    caps = MARKER_FOLD * ((root_sums / len(rows)) ** 2 + 1)
    for row in rows:
        for k in range(indptr[row], indptr[row + 1]):
            sums[indices[k]] += min(data[k], caps[indices[k]])
    return sums, caps


@kernel
def _sum_off_counts(
    indptr: Array, indices: Array, data: Array, rows: Array, weights: Array, exposures: Array, profiles: Array
) -> Array:
    sums = np.zeros(len(rows))
    for i, row in enumerate(rows):
        for k in range(indptr[row], indptr[row + 1]):
            gene = indices[k]
            mean = exposures[i, 0] * profiles[gene, 0] + exposures[i, 1] * profiles[gene, 1]
            sums[i] += weights[gene] * min(data[k], 4 * mean + 3)  # one gene's outlier must not set the amount
    return sums


@kernel
def _sum_excess_variance(
    indptr: Array, indices: Array, data: Array, rows: Array, exposures: Array, profiles: Array, caps: Array
) -> Array:
    """Return each gene's sum of squared residuals, less what sampling and the background account for."""
    products = exposures.T @ exposures
    excess = np.zeros(len(caps))
    for i, row in enumerate(rows):
        for k in range(indptr[row], indptr[row + 1]):
            gene = indices[k]
            background = exposures[i, 0] * profiles[gene, 0] + exposures[i, 1] * profiles[gene, 1]
            count = min(data[k], caps[gene])
            excess[gene] += count * (count - 1 - 2 * background)
    for gene in range(len(caps)):
        a, b = profiles[gene, 0], profiles[gene, 1]
        excess[gene] += (a * a * products[0, 0] + 2 * a * b * products[0, 1] + b * b * products[1, 1]) * (
            1 - 1 / PROFILE_SHAPE
        )
    return excess


@kernel
def compute_posterior_background(count: int, background: float, own: float, own_shape: float) -> float:
    """Return the mean of the background given `count`, by summing over every way to split it."""
    background_odds = background / (background + PROFILE_SHAPE)
    own_odds = own / (own + own_shape) + 1e-30
    # Each split's probability follows from the previous one's. Beyond `last` they are negligible.
    last = count if own < count else min(count, int(4 * background) + 10)
    probability, total, moment = 1.0, 1.0, 0.0
    for part in range(1, last + 1):
        rest = count - part
        probability *= (
            background_odds * (PROFILE_SHAPE + part - 1) * (rest + 1) / (part * own_odds * (own_shape + rest))
        )
        total += probability
        moment += part * probability
        if total > 1e100:
            probability, moment, total = probability / total, moment / total, 1.0
    return moment / total


@kernel
def _subtract_background(
    indptr: Array,
    indices: Array,
    data: Array,
    rows: Array,
    exposures: Array,
    totals: Array,
    profiles: Array,
    rates: Array,
    shapes: Array,
    seed: int,
    out: Array,
) -> tuple[Array, Array]:
    """Round by carrying each gene's remainder from cell to cell, so that its sum is right to within one count."""
    by_cell, by_gene = np.zeros(len(rows)), np.zeros(len(rates))
    remainders = np.array([hash_to_uniform(0, gene, seed) for gene in range(len(rates))])
    for i, row in enumerate(rows):
        for k in range(indptr[row], indptr[row + 1]):
            gene, count = indices[k], max(int(np.ceil(data[k])), 1)
            mean = exposures[i, 0] * profiles[gene, 0] + exposures[i, 1] * profiles[gene, 1]
            part = compute_posterior_background(count, mean, totals[i] * rates[gene], shapes[gene]) * data[k] / count
            remainders[gene] += data[k] - part
            out[k] = min(max(np.floor(remainders[gene]), 0), count)
            remainders[gene] -= out[k]
            by_cell[i] += part
            by_gene[gene] += data[k] - out[k]
    return by_cell, by_gene
