"""scImpute's scale, and its Gamma-Normal mixture for each gene."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix
from scipy.special import expit, gammaln

from dropkit.core.parallel import kernel, map_parallel, split_range
from dropkit.core.sparse import Array, get_buffers, invert_nonzero, scale_rows

ZERO = math.log10(1.01)  # the value that a zero takes
_MAX_SHAPE = 20.0


def to_log_scale(matrix: csr_matrix, totals: Array) -> csr_matrix:
    """log10(CPM + 1.01) - ZERO. The shift keeps the zeros at zero, and so the matrix sparse."""
    logged = scale_rows(matrix, 1e6 / 1.01 * invert_nonzero(totals), np.float64)
    np.log1p(logged.data, out=logged.data)
    logged.data /= math.log(10)
    return logged


def to_count_scale(values: Array, total: float) -> Array:
    """Back from log10(CPM + 1.01)."""
    return np.maximum(10 ** np.clip(values, ZERO, 30) - 1.01, 0) * total / 1e6


@dataclass(frozen=True)
class Mixture:
    """weight * Gamma(shape, rate) + (1 - weight) * Normal(mean, sd), per gene. All NaN where there is no fit."""

    weight: Array
    shape: Array
    rate: Array
    mean: Array
    sd: Array

    def compute_log_densities(self, values: Array | float, genes: Array | int) -> tuple[Array, Array]:
        """Of the two components, without their weights."""
        shape, rate, mean, sd = self.shape[genes], self.rate[genes], self.mean[genes], self.sd[genes]
        gamma = shape * np.log(rate) + (shape - 1) * np.log(values) - rate * values - gammaln(shape)
        return gamma, -0.5 * ((values - mean) / sd) ** 2 - np.log(sd * math.sqrt(2 * math.pi))

    def compute_dropout_probability(self, values: Array | float, genes: Array) -> Array:
        gamma, normal = self.compute_log_densities(values, genes)
        with np.errstate(divide="ignore"):
            gamma, normal = gamma + np.log(self.weight[genes]), normal + np.log1p(-self.weight[genes])
        return np.where(gamma < -745, 0, expit(gamma - normal))  # defined as 0 where the Gamma term underflows


def fit_mixture(logged: csr_matrix) -> Mixture:
    """Fit each column of a `log_scale` matrix by EM, on its non-zeros and one weighted point for all of its zeros."""
    arrays, genes = get_buffers(logged.tocsc()), np.arange(logged.shape[1])
    fits = map_parallel(
        lambda span: _fit_genes(*arrays, genes[span], logged.shape[0]), split_range(len(genes), 500), "Mixtures"
    )
    return Mixture(*np.concatenate(list(fits)).T)


@kernel
def _fit_genes(indptr: Array, indices: Array, data: Array, genes: Array, n_cells: int) -> Array:
    fits = np.full((len(genes), 5), np.nan)
    x, log_x = np.empty(n_cells + 1), np.empty(n_cells + 1)
    for g, gene in enumerate(genes):
        n = np.int64(indptr[gene + 1] - indptr[gene])
        if n < 2:
            continue
        mean, squares = 0.0, 0.0
        for i in range(n + 1):
            x[i] = ZERO + (data[np.int64(indptr[gene]) + i] if i < n else 0.0)
            log_x[i] = math.log(x[i])
            mean += x[i] / n * (i < n)
        for i in range(n):
            squares += (x[i] - mean) ** 2
        weight, shape, rate, sd = 1 - n / n_cells if n < n_cells else 0.01, 0.5, 1.0, math.sqrt(squares / (n - 1))
        previous = 0.0
        # Each pass gives the likelihood of the current parameters and the sums for the next ones.
        for round_ in range(102):
            if not (sd > 1e-9 and rate > 0):
                break
            gamma_scale = math.log(weight) + shape * math.log(rate) - math.lgamma(shape)
            normal_scale = math.log((1 - weight) / (sd * math.sqrt(2 * math.pi)))
            likelihood = d_sum = d_x = d_log_x = e_sum = e_x = e_xx = 0.0
            for i in range(n + (n < n_cells)):
                repeats, centred = 1 if i < n else n_cells - n, x[i] - mean
                exponent = gamma_scale + (shape - 1) * log_x[i] - rate * x[i]
                log_density, d = normal_scale - 0.5 * (centred / sd) ** 2, 0.0
                if exponent > max(-745, log_density - 300):  # otherwise the Gamma term is far below rounding
                    top = max(exponent, log_density)
                    gamma, normal = math.exp(exponent - top), math.exp(log_density - top)
                    log_density, d = top + math.log(gamma + normal), repeats * gamma / (gamma + normal)
                likelihood += repeats * log_density / math.log(10)
                d_sum, d_x, d_log_x = d_sum + d, d_x + d * x[i], d_log_x + d * log_x[i]
                e_sum, e_x, e_xx = e_sum + repeats - d, e_x + (repeats - d) * centred, e_xx + (repeats - d) * centred**2
            if round_ == 101 or (round_ > 0 and (likelihood - previous) ** 2 <= 0.5):
                fits[g, 0], fits[g, 1], fits[g, 2], fits[g, 3], fits[g, 4] = weight, shape, rate, mean, sd
                break
            previous = likelihood if round_ > 0 else 0.0
            weight, mean, sd = d_sum / n_cells, mean + e_x / e_sum, math.sqrt(e_xx / e_sum - (e_x / e_sum) ** 2)
            shape = _solve_gamma_shape(math.log(d_x / d_sum) - d_log_x / d_sum)
            rate = shape * d_sum / d_x
    return fits


@kernel
def _solve_gamma_shape(v: float) -> float:
    """Solve log(a) - digamma(a) = v by Newton's method, with both derivatives of lgamma taken numerically."""
    a = (3 - v + math.sqrt((v - 3) ** 2 + 24 * v)) / (12 * v) if v > 0 else _MAX_SHAPE
    if not a < _MAX_SHAPE:
        return _MAX_SHAPE
    for _ in range(3):
        step = 1e-3 * a
        below, indices, above = math.lgamma(a - step), math.lgamma(a), math.lgamma(a + step)
        a -= (math.log(a) - (above - below) / (2 * step) - v) / (1 / a - (above - 2 * indices + below) / step**2)
    return a
