"""Consensus non-negative matrix factorisation (Kotliar et al. 2019)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from scipy.spatial.distance import cdist

from dropkit.core.errors import InputError
from dropkit.core.linalg import cluster_kmeans
from dropkit.core.parallel import kernel, limit_threads, map_parallel, split_range
from dropkit.core.sparse import (
    Array,
    compute_column_moments,
    invert_nonzero,
    multiply_rows,
    scale_rows,
    select_submatrix,
    sum_rows,
)

_MAX_CELLS = 5000  # that are factorised; usages are then fitted for all
_RESTARTS_PER_BATCH = 5  # they share each pass over the non-zeros


@dataclass(frozen=True)
class Programmes:
    genes: Array  # the overdispersed columns
    spectra: Array  # programmes x those genes; rows sum to 1
    usages: Array  # cells x programmes; rows sum to 1, or to 0 for a cell with none of the genes
    marker_scores: Array  # programmes x all genes
    choice: pd.DataFrame  # stability and error for each k


def consensus_nmf(
    matrix: csr_matrix, ks: Sequence[int], *, restarts: int = 30, n_genes: int = 2000, seed: int = 0, n_jobs: int = -1
) -> Programmes:
    """Factorise cells x genes counts for each k, and keep the largest k that is nearly as stable as the best."""
    from sklearn.metrics import silhouette_score

    with limit_threads(n_jobs):
        n, rng = matrix.shape[0], np.random.default_rng(seed)
        per_million = scale_rows(matrix, 1e6 * invert_nonzero(sum_rows(matrix)))
        mean, sd = _compute_mean_and_sd(per_million)
        genes = _select_overdispersed_genes(mean, sd**2, n_genes)
        values = _scale_to_unit_variance(select_submatrix(matrix, np.arange(n), genes))
        ks = sorted({k for k in ks if k < min(values.shape)})
        if not ks:
            raise InputError(
                f"{n} cells and {len(genes)} varying genes are too few for cNMF. Ask for fewer programmes."
            )
        sample = values[np.sort(rng.permutation(n)[:_MAX_CELLS])]
        transposed = sample.T.tocsr()
        batches = [(k, span) for k in ks for span in split_range(restarts, _RESTARTS_PER_BATCH)]
        result = list(
            map_parallel(lambda batch: _factorise(sample, transposed, *batch, seed), batches, "Finding programmes")
        )

        rows, stacks = [], {}
        for k in ks:
            stack = np.vstack([spectra for (of, _), spectra in zip(batches, result) if of == k])
            stacks[k] = stack = stack * invert_nonzero(np.linalg.norm(stack, axis=1))[:, None]
            spectra, clusters = _cluster_spectra(stack, k, rng)
            stability = silhouette_score(stack, clusters) if 1 < len(spectra) < len(stack) else 0.0
            rows.append((k, stability, _fit_usages(values, spectra)[1]))
        choice = pd.DataFrame(rows, columns=["k", "stability", "error"])
        k = int(choice.k[choice.stability >= choice.stability.max() - 0.05].max())

        stack = stacks[k]
        local_density = np.sort(cdist(stack, stack), axis=1)[:, 1 : int(0.3 * restarts) + 1].mean(axis=1)
        spectra, _ = _cluster_spectra(stack[local_density < 0.5] if (local_density < 0.5).sum() >= k else stack, k, rng)
        weights = _fit_usages(values, spectra)[0]
        order = np.argsort(-_normalize_rows(weights).sum(axis=0), kind="stable")
        spectra, weights = spectra[order], weights[:, order]
        # Refit on counts per million, so that usages are fractions of a cell's RNA.
        whole_spectra = _fit_usages(per_million.T.tocsr(), _normalize_rows(weights).T)[0].T
        deviation = invert_nonzero(sd[genes])
        usages = _fit_usages(
            _scale_to_unit_variance(select_submatrix(per_million, np.arange(n), genes)),
            whole_spectra[:, genes] * deviation,
        )[0]
        covariance = ((per_million.T @ weights).T - np.outer(weights.sum(axis=0), mean)) * invert_nonzero(sd)
        marker_scores = np.linalg.lstsq(weights.T @ weights, covariance)[0]
    return Programmes(genes, spectra, _normalize_rows(usages), marker_scores, choice)


def _normalize_rows(values: Array) -> Array:
    return values * invert_nonzero(values.sum(axis=1))[:, None]


def _compute_mean_and_sd(matrix: csr_matrix) -> tuple[Array, Array]:
    n = matrix.shape[0]
    _, sums, squares = compute_column_moments(matrix, np.arange(n))
    return sums / n, np.sqrt(np.maximum(squares - sums**2 / n, 0) / max(n - 1, 1))


def _scale_to_unit_variance(matrix: csr_matrix) -> csr_matrix:
    matrix.data *= invert_nonzero(_compute_mean_and_sd(matrix)[1]).astype(np.float32)[matrix.indices]
    return matrix


def _select_overdispersed_genes(mean: Array, variance: Array, n_genes: int) -> Array:
    """Return the `n_genes` genes whose Fano factor most exceeds the value predicted by their mean."""
    seen = np.flatnonzero(variance > 0)
    if len(seen) == 0:
        return seen
    mean, fano = mean[seen], variance[seen] / mean[seen]
    slope = (fano / mean)[np.argsort(-mean)[:20]].min()
    central = np.all([(item > np.quantile(item, 0.1)) & (item < np.quantile(item, 0.9)) for item in (mean, fano)], 0)
    floor = np.median(fano[central] if central.any() else fano)
    return np.sort(seen[np.argsort(-fano / (slope * mean + floor), kind="stable")[:n_genes]])


def _factorise(values: csr_matrix, transposed: csr_matrix, k: int, restarts: slice, seed: int) -> Array:
    """Return the stacked spectra of several random restarts. Each stops at 1e-4 of its initial gradient."""
    rng = np.random.default_rng([seed, k, restarts.start])
    count, size = restarts.stop - restarts.start, np.sqrt(values.sum() / np.prod(values.shape) / k)
    w, h = (np.abs(size * rng.standard_normal((count, k, n))).astype(np.float32) for n in values.shape)
    running, first = np.arange(count), np.zeros(count)
    for iteration in range(1000):
        violation = np.zeros(count)
        for matrix, free, fixed in ((values, w, h), (transposed, h, w)):
            # Padded to whole vector registers.
            stacked = np.zeros((matrix.shape[1], -(-len(running) * k // 16) * 16), dtype=np.float32)
            stacked[:, : len(running) * k] = fixed[running].reshape(len(running) * k, -1).T
            cross = np.ascontiguousarray(multiply_rows(matrix, stacked).T)
            for i, run in enumerate(running):
                violation[run] += _update_factor(free[run], fixed[run] @ fixed[run].T, cross[i * k : (i + 1) * k], 3)
        first = violation if iteration == 0 else first
        if len(running := running[violation[running] > 1e-4 * first[running]]) == 0:
            break
    return h.reshape(count * k, -1).astype(np.float64)


def _cluster_spectra(stack: Array, k: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return the median spectra and the labels of the best of ten k-means runs."""

    def compute_inertia(clusters: Array) -> float:
        return sum(stack[clusters == j].var(axis=0).sum() * (clusters == j).sum() for j in range(clusters.max() + 1))

    clusters = min((cluster_kmeans(stack, k, rng) for _ in range(10)), key=compute_inertia)
    return _normalize_rows(
        np.array([np.median(stack[clusters == j], axis=0) for j in range(clusters.max() + 1)])
    ), clusters


