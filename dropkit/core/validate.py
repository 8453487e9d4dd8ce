"""Structure and value checks that run before a matrix reaches a compiled kernel."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from dropkit.core.errors import InputError, format_names

MAX_BARCODES = 50_000_000
MAX_FEATURES = 5_000_000
MAX_NONZEROS = 2_000_000_000


def check_size(n_barcodes: int, n_features: int, n_nonzeros: int = 0) -> None:
    """Reject a shape beyond the documented limits. Readers call this on the header, before allocating."""
    for count, limit, unit in (
        (n_barcodes, MAX_BARCODES, "barcodes"),
        (n_features, MAX_FEATURES, "genes"),
        (n_nonzeros, MAX_NONZEROS, "non-zero values"),
    ):
        if count > limit:
            raise InputError(
                f"The matrix claims {count:,} {unit}, past the limit of {limit:,}. "
                "If the file is not damaged, split it into single samples."
            )
    if n_barcodes < 1 or n_features < 1:
        raise InputError(f"The matrix is empty: {n_barcodes} barcodes x {n_features} genes. Check how it was made.")


def check_barcodes(names: pd.Index) -> None:
    # Equal hashes are looked for first, since pandas' own check keeps a table of 40 bytes for each barcode.
    hashes = np.sort(np.fromiter(map(hash, np.asarray(names)), np.int64, len(names)))
    if (hashes[1:] == hashes[:-1]).any() and not names.is_unique:
        raise InputError(
            f"Barcodes appear more than once: {format_names(names[names.duplicated()].unique())}. "
            "If several samples were joined, run them one by one or give each its own suffix."
        )


def as_csr(matrix: Any) -> sparse.csr_matrix:
    """Return `matrix` as valid CSR, sharing memory with the input where possible."""
    if hasattr(matrix, "to_memory"):
        matrix = matrix.to_memory()
    if hasattr(matrix, "compute") and sparse.issparse(matrix._meta):  # Dask; a dense one is read in blocks below
        matrix = matrix.compute()
    check_size(matrix.shape[0], matrix.shape[1], matrix.nnz if sparse.issparse(matrix) else 0)
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"The matrix holds {matrix.dtype} values, not numbers. Give the raw count matrix.")
    if not sparse.issparse(matrix):
        # In blocks, so that a dense matrix on disk is never loaded whole.
        step, dtype = max(1, 4_000_000 // matrix.shape[1]), np.promote_types(matrix.dtype, np.float32)
        blocks = (np.asarray(matrix[start : start + step], dtype) for start in range(0, matrix.shape[0], step))
        return sparse.vstack([sparse.csr_matrix(block) for block in blocks], format="csr")
    if matrix.format in ("csr", "csc"):
        width = matrix.shape[matrix.format == "csr"]
        pointers, indices = matrix.indptr, matrix.indices
        unsigned = indices.view(f"u{indices.itemsize}")  # one pass finds negative indices too
        if (pointers[1:] < pointers[:-1]).any() or pointers[-1] > len(indices) or unsigned.max(initial=0) >= width:
            raise InputError("The matrix has indices outside its shape, so the file is damaged. Copy or make it again.")
    return matrix if type(matrix) is sparse.csr_matrix else sparse.csr_matrix(matrix)


def check_values(matrix: sparse.csr_matrix, barcodes: pd.Index, genes: pd.Index, hint: str = "") -> float:
    """Reject missing, infinite and negative values. Return the minimum stored value."""
    data = matrix.data
    smallest = data.min(initial=1)
    if smallest >= 0 and (data.dtype.kind != "f" or np.isfinite(data.max(initial=0))):
        return float(smallest)
    first = int(np.argmax(~(np.isfinite(data) & (data >= 0))))
    barcode, gene = barcodes[np.searchsorted(matrix.indptr, first, "right") - 1], genes[matrix.indices[first]]
    problem = "missing" if np.isnan(data[first]) else "negative" if data[first] < 0 else "infinite"
    raise InputError(
        f"The matrix has {problem} values, the first for barcode {barcode!r} and gene {gene!r} ({data[first]:g}). "
        + (hint or "Give the raw counts, with 0 where a gene was not seen.")
    )


def detect_value_scale(matrix: sparse.csr_matrix) -> Literal["counts", "normalised", "log-transformed"]:
    """Classify the values as counts (fractional ones included) or transformed, from a sample of dense rows."""
    lengths = np.diff(matrix.indptr)
    dense_rows = np.flatnonzero(lengths >= max(1, lengths.max() // 20))
    chosen = dense_rows[:: max(1, len(dense_rows) // 50)]
    rows = [matrix.data[matrix.indptr[row] : matrix.indptr[row + 1]].astype(np.float64) for row in chosen]
    values = np.concatenate(rows)
    if _is_integer(values).all():
        return "counts"

    def is_constant(sums: list[float]) -> bool:
        return len(sums) > 2 and bool(np.std(sums) < 1e-3 * np.mean(sums))

    # Scaling or a logarithm moves a barcode's many ones to one other value; sharing out molecules leaves most at 1.
    has_shifted_ones = np.mean([_has_fractional_mode(row) for row in rows]) > 0.5
    if values.max() < 25:
        for base in (np.e, 2.0, 10.0):
            if _is_integer(base**values, 1e-2).all() or is_constant([(base**row - 1).sum() for row in rows]):
                return "log-transformed"
    if is_constant([row.sum() for row in rows]):
        return "normalised"
    if values.max() < 25 and (
        has_shifted_ones or (_is_integer(values).mean() < 0.02 and np.median(values) > values.max() / 5)
    ):
        return "log-transformed"
    return "normalised" if has_shifted_ones else "counts"


def _is_integer(values: np.ndarray, tolerance: float = 1e-4) -> np.ndarray:
    return (np.abs(values - np.rint(values)) < tolerance) | (values > 1e4)


def _has_fractional_mode(row: np.ndarray) -> bool:
    values, counts = np.unique(row, return_counts=True)
    return bool(counts.max() >= max(3, 0.1 * len(row)) and not _is_integer(values[counts.argmax()]))
