"""The model's features: variable genes, depth-scaled, arcsinh-transformed and standardised, kept sparse."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from dropkit.core.sparse import Array, compute_column_moments, invert_nonzero, select_submatrix


def select_variable_genes(moments: Array, n_rows: int, n_top: int) -> Array:
    """Return the sorted `n_top` columns of highest normalised dispersion (scanpy's `seurat` flavour)."""
    seen = np.flatnonzero(moments[0])
    mean = moments[1, seen] / n_rows
    variance = (moments[2, seen] - n_rows * mean**2) / max(n_rows - 1, 1)
    varies = variance > 1e-12 * mean**2
    level = np.log1p(mean)
    bins = np.searchsorted(np.linspace(level.min(), level.max(), 21)[1:-1], level)[varies]
    dispersion = np.log(variance[varies] / mean[varies])
    sizes = np.bincount(bins, minlength=20)
    excess = dispersion - (np.bincount(bins, dispersion, 20) * invert_nonzero(sizes))[bins]
    standard_deviation = np.sqrt(np.bincount(bins, excess**2, 20) * invert_nonzero(sizes - 1))
    score = np.where(sizes[bins] == 1, 1.0, excess * invert_nonzero(standard_deviation)[bins])
    # Ties with the last gene are all kept, as in scanpy; rounding makes a tie independent of the order of summation.
    score = score.round(9)
    return seen[varies][score >= np.sort(score)[-n_top:][:1].sum()]


def transform_counts(matrix: csr_matrix, rows: Array, genes: Array, scale: Array) -> csr_matrix:
    """Return arcsinh of the counts of `rows` and `genes`, each row multiplied by `scale` first."""
    values = select_submatrix(matrix, rows, genes)
    values.data *= np.repeat(scale[rows].astype(np.float32), np.diff(values.indptr))
    np.arcsinh(values.data, out=values.data)
    return values


@dataclass(frozen=True)
class FeatureSpace:
    """The label-independent part of the features, reused across refits."""

    matrix: csr_matrix
    rows: Array  # the barcodes that reach min_genes
    scale: Array  # brings each barcode to one total
    moments: Array  # of the scaled counts
    genes: Array

    @classmethod
    def build(cls, matrix: csr_matrix, totals: Array, rows: Array, n_hvgs: int, depth: float) -> FeatureSpace:
        scale = depth * invert_nonzero(totals)
        moments = compute_column_moments(matrix, rows, scale)
        return cls(matrix, rows, scale, moments, select_variable_genes(moments, len(rows), n_hvgs))

    def select_genes_by_fold(self, rows: Array, folds: Array, n_hvgs: int) -> list[Array]:
        """Return each fold's variable genes, selected without its held-out rows."""
        parts = np.array(
            [compute_column_moments(self.matrix, rows[folds == k], self.scale) for k in range(folds.max() + 1)]
        )
        whole = parts.sum(axis=0)
        return [select_variable_genes(whole - part, int((folds != k).sum()), n_hvgs) for k, part in enumerate(parts)]

    def standardize_genes(self, genes: Array) -> tuple[csr_matrix, Array]:
        """Return the features of all `rows`, scaled to unit variance but not centred, and the standard deviations."""
        values = transform_counts(self.matrix, self.rows, genes, self.scale)
        n = len(self.rows)
        _, sums, squares = compute_column_moments(values, np.arange(n))
        deviation = np.sqrt(np.maximum(squares - sums**2 / n, 0) / (n - 1))
        deviation[deviation < 1e-6] = 1
        values.data *= (1 / deviation).astype(np.float32)[values.indices]
        return values, deviation
