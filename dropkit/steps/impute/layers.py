"""Gather a method's predictions into the two layers, sparse where that is smaller."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from scipy import sparse

from dropkit.core.errors import InputError
from dropkit.core.parallel import split_range
from dropkit.core.sparse import Array
from dropkit.io.atomic import check_free_space
from dropkit.models.imputers.imputer import Imputer

_SPILL_FROM_BYTES = 1e9
_DENSE, _SPARSE_VALUE, _SPARSE_FLAG = 5, 8, 5  # bytes an entry


def build_layers(
    imputer: Imputer, source: sparse.csr_matrix, rows: Array, genes: Array, columns: Array, spill_directory: Path | None
) -> tuple[Any, Any, Array]:
    """The values, the mask of changed entries, and the changes for each gene.

    The imputer's cells are the `rows` of `source`, and its `genes` are the `columns`. All else keeps its counts.
    """
    probe = np.linspace(0, len(rows) - 1, min(len(rows), 8), dtype=int), genes[:: len(genes) // 128 + 1]
    n_changed = imputer.predict_dense(*probe)[1].mean() * len(rows) * len(genes) if len(genes) else 0
    sparse_size = _SPARSE_VALUE * source.nnz + (_SPARSE_VALUE + _SPARSE_FLAG) * n_changed
    dense_size = _DENSE * source.shape[0] * source.shape[1]
    is_sparse = sparse_size < dense_size
    directory = spill_directory if not is_sparse and dense_size > _SPILL_FROM_BYTES else None
    if directory is None and (size := 2 * sparse_size if is_sparse else dense_size) > (free := _get_free_memory()):
        raise InputError(
            f"The imputed matrix needs {size / 1e9:.1f} GB, but {free / 1e9:.1f} GB are free. Impute some genes with "
            "genes=, or run `dropkit impute`, which keeps a dense result on disk."
        )
    if is_sparse:
        return _build_sparse_layers(imputer, source, rows, genes, columns)
    if directory is not None:
        check_free_space(directory, 2 * dense_size)
    values, changed = (_allocate_zeros(source.shape, dtype, directory) for dtype in (np.float32, np.bool_))
    for span in split_range(source.shape[0], 256):
        values[span] = source[span].toarray()
    per_gene = np.zeros(len(genes), dtype=int)
    for tile in imputer.iterate_tiles(np.arange(len(rows)), genes, "Imputing"):
        indices = _index_block(rows[tile.rows], columns[tile.genes])
        values[indices], changed[indices] = tile.values, tile.changed
        per_gene[tile.genes] += tile.changed.sum(axis=0)
    return values, changed, per_gene


def _index_block(rows: Array, columns: Array) -> tuple[Any, ...]:
    """An index of these sorted rows and columns. Slices, where there are no gaps, are many times faster."""
    row_indices, column_indices = (
        slice(indices[0], indices[-1] + 1) if len(indices) and indices[-1] - indices[0] < len(indices) else indices
        for indices in (rows, columns)
    )
    return (
        (row_indices, column_indices)
        if isinstance(row_indices, slice) or isinstance(column_indices, slice)
        else np.ix_(rows, columns)
    )


def _build_sparse_layers(
    imputer: Imputer, source: sparse.csr_matrix, rows: Array, genes: Array, columns: Array
) -> tuple[sparse.csr_matrix, sparse.csr_matrix, Array]:
    result: list[tuple[Array, ...]] = [(np.zeros(0, np.float32), np.zeros(0, np.int32), np.zeros(0, np.int32))]
    rows, columns = rows.astype(np.int32), columns.astype(np.int32)
    for tile in imputer.iterate_tiles(np.arange(len(rows)), genes, "Imputing"):
        row_indices, column_indices = np.nonzero(tile.changed)
        result.append((tile.values[tile.changed], rows[tile.rows][row_indices], columns[tile.genes][column_indices]))
    data, row_indices, column_indices = map(np.concatenate, zip(*result))
    del result
    new = sparse.csr_matrix((data, (row_indices, column_indices)), shape=source.shape)
    changed = sparse.csr_matrix((np.ones(new.nnz, dtype=bool), new.indices, new.indptr), shape=source.shape)
    kept = source.astype(np.float32)
    if (replaced := kept.multiply(changed)).nnz:
        kept -= replaced
    return kept + new, changed, np.bincount(column_indices, minlength=source.shape[1])[columns]


def _allocate_zeros(shape: tuple[int, int], dtype: type, directory: Path | None) -> Array:
    """In memory, or mapped to a nameless file, which the system removes however the process ends."""
    if directory is None:
        return np.zeros(shape, dtype)
    with tempfile.TemporaryFile(dir=directory) as file:
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))


def _get_free_memory() -> float:
    """Bytes that can still be had, under the machine's memory and any `ulimit -v`."""
    process = psutil.Process()
    limit = process.rlimit(psutil.RLIMIT_AS)[0] if psutil.LINUX else -1
    capacity = np.inf if limit < 0 else limit - process.memory_info().vms
    return 0.9 * min(psutil.virtual_memory().available, capacity)
