"""Extract and validate the gene expression counts of an AnnData."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from dropkit.core.errors import InputError, format_names
from dropkit.core.genes import find_antibodies, find_spike_ins, find_unassigned_features
from dropkit.core.sparse import hash_rows, sum_rows
from dropkit.core.validate import as_csr, check_barcodes, check_values, detect_value_scale

EXPRESSION = "Gene Expression"


@dataclass(frozen=True)
class Counts:
    """Barcodes x genes, canonical CSR with no stored zeros."""

    matrix: csr_matrix
    columns: np.ndarray  # each gene's position in `var`, which may hold other kinds of feature too
    var: pd.DataFrame

    @cached_property
    def totals(self) -> np.ndarray:
        return sum_rows(self.matrix)

    @cached_property
    def sample_id(self) -> str:
        """A hash of the sorted total counts. It is independent of barcode names and of the file format."""
        return hashlib.sha256(np.sort(np.rint(self.totals)).data).hexdigest()[:16]

    def sort_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return `rows` in an order that depends only on their counts, so that a model ignores the input's order."""
        return rows[np.lexsort([self.totals[rows], hash_rows(self.matrix, rows)])]

    def expand_to_var(self, values: np.ndarray, n_vars: int, fill: object = np.nan) -> np.ndarray:
        """Return per-gene `values` over all `n_vars` features, with `fill` for features that are not genes."""
        wide = np.full(n_vars, fill, dtype=values.dtype)
        wide[self.columns] = values
        return wide


def list_count_layers(adata: AnnData) -> list[str]:
    """Return the valid values of the `layer` option."""
    names = [name for name in adata.layers if name not in (None, "imputed", "dropout")]
    return [*names, "raw"] if adata.raw is not None and "raw" not in names else names


def get_source_matrix(adata: AnnData, layer: str | None) -> csr_matrix:
    """Return X, `layer` or `.raw` as CSR, over all features."""
    if layer is None:
        if adata.X is None:
            raise InputError(f"There is no matrix in X. {_format_layer_hint(adata)}")
        return as_csr(adata.X)
    if layer not in list_count_layers(adata):
        raise InputError(
            f"There is no layer {layer!r}. {_format_layer_hint(adata) or 'Leave the option out to use X.'}"
        )
    if layer in adata.layers:
        return as_csr(adata.layers[layer])
    if not adata.raw.var_names.equals(adata.var_names):
        raise InputError("`.raw` has other genes than X. Use adata.raw.to_adata(), or dk.read(path, layer='raw').")
    return as_csr(adata.raw.X)


def find_expression_columns(var: pd.DataFrame) -> np.ndarray:
    """Return the indices of the genes, excluding antibodies, guides, peaks and spike-ins."""
    is_gene = (
        ~(find_spike_ins(var) | find_unassigned_features(var)) & get_feature_types(var).isin([EXPRESSION]).to_numpy()
    )
    return np.flatnonzero(is_gene if is_gene.any() else ~is_gene)


def get_feature_types(var: pd.DataFrame) -> pd.Series:
    """Return each feature's 10x feature type. A column that holds biotypes instead is ignored."""
    for _, kinds in var.filter(["feature_types", "feature_type"]).items():
        if kinds.isin([EXPRESSION]).any():
            return kinds.astype(object).where(kinds.notna(), EXPRESSION)
    return pd.Series(np.where(find_antibodies(var), "Antibody Capture", EXPRESSION), var.index, dtype=object)


def extract_counts(adata: AnnData, layer: str | None = None, *, allow_normalised: bool = False) -> Counts:
    """Validate and return the counts in `layer`. The input matrix is not modified."""
    if not isinstance(adata, AnnData):
        raise InputError(f"Expected an AnnData, not {type(adata).__name__}. Open a file with dk.read(path) first.")
    check_barcodes(adata.obs_names)
    matrix, hint = get_source_matrix(adata, layer), _format_layer_hint(adata)
    smallest = check_values(matrix, adata.obs_names, adata.var_names, hint)
    if matrix.dtype not in (np.int32, np.float32, np.float64):
        matrix = matrix.astype(np.float64 if matrix.dtype.itemsize > 2 else np.float32)
    if smallest == 0 or not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    columns = find_expression_columns(adata.var)
    if len(columns) < adata.n_vars:
        matrix = matrix[:, columns]
    if matrix.nnz == 0:
        raise InputError("The matrix holds only zeros. Check the counting step that made it.")
    scale = detect_value_scale(matrix)
    if scale != "counts" and not (allow_normalised and scale == "normalised"):
        raise InputError(
            f"The values look {scale}, but dropkit needs raw counts, not normalised or logged ones. "
            + (hint or "Give the matrix as the counting pipeline wrote it.")
        )
    return Counts(matrix, columns, adata.var.iloc[columns])


def _format_layer_hint(adata: AnnData) -> str:
    names = list_count_layers(adata)
    return f"Pick the counts with layer= (--layer); the candidates are {format_names(names, 10)}." if names else ""


def get_cell_mask(adata: AnnData) -> np.ndarray:
    """Return `obs["is_cell"]` if the column exists, and otherwise a mask of all rows."""
    if (is_cell := adata.obs.get("is_cell")) is None:
        return np.ones(adata.n_obs, dtype=bool)
    if is_cell.dtype.kind not in "biuf" or is_cell.isna().any():
        raise InputError("obs['is_cell'] must be true or false for every barcode. Fix the column, or delete it.")
    return is_cell.to_numpy(bool)
