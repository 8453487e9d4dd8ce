"""Operations on selected rows of a CSR matrix that neither copy nor densify it."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from dropkit.core.parallel import kernel, map_parallel

Array = np.ndarray
_NONZEROS_PER_CHUNK = 1_000_000


def get_buffers(matrix: Any) -> tuple[Array, Array, Array]:
    """Return indptr, indices and data for a kernel. Unsigned indices avoid numba's wraparound check."""
    return matrix.indptr.astype(np.uint64), matrix.indices.astype(np.int32, copy=False).view(np.uint32), matrix.data


def map_row_chunks(function: Callable[..., Any], matrix: csr_matrix, rows: Array, *arguments: Any) -> Iterator[Any]:
    """Call `function(indptr, indices, data, chunk, *arguments)` on chunks of `rows`, in parallel."""
    arrays = get_buffers(matrix)
    cumulative_nonzeros = np.cumsum(matrix.indptr[rows + 1] - matrix.indptr[rows], dtype=np.int64)
    boundaries = np.arange(_NONZEROS_PER_CHUNK, cumulative_nonzeros[-1] if len(rows) else 0, _NONZEROS_PER_CHUNK)
    chunks = np.split(rows.astype(np.int64, copy=False), np.searchsorted(cumulative_nonzeros, boundaries))
    return map_parallel(lambda chunk: function(*arrays, chunk, *arguments), chunks)


def apply_per_row(function: Callable[..., Array], matrix: csr_matrix, rows: Array, *arguments: Any) -> Array:
    """Concatenate the results of `map_row_chunks` for a kernel that returns one entry per row."""
    return np.concatenate(list(map_row_chunks(function, matrix, rows, *arguments)))


def sum_rows(matrix: csr_matrix) -> Array:
    """Return each row's sum in double precision."""
    return apply_per_row(_sum_rows, matrix, np.arange(matrix.shape[0]))


def hash_rows(matrix: csr_matrix, rows: Array) -> Array:
    """Return a 32-bit hash of each row's counts."""
    return apply_per_row(_hash_rows, matrix, rows)


def compute_column_moments(matrix: csr_matrix, rows: Array, scale: Array | None = None) -> Array:
    """Return the non-zero count, sum and sum of squares of each column over `rows`, each scaled by `scale`."""
    scale = np.ones(matrix.shape[0]) if scale is None else scale
    return reduce(
        np.add, map_row_chunks(_accumulate_moments, matrix, rows, scale.astype(np.float64), matrix.shape[1])
    ).T


def multiply_rows(matrix: csr_matrix, dense: Array, rows: Array | None = None) -> Array:
    """Return `matrix[rows] @ dense` in single precision."""
    rows = np.arange(matrix.shape[0]) if rows is None else rows
    return apply_per_row(_multiply_rows, matrix, rows, np.ascontiguousarray(dense, dtype=np.float32))


def multiply_transposed(matrix: csr_matrix, dense: Array) -> Array:
    """Return `matrix.T @ dense` in single precision."""
    dense = np.ascontiguousarray(dense, dtype=np.float32)
    return reduce(np.add, map_row_chunks(_multiply_transposed, matrix, np.arange(len(dense)), dense, matrix.shape[1]))


def sum_by_group(matrix: csr_matrix, rows: Array, groups: Array, n_groups: int) -> Array:
    """Return column sums within each group of `rows`, with shape (n_groups, columns)."""
    sums = np.zeros((n_groups, matrix.shape[1]))
    _add_by_group(*get_buffers(matrix), rows.astype(np.int64), groups.astype(np.int64), sums)
    return sums


def select_submatrix(matrix: csr_matrix, rows: Array, columns: Array) -> csr_matrix:
    """Return `matrix[rows][:, columns]` in single precision, for sorted `columns`, without an intermediate copy."""
    position = np.full(matrix.shape[1], -1, dtype=np.int32)
    position[columns] = np.arange(len(columns))
    data, indices, lengths = map(np.concatenate, zip(*map_row_chunks(_select_entries, matrix, rows, position)))
    return csr_matrix((data, indices, np.r_[0, np.cumsum(lengths)]), shape=(len(rows), len(columns)))


def get_column(matrix: csr_matrix, j: int) -> Array:
    """Return column `j` as a dense array."""
    entries = np.flatnonzero(matrix.indices == j)
    return np.bincount(np.searchsorted(matrix.indptr, entries, "right") - 1, matrix.data[entries], matrix.shape[0])


