"""PCA, nearest neighbours and k-means.

scikit-learn is avoided here: importing it takes longer than most calls, and its results depend on the thread count.
"""

from typing import Any

import numpy as np
import scipy.linalg
from scipy import sparse

from dropkit.core.parallel import kernel, map_parallel, split_range
from dropkit.core.sparse import Array, compute_column_moments, invert_nonzero, multiply_rows, multiply_transposed

_MAX_CANDIDATES, _PARTITION_SIZE = 6000, 200  # points


def compute_svd(
    matrix: Any, rank: int, rng: np.random.Generator, offset: tuple[Array, Array] | None = None, passes: int = 3
) -> tuple[Array, Array]:
    """Return left singular vectors and singular values of `matrix - outer(*offset)`, by subspace iteration."""
    rank = min(rank, *matrix.shape)
    rows, columns = offset or (np.zeros(matrix.shape[0]), np.zeros(matrix.shape[1]))
    is_sparse = sparse.issparse(matrix)
    right = rng.standard_normal((matrix.shape[1], min(rank + 8, *matrix.shape)), dtype=np.float32)
    for _ in range(passes + 1):
        left = multiply_rows(matrix, right) if is_sparse else matrix @ right
        left -= np.outer(rows, columns @ right).astype(np.float32)
        left = scipy.linalg.qr(left, mode="economic", check_finite=False)[0]
        right = multiply_transposed(matrix, left) if is_sparse else matrix.T @ left
        right -= np.outer(columns, rows @ left).astype(np.float32)
    squares, rotation = np.linalg.eigh(right.T.astype(np.float64) @ right)
    return left @ rotation[:, ::-1][:, :rank], np.sqrt(np.maximum(squares[::-1][:rank], 0))


def compute_pca(matrix: Any, rank: int, rng: np.random.Generator, passes: int = 3) -> tuple[Array, Array]:
    """Return the rows' scores on the first `rank` principal components, and the explained variance fractions."""
    n = matrix.shape[0]
    if sparse.issparse(matrix):
        _, sums, squares = compute_column_moments(matrix, np.arange(n))
    else:
        sums, squares = matrix.sum(axis=0, dtype=np.float64), np.square(matrix).sum(axis=0, dtype=np.float64)
    left, singular_values = compute_svd(matrix, rank, rng, (np.ones(n), sums / n), passes)
    return left * singular_values, singular_values**2 / max((squares - sums**2 / n).sum(), 1e-12)


def orthonormalize(columns: Array) -> Array:
    """Return orthonormal `columns` in the same order, without those that depend on earlier ones."""
    basis, triangle = np.linalg.qr(columns.astype(np.float64))
    return basis[:, np.abs(np.diagonal(triangle)) > 1e-6].astype(np.float32)


