"""Denoised expression: each entry's posterior mean under a gamma-Poisson model.

    count ~ Poisson(rate),  rate ~ Gamma(mean = depth x level, variance = dispersion x mean^2)

`level` is the geometric mean of two predictions: the gene's regression on the cell factors, and its rate among the
cell's neighbours. `dispersion` is the variation that the factors leave, so a highly expressed gene that varies between
similar cells stays near its observed counts. Only the factors and the neighbour graph are fitted in advance. Any gene
follows from them and its own counts.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from dropkit.core.linalg import compute_pca, orthonormalize
from dropkit.core.parallel import kernel
from dropkit.core.sparse import Array, invert_nonzero, multiply_rows, scale_rows, sum_rows
from dropkit.models.imputers.imputer import ColumnImputer
from dropkit.models.imputers.magic import compute_affinities
from dropkit.models.imputers.structure import MIN_LEVEL, Factors, find_count_factors

_GRAPH_COMPONENTS = 30
_MAX_FITTED_CELLS = 3000  # for the graph's components; more barely change them
_DISPERSION_RANGE = 0.02, 20
_PRIOR_WEIGHT = 0.02  # of the gene's mean among the neighbours, whose weights sum to 2


@dataclass(frozen=True)
class CellModel:
    """The part of the model that does not depend on the gene."""

    depth: Array  # total counts relative to their mean
    axes: Array  # cells x factors, orthonormal
    transitions: csr_matrix  # one diffusion step on the neighbour graph
    reads_per_molecule: float

    def denoise_columns(self, counts: Array) -> Array:
        """Return the posterior means of `counts`, which has a row for every cell."""
        counts = counts.astype(np.float32) / np.float32(self.reads_per_molecule)
        depth = self.depth.astype(np.float32)[:, None]
        means = counts.sum(axis=0) / depth.sum()
        regressed = np.maximum(self._regress_on_factors(counts, means), MIN_LEVEL * means * depth)
        excess_variance = ((counts - regressed) ** 2 - counts).sum(axis=0)
        dispersion = np.clip(excess_variance * invert_nonzero((regressed**2).sum(axis=0)), *_DISPERSION_RANGE)
        # Two diffusion steps preserve small groups, and four average out the noise of shallow cells.
        pooled = self._diffuse_twice(np.column_stack([counts, depth]))
        pooled += self._diffuse_twice(pooled)
        local = depth * (pooled[:, :-1] + _PRIOR_WEIGHT * means) / (pooled[:, -1:] + _PRIOR_WEIGHT)
        posterior_means = compute_posterior_mean(counts, np.sqrt(regressed * local), dispersion.astype(np.float32))
        return posterior_means * np.float32(self.reads_per_molecule)

    def _diffuse_twice(self, values: Array) -> Array:
        return multiply_rows(self.transitions, multiply_rows(self.transitions, values))

    def _regress_on_factors(self, counts: Array, means: Array) -> Array:
        """Return expected counts from the Pearson residuals' coefficients, each shrunk by its standard error."""
        root = np.sqrt(self.depth, dtype=np.float32)[:, None]
        residuals = counts * invert_nonzero(root).astype(np.float32) - means * root
        coefficients = self.axes.T @ residuals
        noise = np.maximum((residuals**2).sum(axis=0) - (coefficients**2).sum(axis=0), 0) / len(counts)
        coefficients *= np.maximum(1 - noise / (coefficients**2 + 1e-12), 0)
        return (means * root + self.axes @ coefficients) * root


def fit_cell_model(matrix: csr_matrix, factors: Factors | None, is_umi: bool, seed: int) -> CellModel:
    """`factors` are those of `find_count_factors`, if they have been fitted already."""
    factors = factors or find_count_factors(matrix, np.random.default_rng(seed))
    totals = sum_rows(matrix)
    cell_count = len(totals)
    transitions = csr_matrix((cell_count, cell_count), dtype=np.float32)
    if factors.rank:  # without structure, neighbours share only noise
        roots = scale_rows(matrix, invert_nonzero(totals))
        np.sqrt(roots.data, out=roots.data)
        subset = roots[:: cell_count // _MAX_FITTED_CELLS + 1]
        scores, _ = compute_pca(subset, _GRAPH_COMPONENTS, np.random.default_rng(seed), passes=2)
        loadings = subset.T @ (scores * invert_nonzero((scores**2).sum(axis=0))).astype(np.float32)
        affinities = compute_affinities(multiply_rows(roots, loadings))
        transitions = scale_rows(affinities, 1 / sum_rows(affinities))
    # Most detected genes have one or a few molecules, so the lower quartile of the reads is about one molecule.
    reads_per_molecule = 1.0 if is_umi else float(np.quantile(matrix.data[:: matrix.nnz // 100_000 + 1], 0.25))
    return CellModel(totals / totals.mean(), orthonormalize(factors.coordinates), transitions, reads_per_molecule)


class Denoiser(ColumnImputer):
    def __init__(self, matrix: csr_matrix, model: CellModel) -> None:
        super().__init__(matrix)
        self.model = model
        self.gene_skip_reasons[np.diff(self.columns.indptr) == 0] = "have no counts"

    def predict_columns(self, counts: Array) -> Array:
        return self.model.denoise_columns(counts)


@kernel
def compute_posterior_mean(counts: Array, prior_means: Array, dispersion: Array) -> Array:
    result = np.empty_like(prior_means)
    one = np.float32(1)
    for i in range(counts.shape[0]):
        for j in range(counts.shape[1]):
            mean = prior_means[i, j]
            result[i, j] = mean * (one + dispersion[j] * counts[i, j]) / (one + dispersion[j] * mean)
    return result
