"""Validate the input of imputation, and match labels and gene lengths by name."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from dropkit.core.errors import InputError, format_names
from dropkit.core.records import list_records
from dropkit.core.sparse import Array
from dropkit.io.lists import read_by_name


def reject_imputed_input(adata: AnnData, matrix: csr_matrix) -> None:
    """Counts are mostly 1 or more, even where molecules were shared out. Filled values often are not."""
    subset = matrix.data[:: max(1, matrix.nnz // 100_000)]
    if (subset % 1 == 0).all():
        return
    records = list_records(adata)
    is_our_table = records.get("input", {}).get("name", "").endswith("_imputed")
    filled = adata.layers.get("dropout")
    is_our_layer = filled is not None and filled.shape == matrix.shape and "impute" in records
    if is_our_layer:
        is_our_layer = (matrix.astype(np.float32) != csr_matrix(adata.layers["imputed"])).nnz == 0 and filled.sum() > 0
    if is_our_table or is_our_layer or np.mean(subset < 0.9) > 0.3:
        raise InputError(
            "These values are already imputed, and a second round would treat them as observed. Give the raw counts."
        )


def match_values_by_name(source: Any, frame: pd.DataFrame, what: str, names: str, *column: Any) -> pd.Series:
    """A value for each row of `obs` or `var`, from one of its columns, a file, a mapping or a sequence in order.

    `column` is passed on to `read_by_name`.
    """
    if isinstance(source, str | Path):
        if source in frame:
            return frame[source]
        if not Path(source).expanduser().exists():
            columns = f"The columns are {format_names(frame.columns, 12)}." if len(frame.columns) else "Check the path."
            raise InputError(f"The {what} {str(source)!r} are neither a column nor a file. {columns}")
        given = read_by_name(source, frame.index, *column)
    elif isinstance(source, Mapping) or (isinstance(source, pd.Series) and source.index.dtype.kind not in "iu"):
        given = pd.Series(source)
    elif len(source) == len(frame):
        return pd.Series(list(source), index=frame.index)
    else:
        raise InputError(f"There are {len(source):,} {what} for {len(frame):,} {names}. Give one for each.")
    if len(missing := frame.index[~frame.index.isin(given.index)]):
        raise InputError(f"The {what} lack {len(missing):,} of the {names}: {format_names(missing)}. Add them by name.")
    return given.reindex(frame.index)


def read_cell_labels(labels: Any, obs: pd.DataFrame, rows: Array, column: str | None = None) -> pd.Series:
    if np.ndim(labels) == 1 and len(labels) == len(obs) and not isinstance(labels, pd.Series):
        labels = np.asarray(labels)[rows]
    obs = obs.iloc[rows]
    values = match_values_by_name(labels, obs, "labels", "cells", column, "--labels-column (labels_column= in Python)")
    if values.isna().any():
        raise InputError(f"Some cells have no label: {format_names(obs.index[values.isna()])}. Label or remove them.")
    return values.astype(str)


def locate_cells(adata: AnnData, names: Sequence[str]) -> Array:
    rows = adata.obs_names.get_indexer_for(list(names))
    if (rows < 0).any():
        raise InputError(f"There is no cell {names[rows.argmin()]!r}. Names are like {adata.obs_names[0]!r}.")
    return rows[:2]


def read_gene_lengths(source: str, var: pd.DataFrame) -> Array:
    given = match_values_by_name(source, var, "gene lengths", "genes", "length")
    lengths = pd.to_numeric(given, errors="coerce").to_numpy(float)
    if not (lengths > 0).all():
        raise InputError(
            f"Gene lengths must be positive numbers. Fix those of {format_names(var.index[~(lengths > 0)])}."
        )
    return lengths