def find_nearest_neighbors(points: Array, k: int) -> tuple[Array, Array]:
    """Return the distances and indices of each point's `k` nearest neighbours.

    The search is exact up to `_MAX_CANDIDATES` points. Larger inputs are partitioned, and each partition is searched
    against its nearest partitions, so the time is linear in the number of points.
    """
    n, k = len(points), min(k, len(points) - 1)
    centred = (points - points.mean(axis=0)).astype(np.float32)
    half_norms, is_exact = (centred**2).sum(axis=1) / 2, n <= max(_MAX_CANDIDATES, 4 * k)
    labels = np.arange(n) // 400
    if not is_exact:
        centres = centred[::_PARTITION_SIZE]
        for _ in range(3):
            labels = np.unique(_assign_centroids(centred, centres), return_inverse=True)[1]
            membership = sparse.csr_matrix((np.ones(n, np.float32), (labels, np.arange(n))))
            centres = membership @ centred / np.bincount(labels)[:, None].astype(np.float32)
    sizes = np.bincount(labels)
    partitions = np.split(np.argsort(labels, kind="stable"), np.cumsum(sizes)[:-1])

    def search_partition(j: int) -> Array:
        members, order = partitions[j], np.arange(len(partitions))
        if not is_exact:
            gaps = (centres**2).sum(axis=1) / 2 - centred[members[:: len(members) // 100 + 1]] @ centres.T
            order = np.argsort(np.quantile(gaps - gaps.min(axis=1, keepdims=True), 0.1, axis=0), kind="stable")
            order = order[: np.searchsorted(np.cumsum(sizes[order]), max(_MAX_CANDIDATES, 4 * k)) + 1]
        candidates = np.concatenate([members, *(partitions[i] for i in order if i != j)])
        others, norms = centred[candidates].T, half_norms[candidates]
        parts = [
            _select_nearest(centred[members[span]] @ others, norms, span.start, k)
            for span in split_range(len(members), 400)
        ]
        return candidates[np.concatenate(parts)]

    rows = np.zeros((n, k), dtype=np.int32)
    for members, result in zip(partitions, map_parallel(search_partition, range(len(partitions)))):
        rows[members] = result
    return np.column_stack([np.linalg.norm(centred - centred[column], axis=1) for column in rows.T]), rows


def _assign_centroids(points: Array, centres: Array) -> Array:
    half_norms = (centres**2).sum(axis=1) / 2
    return np.concatenate(
        [(half_norms - points[span] @ centres.T).argmin(axis=1) for span in split_range(len(points), 4000)]
    )


@kernel
def _select_nearest(products: Array, half_norms: Array, first_row: int, k: int) -> Array:
    """Select each row's `k` nearest columns by insertion sort."""
    rows, best = np.zeros((len(products), k), dtype=np.int32), np.empty(k, dtype=np.float32)
    for i in range(len(products)):
        best[:] = worst = np.float32(np.inf)
        for j in range(len(half_norms)):
            value = half_norms[j] - products[i, j]
            if value < worst and j != first_row + i:
                slot = k - 1
                while slot > 0 and best[slot - 1] > value:
                    best[slot], rows[i, slot] = best[slot - 1], rows[i, slot - 1]
                    slot -= 1
                best[slot], rows[i, slot] = value, j
                worst = best[k - 1]
    return rows


def cluster_kmeans(points: Array, k: int, rng: np.random.Generator, iteration_count: int = 12) -> Array:
    """Return consecutive cluster labels, from greedy k-means++ seeds. Duplicate points yield fewer than `k`."""
    norms = (points**2).sum(axis=1)

    def compute_distances(centres: Array) -> Array:
        return np.maximum(norms[:, None] - 2 * points @ centres.T + (centres**2).sum(axis=1), 0)

    starts = [int(rng.integers(len(points)))]
    nearest = compute_distances(points[starts])[:, 0]
    while len(starts) < k and nearest.sum() > 1e-9 * norms.sum():
        candidates = np.searchsorted(np.cumsum(nearest), rng.random(5) * nearest.sum()).clip(max=len(points) - 1)
        candidate_distances = np.minimum(nearest[:, None], compute_distances(points[candidates]))
        best = candidate_distances.sum(axis=0).argmin()
        starts.append(int(candidates[best]))
        nearest = candidate_distances[:, best]
    centres = points[starts]
    for _ in range(iteration_count):
        labels = np.unique(compute_distances(centres).argmin(axis=1), return_inverse=True)[1]
        members = (labels == np.arange(labels.max() + 1)[:, None]).astype(points.dtype)
        centres = members @ points / members.sum(axis=1, keepdims=True)
    return labels


def correlate_rows(first: Array, second: Array) -> Array:
    """Return the Pearson correlation of each row of `first` with each row of `second`; 0 for a constant row."""
    centred = [values - values.mean(axis=1, keepdims=True) for values in (first, second)]
    first, second = (values * invert_nonzero(np.linalg.norm(values, axis=1))[:, None] for values in centred)
    return first @ second.T
