"""The structure among cells that stands above noise: factors, the genes that follow each, and groups of like cells."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_matrix
from scipy.special import expit, ndtr

from dropkit.core.linalg import cluster_kmeans, compute_svd
from dropkit.core.sampling import shuffle_within_genes
from dropkit.core.sparse import (
    Array,
    compute_column_moments,
    invert_nonzero,
    multiply_transposed,
    scale_rows,
    select_submatrix,
    sum_rows,
)

_MAX_COMPONENTS = 40
_EXACT_UP_TO = 300  # cells. With so few, a faint component needs every gene and an exact decomposition to show
_MAX_GENES = 2000
MIN_LEVEL = 0.15  # of a gene's mean, for a linear prediction, which is unreliable near zero
_COUNT_FDR = 0.01
_MARGIN = 1.03  # over the strongest axis of noise, which varies by about 1%


@dataclass(frozen=True)
class Factors:
    scores: Array  # cells x factors, each of unit length
    loadings: Array  # genes x factors; exactly zero unless the gene is shown to follow the factor
    coordinates: Array  # the scores, weighted by their strength, for finding similar cells

    @property
    def rank(self) -> int:
        return self.scores.shape[1]


def compute_mean_and_variance(matrix: csr_matrix, direction: Array) -> tuple[Array, Array]:
    """Each column's mean along `direction`, and its variance about that."""
    rows = np.arange(matrix.shape[0])
    mean = compute_column_moments(matrix, rows, direction)[1] / (direction @ direction)
    return mean, np.maximum(compute_column_moments(matrix, rows)[2] - mean**2 * (direction @ direction), 0) / len(rows)


