"""MAGIC (van Dijk et al. 2018), with the defaults of release 3.0.0: diffusion over a graph of neighbouring cells."""

import numpy as np
from scipy.sparse import csr_matrix

from dropkit.core.linalg import compute_pca, find_nearest_neighbors
from dropkit.core.sparse import Array, invert_nonzero, multiply_rows, scale_rows, sum_rows
from dropkit.models.imputers.imputer import ColumnImputer, Settings

_N_COMPONENTS = 100


def compute_affinities(points: Array, knn: int = 5, knn_max: int = 15) -> csr_matrix:
    """The symmetric kernel exp(-distance / distance to the knn-th neighbour), over each point's nearest and itself."""
    n = len(points)
    distances, rows = find_nearest_neighbors(points, knn_max)
    width = np.maximum(distances[:, min(knn, n - 1) - 1], np.finfo(float).eps)
    values = np.column_stack([np.ones(n), np.exp(-distances / width[:, None])])
    values[values < 1e-4] = 0
    columns = np.column_stack([np.arange(n), rows])
    kernel = csr_matrix((values.ravel(), columns.ravel(), np.arange(n + 1) * values.shape[1]), shape=(n, n))
    return (kernel + kernel.T).tocsr() / 2


class Magic(ColumnImputer):
    def __init__(self, matrix: csr_matrix, options: Settings) -> None:
        super().__init__(matrix)
        self.t, self.cells = options.magic_t, np.flatnonzero(self.totals)
        roots = scale_rows(matrix, invert_nonzero(self.totals))[self.cells]
        np.sqrt(roots.data, out=roots.data)
        if matrix.shape[1] > _N_COMPONENTS:
            points = compute_pca(roots, _N_COMPONENTS, np.random.default_rng(options.seed), passes=4)[0]
        else:
            points = roots.toarray()
        kernel = compute_affinities(points)
        self.step = scale_rows(kernel, 1 / sum_rows(kernel))

    def predict_columns(self, counts: Array) -> Array:
        totals = self.totals[self.cells, None].astype(np.float32)
        values = np.sqrt(counts[self.cells] / totals)
        for _ in range(self.t):
            values = multiply_rows(self.step, values)
        result = np.zeros(counts.shape, dtype=np.float32)
        result[self.cells] = values**2 * totals
        return result