def scale_rows(matrix: csr_matrix, row_scale: Array, dtype: type = np.float32) -> csr_matrix:
    """Return `matrix` with each row multiplied by `row_scale`. The index arrays are shared with the input."""
    data: Array = np.repeat(row_scale.astype(dtype), np.diff(matrix.indptr))
    data *= matrix.data
    return csr_matrix((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def estimate_expression_levels(pseudobulks: Array, exposures: Array) -> Array:
    """Return each gene's rate where it is expressed: the mean rate of the clusters that its molecules come from."""
    sums = pseudobulks.sum(axis=0)
    levels = invert_nonzero(exposures) @ (pseudobulks * (pseudobulks - 1)) * invert_nonzero(sums)
    return np.maximum(levels, sums / exposures.sum())


def invert_nonzero(values: Array) -> Array:
    """Return 1 / `values`, with 0 where a value is 0."""
    return np.divide(1.0, values, out=np.zeros(np.shape(values)), where=values != 0)


@kernel
def _sum_rows(indptr: Array, indices: Array, data: Array, rows: Array) -> Array:
    sums = np.zeros(len(rows))
    for i, row in enumerate(rows):
        for k in range(indptr[row], indptr[row + 1]):
            sums[i] += data[k]
    return sums


@kernel
def _accumulate_moments(indptr: Array, indices: Array, data: Array, rows: Array, scale: Array, n_columns: int) -> Array:
    moments = np.zeros((n_columns, 3))
    for row in rows:
        factor = scale[row]
        for k in range(indptr[row], indptr[row + 1]):
            column, value = indices[k], data[k] * factor
            moments[column, 0] += 1.0
            moments[column, 1] += value
            moments[column, 2] += value * value
    return moments


@kernel
def _multiply_rows(indptr: Array, indices: Array, data: Array, rows: Array, dense: Array) -> Array:
    width = dense.shape[1]
    result = np.zeros((len(rows), width), dtype=np.float32)
    for i, row in enumerate(rows):
        k, stop = np.int64(indptr[row]), np.int64(indptr[row + 1])
        # Four non-zeros at a time, because the loads and stores of the running sum are what limit speed.
        while k + 4 <= stop:
            a, b, c, d = indices[k], indices[k + 1], indices[k + 2], indices[k + 3]
            u, v = np.float32(data[k]), np.float32(data[k + 1])
            w, x = np.float32(data[k + 2]), np.float32(data[k + 3])
            for j in range(width):
                result[i, j] += u * dense[a, j] + v * dense[b, j] + w * dense[c, j] + x * dense[d, j]
            k += 4
        for rest in range(k, stop):
            for j in range(width):
                result[i, j] += np.float32(data[rest]) * dense[indices[rest], j]
    return result


@kernel
def _multiply_transposed(
    indptr: Array, indices: Array, data: Array, rows: Array, dense: Array, n_columns: int
) -> Array:
    result = np.zeros((n_columns, dense.shape[1]), dtype=np.float32)
    for row in rows:
        for k in range(indptr[row], indptr[row + 1]):
            column, value = indices[k], np.float32(data[k])
            for j in range(dense.shape[1]):
                result[column, j] += value * dense[row, j]
    return result


@kernel
def _add_by_group(indptr: Array, indices: Array, data: Array, rows: Array, groups: Array, sums: Array) -> None:
    for i, row in enumerate(rows):
        target = sums[groups[i]]
        for k in range(indptr[row], indptr[row + 1]):
            target[indices[k]] += data[k]


@kernel
def _select_entries(
    indptr: Array, indices: Array, data: Array, rows: Array, position: Array
) -> tuple[Array, Array, Array]:
    capacity = 1
    for row in rows:
        capacity += int(np.int64(indptr[row + 1] - indptr[row]))
    values, columns = np.empty(capacity, dtype=np.float32), np.empty(capacity, dtype=np.int32)
    lengths = np.zeros(len(rows), dtype=np.int64)
    filled = 0
    for i, row in enumerate(rows):
        before = filled
        for k in range(indptr[row], indptr[row + 1]):
            # Always write, and advance only on a hit: a branch here would be unpredictable.
            column = position[indices[k]]
            values[filled], columns[filled] = data[k], column
            filled += column >= 0
        lengths[i] = filled - before
    return values[:filled].copy(), columns[:filled].copy(), lengths


@kernel
def _hash_rows(indptr: Array, indices: Array, data: Array, rows: Array) -> Array:
    """Use integer arithmetic, so that the hash is independent of the dtype and the summation order."""
    digests = np.zeros(len(rows), dtype=np.uint32)
    for i, row in enumerate(rows):
        total = np.int64(0)
        for k in range(indptr[row], indptr[row + 1]):
            column = np.int64(indices[k]) + 1
            total += np.int64(data[k] * 64.0) * ((column * column * 2654435761) >> 7)
        digests[i] = total ^ (total >> 32)
    return digests
