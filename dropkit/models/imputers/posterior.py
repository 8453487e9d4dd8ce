"""The default for UMI counts: fill the zeros of markers, in the cells that express them, from their posterior.

    count ~ Poisson(rate),  rate ~ Gamma(mean = depth x level, variance = dispersion x mean^2)

`level` is a sparse factor model of the gene. A marker is a gene whose rate in some cluster is significantly several
times its rate in the lowest clusters. Other genes keep their zeros, since filling them would turn faint differences
into significant ones. A cell expresses a marker if its level is clearly above zero, given the level's error.

A filled value is a draw from the posterior of the rate, not its mean: noise-free values would let
a rank test order the cells by any faint trend, such as that of their totals.
"""

from copy import copy

import numpy as np
from scipy.sparse import csr_matrix
from scipy.special import gammaincinv

from dropkit.core.parallel import kernel, map_parallel, split_range
from dropkit.core.sampling import hash_to_uniform
from dropkit.core.sparse import Array, estimate_expression_levels, invert_nonzero, select_submatrix, sum_by_group
from dropkit.models.imputers.imputer import Imputer, Settings
from dropkit.models.imputers.structure import MIN_LEVEL, find_count_factors, group_similar_cells

_ON_Z_SCORE = 3  # of a cell's level above zero, at the default threshold
_MARKER_FOLD = 6  # between the confidence bounds of the expressing and the lowest clusters
_MIN_OFF_FRACTION = 0.05  # of all counts, in the lowest clusters
_DISPERSION_CELLS = 2000
_DISPERSION_RANGE = 0.005, 1  # up to an exponential prior; beyond it, most draws would be nearly zero
_QUANTILE_COUNT = 64  # of the posterior, to draw from


