"""A library's background, and how much of each cluster's pseudobulk it accounts for.

    background[cluster, gene] = cells[cluster] x ambient[gene] + total[cluster] x swapped[gene]
    pseudobulk[cluster, gene] ~ NegativeBinomial(background + total x own_rate, PROFILE_SHAPE)

`own_rate` is 0, or one of a geometric grid of multiples of the gene's level. `ambient` is a multiple of the empty
droplets' profile or, without empty droplets, a mixture of the clusters' profiles. `swapped` is a multiple of the
library's profile. The log multiples have Student's t priors, and maximise the posterior with `own_rate` summed out.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from dropkit.core.parallel import kernel, map_parallel
from dropkit.core.sparse import Array, estimate_expression_levels, invert_nonzero

RATE_GRID = np.r_[0, np.geomspace(0.003, 3, 15)]
PROFILE_SHAPE = 25  # a 20% error of the profiles, which also bridges the steps of the grid
_GRID_PRIOR = np.r_[0.3, np.full(15, 0.7 / 15)]  # a marker is off in about a third of the clusters
MARKER_FOLD = 8  # below a gene's level, for an entry to inform the fit
# Swapped and mismapped reads have no common profile. A rate under both of these limits is taken for them.
_MAX_LEAKAGE = 0.06  # of the gene's level
_MAX_LEAKED_RATE = 2e-4  # of the cell's counts
_FITTED_GENES = 300  # more barely change the fit
_MEASURED_PRIOR_SD = 0.02  # of the log amount of ambient RNA, where empty droplets measure it
UNMEASURED_PRIOR_SD = 0.7  # of a cluster's log contribution, or a cell's log amount, where they do not
_MIN_LOG_BAYES_FACTOR = 15  # for a source that no empty droplet measures


@dataclass(frozen=True)
class EmptyDroplets:
    pseudobulk: Array
    mean_total: float
    log_total_sd: float


@dataclass(frozen=True)
class Background:
    ambient: Array  # expected counts of each gene in a droplet
    swapped: Array  # expected counts of each gene for each count of a cell
    converged: bool = True

    @property
    def is_identified(self) -> bool:
        return bool(self.ambient.any() or self.swapped.any())

    def compute_expected(self, droplet_counts: Array, total_counts: Array) -> Array:
        return np.outer(droplet_counts, self.ambient) + np.outer(total_counts, self.swapped)


def fit_background(pseudobulks: Array, cell_counts: Array, empty_droplets: EmptyDroplets | None) -> Background:
    """Return the background, with every source that the data do not identify left at 0."""
    totals = pseudobulks.sum(axis=1)
    library = pseudobulks.sum(axis=0) / totals.sum()
    if empty_droplets:
        sources = (empty_droplets.pseudobulk * empty_droplets.mean_total / empty_droplets.pseudobulk.sum())[None]
        null = Background(sources[0], 0 * library)
    else:
        sources = pseudobulks / cell_counts.sum()
        null = Background(0 * library, 0 * library)
    levels = estimate_expression_levels(pseudobulks, totals)
    # Only a gene that some clusters lack can show the background. The best have high levels in the other clusters.
    genes = np.argsort(-levels * (1 - library * invert_nonzero(levels)) ** 2, kind="stable")[:_FITTED_GENES]
    scales = np.outer(totals, levels[genes])
    is_low = pseudobulks[:, genes] < scales / MARKER_FOLD
    observed, scales = pseudobulks[:, genes][is_low], scales[is_low]
    weight = 1 / np.sqrt(len(totals))  # similar clusters repeat the same evidence
    # Student's t: nearly normal around a measurement, and heavy-tailed for the clusters' contributions.
    prior_sd, degrees_of_freedom = (_MEASURED_PRIOR_SD, 1e4) if empty_droplets else (UNMEASURED_PRIOR_SD, 1)

    def compute_log_likelihood(expected: Array) -> tuple[float, Array]:
        gradient = np.zeros(expected.shape)
        log_likelihood, gradient[is_low] = _evaluate_marginal_likelihood(
            observed, expected[is_low], scales, _GRID_PRIOR
        )
        return weight * log_likelihood, weight * gradient

    def compute_loss(log_multiples: Array) -> tuple[float, Array]:
        """The last of `log_multiples` is that of the swapped molecules."""
        multiples = np.exp(log_multiples)
        candidate = Background(multiples[:-1] @ sources[:, genes], multiples[-1] * library[genes])
        log_likelihood, slopes = compute_log_likelihood(candidate.compute_expected(cell_counts, totals))
        gradient = multiples * np.r_[sources[:, genes] @ (cell_counts @ slopes), totals @ slopes @ library[genes]]
        deviations = log_multiples[:-1] - (0 if empty_droplets else log_multiples[:-1].mean())
        spreads = degrees_of_freedom * prior_sd**2 + deviations**2
        penalty = (degrees_of_freedom + 1) / 2 * np.log(spreads / (degrees_of_freedom * prior_sd**2)).sum()
        return penalty - log_likelihood, np.r_[(degrees_of_freedom + 1) * deviations / spreads, 0] - gradient

    # The posterior has a mode wherever many genes share one ratio, so the start is the best of a coarse scan.
    starts = (
        np.r_[np.full(len(sources), 0 if empty_droplets else log_fraction), log_fraction]
        for log_fraction in np.log(np.geomspace(1e-4, 0.2, 12))
    )
    start = min(starts, key=lambda start: compute_loss(start)[0])
    # A fragile type can dominate the ambient RNA, so each is also tried at the multiple that explains its best marker.
    for index, source in enumerate(() if empty_droplets else sources):
        marker = np.argmax(source**3 * invert_nonzero(sources.sum(axis=0)) ** 2)
        candidate = start.copy()
        candidate[index] = np.log(np.median(pseudobulks[:, marker] / cell_counts) / source[marker] + 1e-6)
        start = min(start, candidate, key=lambda point: compute_loss(point)[0])
    fit = minimize(compute_loss, start, jac=True, method="L-BFGS-B", bounds=[(-15, 5)] * len(start), tol=1e-6)
    null_log_likelihood, _ = compute_log_likelihood(null.compute_expected(cell_counts, totals)[:, genes])
    if -fit.fun - null_log_likelihood < _MIN_LOG_BAYES_FACTOR:
        return null
    multiples = np.exp(fit.x)
    return Background(multiples[:-1] @ sources, multiples[-1] * library, bool(fit.success))


def estimate_background_fractions(pseudobulks: Array, expected: Array) -> tuple[Array, Array]:
    """Return the posterior fraction of each pseudobulk entry that is background, and the probability that all is.

    Each cluster has its own prior on the grid: between species most differences are on or off, and between related
    types few are.
    """
    totals = pseudobulks.sum(axis=1)
    levels = estimate_expression_levels(pseudobulks, totals)
    ranked = np.argsort(-pseudobulks.sum(axis=0), kind="stable")[: 20 * _FITTED_GENES]
    sample = ranked[:: len(ranked) // (5 * _FITTED_GENES) + 1]
    is_leakage = (RATE_GRID < _MAX_LEAKAGE) & (np.outer(levels, RATE_GRID) < _MAX_LEAKED_RATE) & expected.any()

    def estimate_cluster(cluster: int) -> tuple[Array, Array]:
        scales = totals[cluster] * levels
        likelihoods = compute_grid_likelihoods(pseudobulks[cluster, sample], expected[cluster, sample], scales[sample])
        prior = _fit_grid_prior(likelihoods)
        return _compute_posteriors(pseudobulks[cluster], expected[cluster], scales, prior, is_leakage)

    fractions, off_probabilities = zip(*map_parallel(estimate_cluster, range(len(totals))))
    return np.array(fractions), np.array(off_probabilities)


@kernel
def _fill_grid_likelihoods(count: float, background: float, scale: float, likelihoods: Array) -> float:
    """Fill in the likelihoods on the grid relative to the largest, and return its logarithm up to a constant."""
    for j in range(len(RATE_GRID)):
        mean = background + scale * RATE_GRID[j] + 1e-12
        likelihoods[j] = count * np.log(mean) - (count + PROFILE_SHAPE) * np.log(mean + PROFILE_SHAPE)
    largest = likelihoods.max()
    for j in range(len(RATE_GRID)):
        likelihoods[j] = np.exp(likelihoods[j] - largest)
    return largest


@kernel
def compute_grid_likelihoods(counts: Array, backgrounds: Array, scales: Array) -> Array:
    likelihoods = np.empty((len(counts), len(RATE_GRID)))
    for i in range(len(counts)):
        _fill_grid_likelihoods(counts[i], backgrounds[i], scales[i], likelihoods[i])
    return likelihoods


@kernel
def _fit_grid_prior(likelihoods: Array) -> Array:
    """Return the weights of the grid, by EM with pseudo-genes from `_GRID_PRIOR`."""
    prior = _GRID_PRIOR.copy()
    while True:
        gene_counts = _GRID_PRIOR * _FITTED_GENES / 3
        for row in likelihoods:
            marginal = 0.0
            for j in range(len(prior)):
                marginal += prior[j] * row[j]
            for j in range(len(prior)):
                gene_counts[j] += prior[j] * row[j] / marginal
        previous, prior = prior, gene_counts / gene_counts.sum()
        if not np.abs(prior - previous).max() > 2e-4:
            return prior


@kernel
def _compute_posteriors(
    counts: Array, backgrounds: Array, scales: Array, prior: Array, is_leakage: Array
) -> tuple[Array, Array]:
    fractions, off_probabilities = np.ones(len(counts)), np.full(len(counts), prior[0])
    likelihoods = np.empty(len(RATE_GRID))
    for i in np.flatnonzero(counts):
        _fill_grid_likelihoods(counts[i], backgrounds[i], scales[i], likelihoods)
        background, marginal, fraction = backgrounds[i] + 1e-12, 0.0, 0.0
        for j in range(len(RATE_GRID)):
            own = 0.0 if is_leakage[i, j] else scales[i] * RATE_GRID[j]
            own *= (PROFILE_SHAPE + counts[i]) / (PROFILE_SHAPE + own + background)  # towards the observed level
            marginal += prior[j] * likelihoods[j]
            fraction += prior[j] * likelihoods[j] * background / (background + own)
        fractions[i], off_probabilities[i] = fraction / marginal, prior[0] * likelihoods[0] / marginal
    return fractions, off_probabilities


@kernel
def _evaluate_marginal_likelihood(
    counts: Array, backgrounds: Array, scales: Array, prior: Array
) -> tuple[float, Array]:
    """Return the log-likelihood, and its gradient with respect to `backgrounds`."""
    total, gradient, likelihoods = 0.0, np.zeros(len(counts)), np.empty(len(RATE_GRID))
    for i, count in enumerate(counts):
        total += _fill_grid_likelihoods(count, backgrounds[i], scales[i], likelihoods)
        marginal = 0.0
        for j in range(len(RATE_GRID)):
            mean = backgrounds[i] + scales[i] * RATE_GRID[j] + 1e-12
            marginal += prior[j] * likelihoods[j]
            gradient[i] += prior[j] * likelihoods[j] * (count / mean - (count + PROFILE_SHAPE) / (mean + PROFILE_SHAPE))
        total += np.log(marginal)
        gradient[i] /= marginal
    return total, gradient