def _fit_usages(values: csr_matrix, spectra: Array) -> tuple[Array, float]:
    """Return the non-negative least-squares usages of each row, and the residual sum of squares."""
    gram, cross = (spectra @ spectra.T).astype(np.float32), np.ascontiguousarray(multiply_rows(values, spectra.T).T)
    weights = np.zeros_like(cross)
    _update_factor(weights, gram, cross, 300)
    fitted = weights.astype(np.float64)
    error = np.square(values.data, dtype=np.float64).sum() - np.sum(fitted * (2 * cross - gram @ fitted))
    return fitted.T, float(error)


@kernel
def _update_factor(factor: Array, gram: Array, cross: Array, sweeps: int) -> float:
    """Run coordinate descent on a k x n `factor` in place. Return the first sweep's projected gradient norm."""
    k, n = factor.shape
    gradient, violation = np.empty(n, dtype=np.float32), 0.0
    for sweep in range(sweeps):
        for a in range(k):
            if gram[a, a] <= 0:
                continue
            for i in range(n):
                gradient[i] = -cross[a, i]
            for b in range(k):
                weight = gram[a, b]
                for i in range(n):
                    gradient[i] += weight * factor[b, i]
            if sweep == 0:
                for i in range(n):
                    violation += abs(gradient[i]) * ((factor[a, i] > 0) | (gradient[i] < 0))
            step = np.float32(1) / gram[a, a]
            for i in range(n):
                factor[a, i] = max(factor[a, i] - step * gradient[i], np.float32(0))
    return violation
