"""The gene model: cross-validated elastic-net paths on labelled barcodes."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_matrix

from dropkit.core.errors import InputError
from dropkit.core.sparse import Array
from dropkit.models.gene_model.features import FeatureSpace, transform_counts
from dropkit.models.gene_model.path import Path, cross_validate

N_FOLDS = 5


@dataclass(frozen=True)
class GeneModel:
    """A path for each alpha. Coefficients are per standard deviation; intercepts absorb the centring."""

    genes: Array
    paths: tuple[Path, ...]

    @property
    def best_path(self) -> Path:
        return min(self.paths, key=lambda path: path.deviance[path.chosen])


def assign_shuffled_folds(labels: Array, seed: int) -> Array:
    """Return the stratified folds that dropkick uses."""
    from sklearn.model_selection import StratifiedKFold

    folds = np.zeros(len(labels), dtype=int)
    if min(labels.sum(), (~labels).sum()) >= N_FOLDS:
        for k, (_, held_out) in enumerate(
            StratifiedKFold(N_FOLDS, shuffle=True, random_state=seed).split(labels, labels)
        ):
            folds[held_out] = k
    return folds


def fit_model(
    space: FeatureSpace,
    rows: Array,
    labels: Array,
    folds: Array,
    *,
    n_hvgs: int,
    alphas: tuple[float, ...],
    n_iter: int,
) -> tuple[GeneModel, csr_matrix]:
    """Fit on the sorted `rows`. Also returns the standardised features of all of `space.rows`."""
    n_cells = int(labels.sum())
    if min(n_cells, len(labels) - n_cells) < N_FOLDS:
        raise InputError(
            f"The thresholds label {n_cells:,} barcodes as cells and {len(labels) - n_cells:,} as empty, but the model "
            f"needs {N_FOLDS} of each. Move the thresholds, or use the default, thresh_methods='auto'."
        )
    gene_sets = [*space.select_genes_by_fold(rows, folds, n_hvgs), space.genes]
    if not all(map(len, gene_sets)):
        raise InputError("No gene varies between the barcodes, so no model can be fitted. Check the matrix.")
    union = np.unique(np.concatenate(gene_sets))
    columns = [np.searchsorted(union, genes) for genes in gene_sets]
    features, deviation = space.standardize_genes(union)
    training = transform_counts(space.matrix, rows, union, space.scale).tocsc()
    training.data /= np.repeat(deviation.astype(np.float32), np.diff(training.indptr))
    paths = [cross_validate(training, labels, folds, columns, alpha, n_iter) for alpha in alphas]
    paths = [replace(path, coefficients=path.coefficients.astype(np.float32)) for path in paths]
    return GeneModel(space.genes, tuple(paths)), features[:, columns[-1]]
