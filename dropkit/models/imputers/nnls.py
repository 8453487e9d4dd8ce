"""The 2018 scImpute release: a mixture for each cluster, and non-negative least squares on its cells."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls
from scipy.sparse import csr_matrix, diags
from scipy.sparse.linalg import eigsh

from dropkit.core.errors import InputError
from dropkit.core.linalg import cluster_kmeans, compute_pca, find_nearest_neighbors
from dropkit.core.parallel import kernel
from dropkit.core.sparse import Array, apply_per_row, invert_nonzero, select_submatrix
from dropkit.models.imputers.imputer import Settings
from dropkit.models.imputers.magic import compute_affinities
from dropkit.models.imputers.mixture import ZERO, fit_mixture
from dropkit.models.imputers.regression import NO_FIT, CellRegression, Group

_MAX_PREDICTORS = 500
_MAX_COMPONENTS = 56


class NNLS(CellRegression):
    def __init__(self, matrix: csr_matrix, groups: Array | None, options: Settings, lengths: Array | None) -> None:
        super().__init__(matrix, np.zeros(matrix.shape[0], dtype=int) if groups is None else groups, lengths)
        self.options = options
        self.nearest: dict[int, Array] = {}
        self.highest: dict[int, Array] = {}
        self._variable_genes: Array | None = None
        if groups is None and options.clusters > 1:
            self._cluster_cells(options.clusters)
        unused = np.ones(matrix.shape[1], dtype=bool)
        for k, cells in self.find_members(min_count=2).items():
            logged = self.logged[cells]
            mixture = fit_mixture(logged)
            usable = mixture.mean > np.log10(2.01)
            gamma, normal = mixture.compute_log_densities(mixture.mean[usable] + 1, np.flatnonzero(usable))
            # Not on the log scale: the release also drops a gene where both densities underflow to zero.
            usable[usable] = (mixture.mean[usable] > 1) | (np.exp(gamma) < np.exp(normal))
            if usable.sum() <= 10:
                self.cell_skip_reasons[cells] = "is in a group with too few usable genes"
                continue
            unused &= ~usable
            self.groups[k], self.highest[k] = Group.of(cells, mixture, usable), logged.max(axis=0).toarray()[0] + ZERO
            # Neighbours are needed only if some cell has more predictors than it may use.
            if len(cells) > min(_MAX_PREDICTORS, (logged.sign() @ usable).min() / 2):
                neighbors = find_nearest_neighbors(self._embed_cells(cells, 3), _MAX_PREDICTORS)[1]
                self.nearest.update(zip(cells, cells.astype(np.int32)[neighbors]))
        self.gene_skip_reasons[unused] = NO_FIT
        self.diagnostics["groups"] = self.group_of

    def flag_dropouts(self, group: Group, values: Array, probability: Array) -> Array:
        return (probability > self.options.threshold) & (values <= group.mixture.mean)

    def regress_cell(self, cell: int, group: Group, trusted: Array) -> Array | None:
        others = group.cells[group.cells != cell]
        if len(others) >= min(_MAX_PREDICTORS, len(trusted)) and cell in self.nearest:
            others = self.nearest[cell][: round(2 * len(trusted) / 3) if len(trusted) <= _MAX_PREDICTORS else None]
        block = self.gather_values(np.r_[others, cell], trusted)
        block += ZERO
        weights = fit_nonnegative(block[:-1], block[-1])
        if not weights.any():
            return None
        predicted = self.combine_cells(others[weights > 0], weights[weights > 0]) + ZERO * weights.sum()
        return np.minimum(predicted, self.highest[self.group_of[cell]])

    def _embed_cells(self, cells: Array, min_count: int) -> Array:
        """Scores on the fewest principal components that hold 40% of the variance of the variable genes."""
        if self._variable_genes is None:
            mean, cv = apply_per_row(
                _summarize_distinct_values, self.logged.T.tocsr(), np.arange(self.matrix.shape[1])
            ).T
            keep = (mean >= 1) & (cv >= np.quantile(cv, 0.25))
            self._variable_genes = np.flatnonzero(keep | (keep.sum() < 500))
        values = select_submatrix(self.logged, cells, self._variable_genes)
        scores, fractions = compute_pca(
            values, max(_MAX_COMPONENTS, min_count), np.random.default_rng(self.options.seed)
        )
        return scores[:, : max(np.searchsorted(np.cumsum(fractions), 0.4, side="right") + 1, min_count)]

    def _cluster_cells(self, k: int) -> None:
        """Spectral clustering (Ng, Jordan and Weiss) on a neighbour graph, without the outliers."""
        cells = np.flatnonzero(self.group_of >= 0)
        if len(cells) < 2 * k + 2:
            raise InputError(f"{len(cells):,} cells cannot be split into {k} clusters. Ask for fewer.")
        scores = self._embed_cells(cells, max(k, 3))
        gap = find_nearest_neighbors(scores, 1)[0][:, 0]
        low, high = np.quantile(gap, [0.25, 0.75])
        is_outlier = gap > high + 1.5 * (high - low)
        graph = compute_affinities(scores[~is_outlier], knn=10, knn_max=30)
        root = diags(invert_nonzero(np.sqrt(np.asarray(graph.sum(axis=1)).ravel())))
        rng = np.random.default_rng(self.options.seed)
        vectors = eigsh(root @ graph @ root, k, which="LA", v0=rng.random(graph.shape[0]), tol=1e-6)[1]
        self.group_of[cells[~is_outlier]] = cluster_kmeans(
            vectors * invert_nonzero(np.linalg.norm(vectors, axis=1))[:, None], k, rng
        )
        self.group_of[cells[is_outlier]], self.cell_skip_reasons[cells[is_outlier]] = -1, "is an outlier"


def fit_nonnegative(predictors: Array, response: Array) -> Array:
    """Least-squares weights >= 0 for the rows of `predictors`.

    Few weights end up positive, so the Gram matrix is built only for a working set, which grows by the predictors
    that the residual still favours.
    """
    weights, working = np.zeros(len(predictors)), np.zeros(len(predictors), dtype=bool)
    scale, target = response @ response, predictors @ response
    gradient = target
    while (requested := np.flatnonzero(~working & (gradient > 1e-9 * scale))).size:
        working[requested[np.argsort(-gradient[requested], kind="stable")[:100]]] = True
        active = predictors if working.all() else predictors[working]
        gram = active @ active.T
        gram.flat[:: len(gram) + 1] *= 1 + 1e-12  # duplicate cells would make it singular
        root = np.linalg.cholesky(gram)
        weights[working] = nnls(root.T, solve_triangular(root, target[working], lower=True, check_finite=False))[0]
        if working.all():
            break
        gradient = target - predictors @ (weights[working] @ active)
    return weights


@kernel
def _summarize_distinct_values(indptr: Array, indices: Array, data: Array, genes: Array) -> Array:
    """Mean and coefficient of variation of each gene's distinct non-zero log values."""
    result = np.zeros((len(genes), 2))
    for g, gene in enumerate(genes):
        values = np.unique(data[indptr[gene] : indptr[gene + 1]]) + ZERO
        if len(values) > 0:
            result[g, 0] = values.mean()
        if len(values) > 1:
            result[g, 1] = values.std() * np.sqrt(len(values) / (len(values) - 1)) / values.mean()
    return result
