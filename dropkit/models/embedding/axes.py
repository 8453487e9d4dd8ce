"""Principal axes of log-normalised counts, and the projection of barcodes and artificial doublets onto them."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from dropkit.core.linalg import compute_svd
from dropkit.core.parallel import kernel, map_parallel, split_range
from dropkit.core.sampling import hash_to_uniform
from dropkit.core.sparse import (
    Array,
    compute_column_moments,
    get_buffers,
    invert_nonzero,
    multiply_transposed,
    scale_rows,
    select_submatrix,
)

_GENE_COUNT = 1500
_COMPONENT_COUNT = 20
_MAX_FITTED_CELLS = 4000  # more barely change the axes


@dataclass(frozen=True)
class Projection:
    scores: Array
    total_counts: Array
    gene_counts: Array  # detected genes


@dataclass(frozen=True)
class Axes:
    genes: Array  # column indices
    loadings: Array  # genes x components
    centre: Array
    target_total: float  # each barcode is scaled to this total before log1p

    def project_rows(
        self, matrix: csr_matrix, rows: Array, partners: Array | None = None, retained: Array | None = None
    ) -> Projection:
        """Project `rows`, each summed with its row in `partners` and downsampled to the fraction `retained`."""
        pairs = np.column_stack([rows, np.full(len(rows), -1) if partners is None else partners]).astype(np.int64)
        fractions = np.ones(len(rows)) if retained is None else retained
        gene_indices = np.full(matrix.shape[1], -1, dtype=np.int32)
        gene_indices[self.genes] = np.arange(len(self.genes))
        buffers = get_buffers(matrix)

        def project_chunk(chunk: slice) -> tuple[Array, Array, Array]:
            return _project(*buffers, pairs[chunk], fractions[chunk], gene_indices, self.loadings, self.target_total)

        chunks = map_parallel(project_chunk, split_range(max(len(rows), 1), 500))
        scores, total_counts, gene_counts = map(np.concatenate, zip(*chunks))
        return Projection(scores - self.centre, total_counts, gene_counts)


def fit_axes(matrix: csr_matrix, rows: Array, total_counts: Array, rng: np.random.Generator) -> Axes:
    subset = rows if len(rows) <= _MAX_FITTED_CELLS else rng.choice(rows, _MAX_FITTED_CELLS, replace=False)
    target_total = max(float(np.median(total_counts[subset])), 1)
    scale = target_total * invert_nonzero(total_counts)
    # Genes are selected on all rows, so that a rare type's markers are included.
    detections, sums, squares = compute_column_moments(matrix, rows, scale)
    dispersion = (squares - sums**2 / len(rows)) / (sums + 1)
    priority = dispersion * np.minimum(detections, 20) * np.sqrt(np.sqrt(detections))
    genes = np.sort(np.argsort(-priority, kind="stable")[:_GENE_COUNT])
    logged = scale_rows(select_submatrix(matrix, subset, genes), scale[subset])
    np.log1p(logged.data, out=logged.data)
    mean = np.asarray(logged.mean(axis=0)).ravel()
    left, singular_values = compute_svd(logged, _COMPONENT_COUNT, rng, (np.ones(len(subset)), mean), passes=2)
    centred_product = multiply_transposed(logged, left) - np.outer(mean, left.sum(axis=0))
    loadings = centred_product / np.maximum(singular_values, 1e-3)
    return Axes(genes, loadings.astype(np.float32), (mean @ loadings).astype(np.float32), target_total)


@kernel
def _project(
    indptr: Array,
    indices: Array,
    data: Array,
    pairs: Array,
    fractions: Array,
    gene_indices: Array,
    loadings: Array,
    target_total: float,
) -> tuple[Array, Array, Array]:
    scores = np.zeros((len(pairs), loadings.shape[1]), dtype=np.float32)
    total_counts = np.zeros(len(pairs))
    gene_counts = np.zeros(len(pairs))
    counts = np.zeros(len(loadings) + 1, dtype=np.float32)  # unselected genes accumulate in the last entry
    last_seen = np.full(len(gene_indices), -1, dtype=np.int32)
    for i in range(len(pairs)):
        counts[:] = 0
        total, gene_count = 0.0, 0
        for parent, row in enumerate(pairs[i, : 1 + (pairs[i, 1] >= 0)]):
            for k in range(indptr[row], indptr[row + 1]):
                gene, value = indices[k], np.float64(data[k])
                if fractions[i] < 1:
                    value = np.floor(value * fractions[i] + hash_to_uniform(parent, gene, i))
                gene_count += (last_seen[gene] != i) & (value > 0)
                last_seen[gene] = i if value > 0 else last_seen[gene]
                counts[gene_indices[gene]] += value
                total += value
        total_counts[i] = total
        gene_counts[i] = gene_count
        scale = np.float32(target_total / max(total, 1e-9))
        logged_one = np.log1p(scale)
        for j in range(len(loadings)):
            if counts[j]:
                logged = logged_one if counts[j] == 1 else np.log1p(counts[j] * scale)
                for axis in range(loadings.shape[1]):
                    scores[i, axis] += logged * loadings[j, axis]
    return scores, total_counts, gene_counts