class Posterior(Imputer):
    def __init__(self, matrix: csr_matrix, groups: Array | None, options: Settings) -> None:
        super().__init__(matrix)
        rng = np.random.default_rng(options.seed)
        cell_count = matrix.shape[0]
        self.seed = options.seed
        self.depth = self.totals / self.totals.mean()
        self.count_factors = factors = find_count_factors(matrix, rng)
        means = np.ravel(matrix.sum(axis=0, dtype=np.float64)) / cell_count
        inverse_roots = invert_nonzero(np.sqrt(self.depth))[:, None]
        self.coordinates = np.column_stack([factors.scores * inverse_roots, np.ones(cell_count)]).astype(np.float32)
        self.loadings = np.column_stack([factors.loadings, means]).astype(np.float32)
        self.groups = group_similar_cells(factors.coordinates * inverse_roots, groups, rng)
        explained = (factors.loadings @ (factors.scores.T @ factors.scores) * factors.loadings).sum(axis=1) / cell_count
        self._find_markers(means, explained, options.threshold)
        self.dispersion = self._fit_dispersion(np.sort(rng.permutation(cell_count)[:_DISPERSION_CELLS]))
        is_filled = self.gene_skip_reasons == ""
        shapes = 1 / self.dispersion[is_filled, None]
        self.quantiles = np.zeros((len(means), _QUANTILE_COUNT), dtype=np.float32)  # of Gamma(shape, 1), per gene
        self.quantiles[is_filled] = gammaincinv(shapes, (np.arange(_QUANTILE_COUNT) + 0.5) / _QUANTILE_COUNT)
        self.diagnostics |= {"rank": factors.rank}

    def _find_markers(self, means: Array, explained_variance: Array, threshold: float) -> None:
        genes = np.flatnonzero(explained_variance)
        exposures = np.bincount(self.groups, self.depth)[:, None]
        sums = sum_by_group(self.matrix, np.arange(len(self.depth)), self.groups, len(exposures))[:, genes]
        by_factors = (means + explained_variance * invert_nonzero(means))[genes]
        level = np.maximum(estimate_expression_levels(sums, exposures[:, 0]), by_factors)
        lower_bounds, upper_bounds = compute_rate_bounds(sums, exposures)
        min_marker_rates = _MARKER_FOLD * _bound_lowest_rate(sums, exposures)
        min_z_score = 2 * threshold * _ON_Z_SCORE

        self.level, self.on_rates = np.zeros((2, len(means)), dtype=np.float32)
        self.level[genes] = level
        self.on_rates[genes] = np.maximum(min_marker_rates, min_z_score * self._estimate_level_errors(genes, sums))
        self.may_be_on = np.zeros((len(exposures), len(means)), dtype=bool)  # clusters x genes
        self.may_be_on[:, genes] = (sums > 0) & (upper_bounds >= level / 2)
        self.gene_skip_reasons[:] = np.where(means > 0, "follow no pattern among the cells", "have no counts")
        self.gene_skip_reasons[genes] = np.where(
            (lower_bounds > min_marker_rates).any(axis=0), "", "vary only by degree"
        )

    def _estimate_level_errors(self, genes: Array, sums: Array) -> Array:
        """Return the standard deviation of each gene's level within the clusters that express it."""
        loadings = self.loadings[genes]
        variances = np.zeros(sums.shape)
        for group in range(len(sums)):
            covariance = np.atleast_2d(np.cov(self.coordinates[self.groups == group].T, bias=True))
            variances[group] = (loadings @ covariance * loadings).sum(axis=1)
        return np.sqrt(np.maximum((variances * sums).sum(axis=0) * invert_nonzero(sums.sum(axis=0)), 0))

    def remove_sampling_noise(self) -> Imputer:
        imputer = copy(self)
        imputer.quantiles = 1 / self.dispersion[:, None]  # a single quantile, at the mean
        return imputer

    def _fit_dispersion(self, rows: Array) -> Array:
        """Estimate by the method of moments, shrinking rare genes towards the median gene."""
        genes = np.flatnonzero(self.gene_skip_reasons == "")

        def sum_moments(span: slice) -> Array:
            rates = self._predict_levels(rows[span], genes) * self.depth[rows[span], None].astype(np.float32)
            return _sum_residual_moments(select_submatrix(self.matrix, rows[span], genes).toarray(), rates)

        spans = split_range(len(rows), 1_000_000 // (len(genes) + 1) + 1)
        excess, squares = np.sum(list(map_parallel(sum_moments, spans)), axis=0)
        is_measured = squares > 20
        typical = np.median(excess[is_measured] / squares[is_measured]) if is_measured.any() else 0.1
        dispersion = np.ones(self.matrix.shape[1], dtype=np.float32)
        dispersion[genes] = np.clip((excess + 20 * typical) / (squares + 20), *_DISPERSION_RANGE)
        return dispersion

    def _predict_levels(self, rows: Array, genes: Array) -> Array:
        """Return the rates at the mean depth."""
        levels = self.coordinates[rows] @ self.loadings[genes].T
        return np.maximum(levels, np.float32(MIN_LEVEL) * self.loadings[genes, -1], out=levels)

    def predict(self, rows: Array, genes: Array, observed: Array) -> Array:
        levels = self._predict_levels(rows, genes)
        may_be_on = self.may_be_on[:, genes] & (self.gene_skip_reasons[genes] == "")
        # Clusters only veto. They follow every factor, so they would carry one gene's differences into the others.
        is_filled = (observed == 0) & (levels >= self.on_rates[genes]) & may_be_on[self.groups[rows]]
        prior_means = np.minimum(levels, self.level[genes]) * self.depth[rows, None].astype(np.float32)
        return draw_zero_posterior(
            observed, is_filled, prior_means, self.dispersion, self.quantiles, rows, genes, self.seed
        )


def compute_rate_bounds(counts: Array, exposures: Array) -> tuple[Array, Array]:
    """Return the score interval of a Poisson rate, at two standard errors."""
    root = np.sqrt(counts + 1)
    return (root - 1) ** 2 * invert_nonzero(exposures), (root + 1) ** 2 / np.maximum(exposures, 1e-9)


def _bound_lowest_rate(sums: Array, exposures: Array) -> Array:
    """Return each gene's tightest upper bound on the pooled rate of its lowest clusters."""
    order = np.argsort(sums * invert_nonzero(exposures), axis=0, kind="stable")
    pooled_exposures = np.cumsum(exposures[order, 0], axis=0)
    _, upper_bounds = compute_rate_bounds(np.cumsum(np.take_along_axis(sums, order, axis=0), axis=0), pooled_exposures)
    return np.where(pooled_exposures >= _MIN_OFF_FRACTION * exposures.sum(), upper_bounds, np.inf).min(axis=0)


@kernel
def _sum_residual_moments(counts: Array, rates: Array) -> Array:
    moments = np.zeros((2, counts.shape[1]))
    for i in range(counts.shape[0]):
        for j in range(counts.shape[1]):
            # Damped at high rates, or a few cells would set the dispersion for all the zeros.
            weight = 1 / (1 + 0.3 * rates[i, j]) ** 2
            moments[0, j] += weight * ((counts[i, j] - rates[i, j]) ** 2 - counts[i, j])
            moments[1, j] += weight * rates[i, j] ** 2
    return moments


@kernel
def draw_zero_posterior(
    observed: Array,
    is_filled: Array,
    prior_means: Array,
    dispersion: Array,
    quantiles: Array,
    rows: Array,
    genes: Array,
    seed: int,
) -> Array:
    """Return `observed`, with a draw from Gamma(1 / dispersion, 1 + 1 / (dispersion x mean)) where `is_filled`."""
    result = observed.copy()
    for i in range(len(rows)):
        for j, gene in enumerate(genes):
            if is_filled[i, j]:
                prior_scale = dispersion[gene] * prior_means[i, j]
                index = int(hash_to_uniform(rows[i], gene, seed) * quantiles.shape[1])
                result[i, j] = quantiles[gene, index] * prior_scale / (1 + prior_scale)
    return result
