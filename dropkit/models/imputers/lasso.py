"""The 2017 scImpute preprint: a lasso picks each cell's predictors, and weighted least squares refits them."""

import numpy as np
from scipy.sparse import csr_matrix

from dropkit.core.linalg import compute_pca, find_nearest_neighbors
from dropkit.core.sparse import Array
from dropkit.models.imputers.gram import select_by_lasso
from dropkit.models.imputers.imputer import Settings
from dropkit.models.imputers.mixture import ZERO, fit_mixture
from dropkit.models.imputers.regression import NO_FIT, CellRegression, Group

_N_FOLDS = 5


class Lasso(CellRegression):
    def __init__(self, matrix: csr_matrix, groups: Array | None, options: Settings) -> None:
        super().__init__(matrix, np.zeros(matrix.shape[0], dtype=int) if groups is None else groups)
        self.options = options
        mixture = fit_mixture(self.logged)  # on all cells, even with labels
        all_rows = Group.of(np.arange(matrix.shape[0]), mixture, np.isfinite(mixture.weight))
        self.gene_skip_reasons[~all_rows.usable] = NO_FIT
        self.nearest: dict[int, Array] = {}
        for k, cells in self.find_members(min_count=2).items():
            self.groups[k] = Group(cells, mixture, all_rows.usable, all_rows.zero_probability)
            if len(cells) > options.n_neighbors + 1:
                scores, _ = compute_pca(self.logged[cells], 24, np.random.default_rng(options.seed))
                self.nearest.update(zip(cells, cells[find_nearest_neighbors(scores, options.n_neighbors)[1]]))

    def flag_dropouts(self, group: Group, values: Array, probability: Array) -> Array:
        return probability >= self.options.threshold

    def regress_cell(self, cell: int, group: Group, trusted: Array) -> Array | None:
        if len(trusted) < 2 * _N_FOLDS:
            return None
        others = self.nearest[cell] if cell in self.nearest else group.cells[group.cells != cell]
        # Once the genes are shuffled, a fold is a slice. The last row becomes the intercept's ones.
        genes = np.random.default_rng([self.options.seed, cell]).permutation(trusted)
        block = self.gather_values(np.r_[others, cell, cell], genes)
        block[-1] = 1
        block *= np.sqrt(1 - group.mixture.weight[genes])
        by_fold = np.array([part @ part.T for part in np.array_split(block, _N_FOLDS, axis=1)])
        selected = select_by_lasso(by_fold, 1e-2 if len(genes) < len(others) else 1e-4)
        if len(selected) == 0:
            return None
        terms, moments = np.r_[selected, -1], by_fold.sum(axis=0)
        gram = moments[np.ix_(terms, terms)]
        gram.flat[:: len(gram) + 1] *= 1 + 1e-10  # duplicate cells then share a coefficient
        coefficients = np.linalg.solve(gram, moments[terms, -2])
        combined = self.combine_cells(others[selected], coefficients[:-1])
        return ZERO + np.where(combined != 0, combined + coefficients[-1], 0)  # zero in every predictor stays zero