def find_count_factors(matrix: csr_matrix, rng: np.random.Generator) -> Factors:
    """Return the factors of the Pearson residuals, from the genes whose variance most exceeds the Poisson one."""
    totals = sum_rows(matrix)
    # The residuals are count / root - mean x root, up to each gene's scale: sparse plus rank one.
    root = np.sqrt(totals / totals.mean())
    values = scale_rows(matrix, invert_nonzero(root))
    mean, variance = compute_mean_and_variance(values, root)
    excess = (variance * invert_nonzero(mean) - 1) / np.sqrt(2 + invert_nonzero(mean))  # in standard errors
    is_detected = matrix.getnnz(axis=0) >= max(5, len(totals) // 500)
    return find_factors(values, root, np.where(is_detected, excess - excess.min() + 1, 0), _COUNT_FDR, rng)


def find_factors(
    values: csr_matrix, direction: Array, priority: Array, fdr: float, rng: np.random.Generator
) -> Factors:
    """Factors of `values` less their mean along `direction`, from the genes of highest positive `priority`.

    A rotation gives each gene programme a factor of its own. Otherwise every factor would carry a little of each
    programme, and hand it on to all the genes that follow that factor.
    """
    from scipy.stats import false_discovery_control

    n, n_genes = values.shape
    max_count = n_genes if n <= _EXACT_UP_TO else _MAX_GENES
    genes = np.sort(np.argsort(-priority, kind="stable")[: min(max_count, np.count_nonzero(priority > 0))])
    axes, over_noise = _find_significant_axes(select_submatrix(values, np.arange(n), genes), direction, rng)
    if axes.shape[1] == 0:
        return Factors(axes, np.zeros((n_genes, 0)), axes)
    mean, variance = compute_mean_and_variance(values, direction)
    loadings = multiply_transposed(values, axes) - np.outer(mean, direction @ axes)
    noise = np.maximum(variance - (loadings**2).sum(axis=1) / n, variance / 10)
    loadings[genes] *= 1 - _estimate_overfit_fraction(over_noise, n, len(genes))
    standard = loadings[genes] * invert_nonzero(np.sqrt(variance[genes]))[:, None]
    turn = rotate_promax(standard[np.argsort(-(standard**2).sum(axis=1), kind="stable")[:_MAX_GENES]])
    back = np.linalg.pinv(turn).T
    lengths = np.linalg.norm(back, axis=0)
    turn, back = turn * lengths, back / lengths
    scores, weights, full = axes @ back, axes @ turn, loadings @ turn  # a loading is the sum of weight x value

    # A few stray molecules in a factor's few cells must not pass, so the error is never below that seen in them.
    errors = np.outer(noise, (turn**2).sum(axis=0))
    subset = np.flatnonzero((full**2 > 6 * errors).any(axis=1))
    seen = _compute_local_variance(
        select_submatrix(values, np.arange(n), subset), direction, mean[subset], scores, weights, full[subset]
    )
    errors[subset] = np.maximum(errors[subset], seen)
    follows = np.zeros(full.shape, dtype=bool)
    z_scores = full * invert_nonzero(np.sqrt(errors))
    p_values = 2 * ndtr(-np.abs(z_scores))
    follows[priority > 0] = false_discovery_control(p_values[priority > 0], axis=0) <= fdr
    # Factors are correlated, so each gene is fitted again on those that it follows.
    kept, gram, cross, n_followed = np.zeros(full.shape), back.T @ back, loadings @ back, follows.sum(axis=1)
    for count in np.unique(n_followed[n_followed > 0]):
        subset = np.flatnonzero(n_followed == count)[:, None]
        used = np.nonzero(follows[subset[:, 0]])[1].reshape(-1, count)
        grams = gram[used[:, :, None], used[:, None, :]] + 1e-9 * np.eye(count)
        kept[subset, used] = np.linalg.solve(grams, cross[subset, used][..., None])[..., 0]
    return Factors(scores, kept, axes * (over_noise**2 - 1) ** 0.25)


def _find_significant_axes(values: csr_matrix, direction: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Cell axes of the standardised values that stand above shuffled data's, and by what factor each does."""
    n, n_genes = values.shape
    if n_genes < 2 or n < 4:
        return np.zeros((n, 0)), np.zeros(0)

    shuffled = _Standardised(shuffle_within_genes(values, rng), np.ones(n))
    real = _Standardised(values, direction)
    noise_axes, noise = shuffled.axes(8, rng)
    left, singular_values = real.axes(_MAX_COMPONENTS, rng)
    # Signal takes up part of each gene's unit variance, and the noise edge falls with what is left.
    edge = max(noise[0], np.sqrt(n) + np.sqrt(n_genes))
    signal = (singular_values[singular_values > _MARGIN * edge] ** 2 - edge**2).sum() / (n * n_genes)
    edge *= np.sqrt(max(1 - signal, 0.25))
    rank = np.count_nonzero(singular_values > _MARGIN * edge)
    axes, over_noise = left[:, :rank], singular_values[:rank] / edge
    if n <= _EXACT_UP_TO:
        by_chance = shuffled.find_sparse_axis(noise_axes[:, 0], noise_axes[:, :0])[1]
        for start in left.T[rank : rank + 3]:
            axis, evidence = real.find_sparse_axis(start, axes)
            if evidence > 1.3 * by_chance + n / 2:
                axes, over_noise = np.column_stack([axes, axis]), np.r_[over_noise, 1.5]
    return axes, over_noise


class _Standardised:
    """Values with each gene centred along a direction and scaled to unit variance. It takes over their memory."""

    def __init__(self, values: csr_matrix, direction: Array) -> None:
        mean, variance = compute_mean_and_variance(values, direction)
        weight = invert_nonzero(np.sqrt(variance * (variance > 1e-9 * mean**2)))
        values.data *= weight.astype(np.float32)[values.indices]
        self.values, self.offset = values, (direction.astype(np.float32), (mean * weight).astype(np.float32))

    @cached_property
    def dense(self) -> Array:
        return self.values.toarray() - np.outer(*self.offset)

    def axes(self, rank: int, rng: np.random.Generator) -> tuple[Array, Array]:
        if self.values.shape[0] > _EXACT_UP_TO:
            return compute_svd(self.values, rank, rng, self.offset)
        squares, vectors = np.linalg.eigh((self.dense @ self.dense.T).astype(np.float64))
        return vectors[:, ::-1][:, :rank], np.sqrt(np.maximum(squares[::-1][:rank], 0))

    def find_sparse_axis(self, axis: Array, known: Array) -> tuple[Array, float]:
        """An axis that few genes carry, which the noise of the others would hide, and the log odds that they do."""
        for _ in range(8):
            z = axis.astype(np.float32) @ self.dense
            odds = 0.45 * z**2 - 5  # that a gene is the one in fifty or so with a z-score of about 3
            axis = self.dense @ (expit(odds) * z)
            axis = np.tanh(
                2 * axis * invert_nonzero(axis.std())
            )  # or it would settle on the large values of a few cells
            axis = axis - known @ (axis @ known)
            axis /= max(np.linalg.norm(axis), 1e-12)
        return axis, float(np.logaddexp(0, odds).sum())


def _estimate_overfit_fraction(over_noise: Array, n_cells: int, n_genes: int) -> Array:
    """The fraction of a gene's loading that comes from its having helped to make the axis, by Marchenko and Pastur."""
    square = (over_noise * (np.sqrt(n_cells) + np.sqrt(n_genes))) ** 2
    shifted = square - n_genes + n_cells
    return (shifted - np.sqrt(shifted**2 - 4 * square * n_cells)) / (2 * square)


def _compute_local_variance(
    values: csr_matrix, direction: Array, mean: Array, scores: Array, weights: Array, loadings: Array
) -> Array:
    """Per gene and factor, the sum of weight^2 x (value - mean x direction - loading x score)^2, from the non-zeros."""
    squared, along, mean = weights**2, direction[:, None], mean[:, None]
    centred_squares = (
        multiply_transposed(values.power(2), squared)
        - 2 * mean * multiply_transposed(values, squared * along)
        + mean**2 * (squared * along**2).sum(axis=0)
    )
    cross = multiply_transposed(values, squared * scores) - mean * (squared * scores * along).sum(axis=0)
    return centred_squares - 2 * loadings * cross + loadings**2 * (squared * scores**2).sum(axis=0)


def rotate_promax(loadings: Array) -> Array:
    """Varimax, then the slant that brings small loadings nearest to zero (Hendrickson and White 1964).

    A subtype's factor is not at right angles to its type's. Forced to be, it would leak into that type's genes.
    """
    rotation = rotate_varimax(loadings)
    turned = loadings @ rotation
    return rotation @ np.linalg.lstsq(turned, turned**3)[0]


def rotate_varimax(loadings: Array) -> Array:
    """The rotation that makes the squared loadings vary most within each column (Kaiser 1958)."""
    rotation, before = np.eye(loadings.shape[1]), 0.0
    for _ in range(200):
        turned = loadings @ rotation
        squares = turned * turned
        left, singular_values, right = np.linalg.svd(loadings.T @ (turned * (squares - squares.mean(axis=0))))
        rotation = left @ right
        if singular_values.sum() <= before * (1 + 1e-6):
            break
        before = singular_values.sum()
    return rotation


def group_similar_cells(coordinates: Array, groups: Array | None, rng: np.random.Generator) -> Array:
    """The given groups, or k-means clusters that are several to a cell type, so that a small type has its own."""
    if groups is not None:
        return np.unique(groups, return_inverse=True)[1]
    n, rank = coordinates.shape
    k = min(40, n // 7, 2 * rank + 2)
    return cluster_kmeans(coordinates, k, rng) if rank and k > 1 else np.zeros(n, dtype=int)
